"""Errors for a table whose files are missing or corrupt, with the remedy for each kind of table."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from icuflow.errors import DamagedLakeError, IcuflowError
from icuflow.storage.paths import StoragePath, translate_path_errors

_COMMAND_BY_PREFIX = {
    "features_": "features",
    "risks_": "score",
    "latest_risks_": "score --latest",
    "past_risks_": "score --as-of",
    "predictions_": "train",
}


def get_rebuild_command(table: str) -> str | None:
    """Return the command that computes a derived `table` again, or None if only an ingest can restore it."""
    return next((command for prefix, command in _COMMAND_BY_PREFIX.items() if table.startswith(prefix)), None)


def build_damage_error(location: str | StoragePath, table: str, cause: str) -> DamagedLakeError:
    """Return the error for `table` of the lake at `location`. `cause` must not quote the table's contents."""
    if command := get_rebuild_command(table):
        remedy = f"Run `icuflow {command}` again to recompute it, or `icuflow vacuum` to delete it."
    else:
        remedy = "Restore the lake from a backup, or ingest all its records again with `icuflow ingest --replace`."
    return DamagedLakeError(f"Table '{table}' of the lake at {location} is damaged: {cause}. {remedy}")


def verify_log_checksum(location: str | StoragePath, table: str, expected: str | None, actual: str) -> None:
    """Raise DamagedLakeError if two checksums of the form STORE.HASH come from the same store and differ."""
    if expected and expected != actual and expected.partition(".")[0] == actual.partition(".")[0]:
        raise build_damage_error(location, table, "its Delta log does not match its checksum")


@contextmanager
def translate_decoding_errors(table_directory: StoragePath, subject: str) -> Iterator[None]:
    """Raise DamagedLakeError where a library cannot find or decode `subject`, a file or the log of a table.

    A failure of the system, such as a full disk or a denied permission, is not damage: it is raised as OSError, or
    on object storage as StorageError.
    """
    try:
        with translate_path_errors(table_directory):
            yield
    except (IcuflowError, MemoryError):
        raise
    except BaseException as error:
        # A panic in a Rust extension is a BaseException, of a separate class in each extension.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        code = _get_error_code(error)
        if code not in (None, errno.ENOENT, errno.EINVAL):
            raise OSError(code, os.strerror(code)) from None
        cause = f"{subject} is {'missing' if isinstance(error, FileNotFoundError) and error.errno else 'corrupt'}"
        raise build_damage_error(table_directory.parent, table_directory.name, cause) from None


def _get_error_code(error: BaseException) -> int | None:
    """Return the errno of `error`, or None. deltalake reports it only in the text of its errors."""
    if isinstance(error, OSError) and error.errno:
        return error.errno
    match = re.search(r"\(os error (\d+)\)", str(error))
    return int(match[1]) if match else None
