"""Append an increment to a lake, rewriting only the partitions that it changes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

import polars as pl
import pyarrow as pa

from icuflow.cleaning.extract_time import EventTimes
from icuflow.cleaning.stay_rules import normalize_stays
from icuflow.execution.session import count_local_cores
from icuflow.execution.thread_executor import ThreadExecutor
from icuflow.ingest import totals, unmatched_events
from icuflow.ingest.append_state import AppendState
from icuflow.ingest.corrections import REPLACED_EVENTS, Corrections
from icuflow.ingest.coverage import (
    build_coverage_table,
    extract_implausible_counts,
    list_present_concepts,
    sum_value_histograms,
)
from icuflow.ingest.mapping_check import require_mapped_codes
from icuflow.ingest.quality import (
    add_code_labels,
    build_quality_table,
    exclude_linking_drops,
    extract_code_labels,
    merge_quality_tables,
)
from icuflow.ingest.quality_warnings import list_quality_warnings
from icuflow.ingest.retention import limit_unmatched_events, require_retained_events
from icuflow.ingest.revision import PartitionDelta, TimelineRevision
from icuflow.ingest.tasks import TableSummary, plan_event_scans, unpack_events
from icuflow.ingest.time_settings import apply_time_settings
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest
from icuflow.lake.transaction import Transaction
from icuflow.progress import print_warning, show_progress
from icuflow.readers.table_reader import TableReader
from icuflow.sources.append_options import get_persistent_settings, resolve_append_options
from icuflow.sources.interface import SourceExtract
from icuflow.sources.registry import load_source
from icuflow.timelines.day_bounds import get_earliest_times
from icuflow.timelines.schema import TIMELINE_SCHEMA

_PARTITIONS_PER_WRITE = 8
"""Bounds the timelines that the driver holds in memory."""


@dataclass(frozen=True)
class Increment:
    """The events of an increment, resolved against the lake's."""

    events: pl.DataFrame
    """The linked events to add to timelines."""
    unmatched: pl.DataFrame
    """All unlinked events that match no stay after this increment."""
    replaced: pl.DataFrame
    """The lake's unlinked events that the increment corrects or withdraws."""
    table_summaries: list[TableSummary]


def append_increment(source_name: str, reader: TableReader, lake: Lake, settings: Mapping[str, Any]) -> None:
    """Add the tables of `reader`, in the format `source_name`, to `lake` in one transaction, and print the warnings.

    Raises:
        IcuflowError: If the records are invalid or outdated, or `settings` conflict with those of the first ingest.
    """
    with lake.open_transaction() as transaction:
        old_state, manifest = AppendState.read(lake, source_name), lake.manifest
        source, _ = load_source(source_name, settings)
        options = resolve_append_options(source.options_type, old_state.settings, settings, manifest.source.zoned_times)
        reader = replace(reader, encoding=options.encoding, has_decimal_comma=options.decimal_mark == ",")
        # Concepts are stored by index, so the lake keeps its dictionary when the built-in one is upgraded.
        extract = replace(source.read(reader, options, old_state.stay_rows), dictionary=manifest.concepts)
        extract = apply_time_settings(extract, options, manifest.source)
        normalized = normalize_stays(extract.stays, options)
        read_timelines = partial(lake.read, "timelines", None)
        revision = TimelineRevision(lake.read("stays"), normalized.stays, read_timelines, extract.dictionary)
        patient_ids, since = old_state.stay_rows.rows["patient_id"], old_state.unmatched_since
        require_retained_events(revision.existing_stays, revision.stays, patient_ids, since)
        extract = limit_unmatched_events(extract, normalized.extract_time, len(old_state.unmatched), since)
        replaced = unmatched_events.create_empty_events()
        if REPLACED_EVENTS in manifest.tables:
            replaced = pl.DataFrame(lake.read(REPLACED_EVENTS))
        increment = read_increment_events(reader, extract, revision, old_state.unmatched, replaced)
        row_counts, old_quality = totals.sum_table_counts(extract, increment.table_summaries), lake.read("quality")
        unmapped_codes = pl.DataFrame(old_quality).filter(outcome="unmapped")["detail"].to_list()
        require_mapped_codes(extract.events, row_counts, unmapped_codes)

        with show_progress("Rewriting timelines"):
            deltas = _write_timelines(transaction, revision, increment)
        histogram = sum_value_histograms([old_state.value_histogram, *(delta.value_histogram for delta in deltas)])
        # An increment's own encoding must not become the default for later ones.
        settings = get_persistent_settings(options) | {"encoding": old_state.settings.get("encoding")}
        stay_rows = extract.stay_rows or old_state.stay_rows
        state = AppendState(settings, stay_rows, increment.unmatched, histogram, extract.unmatched_since)
        state.write(transaction, old_state)
        replaced = unmatched_events.merge_unmatched_events([replaced, increment.replaced])
        if len(increment.replaced):
            transaction.write(REPLACED_EVENTS, replaced.to_arrow().cast(unmatched_events.UNLINKED_SCHEMA))

        event_times = EventTimes.merge(delta.event_times for delta in deltas)
        extract_time = totals.resolve_extract_time(normalized, event_times, options, manifest.extract_time)
        stays, coverage = revision.partitioned_stays, lake.read("coverage")
        normalized = totals.count_stay_repairs(normalized, stays, extract_time, options, transaction)
        outlier_count = 0 if options.extract_time else _count_outliers(increment.events, revision, extract_time)
        repairs = totals.count_event_repairs(outlier_count, sum(delta.tied_version_count for delta in deltas))
        new_quality = build_quality_table(normalized, row_counts, repairs, {})
        if deltas or state.has_different_rows(old_state) or extract_time != manifest.extract_time:
            added_count = sum(delta.event_count for delta in deltas)
            quality = merge_quality_tables(old_quality, new_quality, added_count, len(state.unmatched), len(replaced))
            code_labels = {**extract_code_labels(old_quality), **extract.get_code_labels(row_counts.values())}
            transaction.write("quality", add_code_labels(quality, code_labels))
            implausible = totals.sum_implausible_counts(increment.table_summaries)
            implausible = extract_implausible_counts(coverage) + implausible
            coverage = build_coverage_table(histogram, implausible, stays["site"], extract.dictionary)
            transaction.write("coverage", coverage)
        has_changed = bool(deltas) or len(increment.replaced) > 0
        transaction.update_manifest(_update_manifest(manifest, extract, coverage, extract_time, has_changed))
    for warning in list_quality_warnings(exclude_linking_drops(new_quality), coverage):
        print_warning(warning)
    if len(state.unmatched) > len(old_state.unmatched):
        print_warning(f"{len(state.unmatched):,} events now wait for their stay, or lie outside its times.")


