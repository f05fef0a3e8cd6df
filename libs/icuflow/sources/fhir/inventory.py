"""The first pass over an export: it counts the resources and collects the records, without decoding the events."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.policy import select_executor
from icuflow.readers.batch import Batch, divide_evenly
from icuflow.readers.ndjson import LINE, RANGE_BYTES, LineGroup, decode_lines
from icuflow.readers.scanning import Scan
from icuflow.readers.table_reader import TableReader
from icuflow.sources.fhir import records
from icuflow.sources.fhir.codes import IRRIGANT_ITEMS, list_laboratory_codes
from icuflow.sources.fhir.elements import REFERENCE, parse_references
from icuflow.sources.fhir.inputs import Export, ResourceTable
from icuflow.sources.fhir.options import FhirOptions
from icuflow.sources.fhir.resources import DELETION, EVENT_TYPES, classify_lines
from icuflow.sources.mimic.specimens import MIMIC_IV_SPECIMEN_TYPE

_TYPICAL_LINE_BYTES = 500
_TASKS_PER_SLOT = 2
_IRRIGANT = f'"({"|".join(IRRIGANT_ITEMS)})"'
_WITHDRAWAL = f'"({"|".join(records.WITHDRAWN_STATUSES)})"'
_SPECIMEN_TYPE = f'"{MIMIC_IV_SPECIMEN_TYPE}"'
_SUBJECT_IDENTIFIER = r'Patient\?identifier=|"identifier"\s*:\s*\{'
_ANY_MARKER = "|".join([_IRRIGANT, _WITHDRAWAL, _SPECIMEN_TYPE, _SUBJECT_IDENTIFIER])
"""Matches the few lines that need more than a count."""


@dataclass
class Inventory:
    """What some of an export's lines hold."""

    counts: Counter[str] = field(default_factory=Counter)
    """The number of resources of each type."""
    frames: defaultdict[str, list[pl.DataFrame]] = field(default_factory=partial(defaultdict, list))
    """The parsed records, by kind."""
    has_irrigant: bool = False
    lacks_result_times: bool = False
    """Whether a laboratory result has no `issued`."""

    @classmethod
    def merge(cls, parts: Iterable["Inventory"]) -> "Inventory":
        """Return the inventory of all `parts`."""
        total = cls()
        for part in parts:
            total.counts += part.counts
            total.has_irrigant |= part.has_irrigant
            total.lacks_result_times |= part.lacks_result_times
            for kind, frames in part.frames.items():
                total.frames[kind] += frames
        return total


def take_inventories(reader: TableReader, export: Export, options: FhirOptions) -> list[Inventory]:
    """Return the inventory of each group of `export`, and then of each table.

    Raises:
        IcuflowError: If a line is malformed. The message names its file and line.
    """
    inventories = _scan_groups(reader, export.groups, options)
    for table in export.tables:
        scan = Scan(table.selection, partial(_scan_table, table, options))
        inventories.append(Inventory.merge(reader.collect_scan(scan)))
    return inventories


def _scan_groups(reader: TableReader, groups: Sequence[LineGroup], options: FhirOptions) -> list[Inventory]:
    tasks, byte_count = list(enumerate(groups)), sum(group.byte_count for group in groups)
    if not reader.get_session or byte_count < RANGE_BYTES // 4:
        return [inventory for _, inventory in _scan_task(options, tasks)]
    executor = select_executor(byte_count // _TYPICAL_LINE_BYTES, reader.get_session)
    executor.check_shared_paths(list(dict.fromkeys(lines.file.path for group in groups for lines in group.ranges)))
    task_count = min(len(tasks), max(_TASKS_PER_SLOT * executor.slot_count, byte_count // RANGE_BYTES))
    with show_job_progress("Finding resources"):
        inventories = dict(executor.map(partial(_scan_task, options), divide_evenly(tasks, task_count)).collect())
    return [inventories[index] for index in range(len(groups))]


def _scan_task(options: FhirOptions, tasks: Sequence[tuple[int, LineGroup]]) -> Iterator[tuple[int, Inventory]]:
    for index, lines in tasks:
        yield index, Inventory.merge(_scan_batch(batch, options) for batch in lines.iter_batches())


def _scan_table(table: ResourceTable, options: FhirOptions, batches: Iterator[Batch]) -> Iterator[Inventory]:
    for batch in batches:
        yield _scan_batch(Batch(table.encode_rows(batch.rows), batch.locate_row), options)


def _scan_batch(batch: Batch, options: FhirOptions) -> Inventory:
    with batch.locate_errors() as lines:
        groups = classify_lines(lines).partition_by("type", as_dict=True, include_key=False)
        inventory = Inventory(Counter({name: len(rows) for (name,), rows in groups.items()}))
        for (name,), rows in groups.items():
            if name in (*EVENT_TYPES, "Encounter"):
                _scan_markers(inventory, name, rows.filter(rows[LINE].str.contains(_ANY_MARKER)))
            if name == "Observation":
                inventory.lacks_result_times = _has_result_without_time(rows[LINE])
            elif name == DELETION:
                inventory.frames["withdrawal"].append(records.parse_deletions(rows))
            for kind, frame in records.parse_records(name, rows, options).items():
                inventory.frames[kind].append(frame)
    return inventory


def _scan_markers(inventory: Inventory, resource_type: str, rows: pl.DataFrame) -> None:
    """Add to `inventory` what the `rows` that match `_ANY_MARKER` say about other resources."""
    if rows.is_empty():
        return
    lines = rows[LINE]
    subjects = decode_lines(rows.filter(lines.str.contains(_SUBJECT_IDENTIFIER)), {"subject": REFERENCE})["subject"]
    inventory.frames["identifier_system"].append(records.list_identifier_systems(parse_references(subjects)))
    if resource_type in EVENT_TYPES:
        withdrawals = records.parse_withdrawals(resource_type, rows.filter(lines.str.contains(_WITHDRAWAL)))
        inventory.frames["withdrawal"].append(withdrawals)
    if resource_type == "Observation":
        inventory.has_irrigant = lines.str.contains(_IRRIGANT).any()
        inventory.frames["specimen"].append(
            records.parse_specimen_types(rows.filter(lines.str.contains(_SPECIMEN_TYPE)))
        )


def _has_result_without_time(lines: pl.Series) -> bool:
    lines = lines.filter(~lines.str.contains(r'"issued"\s*:\s*"'))
    return len(lines) > 0 and lines.str.contains(f'"({"|".join(map(re.escape, list_laboratory_codes()))})"').any()
