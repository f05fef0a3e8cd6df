"""Evaluates a `Condition` on the timelines of many stays, with three truth values: true, false and not observed."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from icuflow.concepts.dictionary import HISTORY_PREFIX, WEIGHT
from icuflow.durations import DAY, HOUR, MAX_DURATION, MAX_TIMESTAMP, parse_duration
from icuflow.labels.baselines import compute_previous_minima
from icuflow.labels.interface import StayRecords
from icuflow.labels.intervals import Intervals, StayAxis
from icuflow.severity.rules import Bound
from icuflow.severity.score import Score
from icuflow.study.conditions import Condition, Pair, Rate
from icuflow.timelines.batch import get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times
from icuflow.timelines.schema import PRE_ADMISSION_WINDOW, UNKNOWN_DOSE

_DECIMALS = 6
"""Values are rounded before a comparison, because 1.4 - 1.1 is below 0.3 in floating point."""
_SMALLEST_DOSE = 10.0**-_DECIMALS
_COMPARISONS = {"below": np.less, "at_most": np.less_equal, "at_least": np.greater_equal, "above": np.greater}
_FIRST_ENTRY_DURATION = HOUR
"""The period that an amount covers if no earlier entry is recent enough to start it."""


class Truth(NamedTuple):
    """The value of a condition over time. Time in neither `true` nor `false` was not observed."""

    occurrences: np.ndarray
    """The sorted keys at which the condition is established. The first one of a stay is its onset."""
    true: Intervals
    false: Intervals
    is_measured: bool
    """False for a treatment or an event, whose absence from the records means that it did not take place."""


class ConditionEvaluator:
    """Evaluates conditions on `records`, for each stay up to its entry of `end_times`.

    By default each result's final version counts at its true time. With `as_known`, every version counts when it became
    known and nothing is backdated, so the value at a time depends only on what was known by then.
    """

    def __init__(self, records: StayRecords, end_times: np.ndarray, as_known: bool = False) -> None:
        self._records, self._as_known = records, as_known
        self._admit_times = get_timestamps(records.stays, "admit_time")
        self.axis = StayAxis.from_times(self._admit_times, end_times)

    def evaluate_condition(self, condition: Condition) -> Truth:
        """Return the value of `condition`, on `axis`."""
        operands = [self.evaluate_condition(operand) for operand in condition.operands]
        if condition.pair:
            truth = self._evaluate_pair(condition.pair, operands, condition.validity)
        elif condition.any:
            true = Intervals.compute_union(*(operand.true for operand in operands))
            occurrences = _merge_keys([operand.occurrences for operand in operands])
            truth = self._build_disjunction(occurrences, true, operands)
        elif condition.all:
            true = reduce(Intervals.compute_intersection, (operand.true for operand in operands))
            false = Intervals.compute_union(*(operand.false for operand in operands))
            truth = Truth(true.start, true, false, any(operand.is_measured for operand in operands))
        elif condition.score:
            truth = self._evaluate_score(condition, condition.score)
        else:
            truth = self._evaluate_concept(condition, str(condition.concept))
        return self._require_duration(truth, parse_duration(condition.sustained)) if condition.sustained else truth

    def _read_series(self, concept: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted keys and the values of `concept`, including its readings from before the timeline."""
        names = (HISTORY_PREFIX + concept, concept)
        key_arrays, value_arrays = [], []
        for stay, (time, delay, value, until) in map(self._records.timelines.select_concept, names):
            shifts = self.axis.shifts[stay]
            time = time + delay if self._as_known else time
            mask = (time if self._as_known else get_earliest_times(time)) + shifts <= self.axis.end_keys[stay]
            mask &= (time + shifts >= self.axis.first_keys[stay]) & ((until == MAX_TIMESTAMP) | self._as_known)
            key_arrays.append((time + shifts)[mask])
            value_arrays.append(value[mask])
        keys, values = np.concatenate(key_arrays), np.concatenate(value_arrays)
        order = np.argsort(keys, kind="stable")
        return keys[order], np.where(values == UNKNOWN_DOSE, _SMALLEST_DOSE, values)[order]

    def _evaluate_concept(self, condition: Condition, concept: str) -> Truth:
        keys, values = self._read_series(concept)
        if self._records.kinds.get(concept) in ("rate", "episode"):
            return self._evaluate_level(condition, keys, values)
        if not (condition.comparisons or condition.change or condition.rate):
            keys = keys[values != 0]  # a flag's 0 states that there was no occurrence
            return self._build_disjunction(keys, self._hold_events(keys, condition.validity), [])
        if condition.rate:
            keys, values = self._compute_rates(condition.rate, keys, values, condition.validity)
        is_met = self._test_values(condition, keys, values)
        # Of simultaneous readings, one that meets the condition decides.
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        keys, is_met = keys[starts], np.logical_or.reduceat(is_met, starts)
        true = self._hold_readings(keys, is_met, condition.validity)
        preceding = Intervals.from_bounds(self.axis.subtract_duration(keys[is_met], condition.validity), keys[is_met])
        false = (
            self._cover_readings(keys[~is_met], condition.validity).compute_union(preceding).compute_difference(true)
        )
        return Truth(keys[is_met], true, false, is_measured=True)

    def _evaluate_level(self, condition: Condition, keys: np.ndarray, levels: np.ndarray) -> Truth:
        """Evaluate a rate or an episode, which persists until it changes and is 0 from admission until it starts."""
        admit_keys = self._admit_times + self.axis.shifts
        initial_keys = np.minimum(self.axis.find_first_times(keys) + self.axis.shifts - 1, admit_keys)
        indices = np.searchsorted(keys, initial_keys)
        keys, levels = np.insert(keys, indices, initial_keys), np.insert(levels, indices, 0)
        is_last = np.diff(keys, append=MAX_TIMESTAMP) > 0
        keys = keys[is_last]
        is_met = self._test_values(condition, keys, levels[is_last], is_level=True)
        is_met[np.searchsorted(keys, initial_keys[initial_keys < admit_keys])] = False  # only a baseline
        true = self._hold_readings(keys, is_met, MAX_DURATION)
        return Truth(keys[is_met], true, self.axis.stays.compute_difference(true), is_measured=False)

    def _evaluate_score(self, condition: Condition, score: Score) -> Truth:
        """Compute `score` at each reading of its concepts, and hourly, since it also changes as readings expire."""
        series = {concept: self._read_series(concept)[0] for concept in score.concepts}
        first_keys = self._admit_times + self.axis.shifts - PRE_ADMISSION_WINDOW - HOUR
        counts = (self.axis.end_keys - first_keys) // HOUR + 1
        hours = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        keys = _merge_keys([np.repeat(first_keys, counts) + hours * HOUR, *series.values()])
        stay = self.axis.find_stays(keys)
        is_recent = keys >= first_keys[stay]
        keys, stay = keys[is_recent], stay[is_recent]
        points = self._records.compute_score(score, stay, keys - self.axis.shifts[stay])
        measurements = [series[name] for name in series if self._records.kinds.get(name) not in ("rate", "episode")]
        reading_keys = _merge_keys([keys[:0], *measurements]) if measurements else keys
        # Without any reading a score is 0. That is a baseline, but it meets no condition.
        has_input = self._hold_events(reading_keys, condition.validity).find_exits(keys) > keys
        is_met = self._test_values(condition, keys, points) & has_input
        is_new = (points != np.roll(points, 1)) | ~np.roll(is_met, 1)
        true = self._hold_readings(keys, is_met, HOUR)
        false = self._cover_readings(reading_keys, condition.validity).compute_difference(true)
        return Truth(keys[is_met & is_new], true, false, is_measured=True)

    def _test_values(
        self, condition: Condition, keys: np.ndarray, values: np.ndarray, is_level: bool = False
    ) -> np.ndarray:
        """Return which `values` meet the comparison of `condition`. Without a comparison, they must be above 0."""
        if change := condition.change:
            is_downward = condition.fall or (condition.ratio and change.comparisons.keys() & {"below", "at_most"})
            sign, min_keys = -1 if is_downward else 1, self.axis.subtract_duration(keys, parse_duration(change.within))
            if is_level:  # the level that was running when the window began is part of it
                running_keys = keys[np.maximum(np.searchsorted(keys, min_keys, side="right") - 1, 0)]
                min_keys = np.maximum(running_keys, self.axis.subtract_duration(keys, MAX_DURATION))
            baselines = sign * compute_previous_minima(keys, min_keys, sign * values)
            divisors = np.where(baselines > 0, baselines, np.nan)
            values = values / divisors if condition.ratio else sign * (values - baselines)
        bound: Bound = change or condition.rate or condition
        ((name, threshold),) = (bound.comparisons or {"above": 0}).items()
        return _COMPARISONS[name](values.round(_DECIMALS), threshold)

    def _compute_rates(
        self, rate: Rate, keys: np.ndarray, amounts: np.ndarray, max_gap: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys and hourly rates of the entries that end `rate.over` of uninterrupted charting.

        An entry covers the time since the previous one. A gap longer than `max_gap` is uncharted, not dry.
        """
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        keys, amounts = keys[starts], np.add.reduceat(amounts, starts)
        stay, previous_keys = self.axis.find_stays(keys), np.roll(keys, 1)
        is_first = (np.diff(stay, prepend=-1) > 0) | (keys - previous_keys > max_gap)
        covered_from = np.where(is_first, keys - _FIRST_ENTRY_DURATION, previous_keys)
        indices = np.arange(len(keys))
        run_starts = np.maximum.accumulate(np.where(is_first, indices, 0))
        window_starts = keys - parse_duration(rate.over)
        first_indices = np.maximum(np.searchsorted(keys, window_starts, side="right"), run_starts)
        totals = np.append(0, np.cumsum(amounts))
        rates = (totals[indices + 1] - totals[first_indices]) / ((keys - covered_from[first_indices]) / HOUR)
        if rate.per_kg:
            rates /= self._find_weights(keys, stay)
        is_defined = (covered_from[first_indices] <= window_starts) & np.isfinite(rates)
        return keys[is_defined], rates[is_defined]

    def _find_weights(self, keys: np.ndarray, stay: np.ndarray) -> np.ndarray:
        """Return the last weight up to each of `keys`, or else the first one of its `stay`, or NaN."""
        weight_keys, weights = self._read_series(WEIGHT)
        indices = np.searchsorted(weight_keys, keys, side="right") - 1
        if not self._as_known:
            indices = np.maximum(indices, np.searchsorted(weight_keys, self.axis.first_keys)[stay])
        is_own = np.append(self.axis.find_stays(weight_keys), -1)[indices] == stay
        return np.where(is_own, np.append(weights, np.nan)[indices], np.nan)

    def _evaluate_pair(self, pair: Pair, operands: list[Truth], validity: int) -> Truth:
        first, second = (operand.occurrences for operand in operands)
        before, after = parse_duration(pair.before), parse_duration(pair.after)
        # The windows in which an occurrence of `first`, and one of `second`, looks for the other.
        first_window, second_window = {
            "earlier": ((0, after), (0, before)),
            "later": ((before, 0), (after, 0)),
            "first": ((before, after), None),
            "second": (None, (after, before)),
        }["later" if self._as_known else pair.onset]
        sides = ((first, second, first_window), (second, first, second_window))
        keys = _merge_keys([self._select_paired(own, other, *window) for own, other, window in sides if window])
        return self._build_disjunction(keys, self._hold_events(keys, validity), operands)

    def _select_paired(self, keys: np.ndarray, other_keys: np.ndarray, before: int, after: int) -> np.ndarray:
        """Return the `keys` whose stay has one of `other_keys` from `before` before to `after` after them."""
        max_keys = np.minimum(keys + after, self.axis.end_keys[self.axis.find_stays(keys)] + DAY)
        first_indices = np.searchsorted(other_keys, self.axis.subtract_duration(keys, before))
        return keys[np.searchsorted(other_keys, max_keys, side="right") > first_indices]

    def _build_disjunction(self, occurrences: np.ndarray, true: Intervals, operands: list[Truth]) -> Truth:
        """Complete a condition that is false outside `true` wherever a measured one of `operands` is observed."""
        measured = [part for operand in operands if operand.is_measured for part in (operand.true, operand.false)]
        observed = Intervals.compute_union(*measured) if measured else self.axis.stays
        return Truth(occurrences, true, observed.compute_difference(true), is_measured=bool(measured))

    def _require_duration(self, truth: Truth, duration: int) -> Truth:
        true = truth.true.select_longer(duration)
        if self._as_known:
            true = Intervals.from_bounds(true.start + duration, true.stop)
        possible = self.axis.stays.compute_difference(truth.false).select_longer(duration)
        return Truth(
            true.start, true, self.axis.stays.compute_difference(possible).compute_difference(true), truth.is_measured
        )

    def _hold_readings(self, keys: np.ndarray, is_met: np.ndarray, validity: int) -> Intervals:
        """Return the time from each of `keys` with `is_met` until the next key, for at most `validity`."""
        next_keys = np.append(keys, MAX_TIMESTAMP)[1:][is_met]
        return Intervals.from_bounds(
            keys[is_met], np.minimum(self.axis.add_duration(keys[is_met], validity), next_keys)
        )

    def _hold_events(self, keys: np.ndarray, validity: int) -> Intervals:
        return Intervals.from_bounds(keys, self.axis.add_duration(keys, validity))

    def _cover_readings(self, keys: np.ndarray, validity: int) -> Intervals:
        """Return the time within `validity` of one of `keys`, on either side and inclusive."""
        return Intervals.from_bounds(
            self.axis.subtract_duration(keys, validity), self.axis.add_duration(keys, validity + 1)
        )


def _merge_keys(key_arrays: list[np.ndarray]) -> np.ndarray:
    """Return the distinct keys of the sorted `key_arrays`, in order."""
    keys = np.sort(np.concatenate(key_arrays), kind="stable")
    return keys[np.diff(keys, prepend=-1) > 0]
