"""Row weights for training and for metrics."""

import numpy as np

from icuflow.study.models import Weights


def compute_metric_weights(
    settings: Weights, labels: np.ndarray, patients: np.ndarray, sampling_weights: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's weight in metrics. Class weights never apply to metrics.

    Args:
        settings: With `patients`, the rows of each patient in each class have a total weight of 1.
        labels: The class of each row.
        patients: The patient key of each row.
        sampling_weights: The weights that undo the sampling of rows, if any.
    """
    weights = np.ones(len(labels)) if sampling_weights is None else sampling_weights.astype(np.float64)
    if not settings.patients:
        return weights
    group_indices = 2 * np.unique(patients, return_inverse=True)[1] + labels.astype(np.int64)
    return np.divide(weights, np.bincount(group_indices, weights)[group_indices], out=weights, where=weights > 0)


def compute_training_weights(
    settings: Weights, labels: np.ndarray, patients: np.ndarray, sampling_weights: np.ndarray | None = None
) -> np.ndarray | None:
    """Return each row's training weight, or None if all are equal.

    The parameters are those of `compute_metric_weights`, and `settings.classes` also balances the classes. The weights
    have a mean of 1, so that penalties and leaf sizes keep their scale.
    """
    if sampling_weights is None and not settings.patients and not settings.classes:
        return None
    weights = compute_metric_weights(settings, labels, patients, sampling_weights)
    if settings.classes:
        classes = labels.astype(np.int64)
        weights = weights / np.bincount(classes, weights)[classes]
    return weights / weights.mean()
