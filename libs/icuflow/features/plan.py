"""Builds the rows of a study's feature table from one partition of the timelines table."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from icuflow.cohort.inclusion import Criterion, iter_event_criteria, iter_stay_criteria
from icuflow.cohort.samples import Samples, generate_samples
from icuflow.cohort.user_tables import UserTables
from icuflow.durations import HOUR
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import FeatureDefinition
from icuflow.features.outcome_inputs import build_true_records
from icuflow.labels.cases import CASE_LABELS, LabelCase, find_given_cases
from icuflow.labels.censoring import FollowUp, compute_outcome_times
from icuflow.labels.interface import UNDATED_EVENT_TIME, OutcomeTimes
from icuflow.labels.outcomes import resolve_outcome
from icuflow.labels.stay_events import is_death_by
from icuflow.settings import compute_fingerprint
from icuflow.severity.score import Score
from icuflow.study.cohort import Cohort, Sampling
from icuflow.study.outcome import Outcome, get_label_column, parse_horizon
from icuflow.timelines.batch import compute_stay_end
from icuflow.timelines.day_bounds import get_last_time_before

CohortFlow = list[tuple[str, int]]
"""Each inclusion criterion, with the number of stays that remain after it."""
CaseCounts = Counter[tuple[str, LabelCase]]
"""The number of samples by lookahead and LabelCase."""


@dataclass(frozen=True)
class LabelledCohort:
    """The samples of some stays, with their labels."""

    flow: CohortFlow
    samples: Samples
    event_times: np.ndarray
    """For each stay."""
    cases: Mapping[str, np.ndarray]
    """Each sample's LabelCase, by lookahead."""

    def count_cases(self) -> CaseCounts:
        """Return the counts of the cases that occur."""
        return Counter(
            {
                (lookahead, LabelCase(case)): count
                for lookahead, cases in self.cases.items()
                for case, count in enumerate(np.bincount(cases).tolist())
                if count and case != LabelCase.NO_SAMPLE
            }
        )


