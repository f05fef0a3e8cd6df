"""The rules that span CLIF's hospitalizations and unit rows. They apply to the records of all increments."""

from datetime import timedelta

import polars as pl

from icuflow.cleaning.stay_columns import join_stay_table
from icuflow.cleaning.timestamps import TIMESTAMP_TYPE
from icuflow.sources.standard.records import StayRecords, add_missing_columns

PROCEDURE_LOCATIONS = ("procedural", "radiology", "dialysis")
_MAX_ABSENCE = timedelta(hours=24)
"""The longest transport between hospitals, or visit to one of PROCEDURE_LOCATIONS, that a stay continues through."""
_HOSPITAL_COLUMNS = ("hospital_id", "hospital_type")
_OUTCOME_COLUMNS = ("hospital_discharge_time", "discharge_location", "transferred")


def combine_records(
    records: StayRecords, admissions: pl.DataFrame, units: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `admissions` with each set of joined hospitalizations as one, and `units` with the ids of those."""
    units = add_missing_columns(units, dict.fromkeys(("category", *_HOSPITAL_COLUMNS), pl.String()))
    admissions = add_missing_columns(admissions, {"placeholder_time": TIMESTAMP_TYPE, "joined_id": pl.String()})
    admissions = _assign_joined_ids(admissions)
    links = admissions.select("admission_id", "joined_id", "placeholder_time")
    units = units.join(links, on="admission_id", how="left")
    is_open = (pl.col("discharge_time") >= pl.col("placeholder_time")).fill_null(False)
    units = units.with_columns(
        pl.when(~is_open).then("discharge_time"),
        hospitalization_id="admission_id",
        admission_id=pl.coalesce("joined_id", "admission_id"),
    )
    units = _extend_over_absences(units.sort("admission_id", "admit_time", "record_id", nulls_last=True))
    hospitals = units.group_by("admission_id").agg(
        pl.first(*_HOSPITAL_COLUMNS), is_inpatient=pl.col("category").ne_missing("ed").any()
    )
    admissions = _merge_joined_admissions(admissions, records).drop("is_inpatient", "placeholder_time")
    admissions = admissions.join(hospitals, on="admission_id", how="left")
    return admissions, units.drop("category", "joined_id", "placeholder_time", "hospitalization_id")


def _assign_joined_ids(admissions: pl.DataFrame) -> pl.DataFrame:
    """Replace `joined_id` with the id of the first hospitalization that each one continues."""
    key = ("patient_id", "joined_id")
    admissions = admissions.sort(*key, "hospital_admit_time", "admission_id", nulls_last=True)
    has_same_key = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in key).fill_null(False)
    gap = pl.col("hospital_admit_time") - pl.col("hospital_discharge_time").shift()
    is_continuation = has_same_key & (gap <= _MAX_ABSENCE).fill_null(True)
    return admissions.with_columns(joined_id=pl.when(~is_continuation).then("admission_id").forward_fill())


def _merge_joined_admissions(admissions: pl.DataFrame, records: StayRecords) -> pl.DataFrame:
    """Give each `joined_id` the start of its first row, the outcome of its last, and the diagnoses of all."""
    groups = []
    if "diagnosis" in records.kinds:
        flags = records.get_rows("diagnosis").drop("record_id", "patient_id")
        groups = flags.drop("admission_id").columns
        admissions = join_stay_table(admissions, flags, "admission_id", "clif_hospital_diagnosis")
    died = pl.col("died")
    return (
        admissions.group_by("joined_id")
        .agg(
            pl.exclude(*_OUTCOME_COLUMNS, "died", *groups).first(),
            pl.last(*_OUTCOME_COLUMNS),
            *(pl.col(name).any() for name in groups),
            died=pl.when(died.any()).then(True).otherwise(died.last()),
        )
        .drop("joined_id")
    )


def _extend_over_absences(units: pl.DataFrame) -> pl.DataFrame:
    """Extend an ICU row to the next one where only a procedure or a transfer lies between. `units` are in order."""
    units = units.with_row_index("index")
    is_procedure = pl.col("category").is_in(PROCEDURE_LOCATIONS).fill_null(False)
    names = ("index", "admission_id", "hospitalization_id", "admit_time", "is_icu")
    following = {name: pl.when(~is_procedure).then(name).shift(-1).backward_fill() for name in names}
    has_absence = (following["index"] > pl.col("index") + 1) | (
        following["hospitalization_id"] != pl.col("hospitalization_id")
    )
    is_extended = pl.all_horizontal(
        "is_icu",
        following["is_icu"],
        following["admission_id"] == pl.col("admission_id"),
        has_absence,
        (following["admit_time"] - pl.col("discharge_time")).is_between(timedelta(0), _MAX_ABSENCE),
    )
    discharge_time = pl.when(is_extended).then(following["admit_time"]).otherwise("discharge_time")
    return units.with_columns(discharge_time=discharge_time).drop("index")
