"""Derived concepts, point in time: a delayed or revised input gives a new version of each dependent value."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, compile_kernel, to_unsigned
from icuflow.concepts.derivation import Derivation
from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.timelines.batch import Readings
from icuflow.timelines.events import Events, build_computed_events
from icuflow.timelines.schema import UNKNOWN_DOSE


class InputRule(NamedTuple):
    """Selects the value of one input of a formula."""

    is_anchor: bool
    """Whether the formula is evaluated at the time of each of its readings."""
    max_age: int
    default: float = np.nan
    """Its value when no reading is visible within `max_age`."""
    is_summed: bool = False
    """Whether its value is instead the sum of its readings at the anchor time, which is 0 without any."""


def derive_concept(
    concept: int, rule: Derivation, value_range: tuple[float, float], series: Sequence[Events], stay_count: int
) -> Events:
    """Return the events that `rule` derives for the concept with index `concept`, in `stay_count` stays.

    `series` has the sorted events of the concept itself, and then of each of `rule.inputs`. No value is derived
    outside `value_range`, or at the time of one of the concept's own measurements.
    """

    def evaluate_rule(_: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        values = rule.evaluate_values(inputs[1:])
        is_valid = ((value_range[0] <= values) & (values <= value_range[1])) | (values == UNKNOWN_DOSE)
        return np.where(is_valid & np.isnan(inputs[0]), values, np.nan)

    max_age = parse_duration(rule.within) if rule.within else MAX_TIMESTAMP
    rules = [InputRule(False, 0), *(InputRule(name in rule.at, max_age) for name in rule.inputs)]
    inputs = [(item.stay, Readings(item.time, item.known - item.time, item.value, item.until)) for item in series]
    stay, (time, delay, value, until) = derive_readings(*concat_inputs(inputs, stay_count), rules, evaluate_rule)
    return build_computed_events(np.array([stay, np.full(len(stay), concept), time, time + delay, until]), value)


def concat_inputs(inputs: Sequence[tuple[np.ndarray, Readings]], stay_count: int) -> tuple[Readings, np.ndarray]:
    """Return the readings and bounds that `derive_readings` takes, from each input's stay indices and readings."""
    offsets = np.cumsum([0, *(len(stay) for stay, _ in inputs[:-1])])
    starts = np.array([np.searchsorted(stay, np.arange(stay_count + 1)) for stay, _ in inputs]) + offsets[:, None]
    readings = Readings(*map(np.concatenate, zip(*(readings for _, readings in inputs), strict=True)))
    for column in readings:
        column.flags.writeable = False  # As stored readings are, so that the kernel is compiled once.
    return readings, np.stack([starts[:, :-1], starts[:, 1:]], axis=2)


def derive_readings(
    readings: Readings,
    bounds: np.ndarray,
    rules: Sequence[InputRule],
    evaluate: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, Readings]:
    """Join the inputs as of each anchor time, and return the stay indices and readings that `evaluate` derives.

    Args:
        bounds: Inputs × stays × (start, stop) in `readings`.
        evaluate: Takes stay indices and inputs × versions, and returns a writable array with NaN for no reading.
    """
    is_anchor, max_age, default, is_summed = map(np.array, zip(*rules, strict=True))
    capacity, cursors = int(1.5 * np.diff(bounds[is_anchor]).sum()), np.empty(len(rules), np.int64)
    while True:
        times, inputs = np.empty((4, capacity + 1), np.int64), np.empty((len(rules), capacity + 1))
        count = _fill_versions(readings, bounds, is_anchor, max_age, default, is_summed, cursors, times, inputs)
        if count <= capacity:
            break
        capacity = count
    values = np.ascontiguousarray(evaluate(times[0, :count], inputs[:, :count]))
    count = _merge_versions(times, values)
    stay, time, delay, until = times[:, :count]
    return stay, Readings(time, delay, values[:count], until)


