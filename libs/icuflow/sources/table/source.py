"""A hospital's export: tables `stays` and `events` with icuflow's column names, or any tables and a mapping file."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import model_validator

from icuflow.cleaning.cells import normalize_numbers
from icuflow.cleaning.ids import match_ids, read_ids
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_columns import ID_COLUMNS
from icuflow.cleaning.stay_rows import StayRows
from icuflow.cleaning.time_zones import pop_zone_flags
from icuflow.cleaning.timestamps import UNDATED_ADMISSION, parse_offsets
from icuflow.cleaning.wide_tables import unpivot_columns
from icuflow.concepts.dictionary import ConceptDictionary, load_dictionary
from icuflow.durations import parse_duration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.readers.headers import normalize_column_name
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.settings import compute_fingerprint
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.table.mapping import EventsMapping, StaysMapping, TableMapping, load_mapping
from icuflow.sources.table.stays import ColumnMap, infer_types_and_outcomes, list_hindsight_attributes, read_table_stays
from icuflow.timelines.facts import SourceFacts

_EVENT_ALIASES = {"known_time": "known", "end_time": "end", "concept": "code", "event_id": "result"}
_WIDE_PREFIX = "wide "
"""Prefixes the alias of each value column of a wide table, so that it cannot collide with an event column."""


class TableOptions(SourceOptions):
    mapping: str | Path | dict[str, Any] | None = None
    """The path of a mapping file, the name of a built-in mapping, or the mapping itself."""

    @model_validator(mode="before")
    @classmethod
    def _apply_mapping_defaults(cls, data: dict[str, Any]) -> dict[str, Any]:
        return (load_mapping(data["mapping"]).settings if data.get("mapping") else {}) | data

    def dump_mapping(self) -> dict[str, Any] | None:
        if self.mapping is None:
            return None
        return load_mapping(self.mapping).model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude={"settings"}
        )


def read(reader: TableReader, options: TableOptions, previous_rows: StayRows | None = None) -> SourceExtract:
    """Read the export at the location of `reader`, as `options.mapping` describes it.

    If `previous_rows` is set, the export is an increment: it may lack any table, and the returned extract has the stays
    of all increments so far.

    Raises:
        IcuflowError: If the mapping does not match the tables, or a cell of the stays cannot be parsed.
    """
    mapping = TableMapping() if options.mapping is None else load_mapping(options.mapping)
    dictionary = load_dictionary(mapping.concepts)
    event_table_names = [events.table for events in mapping.events]
    table_names = (*mapping.stays.table_names, *event_table_names)
    # This source applies decimal_mark column by column, so that text attributes keep their commas.
    reader = replace(reader, encoding=options.encoding, has_decimal_comma=False, table_names=table_names)
    stay_rows, zoned_times = _read_stay_rows(reader, mapping.stays, options, previous_rows)
    stays = infer_types_and_outcomes(stay_rows.rows, options)
    event_mappings = [events for events in mapping.events if not previous_rows or reader.find_table(events.table)]
    if previous_rows and not event_mappings and not reader.find_table(mapping.stays.table):
        names = ", ".join(dict.fromkeys([mapping.stays.table, *event_table_names]))
        raise IcuflowError(f"{reader.location} has none of the tables to append ({names}). Check the path.")
    tables = tuple(_build_event_table(reader, events, dictionary, options) for events in event_mappings)
    hindsight, mapping_hash = list_hindsight_attributes(stays, mapping.stays), compute_fingerprint(mapping)
    facts = SourceFacts(name="table", mapping_hash=mapping_hash, hindsight=hindsight, zoned_times=zoned_times)
    return SourceExtract(facts, stays, tables, dictionary=dictionary, stay_rows=stay_rows)


def _read_stay_rows(
    reader: TableReader, mapping: StaysMapping, options: TableOptions, previous_rows: StayRows | None
) -> tuple[StayRows, bool | None]:
    """Return `previous_rows` merged with the new rows, and whether the new rows' times state a zone."""
    if previous_rows and not any(map(reader.find_table, mapping.table_names)):
        return previous_rows, None
    rows = read_table_stays(reader, mapping, options, uses_default_schema=options.mapping is None)
    rows, zoned_times = pop_zone_flags(rows, options)
    if not previous_rows:
        return StayRows.from_rows(rows), zoned_times
    id_columns = [name for name in ID_COLUMNS if name in rows.columns and name in previous_rows.rows.columns]
    rows = rows.with_columns(match_ids(rows[name], previous_rows.rows[name]) for name in id_columns)
    return previous_rows.merge_with(StayRows.from_rows(rows)), zoned_times


