"""FHIR R4 bulk exports. A first pass collects the records, and the tasks of the ingest then decode the events."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from icuflow.cleaning.code_maps import CodeMap
from icuflow.cleaning.stay_rows import StayRows
from icuflow.cleaning.timestamps import TimeFormat
from icuflow.errors import IcuflowError
from icuflow.readers.batch import ROW_INDEX
from icuflow.readers.ndjson import LINE, NdjsonTable
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.fhir.codes import CodeSelector, load_resource_codes
from icuflow.sources.fhir.elements import CONCEPT, TEXT, hash_resource_ids
from icuflow.sources.fhir.encounters import derive_stay_records, get_encounters
from icuflow.sources.fhir.events import EventContext, EventDecoder
from icuflow.sources.fhir.inputs import Export, ResourceTable, find_export
from icuflow.sources.fhir.inventory import Inventory, take_inventories
from icuflow.sources.fhir.options import FhirOptions
from icuflow.sources.fhir.records import get_aliases, get_withdrawn_ids, store_records
from icuflow.sources.fhir.resources import EVENT_TYPES, REQUIRED_TYPES
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.standard.extract import build_extract
from icuflow.sources.standard.records import StayRecords, add_missing_columns

_OPTIONAL_CONTENT = {
    "Observation": ["vital signs", "laboratory results"],
    "MedicationAdministration": ["infusion rates"],
    "MedicationRequest": ["antibiotic"],
    "Procedure": ["ventilation", "dialysis"],
}


def _read_extract(reader: TableReader, options: FhirOptions, previous: StayRows | None = None) -> SourceExtract:
    export = find_export(reader)
    inventories = take_inventories(reader, export, options)
    total = Inventory.merge(inventories)
    if previous is None and (absent_types := [name for name in REQUIRED_TYPES if not total.counts[name]]):
        raise IcuflowError(
            f"{reader.location} has no {' or '.join(absent_types)} resources. Give the directory of a FHIR export "
            f"with NDJSON files (such as {absent_types[0]}.ndjson) of the types {', '.join(REQUIRED_TYPES)}."
        )
    export.validate_counts(total.counts)
    stored = store_records(previous, total.frames, options)
    records, encounters = derive_stay_records(stored, options), get_encounters(stored)
    context = _build_context(stored, encounters, options, requires_zone=bool(records.zoned_times))
    times = _get_event_time_format(encounters, options)
    events: list[EventTable] = []
    for name in filter(total.counts.__contains__, EVENT_TYPES):
        codes = load_resource_codes(name, total.has_irrigant)
        withdrawn_results = _hash_withdrawals(stored.get_rows("withdrawal"), [name])["result"]
        selector = CodeSelector(codes, _get_custom_codes(options, name))
        decoder = EventDecoder(name, selector, replace(context, withdrawn_results=withdrawn_results))
        tables = _build_event_tables(reader, export, inventories, decoder)
        events += (replace(table, times=times, is_main=name == "Observation") for table in tables)
    missing = {name: content for name, content in _OPTIONAL_CONTENT.items() if not total.counts[name]}
    extract = build_extract(
        "fhir", reader, options, records, events, missing, assumes_lab_delay=total.lacks_result_times
    )
    withdrawals = stored.get_rows("withdrawal")
    if previous is not None:
        old_withdrawals = StayRecords(previous.rows, previous.table_hashes).get_rows("withdrawal")
        withdrawals = withdrawals.join(old_withdrawals, on="record_id", how="anti")
    return replace(extract, stay_rows=stored, withdrawn_results=_hash_withdrawals(withdrawals, EVENT_TYPES))


def _build_context(
    stored: StayRecords, encounters: pl.DataFrame, options: FhirOptions, requires_zone: bool
) -> EventContext:
    whole_stays = encounters.filter(pl.col("is_whole_stay") & (options.stays == "icu"))
    specimens = add_missing_columns(stored.get_rows("specimen"), {"arterial": pl.Boolean()})
    medications = add_missing_columns(stored.get_rows("medication"), {"concept": TEXT})
    return EventContext(
        get_aliases(stored, "Patient"),
        whole_stays.select(encounter="record_id", stay_id="source_id"),
        specimens.select("arterial", specimen="record_id"),
        medications.select(pl.col("concept").str.json_decode(CONCEPT), medication="record_id"),
        pl.Series(dtype=pl.Int64),
        requires_zone,
    )


def _get_event_time_format(encounters: pl.DataFrame, options: FhirOptions) -> TimeFormat:
    """Without `time_zone`, read a date in the westernmost offset of `encounters`, so that its day ends no earlier."""
    offset_minutes = encounters["utc_offset_minutes"].min()
    if options.time_zone or not isinstance(offset_minutes, int):
        return options
    return TimeFormat(date_order=options.date_order, time_zone=f"Etc/GMT{-(offset_minutes // 60):+d}")


def _get_custom_codes(options: FhirOptions, resource_type: str) -> CodeMap:
    if not options.mapping:
        return CodeMap()
    table_codes = {name.casefold(): codes for name, codes in options.mapping.tables.items()}
    return options.mapping.merge_with(table_codes.get(resource_type.casefold(), CodeMap()))


def _hash_withdrawals(withdrawals: pl.DataFrame, resource_types: Sequence[str]) -> pl.DataFrame:
    """Return the `patient_id` and `result` of the `withdrawals` of `resource_types`."""
    ids_by_type = {name: get_withdrawn_ids(withdrawals, name) for name in resource_types}
    return pl.concat(ids.select("patient_id", hash_resource_ids(ids["id"], name)) for name, ids in ids_by_type.items())


def _build_event_tables(
    reader: TableReader, export: Export, inventories: Sequence[Inventory], decoder: EventDecoder
) -> list[EventTable]:
    """Return one event table for the groups of `export` that hold the decoder's type, and one for each such table."""
    name, codes, tables = decoder.resource_type, decoder.selector.builtin_codes, []
    empty_lines = pl.DataFrame(schema={ROW_INDEX: pl.UInt32, LINE: TEXT})
    header = tuple(decoder.decode_events(empty_lines).drop(ROW_INDEX).columns)
    files = tuple(
        NdjsonTable(
            lines, decoder.decode_mixed_lines if len(counts) > 1 else decoder.decode_events, header, counts[name]
        )
        for lines, counts in zip(export.groups, (inventory.counts for inventory in inventories), strict=False)
        if counts[name]
    )
    if files:
        tables.append(EventTable(SourceTable(name, reader.location, header, files).select_columns(header), codes))
    for table, inventory in zip(export.tables, inventories[len(export.groups) :], strict=True):
        if inventory.counts[name]:
            selection = replace(table.selection, table=replace(table.selection.table, name=name))
            tables.append(EventTable(selection, codes, partial(_decode_table_rows, table, decoder)))
    return tables


def _decode_table_rows(table: ResourceTable, decoder: EventDecoder, rows: pl.DataFrame) -> pl.DataFrame:
    return decoder.decode_mixed_lines(table.encode_rows(rows))


SOURCE = Source(_read_extract, FhirOptions, supports_append=True)
