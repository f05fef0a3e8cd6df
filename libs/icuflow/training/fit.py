"""Fit and calibrate one model on the training patients of one fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from icuflow.errors import IcuflowError
from icuflow.features.specs import FeatureSpec
from icuflow.models.calibration import fit_calibrator
from icuflow.models.data import CalibrationData, FitData
from icuflow.models.patient_splits import assign_patient_folds, sample_patients
from icuflow.models.risk_model import RiskModel
from icuflow.models.thresholds import choose_threshold
from icuflow.models.weights import compute_metric_weights
from icuflow.study.families import get_family
from icuflow.study.models import FitConfig
from icuflow.thread_limits import limit_native_threads
from icuflow.training.pipeline import FittedPipeline, fit_pipeline

MIN_EVENT_COUNT = 5

# From this size, a holdout is large enough for early stopping and calibration, and cross-fitting is not worth its cost.
_MIN_LARGE_ROW_COUNT = 50_000
_MIN_LARGE_EVENT_COUNT = 500
_STOPPING_SHARE = 0.1
_RECOMMENDED_EVENT_COUNT = 100

CalibrationSplit = Literal["cross_fit", "holdout"]


class DatasetSize(NamedTuple):
    """The number of training rows and patients of one fit."""

    row_count: int
    patient_count: int
    event_patient_count: int


@dataclass(frozen=True)
class FitResult:
    """A calibrated model and the size of its training data. The field names are the keys of a checkpoint."""

    model: RiskModel
    settings: Mapping[str, Any]
    """The family's settings after tuning and early stopping."""
    rows: int
    patients: int
    event_patients: int
    calibration: CalibrationSplit

    @property
    def warnings(self) -> tuple[str, ...]:
        event_count, feature_count = self.event_patients, len(self.model.used_columns)
        if event_count >= max(_RECOMMENDED_EVENT_COUNT, feature_count):
            return ()
        upper_bound = event_count // 10 * 10 + 10  # the exact count would reveal the test set's by subtraction
        return (
            f"Fewer than {upper_bound} training patients have the event, for {feature_count} features, so the "
            f"{self.model.family} model and its calibration are uncertain. Use more patients or fewer features.",
        )


def fit_model(config: FitConfig, data: FitData, seed: int) -> FitResult:
    """Fit the model that `config` specifies on `data`, calibrate it, and choose its alert threshold.

    The fit uses one thread, because floating-point sums depend on their order. The result therefore depends only on
    `config`, `data` and `seed`.

    Raises:
        IcuflowError: `data` has too few patients with either label.
    """
    require_events(data.count_patients(1), data.count_patients(0))
    patients = data.patients[data.is_labelled]
    size = DatasetSize(len(patients), len(np.unique(patients)), data.count_patients(1))
    unsampled_row_count = size.row_count if data.weights is None else data.weights.sum()
    is_large = unsampled_row_count >= _MIN_LARGE_ROW_COUNT and size.event_patient_count >= _MIN_LARGE_EVENT_COUNT
    split = config.calibration.split
    if split == "auto":
        split = "holdout" if is_large else "cross_fit"
    with limit_native_threads():
        if split == "holdout":
            is_calibration = sample_patients(data.patients, data.split_labels, config.calibration.share, seed)
            pipeline = fit_uncalibrated_model(config, data.select_rows(~is_calibration), seed, is_large)
            holdout_data = data.select_rows(is_calibration)
            calibration_data = CalibrationData.from_fit_data(holdout_data, pipeline.predict_raw(holdout_data.matrix))
        else:
            pipeline = fit_pipeline(config, data, _build_inner_folds(config, data, seed), seed, cross_fit=True)
            assert pipeline.cross_fitted is not None
            calibration_data = CalibrationData.from_fit_data(data, pipeline.cross_fitted)
    return calibrate_fit(config, pipeline, data.columns, calibration_data, size, split)


def fit_uncalibrated_model(config: FitConfig, data: FitData, seed: int, is_large: bool = True) -> FittedPipeline:
    """Fit `config` on `data` without calibration. If `is_large` and untuned, early stopping uses a single split."""
    if is_large and config.tuning is None:
        splits = [sample_patients(data.patients, data.split_labels, _STOPPING_SHARE, seed)]
    else:
        splits = _build_inner_folds(config, data, seed)
    with limit_native_threads():
        return fit_pipeline(config, data, splits, seed, cross_fit=False)


def calibrate_fit(
    config: FitConfig,
    pipeline: FittedPipeline,
    columns: Sequence[FeatureSpec],
    data: CalibrationData,
    size: DatasetSize,
    split: CalibrationSplit = "holdout",
) -> FitResult:
    """Calibrate `pipeline` and choose its alert threshold on `data`, which it was not trained on.

    `columns` are the model's inputs. `size` and `split` are only recorded in the result.
    """
    log_odds = get_family(config.family).to_log_odds(data.raw.astype(np.float64))
    with limit_native_threads():
        calibrator = fit_calibrator(config.calibration.method, log_odds, data)
    weights = compute_metric_weights(config.weights, data.labels, data.patients, data.weights)
    threshold = choose_threshold(config.threshold, calibrator.compute_risk(log_odds), data.labels, weights)
    names = tuple(column.name for column in columns)
    model = RiskModel(config.family, names, pipeline.preprocessor, pipeline.estimator, calibrator, threshold)
    return FitResult(model, pipeline.settings.model_dump(mode="json"), *size, split)


def require_events(positive_count: int, negative_count: int) -> None:
    """Raise `IcuflowError` unless both counts of training patients, by label, are at least `MIN_EVENT_COUNT`."""
    if positive_count < MIN_EVENT_COUNT:
        raise IcuflowError(
            f"Too few events to train on: {positive_count} training patients have the outcome, and at least "
            f"{MIN_EVENT_COUNT} are needed. Widen the cohort, lengthen the lookahead, or ingest more stays."
        )
    if negative_count < MIN_EVENT_COUNT:
        raise IcuflowError(
            f"Too few patients without the outcome to train on: {negative_count}, and at least {MIN_EVENT_COUNT} are "
            "needed. Widen the cohort, shorten the lookahead, or ingest more stays."
        )


def split_holdout_rows(
    config: FitConfig, patients: np.ndarray, labels: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row masks for early stopping and for calibration of a large fit. They share none of `patients`."""
    is_holdout = sample_patients(patients, labels, config.calibration.share, seed)
    is_stopping = np.zeros(len(labels), bool)
    is_stopping[~is_holdout] = sample_patients(patients[~is_holdout], labels[~is_holdout], _STOPPING_SHARE, seed)
    return is_stopping, is_holdout


def _build_inner_folds(config: FitConfig, data: FitData, seed: int) -> list[np.ndarray]:
    requested_count = config.tuning.folds if config.tuning else config.calibration.folds
    fold_count = min(requested_count, data.count_patients(1), data.count_patients(0))
    fold_indices = assign_patient_folds(data.patients, data.split_labels, fold_count, seed)
    return [fold_indices == fold for fold in range(fold_count)]
