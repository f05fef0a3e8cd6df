"""A lake: the Delta tables of one set of records, at the versions that its manifest names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlparse
from urllib.request import url2pathname

import pyarrow as pa

from icuflow.arguments import validate_arguments
from icuflow.errors import (
    DamagedLakeError,
    DiskFullError,
    IcuflowError,
    LakeUnavailableError,
    StorageError,
    format_unknown_name,
)
from icuflow.execution.executor import Executor, Job
from icuflow.execution.policy import select_executor
from icuflow.execution.session import count_local_cores, get_active_session, get_spark_session, is_databricks
from icuflow.execution.shared_storage import to_hadoop_path
from icuflow.lake.damage import build_damage_error, get_rebuild_command
from icuflow.lake.manifest import Manifest
from icuflow.lake.object_store import ObjectStore
from icuflow.lake.path_store import PathStore
from icuflow.lake.spark_store import SparkStore
from icuflow.lake.store import MANIFEST, Partition, Snapshot, Store
from icuflow.lake.transaction import Transaction
from icuflow.progress import print_warning
from icuflow.storage.failures import reject_credentials
from icuflow.storage.paths import ObjectPath, is_object_uri, resolve_path

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class Lake:
    """The lake at `location`: a path, a URI or `catalog:CATALOG.SCHEMA`. Spark starts only when it is needed."""

    def __init__(self, location: str | PathLike[str]) -> None:
        self.location = _normalize_location(fspath(location))
        self._cached: tuple[int, Manifest] | None = None
        """The manifest that was last read or written, with its version."""

    def __repr__(self) -> str:
        return f"Lake({self.location!r})"

    @property
    def spark(self) -> SparkSession:
        """The active Spark session, or a new one, which has Delta unless the lake is at a path or on object storage."""
        return get_spark_session(delta=not (Path(self.location).is_absolute() or is_object_uri(self.location)))

    @cached_property
    def store(self) -> Store:
        """The store that reads and commits this lake's tables."""
        if self.location.startswith("catalog:"):
            return SparkStore(tuple(self.location.removeprefix("catalog:").split(".")), self.spark)
        if is_object_uri(self.location) and not is_databricks():
            return self._open_object_store()
        if Path(self.location).is_absolute():
            if not is_databricks():
                return PathStore(Path(self.location), lambda: self.spark)
            if not self.location.startswith(("/Volumes/", "/mnt/")):
                raise IcuflowError(
                    f"lake: on Databricks, Spark would put the path {self.location} in DBFS, not in the driver's file "
                    "system. Use catalog:CATALOG.SCHEMA, a path under /Volumes, or for a lake that is already in DBFS, "
                    f"dbfs:{self.location}."
                )
        return SparkStore(self.location, self.spark)

    @property
    def manifest(self) -> Manifest:
        """The cached manifest; `refresh` reads later commits. Raises IcuflowError if the lake does not exist."""
        manifest = self._cached[1] if self._cached else self.refresh()
        if manifest is None:
            raise IcuflowError(f"There is no lake at {self.location}. Make one with `icuflow ingest`.")
        return manifest

    def refresh(self) -> Manifest | None:
        """Read and return the latest manifest, or None if nothing was ever ingested."""
        self._cached = None
        with self._translate_read_errors():
            self._cached = self._read_manifest()
        if self._cached and self.store.root and any(entry.blobs for entry in self._cached[1].tables.values()):
            # The Spark store wrote this directory, as it does on Databricks.
            self.store = SparkStore(to_hadoop_path(Path(self.location)), get_spark_session(delta=True))
            return self.refresh()
        return self._cached[1] if self._cached else None

    @validate_arguments
    def stays(self) -> DataFrame:
        """Return one row for each stay: stay_id, patient_id, site, age, sex, its times, outcome and attributes."""
        self.refresh()
        return self.frame("stays")

    @validate_arguments
    def events(self) -> DataFrame:
        """Return one row for each cleaned event: stay_id, concept, hour, value, known_hour and revised_hour."""
        from icuflow.lake.events import EVENT_COLUMNS, explode_events

        self.refresh()
        return explode_events(self.frame("timelines", EVENT_COLUMNS))

    @validate_arguments
    def read(
        self, table: str, columns: Sequence[str] | None = None, partitions: frozenset[int] | None = None
    ) -> pa.Table:
        """Return `columns` of `partitions` of `table`, by default all, in the driver's memory.

        Raises:
            IcuflowError: If there is no such table, or as DamagedLakeError if one of its files is missing or corrupt.
        """
        with self._translate_read_errors(), self._translate_column_errors(table, columns):
            return self.store.read(self.get_snapshot(table, partitions), columns)

    @validate_arguments
    def frame(self, table: str, columns: Sequence[str] | None = None, verify: bool = True) -> DataFrame:
        """Return `columns` of `table`, by default all, as a Spark DataFrame. Raises DamagedLakeError.

        Spark reads lazily, so the table's files are verified first. `verify=False` is for a job that just did so.
        """
        with self._translate_read_errors(), self._translate_column_errors(table, columns):
            if verify:
                self._verify_table(table)
            return self.store.read_frame(self.get_snapshot(table), columns)

    @contextmanager
    def scan_table(
        self, table: str, columns: Sequence[str], partitions: frozenset[int] | None = None
    ) -> Iterator[Job[Partition]]:
        """Yield a job that reads `columns` of the partitioned `table`. In the block, it raises DamagedLakeError."""
        with self.translate_scan_errors(table):
            snapshot = self.get_snapshot(table, partitions)
            yield self.store.scan(snapshot, columns, self._select_table_executor(snapshot))

    @contextmanager
    def translate_scan_errors(self, table: str) -> Iterator[None]:
        """Raise DamagedLakeError or LakeUnavailableError where a job in the block fails to read `table`."""
        with self._translate_read_errors(), self.store.translate_damage(table):
            yield

    def repair_published_tables(self) -> None:
        """Update the copies for SQL, in case the last writer was killed after its commit, unless another followed."""
        if self.manifest.last_written and self._is_manifest_current():
            self._publish_tables()

    def is_table_damaged(self, table: str) -> bool:
        """Read every file of `table`, and return whether one is missing or corrupt."""
        try:
            with self._translate_read_errors():
                self._verify_table(table)
        except DamagedLakeError:
            return True
        return False

    @contextmanager
    def open_transaction(
        self, unchanged: str | None = None, vacuuming: bool = False, replacing: bool = False
    ) -> Iterator[Transaction]:
        """Yield a transaction that commits when the block ends. If the block fails, readers see none of its writes.

        Args:
            unchanged: A table that no other job may have written since the cached manifest was read.
            vacuuming: Open the transaction even if the manifest says that a vacuum is running.
            replacing: The block keeps no table, so it may start from a damaged manifest.

        Raises:
            LakeUnavailableError: If another job is writing to the lake, or has changed it meanwhile.
        """
        planned_entry = self.manifest.tables[unchanged] if unchanged else None
        with self.store.acquire_write_lock():
            try:
                base, is_recovering = self.refresh(), False
            except DamagedLakeError:
                if not replacing:
                    raise
                base, is_recovering = None, True
            if replacing:
                self.store.prepare_replacement()
            transaction = Transaction(self.store, base, self._select_table_executor)
            if base is None:
                transaction.register_table("stays")  # fails early: a name conflict is most likely with a source table
            elif base.vacuuming and not vacuuming:
                raise LakeUnavailableError(
                    f"{self.location} is being vacuumed. Wait, or if that job has failed, run `icuflow vacuum`."
                )
            base_version = self._cached[0] if self._cached else None
            if unchanged and self.manifest.tables.get(unchanged) != planned_entry:
                raise self._build_conflict_error()
            if base and not replacing:
                self._publish_tables()  # the last writer may have been killed after its commit
            yield transaction
            if manifest := transaction.build_commit():
                if (version := self.store.commit_manifest(manifest.to_table(), base_version, is_recovering)) is None:
                    raise self._build_conflict_error()
                self._cached = (version, manifest)
                self._publish_tables()

    @contextmanager
    def open_vacuum_transaction(self) -> Iterator[None]:
        """Delete all that the manifest does not name, and damaged derived tables. No other job writes meanwhile."""
        if not self.store.has_write_lock:  # this commit makes running writers fail, and rejects new ones
            with self.open_transaction(vacuuming=True) as transaction:
                self._migrate_tables(transaction)
                # It commits even if the flag is set, so that a vacuum that is still running cannot clear it.
                changes = {"vacuuming": True, "revision": self.manifest.revision + 1}
                transaction.update_manifest(self.manifest.model_copy(update=changes))
        with ExitStack() as stack, self.open_transaction(vacuuming=True) as transaction:
            for table in filter(get_rebuild_command, self.manifest.tables):
                if self.is_table_damaged(table):
                    print_warning(f"table '{table}' is damaged, and is deleted.")
                    transaction.drop_table(table)
            transaction.vacuum()
            transaction.update_manifest(self.manifest.model_copy(update={"vacuuming": False}))
            yield
            if self.store.has_write_lock and self._cached:  # only then can no other job be committing a manifest
                self.store.vacuum(Snapshot(MANIFEST, self._cached[0]))
                # The new manifest only lacks the names of deleted tables, so a disk that is still full is not an error.
                stack.enter_context(suppress(DiskFullError))

    def _publish_tables(self) -> None:
        """Update the copies for SQL of the tables that the last commit wrote. icuflow itself never reads them."""
        try:
            self.store.publish_tables(list(map(self.get_snapshot, self.manifest.last_written)))
        except LakeUnavailableError as error:
            print_warning(f"the tables for SQL are out of date until the next write or vacuum. {error}")

    def _is_manifest_current(self) -> bool:
        stored = self.store.read_manifest()
        return bool(stored and self._cached and stored[0] == self._cached[0])

    def _open_object_store(self) -> Store:
        """Return the direct store, unless `delta-spark` wrote the lake."""
        root = resolve_path(self.location)
        assert isinstance(root, ObjectPath)
        store = ObjectStore(root, lambda: self.spark)
        try:
            return SparkStore(self.location, get_spark_session(delta=True)) if store.is_written_by_spark() else store
        except StorageError:
            if get_active_session() or not count_local_cores():  # Hadoop may have credentials that Python lacks
                with suppress(Exception):
                    spark_store = SparkStore(self.location, self.spark)
                    if spark_store.get_version(MANIFEST) is not None and not spark_store.is_foreign(MANIFEST):
                        return spark_store
            raise

    def _migrate_tables(self, transaction: Transaction) -> None:
        for table in self.manifest.tables:
            try:
                transaction.migrate_table(table)
            except DamagedLakeError:
                if not get_rebuild_command(table):  # the vacuum deletes the others
                    raise

    def _read_manifest(self) -> tuple[int, Manifest] | None:
        if (stored := self.store.read_manifest()) is None:
            return None
        try:
            return stored[0], Manifest.from_table(stored[1])
        except (ValueError, TypeError):
            raise build_damage_error(self.location, MANIFEST, "its content is invalid") from None

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        """Report an OSError, or files that another job replaced and vacuumed, as LakeUnavailableError, not damage."""
        try:
            yield
        except DamagedLakeError:
            if self._cached and not self._is_manifest_current():
                raise self._build_conflict_error() from None
            raise
        except OSError as error:
            raise LakeUnavailableError(f"Cannot read the lake at {self.location}: {error.strerror or error}.") from None

    @contextmanager
    def _translate_column_errors(self, table: str, columns: Sequence[str] | None) -> Iterator[None]:
        """Raise IcuflowError in place of a store's KeyError, if one of `columns` is not in `table`."""
        try:
            yield
        except KeyError:
            partitions = frozenset[int]() if self.manifest.tables[table].in_parts else None
            names = self.store.read(self.get_snapshot(table, partitions)).column_names
            if unknown_names := [name for name in columns or () if name not in names]:
                raise IcuflowError(f"{table}: {format_unknown_name('column', unknown_names[0], names)}") from None
            raise

    def _build_conflict_error(self) -> LakeUnavailableError:
        return LakeUnavailableError(f"Another job changed {self.location} while this one ran. Run it again.")

    def select_executor(self, value_count: int | None) -> Executor:
        """Return the executor for a job on this lake that reads about `value_count` event rows or feature cells."""
        return select_executor(value_count if self.store.root else None, lambda: self.spark)

    def _select_table_executor(self, snapshot: Snapshot) -> Executor:
        return self.select_executor(self.store.estimate_value_count(snapshot))

    def _verify_table(self, table: str) -> None:
        snapshot = self.get_snapshot(table)
        self.store.verify_files(snapshot, self._select_table_executor(snapshot))

    def get_snapshot(self, table: str, partitions: frozenset[int] | None = None) -> Snapshot:
        """Return the committed version of `table`, or of its `partitions`. Raises IcuflowError if there is none."""
        if table not in self.manifest.tables:
            names = ", ".join(sorted(self.manifest.tables))
            raise IcuflowError(f"The lake at {self.location} has no table '{table}'. Valid values: {names}.")
        return self.manifest.tables[table].get_snapshot(table, partitions)


