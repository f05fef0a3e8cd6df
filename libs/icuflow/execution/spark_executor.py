"""Runs Python functions as Spark tasks, using only APIs that Spark Connect has."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from icuflow.execution.executor import KEYS_PER_TASK, BlobGroup, Executor, Job, KeyedBlob, TaskFunction
from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.memory import release_unused_memory
from icuflow.execution.private_api import reset_worker_caches, serialize_function, to_spark_schema
from icuflow.execution.session import (
    count_local_cores,
    estimate_max_slot_count,
    is_autoscaling,
    is_connect,
    is_owned_session,
    wait_for_slots,
)
from icuflow.execution.shared_storage import SHARED_PATH_REMEDY, require_shared_path
from icuflow.execution.task_errors import encode_task_errors, translate_spark_errors
from icuflow.execution.task_payload import MAX_CLOSURE_BYTES, attach_payload
from icuflow.storage.paths import StoragePath

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_BLOB_SCHEMA = pa.schema([("blob", pa.binary())])
_KEYED_BLOB_SCHEMA = pa.schema([("key", pa.int32()), *_BLOB_SCHEMA])
_SHUFFLE_BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class SparkJob[Value](Job[Value]):
    """A job with one task for each partition of `frame`. Chained functions run in a single `mapInArrow` call."""

    frame: DataFrame
    function: TaskFunction[pa.RecordBatch, Value]

    def map_tasks[Output](self, function: TaskFunction[Value, Output]) -> Job[Output]:
        upstream = self.function  # the closure must not capture `frame`
        return SparkJob(self.frame, lambda batches: function(iter(upstream(batches))))

    def collect(self) -> list[Value]:
        with translate_spark_errors():
            return [pickle.loads(row.blob) for row in self._pickle_values().collect()]

    def iter_values(self) -> Iterator[Value]:
        with translate_spark_errors():
            yield from (pickle.loads(row.blob) for row in self._pickle_values().toLocalIterator())

    def _pickle_values(self) -> DataFrame:
        pickled = self.flat_map(lambda value: [pa.record_batch([[pickle.dumps(value)]], _BLOB_SCHEMA)])
        return pickled.to_frame(self.frame.sparkSession, _BLOB_SCHEMA)

    def to_frame(self: Job[pa.RecordBatch], spark: SparkSession, schema: pa.Schema) -> DataFrame:
        assert isinstance(self, SparkJob)
        frame, function = self.frame, self.function
        if is_connect(spark) and len(pickled_function := serialize_function(function)) > MAX_CLOSURE_BYTES:
            frame, function = attach_payload(frame, pickled_function)

        owns_workers = is_owned_session(spark)

        def run_task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            yield from function(batches)
            if owns_workers:
                reset_worker_caches()
            release_unused_memory()

        return frame.mapInArrow(encode_task_errors(run_task), to_spark_schema(schema))


@dataclass(frozen=True)
class SparkExecutor(Executor):
    """An executor on a classic or Connect session."""

    spark: SparkSession

    @cached_property
    def slot_count(self) -> int:
        return max(self._count_registered_slots(), estimate_max_slot_count(self.spark))

    def _count_registered_slots(self) -> int:
        if not is_connect(self.spark):
            if is_owned_session(self.spark) and not is_autoscaling(self.spark):
                wait_for_slots(self.spark)
            return self.spark.sparkContext.defaultParallelism
        # Connect has no API for this, but a range has one partition for each core.
        partition_ids = self.spark.range(100_000).selectExpr("spark_partition_id() AS id")
        return partition_ids.selectExpr("max(id) + 1").collect()[0][0]

    def map[Item, Value](self, function: Callable[[Item], Iterable[Value]], items: Sequence[Item]) -> Job[Value]:
        if len(items) > 1 and len(serialize_function(items)) > MAX_CLOSURE_BYTES:
            return self._distribute_items(items).flat_map(function)
        indices = SparkJob(self.spark.range(0, len(items), 1, len(items) or 1), iter)
        return indices.flat_map(lambda batch: batch["id"].to_pylist()).flat_map(lambda index: function(items[index]))

    def _distribute_items[Item](self, items: Sequence[Item]) -> Job[Item]:
        """Return a job with a task for each of `items`, which travel as data so that a task receives only its own."""
        rows = [{"key": index, "blob": serialize_function(item)} for index, item in enumerate(items)]
        batches = [pa.RecordBatch.from_pylist([row], _KEYED_BLOB_SCHEMA) for row in rows]
        frame = repartition_by_index(upload_batches(self.spark, batches, _KEYED_BLOB_SCHEMA), "key", len(items))
        return SparkJob(frame, iter).flat_map(lambda batch: (pickle.loads(blob.as_buffer()) for blob in batch["blob"]))

    @contextmanager
    def shuffle(
        self,
        jobs: Sequence[Job[KeyedBlob]],
        key_count: int,
        spill_directory: Path | None,
        keys_per_task: int = KEYS_PER_TASK,
    ) -> Iterator[Job[BlobGroup]]:
        frames = [job.map_tasks(_pack_blobs).to_frame(self.spark, _KEYED_BLOB_SCHEMA) for job in jobs]
        all_keys = self.spark.range(0, key_count, 1, 1).selectExpr("CAST(id AS int) key", "CAST(NULL AS binary) blob")
        blobs = reduce(lambda left, right: left.union(right), [*frames, all_keys])
        routed_blobs = repartition_by_index(blobs, "key", self.count_shuffle_tasks(key_count, keys_per_task))
        yield SparkJob(routed_blobs.sortWithinPartitions("key"), _group_blobs)

    def check_shared_paths(self, paths: Iterable[str | StoragePath], remedy: str = SHARED_PATH_REMEDY) -> None:
        required_paths = list(paths)

        def check_paths(_: int) -> None:
            for path in required_paths:
                require_shared_path(path, remedy)

        if not count_local_cores():
            with show_job_progress("Checking shared storage"):
                self.run_tasks(check_paths, range(self.slot_count))


def upload_batches(spark: SparkSession, batches: Sequence[pa.RecordBatch], schema: pa.Schema) -> DataFrame:
    """Return the driver's `batches` as a DataFrame. They travel as IPC blobs, so the JVM does not convert each cell."""

    def serialize_batch(batch: pa.RecordBatch) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_batch(batch)
        return sink.getvalue().to_pybytes()

    blobs = spark.createDataFrame(pa.table([list(map(serialize_batch, batches))], _BLOB_SCHEMA)).coalesce(1)
    job = SparkJob(blobs, iter).flat_map(lambda batch: batch["blob"].to_pylist())
    return job.flat_map(pa.ipc.open_stream).to_frame(spark, schema)


