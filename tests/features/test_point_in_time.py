"""A feature uses only what was known at its sample time, whatever the time format of the export.

Each case draws true instants around a clock change, and writes each as a local time, a time with an offset, or a date.
The oracle is the true instants, with `zoneinfo` for the local days.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone
from random import Random
from zoneinfo import ZoneInfo

import pytest

from icuflow.stages.ingest import ingest
from tests.cleaning.time_cases import compute_features, get_time, make_event, make_stay
from tests.ingest.increments import write_tables

HOUR = timedelta(hours=1)
CLOCK_CHANGES = [
    (None, "2024-03-31"),
    ("Europe/Berlin", "2024-03-31"),
    ("Europe/Berlin", "2024-10-27"),
    ("America/Sao_Paulo", "2018-11-04"),  # the day has no 00:00
    ("America/Havana", "2024-11-03"),  # it has two
    ("Australia/Lord_Howe", "2024-04-07"),  # by half an hour
]


@dataclass(frozen=True)
class ExportedReading:
    row: dict
    known_time: datetime
    """The true known time."""
    certain_time: datetime
    """The latest known time that its row can denote."""


def format_time(instant, time_zone, random, date_probability=0.3):
    """Return `instant` in a random format, and the latest instant that the text can denote."""
    zone = ZoneInfo(time_zone or "UTC")
    local_time = instant.astimezone(zone)
    if random.random() < date_probability:
        next_day = datetime.combine(local_time.date() + timedelta(days=1), time(), zone)
        return str(local_time.date()), next_day.astimezone(UTC)
    if time_zone and random.random() < 0.4:
        return instant.astimezone(timezone(random.choice([0, 5.5, -8]) * HOUR)).isoformat(), instant
    return str(local_time.replace(tzinfo=None)), local_time.replace(fold=1).astimezone(UTC)


def generate_stay(stay_id, start_time, time_zone, random):
    """Return the stay's row, its true discharge, and a reading that is more recent for each greater value."""
    admit_time = start_time - random.uniform(20, 50) // 0.25 * HOUR / 4
    discharge_time = start_time + random.randrange(4, 200) * HOUR / 4
    admit, discharge = (format_time(instant, time_zone, random)[0] for instant in (admit_time, discharge_time))
    readings = []
    instants = sorted(admit_time + (discharge_time - admit_time) * random.random() for _ in range(25))
    for index, instant in enumerate(instants):
        known_time = instant = instant.replace(second=0, microsecond=0)
        text, certain_time = format_time(instant, time_zone, random)
        row = make_event(text, value=index + 1, stay_id=stay_id, known_time=None)
        if random.random() < 0.5:
            known_time += random.choice([0, 1, 7]) * HOUR
            row["known_time"], latest_known_time = format_time(known_time, time_zone, random)
            certain_time = max(certain_time, latest_known_time)
        readings.append(ExportedReading(row, known_time, certain_time))
    return make_stay(stay_id, admit, discharge, died=int(random.random() < 0.5)), discharge_time, readings


def ingest_in_increments(directory, stays, events, time_zone, random):
    """Append the rows in random order, so that an event may precede its stay."""
    stays, events = random.sample(stays, len(stays)), random.sample(events, len(events))
    for index in range(2):
        export = write_tables(directory / str(index), {"stays": stays[index::2], "events": events[index::2]})
        lake = ingest("table", export, directory / "lake", append=True, time_zone=time_zone)
    return lake


@pytest.mark.parametrize(("time_zone", "day"), CLOCK_CHANGES)
def test_features_and_labels_agree_with_the_true_instants(tmp_path, time_zone, day):
    random = Random(f"{time_zone} {day}")
    start_time = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(time_zone or "UTC")).astimezone(UTC)
    cases = {f"s{index}": generate_stay(f"s{index}", start_time, time_zone, random) for index in range(30)}
    stays = [stay for stay, _, _ in cases.values()]
    events = [reading.row for _, _, readings in cases.values() for reading in readings]
    export = write_tables(tmp_path / "export", {"stays": stays, "events": events})
    lake = ingest("table", export, tmp_path / "whole", time_zone=time_zone)
    rows, stored_stays = compute_features(lake), lake.read("stays")
    assert set(rows["stay_id"]) == set(cases)

    admit_times = {key: get_time(stored_stays, "admit_time", key).replace(tzinfo=UTC) for key in cases}
    for stay_id, hour, value, label in rows.iter_rows():
        stay, discharge_time, readings = cases[stay_id]
        sample_time = admit_times[stay_id] + hour * HOUR
        known = [reading.row["value"] for reading in readings if reading.known_time <= sample_time]
        certain = [reading.row["value"] for reading in readings if reading.certain_time <= sample_time]
        assert value is None or value in known
        assert (value or 0) >= max(certain, default=0)
        # A local time in the repeated hour is read as its second occurrence.
        if label is not None and not timedelta(0) <= sample_time + 24 * HOUR - discharge_time < HOUR:
            assert label == (stay["died"] and discharge_time <= sample_time + 24 * HOUR)

    assert compute_features(ingest_in_increments(tmp_path, stays, events, time_zone, random)).equals(rows)
