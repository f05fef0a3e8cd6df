"""A charted 0, such as an extubation, ends the intervals of that episode concept which began before it."""

import numpy as np
import polars as pl

from icuflow.timelines.events import Events, concat_events

_SERIES_KEYS = ["stay", "concept"]


def apply_episode_stops(
    intervals: Events, end: np.ndarray, readings: Events, is_episode: np.ndarray
) -> tuple[Events, np.ndarray]:
    """Shorten each episode interval to the first stop within it, from the time at which that stop is known.

    Without this, the end of one interval would report the level of another that extends past the stop.

    Args:
        intervals: Rows of rate and episode concepts. Those of rates are returned unchanged.
        end: The `end` of each of `intervals`.
        readings: The events that have no end. A stop is a 0 that no reading known by then contradicts at its time.
        is_episode: For each concept, whether it is an episode.

    Returns:
        The intervals, with a new version at each known time, and their ends.
    """
    stops = _find_stops(readings.select_rows(is_episode[readings.concept]))
    rows = pl.DataFrame(intervals._asdict() | {"end": end}).with_row_index("index")
    pairs = _join_stops(rows.filter(is_episode[intervals.concept] & (intervals.value > 0)), stops)
    if pairs.is_empty():
        return intervals, end
    versions = pairs.sort("index", "stop_known", "stop_time").with_columns(
        known=pl.max_horizontal("known", "stop_known"),
        until=pl.min_horizontal("until", pl.col("stop_known").shift(-1).over("index")),
        end=pl.col("stop_time").cum_min().over("index"),
    )
    stopped_rows = pairs.group_by("index").agg(pl.min("stop_known")).join(rows, on="index")
    unstopped_versions = stopped_rows.with_columns(until=pl.min_horizontal("until", "stop_known"))
    # The original end still reports the level, in case a later reading has raised it.
    original_ends = stopped_rows.with_columns(known=pl.max_horizontal("known", "stop_known"), value=0.0)
    frames = [rows.join(stopped_rows, on="index", how="anti"), unstopped_versions, versions, original_ends]
    frames = [frame.filter(pl.col("known") < pl.col("until")) for frame in frames]
    events = concat_events(Events(*(frame[name].to_numpy() for name in Events._fields)) for frame in frames)
    return events, np.concatenate([frame["end"].to_numpy() for frame in frames])


def _find_stops(readings: Events) -> pl.DataFrame:
    rows = pl.DataFrame(readings._asdict()).sort(*_SERIES_KEYS, "time", "known", -pl.col("value"))
    first_known = rows.unique([*_SERIES_KEYS, "time"], keep="first", maintain_order=True)
    return first_known.filter(value=0).select(*_SERIES_KEYS, stop_time="time", stop_known="known")


def _join_stops(intervals: pl.DataFrame, stops: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each interval and each stop strictly inside it. `stops` is sorted by series and time."""
    stop_indices = stops.select(*_SERIES_KEYS, "stop_time", stop_index=pl.int_range(pl.len()))
    for column, name in {"time": "first", "end": "last"}.items():
        intervals = intervals.sort(column).join_asof(
            stop_indices.rename({"stop_index": name, "stop_time": column}),
            on=column,
            by=_SERIES_KEYS,
            strategy="forward" if name == "first" else "backward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
    intervals = intervals.filter(pl.col("first") <= pl.col("last"))
    pairs = intervals.with_columns(stop_index=pl.int_ranges("first", pl.col("last") + 1)).explode("stop_index")
    return pairs.hstack(stops.select("stop_time", "stop_known")[pairs["stop_index"]])
