"""Generate the sample times of a study."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from icuflow.durations import HOUR, MAX_TIMESTAMP, parse_duration
from icuflow.labels.stay_rows import UserRows
from icuflow.study.cohort import Sampling
from icuflow.timelines.batch import Timelines, compute_stay_end, get_observed_until, get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times, get_last_time_before
from icuflow.timelines.schema import OBSERVED_FROM


@dataclass(frozen=True)
class Samples:
    """Instants at which features are computed, in order of stay and then of time."""

    stay: np.ndarray
    """The index of each sample's stay."""
    time: np.ndarray
    """In microseconds."""

    @classmethod
    def from_stay_times(cls, times: np.ndarray) -> Self:
        """Create one sample for each stay, at its entry of `times`."""
        return cls(np.arange(len(times)), np.asarray(times, np.int64))

    def __len__(self) -> int:
        return len(self.time)

    def select_rows(self, selection: np.ndarray | slice) -> "Samples":
        """Return the samples at `selection`, which is a mask, an array of indices or a slice."""
        return Samples(self.stay[selection], self.time[selection])

    def compute_hours(self, stays: pa.Table) -> np.ndarray:
        """Return each sample's hours since the admission of its stay in `stays`."""
        return (self.time - get_timestamps(stays, "admit_time")[self.stay]) / HOUR

    @cached_property
    def offsets(self) -> np.ndarray:
        """The samples of stay k are those from `offsets[k]` to `offsets[k + 1]`."""
        return np.append(0, np.cumsum(np.bincount(self.stay)))


def compute_last_sample_time(stays: pa.Table, extract_time: int) -> np.ndarray:
    """Return the last time up to `extract_time` at which each patient is known to be alive, admitted and observed."""
    end_times, death_times = compute_stay_end(stays), get_timestamps(stays, "death_time")
    # On a discharge date the patient may already have left. For a date of death, `death_after` is the limit.
    last_in_unit = np.maximum(get_last_time_before(end_times), get_timestamps(stays, "admit_time"))
    limits = [
        end_times - 1,
        np.where(end_times < death_times, last_in_unit, MAX_TIMESTAMP),
        get_timestamps(stays, "death_after"),
        get_observed_until(stays, extract_time),
    ]
    return np.minimum.reduce(limits)


def compute_last_listed_time(stays: pa.Table, extract_time: int) -> np.ndarray:
    """Return the result of `compute_last_sample_time`, extended to the moment of a discharge alive."""
    discharge_times = get_timestamps(stays, "discharge_time")
    is_discharged = get_earliest_times(discharge_times) <= get_observed_until(stays, extract_time)
    is_discharged &= discharge_times < get_earliest_times(get_timestamps(stays, "death_time"))
    return np.where(is_discharged, discharge_times, compute_last_sample_time(stays, extract_time))


def generate_samples(
    sampling: Sampling,
    stays: pa.Table,
    timelines: Timelines,
    extract_time: int,
    lookaheads: tuple[int, ...] = (),
    table_rows: UserRows | None = None,
) -> Samples:
    """Return the samples that `sampling` defines for `stays`, up to `extract_time`.

    Only `at_start_of` reads `timelines`, only `before_end` reads `lookaheads`, which are in microseconds, and only
    `times` reads `table_rows`.
    """
    admit_times = get_timestamps(stays, "admit_time")
    min_times = admit_times + parse_duration(sampling.earliest or "0h")
    if OBSERVED_FROM in stays.column_names and pa.types.is_timestamp(stays[OBSERVED_FROM].type):
        start_times = get_timestamps(stays, OBSERVED_FROM)
        min_times = np.where(start_times < MAX_TIMESTAMP, np.maximum(min_times, start_times), min_times)
    compute_max_times = (
        compute_last_listed_time if sampling.at_discharge or sampling.times else compute_last_sample_time
    )
    max_times = compute_max_times(stays, extract_time)
    if sampling.latest:
        max_times = np.minimum(max_times, admit_times + parse_duration(sampling.latest))
    if sampling.every:
        samples = _generate_regular_samples(admit_times, max_times, parse_duration(sampling.every))
    elif sampling.at:
        samples = Samples.from_stay_times(admit_times + parse_duration(sampling.at))
    elif sampling.at_start_of:
        start_times = timelines.find_first_time(sampling.at_start_of, positive=True)
        samples = Samples.from_stay_times(np.maximum(start_times, min_times))
    elif sampling.at_discharge:
        discharge_times = get_timestamps(stays, "discharge_time")
        has_moved = discharge_times < get_timestamps(stays, "icu_exit_time")
        samples = Samples.from_stay_times(np.where(has_moved, MAX_TIMESTAMP, discharge_times))
    elif sampling.times:
        assert table_rows is not None, "samples.times needs table_rows"
        rows = table_rows.select_stays(stays)
        samples = Samples(rows["stay"], np.array(rows["time"]))
    else:
        end_times = compute_stay_end(stays)
        times = np.where(end_times < MAX_TIMESTAMP, end_times - np.sort(lookaheads)[::-1, None], MAX_TIMESTAMP)
        samples = Samples(np.repeat(np.arange(len(end_times)), len(lookaheads)), times.T.ravel())
    return samples.select_rows((samples.time >= min_times[samples.stay]) & (samples.time <= max_times[samples.stay]))


def _generate_regular_samples(admit_times: np.ndarray, max_times: np.ndarray, interval: int) -> Samples:
    sample_counts = np.maximum((max_times - admit_times) // interval, 0)
    stay_indices = np.repeat(np.arange(len(sample_counts)), sample_counts)
    step_numbers = np.arange(1, len(stay_indices) + 1) - (np.cumsum(sample_counts) - sample_counts)[stay_indices]
    return Samples(stay_indices, admit_times[stay_indices] + step_numbers * interval)
