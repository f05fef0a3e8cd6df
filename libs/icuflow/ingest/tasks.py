"""An ingest's reading and assembling tasks. Only compressed blobs, each of one partition, pass between them."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import add
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.cleaning.cleaner import RowCounts
from icuflow.cleaning.extract_time import EventTimes
from icuflow.cleaning.linking import StayLinker
from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.execution.executor import KEYS_PER_TASK, BlobGroup, Executor, Job, KeyedBlob
from icuflow.ingest.coverage import compute_value_histogram, sum_value_histograms
from icuflow.ingest.event_reading import EventBatch, NetRows, net_events, read_events, read_unnetted_events
from icuflow.ingest.unmatched_events import create_empty_events
from icuflow.lake.store import Partition
from icuflow.readers.batch import Batch
from icuflow.readers.scanning import Scan, plan_scan_jobs
from icuflow.sources.interface import EventTable, SourceExtract
from icuflow.timelines.schema import EVENTS_SCHEMA
from icuflow.timelines.versions import count_tied_versions

MAX_ONE_TASK_ROWS = 500_000
"""Up to this size, a second stage for netting takes longer than one task."""
_STAYS_MARKER = b"S"
"""The first byte of a blob of stays. An Arrow stream of events starts with 0xFF."""
_SUMMARY_KEY = -1
"""The shuffle key of a reading task's summary."""
_MAX_BUFFERED_EVENTS = 500_000
_MAX_ASSEMBLED_EVENTS = 300_000
"""A partition is assembled in groups of stays of about this size, since each event needs some 300 bytes meanwhile."""


@dataclass(frozen=True)
class TableSummary:
    """One reading task's row counts, implausible values by concept and site, and unmatched events."""

    table: str
    row_counts: RowCounts
    implausible: Counter[tuple[str, str]]
    unmatched: pl.DataFrame


@dataclass(frozen=True)
class TimelineSummary:
    """Totals of assembled timelines. Each task sums its own, so the driver does not receive one for each partition."""

    row_counts: RowCounts
    event_times: EventTimes
    value_histogram: pl.DataFrame
    tied_version_count: int

    def __add__(self, other: Self) -> Self:
        event_times = EventTimes.merge([self.event_times, other.event_times])
        histogram = sum_value_histograms([self.value_histogram, other.value_histogram])
        tied_count = self.tied_version_count + other.tied_version_count
        return type(self)(self.row_counts + other.row_counts, event_times, histogram, tied_count)


@dataclass(frozen=True)
class TaskSummary:
    """What one assembling task returns to the driver."""

    tables: list[TableSummary]
    """The reading tasks' summaries that the shuffle routed to this task."""
    timelines: TimelineSummary | None
    """None if the task had no partition."""


def plan_event_scans(
    extract: SourceExtract, linker: StayLinker, partition_indices: np.ndarray
) -> list[Scan[KeyedBlob]]:
    """Return a scan for each event table of `extract`, which yields its events as blobs keyed by partition.

    `partition_indices` has the partition of each stay of `linker`. A table with `net` rules is one task.
    """
    packer = _EventPacker(dict(extract.dictionary), linker, partition_indices)
    return [_build_scan(table, partial(packer.read_table, table), table.has_net_rules) for table in extract.events]


@contextmanager
def open_reading_jobs(
    executor: Executor,
    extract: SourceExtract,
    linker: StayLinker,
    partition_indices: np.ndarray,
    spill_directory: Path | None,
) -> Iterator[list[Job[KeyedBlob]]]:
    """Yield jobs with the output of `plan_event_scans`, in which a large table with `net` rules has several tasks.

    Such a table is read in parallel, and its `net` rows are shuffled by id and netted in a second stage.
    """
    packer = _EventPacker(dict(extract.dictionary), linker, partition_indices)
    group_count = executor.count_shuffle_tasks(int(partition_indices.max()) + 1, KEYS_PER_TASK)
    scans, jobs = [], []
    with ExitStack() as stack:
        for table, scan in zip(extract.events, plan_event_scans(extract, linker, partition_indices), strict=True):
            source_table = table.selection.table
            if not scan.needs_one_task or (source_table.files and source_table.row_estimate <= MAX_ONE_TASK_ROWS):
                scans.append(scan)
                continue
            first_stage = plan_scan_jobs(executor, [_build_scan(table, partial(packer.defer_rows, table, group_count))])
            groups = stack.enter_context(executor.shuffle(first_stage, group_count, spill_directory))
            jobs.append(groups.flat_map(partial(packer.net_group, table)))
        yield [*plan_scan_jobs(executor, scans), *jobs]


