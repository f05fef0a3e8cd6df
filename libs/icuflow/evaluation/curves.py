"""Curves evaluated on fixed grids, so that they have pointwise bands and reveal no individual patient's score."""

import numpy as np
from scipy.special import expit

from icuflow.compiled import compile_kernel
from icuflow.evaluation.bootstrap import BootstrapStatistic, MetricValues, ResampleCounts
from icuflow.evaluation.cell_matrix import LabelledSamples, assign_bins, sum_by_index
from icuflow.evaluation.inputs import FloatArray
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.evaluation.sum_metrics import compute_confusion_metrics, to_log_odds

_FALSE_POSITIVE_RATES = np.concatenate([[0, 0.0025, 0.005], np.arange(1, 20) / 100, np.arange(10, 51) / 50])
_RECALLS = np.arange(1, 51) / 50
_ROC_VERTEX_COUNT = 150
_CALIBRATION_BIN_COUNT = 80
_CALIBRATION_POINT_COUNT = 30


class CurveStatistic(BootstrapStatistic):
    """A statistic whose values are curves, as points × resamples."""

    grid: FloatArray

    def get_grid(self, curve_name: str) -> FloatArray:
        """Return the x coordinate of each point of the curve `curve_name`."""
        return self.grid


class RankingCurves(CurveStatistic):
    """The curves `roc` (sensitivity by false positive rate) and `precision_recall` (precision by sensitivity)."""

    def __init__(self, ranking: RankingMetrics, samples: LabelledSamples) -> None:
        # The ROC curve is reduced to about _ROC_VERTEX_COUNT vertices, evenly spaced along its length.
        negative, positive = ranking.cell_matrix.sum_by_label(np.ones((samples.patient_count, 1), np.uint8))
        step_lengths = (negative / negative.sum() + positive / positive.sum()).ravel()
        midpoints = (step_lengths.cumsum() - step_lengths / 2) / 2
        vertex_indices = np.minimum(midpoints * _ROC_VERTEX_COUNT, _ROC_VERTEX_COUNT - 1).astype(np.int32)
        # Bin 0 stays empty and represents the point (0, 0).
        self.cell_matrix = samples.build_cell_matrix((vertex_indices + 1)[ranking.step_indices], _ROC_VERTEX_COUNT + 1)

    def get_grid(self, curve_name: str) -> FloatArray:
        return _FALSE_POSITIVE_RATES if curve_name == "roc" else _RECALLS

    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        fp, tp = (totals.cumsum(axis=0) for totals in self.cell_matrix.sum_by_label(counts))
        grid_tp = _RECALLS[:, None] * tp[-1]
        return {
            "roc": _interpolate_curves(_FALSE_POSITIVE_RATES, fp / fp[-1], tp / tp[-1], True),
            "precision_recall": grid_tp / (grid_tp + _interpolate_curves(_RECALLS, tp / tp[-1], fp, False)),
        }


@compile_kernel
def _interpolate_curves(grid: FloatArray, x: FloatArray, y: FloatArray, use_max: bool) -> FloatArray:
    """Interpolate each column of `y` over `x` at `grid`. On a vertical segment, `use_max` selects the upper end."""
    result = np.empty((grid.size, x.shape[1]))
    for column in range(x.shape[1]):
        end = 1
        for point_index, grid_x in enumerate(grid):
            while end < len(x) - 1 and (x[end, column] < grid_x or (use_max and x[end, column] == grid_x)):
                end += 1
            width = x[end, column] - x[end - 1, column]
            fraction = (grid_x - x[end - 1, column]) / width if width != 0 else 1.0
            result[point_index, column] = y[end - 1, column] + fraction * (y[end, column] - y[end - 1, column])
    return result


