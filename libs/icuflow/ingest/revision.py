"""Revise a lake's timelines with an increment, on the driver, one partition at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.cleaning.extract_time import EventTimes
from icuflow.cleaning.linking import StayLinker
from icuflow.concepts.dictionary import ConceptDictionary, find_history_concepts
from icuflow.ingest import unmatched_events
from icuflow.ingest.coverage import compute_value_histogram
from icuflow.lake.partitioning import extend_partitions
from icuflow.lake.store import PARTITION_FIELD, Partition
from icuflow.timelines.assemble import assemble_timelines
from icuflow.timelines.rows import extract_input_events
from icuflow.timelines.versions import count_tied_versions

_LINK_COLUMNS = ["stay_id", "patient_id", "admitted", "ended"]
"""The columns of `StayLinker.stays` that determine which events belong to a stay."""


@dataclass(frozen=True)
class PartitionDelta:
    """The change in the lake's totals from rewriting one partition."""

    event_count: int
    value_histogram: pl.DataFrame
    event_times: EventTimes
    tied_version_count: int


@dataclass(frozen=True)
class TimelineRevision:
    """The difference between a lake's stays and those after an increment, and its effect on the timelines."""

    existing_stays: pa.Table
    """The lake's stays, with their partition column."""
    stays: pa.Table
    """The stays after the increment."""
    read_timelines: Callable[[frozenset[int]], pa.Table]
    """Reads the lake's timelines of some partitions."""
    dictionary: ConceptDictionary

    @cached_property
    def linker(self) -> StayLinker:
        """Links events to `stays`."""
        return StayLinker.from_stays(self.stays, self._history_concepts)

    @cached_property
    def partition_indices(self) -> np.ndarray:
        """The partition of each of `stays`. An existing stay never changes its partition."""
        return extend_partitions(self.existing_stays, self.stays)

    @property
    def partitioned_stays(self) -> pa.Table:
        """`stays`, with their partition column."""
        return self.stays.append_column(PARTITION_FIELD, pa.array(self.partition_indices))

    @cached_property
    def has_same_columns(self) -> bool:
        """Whether the increment leaves the schema of the stays unchanged."""
        return self.existing_stays.drop_columns(PARTITION_FIELD.name).schema == self.stays.schema

    def link_affected_events(self, unmatched: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Link again the events of new and corrected stays, from their timelines and from the lake's `unmatched`.

        Returns:
            The linked events, and the unlinked events that remain unmatched.
        """
        is_affected = self._is_changed("stay_id") | self._is_changed("patient_id")
        # Unlink all events of a changed stay and, in the patient's other stays, those linked by patient.
        is_released = unmatched_events.IS_LINKED_BY_PATIENT | self._is_changed("stay_id")
        released_events = self._read_unlinked_events(self._is_changed("patient_id"), is_released)
        events, still_unmatched = unmatched_events.relink_events(
            pl.concat([unmatched.filter(is_affected), released_events]), self.linker
        )
        return events, pl.concat([unmatched.filter(~is_affected), still_unmatched])

    def read_versions(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return, unlinked, the timelines' events with a `result` for the stays and patients of unlinked `events`."""
        is_referenced = pl.any_horizontal(
            pl.col(key).is_in(events[key].drop_nulls().unique().implode()) for key in ("stay_id", "patient_id")
        )
        return self._read_unlinked_events(is_referenced, pl.col("result").is_not_null())

    def read_results(self, results: pl.DataFrame) -> pl.DataFrame:
        """Return, unlinked, the timelines' versions of each `result`. A null `patient_id` reads every partition."""
        patient_ids = results["patient_id"]
        is_referenced = pl.col("patient_id").is_in(patient_ids.implode()) | patient_ids.has_nulls()
        return self._read_unlinked_events(is_referenced, pl.col("result").is_in(results["result"].implode()))

    def iter_revised_partitions(
        self, events: pl.DataFrame, replaced: pl.DataFrame
    ) -> Iterator[tuple[Partition, PartitionDelta]]:
        """Yield each partition that is changed by `stays`, by adding linked `events` or by removing `replaced`."""
        removed = unmatched_events.relink_events(replaced, self.linker)[0]
        removed_indices = self.partition_indices[removed["stay"].to_numpy()].tolist()
        indexed_events = events.with_columns(part=self.partition_indices[events["stay"].to_numpy()])
        added = indexed_events.partition_by("part", as_dict=True, include_key=False)
        for index in sorted({*(key[0] for key in added), *removed_indices, *self._list_changed_partitions()}):
            if rebuilt_partition := self._rebuild_partition(index, added.get((index,), events.clear()), removed):
                yield rebuilt_partition

    @cached_property
    def _history_concepts(self) -> dict[int, int]:
        return find_history_concepts(self.dictionary)

    @cached_property
    def _changed_stays(self) -> pl.DataFrame:
        """The stays that were added or dropped, or whose times or patient changed."""
        existing = StayLinker.from_stays(self.existing_stays).stays
        return _find_differing_rows(existing.select(_LINK_COLUMNS), self.linker.stays.select(_LINK_COLUMNS))

    def _is_changed(self, id_column: str) -> pl.Expr:
        return pl.col(id_column).is_in(self._changed_stays[id_column].implode()).fill_null(False)

    def _list_changed_partitions(self) -> list[int]:
        """Return the partitions in which any column of a stay changes."""
        before, after = pl.DataFrame(self.existing_stays), pl.DataFrame(self.partitioned_stays)
        changed_frames = [_find_differing_rows(before, after)] if self.has_same_columns else [before, after]
        return [index for stays in changed_frames for index in stays[PARTITION_FIELD.name].unique()]

    def _read_unlinked_events(self, stay_filter: pl.Expr, event_filter: pl.Expr) -> pl.DataFrame:
        """Return, unlinked, the lake's events that pass `event_filter` in the stays that pass `stay_filter`."""
        stays = pl.DataFrame(self.existing_stays.select(["stay_id", "patient_id", PARTITION_FIELD.name]))
        frames = [unmatched_events.create_empty_events()]
        for index in stays.filter(stay_filter)[PARTITION_FIELD.name].unique():
            timelines = self.read_timelines(frozenset([index]))
            is_selected = pl.DataFrame(timelines.select(["stay_id", "patient_id"])).select(stay_filter).to_series()
            timelines = timelines.filter(is_selected.to_arrow())
            events = unmatched_events.unlink_events(self._extract_events(timelines), StayLinker.from_stays(timelines))
            frames.append(events.filter(event_filter))
        return pl.concat(frames)

    def _rebuild_partition(
        self, index: int, added: pl.DataFrame, removed: pl.DataFrame
    ) -> tuple[Partition, PartitionDelta] | None:
        """Return the partition with the linked events `added` and without `removed`, or None if it is unchanged."""
        stay_indices, before = np.flatnonzero(self.partition_indices == index), self.read_timelines(frozenset([index]))
        old_events, old_linker = self._extract_events(before), StayLinker.from_stays(before, self._history_concepts)
        unchanged = old_linker.stays.filter(~self._is_changed("stay_id")).join(self.linker.stays, on="stay_id")
        new_stay_index = pl.col("stay").replace_strict(unchanged["stay"], unchanged["stay_right"], default=None)
        events = pl.concat([old_events.with_columns(new_stay_index.cast(pl.Int32)).drop_nulls("stay"), added])
        events = unmatched_events.exclude_events(events, removed)
        events = events.with_columns(stay=np.searchsorted(stay_indices, events["stay"].to_numpy()).astype(np.int32))
        after = assemble_timelines(self.stays.take(stay_indices), events.to_arrow(), self.dictionary)
        old_rows = pl.DataFrame(before).drop(PARTITION_FIELD.name, strict=False)
        if self.has_same_columns and pl.DataFrame(after.rows).equals(old_rows):
            return None
        negated_histogram = compute_value_histogram(before).with_columns(-pl.col("events", "stays_with"))
        return Partition(index, after.rows), PartitionDelta(
            after.kept - len(old_events) + len(unmatched_events.find_events_outside_stay(old_events, old_linker)),
            pl.concat([compute_value_histogram(after.rows), negated_histogram]),
            EventTimes.from_timelines(after.rows, after.known_times),
            max(count_tied_versions(events) - count_tied_versions(old_events), 0),
        )

    def _extract_events(self, timelines: pa.Table) -> pl.DataFrame:
        """Return the input events of `timelines`. Those of a history concept have their original concept again."""
        original_concepts = {history: concept for concept, history in self._history_concepts.items()}
        events = pl.DataFrame(extract_input_events(timelines, list(self.dictionary)))
        return events.with_columns(pl.col("concept").replace(original_concepts))


def _find_differing_rows(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """Return the symmetric difference of two frames that each have distinct rows."""
    rows = pl.concat([before, after])
    return rows.filter(rows.is_unique())
