"""Convert a source table's rows to cleaned, linked events, and account for every row."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import NamedTuple, Self

import polars as pl
import pyarrow as pa

from icuflow.cleaning.cleaner import UNMAPPED, EventCleaner, RowCounts
from icuflow.cleaning.event_times import read_event_times, shift_to_interval_end
from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.infusions import CONTINUED, build_continuations
from icuflow.cleaning.linking import StayLinker
from icuflow.cleaning.netting import net_amounts
from icuflow.concepts.dictionary import ConceptDictionary, list_laboratory_concepts
from icuflow.errors import IcuflowError
from icuflow.ingest import unmatched_events
from icuflow.readers.batch import Batch, align_batches_by_key
from icuflow.sources.interface import EventTable
from icuflow.timelines.schema import EVENTS_SCHEMA

NO_TIME = "no time"
END_BEFORE_START = "ends before it starts"

_TIME_COLUMNS = ("time", "known", "end")
_TIME = pl.col("time")
_TIME_ERROR = pl.when(_TIME.is_null()).then(pl.lit(NO_TIME)).when(pl.col("end") < _TIME).then(pl.lit(END_BEFORE_START))
_EVENT_DTYPES = pl.DataFrame(EVENTS_SCHEMA.empty_table()).schema


@dataclass(frozen=True)
class EventBatch:
    """The linked events of one batch of rows, and the counts of what happened to those rows."""

    events: pl.DataFrame
    row_counts: RowCounts
    implausible: Counter[tuple[str, str]]
    """Values outside their range, by concept and site."""
    unmatched: pl.DataFrame
    """Unlinked events that have no stay or lie outside it, if the table keeps them."""


class NetRows(NamedTuple):
    """Cleaned rows of `net` rules. All such rows of a stay must be netted together, whichever batch they are in."""

    rows: pl.DataFrame
    offset_columns: tuple[str, ...]

    def split_by_id(self, group_count: int) -> Iterator[tuple[int, Self]]:
        """Yield the rows in up to `group_count` groups, each with its index, which depends only on a row's id."""
        key = "patient_id" if "patient_id" in self.rows.columns else "stay_id"
        indices = _hash_ids(read_ids(self.rows, key)).fill_null(0) % group_count
        groups = self.rows.with_columns(_group=indices).partition_by("_group", as_dict=True, include_key=False)
        return ((index, self._replace(rows=rows)) for (index,), rows in groups.items())


def read_events(
    table: EventTable, dictionary: ConceptDictionary, linker: StayLinker, batches: Iterable[Batch]
) -> Iterator[EventBatch]:
    """Clean `batches` of `table` with `dictionary`, link their events with `linker`, and yield each batch's result.

    Raises:
        IcuflowError: If a row has an invalid value. The message names its file and line.
    """
    net_rows: list[NetRows] = []
    yield from read_unnetted_events(table, dictionary, linker, net_rows.append, batches)
    yield from net_events(table, dictionary, linker, net_rows)


def read_unnetted_events(
    table: EventTable,
    dictionary: ConceptDictionary,
    linker: StayLinker,
    defer_rows: Callable[[NetRows], None],
    batches: Iterable[Batch],
) -> Iterator[EventBatch]:
    """Read as `read_events` does, but pass the rows of `net` rules to `defer_rows`, for a later `net_events`."""
    cleaner = EventCleaner(table.codes, dictionary, table.accepts_concept_names)
    for batch in _transform_batches(table, batches):
        with batch.locate_errors() as rows:
            kept_rows, drop_counts = _drop_rows(rows, pl.col("drop") if "drop" in rows.columns else pl.lit(None))
            # Cleaning comes first because it drops most rows, whose times then need no parsing.
            cleaned = cleaner.clean_rows(kept_rows.drop("drop", "label", strict=False))
            timed_rows, offsets, time_counts = _parse_times(table, cleaned.events)
            timed_rows = _apply_lab_delay(timed_rows, table.lab_delay, dictionary)
            if timed_rows["net"].count():
                defer_rows(NetRows(timed_rows.filter(pl.col("net").is_not_null()), tuple(offsets)))
                timed_rows = timed_rows.filter(pl.col("net").is_null())
            continuations = build_continuations(timed_rows, dictionary)
            events, unmatched, link_counts = _link_events(table, linker, timed_rows.vstack(continuations), offsets)
            link_counts += RowCounts(added=len(continuations), repaired=+Counter({CONTINUED: len(continuations)}))
        uncleaned = drop_counts + Counter({UNMAPPED: batch.skipped.total()})
        row_counts = RowCounts(read=uncleaned.total(), dropped=uncleaned, unmapped=batch.skipped) + cleaned.row_counts
        row_counts = row_counts + time_counts + link_counts + _count_labels(kept_rows)
        yield EventBatch(events, row_counts, _count_by_site(cleaned.implausible, linker, dictionary), unmatched)


