"""The Delta log of a table at a path: loading a version, committing by conditional put, and deleting commits."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import (
    AddAction,
    CommitProperties,
    PostCommitHookProperties,
    Transaction,
    create_table_with_add_actions,
)

from icuflow.errors import LakeUnavailableError
from icuflow.lake.damage import build_damage_error, translate_decoding_errors, verify_log_checksum
from icuflow.lake.parquet import DataFile, StoredFile
from icuflow.lake.store import PARTITION_FIELD
from icuflow.settings import compute_fingerprint
from icuflow.storage.delta import get_delta_location, open_delta_table
from icuflow.storage.paths import ObjectPath, StoragePath

LOG_DIRECTORY = "_delta_log"
APPLICATION_ID = "icuflow"
"""Each commit has a `txn` action with this id, which names the version whose rows it holds. Checkpoints keep it."""

_LOG_FILE = re.compile(r"\.?(\d{20})\.")
_CONFLICT = re.compile(r"Failed to commit transaction: \d|already exists")
_KEEP_LOGS = PostCommitHookProperties(cleanup_expired_logs=False)
"""The manifest still names the previous version, however old its commit is."""


class CommitConflictError(LakeUnavailableError):
    """Another writer created the commit's version first."""


@dataclass(frozen=True)
class TableState:
    """One version of a table, as its log describes it."""

    directory: StoragePath
    delta_table: DeltaTable
    version: int
    schema: pa.Schema
    partition_columns: list[str]
    files: dict[str, tuple[int | None, int]]
    """The partition index and the size in bytes of each data file, by name."""
    deleted_rows: dict[str, np.ndarray]
    """The indices of the rows that a deletion vector hides, by file name."""
    files_with_statistics: frozenset[str]
    """The files whose minima and maxima are in the log. icuflow writes none, since they include patients' ids."""

    def compute_checksum(self) -> str:
        """Hash everything in the log that determines the rows. Each data file's name holds its own checksum."""
        schema = json.loads(self.delta_table.schema().to_json())["fields"]
        content = json.dumps([schema, self.partition_columns, self.files], sort_keys=True)
        return f"deltalake.{compute_fingerprint(content)}"

    def get_content_version(self) -> int | None:
        """Return the version whose rows icuflow last committed, or None if its commits do not record that."""
        with translate_decoding_errors(self.directory, "its Delta log"):
            return self.delta_table.transaction_version(APPLICATION_ID)

    def list_files(self, partitions: Collection[int | None] | None = None) -> list[StoredFile]:
        """Return the data files of `partitions`, by default all, sorted by name."""
        return [
            StoredFile(self.directory, name, byte_count, index, self.deleted_rows.get(name))
            for name, (index, byte_count) in sorted(self.files.items())
            if partitions is None or index in partitions
        ]


def has_commits(directory: StoragePath) -> bool:
    """Return whether the table in `directory` has any log file."""
    return bool(list_log_files(directory))


def load_state(directory: StoragePath, version: int | None = None, checksum: str | None = None) -> TableState:
    """Return `version` of the table in `directory`, by default the latest.

    Raises DamagedLakeError if the log cannot be read, or if that version does not match `checksum`.
    """
    with translate_decoding_errors(directory, "its Delta log"):
        table = open_delta_table(directory, version)
        actions = pa.table(table.get_add_actions(flatten=True))
        minima = [
            name for name in actions.schema.names if name.startswith("min.") and actions[name].null_count < len(actions)
        ]
        names = [name for name in ("path", "partition.part", "size_bytes") if name in actions.schema.names]
        rows = actions.select(names + minima).to_pylist()
        files = {row["path"]: (row.get("partition.part"), row["size_bytes"]) for row in rows}
        state = TableState(
            directory,
            table,
            table.version(),
            pa.schema(table.schema().to_arrow()),
            table.metadata().partition_columns,
            files,
            _read_deleted_rows(table, files),
            frozenset(row["path"] for row in rows if any(row[name] is not None for name in minima)),
        )
    if version not in (None, state.version):
        raise build_damage_error(directory.parent, directory.name, f"its Delta log lacks version {version}")
    verify_log_checksum(directory.parent, directory.name, checksum, state.compute_checksum())
    return state


