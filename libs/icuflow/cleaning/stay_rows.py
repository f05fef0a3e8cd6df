"""The raw rows of the stays, from which they are normalized again after each increment."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.readers.number_text import concat_cells
from icuflow.settings import compute_fingerprint
from icuflow.timelines.day_bounds import get_earliest_times

_ABSENCE_MARKERS = {column: f"sent without {column}" for column in ("died", "hospital_discharge_time")}
UNKNOWN_FLAG_MARKS = {column: f"{column} sent as unknown" for column in ("died", "died_in_unit")}
"""For each death flag, the marker column that distinguishes a token such as `NA` from an empty cell."""
_REQUIRED_COLUMNS = ("stay_id", "patient_id", "admit_time")
_END_COLUMNS = ("discharge_time", "hospital_discharge_time", "death_time", "died")
MAX_HASH_COUNT = 4_000
"""The number of table hashes that are kept; each table has up to two."""


@dataclass(frozen=True)
class StayRows:
    """The rows of every table of stays received so far."""

    rows: pl.DataFrame
    table_hashes: tuple[str, ...]
    """Hashes of each table that they came from, in its own row order and in sorted order."""

    @classmethod
    def from_rows(cls, rows: pl.DataFrame) -> Self:
        """Wrap and hash `rows`, which are one table of stays."""
        tables = (rows, rows.select(sorted(rows.columns)).sort(pl.all()))
        return cls(rows, tuple(dict.fromkeys(compute_fingerprint(table.write_csv()) for table in tables)))

    def merge_with(self, later: Self) -> Self:
        """Merge with `later`. Of two rows for a stay, keep the later `updated_time`, or else that of `later`.

        Raises:
            IcuflowError: `later` seems older than the rows that it would replace, and no `updated_time` decides.
        """
        update_times = _join_update_times(later.rows, self.rows)
        updated_time, existing_time = pl.col("updated_time").dt.epoch(), pl.col("existing_time").dt.epoch()
        # A date cannot be ordered against a time within that day.
        is_stale = (updated_time < get_earliest_times(existing_time)).fill_null(False)
        is_tied = ~is_stale & (get_earliest_times(updated_time) <= existing_time)
        if self.has_received(later):
            cause = "was sent before, and a later one changed"
            _require_no_conflicts(self.find_differing_stays(later), update_times.filter(~is_stale)["stay_id"], cause)
            return self
        stay_ids = update_times.filter(updated_time.is_null() | is_tied)["stay_id"]
        _require_no_conflicts(self.find_reopened_stays(later), stay_ids, "would reopen")
        existing = _exclude_stays(_mark_absent_columns(self.rows, later.rows), update_times.filter(~is_stale))
        received = _exclude_stays(_mark_absent_columns(later.rows, self.rows), update_times.filter(is_stale))
        rows = concat_cells([existing, received], "diagonal_relaxed").unique(maintain_order=True)
        return type(self)(rows, (*self.table_hashes, *later.table_hashes)[-MAX_HASH_COUNT:])

    def has_received(self, other: Self) -> bool:
        """Return whether the table `other` is one of those that these rows came from."""
        return not set(other.table_hashes).isdisjoint(self.table_hashes)

    def find_differing_stays(self, other: Self) -> pl.Series:
        """Return the ids of the stays whose latest row in `other` differs from that here in a shared column."""
        columns = [name for name in other.rows.columns if name in self.rows.columns and name != "updated_time"]
        existing, received = (_get_latest_rows(table.rows).select(columns) for table in (self, other))
        rows = pl.concat([existing, received], how="vertical_relaxed")
        existing, received = rows[: len(existing)], rows[len(existing) :]
        differing_rows = received.join(existing, on=columns, how="anti", nulls_equal=True)
        return differing_rows.join(existing, on="stay_id", how="semi")["stay_id"]

    def find_outdated_stays(self, other: Self) -> pl.Series:
        """Return the ids of the stays that differ in `other`, where its row is known to be the older one."""
        stay_ids = self.find_differing_stays(other)
        if self.has_received(other):
            return stay_ids
        update_times = _join_update_times(other.rows, self.rows)
        stale_ids = update_times.filter(pl.col("updated_time") < pl.col("existing_time"))["stay_id"]
        return stay_ids.filter(stay_ids.is_in(stale_ids.implode()))

    def find_reopened_stays(self, other: Self) -> pl.Series:
        """Return the ids of the stays that have ended here, and have no end or outcome at all in `other`."""

        def has_end(rows: pl.DataFrame) -> pl.Expr:
            names = [name for name in _END_COLUMNS if name in rows.columns]
            ends = (pl.col(name) if name == "died" else pl.col(name).is_not_null() for name in names)
            return pl.any_horizontal(False, *ends).fill_null(False)

        existing, received = _get_latest_rows(self.rows), _get_latest_rows(other.rows)
        ended_rows, open_rows = existing.filter(has_end(existing)), received.filter(~has_end(received))
        return ended_rows.join(open_rows, on="stay_id", how="semi")["stay_id"]


def is_outcome_marked_unknown(rows: pl.DataFrame) -> pl.Expr:
    """Select the `rows` that were sent with a death flag that says unknown."""
    markers = (pl.col(marker).fill_null(False) for marker in UNKNOWN_FLAG_MARKS.values() if marker in rows.columns)
    return pl.any_horizontal(False, *markers)


def is_column_absent(column: str, rows: pl.DataFrame) -> pl.Expr:
    """Select the `rows` whose table lacked the outcome `column`, which differs from having an empty cell."""
    marker = _ABSENCE_MARKERS[column]
    return pl.col(marker).fill_null(False) if marker in rows.columns else pl.lit(column not in rows.columns)


def drop_absence_markers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` without the marker columns for absent columns and unknown flags."""
    return rows.drop(*_ABSENCE_MARKERS.values(), *UNKNOWN_FLAG_MARKS.values(), strict=False)


def _require_no_conflicts(conflicting_ids: pl.Series, undecided_ids: pl.Series, cause: str) -> None:
    if stay_count := conflicting_ids.filter(conflicting_ids.is_in(undecided_ids.implode())).n_unique():
        raise IcuflowError(
            f"This table of stays {cause} {stay_count:,} of its stays, so it may be out of date. "
            "Add an updated_time column that says which row of a stay is the latest, or do not send the table."
        )


def _get_latest_rows(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.drop_nulls(_REQUIRED_COLUMNS)
    if "updated_time" not in rows.columns:
        return rows
    return rows.filter(pl.col("updated_time").eq_missing(pl.max("updated_time").over("stay_id")))


def _mark_absent_columns(rows: pl.DataFrame, other_rows: pl.DataFrame) -> pl.DataFrame:
    absent_names = set(other_rows.columns) - set(rows.columns)
    return rows.with_columns(**{marker: True for column, marker in _ABSENCE_MARKERS.items() if column in absent_names})


def _join_update_times(received: pl.DataFrame, existing: pl.DataFrame) -> pl.DataFrame:
    existing_times = _get_update_times(existing).rename({"updated_time": "existing_time"})
    return _get_update_times(received).join(existing_times, on="stay_id")


def _get_update_times(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each stay's latest `updated_time`. A row that the stay rules would drop replaces no other row."""
    if "updated_time" not in rows.columns:
        rows = rows.with_columns(updated_time=pl.lit(None, rows["admit_time"].dtype))
    return rows.drop_nulls(_REQUIRED_COLUMNS).group_by("stay_id").agg(pl.max("updated_time"))


def _exclude_stays(rows: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    return rows.join(stays, on="stay_id", how="anti", maintain_order="left")
