"""Sort and deduplicate events."""

import numpy as np

from icuflow.compiled import compile_kernel
from icuflow.durations import MAX_TIMESTAMP
from icuflow.timelines.events import Events


def sort_events(events: Events, stay_count: int, is_amount: np.ndarray) -> Events:
    """Sort `events` by concept, stay, time, known time and value, with at most one duplicate visible at any time.

    `stay_count` bounds the stay indices. For a concept in the mask `is_amount`, events of different items are distinct.
    """
    series = events.concept.astype(np.int64) * stay_count + events.stay
    order = compute_sort_order(series - series.min(initial=MAX_TIMESTAMP))
    is_tied = _sort_series_by_time(order, series, events.time)
    events = events.select_rows(order)
    if not is_tied.any():
        return events
    ties = events.select_rows(is_tied)
    tie_group = np.cumsum(_mark_group_starts(ties.concept, ties.stay, ties.time))
    source_item = np.maximum(ties.item, ~ties.item)
    ties = _remove_overlaps(ties, tie_group, np.where(is_amount[ties.concept], source_item, 0))
    tie_order = np.lexsort((ties.value, ties.known, tie_group))
    for column, values in zip(events, ties.select_rows(tie_order), strict=True):
        column[is_tied] = values
    return events.select_rows(events.known < events.until)


@compile_kernel
def compute_sort_order(keys: np.ndarray) -> np.ndarray:
    """Return the stable argsort of `keys`, which are small non-negative integers, in linear time."""
    starts = np.zeros((keys.max() if len(keys) else 0) + 2, np.int64)
    for key in keys:
        starts[key + 1] += 1
    starts = np.cumsum(starts)
    order = np.empty(len(keys), np.int64)
    for index, key in enumerate(keys):
        order[starts[key]] = index
        starts[key] += 1
    return order


@compile_kernel
def _sort_series_by_time(order: np.ndarray, series: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Sort each series' slice of `order` in place. Return the mask of entries whose time equals a neighbour's."""
    is_tied = np.zeros(len(order), np.bool_)
    start = 0
    while start < len(order):
        stop, is_sorted = start + 1, True
        while stop < len(order) and series[order[stop]] == series[order[start]]:
            is_sorted &= time[order[stop - 1]] <= time[order[stop]]
            stop += 1
        if not is_sorted:
            indices = order[start:stop].copy()
            for offset, source_index in enumerate(np.argsort(time[indices], kind="mergesort")):
                order[start + offset] = indices[source_index]
        for index in range(start + 1, stop):
            if time[order[index - 1]] == time[order[index]]:
                is_tied[index - 1] = is_tied[index] = True
        start = stop
    return is_tied


def _remove_overlaps(events: Events, tie_group: np.ndarray, item: np.ndarray) -> Events:
    """Shorten the visibility intervals of equal events until none overlap. Rows stay within their `tie_group`."""
    order = np.lexsort((events.item, events.known, item, events.value, tie_group))
    events = events.select_rows(order)
    group_starts = np.flatnonzero(_mark_group_starts(tie_group, events.value, item[order]))
    _trim_visibility(np.append(group_starts, events.size), events.known, events.until, events.item < 0)
    return events


@compile_kernel
def _trim_visibility(offsets: np.ndarray, known: np.ndarray, until: np.ndarray, is_computed: np.ndarray) -> None:
    """Trim `known` and `until` in place. A source event takes precedence, since it is stored nowhere else."""
    for group in range(len(offsets) - 1):
        source_known, covered_until = MAX_TIMESTAMP, -MAX_TIMESTAMP
        for i in range(offsets[group], offsets[group + 1]):
            if not is_computed[i]:
                until[i] = until[i] if source_known == MAX_TIMESTAMP else known[i]
                source_known = min(source_known, known[i])
        for i in range(offsets[group], offsets[group + 1]):
            if is_computed[i]:
                known[i], until[i] = max(known[i], covered_until), min(until[i], source_known)
                covered_until = max(covered_until, until[i])


def _mark_group_starts(*columns: np.ndarray) -> np.ndarray:
    """Return the mask of rows that differ from the previous row in any of `columns`."""
    is_changed = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.append(True, is_changed)
