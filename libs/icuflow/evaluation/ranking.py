"""AUROC and AUPRC (average precision), with scikit-learn's treatment of weights and ties."""

import numpy as np

from icuflow.compiled import compile_kernel
from icuflow.evaluation.bootstrap import BootstrapStatistic, MetricValues, ResampleCounts
from icuflow.evaluation.cell_matrix import LabelledSamples, accumulate_cell, assign_bins
from icuflow.evaluation.inputs import BoolArray, FloatArray, IntArray

_EPSILON = 1e-100  # Turns 0/0 into 0 above a resample's highest score.


class RankingMetrics(BootstrapStatistic):
    """The metrics `auroc` and `auprc` of a score."""

    def __init__(self, score: FloatArray, samples: LabelledSamples) -> None:
        self.step_indices, step_count = assign_roc_steps(score, samples.label)
        self.cell_matrix = samples.build_cell_matrix(self.step_indices, step_count)

    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        auroc, auprc = _compute_areas(*self.cell_matrix.arrays, counts)
        return {"auroc": auroc, "auprc": auprc}

    def compute_standard_errors(self, counts: ResampleCounts) -> MetricValues:
        """Apply the delta method over patients. For AUROC, this is Obuchowski's clustered form of DeLong's estimate."""
        negative, positive = self.cell_matrix.sum_by_label(counts)
        errors = {}
        for name, compute_gradient in (("auroc", _compute_auroc_gradient), ("auprc", _compute_auprc_gradient)):
            gradient = np.stack(compute_gradient(negative, positive), axis=1).reshape(-1, counts.shape[1])
            influence = self.cell_matrix.matrix.T @ gradient
            errors[name] = np.sqrt((counts * influence**2).sum(axis=0))
        return errors


def assign_roc_steps(score: FloatArray, label: BoolArray) -> tuple[IntArray, int]:
    """Return the ROC step of each `score`, numbered from the highest down, and the number of steps.

    Each score of a sample with `label` 1 is a step, and so is each run of other scores. Only the former are sorted.
    """
    levels = np.append(np.unique(score[label]), np.nan).astype(np.float64 if score.dtype.kind != "f" else score.dtype)
    step_indices = assign_bins(levels[:-1], score)
    is_level = levels[step_indices] == score
    step_indices *= 2
    step_indices += is_level
    is_used = np.zeros(2 * levels.size, bool)
    is_used[step_indices] = True
    step_count = int(is_used.sum())
    return (step_count - is_used.cumsum()).astype(np.int32)[step_indices], step_count


@compile_kernel
def _compute_areas(
    offsets: IntArray, patient: IntArray, weight: FloatArray, counts: ResampleCounts
) -> tuple[FloatArray, FloatArray]:
    resample_count = counts.shape[1]
    # Totals of the current step.
    negative, positive = np.zeros(resample_count, weight.dtype), np.zeros(resample_count, weight.dtype)
    fp, tp = np.zeros(resample_count), np.zeros(resample_count)  # Totals of the current step and those above it.
    concordance_sum, precision_sum = np.zeros(resample_count), np.zeros(resample_count)
    for cell in range(0, offsets.size - 1, 2):
        accumulate_cell(cell, offsets, patient, weight, counts, negative)
        accumulate_cell(cell + 1, offsets, patient, weight, counts, positive)
        for index in range(resample_count):
            concordance_sum[index] += negative[index] * (tp[index] + positive[index] / 2)
            fp[index] += negative[index]
            negative[index] = 0
        if offsets[cell + 1] < offsets[cell + 2]:
            for index in range(resample_count):
                tp[index] += positive[index]
                precision_sum[index] += positive[index] * tp[index] / (tp[index] + fp[index] + _EPSILON)
                positive[index] = 0
    return concordance_sum / (tp * fp), precision_sum / tp


def _compute_auroc_gradient(negative: FloatArray, positive: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the derivatives of AUROC with respect to each step's `negative` and `positive` weight."""
    fp, tp = negative.cumsum(axis=0), positive.cumsum(axis=0)
    positives_above = (tp - positive / 2) / tp[-1]
    negatives_below = 1 - (fp - negative / 2) / fp[-1]
    auroc = (positive * negatives_below).sum(axis=0) / tp[-1]
    return (positives_above - auroc) / fp[-1], (negatives_below - auroc) / tp[-1]


def _compute_auprc_gradient(negative: FloatArray, positive: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the derivatives of AUPRC with respect to each step's `negative` and `positive` weight.

    A step's weight changes the precision of that step and of every step below it.
    """
    fp, tp = negative.cumsum(axis=0), positive.cumsum(axis=0)
    flagged_weight = fp + tp + _EPSILON
    auprc = (positive * tp / flagged_weight).sum(axis=0) / tp[-1]
    loss, gain = ((positive * totals / flagged_weight**2)[::-1].cumsum(axis=0)[::-1] for totals in (tp, fp))
    return -loss / tp[-1], (tp / flagged_weight + gain - auprc) / tp[-1]
