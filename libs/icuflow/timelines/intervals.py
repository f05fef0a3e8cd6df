"""Infusions and episodes: from intervals and open rows to the level that runs from each start and stop."""

from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, compile_kernel
from icuflow.durations import MAX_TIMESTAMP
from icuflow.timelines.events import (
    Events,
    append_event,
    as_arrays,
    build_computed_events,
    create_event_buffer,
    find_last_visible,
)
from icuflow.timelines.schema import CONTINUATION, UNKNOWN_DOSE

_DECIMALS = 9  # as in unit conversion, so that 8 µg/min at 80 kg is exactly 0.1


class _Intervals(NamedTuple):
    """Sorted by concept, stay and time. For an open row, `end` is its expiry time."""

    time: np.ndarray
    end: np.ndarray
    known: np.ndarray
    until: np.ndarray
    value: np.ndarray
    is_open: np.ndarray


def compute_running_levels(
    intervals: Events, end: np.ndarray, weights: Events, is_episode: np.ndarray, max_values: np.ndarray
) -> Events:
    """Compute the level at each start and stop, with one version for each state of knowledge.

    Overlapping rates add up, and a stop that another interval's start meets is no gap once that start is known.

    Args:
        intervals: Rows of rate and episode concepts, encoded as `schema` describes, with `item` inverted.
        end: The `end` of each of `intervals`.
        weights: The charted weights, in any order.
        is_episode: For each concept, whether its level is capped at 1.
        max_values: For each concept, the maximum plausible value. A dose per kg above it is UNKNOWN_DOSE.
    """
    is_open = end < intervals.time
    end = intervals.time + np.abs(end - intervals.time)
    # A continuation that no successor has confirmed by its expiry is withdrawn, which restores the charted stop.
    until = np.where(is_open & (intervals.item == ~CONTINUATION), np.minimum(intervals.until, end), intervals.until)
    # Among simultaneous open rows the last in this order applies: a usable dose, then the latest known.
    precedence = np.where(intervals.value == UNKNOWN_DOSE, -MAX_TIMESTAMP, intervals.known)
    precedence = np.where(is_open, precedence, MAX_TIMESTAMP)
    order = np.lexsort((end, intervals.value, precedence, intervals.time, intervals.stay, intervals.concept))
    columns = (intervals.time, end, intervals.known, until, intervals.value, is_open)
    stay, concept = intervals.stay[order], intervals.concept[order]
    starts = np.flatnonzero(np.diff(concept, prepend=-1) | np.diff(stay, prepend=-1))
    stay, concept = stay[starts].astype(np.int64), concept[starts].astype(np.int64)
    weights = weights.select_rows(np.lexsort((weights.value, weights.known, weights.time, weights.stay)))
    weight_bounds = [np.searchsorted(weights.stay, stay, side) for side in ("left", "right")]
    series = np.column_stack([stay, concept, starts, np.append(starts, intervals.size)[1:], *weight_bounds])
    rows = _Intervals(*(column[order] for column in columns))
    return build_computed_events(*_compute_levels(rows, series, weights, is_episode, max_values))


