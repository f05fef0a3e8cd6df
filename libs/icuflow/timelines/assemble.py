"""Assemble cleaned events, in any order, into one row for each stay. Ingest and serving both use this module."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.concepts.dictionary import WEIGHT, ConceptDictionary, find_history_concepts
from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.timelines.batch import get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times, is_day_end
from icuflow.timelines.derived import derive_concept
from icuflow.timelines.episode_stops import apply_episode_stops
from icuflow.timelines.events import Events, concat_events
from icuflow.timelines.intervals import compute_running_levels
from icuflow.timelines.rows import build_timeline_rows
from icuflow.timelines.schema import CONTINUATION, EVENTS_SCHEMA, HISTORY_WINDOW, PRE_ADMISSION_WINDOW
from icuflow.timelines.sorting import sort_events
from icuflow.timelines.versions import deduplicate_versions


@dataclass(frozen=True)
class AssemblyResult:
    """The rows of the timelines table, with the event counts."""

    rows: pa.Table
    kept: int
    """The number of input events that `rows` contain."""
    dropped: Counter[str]
    """The number of all other input events, by reason."""
    known_times: np.ndarray
    """When each of the kept events became known."""


@dataclass(frozen=True)
class _StayBounds:
    """The first and last instants of each stay's events."""

    min_time: np.ndarray
    max_time: np.ndarray
    history_concepts: dict[int, int]
    """The result of `find_history_concepts`."""

    def has_overlap(self, events: Events, end: np.ndarray) -> np.ndarray:
        """Return whether each of `events`, which last until `end`, overlaps its stay or the stay's history."""
        min_times = self.min_time[events.stay]
        early_indices = np.flatnonzero(end < min_times)
        has_history = np.isin(events.concept[early_indices], list(self.history_concepts.items()))
        min_times[early_indices[has_history]] -= HISTORY_WINDOW - PRE_ADMISSION_WINDOW
        return (end >= min_times) & (get_earliest_times(events.time) <= self.max_time[events.stay])

    def move_to_history(self, events: Events) -> None:
        """Give the `events` before `min_time` their history concept, in place, so that no feature reads them."""
        for concept, history_concept in self.history_concepts.items():
            indices = np.flatnonzero(events.concept == concept)
            events.concept[indices[events.time[indices] < self.min_time[events.stay[indices]]]] = history_concept


def assemble_timelines(stays: pa.Table, events: pa.Table, dictionary: ConceptDictionary) -> AssemblyResult:
    """Build the timeline of each of `stays` (STAYS_SCHEMA) from `events` (EVENTS_SCHEMA).

    The `concept` of an event is an index into `dictionary`. Events outside their stay and duplicates are dropped.
    """
    bounds = _StayBounds(
        min_time=get_timestamps(stays, "admit_time") - PRE_ADMISSION_WINDOW,
        max_time=np.minimum(get_timestamps(stays, "discharge_time"), get_timestamps(stays, "observed_until")),
        history_concepts=find_history_concepts(dictionary),
    )
    kinds = np.array([concept.kind for concept in dictionary.values()])
    reading_rows, originals = _split_originals(normalize_events(events, kinds), _list_timeouts(dictionary) > 0)
    readings = _convert_to_events(reading_rows, np.full(reading_rows.num_rows, MAX_TIMESTAMP))
    is_inside = bounds.has_overlap(readings, readings.time) & ~np.isnan(readings.value)
    readings = readings.select_rows(is_inside)
    originals, computed_events, outside_indices = _resolve_originals(originals, readings, bounds, dictionary)

    unsorted_events = concat_events([readings, computed_events])
    bounds.move_to_history(unsorted_events)
    sorted_events = sort_events(unsorted_events, stays.num_rows, kinds == "amount")
    all_events = _derive_concepts(sorted_events, dictionary, stays.num_rows, kinds == "amount")

    is_source = sorted_events.item >= 0
    kept_count = int(is_source.sum()) + originals.num_rows - len(outside_indices)
    outside_count = int((~is_inside).sum()) + len(outside_indices)
    is_charted = originals["item"].to_numpy() != CONTINUATION
    is_charted[outside_indices] = False
    known_times = np.append(sorted_events.known[is_source], originals["known"].to_numpy()[is_charted])
    dropped = Counter({"outside the stay": outside_count, "repeated": events.num_rows - kept_count - outside_count})
    rows = build_timeline_rows(stays, all_events, originals, list(dictionary))
    return AssemblyResult(rows, kept_count, +dropped, known_times)


