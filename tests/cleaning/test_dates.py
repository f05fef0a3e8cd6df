"""A date without a time is a whole day, in every column and container."""

from datetime import date, datetime, time

import openpyxl
import polars as pl
import pytest

from icuflow.cleaning.event_times import DATE_ONLY
from icuflow.errors import IcuflowError
from icuflow.stages.ingest import ingest
from tests.cleaning.time_cases import (
    compute_features,
    get_day_end,
    get_first_visible_hour,
    get_label_spans,
    get_repair_counts,
    get_time,
    ingest_rows,
    make_event,
    make_stay,
)
from tests.sources.exports import write_export
from tests.sources.reading import read_source

DAY_START_HOUR, DAY_END_HOUR = 40, 64
"""Of 3 January, for an admission on 1 January at 08:00."""


def read_export(directory, stays, events=None, **options):
    return read_source("table", write_export(directory, stays, events), **options)


def write_events(directory, container, columns):
    """Replace the export's events with lactates of 1, 2, ... that have the typed time `columns`."""
    write_export(directory, [make_stay()])
    (directory / "events.csv").unlink()
    row_count = len(next(iter(columns.values())))
    columns = {"stay_id": ["a"] * row_count, "concept": ["lactate"] * row_count} | columns
    columns["value"] = list(range(1, row_count + 1))
    if container == "parquet":
        pl.DataFrame(columns).write_parquet(directory / "events.parquet")
        return directory
    workbook = openpyxl.Workbook()
    for row in [[], list(columns), *zip(*columns.values(), strict=True)]:
        workbook.active.append([None, *row])  # the table starts at B2
    workbook.save(directory / "events.xlsx")
    return directory


def get_known_hours(result):
    return [round(hour, 3) for hour in result.events.sort("value")["known_hour"]]


@pytest.mark.parametrize("clock", ["known", "charted"])
def test_a_dated_lactate_is_visible_only_once_its_day_has_ended(tmp_path, clock):
    lake = ingest_rows(tmp_path, [make_stay()], [make_event("2024-01-03")])
    assert get_first_visible_hour(lake, clock=clock) == DAY_END_HOUR
    assert get_repair_counts(lake) == {DATE_ONLY: 1}


@pytest.mark.parametrize(
    ("columns", "expected_hour"),
    [
        ({"time": "03.01.2024"}, DAY_END_HOUR),
        ({"time": "2024-01-03 00:00"}, DAY_START_HOUR),
        ({"time": "2024-01-02 10:00", "known_time": "2024-01-03"}, DAY_END_HOUR),
        ({"time": "2024-01-03 10:00", "known_time": "2024-01-03"}, DAY_END_HOUR),
        ({"time": "2024-01-03", "known_time": "2024-01-03 10:00"}, DAY_START_HOUR + 10),
        ({"time": "2024-01-03", "known_time": "2024-01-02 10:00"}, DAY_END_HOUR),
        ({"time": "2024-01-03 10:00", "end_time": "2024-01-03"}, DAY_END_HOUR),
        ({"time": "2024-01-03", "end_time": "2024-01-03 10:00"}, DAY_END_HOUR),
    ],
)
def test_a_date_in_any_event_column_bounds_visibility(tmp_path, columns, expected_hour):
    assert get_first_visible_hour(ingest_rows(tmp_path, [make_stay()], [make_event(**columns)])) == expected_hour


@pytest.mark.parametrize(
    ("container", "cells", "expected_hours"),
    [
        ("parquet", [date(2024, 1, 3)], [DAY_END_HOUR]),
        ("parquet", [datetime(2024, 1, 3)], [DAY_START_HOUR]),
        ("xlsx", [date(2024, 1, 3)], [DAY_END_HOUR]),
        ("xlsx", [datetime(2024, 1, 3), date(2024, 1, 3), datetime(2024, 1, 3, 2)], [40, DAY_END_HOUR, 42]),
        ("xlsx", ["2024-01-03 00:00:00", date(2024, 1, 3)], [DAY_START_HOUR, DAY_END_HOUR]),
    ],
)
def test_typed_dates_differ_from_typed_midnights(tmp_path, container, cells, expected_hours):
    assert get_known_hours(read_source("table", write_events(tmp_path, container, {"time": cells}))) == expected_hours


@pytest.mark.parametrize(
    ("container", "day", "clock_times"),
    [
        ("parquet", "2024-01-03", ["02:00", None, "00:00"]),
        ("parquet", "2024-01-03 00:00:00", ["02:00", "NA", "00:00"]),
        ("parquet", datetime(2024, 1, 3), [time(2), None, time(0)]),
        ("xlsx", date(2024, 1, 3), [time(2), None, time(0)]),
    ],
)
def test_a_date_column_with_an_empty_time_column_is_a_date(tmp_path, container, day, clock_times):
    write_events(tmp_path, container, {"day": [day] * 3, "clock": clock_times})
    result = read_source("table", tmp_path, mapping={"events": {"columns": {"time": ["day", "clock"]}}})
    assert get_known_hours(result) == [42, DAY_END_HOUR, DAY_START_HOUR]


@pytest.mark.parametrize(("interval", "expected_hour"), [("1d", DAY_END_HOUR), ("1h", DAY_END_HOUR + 1)])
def test_an_interval_stamped_with_a_date_ends_after_that_day(tmp_path, interval, expected_hour):
    mapping = {"events": {"interval": interval}}
    result = read_export(tmp_path, [make_stay()], [make_event("2024-01-03")], mapping=mapping)
    assert get_known_hours(result) == [expected_hour]


