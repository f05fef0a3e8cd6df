"""OMOP's pairs of a required date and an optional datetime, whose time of day may be a placeholder."""

import polars as pl

from icuflow.cleaning.time_zones import describe_zone_mismatch
from icuflow.cleaning.timestamps import ParsedTimes, TimeFormat, get_day_end, parse_times
from icuflow.durations import DAY
from icuflow.readers.batch import reject_cells
from icuflow.readers.table import ColumnSelection, SourceTable

MIN_PLACEHOLDER_COUNT = 20
"""The specification sets an unknown time to 00:00. This many times without any other hour are such placeholders."""


def select_with_times(
    table: SourceTable, columns: dict[str, str], optional: dict[str, str], **prefixes: str
) -> ColumnSelection:
    """Select `columns` and `optional`, and for each of `prefixes` its datetime and its date, as `alias`_date.

    Raises IcuflowError if `table` lacks one of `columns`, or both columns of a prefix.
    """
    for alias, prefix in prefixes.items():
        optional = optional | {alias: f"{prefix}_datetime", f"{alias}_date": f"{prefix}_date"}
        if not table.has_column(f"{prefix}_datetime"):
            columns = columns | {f"{alias}_date": f"{prefix}_date"}
    return table.select_columns(columns, optional)


def is_midnight(parsed: ParsedTimes) -> pl.Series:
    """Return whether each of `parsed` is stated as 00:00, or null where it is empty."""
    return parsed.values.to_physical() % DAY == 0


def has_only_placeholders(midnights: pl.Series) -> bool:
    """Return whether `midnights`, from `is_midnight`, show that a column's times of day are unknown."""
    return midnights.count() >= MIN_PLACEHOLDER_COUNT and midnights.all()


def read_dates(rows: pl.DataFrame, name: str, parsed: ParsedTimes, time_format: TimeFormat) -> pl.Series:
    """Return the dates in the column `name`_date of `rows`, or where that is empty, those of `parsed`."""
    return parse_times(rows, f"{name}_date", time_format).values.fill_null(parsed.values).dt.date()


def convert_to_day_ends(dates: pl.Series, time_zone: str | None) -> pl.Series:
    """Return the last instant of each of the local `dates`, in UTC."""
    frame = dates.to_frame("date")
    return get_day_end(parse_times(frame, "date", TimeFormat(time_zone=time_zone)).to_instants(), time_zone)


def resolve_event_times(rows: pl.DataFrame, time_format: TimeFormat) -> pl.DataFrame:
    """Parse `time` of `rows`. Where it is empty or a placeholder, it becomes null and `time_date` has the date.

    Midnights are placeholders if the batch, or the rows of one `code` in it, have no other time of day.

    Raises:
        CellError: If a cell is not a time, or only some times state a zone and `time_format` has no `time_zone`.
    """
    parsed = parse_times(rows, "time", time_format)
    is_unknown, midnights = parsed.date_only | parsed.values.is_null(), is_midnight(parsed)
    if has_only_placeholders(midnights):
        is_unknown |= True
    elif midnights.sum() >= MIN_PLACEHOLDER_COUNT:
        counts = rows["code"].filter(midnights).value_counts().filter(pl.col("count") >= MIN_PLACEHOLDER_COUNT)
        other_codes = rows["code"].filter(~midnights).unique()
        codes = counts["code"].filter(~counts["code"].is_in(other_codes.implode()))
        is_unknown |= rows["code"].is_in(codes.implode()).fill_null(False) if len(codes) else False
    times = _convert_to_typed_times(rows, parsed, is_unknown)
    if not is_unknown.any():
        return rows.with_columns(times).drop("time_date")
    return rows.with_columns(times, time_date=read_dates(rows, "time", parsed, time_format))


def _convert_to_typed_times(rows: pl.DataFrame, parsed: ParsedTimes, is_unknown: pl.Series) -> pl.Series:
    """Return `parsed` as timestamps that still show whether they state a zone, with null where `is_unknown`."""
    times = parsed.to_instants()
    is_zoned = parsed.zoned & ~is_unknown
    if not parsed.time_zone and is_zoned.any():
        reject_cells(rows, ~(is_zoned | is_unknown), times.name, describe_zone_mismatch(zoned_times=True))
    times = times.set(is_unknown, None) if is_unknown.any() else times
    return times.dt.replace_time_zone("UTC") if parsed.time_zone or is_zoned.any() else times


def resolve_interval_times(rows: pl.DataFrame, time_format: TimeFormat) -> pl.DataFrame:
    """Apply `resolve_event_times`, and parse `end`. It is null unless it is stated and differs from the start."""
    start, end = (parse_times(rows, name, time_format) for name in ("time", "end"))
    start_dates, end_dates = read_dates(rows, "time", start, time_format), read_dates(rows, "end", end, time_format)
    rows = resolve_event_times(rows, time_format)
    has_no_time = end.values.is_null() | end.date_only | (is_midnight(end) & rows["time"].is_null())
    day_ends = convert_to_day_ends(end_dates.set(end_dates <= start_dates, None), time_format.time_zone)
    times = day_ends.zip_with(has_no_time, end.to_instants().set(end.values == start.values, None))
    is_zoned = time_format.time_zone or start.zoned.any() or end.zoned.any()
    return rows.with_columns(end=times.dt.replace_time_zone("UTC" if is_zoned else None)).drop("end_date")
