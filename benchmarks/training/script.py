"""A whole study without icuflow: Polars, XGBoost, scikit-learn's metrics on every core, SHAP values and MLflow."""

from collections.abc import Iterable
from functools import partial
from time import perf_counter

import mlflow
import numpy as np
import xgboost
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.training.fits import BaselineFit, collect_held_out_risks, create_local_trainer, fit_each
from benchmarks.training.samples import BaselineSamples
from benchmarks.windows.records import Records

RESAMPLES = 2_000

_EXPLAINED_ROW_COUNT = 1_000
Metrics = dict[str, float]


def run(records: Records) -> tuple[dict[int, float], float]:
    """Return the pooled AUROC of each lookahead, and the seconds that the intervals took."""
    samples = BaselineSamples.from_records(records)
    fits = list(fit_each(samples, samples.iter_splits(), create_local_trainer(samples)))
    risks, start = collect_held_out_risks(samples, fits), perf_counter()
    metric_values = Parallel(-1)(
        delayed(_compute_intervals)(*_select_evaluated_rows(samples, fit, risks[fit.split.hours])) for fit in fits
    )
    resampling = perf_counter() - start
    _log_fits(samples, zip(fits, metric_values, strict=True))
    return {
        fit.split.hours: item["auroc"] for fit, item in zip(fits, metric_values, strict=True) if not fit.split.site
    }, resampling


def _select_evaluated_rows(samples: BaselineSamples, fit: BaselineFit, risk: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return labels, risks and patients: of its site for a fold's model, and of all sites for the final model."""
    rows = fit.split.test if fit.split.site else np.arange(len(risk))
    return samples.labels[fit.split.hours][rows], risk[rows], samples.patients[rows]


def _compute_intervals(labels: np.ndarray, risk: np.ndarray, patients: np.ndarray) -> Metrics:
    """Rows are sorted once, which makes scikit-learn's sort fast, and a resample is a weight for each."""
    order = np.argsort(risk)
    labels, risk, patient = labels[order], risk[order], np.unique(patients[order], return_inverse=True)[1]
    rng, count, errors = np.random.default_rng(0), patient.max() + 1, (risk - labels) ** 2
    metrics = {
        "auroc": partial(roc_auc_score, labels, risk),
        "auprc": partial(average_precision_score, labels, risk),
        "brier": lambda sample_weight=None: np.average(errors, weights=sample_weight),
    }
    draws = (np.bincount(rng.integers(count, size=count), minlength=count)[patient] for _ in range(RESAMPLES))
    resampled = [[metric(sample_weight=weights) for metric in metrics.values()] for weights in draws]
    metric_values = {name: metric() for name, metric in metrics.items()}
    for name, (low, high) in zip(metrics, np.quantile(resampled, [0.025, 0.975], axis=0).T, strict=True):
        metric_values |= {f"{name}_low": low, f"{name}_high": high}
    return metric_values


def _log_fits(samples: BaselineSamples, fits: Iterable[tuple[BaselineFit, Metrics]]) -> None:
    experiment = mlflow.create_experiment("by-hand")
    explained = xgboost.DMatrix(samples.matrix[:: 1 + len(samples.matrix) // _EXPLAINED_ROW_COUNT])
    with mlflow.start_run(experiment_id=experiment):
        for fit, metric_values in fits:
            with mlflow.start_run(experiment_id=experiment, nested=True):
                mlflow.log_params({"lookahead": fit.split.hours, "held_out": fit.split.site})
                mlflow.log_metrics(metric_values)
                knots = {"x": fit.calibrator.X_thresholds_.tolist(), "y": fit.calibrator.y_thresholds_.tolist()}
                mlflow.log_dict(knots, "calibrator.json")
                name = f"by_hand_{fit.split.hours}h"
                mlflow.xgboost.log_model(fit.booster, name=name, registered_model_name=name, pip_requirements=[])
                if not fit.split.site:
                    importance = np.abs(fit.booster.predict(explained, pred_contribs=True)).mean(axis=0)
                    mlflow.log_dict({"mean_absolute_shap": importance.tolist()}, "shap.json")
