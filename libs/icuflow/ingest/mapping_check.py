"""Reject records whose codes do not match the source's code map, which would otherwise give a nearly empty lake."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from icuflow.cleaning.cleaner import RowCounts
from icuflow.cleaning.code_maps import CodeMap
from icuflow.errors import IcuflowError
from icuflow.sources.interface import EventTable
from icuflow.sources.table_specs import WRONG_SOURCE_HINT

_MIN_MAPPED_ROW_FRACTION = 0.02
"""MIMIC's chartevents, the sparsest main table of the published sources, maps over 20% of its rows."""
_MIN_ROW_COUNT = 20
"""The mapped fraction of a smaller table says nothing about its vocabulary."""
_MAX_UNKNOWN_PREFIX_RATIO = 0.01
_MIN_ITEM_ID_LENGTH = 5
_LISTED_CODE_COUNT = 3

_MAPPING_REMEDY = (
    'Map them under `codes` or `patterns` in a mapping file, where `patterns: {"*": []}` ignores the rest.'
)
_APPEND_REMEDY = "Give the increment the codes of the first ingest, or ingest all records again with a new mapping."


def require_mapped_codes(
    tables: Sequence[EventTable],
    counts_by_table: Mapping[str, RowCounts],
    previously_unmapped: Collection[str] | None = None,
) -> None:
    """Raise IcuflowError if almost no row of the largest main table maps. Codes mapped to `[]` do not count.

    `counts_by_table` has the row counts of `tables`. For an append, `previously_unmapped` lists the codes that the
    lake already ignores.
    """
    main_tables = [table for table in tables if table.is_main]
    if not main_tables:
        return
    table = max(main_tables, key=lambda candidate: counts_by_table[candidate.name].read)
    row_counts, is_append = counts_by_table[table.name], previously_unmapped is not None
    code_maps = [other.codes for other in tables if other.name == table.name]
    ignored_codes = set(previously_unmapped or ())
    code_counts = Counter(
        {
            code: row_count
            for code, row_count in row_counts.unmapped.items()
            if code not in ignored_codes and not any(codes.has_entry(code.strip()) for codes in code_maps)
        }
    )
    mapped_count = _count_mapped_rows(row_counts)
    row_count = mapped_count + code_counts.total()
    remedy = _APPEND_REMEDY if is_append else _MAPPING_REMEDY if table.accepts_concept_names else WRONG_SOURCE_HINT
    is_sparse = row_count >= _MIN_ROW_COUNT and mapped_count <= _MIN_MAPPED_ROW_FRACTION * row_count
    is_lake_empty = not is_append and not any(map(_count_mapped_rows, counts_by_table.values()))
    if code_counts and (is_sparse or is_lake_empty):
        raise IcuflowError(
            f"{table.selection.table.location}: {mapped_count:,} of {row_count:,} rows have a code that maps to a "
            f"concept. The most frequent unmapped codes are {_format_codes(code_counts)}. {remedy}"
        )
    renamed = Counter({code: count for code, count in code_counts.items() if _contains_mapped_item(code, table.codes)})
    if renamed.total() > _MAX_UNKNOWN_PREFIX_RATIO * mapped_count:
        raise IcuflowError(
            f"{table.selection.table.location}: {renamed.total():,} rows have a known item id in a code of an unknown "
            f"form, such as {_format_codes(renamed)}. The converter's vocabulary may have changed. {remedy}"
        )


def _count_mapped_rows(row_counts: RowCounts) -> int:
    return row_counts.read - row_counts.unmapped.total()


def _contains_mapped_item(code: str, codes: CodeMap) -> bool:
    """Return whether a MEDS `code`, such as VITALS//220045//bpm, has an item id that `codes` maps."""
    segments = code.split("//")[1:]
    return any(text.isdigit() and len(text) >= _MIN_ITEM_ID_LENGTH and codes.codes.get(text) for text in segments)


def _format_codes(row_counts: Counter[str]) -> str:
    return ", ".join(f"'{code}'" for code, _ in row_counts.most_common(_LISTED_CODE_COUNT))
