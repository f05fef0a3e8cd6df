"""Sorting for percentiles. Numba's own sorts allocate, which an inner loop cannot, and are several times slower."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, to_unsigned

_MAX_NETWORK_SIZE = 64


class SortBuffers(NamedTuple):
    """The result of `sort_values`, and its scratch space."""

    values: np.ndarray
    indices: np.ndarray
    """The original index of each of `values`."""
    bucket_offsets: np.ndarray


def create_sort_buffers(capacity: int) -> SortBuffers:
    """Return uninitialized arrays for sorting up to `capacity` values."""
    return SortBuffers(np.empty(capacity), np.empty(capacity, np.uint64), np.empty(capacity + 1, np.uint64))


def _iter_comparators(size: int) -> Iterator[tuple[int, int]]:
    """Yield the index pairs that Batcher's merge-exchange network compares to sort `size` values."""
    powers = [1 << exponent for exponent in reversed(range(max(size - 1, 0).bit_length()))]
    for bit in powers:
        passes = [(bit, 0), *((higher - bit, bit) for higher in powers if higher > bit)]
        for distance, expected_bit in passes:
            yield from ((i, i + distance) for i in range(size - distance) if i & bit == expected_bit)


_NETWORKS = [list(_iter_comparators(size)) for size in range(_MAX_NETWORK_SIZE + 1)]
_PAIRS = np.array([pair for network in _NETWORKS for pair in network], np.uint8)
_OFFSETS = np.cumsum([0, *map(len, _NETWORKS)]).astype(np.uint64)


@compile_inner_loop
def sort_prefix(values: np.ndarray, size: int, buffers: SortBuffers) -> None:
    """Sort `values[:size]` in place. A sorting network is branch-free, so it has no branch mispredictions."""
    if size > _MAX_NETWORK_SIZE:
        sort_values(values, size, buffers)
        for i in range(size):
            values[i] = buffers.values[i]
        return
    for step in range(_OFFSETS[size], _OFFSETS[size + 1]):
        i, j = _PAIRS[step, 0], _PAIRS[step, 1]
        first, second = values[i], values[j]
        values[i] = first if first < second else second
        values[j] = first if first > second else second


@compile_inner_loop
def sort_values(source: np.ndarray, size: int, buffers: SortBuffers) -> None:
    """Write `source[:size]` to `buffers` in ascending order.

    A counting sort into `size` equal ranges leaves little for the Shell sort, which bounds the cost of skewed values.
    """
    values, indices, offsets = buffers
    minimum, maximum = np.inf, -np.inf
    for i in range(size):
        minimum, maximum = (
            (minimum if minimum < source[i] else source[i]),
            (maximum if maximum > source[i] else source[i]),
        )
        offsets[i] = 0
    scale, offset, offsets[size] = size / (maximum - minimum), to_unsigned(0), 0
    for i in range(size):
        offsets[_find_bucket((source[i] - minimum) * scale, size)] += to_unsigned(1)
    for bucket in range(size + 1):
        offsets[bucket], offset = offset, offset + offsets[bucket]
    for i in range(size):
        bucket_index = _find_bucket((source[i] - minimum) * scale, size)
        offset = offsets[bucket_index]
        values[offset], indices[offset], offsets[bucket_index] = source[i], i, offset + to_unsigned(1)
    descent_count = 0
    for i in range(size - 1):
        descent_count += values[i] > values[i + 1]
    gap = 1 if descent_count else 0
    while 0 < gap < size // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, size):
            value, index, j = values[to_unsigned(i)], indices[to_unsigned(i)], i
            while j >= gap and values[to_unsigned(j - gap)] > value:
                values[to_unsigned(j)], indices[to_unsigned(j)] = (
                    values[to_unsigned(j - gap)],
                    indices[to_unsigned(j - gap)],
                )
                j -= gap
            values[to_unsigned(j)], indices[to_unsigned(j)] = value, index
        gap //= 3


@compile_inner_loop
def _find_bucket(position: float, size: int) -> np.uint64:
    return to_unsigned(int(position) if position < size else size)  # NaN results from equal or infinite values.
