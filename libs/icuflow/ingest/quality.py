"""The `quality` table, which accounts for every source row and stay."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from icuflow.cleaning.cleaner import RowCounts
from icuflow.cleaning.linking import NO_STAY_AT_TIME, NO_SUCH_STAY
from icuflow.cleaning.stay_rules import NormalizedStays

QUALITY_SCHEMA = pa.schema(
    [
        ("table", pa.string()),  # a source table; or `stays`; or `timelines`, which takes the events of all tables
        ("outcome", pa.string()),
        ("detail", pa.string()),  # the reason, code or concept
        ("count", pa.int64()),
    ]
)
"""For each table, read + added = kept + dropped. The other outcomes itemize those."""

STAYS_TABLE, TIMELINES_TABLE = "stays", "timelines"
UNMATCHED_REASON = "waiting: no stay yet, or outside it"
REPLACED = "replaced by a correction in a later increment"
MAX_LISTED_CODES = 50
"""How many unmapped codes and unknown units are listed for each table."""

_TableRow = tuple[str, str, int]


def build_quality_table(
    normalized: NormalizedStays,
    counts_by_table: Mapping[str, RowCounts],
    timeline_counts: RowCounts,
    missing: Mapping[str, Iterable[str]],
    labelled_codes: Container[str] = (),
) -> pa.Table:
    """Return the table in QUALITY_SCHEMA.

    Args:
        normalized: The stays, with their counts of drops and repairs.
        counts_by_table: The row counts of each event table.
        timeline_counts: The row counts from assembling the timelines.
        missing: The absent optional tables, each with the concepts or attributes that it would provide.
        labelled_codes: The codes of the source's own dictionary. Every one that is unmapped is listed.
    """
    stays = RowCounts(read=normalized.input_row_count, dropped=normalized.dropped)
    rows = [(STAYS_TABLE, *row) for row in (*_iter_totals(stays), *_rank_counts("repaired", normalized.repaired))]
    for table, row_counts in [*counts_by_table.items(), (TIMELINES_TABLE, timeline_counts)]:
        rows += [(table, *row) for row in (*_iter_totals(row_counts), *_iter_details(row_counts, labelled_codes))]
    rows += [(table, "missing", ", ".join(concepts), 0) for table, concepts in missing.items()]
    return _to_table(rows)


def add_code_labels(quality: pa.Table, code_labels: Mapping[str, str]) -> pa.Table:
    """Return `quality` as the lake stores it: with the column `label`, which `code_labels` gives an unmapped code."""
    labels = [code_labels.get(code) if outcome == "unmapped" else None for _, outcome, code, _ in _to_rows(quality)]
    return quality.append_column("label", pa.array(labels, pa.string()))


def extract_code_labels(quality: pa.Table) -> dict[str, str]:
    """Return the labels that `add_code_labels` gave `quality`. A table that 0.1.0 stored has none."""
    return {row["detail"]: row["label"] for row in quality.to_pylist() if row.get("label")}


def exclude_linking_drops(quality: pa.Table) -> pa.Table:
    """Return `quality` with equal keys summed, and rows without a stay counted as kept, since their stay may arrive."""
    tables: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for table, outcome, detail, count in _to_rows(quality):
        is_unlinked = outcome == "dropped" and detail in (NO_SUCH_STAY, NO_STAY_AT_TIME)
        tables[table][("kept", "") if is_unlinked else (outcome, detail)] += count
    return _to_table((table, *key, count) for table, counts in tables.items() for key, count in counts.items())


def merge_quality_tables(
    previous: pa.Table, increment: pa.Table, added_count: int, unmatched_count: int, replaced_count: int
) -> pa.Table:
    """Return the quality table of all increments.

    Args:
        previous: The lake's table before the last increment.
        increment: The table of the last increment's events, and of all current stays.
        added_count: The change in the number of events in the timelines.
        unmatched_count: The lake's number of unmatched events.
        replaced_count: The lake's number of events that corrections replaced.
    """
    previous = previous.select(QUALITY_SCHEMA.names)
    combined_table = pa.concat_tables([increment, previous.filter(pc.field("table") != STAYS_TABLE)])
    rows = _to_rows(exclude_linking_drops(combined_table))
    kept_counts = {table: count for table, outcome, _, count in rows if outcome == "kept" and table != STAYS_TABLE}
    stored_count = kept_counts.pop(TIMELINES_TABLE) + added_count
    repeated_count = sum(kept_counts.values()) - stored_count - unmatched_count - replaced_count
    dropped = Counter({UNMATCHED_REASON: unmatched_count, REPLACED: replaced_count, "repeated": repeated_count})
    timeline_counts = RowCounts(sum(kept_counts.values()), max(-repeated_count, 0), +dropped)
    other_rows = (row for row in rows if row[0] != TIMELINES_TABLE or row[1] == "repaired")
    return _to_table([*other_rows, *((TIMELINES_TABLE, *row) for row in _iter_totals(timeline_counts))])


def _to_rows(quality: pa.Table) -> list[tuple[str, str, str, int]]:
    return list(zip(*quality.select(QUALITY_SCHEMA.names).to_pydict().values(), strict=True))


def _to_table(rows: Iterable[tuple[str, str, str, int]]) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(QUALITY_SCHEMA.names, row, strict=True)) for row in rows], QUALITY_SCHEMA)


def _iter_totals(row_counts: RowCounts) -> Iterator[_TableRow]:
    yield "read", "", row_counts.read
    if row_counts.added:
        yield "added", "", row_counts.added
    yield "kept", "", row_counts.read + row_counts.added - row_counts.dropped.total()
    yield from _rank_counts("dropped", row_counts.dropped)


def _iter_details(row_counts: RowCounts, labelled_codes: Container[str]) -> Iterator[_TableRow]:
    unit_counts = Counter(
        {f"{concept} in {unit}": count for (concept, unit), count in row_counts.unknown_units.items()}
    )
    unmapped_rows = enumerate(_rank_counts("unmapped", row_counts.unmapped))
    yield from (row for rank, row in unmapped_rows if rank < MAX_LISTED_CODES or row[1] in labelled_codes)
    yield from _rank_counts("unknown_unit", unit_counts)[:MAX_LISTED_CODES]
    yield from _rank_counts("implausible", row_counts.implausible)
    yield from _rank_counts("rescaled", row_counts.rescued)
    yield from _rank_counts("repaired", row_counts.repaired)


def _rank_counts(outcome: str, counts: Counter[str]) -> list[_TableRow]:
    return [(outcome, *pair) for pair in sorted((+counts).items(), key=lambda pair: (-pair[1], pair[0]))]
