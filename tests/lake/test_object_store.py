"""Racing, paused, killed and failing writers of a lake on a real S3 server."""

import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pyarrow as pa
import pytest

import icuflow
from icuflow.errors import DamagedLakeError, LakeUnavailableError, StorageError
from icuflow.lake import lease, parquet, path_store
from icuflow.lake.lake import Lake, reserve_lakes
from icuflow.lake.object_store import ObjectStore
from icuflow.storage.paths import resolve_path
from tests.lake.damage import read_tables, write_stays
from tests.platform.object_storage import READ_ONLY_ACCESS_KEY, start_s3_server

KILLED_INGEST = """
import os, sys, icuflow
from icuflow.lake.object_store import ObjectStore
ObjectStore.commit_manifest = lambda *arguments: os.kill(os.getpid(), 9)
icuflow.ingest("table", *sys.argv[1:], append=True)
"""


@pytest.fixture
def location(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.05)
    icuflow.ingest("table", write_stays(tmp_path / "records"), f"{bucket}/lake")
    return f"{bucket}/lake"


def write_note(location, text):
    with icuflow.open_lake(location).open_transaction() as transaction:
        transaction.write("notes", pa.table({"text": [text]}))


def read_note(location):
    return read_tables(location)["notes"]["text"][0].as_py()


def list_data_files(location):
    return sorted(path for path in resolve_path(location).rglob("*-crc*.parquet"))


def pause_writer(monkeypatch, lake, owner, function_name, call_index, successor):
    """Stall the writer of `lake` before one call of a function, until its lease expires and `successor` has run."""
    function, calls = getattr(owner, function_name), []

    def call_after_pause(*arguments):
        calls.append(arguments)
        if len(calls) == call_index + 1:
            lake.store._lease.close(release=False)
            monkeypatch.setattr(lease, "LEASE_SECONDS", 0.1)
            successor()
        return function(*arguments)

    monkeypatch.setattr(owner, function_name, call_after_pause)


def test_a_second_writer_or_a_vacuum_is_rejected_while_one_runs(location):
    with icuflow.open_lake(location).open_transaction() as transaction:
        transaction.write("notes", pa.table({"text": ["first"]}))
        for job in (lambda: write_note(location, "second"), lambda: icuflow.vacuum(location)):
            with pytest.raises(LakeUnavailableError, match="Another job is writing"):
                job()
    assert read_note(location) == "first"


def test_exactly_one_of_simultaneous_writers_commits(location):
    writer_count = 4
    start_barrier, end_barrier = Barrier(writer_count), Barrier(writer_count, timeout=60)

    def write(text):
        lake = icuflow.open_lake(location)
        start_barrier.wait()
        try:
            with lake.open_transaction() as transaction:
                transaction.write("notes", pa.table({"text": [text]}))
                end_barrier.wait()
        except LakeUnavailableError:
            end_barrier.wait()
            return None
        return text

    for round_name in "abc":
        with ThreadPoolExecutor(writer_count) as pool:
            results = list(pool.map(write, [f"{round_name}{index}" for index in range(writer_count)]))
        assert list(filter(None, results)) == [read_note(location)]


@pytest.mark.parametrize("successor_name", ["write", "vacuum"])
@pytest.mark.parametrize(
    ("owner", "function_name", "call_index"),
    [(parquet, "write_file", 0), (path_store, "commit_files", 0), (path_store, "commit_files", 1)],
    ids=["before its file", "before its table's commit", "before its manifest's commit"],
)
def test_a_writer_that_lost_its_lease_commits_and_damages_nothing(
    location, monkeypatch, owner, function_name, call_index, successor_name
):
    write_note(location, "old")
    lake = icuflow.open_lake(location)
    successors = {"write": lambda: write_note(location, "winner"), "vacuum": lambda: icuflow.vacuum(location)}
    pause_writer(monkeypatch, lake, owner, function_name, call_index, successors[successor_name])
    with pytest.raises(LakeUnavailableError, match="Another job"):
        write_note(lake, "loser")
    assert read_note(location) == {"write": "winner", "vacuum": "old"}[successor_name]