def _build_scan(
    table: EventTable, function: Callable[[Iterator[Batch]], Iterable[KeyedBlob]], needs_one_task: bool = False
) -> Scan[KeyedBlob]:
    if table.needs_whole_patients:  # which also keeps each patient's `net` rows in one task
        return Scan(table.selection, function, run_column="patient_id")
    return Scan(table.selection, function, needs_one_task)


@dataclass(frozen=True)
class _EventPacker:
    """Converts a table's rows to blobs of events in a task."""

    dictionary: ConceptDictionary
    linker: StayLinker
    partition_indices: np.ndarray

    def read_table(self, table: EventTable, batches: Iterator[Batch]) -> Iterator[KeyedBlob]:
        return _pack_events(table, self.partition_indices, read_events(table, self.dictionary, self.linker, batches))

    def defer_rows(self, table: EventTable, group_count: int, batches: Iterator[Batch]) -> Iterator[KeyedBlob]:
        """Yield the pickled input of `net_group`: blobs that are finished, and `NetRows`."""
        net_rows: list[NetRows] = []
        events = read_unnetted_events(table, self.dictionary, self.linker, net_rows.append, batches)
        for blob in _pack_events(table, self.partition_indices, events):
            yield KeyedBlob(blob.key % group_count, pickle.dumps(blob))
        for index, group in (pair for rows in net_rows for pair in rows.split_by_id(group_count)):
            yield KeyedBlob(index, pickle.dumps(group))

    def net_group(self, table: EventTable, group: BlobGroup) -> Iterator[KeyedBlob]:
        items = list(map(pickle.loads, group.blobs))
        yield from (item for item in items if isinstance(item, KeyedBlob))
        events = net_events(table, self.dictionary, self.linker, (item for item in items if isinstance(item, NetRows)))
        yield from _pack_events(table, self.partition_indices, events)


def _pack_events(
    table: EventTable, partition_indices: np.ndarray, batches: Iterable[EventBatch]
) -> Iterator[KeyedBlob]:
    """Yield the events of `batches` as blobs keyed by partition, and then the task's pickled TableSummary."""
    frames: list[pl.DataFrame] = []
    row_counts, implausible, unmatched = RowCounts(), Counter[tuple[str, str]](), [create_empty_events()]
    for batch in batches:
        frames.append(batch.events)
        unmatched.append(batch.unmatched)
        row_counts += batch.row_counts
        implausible += batch.implausible
        if sum(map(len, frames)) >= _MAX_BUFFERED_EVENTS:
            yield from _encode_partitions(frames, partition_indices)
            frames = []
    yield from _encode_partitions(frames, partition_indices)
    summary = TableSummary(table.name, row_counts, implausible, pl.concat(unmatched, rechunk=True))
    yield KeyedBlob(_SUMMARY_KEY, pickle.dumps(summary))


def unpack_events(keyed_blobs: Sequence[KeyedBlob]) -> tuple[pl.DataFrame, list[TableSummary]]:
    """Decode `keyed_blobs`, the output of `plan_event_scans`, into linked events and table summaries."""
    events = _decode_events(blob for key, blob in keyed_blobs if key != _SUMMARY_KEY)
    return pl.DataFrame(events), [pickle.loads(blob) for key, blob in keyed_blobs if key == _SUMMARY_KEY]


def _decode_events(blobs: Iterable[bytes | pa.Buffer]) -> pa.Table:
    tables = (pa.ipc.open_stream(blob).read_all() for blob in blobs)
    return pa.concat_tables([EVENTS_SCHEMA.empty_table(), *tables], promote_options="default")


