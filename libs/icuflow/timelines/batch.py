"""Rows of the timelines table as flat arrays, without copying their events."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.durations import MAX_TIMESTAMP
from icuflow.timelines.schema import UNKNOWN_DOSE

READ_COLUMNS = ("concepts", "counts", "times", "delays", "values", "revised")
"""The columns that `Timelines.from_rows` reads."""


def get_timestamps(stays: pa.Table, column: str) -> np.ndarray:
    """Return the timestamp `column` of `stays` in microseconds, with null as MAX_TIMESTAMP."""
    return stays[column].cast(pa.int64()).fill_null(MAX_TIMESTAMP).to_numpy()


def get_flag_mask(stays: pa.Table, column: str) -> np.ndarray:
    """Return the boolean `column` of `stays`, with null as False."""
    return stays[column].fill_null(False).to_numpy(zero_copy_only=False)


def get_observed_until(stays: pa.Table, extract_time: int) -> np.ndarray:
    """Return the `observed_until` of each of `stays`, capped at `extract_time`."""
    return np.minimum(get_timestamps(stays, "observed_until"), extract_time)


def compute_stay_end(stays: pa.Table, column: str = "discharge_time") -> np.ndarray:
    """Return the earlier of `column` and `death_time` for each of `stays`; MAX_TIMESTAMP if both are null."""
    return np.minimum(get_timestamps(stays, column), get_timestamps(stays, "death_time"))


class Readings(NamedTuple):
    """Reading i is visible at t if `time[i] + delay[i] <= t < until[i]`. `until` is empty if none was revised."""

    time: np.ndarray
    delay: np.ndarray
    value: np.ndarray
    until: np.ndarray


@dataclass(frozen=True)
class Timelines:
    """A series is the readings of one concept in one stay: series k is `readings[offsets[k]:offsets[k + 1]]`."""

    stay_count: int
    readings: Readings
    offsets: np.ndarray
    series_stay: np.ndarray
    series_concept: pa.Array

    @classmethod
    def from_rows(cls, rows: pa.Table) -> Self:
        """Wrap the READ_COLUMNS of `rows`, which come from the timelines table."""
        list_arrays = {name: _combine_chunks(rows[name]) for name in READ_COLUMNS}
        time, delay, value = (list_arrays[name].flatten().to_numpy() for name in ("times", "delays", "values"))
        return cls(
            stay_count=rows.num_rows,
            readings=_make_read_only(
                Readings(time, delay, value, _expand_revision_times(list_arrays["revised"], list_arrays["times"]))
            ),
            offsets=np.append(0, np.cumsum(list_arrays["counts"].flatten().to_numpy())),
            series_stay=np.repeat(np.arange(rows.num_rows), list_arrays["concepts"].value_lengths().to_numpy()),
            series_concept=list_arrays["concepts"].flatten(),
        )

    def get_series_bounds(self, concepts: tuple[str, ...]) -> np.ndarray:
        """Return the (start, stop) index of each series in `readings`, with shape (concepts, stays, 2)."""
        requested = pa.array(concepts, self.series_concept.type)
        concept_index = pc.index_in(self.series_concept, requested).fill_null(-1).to_numpy()
        series = np.flatnonzero(concept_index >= 0)
        bounds = np.zeros((len(concepts), self.stay_count, 2), np.int64)
        bounds[concept_index[series], self.series_stay[series]] = np.column_stack(
            [self.offsets[series], self.offsets[series + 1]]
        )
        return bounds

    def select_concept(self, concept: str) -> tuple[np.ndarray, Readings]:
        """Return the stay index of each reading of `concept`, and a copy of those readings with `until` filled."""
        start, stop = self.get_series_bounds((concept,))[0].T
        stay = np.repeat(np.arange(self.stay_count), stop - start)
        indices = np.arange(len(stay)) + (stop - np.cumsum(stop - start))[stay]
        time, delay, value, until = self.readings
        until = until[indices] if len(until) else np.full(len(indices), MAX_TIMESTAMP)
        return stay, Readings(time[indices], delay[indices], value[indices], until)

    @classmethod
    def from_concept(cls, concept: str, stay_count: int, stay: np.ndarray, readings: Readings) -> Self:
        """Build the timelines of one concept from `readings` sorted by `stay` and time, as `select_concept` returns."""
        offsets = np.searchsorted(stay, np.arange(stay_count + 1))
        return cls(
            stay_count, _make_read_only(readings), offsets, np.arange(stay_count), pa.repeat(concept, stay_count)
        )

    @cached_property
    def unknown_dose_concepts(self) -> frozenset[str]:
        """The concepts that have a reading of UNKNOWN_DOSE."""
        series = np.searchsorted(self.offsets, np.flatnonzero(self.readings.value == UNKNOWN_DOSE), side="right") - 1
        return frozenset(self.series_concept.take(np.unique(series)).to_pylist())

    def as_charted(self) -> Self:
        """Return the timelines with only the final version of each reading, and with no delays."""
        time, _, value, until = self.readings
        offsets = self.offsets
        if len(until):
            final_indices = np.flatnonzero(until == MAX_TIMESTAMP)
            time, value, offsets = time[final_indices], value[final_indices], np.searchsorted(final_indices, offsets)
        tie_starts = np.flatnonzero(time[1:] == time[:-1])
        tie_indices, value = np.union1d(tie_starts, tie_starts + 1), value.copy()
        series = np.searchsorted(offsets, tie_indices, side="right")
        value[tie_indices] = value[tie_indices[np.lexsort((value[tie_indices], time[tie_indices], series))]]
        readings = _make_read_only(Readings(time, np.zeros(len(time), np.int64), value, until[:0]))
        return replace(self, readings=readings, offsets=offsets)

    def find_first_time(self, concept: str, positive: bool = False) -> np.ndarray:
        """Return each stay's first time of a final reading of `concept`, or MAX_TIMESTAMP if it has none.

        With `positive`, only readings above 0 are considered.
        """
        stay, (time, _, value, until) = self.select_concept(concept)
        is_included = ((value > 0) | (not positive)) & (until == MAX_TIMESTAMP)
        first_times = np.full(self.stay_count, MAX_TIMESTAMP)
        np.minimum.at(first_times, stay[is_included], time[is_included])
        return first_times


def _combine_chunks(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _expand_revision_times(revised: pa.Array, times: pa.Array) -> np.ndarray:
    """Return `Readings.until` from the list column `revised`, which is empty for a stay without revisions."""
    revision_times = revised.flatten().to_numpy()
    if not len(revision_times):
        return revision_times
    event_counts = times.value_lengths().to_numpy()
    until = np.full(event_counts.sum(), MAX_TIMESTAMP)
    until[np.repeat(revised.value_lengths().to_numpy() > 0, event_counts)] = revision_times
    return until


def _make_read_only(readings: Readings) -> Readings:
    """Clear the writeable flag of each array in `readings`."""
    # Arrow's arrays are read-only, and Numba would compile each kernel again for a writable one.
    for column in readings:
        column.flags.writeable = False
    return readings
