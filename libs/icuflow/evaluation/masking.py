"""Small-cell suppression: which patient counts are masked, and the rounding that prevents deriving them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import compress
from typing import Self, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from icuflow.evaluation.inputs import BoolArray, IntArray

_SHARE_DENOMINATORS = (1000, 500, 200, 100, 50, 20, 10, 5, 4, 2)


@dataclass(frozen=True)
class GroupCounts:
    """The patient counts of one group, such as a site or a level of an attribute, in one table."""

    key: tuple[str, str]
    """The grouping and the group's name."""
    digest: bytes
    """Equal for groups of the same patients, such as a site and the fold that holds it out."""
    patient_count: int
    event_count: int
    non_event_count: int

    @classmethod
    def from_rows(cls, key: tuple[str, str], patients: IntArray, has_event: BoolArray, by_stay: bool = False) -> Self:
        """Return the counts of group `key`, given each row's entry in `patients` and `has_event`.

        With `by_stay`, a patient who has rows of both kinds counts both with and without the event.
        """
        patient_codes = np.unique(patients).astype(np.int64)
        event_count = np.unique(patients[has_event]).size
        non_event_count = np.unique(patients[~has_event]).size if by_stay else patient_codes.size - event_count
        return cls(key, sha256(patient_codes.tobytes()).digest(), patient_codes.size, event_count, non_event_count)


Division = Sequence[GroupCounts]
"""The counts of groups that sum to a published total."""


@dataclass(frozen=True)
class Mask:
    """The keys and digests of the groups whose size, or whose split by outcome, is masked in every table."""

    mask_below: int
    size_tokens: frozenset[Hashable] = frozenset()
    event_tokens: frozenset[Hashable] = frozenset()

    def extend(self, divisions: Iterable[Division]) -> "Mask":
        """Return the mask that also covers `divisions`. A group that one division masks is masked in all of them."""
        divisions = [division for division in divisions if len(division) > 1]
        mask, previous_mask = self, None
        while mask != previous_mask:
            previous_mask = mask
            for division in divisions:
                size_tokens, event_tokens = (
                    {token for group in compress(division, flags) for token in (group.key, group.digest)}
                    for flags in mask.get_flags(division)
                )
                mask = Mask(mask.mask_below, mask.size_tokens | size_tokens, mask.event_tokens | event_tokens)
        return mask

    def get_flags(self, division: Division) -> tuple[BoolArray, BoolArray]:
        """Return which groups of `division` have a masked size, and which have a masked split by outcome.

        A single group equals the total, so only its counts decide, and it inherits nothing from other divisions.
        """
        size_flags, event_flags = (
            np.array([len(division) > 1 and not tokens.isdisjoint((group.key, group.digest)) for group in division])
            for tokens in (self.size_tokens, self.event_tokens)
        )
        sizes, event_counts, non_event_counts = np.array(
            [(group.patient_count, group.event_count, group.non_event_count) for group in division]
        ).T
        size_flags = mask_complements(size_flags | is_small(sizes, self.mask_below), sizes, self.mask_below)
        has_small_count = is_small([event_counts, non_event_counts], self.mask_below).any(axis=0)
        return size_flags, mask_complements(event_flags | size_flags | has_small_count, event_counts, self.mask_below)

    def list_masked_groups(self, grouping: str) -> list[str]:
        """Return the names of the groups of `grouping` whose size is masked."""
        return sorted(token[1] for token in self.size_tokens if isinstance(token, tuple) and token[0] == grouping)


def is_small(patient_counts: ArrayLike, mask_below: int) -> BoolArray:
    """Return which `patient_counts` are positive and below `mask_below`. A count of 0 describes no patient."""
    counts = np.asarray(patient_counts)
    return (counts > 0) & (counts < mask_below)


def mask_complements(flags: BoolArray, counts: IntArray, mask_below: int) -> BoolArray:
    """Extend `flags` to the next smallest `counts` until subtraction gives only a sum that reaches `mask_below`."""
    flags = flags.copy()
    for index in np.lexsort((counts, counts == 0)):
        if not flags.any() or (flags.sum() > 1 and (counts[flags].sum() >= mask_below or not counts[index])):
            break
        flags[index] = True
    return flags


def round_share(share: SupportsFloat, row_count: int, mask_below: int) -> float:
    """Round a `share` of `row_count` rows to a step of at least `mask_below` / 2 rows, so that it reveals no count."""
    denominator = next((value for value in _SHARE_DENOMINATORS if value * mask_below <= 2 * row_count), 1)
    return round(float(share) * denominator) / denominator


def round_ratio(value: SupportsFloat) -> float:
    """Round `value` to two significant digits, because an exact ratio or p value would reveal its counts."""
    return float(f"{float(value):.2g}")


def round_significant(value: SupportsFloat) -> float:
    """Round `value` to three significant digits, so that a quantile does not reveal one patient's exact value."""
    return float(f"{float(value):.3g}")
