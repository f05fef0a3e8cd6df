"""Delta tables of blobs. Rows are only appended, and the manifest names the committed ones by write id.

So a reader needs no time travel, an outside OPTIMIZE or VACUUM changes nothing, and writers do not conflict. The tables
are partitioned by write id and partition index: a read skips all other files, and a deletion removes whole files,
which leaves no deletion vector.
"""

from __future__ import annotations

import hmac
import pickle
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from icuflow.errors import IcuflowError
from icuflow.execution.executor import Job
from icuflow.execution.spark_executor import SparkJob
from icuflow.lake.blobs import (
    BLOB_SCHEMA,
    BlobIndex,
    PartitionBlobs,
    decode_rows,
    encode_rows,
    join_values,
    split_values,
)
from icuflow.lake.damage import build_damage_error
from icuflow.lake.spark_tables import MISSING_ROWS_CAUSE, MISSING_ROWS_MESSAGE, SparkTables
from icuflow.lake.store import PARTITION_FIELD, Partition

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

BLOB_PROPERTY = "icuflow.encoding"
"""Distinguishes a blob table from the table of the same name in a lake of format 1."""

_PROPERTIES = {
    BLOB_PROPERTY: "arrow-ipc",
    # Delta passes table properties to the Parquet writer, which by default buffers 100 rows before it checks a size.
    "parquet.page.size.row.check.min": "1",
    "parquet.block.size": str(32 << 20),
    "parquet.enable.dictionary": "false",
    "parquet.column.statistics.enabled": "false",
}
_MAX_UPLOAD_BYTES = 24 << 20
"""One statement sends this much from the driver, and one more blob. Spark limits a message to 128 MiB by default."""
_RESULTS_PARTITION = -1
_CHECKSUM_CAUSE = "a blob does not match its checksum"


@dataclass
class WriteSummary:
    """The partitions of a write, or of one of its tasks, and the other values that the tasks yielded."""

    partitions: dict[int, PartitionBlobs] = field(default_factory=dict)
    results: list[Any] = field(default_factory=list)

    def add_blobs(self, partition_index: int, blobs: PartitionBlobs) -> None:
        """Count `blobs` towards the partition `partition_index`."""
        write_id, blob_count, byte_count = blobs
        _, earlier_blobs, earlier_bytes = self.partitions.get(partition_index, (write_id, 0, 0))
        self.partitions[partition_index] = PartitionBlobs(
            write_id, earlier_blobs + blob_count, earlier_bytes + byte_count
        )