def _build_event_table(
    reader: TableReader, mapping: EventsMapping, dictionary: ConceptDictionary, options: TableOptions
) -> EventTable:
    table = reader.get_table(mapping.table)
    mapping.validate_rules(dictionary)
    columns = _resolve_event_columns(table, mapping)
    if mapping.layout == "wide":
        columns |= {_WIDE_PREFIX + code: code for code in _list_wide_codes(table, mapping, dictionary, columns)}
    selection, transform = table.select_columns(columns), partial(_transform_events, mapping, options)
    delay = parse_duration(mapping.interval) if mapping.interval else 0
    return EventTable(selection, mapping, transform, options, delay, accepts_concept_names=True, keeps_unmatched=True)


def _resolve_event_columns(table: SourceTable, mapping: EventsMapping) -> ColumnMap:
    """Map event aliases to the columns of `table`. A column that `mapping` omits is looked up by its default name."""
    links_by_patient = "stay_id" not in mapping.columns and (
        "patient_id" in mapping.columns or (table.has_column("patient_id") and not table.has_column("stay_id"))
    )
    is_long = mapping.layout == "long"
    required = ["patient_id" if links_by_patient else "stay_id", "time", *(["concept", "value"] if is_long else [])]
    optional = ["known_time", "end_time", "event_id", *(["unit", "weight"] if is_long else [])]
    names = (*required, *filter(table.has_column, optional), *mapping.columns)
    return {_EVENT_ALIASES.get(name, name): mapping.columns.get(name, name) for name in names}


def _list_wide_codes(
    table: SourceTable, mapping: EventsMapping, dictionary: ConceptDictionary, key_columns: ColumnMap
) -> list[str]:
    """Return `mapping.codes` and all other columns of `table` except `key_columns`, so unmapped ones get counted."""
    for code in mapping.codes:
        if not table.has_column(code):
            message = format_unknown_name("column", code, map(normalize_column_name, table.header))
            raise IcuflowError(f"The mapping's codes for {table.location} name an {message}")
    key_names = [name for names in key_columns.values() for name in ([names] if isinstance(names, str) else names)]
    excluded = set(map(normalize_column_name, [*key_names, *mapping.codes, ""]))
    header = ((normalize_column_name(column), column.strip()) for column in table.header)
    unlisted_codes = [name if name in dictionary else column for name, column in header if name not in excluded]
    if not mapping.codes and not unlisted_codes:
        raise IcuflowError(f"{table.location} has no value columns. If it has one value per row, set layout: long.")
    return [*mapping.codes, *unlisted_codes]


def _transform_events(mapping: EventsMapping, options: TableOptions, rows: pl.DataFrame) -> pl.DataFrame:
    decimal_mark = options.decimal_mark
    if "result" in rows.columns:
        rows = rows.with_columns(read_ids(rows, "result"))
    if mapping.offsets:
        time_columns = [name for name in ("time", "known", "end") if name in rows.columns]
        rows = rows.with_columns(parse_offsets(rows, name, mapping.offsets, decimal_mark) for name in time_columns)
        if mapping.counts_from_first_admission:  # Typed as UTC, so that time_zone does not shift them.
            rows = rows.with_columns((pl.col(time_columns) + UNDATED_ADMISSION).dt.replace_time_zone("UTC"))
    if mapping.layout == "long":
        number_columns = [name for name in ("value", "weight") if name in rows.columns]
        return rows.with_columns(normalize_numbers(rows, name, decimal_mark) for name in number_columns)
    value_columns = [name for name in rows.columns if name.startswith(_WIDE_PREFIX)]
    rows = rows.with_columns(normalize_numbers(rows, name, decimal_mark) for name in value_columns)
    return unpivot_columns(rows, value_columns).with_columns(pl.col("code").str.strip_prefix(_WIDE_PREFIX))


SOURCE = Source(read, TableOptions, supports_append=True)
