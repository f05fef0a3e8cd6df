"""An additive model: one curve for each column, which may bend at the column's median.

Columns are first replaced by the normal scores of their ranks, which makes the fit robust to skew and outliers. With a
slope on each side of the median, both high and low values can increase the risk.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from icuflow.models.data import FitData
from icuflow.models.families.interface import Estimator
from icuflow.models.families.linear import ElasticNetLearner
from icuflow.models.serialization import pack_arrays, unpack_arrays
from icuflow.study.families import AdditiveSettings

_CURVES_FILE = "curves.npz"
_QUANTILES = (np.arange(33) + 0.5) / 33


@dataclass(frozen=True)
class AdditiveModel(Estimator):
    """A sum of piecewise linear curves. The field names are the keys of curves.npz."""

    knots: np.ndarray
    """Columns by quantiles. A curve is constant outside the range of its knots."""
    heights: np.ndarray
    """Each curve's log-odds at its knots."""
    means: np.ndarray
    """Each curve's mean over the training rows."""
    intercept: float

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        return self.compute_contributions(matrix).sum(axis=1)

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Return the centered terms of the sum, which are the SHAP values relative to the training mean."""
        values = _interpolate_curves(self.knots, self.heights, matrix) - self.means
        return np.column_stack([values, np.full(len(matrix), self.intercept)])

    def to_files(self) -> dict[str, bytes]:
        return {_CURVES_FILE: pack_arrays(**vars(self))}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        arrays = unpack_arrays(files[_CURVES_FILE])
        return cls(arrays["knots"], arrays["heights"], arrays["means"], float(arrays["intercept"]))


class AdditiveLearner(ElasticNetLearner):
    """An elastic net on two basis functions for each column: its normal score above and below the median."""

    penalties = tuple(np.logspace(0, -5, 16).tolist())

    def __init__(self, data: FitData, settings: AdditiveSettings, seed: int) -> None:
        self._knots, scores = map(np.array, zip(*map(_compute_normal_scores, data.matrix.T), strict=True))
        self._half_curves = np.maximum(scores, 0), np.minimum(scores, 0)
        basis = np.hstack(
            [_interpolate_curves(self._knots, half, data.matrix) for half in self._half_curves], dtype=np.float32
        )
        self._means = basis.mean(axis=0, dtype=np.float64)
        basis -= self._means.astype(np.float32)
        super().__init__(replace(data, matrix=basis), settings, seed)

    def get_estimator(self, step: float) -> AdditiveModel:
        linear_model = self._linear_models[step]
        upper_slopes, lower_slopes = linear_model.slopes.reshape(2, -1, 1)
        means = (linear_model.slopes * self._means).reshape(2, -1).sum(axis=0)
        heights = upper_slopes * self._half_curves[0] + lower_slopes * self._half_curves[1]
        return AdditiveModel(self._knots, heights, means, linear_model.intercept)


def _compute_normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles of `values` and their normal scores. Tied quantiles get the mean of their scores."""
    observed_values = values[~np.isnan(values)]
    knots = np.quantile(observed_values if len(observed_values) else [0], _QUANTILES).astype(np.float32)
    tie_indices = np.unique(knots, return_inverse=True)[1]
    return knots, (np.bincount(tie_indices, ndtri(_QUANTILES)) / np.bincount(tie_indices))[tie_indices]


def _interpolate_curves(knots: np.ndarray, heights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Evaluate each column's curve at the values in `matrix`. NaN counts as the median, whose height is 0."""
    values = np.empty(matrix.shape)
    for index, column in enumerate(matrix.T):
        values[:, index] = np.where(np.isnan(column), 0, np.interp(column, knots[index], heights[index]))
    return values