class CalibrationCurve(CurveStatistic):
    """The curve `calibration`: the observed event rate by predicted risk.

    It is a local linear regression of the label on the risk, with a Gaussian kernel on the log-odds. Rare events
    concentrate the risks near 0, where the log-odds separate them, and a regression on the risk itself follows the
    diagonal of a perfect model without bias.
    """

    def __init__(self, risk: FloatArray, samples: LabelledSamples, trim_count: int) -> None:
        """Build the curve of `risk`. Its grid excludes `trim_count` patients at each end of the range of risks."""
        x = to_log_odds(risk)
        bin_indices = assign_bins(np.linspace(x.min(), x.max(), _CALIBRATION_BIN_COUNT + 1)[1:-1], x)
        self.cell_matrix = samples.build_cell_matrix(bin_indices, _CALIBRATION_BIN_COUNT)
        bin_weights = np.maximum(sum_by_index(bin_indices, samples.weight, _CALIBRATION_BIN_COUNT), 1e-300)
        # From here on `x` is overwritten in place, since a second array of its size would set the task's peak memory.
        high = _compute_trimmed_max(x, samples, trim_count)
        low = -_compute_trimmed_max(np.negative(x, out=x), samples, trim_count)
        x_sd = np.sqrt(np.square(np.subtract(x, x.mean(), out=x), out=x).mean())
        weighted_risks = np.multiply(samples.weight, risk, out=x)
        bin_risks = sum_by_index(bin_indices, weighted_risks, _CALIBRATION_BIN_COUNT) / bin_weights
        x_grid = np.linspace(low, high, _CALIBRATION_POINT_COUNT).round(2)
        bandwidth = max(1.5 * float(x_sd) * samples.minority_patient_count**-0.2, 0.05)
        self.grid = expit(x_grid)
        self.kernel_weights = np.exp(-0.5 * ((to_log_odds(bin_risks) - x_grid[:, None]) / bandwidth) ** 2)
        self.offsets = bin_risks - self.grid[:, None]

    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        negative, positive = self.cell_matrix.sum_by_label(counts)
        total = negative + positive
        sum_w, sum_x, sum_xx = ((self.kernel_weights * self.offsets**power) @ total for power in range(3))
        sum_y, sum_xy = ((self.kernel_weights * self.offsets**power) @ positive for power in range(2))
        sum_xx = sum_xx * (1 + 1e-9) + 1e-300  # If all the weight is at one risk, this makes the slope 0.
        return {"calibration": np.clip((sum_xx * sum_y - sum_x * sum_xy) / (sum_w * sum_xx - sum_x * sum_x), 0, 1)}


def _compute_trimmed_max(values: FloatArray, samples: LabelledSamples, trim_count: int) -> float:
    """Return the largest of `values` that `trim_count` patients reach, or half of the patients if that is fewer."""
    patient_maxima = np.full(samples.patient_count, values.min())
    np.maximum.at(patient_maxima, samples.patient, values)
    return float(np.sort(patient_maxima)[-min(trim_count, (samples.patient_count + 1) // 2)])


class ThresholdCurves(CurveStatistic):
    """Curves by risk threshold: `net_benefit`, `net_benefit_all`, the share `flagged` and the confusion metrics."""

    def __init__(
        self,
        score: FloatArray,
        samples: LabelledSamples,
        thresholds: FloatArray,
        curve_names: tuple[str, ...],
        cutoffs: FloatArray | None = None,
    ) -> None:
        """`score` is a risk, unless `cutoffs` gives the score that corresponds to each of the risk `thresholds`."""
        self.grid, self.curve_names = thresholds, curve_names
        bin_indices = assign_bins(thresholds if cutoffs is None else cutoffs, score, "right")
        self.cell_matrix = samples.build_cell_matrix(bin_indices, thresholds.size + 1)

    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        negative, positive = (totals.cumsum(axis=0) for totals in self.cell_matrix.sum_by_label(counts))
        tn, fn = negative[:-1], positive[:-1]
        fp, tp, total = negative[-1] - tn, positive[-1] - fn, negative[-1] + positive[-1]
        odds = (self.grid / (1 - self.grid))[:, None]
        values = compute_confusion_metrics(tp, fp, fn, tn) | {
            "net_benefit": (tp - fp * odds) / total,
            "net_benefit_all": (positive[-1] - negative[-1] * odds) / total,
            "flagged": (tp + fp) / total,
        }
        return {name: values[name] for name in self.curve_names}
