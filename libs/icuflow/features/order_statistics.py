"""Percentiles of overlapping windows. A series is sorted once, and a window is a bit set over the ranks."""

from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, count_set_bits, to_unsigned
from icuflow.features.sorting import SortBuffers

_WORD_SHIFT = 6
_BLOCK_SHIFT = 11
"""A block is 2,048 ranks. A search skips whole blocks by their counts, so a long series barely slows it."""
_ONE = np.uint64(1)


class RankSet(NamedTuple):
    """A subset of the readings of one series, which supports constant-time updates and selection by order."""

    ranks: np.ndarray
    """The rank of each reading of the series."""
    words: np.ndarray
    """Bit r is set if the reading with rank r is a member."""
    block_counts: np.ndarray


def create_rank_set(capacity: int) -> RankSet:
    """Return uninitialized arrays for a series of up to `capacity` readings."""
    return RankSet(
        np.empty(capacity, np.uint64),
        np.empty((capacity >> _WORD_SHIFT) + 1, np.uint64),
        np.empty((capacity >> _BLOCK_SHIFT) + 1, np.int64),
    )


@compile_inner_loop
def reset_rank_set(members: RankSet, buffers: SortBuffers, size: int) -> None:
    """Make `members` the empty subset of the `size` readings that are sorted in `buffers`."""
    for rank in range(size):
        members.ranks[buffers.indices[rank]] = rank
    for word in range((size >> _WORD_SHIFT) + 1):
        members.words[word] = 0
        members.block_counts[word >> (_BLOCK_SHIFT - _WORD_SHIFT)] = 0


@compile_inner_loop
def toggle_member(members: RankSet, index: int, increment: int) -> None:
    """Add (`increment` 1) or remove (-1) the reading at `index` of the series."""
    rank = members.ranks[to_unsigned(index)]
    members.words[rank >> to_unsigned(_WORD_SHIFT)] ^= _ONE << (rank & to_unsigned(63))
    members.block_counts[rank >> to_unsigned(_BLOCK_SHIFT)] += increment


@compile_inner_loop
def find_member_ranks(members: RankSet, n: int, has_successor: bool) -> tuple[int, int]:
    """Return the rank of the `n`th smallest member, from 0, and that of the next one if `has_successor`."""
    words, block = members.words, 0
    while n >= members.block_counts[to_unsigned(block)]:
        n -= members.block_counts[to_unsigned(block)]
        block += 1
    word = block << (_BLOCK_SHIFT - _WORD_SHIFT)
    while n >= count_set_bits(words[to_unsigned(word)]):
        n -= count_set_bits(words[to_unsigned(word)])
        word += 1
    bits, position = words[to_unsigned(word)], 0
    for step in range(_WORD_SHIFT):  # A binary search for the longest prefix with at most n set bits.
        length = position + (32 >> step)
        position += (32 >> step) * (count_set_bits(bits << to_unsigned(64 - length)) <= n)
    rank = (word << _WORD_SHIFT) + position
    if not has_successor:
        return rank, rank
    bits &= ~_ONE << to_unsigned(position)
    while not bits:
        word += 1
        bits = words[to_unsigned(word)]
    return rank, (word << _WORD_SHIFT) + count_set_bits(~bits & (bits - _ONE))