class BlobTables:
    """Reads and writes the blob tables among `tables`. Errors name `table`, the lake's table that the blobs hold."""

    def __init__(self, tables: SparkTables) -> None:
        self._tables = tables
        self._buffers: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        """For each blob table, the driver's blobs that are not yet appended. Several small tables share a statement."""

    def create_table(self, blob_table: str) -> None:
        """Create `blob_table` without rows, since a job killed inside CREATE TABLE would leave an unusable location."""
        columns = "write_id BIGINT, part INT, position INT, checksum BIGINT, blob BINARY"
        self._tables.create_table(blob_table, f"({columns}) USING delta PARTITIONED BY (write_id, part)", _PROPERTIES)

    def buffer_blobs(self, blob_table: str, blob_rows: Iterable[pa.RecordBatch]) -> None:
        """Append the driver's `blob_rows` to `blob_table`, at the latest when `flush_buffers` is called."""
        for batch in blob_rows:
            self._buffers[blob_table].append(batch)
            if sum(buffered.nbytes for buffered in self._buffers[blob_table]) >= _MAX_UPLOAD_BYTES:
                self.flush_buffers()

    def flush_buffers(self) -> None:
        """Append all buffered blobs."""
        while self._buffers:
            blob_table, batches = self._buffers.popitem()
            rows = pa.Table.from_batches(batches).combine_chunks()
            with self._tables.translate_damage(blob_table):
                self._append_frame(blob_table, self._tables.upload_rows(rows))

    def discard_buffers(self) -> None:
        """Drop the buffered blobs of a transaction that failed."""
        self._buffers.clear()

    def write_outputs(self, blob_table: str, write_id: int, schema: pa.Schema, job: Job[Any]) -> WriteSummary:
        """Run `job`, and append the partitions that it yields, cast to `schema`, under `write_id`.

        A Delta write returns nothing, so Spark's tasks append their summaries too, as rows that no manifest names.
        """
        if isinstance(job, SparkJob):
            secret = secrets.token_bytes(32)
            blob_rows = job.map_tasks(partial(_encode_spark_task, write_id, schema, secret))
            self._append_frame(blob_table, blob_rows.to_frame(self._tables.spark, BLOB_SCHEMA))
            values = self.read_values(blob_table, f"write_id = {write_id} AND part = {_RESULTS_PARTITION}")
            if not all(key.endswith(_sign_value(secret, value)) for key, value in values.items()):
                raise IcuflowError(f"The task results in {self._tables.get_name(blob_table)} were altered. Run again.")
            summaries = list(map(pickle.loads, values.values()))
        else:
            outputs = job.map_tasks(partial(encode_outputs, write_id, schema)).collect()
            self.buffer_blobs(blob_table, (output for output in outputs if not isinstance(output, WriteSummary)))
            summaries = [output for output in outputs if isinstance(output, WriteSummary)]
        total = WriteSummary(results=[result for summary in summaries for result in summary.results])
        for summary in summaries:
            for partition_index, blobs in summary.partitions.items():
                total.add_blobs(partition_index, blobs)
        return total

    def read_values(self, blob_table: str, condition: str = "true") -> dict[str, bytes]:
        """Return the values that `split_values` stored in the rows of `blob_table` that meet the SQL `condition`."""
        return join_values(self._select_rows(blob_table, condition).toArrow().to_batches())

    def read_partitions(self, table: str, index: BlobIndex, columns: Sequence[str]) -> list[Partition]:
        """Return `columns` of the blobs of `index`, in order, decoded on the driver. Raises DamagedLakeError."""
        if not index.partitions:
            return []
        rows = self._select_rows(index.blob_table, _format_condition([index])).toArrow()
        if rows.num_rows != index.blob_count:
            raise build_damage_error(self._tables.location, table, MISSING_ROWS_CAUSE)
        partitions = [
            partition
            for batch in rows.to_batches()
            for partition in _decode_partitions(self._tables.location, table, columns, batch)
        ]
        order = pc.sort_indices(rows, [("part", "ascending"), ("position", "ascending")])
        return [partitions[row_index] for row_index in order.to_pylist()]

    def scan_partitions(self, table: str, index: BlobIndex, columns: Sequence[str]) -> Job[Partition]:
        """Return a job that yields `columns` of the blobs of `index`."""
        blob_rows = SparkJob(self._select_committed_rows(index), iter)
        return blob_rows.flat_map(partial(_decode_partitions, self._tables.location, table, columns))

    def verify_blobs(self, table: str, index: BlobIndex) -> None:
        """Raise DamagedLakeError unless every blob of `index` is present and matches its checksum."""
        rows = self._select_rows(index.blob_table, _format_condition([index]))
        blob_count, valid_count = rows.selectExpr("count(*)", "count_if(crc32(blob) = checksum)").collect()[0]
        if blob_count != index.blob_count:
            raise build_damage_error(self._tables.location, table, MISSING_ROWS_CAUSE)
        if valid_count != blob_count:
            raise build_damage_error(self._tables.location, table, _CHECKSUM_CAUSE)

    def delete_unused_rows(self, blob_table: str, indices: Sequence[BlobIndex]) -> None:
        """Delete the rows of `blob_table` that none of `indices` names. Their files remain until a VACUUM."""
        self.flush_buffers()
        self._tables.run_query(
            f"DELETE FROM {self._tables.get_name(blob_table)} WHERE NOT ({_format_condition(indices)})"
        )

    def _select_committed_rows(self, index: BlobIndex) -> DataFrame:
        """Return the rows of `index` lazily. The query fails if, when it runs, a vacuum has deleted any of them."""
        condition = _format_condition([index])
        check = f"if(count(*) = {index.blob_count}, true, raise_error('{MISSING_ROWS_MESSAGE}'))"
        subquery = f"SELECT {check} FROM {self._tables.get_name(index.blob_table)} WHERE {condition}"
        return self._select_rows(index.blob_table, f"({condition}) AND ({subquery})")

    def _select_rows(self, blob_table: str, condition: str) -> DataFrame:
        self.flush_buffers()
        return self._tables.build_frame(f"SELECT * FROM {self._tables.get_name(blob_table)} WHERE {condition}")

    def _append_frame(self, blob_table: str, blob_rows: DataFrame) -> None:
        with self._tables.translate_write_errors():
            blob_rows.writeTo(self._tables.get_name(blob_table)).option("compression", "uncompressed").append()


