"""The rows, splits and weights of a data-parallel fit. They derive from per-stay counts, as no task sees all rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from icuflow.models.weights import compute_training_weights
from icuflow.study.models import FitConfig
from icuflow.training.fit import DatasetSize, split_holdout_rows
from icuflow.training.jobs import FitJob, Workload
from icuflow.training.sample_scan import SampleBatch
from icuflow.training.sample_summary import StayAggregates
from icuflow.training.sampling import SamplePlan
from icuflow.training.training_rows import TrainingRows, compute_plan_strata, select_training_rows


@dataclass(frozen=True)
class ParallelRows:
    """What tasks need to select and weight the rows of one fit. The arrays have one entry or row per stay."""

    workload: Workload
    plan: SamplePlan
    config: FitConfig
    lookahead: str
    is_stopping: np.ndarray
    is_calibration: np.ndarray
    label_weights: np.ndarray
    """For each label, the factor that turns a row's sampling weight into its training weight."""
    size: DatasetSize

    @classmethod
    def from_job(cls, aggregates: StayAggregates, workload: Workload, job: FitJob) -> Self:
        """Split the training patients of `job` as a large single-task fit does."""
        label_counts = aggregates.label_counts[job.lookahead]
        counts = np.column_stack([label_counts.negative, label_counts.positive]) * job.fold.train[:, None]
        stays, labels = np.nonzero(counts)
        patients = workload.patients[stays]
        is_stopping, is_calibration = np.zeros((2, len(counts)), bool)
        is_stopping[stays], is_calibration[stays] = split_holdout_rows(job.config, patients, labels, workload.seed)
        size = DatasetSize(job.row_count, len(np.unique(patients)), len(np.unique(patients[labels == 1])))

        stays, labels = np.nonzero(counts * ~is_calibration[:, None])
        row_counts = counts[stays, labels]
        totals = compute_training_weights(job.config.weights, labels, workload.patients[stays], row_counts)
        assert totals is not None
        # The training weights of the sampled rows have a mean of about 1, as in a single task.
        sampled_count = row_counts.sum() * np.average(job.plan.lower_fractions, weights=job.plan.population_counts)
        label_weights = np.zeros(counts.shape, np.float32)
        label_weights[stays, labels] = totals / totals.sum() * sampled_count / row_counts
        return cls(workload, job.plan, job.config, job.lookahead, is_stopping, is_calibration, label_weights, size)

    def select_blocks(self, batch: SampleBatch) -> Iterator[TrainingRows]:
        """Yield the sampled rows of `batch` that have a label, in non-empty blocks of bounded size."""
        for block in batch.iter_blocks():
            rows, _ = select_training_rows(self.workload, [(self.plan, self.plan.lower_fractions)], block)
            if rows := rows.select_rows(~np.isnan(rows.labels[:, self._label_index])):
                yield rows

    def get_labels(self, rows: TrainingRows) -> np.ndarray:
        """Return the labels of `rows` at the fit's lookahead."""
        return rows.labels[:, self._label_index].astype(np.int8)

    def compute_sampling_weights(self, rows: TrainingRows) -> np.ndarray:
        """Return the inverse sampling probability of each of `rows`."""
        return 1 / self.plan.lower_fractions[compute_plan_strata(self.workload, self.plan, rows.labels)]

    def compute_training_weights(self, rows: TrainingRows) -> np.ndarray:
        """Return the float32 training weight of each of `rows`."""
        label_weights = self.label_weights[rows.stays, self.get_labels(rows)]
        return (self.compute_sampling_weights(rows) * label_weights).astype(np.float32)

    @property
    def _label_index(self) -> int:
        return self.workload.lookaheads.index(self.lookahead)
