"""A lake in a catalog or at a Hadoop URI. Spark does all I/O, and its JVM handles only blobs."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import Schema

from icuflow.errors import DamagedLakeError, IcuflowError
from icuflow.execution.executor import Executor, Job
from icuflow.execution.spark_executor import SparkJob
from icuflow.execution.task_errors import translate_spark_errors
from icuflow.execution.thread_executor import ThreadExecutor
from icuflow.lake.blob_tables import BLOB_PROPERTY, BlobTables
from icuflow.lake.blobs import MAX_BLOB_BYTES, BlobIndex, encode_rows, encode_schema, split_values
from icuflow.lake.spark_manifest import SparkManifest
from icuflow.lake.spark_tables import OWNER_PROPERTY, SparkTables
from icuflow.lake.store import (
    MANIFEST,
    PARTITION_FIELD,
    Partition,
    Snapshot,
    Store,
    WriteResult,
    WriteTarget,
    build_foreign_table_error,
)
from icuflow.lake.wide_tables import is_published, publish_table, read_unmigrated_table
from icuflow.settings import compute_fingerprint

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

SHARED_BLOB_TABLE = "icuflow_blobs"
"""Holds the blobs of every table that has no blob table of its own name."""

_LARGE_TABLE = re.compile("timelines|features_.*")
_MAX_CACHED_BYTES = 128 << 20


class SparkStore(Store):
    """The store of the lake in `namespace`, as `SparkTables` takes it. Raises IcuflowError if `spark` lacks Delta.

    The version of a table is the random id of its last write, and a snapshot's `blobs` identify its rows.
    """

    root = None
    has_write_lock = False

    def __init__(self, namespace: tuple[str, ...] | str, spark: SparkSession) -> None:
        self._tables = SparkTables(namespace, spark)
        self._blobs, self._manifest = BlobTables(self._tables), SparkManifest(self._tables)
        self._written_indices: dict[tuple[str, int], BlobIndex] = {}
        """The index of each table version that was written under the write lock."""
        self._has_shared_table = False
        self._cached_rows: dict[str, tuple[BlobIndex, pa.Table]] = {}
        """The last version that was read or written of each unpartitioned table."""
        self._published_indices: dict[str, BlobIndex] = {}

    def get_version(self, table: str) -> int | None:
        commit = self._tables.get_last_commit(table)
        return commit.version if commit else None

    def get_delta_version(self, snapshot: Snapshot) -> int:
        if snapshot.blobs is None:
            return snapshot.version
        return self.get_version(snapshot.table if is_published(snapshot.table) else snapshot.blobs.blob_table) or 0

    def get_blob_index(self, snapshot: Snapshot) -> BlobIndex | None:
        return snapshot.blobs or self._written_indices.get((snapshot.table, snapshot.version))

    def is_foreign(self, table: str) -> bool:
        try:
            properties = self._tables.get_properties(table)
        except DamagedLakeError:
            raise IcuflowError(
                f"The Delta log of {self._tables.get_name(table)} is damaged, and the lake's manifest does "
                "not list that table. If icuflow wrote it, drop it and run again."
            ) from None
        return properties is not None and OWNER_PROPERTY not in properties

    def read_manifest(self) -> tuple[int, pa.Table] | None:
        return self._manifest.read_rows()

    def read(self, snapshot: Snapshot, columns: Sequence[str] | None = None) -> pa.Table:
        table, index = snapshot.table, self.get_blob_index(snapshot)
        with self.translate_damage(table):
            if index is None:
                return read_unmigrated_table(self._tables, snapshot, columns).toArrow()
            if not index.is_partitioned:
                return self._read_whole_table(table, index).select(list(columns or index.get_schema().names))
            index, schema = index.select_partitions(snapshot.partitions), index.get_schema(columns)
            stored_columns = [name for name in schema.names if name != PARTITION_FIELD.name]
            if index.byte_count > MAX_BLOB_BYTES and len(schema) < len(index.get_schema()) / 2:
                partitions = self._blobs.scan_partitions(table, index, stored_columns).collect()  # tasks drop the rest
            else:
                partitions = self._blobs.read_partitions(table, index, stored_columns)
        tables = [partition.to_table().select(schema.names) for partition in partitions]
        return pa.concat_tables(tables or [schema.empty_table()])

    def read_frame(self, snapshot: Snapshot, columns: Sequence[str] | None = None) -> DataFrame:
        table, index = snapshot.table, self.get_blob_index(snapshot)
        with self.translate_damage(table):
            if index is None:
                return read_unmigrated_table(self._tables, snapshot, columns)
            schema, rows = index.get_schema(columns), self._get_cached_rows(table, index)
            if rows is not None and rows.nbytes <= MAX_BLOB_BYTES:
                return self._tables.upload_rows(rows.select(schema.names))
            index = index.select_partitions(snapshot.partitions)
            stored_columns = [name for name in schema.names if name != PARTITION_FIELD.name or not index.is_partitioned]
            partitions = self._blobs.scan_partitions(table, index, stored_columns)
            return partitions.flat_map(partial(_convert_to_batches, schema.names)).to_frame(self._tables.spark, schema)

    def scan(self, snapshot: Snapshot, columns: Sequence[str], executor: Executor) -> Job[Partition]:
        return self._scan_partitions(snapshot, columns)

    @contextmanager
    def translate_damage(self, table: str) -> Iterator[None]:
        with self._tables.translate_damage(table), translate_spark_errors():
            yield

    def verify_files(self, snapshot: Snapshot, executor: Executor) -> None:
        with self.translate_damage(snapshot.table):
            if index := self.get_blob_index(snapshot):
                self._blobs.verify_blobs(snapshot.table, index.select_partitions(snapshot.partitions))
            else:  # Hadoop's file system verifies only the bytes that are read
                self.read_frame(snapshot).selectExpr("max(hash(*))").collect()

    def compute_checksum(self, snapshot: Snapshot) -> None:
        """Return None, since OPTIMIZE may replace a table's files. Its blobs are counted and have checksums instead."""

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        self._tables.create_schema()
        try:
            with translate_spark_errors():
                yield
        finally:
            self._blobs.discard_buffers()
            self._written_indices.clear()
            self._has_shared_table = False

    def prepare_replacement(self) -> None:
        self._tables.drop_if_damaged(SHARED_BLOB_TABLE)

    def write(self, table: str, rows: pa.Table) -> int:
        rows, blob_table = rows.cast(_to_delta_types(rows.schema)), self._prepare_shared_table()
        write_id = _generate_write_id()
        job = ThreadExecutor(1).map(iter, [[Partition(0, rows)]])
        partitions = self._blobs.write_outputs(blob_table, write_id, rows.schema, job).partitions
        self._written_indices[table, write_id] = index = BlobIndex(
            blob_table=blob_table,
            encoded_schema=encode_schema(rows.schema),
            is_partitioned=False,
            partitions=partitions,
        )
        self._cache_rows(table, index, rows)
        return write_id

    def write_partitions[Result](self, target: WriteTarget, job: Job[Partition | Result]) -> WriteResult[Result]:
        if replaced := target.replacing:
            base = self.get_blob_index(replaced) or self.migrate_table(replace(replaced, partitions=None), True)
            blob_table = base.blob_table
            kept_partitions = base.select_partitions(set(base.partitions) - set(replaced.partitions or ())).partitions
        else:
            blob_table, kept_partitions = self._prepare_blob_table(target.table), {}
        write_id, schema = _generate_write_id(), _to_delta_types(target.schema)
        summary = self._blobs.write_outputs(blob_table, write_id, schema, job)
        if rewritten_indices := summary.partitions.keys() & kept_partitions.keys():
            raise ValueError(f"The job wrote partitions {sorted(rewritten_indices)}, which target.replacing lacks.")
        self._written_indices[target.table, write_id] = BlobIndex(
            blob_table=blob_table,
            encoded_schema=encode_schema(schema.append(PARTITION_FIELD)),
            is_partitioned=True,
            partitions=kept_partitions | summary.partitions,
        )
        return WriteResult(write_id, summary.results)

    def migrate_table(self, snapshot: Snapshot, is_partitioned: bool) -> BlobIndex:
        if index := self.get_blob_index(snapshot):
            return index
        if not is_partitioned:
            return self._written_indices[snapshot.table, self.write(snapshot.table, self.read(snapshot))]
        schema = self.read(replace(snapshot, partitions=frozenset())).drop_columns(PARTITION_FIELD.name).schema
        with self.translate_damage(snapshot.table):
            job = self._scan_partitions(snapshot, schema.names)
            version = self.write_partitions(WriteTarget(snapshot.table, schema), job).version
        return self._written_indices[snapshot.table, version]

    def commit_manifest(self, rows: pa.Table, base_version: int | None, is_recovering: bool = False) -> int | None:
        self._blobs.flush_buffers()
        if is_recovering:
            self._tables.drop_table(MANIFEST)
        with self._tables.translate_damage(MANIFEST):
            return self._manifest.commit_rows(rows, base_version)

    def publish_tables(self, snapshots: Collection[Snapshot]) -> None:
        for snapshot in snapshots:
            table, index = snapshot.table, snapshot.blobs
            if index and is_published(table) and self._published_indices.get(table) != index:
                publish_table(self._tables, table, compute_fingerprint(index), partial(self.read_frame, snapshot))
                self._published_indices[table] = index

    def vacuum_tables(self, snapshots: Collection[Snapshot]) -> dict[str, int]:
        indices = {snapshot.table: index for snapshot in snapshots if (index := self.get_blob_index(snapshot))}
        assert len(indices) == len(snapshots), "migrate_table must come first"
        self._published_indices.clear()
        self.publish_tables(snapshots)
        for table, index in indices.items():
            if is_published(table):
                self._tables.vacuum_table(table)
            elif index.blob_table != table:
                self._tables.delete_owned_table(table)  # the table of format 1, if there is one
        blob_tables = {index.blob_table for index in indices.values()}
        if BLOB_PROPERTY in (self._tables.get_properties(SHARED_BLOB_TABLE) or {}):
            blob_tables.add(SHARED_BLOB_TABLE)
        for blob_table in sorted(blob_tables):
            with self.translate_damage(blob_table):
                used_indices = [index for index in indices.values() if index.blob_table == blob_table]
                self._blobs.delete_unused_rows(blob_table, used_indices)
                self._tables.vacuum_table(blob_table)
        return {snapshot.table: snapshot.version for snapshot in snapshots}

    def drop_tables(self, tables: Collection[str], kept_tables: Collection[str]) -> None:
        kept_tables = {*kept_tables, SHARED_BLOB_TABLE}
        for table in {*tables, *self._tables.iter_owned_tables(kept_tables)} - kept_tables:
            self._tables.delete_owned_table(table)
            self._cached_rows.pop(table, None)

    def append_blobs(self, table: str, blobs: Mapping[str, bytes]) -> None:
        self._require_blob_table(table)
        self._blobs.buffer_blobs(table, encode_rows(split_values(blobs), time.time_ns(), 0))
        self._blobs.flush_buffers()

    def read_blobs(self, table: str) -> dict[str, bytes]:
        try:
            with self.translate_damage(table):
                is_present = BLOB_PROPERTY in (self._tables.get_properties(table) or {})
                return self._blobs.read_values(table) if is_present else {}
        except DamagedLakeError:
            self._tables.drop_table(table)
            return {}

    def delete_blobs(self, table: str) -> None:
        with suppress(DamagedLakeError):
            if BLOB_PROPERTY not in (self._tables.get_properties(table) or {}):
                return
        self._tables.drop_table(table)

    def _scan_partitions(self, snapshot: Snapshot, columns: Sequence[str]) -> Job[Partition]:
        if index := self.get_blob_index(snapshot):
            return self._blobs.scan_partitions(snapshot.table, index.select_partitions(snapshot.partitions), columns)
        batches = SparkJob(self.read_frame(snapshot, [*columns, PARTITION_FIELD.name]), iter)
        return batches.flat_map(lambda batch: Partition.split_table(pa.table(batch)))

    def _read_whole_table(self, table: str, index: BlobIndex) -> pa.Table:
        if (rows := self._get_cached_rows(table, index)) is None:
            schema = index.get_schema()
            tables = [partition.rows for partition in self._blobs.read_partitions(table, index, schema.names)]
            self._cache_rows(table, index, rows := pa.concat_tables(tables or [schema.empty_table()]))
        return rows

    def _get_cached_rows(self, table: str, index: BlobIndex) -> pa.Table | None:
        cached_index, rows = self._cached_rows.get(table, (None, None))
        return rows if cached_index == index else None

    def _cache_rows(self, table: str, index: BlobIndex, rows: pa.Table) -> None:
        self._cached_rows.pop(table, None)
        if rows.nbytes <= _MAX_CACHED_BYTES:
            self._cached_rows[table] = index, rows

    def _prepare_blob_table(self, table: str) -> str:
        """Return the blob table for a whole overwrite of `table`, after creating it if it is absent or damaged."""
        if not _LARGE_TABLE.fullmatch(table):
            return self._prepare_shared_table()
        self._tables.drop_if_damaged(table)
        if (properties := self._tables.get_properties(table)) is None:
            self._blobs.create_table(table)
        # A table of format 1 must stay readable until the manifest is committed.
        return table if properties is None or BLOB_PROPERTY in properties else self._prepare_shared_table()

    def _prepare_shared_table(self) -> str:
        if not self._has_shared_table:
            self._require_blob_table(SHARED_BLOB_TABLE)
            self._has_shared_table = True
        return SHARED_BLOB_TABLE

    def _require_blob_table(self, blob_table: str) -> None:
        """Create `blob_table` if it is absent. Raises IcuflowError if another table has that name."""
        if (properties := self._tables.get_properties(blob_table)) is None:
            self._blobs.create_table(blob_table)
        elif BLOB_PROPERTY not in properties:
            raise build_foreign_table_error(blob_table)


def _generate_write_id() -> int:
    """Return a random id that is above every Delta version of format 1, and exact in any JSON parser."""
    return 1 << 52 | secrets.randbits(52)


def _to_delta_types(schema: pa.Schema) -> pa.Schema:
    """Return `schema` as it is read back from a Delta table, so that both stores return the same types."""
    return pa.schema(Schema.from_arrow(schema).to_arrow())


def _convert_to_batches(columns: Sequence[str], partition: Partition) -> list[pa.RecordBatch]:
    rows = partition.rows if partition.rows.column_names == columns else partition.to_table().select(list(columns))
    return rows.to_batches()
