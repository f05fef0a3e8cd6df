"""Refits a registered model's calibrator and alert threshold to new patients, and registers the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from icuflow.errors import IcuflowError
from icuflow.execution.executor import BlobGroup, KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.inference.inputs import get_lake_cohort, resolve_input_columns
from icuflow.lake.lake import Lake
from icuflow.lake.training_stays import get_calibration_key, record_training_stays
from icuflow.models.calibration import Calibrator, fit_calibrator
from icuflow.models.data import CalibrationData
from icuflow.models.lookahead_group import LookaheadGroup
from icuflow.models.patient_splits import assign_patient_folds
from icuflow.models.risk_model import RiskModel
from icuflow.models.thresholds import choose_threshold
from icuflow.models.weights import compute_metric_weights
from icuflow.monitoring.samples import (
    MISSING_RECORD_WARNING,
    MonitoringSamples,
    SampleFilter,
    calibrate_with_group,
    iter_raw_outputs,
    select_monitoring_samples,
)
from icuflow.progress import print_warning
from icuflow.study.families import get_family
from icuflow.study.outcome import get_label_column
from icuflow.thread_limits import limit_native_threads
from icuflow.tracking.lookahead_groups import replace_lookahead
from icuflow.tracking.monitoring import MonitoringRecord, RegisteredModel, register_recalibrated
from icuflow.training.column_shuffle import Columns, decode_sources, encode_columns, select_column_rows
from icuflow.training.sample_scan import SampleBatch

MAX_CLASS_SAMPLE_COUNT = 500_000
"""A calibrator is fitted on about this many samples of each label at most, weighted to represent all."""
_MIN_CLASS_PATIENT_COUNT = 20
_FOLD_COUNT = 5


@dataclass(frozen=True)
class RecalibrationResult:
    """A recalibrated model version, and its metrics on the new patients."""

    model_uri: str
    generated: bool
    """Whether the model's training records or the new records are synthetic."""
    metrics: pl.DataFrame
    """`predictor` (before or after), `metric`, `estimate`, `low` and `high`. The `after` rows are cross-fitted."""


def recalibrate_model(model: RegisteredModel, lake: Lake, sample_filter: SampleFilter) -> RecalibrationResult:
    """Register a version of `model` that is recalibrated on the samples of `lake` that pass `sample_filter`.

    The calibrators of its whole lookahead group are refitted. The versions that the same samples give for the group's
    other lookaheads therefore hold the same models, and their risks never decrease with the lookahead.

    Raises IcuflowError if `lake` lacks an input that `model` relies on, or has too few new patients in either class.
    """
    resolve_input_columns(model.package, lake, stays := lake.read("stays"))  # Called for its validation.
    samples = select_monitoring_samples(model, lake, sample_filter, other_lookaheads=[*model.package.other_models])
    _require_new_patients(samples, sample_filter)
    group, folds = model.package.group, _assign_stay_folds(samples)
    *fold_groups, new_group = _refit_groups(group, samples, folds)
    calibrators = {
        "before": partial(calibrate_with_group, group),
        "after": partial(_calibrate_by_fold, fold_groups, folds),
    }
    metrics = samples.evaluate_risks(group, calibrators).select("metrics", grouping="all")
    metrics, manifest = metrics.select("predictor", "metric", "estimate", "low", "high"), model.package.manifest
    generated = manifest.about.generated or lake.manifest.source.generated
    manifest = manifest.model_copy(update={"about": manifest.about.model_copy(update={"generated": generated})})
    package = replace(model.package, manifest=manifest).replace_group(new_group)
    if sample_filter.overrides_cohort or not manifest.cohorts:
        package = package.replace_cohort(get_lake_cohort(samples.study.cohort, lake, stays), lake.manifest.concepts)
    estimates = {
        metric + ("_before" if predictor == "before" else ""): value
        for predictor, metric, value in metrics.drop_nulls("estimate").select("predictor", "metric", "estimate").rows()
    }
    record = MonitoringRecord(lake.location, generated, sample_filter.params, estimates, metrics)
    # The transaction is opened first, so that a locked lake leaves no registered version without its record.
    with lake.open_transaction() as transaction:
        uri = register_recalibrated(model, package, record)
        record_training_stays(lake, transaction, get_calibration_key(model.study.run_id, uri), samples.selected_stays)
    _warn_of_other_lookaheads(model, new_group)
    return RecalibrationResult(uri, generated, metrics)


def _warn_of_other_lookaheads(model: RegisteredModel, new_group: LookaheadGroup) -> None:
    other_lookaheads = model.package.other_models
    refitted = [lookahead for lookahead in other_lookaheads if lookahead in new_group.models]
    if names := [replace_lookahead(model.name, new_group.lookahead, lookahead) for lookahead in refitted]:
        print_warning(
            f"beside the existing versions of {', '.join(names)}, this version's risks can decrease as the lookahead "
            "grows, unless those are recalibrated on the same lake with the same options."
        )
    if skipped := [lookahead for lookahead in other_lookaheads if lookahead not in refitted]:
        print_warning(
            f"too few new patients have each label to recalibrate the lookaheads {', '.join(skipped)}. This version "
            "does not use their models, and its risks can be out of order with theirs."
        )


