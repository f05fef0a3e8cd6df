"""Selection of the alert threshold."""

import numpy as np

from icuflow.models.utility import FALSE_ALERT_COST, compute_gain_per_positive
from icuflow.study.models import Threshold


def choose_threshold(settings: Threshold, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """Return the highest of the `scores` that satisfies the rule in `settings`, if `score >= threshold` alerts.

    `labels` and `weights` have one entry for each score.
    """
    values, inverse = np.unique(scores, return_inverse=True)
    alert_counts = np.cumsum(np.bincount(inverse, weights)[::-1])
    true_positives = np.cumsum(np.bincount(inverse, weights * labels)[::-1])
    if settings.rule == "best_f1":
        best_index = np.argmax(true_positives / (alert_counts + true_positives[-1]))
    elif settings.rule == "break_even":
        best_index = np.argmax(true_positives / np.maximum(alert_counts, true_positives[-1]))
    elif settings.rule == "utility":
        false_positives = alert_counts - true_positives
        best_index = np.argmax(compute_gain_per_positive() * true_positives - FALSE_ALERT_COST * false_positives)
    else:
        best_index = np.argmax(true_positives >= settings.sensitivity * true_positives[-1] * (1 - 1e-12))
    return float(values[::-1][best_index])
