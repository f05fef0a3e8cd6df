"""Sets of time intervals for many stays at once, on one integer axis."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from icuflow.durations import DAY, MAX_TIMESTAMP

_HISTORY_DURATION = 8 * DAY
"""Longer than a timeline reaches back before its admission."""


class Intervals(NamedTuple):
    """Sorted half-open intervals [start, stop) that neither overlap nor touch."""

    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def from_bounds(cls, start: np.ndarray, stop: np.ndarray) -> Self:
        """Return the union of the intervals from `start` to `stop`, which may be empty or in any order."""
        indices = np.flatnonzero(start < stop)
        indices = indices[np.argsort(start[indices], kind="stable")]  # linear for concatenated sorted runs
        start, stop = start[indices], np.maximum.accumulate(stop[indices])
        is_first = np.ones(len(start), bool)
        is_first[1:] = start[1:] > stop[:-1]
        return cls(start[is_first], stop[np.roll(is_first, -1)])

    def compute_union(self, *others: "Intervals") -> "Intervals":
        """Return the union with `others`."""
        return Intervals.from_bounds(*map(np.concatenate, zip(self, *others, strict=True)))

    def compute_difference(self, other: "Intervals") -> "Intervals":
        """Return these intervals without `other`."""
        return self._compute_complement().compute_union(other)._compute_complement()

    def compute_intersection(self, other: "Intervals") -> "Intervals":
        """Return the intersection with `other`."""
        return self.compute_difference(other._compute_complement())

    def select_longer(self, min_duration: int) -> "Intervals":
        """Return the intervals that last `min_duration` or longer."""
        mask = self.stop - self.start >= min_duration
        return Intervals(self.start[mask], self.stop[mask])

    def find_exits(self, keys: np.ndarray) -> np.ndarray:
        """Return the first key from each of `keys` on that no interval contains."""
        return np.maximum(np.append(-1, self.stop)[np.searchsorted(self.start, keys, side="right")], keys)

    def _compute_complement(self) -> "Intervals":
        return Intervals.from_bounds(np.append(-MAX_TIMESTAMP, self.stop), np.append(self.start, MAX_TIMESTAMP))


@dataclass(frozen=True)
class StayAxis:
    """Maps each stay's times to keys in a range of its own, so that one sorted array covers all stays.

    Each array has an entry for each stay.
    """

    shifts: np.ndarray
    """A key minus its time."""
    first_keys: np.ndarray
    end_keys: np.ndarray
    """The key of the stay's end. A reading with only a date can lie up to a day later."""

    @classmethod
    def from_times(cls, admit_times: np.ndarray, end_times: np.ndarray) -> Self:
        """Create the axis of the stays that last from `admit_times` to `end_times`, which must be finite."""
        first_times, end_times = admit_times - _HISTORY_DURATION, np.maximum(end_times, admit_times)
        lengths = end_times - first_times + 2 * DAY
        first_keys = np.cumsum(lengths) - lengths
        shifts = first_keys - first_times
        return cls(shifts, first_keys, end_times + shifts)

    @property
    def stays(self) -> Intervals:
        """Every stay, from before its earliest reading up to and including its end."""
        return Intervals(self.first_keys, self.end_keys + 1)

    def find_stays(self, keys: np.ndarray) -> np.ndarray:
        """Return the stay index of each of `keys`."""
        return np.searchsorted(self.first_keys, keys, side="right") - 1

    def subtract_duration(self, keys: np.ndarray, duration: int) -> np.ndarray:
        """Return `keys` minus `duration`, limited to the range of each key's stay."""
        return np.maximum(keys - duration, self.first_keys[self.find_stays(keys)])

    def add_duration(self, keys: np.ndarray, duration: int) -> np.ndarray:
        """Return `keys` plus `duration`, limited to the first key after both the key and its stay's end."""
        return np.minimum(keys + duration, np.maximum(self.end_keys[self.find_stays(keys)], keys) + 1)

    def find_first_times(self, keys: np.ndarray) -> np.ndarray:
        """Return the time of each stay's first entry in the sorted `keys`, or MAX_TIMESTAMP."""
        bounds = np.searchsorted(keys, np.append(self.first_keys, MAX_TIMESTAMP))
        return np.where(np.diff(bounds) > 0, np.append(keys, 0)[bounds[:-1]] - self.shifts, MAX_TIMESTAMP)
