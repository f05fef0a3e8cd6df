"""Reads the user's own tables of onsets, labels and sample times, and matches their rows with a lake's stays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.cleaning.cells import as_flags, as_text
from icuflow.cleaning.ids import match_ids, read_ids
from icuflow.cleaning.time_zones import describe_zone_mismatch
from icuflow.cleaning.timestamps import TimeFormat, parse_offsets, parse_times
from icuflow.cohort.samples import compute_last_listed_time
from icuflow.durations import HOUR, MAX_TIMESTAMP, MINUTE
from icuflow.errors import IcuflowError
from icuflow.labels.stay_rows import UserRows
from icuflow.readers.batch import ROW_INDEX, reject_cells
from icuflow.readers.table import SourceTable
from icuflow.study.cohort import Sampling
from icuflow.study.outcome import get_label_column, parse_horizon
from icuflow.study.outcome_loading import UNNAMED_LABEL_COLUMNS, find_label_columns, open_user_table
from icuflow.study.study import Study
from icuflow.timelines.batch import get_timestamps

_TIME_COLUMNS = ("time", "prediction_time", "hour")
_PATIENT_COLUMNS = ("subject_id", "patient_id")
_BATCH_INDEX = "_batch"


@dataclass(frozen=True)
class UserTables:
    """The rows of a study's own tables that belong to one lake."""

    outcome_rows: UserRows | None = None
    """Of `outcome.onsets` or `outcome.labels`."""
    sample_rows: UserRows | None = None
    """Of `samples.times` or `outcome.labels`."""
    schedule: Sampling | None = None
    """The regular sample times that cover `sample_rows`, at which a model scores."""
    warnings: tuple[str, ...] = ()
    onsets_observed_until: int | None = None
    """The time up to which `outcome.onsets` is known to be complete, if later stays were appended to the lake."""

    @property
    def digest(self) -> str:
        """A hash of the rows; empty if there is no table."""
        return " ".join(rows.digest for rows in (self.outcome_rows, self.sample_rows) if rows)


