"""The kernels of the statistics that `icuflow.study.statistics` declares, from mergeable summaries of readings."""

from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop
from icuflow.durations import HOUR
from icuflow.study.statistics import STATISTICS, get_statistic

# Numba can read a global constant, but not a global dict.
MEAN, MIN, MAX, FIRST, LAST, COUNT, SUM, SD, SLOPE = (
    STATISTICS[name].code for name in ("mean", "min", "max", "first", "last", "count", "sum", "sd", "slope")
)
RECENCY, TIME_WEIGHTED_MEAN, TIME_INTEGRAL = (
    STATISTICS[name].code for name in ("recency", "time_weighted_mean", "time_integral")
)


def encode_statistics(names: tuple[str, ...]) -> np.ndarray:
    """Return the kernel code of each statistic in `names`."""
    return np.array([get_statistic(name).code for name in names], np.float64)


class WindowSummary(NamedTuple):
    """Sums over consecutive readings.

    x is the hours since the first reading and y the difference from its value, so that the squares lose no precision.
    `area` integrates the step function from the first reading to the last, which covers `duration` microseconds.
    """

    size: int
    total: float
    minimum: float
    maximum: float
    first: float
    last: float
    y: float
    yy: float
    first_time: int
    last_time: int
    duration: int
    area: float
    x: float
    xx: float
    xy: float


@compile_inner_loop
def create_summary() -> WindowSummary:
    """Return the summary of an empty window."""
    return WindowSummary(0, 0.0, np.inf, -np.inf, 0.0, 0.0, 0.0, 0.0, 0, 0, 0, 0.0, 0.0, 0.0, 0.0)


@compile_inner_loop
def update_summary(summary: WindowSummary, time: int, value: float, max_hold: int) -> WindowSummary:
    """Return `summary` with the reading of `value` at `time` appended. A value holds for at most `max_hold`."""
    first, first_time = (summary.first, summary.first_time) if summary.size else (value, time)
    hold = min(time - summary.last_time, max_hold) if summary.size else 0
    x, y = (time - first_time) * (1 / HOUR), value - first
    return WindowSummary(
        summary.size + 1,
        summary.total + value,
        summary.minimum if summary.minimum < value else value,
        summary.maximum if summary.maximum > value else value,
        first,
        value,
        summary.y + y,
        summary.yy + y * y,
        first_time,
        time,
        summary.duration + hold,
        summary.area + summary.last * hold,
        summary.x + x,
        summary.xx + x * x,
        summary.xy + x * y,
    )


@compile_inner_loop
def merge_summaries(left: WindowSummary, right: WindowSummary, max_hold: int) -> WindowSummary:
    """Return the summary of the readings of `left` followed by those of `right`."""
    if not left.size:
        return right
    if not right.size:
        return left
    dx, dy = (right.first_time - left.first_time) * (1 / HOUR), right.first - left.first
    x, y, hold = right.x + right.size * dx, right.y + right.size * dy, min(right.first_time - left.last_time, max_hold)
    return WindowSummary(
        left.size + right.size,
        left.total + right.total,
        left.minimum if left.minimum < right.minimum else right.minimum,
        left.maximum if left.maximum > right.maximum else right.maximum,
        left.first,
        right.last,
        left.y + y,
        left.yy + right.yy + dy * (right.y + y),
        left.first_time,
        right.last_time,
        left.duration + hold + right.duration,
        left.area + left.last * hold + right.area,
        left.x + x,
        left.xx + right.xx + dx * (right.x + x),
        left.xy + right.xy + dx * y + dy * right.x,
    )


@compile_inner_loop
def compute_statistic(code: float, summary: WindowSummary) -> float:
    """Return the statistic `code`, from MEAN to SD, of a non-empty window. None depends on the readings' times."""
    size = summary.size
    if code == MEAN:
        result = summary.total / size
    elif code == MIN:
        result = summary.minimum
    elif code == MAX:
        result = summary.maximum
    elif code == LAST:
        result = summary.last
    elif code == SD:
        result = np.sqrt(max(summary.yy - summary.y * summary.y / size, 0.0) / (size - 1)) if size > 1 else np.nan
    else:
        result = summary.first if code == FIRST else summary.total if code == SUM else float(size)
    return result


@compile_inner_loop
def compute_slope(summary: WindowSummary) -> float:
    """Return the least-squares slope of the values per hour, or NaN if all readings have the same time."""
    size, x = summary.size, summary.x
    return (size * summary.xy - x * summary.y) / (size * summary.xx - x * x) if summary.xx > 0 else np.nan


@compile_inner_loop
def compute_timed_statistic(
    code: float, summary: WindowSummary, prior_time: int, prior_value: float, end_time: int, width: int, max_hold: int
) -> float:
    """Return the statistic `code`, RECENCY or a later one, of the window of `width` that ends at `end_time`.

    `prior_time` and `prior_value` describe the last reading before the window; the value is NaN if none is carried.
    Raises NotImplementedError for a declared statistic that has no branch here.
    """
    if code == RECENCY:
        return (end_time - (summary.last_time if summary.size else prior_time)) / HOUR
    hold = min(end_time - summary.last_time, max_hold) if summary.size else 0
    area, duration = summary.area + summary.last * hold, summary.duration + hold
    if not np.isnan(prior_value):
        hold = min(summary.first_time if summary.size else end_time, prior_time + max_hold) - (end_time - width)
        if hold > 0:
            area, duration = area + prior_value * hold, duration + hold
    if not summary.size and not duration:
        return np.nan
    if code == TIME_WEIGHTED_MEAN:
        return area / duration if duration else summary.last
    if code == TIME_INTEGRAL:
        return area / HOUR
    raise NotImplementedError("The kernel has no branch for a code that STATISTICS declares.")


@compile_inner_loop
def compute_percentile_ranks(quantile: float, size: int) -> tuple[int, int, float]:
    """Return the two ranks among `size` values that `quantile` lies between, and the weight of the upper one."""
    fractional_rank = quantile * (size - 1)
    lower = int(fractional_rank)
    return lower, min(lower + 1, size - 1), fractional_rank - lower
