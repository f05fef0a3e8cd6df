"""Penalized logistic regression: L2, LASSO and elastic net.

scikit-learn's only elastic-net solver, SAGA, is slow and lacks the non-negativity constraint of a points score.
This module therefore minimizes glmnet's objective with SciPy's L-BFGS-B.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from icuflow.models.data import FitData
from icuflow.models.families.interface import Estimator, Learner
from icuflow.models.serialization import pack_arrays, unpack_arrays
from icuflow.study.families import PenaltySettings

_LINEAR_FILE = "linear.npz"


@dataclass(frozen=True)
class LinearModel(Estimator):
    """Log-odds as a linear function of standardized columns. The field names are the keys of linear.npz."""

    slopes: np.ndarray
    intercept: float

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        # Unlike BLAS, einsum gives a row the same sum at any index in a batch.
        return np.einsum("ij,j->i", np.ascontiguousarray(matrix), self.slopes) + self.intercept

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Return the terms of the sum. The columns are centered, so these are SHAP values relative to the mean."""
        return np.column_stack([matrix * self.slopes, np.full(len(matrix), self.intercept)])

    def get_coefficients(self) -> np.ndarray:
        return self.slopes

    def to_files(self) -> dict[str, bytes]:
        return {_LINEAR_FILE: pack_arrays(**vars(self))}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        arrays = unpack_arrays(files[_LINEAR_FILE])
        return cls(arrays["slopes"], float(arrays["intercept"]))


def fit_linear_model(
    data: FitData, l1: float, l2: float, initial_model: LinearModel | None = None, only_positive: bool = False
) -> LinearModel:
    """Return the model that minimizes the mean log loss on `data` + l1·|slopes|₁ + l2·|slopes|²/2.

    The optimizer starts from `initial_model`, if given, and `only_positive` constrains the slopes to be non-negative.
    With an L1 term, each slope is the difference of two non-negative parameters, which yields exact zeros.
    """
    from scipy.optimize import Bounds, minimize

    matrix, targets = data.matrix, data.targets
    weights = np.full(len(targets), 1 / len(targets)) if data.weights is None else data.weights / data.weights.sum()
    signs = np.array([1.0, -1.0] if l1 and not only_positive else [1.0])
    lower_bound = 0 if l1 or only_positive else -np.inf

    def to_model(parameters: np.ndarray) -> LinearModel:
        return LinearModel(signs @ parameters[1:].reshape(len(signs), matrix.shape[1]), float(parameters[0]))

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = to_model(parameters).slopes
        log_odds = (matrix @ slopes.astype(np.float32)).astype(np.float64) + parameters[0]
        errors = weights * (expit(log_odds) - targets)
        gradient = errors.astype(np.float32) @ matrix + l2 * slopes
        loss = weights @ (np.logaddexp(0, log_odds) - targets * log_odds)
        penalty = l1 * parameters[1:].sum() + l2 / 2 * slopes @ slopes
        return loss + penalty, np.append(errors.sum(), np.outer(signs, gradient) + l1)

    initial_model = initial_model or LinearModel(np.zeros(matrix.shape[1]), float(logit(weights @ targets)))
    parameters = np.append(initial_model.intercept, np.maximum(np.outer(signs, initial_model.slopes), lower_bound))
    bounds = Bounds(np.append(-np.inf, np.full(len(parameters) - 1, lower_bound)), np.inf)
    options = {"ftol": 1e-10, "gtol": 1e-5, "maxiter": 1000}
    result = minimize(compute_objective, parameters, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return to_model(result.x)


class PenalizedLearner(Learner):
    """Follows a regularization path from strong penalties to weak ones, warm-starting each fit from the previous."""

    step_setting = "penalty"
    descending = True
    penalties: ClassVar[Sequence[float]] = tuple(np.logspace(-0.5, -5, 19).tolist())

    @classmethod
    def list_steps(cls, settings: PenaltySettings) -> Sequence[float]:
        return cls.penalties if settings.penalty is None else [settings.penalty]

    @classmethod
    def get_early_stopping_rounds(cls, settings: PenaltySettings) -> int:
        return 2


class ElasticNetLearner(PenalizedLearner):
    """Mixes the L1 and L2 penalties by `l1_ratio`."""

    fixed_l1_ratio: ClassVar[float | None] = None
    """Overrides the setting `l1_ratio` in the subclasses whose settings lack it."""

    def __init__(self, data: FitData, settings: Any, seed: int) -> None:
        self._data = data
        self._l1_ratio = settings.l1_ratio if self.fixed_l1_ratio is None else self.fixed_l1_ratio
        self._linear_models: dict[float, LinearModel] = {}

    def advance_to(self, step: float) -> None:
        l1, l2 = step * self._l1_ratio, step * (1 - self._l1_ratio)
        previous_model = next(reversed(self._linear_models.values()), None)
        self._linear_models[step] = fit_linear_model(self._data, l1, l2, previous_model)

    def get_estimator(self, step: float) -> Estimator:
        return self._linear_models[step]


class LassoLearner(ElasticNetLearner):
    """Applies only the L1 penalty."""

    fixed_l1_ratio = 1.0


class RidgeLearner(ElasticNetLearner):
    """Applies only the L2 penalty."""

    fixed_l1_ratio = 0.0
    penalties = tuple(np.logspace(1, -5, 19).tolist())