def read_increment_events(
    reader: TableReader,
    extract: SourceExtract,
    revision: TimelineRevision,
    unmatched: pl.DataFrame,
    previously_replaced: pl.DataFrame,
) -> Increment:
    """Read the events of `extract`, and link them and the lake's `unmatched` events to the stays of `revision`.

    Raises:
        IcuflowError: If a row is invalid, or the increment would only restore `previously_replaced` versions.
    """
    linker, is_version = revision.linker, pl.col("result").is_not_null()
    scans = plan_event_scans(extract, linker, revision.partition_indices)
    linked, summaries = unpack_events([blob for scan in scans for blob in reader.collect_scan(scan)])
    unlinked = pl.concat([unmatched_events.create_empty_events(), *(summary.unmatched for summary in summaries)])
    resolved, unmatched = unmatched_events.resolve_patients(unmatched, extract.pending_patients)
    resolved_events, unresolved = unmatched_events.relink_events(resolved, linker)
    linked, unlinked = pl.concat([linked, resolved_events]), pl.concat([unlinked, unresolved])
    linked_versions = unmatched_events.unlink_events(linked.filter(is_version), linker)
    received = pl.concat([linked_versions, unlinked.filter(is_version)]).unique()
    existing = pl.concat([unmatched.filter(is_version), revision.read_versions(received)])
    corrections = Corrections.from_versions(received, existing, previously_replaced, extract.dictionary)
    replaced = corrections.replaced
    if (withdrawn := extract.withdrawn_results) is not None and len(withdrawn):
        withdrawn_events = unmatched.filter(pl.col("result").is_in(withdrawn["result"].implode()))
        replaced = pl.concat([replaced, withdrawn_events, revision.read_results(withdrawn)]).unique()
    versions, unmatched_versions = unmatched_events.relink_events(corrections.received, linker)
    relinked, unmatched = revision.link_affected_events(unmatched)
    events = pl.concat([linked.filter(~is_version), versions, relinked])
    unmatched = unmatched_events.merge_unmatched_events([unmatched, unlinked.filter(~is_version), unmatched_versions])
    unmatched = unmatched_events.exclude_events(unmatched, replaced)
    unmatched = unmatched_events.discard_old_events(unmatched, extract.unmatched_since)
    return Increment(events, unmatched, replaced, summaries)


def _count_outliers(events: pl.DataFrame, revision: TimelineRevision, extract_time: int) -> int:
    """Count the linked `events` inside their stay that became known after `extract_time`."""
    outliers = events.filter(get_earliest_times(pl.col("known")) > extract_time)
    return len(outliers) - len(unmatched_events.find_events_outside_stay(outliers, revision.linker))


def _write_timelines(
    transaction: Transaction, revision: TimelineRevision, increment: Increment
) -> list[PartitionDelta]:
    """Write the partitions that `increment` changes, and the stays if they change. Return each partition's delta."""
    deltas: list[PartitionDelta] = []
    schema = pa.schema([*revision.stays.schema, *TIMELINE_SCHEMA])
    for group in batched(revision.iter_revised_partitions(increment.events, increment.replaced), _PARTITIONS_PER_WRITE):
        indices = frozenset(partition.partition_index for partition, _ in group)
        # The driver already holds these partitions, so its own threads write them.
        job = ThreadExecutor(count_local_cores() or 1).map(iter, [[partition] for partition, _ in group])
        # New columns revise every partition, and a table's schema changes only when the whole table is overwritten.
        transaction.write_partitions("timelines", schema, job, indices if deltas or revision.has_same_columns else None)
        deltas += [delta for _, delta in group]
    if deltas and not revision.partitioned_stays.equals(revision.existing_stays):
        transaction.write("stays", revision.partitioned_stays)
    return deltas


def _update_manifest(
    manifest: Manifest, extract: SourceExtract, coverage: pa.Table, extract_time: int, has_changed: bool
) -> Manifest:
    facts = extract.facts.model_dump(include={"hindsight", "time_zone", "date_order", "zoned_times"})
    facts["lab_delay"] = manifest.source.lab_delay or extract.facts.lab_delay
    present = list_present_concepts(coverage, extract.dictionary)
    update = {"source": manifest.source.model_copy(update=facts), "present": present, "extract_time": extract_time}
    if extract_time > manifest.extract_time and manifest.ingest_extract_time is None:
        update["ingest_extract_time"] = manifest.extract_time
    return manifest.model_copy(update=update | {"appended": manifest.appended or has_changed})