def repartition_by_index(frame: DataFrame, column: str, partition_count: int) -> DataFrame:
    """Return `frame` with each row in the partition that is its integer `column` modulo `partition_count`.

    Spark partitions by hash, which would leave some partitions empty and give others several indices. So each index
    is replaced by an integer whose hash, Murmur3 with the seed 42, selects that partition.
    """
    import numpy as np
    from pyspark.sql.functions import expr
    from sklearn.utils import murmurhash3_32

    candidates = np.arange(32 * partition_count, dtype=np.int32)
    partition_indices, first_candidates = np.unique(
        murmurhash3_32(candidates, seed=42) % partition_count, return_index=True
    )
    routes = np.zeros(partition_count, np.int32)
    routes[partition_indices] = first_candidates
    route = expr(f"array({', '.join(map(str, routes))})[pmod({column}, {partition_count})]")
    return frame.repartition(partition_count, route)


def _pack_blobs(keyed_blobs: Iterator[KeyedBlob]) -> Iterator[pa.RecordBatch]:
    buffered_batches, byte_count = [], 0
    for keyed_blob in keyed_blobs:
        buffered_batches.append(keyed_blob._asdict())
        byte_count += len(keyed_blob.blob)
        if byte_count >= _SHUFFLE_BATCH_BYTES:
            yield pa.RecordBatch.from_pylist(buffered_batches, _KEYED_BLOB_SCHEMA)
            buffered_batches, byte_count = [], 0
    yield pa.RecordBatch.from_pylist(buffered_batches, _KEYED_BLOB_SCHEMA)


def _group_blobs(batches: Iterator[pa.RecordBatch]) -> Iterator[BlobGroup]:
    pairs = (pair for batch in batches for pair in zip(batch["key"].to_pylist(), batch["blob"], strict=True))
    for key, group in groupby(pairs, key=itemgetter(0)):
        yield BlobGroup(key, [blob.as_buffer() for _, blob in group if blob.is_valid])
