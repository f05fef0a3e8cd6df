"""The statistics of overlapping windows other than percentiles, at an amortized constant cost for each reading.

Multiples of the width since admission are pivots, so a window contains one. Its summary merges a suffix aggregate,
from its start to the pivot, with a prefix aggregate, from the pivot to its end (the van Herk–Gil–Werman algorithm).
Nothing is subtracted, so sums cannot drift. The order of operations depends only on the window's bounds and visible
readings, so a result has the same bits whichever other samples are computed.

An aggregate expires when one of its readings is reported or revised. The suffixes are then recomputed, and the prefix
resumes from a checkpoint before its first pending reading.
"""

from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, to_unsigned
from icuflow.durations import MAX_TIMESTAMP
from icuflow.features.statistics import WindowSummary, create_summary, merge_summaries, update_summary
from icuflow.features.visibility import SampledSeries, find_next_update, is_visible_at
from icuflow.features.window_results import (
    ScratchBuffers,
    WindowParameters,
    repeat_results,
    skip_copied_rows,
    write_empty_windows,
    write_summary,
    write_untimed_statistics,
)
from icuflow.timelines.batch import Readings


class TimeFields(NamedTuple):
    """The fields of stored summaries that depend on the readings' times."""

    integers: np.ndarray
    floats: np.ndarray


def create_value_fields(capacity: int) -> np.ndarray:
    """Return an uninitialized array for the fields of `capacity` summaries that depend only on the readings' values."""
    return np.empty((capacity, 8))


def create_time_fields(capacity: int) -> TimeFields:
    """Return uninitialized arrays for the other fields of `capacity` summaries."""
    return TimeFields(np.empty((capacity, 3), np.int64), np.empty((capacity, 4)))


@compile_inner_loop
def fill_summary_windows(
    readings: Readings,
    series: SampledSeries,
    parameters: WindowParameters,
    scratch: ScratchBuffers,
    value_fields: np.ndarray,
    time_fields: TimeFields | None,
    lag: int,
) -> None:
    """Compute `lag` for the stale samples, or lag 0 for all.

    The window is `readings[low:high]`, and `split` is the first reading after the pivot. `value_fields` and
    `time_fields` hold the suffix aggregate from each reading before `split`, and the checkpoint at `split`. If
    `time_fields` is None, no statistic reads them, and LLVM eliminates their arithmetic.
    """
    start, times, time, width = series.start, series.times, readings.time, parameters.width
    low, split, high, checkpoint_stop, shift = start, start, start, start, lag * width
    pivot = MAX_TIMESTAMP if width == MAX_TIMESTAMP else -MAX_TIMESTAMP
    prefix, prefix_expiry, suffix_expiry, row = create_summary(), MAX_TIMESTAMP, MAX_TIMESTAMP, 0
    while row < len(times):
        sample_time = times[to_unsigned(row)]
        end_time = sample_time - shift
        low = _find_first_after(time, low, series.stop, end_time - width)
        if pivot < end_time - width:
            pivot = end_time - width + (series.admit_time - end_time) % width
            split = _find_first_after(time, max(low, high), series.stop, pivot)
            prefix, high, prefix_expiry, suffix_expiry = create_summary(), split, MAX_TIMESTAMP, -MAX_TIMESTAMP
        if suffix_expiry <= sample_time:
            suffix_expiry = _store_suffixes(readings, series, value_fields, time_fields, low, split, sample_time)
        if prefix_expiry <= sample_time:
            prefix = _load_summary(value_fields, time_fields, split - start)
            high, prefix_expiry = checkpoint_stop, MAX_TIMESTAMP
        while high < series.stop and time[to_unsigned(high)] <= end_time:
            update_time = find_next_update(readings, high, sample_time)
            if update_time < prefix_expiry == MAX_TIMESTAMP:
                _store_summary(value_fields, time_fields, split - start, prefix)
                checkpoint_stop = high
            prefix = _append_visible_reading(prefix, readings, high, sample_time, series.max_hold)
            high, prefix_expiry = high + 1, min(prefix_expiry, update_time)
        summary = prefix
        if low < split:
            summary = merge_summaries(_load_summary(value_fields, time_fields, low - start), prefix, series.max_hold)
        if summary.size:
            _write_statistics(readings, series, parameters, scratch.results, summary, time_fields, low, lag, row)
            expiry_time = min(prefix_expiry, suffix_expiry, min(time[to_unsigned(low)], pivot + 1) + width + shift)
            row = repeat_results(time, series, parameters, scratch.results, high, expiry_time, lag, row)
        else:
            row = write_empty_windows(readings, series, high, parameters, scratch.results, lag, row)
        row = skip_copied_rows(scratch.is_stale, len(times), lag, row)