def normalize_events(events: pa.Table, kinds: np.ndarray) -> pa.Table:
    """Return `events` with every column of EVENTS_SCHEMA, given each concept's kind in `kinds`.

    Only rates and episodes keep their `end`. Any other row with an end summarizes its interval, and is known by then.
    """
    columns = {
        field.name: events[field.name] if field.name in events.column_names else pa.nulls(events.num_rows, field.type)
        for field in EVENTS_SCHEMA
    }
    if columns["end"].null_count < events.num_rows:
        concept, end = events["concept"].to_numpy(), columns["end"]
        has_duration = np.isin(kinds, ("rate", "episode"))[concept]
        # An interval within one date must not be empty, or its level would never be above 0.
        time = events["time"].to_numpy()
        is_within_date = pc.and_(pc.equal(end, time), is_day_end(time))
        columns["end"] = pc.if_else(has_duration, pc.if_else(is_within_date, time + 1, end), None)
        columns["known"] = pc.max_element_wise(columns["known"], pc.if_else(has_duration, None, end))
        columns["time"] = pc.max_element_wise(columns["time"], pc.if_else((kinds == "amount")[concept], end, None))
    columns["known"] = pc.max_element_wise(columns["known"], columns["time"])
    return pa.table(columns).cast(EVENTS_SCHEMA)


def _list_timeouts(dictionary: ConceptDictionary) -> np.ndarray:
    """Return each concept's `lasts` in microseconds, or 0."""
    timeouts = [parse_duration(concept.lasts) if concept.lasts else 0 for concept in dictionary.values()]
    return np.array(timeouts, np.int64)


def _split_originals(events: pa.Table, has_timeout: np.ndarray) -> tuple[pa.Table, pa.Table]:
    """Return the plain readings, and the originals: rows with a result id, an end, or a concept with a timeout."""
    is_original = pc.or_(events["result"].is_valid(), events["end"].is_valid())
    is_original = pc.or_(is_original, pa.array(has_timeout[events["concept"].to_numpy()]))
    if not pc.any(is_original).as_py():
        return events, EVENTS_SCHEMA.empty_table()
    return events.drop_columns(["result", "end"]).filter(pc.invert(is_original)), events.filter(is_original)


def _convert_to_events(rows: pa.Table, until: np.ndarray) -> Events:
    return Events(**{name: rows[name].to_numpy() for name in Events._fields if name != "until"}, until=until)


def _resolve_originals(
    originals: pa.Table, readings: Events, bounds: _StayBounds, dictionary: ConceptDictionary
) -> tuple[pa.Table, Events, np.ndarray]:
    """Return the distinct `originals`, the events computed from them, and the indices of those outside their stay.

    An original outside its stay is still stored, because it replaces the earlier versions of its result.
    """
    if not originals.num_rows:
        return originals, _convert_to_events(originals, np.empty(0, np.int64)), np.empty(0, np.int64)
    rows = deduplicate_versions(originals)
    events = _convert_to_events(rows, rows["until"].to_numpy().copy())
    events = events._replace(item=~events.item)
    timeouts = _list_timeouts(dictionary)[events.concept]
    end = pc.coalesce(rows["end"], pa.array(events.time - timeouts)).to_numpy()
    is_inside = bounds.has_overlap(events, np.maximum(end, events.time))
    is_valid = is_inside & ~np.isnan(events.value) & (events.known < events.until)
    is_interval = rows["end"].is_valid().to_numpy() | (timeouts > 0)

    start_times = np.maximum(events.time, bounds.min_time[events.stay])
    intervals = events._replace(time=start_times).select_rows(is_valid & is_interval)
    versions = events.select_rows(is_valid & ~is_interval)
    is_weight = np.array([name == WEIGHT for name in dictionary])
    weights = concat_events(source.select_rows(is_weight[source.concept]) for source in (readings, versions))
    is_episode = np.array([concept.kind == "episode" for concept in dictionary.values()])
    max_values = np.array([concept.range[1] for concept in dictionary.values()], float)
    intervals, end = apply_episode_stops(intervals, end[is_valid & is_interval], readings, is_episode)
    levels = compute_running_levels(intervals, end, weights, is_episode, max_values)
    levels = levels.select_rows(get_earliest_times(levels.time) <= bounds.max_time[levels.stay])
    return rows.drop_columns("until"), concat_events([versions, levels]), np.flatnonzero(~is_inside)


def _derive_concepts(events: Events, dictionary: ConceptDictionary, stay_count: int, is_amount: np.ndarray) -> Events:
    offsets = np.searchsorted(events.concept, np.arange(len(dictionary) + 1))
    series = {name: events.select_rows(slice(*offsets[index : index + 2])) for index, name in enumerate(dictionary)}
    for index, (name, concept) in enumerate(dictionary.items()):
        if concept.derive and any(series[anchor].size for anchor in concept.derive.at):
            inputs = [series[input_name] for input_name in (name, *concept.derive.inputs)]
            derived_events = derive_concept(index, concept.derive, concept.range, inputs, stay_count)
            if series[name].size:
                derived_events = sort_events(concat_events([series[name], derived_events]), stay_count, is_amount)
            series[name] = derived_events
    return concat_events(series.values())
