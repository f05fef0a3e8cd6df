"""Derives stays, which MEDS does not standardize, from admission and discharge events."""

from functools import partial

import polars as pl

from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_attributes import compute_age, flag_diagnoses_by_code, load_stay_attributes
from icuflow.cleaning.stay_columns import join_stay_table
from icuflow.cleaning.stay_dates import get_lower_bound, is_date
from icuflow.cleaning.time_zones import get_zone_flags, pop_zone_flags
from icuflow.cleaning.timestamps import convert_to_local, parse_times, read_midnights_as_dates
from icuflow.errors import IcuflowError
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.mimic.mimic_iv import DEATH_FOLLOW_UP
from icuflow.timelines.facts import SourceFacts

REQUIRED_COLUMNS = {"patient_id": "subject_id", "time": "time", "code": "code"}

_BIRTH_CODE, _DEATH_CODE, _DIAGNOSIS_CODE = "MEDS_BIRTH", "MEDS_DEATH", "DIAGNOSIS"
_MIMIC_ID_COLUMNS = ("icustay_id", "hadm_id")
"""The columns that identify a conversion of MIMIC-IV, whose follow-up of deaths is known."""
_DEATH_PATTERN = r"(?i)\b(died|dead|death|expired)\b"
_TRANSFER_PATTERN = r"(?i)^(acute|other) hospital"


class StayCodes(SourceOptions):
    """The codes that define stays, each as the prefix before the first `//`. The defaults fit MIMIC-IV's conversion."""

    admission_code: str = "ICU_ADMISSION"
    """Starts a stay. Its suffix is the site."""
    discharge_code: str = "ICU_DISCHARGE"
    hospital_discharge_code: str = "HOSPITAL_DISCHARGE"
    """Its suffix is the discharge location."""
    sex_code: str = "GENDER"
    stay_id_column: str = "icustay_id"
    """If this column is absent, stays are numbered and events are linked to them by time."""
    admission_id_column: str = "hadm_id"

    @property
    def stay_codes(self) -> tuple[str, ...]:
        return self.admission_code, self.discharge_code, self.hospital_discharge_code, self.sex_code


def read_meds_stays(reader: TableReader, table: SourceTable, options: StayCodes) -> tuple[pl.DataFrame, SourceFacts]:
    """Return the stays that the codes in `options` delimit in the MEDS `table`, and the source's facts.

    Raises:
        IcuflowError: If no row has `options.admission_code`, or a time cannot be parsed.
    """
    id_columns = {"stay_id": options.stay_id_column, "admission_id": options.admission_id_column}
    selection = table.select_columns(REQUIRED_COLUMNS, id_columns)
    events, zoned_times = pop_zone_flags(reader.collect_selection(selection, partial(_parse_events, options)), options)
    stays = _build_stays(events.filter(prefix=options.admission_code), options)
    stays = _join_discharges(stays, events.filter(prefix=options.discharge_code), "stay_id")
    stays = stays.rename({"end": "discharge_time"}).drop("suffix")
    stays = _add_hospital_discharges(stays, events.filter(prefix=options.hospital_discharge_code))
    patients = events.group_by("patient_id").agg(
        birth=pl.col("time").filter(prefix=_BIRTH_CODE).min(),
        death=pl.col("time").filter(prefix=_DEATH_CODE).min(),
        sex=pl.col("suffix").filter(prefix=options.sex_code).min(),
    )
    stays = _add_ages_and_outcomes(join_stay_table(stays, patients, "patient_id", "data"), options.time_zone)
    if all(map(table.has_column, _MIMIC_ID_COLUMNS)):
        stays = stays.with_columns(_death_follow_up=DEATH_FOLLOW_UP)
    stays = _add_diagnoses(stays, events.filter(prefix=_DIAGNOSIS_CODE))
    groups = (name for name in load_stay_attributes().diagnosis_groups if name in stays.columns)
    return stays, SourceFacts(name="meds", hindsight=("discharge_location", *groups), zoned_times=zoned_times)


def join_next_end(starts: pl.DataFrame, ends: pl.DataFrame, start_column: str, key: list[str]) -> pl.DataFrame:
    """Join each of `starts` to the first of `ends` with the same `key` whose `end` is later than its `start_column`.

    `ends` must be sorted by `end`. The result is sorted by `start_column`.
    """
    return starts.sort(start_column).join_asof(
        ends,
        left_on=start_column,
        right_on="end",
        by=key,
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )


