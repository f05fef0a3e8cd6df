"""The accuracy of a study's held-out risks, and a paired comparison of two runs' calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, roc_auc_score

import icuflow
from benchmarks.studies import LOOKAHEADS
from icuflow.training.predictions import get_predictions_table_name

METRIC_NAMES = "AUROC", "Log loss", "Calibration error, %"

_BIN_COUNT = 20
_RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class HeldOutAccuracy:
    """The metrics of one lookahead."""

    sample_count: int
    """It includes the samples without a label."""
    auroc: float
    log_loss: float
    residual_sums: np.ndarray
    """Patients, in the order of their ids, × equally large bins of risk: the sum of risk minus label."""
    row_counts: np.ndarray
    """The number of labelled samples, in the same shape."""

    def compute_calibration_error(self, patient_weights: np.ndarray) -> float:
        """Return the mean over the bins of the absolute difference between risk and event rate, in percent."""
        return 100 * float(np.abs(patient_weights @ self.residual_sums / (patient_weights @ self.row_counts)).mean())

    @property
    def cells(self) -> list[str]:
        """The values of METRIC_NAMES."""
        error = self.compute_calibration_error(np.ones(len(self.row_counts)))
        return [f"{self.auroc:.3f}", f"{self.log_loss:.4f}", f"{error:.2f}"]


def measure_accuracy(lake: Path, study_name: str) -> list[HeldOutAccuracy]:
    """Return the accuracy at each of LOOKAHEADS of the predictions of `study_name` in `lake`."""
    columns = ["lookahead", "patient_id", "label", "risk"]
    predictions = pl.DataFrame(icuflow.open_lake(lake).read(get_predictions_table_name(study_name), columns))
    return [_measure_lookahead(predictions.filter(lookahead=f"{hours}h")) for hours in LOOKAHEADS]


def _measure_lookahead(predictions: pl.DataFrame) -> HeldOutAccuracy:
    rows = predictions.drop_nulls().sort("risk")
    labels, risks = rows["label"].to_numpy(), rows["risk"].to_numpy()
    patients = rows["patient_id"].rank("dense").to_numpy().astype(np.int64) - 1
    cell_indices = patients * _BIN_COUNT + np.arange(rows.height) * _BIN_COUNT // rows.height
    residual_sums, row_counts = (
        np.bincount(cell_indices, values, (patients.max() + 1) * _BIN_COUNT).reshape(-1, _BIN_COUNT)
        for values in (risks - labels, np.ones(rows.height))
    )
    auroc, loss = roc_auc_score(labels, risks), log_loss(labels, risks)
    return HeldOutAccuracy(predictions.height, auroc, loss, residual_sums, row_counts)


def format_calibration_differences(first: Sequence[HeldOutAccuracy], second: Sequence[HeldOutAccuracy]) -> str:
    """Return each lookahead's calibration error in `first` minus `second`, with a 95% patient-bootstrap interval."""
    rng, texts = np.random.default_rng(0), []
    for left, right in zip(first, second, strict=True):
        patient_count = len(left.row_counts)
        resamples = (rng.poisson(1, patient_count).astype(float) for _ in range(_RESAMPLE_COUNT))
        difference, *resampled = (
            left.compute_calibration_error(weights) - right.compute_calibration_error(weights)
            for weights in chain([np.ones(patient_count)], resamples)
        )
        low, high = np.quantile(resampled, [0.025, 0.975])
        texts.append(f"{difference:+.2f} ({low:+.2f} to {high:+.2f})")
    return ", ".join(texts)
