"""Link each event to its stay."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl
import pyarrow as pa

from icuflow.cleaning.ids import match_ids, read_ids, trim_cells
from icuflow.durations import MAX_TIMESTAMP
from icuflow.timelines.day_bounds import get_earliest_times
from icuflow.timelines.schema import HISTORY_WINDOW, PRE_ADMISSION_WINDOW

NO_SUCH_STAY = "stay not among the stays"
RESPELLED_ID = "id in another spelling of its number: linked"
NO_STAY_AT_TIME = "patient had no stay at that time"


@dataclass(frozen=True)
class LinkResult:
    """The linked events, and the row counts by reason."""

    events: pl.DataFrame
    """With the stay's index in `stay` and its `admitted` time. An event that overlaps two stays occurs twice."""
    dropped: Counter[str]
    unmatched: pl.DataFrame
    """The dropped rows, with their original columns."""
    repaired: Counter[str]


@dataclass(frozen=True)
class StayLinker:
    """An index of the stays, by stay id and by patient and time."""

    stays: pl.DataFrame
    history_indices: tuple[int, ...] = ()
    """The concepts whose events belong to a stay from HISTORY_WINDOW before its admission."""

    @classmethod
    def from_stays(cls, stays: pa.Table, history_concepts: Mapping[int, int] | None = None) -> Self:
        """Index `stays`, which have STAYS_SCHEMA. `history_concepts` comes from `find_history_concepts`."""
        index = pl.DataFrame(stays).select(
            "stay_id",
            "patient_id",
            "site",
            stay=pl.int_range(pl.len(), dtype=pl.Int32),
            admitted=pl.col("admit_time").cast(pl.Int64),
            ended=pl.min_horizontal("discharge_time", "observed_until").cast(pl.Int64).fill_null(MAX_TIMESTAMP),
        )
        return cls(index, tuple(concept for pair in (history_concepts or {}).items() for concept in pair))

    @property
    def pre_admission_window(self) -> pl.Expr:
        """How long before an admission each event still belongs to that stay, in microseconds."""
        if not self.history_indices:
            return pl.lit(PRE_ADMISSION_WINDOW)
        has_history = pl.col("concept").is_in(self.history_indices)
        return pl.when(has_history).then(HISTORY_WINDOW).otherwise(PRE_ADMISSION_WINDOW)

    def link_events(self, events: pl.DataFrame) -> LinkResult:
        """Link `events` by `stay_id` where they have one, and otherwise by `patient_id` and `time` in microseconds."""
        if "patient_id" not in events.columns:
            return self._link_by_stay(events)
        if "stay_id" not in events.columns:
            return self._link_by_patient(events)
        has_stay = read_ids(events, "stay_id").is_not_null()
        by_stay = self._link_by_stay(events.filter(has_stay).drop("patient_id"))
        by_patient = self._link_by_patient(events.filter(~has_stay).drop("stay_id"))
        unmatched = pl.concat([by_stay.unmatched, by_patient.unmatched], how="diagonal").select(events.columns)
        dropped, repaired = by_stay.dropped + by_patient.dropped, by_stay.repaired + by_patient.repaired
        return LinkResult(pl.concat([by_stay.events, by_patient.events]), dropped, unmatched, repaired)

    def lookup_sites(self, rows: pl.DataFrame) -> pl.Series:
        """Return the site of the stay of each of `rows` or, without a `stay_id`, of the patient's first stay."""
        key = "stay_id" if "stay_id" in rows.columns else "patient_id"
        ids = match_ids(read_ids(rows, key), self.stays[key])
        sites = self.stays.select(key, "site").filter(pl.col(key).is_in(ids.implode())).unique(key, keep="first")
        return ids.to_frame().join(sites, on=key, how="left", maintain_order="left")["site"]

    def _match_ids(self, events: pl.DataFrame, key: str) -> tuple[pl.DataFrame, Counter[str]]:
        """Return `events` with the ids in `key` spelled as in the stays, and the count of those that changed."""
        first_rows = events[events[key].arg_unique()]
        cells, ids = first_rows[key], match_ids(read_ids(first_rows, key), self.stays[key])
        if ids.equals(cells, check_dtypes=True):
            return events, Counter()
        respelled_count = events[key].is_in(cells.filter(ids != trim_cells(cells)).implode()).sum()
        matched_ids = events[key].replace_strict(cells, ids, default=None, return_dtype=pl.String)
        return events.with_columns(matched_ids), +Counter({RESPELLED_ID: int(respelled_count)})

    def _link_by_stay(self, events: pl.DataFrame) -> LinkResult:
        stays = self.stays.select("stay_id", "stay", "admitted")
        events, repaired = self._match_ids(events, "stay_id")
        linked = events.join(stays, on="stay_id", how="inner").drop("stay_id")
        unmatched = events.join(stays, on="stay_id", how="anti") if len(linked) < len(events) else events.clear()
        return LinkResult(linked, Counter({NO_SUCH_STAY: len(unmatched)}), unmatched, repaired)

    def _link_by_patient(self, events: pl.DataFrame) -> LinkResult:
        events, repaired = self._match_ids(events, "patient_id")
        indexed_events = events.with_row_index("event")
        overlaps_stay = pl.coalesce("end", "time") >= pl.col("admitted") - self.pre_admission_window
        pairs = indexed_events.lazy().join(self.stays.lazy().drop("stay_id", "site"), on="patient_id", how="inner")
        overlaps_stay &= get_earliest_times(pl.col("time")) <= pl.col("ended")
        linked = pairs.filter(overlaps_stay).collect(engine="streaming")
        unmatched = indexed_events.join(linked, on="event", how="anti").drop("event")
        linked = linked.drop("event", "patient_id", "ended")
        return LinkResult(linked, Counter({NO_STAY_AT_TIME: len(unmatched)}), unmatched, repaired)
