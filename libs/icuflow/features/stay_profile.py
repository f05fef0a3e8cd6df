"""Per-stay data for the report, independent of the features: first-day values and measurement frequency."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from icuflow.cohort.samples import Samples, compute_last_sample_time
from icuflow.durations import DAY
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import FeatureDefinition
from icuflow.features.plan import FeaturePlan
from icuflow.severity.score import Score
from icuflow.study.features import FeatureGroup
from icuflow.timelines.batch import get_timestamps

_PROFILED_CONCEPTS = ("heart_rate", "sbp", "map", "resp_rate", "spo2", "temperature", "gcs")
MEASURED_PREFIX, VALUE_PREFIX = "measured_", "value_"

_FIRST_DAY_WINDOW = "1441m"
"""A window excludes its start, so this has one more minute for the readings at the time of admission."""
_STATISTIC_BY_KIND = {"measurement": "mean", "amount": "sum", "rate": "max", "episode": "max"}


@dataclass(frozen=True)
class StayProfiler:
    """Computes one row for each stay that has samples in the feature table of `plan`. All times are as charted."""

    plan: FeaturePlan

    @cached_property
    def scores(self) -> tuple[Score, ...]:
        """The comparators and the scores among the features, without age alone."""
        scores = (*self.plan.comparators, *self.plan.definition.scores)
        return tuple({score.name: score for score in scores if score.name != "age"}.values())

    @cached_property
    def concepts(self) -> tuple[str, ...]:
        """The lake's vital signs, then the concepts that the features and scores read."""
        names = [name for name in _PROFILED_CONCEPTS if name in self.plan.present_concepts]
        names += [*self.plan.definition.concepts, *(name for score in self.scores for name in score.concepts)]
        return tuple(dict.fromkeys(names))

    @property
    def periods(self) -> Mapping[str, str]:
        """For each score and concept, the period that its value describes."""
        periods = dict.fromkeys((score.name for score in self.scores), "at 24 h, or the end of a shorter stay")
        get_kind = self.plan.definition.get_kind
        return periods | {name: f"{_STATISTIC_BY_KIND[get_kind(name)]} of the first 24 h" for name in self.concepts}

    @property
    def coverage_period(self) -> str:
        """The period in which a concept must have a reading for a sample to count as measured."""
        interval = self.plan.sampling.every
        return f"in the {interval} up to the sample" if interval else "at any time up to the sample"

    @cached_property
    def schema(self) -> pa.Schema:
        """stay_id, sample_count, each concept's number of measured samples, and the values in `periods`."""
        counts = dict.fromkeys(["sample_count", *(MEASURED_PREFIX + name for name in self.concepts)], pa.int64())
        values = {VALUE_PREFIX + name: pa.float32() for name in self.periods}
        return pa.schema({"stay_id": pa.string()} | counts | values)

    def compute_profiles(self, rows: pa.Table) -> pa.Table:
        """Return the profiles of `rows` of the timelines table, in `schema`."""
        calculator = self._build_calculator(rows, self.plan.sampling.every or "stay", "last")
        samples = self.plan.select_samples(calculator)
        sample_counts = np.bincount(samples.stay, minlength=rows.num_rows)
        measured_counts = np.zeros((len(self.concepts), rows.num_rows), np.int64)
        for batch in calculator.split_samples(samples):
            stay_indices, offsets = np.unique(batch.stay, return_index=True)
            is_measured = ~np.isnan(calculator.compute_features(batch))
            measured_counts[:, stay_indices] += np.add.reduceat(is_measured, offsets, 1, np.int64)
        values = self._compute_first_day_values(rows)
        nullable_values = [pa.array(values[name].astype(np.float32), from_pandas=True) for name in self.periods]
        table = pa.table([rows["stay_id"], sample_counts, *measured_counts, *nullable_values], schema=self.schema)
        return table.filter(sample_counts > 0)

    def _compute_first_day_values(self, rows: pa.Table) -> dict[str, np.ndarray]:
        calculator, admit_times = self._build_calculator(rows, _FIRST_DAY_WINDOW), get_timestamps(rows, "admit_time")
        last_times = compute_last_sample_time(rows, self.plan.follow_up.extract_time)
        score_samples = Samples.from_stay_times(np.clip(last_times, admit_times, admit_times + DAY))
        attributes = {*self.plan.comparator_attributes, *self.plan.definition.score_attributes}
        scores = calculator.compute_scores(self.scores, score_samples, attributes)
        features = calculator.compute_features(Samples.from_stay_times(admit_times + DAY))
        score_points = {score.name: points for score, (points, _) in zip(self.scores, scores, strict=True)}
        return dict(zip(self.concepts, features, strict=True)) | score_points

    def _build_calculator(self, rows: pa.Table, window: str, statistic: str | None = None) -> FeatureCalculator:
        """Return a calculator with one column for each concept: `statistic`, or by default that of its kind.

        Only a running infusion or episode is carried forward.
        """
        source, groups = self.plan.definition, []
        for name in self.concepts:
            statistics = (statistic or _STATISTIC_BY_KIND[source.get_kind(name)],)
            carry = dict.fromkeys(("carry_forward", "carry_in"), source.is_level(name))
            groups.append(FeatureGroup(concepts=(name,), window=window, statistics=statistics, **carry))
        definition = FeatureDefinition(
            samples=source.samples,
            clock="charted",
            windows=(*groups,),
            kinds=source.kinds,
            expressions=source.expressions,
        )
        return FeatureCalculator(definition, rows)
