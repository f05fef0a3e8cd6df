"""Tables in the OMOP Common Data Model, such as a hospital's own or AmsterdamUMCdb."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial

import polars as pl

from icuflow.cleaning.code_maps import CodeMap, load_code_maps
from icuflow.cleaning.stay_rows import StayRows
from icuflow.errors import IcuflowError
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.omop.drugs import build_drug_table, read_drug_names
from icuflow.sources.omop.events import build_interval_table, build_value_table, read_specimens
from icuflow.sources.omop.options import OmopOptions
from icuflow.sources.omop.stays import get_concept_id, read_records
from icuflow.sources.standard.codes import load_standard_codes
from icuflow.sources.standard.extract import build_extract
from icuflow.sources.standard.records import StayRecords, add_missing_columns, merge_records

_MIN_LOCAL_CONCEPT_ID = 2_000_000_000


@cache
def load_omop_codes() -> dict[str, CodeMap]:
    """Return the code map of each event table. A row without a concept may have a LOINC code as its source value."""
    code_maps = load_code_maps("omop")
    value_codes = (
        load_standard_codes("loinc").merge_with(load_standard_codes("omop")).merge_with(code_maps["measurement"])
    )
    return {
        "measurement": value_codes,
        "observation": value_codes,
        "procedure_occurrence": code_maps["procedure_occurrence"],
        "device_exposure": code_maps["device_exposure"],
        "drug_exposure": code_maps["drug_exposure"].merge_with(code_maps["prescriptions"]),
    }


def _read_extract(reader: TableReader, options: OmopOptions, previous: StayRows | None = None) -> SourceExtract:
    code_maps = load_omop_codes()
    frames = read_records(reader, options, StayRecords(previous.rows, previous.table_hashes) if previous else None)
    if previous is None:
        reader.get_table("measurement")
        _require_icu_rows(reader, options, frames)
    if reader.find_table("drug_exposure"):
        frames["drug"] = read_drug_names(reader, code_maps["drug_exposure"])
    records = merge_records(previous, frames, options)
    events = _list_event_tables(reader, options, records)
    available_concepts = {concept for table in events for concept in table.codes.concepts}
    absent_names = [name for name in code_maps if name not in {table.name for table in events}]
    missing = {name: sorted(code_maps[name].concepts - available_concepts) for name in absent_names}
    if "death" not in records.kinds:
        missing["death"] = ["the outcome of visits without a discharge destination"]
    extract = build_extract(
        "omop", reader, options, records, events, missing, hindsight=["discharge_location"], assumes_lab_delay=True
    )
    return replace(extract, find_code_labels=partial(_read_code_labels, reader))


def _require_icu_rows(reader: TableReader, options: OmopOptions, frames: dict[str, pl.DataFrame | None]) -> None:
    units, admissions = frames["unit"], frames["admission"]
    assert admissions is not None
    if options.stays == "hospital" or admissions["is_icu_stay"].any() or (units is not None and len(units)):
        return
    cause = "has no table 'visit_detail'" if units is None else "has no ICU row in 'visit_detail'"
    raise IcuflowError(
        f"{reader.location} {cause}, and no ICU visit in 'visit_occurrence'. Say what marks an ICU with icu_concepts "
        "(--icu-concepts) or icu_care_sites (--icu-care-sites), or read hospital admissions with --stays hospital."
    )


def _list_event_tables(reader: TableReader, options: OmopOptions, records: StayRecords) -> list[EventTable]:
    specimens, tables = read_specimens(reader, options), []
    for name, codes in load_omop_codes().items():
        if not (table := reader.find_table(name)):
            continue
        if name == "drug_exposure":
            drug_names = add_missing_columns(records.get_rows("drug"), {"name": pl.String()})
            tables.append(build_drug_table(table, codes, options, drug_names))
        elif name in ("measurement", "observation"):
            tables.append(build_value_table(table, codes, options, specimens))
        else:
            tables.append(build_interval_table(table, codes, options))
    return tables


def _read_code_labels(reader: TableReader, codes: Collection[str]) -> dict[str, str]:
    """Return the names in the table `concept` of `codes`, which are concept ids or the codes of local concepts."""
    table = reader.find_table("concept")
    if not table or not all(map(table.has_column, ("concept_id", "concept_name"))):
        return {}
    requested_codes = pl.Series(list(codes), dtype=pl.String).implode()

    def select_labels(rows: pl.DataFrame) -> pl.DataFrame:
        concept_id = get_concept_id("concept_id")
        local_code = pl.when(concept_id >= _MIN_LOCAL_CONCEPT_ID).then("concept_code")
        candidates = (code.cast(pl.String) for code in (concept_id, local_code))
        code = pl.coalesce(pl.when(code.is_in(requested_codes)).then(code) for code in candidates)
        return rows.select(code=code, label=pl.col("concept_name").cast(pl.String)).drop_nulls()

    selection = table.select_columns(["concept_id", "concept_name"], ["concept_code"])
    return dict(reader.collect_selection(selection, select_labels).iter_rows())


SOURCE = Source(_read_extract, OmopOptions, supports_append=True)
