"""Convert between linked events (EVENTS_SCHEMA, with a stay index) and unlinked ones (UNLINKED_SCHEMA, with ids).

An event is unmatched if it has no stay yet, or lies outside its stay. The lake stores such events unlinked.
"""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from icuflow.cleaning.linking import StayLinker
from icuflow.timelines.day_bounds import get_earliest_times
from icuflow.timelines.schema import EVENTS_SCHEMA

UNLINKED_SCHEMA = pa.schema([("stay_id", pa.string()), ("patient_id", pa.string()), *list(EVENTS_SCHEMA)[1:]])
"""Cleaned events with the source's stay id, or else its patient id. Times that were offsets remain offsets."""

# The two lowest bits of an event's item record how it was linked, so that `unlink_events` can restore its input.
_BY_PATIENT, _BY_OFFSET = 1, 2
_TIMES = pl.col("time", "known", "end")

IS_LINKED_BY_PATIENT = (pl.col("item") & _BY_PATIENT) > 0
LINK_FLAGS = pl.col("item") & (_BY_PATIENT | _BY_OFFSET)


def create_empty_events() -> pl.DataFrame:
    """Return a frame of unlinked events with no rows."""
    return pl.DataFrame(UNLINKED_SCHEMA.empty_table())


def merge_unmatched_events(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return the distinct unlinked events of `frames`, sorted so that their order of arrival has no effect."""
    events = pl.concat([create_empty_events(), *frames])
    return events.with_columns(pl.col("known").fill_null(pl.col("time"))).unique().sort(pl.all())


def exclude_events(events: pl.DataFrame, excluded: pl.DataFrame) -> pl.DataFrame:
    """Return the `events` that equal no row of `excluded`. Both must be linked, or both unlinked."""
    return events.join(excluded, on=events.columns, how="anti", nulls_equal=True) if len(excluded) else events


def discard_old_events(events: pl.DataFrame, since: int | None) -> pl.DataFrame:
    """Return the unlinked `events` that last until `since` or later, or all of them if it is None."""
    return events if since is None else events.filter(pl.max_horizontal("time", "end") >= since)


def resolve_patients(unmatched: pl.DataFrame, patients: pl.DataFrame | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the `unmatched` events that `SourceExtract.pending_patients` gives a patient, and the other events."""
    if patients is None:
        return unmatched.clear(), unmatched
    resolved = unmatched.drop("patient_id").join(patients, on="stay_id")
    resolved = resolved.with_columns(stay_id=pl.lit(None, pl.String), item=pl.col("item") | _BY_PATIENT)
    return resolved.select(unmatched.columns), unmatched.join(patients, on="stay_id", how="anti", maintain_order="left")


def encode_link_kind(is_by_patient: pl.Expr, is_by_offset: bool) -> pl.Expr:
    """Return the column `item`, with `is_by_patient` and `is_by_offset` encoded in its two lowest bits."""
    return pl.col("item") % 2**29 * 4 + is_by_patient.cast(pl.Int32) * _BY_PATIENT + is_by_offset * _BY_OFFSET


def find_events_outside_stay(events: pl.DataFrame, linker: StayLinker) -> pl.DataFrame:
    """Return the linked `events` that lie outside the times of their stay in `linker`."""
    admit_times, end_times = (linker.stays[name].gather(events["stay"]) for name in ("admitted", "ended"))
    return events.filter(
        (pl.max_horizontal("time", "end") < admit_times - linker.pre_admission_window)
        | (get_earliest_times(pl.col("time")) > end_times)
    )


def unlink_events(events: pl.DataFrame, linker: StayLinker) -> pl.DataFrame:
    """Return `events`, which are linked to the stays of `linker`, as unlinked events."""
    events = events.join(linker.stays, on="stay")
    return events.with_columns(
        _TIMES - _get_time_base(),
        stay_id=pl.when(~IS_LINKED_BY_PATIENT).then("stay_id"),
        patient_id=pl.when(IS_LINKED_BY_PATIENT).then("patient_id"),
    ).select(UNLINKED_SCHEMA.names)


def relink_events(unlinked: pl.DataFrame, linker: StayLinker) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Link `unlinked` to the stays of `linker`. Return the linked events, and the unmatched ones, still unlinked."""
    linked = linker.link_events(unlinked)
    events = linked.events.with_columns(_TIMES + _get_time_base()).select(EVENTS_SCHEMA.names)
    return events, pl.concat([linked.unmatched, unlink_events(find_events_outside_stay(events, linker), linker)])


def _get_time_base() -> pl.Expr:
    """Return the time from which an event's times count: the admission for offsets, and otherwise 0."""
    return pl.when((pl.col("item") & _BY_OFFSET) > 0).then("admitted").otherwise(0)
