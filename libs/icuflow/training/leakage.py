"""Statistical tests for target leakage: whether the values of one input determine a binary outcome.

Every rule needs a confidence bound as well as an estimate, so a strong predictor that separates a small cohort by
chance passes. The thresholds are higher than any clinical predictor achieves.
"""

import numpy as np
from scipy.special import betaincinv

_MIN_LEVEL_SIZE = 3
_CONFIDENCE = 0.95

_MIN_EXCLUSIVE_LEVEL_SIZE = 30
_MIN_EXCLUSIVE_EVENT_SHARE = 0.25
_MIN_EXCLUSIVE_PURITY = 0.98
_MAX_OTHER_EVENT_RATE = 0.5
_MIN_EXPECTED_EVENTS = 50


_LEVEL_LIMITS = (0.9, 0.65)
"""The minimum Youden index (sensitivity + specificity − 1) that counts as leakage, and its minimum lower bound."""
_NUMERIC_LIMITS = (0.96, 0.85)
"""Stricter than `_LEVEL_LIMITS`, because the best threshold is selected on the same patients."""


def describe_leakage(values: np.ndarray, labels: np.ndarray) -> str | None:
    """Test whether a number, or its being missing, separates the outcomes almost without error.

    Args:
        values: Floats with NaN for missing. A patient has at most one entry for each label.
        labels: Booleans.

    Returns:
        The evidence, without any value; None if there is none.
    """
    if labels.all() or not labels.any():
        return None
    is_missing = np.isnan(values)
    ranks = np.unique(values, return_inverse=True)[1]
    # The mode of either outcome can be a flag, a discharge code, or a placeholder such as 999.
    modes = [ranks == np.bincount(ranks[mask]).argmax() for mask in (labels, ~labels)]
    coarse_levels = np.select([is_missing, *modes], [1, 2, 3], 0)
    return (
        _describe_separation("whether it is missing", is_missing == _is_enriched(is_missing, labels), labels)
        or describe_level_leakage(coarse_levels, labels)
        or _describe_threshold_leakage(ranks, labels, has_missing=bool(is_missing.any()))
        or _describe_separation("its value", _classify_by_level(ranks, labels), labels, _NUMERIC_LIMITS)
    )


def describe_level_leakage(levels: np.ndarray, labels: np.ndarray) -> str | None:
    """Return evidence that the unordered `levels`, indexed from 0, determine `labels`; None if there is none."""
    if labels.all() or not labels.any():
        return None
    return _describe_separation("its value", _classify_by_level(levels, labels), labels)


def describe_exclusive_level(levels: np.ndarray, labels: np.ndarray) -> str | None:
    """Return evidence that one large level has only one label, as an autopsy flag does; None if there is none."""
    sizes, event_counts = np.bincount(levels), np.bincount(levels, labels)
    other_event_rate = (labels.sum() - event_counts) / np.maximum(len(labels) - sizes, 1)
    has_only_events = (
        (sizes >= _MIN_EXCLUSIVE_LEVEL_SIZE)
        & (sizes < len(labels))
        & (event_counts >= np.maximum(_MIN_EXCLUSIVE_PURITY * sizes, _MIN_EXCLUSIVE_EVENT_SHARE * labels.sum()))
        & (other_event_rate <= _MAX_OTHER_EVENT_RATE)
    )
    if has_only_events.any():
        return "one of its values, or its absence, occurs almost only in patients with the event"
    is_majority = 2 * sizes >= (~labels).sum()
    if ((event_counts == 0) & is_majority & (sizes * labels.sum() >= _MIN_EXPECTED_EVENTS * len(labels))).any():
        return "one of its values, or its absence, occurs in most patients without the event and in none with it"
    return None


def _classify_by_level(levels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Predict each label from the others of its level (leave-one-out), so that small levels cannot overfit."""
    levels = np.where(np.bincount(levels)[levels] < _MIN_LEVEL_SIZE, levels.max() + 1, levels)
    event_counts, non_event_counts = (np.bincount(levels, mask)[levels] - mask for mask in (labels, ~labels))
    return event_counts / labels.sum() > non_event_counts / (~labels).sum()


def _is_enriched(mask: np.ndarray, labels: np.ndarray) -> bool:
    return bool(mask[labels].mean() > mask[~labels].mean())


def _describe_threshold_leakage(ranks: np.ndarray, labels: np.ndarray, has_missing: bool) -> str | None:
    """Test the best threshold on the dense `ranks`. Missing values rank last, and are also tested as first."""
    orders = [ranks, (ranks + 1) % (ranks.max() + 1)] if has_missing else [ranks]
    for order in orders:
        youden = np.cumsum(np.bincount(order, labels) / labels.sum() - np.bincount(order, ~labels) / (~labels).sum())
        best_index = np.abs(youden).argmax()
        predicted = (order <= best_index) == (youden[best_index] > 0)
        if evidence := _describe_separation("a threshold on it", predicted, labels, _NUMERIC_LIMITS):
            return evidence
    return None


def _describe_separation(
    rule: str, predicted: np.ndarray, labels: np.ndarray, limits: tuple[float, float] = _LEVEL_LIMITS
) -> str | None:
    correct_counts = np.array([predicted[labels].sum(), (~predicted[~labels]).sum()])
    totals = np.array([labels.sum(), (~labels).sum()])
    sensitivity, specificity = correct_counts / totals
    min_youden, min_lower_bound = limits
    if sensitivity + specificity - 1 < min_youden:
        return None
    lower_bounds = betaincinv(correct_counts, totals - correct_counts + 1, 1 - _CONFIDENCE)  # Clopper–Pearson
    if lower_bounds.sum() - 1 < min_lower_bound:
        return None
    return f"{rule} gives the outcome with sensitivity {sensitivity:.0%} and specificity {specificity:.0%}"
