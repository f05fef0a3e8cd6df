"""Inputs that every reader of an EMR standard must handle alike."""

import gzip
from dataclasses import replace
from datetime import UTC, date, datetime

import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.stages.ingest import ingest
from tests.sources.reading import read_source
from tests.sources.standard.writers import (
    ADMISSION_FILES,
    EVENT_FILES,
    SETTINGS,
    WRITERS,
    Admission,
    Death,
    Event,
    Patient,
    Records,
    Unit,
    to_time,
)

pytestmark = pytest.mark.parametrize("source", WRITERS)


@pytest.fixture
def read(source, tmp_path):
    def read_records(settings=None, **tables):
        result = read_source(source, WRITERS[source](tmp_path, Records(**tables)), **SETTINGS[source], **settings or {})
        # Until timelines are assembled, a version of a result has NaN for a rejected value, and may lack a known time.
        events = result.raw_events.filter(pl.col("value").is_not_nan())
        return replace(result, raw_events=events.with_columns(pl.col("known").fill_null(pl.col("time"))))

    return read_records


def at(hours):
    return to_time(hours).replace(tzinfo=UTC)


def get_day_end(day):
    return datetime(2024, 1, day, 23, 59, 59, 999999, UTC)


STAY_CASES = {
    "adjacent unit rows": (
        {"units": [Unit(0, 10), Unit(10.5, 48, 101, site="SICU")]},
        [{"site": "MICU", "admit_time": at(0), "discharge_time": at(48)}],
    ),
    "a row inside another": (
        {"units": [Unit(0, 30), Unit(5, 6, 101), Unit(30, 48, 102)]},
        [{"admit_time": at(0), "discharge_time": at(48)}],
    ),
    "a readmission from the ward": (
        {"units": [Unit(0, 10), Unit(10, 30, 101, site="Ward", is_icu=False), Unit(30, 48, 102)]},
        [{"next_icu_admit_time": at(30), "stay_number": 1}, {"next_icu_admit_time": None, "stay_number": 2}],
    ),
    "an open stay": (
        {"admissions": [Admission(end=None)], "units": [Unit(end=None)]},
        [{"discharge_time": None, "died": None}],
    ),
    "a survivor": ({"admissions": [Admission(died=False)]}, [{"died": False, "age": 74, "sex": "F"}]),
    "a death on the ward": (
        {"admissions": [Admission(died=True)], "deaths": [Death(100)]},
        [{"died": True, "death_time": at(100), "discharge_time": at(48)}],
    ),
    "a death that only the patient's record has": ({"deaths": [Death(40)]}, [{"died": True, "death_time": at(40)}]),
    "dead without a time": ({"admissions": [Admission(died=True)]}, [{"died": True, "death_time": at(100)}]),
    "a date of death is not midnight": (
        {"admissions": [Admission(-5, 6, died=True)], "units": [Unit(0, 6)], "deaths": [Death(date(2024, 1, 1))]},
        [{"died": True, "death_time": at(6)}],
    ),
    "a death time and a live discharge": (
        {"admissions": [Admission(died=False)], "deaths": [Death(90)]},
        [{"died": True, "death_time": at(90)}],
    ),
    "a death after discharge": (
        {"admissions": [Admission(died=False)], "deaths": [Death(date(2024, 1, 20))]},
        [{"died": False, "post_discharge_death_time": get_day_end(20)}],
    ),
    "a death in a later admission": (
        {
            "admissions": [Admission(died=False), Admission(110, 120, 11, died=True)],
            "units": [Unit(), Unit(111, 120, 101, 11)],
            "deaths": [Death(120)],
        },
        [{"died": False, "post_discharge_death_time": at(120)}, {"died": True}],
    ),
    "an admission after death": (
        {
            "admissions": [Admission(died=True), Admission(101, 200, 11, died=False)],
            "units": [Unit(), Unit(102, 150, 101, 11)],
            "deaths": [Death(100)],
        },
        [{"died": True, "admit_time": at(0)}],
    ),
    "a masked age": ({"patients": [Patient(birth_year=1724)]}, [{"age": 90}]),
}


@pytest.mark.parametrize(("tables", "expected"), STAY_CASES.values(), ids=STAY_CASES)
def test_stays(read, tables, expected):
    stays = read(**tables).stays.to_dicts()
    assert [{name: stay[name] for name in row} for stay, row in zip(stays, expected, strict=True)] == expected


def test_hospital_stay_has_its_icu_transfer(read):
    result = read({"stays": "hospital"})
    assert result.stays.select("admit_time", "discharge_time", "icu_transfer_time").rows() == [(at(-5), at(100), at(0))]
    assert "icu_transfer_time" in result.extract.facts.hindsight


@pytest.mark.parametrize(
    ("concept", "values", "expected"),
    [
        ("temperature", [98.6, 37, 560, 30], [37, 37, 30]),
        ("fio2", [0.4, 40, 1, 1000], [40, 40, 100]),
        ("spo2", [0.97, 1], [97, 100]),
        ("resp_rate", [18, 20, 7000400], [18, 20]),
        ("creatinine", [18], [18]),
        ("ph", [6.75], [6.75]),
        ("urine_output", [0], [0]),
    ],
)
def test_values(read, concept, values, expected):
    events = [Event(), *(Event(concept, value, hour) for hour, value in enumerate(values))]
    assert read(events=events).get_values(concept) == expected


def test_result_without_a_result_time_is_known_after_the_delay(read):
    events = [Event(), Event("lactate", 2, -2)]
    assert read(events=events).events.select("hour", "known_hour").rows() == [(1, 1), (-2, 2)]
    assert read({"lab_delay": "30m"}, events=events).events["known_hour"].to_list() == [1, -1.5]


def test_event_with_only_a_date_is_known_when_the_day_ends(read):
    events = read(events=[Event(time=date(2024, 1, 1))]).events
    assert events["known_hour"].to_list() == [pytest.approx(15.5)]


def test_stray_date_is_counted(read):
    result = read(events=[Event(), Event(time=24 * 365)])
    assert (len(result.events), result.row_counts.dropped.total()) == (1, 1)


@pytest.mark.parametrize("damage", ["cut line", "cut gzip", "missing table"])
def test_damaged_export_is_an_error_that_commits_nothing(source, tmp_path, damage):
    directory = WRITERS[source](tmp_path / "records", Records(events=[Event(time=hour) for hour in range(40)]))
    path = directory / (ADMISSION_FILES if damage == "missing table" else EVENT_FILES)[source]
    content = path.read_bytes()
    path.unlink()
    if damage == "cut line":
        path.write_bytes(content[:-40])
    elif damage == "cut gzip":
        path.with_name(path.name + ".gz").write_bytes(gzip.compress(content)[:-20])
    with pytest.raises(IcuflowError, match=f"(?i){path.stem.removeprefix('clif_')}"):
        ingest(source, directory, tmp_path / "lake", **SETTINGS[source])
    assert not list((tmp_path / "lake").glob("manifest/*.parquet"))
