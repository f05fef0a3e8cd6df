"""Inputs that have caused bugs in other pipelines, tested in MIMIC-III, eICU and MEDS wherever they can occur."""

import gzip

import pytest

from icuflow.cleaning.cleaner import IMPLAUSIBLE
from icuflow.errors import IcuflowError
from tests.sources.published import (
    DAY,
    WRITERS,
    EventCase,
    StayCase,
    assemble_result,
    get_hours_after_admission,
    get_timeline,
)
from tests.sources.reading import read_source

WITH_STORED_TIMES = pytest.mark.parametrize("source", ["mimic-iii", "eicu"])
CHART_FILES = pytest.mark.parametrize(("source", "table"), [("mimic-iii", "CHARTEVENTS"), ("eicu", "nurseCharting")])


@pytest.fixture(params=list(WRITERS))
def source(request):
    return request.param


@pytest.fixture
def read_case(source, tmp_path):
    def write_and_read(rows=(), **stay):
        WRITERS[source](tmp_path, rows, StayCase(**stay))
        return read_source(source, tmp_path)

    return write_and_read


@pytest.mark.parametrize(
    ("concept", "values", "expected"),
    [
        ("temperature", [98.6, 37, 560, 30], [37, 37, 30]),
        ("fio2", [0.4, 40, 1, 1000], [40, 40, 100]),
        ("resp_rate", [18, 20, 7000400], [18, 20]),
        ("creatinine", [18, 1800], [18]),
        ("urine_output", [0, -1], [0]),
    ],
)
def test_wrong_scales_are_rescued_extremes_are_kept_and_implausible_values_are_dropped(
    read_case, concept, values, expected
):
    result = read_case([EventCase(concept, value, minute) for minute, value in enumerate(values)])
    assert [value for _, value in get_timeline(result, concept)] == expected
    assert result.row_counts.dropped[IMPLAUSIBLE] == 1


def test_unit_spellings_are_normalized_and_an_unknown_unit_is_reported(read_case):
    result = read_case(
        [EventCase("glucose", 90, minute, unit=unit) for minute, unit in enumerate(["mg/dl", "MG/DL", "grains"])]
    )
    assert get_timeline(result, "glucose") == [(0, 90), (1, 90)]
    assert result.row_counts.unknown_units == {("glucose", "grains"): 1}


@WITH_STORED_TIMES
@pytest.mark.parametrize(("store_minute", "known_hour"), [(180, 3), (55, 1), (None, 1)])
def test_reading_is_known_at_the_later_of_chart_and_store_time(read_case, store_minute, known_hour):
    assert read_case([EventCase("heart_rate", 80, 60, store_minute)]).events.select("hour", "known_hour").rows() == [
        (1, known_hour)
    ]


def test_times_around_admission_keep_their_sign_and_minute(read_case):
    result = read_case([EventCase("lactate", 2, minute) for minute in (-120, -30, 30, 45)])
    assert [minute for minute, _ in get_timeline(result, "lactate")] == [-120, -30, 30, 45]


def test_out_of_range_date_is_dropped_and_counted_once(read_case):
    result = read_case([EventCase("heart_rate", 80), EventCase("heart_rate", 90, 365 * DAY)])
    assert get_timeline(result, "heart_rate") == [(30, 80)]
    rejected_count = (
        result.row_counts.dropped.total() - result.row_counts.unmapped.total() + assemble_result(result).dropped.total()
    )
    assert rejected_count == 1
    assert get_hours_after_admission(result, "discharge_time") == [48]


def test_duplicate_row_is_kept_once(read_case):
    assert get_timeline(read_case([EventCase("heart_rate", 80)] * 2), "heart_rate") == [(30, 80)]


def test_death_without_a_time_is_at_hospital_discharge(read_case):
    result = read_case(died=True)
    assert result.stays["died"].to_list() == [True]
    assert get_hours_after_admission(result, "death_time") == [12 * 24]
    assert result.normalized_stays.repaired.total() == 1


def test_survivor_has_age_and_sex_and_no_death_time(read_case):
    assert read_case().stays.select("age", "sex", "died", "death_time").rows() == [(60, "F", False, None)]


def test_masked_age_is_top_coded(read_case):
    assert read_case(masked_age=True).stays["age"].to_list() == [90]


@CHART_FILES
@pytest.mark.parametrize("compressed", [False, True])
def test_truncated_file_error_names_the_file(source, table, compressed, tmp_path):
    WRITERS[source](tmp_path, [EventCase("heart_rate", 80, minute) for minute in range(200)])
    path = tmp_path / f"{table}.csv"
    content = path.read_bytes()
    path.unlink()
    if compressed:
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(content)[:-40])
    else:
        path.write_bytes(content[:-20])
    with pytest.raises(IcuflowError, match=table):
        read_source(source, tmp_path)
