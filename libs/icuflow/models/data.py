"""The inputs of model fitting and calibration."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from icuflow.features.specs import FeatureSpec

MIN_PATIENT_COUNT = 3
"""The minimum number of training patients with a value in a column, or in a leaf of a tree."""


@dataclass
class MatrixCache:
    """The `capacity` most recently used matrices that learners have prepared, such as XGBoost's binned ones."""

    capacity: int = 1
    _matrices: dict[Hashable, Any] = field(default_factory=dict)

    def get_or_build[Matrix](self, key: Hashable, build: Callable[[], Matrix]) -> Matrix:
        """Return the matrix of `key`. If it is absent, evict first and then call `build`, to bound peak memory."""
        matrix = self._matrices.pop(key, None)
        while len(self._matrices) >= self.capacity:
            del self._matrices[next(iter(self._matrices))]
        self._matrices[key] = build() if matrix is None else matrix
        return self._matrices[key]


@dataclass(frozen=True)
class FitData:
    """Labelled rows, in an order that does not depend on how the table was partitioned."""

    matrix: np.ndarray
    """float32, rows by columns, with NaN for missing."""
    labels: np.ndarray
    """0 or 1."""
    patients: np.ndarray
    """One int64 key for each row, which depends only on the patient's id: see `hash_patient_ids`."""
    columns: tuple[FeatureSpec, ...]
    weights: np.ndarray | None = None
    """The weight of each row, which undoes the sampling; None for equal weights. 0 marks a row without a label."""
    soft_labels: np.ndarray | None = None
    shared_labels: np.ndarray | None = None
    """1 where any lookahead is positive. Splits that it stratifies are equal for all lookaheads of these rows."""
    cache: MatrixCache = field(default_factory=MatrixCache)
    """Shared by the fits of one task, and by all subsets of these rows."""

    @property
    def split_labels(self) -> np.ndarray:
        """The labels that stratify splits of the patients."""
        return self.labels if self.shared_labels is None else self.shared_labels

    @property
    def is_labelled(self) -> np.ndarray:
        return np.ones(len(self.labels), bool) if self.weights is None else self.weights > 0

    @property
    def targets(self) -> np.ndarray:
        """The soft labels if there are any, else the labels. Calibration and metrics always use the labels."""
        return self.labels if self.soft_labels is None else self.soft_labels

    def select_rows(self, selection: np.ndarray) -> Self:
        """Return the rows that `selection`, a Boolean mask or an index array, selects."""
        return replace(
            self,
            matrix=self.matrix[selection],
            labels=self.labels[selection],
            patients=self.patients[selection],
            weights=None if self.weights is None else self.weights[selection],
            soft_labels=None if self.soft_labels is None else self.soft_labels[selection],
            shared_labels=None if self.shared_labels is None else self.shared_labels[selection],
        )

    def resample_by_weight(self, rng: np.random.Generator) -> Self:
        """Return as many unweighted rows, drawn with replacement in proportion to `weights`, if there are any."""
        if self.weights is None:
            return self
        weights = self.weights.astype(np.float64)
        indices = rng.choice(len(weights), len(weights), p=weights / weights.sum())
        return replace(self.select_rows(indices), weights=None)

    def count_patients(self, label: int) -> int:
        """Return the number of distinct patients who have a row with this `label`."""
        return len(np.unique(self.patients[(self.labels == label) & self.is_labelled]))

    def sum_by_patient(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows of `values` by patient, and return one int32 row for each, in key order."""
        order = np.argsort(self.patients, kind="stable")
        _, starts = np.unique(self.patients[order], return_index=True)
        return np.add.reduceat(values[order], starts, dtype=np.int32)


@dataclass(frozen=True)
class CalibrationData:
    """A model's raw output for held-out training patients, on which the calibrator and the threshold are fitted."""

    raw: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def from_fit_data(cls, data: FitData, raw: np.ndarray) -> Self:
        """Combine the labels, patients and weights of `data` with the model's `raw` output for its rows."""
        mask = data.is_labelled
        weights = None if data.weights is None else data.weights[mask]
        return cls(raw[mask], data.labels[mask], data.patients[mask], weights)
