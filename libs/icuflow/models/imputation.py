"""Imputation with a typical value, a normal value, or the nearest of a bounded set of averaged donors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from icuflow.models.data import FitData

PATIENTS_PER_DONOR = 10
"""The minimum number of patients whose values are averaged in any cell of a donor."""
MAX_DONOR_COUNT = 128

_MAX_DONOR_PATIENT_COUNT = 64 * MAX_DONOR_COUNT
_MAX_CATEGORY_COUNT = 5
_BATCH_ROW_COUNT = 4096


def compute_typical_values(matrix: np.ndarray) -> np.ndarray:
    """Return the median of each column of `matrix`, or the mode if it has only a few distinct integers."""
    return np.array([_compute_typical_value(values[~np.isnan(values)]) for values in matrix.T], np.float32)


def _compute_typical_value(values: np.ndarray) -> float:
    distinct_values, counts = np.unique(values, return_counts=True)
    if len(distinct_values) <= _MAX_CATEGORY_COUNT and np.all(distinct_values % 1 == 0):
        return float(distinct_values[counts.argmax()])
    return float(np.median(values))


def get_normal_values(data: FitData) -> np.ndarray:
    """Return the normal value of each column of `data`, or its typical value if the normal one is unknown."""
    normal_values = np.array([column.normal for column in data.columns], np.float32)
    return np.where(np.isnan(normal_values), compute_typical_values(data.matrix), normal_values)


@dataclass(frozen=True)
class Donors:
    """Averages of similar patients, which replace the individual rows that a KNN imputer would store."""

    values: np.ndarray
    """Donors by columns; NaN where too few of a donor's patients have the value."""
    scales: np.ndarray
    """Each column's standard deviation, so that distances do not depend on units."""
    neighbor_count: int

    def impute_missing(self, matrix: np.ndarray) -> np.ndarray:
        """Return a copy of `matrix` with each NaN replaced by the mean of the nearest donors that have the value.

        A column for which no donor has a value keeps its NaNs.
        """
        from sklearn.impute import KNNImputer

        has_donor = ~np.isnan(self.values).all(axis=0)
        imputed_matrix = matrix.copy()
        if not has_donor.any():
            return imputed_matrix
        scales = self.scales[has_donor]
        imputer = KNNImputer(n_neighbors=self.neighbor_count).fit(self.values[:, has_donor] / scales)
        for start in range(0, len(matrix), _BATCH_ROW_COUNT):
            batch = imputed_matrix[start : start + _BATCH_ROW_COUNT]
            values = batch[:, has_donor]
            batch[:, has_donor] = np.where(np.isnan(values), imputer.transform(values / scales) * scales, values)
        return imputed_matrix


def fit_donors(data: FitData, neighbor_count: int, seed: int) -> Donors:
    """Return donors averaged from one row of each patient in `data`, drawn with `seed`.

    They impute from the `neighbor_count` nearest donors.
    """
    permutation = np.random.default_rng(seed).permutation(len(data.labels))
    first_indices = np.sort(np.unique(data.patients[permutation], return_index=True)[1])
    sample = data.matrix[permutation[first_indices[:_MAX_DONOR_PATIENT_COUNT]]].astype(np.float64)

    masked_sample = np.ma.masked_invalid(sample)
    scales = masked_sample.std(axis=0).filled(0)
    scales[scales < 1e-9] = 1
    points = ((masked_sample - masked_sample.mean(axis=0)) / scales).filled(0).clip(-4, 4)
    groups = _split_similar_patients(points, np.arange(len(sample)), MAX_DONOR_COUNT)
    return Donors(np.array([_compute_donor(sample[group]) for group in groups]), scales, neighbor_count)


def _split_similar_patients(points: np.ndarray, indices: np.ndarray, max_group_count: int) -> Iterator[np.ndarray]:
    """Bisect `indices` recursively along the first principal component. Unlike k-means, this balances group sizes."""
    # Each half gets twice the minimum number of patients, to allow for missing values.
    if max_group_count == 1 or len(indices) < 4 * PATIENTS_PER_DONOR:
        yield indices
        return
    centered_points = points[indices] - points[indices].mean(axis=0)
    projection = centered_points[:, centered_points.var(axis=0).argmax()]
    for _ in range(8):  # power iteration
        projection = centered_points @ (projection @ centered_points)
        projection /= np.linalg.norm(projection) or 1
    for half_indices in np.array_split(indices[np.argsort(projection, kind="stable")], 2):
        yield from _split_similar_patients(points, half_indices, max_group_count // 2)


def _compute_donor(rows: np.ndarray) -> np.ndarray:
    counts = np.count_nonzero(~np.isnan(rows), axis=0)
    return np.nansum(rows, axis=0) / np.where(counts >= PATIENTS_PER_DONOR, counts, np.nan)
