"""Tables in CLIF, as a member of the consortium exports them."""

from collections.abc import Mapping, Sequence
from functools import partial

from icuflow.cleaning.stay_attributes import load_stay_attributes
from icuflow.cleaning.stay_rows import StayRows
from icuflow.errors import IcuflowError
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.clif.admissions import combine_records
from icuflow.sources.clif.codes import load_clif_codes
from icuflow.sources.clif.event_tables import EVENT_SPECS, build_event_tables, lacks_result_times
from icuflow.sources.clif.options import ClifOptions
from icuflow.sources.clif.stays import RECORD_KINDS, read_records
from icuflow.sources.clif.tables import TABLE_PREFIX, find_tables
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.standard.extract import build_extract
from icuflow.sources.standard.records import merge_records

_EQUIVALENT_TABLES = {"output": "intake_output", "renal_replacement_therapy": "crrt_therapy"}
"""The table of version 2.1 for each of 3.0."""
_UNREPORTED_TABLES = (*_EQUIVALENT_TABLES.values(), "airway", "intermittent_dialysis")


def _read_extract(reader: TableReader, options: ClifOptions, previous: StayRows | None = None) -> SourceExtract:
    tables = find_tables(reader, [*RECORD_KINDS, *EVENT_SPECS, "input"])
    if previous is None:
        _require_tables(reader, tables, options)
    frames = read_records(reader, tables, options)
    if previous is None and options.stays == "icu" and not frames["unit"]["is_icu"].any():
        raise IcuflowError(
            f"{tables['adt'].location} has no row whose location_category is icu. Check that column, or read "
            "hospital admissions with --stays hospital."
        )
    records = merge_records(previous, frames, options)
    events = build_event_tables(reader, tables, options, records.get_admission_patients())
    return build_extract(
        "clif",
        reader,
        options,
        records,
        events,
        _list_missing_tables(tables, events, options),
        hindsight=["discharge_location", *load_stay_attributes().diagnosis_groups],
        assumes_lab_delay="labs" in tables and lacks_result_times(reader, tables["labs"]),
        combine_records=partial(combine_records, records),
        has_every_death=False,
    )


def _require_tables(reader: TableReader, tables: Mapping[str, SourceTable], options: ClifOptions) -> None:
    names = ["hospitalization", "patient", "labs" if "labs" in tables else "vitals"]
    for name in [*names, "adt"] if options.stays == "icu" else names:
        if name not in tables:
            reader.get_table(TABLE_PREFIX + name)


def _list_missing_tables(
    tables: Mapping[str, SourceTable], events: Sequence[EventTable], options: ClifOptions
) -> dict[str, list[str]]:
    """Return the absent event tables with their concepts. One that only some exports have needs no warning."""
    available_concepts = {concept for table in events for concept in table.codes.concepts}
    read_names, mapped_names = {table.name for table in events}, options.mapping.tables if options.mapping else {}
    return {
        TABLE_PREFIX + name: sorted(codes.concepts - available_concepts)
        for name, codes in load_clif_codes().items()
        if TABLE_PREFIX + name not in read_names
        if TABLE_PREFIX + name in mapped_names
        or (name not in _UNREPORTED_TABLES and _EQUIVALENT_TABLES.get(name) not in tables)
    }


SOURCE = Source(_read_extract, ClifOptions, supports_append=True)
