"""The training rows of a fit: scan tasks select them, and they reach the task that fits through a shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from icuflow.execution.executor import BlobGroup, KeyedBlob
from icuflow.study.soft_labels import SAMPLE_TIME_COLUMNS, SoftLabels
from icuflow.training.column_shuffle import decode_sources, encode_columns
from icuflow.training.jobs import Workload
from icuflow.training.sample_scan import SampleBatch, compute_priorities
from icuflow.training.sampling import SamplePlan, compute_strata

_COLUMN_NAMES = ("stay", "hour", "labels", "times", "matrix")


@dataclass(frozen=True)
class TrainingRows:
    """Samples with their labels and features. Each array has one entry or row per sample."""

    stays: np.ndarray
    hours: np.ndarray
    labels: np.ndarray
    """A column for each lookahead of the workload, with NaN for unknown."""
    times: np.ndarray
    """A column for each of `SAMPLE_TIME_COLUMNS`."""
    matrix: np.ndarray

    @classmethod
    def from_batch(cls, workload: Workload, batch: SampleBatch) -> Self:
        """Convert `batch`, which has the `scanned_columns` of `workload`."""
        groups = workload.label_columns, SAMPLE_TIME_COLUMNS, workload.column_names
        return cls(batch.stays, batch.hours, *map(batch.to_matrix, groups))

    @classmethod
    def from_blobs(cls, group: BlobGroup) -> Self:
        """Merge the blobs of `group` in the order of stay and hour. It empties the group, to free each blob early."""
        columns = decode_sources(group)[None]
        return cls(*(columns[name] for name in _COLUMN_NAMES))

    def __len__(self) -> int:
        return len(self.stays)

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the rows in the boolean `mask`."""
        return self if mask.all() else replace(self, **{name: array[mask] for name, array in vars(self).items()})

    def to_blob(self, key: int) -> KeyedBlob:
        """Serialize these rows, which must not be empty, as an input of a shuffle."""
        return KeyedBlob(key, encode_columns(None, dict(zip(_COLUMN_NAMES, vars(self).values(), strict=True))))

    def compute_priorities(self, workload: Workload) -> np.ndarray:
        """Return the sampling priority of each row."""
        return compute_priorities(self.stays, self.hours, workload.seed, workload.interval_hours)

    def compute_targets(self, workload: Workload, labels: np.ndarray, soft_labels: SoftLabels) -> np.ndarray:
        """Return the elementwise maximum of `labels` and the curves of `soft_labels`. A missing input gives 0."""
        targets = [labels]
        for name, curve in soft_labels.items():
            if name in SAMPLE_TIME_COLUMNS:
                values = self.times[:, SAMPLE_TIME_COLUMNS.index(name)]
            else:
                values = workload.attributes[name][self.stays]
            targets.append(np.where(np.isnan(values), 0, np.interp(values, *np.array(sorted(curve.items())).T)))
        return np.max(targets, axis=0).astype(np.float32)


def compute_plan_strata(workload: Workload, plan: SamplePlan, labels: np.ndarray) -> np.ndarray:
    """Return each row's stratum in `plan`. `labels` has a column for each lookahead of `workload`."""
    return compute_strata(labels[:, [workload.lookaheads.index(lookahead) for lookahead in plan.lookaheads]])


def select_training_rows(
    workload: Workload, selections: Sequence[tuple[SamplePlan, np.ndarray]], batch: SampleBatch
) -> tuple[TrainingRows, list[np.ndarray]]:
    """Convert the rows of `batch` that any of `selections` needs.

    Args:
        selections: Each has a plan, and the fraction of each of its strata to select.

    Returns:
        The rows, and a mask over them for each of `selections`.
    """
    labels = batch.to_matrix(workload.label_columns)
    priorities, masks = batch.compute_priorities(workload.seed, workload.interval_hours), []
    for plan, fractions in selections:
        strata = compute_plan_strata(workload, plan, labels)
        masks.append((strata >= 0) & (priorities < fractions[strata]) & plan.contains_stays(batch.stays))
    is_selected = np.any(masks, axis=0)
    return TrainingRows.from_batch(workload, batch.select_rows(is_selected)), [mask[is_selected] for mask in masks]
