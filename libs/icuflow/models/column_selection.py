"""Column filters, which use the training rows only."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.features.specs import FeatureSpec
from icuflow.models.data import MIN_PATIENT_COUNT, FitData
from icuflow.study.models import Preprocessing

# caret's nearZeroVar: one value is 19 times as common as the next, and at most a tenth of the values are distinct.
_MAX_FREQUENCY_RATIO = 19
_MAX_DISTINCT_FRACTION = 0.1
_CORRELATION_ROW_COUNT = 50_000


def find_dropped_columns(settings: Preprocessing, data: FitData) -> dict[str, str]:
    """Map the name of each column of `data` that the filters in `settings` drop to its first reason.

    Raises:
        IcuflowError: If no column remains, or a filter needs a column that `data` does not have.
    """
    is_observed = ~np.isnan(data.matrix)
    masks = {
        "left out": match_excluded_columns(settings.leave_out, data.columns),
        "hardly ever measured": np.count_nonzero(data.sum_by_patient(is_observed), axis=0) < MIN_PATIENT_COUNT,
    }
    if settings.min_entry_density is not None:
        masks["low entry density"] = _find_sparse_columns(data, settings.min_entry_density)
    if settings.max_missing is not None:
        masks["too often missing"] = (~is_observed).mean(axis=0) > settings.max_missing
    if settings.drop_near_constant:
        masks["near constant"] = np.array([_is_near_constant(values) for values in data.matrix.T])
    if settings.max_correlation is not None:
        remaining = ~np.any(list(masks.values()), axis=0)
        masks["correlated with another"] = _find_redundant_columns(data.matrix, remaining, settings.max_correlation)

    dropped: dict[str, str] = {}
    for reason, mask in masks.items():
        for index in np.flatnonzero(mask):
            dropped.setdefault(data.columns[index].name, reason)
    if len(dropped) == len(data.columns):
        raise IcuflowError(
            f"No feature is left to train on ({', '.join(dict.fromkeys(dropped.values()))}). "
            "Relax the `preprocessing` filters, or use concepts that this source records."
        )
    return dropped


def match_excluded_columns(patterns: Sequence[str], columns: Sequence[FeatureSpec]) -> np.ndarray:
    """Return a mask of the `columns` whose name or concept matches one of the glob `patterns`.

    Raises:
        IcuflowError: If a pattern matches no column, which is probably a typo.
    """
    mask = np.zeros(len(columns), bool)
    for pattern in patterns:
        matches = [fnmatchcase(column.name, pattern) or fnmatchcase(column.concept, pattern) for column in columns]
        if not any(matches):
            names = {name for column in columns for name in (column.name, column.concept)}
            raise IcuflowError(f"preprocessing.leave_out: {format_unknown_name('feature', pattern, names)}")
        mask |= matches
    return mask


def _find_sparse_columns(data: FitData, min_density: float) -> np.ndarray:
    """Mask the concepts with an entry density of at most `min_density`.

    This reads each concept's `count` column, because carried-forward values hide how often it is measured.
    """
    count_indices = {
        column.concept: index
        for index, column in reversed(list(enumerate(data.columns)))
        if column.statistic == "count" and not column.is_shifted
    }
    if not count_indices:
        raise IcuflowError(
            "preprocessing.min_entry_density needs the `count` statistic among the features. "
            "Add it, and exclude it from the model with `leave_out: ['*_count_*']`."
        )
    measured_counts = data.sum_by_patient(data.matrix[:, list(count_indices.values())] > 0)
    sample_counts = data.sum_by_patient(np.ones((len(data.labels), 1), bool))
    densities = dict(zip(count_indices, np.median(measured_counts / sample_counts, axis=0), strict=True))
    return np.array([densities.get(column.concept, 1) <= min_density for column in data.columns])


def _is_near_constant(values: np.ndarray) -> bool:
    counts = np.sort(np.unique(values[~np.isnan(values)], return_counts=True)[1])
    if len(counts) < 2:
        return True
    return bool(counts[-1] > _MAX_FREQUENCY_RATIO * counts[-2] and len(counts) <= _MAX_DISTINCT_FRACTION * counts.sum())


def _find_redundant_columns(matrix: np.ndarray, remaining: np.ndarray, max_correlation: float) -> np.ndarray:
    """Mask one column of each `remaining` pair whose correlation exceeds `max_correlation`.

    Pairs are visited from the strongest down, and lose the column with the larger mean absolute correlation.
    """
    indices = np.flatnonzero(remaining)
    correlations = np.abs(_compute_correlations(matrix[:: 1 + len(matrix) // _CORRELATION_ROW_COUNT, indices]))
    np.fill_diagonal(correlations, 0)
    totals = correlations.sum(axis=1)
    pairs = np.argwhere(np.triu(correlations) > max_correlation)
    mask = np.zeros(len(remaining), bool)
    for first, second in pairs[np.argsort(-correlations[tuple(pairs.T)], kind="stable")]:
        if not mask[indices[first]] and not mask[indices[second]]:
            redundant_index = first if totals[first] > totals[second] else second
            mask[indices[redundant_index]] = True
            totals -= correlations[redundant_index]
    return mask


def _compute_correlations(matrix: np.ndarray) -> np.ndarray:
    """Return Pearson's r over pairwise complete rows of `matrix`, with 0 where it is undefined."""
    is_observed = (~np.isnan(matrix)).astype(np.float64)
    values = np.nan_to_num(matrix).astype(np.float64)
    values = (values - values.sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)) * is_observed
    row_counts, sums = is_observed.T @ is_observed, values.T @ is_observed
    variances = row_counts * (np.square(values).T @ is_observed) - np.square(sums)
    is_defined = (row_counts > 2) & (variances > 1e-9 * np.square(sums))
    is_defined &= is_defined.T
    scale = np.sqrt(np.where(is_defined, variances * variances.T, np.inf))
    return (row_counts * (values.T @ values) - sums * sums.T) / scale
