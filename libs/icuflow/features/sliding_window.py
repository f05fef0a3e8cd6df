"""The windows and lags of one series at each of its sample times."""

import numpy as np

from icuflow.compiled import compile_inner_loop, to_unsigned
from icuflow.durations import MAX_TIMESTAMP
from icuflow.features.percentile_window import MemberBuffers, fill_percentile_windows
from icuflow.features.statistics import create_summary, update_summary
from icuflow.features.summary_window import TimeFields, fill_summary_windows
from icuflow.features.visibility import SampledSeries, is_visible_at
from icuflow.features.window_results import (
    ScratchBuffers,
    WindowParameters,
    skip_copied_rows,
    write_empty_windows,
    write_percentiles,
    write_summary,
)
from icuflow.timelines.batch import Readings


@compile_inner_loop
def compute_sliding_windows(
    readings: Readings,
    series: SampledSeries,
    parameters: WindowParameters,
    scratch: ScratchBuffers,
    tumbling: bool | None,
    members: MemberBuffers | None,
    value_fields: np.ndarray | None,
    time_fields: TimeFields | None,
) -> None:
    """Write the windows and lags of `series` to `scratch.results`.

    One of `tumbling`, `members` and `value_fields` is set. The first sums each window from its start. The others
    advance incrementally, for percentiles and for the other statistics.
    Numba prunes the branch of an argument that is None, so a study compiles only the algorithm that it uses.

    A sample's lags are copied from a sample that is one width earlier, unless a delayed or revised reading became
    visible between the two sample times.
    """
    if parameters.lag_count:
        _mark_stale_samples(readings, series, parameters.width, scratch.is_stale)
    for lag in range(parameters.lag_count + 1):
        if tumbling is not None:
            _fill_tumbling_windows(readings, series, parameters, scratch, lag)
        if members is not None:
            fill_percentile_windows(readings, series, parameters, scratch, members, lag)
        if value_fields is not None:
            fill_summary_windows(readings, series, parameters, scratch, value_fields, time_fields, lag)
        for k in range(len(parameters.statistics) if lag else 0):
            source, target, is_stale = scratch.results[k, lag - 1], scratch.results[k, lag, 1:], scratch.is_stale[1:]
            for row in range(len(series.times) - 1):
                computed, copied = target[row], source[row]
                target[row] = computed if is_stale[row] else copied


@compile_inner_loop
def _mark_stale_samples(readings: Readings, series: SampledSeries, width: int, is_stale: np.ndarray) -> None:
    times, (time, delay, _, until) = series.times, readings
    is_stale[0] = True
    for row in range(1, len(times)):
        is_stale[row] = times[row] - times[row - 1] != width
    for i in range(to_unsigned(series.start), to_unsigned(series.stop)):
        if delay[i]:
            _mark_update(time[i], time[i] + delay[i], times, width, is_stale)
        if len(until):
            _mark_update(time[i], until[i], times, width, is_stale)


@compile_inner_loop
def _mark_update(reading_time: int, update_time: int, times: np.ndarray, width: int, is_stale: np.ndarray) -> None:
    """Mark the first sample at or after `update_time` as stale, if `reading_time` precedes its unlagged window."""
    if update_time <= times[-1]:
        row = min(max(int(np.ceil((update_time - times[0]) / width)), 0), len(times) - 1)  # Exact for regular samples.
        if times[to_unsigned(row)] < update_time or (row and times[to_unsigned(row - 1)] >= update_time):
            row, length = 0, len(times)
            while length > 1:  # This binary search compiles much faster than np.searchsorted.
                half = length >> 1
                row, length = row + half * (times[to_unsigned(row + half - 1)] < update_time), length - half
        is_stale[to_unsigned(row)] |= reading_time <= times[to_unsigned(row)] - width


@compile_inner_loop
def _fill_tumbling_windows(
    readings: Readings, series: SampledSeries, parameters: WindowParameters, scratch: ScratchBuffers, lag: int
) -> None:
    """Compute `lag` for the stale samples, or lag 0 for all. The current window is `readings[low:high]`."""
    stop, times, time, value, width = series.stop, series.times, readings.time, readings.value, parameters.width
    low, high, previous_end_time, row = series.start, series.start, -MAX_TIMESTAMP, 0
    while row < len(times):
        sample_time = times[to_unsigned(row)]
        end_time = sample_time - lag * width
        if end_time - width >= previous_end_time:
            low = high
        while low < stop and time[to_unsigned(low)] <= end_time - width:
            low += 1
        summary, high, previous_end_time = create_summary(), low, end_time
        while high < stop and time[to_unsigned(high)] <= end_time:
            if is_visible_at(readings, high, sample_time):
                scratch.values[to_unsigned(summary.size)] = value[to_unsigned(high)]
                summary = update_summary(summary, time[to_unsigned(high)], value[to_unsigned(high)], series.max_hold)
            high += 1
        if summary.size:
            write_summary(readings, series, parameters, scratch.results, summary, low, lag, row)
            if parameters.has_percentiles:
                write_percentiles(readings, series, parameters, scratch, summary.size, low, lag, row, None, False)
            row += 1
        else:
            row = write_empty_windows(readings, series, high, parameters, scratch.results, lag, row)
        row = skip_copied_rows(scratch.is_stale, len(times), lag, row)