def net_events(
    table: EventTable, dictionary: ConceptDictionary, linker: StayLinker, net_rows: Iterable[NetRows]
) -> Iterator[EventBatch]:
    """Net and link `net_rows`, which are all the deferred rows of `table` for their stays."""
    frames_by_offsets: defaultdict[tuple[str, ...], list[pl.DataFrame]] = defaultdict(list)
    for rows, offset_columns in net_rows:
        frames_by_offsets[offset_columns].append(rows)
    for offset_columns, frames in frames_by_offsets.items():
        netting_result = net_amounts(pl.concat(frames, how="diagonal_relaxed"), table.codes, dictionary)
        rows = netting_result.events
        if frames[0].schema.get("result") == pl.Int64:  # Netting makes the source's hashes text, and adds its own keys.
            rows = rows.with_columns(rows["result"].cast(pl.Int64, strict=False).fill_null(_hash_ids(rows["result"])))
        events, unmatched, link_counts = _link_events(table, linker, rows, list(offset_columns))
        implausible = _count_by_site(netting_result.implausible, linker, dictionary)
        yield EventBatch(events, netting_result.row_counts + link_counts, implausible, unmatched)


def _transform_batches(table: EventTable, batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in align_batches_by_key(batches, "patient_id") if table.needs_whole_patients else batches:
        with batch.locate_errors() as rows:
            yield replace(batch, rows=table.transform(rows)) if table.transform else batch


def _parse_times(table: EventTable, cleaned: pl.DataFrame) -> tuple[pl.DataFrame, list[str], RowCounts]:
    """Return the rows with times in microseconds, the names of the columns that are offsets, and the row counts."""
    offsets = [name for name in _TIME_COLUMNS if cleaned.schema.get(name) == pl.Duration]
    timed_rows, repaired = read_event_times(cleaned, table.times, table.zoned_times)
    timed_rows, drop_counts = _drop_rows(timed_rows, _TIME_ERROR)
    return shift_to_interval_end(timed_rows, table.delay), offsets, RowCounts(dropped=drop_counts, repaired=repaired)


def _apply_lab_delay(rows: pl.DataFrame, delay: int, dictionary: ConceptDictionary) -> pl.DataFrame:
    """Set the missing `known` time of each laboratory result in `rows` to `delay` after its `time` or `end`."""
    if not delay:
        return rows
    names = list_laboratory_concepts()
    is_laboratory = pl.col("concept").is_in([index for index, name in enumerate(dictionary) if name in names])
    if "is_laboratory" in rows.columns:
        is_laboratory |= pl.col("is_laboratory")
    draw_time = pl.max_horizontal(_TIME, "end")
    return rows.with_columns(known=pl.coalesce("known", pl.when(is_laboratory).then(draw_time + delay)))


def _link_events(
    table: EventTable, linker: StayLinker, timed: pl.DataFrame, offsets: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, RowCounts]:
    """Link the rows from `_parse_times`. Return the linked events, the unmatched ones, and the row counts."""
    linked = linker.link_events(_mark_link_kind(table, timed, offsets) if table.keeps_unmatched else timed)
    copy_count = len(linked.events) + linked.dropped.total() - len(timed)
    events = _to_events(linked.events, offsets)
    unmatched = unmatched_events.create_empty_events()
    if table.keeps_unmatched:
        unlinked_rows = unmatched_events.discard_old_events(linked.unmatched, table.unmatched_since)
        unmatched = _collect_unmatched(events, unlinked_rows, linker)
    return events, unmatched, RowCounts(added=copy_count, dropped=linked.dropped, repaired=linked.repaired)


def _mark_link_kind(table: EventTable, rows: pl.DataFrame, offsets: list[str]) -> pl.DataFrame:
    if offsets and any(rows[name].is_not_null().any() for name in _TIME_COLUMNS if name not in offsets):
        raise IcuflowError(f"{table.selection.table.location} has both dates and durations as times. Use one kind.")
    is_by_patient = pl.lit(read_ids(rows, "stay_id").is_null() if "stay_id" in rows.columns else True)
    return rows.with_columns(unmatched_events.encode_link_kind(is_by_patient, bool(offsets)))


def _collect_unmatched(events: pl.DataFrame, unlinked_rows: pl.DataFrame, linker: StayLinker) -> pl.DataFrame:
    """Return, as unlinked events, the `unlinked_rows` that have an id and the `events` outside their stay."""
    id_columns = unmatched_events.create_empty_events().select("stay_id", "patient_id")
    ids = pl.concat([id_columns, unlinked_rows.select("^(stay|patient)_id$")], how="diagonal")
    unlinked_events = ids.hstack(_to_events(unlinked_rows.with_columns(stay=pl.lit(None)), []))
    unlinked_events = unlinked_events.filter(pl.coalesce("stay_id", "patient_id").is_not_null())
    outside = unmatched_events.unlink_events(unmatched_events.find_events_outside_stay(events, linker), linker)
    return pl.concat([unlinked_events.select(outside.columns), outside])


def _count_by_site(rows: pl.DataFrame, linker: StayLinker, dictionary: ConceptDictionary) -> Counter[tuple[str, str]]:
    if rows.is_empty():
        return Counter()
    names = list(dictionary)
    counts = rows.select("concept", site=linker.lookup_sites(rows)).drop_nulls().group_by("concept", "site").len()
    return Counter({(names[concept], site): count for concept, site, count in counts.iter_rows()})


def _count_labels(rows: pl.DataFrame) -> RowCounts:
    if "label" not in rows.columns:
        return RowCounts()
    counts = rows.select("code", "label").drop_nulls().group_by("code", "label").len()
    return RowCounts(labels=Counter({(code, label): count for code, label, count in counts.iter_rows()}))


def _drop_rows(rows: pl.DataFrame, reason: pl.Expr) -> tuple[pl.DataFrame, Counter[str]]:
    """Return the `rows` for which `reason` is null, and the count of each other reason."""
    reasons = rows.select(reason).to_series()
    counts = Counter(dict(reasons.drop_nulls().value_counts().iter_rows()))
    return (rows.filter(reasons.is_null()) if counts else rows), counts


def _to_events(rows: pl.DataFrame, offsets: list[str]) -> pl.DataFrame:
    rows = rows.with_columns(pl.col(name) + pl.col("admitted") for name in offsets)
    result_hash: pl.Series | pl.Expr = pl.lit(None)
    if "result" in rows.columns:
        result_hash = rows["result"] if rows["result"].dtype == pl.Int64 else _hash_ids(read_ids(rows, "result"))
    # An append orders the versions of a result that state no known time, so theirs stays null.
    known_time = pl.when(pl.col("known").is_not_null() | result_hash.is_null()).then(pl.max_horizontal("known", _TIME))
    rows = rows.with_columns(known=known_time, end=pl.coalesce("end", _TIME + pl.col("lasts")), result=result_hash)
    return rows.select(_EVENT_DTYPES.names()).cast(_EVENT_DTYPES)


def _hash_ids(ids: pl.Series) -> pl.Series:
    """Hash `ids` with BLAKE2. The hashes are stored, and Polars' own hash changes between releases."""
    distinct_ids = ids.unique().drop_nulls()
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in distinct_ids)
    hashes = pa.Array.from_buffers(pa.int64(), len(distinct_ids), [None, pa.py_buffer(digests)])
    return ids.replace_strict(distinct_ids, pl.Series(hashes), default=None, return_dtype=pl.Int64)