@pytest.mark.parametrize("death_columns", [{"died": 1}, {"death_time": "2024-01-03"}, {"died_in_unit": 1}])
def test_a_death_on_a_discharge_date_lies_within_that_day(tmp_path, death_columns):
    stays = [
        make_stay("a", discharge="2024-01-03", **death_columns),
        make_stay("b", "2024-01-03 08:00", "2024-01-03", **death_columns),
    ]
    lake = ingest_rows(tmp_path, stays)
    rows = lake.read("stays")
    assert [get_time(rows, "death_after", key) for key in "ab"] == [datetime(2024, 1, 3), datetime(2024, 1, 3, 8)]
    assert [get_time(rows, "death_time", key) for key in "ab"] == [get_day_end("2024-01-03")] * 2
    assert get_label_spans(compute_features(lake)) == {0: (1, 16), None: (17, 39), 1: (40, 40)}
    assert get_repair_counts(lake)["discharge date without a time: known only to that day"] == 2


def test_a_date_of_death_is_the_local_day_when_the_clocks_change(tmp_path):
    rows = [make_stay(admit="2024-10-25 08:00", discharge="2024-10-27", died=1)]
    stays = read_export(tmp_path, rows, time_zone="Europe/Berlin").stays
    assert get_time(stays, "death_after") == datetime(2024, 10, 26, 22)
    assert get_time(stays, "death_time") == datetime(2024, 10, 27, 22, 59, 59, 999_999)


def test_a_time_of_death_closes_a_discharge_date(tmp_path):
    stays = read_export(tmp_path, [make_stay(discharge="2024-01-03", death_time="2024-01-03 14:00")]).stays
    times = [get_time(stays, name) for name in ("death_after", "discharge_time", "hospital_discharge_time")]
    assert times == [None, datetime(2024, 1, 3, 14), datetime(2024, 1, 3, 14)]


@pytest.mark.parametrize(
    ("columns", "expected_spans"),
    [
        ({"discharge": "2024-01-03"}, {0: (1, 40)}),
        ({"discharge": "2024-01-03", "transferred": 1}, {0: (1, 16), None: (17, 40)}),
        ({"discharge": None, "observed_until": "2024-01-03"}, {0: (1, 16), None: (17, 40)}),
    ],
)
def test_follow_up_is_certain_only_until_the_day_of_a_date_starts(tmp_path, columns, expected_spans):
    lake = ingest_rows(tmp_path, [make_stay(**columns), make_stay("b")])
    assert get_label_spans(compute_features(lake)) == expected_spans


@pytest.mark.parametrize("end_time", ["2024-01-03", "2024-01-03 10:00", "2024-01-04"])
def test_an_onset_on_the_discharge_day_is_kept_and_known_only_to_that_day(tmp_path, end_time):
    events = [make_event("2024-01-03", "dialysis", 1, end_time=end_time)]
    lake = ingest_rows(tmp_path, [make_stay(discharge="2024-01-03 12:00")], events)
    rows = compute_features(lake, "dialysis", outcome={"event": "dialysis", "lookaheads": ["24h"]})
    assert get_label_spans(rows) == {0: (1, 16), None: (17, 39), 1: (40, 40)}


@pytest.mark.parametrize(
    ("discharge", "admit", "expected_admit_time", "is_move"),
    [
        ("2024-01-03", "2024-01-03", datetime(2024, 1, 3), True),
        ("2024-01-03", "2024-01-03 15:00", datetime(2024, 1, 3, 15), True),
        ("2024-01-03 10:00", "2024-01-03", datetime(2024, 1, 3, 10), True),
        ("2024-01-03", "2024-01-04", datetime(2024, 1, 4), False),
    ],
)
def test_stays_that_meet_on_one_date_are_a_move(tmp_path, discharge, admit, expected_admit_time, is_move):
    rows = [make_stay(discharge=discharge), make_stay("b", admit, patient_id="p-a", death_time="2024-01-06 12:00")]
    stays = read_export(tmp_path, rows).stays
    assert get_time(stays, "admit_time", "b") == expected_admit_time
    assert stays["died"].to_list() == [is_move, True]


def test_offsets_count_from_the_start_of_an_admission_date(tmp_path):
    stays = read_export(
        tmp_path, [make_stay(admit="2024-01-01", discharge=30)], mapping={"stays": {"offsets": "hours"}}
    )
    assert get_time(stays.stays, "discharge_time") == datetime(2024, 1, 2, 6)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"updated_time": "2024-01-03"}, {}),
        ({"discharge": "2024-01-03"}, {}),
        ({}, {"extract_time": "2024-01-03"}),
    ],
)
def test_a_date_does_not_move_the_extract_time_to_the_end_of_its_day(tmp_path, columns, options):
    stays = [make_stay(discharge=None), make_stay("b", **{"discharge": None} | columns)]
    lake = ingest_rows(tmp_path, stays, [make_event("2024-01-03")], **options)
    assert pl.Series([lake.manifest.extract_time]).cast(pl.Datetime("us")).item() == datetime(2024, 1, 3)


def test_an_updated_date_is_not_ordered_against_a_time_of_that_day(tmp_path):
    first, second = make_stay(age=60, updated_time="2024-01-07"), make_stay(age=61, updated_time="2024-01-07 09:00")
    with pytest.raises(IcuflowError, match="updated_time"):
        read_export(tmp_path / "both", [first, second])
    lake = ingest_rows(tmp_path, [first])
    ingest("table", write_export(tmp_path / "increment", [second]), lake, append=True)
    assert lake.read("stays")["age"].to_pylist() == [61]
