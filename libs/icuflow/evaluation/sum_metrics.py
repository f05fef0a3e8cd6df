"""Metrics that are functions of a few sums over the rows: the Brier score, calibration and the confusion metrics."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from scipy.special import logit

from icuflow.compiled import compile_kernel
from icuflow.evaluation.bootstrap import BootstrapStatistic, MetricValues, ResampleCounts
from icuflow.evaluation.cell_matrix import CellMatrix, LabelledSamples
from icuflow.evaluation.inputs import BoolArray, FloatArray, IntArray

_COMPLEX_STEP = 1e-30
_MIN_PROBABILITY = 1e-6


class SumMetrics(BootstrapStatistic):
    """Metrics that `formula` computes from the sum of each of `terms`. They must be invariant to scaling all sums.

    A term has an entry for each of `samples`, or for each of their patients if it is given with `samples` None.
    """

    def __init__(
        self,
        samples: LabelledSamples | None,
        terms: Iterable[FloatArray | BoolArray],
        formula: Callable[..., MetricValues],
    ) -> None:
        self.patient_sums = np.array(list(terms if samples is None else map(samples.sum_by_patient, terms)), float)
        self.cell_matrix = CellMatrix.from_dense(self.patient_sums)
        self.formula = formula

    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        return self.formula(*self.cell_matrix.sum_cells(counts))

    def compute_standard_errors(self, counts: ResampleCounts) -> MetricValues:
        """Apply the delta method over patients, differentiating `formula` by the complex-step method."""
        sums = self.cell_matrix.sum_cells(counts)
        products = self._product_matrix.sum_cells(counts).reshape(len(sums), len(sums), -1)
        perturbed_metrics = self.formula(*(sums[:, None] + 1j * _COMPLEX_STEP * np.eye(len(sums))[:, :, None]))
        slopes = {name: value.imag / _COMPLEX_STEP for name, value in perturbed_metrics.items()}
        return {name: np.sqrt(np.einsum("ir,ijr,jr->r", slope, products, slope)) for name, slope in slopes.items()}

    @cached_property
    def _product_matrix(self) -> CellMatrix:
        products = self.patient_sums[:, None] * self.patient_sums
        return CellMatrix.from_dense(products.reshape(-1, products.shape[-1]))


def to_log_odds(risk: FloatArray) -> FloatArray:
    """Return the log-odds of `risk`, which is clipped so that the result is finite."""
    values = risk.astype(np.float64)
    return logit(np.clip(values, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY, out=values), out=values)


def build_brier_metric(risk: FloatArray, samples: LabelledSamples) -> SumMetrics:
    """Return the statistic of the weighted Brier score of `risk` over `samples`."""
    errors = np.subtract(risk, samples.label, dtype=np.float64)
    errors *= errors
    errors *= samples.weight
    terms = [errors, samples.weight]
    return SumMetrics(samples, terms, lambda squared_error, weight: {"brier": squared_error / weight})


def build_prevalence_metrics(samples: LabelledSamples) -> SumMetrics:
    """Return the statistic of the weighted event rate of `samples`, and of the Brier score of always predicting it."""

    def compute_metrics(event_weight: FloatArray, weight: FloatArray) -> MetricValues:
        prevalence = event_weight / weight
        return {"prevalence": prevalence, "brier_null": prevalence * (1 - prevalence)}

    return SumMetrics(samples, [samples.weight * samples.label, samples.weight], compute_metrics)


def build_threshold_metrics(is_flagged: BoolArray, samples: LabelledSamples) -> SumMetrics:
    """Return the statistic of the confusion metrics of the predictions `is_flagged` over `samples`."""
    label = samples.label
    cells = (is_flagged & label, is_flagged & ~label, ~is_flagged & label, ~is_flagged & ~label)
    return SumMetrics(samples, (samples.weight * cell for cell in cells), compute_confusion_metrics)


def compute_confusion_metrics(tp: FloatArray, fp: FloatArray, fn: FloatArray, tn: FloatArray) -> MetricValues:
    """Return the metrics of the confusion matrix with true and false positives `tp`, `fp` and negatives `tn`, `fn`."""
    return {
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "ppv": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "accuracy": (tp + tn) / (tp + fp + fn + tn),
        "lr_positive": tp * (fp + tn) / (fp * (tp + fn)),
        "lr_negative": fn * (fp + tn) / (tn * (tp + fn)),
        "diagnostic_odds_ratio": tp * tn / (fp * fn),
    }


def build_calibration_intercept(risk: FloatArray, samples: LabelledSamples) -> SumMetrics:
    """Return the statistic of the intercept of a logistic fit to `samples`, with the log-odds of `risk` as offset.

    Each resample takes one Newton step from the fit to the original sample.
    """
    (intercept, _), sums = fit_logistic(to_log_odds(risk), samples, coefficient_count=1)
    return SumMetrics(None, sums[[0, 2]], lambda sum_r, sum_v: {"calibration_intercept": intercept + sum_r / sum_v})


def build_calibration_slope(risk: FloatArray, samples: LabelledSamples) -> SumMetrics:
    """Return the statistic of the slope of a logistic fit to `samples` on the log-odds of `risk`.

    Each resample takes one Newton step from the fit to the original sample.
    """
    (_, slope_delta), patient_sums = fit_logistic(to_log_odds(risk), samples, coefficient_count=2)

    def compute_slope(*sums: FloatArray) -> MetricValues:
        sum_r, sum_rx, sum_v, sum_vx, sum_vxx = sums
        newton_step = (sum_v * sum_rx - sum_vx * sum_r) / (sum_v * sum_vxx - sum_vx * sum_vx)
        return {"calibration_slope": 1 + slope_delta + newton_step}

    return SumMetrics(None, patient_sums, compute_slope)


def fit_logistic(x: FloatArray, samples: LabelledSamples, coefficient_count: int) -> tuple[FloatArray, FloatArray]:
    """Fit a logistic regression with the offset `x` by Newton's method: an intercept, and with 2 a slope on `x` too.

    Returns both coefficients, which are NaN if there is no finite fit, and `_sum_logistic_terms` at the fit.
    """
    coefficients, previous_step = np.zeros(2), np.zeros(coefficient_count)
    max_step_size, fitted = 4.0, slice(coefficient_count)
    for _ in range(60):
        sums = _sum_logistic_terms(
            x, samples.label, samples.weight, samples.patient, samples.patient_count, *coefficients
        ).T
        totals = sums.sum(axis=1)
        information = np.array([totals[2:4], totals[3:5]])[fitted, fitted]
        if np.linalg.matrix_rank(information, rtol=1e-11) < coefficient_count:
            break
        step = np.linalg.solve(information, totals[fitted])
        step_size = np.abs(step).max()
        if step_size < 1e-7:
            return coefficients, sums
        if step @ previous_step < 0:  # Far from the optimum, full steps overshoot and oscillate.
            max_step_size /= 2
        previous_step = step * min(1, max_step_size / step_size)
        coefficients[fitted] += previous_step
    return np.full(2, np.nan), sums


@compile_kernel
def _sum_logistic_terms(
    x: FloatArray,
    label: BoolArray,
    weight: FloatArray,
    patient: IntArray,
    patient_count: int,
    intercept: float,
    slope_delta: float,
) -> FloatArray:
    """Return each patient's sums of r, r·x, v, v·x and v·x², where r is the weighted residual and v its variance."""
    sums = np.zeros((patient_count, 5))
    for row in range(x.size):
        risk = 1 / (1 + np.exp(-(x[row] + intercept + slope_delta * x[row])))
        residual, variance = weight[row] * (label[row] - risk), weight[row] * risk * (1 - risk)
        sums[patient[row], 0] += residual
        sums[patient[row], 1] += residual * x[row]
        sums[patient[row], 2] += variance
        sums[patient[row], 3] += variance * x[row]
        sums[patient[row], 4] += variance * x[row] * x[row]
    return sums
