"""Event rates by level of risk or of a point score, and predictive values at fixed risk thresholds."""

from collections.abc import Iterator

import numpy as np

from icuflow.evaluation.bootstrap import BootstrapStatistic, MetricValues, ResampleCounts, run_bootstrap
from icuflow.evaluation.cell_matrix import LabelledSamples, assign_bins, sum_by_index
from icuflow.evaluation.curves import ThresholdCurves
from icuflow.evaluation.inputs import FloatArray, HeldOutSamples, IntArray
from icuflow.evaluation.masking import round_significant
from icuflow.evaluation.predictors import PredictorKey
from icuflow.evaluation.results import Row
from icuflow.study.evaluation import Evaluation

_RISK_THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_THRESHOLD_METRICS = ("flagged", "sensitivity", "specificity", "ppv", "npv")
_MAX_POINT_LEVEL_COUNT = 40


class _EventRates(BootstrapStatistic):
    """The weighted event rate at each level."""

    def __init__(self, level_indices: IntArray, samples: LabelledSamples) -> None:
        self.cell_matrix = samples.build_cell_matrix(level_indices, int(level_indices.max()) + 1)

    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        negative, positive = self.cell_matrix.sum_by_label(counts)
        return {"rate": positive / (negative + positive)}


def evaluate_risk_levels(
    held_out: HeldOutSamples, samples: LabelledSamples, settings: Evaluation, seed: int
) -> Iterator[Row]:
    """Yield the `risk_levels` rows: the event rate in each risk decile and at each level of each point score.

    `samples` are all the samples of `held_out`. `settings` and `seed` control the masking and the bootstrap.
    """
    for key, scale, score, risk in _iter_scales(held_out):
        has_score = ~np.isnan(score)
        subset = samples.select_rows(has_score)
        if subset is not samples:
            score, risk = score[has_score], None if risk is None else risk[has_score]
        if not has_score.any() or subset.minority_patient_count < settings.mask_below:
            continue
        level_indices = _merge_small_levels(_assign_levels(score, scale), subset, settings.mask_below)
        rates = run_bootstrap({key: _EventRates(level_indices, subset)}, samples.patient, settings, seed)[key]["rate"]
        for index, rate in enumerate(rates.to_rows()):
            in_level = level_indices == index
            risk_mean = None if risk is None else np.average(risk[in_level], weights=subset.weight[in_level])
            sizes = {"patients": subset.count_patients(in_level), "samples": int(in_level.sum())}
            low, high = round_significant(score[in_level].min()), round_significant(score[in_level].max())
            level_columns = {"scale": scale, "lowest": low, "highest": high, "predicted": risk_mean}
            yield key._asdict() | rate | sizes | level_columns


def _iter_scales(held_out: HeldOutSamples) -> Iterator[tuple[PredictorKey, str, FloatArray, FloatArray | None]]:
    """Yield the predictor key, scale name, score and risk of each score in `held_out` that is reported by level."""
    for name, model in held_out.models.items():
        yield PredictorKey(name, "model"), "tenths", model.risk, model.risk
        if model.points is not None:
            yield PredictorKey(name, "model"), "points", model.points.astype(float), model.risk
    for name, comparator in held_out.comparators.items():
        if name != "age" and not (comparator.score % 1 > 0).any():
            yield PredictorKey(name, "comparator"), "points", comparator.score, comparator.risk


def _assign_levels(score: FloatArray, scale: str) -> IntArray:
    if scale == "tenths":
        return assign_bins(np.quantile(score, np.arange(1, 10) / 10), score)
    width = np.ceil((np.ptp(score) + 1) / _MAX_POINT_LEVEL_COUNT)
    return assign_bins(score.min() + width * np.arange(1, _MAX_POINT_LEVEL_COUNT), score, "right")


def _merge_small_levels(level_indices: IntArray, samples: LabelledSamples, mask_below: int) -> IntArray:
    """Merge adjacent levels until each has `mask_below` patients of each label, and renumber them without gaps."""
    upper_bounds, start = [], 0
    for end in np.flatnonzero(sum_by_index(level_indices, samples.weight, _MAX_POINT_LEVEL_COUNT)).tolist():
        in_range = (level_indices >= start) & (level_indices <= end)
        if min(samples.count_patients(in_range & label) for label in (samples.label, ~samples.label)) >= mask_below:
            upper_bounds.append(end)
            start = end + 1
    return assign_bins(np.array(upper_bounds[:-1]), level_indices)


def evaluate_risk_thresholds(
    held_out: HeldOutSamples, samples: LabelledSamples, settings: Evaluation, seed: int
) -> Iterator[Row]:
    """Yield the `risk_thresholds` rows: each model's predictive values if it alerted at each fixed risk threshold.

    `samples` are all the samples of `held_out`. `settings` and `seed` control the masking and the bootstrap.
    """
    if samples.minority_patient_count < settings.mask_below:
        return
    risks = {name: model.risk for name, model in held_out.models.items()}
    # Thresholds below 1% matter only if the event is rare.
    thresholds = _RISK_THRESHOLDS[min(samples.label.mean() / 5, 0.01) <= _RISK_THRESHOLDS]
    curves = {name: ThresholdCurves(risks[name], samples, thresholds, _THRESHOLD_METRICS) for name in risks}
    for name, estimates in run_bootstrap(curves, samples.patient, settings, seed).items():
        points = {metric: estimate.to_rows() for metric, estimate in estimates.items()}
        for index, threshold in enumerate(thresholds):
            patient_counts = map(samples.count_patients, (risks[name] >= threshold, risks[name] < threshold))
            if min(patient_counts) >= max(settings.mask_below, 1):
                for metric, rows in points.items():
                    yield {"predictor": name, "threshold": threshold, "metric": metric} | rows[index]
