"""Builds small exports for the `table` source. Times are written as hours after the first midnight of 2024."""

from datetime import UTC, datetime, timedelta

import polars as pl

START = datetime(2024, 1, 1)


def format_hour(hours):
    return str(START + timedelta(hours=hours))


def to_hours(time):
    return None if time is None else (time - START.replace(tzinfo=UTC)) / timedelta(hours=1)


def make_stay_row(stay_id="a", admit=0, discharge=48, **overrides):
    times = {"admit_time": format_hour(admit), "discharge_time": None if discharge is None else format_hour(discharge)}
    defaults = {
        "stay_id": stay_id,
        "patient_id": f"p-{stay_id}",
        "site": "MICU",
        "death_time": None,
        "age": 60,
        "sex": "F",
    }
    return defaults | times | overrides


def make_event_row(concept="heart_rate", value=80, hour=1, stay_id="a", **overrides):
    return {"stay_id": stay_id, "time": format_hour(hour), "concept": concept, "value": value} | overrides


def as_frame(rows):
    columns = dict.fromkeys(name for row in rows for name in row)
    cells = {name: [None if row.get(name) is None else str(row[name]) for row in rows] for name in columns}
    return pl.DataFrame(cells, dict.fromkeys(columns, pl.String))


def write_export(directory, stays=None, events=None):
    directory.mkdir(parents=True, exist_ok=True)
    as_frame(stays or [make_stay_row()]).write_csv(directory / "stays.csv")
    as_frame(events or [make_event_row()]).write_csv(directory / "events.csv")
    return directory
