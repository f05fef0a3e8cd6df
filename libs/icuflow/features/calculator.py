"""Computes the features of stays at sample times. Training, batch scoring and serving all use this one code path."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from icuflow.cohort.samples import Samples
from icuflow.durations import parse_duration
from icuflow.features.attributes import get_attribute_values
from icuflow.features.contexts import apply_context
from icuflow.features.definition import FeatureDefinition
from icuflow.features.doses import drop_unknown_doses, merge_dose_statistics, minimize_unknown_doses
from icuflow.features.functions import compute_function_values
from icuflow.features.kernel import fill_windows
from icuflow.features.study_timelines import StudyTimelines
from icuflow.features.window_tasks import WindowTask, plan_window_tasks
from icuflow.severity.rules import Context, WindowInput
from icuflow.severity.score import Score
from icuflow.study.features import FeatureGroup
from icuflow.timelines.batch import Timelines, get_timestamps

MAX_BATCH_CELL_COUNT = 16_000_000
"""Features are computed and written in batches of this size, which bounds a task's memory for any stay length."""


class FeatureCalculator:
    """Computes the features of `definition` for `rows` of the timelines table."""

    def __init__(self, definition: FeatureDefinition, rows: pa.Table) -> None:
        self.definition = definition
        self.rows = rows
        self.timelines = Timelines.from_rows(rows)
        self._score_timelines: dict[tuple[str, Context | None], Timelines] = {}

    def split_samples(self, samples: Samples) -> Iterator[Samples]:
        """Split `samples` into equal batches whose features have at most MAX_BATCH_CELL_COUNT cells."""
        max_size = max(1, MAX_BATCH_CELL_COUNT // (len(self.definition.columns) + 1))
        size = -(-len(samples) // -(-len(samples) // max_size)) if len(samples) else 1
        return (samples.select_rows(slice(start, start + size)) for start in range(0, len(samples), size))

    def compute_features(self, samples: Samples) -> np.ndarray:
        """Return a float32 array of `definition.columns` × `samples`, with NaN for missing values."""
        shape = len(self.definition.columns), len(samples)
        # Arrow's pool reuses its pages for the next batch, whereas NumPy would request new ones from the system.
        output = np.ndarray(shape, np.float32, pa.allocate_buffer(4 * shape[0] * shape[1]))
        for task in self._window_tasks:
            self._fill_window_task(task, samples, output)
        offset = sum(group.window_column_count for group in self.definition.windows)
        for attribute in self.definition.attributes:
            output[offset : offset + attribute.column_count] = attribute.compute_values(self.rows, samples)
            offset += attribute.column_count
        scores = self.compute_scores(self.definition.scores, samples, self.definition.score_attributes)
        for index, (points, _) in enumerate(scores, offset):
            output[index] = points
        for index, function in enumerate(self.definition.functions, offset + len(scores)):
            output[index] = compute_function_values(function, self._study_timelines, samples)
        return output

    def compute_scores(
        self, scores: Sequence[Score], samples: Samples, attributes: Iterable[str]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each of `scores`, its points and its fraction of missing items at `samples`.

        The scores can read only `hour` and the stay attributes in `attributes`.
        """
        if not scores:
            return []
        keys = {key for score in scores for key in score.window_inputs}
        inputs: dict[WindowInput | str, np.ndarray] = dict(self._compute_score_windows(keys, samples))
        for name in {"hour", *attributes}:
            if (values := get_attribute_values(name, self.rows, samples)) is not None:
                inputs[name] = values
        return [score.compute_points(inputs) for score in scores]

    @cached_property
    def visible_timelines(self) -> Timelines:
        """The timelines on the definition's clock."""
        return self.timelines.as_charted() if self.definition.clock == "charted" else self.timelines

    @cached_property
    def _study_timelines(self) -> StudyTimelines:
        return StudyTimelines(self.definition, self.rows, self.visible_timelines)

    @cached_property
    def _window_tasks(self) -> list[WindowTask]:
        return plan_window_tasks(self.definition.windows, self.definition)

    @cached_property
    def _admit_times(self) -> np.ndarray:
        return get_timestamps(self.rows, "admit_time")

    def _fill_window_task(self, task: WindowTask, samples: Samples, output: np.ndarray) -> None:
        """Fill the rows of `task` in `output`, excluding unknown doses from the statistics."""
        stored_indices = []
        for index, concept in enumerate(task.concepts):
            timelines = self._study_timelines.get_timelines(concept)
            if concept in timelines.unknown_dose_concepts:
                dose_task = task.select_concepts([index])
                rows = dose_task.targets[dose_task.targets >= 0]
                fill_windows(timelines, self._admit_times, samples, dose_task, output)
                all_doses = output[rows]
                fill_windows(drop_unknown_doses(timelines, concept), self._admit_times, samples, dose_task, output)
                statistics = np.repeat(task.statistics, (dose_task.targets[0] >= 0).sum(axis=1))
                output[rows] = merge_dose_statistics(all_doses, output[rows], statistics)
            elif concept in self.definition.expressions:
                fill_windows(timelines, self._admit_times, samples, task.select_concepts([index]), output)
            else:
                stored_indices.append(index)
        if stored_indices:
            stored_task = task.select_concepts(stored_indices)
            fill_windows(self.visible_timelines, self._admit_times, samples, stored_task, output)

    def _compute_score_windows(
        self, keys: set[WindowInput], samples: Samples
    ) -> Iterator[tuple[WindowInput, np.ndarray]]:
        """Yield each of `keys` with its values at `samples`."""
        keys_by_source: dict[tuple[str, Context | None] | None, list[WindowInput]] = defaultdict(list)
        for key in sorted(keys, key=lambda key: key.statistic):
            is_rewritten = key.concept in {*self.visible_timelines.unknown_dose_concepts, *self.definition.expressions}
            keys_by_source[(key.concept, key.context) if key.context or is_rewritten else None].append(key)
        elapsed_times = samples.time - self._admit_times[samples.stay]
        for source, source_keys in keys_by_source.items():
            timelines = self._get_score_timelines(*source) if source else self.visible_timelines
            output = np.empty((len(source_keys), len(samples)), np.float32)
            for task in plan_window_tasks(map(self._build_score_group, source_keys), self.definition):
                fill_windows(timelines, self._admit_times, samples, task, output)
            for key, values in zip(source_keys, output, strict=True):
                if key.statistic == "sum" and key.window != "stay":  # Urine over a partial window is not oliguria.
                    values[elapsed_times < parse_duration(key.window)] = np.nan
                yield key, values

    def _build_score_group(self, key: WindowInput) -> FeatureGroup:
        # A level persists until it changes, so it is carried into a score's window. A measurement is not.
        is_level = self.definition.is_level(key.concept)
        return FeatureGroup(
            concepts=(key.concept,),
            window=key.window,
            statistics=(key.statistic,),
            carry_forward=is_level,
            carry_in=is_level,
        )

    def _get_score_timelines(self, concept: str, context: Context | None) -> Timelines:
        """Return the readings of `concept` within `context`, with unknown doses as the smallest dose."""
        if (concept, context) not in self._score_timelines:
            source = self._study_timelines
            timelines = apply_context(source, concept, context) if context else source.get_timelines(concept)
            self._score_timelines[concept, context] = minimize_unknown_doses(timelines, concept)
        return self._score_timelines[concept, context]
