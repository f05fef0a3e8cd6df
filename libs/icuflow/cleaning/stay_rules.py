"""The rules that every source's stays pass through. docs/ingest.md lists them."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl
import pyarrow as pa

from icuflow.cleaning.cells import as_text
from icuflow.cleaning.extract_time import StayTimes
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_cleaner import StayCleaner
from icuflow.cleaning.stay_columns import COLUMN_TYPES, KNOWN_COLUMNS
from icuflow.cleaning.stay_dates import get_lower_bound, resolve_stay_dates
from icuflow.cleaning.stay_follow_up import keep_stated_deaths, resolve_follow_up
from icuflow.cleaning.stay_outcomes import IS_OPEN_STAY, MAX_STAY_DURATION, resolve_outcomes
from icuflow.cleaning.time_zones import parse_time_argument
from icuflow.cleaning.timestamps import TIMESTAMP_TYPE
from icuflow.durations import parse_duration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.timelines.schema import STAYS_SCHEMA, TIMELINE_SCHEMA, UTC_TIMESTAMP

MASKED_AGE = 90.0
"""The value for every age that a source masks because it is over 89."""

_TOO_LONG = f"longer than the limit of {MAX_STAY_DURATION.days:,} days"
MAX_AGE = 125
SEXES = {"f": "F", "female": "F", "woman": "F", "w": "F", "m": "M", "male": "M", "man": "M"}
_SOURCE_HINTS = {
    "_admission_year": pl.lit(None, pl.Float64),
    "_hospital_discharge_assumed": pl.lit(False),
    "_death_follow_up": pl.lit(None, pl.Duration("us")),
}
"""Optional inputs of `normalize_stays` that no export can name, with their defaults."""
_INPUT_ONLY_COLUMNS = ("died_in_unit", "death_day_only", "_admission_rank", *_SOURCE_HINTS)
_RESERVED_NAMES = (*TIMELINE_SCHEMA.names, "part", "hour")


@dataclass(frozen=True)
class NormalizedStays:
    """The result of `normalize_stays`, with its row counts by reason."""

    stays: pa.Table
    """The columns of STAYS_SCHEMA and the attributes, in order of admission."""
    extract_time: int
    """The option `extract_time`, or else an estimate from the stays alone."""
    times: StayTimes
    input_row_count: int
    dropped: Counter[str]
    repaired: Counter[str]


def normalize_stays(rows: pl.DataFrame, options: SourceOptions) -> NormalizedStays:
    """Apply the stay rules, so that each stay has valid times and one consistent outcome.

    Args:
        rows: `stay_id`, `patient_id`, `admit_time` and any other of COLUMN_TYPES, in those types; `age` and `sex` may
            be text. A null `died` means unknown. `_admission_year` orders admissions that have no dates, and
            `_hospital_discharge_assumed` marks a hospital discharge that is only a copy of the ICU discharge.
            `_death_follow_up` is the default of that option. Every other column is kept as an attribute.
        options: The options of the ingest.

    Raises:
        IcuflowError: No usable stay remains, rows or column names conflict, or an option is invalid.
    """
    absent_columns = [name for name in KNOWN_COLUMNS if name not in rows.columns]
    cleaner = StayCleaner(_assign_sites(_add_missing_columns(rows, absent_columns), options.site))
    _drop_incomplete_stays(cleaner)
    _deduplicate_stays(cleaner, options.time_zone)
    resolve_stay_dates(cleaner, options.time_zone)
    _drop_invalid_durations(cleaner)
    _parse_demographics(cleaner)
    keep_stated_deaths(cleaner)
    resolve_outcomes(cleaner, timedelta(microseconds=parse_duration(options.move_within)), options.time_zone)
    if options.extract_time:
        extract_time = parse_time_argument(options.extract_time, "extract_time", options)
    else:
        extract_time = StayTimes.from_stays(cleaner.stays).estimate_extract_time()
    duration = pl.lit(extract_time, pl.Int64).cast(TIMESTAMP_TYPE) - pl.col("admit_time")
    cleaner.drop_stays(_TOO_LONG, IS_OPEN_STAY & (duration > MAX_STAY_DURATION))
    _normalize_sites(cleaner)
    if cleaner.stays.is_empty():
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in cleaner.dropped.items())
        raise IcuflowError(f"The records hold no usable stay ({reasons or 'the table has no rows'}). Check the export.")
    kept_columns = {*STAYS_SCHEMA.names, *resolve_follow_up(cleaner, options, rows.columns)}
    unused_columns = {*absent_columns, *_INPUT_ONLY_COLUMNS} - kept_columns
    stays = _convert_to_arrow(_assign_stay_numbers(cleaner.stays).drop(unused_columns))
    times = StayTimes.from_stays(cleaner.stays)
    return NormalizedStays(stays, extract_time, times, len(rows), cleaner.dropped, cleaner.repaired)


def _add_missing_columns(rows: pl.DataFrame, absent_columns: list[str]) -> pl.DataFrame:
    stays = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent_columns).cast(COLUMN_TYPES)
    stays = stays.with_columns(value.alias(name) for name, value in _SOURCE_HINTS.items() if name not in stays.columns)
    return stays.with_columns(pl.col("died_in_unit", "transferred", "death_day_only").fill_null(False))


def _assign_sites(stays: pl.DataFrame, column: str) -> pl.DataFrame:
    if column not in stays.columns:
        raise IcuflowError(f"The site cannot come from an {format_unknown_name('attribute', column, stays.columns)}")
    return stays.with_columns(as_text(stays[column]).alias("site"))


def _drop_incomplete_stays(cleaner: StayCleaner) -> None:
    cleaner.drop_stays("no stay id", pl.col("stay_id").is_null())
    # Generated ids would let one patient be on both sides of a split.
    cleaner.drop_stays("no patient id", pl.col("patient_id").is_null())
    cleaner.drop_stays("no admission time", pl.col("admit_time").is_null())


def _deduplicate_stays(cleaner: StayCleaner, time_zone: str | None) -> None:
    if not cleaner.stays["stay_id"].is_duplicated().any():
        return
    updated_time = pl.col("updated_time")
    cleaner.drop_stays("repeated row", ~pl.struct(pl.all()).is_first_distinct())
    # A date cannot be ordered against a time within that day.
    is_replaced = updated_time.fill_null(datetime.min) < get_lower_bound(updated_time, time_zone).max().over("stay_id")
    cleaner.drop_stays("replaced by a row with a later updated_time", is_replaced)
    if conflict_count := cleaner.stays["stay_id"].is_duplicated().sum():
        raise IcuflowError(
            f"{conflict_count:,} rows of the stays share a stay_id with a row that differs. "
            "Give each stay one row, or add an updated_time column that says which is the latest."
        )


def _drop_invalid_durations(cleaner: StayCleaner) -> None:
    duration = pl.coalesce("discharge_time", "observed_until", "hospital_discharge_time") - pl.col("admit_time")
    cleaner.drop_stays("discharged before admission", duration < timedelta(0))
    cleaner.drop_stays(_TOO_LONG, duration > MAX_STAY_DURATION)


def _parse_demographics(cleaner: StayCleaner) -> None:
    """Parse `age` and `sex` from text or numbers, and fill a missing `site`."""
    age, sex = pl.col("age"), pl.col("sex")
    age_text, sex_text = as_text(cleaner.stays["age"]), as_text(cleaner.stays["sex"])
    is_masked = pl.lit(age_text.str.contains(r"^(?:(?:>=?|≥) ?(?:89|90)|(?:89|90) ?\+)$"))
    cleaner.set_columns(
        age=age_text.cast(pl.Float64, strict=False),
        sex=sex_text.str.to_lowercase().replace_strict(SEXES, default=None, return_dtype=pl.String),
    )
    cleaner.repair_stays(f"masked age: set to {MASKED_AGE:g}", is_masked | age.is_between(MAX_AGE, 400), age=MASKED_AGE)
    is_implausible = pl.lit(age_text.is_not_null()) & ~age.is_between(0, MAX_AGE).fill_null(False)
    cleaner.repair_stays("age is not a plausible number: left empty", is_implausible, age=None)
    cleaner.repair_stays("sex is neither F nor M: left empty", pl.lit(sex_text.is_not_null()) & sex.is_null())
    cleaner.repair_stays("no site: set to 'unknown'", pl.col("site").is_null(), site=pl.lit("unknown"))


def _normalize_sites(cleaner: StayCleaner) -> None:
    """Give each site its most frequent spelling, or `SICU` would be held out with `sicu` in the training set."""
    site = pl.col("site")
    key = site.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars_end(".")
    modal_site = site.mode().min().over(key)
    cleaner.repair_stays("site spelled in another way: given its usual spelling", site != modal_site, site=modal_site)


def sanitize_attribute_name(column: str) -> str:
    """Convert `column` to a name that Delta accepts and that no column of the timelines has."""
    name = re.sub(r"[\W_]+", "_", column).strip("_")
    return f"{name}_attribute" if name in _RESERVED_NAMES else name


def _assign_stay_numbers(stays: pl.DataFrame) -> pl.DataFrame:
    stays = stays.sort("_admission_rank", "admit_time", "stay_id")
    return stays.with_columns(stay_number=pl.int_range(1, pl.len() + 1).over("patient_id"))


def _convert_to_arrow(stays: pl.DataFrame) -> pa.Table:
    stays = stays.sort("admit_time", "stay_id")
    attributes = [name for name in stays.columns if name not in STAYS_SCHEMA.names]
    fields = [pa.field(sanitize_attribute_name(name), _get_arrow_type(stays[name].dtype)) for name in attributes]
    schema = pa.schema([*STAYS_SCHEMA, *fields])
    if len(set(schema.names)) < len(schema):
        raise IcuflowError("Two columns of the stays differ only in punctuation. Rename one.")
    return stays.select(*STAYS_SCHEMA.names, *attributes).to_arrow().rename_columns(schema.names).cast(schema)


def _get_arrow_type(dtype: pl.DataType) -> pa.DataType:
    if dtype == pl.Boolean:
        return pa.bool_()
    if dtype == pl.Datetime:
        return UTC_TIMESTAMP
    return pa.float64() if dtype.is_numeric() else pa.string()
