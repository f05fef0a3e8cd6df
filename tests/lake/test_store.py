"""The contract of both stores, on both executors."""

import os
from datetime import UTC, datetime
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable

from icuflow.errors import IcuflowError
from icuflow.execution import policy
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.execution.thread_executor import ThreadExecutor
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest
from icuflow.lake.path_store import PathStore
from icuflow.lake.spark_store import SparkStore
from icuflow.lake.store import Partition, Snapshot, WriteTarget

SCHEMA = pa.schema([("stay_id", pa.string()), ("values", pa.list_(pa.float64())), ("mean", pa.float32())])
THREADS = ThreadExecutor(2)


@pytest.fixture(params=["path", "catalog"])
def store(request, spark, tmp_path):
    if request.param == "path":
        store = PathStore(tmp_path / "a lake [1]", lambda: spark)
    else:
        store = SparkStore(("spark_catalog", f"lake_{uuid4().hex}"), spark)
    with store.acquire_write_lock():
        yield store


@pytest.fixture(params=["threads", "spark"])
def executor(request, spark):
    return THREADS if request.param == "threads" else SparkExecutor(spark)


def create_job(executor, indices, prefix="secret"):
    """Return a job that yields one row for each partition of `indices`, and a result."""

    def generate_outputs(index):
        yield Partition(index, pa.table([[f"{prefix}{index}"], [[1.0, index]], [None]], schema=SCHEMA))
        yield {"index": index}

    return executor.map(generate_outputs, indices)


def write_partitions(store, executor, indices, prefix="secret", replacing=None):
    return store.write_partitions(WriteTarget("large", SCHEMA, replacing), create_job(executor, indices, prefix))


def read_ids(store, snapshot):
    return sorted(store.read(snapshot, ["stay_id"])["stay_id"].to_pylist())


def test_small_table_keeps_its_types_and_earlier_versions(store):
    first = pa.table({"time": pa.array([datetime(2290, 1, 1, tzinfo=UTC), None], pa.timestamp("us", "UTC"))})
    second = pa.table({"site": ["`x`; DROP"], "died": [True]})
    assert store.get_version("small") is None
    versions = store.write("small", first), store.write("small", second)
    assert not store.is_foreign("small") and not store.is_foreign("absent")
    assert store.read(Snapshot("small", versions[0])).equals(first)
    assert store.read_frame(Snapshot("small", versions[1])).toArrow().to_pylist() == second.to_pylist()


def test_tasks_write_and_scan_partitions_and_return_results(store, executor):
    def count_values(partition):
        lengths = pa.table({"length": pc.list_value_length(partition.rows["values"])})
        return [Partition(partition.partition_index, lengths), partition.partition_index]

    written = write_partitions(store, executor, [0, 1, 2])
    snapshot, target = Snapshot("large", written.version), WriteTarget("lengths", pa.schema({"length": pa.int32()}))
    derived = store.write_partitions(target, store.scan(snapshot, ["values"], executor).flat_map(count_values))

    assert sorted(result["index"] for result in written.results) == sorted(derived.results) == [0, 1, 2]
    derived_rows = store.read_frame(Snapshot("lengths", derived.version)).collect()
    assert sorted(map(tuple, derived_rows)) == [(2, 0), (2, 1), (2, 2)]
    rows = store.read(snapshot).sort_by("part").to_pylist()
    assert rows[2] == {"stay_id": "secret2", "values": [1.0, 2.0], "mean": None, "part": 2}


@pytest.mark.parametrize(("max_value_count", "runs_on_driver"), [(2**20, True), (1, False)])
def test_only_a_small_table_is_scanned_on_threads(spark, tmp_path, monkeypatch, max_value_count, runs_on_driver):
    monkeypatch.delenv("ICUFLOW_EXECUTOR", raising=False)
    monkeypatch.setattr(policy, "MAX_THREAD_VALUE_COUNT", max_value_count)
    lake = Lake(tmp_path)
    with lake.open_transaction() as transaction:
        transaction.write_partitions("large", SCHEMA, create_job(THREADS, [0, 1, 2]))
        process_ids = transaction.derive_table(
            "copy", SCHEMA, "large", SCHEMA.names, lambda partition: [partition, os.getpid()]
        )
        transaction.replace_manifest(Manifest(source={"name": "table"}, concepts={}, present=(), extract_time=0))
    assert lake.read("copy").sort_by("part") == lake.read("large").sort_by("part")
    assert [process_id == os.getpid() for process_id in process_ids] == [runs_on_driver] * 3


def test_replacing_partitions_keeps_the_others_and_ignores_an_uncommitted_write(store, executor):
    snapshot = Snapshot("large", write_partitions(store, executor, [0, 1, 2]).version, frozenset({1, 2, 3}))
    write_partitions(store, executor, [7], "uncommitted")
    version = write_partitions(store, executor, [1, 3], "new", snapshot).version
    assert read_ids(store, Snapshot("large", version)) == ["new1", "new3", "secret0"]
    assert read_ids(store, Snapshot("large", version, frozenset({3}))) == ["new3"]


def test_failing_task_raises_its_message_and_commits_nothing(store, executor):
    def raise_after_output(index):
        yield Partition(index, pa.table([["partial"], [[]], [1.0]], schema=SCHEMA))
        raise IcuflowError("events.csv ends early.\nDownload it again.")

    version = write_partitions(store, executor, [0]).version
    with pytest.raises(IcuflowError, match=r"\Aevents.csv ends early.\nDownload it again.\Z"):
        store.write_partitions(WriteTarget("large", SCHEMA), executor.map(raise_after_output, [0]))
    assert read_ids(store, Snapshot("large", version)) == ["secret0"]


def test_write_of_no_rows_gives_an_empty_table(store, executor):
    written = store.write_partitions(WriteTarget("large", SCHEMA), executor.map(lambda index: [index], [0]))
    assert store.read_frame(Snapshot("large", written.version)).count() == 0
    assert store.read(Snapshot("large", written.version)).column_names == [*SCHEMA.names, "part"]


def test_spark_store_reads_the_direct_stores_tables_and_neither_logs_an_id(spark, tmp_path):
    stores = [PathStore(tmp_path, lambda: spark), SparkStore(tmp_path.as_uri(), spark)]
    for store in stores:
        with store.acquire_write_lock():
            version = write_partitions(store, THREADS, [0, 1]).version
            assert read_ids(stores[1], Snapshot("large", version)) == ["secret0", "secret1"]

    assert sorted(DeltaTable(tmp_path / "large").to_pyarrow_table()["part"].to_pylist()) == [0, 1]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("*/_delta_log/*.json"))


def test_vacuum_keeps_the_snapshot_and_drop_tables_deletes_whole_tables(store):
    old_version = write_partitions(store, THREADS, [0], "old").version
    kept_version = write_partitions(store, THREADS, [1]).version
    write_partitions(store, THREADS, [2], "uncommitted")
    store.write("retired", pa.table({"a": [1]}))

    latest_version = store.vacuum_tables([Snapshot("large", kept_version)])["large"]
    store.drop_tables({"retired", "large"}, kept_tables={"large"})

    assert read_ids(store, Snapshot("large", latest_version)) == ["secret1"]
    assert store.get_version("retired") is None
    with pytest.raises(IcuflowError, match="missing"):
        read_ids(store, Snapshot("large", old_version))
