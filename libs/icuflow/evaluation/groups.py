"""The groups of samples that are evaluated separately: all samples, each site, each fold and each subgroup."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from icuflow.errors import IcuflowError
from icuflow.evaluation.inputs import HeldOutStays, IntArray
from icuflow.evaluation.masking import Division, GroupCounts, Mask, round_significant
from icuflow.evaluation.results import Row
from icuflow.study.evaluation import Evaluation, Subgroup

UNKNOWN_LEVEL = "(unknown)"
MAX_LEVEL_COUNT = 50
_RARE_LEVEL = "(other)"
_DEFAULT_AGE_CUTS = (50.0, 70.0)
_MAX_DISCRETE_VALUE_COUNT = 6


@dataclass(frozen=True)
class StayGroup:
    """One group of a grouping, such as one site, with the counts of its patients and labelled samples."""

    stays: IntArray
    """The codes of its stays, in ascending order."""
    counts: GroupCounts
    negative_patient_count: int
    """The number of patients who have a sample with label 0."""
    sample_count: int
    event_sample_count: int
    is_size_masked: bool = False
    is_event_count_masked: bool = False
    """Also set if the size is masked."""

    @property
    def grouping(self) -> str:
        return self.counts.key[0]

    @property
    def name(self) -> str:
        return self.counts.key[1]

    @property
    def key(self) -> dict[str, str]:
        """The columns that identify the group in result tables."""
        return {"grouping": self.grouping, "group": self.name}

    @property
    def minority_patient_count(self) -> int:
        """The number of patients with the label that fewer patients have."""
        return min(self.counts.event_count, self.negative_patient_count)

    def is_too_small(self, settings: Evaluation) -> bool:
        """Return whether the group has fewer than `settings.min_events` patients of either label."""
        return self.minority_patient_count < settings.min_events


def build_groupings(held_out: HeldOutStays, settings: Evaluation) -> list[list[StayGroup]]:
    """Return the groups of `held_out` for each grouping: all, site, fold, then each of `settings.subgroups`.

    Raises IcuflowError if a subgroup's cuts do not match the type of its attribute.
    """
    groupings: dict[str, dict[str, IntArray]] = {
        "all": {"all": np.arange(held_out.stay.size)},
        "site": group_indices_by_name(held_out.site),
        "fold": group_indices_by_name(held_out.fold),
    }
    for subgroup in settings.subgroups:
        groups = _group_by_attribute(subgroup, held_out, settings.mask_below)
        if len(groups) > 1:  # A single group would repeat the pooled metrics.
            groupings.setdefault(subgroup.attribute, groups)

    def build_group(grouping: str, name: str, indices: IntArray) -> StayGroup:
        patients = held_out.patient[indices]
        positive_counts, negative_counts = held_out.positive_count[indices], held_out.negative_count[indices]
        return StayGroup(
            stays=held_out.stay[indices].astype(np.int32),
            counts=GroupCounts.from_rows((grouping, name), patients, positive_counts > 0),
            negative_patient_count=np.unique(patients[negative_counts > 0]).size,
            sample_count=int(positive_counts.sum() + negative_counts.sum()),
            event_sample_count=int(positive_counts.sum()),
        )

    return [[build_group(grouping, *group) for group in groups.items()] for grouping, groups in groupings.items()]


def group_indices_by_name(names: pl.Series) -> dict[str, IntArray]:
    """Return the row indices of each distinct value of `names`, in natural order: `fold 2` precedes `fold 10`."""
    frame = names.cast(pl.String).fill_null(UNKNOWN_LEVEL).to_frame("name").with_row_index()
    sort_keys = (pl.col("name").str.replace(r"\d+$", ""), pl.col("name").str.len_chars(), "name")
    groups = frame.group_by("name").agg("index").sort(sort_keys)
    return {name: indices.to_numpy() for name, indices in zip(groups["name"], groups["index"], strict=True)}


def group_indices_by_level(values: pl.Series, patient: IntArray, mask_below: int) -> dict[str, IntArray]:
    """Return the row indices of each level of `values`, given each row's `patient`.

    Levels with fewer than `mask_below` patients are merged, because the name of a rare level could identify them.
    """
    frame = pl.DataFrame({"name": values.cast(pl.String).fill_null(UNKNOWN_LEVEL), "patient": patient})
    sizes = frame.group_by("name").agg(pl.col("patient").n_unique()).filter(pl.col("patient") >= mask_below)
    common_levels = sizes.sort("patient", "name", descending=True)["name"].head(MAX_LEVEL_COUNT).to_list()
    name = pl.when(pl.col("name").is_in([*common_levels, UNKNOWN_LEVEL])).then("name").otherwise(pl.lit(_RARE_LEVEL))
    levels = group_indices_by_name(frame.select(name).to_series())
    return dict(sorted(levels.items(), key=lambda level: level[0] in (_RARE_LEVEL, UNKNOWN_LEVEL)))


def _group_by_attribute(subgroup: Subgroup, held_out: HeldOutStays, mask_below: int) -> dict[str, IntArray]:
    values = held_out.attributes[subgroup.attribute]
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if values.dtype.is_temporal():
        values = values.dt.date()
    sample_counts = held_out.positive_count + held_out.negative_count
    cuts: list[Any] = sorted({*(subgroup.cuts or _choose_default_cuts(subgroup.attribute, values, sample_counts))})
    if not cuts:
        return group_indices_by_level(values, held_out.patient, mask_below)
    if not (values.dtype.is_temporal() if isinstance(cuts[0], date) else values.dtype.is_numeric()):
        raise IcuflowError(
            f"evaluation.subgroups: the cuts do not match the type of attribute '{subgroup.attribute}' "
            f"({values.dtype}). Use numbers for a numeric attribute, dates for a time, and no cuts for text."
        )
    edges = [str(cut) if isinstance(cut, date) else f"{cut:g}" for cut in cuts]
    names = [f"< {edges[0]}", *(f"{low} to < {high}" for low, high in pairwise(edges)), f"≥ {edges[-1]}", UNKNOWN_LEVEL]
    bin_indices = pl.select(pl.sum_horizontal([values >= cut for cut in cuts])).to_series().to_numpy()
    bin_indices = np.where(values.is_null().to_numpy(), len(names) - 1, bin_indices)
    return {names[index]: np.flatnonzero(bin_indices == index) for index in np.unique(bin_indices)}


def _choose_default_cuts(attribute: str, values: pl.Series, sample_counts: IntArray) -> tuple[Any, ...]:
    """Return the cuts of `attribute`. Its tertiles are those of the samples, of which each of `values` has several."""
    order = values.arg_sort(nulls_last=True).head(values.count()).to_numpy()
    values, ranks = values.gather(order), sample_counts[order].cumsum()
    if attribute == "age":
        return _DEFAULT_AGE_CUTS
    if values.is_empty():
        return ()
    tertiles = tuple(values.gather(np.searchsorted(ranks, [ranks[-1] // 3, 2 * ranks[-1] // 3], "right")))
    if values.dtype.is_temporal():
        return tuple(tertile.replace(day=1) for tertile in tertiles)
    is_continuous = values.dtype.is_numeric() and values.n_unique() > _MAX_DISCRETE_VALUE_COUNT
    return tuple(map(round_significant, tertiles)) if is_continuous else ()


def count_divisions(held_out: HeldOutStays, groupings: list[list[StayGroup]]) -> list[Division]:
    """Return the patient counts of each of the `groupings` of `held_out`.

    If the folds are unions of sites, the counts of each fold's sites follow, since they sum to that fold's count.
    """
    divisions: list[Division] = [[group.counts for group in groups] for groups in groupings]
    site_counts = {counts.key[1]: counts for division in divisions for counts in division if counts.key[0] == "site"}
    site_folds = pl.DataFrame({"site": held_out.site, "fold": held_out.fold}).unique(maintain_order=True)
    if site_folds.height == len(site_counts):
        for fold in site_folds.partition_by("fold"):
            divisions.append([site_counts[name] for name in group_indices_by_name(fold["site"])])
    return divisions


def mask_groups(held_out: HeldOutStays, groupings: list[list[StayGroup]], mask: Mask) -> list[list[StayGroup]]:
    """Return the `groupings` of `held_out` with each group's masking flags set, after extending `mask` to them."""
    divisions = count_divisions(held_out, groupings)
    mask = mask.extend(divisions)
    return [
        [
            replace(group, is_size_masked=bool(size_flag), is_event_count_masked=bool(event_flag))
            for group, size_flag, event_flag in zip(groups, *mask.get_flags(division), strict=True)
        ]
        for groups, division in zip(groupings, divisions, strict=False)
    ]


def build_count_row(group: StayGroup, settings: Evaluation) -> Row:
    """Return the row of `group` in the `groups` table, without its masked counts. `settings` decides `too_small`."""
    row = group.key | {"too_small": group.is_too_small(settings)}
    sizes = {"patients": group.counts.patient_count, "samples": group.sample_count}
    event_counts = {"event_patients": group.counts.event_count, "event_samples": group.event_sample_count}
    return row | ({} if group.is_size_masked else sizes) | ({} if group.is_event_count_masked else event_counts)