@pytest.mark.parametrize(("owner", "function_name"), [(parquet, "delete_files"), (ObjectStore, "vacuum")])
def test_a_vacuum_that_lost_its_lease_deletes_nothing_of_its_successor(location, monkeypatch, owner, function_name):
    write_note(location, "old")
    lake = icuflow.open_lake(location)
    table_index = list(lake.manifest.tables).index("notes")
    pause_writer(monkeypatch, lake, owner, function_name, table_index, lambda: write_note(location, "winner"))
    with pytest.raises(LakeUnavailableError, match="Another job"):
        icuflow.vacuum(lake)
    assert read_note(location) == "winner"


@pytest.mark.cluster
def test_a_killed_append_loses_nothing_and_blocks_no_later_job(location, tmp_path, monkeypatch):
    expected_tables, increment = read_tables(location), write_stays(tmp_path / "increment", 2, 6)
    assert subprocess.run([sys.executable, "-c", KILLED_INGEST, increment, location]).returncode == -signal.SIGKILL
    assert read_tables(location) == expected_tables
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.2)
    lake = icuflow.ingest("table", write_stays(tmp_path / "other", 1, 9), location, append=True)
    icuflow.vacuum(location)
    expected_ids = [f"SECRET-{index}" for index in (*range(6), 9)]
    for table in ("stays", "timelines"):
        assert sorted(icuflow.open_lake(lake).read(table)["stay_id"].to_pylist()) == expected_ids


def test_a_failed_job_rolls_back_its_commits_and_files(location, tmp_path):
    expected_tables, expected_files = read_tables(location), list_data_files(location)
    lake = icuflow.open_lake(location)

    def append_and_fail():
        with reserve_lakes([lake]):
            icuflow.ingest("table", write_stays(tmp_path / "increment", 2, 6), lake, append=True)
            write_note(lake, "new table")
            lake.store.write("stays", pa.table({"other_schema": [1]}))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        append_and_fail()
    assert (read_tables(location), list_data_files(location)) == (expected_tables, expected_files)
    assert lake.store._load_state("stays").schema == expected_tables["stays"].schema
    icuflow.ingest("table", tmp_path / "increment", location, append=True)
    assert read_tables(location)["timelines"].num_rows == 8


def test_damage_is_reported_and_a_new_ingest_repairs_it(location, tmp_path):
    expected_stays = read_tables(location)["stays"]
    for pattern in ("timelines/*.parquet", "stays/_delta_log/*.json", "manifest/_delta_log/*.json"):
        max(resolve_path(location).glob(pattern)).write_bytes(b"corrupt")
        with pytest.raises(DamagedLakeError, match=f"Table '{pattern.partition('/')[0]}'"):
            read_tables(location)
        icuflow.ingest("table", tmp_path / "records", location, replace=True)
        assert read_tables(location)["stays"] == expected_stays


def test_a_reader_without_write_access_gets_one_message(location, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READ_ONLY_ACCESS_KEY)
    assert read_tables(location)["stays"].num_rows == 6
    with pytest.raises(StorageError, match="access is denied"):
        write_note(location, "text")


@pytest.mark.cluster
def test_a_server_that_goes_away_in_a_task_is_one_message(tmp_path, monkeypatch):
    with start_s3_server(tmp_path / "server") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        lake = icuflow.ingest("table", write_stays(tmp_path / "records"), f"{server.create_bucket('icu')}/lake")

        def stop_server(partition):
            if server.process.poll() is None:
                server.stop()
            return [partition]

        schema = lake.read("timelines", ["stay_id"]).schema
        with pytest.raises(StorageError, match="the server does not respond"), lake.open_transaction() as transaction:
            transaction.derive_table("copy", schema, "timelines", schema.names, stop_server)
        with pytest.raises(StorageError, match="the server does not respond"):
            lake.store._load_state("manifest")  # deltalake's client


def test_a_lake_that_delta_spark_wrote_stays_with_that_store(location, s3_server, tmp_path):
    store = Lake(location).store
    assert not store.is_written_by_spark()
    with tarfile.open(Path(__file__).parents[1] / "released/fixtures/delta-spark.tar.xz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    (directory,) = (tmp_path / "released").rglob("manifest")
    s3_server.upload(directory, f"{location}-released/manifest")
    assert ObjectStore(resolve_path(f"{location}-released"), None).is_written_by_spark()
