"""The `time`, `known` and `end` columns of an event table, as microseconds."""

from collections import Counter

import polars as pl

from icuflow.cleaning.time_zones import describe_zone_mismatch
from icuflow.cleaning.timestamps import TimeFormat, get_day_end, parse_instants, parse_times
from icuflow.durations import DAY
from icuflow.readers.batch import reject_cells
from icuflow.timelines.day_bounds import is_day_end, resolve_event_dates

DATE_ONLY = "date without a time: counts from the end of that day"


def read_event_times(
    rows: pl.DataFrame, time_format: TimeFormat, zoned_times: bool | None = None
) -> tuple[pl.DataFrame, Counter[str]]:
    """Return `rows` with the three columns in microseconds, and the count of rows that had a date without a time.

    A duration stays an offset from admission, and an absent column is null. `time_date` fills an empty `time`.

    Raises:
        CellError: A cell is not a time, or differs from `zoned_times` while `time_format.time_zone` is unset.
    """
    columns: list[pl.Series | pl.Expr] = []
    has_date = pl.repeat(False, len(rows), eager=True)
    for name in ("time", "known", "end"):
        if name not in rows.columns:
            columns.append(pl.lit(None, pl.Int64).alias(name))
        elif rows[name].dtype == pl.Duration:
            columns.append(rows[name].dt.total_microseconds())
        else:
            parsed = parse_times(rows, name, time_format)
            if not time_format.time_zone and parsed.zoned.count():
                zoned_times = parsed.zoned.any() if zoned_times is None else zoned_times
                reject_cells(rows, parsed.zoned != zoned_times, name, describe_zone_mismatch(zoned_times))
            columns.append(parsed.to_upper_bounds().to_physical().alias(name))
            has_date |= parsed.date_only
    rows = rows.with_columns(columns)
    if "time_date" in rows.columns:
        day_ends = get_day_end(parse_instants(rows, "time_date", time_format), time_format.time_zone).to_physical()
        has_date |= rows["time"].is_null() & day_ends.is_not_null()
        rows = rows.with_columns(rows["time"].fill_null(day_ends)).drop("time_date")
    date_count = int(has_date.sum())
    return (resolve_event_dates(rows), Counter({DATE_ONLY: date_count})) if date_count else (rows, Counter())


def shift_to_interval_end(rows: pl.DataFrame, interval: int) -> pl.DataFrame:
    """Move each `time` from the start to the end of its `interval`, in microseconds.

    An interval of a day or more that is stamped with a date starts with that day.
    """
    time = pl.col("time")
    if interval >= DAY:
        time = pl.when(is_day_end(time)).then(time - DAY).otherwise(time)
    return rows.with_columns(time=time + interval)
