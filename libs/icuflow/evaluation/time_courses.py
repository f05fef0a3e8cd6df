"""AUROC and AUPRC in each time step since admission and before the endpoint.

Both courses compare samples at equal hours since admission, so a model of that time alone has an AUROC of 0.5.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from icuflow.durations import HOUR, parse_duration
from icuflow.evaluation.bootstrap import run_bootstrap
from icuflow.evaluation.cell_matrix import LabelledSamples, iter_blocks, sort_by_bin
from icuflow.evaluation.inputs import FloatArray, HeldOutSamples, IntArray, find_run_starts
from icuflow.evaluation.masking import is_small, mask_complements
from icuflow.evaluation.predictors import Predictor
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.evaluation.results import Row
from icuflow.study.evaluation import Evaluation, TimeCourse

_MAX_CONTROLS_PER_CASE = 10


@dataclass(frozen=True)
class TimeStep:
    """The samples that are evaluated together at one point of a time course. `indices` locate them in the test set."""

    hours: float
    indices: IntArray
    samples: LabelledSamples


def evaluate_time_courses(
    held_out: HeldOutSamples, predictors: list[Predictor], settings: Evaluation, seed: int
) -> Iterator[Row]:
    """Yield the `time_courses` rows of `predictors` on `held_out`, for the courses that `settings` enables.

    `seed` controls the bootstrap and the choice of controls. There are no rows if no stay has more than one sample.
    """
    if (held_out.stay[1:] != held_out.stay[:-1]).all():
        return
    courses = {}
    if settings.since_admission:
        courses["since_admission"] = _select_steps_since_admission(held_out, settings.since_admission)
    if settings.before_endpoint:
        courses["before_endpoint"] = select_steps_before_endpoint(held_out, settings.before_endpoint, seed)
    predictors = [predictor for predictor in predictors if predictor.key.kind != "uncalibrated"]
    for name, steps in courses.items():
        evaluated = [(_count_patients(step), list(_evaluate_step(step, predictors, settings, seed))) for step in steps]
        evaluated = [(counts, rows) for counts, rows in evaluated if rows]
        event_counts, other_counts = np.array([counts for counts, _ in evaluated], int).reshape(-1, 2).T
        has_small_count = is_small([event_counts, other_counts], settings.mask_below).any(axis=0)
        masked_flags = mask_complements(has_small_count, event_counts, settings.mask_below)
        for ((event_count, _), rows), is_masked in zip(evaluated, masked_flags, strict=True):
            yield from (row | {"course": name, "event_patients": None if is_masked else event_count} for row in rows)


def _count_patients(step: TimeStep) -> tuple[int, int]:
    """Return the number of patients of `step` with a positive sample, and the number of its other patients."""
    event_count = step.samples.count_patients(step.samples.label)
    return event_count, step.samples.patient_count - event_count


def _select_steps_since_admission(held_out: HeldOutSamples, course: TimeCourse) -> Iterator[TimeStep]:
    """Yield the samples of `held_out` at the last sample hour of each step of `course`.

    The hour is the same for all stays, because selecting each stay's last sample would leak that it is about to end.
    """
    for _, indices in _split_into_steps(held_out.hour, course):
        hours = _round_hours(held_out.hour[indices])
        last_hour = hours.max()
        indices = indices[hours == last_hour]
        samples = LabelledSamples.from_arrays(held_out.label[indices], held_out.patient[indices])
        yield TimeStep(float(last_hour), indices, samples)


def select_steps_before_endpoint(held_out: HeldOutSamples, course: TimeCourse, seed: int) -> Iterator[TimeStep]:
    """Yield, for each step of `course` before the event, the cases' last samples in it and their matched controls.

    A control is a sample of `held_out` from a stay without the event, at a case's hour since admission, drawn with
    `seed`. Controls are weighted so that their hours have the cases' distribution, and so that the cases' share of the
    weight equals their share of the stays. A case with no control at its hour is omitted.
    """
    rng = np.random.default_rng(seed)
    # An undated event has a label but no time, so its stay is neither a case nor a control.
    event_stays = np.unique(held_out.stay[~np.isnan(held_out.hours_to_event) | (held_out.label == 1)])
    control_ratio = (find_run_starts(held_out.stay).size - event_stays.size) / max(event_stays.size, 1)
    event_hours = np.unique(_round_hours(held_out.hour[~np.isnan(held_out.hours_to_event)]))
    controls, offsets = sort_by_bin(_match_control_hours(held_out, event_stays, event_hours), event_hours.size)
    for step_hours, step_indices in _split_into_steps(held_out.hours_to_event, course):
        cases = step_indices[np.append(np.diff(held_out.stay[step_indices]) != 0, True)]
        hour_indices = event_hours.searchsorted(_round_hours(held_out.hour[cases]))
        has_controls = offsets[hour_indices] < offsets[hour_indices + 1]
        cases = cases[has_controls]
        selections, weights = [cases], [np.ones(cases.size)]
        for hour_index, case_count in zip(*np.unique(hour_indices[has_controls], return_counts=True), strict=True):
            candidates = controls[offsets[hour_index] : offsets[hour_index + 1]]
            control_count = min(candidates.size, _MAX_CONTROLS_PER_CASE * case_count)
            selections.append(rng.choice(candidates, control_count, replace=False))
            weights.append(np.full(control_count, control_ratio * case_count / control_count))
        if cases.size:
            indices = np.concatenate(selections)
            is_case = np.arange(indices.size) < cases.size
            samples = LabelledSamples.from_arrays(is_case, held_out.patient[indices], np.concatenate(weights))
            yield TimeStep(step_hours, indices, samples)


def _round_hours(hours: FloatArray) -> FloatArray:
    return hours.astype(np.float64).round(6)


def _match_control_hours(held_out: HeldOutSamples, event_stays: IntArray, event_hours: FloatArray) -> IntArray:
    """Return each sample's index in the sorted `event_hours`, or their number if it is absent or in `event_stays`."""
    indices, padded_hours = np.empty(held_out.stay.size, np.int32), np.append(event_hours, np.nan)
    for block in iter_blocks(indices.size):
        hours = _round_hours(held_out.hour[block])
        matches = event_hours.searchsorted(hours)
        is_control = (padded_hours[matches] == hours) & ~np.isin(held_out.stay[block], event_stays)
        indices[block] = np.where(is_control, matches, event_hours.size)
    return indices


