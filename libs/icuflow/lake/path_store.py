"""A lake in a directory. Tasks write Parquet files, and the driver commits them with `deltalake`, without a JVM."""

from __future__ import annotations

import errno
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
from filelock import FileLock, Timeout

from icuflow.errors import DamagedLakeError, DiskFullError, LakeUnavailableError, find_disk_full_cause
from icuflow.execution.executor import Job
from icuflow.lake import parquet
from icuflow.lake.damage import build_damage_error, translate_decoding_errors
from icuflow.lake.delta_log import (
    LOG_DIRECTORY,
    CommitConflictError,
    TableState,
    commit_files,
    commit_restore,
    delete_commits_after,
    has_commits,
    list_log_files,
)
from icuflow.lake.lease import build_busy_error
from icuflow.lake.log_history import has_logged_values, truncate_log
from icuflow.lake.parquet import DataFile, PartitionWriter
from icuflow.lake.path_reader import COMMIT_MARKER, OWNER_MARKER, PathReader
from icuflow.lake.store import MANIFEST, PARTITION_FIELD, Partition, Snapshot, WriteResult, WriteTarget
from icuflow.storage.paths import StoragePath, get_relative_path, remove_tree

MAX_COMMIT_ATTEMPTS = 3

_DAMAGED_LOG = "_damaged_log"


