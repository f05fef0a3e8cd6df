"""Order the versions of a result that an increment and the lake both have, where their known times do not."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.errors import IcuflowError
from icuflow.ingest.unmatched_events import LINK_FLAGS, UNLINKED_SCHEMA, create_empty_events
from icuflow.timelines.assemble import normalize_events

REPLACED_EVENTS = "replaced_events"
"""The lake's table of unlinked events that a later increment replaced, by which a repeated increment is recognized."""

_RESULT_KEY = ["stay_id", "patient_id", "concept", "result", "link_flags"]
_VERSION_KEY = [*_RESULT_KEY, "time", "value", "end"]


@dataclass(frozen=True)
class Corrections:
    """The result versions that an increment adds and replaces. Both frames hold unlinked events with a `result`."""

    received: pl.DataFrame
    """The increment's versions, each with a known time."""
    replaced: pl.DataFrame
    """The lake's versions that they replace."""

    @classmethod
    def from_versions(
        cls,
        received: pl.DataFrame,
        existing: pl.DataFrame,
        previously_replaced: pl.DataFrame,
        dictionary: ConceptDictionary,
    ) -> Self:
        """Let each received version replace the existing one with the same known time, or the latest if it has none.

        Args:
            received: The increment's versions. `known` is null where the row has no `known_time`.
            existing: The lake's versions of at least those results, in timelines or unmatched.
            previously_replaced: The versions that earlier increments replaced.
            dictionary: The lake's concepts.

        Raises:
            IcuflowError: If the increment has no new version, and would restore one that was replaced.
        """
        if received.is_empty():
            return cls(received, create_empty_events())
        has_known_time = received["known"].is_not_null()
        incoming = _normalize_versions(received, dictionary).with_columns(has_known_time=has_known_time)
        old_versions = _normalize_versions(existing, dictionary)
        for name, key in (("repeat_time", _VERSION_KEY), ("latest_time", _RESULT_KEY)):
            known_times = old_versions.group_by(key).agg(pl.max("known").alias(name))
            incoming = incoming.join(known_times, on=key, how="left", nulls_equal=True, maintain_order="left")
        inferred_time = pl.coalesce("repeat_time", pl.max_horizontal("known", "latest_time"))
        incoming = incoming.with_columns(known=pl.when("has_known_time").then("known").otherwise(inferred_time))

        # A correction that moves `time` later is also known later, so it does not tie with the version it replaces.
        superseded_time = pl.when("has_known_time").then("known").otherwise(pl.coalesce("repeat_time", "latest_time"))
        is_superseded = _is_in(old_versions, incoming.with_columns(known=superseded_time), [*_RESULT_KEY, "known"])
        replaced = existing.filter(is_superseded & ~_is_in(old_versions, incoming, [*_VERSION_KEY, "known"])).unique()
        history = pl.concat([old_versions, _normalize_versions(previously_replaced, dictionary)])
        is_restored = ~_is_in(incoming, old_versions, _VERSION_KEY)
        if len(replaced) and is_restored.any() and _is_in(incoming, history, _VERSION_KEY).all():
            raise IcuflowError(
                f"These events were sent before, and a later increment corrected {is_restored.sum():,} of them. To "
                "restore those values, send them with a later known_time. Otherwise do not send the events again."
            )
        return cls(received.with_columns(incoming["known"]), replaced)


def _normalize_versions(events: pl.DataFrame, dictionary: ConceptDictionary) -> pl.DataFrame:
    """Return `events` with their times as a timeline stores them, and with `link_flags`."""
    kinds = np.array([concept.kind for concept in dictionary.values()])
    normalized_events = pl.DataFrame(normalize_events(events.with_columns(stay=0).to_arrow(), kinds))
    events = events.with_columns(normalized_events.select("time", "known", "end"))
    return events.select(*UNLINKED_SCHEMA.names, link_flags=LINK_FLAGS)


def _is_in(rows: pl.DataFrame, other_rows: pl.DataFrame, key: list[str]) -> pl.Series:
    matches = other_rows.select(key).unique().with_columns(is_match=True)
    return rows.join(matches, on=key, how="left", nulls_equal=True, maintain_order="left")["is_match"].is_not_null()
