"""Completes the extract of a reader of an EMR standard."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import polars as pl

from icuflow.durations import parse_duration
from icuflow.errors import IcuflowError
from icuflow.readers.table_reader import TableReader
from icuflow.sources.custom_codes import apply_custom_codes
from icuflow.sources.interface import EventTable, SourceExtract
from icuflow.sources.standard.options import StandardOptions
from icuflow.sources.standard.records import PENDING_PREFIX, StayRecords
from icuflow.sources.standard.stays import HINDSIGHT_COLUMNS, RecordCombiner, build_stays
from icuflow.timelines.facts import GENERATED_MARKER, NO_ICU_DEATHS, SourceFacts


def build_extract(
    name: str,
    reader: TableReader,
    options: StandardOptions,
    records: StayRecords,
    events: Sequence[EventTable],
    missing: Mapping[str, Iterable[str]] = MappingProxyType({}),
    code_labels: Mapping[str, str] = MappingProxyType({}),
    hindsight: Iterable[str] = (),
    assumes_lab_delay: bool = False,
    combine_records: RecordCombiner | None = None,
    has_every_death: bool = True,
) -> SourceExtract:
    """Return the extract of the source `name`, with the stays of `records` and with `options.mapping` applied.

    Args:
        name: The source's registered name.
        reader: The input.
        options: The options of the ingest.
        records: The result of `merge_records`.
        events: The input's event tables.
        missing: Every absent event table, with the concepts that it would provide.
        code_labels: The labels of the input's codes.
        hindsight: The attributes of `records` that are known only after the stay.
        assumes_lab_delay: Whether the input lacks result times, so that reports must state `options.lab_delay`.
        combine_records: The source's own rules for its admissions and unit rows.
        has_every_death: Whether a table of deaths has every hospital death, so that a discharge without one is alive.

    Raises:
        IcuflowError: If the input has no table, the records have no stay, or the mapping is invalid.
    """
    if not events and not records.has_input:
        raise IcuflowError(f"{reader.location} has none of the tables that the source '{name}' reads. Check the path.")
    stays = build_stays(records, options, combine_records, has_every_death)
    facts = SourceFacts(
        name=name,
        generated=reader.has_files and reader.path.is_dir() and (reader.path / GENERATED_MARKER).exists(),
        hindsight=tuple(column for column in (*HINDSIGHT_COLUMNS, *hindsight) if column in stays.columns),
        no_icu_deaths=NO_ICU_DEATHS if options.stays == "hospital" else None,
        zoned_times=records.zoned_times,
        lab_delay=options.lab_delay if assumes_lab_delay else None,
    )
    lab_delay = parse_duration(options.lab_delay)
    extract = SourceExtract(
        facts,
        stays,
        tuple(replace(table, keeps_unmatched=True, lab_delay=lab_delay) for table in events),
        missing,
        stay_rows=records,
        code_labels=code_labels,
        pending_patients=records.get_admission_patients().select(
            "patient_id", stay_id=PENDING_PREFIX + pl.col("admission_id")
        ),
        limits_unmatched=True,
    )
    return apply_custom_codes(extract, options.mapping) if options.mapping else extract
