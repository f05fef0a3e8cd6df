"""A storage failure inside a Spark task reaches the user as one message."""

import os
import signal
from contextlib import suppress

import pytest

import icuflow
from icuflow.errors import StorageError
from tests.lake.damage import read_tables, write_stays
from tests.platform.object_storage import READ_ONLY_ACCESS_KEY, start_s3_server

pytestmark = pytest.mark.cluster


@pytest.fixture
def server(spark, tmp_path, monkeypatch):
    """A server of this test alone, which the driver and the executors can access."""
    with start_s3_server(tmp_path / "server") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setitem(spark.sparkContext.environment, name, value)  # as spark.executorEnv does
        server.upload(write_stays(tmp_path / "records"), f"{server.create_bucket('icu')}/records")
        icuflow.ingest("table", "s3://icu/records", "s3://icu/lake")
        monkeypatch.setenv("ICUFLOW_EXECUTOR", "spark")
        yield server


def copy_timelines(function):
    lake = icuflow.open_lake("s3://icu/lake")
    schema = lake.read("timelines", ["stay_id"]).schema
    with lake.open_transaction() as transaction:
        transaction.derive_table("copy", schema, "timelines", schema.names, function)


def test_executors_without_access_leave_the_lake_unchanged(spark, server, monkeypatch):
    expected = read_tables("s3://icu/lake")
    for name, value in {"AWS_ACCESS_KEY_ID": READ_ONLY_ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": "hunter2"}.items():
        monkeypatch.setitem(spark.sparkContext.environment, name, value)
        with pytest.raises(StorageError, match=r"\ACannot access s3://icu/\S+: access is denied.*executors\.\Z"):
            icuflow.ingest("table", "s3://icu/records", "s3://icu/lake")
    assert read_tables("s3://icu/lake") == expected


def test_a_bucket_that_is_deleted_during_a_task(server):
    driver_pid, filesystem = os.getpid(), server.connect(allow_bucket_deletion=True)

    def delete_bucket(partition):
        assert os.getpid() != driver_pid
        with suppress(OSError):  # another task was first
            filesystem.delete_dir("icu")
        return [partition]

    with pytest.raises(StorageError, match=r"\ACannot access s3://icu\S*: the bucket does not exist.*\Z"):
        copy_timelines(delete_bucket)


def test_a_server_that_stops_during_a_task(server):
    driver_pid, server_pid = os.getpid(), server.process.pid

    def stop_server(partition):
        assert os.getpid() != driver_pid
        os.killpg(server_pid, signal.SIGKILL)
        return [partition]

    with pytest.raises(StorageError, match=r"\ACannot access s3://icu\S*: the server does not respond.*\Z"):
        copy_timelines(stop_server)