def _encode_partitions(frames: list[pl.DataFrame], partition_indices: np.ndarray) -> Iterator[KeyedBlob]:
    if not frames:
        return
    events = pl.concat(frames)
    nonempty_columns = [column for column in events if column.null_count() < len(column)]
    events = pl.DataFrame(nonempty_columns).with_columns(part=partition_indices[events["stay"].to_numpy()])
    for (index,), rows in events.partition_by("part", as_dict=True, include_key=False).items():
        yield KeyedBlob(index, rows.write_ipc_stream(None, compression="lz4").getvalue())


def pack_stays(stays: pa.Table, partition_indices: np.ndarray) -> list[KeyedBlob]:
    """Return the `stays` of each of `partition_indices` as a blob, which `build_timelines` needs among its input."""
    order = np.argsort(partition_indices, kind="stable")
    keys, starts = np.unique(partition_indices[order], return_index=True)
    return [
        KeyedBlob(int(key), _STAYS_MARKER + pickle.dumps((indices, stays.take(indices))))
        for key, indices in zip(keys, np.split(order, starts[1:]), strict=True)
    ]


def build_timelines(dictionary: ConceptDictionary, groups: Iterable[BlobGroup]) -> Iterator[Partition | TaskSummary]:
    """Yield the timelines of each partition in `groups`, whose events have `dictionary`, and then a task summary."""
    table_summaries: list[TableSummary] = []
    total: TimelineSummary | None = None
    for key, blobs in groups:
        if key == _SUMMARY_KEY:
            table_summaries += map(pickle.loads, blobs)
        elif blobs:
            stays_blob, *event_blobs = sorted(blobs, key=lambda blob: bytes(blob[:1]) != _STAYS_MARKER)
            stay_indices, stays = pickle.loads(stays_blob[1:])
            timelines, summary = _build_partition(stay_indices, stays, _decode_events(event_blobs), dictionary)
            total = total + summary if total else summary
            yield Partition(key, timelines)
    yield TaskSummary(table_summaries, total)


def _build_partition(
    stay_indices: np.ndarray, stays: pa.Table, events: pa.Table, dictionary: ConceptDictionary
) -> tuple[pa.Table, TimelineSummary]:
    """Return the timelines of `stays`, to which `events` refer by `stay_indices`, and their summary."""
    local_indices = np.searchsorted(stay_indices, events["stay"].to_numpy()).astype(np.int32)
    event_counts = np.bincount(local_indices, minlength=len(stays))
    group_indices = (np.cumsum(event_counts) - event_counts) // _MAX_ASSEMBLED_EVENTS
    tables, summaries = [], []
    for start, stop in pairwise(np.flatnonzero(np.diff(group_indices, prepend=-1, append=-1)).tolist()):
        is_in_group = (local_indices >= start) & (local_indices < stop)
        indices = pa.array(local_indices[is_in_group] - start)
        group_events = events.filter(is_in_group).set_column(EVENTS_SCHEMA.get_field_index("stay"), "stay", indices)
        rows, summary = _assemble_stays(stays.slice(start, stop - start), group_events, dictionary)
        tables.append(rows)
        summaries.append(summary)
    return pa.concat_tables(tables).combine_chunks(), reduce(add, summaries)


def _assemble_stays(
    stays: pa.Table, events: pa.Table, dictionary: ConceptDictionary
) -> tuple[pa.Table, TimelineSummary]:
    from icuflow.timelines.assemble import assemble_timelines  # imports Numba, which reading tasks do not need

    assembly = assemble_timelines(stays, events, dictionary)
    tied_count = count_tied_versions(pl.DataFrame(events.filter(events["result"].is_valid())))
    row_counts = RowCounts(read=len(events), dropped=assembly.dropped)
    event_times = EventTimes.from_timelines(assembly.rows, assembly.known_times)
    return assembly.rows, TimelineSummary(row_counts, event_times, compute_value_histogram(assembly.rows), tied_count)
