"""What only the Spark store must guarantee: compare-and-swap, no time travel, bounded messages, and copies for SQL."""

from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Barrier
from uuid import uuid4

import pyarrow as pa
import pytest

import icuflow
from icuflow.errors import IcuflowError, LakeUnavailableError
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.features.materialization import materialize_features
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest
from icuflow.lake.spark_store import SparkStore
from icuflow.lake.spark_tables import SparkTables
from icuflow.lake.store import Partition
from tests.lake.catalogs import age_files, get_schema_directory, read_all_content, run_outside_maintenance
from tests.lake.damage import STUDY, write_stays

SCHEMA = pa.schema({"stay_id": pa.string()})
MANIFEST = Manifest(source={"name": "table"}, concepts={}, present=(), extract_time=0)


class SimulatedKill(BaseException):
    """The Spark store undoes nothing on an exception, so this leaves what SIGKILL would."""


@pytest.fixture
def lake(spark):
    return Lake(f"catalog:lake_{uuid4().hex}")


def write_rows(lake, stay_id, table="stays"):
    with lake.open_transaction() as transaction:
        transaction.write(table, pa.table([[stay_id]], schema=SCHEMA))
        transaction.update_manifest(MANIFEST)


def read_ids(lake, table="stays"):
    """Read as a new job does, without the cache of `lake`."""
    return sorted(icuflow.open_lake(lake.location).read(table, ["stay_id"])["stay_id"].to_pylist())


def query_ids(lake, table="stays"):
    return sorted(
        row.stay_id for row in lake.spark.table(f"{lake.location.removeprefix('catalog:')}.{table}").collect()
    )


@pytest.mark.parametrize("is_new", [pytest.param(True, marks=pytest.mark.cluster), False])
def test_of_two_racing_writers_exactly_one_commits(lake, is_new):
    if not is_new:
        write_rows(lake, "base")
    barrier = Barrier(2, timeout=120)

    def write_at_barrier(stay_id):
        writer = Lake(lake.location)
        try:
            with writer.open_transaction() as transaction:
                transaction.write("stays", pa.table([[stay_id]], schema=SCHEMA))
                transaction.update_manifest(MANIFEST)
                writer.store._blobs.flush_buffers()  # so that only the commit remains
                barrier.wait()
        except LakeUnavailableError as error:
            assert "Another job changed" in str(error)
            return None
        return stay_id

    lake.store._tables.create_schema()
    with ThreadPoolExecutor(2) as pool:
        (winner,) = filter(None, pool.map(write_at_barrier, ["first", "second"]))
    assert read_ids(lake) == query_ids(lake) == [winner]


@pytest.mark.cluster
def test_writer_that_started_before_a_vacuum_is_rejected(lake):
    write_rows(lake, "base")
    with pytest.raises(LakeUnavailableError, match="Another job changed"), lake.open_transaction() as transaction:
        transaction.write("stays", pa.table([["late"]], schema=SCHEMA))
        icuflow.vacuum(lake.location)
    assert read_ids(lake) == query_ids(lake) == ["base"]


@pytest.mark.cluster
def test_job_killed_at_any_step_loses_nothing(lake):
    def raise_kill(*_):
        raise SimulatedKill

    write_rows(lake, "base")
    for step, expected in (
        ("icuflow.lake.spark_manifest.SparkManifest.commit_rows", "base"),
        ("icuflow.lake.spark_store.publish_table", "new"),
    ):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SimulatedKill):
            patch.setattr(step, raise_kill)
            write_rows(lake, "new")
        assert (read_ids(lake), query_ids(lake)) == ([expected], ["base"])
    write_rows(Lake(lake.location), "other", table="deliveries")
    assert query_ids(lake) == ["new"]


@pytest.mark.cluster
def test_frame_keeps_its_version_and_fails_after_a_vacuum(lake):
    write_rows(lake, "first")
    frame = icuflow.open_lake(lake.location).frame("stays")
    write_rows(lake, "second")
    assert [row.stay_id for row in frame.select("*").collect()] == ["first"]
    icuflow.vacuum(lake)
    with pytest.raises(Exception, match="were deleted, as a vacuum does"):
        frame.select("stay_id").collect()


