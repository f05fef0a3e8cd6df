"""Each input's distribution at each site, as cumulative shares at fixed edges.

The profile suffices to test for drift, and contains no individual patient's value.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from icuflow.evaluation.groups import group_indices_by_name
from icuflow.evaluation.inputs import FeatureSample, FloatArray, IntArray
from icuflow.evaluation.masking import round_ratio, round_share, round_significant
from icuflow.evaluation.results import Row

BinEdges = Mapping[str, Sequence[float]]
"""Edges by feature name. A feature with values from too few patients has no edges."""


def compute_decile_edges(sample: FeatureSample, min_patients: int) -> BinEdges:
    """Return the rounded deciles of one feature of each concept in `sample`, if `min_patients` patients have it."""
    edges = {}
    for feature, values in sample.select_representative_columns().items():
        has_value = ~np.isnan(values)
        has_enough_patients = np.unique(sample.patient[has_value]).size >= min_patients
        deciles = np.quantile(values[has_value], np.arange(1, 10) / 10) if has_enough_patients else ()
        edges[feature] = sorted(set(map(round_significant, deciles)))
    return edges


def iter_profile_rows(
    sample: FeatureSample, edges: BinEdges, min_patients: int, mask_below: int = 0, masked_sites: Collection[str] = ()
) -> Iterator[Row]:
    """Yield the `input_profile` rows of `sample` at `edges`, for all sites pooled (`site` is null) and for each site.

    A site with fewer than `min_patients` patients is omitted. Shares are rounded according to `mask_below`. Each of
    `masked_sites` reports their combined size, which is not masked.
    """
    masked_patients = sample.patient[sample.site.is_in(list(masked_sites)).to_numpy()]
    for site, indices in [(None, np.arange(sample.label.size)), *group_indices_by_name(sample.site).items()]:
        patient_codes, patient = np.unique(sample.patient[indices], return_inverse=True)
        if patient_codes.size < min_patients:
            continue
        size = _estimate_effective_size(masked_patients if site in masked_sites else patient)
        for feature, feature_edges in edges.items():
            values = sample.values[indices, sample.columns.index(feature)]
            for row in _iter_share_rows(values, patient, feature_edges, size, min_patients, mask_below):
                yield {"site": site, "concept": sample.get_concept(feature), "feature": feature, "size": size} | row


def _iter_share_rows(
    values: FloatArray, patient: IntArray, edges: Sequence[float], size: float, min_patients: int, mask_below: int
) -> Iterator[Row]:
    has_value = ~np.isnan(values)
    row = {"missing": round_share(1 - has_value.mean(), values.size, mask_below)}
    if not edges or np.count_nonzero(np.bincount(patient[has_value])) < min_patients:
        yield row
        return
    size_ratio = _estimate_effective_size(patient[has_value]) / _estimate_effective_size(patient)
    row["size_with_value"] = max(round(size * round_share(size_ratio, values.size, mask_below)), 1)
    values = np.sort(values[has_value])
    # Both sides of each edge are recorded, since integer scales such as the GCS have many values equal to an edge.
    edge_counts = (np.searchsorted(values, np.array(edges, values.dtype), side) for side in ("left", "right"))
    for edge, *counts in zip(edges, *edge_counts, strict=True):
        share_below, cumulative_share = (round_share(count / values.size, values.size, mask_below) for count in counts)
        yield row | {"edge": edge, "below": share_below, "at_most": cumulative_share}


def _estimate_effective_size(patient: IntArray) -> float:
    """Return Kish's effective sample size, rounded, assuming that the rows of each `patient` are identical."""
    return round_ratio(patient.size**2 / (np.bincount(patient) ** 2).sum())
