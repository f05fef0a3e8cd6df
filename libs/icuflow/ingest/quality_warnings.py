"""The warnings that an ingest derives from its `quality` and `coverage` tables."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from icuflow.cleaning.cleaner import NO_WEIGHT
from icuflow.cleaning.infusions import DOSE_UNKNOWN
from icuflow.cleaning.linking import NO_SUCH_STAY
from icuflow.cleaning.patient_history import MISPLACED_DEATH
from icuflow.cleaning.stay_outcomes import POSSIBLE_WARD_DEATH, UNRECORDED_OUTCOME
from icuflow.ingest.quality import STAYS_TABLE, TIMELINES_TABLE

_MAX_LISTED_ITEMS = 5
LOST_TO_FOLLOW_UP = "lost to follow-up: no label after its last record"
AFTER_EXTRACT_TIME = "outlying time: left after the extract time"
TIED_VERSIONS = "versions of a result differ in value but not in known time: none counts"
_TIME_REMEDY = "Check the times, their zone and their order."
_WARNING_BY_DETAIL = {
    POSSIBLE_WARD_DEATH: "{:,} deaths follow ICU discharge and may have been on a ward, so those outcomes are unknown. "
    "Add a `hospital_discharge_time` or `died` column.",
    UNRECORDED_OUTCOME: "{:,} stays ended without a recorded outcome, and are not counted as survivors. "
    "If a word such as NA means alive in a table, say so with `values` in a mapping file.",
    MISPLACED_DEATH: "{:,} stays record a death that a later admission also records, so their outcome is unknown. "
    "Add an `admission_id` column, and record each death only for the admission that it ended.",
    LOST_TO_FOLLOW_UP: "{:,} open stays have no recent record, and no labels after their last. Send their discharges.",
    AFTER_EXTRACT_TIME: "{:,} stays or events have a time long after all other records, which does not move the "
    "extract time. Correct the dates, or set extract_time (--extract-time).",
    TIED_VERSIONS: "{:,} results have versions that differ in value but not in known time, so none of them counts. "
    "Append the correct version, or give it a later `known_time`.",
    NO_WEIGHT: "{:,} drug rates were dropped: they are not per kg, and their rows give no weight.",
}


def list_quality_warnings(quality: pa.Table, coverage: pa.Table) -> list[str]:
    """Return a message for each likely data problem that the tables `quality` and `coverage` show."""
    checks = (_describe_missing_tables, _describe_dropped_rows, _describe_details, _describe_unknown_units)
    warnings = [warning for check in checks for warning in check(pl.DataFrame(quality))]
    return [*warnings, *_describe_suspect_units(pl.DataFrame(coverage))]


def _describe_missing_tables(quality: pl.DataFrame) -> Iterator[str]:
    for table, concepts in quality.filter(outcome="missing").select("table", "detail").iter_rows():
        loss = f"the lake lacks {concepts}" if concepts else "its concepts come only from other tables"
        yield f"There is no table '{table}', so {loss}."


def _describe_dropped_rows(quality: pl.DataFrame) -> Iterator[str]:
    for (table,), rows in quality.filter(pl.col("outcome") != "missing").group_by("table", maintain_order=True):
        read_count, kept_count = (rows.filter(outcome=outcome)["count"].sum() for outcome in ("read", "kept"))
        reasons = dict(rows.filter(outcome="dropped").select("detail", "count").iter_rows())
        details = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items()) or "it has no rows"
        if table == STAYS_TABLE and kept_count < read_count:
            yield f"Of {read_count:,} stays, {kept_count:,} were kept ({details})."
        elif table != TIMELINES_TABLE and (not kept_count or 2 * reasons.get(NO_SUCH_STAY, 0) > read_count):
            yield f"Of {read_count:,} rows of '{table}', {kept_count:,} were kept ({details})."
        elif table == TIMELINES_TABLE and 2 * kept_count < read_count:
            yield f"Of {read_count:,} events, {kept_count:,} were kept ({details}). {_TIME_REMEDY}"


def _describe_details(quality: pl.DataFrame) -> Iterator[str]:
    for detail, message in _WARNING_BY_DETAIL.items():
        if count := quality.filter(detail=detail)["count"].sum():
            yield message.format(count)


def _describe_unknown_units(quality: pl.DataFrame) -> Iterator[str]:
    units = quality.filter(outcome="unknown_unit").sort("count", descending=True, maintain_order=True)
    if len(units):
        details = [f"{detail} ({count:,})" for detail, count in units.select("detail", "count").iter_rows()]
        suffix = " Drug rates among them count as running at an unknown dose." * (DOSE_UNKNOWN in quality["detail"])
        yield f"Values in unknown units were dropped: {_format_items(details)}.{suffix}"


def _describe_suspect_units(coverage: pl.DataFrame) -> Iterator[str]:
    suspects = coverage.drop_nulls("suspect").select("concept", "site", "suspect")
    if len(suspects):
        details = [f"{concept} at {site} ({reason})" for concept, site, reason in suspects.iter_rows()]
        yield f"Check the unit of {_format_items(details)}."


def _format_items(items: list[str]) -> str:
    suffix = f"; and {len(items) - _MAX_LISTED_ITEMS:,} more" if len(items) > _MAX_LISTED_ITEMS else ""
    return "; ".join(items[:_MAX_LISTED_ITEMS]) + suffix
