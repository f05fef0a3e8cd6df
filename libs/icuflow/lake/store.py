"""The interface of a store, which reads and commits a lake's Delta tables, and the names of shared tables."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pyarrow as pa

from icuflow.errors import IcuflowError
from icuflow.execution.executor import Executor, Job
from icuflow.lake.blobs import BlobIndex
from icuflow.storage.paths import StoragePath

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


PARTITION_FIELD = pa.field("part", pa.int32())
"""The last column of every large table: the index of a row's partition, a group of stays that is rewritten together."""
MANIFEST = "manifest"
STAY_ROWS_TABLE = "stay_rows"
"""The stays' rows as the source sent them. Only a lake that supports increments has this table."""
TRAINING_STAYS_TABLE = "training_stays"
DELIVERIES_TABLE = "deliveries"
"""The signatures of the deliveries that the watcher appended, so that a restart neither repeats nor skips any."""


@dataclass(frozen=True)
class Partition:
    """Some or all rows of one partition, without the partition column, which the store adds and removes."""

    partition_index: int
    rows: pa.Table

    @classmethod
    def split_table(cls, rows: pa.Table) -> Iterator[Partition]:
        """Yield each run of `rows` with one value in the partition column, without copying."""
        indices = rows[PARTITION_FIELD.name].to_numpy()
        for start, stop in pairwise(np.flatnonzero(np.diff(indices, prepend=-1, append=-1))):
            yield cls(int(indices[start]), rows.slice(start, stop - start).drop_columns(PARTITION_FIELD.name))

    def to_table(self) -> pa.Table:
        """Return `rows` with the partition column appended."""
        index = pa.scalar(self.partition_index, PARTITION_FIELD.type)
        return self.rows.append_column(PARTITION_FIELD, pa.repeat(index, self.rows.num_rows))


@dataclass(frozen=True)
class Snapshot:
    """One version of a table, or only its `partitions` if they are given."""

    table: str
    version: int
    partitions: frozenset[int] | None = None
    checksum: str | None = None
    """What `Store.compute_checksum` returned when this version was written."""
    blobs: BlobIndex | None = None
    """What `Store.get_blob_index` returned when this version was written."""


@dataclass(frozen=True)
class WriteTarget:
    """A table to write. The write replaces the whole table, or only the partitions of `replacing`."""

    table: str
    schema: pa.Schema
    replacing: Snapshot | None = None


@dataclass(frozen=True)
class WriteResult[Result]:
    """The version that a write committed, and the results that its tasks yielded besides partitions."""

    version: int
    results: list[Result]


type PartitionFunction[Result] = Callable[[Partition], Iterable[Partition | Result]]
"""Runs in a task on rows of a table. It yields partitions to write, and results for the driver."""


