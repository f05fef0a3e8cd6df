"""Random-effects meta-analysis of independent estimates, with a prediction interval for a new true effect."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtr, stdtrit

from icuflow.evaluation.inputs import FloatArray

_TAIL_PROBABILITY = 0.025
_TAU2_QUANTILE_COUNT = 400
_MAX_NEWTON_STEP_COUNT = 200


@dataclass(frozen=True)
class MetaAnalysis:
    """The mean and the spread of the true effects. All intervals have a level of 95%."""

    mean: float
    interval: tuple[float, float]
    """The confidence interval of `mean`, by Hartung and Knapp's method with a scale factor of at least 1."""
    prediction_interval: tuple[float, float]
    """The interval of a new true effect. It contains `interval`, which is conservative if tau2 is near 0."""
    tau2: float
    """The variance of the true effects, by Paule and Mandel's method."""
    i2: float
    """The fraction of the observed variance that is not sampling error, from Cochran's Q."""


def run_meta_analysis(effects: FloatArray, variances: FloatArray) -> MetaAnalysis:
    """Combine two or more `effects`, whose sampling `variances` must be positive."""
    degrees = effects.size - 1
    tau2 = _solve_tau2(effects, variances, np.array([degrees]))
    means, weights = _compute_weighted_means(effects, variances, tau2)
    # At the Paule-Mandel estimate, the Hartung-Knapp scale factor is 1, or less than 1 if tau2 is 0.
    mean, half_width = float(means[0]), float(stdtrit(degrees, 1 - _TAIL_PROBABILITY) / np.sqrt(weights.sum()))
    q = float(((effects - np.average(effects, weights=1 / variances)) ** 2 / variances).sum())
    low, high = _compute_prediction_interval(effects, variances)
    return MetaAnalysis(
        mean=mean,
        interval=(mean - half_width, mean + half_width),
        prediction_interval=(min(low, mean - half_width), max(high, mean + half_width)),
        tau2=float(tau2[0]),
        i2=1 - degrees / max(q, degrees),
    )


def _compute_prediction_interval(effects: FloatArray, variances: FloatArray) -> tuple[float, float]:
    """Return the central interval of a new effect's normal distribution, mixed over the uncertainty of tau2.

    An interval from the point estimate of tau2 undercovers, because few effects often give an estimate of 0. The
    generalized Q statistic at the true tau2 is chi-squared, so its quantiles give a confidence distribution of tau2.
    """
    from scipy.optimize import brentq

    probabilities = (np.arange(_TAU2_QUANTILE_COUNT) + 0.5) / _TAU2_QUANTILE_COUNT
    tau2 = _solve_tau2(effects, variances, chdtri(effects.size - 1, probabilities))
    means, weights = _compute_weighted_means(effects, variances, tau2)
    deviations = np.sqrt(tau2 + 1 / weights.sum(axis=1))
    bracket = (means - 3 * deviations).min(), (means + 3 * deviations).max()

    def find_quantile(probability: float) -> float:
        return float(brentq(lambda value: ndtr((value - means) / deviations).mean() - probability, *bracket))

    return find_quantile(_TAIL_PROBABILITY), find_quantile(1 - _TAIL_PROBABILITY)


def _compute_weighted_means(
    effects: FloatArray, variances: FloatArray, tau2: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the inverse-variance mean of `effects` for each value of `tau2`, and the weights as `tau2` × `effects`."""
    weights = 1 / (variances + tau2[:, None])
    return (weights * effects).sum(axis=1) / weights.sum(axis=1), weights


def _solve_tau2(effects: FloatArray, variances: FloatArray, q_targets: FloatArray) -> FloatArray:
    """Return the tau2 at which the generalized Q equals each of `q_targets`, or 0 if Q is smaller already there.

    Q is convex and decreasing in tau2, so Newton's method converges monotonically from a lower bound.
    """
    tau2 = np.maximum(effects.size * effects.var() / q_targets - variances.max(), 0)
    for _ in range(_MAX_NEWTON_STEP_COUNT):
        means, weights = _compute_weighted_means(effects, variances, tau2)
        terms = weights * (effects - means[:, None]) ** 2
        excess = terms.sum(axis=1) - q_targets
        if not (is_open := excess > 1e-9 * q_targets).any():
            break
        tau2[is_open] += excess[is_open] / (weights * terms).sum(axis=1)[is_open]
    return tau2
