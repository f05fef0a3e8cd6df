"""Writes the statistics of a window, with the value that is carried into it."""

from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, to_unsigned
from icuflow.durations import MAX_TIMESTAMP
from icuflow.features.order_statistics import RankSet, find_member_ranks, toggle_member
from icuflow.features.sorting import SortBuffers, sort_prefix
from icuflow.features.statistics import (
    COUNT,
    RECENCY,
    SD,
    SLOPE,
    WindowSummary,
    compute_percentile_ranks,
    compute_slope,
    compute_statistic,
    compute_timed_statistic,
    create_summary,
    merge_summaries,
    update_summary,
)
from icuflow.features.visibility import SampledSeries, is_visible_at
from icuflow.timelines.batch import Readings

REPEAT_BLOCK_SIZE = 8
"""Repeated results are written in whole blocks, which are vector stores without a mispredicted loop exit."""


class WindowParameters(NamedTuple):
    """A `FeatureGroup` and its samples, in the form that the kernel reads."""

    width: int
    """In microseconds; MAX_TIMESTAMP for the whole stay."""
    statistics: np.ndarray
    """The codes from `encode_statistics`."""
    lag_count: int
    carry_in: bool
    """Whether the carried value is also a point of a non-empty window."""
    has_percentiles: bool
    has_elapsed_time: bool
    """Whether a statistic changes with the window's end, even if its readings do not."""


class ScratchBuffers(NamedTuple):
    """Arrays that are reused for each series, because an inner loop cannot allocate."""

    results: np.ndarray
    """Statistics × lags × the samples of one stay, with REPEAT_BLOCK_SIZE more as padding."""
    is_stale: np.ndarray
    """For each sample, whether its lags must be computed rather than copied from the previous sample."""
    values: np.ndarray
    """The values of the current window."""
    sort: SortBuffers


@compile_inner_loop
def write_empty_windows(
    readings: Readings,
    series: SampledSeries,
    high: int,
    parameters: WindowParameters,
    results: np.ndarray,
    lag: int,
    row: int,
) -> int:
    """Write the empty window of `row`, and of later rows while its inputs cannot change. Return the next row."""
    start, times, max_age, (time, _, value, until) = series.start, series.times, series.max_carry_age, readings
    shift, prior = lag * parameters.width, _find_prior_index(readings, start, high, times[to_unsigned(row)])
    prior_time = time[to_unsigned(prior)] if prior >= start else -MAX_TIMESTAMP
    prior_value = value[to_unsigned(prior)] if prior >= start and max_age >= 0 else np.nan
    carried_value, expiry_time = np.nan, time[to_unsigned(high)] if high < series.stop else MAX_TIMESTAMP
    if _is_carried(time, series, prior, times[to_unsigned(row)] - shift):
        carried_value = prior_value
        expiry_time = min(expiry_time, prior_time + max_age + 1) if max_age < MAX_TIMESTAMP else expiry_time
    if lag or prior < high - 1 or (prior >= start and len(until) and until[prior] < MAX_TIMESTAMP):
        expiry_time = -MAX_TIMESTAMP
    next_row = row + 1
    while next_row < len(times) and times[to_unsigned(next_row)] < expiry_time:
        next_row += 1
    for k in range(len(parameters.statistics)):
        code, target = parameters.statistics[k], results[k, lag]
        result = carried_value if code > COUNT else 0.0 if code == COUNT else np.nan
        for i in range(row, next_row):
            target[to_unsigned(i)] = result
        for i in range(row, next_row if code <= RECENCY and prior >= start else row):
            end_time = times[to_unsigned(i)] - shift
            target[to_unsigned(i)] = compute_timed_statistic(
                code, create_summary(), prior_time, prior_value, end_time, parameters.width, series.max_hold
            )
    return next_row


@compile_inner_loop
def _find_prior_index(readings: Readings, start: int, stop: int, sample_time: int) -> int:
    """Return the index of the last reading before `stop` that is visible at `sample_time`, or `start - 1`."""
    i = stop - 1
    while i >= start and not is_visible_at(readings, i, sample_time):
        i -= 1
    return i


@compile_inner_loop
def _is_carried(time: np.ndarray, series: SampledSeries, prior: int, end_time: int) -> bool:
    """Return whether `prior` is the index of a reading that is recent enough for the window that ends at `end_time`."""
    return prior >= series.start and end_time - time[to_unsigned(prior)] <= series.max_carry_age


