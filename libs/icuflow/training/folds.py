"""Split stays into training and test sets for each validation scheme. No patient is in both sets."""

from datetime import UTC, datetime, time

import numpy as np
import polars as pl

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.models.patient_splits import assign_patient_folds, sample_patients
from icuflow.study.validation import DEFAULT_FOLD_COUNT, DEFAULT_TEST_SHARE, MAX_FOLD_COUNT, Validation
from icuflow.training.jobs import Fold
from icuflow.training.samples import StayIndex
from icuflow.yaml_loader import parse_boolean_word

_TestMasks = dict[str, np.ndarray]
"""A mask over the internal stays for each fold name."""


def build_folds(validation: Validation, stay_index: StayIndex, seed: int) -> list[Fold]:
    """Return the internal folds of `validation`, followed by the fold of the final model.

    Raises:
        IcuflowError: The stays of `stay_index` cannot be split as `validation` specifies.
    """
    is_internal = ~stay_index.external
    folds = []
    for name, test_mask in _select_test_stays(validation, stay_index, seed).items():
        test = np.zeros(len(stay_index), bool)
        test[is_internal] = test_mask
        folds.append(Fold(name, is_internal & ~stay_index.expand_to_patients(test), test))
    return [*folds, Fold(None, is_internal, stay_index.external)]


def require_sites(validation: Validation, site_count: int) -> None:
    """Raise `IcuflowError` if the scheme is `leave_one_site_out` and `site_count` is below 2."""
    if validation.scheme == "leave_one_site_out" and site_count < 2:
        raise IcuflowError(
            "validation.scheme: leave_one_site_out needs at least two sites, and the cohort has a single site. "
            "Use `validation: {scheme: k_fold}`, or add the records of another site."
        )


def _select_test_stays(validation: Validation, stay_index: StayIndex, seed: int) -> _TestMasks:
    is_internal = ~stay_index.external
    stays = stay_index.stays.filter(is_internal)
    patients, had_event = stay_index.patients[is_internal], stay_index.had_event[is_internal]
    if validation.scheme == "external":
        return {}
    if validation.scheme == "leave_one_site_out":
        return _split_by_site(validation, stays["site"])
    if validation.scheme == "k_fold":
        fold_count = validation.folds or DEFAULT_FOLD_COUNT
        if fold_count > len(np.unique(patients)):
            raise IcuflowError(f"validation.folds: the cohort has fewer patients than the {fold_count} folds.")
        return _build_fold_masks(assign_patient_folds(patients, had_event, fold_count, seed), fold_count)
    if validation.by in (None, "patient"):
        return {"holdout": sample_patients(patients, had_event, validation.share or DEFAULT_TEST_SHARE, seed)}
    return {"holdout": _select_by_attribute(validation, stays[validation.by], seed)}


def _build_fold_masks(fold_indices: np.ndarray, fold_count: int) -> _TestMasks:
    return {f"fold {index + 1}": fold_indices == index for index in range(fold_count)}


def _split_by_site(validation: Validation, sites: pl.Series) -> _TestMasks:
    names, site_indices = _encode_sorted_levels(sites)
    require_sites(validation, len(names))
    if validation.folds is None:
        if len(names) > MAX_FOLD_COUNT:
            raise IcuflowError(
                f"The cohort has {len(names)} sites, and the limit is {MAX_FOLD_COUNT} folds. "
                "Group the sites with `validation: {folds: 10}`."
            )
        return {name: site_indices == index for index, name in enumerate(names)}
    if validation.folds > len(names):
        raise IcuflowError(f"{len(names)} sites cannot fill {validation.folds} folds. Lower `validation.folds`.")
    return _build_fold_masks(
        _assign_balanced_groups(np.bincount(site_indices), validation.folds)[site_indices], validation.folds
    )


def _encode_sorted_levels(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """Return the sorted distinct values of `column`, and each row's index into them."""
    text = column.cast(pl.String).fill_null("")
    return text.unique().sort().to_list(), text.rank("dense").to_numpy().astype(np.int64) - 1


def _assign_balanced_groups(site_sizes: np.ndarray, fold_count: int) -> np.ndarray:
    """Return each site's group index. In descending size, each site joins the smallest group."""
    groups, group_sizes = np.empty(len(site_sizes), int), np.zeros(fold_count, int)
    for site in np.argsort(-site_sizes, kind="stable"):
        groups[site] = group_sizes.argmin()
        group_sizes[groups[site]] += site_sizes[site]
    return groups


def _select_by_attribute(validation: Validation, column: pl.Series, seed: int) -> np.ndarray:
    share = validation.share or DEFAULT_TEST_SHARE
    if validation.values is not None:
        test_mask = np.any([_match_value(column, value) for value in validation.values], axis=0)
    elif validation.since is not None:
        test_mask = (column >= datetime.combine(validation.since, time(), UTC)).to_numpy()
    elif validation.by == "admit_time":
        times = column.to_physical().to_numpy()
        test_mask = times > np.quantile(times, 1 - share, method="lower")
    else:
        test_mask = _sample_levels(column, share, seed)
    if test_mask.all() or not test_mask.any():
        raise IcuflowError(
            f"The holdout by {validation.by} takes {'every' if test_mask.any() else 'no'} stay of the cohort. "
            "Change `validation` so that neither the training set nor the test set is empty."
        )
    return test_mask


def _match_value(column: pl.Series, value: str | bool) -> np.ndarray:
    if column.dtype == pl.Boolean:
        value = parse_boolean_word(value)
    expected = pl.Series([value]).cast(pl.String)
    if column.dtype.is_numeric():
        expected = expected.cast(column.dtype, strict=False).cast(pl.String)
    is_equal = (column.cast(pl.String) == expected).fill_null(False).to_numpy()
    if is_equal.any():
        return is_equal
    if column.name == "site":
        raise IcuflowError(f"validation.values: {format_unknown_name('site', str(value), column.unique())}")
    raise IcuflowError(f"validation.values: no stay of the cohort has '{value}' as its {column.name}.")


def _sample_levels(column: pl.Series, share: float, seed: int) -> np.ndarray:
    """Select whole levels of `column` in a seeded order, until their share of the stays is closest to `share`."""
    names, level_indices = _encode_sorted_levels(column)
    order = np.random.default_rng(seed).permutation(len(names))
    cumulative_shares = np.cumsum(np.bincount(level_indices)[order]) / len(column)
    level_count = 1 + np.abs(cumulative_shares[: max(1, len(names) - 1)] - share).argmin()
    return np.isin(level_indices, order[:level_count])
