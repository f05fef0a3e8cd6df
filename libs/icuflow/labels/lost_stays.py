"""Find the stays that are lost to follow-up: their records stop, and no discharge or death explains why."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import batched

import polars as pl
import pyarrow as pa

from icuflow.cleaning.extract_time import MAX_RECORD_GAP, find_time_before_gap
from icuflow.cleaning.stay_outcomes import MAX_WARD_STAY
from icuflow.durations import DAY, MAX_TIMESTAMP
from icuflow.timelines.batch import get_observed_until, get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times

TimelineReader = Callable[[Sequence[str], frozenset[int]], pa.Table]
"""Reads the given columns of the given partitions of the timelines."""

_MAX_EVENT_AGE = 2 * DAY
"""A patient who is still in the unit has an event within this duration of the extract time."""
_PARTITIONS_PER_READ = 8


def find_lost_stays(stays: pa.Table, extract_time: int, read_timelines: TimelineReader) -> dict[str, int]:
    """Return the time of the last record of each stay that is lost to follow-up, by stay id, in order of id.

    Args:
        stays: The lake's stays, with their `part`.
        extract_time: The lake's extract time, in microseconds.
        read_timelines: Called only for the partitions that have a stay still in the unit at `extract_time`.
    """
    discharge_time, is_unknown = pl.col("discharge_time"), pl.col("died").is_null()
    rows = pl.DataFrame(stays.select(["stay_id", "patient_id", "died", "stay_number", "part"])).with_columns(
        admit_time=get_timestamps(stays, "admit_time"),
        discharge_time=get_earliest_times(get_timestamps(stays, "discharge_time")),
        hospital_discharge_time=get_timestamps(stays, "hospital_discharge_time"),
        observed_until=get_observed_until(stays, extract_time),
    )
    # `died` = False is only a default while the stay has no end of any kind.
    is_unresolved = is_unknown | (~pl.col("died") & pl.lit(pl.Series(stays["observed_until"]).is_null()))
    is_in_unit = pl.when(discharge_time == MAX_TIMESTAMP).then(is_unresolved).otherwise(discharge_time > extract_time)
    open_stays = rows.filter(is_in_unit & (pl.col("observed_until") - pl.col("admit_time") > _MAX_EVENT_AGE))
    rows = rows.join(_read_last_event_times(open_stays, read_timelines), on="stay_id", how="left")

    last_event_time, max_ward_stay = pl.col("last_event_time"), MAX_WARD_STAY // timedelta(microseconds=1)
    rows = rows.with_columns(
        is_in_hospital=is_unknown & (pl.col("hospital_discharge_time") == MAX_TIMESTAMP),
        is_latest=pl.col("stay_number") == pl.max("stay_number").over("patient_id"),
    )
    is_on_ward = pl.col("is_in_hospital") & (discharge_time <= extract_time)
    rows = rows.with_columns(
        lost_time=pl.when(pl.col("observed_until") - last_event_time > _MAX_EVENT_AGE)
        .then(last_event_time)
        .when(is_on_ward & ((extract_time - discharge_time > max_ward_stay) | ~pl.col("is_latest")))
        .then(discharge_time)
    )
    # While a patient is in hospital, the records of the latest stay imply survival of the earlier ones.
    is_current = pl.col("is_latest") & pl.col("is_in_hospital")
    lost_time = (
        pl.when(is_on_ward & is_current.any().over("patient_id"))
        .then(pl.when(is_current).then("lost_time").max().over("patient_id"))
        .otherwise("lost_time")
    )
    return dict(rows.select("stay_id", lost_time=lost_time).drop_nulls().sort("stay_id").iter_rows())


def _read_last_event_times(stays: pl.DataFrame, read_timelines: TimelineReader) -> pl.DataFrame:
    last_times: list[tuple[str, int]] = []
    admit_times = dict(stays.select("stay_id", "admit_time").iter_rows())
    for partitions in batched(stays["part"].unique().sort(), _PARTITIONS_PER_READ):
        timelines = pl.DataFrame(read_timelines(["stay_id", "times"], frozenset(partitions)))
        timelines = timelines.join(stays, on="stay_id", how="semi")
        for stay_id, times in zip(timelines["stay_id"], timelines["times"], strict=True):
            # Stop at the first long gap, so that an event with a mistyped date is ignored.
            event_times = get_earliest_times(times.to_numpy())
            last_times.append((stay_id, find_time_before_gap(admit_times[stay_id], event_times, MAX_RECORD_GAP)))
    return pl.DataFrame(last_times, {"stay_id": pl.String, "last_event_time": pl.Int64}, orient="row")
