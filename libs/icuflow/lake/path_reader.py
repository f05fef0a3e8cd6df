"""The reading half of the direct store: resolves a snapshot to data files, and reads them on the driver or in tasks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from icuflow.errors import DamagedLakeError, IcuflowError
from icuflow.execution.executor import Executor, Job
from icuflow.execution.private_api import to_spark_schema
from icuflow.execution.shared_storage import to_hadoop_path
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.lake import parquet
from icuflow.lake.damage import build_damage_error, verify_log_checksum
from icuflow.lake.delta_log import TableState, has_commits, load_state
from icuflow.lake.log_history import find_equivalent_version
from icuflow.lake.parquet import StoredFile, group_files_by_size
from icuflow.lake.store import MANIFEST, PARTITION_FIELD, Partition, Snapshot, Store
from icuflow.storage.paths import StoragePath, map_requests

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

OWNER_MARKER = ".icuflow"
"""The empty file that distinguishes icuflow's tables from users' tables in the same directory."""
COMMIT_MARKER = "_committed"
"""The empty file `_committed-VERSION-CHECKSUM` names the manifest's last commit, whose loss would go unnoticed."""

_BYTES_PER_VALUE = 3
"""The typical size of an event or a feature cell in a data file."""


class PathReader(Store):
    """Reads the lake at `root`. Only `read_frame` calls `get_session`."""

    root: StoragePath

    def __init__(self, root: StoragePath, get_session: Callable[[], SparkSession]) -> None:
        self.root = root
        self._get_session = get_session

    def get_version(self, table: str) -> int | None:
        markers = [path.name.split("-") for path in self._list_commit_markers()] if table == MANIFEST else []
        state = self._load_state(table) if has_commits(self.root / table) else None
        for _, version, checksum in markers:
            is_lost = state is None or state.version < int(version)
            if is_lost or (state and state.version == int(version) and state.compute_checksum() != checksum):
                raise build_damage_error(self.root, table, "the last commit of its Delta log is missing or corrupt")
        return state.version if state else None

    def get_delta_version(self, snapshot: Snapshot) -> int:
        return self._resolve_state(snapshot).version

    def is_foreign(self, table: str) -> bool:
        directory = self.root / table
        return not (directory / OWNER_MARKER).exists() and any(path.is_file() for path in directory.rglob("*"))

    def read(self, snapshot: Snapshot, columns: Sequence[str] | None = None) -> pa.Table:
        schema, files = self._resolve_snapshot(snapshot, columns)
        tables = list(map_requests(partial(parquet.read_file, schema=schema), files, self.root))
        return pa.concat_tables(tables or [schema.empty_table()])

    def read_frame(self, snapshot: Snapshot, columns: Sequence[str] | None = None) -> DataFrame:
        schema, files = self._resolve_snapshot(snapshot, columns)
        spark, spark_schema = self._get_session(), to_spark_schema(schema)
        if not files:
            return spark.createDataFrame([], spark_schema)
        if isinstance(self.root, Path) and all(file.is_self_contained for file in files):
            directory = self.root / snapshot.table
            names = [_escape_glob(to_hadoop_path(directory / file.name)) for file in files]
            return spark.read.schema(spark_schema).parquet(*names)
        executor = SparkExecutor(spark)  # Python reads the files, so the JVM needs no connector
        job = executor.map(partial(parquet.read_tables, schema), group_files_by_size(files, executor.slot_count))
        return job.flat_map(lambda rows: rows.to_batches()).to_frame(spark, schema)

    def scan(self, snapshot: Snapshot, columns: Sequence[str], executor: Executor) -> Job[Partition]:
        schema, files = self._resolve_snapshot(snapshot, [*columns, PARTITION_FIELD.name])
        job = executor.map(partial(parquet.read_tables, schema), group_files_by_size(files, executor.slot_count))
        return job.flat_map(Partition.split_table)

    def estimate_value_count(self, snapshot: Snapshot) -> int:
        return sum(file.byte_count for file in self._resolve_snapshot(snapshot)[1]) // _BYTES_PER_VALUE

    def verify_files(self, snapshot: Snapshot, executor: Executor) -> None:
        files = self._resolve_snapshot(snapshot)[1]
        executor.run_tasks(parquet.verify_files, group_files_by_size(files, executor.slot_count))

    def compute_checksum(self, snapshot: Snapshot) -> str:
        return self._load_state(snapshot.table, snapshot.version).compute_checksum()

    def _load_state(self, table: str, version: int | None = None, checksum: str | None = None) -> TableState:
        return load_state(self.root / table, version, checksum)

    def _list_commit_markers(self) -> list[StoragePath]:
        return list(self.root.glob(f"{COMMIT_MARKER}-[0-9]*-deltalake.{'[0-9a-f]' * 16}"))

    def _resolve_snapshot(
        self, snapshot: Snapshot, columns: Sequence[str] | None = None
    ) -> tuple[pa.Schema, list[StoredFile]]:
        """Return the schema of `columns` and the data files of `snapshot`."""
        state = self._resolve_state(snapshot)
        if snapshot.partitions is not None and not state.partition_columns:
            raise IcuflowError(
                f"{state.directory} was written by delta-spark. It can be read here, but only that store "
                "can replace a partition. Use the lake where it was created, or ingest it again."
            )
        schema = pa.schema([state.schema.field(name) for name in columns or state.schema.names])
        return schema, state.list_files(snapshot.partitions)

    def _resolve_state(self, snapshot: Snapshot) -> TableState:
        """Return a version that has the rows of `snapshot`, after verifying the sizes of its files.

        That is `snapshot.version`, unless its files or its commit are gone, as after another tool's maintenance.
        """
        table, state = snapshot.table, None
        try:
            state = self._load_state(table, snapshot.version, snapshot.checksum)
            return self._verify_sizes(state, snapshot.partitions)
        except DamagedLakeError:
            if (version := find_equivalent_version(self.root / table, snapshot.version)) is None:
                raise
        if state is None:  # a commit that was altered is damage, unlike one that expired
            with suppress(DamagedLakeError):
                state = self._load_state(table, snapshot.version)
            if state:
                verify_log_checksum(self.root, table, snapshot.checksum, state.compute_checksum())
        return self._verify_sizes(self._load_state(table, version), snapshot.partitions)

    def _verify_sizes(self, state: TableState, partitions: frozenset[int] | None) -> TableState:
        files = state.list_files(partitions)
        sizes = self._get_file_sizes(state, [file.name for file in files])
        for file in files:
            if (size := sizes.get(file.name)) != file.byte_count:
                expectation = f"has {size or 0:,} bytes, and its Delta log expects {file.byte_count:,}"
                cause = f"data file {file.name} {'is missing' if size is None else expectation}"
                raise build_damage_error(self.root, state.directory.name, cause)
        return state

    def _get_file_sizes(self, state: TableState, names: list[str]) -> dict[str, int]:
        """Return the size of each existing data file among `names`."""
        sizes = {}
        for name in names:
            with suppress(FileNotFoundError):
                sizes[name] = (state.directory / name).stat().st_size
        return sizes


def _escape_glob(path: str) -> str:
    """Escape the glob characters of `path`, since Spark reads every path as a pattern."""
    return path.translate({ord(character): f"\\{character}" for character in "\\*?[]{}"})
