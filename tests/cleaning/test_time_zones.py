"""Times with and without a zone, and the commands that must read a time as the ingest did."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from icuflow.errors import IcuflowError
from icuflow.stages.ingest import ingest
from icuflow.study.loading import load_study
from icuflow.training.cohorts import find_cohorts
from icuflow.training.context import build_training_context
from tests.cleaning.time_cases import (
    compute_features,
    get_first_visible_hour,
    get_time,
    ingest_rows,
    make_event,
    make_stay,
)
from tests.sources.exports import as_frame, write_export
from tests.sources.reading import read_source

ZONED_STAY = make_stay(admit="2024-01-01T08:00+10:00", discharge="2024-01-06T12:00+10:00")
ZONED_TIME, NAIVE_TIME = "2024-01-01T23:00+10:00", "2024-01-01 23:00"


def write_table(directory, name, rows):
    directory.mkdir()
    as_frame(rows).write_csv(directory / f"{name}.csv")
    return directory


def write_parquet_events(directory, stay=None, write_options=None, **columns):
    write_export(directory, [stay or make_stay()])
    (directory / "events.csv").unlink()
    columns = {"stay_id": ["a"], "time": [NAIVE_TIME], "concept": ["lactate"], "value": [4]} | columns
    pq.write_table(pa.table(columns), directory / "events.parquet", **(write_options or {}))
    return directory


@pytest.mark.parametrize(
    ("stay", "events"),
    [
        (make_stay(), [make_event(ZONED_TIME)]),
        (ZONED_STAY, [make_event(NAIVE_TIME)]),
        (make_stay(), [make_event(NAIVE_TIME), make_event(ZONED_TIME)]),
        (make_stay(), [make_event(NAIVE_TIME, known_time=ZONED_TIME)]),
        (make_stay(discharge="2024-01-06T02:00Z"), [make_event(NAIVE_TIME)]),
        (ZONED_STAY | {"death_time": "2024-01-06"}, [make_event(ZONED_TIME)]),
    ],
)
def test_zoned_and_naive_times_need_a_time_zone(tmp_path, stay, events):
    with pytest.raises(IcuflowError, match="time_zone"):
        ingest_rows(tmp_path, [stay], events)
    assert set(read_source("table", tmp_path / "export", time_zone="Australia/Brisbane").events["known_hour"]) == {15}


@pytest.mark.parametrize(
    ("stay", "table", "row"),
    [
        (make_stay(), "events", make_event(ZONED_TIME)),
        (make_stay(), "stays", ZONED_STAY | {"stay_id": "b"}),
        (ZONED_STAY, "events", make_event(NAIVE_TIME)),
        (ZONED_STAY, "stays", make_stay("b")),
    ],
)
def test_an_append_of_the_other_kind_is_rejected(tmp_path, stay, table, row):
    lake = ingest_rows(tmp_path, [stay])
    manifest = lake.manifest
    with pytest.raises(IcuflowError, match="time_zone"):
        ingest("table", write_table(tmp_path / "increment", table, [row]), lake, append=True)
    assert lake.refresh() and lake.manifest == manifest


def test_an_append_can_give_a_time_zone_to_a_lake_of_zoned_times(tmp_path):
    lake = ingest_rows(tmp_path, [ZONED_STAY], [make_event(ZONED_TIME, "heart_rate", 80)])
    increment = write_table(tmp_path / "increment", "events", [make_event(NAIVE_TIME)])
    ingest("table", increment, lake, append=True, time_zone="Australia/Brisbane")
    assert get_first_visible_hour(lake) == 15
    assert lake.manifest.get_time_format().time_zone == "Australia/Brisbane"


@pytest.mark.parametrize(("stay", "extract_time"), [(make_stay(), ZONED_TIME), (ZONED_STAY, NAIVE_TIME)])
def test_an_extract_time_of_the_other_kind_is_rejected(tmp_path, stay, extract_time):
    with pytest.raises(IcuflowError, match=r"extract_time.*time_zone"):
        ingest_rows(tmp_path, [stay], extract_time=extract_time)


def test_the_extract_time_follows_time_zone_and_date_order(tmp_path):
    options = {"time_zone": "Europe/Berlin", "date_order": "day_first", "extract_time": "02/01/2024 08:00"}
    lake = ingest_rows(tmp_path, [make_stay(discharge=None)], **options)
    assert lake.manifest.extract_time == datetime(2024, 1, 2, 7, tzinfo=UTC).timestamp() * 1e6


@pytest.mark.parametrize("bound", [date(2024, 1, 2), "2024-01-02", datetime(2024, 1, 2, 0, 15), "2024-01-01T23:00Z"])
def test_cohort_dates_are_on_the_clock_of_the_lake(tmp_path, bound):
    stays = [make_stay("a", "2024-01-01 23:30"), make_stay("b", "2024-01-02 00:30")]
    lake = ingest_rows(tmp_path, stays, time_zone="Europe/Berlin")
    assert set(compute_features(lake, cohort={"where": {"admit_time": {"min": bound}}})["stay_id"]) == {"b"}


def test_a_holdout_date_is_on_the_clock_of_the_lake(tmp_path):
    admit_times = {"early": "2024-01-01 23:30", "late": "2024-01-02 00:30"}
    stays = [
        make_stay(f"{group}{index}", admit_time, died=index % 2, site=group)
        for group, admit_time in admit_times.items()
        for index in range(12)
    ]
    events = [make_event("2024-01-02 01:00", stay_id=stay["stay_id"]) for stay in stays]
    lake = ingest_rows(tmp_path, stays, events, time_zone="Europe/Berlin")
    validation = {"scheme": "holdout", "by": "admit_time", "since": "2024-01-02"}
    keys = {"features": [{"attributes": ["age"]}], "comparators": [], "validation": validation}
    study = load_study({"name": "times", "outcome": {"lookaheads": ["stay"]}} | keys)
    context = build_training_context(find_cohorts(study, lake))
    assert context.samples.stay_index.stays["site"].filter(context.folds[0].test).to_list() == ["late"] * 12


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"cohort": {"where": {"admit_time": {"min": "02.01.2023"}}}}, r"admit_time\.min: '02.01.2023' is not .* date"),
        ({"cohort": {"where": {"admit_time": {"mn": 1}}}}, "unknown key 'mn'"),
        ({"cohort": {"where": {"admit_time": date(2023, 1, 2)}}}, "Select dates with a range"),
        ({"evaluation": {"subgroups": [{"attribute": "admit_time", "cuts": ["02.01.2023"]}]}}, "ISO 8601 dates"),
    ],
)
def test_an_invalid_date_in_a_study_gives_one_line(keys, expected_message):
    with pytest.raises(IcuflowError, match=expected_message) as error_info:
        load_study({"name": "times", "outcome": {"lookaheads": ["24h"]}} | keys)
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize("time_zone", ["Europe/Berlin", "Asia/Kolkata"])
@pytest.mark.parametrize(("type_zone", "is_int96"), [(None, True), ("UTC", True), ("+05:30", False), ("-03:30", False)])
def test_a_parquet_instant_is_not_shifted_by_time_zone(tmp_path, time_zone, type_zone, is_int96):
    instants = pa.array([datetime(2024, 1, 1, 13)], pa.timestamp("us", type_zone))
    write_parquet_events(tmp_path, ZONED_STAY, {"use_deprecated_int96_timestamps": is_int96}, time=instants)
    assert read_source("table", tmp_path, time_zone=time_zone).events["hour"].to_list() == [15]


def test_a_naive_parquet_timestamp_follows_time_zone(tmp_path):
    write_parquet_events(tmp_path, ZONED_STAY, time=[datetime(2024, 1, 1, 23)])
    assert read_source("table", tmp_path, time_zone="Australia/Brisbane").events["hour"].to_list() == [15]


def test_catalog_timestamps_are_instants_and_catalog_dates_are_days(tmp_path, spark):
    stays = (
        "SELECT 'a' stay_id, 'p' patient_id, 'A' site, TIMESTAMP '2024-01-01 07:00:00Z' admit_time, "
        "TIMESTAMP_NTZ '2024-01-06 08:00:00' discharge_time, CAST(NULL AS timestamp) death_time, 60 age, 'F' sex"
    )
    events = "SELECT 'a' stay_id, TIMESTAMP '2024-01-01 09:00:00Z' time, DATE '2024-01-03' known_time, "
    spark.sql(f"CREATE SCHEMA time_export LOCATION '{tmp_path / 'export'}'")
    spark.sql(f"CREATE TABLE time_export.stays USING parquet AS {stays}")
    spark.sql(f"CREATE TABLE time_export.events USING parquet AS {events} 'lactate' concept, 4 value")
    try:
        for name, location in (("catalog", "catalog:time_export"), ("files", tmp_path / "export")):
            lake = ingest("table", location, tmp_path / name, time_zone="Europe/Berlin")
            assert get_time(lake.read("stays"), "admit_time") == datetime(2024, 1, 1, 7)
            assert get_time(lake.read("stays"), "discharge_time") == datetime(2024, 1, 6, 7)
            assert (get_first_visible_hour(lake, clock="charted"), get_first_visible_hour(lake)) == (2, 64)
    finally:
        spark.sql("DROP SCHEMA time_export CASCADE")


@pytest.mark.parametrize(
    "values",
    [
        pa.array([Decimal("1.125")], pa.decimal256(76, 38)),
        pa.array([Decimal("1.125")], pa.decimal256(20, 3)),
        pa.array([1.125], pa.float32()).cast(pa.float16()),
        pa.array(["1,125"], pa.json_()),
    ],
)
def test_rare_parquet_types_are_read_as_values(tmp_path, values):
    result = read_source("table", write_parquet_events(tmp_path, value=values), decimal_mark=",")
    assert result.get_values("lactate") == [1.125]


@pytest.mark.parametrize(
    ("stay_id", "ids"),
    [
        ("12345678901234567891", pa.array([Decimal("12345678901234567891")], pa.decimal256(76, 38))),
        (str(UUID(int=7)), pa.array([UUID(int=7).bytes], pa.uuid())),
    ],
)
def test_rare_parquet_types_are_read_as_ids(tmp_path, stay_id, ids):
    write_parquet_events(tmp_path, make_stay(stay_id), stay_id=ids)
    assert read_source("table", tmp_path).events["stay_id"].to_list() == [stay_id]


@pytest.mark.parametrize("id_columns", [{"stay_id": "b"}, {"stay_id": None, "patient_id": "p"}])
def test_milliseconds_can_count_from_the_first_admission(tmp_path, id_columns):
    hour = 3_600_000
    stays = [make_stay("a", 0, 48 * hour, patient_id="p"), make_stay("b", 500 * hour, 530 * hour, patient_id="p")]
    events = [{key: value for key, value in make_event(503 * hour + 1, **id_columns).items() if value}]
    offsets = {"offsets": "milliseconds", "offsets_from": "first_admission"}
    lake = ingest_rows(tmp_path, stays, events, mapping={"stays": offsets, "events": offsets}, time_zone="Asia/Tokyo")
    rows = compute_features(lake)
    assert rows.drop_nulls("value").select(pl.first("stay_id", "hour")).row(0) == ("b", 4)
    assert dict(rows.group_by("stay_id").agg(pl.max("hour")).iter_rows()) == {"a": 47, "b": 29}
    assert lake.read("stays")["stay_number"].to_pylist() == [1, 2]


def test_events_and_stays_need_the_same_offsets_from(tmp_path):
    with pytest.raises(IcuflowError, match=r"stays\.offsets_from"):
        ingest_rows(tmp_path, [make_stay()], mapping={"events": {"offsets": "days", "offsets_from": "first_admission"}})
