"""The metrics and curves of predictors in one group of samples, and their paired tests.

The resamples depend only on the seed and the group's patients. Predictors can therefore be evaluated in separate
tasks, and still be paired.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import NamedTuple

from icuflow.evaluation import curves, sum_metrics
from icuflow.evaluation.alerts import LeadTime, build_alert_rates
from icuflow.evaluation.bootstrap import BootstrapStatistic, Estimate, run_bootstrap
from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.decision_curves import build_decision_curves
from icuflow.evaluation.groups import StayGroup
from icuflow.evaluation.inputs import BoolArray, FloatArray
from icuflow.evaluation.masking import is_small, round_ratio
from icuflow.evaluation.predictors import Predictor, PredictorKey
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.evaluation.results import Row
from icuflow.evaluation.site_summary import compute_site_columns
from icuflow.evaluation.utility import build_utility_metric
from icuflow.study.evaluation import Evaluation

_MIN_PATIENTS_FOR_ROUNDED_RATES = 200
"""With fewer patients of either label, even rounded rates would reveal a group's masked counts."""
_MAX_BATCH_ROW_COUNT = 8_000_000
"""The total rows of the statistics that are in memory at once. Each batch of statistics draws the resamples again."""

type _NamedStatistics = Iterator[tuple[str, BootstrapStatistic]]


@dataclass(frozen=True)
class PredictorMetrics:
    """One predictor's rows of the `metrics` and `curves` tables in one group, and the input of its paired tests."""

    metrics: list[Row] = field(default_factory=list)
    """Not yet masked, since the mean over folds needs every value. The key `masked` marks the rows to mask."""
    curves: list[Row] = field(default_factory=list)
    estimates: dict[str | None, dict[str, Estimate]] = field(default_factory=dict)
    """By metric: under None on all rows, and under the name of a comparator on the rows that it has a score for."""


class _StatisticKey(NamedTuple):
    predictor: PredictorKey
    name: str
    is_masked: bool = False
    comparator: str | None = None
    """If set, the statistic covers only the rows that this comparator has a score for."""


