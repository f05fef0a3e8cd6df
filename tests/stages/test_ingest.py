import gzip

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from icuflow.durations import HOUR
from icuflow.errors import IcuflowError
from icuflow.lake.lake import open_lake
from icuflow.stages.ingest import ingest
from icuflow.synthetic.generate import generate
from tests.builders import list_events
from tests.sources.exports import START, as_frame, format_hour, make_event_row, make_stay_row, write_export

STAYS = [
    make_stay_row("a"),
    make_stay_row("open", 24, None, site="SICU"),
    make_stay_row("no events", 30, 9000),
    make_stay_row("reversed times", 9, 1),
]
EVENTS = [
    make_event_row("heart_rate", 80, -0.5),
    make_event_row("heart_rate", 80, -0.5),
    make_event_row("heart_rate", 90, 24 * 900),
    make_event_row("lactate", 2, 1, known_time=format_hour(3)),
    make_event_row("lactate", 999, 2),
    make_event_row("heart_rate", 70, 100, "open"),
    make_event_row("mood", 1),
]
EVENT_COLUMNS = ["stay_id", "concept", "hour", "value", "known_hour"]
EXPECTED_EVENTS = [("a", "heart_rate", -0.5, 80, -0.5), ("a", "lactate", 1, 2, 3), ("open", "heart_rate", 76, 70, 76)]


def read_events(lake):
    return sorted(tuple(event[name] for name in EVENT_COLUMNS) for event in list_events(lake.read("timelines")))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ingest")
    return ingest("table", write_export(directory / "records", STAYS, EVENTS), lake=directory / "lake")


def test_the_lake_holds_the_cleaned_events_and_a_timeline_for_every_stay(lake):
    assert read_events(lake) == EXPECTED_EVENTS
    assert sorted(lake.read("timelines", ["stay_id"])["stay_id"].to_pylist()) == ["a", "no events", "open"]
    assert set(lake.manifest.present) == {"heart_rate", "lactate"}


def test_events_frame_has_one_row_for_each_cleaned_event(spark, lake):
    assert sorted(map(tuple, lake.events().select(EVENT_COLUMNS).collect())) == EXPECTED_EVENTS


def test_spark_and_threads_write_the_same_lake(spark, tmp_path, monkeypatch):
    def ingest_on_executor(executor):
        """Return the lake's tables and the number of Spark jobs that wrote them."""
        monkeypatch.setenv("ICUFLOW_EXECUTOR", executor)
        list_job_ids = spark.sparkContext.statusTracker().getJobIdsForGroup
        last_job_id = max(list_job_ids(), default=-1)
        lake = ingest("mimic-iv", tmp_path / "records", tmp_path / executor)
        tables = {table: pl.DataFrame(lake.read(table)) for table in lake.manifest.tables}
        return tables, max(list_job_ids(), default=-1) - last_job_id

    generate(150, tmp_path / "records")
    thread_tables, thread_job_count = ingest_on_executor("threads")
    spark_tables, spark_job_count = ingest_on_executor("spark")

    assert thread_job_count == 0 < spark_job_count
    assert thread_tables["timelines"]["part"].n_unique() > 1
    for table, rows in thread_tables.items():
        assert_frame_equal(*(frame.sort(frame.columns[:3]) for frame in (rows, spark_tables[table])))


def test_the_extract_time_is_the_latest_time_that_is_not_an_outlier(lake):
    assert lake.manifest.extract_time == pl.Series([START]).cast(pl.Int64).item() + 100 * HOUR


def test_every_row_and_stay_is_accounted_for_in_the_lake(lake):
    quality = pl.DataFrame(lake.read("quality")).drop("label")
    assert quality.filter(pl.col("outcome").is_in(["read", "kept", "dropped"])).rows() == [
        ("stays", "read", "", 4),
        ("stays", "kept", "", 3),
        ("stays", "dropped", "discharged before admission", 1),
        ("events", "read", "", 7),
        ("events", "kept", "", 5),
        ("events", "dropped", "code not mapped", 1),
        ("events", "dropped", "outside the plausible range", 1),
        ("timelines", "read", "", 5),
        ("timelines", "kept", "", 3),
        ("timelines", "dropped", "outside the stay", 1),
        ("timelines", "dropped", "repeated", 1),
    ]
    lactate = pl.DataFrame(lake.read("coverage")).filter(concept="lactate")
    assert lactate.select("site", "stays_with", "implausible").rows() == [("MICU", 1, 1), ("SICU", 0, 0)]


def test_a_file_that_fails_in_a_task_is_named_and_leaves_the_lake_unchanged(lake, tmp_path):
    before, files = lake.manifest, sorted(lake.store.root.rglob("*.parquet"))
    as_frame(STAYS).write_csv(tmp_path / "stays.csv")
    compressed = gzip.compress(as_frame([make_event_row(hour=hour / 100) for hour in range(9000)]).write_csv().encode())
    (tmp_path / "events.csv.gz").write_bytes(compressed[:-20])
    with pytest.raises(IcuflowError, match=r"^\S+events\.csv\.gz ends early[^\n]*$"):
        ingest("table", tmp_path, lake=lake.location)
    assert open_lake(lake.location).manifest == before
    assert sorted(lake.store.root.rglob("*.parquet")) == files


def test_superset_overwrites_the_lake_and_another_data_set_needs_replace(tmp_path):
    location = tmp_path / "lake"
    ingest("table", write_export(tmp_path / "first"), lake=location)
    superset = write_export(tmp_path / "superset", [make_stay_row(), make_stay_row("b")], [make_event_row(value=81)])
    superset_lake = ingest("table", superset, lake=location)
    assert read_events(superset_lake) == [("a", "heart_rate", 1, 81, 1)]
    other_export = write_export(tmp_path / "other", [make_stay_row("z")])
    with pytest.raises(IcuflowError, match=r"different data set.*--replace"):
        ingest("table", other_export, lake=location)
    assert ingest("table", other_export, lake=location, replace=True).read("stays")["stay_id"].to_pylist() == ["z"]


def test_tables_in_a_catalog_read_as_files_do(spark, tmp_path):
    spark.sql("CREATE SCHEMA export")
    for name, rows in (("stays", STAYS), ("events", EVENTS)):
        typed_rows = as_frame(rows).with_columns(pl.col("^.*time$").str.to_datetime("%F %T", time_zone="UTC"))
        spark.createDataFrame(typed_rows.to_arrow()).write.saveAsTable(f"export.{name}")
    assert read_events(ingest("table", "catalog:export", lake=tmp_path / "lake")) == EXPECTED_EVENTS


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [("mimic4", {}, "did you mean 'mimic-iv'"), ("table", {"dateorder": "x"}, "did you mean 'date_order'")],
)
def test_unknown_source_or_setting_is_rejected_before_a_lake_is_created(tmp_path, source, settings, message):
    with pytest.raises(IcuflowError, match=message):
        ingest(source, tmp_path, lake=tmp_path / "lake", **settings)
    assert not (tmp_path / "lake").exists()