@compile_inner_loop
def _find_first_after(time: np.ndarray, index: int, stop: int, bound: int) -> int:
    """Return the first index from `index` on whose `time` exceeds `bound`, or `stop`."""
    while index < stop and time[to_unsigned(index)] <= bound:
        index += 1
    return index


@compile_inner_loop
def _append_visible_reading(
    summary: WindowSummary, readings: Readings, index: int, sample_time: int, max_hold: int
) -> WindowSummary:
    """Return `summary` with the reading at `index` appended, if it is visible at `sample_time`."""
    if not is_visible_at(readings, index, sample_time):
        return summary
    return update_summary(summary, readings.time[to_unsigned(index)], readings.value[to_unsigned(index)], max_hold)


@compile_inner_loop
def _write_statistics(
    readings: Readings,
    series: SampledSeries,
    parameters: WindowParameters,
    results: np.ndarray,
    summary: WindowSummary,
    time_fields: TimeFields | None,
    low: int,
    lag: int,
    row: int,
) -> None:
    if time_fields is None:
        write_untimed_statistics(parameters.statistics, summary, summary.size, results, lag, row)
    else:
        write_summary(readings, series, parameters, results, summary, low, lag, row)


@compile_inner_loop
def _store_suffixes(
    readings: Readings,
    series: SampledSeries,
    value_fields: np.ndarray,
    time_fields: TimeFields | None,
    low: int,
    split: int,
    sample_time: int,
) -> int:
    """Store the summary of each suffix of `readings[low:split]` at `sample_time`. Return when the first expires."""
    suffix, expiry_time = create_summary(), MAX_TIMESTAMP
    for i in range(split - 1, low - 1, -1):
        expiry_time = min(expiry_time, find_next_update(readings, i, sample_time))
        reading = _append_visible_reading(create_summary(), readings, i, sample_time, series.max_hold)
        suffix = merge_summaries(reading, suffix, series.max_hold)
        _store_summary(value_fields, time_fields, i - series.start, suffix)
    return expiry_time


@compile_inner_loop
def _load_summary(value_fields: np.ndarray, time_fields: TimeFields | None, index: int) -> WindowSummary:
    v = value_fields[to_unsigned(index)]
    first_time, last_time, duration, area, x, xx, xy = 0, 0, 0, 0.0, 0.0, 0.0, 0.0
    if time_fields is not None:
        n, t = time_fields.integers[to_unsigned(index)], time_fields.floats[to_unsigned(index)]
        first_time, last_time, duration, area, x, xx, xy = n[0], n[1], n[2], t[0], t[1], t[2], t[3]
    return WindowSummary(
        int(v[0]), v[1], v[2], v[3], v[4], v[5], v[6], v[7], first_time, last_time, duration, area, x, xx, xy
    )


@compile_inner_loop
def _store_summary(
    value_fields: np.ndarray, time_fields: TimeFields | None, index: int, summary: WindowSummary
) -> None:
    v = value_fields[to_unsigned(index)]
    v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], first_time, last_time, duration, area, x, xx, xy = summary
    if time_fields is not None:
        n, t = time_fields.integers[to_unsigned(index)], time_fields.floats[to_unsigned(index)]
        n[0], n[1], n[2], t[0], t[1], t[2], t[3] = first_time, last_time, duration, area, x, xx, xy