@dataclass(frozen=True)
class FeaturePlan:
    """All that a task needs to build its partition of a feature table."""

    definition: FeatureDefinition
    cohort: Cohort
    sampling: Sampling
    outcome: Outcome
    comparators: tuple[Score, ...]
    follow_up: FollowUp
    present_concepts: frozenset[str]
    """The concepts that have readings in the lake."""
    user_tables: UserTables = field(default_factory=UserTables)

    def compute_fingerprint(self) -> str:
        """Return a hash of all that defines the table's rows, besides the lake. A file counts by its content."""
        sampling = self.sampling.model_copy(update={"times": None})
        outcome = self.outcome.model_copy(update={"onsets": None, "labels": None, "title": None})
        return compute_fingerprint(
            self.definition, self.cohort, sampling, outcome, *self.comparators, self.user_tables.digest
        )

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of the feature table."""
        scores = [name for score in self.comparators for name in (score.name, f"{score.name}_missing")]
        floats = dict.fromkeys([*self.definition.columns, *scores, "hours_to_event", "hours_to_end"], pa.float32())
        labels = {get_label_column(lookahead): pa.int8() for lookahead in self.outcome.lookaheads}
        keys = {"stay_id": pa.string(), "hour": pa.float64(), "patient_id": pa.string(), "site": pa.string()}
        return pa.schema(keys | floats | labels)

    @property
    def comparator_attributes(self) -> set[str]:
        """The stay attributes that the comparators read."""
        return {name for score in self.comparators for name in score.attributes}

    def build_rows(self, rows: pa.Table) -> tuple[LabelledCohort, Iterator[pa.Table]]:
        """Return the labelled cohort of `rows` of the timelines table, and their feature rows in batches."""
        calculator = FeatureCalculator(self.definition, rows)
        cohort = self.label_cohort(calculator)
        return cohort, self._iter_batches(calculator, cohort)

    def label_cohort(self, calculator: FeatureCalculator) -> LabelledCohort:
        """Select and label the samples of the stays of `calculator`."""
        rows, (flow, samples, times) = calculator.rows, self._select_cohort(calculator)
        if times.given_labels:
            cases = find_given_cases(times.given_labels, samples.stay, samples.time)
            return LabelledCohort(flow, samples, times.event_time, cases)
        cases = {}
        for lookahead in self.outcome.lookaheads:
            horizon = parse_horizon(lookahead)
            cases[lookahead] = self.follow_up.compute_cases(rows, times, samples.stay, samples.time, horizon)
            if self.sampling.before_end:  # Each lookahead has a separate sample.
                cases[lookahead][compute_stay_end(rows)[samples.stay] - samples.time != horizon] = LabelCase.NO_SAMPLE
        return LabelledCohort(flow, samples, times.event_time, cases)

    def select_samples(self, calculator: FeatureCalculator) -> Samples:
        """Return the samples of the stays of `calculator` that have a row in the feature table."""
        return self._select_cohort(calculator)[1]

    def _select_cohort(self, calculator: FeatureCalculator) -> tuple[CohortFlow, Samples, OutcomeTimes]:
        rows, timelines, extract_time = calculator.rows, calculator.timelines, self.follow_up.extract_time
        outcome = resolve_outcome(self.outcome, self.user_tables.outcome_rows)
        times = compute_outcome_times(
            build_true_records(calculator, extract_time), outcome, self.outcome, self.follow_up
        )
        lookaheads = tuple(map(parse_horizon, self.outcome.lookaheads))
        samples = generate_samples(
            self.sampling, rows, timelines, extract_time, lookaheads, self.user_tables.sample_rows
        )
        criteria: list[Criterion] = [
            ("All stays", np.ones(rows.num_rows, bool)),
            *iter_stay_criteria(self.cohort, self.outcome, rows, extract_time),
            *iter_event_criteria(self.cohort, rows, timelines, self.present_concepts),
        ]

        def add_criterion(description: str) -> None:
            criteria.append((description, np.bincount(samples.stay, minlength=rows.num_rows) > 0))

        if self.sampling.at_discharge:
            samples = samples.select_rows(~is_death_by(rows, "discharge_time", self.outcome)[samples.stay])
            add_criterion("Left the ICU alive")
        else:
            add_criterion("Has a sample in the table" if self.sampling.times else "In the unit at a sample time")
        if times.given_labels:
            if not self.outcome.labels:  # there, the table's rows are the samples already
                cases = find_given_cases(times.given_labels, samples.stay, samples.time)[self.outcome.lookaheads[0]]
                samples = samples.select_rows(cases != LabelCase.NO_SAMPLE)
                add_criterion("Has a label at a sample time")
        elif outcome.is_mortality:  # `death_after` has already limited the samples.
            samples = samples.select_rows(samples.time < times.event_time[samples.stay])
        else:
            samples = samples.select_rows(samples.time <= get_last_time_before(times.event_time)[samples.stay])
            add_criterion(f"No {'onset' if self.outcome.onsets else self.outcome.event} before it")
        cumulative_masks = np.logical_and.accumulate([mask for _, mask in criteria])
        flow = [(name, int(mask.sum())) for (name, _), mask in zip(criteria, cumulative_masks, strict=True)]
        return flow, samples.select_rows(cumulative_masks[-1][samples.stay]), times

    def _iter_batches(self, calculator: FeatureCalculator, cohort: LabelledCohort) -> Iterator[pa.Table]:
        offset = 0
        for samples in calculator.split_samples(cohort.samples):
            yield self._build_batch(calculator, cohort, slice(offset, offset + len(samples)))
            offset += len(samples)

    def _build_batch(self, calculator: FeatureCalculator, cohort: LabelledCohort, batch: slice) -> pa.Table:
        rows, samples = calculator.rows, cohort.samples.select_rows(batch)
        end_times, event_times = compute_stay_end(rows)[samples.stay], cohort.event_times[samples.stay]
        columns = {name: rows[name].take(samples.stay) for name in ("stay_id", "patient_id", "site")}
        columns["hour"] = pa.array(samples.compute_hours(rows))
        scores = calculator.compute_scores(self.comparators, samples, self.comparator_attributes)
        for score, results in zip(self.comparators, scores, strict=True):
            columns[score.name], columns[f"{score.name}_missing"] = _to_nullable_arrays(np.array(results, np.float32))
        features = _to_nullable_arrays(calculator.compute_features(samples))
        columns.update(zip(self.definition.columns, features, strict=True))
        times = np.array([event_times, end_times])
        hours = np.where(times < UNDATED_EVENT_TIME, (times - samples.time) / HOUR, np.nan)
        columns["hours_to_event"], columns["hours_to_end"] = _to_nullable_arrays(hours.astype(np.float32))
        for lookahead, cases in cohort.cases.items():
            labels = CASE_LABELS[cases[batch]]
            columns[get_label_column(lookahead)] = pa.array(labels, mask=labels < 0)
        return pa.table([columns[name] for name in self.schema.names], schema=self.schema)


def _to_nullable_arrays(matrix: np.ndarray) -> list[pa.Array]:
    """Return a zero-copy Arrow array for each row of the float32 `matrix`, with NaN as null."""
    bitmaps = (np.packbits(row == row, bitorder="little") for row in matrix)  # A row's mask stays in the CPU cache.
    return [
        pa.Array.from_buffers(pa.float32(), len(row), [pa.py_buffer(bitmap), pa.py_buffer(row)])
        for bitmap, row in zip(bitmaps, matrix, strict=True)
    ]
