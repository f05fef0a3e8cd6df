"""Writes the output of jobs as a directory of Parquet files, which readers see either complete or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.errors import IcuflowError
from icuflow.execution.executor import Executor, Job
from icuflow.storage.paths import ObjectPath, StoragePath, remove_tree

_FILE_BYTES = 64 << 20
"""The size in memory of the rows of one file."""
_INCOMPLETE_MARKER = "INCOMPLETE.parquet"
"""Object storage has no rename. This object is not valid Parquet, so reading the directory fails while it exists."""


def require_empty_directory(directory: StoragePath) -> None:
    """Raise IcuflowError unless `directory` is absent, is empty, or holds an interrupted output."""
    with _translate_errors(directory):
        if isinstance(directory, ObjectPath):
            directory.require_bucket()
            if (directory / _INCOMPLETE_MARKER).exists():
                return
        if directory.exists() and (directory.is_file() or any(directory.iterdir())):
            raise IcuflowError(f"output_directory: {directory} is not an empty directory. Delete it, or name another.")


@contextmanager
def open_parquet_output(directory: StoragePath) -> Iterator[StoragePath]:
    """Yield the directory to write to, and publish its files as `directory` unless the block raises an error."""
    require_empty_directory(directory)
    with _translate_errors(directory):
        if isinstance(directory, ObjectPath):
            (directory / _INCOMPLETE_MARKER).write_bytes(b"This export is running or was interrupted.")
            try:
                yield directory
            except BaseException:
                with suppress(IcuflowError):  # the marker is deleted last
                    _delete_other_files(directory, set())
                    (directory / _INCOMPLETE_MARKER).unlink()
                raise
            (directory / _INCOMPLETE_MARKER).unlink()
            return
        directory = directory.resolve()
        directory.parent.mkdir(parents=True, exist_ok=True)
        staging_directory = directory.with_name(f".{directory.name[:100]}.incomplete-{uuid4().hex[:8]}")
        staging_directory.mkdir()
        try:
            yield staging_directory
            staging_directory.replace(directory)
        finally:
            remove_tree(staging_directory)


def write_tables(jobs: Sequence[Job[pa.Table]], executor: Executor, directory: StoragePath) -> None:
    """Write the tables of `jobs`, which have one schema, to `directory` of `open_parquet_output`.

    Tasks write the files if they can reach `directory`. Otherwise the driver does, with one task's files in memory.
    """
    is_shared, names = _is_shared(executor, directory), set[str]()
    for job in jobs:
        contents = job.map_tasks(_encode_files)
        if is_shared:
            names.update(contents.flat_map(lambda content: [_write_file(directory, content)]).collect())
        else:
            names.update(map(partial(_write_file, directory), contents.iter_values()))
    _delete_other_files(directory, names)  # those of failed task attempts, or of an interrupted export


def _is_shared(executor: Executor, directory: StoragePath) -> bool:
    try:
        executor.check_shared_paths([directory])  # its random name cannot exist on another node's own disk
    except IcuflowError:
        return False
    return True


def _encode_files(tables: Iterator[pa.Table]) -> Iterator[bytes]:
    buffered_tables: list[pa.Table] = []
    byte_count = 0
    for table in tables:
        buffered_tables.append(table)
        if (byte_count := byte_count + table.nbytes) >= _FILE_BYTES:
            yield _encode_file(buffered_tables)
            buffered_tables, byte_count = [], 0
    if buffered_tables:
        yield _encode_file(buffered_tables)


def _encode_file(tables: Sequence[pa.Table]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.concat_tables(tables), sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def _write_file(directory: StoragePath, content: bytes) -> str:
    name = f"part-{uuid4().hex}.parquet"
    with _translate_errors(directory):
        (directory / name).write_bytes(content)
    return name


def _delete_other_files(directory: StoragePath, kept_names: set[str]) -> None:
    paths: list[StoragePath] = [*directory.iterdir()]
    for path in paths:
        if path.name not in kept_names and path.name.startswith("part-"):
            path.unlink()


@contextmanager
def _translate_errors(directory: StoragePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IcuflowError(f"output_directory: cannot write to {directory}: {error.strerror or error}.") from None