def test_reading_one_partition_opens_no_other_file(spark, lake):
    job = SparkExecutor(spark).map(lambda index: [Partition(index, pa.table([[f"s{index}"]], schema=SCHEMA))], [0, 1])
    with lake.open_transaction() as transaction:
        transaction.write_partitions("timelines", SCHEMA, job)
        transaction.update_manifest(MANIFEST)
    (other_file,) = get_schema_directory(spark, lake).glob("timelines/*/part=0/*.parquet")
    other_file.unlink()
    assert lake.read("timelines", partitions=frozenset({1})).to_pylist() == [{"stay_id": "s1", "part": 1}]
    assert lake.is_table_damaged("timelines")


@pytest.mark.cluster
def test_driver_writes_more_than_sparks_message_limit(lake, monkeypatch):
    random, upload_sizes, upload_rows = Random(0), [], SparkTables.upload_rows
    rows = pa.table({"noise": [random.randbytes(1 << 20) for _ in range(140)]})
    monkeypatch.setattr(
        SparkTables, "upload_rows", lambda *args: upload_sizes.append(args[1].nbytes) or upload_rows(*args)
    )
    with lake.open_transaction() as transaction:
        transaction.write("noise", rows)
        transaction.update_manifest(MANIFEST)
    assert max(upload_sizes) < 48 << 20
    assert icuflow.open_lake(lake.location).read("noise").equals(rows)


def test_blobs_outside_the_manifest_keep_their_latest_values(lake):
    store = lake.store
    store._tables.create_schema()
    assert store.read_blobs("checkpoints") == {}
    store.append_blobs("checkpoints", {"a": b"old", "b": bytes(3 << 20)})
    store.append_blobs("checkpoints", {"a": b"new"})
    assert store.read_blobs("checkpoints") == {"a": b"new", "b": bytes(3 << 20)}
    store.delete_blobs("checkpoints")
    assert store.get_version("checkpoints") is None


@pytest.mark.cluster
def test_old_logs_outside_maintenance_and_deletion_vectors_do_not_affect_reads_or_forget(spark, lake, tmp_path):
    directory, stay_ids = get_schema_directory(spark, lake), [f"SECRET-{index}" for index in range(6)]
    icuflow.ingest("table", write_stays(tmp_path / "export"), lake)
    features = materialize_features(icuflow.load_study(STUDY), lake)
    table_directories = [directory / name for name in ("timelines", "icuflow_blobs", "stays", "manifest")]
    age_files(spark, directory, days=30)
    for path in table_directories:
        spark.sql(f"ALTER TABLE delta.`{path.as_uri()}` SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
    run_outside_maintenance(spark, table_directories)

    lake = icuflow.open_lake(lake.location)
    assert lake.events().count() == 6 * 39
    assert sorted({row.stay_id for row in icuflow.build_features(STUDY, lake).collect()}) == stay_ids
    assert b"SECRET-3" in read_all_content(directory / "timelines")

    assert icuflow.forget("p-SECRET-3", lake) == 1

    assert b"SECRET-3" not in read_all_content(directory)
    stay_ids.remove("SECRET-3")
    assert read_ids(lake, "timelines") == query_ids(lake) == sorted(set(read_ids(lake, features.table))) == stay_ids


def test_directory_that_the_spark_store_wrote_opens_by_its_path(spark, tmp_path):
    lake = Lake(tmp_path)
    lake.store = SparkStore(tmp_path.as_uri(), spark)
    write_rows(lake, "first", table="deliveries")
    assert read_ids(lake, "deliveries") == ["first"]


@pytest.mark.parametrize("location", ["out/lake", "/Workspace/Users/me/lake", "file:///tmp/lake"])
def test_on_databricks_a_bare_path_is_rejected(monkeypatch, location):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    with pytest.raises(IcuflowError, match=r"would put the path /.*lake in DBFS.*catalog:CATALOG\.SCHEMA"):
        icuflow.open_lake(location)
