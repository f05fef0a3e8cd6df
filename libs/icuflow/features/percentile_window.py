"""The percentiles of overlapping windows, from a set of visible readings that is updated as the window advances."""

from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, to_unsigned
from icuflow.durations import MAX_TIMESTAMP
from icuflow.features.order_statistics import RankSet, create_rank_set, reset_rank_set, toggle_member
from icuflow.features.sorting import sort_values
from icuflow.features.visibility import SampledSeries, find_next_update, is_visible_at
from icuflow.features.window_results import (
    ScratchBuffers,
    WindowParameters,
    repeat_results,
    skip_copied_rows,
    write_empty_windows,
    write_percentiles,
)
from icuflow.timelines.batch import Readings

_MAX_SORTED_OVERLAP = 2.5
"""If a reading lies in more windows than this, ranking the series is faster than sorting each window."""


class WindowState(NamedTuple):
    """The window is `readings[low:high]`, of which `size` are visible."""

    low: int
    high: int
    size: int
    pending_count: int
    next_update: int
    """No pending reading changes its visibility before this time."""


class MemberBuffers(NamedTuple):
    """The visible readings of a window. Each array has an entry for each reading of the series."""

    is_member: np.ndarray
    pending: np.ndarray
    """The indices of the readings whose visibility changes later."""
    members: RankSet


def create_member_buffers(capacity: int) -> MemberBuffers:
    """Return uninitialized arrays for a series of up to `capacity` readings."""
    return MemberBuffers(np.empty(capacity, np.bool_), np.empty(capacity, np.int64), create_rank_set(capacity))


@compile_inner_loop
def fill_percentile_windows(
    readings: Readings,
    series: SampledSeries,
    parameters: WindowParameters,
    scratch: ScratchBuffers,
    buffers: MemberBuffers,
    lag: int,
) -> None:
    """Compute `lag` for the stale samples, or lag 0 for all. Lag 0 sorts the series, and the other lags reuse that."""
    start, times, width, series_size = series.start, series.times, parameters.width, series.stop - series.start
    uses_ranks = len(times) / (1 + (times[-1] - times[0]) / width) > _MAX_SORTED_OVERLAP
    if uses_ranks and not lag:
        for i in range(series_size):
            scratch.values[i] = readings.value[to_unsigned(start + i)]
        sort_values(scratch.values, series_size, scratch.sort)
    if uses_ranks:
        reset_rank_set(buffers.members, scratch.sort, series_size)
    state, row = WindowState(start, start, 0, 0, MAX_TIMESTAMP), 0
    while row < len(times):
        sample_time = times[to_unsigned(row)]
        state = _advance_window(
            readings, series, buffers, state, sample_time, sample_time - lag * width, width, uses_ranks
        )
        low, high, size, _, next_update = state
        if size:
            if not uses_ranks:
                _gather_members(readings.value, start, state, buffers.is_member, scratch.values)
            write_percentiles(readings, series, parameters, scratch, size, low, lag, row, buffers.members, uses_ranks)
            expiry_time = min(next_update, readings.time[to_unsigned(low)] + width + lag * width)
            row = repeat_results(readings.time, series, parameters, scratch.results, high, expiry_time, lag, row)
        else:
            row = write_empty_windows(readings, series, high, parameters, scratch.results, lag, row)
        row = skip_copied_rows(scratch.is_stale, len(times), lag, row)


@compile_inner_loop
def _advance_window(
    readings: Readings,
    series: SampledSeries,
    buffers: MemberBuffers,
    state: WindowState,
    sample_time: int,
    end_time: int,
    width: int,
    uses_ranks: bool,
) -> WindowState:
    """Return `state` moved to (`end_time` - `width`, `end_time`], as known at `sample_time`."""
    low, high, size, pending_count, next_update = state
    start, stop, time, is_member, pending = series.start, series.stop, readings.time, buffers.is_member, buffers.pending
    while low < stop and time[to_unsigned(low)] <= end_time - width:
        if low < high and is_member[to_unsigned(low - start)]:
            size -= 1
            if uses_ranks:
                toggle_member(buffers.members, low - start, -1)
        low += 1
    high, cursor, due_count = max(low, high), 0, 0
    if next_update <= sample_time:
        due_count, pending_count, next_update = pending_count, 0, MAX_TIMESTAMP
    while cursor < due_count or (high < stop and time[to_unsigned(high)] <= end_time):
        if cursor < due_count:
            index, cursor = pending[to_unsigned(cursor)], cursor + 1
            if index < low:
                continue
            was_member = is_member[to_unsigned(index - start)]
        else:
            index, high, was_member = high, high + 1, False
        is_visible = is_visible_at(readings, index, sample_time)
        is_member[to_unsigned(index - start)] = is_visible
        if is_visible != was_member:
            size += 1 if is_visible else -1
            if uses_ranks:
                toggle_member(buffers.members, index - start, 1 if is_visible else -1)
        update_time = find_next_update(readings, index, sample_time)
        pending[to_unsigned(pending_count)] = index
        pending_count, next_update = pending_count + (update_time < MAX_TIMESTAMP), min(next_update, update_time)
    return WindowState(low, high, size, pending_count, next_update)


@compile_inner_loop
def _gather_members(
    value: np.ndarray, start: int, state: WindowState, is_member: np.ndarray, output: np.ndarray
) -> None:
    count = 0
    for i in range(state.low, state.high):
        output[to_unsigned(count)] = value[to_unsigned(i)]
        count += is_member[to_unsigned(i - start)]
