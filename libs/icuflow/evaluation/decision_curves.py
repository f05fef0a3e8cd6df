"""Decision curves: the net benefit of a risk, or of a score that has no probability, by risk threshold."""

import numpy as np
from scipy.special import logit

from icuflow.evaluation.cell_matrix import LabelledSamples, iter_blocks
from icuflow.evaluation.curves import ThresholdCurves
from icuflow.evaluation.inputs import FloatArray
from icuflow.evaluation.sum_metrics import fit_logistic

_CURVE_NAMES = ("net_benefit", "net_benefit_all")
_POINT_COUNT = 40
_RARE_EVENT_LIMITS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2])
_SCORE_BIN_COUNT = 4096


def build_decision_curves(
    score: FloatArray, risk: FloatArray | None, samples: LabelledSamples
) -> ThresholdCurves | None:
    """Return the decision curves of `risk` over `samples`.

    If `risk` is None, a logistic regression on `samples` converts `score` to a risk. The result is None if that risk
    does not increase with `score`.
    """
    thresholds = choose_decision_thresholds(float(np.average(samples.label, weights=samples.weight)))
    if risk is not None:
        return ThresholdCurves(risk, samples, thresholds, _CURVE_NAMES)
    intercept, slope = _fit_score(score, samples)
    if not slope > 0:
        return None
    return ThresholdCurves(score, samples, thresholds, _CURVE_NAMES, (logit(thresholds) - intercept) / slope)


def choose_decision_thresholds(event_rate: float) -> FloatArray:
    """Return evenly spaced risk thresholds up to several times `event_rate`, above which few samples are flagged."""
    if (limits := _RARE_EVENT_LIMITS[10 * event_rate <= _RARE_EVENT_LIMITS]).size:
        max_threshold = limits[0]
    else:
        max_threshold = np.clip(np.ceil(event_rate * 50) / 10, 0.2, 0.9)
    return (np.arange(1, _POINT_COUNT + 1) * max_threshold / _POINT_COUNT).round(6)


def _fit_score(score: FloatArray, samples: LabelledSamples) -> tuple[float, float]:
    """Return the intercept and slope of the logistic regression of the labels of `samples` on `score`, or NaN.

    The fit is on narrow bins of `score`, so that it needs no array with an entry for each sample.
    """
    low, width = float(score.min()), float(np.ptp(score))
    if not 0 < width < np.inf:
        return np.nan, np.nan
    totals = np.zeros(2 * _SCORE_BIN_COUNT)
    for block in iter_blocks(score.size):
        bin_indices = np.rint((score[block] - low) / width * (_SCORE_BIN_COUNT - 1)).astype(np.intp)
        totals += np.bincount(2 * bin_indices + samples.label[block], samples.weight[block], totals.size)
    cells = np.flatnonzero(totals)
    bins = LabelledSamples.from_arrays(cells % 2, np.zeros(cells.size, np.int32), totals[cells])
    (intercept, slope_delta), _ = fit_logistic(cells // 2 / (_SCORE_BIN_COUNT - 1), bins, coefficient_count=2)
    slope = (1 + slope_delta) / width
    return intercept - slope * low, slope
