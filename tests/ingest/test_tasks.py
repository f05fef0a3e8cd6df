import polars as pl
import pytest
from polars.testing import assert_frame_equal

import icuflow
from icuflow.ingest import tasks
from icuflow.readers import columnar, table
from icuflow.readers.table_reader import TableReader
from icuflow.synthetic.generate import generate


def read_sorted(lake, name):
    rows = pl.DataFrame(lake.read(name))
    return rows.sort("stay_id" if name == "timelines" else rows.columns)


def assert_same_ingest(actual, expected):
    for name in ("timelines", "quality"):
        assert_frame_equal(read_sorted(actual, name), read_sorted(expected, name))


def test_netting_in_a_second_stage_and_assembling_in_small_groups_change_nothing(tmp_path, monkeypatch):
    generate(30, tmp_path / "records")
    (path,) = (tmp_path / "records").rglob("outputevents*")
    outputs = pl.read_csv(path, infer_schema=False)
    irrigant = outputs.gather_every(9).with_columns(itemid=pl.lit("227488"), value=pl.lit("40"))
    outputs = pl.concat([outputs, irrigant]).sample(fraction=1, shuffle=True, seed=0)
    path.unlink()
    (tmp_path / "records/outputevents").mkdir()
    for index, rows in enumerate(outputs.iter_slices(200)):
        rows.write_csv(tmp_path / f"records/outputevents/{index}.csv")
    expected = icuflow.ingest("mimic-iv", tmp_path / "records", tmp_path / "one task")
    assert "netted into another row" in expected.read("quality")["detail"].to_pylist()
    monkeypatch.setattr(tasks, "MAX_ONE_TASK_ROWS", 0)
    monkeypatch.setattr(tasks, "_MAX_ASSEMBLED_EVENTS", 5000)
    assert_same_ingest(icuflow.ingest("mimic-iv", tmp_path / "records", tmp_path / "two stages"), expected)


@pytest.fixture(scope="module")
def meds_rows(real_data):
    rows = pl.read_parquet(real_data / "mimic-iv-demo-meds/data/*/*.parquet")
    return rows.filter(pl.col("subject_id").is_in(rows["subject_id"].unique().sort()[:8].implode()))


def test_meds_shards_are_read_by_several_tasks_even_if_they_divide_a_subject(meds_rows, tmp_path, monkeypatch):
    expected = icuflow.ingest("meds", {"data": meds_rows}, tmp_path / "one task")
    (tmp_path / "records/data").mkdir(parents=True)
    for index, rows in enumerate(meds_rows.iter_slices(len(meds_rows) // 7)):
        rows.write_parquet(tmp_path / f"records/data/{index}.parquet")
    monkeypatch.setattr(columnar, "_SPLIT_ROW_COUNT", 100)
    monkeypatch.setattr(table, "_MAX_GROUP_ROWS", 100)
    selection = TableReader(str(tmp_path / "records")).get_table("data").select_columns(["subject_id"])
    assert len(selection.plan_aligned_splits(1, "subject_id")) >= 7
    assert_same_ingest(icuflow.ingest("meds", tmp_path / "records", tmp_path / "shards"), expected)


def test_meds_in_spark_is_partitioned_by_subject(spark, meds_rows, tmp_path):
    expected = icuflow.ingest("meds", {"data": meds_rows}, tmp_path / "one task")
    rows = meds_rows.with_columns(pl.col("time").dt.to_string("%F %T"))
    frame = spark.createDataFrame(rows.to_arrow()).repartition(3)
    assert_same_ingest(icuflow.ingest("meds", {"data": frame}, tmp_path / "spark"), expected)
