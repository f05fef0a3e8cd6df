"""Declarative specifications of the event tables of a published database."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from icuflow.cleaning.code_maps import CodeMap
from icuflow.cleaning.timestamps import TimeFormat
from icuflow.errors import IcuflowError
from icuflow.readers.table import Columns, SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import EventTable, RowTransform, SourceExtract

CodeMaps = Mapping[str, CodeMap]
"""A source's code maps, keyed by table name."""

WRONG_SOURCE_HINT = "Check the source's name and release, or use the source 'table' with a mapping file."

_MIN_MAPPED_COLUMN_SHARE = 0.05
_MIN_COLUMN_COUNT = 3


@dataclass(frozen=True)
class EventTableSpec:
    name: str
    columns: Columns
    """Maps the aliases that `EventTable` lists, or that `transform` reads, to the table's column names."""
    optional: Columns = ()
    transform: RowTransform | None = None
    required: bool = False
    prefilter: bool = False
    """Whether `code` is numeric and `transform` needs only the mapped codes, so that the reader may skip the rest."""
    is_main: bool = False
    """See `EventTable.is_main`. A required table is always a main table."""
    has_code_columns: bool = False


def add_event_tables(
    extract: SourceExtract, reader: TableReader, specs: list[EventTableSpec], code_maps: CodeMaps, times: TimeFormat
) -> SourceExtract:
    """Return `extract` with an event table for each of `specs` that `reader` finds.

    Each absent table is added to `missing`, with the concepts that no other table provides.

    Raises:
        IcuflowError: If a required table or column is absent.
    """
    tables, absent_names = [], []
    for spec in specs:
        if table := reader.get_table(spec.name) if spec.required else reader.find_table(spec.name):
            selection, codes = table.select_columns(spec.columns, spec.optional), code_maps[spec.name]
            if spec.prefilter:
                selection = selection.with_code_filter("code", codes.codes)
            events = EventTable(selection, codes, spec.transform, times, has_code_columns=spec.has_code_columns)
            tables.append(replace(events, is_main=spec.is_main or spec.required))
        else:
            absent_names.append(spec.name)
    available_concepts = {concept for table in tables for concept in table.codes.concepts}
    missing = {name: sorted(code_maps[name].concepts - available_concepts) for name in absent_names}
    return replace(extract, events=tuple(tables), missing={**missing, **extract.missing})


def read_code_labels(reader: TableReader, names: Iterable[str], code_column: str, label_column: str) -> dict[str, str]:
    """Return the `label_column` of each `code_column` in those of the dictionary tables `names` that `reader` finds."""
    labels: dict[str, str] = {}
    for table in filter(None, map(reader.find_table, names)):
        if table.has_column(code_column) and table.has_column(label_column):
            rows = reader.collect_selection(table.select_columns({"code": code_column, "label": label_column}))
            labels |= dict(rows.cast(pl.String).drop_nulls().iter_rows())
    return labels


def require_mapped_columns(table: SourceTable, codes: CodeMap, key_columns: Iterable[str]) -> None:
    """Raise IcuflowError if `codes` lists almost none of the wide `table`'s columns other than `key_columns`."""
    column_count = len(table.header) - sum(map(table.has_column, key_columns))
    mapped_count = sum(map(table.has_column, codes.codes))
    if column_count >= _MIN_COLUMN_COUNT and mapped_count <= _MIN_MAPPED_COLUMN_SHARE * column_count:
        raise IcuflowError(
            f"{table.location}: {mapped_count} of {column_count} value columns map to a concept; expected columns "
            f"such as '{next(iter(codes.codes))}'. {WRONG_SOURCE_HINT}"
        )