class PathStore(PathReader):
    """The store of the lake in the directory `root`, whose writers a file lock excludes."""

    has_write_lock = True
    _holds_lock = False
    _undo_steps: list[Callable[[], object]]
    _locked_states: dict[str, tuple[set[tuple[int, StoragePath]], TableState]] | None = None
    """While the file lock is held, the version of each table that was last loaded, with its log's files then."""

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        """Lock the lake. If the block fails, undo its commits and delete its data files."""
        try:
            with nullcontext() if self._holds_lock else self._lock_and_undo_on_failure():
                yield
        except Timeout:
            raise build_busy_error(self.root) from None
        except OSError as error:
            message = f"Cannot write the lake at {self.root}: {error.strerror or error}. The lake is as it was."
            if find_disk_full_cause(error):
                raise DiskFullError(f"{message} Free some space, as `icuflow vacuum` does, and run again.") from None
            raise LakeUnavailableError(message) from None

    @contextmanager
    def hold_write_lock(self) -> Iterator[None]:
        with self.acquire_write_lock():
            self._holds_lock = True
            try:
                yield
            finally:
                self._holds_lock = False

    def write(self, table: str, rows: pa.Table) -> int:
        writer = self._create_writer(table)
        return self._commit(
            WriteTarget(table, rows.schema), [parquet.write_file(writer.directory, writer.prefix, rows)], []
        )

    def write_partitions[Result](self, target: WriteTarget, job: Job[Partition | Result]) -> WriteResult[Result]:
        writer = self._create_writer(target.table)
        self._undo_steps.append(partial(writer.marker.unlink, missing_ok=True))
        writer.marker.touch()
        outputs: list[DataFile | Result] = job.map_tasks(lambda values: writer.write_partitions(values)).collect()
        writer.marker.unlink(missing_ok=True)
        files = [output for output in outputs if isinstance(output, DataFile)]
        target = replace(target, schema=target.schema.append(PARTITION_FIELD))
        version = self._commit(target, files, [PARTITION_FIELD.name])
        return WriteResult(version, [output for output in outputs if not isinstance(output, DataFile)])

    def vacuum(self, snapshot: Snapshot) -> int:
        """Delete unused files. deltalake's vacuum selects by age, and misses those of a killed write.

        The result stays `snapshot.version`, which identifies the rows even after their files are rewritten.
        """
        state = self._reset_table(snapshot)
        directory = state.directory
        if snapshot.table != MANIFEST and (state.deleted_rows or has_logged_values(directory)):
            state = self._purge_table(state, snapshot.version)
        paths: list[StoragePath] = list(directory.rglob("*"))
        unused_paths = [path for path in paths if _is_unused(str(get_relative_path(path, directory)), state)]
        self._verify_lock()  # after the listing, so that no listed file can be a later writer's
        parquet.delete_files(unused_paths, directory)
        for path in paths:
            if path.name.startswith(_DAMAGED_LOG):
                remove_tree(path)
        if state.version == snapshot.version:
            with translate_decoding_errors(directory, "its Delta log"):
                state.delta_table.cleanup_metadata()
        return snapshot.version

    def drop_tables(self, tables: Collection[str], kept_tables: Collection[str]) -> None:
        other_names = {path.name for path in self.root.glob("*") if path.is_dir()} - {*tables, *kept_tables}
        owned_names = [name for name in other_names if any((self.root / name).glob(OWNER_MARKER))]
        for table in {*tables, *owned_names} - set(kept_tables):
            self._delete_directory(self.root / table)

    @contextmanager
    def _lock_and_undo_on_failure(self) -> Iterator[None]:
        assert isinstance(self.root, Path)
        is_new = not self.root.exists()
        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".lock", timeout=0):
            self._undo_steps = [partial(remove_tree, self.root)] if is_new else []
            self._locked_states = {}
            try:
                _require_hard_links(self.root / ".lock")
                yield
            except BaseException:
                self._locked_states = None
                self._run_undo_steps()
                raise
            self._locked_states = None

    def _load_state(self, table: str, version: int | None = None, checksum: str | None = None) -> TableState:
        """Reuse a version that was loaded under the file lock, since loading replays the table's whole log."""
        if (states := self._locked_states) is None:
            return super()._load_state(table, version, checksum)
        log_files = set(list_log_files(self.root / table))
        if log_files and table in states:
            cached_log_files, state = states[table]
            expected_version = max(item[0] for item in log_files) if version is None else version
            is_current = cached_log_files == log_files and state.version == expected_version
            if is_current and checksum in (None, state.compute_checksum()):
                return state
        state = super()._load_state(table, version, checksum)
        states[table] = log_files, state
        return state

    def _run_undo_steps(self) -> bool:
        """Return whether all steps ran. A failure stops them: a table must not be rolled back before the manifest."""
        with suppress(OSError, LakeUnavailableError):
            while self._undo_steps:
                self._undo_steps.pop()()
            return True
        return False

    def _verify_lock(self) -> None:
        """Raise LakeUnavailableError if the lock was lost, which a file lock never is."""

    def _revert_table(self, table: str, state: TableState | None) -> None:
        """Make the latest version of `table` hold the rows of `state`, or with None, empty its log."""
        delete_commits_after(self.root / table, state.version if state else -1)

    def _reset_table(self, snapshot: Snapshot) -> TableState:
        """Undo the commits that no manifest has named, such as a killed job's, and return the latest version."""
        state = self._resolve_state(replace(snapshot, partitions=None))
        self._revert_table(snapshot.table, state)
        return state

    def _discard_damaged_log(self, directory: StoragePath) -> None:
        """Rename a damaged log, so that a new one can start. A rollback restores it, and `vacuum` deletes it."""
        assert isinstance(directory, Path)
        log, backup = directory / LOG_DIRECTORY, directory / f"{_DAMAGED_LOG}-{uuid4().hex[:12]}"
        log.rename(backup)
        self._undo_steps += [partial(backup.rename, log), partial(remove_tree, log)]

    def _delete_directory(self, directory: StoragePath) -> None:
        self._verify_lock()
        remove_tree(directory)

    def _create_writer(self, table: str) -> PartitionWriter:
        """Return a writer whose files share a prefix, so that a rollback can delete them all."""
        writer = PartitionWriter(self.root / table, uuid4().hex[:12])
        if not (writer.directory / OWNER_MARKER).exists():
            if not writer.directory.exists():
                writer.directory.mkdir()
                self._undo_steps.append(partial(self._delete_directory, writer.directory))
            (writer.directory / OWNER_MARKER).touch()
        self._undo_steps.append(writer.delete_files)
        return writer

    def _commit(self, target: WriteTarget, files: Sequence[DataFile], partition_columns: list[str]) -> int:
        try:
            version = self._commit_version(target, files, partition_columns)
        except DamagedLakeError:
            if target.replacing:
                raise
            self._discard_damaged_log(self.root / target.table)
            version = self._commit_version(target, files, partition_columns)
        if target.table == MANIFEST:
            self._mark_commit(version)
        return version

    def _commit_version(
        self, target: WriteTarget, files: Sequence[DataFile], partition_columns: list[str], attempt_number: int = 1
    ) -> int:
        """Commit `files` on the latest version. Only a table other than the manifest is retried after a conflict."""
        table, directory, names = target.table, self.root / target.table, {file.name for file in files}
        if replaced := target.replacing:
            base: TableState | None = self._reset_table(replaced)
        else:
            base = self._load_state(table) if has_commits(directory) else None
        partitions = (replaced.partitions or frozenset()) if replaced else None
        self._verify_lock()
        self._undo_steps.append(partial(self._revert_table, table, base))
        if self._locked_states:
            self._locked_states.pop(table, None)  # the commit mutates `base.delta_table`
        try:
            version = commit_files(directory, base, target.schema, partition_columns, files, partitions)
        except CommitConflictError:
            latest = self._load_state(table)
            if names and names <= latest.files.keys():  # the client repeated a request that had succeeded
                return latest.version
            self._undo_steps.pop()
            if table == MANIFEST or attempt_number == MAX_COMMIT_ATTEMPTS:
                raise
            return self._commit_version(target, files, partition_columns, attempt_number + 1)
        if not replaced and self._load_state(table, version).files.keys() != names:
            raise build_damage_error(self.root, table, "its Delta log is corrupt")
        return version

    def _purge_table(self, state: TableState, content_version: int) -> TableState:
        """Rewrite the files that have hidden rows or logged statistics, and drop the commits that may hold ids."""
        directory, prefix = state.directory, uuid4().hex[:12]
        indices = {state.files[name][0] for name in {*state.deleted_rows, *state.files_with_statistics}}
        files = []
        for file in state.list_files(indices):
            rows = parquet.read_file(file, state.schema)
            if file.partition_index is not None:
                rows = Partition(file.partition_index, rows.drop_columns(PARTITION_FIELD.name))
            files.append(parquet.write_file(directory, prefix, rows))
        self._verify_lock()
        if files:
            partitions = frozenset(index for index in indices if index is not None) or None
            commit_files(directory, state, state.schema, state.partition_columns, files, partitions, content_version)
        else:
            commit_restore(state, state.version, content_version)
        truncate_log(directory)
        return self._load_state(directory.name, state.version + 1)

    def _mark_commit(self, version: int) -> None:
        marker = self.root / f"{COMMIT_MARKER}-{version}-{self.compute_checksum(Snapshot(MANIFEST, version))}"
        for old_marker in self._list_commit_markers():
            self._undo_steps.append(old_marker.touch)
            old_marker.unlink(missing_ok=True)
        self._undo_steps.append(partial(marker.unlink, missing_ok=True))
        marker.touch()


def _is_unused(name: str, state: TableState) -> bool:
    """Return whether `name`, a path in the directory of `state`, is a data or temporary file that it does not need."""
    if name.startswith((LOG_DIRECTORY, _DAMAGED_LOG)):
        return "#" in name  # deltalake's temporary files end in #N
    return name not in state.files and (name.endswith((".parquet", ".bin")) or name.startswith(".writing-"))


def _require_hard_links(lock_path: Path) -> None:
    """Raise LakeUnavailableError if the file system of `lock_path` has no hard links, which make commits atomic."""
    link = lock_path.with_suffix(".link")
    try:
        link.hardlink_to(lock_path)
    except OSError as error:
        if error.errno in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise LakeUnavailableError(
                f"The file system of {lock_path.parent} has no hard links, so commits there would not be atomic. If it "
                "is a mounted bucket, give its s3://, gs:// or az:// URI as the lake."
            ) from None
    link.unlink(missing_ok=True)