def commit_files(
    directory: StoragePath,
    base: TableState | None,
    schema: pa.Schema,
    partition_columns: list[str],
    files: Sequence[DataFile],
    partitions: frozenset[int] | None = None,
    content_version: int | None = None,
) -> int:
    """Commit `files` in place of `partitions` of `base`, or of all its rows, and return the new version.

    `base` is the latest version, or None for a new log. `content_version` is an earlier version with the same rows.

    Raises:
        CommitConflictError: If `base` is no longer the latest version.
        DamagedLakeError: If the log rejects the commit.
    """
    actions, delta_schema = [_build_add_action(file) for file in files], Schema.from_arrow(schema)
    filters = None if partitions is None else [(PARTITION_FIELD.name, "in", list(map(str, partitions)))]
    version = base.version + 1 if base else 0
    with _open_commit(directory, version if content_version is None else content_version) as options:
        if base and base.partition_columns == partition_columns:
            table, columns = base.delta_table, partition_columns or None
            table.create_write_transaction([*actions], "overwrite", delta_schema, columns, filters, **options)
        else:
            uri, storage_options = get_delta_location(directory)
            options |= {"storage_options": storage_options, "configuration": _build_table_properties(directory)}
            mode: Literal["overwrite", "error"] = "overwrite" if base else "error"
            create_table_with_add_actions(uri, delta_schema, actions, mode, partition_columns or None, **options)
    return version


def commit_restore(latest: TableState, version: int, content_version: int) -> None:
    """Commit the files of `version`, which may be `latest` itself, as a new version. Raises as `commit_files` does."""
    table = latest.delta_table
    with _open_commit(latest.directory, content_version) as options:
        if version == latest.version:
            table.create_write_transaction([], "append", table.schema(), latest.partition_columns or None, **options)
        else:
            table.restore(version, ignore_missing_files=True, commit_properties=options["commit_properties"])


def delete_commits_after(directory: StoragePath, version: int) -> None:
    """Make `version` the latest, or with -1, empty the log. Unlike Delta's RESTORE, this needs no free space.

    The caller holds the lake's file lock, and no manifest has named the later versions.
    """
    for _, path in sorted((item for item in list_log_files(directory) if item[0] > version), reverse=True):
        if ".checkpoint." in path.name:
            path.with_name("_last_checkpoint").unlink(missing_ok=True)  # only a hint, which may name this checkpoint
        path.unlink()


def list_log_files(directory: StoragePath) -> list[tuple[int, StoragePath]]:
    """Return the commits, checkpoints and checksums of the table in `directory`, each with its version."""
    paths: Iterator[StoragePath] = (directory / LOG_DIRECTORY).glob("*")
    return [(int(match[1]), path) for path in paths if (match := _LOG_FILE.match(path.name))]


@contextmanager
def _open_commit(directory: StoragePath, content_version: int) -> Iterator[dict[str, Any]]:
    """Yield the options of a commit that is never retried on top of another writer's."""
    properties = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(APPLICATION_ID, content_version)])
    with translate_decoding_errors(directory, "its Delta log"):
        try:
            yield {"commit_properties": properties, "post_commithook_properties": _KEEP_LOGS}
        except DeltaError as error:
            if _CONFLICT.search(str(error)):
                raise CommitConflictError(
                    f"Another job changed {directory.parent} while this one ran. Run it again."
                ) from None
            raise


def _build_table_properties(directory: StoragePath) -> dict[str, str]:
    # With the first, another tool's OPTIMIZE puts no id in the log. Each commit after a checkpoint costs a request.
    properties = {"delta.dataSkippingNumIndexedCols": "0"}
    return properties | ({"delta.checkpointInterval": "10"} if isinstance(directory, ObjectPath) else {})


def _read_deleted_rows(table: DeltaTable, names: Collection[str]) -> dict[str, np.ndarray]:
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    vectors = pa.table(table.deletion_vectors())
    names_by_basename = {name.rpartition("/")[2]: name for name in names}
    return {
        names_by_basename[unquote(uri).rpartition("/")[2]]: np.flatnonzero(~np.asarray(is_kept.values))
        for uri, is_kept in zip(vectors["filepath"].to_pylist(), vectors["selection_vector"], strict=True)
    }


def _build_add_action(file: DataFile) -> AddAction:
    """Return the log action for `file`, without minima or maxima, which would keep patient ids in the log."""
    partition = {} if file.partition_index is None else {PARTITION_FIELD.name: str(file.partition_index)}
    statistics = json.dumps({"numRecords": file.row_count})
    return AddAction(file.name, file.byte_count, partition, file.modified_ms, True, statistics)
