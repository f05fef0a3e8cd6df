"""Calibration of log-odds to a risk. It is bounded, and strictly increasing so that it preserves the ranking."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from icuflow.models.data import CalibrationData

MIN_RISK = 1e-6

_MIN_SLOPE = 0.05
_PRIOR_EVENT_COUNT = 2
# The distance from 1, in standard errors, within which `auto` keeps the slope. A model's slope usually falls in a new
# site, so making its risks more extreme needs more evidence than making them less so.
_MIN_SHARPENING_Z_SCORE = 3
_MIN_SOFTENING_Z_SCORE = 1


@dataclass(frozen=True)
class Calibrator:
    """A piecewise linear function of log-odds, by default the identity. The field names are keys of calibrator.json."""

    before: tuple[float, ...] = (0.0,)
    """The uncalibrated log-odds of each knot, in ascending order."""
    after: tuple[float, ...] = (0.0,)
    """The calibrated log-odds of each knot."""
    slope: float = 1.0
    """The slope outside the range of the knots."""

    def compute_risk(self, log_odds: np.ndarray) -> np.ndarray:
        """Return the calibrated risk for each of the `log_odds`, between MIN_RISK and 1 - MIN_RISK."""
        excess = log_odds - np.clip(log_odds, self.before[0], self.before[-1])
        calibrated_log_odds = np.interp(log_odds, self.before, self.after) + self.slope * excess
        return MIN_RISK + (1 - 2 * MIN_RISK) * expit(calibrated_log_odds)


def fit_calibrator(method: str, log_odds: np.ndarray, data: CalibrationData) -> Calibrator:
    """Fit and return a calibrator.

    Args:
        method: `auto`, `isotonic`, `logistic` or `none`.
        log_odds: The model's output for each row of `data`.
        data: Held-out rows. Their weights only undo subsampling, so the risks match the true event rate.
    """
    if method == "none":
        return Calibrator()
    weights = np.ones(len(log_odds)) if data.weights is None else data.weights.astype(np.float64)
    logistic = _fit_logistic(log_odds, data.labels, weights)
    if method == "auto":
        slope = _shrink_slope(logistic.slope, _estimate_slope_variance(log_odds, data, weights, logistic))
        return _fit_logistic(log_odds, data.labels, weights, (slope, slope))
    return logistic if method == "logistic" else _fit_isotonic(log_odds, data, weights, logistic)


def _fit_logistic(
    log_odds: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    slope_bounds: tuple[float, float | None] = (_MIN_SLOPE, None),
) -> Calibrator:
    """Apply Platt scaling, whose smoothed targets keep the slope finite when the classes are separable."""
    from scipy.optimize import minimize

    positive_weight, negative_weight = weights @ labels, weights @ (1 - labels)
    targets = np.where(labels == 1, (positive_weight + 1) / (positive_weight + 2), 1 / (negative_weight + 2))
    weights = weights / weights.sum()
    center = float(weights @ log_odds)
    centered = log_odds - center

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = parameters[0] + parameters[1] * centered
        errors = weights * (expit(logits) - targets)
        return weights @ (np.logaddexp(0, logits) - targets * logits), np.array([errors.sum(), errors @ centered])

    initial_parameters, bounds = [logit(weights @ targets), 1], [(None, None), slope_bounds]
    intercept, slope = minimize(compute_loss, initial_parameters, jac=True, bounds=bounds, tol=1e-12).x
    return Calibrator((center,), (float(intercept),), float(slope))


def _estimate_slope_variance(
    log_odds: np.ndarray, data: CalibrationData, weights: np.ndarray, logistic: Calibrator
) -> float:
    """Return the sandwich variance of the slope of `logistic`, clustered by patient; inf for constant `log_odds`."""
    risks = logistic.compute_risk(log_odds)
    curvatures = weights * risks * (1 - risks)
    centered = log_odds - np.average(log_odds, weights=curvatures)
    if not np.ptp(log_odds) or not (information := curvatures @ np.square(centered)):
        return np.inf
    patient_indices = np.unique(data.patients, return_inverse=True)[1]
    scores = np.bincount(patient_indices, weights * (data.labels - risks) * centered)
    return float(np.square(scores / information).sum())


def _shrink_slope(slope: float, variance: float) -> float:
    """Shrink `slope` toward 1 by the non-negative garrote, which barely changes a slope that is clearly not 1."""
    min_squared_distance = variance * (_MIN_SHARPENING_Z_SCORE if slope > 1 else _MIN_SOFTENING_Z_SCORE) ** 2
    distance = slope - 1
    return 1.0 if distance**2 <= min_squared_distance else slope - min_squared_distance / distance


def _fit_isotonic(log_odds: np.ndarray, data: CalibrationData, weights: np.ndarray, logistic: Calibrator) -> Calibrator:
    """Fit centered isotonic regression with one knot for each step, shrunk toward `logistic` by a weak prior."""
    values, inverse = np.unique(log_odds, return_inverse=True)
    counts = np.bincount(inverse, weights)
    centers, rates, counts = _merge_violators(values, np.bincount(inverse, weights * data.labels) / counts, counts)

    # The rows of one patient are not independent, so the prior is measured in patients.
    rows_per_event = weights @ data.labels / len(np.unique(data.patients[data.labels == 1]))
    expected = logistic.compute_risk(centers)
    prior = _PRIOR_EVENT_COUNT * rows_per_event / (expected * (1 - expected))
    centers, rates, _ = _merge_violators(centers, (counts * rates + prior * expected) / (counts + prior), counts)
    return Calibrator(tuple(centers.tolist()), tuple(logit(rates).tolist()), logistic.slope)


def _merge_violators(values: np.ndarray, rates: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pool adjacent violators until `rates` increases strictly. Return each pool's mean value, rate and count."""
    from scipy.optimize import isotonic_regression

    pooled_rates, pool_indices = np.unique(isotonic_regression(rates, weights=counts).x, return_inverse=True)
    pooled_counts = np.bincount(pool_indices, counts)
    return np.bincount(pool_indices, counts * values) / pooled_counts, pooled_rates, pooled_counts
