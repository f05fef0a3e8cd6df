"""The totals that both a full ingest and an append compute from their tasks' summaries."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pyarrow as pa

from icuflow.cleaning.cleaner import RowCounts
from icuflow.cleaning.extract_time import EventTimes
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_rules import NormalizedStays
from icuflow.durations import MAX_TIMESTAMP
from icuflow.ingest.quality_warnings import AFTER_EXTRACT_TIME, LOST_TO_FOLLOW_UP, TIED_VERSIONS
from icuflow.ingest.tasks import TableSummary
from icuflow.labels.lost_stays import find_lost_stays
from icuflow.lake.transaction import Transaction
from icuflow.sources.interface import SourceExtract


def sum_table_counts(extract: SourceExtract, summaries: list[TableSummary]) -> dict[str, RowCounts]:
    """Return the row counts of `summaries` by table name, in the order of the event tables of `extract`."""
    row_counts = {table.name: RowCounts() for table in extract.events}
    for summary in summaries:
        row_counts[summary.table] += summary.row_counts
    return row_counts


def sum_implausible_counts(summaries: list[TableSummary]) -> Counter[tuple[str, str]]:
    """Return the number of implausible values in `summaries`, by concept and site."""
    return sum((summary.implausible for summary in summaries), Counter[tuple[str, str]]())


def resolve_extract_time(
    normalized: NormalizedStays, event_times: EventTimes, options: SourceOptions, previous_time: int = -MAX_TIMESTAMP
) -> int:
    """Return `options.extract_time` if it is set, and otherwise the latest time in the records that is not an outlier.

    An inferred time is never before `previous_time`, the lake's extract time before an append.
    """
    if options.extract_time:
        return normalized.extract_time
    return normalized.times.infer_extract_time(event_times, previous_time)


def count_stay_repairs(
    normalized: NormalizedStays, stays: pa.Table, extract_time: int, options: SourceOptions, transaction: Transaction
) -> NormalizedStays:
    """Return `normalized`, with the counts of stays that are lost to follow-up or have a time after `extract_time`.

    `stays` have their partition column, and `transaction` has written their timelines.
    """
    stay_counts = {
        LOST_TO_FOLLOW_UP: len(find_lost_stays(stays, extract_time, partial(transaction.read, "timelines"))),
        AFTER_EXTRACT_TIME: 0 if options.extract_time else normalized.times.count_stays_after(extract_time),
    }
    return replace(normalized, repaired=normalized.repaired + Counter(stay_counts))


def count_event_repairs(outlier_count: int, tied_version_count: int) -> RowCounts:
    """Return row counts that list `outlier_count` and `tied_version_count` as repairs of the timelines."""
    return RowCounts(repaired=Counter({AFTER_EXTRACT_TIME: outlier_count, TIED_VERSIONS: tied_version_count}))