class Store(Protocol):
    """Reads and commits the Delta tables of one lake.

    A method that reads a table raises DamagedLakeError for a missing or corrupt file. Overwriting the table repairs it.
    """

    root: StoragePath | None
    """The lake's directory or prefix, if this process and its threads use it directly. None if Spark does all I/O."""
    has_write_lock: bool
    """Whether `acquire_write_lock` excludes other jobs. Otherwise a conflict is detected only at the commit."""

    def get_version(self, table: str) -> int | None:
        """Return the latest Delta version of `table`, or None if there is no such table."""

    def get_delta_version(self, snapshot: Snapshot) -> int:
        """Return a Delta version that holds the rows of `snapshot`, for a run's provenance."""
        return snapshot.version

    def get_blob_index(self, snapshot: Snapshot) -> BlobIndex | None:
        """Return the blobs of a version that was just written, or None if the store does not keep it as blobs."""
        return None

    def read_manifest(self) -> tuple[int, pa.Table] | None:
        """Return the version and the rows of the latest manifest, or None if there is none."""
        version = self.get_version(MANIFEST)
        return None if version is None else (version, self.read(Snapshot(MANIFEST, version)))

    def is_foreign(self, table: str) -> bool:
        """Return whether a table or directory named `table` exists that icuflow did not write."""

    def read(self, snapshot: Snapshot, columns: Sequence[str] | None = None) -> pa.Table:
        """Return `columns` of `snapshot`, by default all, on the driver."""

    def read_frame(self, snapshot: Snapshot, columns: Sequence[str] | None = None) -> DataFrame:
        """Return `columns` of `snapshot` lazily. Call `verify_files` first, unless this job wrote or verified them."""

    def scan(self, snapshot: Snapshot, columns: Sequence[str], executor: Executor) -> Job[Partition]:
        """Return a job of `executor` that yields `columns` of a partitioned table."""

    def estimate_value_count(self, snapshot: Snapshot) -> int | None:
        """Estimate the number of events or cells in `snapshot` for `select_executor`. None if only Spark reads it."""
        return None

    def translate_damage(self, table: str) -> AbstractContextManager[None]:
        """Return a context that raises DamagedLakeError for `table` where a job's lazy read of it fails."""
        return nullcontext()  # for a store whose tasks raise it themselves

    def verify_files(self, snapshot: Snapshot, executor: Executor) -> None:
        """Read every file of `snapshot`, to raise DamagedLakeError now."""

    def compute_checksum(self, snapshot: Snapshot) -> str | None:
        """Return a hash of the version's list of files, as STORE.HASH, or None if the store keeps none."""

    def append_blobs(self, table: str, blobs: Mapping[str, bytes]) -> None:
        """Add `blobs` to `table`, which no manifest lists and a vacuum deletes. Only for a store without a `root`."""
        raise TypeError(f"A {type(self).__name__} has no blob tables: write files under its root.")

    def read_blobs(self, table: str) -> dict[str, bytes]:
        """Return the latest value of each key that `append_blobs` stored, or nothing for an absent or damaged table."""
        raise TypeError(f"A {type(self).__name__} has no blob tables: write files under its root.")

    def delete_blobs(self, table: str) -> None:
        """Delete the table that `append_blobs` wrote, if it exists."""
        raise TypeError(f"A {type(self).__name__} has no blob tables: write files under its root.")

    def publish_tables(self, snapshots: Collection[Snapshot]) -> None:
        """Bring the copies for SQL of the committed `snapshots` up to date, if the store keeps such copies."""
        return

    def acquire_write_lock(self) -> AbstractContextManager[None]:
        """Return the context that all methods below need. Raises LakeUnavailableError if another job holds the lock."""

    def hold_write_lock(self) -> AbstractContextManager[None]:
        """Hold the lock across several transactions. If the block fails, a store that can roll them back does so."""
        return self.acquire_write_lock()

    def prepare_replacement(self) -> None:
        """Repair the damage that overwriting each table would not, for a transaction that keeps no table."""
        return

    def migrate_table(self, snapshot: Snapshot, is_partitioned: bool) -> BlobIndex | None:
        """Return the blobs of `snapshot`, after writing them if it has none. None if the store keeps no blobs."""
        return None

    def commit_manifest(self, rows: pa.Table, base_version: int | None, is_recovering: bool = False) -> int | None:
        """Replace the manifest with `rows` and return its new version, or None if it is no longer `base_version`.

        With `is_recovering`, the existing manifest is damaged, and is replaced whatever its version.
        """
        return self.write(MANIFEST, rows) if is_recovering or self.get_version(MANIFEST) == base_version else None

    def write(self, table: str, rows: pa.Table) -> int:
        """Replace the small table `table` with `rows` from the driver, and return the new version."""

    def write_partitions[Result](self, target: WriteTarget, job: Job[Partition | Result]) -> WriteResult[Result]:
        """Run `job`, and commit the partitions that it yields as a new version of `target`."""

    def vacuum(self, snapshot: Snapshot) -> int:
        """Delete every data file that `snapshot` does not use. Return the latest version, which has the same rows."""
        raise TypeError(f"The tables of a {type(self).__name__} share files: call vacuum_tables.")

    def vacuum_tables(self, snapshots: Collection[Snapshot]) -> dict[str, int]:
        """Delete all data that `snapshots`, the lake's tables, do not use. Return the version of each table."""
        return {snapshot.table: self.vacuum(snapshot) for snapshot in snapshots}

    def drop_tables(self, tables: Collection[str], kept_tables: Collection[str]) -> None:
        """Delete `tables`, and every other table that icuflow owns, except `kept_tables`."""


def build_foreign_table_error(table: str) -> IcuflowError:
    """Return the error for a user's table that has the name `table`, which the lake needs."""
    return IcuflowError(
        f"The lake's location already holds a table '{table}' that icuflow did not write. "
        "Give the lake its own directory or schema."
    )


def build_table_name(kind: str, name: str) -> str:
    """Return `kind`_`name`, with `name` reduced to the characters that every catalog accepts."""
    return f"{kind}_{re.sub(r'[^a-z0-9]', '_', name.lower())}"