def _split_into_steps(hours: FloatArray, course: TimeCourse) -> Iterator[tuple[float, IntArray]]:
    """Yield each step's end hour and the indices of the `hours` in it. Step k is ((k − 1) × width, k × width]."""
    step_hours = parse_duration(course.step) / HOUR
    step_numbers = np.zeros(hours.size, np.int16)
    for block in iter_blocks(hours.size):
        numbers = np.ceil(np.divide(hours[block], step_hours, dtype=np.float64).round(6))
        step_numbers[block] = np.where((numbers >= 1) & (numbers <= course.steps), numbers, 0)
    for step_number in range(1, int(step_numbers.max(initial=0)) + 1):
        if (indices := np.flatnonzero(step_numbers == step_number)).size:
            yield step_number * step_hours, indices


def _evaluate_step(step: TimeStep, predictors: list[Predictor], settings: Evaluation, seed: int) -> Iterator[Row]:
    rankings = {}
    for predictor in predictors:
        score = predictor.score[step.indices]
        samples = step.samples.select_rows(~np.isnan(score))
        patient_count = np.unique(samples.patient).size
        if samples.minority_patient_count >= settings.min_events and patient_count >= settings.mask_below:
            rankings[predictor.key] = RankingMetrics(score[~np.isnan(score)], samples)
    step_columns = {"hours": step.hours, "patients": step.samples.patient_count}
    for key, estimates in (run_bootstrap(rankings, step.samples.patient, settings, seed) if rankings else {}).items():
        for metric, estimate in estimates.items():
            yield step_columns | key._asdict() | {"metric": metric} | estimate.to_row()