@contextmanager
def reserve_lakes(lakes: Iterable[Lake]) -> Iterator[None]:
    """Lock `lakes` for a job that writes to them all. If the block fails, every lake at a path is as it was.

    Raises LakeUnavailableError if another job is writing to one of them.
    """
    with ExitStack() as stack:
        for lake in lakes:
            stack.callback(setattr, lake, "_cached", None)  # the cached manifest may be rolled back
            stack.enter_context(lake.store.hold_write_lock())
        yield


def open_lake(lake: Lake | str | PathLike[str]) -> Lake:
    """Return `lake`, or the lake at that location, with its latest manifest. Raises IcuflowError if there is none."""
    lake = lake if isinstance(lake, Lake) else Lake(lake)
    lake.refresh()
    _ = lake.manifest  # raises if there is none
    return lake


def _normalize_location(location: str) -> str:
    if location.startswith("catalog:"):
        if not re.fullmatch(r"catalog:[\w-]+(\.[\w-]+)?", location):
            raise IcuflowError(f"'{location}' names no schema. Write catalog:CATALOG.SCHEMA, or catalog:SCHEMA.")
        return location
    reject_credentials(location)
    if is_object_uri(location):
        return str(resolve_path(location))
    if location.startswith("file:"):
        return url2pathname(urlparse(location).path)
    return location.rstrip("/") if re.match(r"\w\w+:/", location) else str(Path(location).expanduser().absolute())
