"""Builds ICU or hospital stays from the records of patients, admissions and units."""

from collections.abc import Callable
from datetime import timedelta

import polars as pl

from icuflow.cleaning.ids import match_ids
from icuflow.cleaning.stay_attributes import compute_age
from icuflow.cleaning.stay_dates import get_lower_bound
from icuflow.cleaning.timestamps import TIMESTAMP_TYPE, convert_to_local
from icuflow.durations import parse_duration
from icuflow.errors import IcuflowError
from icuflow.sources.standard.options import StandardOptions
from icuflow.sources.standard.records import StayRecords, add_missing_columns

RecordCombiner = Callable[[pl.DataFrame, pl.DataFrame], tuple[pl.DataFrame, pl.DataFrame]]
"""Applies a source's own rules to the admissions and the unit rows of all increments, before the rows are merged."""

HINDSIGHT_COLUMNS = ("last_careunit", "icu_transfer_time")

_TEXT, _FLAG, _NUMBER = pl.String(), pl.Boolean(), pl.Float64()
_COLUMN_TYPES: dict[str, dict[str, pl.DataType]] = {
    "patient": {"sex": _TEXT, "birth_year": _NUMBER, "birth_date": pl.Date(), "death_time": TIMESTAMP_TYPE},
    "death": {"death_time": TIMESTAMP_TYPE, "earliest_death_time": TIMESTAMP_TYPE},
    "place": {"site": _TEXT, "is_icu": _FLAG},
    "admission": {
        **dict.fromkeys(("hospital_admit_time", "hospital_discharge_time"), TIMESTAMP_TYPE),
        **dict.fromkeys(("died", "transferred", "is_inpatient", "is_icu_stay"), _FLAG),
        **dict.fromkeys(("age", "site", "place_id"), _TEXT),
    },
    "unit": {
        **dict.fromkeys(("admit_time", "discharge_time"), TIMESTAMP_TYPE),
        **dict.fromkeys(("is_icu", "is_whole_stay"), _FLAG),
        **dict.fromkeys(("admission_id", "site", "place_id", "stay_id"), _TEXT),
    },
}
_ADMISSION_KEY = ("patient_id", "admission_id")
_DEATH_TOLERANCE = timedelta(days=1)
"""How long after a discharge with no stated outcome a death still belongs to the admission, as in the stay rules."""


def build_stays(
    records: StayRecords,
    options: StandardOptions,
    combine_records: RecordCombiner | None = None,
    has_every_death: bool = True,
) -> pl.DataFrame:
    """Return the input of `normalize_stays`: the stays of the kind `options.stays`. See `build_extract`.

    Raises:
        IcuflowError: If `records` hold no such stay.
    """
    admissions = _apply_sites(_get_rows(records, "admission"), records).drop("is_icu")
    admissions = admissions.rename({"record_id": "admission_id"})
    units = _apply_sites(_get_rows(records, "unit"), records)
    units = units.with_columns(match_ids(units["admission_id"], admissions["admission_id"]))
    if combine_records:
        admissions, units = combine_records(admissions, units)
    units = _add_icu_admissions(units, admissions)
    icu_stays = merge_unit_rows(units, timedelta(microseconds=parse_duration(options.move_within)))
    if options.stays == "hospital":
        stays = _build_hospital_stays(admissions, icu_stays)
    elif icu_stays.is_empty():
        raise IcuflowError(
            "The records hold no ICU stay. Check how the source recognizes an ICU (docs/standards.md), or set "
            "stays to hospital (--stays hospital) to read hospital admissions."
        )
    else:
        stays = _join_records(icu_stays, admissions.drop("patient_id", "site"), "admission_id")
    patients = _get_rows(records, "patient").drop("record_id")
    stays = _join_records(stays.drop("is_inpatient"), patients.rename({"death_time": "_death_time"}), "patient_id")
    stays = _join_records(stays, _get_rows(records, "death").drop("record_id"), "patient_id")
    has_deaths = "death" in records.kinds or "death_time" in records.get_rows("patient").columns
    stays = _assign_deaths(_assign_ages(stays, options.time_zone), has_deaths and has_every_death, options.time_zone)
    stays = stays.with_columns(_hospital_discharge_assumed=pl.col("is_icu_stay").fill_null(False)).drop("is_icu_stay")
    return stays.select(sorted(stays.columns))


def merge_unit_rows(units: pl.DataFrame, max_gap: timedelta) -> pl.DataFrame:
    """Merge the ICU rows of each admission in `units` that overlap or are at most `max_gap` apart.

    A stay has the id, site and attributes of its first row, so a later row that extends it does not change them.
    """
    admit_time, discharge_time = pl.col("admit_time"), pl.col("discharge_time")
    units = units.sort(*_ADMISSION_KEY, "admit_time", "record_id", nulls_last=True)
    is_same_admission = pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in _ADMISSION_KEY)
    # A row that was never closed ends when the admission's next row begins.
    next_admit_time = pl.when(is_same_admission & (admit_time > admit_time.shift())).then(admit_time).shift(-1)
    units = units.with_columns(
        discharge_time.fill_null(pl.when(pl.col("admission_id").is_not_null()).then(next_admit_time))
    )
    is_separate = pl.col("is_whole_stay").fill_null(False) | admit_time.is_null() | (discharge_time < admit_time)
    units = units.filter("is_icu").with_columns(
        stay_id=pl.coalesce("stay_id", "record_id"), _separate_id=pl.when(is_separate).then("record_id")
    )
    key = (*_ADMISSION_KEY, "_separate_id")
    units = units.sort(key, maintain_order=True).with_columns(_group=pl.struct(key).rle_id())
    previous_end = discharge_time.cum_max().forward_fill().shift().over("_group")
    is_continuation = (admit_time <= previous_end + max_gap).fill_null(False)
    stays = units.group_by((~is_continuation).cum_sum().alias("_stay"), maintain_order=True).agg(
        pl.exclude("discharge_time").first(),
        discharge_time=pl.when(discharge_time.last().is_not_null()).then(discharge_time.max()),
        first_careunit=pl.first("site"),
        last_careunit=pl.last("site"),
    )
    return stays.drop("_stay", "_group", "_separate_id", "record_id", "is_icu", "is_whole_stay")


