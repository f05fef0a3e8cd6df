"""Events as parallel NumPy arrays, the form in which kernels take them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inner_loop, compile_kernel
from icuflow.timelines.schema import COMPUTED_ITEM

EventBuffer = list[tuple[int, int, int, int, int, float]]
"""Computed events as a kernel accumulates them: stay, concept, time, known, until, value."""


class Events(NamedTuple):
    """An event is visible at t if `known <= t < until`. `known` is never before `time`."""

    stay: np.ndarray
    concept: np.ndarray
    time: np.ndarray
    known: np.ndarray
    until: np.ndarray
    value: np.ndarray
    item: np.ndarray

    @property
    def size(self) -> int:
        return len(self.time)

    def select_rows(self, selection: np.ndarray | slice) -> "Events":
        """Return the events at `selection`, which is a mask, an array of indices or a slice."""
        if isinstance(selection, slice):
            return Events(*(column[selection] for column in self))
        indices = np.flatnonzero(selection) if selection.dtype == bool else selection
        return Events(*(column.take(indices) for column in self))


def concat_events(batches: Iterable[Events]) -> Events:
    """Concatenate `batches` of events, column by column."""
    return Events(*map(np.concatenate, zip(*batches, strict=True)))


def build_computed_events(rows: np.ndarray, value: np.ndarray) -> Events:
    """Build events with COMPUTED_ITEM from the `rows` and `value` that `as_arrays` returns."""
    stay, concept, time, known, until = rows
    item = np.full(len(time), COMPUTED_ITEM, np.int32)
    return Events(stay.astype(np.int32), concept.astype(np.int16), time, known, until, value, item)


@compile_inner_loop
def find_last_visible(
    time: np.ndarray,
    known: np.ndarray,
    until: np.ndarray,
    start: int,
    stop: int,
    min_time: int,
    now: int,
    next_change: int,
) -> tuple[int, int]:
    """Return the last event in `start:stop` that is visible at `now` and not before `min_time`, or -1.

    The second result is `next_change`, lowered to the next time at which the first can change.
    """
    index, i = -1, stop - 1
    while index < 0 and i >= start and time[i] >= min_time:
        if now < known[i]:
            next_change = min(next_change, known[i])
        elif now < until[i]:
            index, next_change = i, min(next_change, until[i])
        i -= 1
    return index, next_change


@compile_kernel
def append_event(buffer: EventBuffer, stay: int, concept: int, time: int, known: int, until: int, value: float) -> None:
    """Append an event to `buffer`, or extend the previous version if it has the same value and ends at `known`."""
    if buffer and buffer[-1][:3] == (stay, concept, time) and buffer[-1][4:] == (known, value):
        known = buffer.pop()[3]
    buffer.append((stay, concept, time, known, until, value))


@compile_kernel
def create_event_buffer() -> EventBuffer:
    """Return an empty buffer."""
    # Numba infers the type of an empty list from a comprehension.
    return [(0, 0, 0, 0, 0, 0.0) for _ in range(0)]


@compile_kernel
def as_arrays(buffer: EventBuffer) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer fields of `buffer`, with shape (5, events), and its values."""
    rows, value = np.empty((5, len(buffer)), np.int64), np.empty(len(buffer))
    for i, event in enumerate(buffer):
        rows[0, i], rows[1, i], rows[2, i], rows[3, i], rows[4, i], value[i] = event
    return rows, value
