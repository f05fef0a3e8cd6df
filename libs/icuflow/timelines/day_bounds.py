"""Times that are known only to the day.

Such a time is stored as its upper bound: the last microsecond of its local day, its day end. No stated time is stored
with such a value, so a day end also records that the true time lies anywhere in the day before it.
"""

import numpy as np
import polars as pl

from icuflow.durations import DAY, MINUTE

_ZONE_OFFSET_STEP = 15 * MINUTE
"""Every zone's offset from UTC, and so every local midnight, is a multiple of this."""


def is_day_end[Times: (np.ndarray, pl.Series, pl.Expr)](times: Times) -> Times:
    """Return whether each of `times`, in microseconds, stands for a whole day."""
    return (times + 1) % _ZONE_OFFSET_STEP == 0


def get_earliest_times[Times: (np.ndarray, pl.Series, pl.Expr)](times: Times) -> Times:
    """Return `times`, in microseconds, with each day end replaced by the start of the 24 hours that it ends."""
    is_date = is_day_end(times)
    return times - (is_date if isinstance(is_date, np.ndarray) else is_date.cast(pl.Int64)) * (DAY - 1)


def get_last_time_before(times: np.ndarray) -> np.ndarray:
    """Return the last instant that certainly precedes each of `times`. For a day end, it is the start of its day."""
    return np.minimum(get_earliest_times(times), times - 1)


def resolve_event_dates(events: pl.DataFrame) -> pl.DataFrame:
    """Reconcile each `time` that is a day end with a `known` or `end` time within the same day.

    A reading was taken by the time it was known, so it moves to `known`. An interval cannot end before it starts, so
    its `end` moves to the day end. All three columns hold microseconds.
    """
    time, known, end = pl.col("time"), pl.col("known"), pl.col("end")
    if not is_day_end(events["time"]).any():
        return events
    day_start = get_earliest_times(time)
    return events.with_columns(
        time=pl.when(end.is_null() & known.is_between(day_start, time)).then(known).otherwise(time),
        end=pl.when(end.is_between(day_start, time)).then(time).otherwise(end),
    )
