"""Reject a full ingest that would remove a stay or an event from the lake."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import batched

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.cleaning.ids import normalize_ids
from icuflow.cleaning.linking import StayLinker
from icuflow.cleaning.netting import NETTED
from icuflow.concepts.dictionary import find_history_concepts
from icuflow.errors import IcuflowError
from icuflow.ingest.append_state import AppendState
from icuflow.ingest.quality import STAYS_TABLE, TIMELINES_TABLE, exclude_linking_drops
from icuflow.ingest.unmatched_events import (
    create_empty_events,
    discard_old_events,
    exclude_events,
    find_events_outside_stay,
    relink_events,
)
from icuflow.lake.lake import Lake
from icuflow.lake.store import PARTITION_FIELD, STAY_ROWS_TABLE
from icuflow.lake.transaction import Transaction
from icuflow.sources.interface import SourceExtract
from icuflow.timelines.schema import PRE_ADMISSION_WINDOW, TIMELINE_SCHEMA
from icuflow.version import VERSION

_PARTITIONS_PER_READ = 4
_ID_COLUMNS = ["stay_id", "patient_id"]
_TIMELINE_COLUMNS = ["stay_id", *TIMELINE_SCHEMA.names]


def require_existing_stays(lake: Lake, extract: SourceExtract, stays: pa.Table) -> None:
    """Check that `extract`, whose stays after the stay rules are `stays`, has every stay of `lake`.

    Raises:
        IcuflowError: If the records are another data set, lack a stay, or have an older state of one.
    """
    existing, source_name = _read_stays(lake), lake.manifest.source.name
    # A stay that the rules now drop, such as one that follows a death, is still in the records.
    received = extract.stays.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC")).drop_nulls("admit_time")
    if "discharge_time" in received.columns:
        received = received.filter(~(pl.col("discharge_time") < pl.col("admit_time")).fill_null(False))
    received = pl.concat([rows.select(*_ID_COLUMNS, "admit_time") for rows in (received, pl.DataFrame(stays))])
    shared_stays = existing.join(received, on=_ID_COLUMNS)
    # Another hospital's ids may be equal by chance, but not its admission times.
    is_same_stay = (pl.col("admit_time") - pl.col("admit_time_right")).abs() <= timedelta(days=1)
    same_count = shared_stays.filter(is_same_stay)["stay_id"].n_unique()
    if source_name != extract.facts.name or 2 * same_count < existing["stay_id"].n_unique():
        raise IcuflowError(
            f"{lake.location} holds a different data set: {len(existing):,} stays from {source_name}, of which "
            f"{same_count:,} are in these records. Choose another lake, or pass --replace (replace=True)."
        )
    if missing_count := len(existing.join(received, on=_ID_COLUMNS, how="anti")):
        raise _make_loss_error(lake, f"{missing_count:,} stays that these records lack")
    if outdated_count := _count_outdated_stays(lake, extract, existing, pl.DataFrame(stays)):
        raise _make_loss_error(lake, f"a later state of {outdated_count:,} stays than these records do")


@dataclass(frozen=True)
class NewRecords:
    """The records that a full ingest has written to `transaction` and not yet committed."""

    stays: pa.Table
    """With their partition column."""
    transaction: Transaction
    unmatched: pl.DataFrame
    extract: SourceExtract
    quality: pa.Table


def require_existing_events(lake: Lake, records: NewRecords) -> None:
    """Check that `records` have every event of `lake`.

    An event is identified by its stay, concept and time, and also by its value once the lake has taken increments,
    which may have corrected it. Another version of icuflow may clean the same rows differently, so its lakes are
    compared by their counts of rows.

    Raises:
        IcuflowError: If an event would be removed.
    """
    manifest, tolerated_count = lake.manifest, 0
    unmatched = AppendState.read(lake).unmatched if STAY_ROWS_TABLE in manifest.tables else create_empty_events()
    unmatched = discard_old_events(unmatched, records.extract.unmatched_since)
    key = ["concept", "time", "value"] if manifest.appended else ["concept", "time"]
    if manifest.ingest_version != VERSION:
        existing_quality, key = lake.read("quality"), ["concept"]
        unread_counts = _count_rows(existing_quality, "read") - _count_rows(records.quality, "read")
        if unread_counts and not manifest.appended:  # the counts of increments include their repeated rows
            raise _make_loss_error(
                lake, f"events from {unread_counts.total():,} more rows of {', '.join(unread_counts)}"
            )
        if STAY_ROWS_TABLE not in manifest.tables:
            return
        tolerated_count = (_count_rows(records.quality, "dropped") - _count_rows(existing_quality, "dropped")).total()
        # An event near a boundary of its stay may now fall on the other side of that boundary.
        tolerated_count += max(len(records.unmatched) - len(unmatched), 0)
        unmatched = unmatched.filter(~pl.col("stay_id").is_in(pl.Series(records.stays["stay_id"]).implode()))
    if missing_count := _count_missing_events(lake, unmatched, records, key, tolerated_count):
        raise _make_loss_error(lake, f"at least {missing_count:,} events that these records lack")


def _make_loss_error(lake: Lake, loss: str) -> IcuflowError:
    remedy = "Pass --append to add these records to it, or" if STAY_ROWS_TABLE in lake.manifest.tables else "Pass"
    return IcuflowError(f"{lake.location} holds {loss}. {remedy} --replace (replace=True) to keep only these records.")


def _read_stays(lake: Lake) -> pl.DataFrame:
    stays = pl.DataFrame(
        lake.read("stays", [*_ID_COLUMNS, "admit_time", "discharge_time", "died", PARTITION_FIELD.name])
    )
    return stays.with_columns(normalize_ids(stays[name]) for name in _ID_COLUMNS)


def _count_outdated_stays(lake: Lake, extract: SourceExtract, existing: pl.DataFrame, stays: pl.DataFrame) -> int:
    """Count the stays that the records would reopen, or whose correction by an increment they would undo."""
    is_reopened = pl.col("discharge_time").is_not_null() & pl.col("discharge_time_right").is_null()
    is_reopened &= pl.col("died_right").is_null()
    is_death_reverted = pl.col("died") & ~pl.col("died_right") & lake.manifest.appended
    outdated_ids = set(existing.join(stays, on="stay_id").filter(is_reopened | is_death_reverted)["stay_id"])
    if lake.manifest.appended and extract.stay_rows:
        stored = AppendState.read(lake).stay_rows
        stored = replace(extract.stay_rows, rows=stored.rows, table_hashes=stored.table_hashes)  # in the source's class
        outdated_ids.update(stored.find_outdated_stays(extract.stay_rows))
    return len(outdated_ids)


def _count_rows(quality: pa.Table, outcome: str) -> Counter[str]:
    """Return the number of rows with `outcome` in `quality`, for each event table."""
    rows = pl.DataFrame(exclude_linking_drops(quality)).filter(
        ~pl.col("table").is_in([STAYS_TABLE, TIMELINES_TABLE]), outcome=outcome
    )
    return Counter(dict(rows.group_by("table").agg(pl.sum("count")).sort("table").iter_rows()))


def _list_recomputed_concepts(existing_quality: pa.Table, records: NewRecords) -> list[str]:
    """Return the netted concepts of the tables that have deductions and new rows, which can change any net event."""
    netted_tables = pl.DataFrame(records.quality).filter(detail=NETTED)["table"].to_list()
    added_counts = _count_rows(records.quality, "read") - _count_rows(existing_quality, "read")
    tables = (table for table in records.extract.events if table.name in netted_tables and added_counts[table.name])
    return [rule.concept for table in tables for _, rule in table.codes.iter_rules() if rule.net]


def _count_missing_events(
    lake: Lake, existing_unmatched: pl.DataFrame, records: NewRecords, key: list[str], tolerated_count: int
) -> int:
    """Return a lower bound on the events that `records` lack, or 0 if no more than `tolerated_count` are missing."""
    concepts, new_concepts = list(lake.manifest.concepts), list(records.extract.dictionary)
    # The history of a concept may have been unmatched, if the lake's dictionary had no concept for it.
    history_concepts = find_history_concepts(records.extract.dictionary)
    original_names = {new_concepts[history]: new_concepts[index] for index, history in history_concepts.items()}
    history_indices = tuple(index for index, name in enumerate(concepts) if name in original_names.values())
    linker = StayLinker(StayLinker.from_stays(records.stays).stays, history_indices)
    bounds = pl.DataFrame(records.stays).select("stay_id", pl.col("admit_time", "discharge_time").cast(pl.Int64))
    netted_concepts = _list_recomputed_concepts(lake.read("quality"), records)
    new_partitions = pl.DataFrame(records.stays.select(["stay_id", PARTITION_FIELD.name]))
    linked, unlinked = relink_events(existing_unmatched, linker)
    linked = exclude_events(linked, find_events_outside_stay(linked, linker))
    linked = _resolve_concept_names(linked.join(linker.stays, on="stay"), concepts).select("stay_id", *key).unique()
    missing_count = _count_missing_rows(
        _resolve_concept_names(unlinked, concepts).select(*_ID_COLUMNS, *key).unique(),
        _resolve_concept_names(records.unmatched, new_concepts).select(*_ID_COLUMNS, *key),
    )

    def read_new_timelines(stay_ids: pl.Series) -> pl.DataFrame:
        partitions = frozenset(
            new_partitions.filter(pl.col("stay_id").is_in(stay_ids.implode()))[PARTITION_FIELD.name].unique()
        )
        timelines = pl.DataFrame(records.transaction.read("timelines", _TIMELINE_COLUMNS, partitions))
        return timelines.filter(pl.col("stay_id").is_in(stay_ids.implode())).sort("stay_id")

    if len(linked):
        new_events = _list_events(read_new_timelines(linked["stay_id"].unique()))
        missing_count += _count_missing_rows(linked, new_events.with_columns(pl.col("concept").replace(original_names)))
    for partitions in batched(_read_stays(lake)[PARTITION_FIELD.name].unique().sort(), _PARTITIONS_PER_READ):
        if missing_count > tolerated_count:
            break
        existing = pl.DataFrame(lake.read("timelines", _TIMELINE_COLUMNS, frozenset(partitions)))
        existing = existing.with_columns(normalize_ids(existing["stay_id"])).sort("stay_id")
        received = read_new_timelines(existing["stay_id"])
        if existing.equals(received):
            continue
        # The records still have an event that their corrected stay no longer covers.
        is_inside = pl.col("time").is_between(
            pl.col("admit_time") - PRE_ADMISSION_WINDOW, pl.coalesce("discharge_time", "time")
        )
        is_compared = is_inside & ~pl.col("concept").is_in(netted_concepts)
        existing_events = _list_events(existing).join(bounds, on="stay_id").filter(is_compared)
        missing_count += _count_missing_rows(existing_events.select("stay_id", *key), _list_events(received))
    return missing_count if missing_count > tolerated_count else 0


def _list_events(timelines: pl.DataFrame) -> pl.DataFrame:
    """Return the stay_id, concept name, time and value of the source's own events, without the computed ones."""
    series = timelines.select("stay_id", concept="concepts", count="counts").explode("concept", "count").drop_nulls()
    series_indices = pl.Series(np.repeat(np.arange(len(series)), series["count"].to_numpy()))
    values = timelines.filter(pl.col("times").list.len() > 0).select(time="times", value="values", item="items")
    readings = series.drop("count")[series_indices].hstack(values.explode("time", "value", "item"))
    originals = timelines.select("stay_id", "originals").explode("originals").drop_nulls().unnest("originals")
    columns = ["stay_id", "concept", "time", "value"]
    return pl.concat([readings.filter(pl.col("item") >= 0).select(columns), originals.select(columns)])


def _resolve_concept_names(events: pl.DataFrame, concepts: Sequence[str]) -> pl.DataFrame:
    return events.with_columns(concept=pl.Series(concepts, dtype=pl.String).gather(events["concept"]))


def _count_missing_rows(existing: pl.DataFrame, received: pl.DataFrame) -> int:
    """Return the size of the multiset difference `existing` − `received`, in the columns of `existing`."""
    signed_frames = [existing.with_columns(sign=1), received.select(existing.columns).with_columns(sign=-1)]
    return int(pl.concat(signed_frames).group_by(existing.columns).agg(pl.sum("sign"))["sign"].clip(0).sum())
