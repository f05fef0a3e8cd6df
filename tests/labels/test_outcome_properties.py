"""An unknown outcome is never a survival, and every dropped row is counted, over noisy exports and increments."""

from dataclasses import dataclass
from datetime import UTC, timedelta
from random import Random
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from icuflow.timelines.rows import extract_input_events
from tests.labels.labelling import compute_labels, count_quality, ingest_tables
from tests.sources.exports import START, make_event_row, make_stay_row

EXTRACT_HOUR = 100 * 24
"""The records span the start of summer time in Europe and America."""
LOOKAHEAD_HOURS = {"12h": 12, "3d": 72, "stay": float("inf")}
STATES = ["alive", "dead", "unknown", "open", "lost", "after death", "reversed"]


@dataclass(frozen=True)
class GroundTruth:
    state: str
    admit_hour: int
    end_hour: int
    """The death, the discharge, or the last event."""


@dataclass(frozen=True)
class TimeWriter:
    random: Random
    time_zone: str | None

    def format_hour(self, hour, date_probability=0.0):
        """Write an hour since START as a local date, a local time or, with a zone, a time in UTC."""
        instant = START.replace(tzinfo=UTC) + timedelta(hours=hour)
        local_time = instant.astimezone(ZoneInfo(self.time_zone or "UTC")).replace(tzinfo=None)
        if self.random.random() < date_probability:
            return str(local_time.date())
        return str(instant if self.time_zone and self.random.random() < 0.5 else local_time)


def generate_records(random, writer):
    """Return the ground truth of each stay, and the tables of a first export and of two increments."""
    truths, increments = {}, [{"stays": [], "events": []} for _ in range(3)]
    for index in range(42):
        stay_id, state, length = f"s{index}", STATES[index % len(STATES)], random.randrange(30, 150)
        admit_hour = EXTRACT_HOUR - length if state == "open" else random.randrange(EXTRACT_HOUR - 400)
        row = make_stay_row(stay_id, discharge=None, died=None)
        if state == "after death":
            dead_id = f"s{index - STATES.index(state) + STATES.index('dead')}"
            admit_hour, row["patient_id"] = truths[dead_id].end_hour + 30, f"p-{dead_id}"
        truths[stay_id] = truth = GroundTruth(state, admit_hour, admit_hour + length)
        row["admit_time"] = writer.format_hour(admit_hour)
        increment_index = random.randrange(3) if index else 0
        if increment_index:
            increments[0]["stays"].append(row)
        if state not in ("open", "lost"):
            end_hour = admit_hour - 30 if state == "reversed" else truth.end_hour
            died = {"dead": 1, "unknown": random.choice(["NA", "NULL", "n/a"])}.get(state, 0)
            row = row | {"discharge_time": writer.format_hour(end_hour, 0.4), "died": died}
            if state == "dead" and random.random() < 0.5:
                row["death_time"] = writer.format_hour(end_hour, 0.4)
        increments[increment_index]["stays"].append(row)
        for hour in range(truth.end_hour, admit_hour, -7):
            row = make_event_row(stay_id=stay_id) | {
                "time": writer.format_hour(hour, 0.1 * (hour < truth.end_hour - 24))
            }
            defects = [{"value": 9000}, {"concept": "mood"}, {"time": None}, {"stay_id": "absent"}, {}]
            defects.append({"time": writer.format_hour(hour + 366 * 24)})
            extra_rows = [row | random.choice(defects)] if random.random() < 0.2 else []
            random.choice(increments)["events"].extend([row, *extra_rows])
    return truths, increments


@pytest.fixture(scope="module", params=[(0, None), (1, "Europe/Berlin"), (2, "America/New_York"), (3, "Asia/Kolkata")])
def records(request, tmp_path_factory):
    seed, time_zone = request.param
    random, directory = Random(seed), tmp_path_factory.mktemp("outcomes")
    truths, increments = generate_records(random, TimeWriter(random, time_zone))
    for tables in increments:
        lake = ingest_tables(directory, tables, append=True, time_zone=time_zone)
    return truths, increments, lake


def test_every_label_agrees_with_what_was_observed(records):
    truths, _, lake = records
    labels = compute_labels(lake, LOOKAHEAD_HOURS, every="6h")
    observed_labels = set()
    for lookahead, lookahead_hours in LOOKAHEAD_HOURS.items():
        for stay_id, hour, label in labels.select("stay_id", "hour", f"label_{lookahead}").iter_rows():
            truth = truths[stay_id]
            horizon = truth.admit_hour + hour + lookahead_hours
            if label == 0:
                assert truth.state == "alive" or horizon < truth.end_hour + (truth.state in ("open", "lost"))
            if label == 1:
                assert truth.state == "dead" and horizon >= truth.end_hour
            observed_labels.add((truth.state, label))
    assert observed_labels >= {("alive", 0), ("dead", 1)} | {
        (state, label) for state in STATES[2:5] for label in (0, None)
    }
    assert not {state for state, _ in observed_labels} & {"after death", "reversed"}


def test_every_row_is_kept_or_counted_as_dropped(records):
    truths, increments, lake = records
    quality = pl.DataFrame(lake.read("quality"))

    def count_rows(table, outcome):
        return quality.filter(table=table, outcome=outcome)["count"].sum()

    stay_ids = lake.read("stays")["stay_id"].to_pylist()
    assert set(stay_ids) == {stay_id for stay_id, truth in truths.items() if truth.state in STATES[:5]}
    assert (count_rows("stays", "kept"), count_rows("stays", "dropped")) == (30, 12)
    assert count_quality(lake, "after the patient's death") == count_quality(lake, "discharged before admission") == 6
    stored_count = len(extract_input_events(lake.read("timelines"), list(lake.manifest.concepts)))
    dropped_count = count_rows("events", "dropped") + count_rows("timelines", "dropped")
    assert sum(len(tables["events"]) for tables in increments) == stored_count + dropped_count
    assert count_rows("timelines", "kept") == stored_count
    assert not quality.filter(outcome="dropped", detail="").height
