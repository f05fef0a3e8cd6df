"""Parse timestamps, dates and offsets, and convert between time zones."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import available_timezones

import polars as pl
import pyarrow as pa
from pydantic import field_validator

from icuflow.cleaning.cells import as_text, parse_numbers
from icuflow.durations import DAY, HOUR, MINUTE, SECOND
from icuflow.readers.batch import reject_cells
from icuflow.settings import Settings
from icuflow.timelines.day_bounds import is_day_end

TIMESTAMP_TYPE = pl.Datetime("us")
"""Inside sources, a time is in UTC, or is taken to be, and carries no zone."""

UNDATED_ADMISSION = pl.datetime(2000, 1, 1)
"""The admission time of stays whose source gives only offsets."""

OffsetUnit = Literal["milliseconds", "seconds", "minutes", "hours", "days"]
_OFFSET_UNITS = {"milliseconds": SECOND // 1000, "seconds": SECOND, "minutes": MINUTE, "hours": HOUR, "days": DAY}

_FAST_PATH_PATTERNS = {
    (separator, length): f"%Y-%m-%d{separator}{clock}"
    for separator in " T"
    for length, clock in ((16, "%H:%M"), (19, "%H:%M:%S"))
}
"""Keyed by the character after the date and the text's length. A column in one of these is parsed in one pass."""
_ZONE_PATTERN = r"\d:\d\d(?::\d\d(?:\.\d+)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_BASIC_ISO_PATTERN = r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)"
_CLOCK_FORMATS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", "")
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%d%B%Y", "%B %d, %Y")
_ORDERED_FORMATS = {None: (), "day_first": ("%d/%m/%Y", "%d-%m-%Y"), "month_first": ("%m/%d/%Y", "%m-%d-%Y")}
_MIN_YEAR = 1700
"""An earlier year is a misparsed two-digit year. MIMIC-III's masked birth dates go back to 1800."""
MICROSECOND = timedelta(microseconds=1)

Ambiguous = Literal["earliest", "latest"]


