"""A lake on object storage, which has no file locks and no rename.

A writer that pauses may lose its lease at any moment, so these rules keep it from damaging its successor's work:

- A commit is a conditional put on a version that was loaded before the lease was last verified.
- A successor first commits an empty version of the manifest, which makes such a put fail.
- A rollback adds commits. Only data files that were listed before the lease was verified are deleted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from icuflow.errors import DamagedLakeError
from icuflow.lake.delta_log import LOG_DIRECTORY, CommitConflictError, TableState, commit_restore, has_commits
from icuflow.lake.lease import Lease
from icuflow.lake.path_reader import OWNER_MARKER
from icuflow.lake.path_store import MAX_COMMIT_ATTEMPTS, PathStore
from icuflow.lake.store import MANIFEST, Snapshot
from icuflow.storage.paths import ObjectPath, StoragePath, get_relative_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class ObjectStore(PathStore):
    """The store of the lake at the prefix `root`."""

    root: ObjectPath

    def __init__(self, root: ObjectPath, get_session: Callable[[], SparkSession]) -> None:
        super().__init__(root, get_session)
        self._lease: Lease | None = None
        self._states: dict[str, TableState] = {}
        """The version of each table that was last loaded."""

    def is_written_by_spark(self) -> bool:
        """Return whether `root` holds a lake of the Spark store."""
        directory = self.root / MANIFEST
        return not (directory / OWNER_MARKER).exists() and has_commits(directory)

    def read_manifest(self) -> tuple[int, pa.Table] | None:
        if (stored := super().read_manifest()) is None:
            self.root.require_bucket()
        return stored

    def _load_state(self, table: str, version: int | None = None, checksum: str | None = None) -> TableState:
        state = self._states.get(table)
        if not state or state.version != version or checksum not in (None, state.compute_checksum()):
            state = self._states[table] = super()._load_state(table, version, checksum)
        return state

    def _get_file_sizes(self, state: TableState, names: list[str]) -> dict[str, int]:
        """List each directory that holds one of `names`, in place of a request for each file."""
        directories = {(state.directory / name).parent for name in names}
        paths = state.directory.glob("*") if directories <= {state.directory} else state.directory.rglob("*")
        return {str(get_relative_path(path, state.directory)): path.stat().st_size for path in paths}

    @contextmanager
    def _lock_and_undo_on_failure(self) -> Iterator[None]:
        self._lease, self._undo_steps, is_settled = Lease.acquire(self.root), [], False
        try:
            if self._lease.follows_expiry:
                self._fence_previous_writer()
            try:
                yield
            except BaseException:
                is_settled = self._run_undo_steps()
                raise
            is_settled = True
        finally:
            self._lease.close(release=is_settled)  # otherwise a put may be in flight, which the next writer fences

    def _verify_lock(self) -> None:
        assert self._lease, "the caller must hold the write lock"
        self._lease.verify()

    def _revert_table(self, table: str, state: TableState | None, content_version: int | None = None) -> None:
        """Commit `state` again, even if it is the latest, so that a put whose outcome is unknown cannot follow."""
        if state is None:
            self._delete_directory(self.root / table / LOG_DIRECTORY)
            return
        if content_version is None and (content_version := state.get_content_version()) is None:
            content_version = state.version
        latest = self._load_state(table)
        self._verify_lock()
        commit_restore(latest, state.version, content_version)

    def _reset_table(self, snapshot: Snapshot) -> TableState:
        state, latest = self._resolve_state(replace(snapshot, partitions=None)), self._load_state(snapshot.table)
        if latest.version == state.version:
            return latest
        self._revert_table(snapshot.table, state, snapshot.version)
        return self._load_state(snapshot.table)

    def _discard_damaged_log(self, directory: StoragePath) -> None:
        log = directory / LOG_DIRECTORY
        contents = {path: path.read_bytes() for path in log.rglob("*") if path.is_file()}

        def restore_log() -> None:
            self._delete_directory(log)
            for path, content in contents.items():
                path.write_bytes(content)

        self._undo_steps.append(restore_log)
        self._delete_directory(log)

    def _delete_directory(self, directory: StoragePath) -> None:
        self._states.clear()
        super()._delete_directory(directory)

    def _fence_previous_writer(self) -> None:
        """Commit an empty version of the manifest. After that, the previous holder's commit can no longer succeed."""
        for attempt_number in range(1, MAX_COMMIT_ATTEMPTS + 1):
            try:
                with suppress(DamagedLakeError):  # also where there is no manifest, and so nothing to vacuum
                    latest = self._load_state(MANIFEST)
                    self._verify_lock()
                    commit_restore(latest, latest.version, latest.version + 1)
                return
            except CommitConflictError:
                if attempt_number == MAX_COMMIT_ATTEMPTS:
                    raise
