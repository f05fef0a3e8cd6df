"""Bound the unmatched events of a source that holds a whole hospital's records, of which most belong to no stay.

The driver holds the unmatched events. Past a limit, only recent ones are stored, and an increment that would need an
older one is rejected.
"""

from dataclasses import replace

import polars as pl
import pyarrow as pa

from icuflow.cleaning.linking import StayLinker
from icuflow.durations import DAY
from icuflow.errors import IcuflowError
from icuflow.sources.interface import EventTable, SourceExtract
from icuflow.timelines.schema import HISTORY_WINDOW

MAX_UNMATCHED_COUNT = 5_000_000
RETENTION_PERIOD = 30 * DAY
"""How long before the extract time an increment may still add a stay, once the limit is passed."""


def limit_unmatched_events(
    extract: SourceExtract, extract_time: int, stored_count: int = 0, stored_since: int | None = None
) -> SourceExtract:
    """Return `extract` with `unmatched_since` set if its rows could exceed `MAX_UNMATCHED_COUNT`.

    Args:
        extract: The input of an ingest or an append.
        extract_time: The estimate from the stays.
        stored_count: The lake's number of unmatched events.
        stored_since: The lake's `unmatched_since`.
    """
    since = stored_since
    if extract.limits_unmatched and stored_count + sum(map(_count_rows, extract.events)) > MAX_UNMATCHED_COUNT:
        since = extract_time - RETENTION_PERIOD - HISTORY_WINDOW
        since = since if stored_since is None else max(since, stored_since)
    events = tuple(replace(table, unmatched_since=since) for table in extract.events)
    return replace(extract, events=events, unmatched_since=since)


def require_retained_events(
    existing_stays: pa.Table, stays: pa.Table, patient_ids: pl.Series, unmatched_since: int | None
) -> None:
    """Check that no unmatched event before `unmatched_since`, which the lake has discarded, could belong to `stays`.

    Only the lake's `patient_ids` can have such events.

    Raises:
        IcuflowError: If one of `stays` covers an earlier time that its version in `existing_stays` does not.
    """
    if unmatched_since is None:
        return
    existing, current = (StayLinker.from_stays(table).stays for table in (existing_stays, stays))
    pairs = current.join(existing, on=["stay_id", "patient_id"], how="left", suffix="_before")
    admitted, previous_end = pl.col("admitted"), pl.col("ended_before")
    starts_earlier = (admitted < pl.col("admitted_before")).fill_null(True)
    affected = pairs.filter(
        (starts_earlier & (admitted - HISTORY_WINDOW < unmatched_since))
        | ((pl.col("ended") > previous_end) & (previous_end < unmatched_since)),
        pl.col("patient_id").is_in(patient_ids.drop_nulls().implode()),
    )
    if len(affected):
        raise IcuflowError(
            f"The increment adds or extends {len(affected):,} stays more than {RETENTION_PERIOD // DAY} days before "
            "the lake's extract time, and a lake of this size keeps no events that old outside its stays. Ingest all "
            "the records again."
        )


def _count_rows(table: EventTable) -> int:
    source_table = table.selection.table
    frame = source_table.spark_input.frame
    return source_table.row_estimate if frame is None else frame.count()
