"""Point-in-time selection of a concept's readings by a score's context.

A delayed or revised state, such as a sedative that is stored hours after its start, creates a new version of each
reading that it affects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_kernel
from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.features.study_timelines import StudyTimelines
from icuflow.severity.rules import Context, State
from icuflow.timelines.batch import Readings, Timelines
from icuflow.timelines.events import find_last_visible


class _Versions(NamedTuple):
    """Versions of readings, sorted by stay and time. Version i is visible at t if `known[i] <= t < until[i]`."""

    stay: np.ndarray
    time: np.ndarray
    known: np.ndarray
    until: np.ndarray
    value: np.ndarray


def apply_context(timelines: StudyTimelines, concept: str, context: Context) -> Timelines:
    """Return the `timelines` of `concept` alone, with the readings outside `context` dropped or replaced."""
    selected = _select_versions(timelines, concept)
    if context.during:
        selected, excluded = _split_by_states(selected, timelines, context.during)
    else:
        excluded = _select_rows(selected, slice(0))
    if context.outside:
        matched, selected = _split_by_states(selected, timelines, context.outside)
        excluded = _concatenate_versions(excluded, matched)
    if context.fallback is not None:
        selected = _sort_versions(selected)
        excluded, prior_indices = _join_as_of(excluded, selected, MAX_TIMESTAMP)
        baseline = np.append(selected.value, context.fallback)[prior_indices]
        selected = _concatenate_versions(selected, excluded._replace(value=np.maximum(excluded.value, baseline)))
    stay, time, known, until, value = _sort_versions(selected)
    return Timelines.from_concept(
        concept, timelines.stored.stay_count, stay, Readings(time, known - time, value, until)
    )


def _split_by_states(
    versions: _Versions, timelines: StudyTimelines, states: Sequence[State]
) -> tuple[_Versions, _Versions]:
    """Return the `versions` at whose time any of `states` is true, and the remaining versions."""
    matched = []
    for state in states:
        levels = _select_versions(timelines, state.concept)
        max_age = parse_duration(state.within) if state.within else MAX_TIMESTAMP
        versions, level_indices = _join_as_of(versions, levels, max_age)
        is_in_state = np.append(state.evaluate_values(levels.value), False)[level_indices]
        matched.append(_select_rows(versions, is_in_state))
        versions = _select_rows(versions, ~is_in_state)
    return _concatenate_versions(*matched), versions


def _join_as_of(left: _Versions, right: _Versions, max_age: int) -> tuple[_Versions, np.ndarray]:
    """Split `left` into versions, each with the index of the last visible `right` reading up to its time, or -1.

    `right` must be sorted; `left` may be in any order. A `right` reading older than `max_age` does not match.
    """
    if not len(right.time):
        return left, np.full(len(left.time), -1)
    start, stop = np.searchsorted(right.stay, left.stay), np.searchsorted(right.stay, left.stay, side="right")
    left_indices, known, until, right_indices = _list_versions(left, right, start, stop, max_age).T
    return _select_rows(left, left_indices)._replace(known=known.copy(), until=until.copy()), right_indices


@compile_kernel
def _list_versions(left: _Versions, right: _Versions, start: np.ndarray, stop: np.ndarray, max_age: int) -> np.ndarray:
    """Return one row for each version: its index in `left`, known, until, and its index in `right`."""
    versions = [(0, 0, 0, 0) for _ in range(0)]
    for row in range(len(left.time)):
        time, known_time = left.time[row], left.known[row]
        end = start[row] + np.searchsorted(right.time[start[row] : stop[row]], time, side="right")
        while known_time < left.until[row]:
            right_index, update_time = find_last_visible(
                right.time, right.known, right.until, start[row], end, time - max_age, known_time, left.until[row]
            )
            versions.append((row, known_time, update_time, right_index))
            known_time = update_time
    result = np.empty((len(versions), 4), np.int64)
    for index, version in enumerate(versions):
        result[index, 0], result[index, 1], result[index, 2], result[index, 3] = version
    return result


def _select_versions(timelines: StudyTimelines, concept: str) -> _Versions:
    stay, (time, delay, value, until) = timelines.select_concept(concept)
    return _Versions(stay, time, time + delay, until, value)


def _select_rows(versions: _Versions, selector: np.ndarray | slice) -> _Versions:
    return _Versions(*(column[selector] for column in versions))


def _concatenate_versions(*batches: _Versions) -> _Versions:
    return _Versions(*map(np.concatenate, zip(*batches, strict=True)))


def _sort_versions(versions: _Versions) -> _Versions:
    return _select_rows(versions, np.lexsort((versions.value, versions.known, versions.time, versions.stay)))