@compile_kernel
def _fill_versions(
    readings: Readings,
    bounds: np.ndarray,
    is_anchor: np.ndarray,
    max_age: np.ndarray,
    default: np.ndarray,
    is_summed: np.ndarray,
    cursors: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
) -> int:
    """Write a version for each period in which the inputs at an anchor time are constant, and return their count.

    `times` receives the stay, time, delay and revision time. The versions that do not fit overwrite the last column.
    """
    count = 0
    for stay in range(bounds.shape[1]):
        for k in range(len(cursors)):
            cursors[k] = bounds[k, stay, 0]
        anchor_time = _advance_cursors(readings.time, bounds, stay, is_anchor, cursors)
        while anchor_time < MAX_TIMESTAMP:
            now = anchor_time
            while now < MAX_TIMESTAMP:
                next_change, is_anchored, column = MAX_TIMESTAMP, False, to_unsigned(min(count, times.shape[1] - 1))
                for k in range(len(cursors)):
                    min_time = anchor_time if is_summed[k] else anchor_time - max_age[k]
                    value, time, next_change = _read_input(
                        readings, bounds[k, stay, 0], cursors[k], min_time, is_summed[k], now, next_change
                    )
                    is_anchored |= is_anchor[k] & (time == anchor_time)
                    values[k, column] = value if time < MAX_TIMESTAMP or is_summed[k] else default[k]
                times[0, column], times[1, column] = stay, anchor_time
                times[2, column], times[3, column] = now - anchor_time, next_change
                count, now = count + is_anchored, next_change
            anchor_time = _advance_cursors(readings.time, bounds, stay, is_anchor, cursors)
    return count


@compile_inner_loop
def _read_input(
    readings: Readings, start: int, stop: int, min_time: int, is_summed: bool, now: int, next_change: int
) -> tuple[float, int, int]:
    """Return the last value, or the sum, of the readings from `min_time` on that are visible at `now`.

    Also returns its time, or MAX_TIMESTAMP without any, and `next_change` lowered to when the result can change.
    """
    time, delay, value, until = readings
    total, result_time, index = 0.0, MAX_TIMESTAMP, stop - 1
    while index >= start and time[to_unsigned(index)] >= min_time:
        i = to_unsigned(index)
        known_time, revised_time = time[i] + delay[i], until[i] if len(until) else MAX_TIMESTAMP
        if now < known_time:
            next_change = min(next_change, known_time)
        elif now < revised_time:
            total, result_time, next_change = total + value[i], time[i], min(next_change, revised_time)
            if not is_summed:
                break
        index -= 1
    return total, result_time, next_change


@compile_inner_loop
def _advance_cursors(
    time: np.ndarray, bounds: np.ndarray, stay: int, is_anchor: np.ndarray, cursors: np.ndarray
) -> int:
    """Return the next anchor time, or MAX_TIMESTAMP, and move `cursors` past each input's events up to that time."""
    anchor_time = MAX_TIMESTAMP
    for k in range(len(cursors)):
        if is_anchor[k] and cursors[k] < bounds[k, stay, 1]:
            anchor_time = min(anchor_time, time[to_unsigned(cursors[k])])
    for k in range(len(cursors)):
        while cursors[k] < bounds[k, stay, 1] and time[to_unsigned(cursors[k])] <= anchor_time:
            cursors[k] += 1
    return anchor_time


@compile_kernel
def _merge_versions(times: np.ndarray, values: np.ndarray) -> int:
    """Drop NaN `values` and merge equal consecutive versions of a reading, in place. Return the remaining count."""
    count = 0
    for i in range(len(values)):
        stay, time, delay, until, value = times[0, i], times[1, i], times[2, i], times[3, i], values[i]
        last, next_index = to_unsigned(max(count - 1, 0)), to_unsigned(count)
        is_same_reading = (count > 0) & (times[0, last] == stay) & (times[1, last] == time)
        if is_same_reading & (values[last] == value) & (times[3, last] == time + delay):
            times[3, last] = until
        else:
            times[0, next_index], times[1, next_index], values[next_index] = stay, time, value
            times[2, next_index], times[3, next_index] = delay, until
            count += not np.isnan(value)
    return count
