"""Gradient-boosted trees."""

from bisect import bisect_right
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
import xgboost

from icuflow.models.data import FitData
from icuflow.models.families.interface import EarlyStoppingLearner
from icuflow.models.families.pruning import LeafPatients
from icuflow.models.families.trees import TreeModel
from icuflow.study.families import XGBoostSettings

_BINNING_ROW_COUNT = 20_000
_MIN_WIDE_COLUMN_COUNT = 100
_MAX_WIDE_EVENT_ROW_COUNT = 3000
_MIN_DEFAULT_DEPTH = 3
_DEPTH_EVENT_COUNTS = (1000, 3000)
"""The default `max_depth` grows by one at each of these numbers of training patients with the event."""


def build_booster_parameters(settings: XGBoostSettings, seed: int) -> dict[str, Any]:
    """Translate `settings` and `seed` to the parameters that `xgboost.train` and `xgboost.spark` share."""
    return settings.model_dump(exclude={"trees", "early_stopping"}) | {
        "tree_method": "hist",
        "random_state": seed,
        # Boosters that are trained in turn share one random generator, and must not affect each other's draws.
        "seed_per_iteration": True,
    }


class XGBoostLearner(EarlyStoppingLearner):
    """Adds one tree in each step, on a single thread."""

    step_setting = "trees"

    def __init__(self, data: FitData, settings: XGBoostSettings, seed: int) -> None:
        self._training_matrix = _get_binned_matrix(data, settings.max_bin)
        self._held_out_matrix: xgboost.DMatrix | None = None
        parameters = build_booster_parameters(settings, seed) | {"objective": "binary:logistic", "nthread": 1}
        self._booster = xgboost.Booster(parameters, [self._training_matrix])

    @staticmethod
    def resolve_settings(settings: XGBoostSettings, data: FitData) -> XGBoostSettings:
        event_count, event_patient_count = int(data.labels.sum()), data.count_patients(1)
        # With many columns and few events, each tree is noisy, and smaller steps average over more of them.
        is_wide = len(data.columns) >= _MIN_WIDE_COLUMN_COUNT and event_count < _MAX_WIDE_EVENT_ROW_COUNT
        defaults = {
            "max_depth": _MIN_DEFAULT_DEPTH + bisect_right(_DEPTH_EVENT_COUNTS, event_patient_count),
            "learning_rate": 0.04 if is_wide and settings.early_stopping else 0.08,
            "min_child_weight": min(max(event_count / 100, 0.5), 5),
            "reg_lambda": min(max(event_count / 10, 1), 50),
            "colsample_bytree": round(min(max(20 / len(data.columns), 0.15), 0.8), 3),
        }
        return XGBoostSettings.model_validate(defaults | settings.model_dump(exclude_none=True))

    def advance_to(self, step: int) -> None:
        for iteration in range(self._booster.num_boosted_rounds(), step):
            self._booster.update(self._training_matrix, iteration)

    def predict_held_out(self, matrix: np.ndarray, step: int) -> np.ndarray:
        """Predict from a reused DMatrix, for which XGBoost caches predictions and evaluates only the new trees."""
        if self._held_out_matrix is None:
            self._held_out_matrix = xgboost.DMatrix(matrix, nthread=1)
        return self._booster.predict(self._held_out_matrix, output_margin=True, validate_features=False)

    def get_estimator(self, step: int) -> TreeModel:
        return TreeModel.from_booster(self._booster[:step])

    def finalize_estimator(self, step: int, data: FitData) -> TreeModel:
        model = self.get_estimator(step)
        leaves = LeafPatients(model)
        leaves.add_rows(data.matrix, data.patients, np.flatnonzero(data.is_labelled))
        return leaves.prune_model(model)


def _get_binned_matrix(data: FitData, bin_count: int) -> xgboost.QuantileDMatrix:
    """Return the binned matrix of `data` with its targets and weights. Equal rows are binned once in a task."""
    digest = sha256(np.ascontiguousarray(data.matrix).data)
    if data.weights is not None and len(data.labels) < _BINNING_ROW_COUNT:  # the bin edges then depend on the weights
        digest.update(data.weights.tobytes())
    key = digest.digest(), data.matrix.shape, bin_count, data.weights is None
    matrix = data.cache.get_or_build(key, partial(_build_quantile_matrix, data, bin_count))
    matrix.set_info(label=data.targets, weight=data.weights)
    return matrix


def _build_quantile_matrix(data: FitData, bin_count: int) -> xgboost.QuantileDMatrix:
    """Quantize `data` to a quarter of its size.

    XGBoost is slow to compute bin edges, so for a large matrix it computes them from precomputed quantiles.
    """
    quantize = partial(xgboost.QuantileDMatrix, max_bin=bin_count, nthread=1)
    reference = (
        quantize(_compute_quantiles(data.matrix, 8 * bin_count)) if len(data.labels) >= _BINNING_ROW_COUNT else None
    )
    return quantize(data.matrix, data.targets, weight=data.weights, ref=reference)


def _compute_quantiles(matrix: np.ndarray, quantile_count: int) -> np.ndarray:
    """Return quantiles of a sample of each column's observed values, followed by the column's extremes.

    The extremes make the bins cover every value, and give a rare indicator its own bin.
    """
    sorted_sample = np.sort(matrix[:: 1 + len(matrix) // _BINNING_ROW_COUNT], axis=0)
    last_indices = (np.count_nonzero(~np.isnan(sorted_sample), axis=0) - 1).clip(0)
    ranks = np.outer(np.linspace(0, 1, quantile_count), last_indices).round().astype(np.intp)
    return np.vstack([np.take_along_axis(sorted_sample, ranks, 0), np.fmin.reduce(matrix), np.fmax.reduce(matrix)])