class TimeFormat(Settings):
    """The options for parsing timestamps."""

    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2024. Without it, such dates are rejected."""
    time_zone: str | None = None
    """The zone of times that state none, such as Europe/Berlin. Without it, all times or none must state one."""

    @field_validator("time_zone")
    @classmethod
    def _validate_time_zone(cls, zone: str | None) -> str | None:
        if zone and zone not in available_timezones():
            raise ValueError(f"'{zone}' is not a time zone; write an IANA name, such as Europe/Berlin.")
        return zone


@dataclass(frozen=True)
class ParsedTimes:
    """A column of times, before `time_zone` is applied. Each series has one entry for each cell."""

    values: pl.Series
    """Of TIMESTAMP_TYPE: in UTC where `zoned`, else on the local clock. A date is its 00:00."""
    zoned: pl.Series
    """Whether the cell states a zone or an offset; null for an empty cell."""
    date_only: pl.Series
    time_zone: str | None

    def to_instants(self, ambiguous: Ambiguous = "latest") -> pl.Series:
        """Return the times in UTC, with a date as the start of its local day.

        `ambiguous` selects the occurrence of a time in the hour that a clock change repeats. With the later one,
        no event is known too early.
        """
        if not self.time_zone or self.zoned.all():
            return self.values
        instants = convert_to_utc(self.values, self.time_zone, ambiguous)
        if self.date_only.any():
            instants = convert_to_utc(self.values, self.time_zone, "earliest").zip_with(self.date_only, instants)
        return self.values.zip_with(self.zoned, instants) if self.zoned.any() else instants

    def to_upper_bounds(self) -> pl.Series:
        """Return the times in UTC, with a date as the last microsecond of its local day (see `day_bounds`)."""
        instants = self.to_instants()
        # A stated time that looks like a day end moves up by 1 µs, so that a day end always means a date.
        if (is_ambiguous := is_day_end(instants.to_physical())).any():
            instants = (instants + MICROSECOND).zip_with(is_ambiguous, instants)
        if not self.date_only.any():
            return instants
        return get_day_end(instants, self.time_zone).zip_with(self.date_only, instants)


def parse_times(rows: pl.DataFrame, column: str, time_format: TimeFormat) -> ParsedTimes:
    """Parse `rows[column]`, which holds text, dates or timestamps.

    Raises:
        CellError: A cell is neither empty nor a time under `time_format`.
    """
    cells = rows[column]
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return _wrap_uniform_times(cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None), cells, time_format)
    if cells.dtype in (pl.Datetime, pl.Date):
        return _wrap_uniform_times(cells, cells, time_format)
    first_cell = str(cells.drop_nulls().first()) if cells.dtype == pl.String else ""
    if pattern := _FAST_PATH_PATTERNS.get((first_cell[10:11], len(first_cell))):
        values = cells.str.to_datetime(pattern, time_unit="us", strict=False)
        if values.null_count() == cells.null_count() and not (values < datetime(_MIN_YEAR, 1, 1)).any():
            return _wrap_uniform_times(values, cells, time_format)
    if first_cell[10:11] == "T" and (instants := _parse_zoned_iso_times(cells)) is not None:
        return _wrap_uniform_times(instants.dt.replace_time_zone(None), instants, time_format)
    if not cells.count():
        return _wrap_uniform_times(pl.Series(column, dtype=TIMESTAMP_TYPE).clear(len(cells)), cells, time_format)
    text = as_text(cells)
    distinct_text = text.unique().drop_nulls()
    indices = text.replace_strict(distinct_text, pl.int_range(len(distinct_text), eager=True), default=None)
    parsed = _parse_text(distinct_text, time_format)
    values, zoned = (series.gather(indices.cast(pl.UInt32)).alias(column) for series in parsed)
    is_invalid = values.is_null() & text.is_not_null()
    if is_invalid.any():
        reject_cells(rows, is_invalid, column, _describe_parse_error(text.filter(is_invalid), time_format))
    date_only = ~text.str.contains(r":|\dT\d").fill_null(True)
    return ParsedTimes(values, zoned, date_only, time_format.time_zone)


def parse_instants(rows: pl.DataFrame, column: str, time_format: TimeFormat) -> pl.Series:
    """Return `rows[column]` in UTC, with a date as the start of its day. Raises as `parse_times` does."""
    return parse_times(rows, column, time_format).to_instants()


def convert_to_utc(local_times: pl.Series, time_zone: str | None, ambiguous: Ambiguous) -> pl.Series:
    """Convert `local_times` from `time_zone` to UTC. A time that a clock change skips moves forward an hour."""
    if not time_zone:
        return local_times
    zoned = local_times.dt.replace_time_zone(time_zone, ambiguous=ambiguous, non_existent="null")
    if zoned.null_count() > local_times.null_count():
        shifted_times = local_times.dt.offset_by("1h")
        zoned = zoned.fill_null(shifted_times.dt.replace_time_zone(time_zone, ambiguous=ambiguous, non_existent="null"))
    return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)


def convert_to_local[Times: (pl.Series, pl.Expr)](instants: Times, time_zone: str | None) -> Times:
    """Convert `instants` from UTC to the clock of `time_zone`, without a zone in their type."""
    return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(time_zone or "UTC").dt.replace_time_zone(None)


def get_day_start(instants: pl.Series, time_zone: str | None) -> pl.Series:
    """Return the first instant of the day in `time_zone` that contains each of `instants`."""
    return convert_to_utc(convert_to_local(instants, time_zone).dt.truncate("1d"), time_zone, "earliest")


def get_day_end(instants: pl.Series, time_zone: str | None) -> pl.Series:
    """Return the last microsecond of the day in `time_zone` that contains each of `instants`."""
    next_day = convert_to_local(instants, time_zone).dt.truncate("1d") + timedelta(days=1)
    return convert_to_utc(next_day, time_zone, "earliest") - MICROSECOND


def to_lower_bounds(upper_bounds: pl.Series, time_zone: str | None) -> pl.Series:
    """Replace each day end among `upper_bounds` with the start of its day, which has 24 h without `time_zone`."""
    is_date = is_day_end(upper_bounds.to_physical()).fill_null(False)
    if not is_date.any():
        return upper_bounds
    # A source may have placed a date by the offset of its other times, so the day need not be a UTC day.
    day_starts = (
        get_day_start(upper_bounds, time_zone) if time_zone else upper_bounds - (timedelta(days=1) - MICROSECOND)
    )
    return day_starts.zip_with(is_date, upper_bounds)


def format_instant(instant: int, time_zone: str | None) -> str:
    """Return `instant`, in microseconds, as text on the clock of `time_zone`, followed by the zone's name."""
    local_time = convert_to_local(pl.Series([instant]).cast(TIMESTAMP_TYPE), time_zone).item()
    return f"{local_time} {time_zone}" if time_zone else str(local_time)


def read_midnights_as_dates(instants: pl.Series, time_zone: str | None) -> pl.Series:
    """Replace each local 00:00 with the end of its day, for a source that stores dates as timestamps."""
    is_midnight = (instants == get_day_start(instants, time_zone)).fill_null(False)
    return get_day_end(instants, time_zone).zip_with(is_midnight, instants)