def _get_rows(records: StayRecords, kind: str) -> pl.DataFrame:
    return add_missing_columns(records.get_rows(kind), _COLUMN_TYPES[kind])


def _join_records(rows: pl.DataFrame, other_rows: pl.DataFrame, key: str) -> pl.DataFrame:
    """Left-join `other_rows`, which are unique in `key`. Of two columns with one name, that of `rows` is kept."""
    other_rows = other_rows.drop(set(rows.columns) - {key}, strict=False)
    keys = match_ids(rows[key], other_rows[key]).to_frame()
    return rows.hstack(keys.join(other_rows, on=key, how="left", maintain_order="left").drop(key))


def _apply_sites(rows: pl.DataFrame, records: StayRecords) -> pl.DataFrame:
    """Replace `place_id` with the `site` and `is_icu` of that place, where `rows` state none."""
    site_rows = _get_rows(records, "place").select(place_id="record_id", _site="site", _is_icu="is_icu")
    rows = _join_records(add_missing_columns(rows, {"is_icu": _FLAG}), site_rows, "place_id")
    rows = rows.with_columns(site=pl.coalesce("site", "_site", "place_id"), is_icu=pl.coalesce("is_icu", "_is_icu"))
    return rows.drop("place_id", "_site", "_is_icu")


def _add_icu_admissions(units: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    """Add to `units` a row for each of `admissions` that `is_icu_stay` and has no ICU row."""
    icu_rows, admission_id = units.filter("is_icu"), pl.col("admission_id")
    is_id_taken = admission_id.is_in(icu_rows["record_id"].implode())
    rows = admissions.filter("is_icu_stay").join(icu_rows, on="admission_id", how="anti")
    rows = rows.select(
        *_ADMISSION_KEY,
        "site",
        record_id=pl.when(is_id_taken).then("admission " + admission_id).otherwise(admission_id),
        admit_time="hospital_admit_time",
        discharge_time="hospital_discharge_time",
        is_icu=True,
    )
    return pl.concat([units, rows], how="diagonal")


def _build_hospital_stays(admissions: pl.DataFrame, icu_stays: pl.DataFrame) -> pl.DataFrame:
    transfers = icu_stays.group_by("admission_id").agg(icu_transfer_time=pl.min("admit_time"))
    stays = _join_records(admissions, transfers, "admission_id")
    return stays.filter(
        pl.col("is_inpatient").fill_null(True) | pl.col("icu_transfer_time").is_not_null()
    ).with_columns(
        pl.col("site").fill_null("hospital"),
        stay_id="admission_id",
        admit_time="hospital_admit_time",
        discharge_time="hospital_discharge_time",
    )


def _assign_ages(stays: pl.DataFrame, time_zone: str | None) -> pl.DataFrame:
    """Fill `age` at hospital admission in completed years, or with only `birth_year`, as the difference of years."""
    day, birth_date = (
        convert_to_local(pl.coalesce("hospital_admit_time", "admit_time"), time_zone),
        pl.col("birth_date"),
    )
    years = pl.coalesce(compute_age(day, birth_date), day.dt.year() - pl.col("birth_year"))
    return stays.with_columns(age=pl.coalesce("age", years.cast(pl.String))).drop("birth_year", "birth_date")


def _assign_deaths(stays: pl.DataFrame, has_deaths: bool, time_zone: str | None) -> pl.DataFrame:
    """Give the patient's death to the admission in which it lies, and to earlier ones as a death after discharge.

    With `has_deaths`, the records have every hospital death, so a discharge without one is a survival.
    """
    stays = stays.with_columns(death_time=pl.coalesce("death_time", "_death_time"))
    death_time, died, exit_time = pl.col("death_time"), pl.col("died"), pl.col("hospital_discharge_time")
    start_time = pl.coalesce("hospital_admit_time", "admit_time")
    # Without the admission's record, nothing says whether the patient stayed in hospital after the ICU.
    end_time = pl.when(pl.col("hospital_admit_time").is_null()).then("discharge_time").otherwise(exit_time)
    precedes_death = (start_time <= death_time).fill_null(pl.col("earliest_death_time").is_not_null())
    is_last_admission = start_time == pl.when(precedes_death).then(start_time).max().over("patient_id")
    is_near_end = get_lower_bound(death_time, time_zone) <= end_time + _DEATH_TOLERANCE
    is_inside = (death_time <= end_time) | (
        is_last_admission & (end_time.is_null() | (died.fill_null(True) & is_near_end))
    )
    # Where the records end at the ICU's exit, the stay rules decide whether a later death may have been on a ward.
    is_inside = (is_inside | (is_last_admission & pl.col("is_icu_stay") & died.is_null())).fill_null(False)
    may_be_inside = (is_last_admission & (pl.col("earliest_death_time") <= end_time)).fill_null(False)
    is_survivor = exit_time.is_not_null() & ~is_inside & ~may_be_inside & (death_time.is_not_null() | has_deaths)
    return stays.with_columns(
        death_time=pl.when(is_inside).then(death_time),
        post_discharge_death_time=death_time,
        died=pl.coalesce(died, pl.when(is_survivor).then(False)),
    ).drop("_death_time", "earliest_death_time")