def _parse_events(options: StayCodes, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `rows` that describe stays and patients, with each code split into `prefix` and `suffix`."""
    prefixes = [*options.stay_codes, _BIRTH_CODE, _DEATH_CODE, _DIAGNOSIS_CODE]
    fields = pl.col("code").str.splitn("//", 2).struct
    codes = rows.select(pl.col("code").unique()).with_columns(prefix=fields[0], suffix=fields[1].replace("UNK", None))
    rows = rows.join(codes.filter(pl.col("prefix").is_in(prefixes)), on="code", how="inner")
    ids = (read_ids(rows, name) for name in ("patient_id", "stay_id", "admission_id"))
    parsed_times = parse_times(rows, "time", options)
    times = parsed_times.to_upper_bounds()
    # MEDS has no date type, so a death or a hospital discharge that is known only to the day is stored as midnight.
    may_be_date = rows["prefix"].is_in([_DEATH_CODE, options.hospital_discharge_code])
    times = read_midnights_as_dates(times, options.time_zone).zip_with(may_be_date, times)
    return rows.select(*ids, times, get_zone_flags(parsed_times), "prefix", "suffix")


def _build_stays(admissions: pl.DataFrame, options: StayCodes) -> pl.DataFrame:
    if admissions.is_empty():
        raise IcuflowError(
            f"admission_code: no code in the data equals or begins with {options.admission_code}//. "
            "Set admission_code and discharge_code to the codes that start and end a stay."
        )
    stay_id = pl.coalesce("stay_id", pl.format("{}-{}", "patient_id", pl.int_range(1, pl.len() + 1).over("patient_id")))
    site = pl.col("suffix").str.split("//").list.first()
    admissions = admissions.unique().sort("time", "suffix")
    return admissions.select("patient_id", "admission_id", stay_id, site=site, admit_time="time")


def _join_discharges(stays: pl.DataFrame, discharges: pl.DataFrame, key: str) -> pl.DataFrame:
    """Add `end` and `suffix` from the discharge with the stay's `key` or, if no discharge has a key, the next one."""
    ends = discharges.select("patient_id", key, "suffix", end="time").drop_nulls("end").sort("end", "suffix")
    if ends[key].is_not_null().any():
        return join_stay_table(stays, ends.drop("patient_id").unique(key, keep="last"), key, "data")
    return join_next_end(stays, ends.drop(key), "admit_time", ["patient_id"])


def _add_hospital_discharges(stays: pl.DataFrame, discharges: pl.DataFrame) -> pl.DataFrame:
    stays = _join_discharges(stays, discharges, "admission_id")
    # Stays that end in the same hospital discharge belong to one admission.
    admission_id = pl.coalesce("admission_id", pl.col("end").cast(pl.String))
    end_column = "discharge_time" if discharges.is_empty() else "end"
    stays = stays.with_columns(admission_id, hospital_discharge_time=end_column)
    return stays.drop("end").rename({"suffix": "discharge_location"})


def _add_ages_and_outcomes(stays: pl.DataFrame, time_zone: str | None) -> pl.DataFrame:
    """Replace `birth` and `death` in `stays` with the age and the in-hospital outcome.

    MEDS_DEATH includes deaths after discharge, which are often known only by their date.
    """
    death, discharge_time, location = pl.col("death"), pl.col("hospital_discharge_time"), pl.col("discharge_location")
    precedes_discharge = (get_lower_bound(death, time_zone) <= discharge_time).fill_null(True)
    is_in_hospital = death.is_not_null() & precedes_discharge & ~(is_date(death) & location.is_not_null())
    # The stay rules drop a stay that starts after the death.
    precedes_admission = (death < get_lower_bound(pl.col("admit_time"), time_zone)).fill_null(False)
    died = location.str.contains(_DEATH_PATTERN).fill_null(False) | is_in_hospital | precedes_admission
    return stays.with_columns(
        age=compute_age(*(convert_to_local(pl.col(name), time_zone) for name in ("admit_time", "birth"))),
        died=pl.when(died | discharge_time.is_not_null()).then(died),
        death_time=pl.when(died).then(death),
        post_discharge_death_time=death,
        transferred=location.str.contains(_TRANSFER_PATTERN),
    ).drop("birth", "death")


def _add_diagnoses(stays: pl.DataFrame, diagnoses: pl.DataFrame) -> pl.DataFrame:
    """Add the diagnosis flags to `stays`. A diagnosis with a null `admission_id` is linked by patient and time."""
    fields = pl.col("suffix").str.extract_groups(r"^ICD//(?<icd_version>9|10)(?:CM)?//(?<icd_code>.+)$").struct.unnest()
    codes = diagnoses.select("patient_id", "time", fields, diagnosis_admission_id="admission_id")
    is_during_stay = pl.col("time").is_between("admit_time", pl.coalesce("hospital_discharge_time", "time"))
    is_linked = pl.coalesce(pl.col("diagnosis_admission_id") == pl.col("admission_id"), is_during_stay)
    intervals = stays.select("patient_id", "stay_id", "admission_id", "admit_time", "hospital_discharge_time")
    flags = flag_diagnoses_by_code(codes.join(intervals, on="patient_id").filter(is_linked), "stay_id")
    if flags.is_empty():
        return stays
    stays = join_stay_table(stays, flags, "stay_id", "data")
    return stays.with_columns(pl.col(flags.columns[1:]).fill_null(False))