@compile_kernel
def _compute_levels(
    rows: _Intervals, series: np.ndarray, weights: Events, is_episode: np.ndarray, max_values: np.ndarray
) -> tuple[np.ndarray, ...]:
    buffer = create_event_buffer()
    active_rows = np.empty(len(rows.time), np.int64)
    for series_index in range(len(series)):
        stay, concept, start, stop, weight_start, weight_stop = series[series_index]
        needs_weight = rows.value[start:stop].min() < 0
        if not needs_weight:
            weight_stop = weight_start
        next_row, next_weight, active_count = start, weight_start, 0
        times = np.concatenate((rows.time[start:stop], rows.end[start:stop], weights.time[weight_start:weight_stop]))
        times.sort()
        for index, time in enumerate(times):
            if index and time == times[index - 1]:
                continue
            while next_row < stop and rows.time[next_row] <= time:
                active_rows[active_count] = next_row
                active_count += not rows.is_open[next_row]
                next_row += 1
            active_count = _remove_ended_rows(active_rows, active_count, rows.end, time)
            while next_weight < weight_stop and weights.time[next_weight] <= time:
                next_weight += 1
            now = time
            while now < MAX_TIMESTAMP:
                weight_index, next_change = find_last_visible(
                    weights.time,
                    weights.known,
                    weights.until,
                    weight_start,
                    next_weight,
                    -MAX_TIMESTAMP,
                    now,
                    MAX_TIMESTAMP,
                )
                weight = weights.value[weight_index] if weight_index >= 0 else np.nan
                is_new_weight = weight_index >= 0 and weights.time[weight_index] == time
                open_row, next_change = _find_open_row(rows, start, next_row, now, next_change)
                level, is_change, next_change = _sum_doses(
                    rows, active_rows, active_count, open_row, time, now, next_change,
                    weight, is_new_weight, max_values[concept],
                )  # fmt: skip
                if is_change:
                    level = min(level, 1.0) if is_episode[concept] else level
                    append_event(buffer, stay, concept, time, now, next_change, level)
                now = next_change
    return as_arrays(buffer)


@compile_inner_loop
def _remove_ended_rows(active_rows: np.ndarray, active_count: int, end: np.ndarray, time: int) -> int:
    """Compact `active_rows` to the rows whose `end` is not before `time`, and return their count."""
    kept_count = 0
    for index in range(active_count):
        if end[active_rows[index]] >= time:
            active_rows[kept_count] = active_rows[index]
            kept_count += 1
    return kept_count


@compile_inner_loop
def _find_open_row(rows: _Intervals, start: int, stop: int, now: int, next_change: int) -> tuple[int, int]:
    """Return the open row that no row visible at `now` replaces, or -1, and the updated `next_change`.

    An interval of unknown dose replaces only an open row of its own start time, so it never hides a charted rate.
    """
    unknown_start = MAX_TIMESTAMP
    while True:
        row, next_change = find_last_visible(
            rows.time, rows.known, rows.until, start, stop, -MAX_TIMESTAMP, now, next_change
        )
        if row < 0 or rows.is_open[row]:
            return (-1 if row < 0 or rows.time[row] == unknown_start else row), next_change
        if rows.value[row] != UNKNOWN_DOSE:
            return -1, next_change
        stop, unknown_start = row, rows.time[row]


@compile_inner_loop
def _sum_doses(
    rows: _Intervals,
    active_rows: np.ndarray,
    active_count: int,
    open_row: int,
    time: int,
    now: int,
    next_change: int,
    weight: float,
    is_new_weight: bool,
    max_value: float,
) -> tuple[float, bool, int]:
    """Return the level at `time` as known at `now`, whether a row changes it at `time`, and `next_change`."""
    level, is_change, has_unknown_dose = 0.0, False, False
    for index in range(active_count + (open_row >= 0)):
        row = active_rows[index] if index < active_count else open_row
        if now < rows.known[row]:
            next_change = min(next_change, rows.known[row])
        if not rows.known[row] <= now < rows.until[row]:
            continue
        next_change, dose = min(next_change, rows.until[row]), rows.value[row]
        if dose == UNKNOWN_DOSE and open_row >= 0 and rows.time[row] < rows.time[open_row]:
            continue
        is_change |= rows.time[row] == time or (rows.end[row] == time and not (rows.is_open[row] and dose == 0))
        if rows.end[row] > time:
            if dose < 0:
                is_change |= is_new_weight
                dose = np.rint(-dose / weight * 10.0**_DECIMALS) / 10.0**_DECIMALS
                dose = dose if dose <= max_value else UNKNOWN_DOSE
            has_unknown_dose |= dose == UNKNOWN_DOSE
            level += dose if dose < UNKNOWN_DOSE else 0.0
    return (UNKNOWN_DOSE if has_unknown_dose and level == 0 else level), is_change, next_change
