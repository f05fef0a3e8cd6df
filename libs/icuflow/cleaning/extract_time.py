"""Infer the extract time: the latest time in the records that is not an outlier. All times are in microseconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.durations import DAY, MAX_TIMESTAMP
from icuflow.timelines.batch import get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times

MAX_RECORD_GAP = 14 * DAY
"""The longest interval without any record that an open stay, or a lake that has one, is assumed to contain."""
_MAX_CLOSED_RECORD_GAP = 90 * DAY
"""The same for a lake without open stays, where an outlier affects only its own stay."""


@dataclass(frozen=True)
class EventTimes:
    """A summary of the known times of some timelines' events. Summaries merge with `merge`."""

    days: pl.DataFrame
    """For each `day` with events, their `latest_time` and `event_count`."""
    latest_admit_time: int
    """The latest admission of a stay that has events; -MAX_TIMESTAMP if there are none."""

    @classmethod
    def from_timelines(cls, rows: pa.Table, known_times: np.ndarray) -> Self:
        """Summarize the timelines `rows`, whose source events became known at `known_times`."""
        has_events = pc.list_value_length(rows["times"]).to_numpy() > 0
        events = pl.DataFrame({"latest_time": get_earliest_times(known_times)})
        days = events.group_by(day=pl.col("latest_time") // DAY).agg(pl.max("latest_time"), event_count=pl.len())
        return cls(days, int(get_timestamps(rows, "admit_time")[has_events].max(initial=-MAX_TIMESTAMP)))

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        """Return the summary of all the events of `summaries`."""
        summaries = list(summaries)
        empty_frame = pl.DataFrame(schema={"day": pl.Int64, "latest_time": pl.Int64, "event_count": pl.UInt32})
        days = pl.concat([empty_frame, *(summary.days for summary in summaries)], how="vertical_relaxed")
        days = days.group_by("day").agg(pl.max("latest_time"), pl.sum("event_count"))
        return cls(days, max((summary.latest_admit_time for summary in summaries), default=-MAX_TIMESTAMP))

    def count_events_after(self, extract_time: int) -> int:
        """Return the number of events on the days after that of `extract_time`."""
        return int(self.days.filter(pl.col("day") > extract_time // DAY)["event_count"].sum())


@dataclass(frozen=True)
class StayTimes:
    """The times that the stays' rows record."""

    times: pl.DataFrame
    """One row for each stay: `admit_time`, `end_time` (null while it is in the unit) and its other times."""
    open_stay_count: int
    """The number of stays that are still in the unit, or in hospital with an unknown outcome."""

    @classmethod
    def from_stays(cls, stays: pl.DataFrame) -> Self:
        """Collect the times of `stays`, which have all of `stay_columns.TIME_COLUMNS` and their final outcomes."""
        admit_time, observed_until, died = pl.col("admit_time"), pl.col("observed_until"), pl.col("died")
        # A window of fixed length after each admission, as `observed_for` sets, can end in the future for an open stay.
        is_fixed_window = ((observed_until - admit_time).n_unique() == 1) & (admit_time.n_unique() > 1)
        is_projected = is_fixed_window & died.is_null() & died.is_not_null().any()
        end_time = pl.coalesce("discharge_time", pl.when(~is_projected).then(observed_until))
        times = stays.select(
            "admit_time",
            "hospital_discharge_time",
            "updated_time",
            end_time=end_time,
            death_time=pl.coalesce("death_after", "death_time"),
        )
        is_open = end_time.is_null() | (pl.col("hospital_discharge_time").is_null() & died.is_null())
        return cls(times.select(get_earliest_times(pl.all().cast(pl.Int64))), stays.select(is_open.sum()).item())

    def infer_extract_time(self, events: EventTimes, previous_extract_time: int = -MAX_TIMESTAMP) -> int:
        """Return the extract time, which is never before an append's `previous_extract_time`.

        The search starts at the latest admission that is confirmed by an event of that stay or by the stay's end. If
        a stay is open, an end confirms an admission only if another ended stay began no earlier. The search then
        follows all later times up to the first long gap.
        """
        ended_admit_times = self._get_ended_admit_times()
        if self.open_stay_count and max(events.latest_admit_time, previous_extract_time) > -MAX_TIMESTAMP:
            ended_admit_times = np.sort(ended_admit_times)[:-1]
        start_time = max(events.latest_admit_time, previous_extract_time, ended_admit_times.max(initial=-MAX_TIMESTAMP))
        return self._extend_time(start_time, events.days["latest_time"].to_numpy())

    def estimate_extract_time(self) -> int:
        """Estimate the extract time from the stays alone. With several open stays, one outlier cannot move it."""
        rank = 2 if self.times["end_time"].null_count() > 1 else 1
        admit_times = np.sort(self._get_ended_admit_times())
        start_time = admit_times[-rank] if len(admit_times) >= rank else -MAX_TIMESTAMP
        return self._extend_time(start_time, np.empty(0, np.int64))

    def count_stays_after(self, extract_time: int) -> int:
        """Return the number of stays that have a time after `extract_time`."""
        return int(self.times.select((pl.max_horizontal(pl.all()) > extract_time).sum()).item())

    def _get_ended_admit_times(self) -> np.ndarray:
        return self.times.drop_nulls("end_time")["admit_time"].to_numpy()

    def _extend_time(self, start_time: int, event_times: np.ndarray) -> int:
        """Return the last time that is reached from `start_time`, or else the median admission, without a long gap."""
        if start_time == -MAX_TIMESTAMP and len(self.times):
            start_time = self.times["admit_time"].sort()[(len(self.times) - 1) // 2]
        times = np.concatenate([event_times, *(column.drop_nulls().to_numpy() for column in self.times)])
        max_gap = MAX_RECORD_GAP if self.open_stay_count else _MAX_CLOSED_RECORD_GAP
        return find_time_before_gap(start_time, times, max_gap)


def find_time_before_gap(start_time: int, times: np.ndarray, max_gap: int) -> int:
    """Return the last of `times` that is reached from `start_time` in steps of at most `max_gap`."""
    times = np.sort(np.append(times[times >= start_time], start_time))
    return int(times[np.append(np.diff(times) > max_gap, True).argmax()])
