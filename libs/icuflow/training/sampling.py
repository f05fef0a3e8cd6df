"""Plan the stratified, weighted sample of a fold's training rows, from per-stay counts.

A row's stratum is the number of the plan's lookaheads at which it is positive. Its weight is the inverse of its
stratum's sampling fraction, so weighted sums estimate those over all rows at every lookahead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from icuflow.training.sample_summary import StayAggregates

DEFAULT_MAX_ROW_COUNT = 1_000_000

# Neighbouring rows of a stay are nearly identical, so the automatic size follows the number of stays.
_POSITIVE_ROWS_PER_EVENT_STAY = 12
_MAX_POSITIVE_ROW_COUNT = 60_000
_NEGATIVE_ROWS_PER_POSITIVE = 3
_NEGATIVE_ROWS_PER_STAY = 2
_MIN_AUTOMATIC_ROW_COUNT = 50_000
_MAX_AUTOMATIC_FRACTION = 0.8
"""A larger sample saves too little time to be worth its variance."""

_MIN_SHARED_LABEL_FRACTION = 0.9
_MIN_SHARED_EVENT_COUNT = 200
"""With this many event stays, a split that is stratified by another lookahead's label still has events in each part."""
_MARGIN_STANDARD_DEVIATIONS = 6


@dataclass(frozen=True)
class RowLimit:
    """The limit on the training rows of one fit."""

    max_rows: int
    is_automatic: bool = False
    """Whether to choose a smaller size from the data."""


@dataclass(frozen=True, eq=False)
class SamplePlan:
    """The rows that the fits of one fold and `lookaheads` train on. It is small enough for a task's closure."""

    lookaheads: tuple[str, ...]
    packed_stays: np.ndarray
    """The mask of the training stays, as bits."""
    population_counts: np.ndarray
    """The number of labelled rows in each stratum."""
    sample_counts: np.ndarray
    """The most rows that each stratum contributes."""
    shares_splits: bool
    """Whether all lookaheads can use the same inner splits, and therefore the same binned matrices."""

    @classmethod
    def from_counts(
        cls, aggregates: StayAggregates, stay_mask: np.ndarray, lookaheads: Sequence[str], limit: RowLimit
    ) -> Self:
        """Plan the sample of the stays in `stay_mask`, for one lookahead or for all those of `aggregates`."""
        labels = [aggregates.label_counts[lookahead] for lookahead in lookaheads]
        is_shared = len(labels) > 1
        counts = aggregates.stratum_counts if is_shared else np.column_stack([labels[0].negative, labels[0].positive])
        counts = counts[stay_mask]
        population_counts = counts.sum(axis=0)
        size = min(limit.max_rows, _choose_sample_size(counts) if limit.is_automatic else limit.max_rows)
        positive_size = size // (1 + _NEGATIVE_ROWS_PER_POSITIVE) if limit.is_automatic else size // 2
        sample_counts = _allocate_rows(population_counts, size, positive_size)
        event_count = min(np.count_nonzero(label.positive[stay_mask]) for label in labels)
        shares_splits = is_shared and population_counts.sum() > size and event_count >= _MIN_SHARED_EVENT_COUNT
        return cls(tuple(lookaheads), np.packbits(stay_mask), population_counts, sample_counts, bool(shares_splits))

    @property
    def row_count(self) -> int:
        return int(self.sample_counts.sum())

    @property
    def is_sampled(self) -> bool:
        return bool((self.sample_counts < self.population_counts).any())

    @cached_property
    def upper_fractions(self) -> np.ndarray:
        """For each stratum, a sampling fraction that almost surely selects at least its `sample_counts`."""
        margins = _MARGIN_STANDARD_DEVIATIONS * np.sqrt(self.sample_counts)
        return (self.sample_counts + margins) / self.population_counts.clip(1)

    @cached_property
    def lower_fractions(self) -> np.ndarray:
        """For each stratum, a sampling fraction that almost surely selects at most its `sample_counts`."""
        counts = np.maximum(
            self.sample_counts - _MARGIN_STANDARD_DEVIATIONS * np.sqrt(self.sample_counts), self.sample_counts / 4
        )
        return np.where(self.sample_counts < self.population_counts, counts / self.population_counts.clip(1), 1)

    def contains_stays(self, stays: np.ndarray) -> np.ndarray:
        """Return whether each of the stay indices `stays` is a training stay."""
        return (self.packed_stays[stays >> 3] >> (7 - (stays & 7))) & 1 == 1

    def compute_weights(self, strata: np.ndarray, priorities: np.ndarray) -> np.ndarray:
        """Return the weight of each candidate row: 0 unless it is among the lowest `priorities` of its stratum."""
        weights = np.zeros(len(strata), np.float32)
        for stratum, sample_count in enumerate(self.sample_counts):
            indices = np.flatnonzero(strata == stratum)
            indices = indices[np.argsort(priorities[indices], kind="stable")[:sample_count]]
            weights[indices] = self.population_counts[stratum] / max(len(indices), 1)
        return weights


def compute_strata(labels: np.ndarray) -> np.ndarray:
    """Return the number of 1s in each row of `labels`, which has a column per lookahead; -1 if all are NaN."""
    return np.where(np.isnan(labels).all(axis=1), -1, np.count_nonzero(labels == 1, axis=1))


def group_lookaheads(aggregates: StayAggregates) -> list[tuple[str, ...]]:
    """Return all lookaheads as one group if they label nearly the same rows, and otherwise each as its own."""
    min_row_count = min((counts.positive + counts.negative).sum() for counts in aggregates.label_counts.values())
    if min_row_count >= _MIN_SHARED_LABEL_FRACTION * aggregates.stratum_counts.sum():
        return [tuple(aggregates.label_counts)]
    return [(lookahead,) for lookahead in aggregates.label_counts]


def _choose_sample_size(counts: np.ndarray) -> int:
    """Return the automatic sample size for `counts`, which has a row for each stay and a column for each stratum."""
    stay_count, event_stay_count = int(counts.any(axis=1).sum()), int(counts[:, 1:].any(axis=1).sum())
    max_positive_count = min(_POSITIVE_ROWS_PER_EVENT_STAY * event_stay_count, _MAX_POSITIVE_ROW_COUNT)
    positive_count = min(int(counts[:, 1:].sum()), max(max_positive_count, event_stay_count))
    negative_count = max(_NEGATIVE_ROWS_PER_POSITIVE * positive_count, _NEGATIVE_ROWS_PER_STAY * stay_count)
    size, row_count = max(positive_count + negative_count, _MIN_AUTOMATIC_ROW_COUNT), counts.sum()
    return int(size if size <= _MAX_AUTOMATIC_FRACTION * row_count else row_count)


def _allocate_rows(population_counts: np.ndarray, size: int, positive_size: int) -> np.ndarray:
    """Divide `size` rows among the strata. Those with positives share `positive_size`, or all that is left."""
    sample_counts = population_counts.copy()
    remaining_count = max(positive_size, size - population_counts[0])
    strata = 1 + np.argsort(population_counts[1:], kind="stable")
    for position, stratum in enumerate(strata):
        sample_counts[stratum] = min(population_counts[stratum], max(1, remaining_count // (len(strata) - position)))
        remaining_count -= sample_counts[stratum]
    sample_counts[0] = min(population_counts[0], size - sample_counts[1:].sum())
    return sample_counts