@dataclass(frozen=True)
class GroupEvaluator:
    """Evaluates predictors in `group`. All arrays have an entry for each of the group's `samples`."""

    group: StayGroup
    samples: LabelledSamples
    score_masks: Mapping[str, BoolArray]
    """For each comparator, the rows that it has a score for."""
    settings: Evaluation
    seed: int

    def evaluate_predictors(self, predictors: Sequence[Predictor]) -> dict[PredictorKey, PredictorMetrics]:
        """Return the metrics of those of `predictors` that have a score for any sample."""
        predictors = [predictor for predictor in predictors if predictor.has_score.any()]
        results = {predictor.key: PredictorMetrics() for predictor in predictors}
        statistics = (item for predictor in predictors for item in self._iter_keyed_statistics(predictor))
        while batch := self._take_batch(statistics):
            estimates = run_bootstrap(batch, self.samples.patient, self.settings, self.seed, self._has_intervals)
            for key, statistic_estimates in estimates.items():
                self._add_estimates(results[key.predictor], key, batch[key], statistic_estimates)
            batch.clear()  # so that the next batch is not built beside this one
        return results

    def _take_batch(
        self, statistics: Iterator[tuple[_StatisticKey, BootstrapStatistic]]
    ) -> dict[_StatisticKey, BootstrapStatistic]:
        """Return the next `statistics`, until one more might exceed _MAX_BATCH_ROW_COUNT.

        Most have a row for each patient, not each sample. Those may always fill an eighth of the limit.
        """
        batch, row_count, sample_count = {}, 0, self.samples.label.size
        for key, statistic in statistics:
            batch[key] = statistic
            has_sample_rows = isinstance(statistic, RankingMetrics | curves.CurveStatistic)
            row_count += sample_count if has_sample_rows else self.samples.patient_count
            if row_count >= max(_MAX_BATCH_ROW_COUNT - sample_count, _MAX_BATCH_ROW_COUNT // 8):
                break
        return batch

    @property
    def _has_intervals(self) -> bool:
        return self.group.grouping != "fold"  # The folds' mean and SD show their spread.

    def _iter_keyed_statistics(self, predictor: Predictor) -> Iterator[tuple[_StatisticKey, BootstrapStatistic]]:
        has_score = predictor.has_score
        subset, samples = predictor.select_rows(has_score), self.samples.select_rows(has_score)
        for name, statistic in _iter_statistics(subset, samples, self.group, self.settings):
            yield _StatisticKey(predictor.key, name, self._is_masked(name, subset, samples)), statistic
            del statistic
        for comparator, has_score in self.score_masks.items():
            if self._has_intervals and predictor.key.kind == "model" and has_score.any() and not has_score.all():
                risk, samples = predictor.score[has_score], self.samples.select_rows(has_score)
                for name, statistic in iter_paired_statistics(risk, risk, samples):
                    yield _StatisticKey(predictor.key, name, comparator=comparator), statistic

    def _add_estimates(
        self,
        result: PredictorMetrics,
        key: _StatisticKey,
        statistic: BootstrapStatistic,
        estimates: dict[str, Estimate],
    ) -> None:
        is_paired = key.name in ("ranking", "brier") and key.predictor.kind != "uncalibrated"
        if is_paired and self._has_intervals:
            result.estimates.setdefault(key.comparator, {}).update(estimates)
        if key.comparator is not None:
            return
        key_columns = self.group.key | key.predictor._asdict()
        for metric, estimate in estimates.items():
            if isinstance(statistic, curves.CurveStatistic):
                rows = _iter_curve_rows(statistic, metric, estimate, self.group)
                result.curves.extend(key_columns | row for row in rows)
            else:
                row = key_columns | {"masked": key.is_masked, "metric": metric} | estimate.to_row()
                if self.group.grouping == "site":
                    row |= compute_site_columns(statistic, metric, estimate)
                result.metrics.append(_round_estimates(row) if self.group.is_event_count_masked else row)

    def _is_masked(self, statistic_name: str, predictor: Predictor, samples: LabelledSamples) -> bool:
        """Return whether a statistic describes fewer than `mask_below` patients, such as those with the event."""
        is_rate = statistic_name in ("threshold", "alerts", "utility")
        if is_rate and are_rates_masked(self.group):
            return True
        row_masks: list[BoolArray] = [] if samples is self.samples else [predictor.has_score]
        if is_rate and predictor.is_flagged is not None:
            row_masks += [samples.label, ~samples.label, predictor.is_flagged, ~predictor.is_flagged]
        if statistic_name == "lead_time" and predictor.alerts is not None:
            row_masks.append(predictor.alerts.mark_alerted_events())
        patient_counts = [samples.patient_count, *map(samples.count_patients, row_masks)]
        return bool(is_small(patient_counts, self.settings.mask_below).any())


def compare_predictors(group: StayGroup, results: Mapping[PredictorKey, PredictorMetrics]) -> Iterator[Row]:
    """Yield the `comparisons` rows of `group`: each model of `results` minus each comparator and each later model."""
    models = [key for key in results if key.kind == "model" and results[key].estimates]
    comparators = [key for key in results if key.kind == "comparator"]
    for model, baseline in (*product(models, comparators), *combinations(models, 2)):
        if not results[baseline].metrics[0]["masked"]:
            estimates = results[model].estimates
            subset = baseline.predictor if baseline.kind == "comparator" and baseline.predictor in estimates else None
            for row in iter_differences(estimates[subset], results[baseline].estimates[None]):
                row = group.key | {"predictor": model.predictor, "against": baseline.predictor} | row
                yield _round_estimates(row) if group.is_event_count_masked else row


def iter_differences(estimates: Mapping[str, Estimate], baseline: Mapping[str, Estimate]) -> Iterator[Row]:
    """Yield the paired difference of `estimates` from each metric of `baseline`, with its interval and p value."""
    for metric, baseline_estimate in baseline.items():
        difference = estimates[metric] - baseline_estimate
        yield {"metric": metric} | difference.to_row() | {"p_value": difference.compute_p_value()}


def are_rates_masked(group: StayGroup) -> bool:
    """Return whether ratios of counts, such as a sensitivity or a point on a curve, must be omitted for `group`."""
    return group.is_event_count_masked and group.minority_patient_count < _MIN_PATIENTS_FOR_ROUNDED_RATES


def _round_estimates(row: Row) -> Row:
    """Return `row` with its estimate and its uncertainty rounded, for a group whose counts are masked."""
    names = ("estimate", "low", "high", "p_value", "standard_error")
    return row | {name: round_ratio(row[name]) for name in names if name in row}


def iter_paired_statistics(score: FloatArray, risk: FloatArray | None, samples: LabelledSamples) -> _NamedStatistics:
    """Yield the statistics on which a predictor with `score` and `risk` is compared with another predictor."""
    yield "ranking", RankingMetrics(score, samples)
    if risk is not None:
        yield "brier", sum_metrics.build_brier_metric(risk, samples)


def _iter_statistics(
    predictor: Predictor, samples: LabelledSamples, group: StayGroup, settings: Evaluation
) -> _NamedStatistics:
    """Yield every statistic that applies to `predictor`, over the `samples` of `group` for which it has a score."""
    has_curves = (
        (group.grouping == "all" or (group.grouping != "fold" and predictor.key.kind == "model"))
        and not are_rates_masked(group)
        and samples.minority_patient_count >= max(settings.mask_below, 1)
    )
    for name, statistic in iter_paired_statistics(predictor.score, predictor.risk, samples):
        yield name, statistic
        if isinstance(statistic, RankingMetrics) and has_curves and predictor.key.kind != "uncalibrated":
            yield "ranking_curves", curves.RankingCurves(statistic, samples)
        del statistic
    if predictor.key.kind == "model" and not group.is_event_count_masked:
        yield "prevalence", sum_metrics.build_prevalence_metrics(samples)
    if predictor.risk is not None:
        yield "intercept", sum_metrics.build_calibration_intercept(predictor.risk, samples)
        yield "slope", sum_metrics.build_calibration_slope(predictor.risk, samples)
    if predictor.is_flagged is not None:
        yield "threshold", sum_metrics.build_threshold_metrics(predictor.is_flagged, samples)
        if predictor.alert_gains is not None:
            yield "utility", build_utility_metric(predictor.is_flagged, predictor.alert_gains, samples)
    if predictor.alerts is not None:
        yield "alerts", build_alert_rates(predictor.alerts, samples)
        yield "lead_time", LeadTime(predictor.alerts, samples)
    if has_curves and predictor.risk is not None:
        yield "calibration_curve", curves.CalibrationCurve(predictor.risk, samples, max(settings.mask_below, 5))
    if has_curves and (decision_curves := build_decision_curves(predictor.score, predictor.risk, samples)):
        yield "decision_curve", decision_curves


def _iter_curve_rows(
    statistic: curves.CurveStatistic, name: str, estimate: Estimate, group: StayGroup
) -> Iterator[Row]:
    is_masked = group.is_event_count_masked and group.grouping != "all"
    if not is_masked or name == "roc":  # The other curves are functions of the event rate.
        for x, point in zip(statistic.get_grid(name).tolist(), estimate.to_rows(), strict=True):
            yield {"curve": name, "x": x} | (_round_estimates(point) if is_masked else point)
