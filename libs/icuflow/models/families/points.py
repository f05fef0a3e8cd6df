"""A bedside score, derived by screening, threshold indicators, a LASSO, and rounding to integer points."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import yaml
from scipy.special import expit

from icuflow.errors import IcuflowError
from icuflow.features.specs import FeatureSpec
from icuflow.models.data import FitData
from icuflow.models.families.bedside_card import format_bedside_card
from icuflow.models.families.interface import Estimator
from icuflow.models.families.linear import LinearModel, PenalizedLearner, fit_linear_model
from icuflow.models.families.screening import CandidateVariable, select_candidates
from icuflow.severity.rules import ScoreRule, compute_band_points
from icuflow.severity.score import Score
from icuflow.study.families import PenaltySettings, PointsSettings

_SCORE_FILE = "score.yaml"
_COLUMNS_FILE = "score_columns.json"
_CARD_FILE = "card.txt"


@dataclass(frozen=True)
class PointsModel(Estimator):
    """A severity score whose items are evaluated on feature columns."""

    score: Score
    column_indices: tuple[int, ...]
    """The index of the column that each item of the score reads."""

    def compute_points(self, matrix: np.ndarray) -> np.ndarray:
        return self._compute_item_points(matrix).sum(axis=1)

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        assert self.score.risk is not None
        return self.score.risk.intercept + self.score.risk.slope * self.compute_points(matrix)

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Return the terms of the sum, which are the SHAP values relative to a patient with no points."""
        assert self.score.risk is not None
        values = np.zeros((len(matrix), matrix.shape[1] + 1))
        values[:, list(self.column_indices)] = self.score.risk.slope * self._compute_item_points(matrix)
        values[:, -1] = self.score.risk.intercept
        return values

    def format_card(self) -> str:
        return format_bedside_card(self.score)

    def _compute_item_points(self, matrix: np.ndarray) -> np.ndarray:
        points = np.zeros((len(matrix), len(self.column_indices)))
        for index, item in enumerate(self.score.items.values()):
            points[:, index] = _compute_rule_points(item.rules[0], matrix[:, self.column_indices[index]])
        return points

    def to_files(self) -> dict[str, bytes]:
        texts = {_SCORE_FILE: self.score.to_yaml(), _COLUMNS_FILE: json.dumps(self.column_indices)}
        texts[_CARD_FILE] = self.format_card()
        return {name: text.encode() for name, text in texts.items()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        try:
            score = Score.parse(yaml.safe_load(files[_SCORE_FILE]), _SCORE_FILE)
        except (IcuflowError, yaml.YAMLError) as error:
            raise ValueError(f"{_SCORE_FILE} is invalid") from error
        if score.risk is None:
            raise ValueError(f"{_SCORE_FILE} lacks the key 'risk'")
        return cls(score, tuple(json.loads(files[_COLUMNS_FILE])))


class PointsLearner(PenalizedLearner):
    """A non-negative LASSO whose penalty is selected by the loss of the rounded score, which is the deployed model."""

    penalties = tuple(np.logspace(-1, -3.5, 16).tolist())

    def __init__(self, data: FitData, settings: PointsSettings, seed: int) -> None:
        self._columns, self._scale = data.columns, settings.points_per_log_odds
        self._variables = select_candidates(data, settings, seed)
        self._indicators = np.hstack([variable.compute_indicators(data.matrix) for variable in self._variables])
        self._deviations = self._indicators.std(axis=0)
        standardized_matrix = (self._indicators - self._indicators.mean(axis=0)) / self._deviations  # as glmnet does
        self._data = replace(data, matrix=standardized_matrix.astype(np.float32))
        self._linear_models: dict[float, LinearModel] = {}

    @classmethod
    def get_early_stopping_rounds(cls, settings: PenaltySettings) -> int:
        """Allow more rounds than other penalized learners do, because rounding makes the loss noisy along the path."""
        return 4

    def advance_to(self, step: float) -> None:
        previous_model = next(reversed(self._linear_models.values()), None)
        self._linear_models[step] = fit_linear_model(self._data, step, 0, previous_model, only_positive=True)

    def get_estimator(self, step: float) -> PointsModel:
        points = np.round(self._scale * self._linear_models[step].slopes / self._deviations)
        boundaries = np.cumsum([len(variable.cuts) for variable in self._variables])[:-1]
        items, column_indices = {}, []
        for variable, increments in zip(self._variables, np.split(points, boundaries), strict=True):
            if increments.any():
                column = self._columns[variable.column_index]
                items[column.name] = _build_rule(column, variable, increments)
                column_indices.append(variable.column_index)
        risk = {"intercept": self._fit_intercept(self._indicators @ points / self._scale), "slope": 1 / self._scale}
        score = Score.parse({"name": "derived", "items": items, "risk": risk}, "The derived score")
        return PointsModel(score, tuple(column_indices))

    def _fit_intercept(self, log_odds: np.ndarray) -> float:
        """Return the intercept for which the mean risk equals the event rate, since rounding shifts that mean."""
        from scipy.optimize import brentq

        def compute_mean_error(intercept: float) -> float:
            return np.average(expit(intercept + log_odds) - self._data.labels, weights=self._data.weights)

        return round(brentq(compute_mean_error, -50 - log_odds.max(), 50), 2)


def _compute_rule_points(rule: ScoreRule, values: np.ndarray) -> np.ndarray:
    """Apply `rule` to a feature column. Sex is categorical in a point table, but 1 for male in `values`."""
    if rule.categories:
        return rule.categories.get("M", 0) * (values == 1) + rule.categories.get("F", 0) * (values == 0)
    return compute_band_points(rule.bands, values)


def _build_rule(column: FeatureSpec, variable: CandidateVariable, increments: np.ndarray) -> dict[str, Any]:
    comparison = "at_least" if variable.high_is_worse else "at_most"
    thresholds = zip(variable.cuts, increments, np.cumsum(increments), strict=True)
    bands = [{comparison: cut, "points": total} for cut, increment, total in thresholds if increment][::-1]
    if column.name == "sex":
        return {"attribute": "sex", "categories": {"M" if variable.high_is_worse else "F": bands[0]["points"]}}
    if column.statistic is None:
        return {"attribute": column.name, "bands": bands}
    return {"concept": column.concept, "statistic": column.statistic, "window": column.window, "bands": bands}
