"""One representation for everything that is evaluated: calibrated models, uncalibrated models and comparators."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from icuflow.evaluation.alerts import Alerts
from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.groups import group_indices_by_name
from icuflow.evaluation.inputs import BoolArray, FloatArray, HeldOutSamples, find_run_starts
from icuflow.evaluation.masking import round_significant
from icuflow.evaluation.ranking import assign_roc_steps
from icuflow.models.thresholds import choose_threshold
from icuflow.models.utility import compute_alert_gains
from icuflow.study.models import Threshold


class PredictorKey(NamedTuple):
    """The columns that identify a predictor in result tables."""

    predictor: str
    kind: str
    """`model`, `uncalibrated` or `comparator`."""


@dataclass(frozen=True)
class Predictor:
    """The outputs of a model or a comparator, with an array entry for each sample."""

    key: PredictorKey
    score: FloatArray
    """NaN where a comparator could not be computed."""
    risk: FloatArray | None
    is_flagged: BoolArray | None = None
    alerts: Alerts | None = None
    alert_gains: FloatArray | None = None
    """The utility that an alert gains, if that metric is reported."""
    fold_thresholds: Mapping[str, float] = field(default_factory=dict)
    """The alert threshold on `score` by fold name, to three significant digits."""

    @property
    def has_score(self) -> BoolArray:
        return ~np.isnan(self.score)

    def select_rows(self, row_mask: BoolArray) -> Self:
        """Return the samples in `row_mask`."""
        if row_mask.all():
            return self
        arrays: dict[str, Any] = {
            name: value for name, value in vars(self).items() if isinstance(value, np.ndarray | Alerts)
        }
        subsets = {id(array): array[row_mask] for array in {id(array): array for array in arrays.values()}.values()}
        return replace(self, **{name: subsets[id(array)] for name, array in arrays.items()})  # `risk` may be `score`


def list_predictors(held_out: HeldOutSamples) -> list[Predictor]:
    """Return the predictors of `held_out`, models first, without their alerts."""
    predictors = []
    for name, model in held_out.models.items():
        predictors.append(Predictor(PredictorKey(name, "model"), model.risk, model.risk))
        if model.raw is not None:
            predictors.append(Predictor(PredictorKey(name, "uncalibrated"), model.raw, model.raw))
    for name, comparator in held_out.comparators.items():
        predictors.append(Predictor(PredictorKey(name, "comparator"), comparator.score, comparator.risk))
    return predictors


def build_predictors(
    held_out: HeldOutSamples, rule: Threshold, keys: Container[PredictorKey] | None = None
) -> list[Predictor]:
    """Return `list_predictors`, or those in `keys`, with their alerts. `rule` chooses any absent thresholds."""
    alert_gains = compute_alert_gains(held_out.hours_to_event) if rule.rule == "utility" else None

    def add_alerts(predictor: Predictor) -> Predictor:
        name, kind = predictor.key
        if kind == "uncalibrated":
            return predictor
        given = held_out.models[name].threshold if kind == "model" else held_out.comparators[name].threshold
        thresholds = choose_fold_thresholds(predictor.score, held_out, rule) if given is None else np.asarray(given)
        if (np.isnan(thresholds) & predictor.has_score).any():
            return predictor
        is_flagged = predictor.score >= thresholds.astype(predictor.score.dtype, copy=False)
        fold_thresholds = _summarize_thresholds(thresholds, held_out)
        del thresholds
        return replace(
            predictor,
            is_flagged=is_flagged,
            alerts=Alerts.from_flags(is_flagged, held_out, predictor.has_score if kind == "comparator" else True),
            alert_gains=alert_gains,
            fold_thresholds=fold_thresholds,
        )

    return [add_alerts(predictor) for predictor in list_predictors(held_out) if keys is None or predictor.key in keys]


def _summarize_thresholds(thresholds: FloatArray, held_out: HeldOutSamples) -> dict[str, float]:
    """Return the median of `thresholds` over the stays of each fold. Only a user's own can vary within a fold."""
    starts = find_run_starts(held_out.stay)
    folds = group_indices_by_name(held_out.fold.gather(starts))
    return {name: round_significant(np.median(thresholds[starts[indices]])) for name, indices in folds.items()}


def choose_fold_thresholds(score: FloatArray, held_out: HeldOutSamples, rule: Threshold) -> FloatArray:
    """Return, for each row of `held_out`, the threshold on `score` that `rule` chooses on patients outside its fold.

    The threshold is NaN if none of those patients had the event.
    """
    samples, has_score = (
        LabelledSamples.from_arrays(held_out.label, held_out.patient, held_out.weight),
        ~np.isnan(score),
    )
    stay_starts = find_run_starts(held_out.stay)
    stay_patients, thresholds = samples.patient[stay_starts], np.full(stay_starts.size, np.nan, score.dtype)
    samples, score = samples.select_rows(has_score), score if has_score.all() else score[has_score]
    # Summing each patient's rows by ROC step and label avoids sorting the rows again for each fold.
    step_indices, step_count = assign_roc_steps(score, samples.label)
    cell_matrix, step_scores = (
        samples.build_cell_matrix(step_indices, step_count),
        np.full(step_count, -np.inf, score.dtype),
    )
    np.maximum.at(step_scores, step_indices, score)
    for fold_stays in group_indices_by_name(held_out.fold.gather(stay_starts)).values():
        is_outside_fold = np.ones((samples.patient_count, 1), np.uint8)
        is_outside_fold[stay_patients[fold_stays]] = 0
        totals = cell_matrix.sum_cells(is_outside_fold).ravel()
        cells = np.flatnonzero(totals)
        if (cells % 2).any():
            thresholds[fold_stays] = choose_threshold(rule, step_scores[cells // 2], cells % 2, totals[cells])
    return thresholds.repeat(np.diff(stay_starts, append=held_out.stay.size))
