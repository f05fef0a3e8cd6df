import pickle
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import icuflow
from icuflow.errors import IcuflowError
from icuflow.execution import spark_executor
from icuflow.readers import frames
from tests.small_study import write_records

CONVERTERS = {
    "polars": lambda rows: rows,
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "indexed": lambda rows: rows.to_pandas().set_index("stay_id"),
    "arrow": pl.DataFrame.to_arrow,
    "stream": lambda rows: pa.table(rows).to_reader(100),
}
STAYS = pd.DataFrame({"stay_id": [1], "admit_time": [datetime(2024, 1, 1)], "discharge_time": [datetime(2024, 1, 3)]})
STAYS = STAYS.assign(patient_id=7, site="MICU", death_time=None, age=60, sex="F")


def build_events(values, time=datetime(2024, 1, 1, 6)):
    times = pd.date_range(time, periods=len(values), freq="h")
    return pd.DataFrame({"stay_id": 1.0, "time": times, "concept": "lactate", "value": values})


def assert_lakes_equal(actual, expected):
    for table in ("stays", "timelines"):
        rows = [pl.DataFrame(lake.read(table)).drop("part").sort("stay_id") for lake in (actual, expected)]
        assert_frame_equal(*rows)
    assert actual.read("quality").equals(expected.read("quality"))


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("frames") / "records", stays=40)


@pytest.fixture(scope="module")
def tables(records):
    return {name: pl.read_parquet(records / f"{name}.parquet") for name in ("stays", "events")}


@pytest.fixture(scope="module")
def file_lake(records):
    return icuflow.ingest("table", records, records.parent / "lake")


@pytest.mark.parametrize("kind", CONVERTERS)
def test_ingest_from_frames_equals_ingest_from_files(tables, file_lake, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(frames, "_SPLIT_BYTES", 10_000)
    inputs = {name.upper(): CONVERTERS[kind](rows) for name, rows in tables.items()}
    assert_lakes_equal(icuflow.ingest("table", inputs, tmp_path / "lake"), file_lake)


def test_spark_frames_and_views_are_read_by_tasks(spark, tables, file_lake, tmp_path):
    spark.createDataFrame(tables["stays"].to_arrow()).createOrReplaceTempView("my_stays")
    events = spark.createDataFrame(tables["events"].to_arrow()).repartition(3)
    assert_lakes_equal(icuflow.ingest("table", {"stays": "my_stays", "events": events}, tmp_path / "lake"), file_lake)
    with pytest.raises(IcuflowError, match="no Spark table, temporary view or file 'absent'"):
        icuflow.ingest("table", {"stays": "absent", "events": events}, tmp_path / "other")


def test_slices_of_a_large_frame_travel_to_spark_tasks_as_data(spark, tables, file_lake, tmp_path, monkeypatch):
    monkeypatch.setenv("ICUFLOW_EXECUTOR", "spark")
    monkeypatch.setattr(frames, "_SPLIT_BYTES", 30_000)
    monkeypatch.setattr(spark_executor, "MAX_CLOSURE_BYTES", 1000)
    assert_lakes_equal(icuflow.ingest("table", tables, tmp_path / "lake"), file_lake)


def test_a_pickled_slice_holds_only_its_own_rows(monkeypatch):
    monkeypatch.setattr(frames, "_SPLIT_BYTES", 80_000)
    table = frames.MemoryTable.open(pl.DataFrame({"value": range(100_000)}), "frame")
    assert len(pickle.dumps(table)) < 1000
    assert max(len(pickle.dumps(split)) for split in table.plan_splits(["value"], 1, None)) < 100_000


def test_frames_can_be_appended_and_mixed_with_files(records, tables, file_lake, tmp_path):
    first_events, later_events = tables["events"][::2], tables["events"][1::2]
    lake = icuflow.ingest("table", {"stays": records / "stays.parquet", "events": first_events}, tmp_path / "lake")
    lake = icuflow.ingest("table", {"events": later_events.to_pandas()}, lake, append=True)
    assert_frame_equal(*(pl.DataFrame(item.read("timelines")).sort("stay_id") for item in (lake, file_lake)))


def test_a_pandas_column_of_mixed_types_reads_as_text_does(tmp_path):
    lake = icuflow.ingest("table", {"stays": STAYS, "events": build_events([2.5, "<0.5", None, 3])}, tmp_path / "lake")
    quality = pl.DataFrame(lake.read("quality"))
    assert quality.filter(table="timelines", outcome="kept")["count"].item() == 3


def test_a_table_that_the_source_does_not_read_is_reported(tmp_path, capsys):
    icuflow.ingest("table", {"stays": STAYS, "events": build_events([2]), "lab": STAYS}, tmp_path / "lake")
    assert "does not read these tables: lab" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"stay": STAYS}, "needs a table 'stays'; the frames given are: stay"),
        ({"stays": STAYS, "Stays": STAYS}, "Both 'stays' and 'Stays'"),
        ({"stays": STAYS, "events": [1]}, "'events' must be a Spark, pandas or Polars DataFrame.*got list"),
        ({"stays": STAYS, "events": pl.Series([1])}, "got Series"),
        ({"stays": STAYS, "events": build_events([1]).drop(columns="time")}, "'events' has no column 'time'"),
        ({"stays": STAYS, "events": build_events([1, 2]).assign(time=["2024-01-01 05:00", "noon"])}, "row 2, column"),
        (STAYS, "dict"),
    ],
)
def test_invalid_frames_are_rejected_with_the_cause(tmp_path, inputs, message):
    with pytest.raises(IcuflowError, match=message):
        icuflow.ingest("table", inputs, tmp_path / "lake")
