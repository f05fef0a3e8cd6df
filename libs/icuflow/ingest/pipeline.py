"""The steps of an ingest: from a source's files to the stays and timelines of a lake."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from icuflow.cleaning.linking import StayLinker
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_rules import normalize_stays
from icuflow.concepts.dictionary import find_history_concepts
from icuflow.errors import IcuflowError
from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.session import get_spark_session
from icuflow.ingest import totals
from icuflow.ingest.append_state import AppendState
from icuflow.ingest.coverage import build_coverage_table, list_present_concepts, sum_value_histograms
from icuflow.ingest.loss_check import NewRecords, require_existing_events, require_existing_stays
from icuflow.ingest.mapping_check import require_mapped_codes
from icuflow.ingest.quality import add_code_labels, build_quality_table
from icuflow.ingest.quality_warnings import list_quality_warnings
from icuflow.ingest.retention import limit_unmatched_events
from icuflow.ingest.tasks import (
    TableSummary,
    TaskSummary,
    TimelineSummary,
    build_timelines,
    open_reading_jobs,
    pack_stays,
)
from icuflow.ingest.time_settings import apply_time_settings
from icuflow.ingest.unmatched_events import merge_unmatched_events
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest
from icuflow.lake.partitioning import assign_partitions
from icuflow.lake.store import DELIVERIES_TABLE, PARTITION_FIELD, TRAINING_STAYS_TABLE
from icuflow.lake.transaction import Transaction
from icuflow.progress import print_warning
from icuflow.readers.batch import divide_evenly
from icuflow.readers.scanning import estimate_row_count
from icuflow.readers.table_reader import CATALOG_PREFIX, TableReader
from icuflow.settings import compute_fingerprint
from icuflow.sources.append_options import get_persistent_settings
from icuflow.sources.interface import SourceExtract
from icuflow.sources.registry import load_source
from icuflow.timelines.schema import TIMELINE_SCHEMA
from icuflow.version import VERSION

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def ingest_records(
    source_name: str,
    records: str | Mapping[str, Any],
    lake: Lake,
    settings: Mapping[str, Any],
    replace: bool = False,
    append: bool = False,
) -> None:
    """Read a source's records into `lake`, in one transaction, and print the data-quality warnings.

    Args:
        source_name: The name of a registered source.
        records: The records' directory, `catalog:CATALOG.SCHEMA`, or the `frames` of a `TableReader`.
        lake: It is created if it does not exist.
        settings: The source's options, such as `mapping`, `site` and `date_order`.
        replace: Overwrite the lake's records even if these do not include them all.
        append: Add these records to the lake's as an increment.

    Raises:
        IcuflowError: If a setting or the records are invalid, or the lake would lose records without `replace`.
    """
    source, options = load_source(source_name, settings)
    if append and replace:
        raise IcuflowError("append and replace exclude each other. Pass --replace or --append.")
    if append and not source.supports_append:
        raise IcuflowError(
            f"The source '{source_name}' takes no increments; table, omop, clif and fhir do. Ingest it again without "
            "--append, or describe its tables in a mapping file for 'table'."
        )
    # Spark starts only when it is needed, so that an error in the stays or a header is reported at once.
    location, frames = (records, None) if isinstance(records, str) else ("The input", records)
    get_session = partial(_get_session, lake, location)
    reader = TableReader(location, get_session, options.encoding, options.decimal_mark == ",", frames=frames)
    if append and lake.refresh():
        from icuflow.ingest.append import append_increment  # imports Numba, which a full ingest's driver does not need

        append_increment(source_name, reader, lake, settings)
    else:
        _ingest_extract(lake, apply_time_settings(source.read(reader, options), options), options, replace)
    if unused_names := [name for name in frames or () if name not in reader.used_frame_names]:
        print_warning(f"The source '{source_name}' does not read these tables: {', '.join(unused_names)}.")


def _ingest_extract(lake: Lake, extract: SourceExtract, options: SourceOptions, replace: bool) -> None:
    """Write `extract` as all the records of `lake`."""
    normalized = normalize_stays(extract.stays, options)
    extract = limit_unmatched_events(extract, normalized.extract_time)
    with lake.open_transaction(replacing=replace) as transaction:
        needs_loss_check = transaction.base_manifest is not None and not replace
        if needs_loss_check:
            require_existing_stays(lake, extract, normalized.stays)
        stays, table_summaries, timelines = _write_records(lake, transaction, extract, normalized.stays)
        row_counts = totals.sum_table_counts(extract, table_summaries)
        require_mapped_codes(extract.events, row_counts)

        histogram = sum_value_histograms([timelines.value_histogram])
        implausible = totals.sum_implausible_counts(table_summaries)
        coverage = build_coverage_table(histogram, implausible, stays["site"], extract.dictionary)
        transaction.write("coverage", coverage)
        unmatched = merge_unmatched_events([summary.unmatched for summary in table_summaries])
        if extract.stay_rows:
            settings = get_persistent_settings(options)
            AppendState(settings, extract.stay_rows, unmatched, histogram, extract.unmatched_since).write(transaction)
        extract_time = totals.resolve_extract_time(normalized, timelines.event_times, options)
        kept_tables = () if replace else (DELIVERIES_TABLE, TRAINING_STAYS_TABLE)
        transaction.replace_manifest(_build_manifest(extract, options, coverage, extract_time), kept_tables)

        normalized = totals.count_stay_repairs(normalized, stays, extract_time, options, transaction)
        outlier_count = 0 if options.extract_time else timelines.event_times.count_events_after(extract_time)
        timeline_counts = timelines.row_counts + totals.count_event_repairs(outlier_count, timelines.tied_version_count)
        code_labels = extract.get_code_labels(row_counts.values())
        quality = build_quality_table(normalized, row_counts, timeline_counts, extract.missing, code_labels)
        transaction.write("quality", add_code_labels(quality, code_labels))
        if needs_loss_check:
            require_existing_events(lake, NewRecords(stays, transaction, unmatched, extract, quality))
    for warning in list_quality_warnings(quality, coverage):
        print_warning(warning)


def _write_records(
    lake: Lake, transaction: Transaction, extract: SourceExtract, stays: pa.Table
) -> tuple[pa.Table, list[TableSummary], TimelineSummary]:
    """Read the events of `extract`, shuffle them by partition, and write the tables `timelines` and `stays`.

    Returns:
        `stays` with their partition column, the summaries of the reading tasks, and that of all timelines.
    """
    executor = lake.select_executor(estimate_row_count(table.selection for table in extract.events))
    partition_indices = assign_partitions(stays, executor.slot_count)
    linker = StayLinker.from_stays(stays, find_history_concepts(extract.dictionary))
    stays_job = executor.map(iter, divide_evenly(pack_stays(stays, partition_indices), 1 + stays.nbytes // 2**24))
    assemble = partial(build_timelines, dict(extract.dictionary))
    spill_directory = lake.store.root if isinstance(lake.store.root, Path) else None
    with (
        show_job_progress("Reading events"),
        open_reading_jobs(executor, extract, linker, partition_indices, spill_directory) as reading_jobs,
        executor.shuffle([stays_job, *reading_jobs], int(partition_indices.max()) + 1, spill_directory) as blob_groups,
    ):
        schema = pa.schema([*stays.schema, *TIMELINE_SCHEMA])
        results: list[TaskSummary] = transaction.write_partitions("timelines", schema, blob_groups.map_tasks(assemble))
    stays = stays.append_column(PARTITION_FIELD, pa.array(partition_indices))
    transaction.write("stays", stays)
    table_summaries = [summary for result in results for summary in result.tables]
    return stays, table_summaries, reduce(add, (result.timelines for result in results if result.timelines))


def _get_session(lake: Lake, location: str) -> SparkSession:
    return get_spark_session(delta=True) if location.startswith(CATALOG_PREFIX) else lake.spark


def _build_manifest(extract: SourceExtract, options: SourceOptions, coverage: pa.Table, extract_time: int) -> Manifest:
    code_maps = (table.codes for table in extract.events)
    mapping_hash = compute_fingerprint(extract.facts, options, *code_maps, *extract.dictionary.values())
    return Manifest(
        source=extract.facts.model_copy(update={"mapping_hash": mapping_hash}),
        concepts=dict(extract.dictionary),
        present=list_present_concepts(coverage, extract.dictionary),
        extract_time=extract_time,
        ingest_version=VERSION,
    )