@compile_inner_loop
def write_summary(
    readings: Readings,
    series: SampledSeries,
    parameters: WindowParameters,
    results: np.ndarray,
    summary: WindowSummary,
    low: int,
    lag: int,
    row: int,
) -> None:
    """Write the statistics other than percentiles of a non-empty window, which starts at the index `low`."""
    codes, count = parameters.statistics, summary.size
    if parameters.carry_in or parameters.has_elapsed_time:
        sample_time = series.times[to_unsigned(row)]
        end_time, prior_time, prior_value = sample_time - lag * parameters.width, 0, np.nan
        prior = _find_prior_index(readings, series.start, low, sample_time) if series.max_carry_age >= 0 else -1
        if prior >= series.start:
            prior_time, prior_value = readings.time[to_unsigned(prior)], readings.value[to_unsigned(prior)]
        for k in range(len(codes)):
            if codes[k] <= RECENCY:
                results[k, to_unsigned(lag), to_unsigned(row)] = compute_timed_statistic(
                    codes[k], summary, prior_time, prior_value, end_time, parameters.width, series.max_hold
                )
        if parameters.carry_in and _is_carried(readings.time, series, prior, end_time):
            carried = update_summary(create_summary(), prior_time, prior_value, series.max_hold)
            summary = merge_summaries(carried, summary, series.max_hold)
    write_untimed_statistics(codes, summary, count, results, lag, row)
    for k in range(len(codes)):
        if codes[k] == SLOPE:
            results[k, to_unsigned(lag), to_unsigned(row)] = compute_slope(summary)


@compile_inner_loop
def write_untimed_statistics(
    codes: np.ndarray, summary: WindowSummary, count: int, results: np.ndarray, lag: int, row: int
) -> None:
    """Write the statistics from MEAN to SD among `codes`. Unlike `summary.size`, `count` excludes a carried value."""
    for k in range(len(codes)):
        if SD <= codes[k] < 0:
            result = count if codes[k] == COUNT else compute_statistic(codes[k], summary)
            results[k, to_unsigned(lag), to_unsigned(row)] = result


@compile_inner_loop
def write_percentiles(
    readings: Readings,
    series: SampledSeries,
    parameters: WindowParameters,
    scratch: ScratchBuffers,
    count: int,
    low: int,
    lag: int,
    row: int,
    members: RankSet | None,
    uses_ranks: bool,
) -> None:
    """Write the percentiles of a window of `count` visible readings, which starts at the index `low`.

    They are selected from `members` if `uses_ranks`, and otherwise from `scratch.values`.
    """
    codes, carried_index = parameters.statistics, -1
    if parameters.carry_in and series.max_carry_age >= 0:
        sample_time = series.times[to_unsigned(row)]
        prior = _find_prior_index(readings, series.start, low, sample_time)
        if _is_carried(readings.time, series, prior, sample_time - lag * parameters.width):
            scratch.values[to_unsigned(count)] = readings.value[to_unsigned(prior)]
            carried_index, count = prior - series.start, count + 1
    values = scratch.sort.values if uses_ranks else scratch.values
    if members is not None and uses_ranks and carried_index >= 0:
        toggle_member(members, carried_index, 1)
    if not uses_ranks and count > 1:
        sort_prefix(scratch.values, count, scratch.sort)
    for k in range(len(codes)):
        if codes[k] >= 0:
            lower, upper, weight = compute_percentile_ranks(codes[k], count)
            if members is not None and uses_ranks:
                lower, upper = find_member_ranks(members, lower, upper > lower)
            result = values[to_unsigned(lower)] + weight * (values[to_unsigned(upper)] - values[to_unsigned(lower)])
            scratch.results[k, to_unsigned(lag), to_unsigned(row)] = result
    if members is not None and uses_ranks and carried_index >= 0:
        toggle_member(members, carried_index, -1)


@compile_inner_loop
def repeat_results(
    time: np.ndarray,
    series: SampledSeries,
    parameters: WindowParameters,
    results: np.ndarray,
    high: int,
    expiry_time: int,
    lag: int,
    row: int,
) -> int:
    """Copy the results of `row` to the following rows that have the same window, and return the first that does not.

    The window changes at the sample time `expiry_time`, or when the reading at the index `high` enters it. Fewer than
    REPEAT_BLOCK_SIZE later rows are overwritten too.
    """
    next_row = row + 1
    if parameters.carry_in or parameters.has_elapsed_time:
        return next_row
    if high < series.stop:
        expiry_time = min(expiry_time, time[to_unsigned(high)] + lag * parameters.width)
    while next_row < len(series.times) and series.times[to_unsigned(next_row)] < expiry_time:
        next_row += 1
    block_start = row + 1
    while block_start < next_row:
        for k in range(len(results)):
            result = results[k, to_unsigned(lag), to_unsigned(row)]
            for i in range(REPEAT_BLOCK_SIZE):
                results[k, to_unsigned(lag), to_unsigned(block_start + i)] = result
        block_start += REPEAT_BLOCK_SIZE
    return next_row


@compile_inner_loop
def skip_copied_rows(is_stale: np.ndarray, row_count: int, lag: int, row: int) -> int:
    """Return the first row from `row` on whose `lag` must be computed, or `row_count`."""
    while lag and row < row_count and not is_stale[to_unsigned(row)]:
        row += 1
    return row