def encode_outputs(write_id: int, schema: pa.Schema, outputs: Iterable[Any]) -> Iterator[pa.RecordBatch | WriteSummary]:
    """Yield the partitions among a task's `outputs` as rows of a blob table, and then the task's summary."""
    summary, position = WriteSummary(), 0
    for output in outputs:
        if not isinstance(output, Partition):
            summary.results.append(output)
            continue
        rows = output.rows if output.rows.schema == schema else output.rows.cast(schema)
        for batch in encode_rows(rows, write_id, output.partition_index, position):
            summary.add_blobs(output.partition_index, PartitionBlobs(write_id, 1, batch.nbytes))
            position += 1
            yield batch
    yield summary


def _encode_spark_task(
    write_id: int, schema: pa.Schema, secret: bytes, outputs: Iterator[Any]
) -> Iterator[pa.RecordBatch]:
    from pyspark import TaskContext

    for output in encode_outputs(write_id, schema, outputs):
        if not isinstance(output, WriteSummary):
            yield output
        elif context := TaskContext.get():
            value = pickle.dumps(output)
            key = f"{context.partitionId():010}-{_sign_value(secret, value)}"
            yield from encode_rows(split_values({key: value}), write_id, _RESULTS_PARTITION)


def _sign_value(secret: bytes, value: bytes) -> str:
    """Return the HMAC of `value`, so that the driver unpickles only what its own tasks wrote to the lake."""
    return hmac.digest(secret, value, "sha256").hex()


def _decode_partitions(location: str, table: str, columns: Sequence[str], batch: pa.RecordBatch) -> Iterator[Partition]:
    indices, checksums = batch[PARTITION_FIELD.name].to_pylist(), batch["checksum"].to_pylist()
    for partition_index, checksum, blob in zip(indices, checksums, batch["blob"], strict=True):
        if (rows := decode_rows(blob.as_buffer(), checksum, columns)) is None:
            raise build_damage_error(location, table, _CHECKSUM_CAUSE)
        yield Partition(partition_index, rows)


def _format_condition(indices: Iterable[BlobIndex]) -> str:
    """Return a SQL condition on the partition columns that selects the blobs of `indices`.

    It has three lists however many writes there are, since a long chain of ORs would overflow the planner's stack.
    """
    keys = [(blobs.write_id, part) for index in indices for part, blobs in index.partitions.items()]
    if not keys:
        return "write_id = -1"
    write_ids, parts = (sorted(set(values)) for values in zip(*keys, strict=True))
    condition = f"write_id IN ({', '.join(map(str, write_ids))}) AND part IN ({', '.join(map(str, parts))})"
    if len(keys) < len(write_ids) * len(parts):
        pairs = ", ".join(f"'{write_id}/{part}'" for write_id, part in keys)
        condition += f" AND concat_ws('/', string(write_id), string(part)) IN ({pairs})"
    return condition