class UserTableReader:
    """Reads tables for the lake whose stays table is `stays`, with the time settings of its ingest.

    `ingest_extract_time` is the extract time before the lake's increments, or None if they have not advanced it.
    """

    def __init__(
        self,
        stays: pa.Table,
        extract_time: int,
        ingest_extract_time: int | None,
        time_format: TimeFormat,
        zoned_times: bool | None,
    ) -> None:
        self._ingest_extract_time, self._time_format, self._zoned_times = ingest_extract_time, time_format, zoned_times
        self._warnings: list[str] = []
        self._stays = pl.DataFrame(stays.select(["stay_id", "patient_id"])).with_columns(
            admit_time=get_timestamps(stays, "admit_time"),
            discharge_time=get_timestamps(stays, "discharge_time"),
            max_time=compute_last_listed_time(stays, extract_time),
        )

    def read_tables(self, study: Study) -> UserTables:
        """Read the tables that `study` names.

        Raises:
            IcuflowError: A table is unreadable, lacks a column, has an invalid cell, or matches no stay.
        """
        outcome, outcome_rows, sample_rows, schedule, observed_until = study.outcome, None, None, None, None
        if outcome.onsets:
            onsets = self._read_onsets(open_user_table(outcome.onsets, "outcome.onsets"))
            observed_until = self._find_onset_limit(onsets)
            outcome_rows = UserRows.from_frame(onsets.fill_null(MAX_TIMESTAMP))
        if location := outcome.labels or study.samples.times:
            table = open_user_table(location, "outcome.labels" if outcome.labels else "samples.times")
            rows = self._read_samples(table, _map_label_columns(table, outcome.lookaheads) if outcome.labels else {})
            schedule = _infer_schedule(rows, study.samples)
            sample_rows = UserRows.from_frame(rows.drop("discharge_time"))
            outcome_rows = sample_rows if outcome.labels else outcome_rows
        return UserTables(outcome_rows, sample_rows, schedule, tuple(self._warnings), observed_until)

    def _read_onsets(self, table: SourceTable) -> pl.DataFrame:
        def parse_limits(rows: pl.DataFrame) -> list[pl.Series]:
            cells = rows["observed_until"]
            is_hours = not cells.dtype.is_temporal() and as_text(cells).str.contains(r"^-?\d+([.,]\d*)?$").any()
            limits = self._parse_times(rows, "observed_until", bool(is_hours))
            return [limits, pl.repeat(bool(is_hours), rows.height, eager=True).alias("is_hours")]

        limit_columns = {"observed_until": "observed_until"}
        rows, _ = self._read_rows(table, {}, limit_columns, parse_limits, is_onset=True)
        limits = pl.col("observed_until") + pl.col("admit_time") * pl.col("is_hours")
        return rows.group_by("stay_id", "admit_time").agg(pl.min("time"), limits.min())

    def _find_onset_limit(self, onsets: pl.DataFrame) -> int | None:
        """Return the last time that `onsets` is known to cover, with a warning, if appended stays begin after it.

        The table may predate those increments, so the absence of an onset after that time is no negative.
        """
        if self._ingest_extract_time is None:
            return None
        latest_time = onsets.select(pl.max_horizontal("admit_time", "time", "observed_until").max()).item()
        limit = max(self._ingest_extract_time, latest_time)
        if not (later_count := (self._stays["admit_time"] > limit).sum()):
            return None
        self._warnings.append(
            f"outcome.onsets: {later_count:,} appended stays begin after the table's latest time, so labels are null "
            "from then on. Extend the table. If it is complete, add a row with an empty time for the latest stay."
        )
        return limit

    def _read_samples(self, table: SourceTable, label_columns: Mapping[str, str]) -> pl.DataFrame:
        def parse_labels(rows: pl.DataFrame) -> list[pl.Series]:
            return [_parse_label_column(rows, name) for name in label_columns]

        rows, locate_row = self._read_rows(table, label_columns, {}, parse_labels, is_onset=False)
        is_inside = pl.col("time").is_between("admit_time", "max_time")
        rows = self._keep_rows(rows, is_inside, table, "lie outside their stay or after the lake's records end")
        rows = rows.unique(["stay_id", "time", *label_columns], keep="first", maintain_order=True)
        if (conflicts := rows.filter(~pl.struct("stay_id", "time").is_first_distinct())).height:
            raise IcuflowError(
                f"{locate_row(conflicts)}: an earlier row has the same stay and time, and another label. Keep one."
            )
        return rows.select("stay_id", "admit_time", "discharge_time", "time", *label_columns)

    def _read_rows(
        self,
        table: SourceTable,
        columns: Mapping[str, str],
        optional_columns: Mapping[str, str],
        parse_columns: Callable[[pl.DataFrame], list[pl.Series]],
        is_onset: bool,
    ) -> tuple[pl.DataFrame, Callable[[pl.DataFrame], str]]:
        """Return the rows of `table` that belong to a stay, and a function that locates the first of some rows.

        The rows have their stay's columns, `time` in microseconds, and the result of `parse_columns` on each batch.
        """
        time_column = _select_column(table, _TIME_COLUMNS)
        is_hours = time_column == "hour"
        id_column = _select_column(table, ("stay_id",) if is_hours or is_onset else ("stay_id", *_PATIENT_COLUMNS))
        selection = table.select_columns({"id": id_column, "time": time_column, **columns}, optional_columns)
        frames, locators = [], []
        for batch_index, batch in enumerate(selection.iter_batches()):
            with batch.locate_errors() as cells:
                ids, times = read_ids(cells, "id"), self._parse_times(cells, "time", is_hours, is_onset)
                reject_cells(cells, ids.is_null(), "id", "this id is empty. Remove any rows of notes or totals.")
                if not is_onset:
                    reject_cells(cells, times.is_null(), "time", "this sample has no time.")
                frame = pl.DataFrame([ids, times, cells[ROW_INDEX], *parse_columns(cells)])
            frames.append(frame.with_columns(pl.lit(batch_index).alias(_BATCH_INDEX)))
            locators.append(batch.locate_row)
        if not sum(frame.height for frame in frames):
            raise IcuflowError(f"{table.name}: {table.location} has no rows.")
        key = "stay_id" if id_column == "stay_id" else "patient_id"
        rows = pl.concat(frames)
        rows = rows.with_columns(match_ids(rows["id"].alias(id_column), self._stays[key]).alias(key))
        rows = self._keep_rows(
            rows, pl.col(key).is_in(self._stays[key].implode()), table, f"have an unknown {id_column}"
        )
        if key == "stay_id":
            rows = rows.join(self._stays, on=key, how="inner", maintain_order="left")
        else:
            stays = self._stays.sort("admit_time", "stay_id")
            rows = rows.sort("time").join_asof(
                stays, left_on="time", right_on="admit_time", by=key, check_sortedness=False
            )
            rows = rows.sort(_BATCH_INDEX, ROW_INDEX)
        rows = rows.with_columns(pl.col("time") + pl.col("admit_time")) if is_hours else rows
        return rows, lambda selected: locators[selected[_BATCH_INDEX][0]](selected[ROW_INDEX][0])

    def _keep_rows(self, rows: pl.DataFrame, is_usable: pl.Expr, table: SourceTable, reason: str) -> pl.DataFrame:
        """Filter `rows` by `is_usable`, with a warning that gives `reason`. Raises IcuflowError if none is left."""
        usable_rows = rows.filter(is_usable)
        if usable_rows.is_empty():
            raise IcuflowError(
                f"{table.name}: all {rows.height:,} rows of {table.location} {reason}. Give a table for this lake."
            )
        if unused_count := rows.height - usable_rows.height:
            self._warnings.append(f"{table.name}: {unused_count:,} of {rows.height:,} rows {reason}, and are not used.")
        return usable_rows

    def _parse_times(self, rows: pl.DataFrame, column: str, is_hours: bool, as_upper_bound: bool = False) -> pl.Series:
        """Return `column` in microseconds: since admission if `is_hours`, and otherwise since 1970.

        A date is the start of its day, or with `as_upper_bound` the whole day, as `timelines.day_bounds` stores it.
        """
        cells = rows[column]
        if is_hours:
            has_comma = cells.dtype == pl.String and cells.str.contains(r"\d,(\d\d?|\d{4,})\s*$|^\s*0,").any()
            return parse_offsets(rows, column, "hours", "," if has_comma else ".").to_physical().alias(column)
        parsed = parse_times(rows, column, self._time_format)
        if self._zoned_times is not None:
            # Times without a zone are stored as if in UTC, so a time that was read from the lake has the offset 0.
            has_offset = cells.cast(pl.String).str.contains(r":\d\d(\.\d+)? ?[+-]0*:?0*[1-9]")
            is_invalid = ~parsed.zoned & ~parsed.date_only if self._zoned_times else parsed.zoned & has_offset
            reject_cells(rows, is_invalid.fill_null(False), column, describe_zone_mismatch(self._zoned_times))
        return (parsed.to_upper_bounds() if as_upper_bound else parsed.to_instants()).to_physical().alias(column)


