"""Increments in every EMR standard."""

from dataclasses import replace

import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.ingest import retention
from icuflow.stages.ingest import ingest
from icuflow.stages.maintenance import forget
from tests.sources.standard.writers import (
    SETTINGS,
    WRITERS,
    Admission,
    Death,
    Event,
    Patient,
    Records,
    Unit,
    make_increment,
)

pytestmark = pytest.mark.parametrize("source", WRITERS)

PATIENTS = [Patient(), Patient(7654321)]
OTHER_ADMISSION, OTHER_UNIT = Admission(id=20, patient=7654321, died=False), Unit(id=200, admission=20, patient=7654321)
FIRST = Records(PATIENTS, [], [Admission(end=None)], [Unit(0, None)], [Event(), Event("lactate", 3, 2)])
LATER_EVENTS = [Event(value=90, time=30), Event(time=70), Event(value=61, admission=20, patient=7654321)]
LATER_UNITS = [Unit(0, 20), Unit(20, 48, 101, site="SICU"), Unit(60, 80, 102)]
INCREMENTS = [
    make_increment(events=LATER_EVENTS),
    make_increment(units=LATER_UNITS[:1]),
    make_increment(units=[*LATER_UNITS[1:], OTHER_UNIT]),
    make_increment(admissions=[Admission(), OTHER_ADMISSION]),
    make_increment(deaths=[Death(100)]),
]
WHOLE = Records(
    PATIENTS, [Death(100)], [Admission(), OTHER_ADMISSION], [*LATER_UNITS, OTHER_UNIT], FIRST.events + LATER_EVENTS
)


@pytest.fixture
def send(source, tmp_path):
    def ingest_records(records, lake="lake", append=True, **settings):
        directory = WRITERS[source](tmp_path / f"input-{len(list(tmp_path.iterdir()))}", records)
        return ingest(source, directory, tmp_path / lake, append=append, **SETTINGS[source], **settings)

    return ingest_records


def read_rows(lake, table):
    return pl.DataFrame(lake.read(table)).drop("part", strict=False).sort("stay_id").to_dicts()


def test_increments_equal_one_ingest_and_forget_erases_their_state(send):
    first_id = read_rows(send(FIRST), "stays")[0]["stay_id"]
    for increment in INCREMENTS:
        lake = send(increment)
    expected = send(WHOLE, "whole")
    assert read_rows(lake, "timelines") == read_rows(expected, "timelines")
    stays = {row["stay_id"]: row for row in read_rows(lake, "stays")}
    assert (len(stays), stays[first_id]["last_careunit"], stays[first_id]["died"]) == (3, "SICU", True)

    for outdated in (FIRST, make_increment(units=[Unit(0, None)])):
        with pytest.raises(IcuflowError, match="out of date"):
            send(outdated)
    with pytest.raises(IcuflowError, match="--replace"):
        send(FIRST, append=False)
    with pytest.raises(IcuflowError, match="another lab_delay"):
        send(INCREMENTS[0], lab_delay="1h")

    forget(["7654321"], lake)
    assert not [table for table in lake.manifest.tables if "7654321" in str(lake.read(table).to_pylist())]
    assert len(send(make_increment(events=[Event(time=3)])).read("stays")) == 2


def test_large_lake_keeps_only_recent_unmatched_events(send, monkeypatch):
    monkeypatch.setattr(retention, "MAX_UNMATCHED_COUNT", 0)
    old_admission = Admission(-5000, -4900, 9, died=False)
    events = [Event(), Event(time=90), Event(time=-4950, admission=9)]
    lake = send(replace(Records(), admissions=[old_admission, Admission()], events=events))
    assert len(lake.read("waiting")) == 1
    with pytest.raises(IcuflowError, match="Ingest all the records again"):
        send(make_increment(units=[Unit(-4960, -4940, 99, 9)]))
    assert len(send(make_increment(units=[Unit(80, 95, 101)])).read("waiting")) == 0
