"""Convert events to the list columns of the timelines table, and back."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.durations import MAX_TIMESTAMP
from icuflow.timelines.batch import Timelines
from icuflow.timelines.events import Events
from icuflow.timelines.schema import EVENTS_SCHEMA, ORIGINAL_EVENT_TYPE, TIMELINE_SCHEMA
from icuflow.timelines.sorting import compute_sort_order


def build_timeline_rows(stays: pa.Table, events: Events, originals: pa.Table, concepts: Sequence[str]) -> pa.Table:
    """Return `stays` with the columns of TIMELINE_SCHEMA appended.

    `events` are sorted within each concept, `originals` are sorted by stay, and `concepts` names the concept indices.
    """
    events = events.select_rows(compute_sort_order(events.stay))
    names = pa.array(concepts, pa.string())
    series_starts = np.flatnonzero(np.diff(events.stay, prepend=-1) | np.diff(events.concept, prepend=-1))
    has_revisions = np.bincount(events.stay[events.until < MAX_TIMESTAMP], minlength=stays.num_rows) > 0
    delays = events.known - events.time
    in_revised_stay = has_revisions[events.stay]
    originals = originals.set_column(1, "concept", names.take(originals["concept"]))
    fields = [originals[field.name].combine_chunks() for field in ORIGINAL_EVENT_TYPE]
    structs = pa.StructArray.from_arrays(fields, fields=list(ORIGINAL_EVENT_TYPE))

    def group_by_stay(stay: np.ndarray, values: np.ndarray | pa.Array) -> pa.Array:
        offsets = np.searchsorted(stay, np.arange(stays.num_rows + 1, dtype=stay.dtype))
        return pa.ListArray.from_arrays(offsets.astype(np.int32), values)

    columns = [
        group_by_stay(events.stay[series_starts], names.take(events.concept[series_starts])),
        group_by_stay(events.stay[series_starts], np.diff(series_starts, append=events.size).astype(np.int32)),
        *(group_by_stay(events.stay, column) for column in (events.time, delays, events.value, events.item)),
        group_by_stay(events.stay[in_revised_stay], events.until[in_revised_stay]),
        group_by_stay(originals["stay"].to_numpy(), structs),
    ]
    return pa.table([*stays.columns, *columns], schema=pa.schema([*stays.schema, *TIMELINE_SCHEMA]))


def extract_input_events(rows: pa.Table, concepts: Sequence[str]) -> pa.Table:
    """Return the events that assemble to the timelines `rows`, so that more events can be added to them.

    In the result, `stay` is an index into `rows`, and `concept` is an index into `concepts`.
    """
    names, timelines = pa.array(concepts, pa.string()), Timelines.from_rows(rows)
    time, delay, value, _ = timelines.readings
    counts, item = np.diff(timelines.offsets), pc.list_flatten(rows["items"]).to_numpy()
    concept = pc.index_in(timelines.series_concept.cast(pa.string()), names).to_numpy()
    columns = [np.repeat(timelines.series_stay, counts), np.repeat(concept, counts), time, time + delay, value, item]
    reading_rows = pa.table([*columns, *[pa.nulls(len(time))] * 2], EVENTS_SCHEMA.names).filter(item >= 0)

    originals = rows["originals"].combine_chunks()
    concept, *fields = originals.flatten().flatten()
    columns = [pc.list_parent_indices(originals), pc.index_in(concept, names), *fields]
    original_rows = pa.table(columns, EVENTS_SCHEMA.names)
    return pa.concat_tables(table.cast(EVENTS_SCHEMA) for table in (reading_rows, original_rows))