def parse_offsets(rows: pl.DataFrame, column: str, unit: OffsetUnit, decimal_mark: str | None = ".") -> pl.Series:
    """Parse `rows[column]`, which holds durations or numbers of `unit` with `decimal_mark`, as durations.

    Raises:
        CellError: A cell is neither empty nor such a number.
    """
    if rows[column].dtype == pl.Duration:
        return rows[column].cast(pl.Duration("us"))
    if rows[column].dtype.is_temporal():
        reject_cells(rows, rows[column].is_not_null(), column, f"this is a time, not a number of {unit}.")
    durations = parse_numbers(rows, column, decimal_mark) * _OFFSET_UNITS[unit]
    is_invalid = as_text(rows[column]).is_not_null() & ~(durations.abs() < 1000 * 365 * DAY).fill_null(False)
    reject_cells(rows, is_invalid, column, f"this is not a number of {unit} since admission.")
    return durations.round().cast(pl.Int64).cast(pl.Duration("us"))


def _wrap_uniform_times(values: pl.Series, cells: pl.Series, time_format: TimeFormat) -> ParsedTimes:
    """Wrap `values` from a column whose type, that of `cells`, decides whether all are zoned or all are dates."""
    is_zoned = bool(isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone)
    is_valid = values.is_not_null()
    zoned = is_valid if is_zoned else ~is_valid
    zoned = zoned.set(~is_valid, None) if values.has_nulls() else zoned
    return ParsedTimes(values.cast(TIMESTAMP_TYPE), zoned, is_valid & (cells.dtype == pl.Date), time_format.time_zone)


def _parse_zoned_iso_times(cells: pl.Series) -> pl.Series | None:
    """Return `cells` in the zone UTC if each is an ISO 8601 time with an offset, and otherwise None."""
    try:
        instants = pl.Series(cells.name, cells.to_arrow().cast(pa.timestamp("us", "UTC")))
    except pa.ArrowInvalid:
        return None
    return None if (instants.dt.replace_time_zone(None) < datetime(_MIN_YEAR, 1, 1)).any() else instants


def _parse_text(text: pl.Series, time_format: TimeFormat) -> tuple[pl.Series, pl.Series]:
    """Return the `values` and `zoned` of `ParsedTimes`."""
    text = text.str.replace(_BASIC_ISO_PATTERN, "$1-$2-$3 $4:$5:$6")
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"(\d{4})(?:,? +|:)(\d\d?:)", "$1 $2")
    zone = text.str.extract(_ZONE_PATTERN)
    text = text.str.strip_suffix(zone.fill_null("")).str.strip_chars()
    times = pl.Series(text.name, dtype=TIMESTAMP_TYPE).extend_constant(None, len(text))
    date_formats = (*_ORDERED_FORMATS[time_format.date_order], *_DATE_FORMATS)
    for pattern in (date + clock for date in date_formats for clock in _CLOCK_FORMATS):
        if not times.has_nulls():
            break
        parsed = text.str.to_datetime(pattern, time_unit="us", strict=False)
        times = times.fill_null(parsed.set(parsed.dt.year() < _MIN_YEAR, None))
    if zone.is_not_null().any():
        times = times.zip_with(zone.is_null(), times - _parse_zone_offsets(zone))
    return times, zone.is_not_null()


def _parse_zone_offsets(zone: pl.Series) -> pl.Series:
    hours = zone.str.extract(r"(\d\d)").cast(pl.Int64).fill_null(0)
    minutes = zone.str.extract(r"\d\d:?(\d\d)").cast(pl.Int64).fill_null(0)
    sign = 1 - 2 * zone.str.starts_with("-").cast(pl.Int64)
    return (sign * (hours * HOUR + minutes * MINUTE)).cast(pl.Duration("us"))


def _describe_parse_error(text: pl.Series, time_format: TimeFormat) -> str:
    first_cell = text.head(1)
    if first_cell.str.contains(r"^\d\d?[/-]\d\d?[/-]\d{4}").all():
        if time_format.date_order:
            return f"this is not a valid date when read as date_order says ({time_format.date_order})."
        return (
            "the date order is ambiguous: the day or the month could come first. "
            "Set date_order (--date-order) to day_first or month_first."
        )
    if first_cell.cast(pl.Float64, strict=False).is_not_null().all():
        return (
            "this is a number, not a time. Export dates as text, such as 2024-01-31 14:30, "
            "or set `offsets` in a mapping file if it counts from admission."
        )
    return "this is not a time. Write it as 2024-01-31 14:30:00, and remove any rows of units, notes or totals."