def _has_enough_patients(samples: MonitoringSamples) -> bool:
    return samples.plan is not None and samples.plan.groups[0].minority_patient_count >= _MIN_CLASS_PATIENT_COUNT


def _require_new_patients(samples: MonitoringSamples, sample_filter: SampleFilter) -> None:
    if samples.is_training_data:
        raise IcuflowError(
            "The model was trained on all these patients, and a calibrator needs others. Give a lake with new stays."
        )
    if not _has_enough_patients(samples):
        raise IcuflowError(
            f"Recalibration needs at least {_MIN_CLASS_PATIENT_COUNT} new patients with the event and as many without. "
            "Wait for more outcomes, or widen --since or --site."
        )
    if not (samples.has_training_record or sample_filter.since or sample_filter.site):
        raise IcuflowError(f"A calibrator needs new patients, and {MISSING_RECORD_WARNING}")


def _assign_stay_folds(samples: MonitoringSamples) -> np.ndarray:
    """Return the cross-fitting fold of each stay, or -1 if it has no labelled sample."""
    patients, positive, negative = (
        samples.stays[name].to_numpy() for name in ("patient", "positive_count", "negative_count")
    )
    folds, is_labelled = np.full(patients.size, -1, np.int8), positive + negative > 0
    folds[is_labelled] = assign_patient_folds(
        patients[is_labelled], positive[is_labelled] > 0, _FOLD_COUNT, samples.study.seed
    )
    return folds


def _refit_groups(group: LookaheadGroup, samples: MonitoringSamples, folds: np.ndarray) -> list[LookaheadGroup]:
    """Apply `_refit_models` to each model of `group`, and omit those whose lookahead has too few patients."""
    refitted_models = {}
    for lookahead, model in group.models.items():
        if _has_enough_patients(lookahead_samples := samples.select_lookahead(lookahead)):
            refitted_models[lookahead] = _refit_models(model, lookahead_samples, folds)
    return [
        replace(group, models={lookahead: models[fold] for lookahead, models in refitted_models.items()})
        for fold in range(_FOLD_COUNT + 1)
    ]


def _refit_models(model: RiskModel, samples: MonitoringSamples, folds: np.ndarray) -> list[RiskModel]:
    """Return `model` with a calibrator and a threshold fitted without each of the stays' `folds`, and then on all."""
    study, lookahead, patients = samples.study, samples.lookahead, samples.patient_indices
    method = study.calibration.recalibration_method
    class_counts = np.array([samples.stays[name].sum() for name in ("negative_count", "positive_count")])
    shares, to_log_odds = np.minimum(MAX_CLASS_SAMPLE_COUNT / class_counts, 1), get_family(model.family).to_log_odds

    def route_outputs(batch: SampleBatch) -> Iterator[KeyedBlob]:
        labels = batch.rows[get_label_column(lookahead)].fill_null(0).to_numpy()
        batch = batch.select_rows(batch.compute_priorities(study.seed) < shares[labels])
        for columns, raw in iter_raw_outputs(LookaheadGroup(lookahead, {lookahead: model}), batch):
            yield KeyedBlob(0, encode_columns(None, {**columns, "raw": raw[lookahead].astype(np.float64)}))

    def fit_calibrators(group: BlobGroup) -> Iterator[tuple[Calibrator, float]]:
        all_columns = dict(decode_sources(group)[None])
        for fold in range(_FOLD_COUNT + 1):  # No stay is in the last fold.
            columns = select_column_rows(all_columns, folds[all_columns["stay"]] != fold)
            raw, labels, row_patients = columns["raw"], columns["label"], patients[columns["stay"]]
            log_odds, sampling_weights = to_log_odds(raw), 1 / shares[labels]
            calibrator = fit_calibrator(method, log_odds, CalibrationData(raw, labels, row_patients, sampling_weights))
            weights = compute_metric_weights(study.weights, labels, row_patients, sampling_weights)
            yield calibrator, choose_threshold(study.threshold, calibrator.compute_risk(log_odds), labels, weights)

    job = samples.scan(["hours_to_event", *model.columns]).flat_map(route_outputs)
    with limit_native_threads(), show_job_progress("Calibrating"), samples.executor.shuffle([job], 1, None) as groups:
        fits = groups.flat_map(fit_calibrators).collect()
    return [replace(model, calibrator=calibrator, threshold=threshold) for calibrator, threshold in fits]


def _calibrate_by_fold(groups: Sequence[LookaheadGroup], folds: np.ndarray, stays: np.ndarray, raw: Columns) -> Columns:
    """Return the `risk` and `threshold` of each `raw` output under the group fitted without its stay's fold."""
    risks, row_folds = np.empty(stays.size), folds[stays]
    for fold, group in enumerate(groups):
        risks[row_folds == fold] = group.calibrate_outputs(select_column_rows(raw, row_folds == fold))
    return {"risk": risks, "threshold": np.array([group.model.threshold for group in groups])[row_folds]}