def _select_column(table: SourceTable, names: Sequence[str]) -> str:
    """Return the first of `names` that `table` has. Raises IcuflowError if it has none."""
    if name := next(filter(table.has_column, names), None):
        return name
    raise IcuflowError(
        f"{table.name}: {table.location} has no column {' or '.join(map(repr, names))}. Add it, or rename a column."
    )


def _map_label_columns(table: SourceTable, lookaheads: Sequence[str]) -> dict[str, str]:
    """Return the column of `table` for the label column of each of `lookaheads`, so that `label_1d` serves `24h`."""
    columns = {parse_horizon(lookahead): name for lookahead, name in find_label_columns(table).items()}
    unnamed_columns = UNNAMED_LABEL_COLUMNS if len(lookaheads) == 1 else ()
    return {
        get_label_column(lookahead): columns.get(parse_horizon(lookahead))
        or _select_column(table, (get_label_column(lookahead), *unnamed_columns))
        for lookahead in lookaheads
    }


def _parse_label_column(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return `column` as 1, 0, or -1 for an empty cell. Raises CellError for any other value."""
    text = as_text(rows[column]).str.replace(r"^([01])[.,]0+$", "$1")
    flags = as_flags(text)
    reject_cells(rows, flags.is_null() & text.is_not_null(), column, "a label is 0 or 1, or empty if it is unknown.")
    return flags.cast(pl.Int8).fill_null(-1).alias(column)


def _infer_schedule(rows: pl.DataFrame, sampling: Sampling) -> Sampling:
    """Return the simplest sampling that covers the times of `rows`, within the bounds of `sampling`."""
    bounds = sampling.model_dump(include={"earliest", "latest"}, exclude_none=True)
    offsets = (rows["time"] - rows["admit_time"]).to_numpy()
    interval, min_offset, max_offset = int(np.gcd.reduce(offsets)), int(offsets.min()), int(offsets.max())
    if min_offset == max_offset and interval % MINUTE == 0:
        return Sampling(at=_format_duration(interval), **bounds)
    if rows["time"].eq(rows["discharge_time"]).all():
        return Sampling(at_discharge=True, **bounds)
    interval = interval if interval % (15 * MINUTE) == 0 else HOUR
    earliest, latest = max(min_offset // interval, 1) * interval, -(-max_offset // interval) * interval
    inferred = {"every": interval, "earliest": earliest, "latest": latest}
    return Sampling.model_validate({key: _format_duration(value) for key, value in inferred.items()} | bounds)


def _format_duration(duration: int) -> str:
    return f"{duration // MINUTE}m" if duration % HOUR else f"{duration // HOUR}h"
