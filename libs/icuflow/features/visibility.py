"""The input of the window kernels, and the point-in-time rule."""

from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, to_unsigned
from icuflow.durations import MAX_TIMESTAMP
from icuflow.timelines.batch import Readings


class SampledSeries(NamedTuple):
    """One concept in one stay: its readings are `readings[start:stop]`, and the stay's sample `times` ascend."""

    start: int
    stop: int
    times: np.ndarray
    admit_time: int
    max_carry_age: int
    """The maximum age of a carried value at the window's end; negative if none is carried."""
    max_hold: int
    """The longest time for which a reading counts in a time-weighted statistic."""


@compile_inner_loop
def is_visible_at(readings: Readings, index: int, sample_time: int) -> bool:
    """Return whether the reading at `index` is known at `sample_time` and has not been revised by then."""
    time, delay, _, until = readings
    i = to_unsigned(index)
    return time[i] + delay[i] <= sample_time and (len(until) == 0 or sample_time < until[i])


@compile_inner_loop
def find_next_update(readings: Readings, index: int, sample_time: int) -> int:
    """Return the first time after `sample_time` at which the reading at `index` is reported or revised.

    Without one, the result is MAX_TIMESTAMP.
    """
    time, delay, _, until = readings
    i = to_unsigned(index)
    revised_time = until[i] if len(until) and sample_time < until[i] else MAX_TIMESTAMP
    return time[i] + delay[i] if sample_time < time[i] + delay[i] else revised_time
