"""The SHAP values of a bounded random sample of a lake's samples, computed in tasks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icuflow.cohort.samples import Samples, generate_samples
from icuflow.errors import IcuflowError
from icuflow.execution.job_progress import show_job_progress
from icuflow.features.calculator import FeatureCalculator
from icuflow.inference.inputs import get_scoring_cohorts, resolve_input_columns
from icuflow.lake.lake import Lake
from icuflow.lake.store import Partition
from icuflow.models.patient_splits import hash_keys, hash_patient_ids
from icuflow.serving.package import PackagedModel
from icuflow.serving.status import compute_statuses, has_null_risk
from icuflow.study.cohort import Cohort

if TYPE_CHECKING:
    import shap

MAX_CELL_COUNT = 100_000_000
"""The limit on samples × features, which bounds the driver's memory."""


class _ExplainedRows(NamedTuple):
    priorities: np.ndarray
    names: np.ndarray
    matrix: np.ndarray
    contributions: np.ndarray


@dataclass(frozen=True)
class _SamplingTask:
    """Gives each sample a random priority that depends only on its stay id and time, and not on the storage."""

    package: PackagedModel
    cohorts: tuple[Cohort, ...]
    extract_time: int
    seed: int

    def find_lowest_priorities(self, count: int, partitions: Iterable[Partition]) -> Iterator[np.ndarray]:
        """Yield one array with the `count` lowest priorities in `partitions`."""
        lowest = np.empty(0, np.uint64)
        for partition in partitions:
            lowest = np.sort(np.concatenate([lowest, self._list_samples(partition)[2]]))[:count]
        yield lowest

    def explain_partition(self, max_priority: np.uint64, partition: Partition) -> Iterator[_ExplainedRows]:
        """Yield the features and SHAP values of the samples of `partition` with a priority up to `max_priority`."""
        calculator, samples, priorities = self._list_samples(partition)
        if (is_selected := priorities <= max_priority).any():
            samples, rows = samples.select_rows(is_selected), calculator.rows
            keys = zip(rows["stay_id"].take(samples.stay).to_pylist(), samples.compute_hours(rows), strict=True)
            names = np.array([f"{stay_id}@{hour:g}" for stay_id, hour in keys], object)
            matrix = np.array(calculator.compute_features(samples).T, order="C")
            contributions = self.package.model.compute_contributions(matrix)
            yield _ExplainedRows(priorities[is_selected], names, matrix, contributions)

    def _list_samples(self, partition: Partition) -> tuple[FeatureCalculator, Samples, np.ndarray]:
        """Return the samples of `partition` that have a risk, and their priorities."""
        manifest, rows = self.package.manifest, partition.rows
        calculator = FeatureCalculator(manifest.definition, rows)
        samples = generate_samples(manifest.definition.samples, rows, calculator.timelines, self.extract_time)
        statuses = compute_statuses(calculator, samples, self.cohorts, manifest.rolling)
        samples = samples.select_rows(~has_null_risk(statuses))
        stay_hashes = hash_patient_ids(rows["stay_id"].to_pylist())[samples.stay]
        return calculator, samples, hash_keys(stay_hashes ^ samples.time, self.seed)


def compute_shap_values(package: PackagedModel, lake: Lake, sample_count: int, seed: int) -> shap.Explanation:
    """Return the explanation that `icuflow.compute_shap_values` describes. Its rows are in random order.

    Raises:
        IcuflowError: If `lake` lacks an input of `package`, has no sample with a risk, or the result is too large.
    """
    import shap

    stays, snapshot, names = lake.read("stays"), lake.get_snapshot("timelines"), list(package.model.columns)
    columns, cohorts = resolve_input_columns(package, lake, stays), get_scoring_cohorts(package.manifest, lake, stays)
    task = _SamplingTask(package, cohorts, lake.manifest.extract_time, seed)
    executor, max_count = lake.select_executor(lake.store.estimate_value_count(snapshot)), MAX_CELL_COUNT // len(names)
    with show_job_progress("Computing SHAP values"), lake.store.translate_damage(snapshot.table):
        find_lowest = partial(task.find_lowest_priorities, min(sample_count, max_count + 1))
        arrays = lake.store.scan(snapshot, columns, executor).map_tasks(find_lowest).collect()
        priorities = np.sort(np.concatenate([np.empty(0, np.uint64), *arrays]))[:sample_count]
        if not len(priorities):
            raise IcuflowError(f"The lake at {lake.location} has no sample in the model's cohort to explain.")
        if len(priorities) > max_count:
            raise IcuflowError(f"sample_count: the limit is {max_count:,} for a model of {len(names):,} features.")
        explain_partition = partial(task.explain_partition, priorities[-1])
        batches = lake.store.scan(snapshot, columns, executor).flat_map(explain_partition).collect()
    rows = _ExplainedRows(*map(np.concatenate, zip(*batches, strict=True)))
    order = np.argsort(rows.priorities)[:sample_count]
    return shap.Explanation(
        rows.contributions[order, :-1],
        base_values=rows.contributions[order, -1],
        data=rows.matrix[order],
        feature_names=names,
        instance_names=rows.names[order].tolist(),
    )
