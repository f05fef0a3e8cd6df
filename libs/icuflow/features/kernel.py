"""The window kernel: every statistic, lag and difference of some concepts, as known at each sample time."""

import numpy as np

from icuflow.cohort.samples import Samples
from icuflow.compiled import compile_inner_loop, compile_kernel
from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.features.percentile_window import MemberBuffers, create_member_buffers
from icuflow.features.sliding_window import compute_sliding_windows
from icuflow.features.sorting import create_sort_buffers
from icuflow.features.statistics import RECENCY, SLOPE, encode_statistics
from icuflow.features.summary_window import TimeFields, create_time_fields, create_value_fields
from icuflow.features.visibility import SampledSeries
from icuflow.features.window_results import REPEAT_BLOCK_SIZE, ScratchBuffers, WindowParameters
from icuflow.features.window_tasks import WindowTask
from icuflow.timelines.batch import Readings, Timelines

_STAY_BLOCK_SIZE = 8
"""All concepts of this many stays are computed together, since a stay's readings are adjacent in memory."""


def fill_windows(
    timelines: Timelines, admit_times: np.ndarray, samples: Samples, task: WindowTask, output: np.ndarray
) -> None:
    """Compute `task` over `timelines` at each of `samples`, into the rows `task.targets` of `output`.

    `admit_times` has an entry for each stay of `timelines`.
    """
    if not len(samples):
        return
    width = MAX_TIMESTAMP if task.window == "stay" else parse_duration(task.window)
    codes, bounds = encode_statistics(task.statistics), timelines.get_series_bounds(task.concepts)
    # Writable copies, or Numba would compile again for read-only arrays.
    times, admit_times = np.array(samples.time), np.where(admit_times < MAX_TIMESTAMP, admit_times, 0)
    # A window that starts at a pivot has no suffix aggregate, so both algorithms give it the same bits.
    is_tumbling = task.is_disjoint or (
        width < MAX_TIMESTAMP and not ((times - admit_times[samples.stay]) % width).any()
    )
    max_sample_count, capacity = np.diff(samples.offsets).max(), np.diff(bounds).max() + 1
    # Overlapping windows have one algorithm for percentiles and another for the other statistics.
    masks = [np.full(len(codes), True)] if is_tumbling else [codes >= 0, codes < 0]
    for is_selected in filter(np.any, masks):
        selected_codes = codes[is_selected]
        parameters = WindowParameters(
            width=width,
            statistics=selected_codes,
            lag_count=task.lag_count,
            carry_in=task.carry_in,
            has_percentiles=bool((selected_codes >= 0).any()),
            has_elapsed_time=bool((selected_codes <= RECENCY).any()),
        )
        scratch = ScratchBuffers(
            results=np.empty((len(selected_codes), task.lag_count + 1, max_sample_count + REPEAT_BLOCK_SIZE)),
            is_stale=np.empty(max_sample_count, np.bool_),
            values=np.empty(capacity),
            sort=create_sort_buffers(capacity),
        )
        _fill_series(
            timelines.readings,
            bounds,
            admit_times,
            samples.offsets,
            times,
            task.max_carry_age,
            parameters,
            scratch,
            *_create_algorithm_buffers(parameters, is_tumbling, capacity),
            np.ascontiguousarray(task.targets[:, is_selected]),
            output,
        )


def _create_algorithm_buffers(
    parameters: WindowParameters, is_tumbling: bool, capacity: int
) -> tuple[bool | None, MemberBuffers | None, np.ndarray | None, TimeFields | None]:
    """Return the arguments of `compute_sliding_windows` that select its algorithm."""
    if is_tumbling:
        return True, None, None, None
    if parameters.has_percentiles:
        return None, create_member_buffers(capacity), None, None
    needs_times = parameters.carry_in or (parameters.statistics <= SLOPE).any()
    return None, None, create_value_fields(capacity), create_time_fields(capacity) if needs_times else None


@compile_kernel
def _fill_series(
    readings: Readings,
    bounds: np.ndarray,
    admit_times: np.ndarray,
    offsets: np.ndarray,
    times: np.ndarray,
    max_carry_age: int,
    parameters: WindowParameters,
    scratch: ScratchBuffers,
    tumbling: bool | None,
    members: MemberBuffers | None,
    value_fields: np.ndarray | None,
    time_fields: TimeFields | None,
    targets: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fill `output` for each concept and stay. The sample times of stay k are `times[offsets[k]:offsets[k + 1]]`."""
    max_hold = max_carry_age if max_carry_age >= 0 else MAX_TIMESTAMP
    stay_count = len(offsets) - 1
    for block_start in range(0, stay_count, _STAY_BLOCK_SIZE):
        for concept in range(len(bounds)):
            for stay in range(block_start, min(block_start + _STAY_BLOCK_SIZE, stay_count)):
                if offsets[stay] == offsets[stay + 1]:
                    continue
                start, stop = bounds[concept, stay, 0], bounds[concept, stay, 1]
                stay_times = times[offsets[stay] : offsets[stay + 1]]
                series = SampledSeries(start, stop, stay_times, admit_times[stay], max_carry_age, max_hold)
                compute_sliding_windows(
                    readings, series, parameters, scratch, tumbling, members, value_fields, time_fields
                )
                _store_results(scratch.results, len(stay_times), targets, concept, output, offsets[stay])


@compile_inner_loop
def _store_results(
    results: np.ndarray, row_count: int, targets: np.ndarray, concept: int, output: np.ndarray, offset: int
) -> None:
    """Copy one stay's `results` to `output` from `offset`. Differences are computed before rounding to float32."""
    lag_count = results.shape[1] - 1
    for k in range(len(results)):
        for lag in range(lag_count + 1):
            source, target = results[k, lag], output[targets[concept, k, lag], offset:]
            for row in range(row_count):
                target[row] = source[row]
            if lag and targets[concept, k, lag_count + lag] >= 0:
                later, target = results[k, lag - 1], output[targets[concept, k, lag_count + lag], offset:]
                for row in range(row_count):
                    target[row] = later[row] - source[row]
