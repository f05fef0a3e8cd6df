"""Differences in the features' distributions between sites, and correlations between features."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy.special import kolmogorov
from scipy.stats import false_discovery_control

from icuflow.evaluation.groups import group_indices_by_name
from icuflow.evaluation.input_profile import compute_decile_edges, iter_profile_rows
from icuflow.evaluation.inputs import FeatureSample, FloatArray, IntArray
from icuflow.evaluation.masking import round_ratio, round_share, round_significant
from icuflow.evaluation.results import Results, Row
from icuflow.study.evaluation import Evaluation

OTHER_SITES = "(other sites)"
_MAX_CORRELATED_FEATURE_COUNT = 40
_MAX_PLOTTED_SHIFT_COUNT = 6
_SIGNIFICANCE_LEVEL = 0.05
_DECILE_SHARES = np.arange(1, 10) / 10


def describe_features(sample: FeatureSample, settings: Evaluation, masked_sites: Collection[str] = ()) -> Results:
    """Return the `site_shift`, `distributions`, `correlations` and `input_profile` tables of `sample`.

    The input profile is the reference for monitoring. `settings` provides `mask_below`, and `masked_sites` names the
    sites whose size is masked.
    """
    min_patients = max(settings.mask_below, 2)
    subsets = {"all": np.arange(sample.label.size), "event": np.flatnonzero(sample.label == 1)}
    shifts: list[Row] = []
    distributions: list[Row] = []
    for name, subset in subsets.items():
        indices = _sample_row_per_patient(subset, sample.patient)
        values, sites = sample.values[indices], group_indices_by_name(sample.site.gather(indices))
        subset_shifts = _test_site_shifts(values, sites, sample.columns, min_patients, settings.mask_below)
        shifts += [{"samples": name} | row for row in subset_shifts]
        distributions += [{"samples": name} | row for row in _iter_shift_deciles(subset_shifts, values, sites, sample)]
    edges = compute_decile_edges(sample, min_patients)
    return Results.from_rows(
        {"lookahead": sample.lookahead},
        site_shift=shifts,
        distributions=distributions,
        input_profile=iter_profile_rows(sample, edges, min_patients, settings.mask_below, masked_sites),
        correlations=_compute_correlations(sample, min_patients),
    )


def _sample_row_per_patient(indices: IntArray, patient: IntArray) -> IntArray:
    """Draw one of `indices` for each `patient`, because the tests assume independent samples."""
    shuffled = np.random.default_rng(0).permutation(indices)
    return shuffled[np.unique(patient[shuffled], return_index=True)[1]]


def _test_site_shifts(
    values: FloatArray, sites: dict[str, IntArray], columns: tuple[str, ...], min_patients: int, mask_below: int
) -> list[Row]:
    """Test each of `columns` at each of `sites` against the other sites, and return the most significant first.

    The q value controls the false discovery rate over all these tests.
    """
    rows: list[Row] = []
    for feature, column in zip(columns, values.T, strict=True):
        pooled_values = _sort_without_nan(column)
        for site, indices in sites.items():
            site_values = _sort_without_nan(column[indices])
            if (smaller_size := min(site_values.size, pooled_values.size - site_values.size)) >= min_patients:
                ks, p_value = run_ks_test(site_values, pooled_values)
                ks = round_share(ks, smaller_size, mask_below)
                rows.append({"site": site, "feature": feature, "ks": ks, "p_value": p_value})
    q_values = false_discovery_control([row["p_value"] for row in rows]) if rows else []
    round_value = round_ratio if mask_below else float
    for row, q_value in zip(rows, q_values, strict=True):
        row.update(p_value=round_value(row["p_value"]), q_value=round_value(q_value))
    return sorted(rows, key=lambda row: (row["q_value"], -row["ks"]))


def _sort_without_nan(values: FloatArray) -> FloatArray:
    return np.sort(values[~np.isnan(values)])


def run_ks_test(site_values: FloatArray, pooled_values: FloatArray) -> tuple[float, float]:
    """Return the two-sided Kolmogorov-Smirnov statistic and p value of `site_values` against the other values.

    Both arrays must be sorted. `pooled_values` includes `site_values`, so that it is sorted once for all sites.
    """
    other_count = pooled_values.size - site_values.size
    ks = 0.0
    for side in ("left", "right"):  # The distance is largest at one of `site_values`, or just below it.
        site_ranks = np.searchsorted(site_values, site_values, side)
        other_ranks = np.searchsorted(pooled_values, site_values, side) - site_ranks
        ks = max(ks, float(np.abs(site_ranks / site_values.size - other_ranks / other_count).max()))
    sqrt_size = np.sqrt(site_values.size * other_count / pooled_values.size)
    return ks, float(kolmogorov((sqrt_size + 0.12 + 0.11 / sqrt_size) * ks))  # Stephens' small-sample correction.


def _iter_shift_deciles(
    shifts: list[Row], values: FloatArray, sites: dict[str, IntArray], sample: FeatureSample
) -> Iterator[Row]:
    """Yield the deciles at the site and at the other sites for the most significant `shifts`, one for each concept."""
    concept_shifts: dict[str, Row] = {}
    for shift in shifts:
        if shift["q_value"] < _SIGNIFICANCE_LEVEL:
            concept_shifts.setdefault(sample.get_concept(shift["feature"]), shift)
    for shift in list(concept_shifts.values())[:_MAX_PLOTTED_SHIFT_COUNT]:
        column, indices = values[:, sample.columns.index(shift["feature"])], sites[shift["site"]]
        for site, site_values in ((shift["site"], column[indices]), (OTHER_SITES, np.delete(column, indices))):
            for share, value in zip(_DECILE_SHARES, np.nanquantile(site_values, _DECILE_SHARES), strict=True):
                yield {"site": site, "feature": shift["feature"], "share": share, "value": round_significant(value)}


def _compute_correlations(sample: FeatureSample, min_patients: int) -> Iterator[Row]:
    """Yield Spearman's correlations between the least often missing concepts, over the patients who have both."""
    indices = _sample_row_per_patient(np.arange(sample.label.size), sample.patient)
    frame = pd.DataFrame({name: values[indices] for name, values in sample.select_representative_columns().items()})
    frame = frame.loc[:, (frame.nunique() > 1) & (frame.count() >= min_patients)]
    frame = frame[frame.count().nlargest(_MAX_CORRELATED_FEATURE_COUNT).index]
    for feature, correlations in frame.corr("spearman", min_periods=min_patients).items():
        yield from ({"feature": feature, "other": name, "spearman": value} for name, value in correlations.items())
