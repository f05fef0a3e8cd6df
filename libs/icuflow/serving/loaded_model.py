"""The model that `icuflow.load_model` returns. Its parts all take the same matrix, and compose without conversions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xgboost
from scipy.special import expit, logit

from icuflow.arguments import validate_arguments
from icuflow.errors import IcuflowError
from icuflow.models.calibration import Calibrator
from icuflow.models.families.trees import embed_preprocessor
from icuflow.serving.package import PackagedModel
from icuflow.study.families import convert_to_log_odds, convert_to_probabilities, get_family


class ProbabilityCalibrator:
    """Maps uncalibrated probabilities, such as the output of `booster.predict`, to calibrated risks."""

    def __init__(self, calibrator: Calibrator, to_log_odds: Callable[[np.ndarray], np.ndarray]) -> None:
        self._calibrator, self._to_log_odds = calibrator, to_log_odds

    def __repr__(self) -> str:
        return "ProbabilityCalibrator(predict: uncalibrated probability -> calibrated risk)"

    @validate_arguments
    def predict(self, probabilities: Any) -> np.ndarray:
        """Return the calibrated risk of each of `probabilities`. Raises IcuflowError unless they are in [0, 1]."""
        values = _convert_numbers("probabilities", probabilities, np.float64)
        # A float32 sum of a forest's leaves can exceed its bounds by a rounding error.
        if not np.all((values >= -1e-5) & (values <= 1 + 1e-5)):
            raise IcuflowError(
                "probabilities must be between 0 and 1. Convert log-odds, such as a booster's margins, with "
                "scipy.special.expit."
            )
        return self._calibrator.compute_risk(self._to_log_odds(values.clip(0, 1)))

    __call__ = predict


class NamedBooster(xgboost.Booster):
    """A booster with feature names that also accepts a DMatrix without names, which XGBoost would reject."""

    def predict(self, data: xgboost.DMatrix, *args: Any, **kwargs: Any) -> np.ndarray:
        if isinstance(data, xgboost.DMatrix) and data.feature_names is None and data.num_col() == self.num_features():
            kwargs["validate_features"] = False
        return super().predict(data, *args, **kwargs)


class LoadedModel:
    """A final model or a fold's model.

    A `matrix` is an array with the columns of `feature_names` in that order and NaN for a missing value, or a pandas,
    Polars or Arrow table that has those columns in any order.
    """

    def __init__(self, package: PackagedModel) -> None:
        self._model, self._group, self._metadata = package.model, package.group, package.manifest.about

    def __repr__(self) -> str:
        fields = self._metadata.model_dump(include={"study", "family", "lookahead", "held_out"}, exclude_none=True)
        return f"LoadedModel({', '.join(f'{name}={value!r}' for name, value in fields.items())})"

    @property
    def feature_names(self) -> list[str]:
        """The columns of a matrix, including those that the fitted model ignores."""
        return list(self._model.columns)

    @property
    def threshold(self) -> float:
        """The calibrated risk from which an alert is raised."""
        return self._model.threshold

    @property
    def held_out(self) -> str | None:
        """The fold that the model was trained without, or None for a final model."""
        return self._metadata.held_out

    @property
    def monotone_lookaheads(self) -> list[str]:
        """The lookaheads over which `predict_risk` projects the calibrated risks, shortest first, its own included."""
        return list(self._group.models)

    @cached_property
    def booster(self) -> xgboost.Booster | None:
        """The trees, whose columns are `feature_names`; None if the model is not a sum of trees.

        Raises IcuflowError for a model with `impute: knn`, because trees cannot express that step.
        """
        model = self._model
        if (booster := model.estimator.get_booster()) is None:
            return None
        if model.preprocessor.donors is not None:
            raise IcuflowError(
                "booster: this model imputes with `impute: knn`, so its trees alone would give wrong risks for missing "
                "values. Use predict_uncalibrated or compute_shap_values."
            )
        content = embed_preprocessor(booster, model.preprocessor, len(model.columns)).booster.save_raw("ubj")
        named_booster = NamedBooster(model_file=content)
        if not any(re.search(r"[\[\]<]", name) for name in model.columns):  # XGBoost rejects these characters
            named_booster.feature_names = self.feature_names
        return named_booster

    @property
    def calibrator(self) -> ProbabilityCalibrator:
        """The function from the output of `booster.predict` or `predict_uncalibrated` to the risk before projection."""
        to_log_odds = convert_to_log_odds if self._model.outputs_probabilities else logit
        return ProbabilityCalibrator(self._model.calibrator, to_log_odds)

    @validate_arguments
    def predict_risk(self, matrix: Any) -> np.ndarray:
        """Return the calibrated risk for each row of `matrix`. Raises IcuflowError if it lacks a feature.

        Like the risks of `score`, it is projected so that it never decreases over `monotone_lookaheads`.
        """
        return self._group.predict_risk(_convert_matrix(matrix, self._model.columns))

    @validate_arguments
    def predict_unprojected(self, matrix: Any) -> np.ndarray:
        """Return the calibrated risk of this lookahead's estimator alone for each row of `matrix`."""
        return self._model.predict_risk(_convert_matrix(matrix, self._model.columns))

    @validate_arguments
    def predict_uncalibrated(self, matrix: Any) -> np.ndarray:
        """Return the probability before calibration for each row of `matrix`."""
        model = self._model
        log_odds = get_family(model.family).to_log_odds(model.predict_raw(_convert_matrix(matrix, model.columns)))
        return convert_to_probabilities(log_odds) if model.outputs_probabilities else expit(log_odds)


def _convert_matrix(matrix: Any, names: Sequence[str]) -> np.ndarray:
    """Return `matrix` as a float32 array. The columns of a table are selected by `names`."""
    if hasattr(type(matrix), "toPandas"):
        raise IcuflowError("matrix: got a Spark DataFrame. Pass its toPandas(), or use icuflow.score for a whole lake.")
    if isinstance(matrix, pl.DataFrame | pa.Table | pa.RecordBatch):
        matrix = matrix.to_pandas()
    if isinstance(matrix, pd.DataFrame) and not isinstance(matrix.columns, pd.RangeIndex):
        if missing_names := [name for name in names if name not in matrix.columns]:
            raise IcuflowError(
                f"matrix lacks {len(missing_names)} of the model's feature_names: {', '.join(missing_names[:10])}."
            )
        matrix = matrix[list(names)]
    values = _convert_numbers("matrix", matrix, np.float32)
    if values.ndim != 2:
        raise IcuflowError(f"matrix must have two dimensions, rows and features; got {values.ndim}.")
    if np.isinf(values).any():
        raise IcuflowError("matrix has an infinite value. Use NaN for a missing value.")
    return values


def _convert_numbers(name: str, values: Any, dtype: type) -> np.ndarray:
    try:
        if isinstance(values, pd.DataFrame | pd.Series):
            return values.to_numpy(dtype, na_value=np.nan)
        return np.asarray(values, dtype)
    except (TypeError, ValueError):  # NumPy's message would quote the value
        raise IcuflowError(f"{name} must hold only numbers; got {type(values).__name__} with other content.") from None
