"""The data files of a lake at a path. Tasks write and read them; only their names reach the driver.

A file's name ends with the CRC-32 of its bytes, so a task needs no other file to verify it.
"""

import heapq
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from uuid import uuid4

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from isal.isal_zlib import crc32

from icuflow.errors import LakeUnavailableError
from icuflow.execution.shared_storage import require_shared_path
from icuflow.lake.damage import build_damage_error, translate_decoding_errors
from icuflow.lake.store import PARTITION_FIELD, Partition
from icuflow.storage.paths import ObjectPath, StoragePath, map_requests

MAX_TASK_BYTES = 256 << 20
"""The target maximum input of one task. Below it there is one task for each slot, since a task takes time to start."""

_CHECKSUM_SUFFIX = re.compile(r"-crc([0-9a-f]{8})\.parquet$")


@dataclass(frozen=True)
class DataFile:
    """A written Parquet file, as the Delta log describes it."""

    name: str
    row_count: int
    byte_count: int
    modified_ms: int
    partition_index: int | None = None


@dataclass(frozen=True, eq=False)
class StoredFile:
    """A data file of a table's version, with all that a task needs to read it."""

    directory: StoragePath
    name: str
    """Its path within the table's `directory`."""
    byte_count: int
    partition_index: int | None = None
    deleted_rows: np.ndarray | None = None
    """The indices of the rows that a deletion vector hides."""

    @property
    def path(self) -> StoragePath:
        return self.directory / self.name

    @property
    def is_self_contained(self) -> bool:
        """Whether the rows need nothing from the log. Other writers keep a partition's index only there."""
        return self.deleted_rows is None and (self.partition_index is None or "/" not in self.name)


def write_file(directory: StoragePath, prefix: str, rows: pa.Table | Partition) -> DataFile:
    """Write `rows` to a new file in `directory`, whose name starts with `prefix`. Raises OSError."""
    table, index = (rows.to_table(), rows.partition_index) if isinstance(rows, Partition) else (rows, None)
    buffer = BytesIO()
    if isinstance(rows, Partition) and not any(pa.types.is_nested(dtype) for dtype in table.schema.types):
        # Polars writes wide tables of floats a third faster. Arrow's dictionaries halve the size of timelines.
        pl.DataFrame(table).write_parquet(buffer, compression="snappy", statistics=False)
    else:
        pq.write_table(table, buffer, compression="snappy", write_statistics=False, store_schema=False)
    content = buffer.getvalue()
    path = directory / f"{prefix}-{uuid4().hex[:12]}-crc{crc32(content):08x}.parquet"
    path.write_bytes(content)
    return DataFile(path.name, table.num_rows, len(content), time.time_ns() // 1_000_000, index)


def read_file(file: StoredFile, schema: pa.Schema) -> pa.Table:
    """Return the columns of `schema` from `file`. Raises DamagedLakeError if it is missing or corrupt."""
    with translate_decoding_errors(file.directory, f"data file {file.name}"):
        content = _read_verified_bytes(file)
        # Polars decodes lists twice as fast as Arrow.
        if (
            file.partition_index is None
            or PARTITION_FIELD.name not in schema.names
            or _CHECKSUM_SUFFIX.search(file.name)
        ):
            rows = pl.read_parquet(content, columns=schema.names)
        else:
            index = pl.lit(file.partition_index, pl.Int32).alias(PARTITION_FIELD.name)
            rows = pl.scan_parquet(content).with_columns(index).select(schema.names).collect()
        if file.deleted_rows is not None:
            rows = rows.filter(~np.isin(np.arange(len(rows)), file.deleted_rows))
        table = rows.to_arrow()
        if not _CHECKSUM_SUFFIX.search(file.name):  # Spark may have written it, with INT96 times of no stated unit
            stored = pq.ParquetFile(pa.BufferReader(content), coerce_int96_timestamp_unit="us").schema_arrow
            table = table.cast(
                pa.schema([stored.field(field.name) if field.name in stored.names else field for field in schema])
            )
        return table.cast(schema)


def _read_verified_bytes(file: StoredFile) -> bytes:
    """Read `file` and verify the checksum in its name. Files of icuflow 0.1.0 and of other writers have none."""
    content, checksum = file.path.read_bytes(), _CHECKSUM_SUFFIX.search(file.name)
    if checksum and int(checksum[1], 16) != crc32(content):
        cause = f"data file {file.name} does not match its checksum"
        raise build_damage_error(file.directory.parent, file.directory.name, cause)
    return content


@dataclass(frozen=True)
class PartitionWriter:
    """Writes the partitions of one job to `directory`, as files whose names start with `prefix`."""

    directory: StoragePath
    prefix: str

    @property
    def marker(self) -> StoragePath:
        """The file that exists while the driver waits for this write."""
        return self.directory / f".writing-{self.prefix}"

    def delete_files(self) -> None:
        """Delete the data files of this write."""
        delete_files(self.directory.glob(f"{self.prefix}-*"), self.directory)

    def write_partitions[Result](self, outputs: Iterable[Partition | Result]) -> Iterator[DataFile | Result]:
        """Write each partition among `outputs` and yield its file. Other outputs pass through."""
        self._require_marker()
        for output in outputs:
            if not isinstance(output, Partition):
                yield output
            elif output.rows.num_rows:
                self._require_marker()
                yield write_file(self.directory, self.prefix, output)

    def _require_marker(self) -> None:
        require_shared_path(self.marker)
        if isinstance(self.marker, ObjectPath) and not self.marker.exists():
            self.marker.require_bucket()
            raise LakeUnavailableError(f"Another job changed {self.directory.parent} while this one ran. Run it again.")


def delete_files(paths: Iterable[StoragePath], directory: StoragePath) -> None:
    """Delete the files at `paths`, which are in `directory`, if they exist."""
    list(map_requests(lambda path: path.unlink(missing_ok=True), paths, directory))


def read_tables(schema: pa.Schema, files: Iterable[StoredFile]) -> Iterator[pa.Table]:
    """In a task, yield the columns of `schema` from each of `files`. Raises DamagedLakeError."""
    for file in files:
        require_shared_path(file.directory)
        yield read_file(file, schema)


def verify_files(files: Iterable[StoredFile]) -> None:
    """Raise DamagedLakeError unless each of `files` matches its checksum or, if it has none, can be decoded."""
    for file in files:
        require_shared_path(file.directory)
        with translate_decoding_errors(file.directory, f"data file {file.name}"):
            content = _read_verified_bytes(file)
            if not _CHECKSUM_SUFFIX.search(file.name):
                pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).scan_contents()


def group_files_by_size(files: Sequence[StoredFile], slot_count: int) -> list[list[StoredFile]]:
    """Split `files` into groups of nearly equal size. Their number is a multiple of `slot_count`, files permitting."""
    round_count = 1 + sum(file.byte_count for file in files) // (slot_count * MAX_TASK_BYTES)
    groups: list[list[StoredFile]] = [[] for _ in range(max(1, min(len(files), slot_count * round_count)))]
    group_sizes = [(0, index) for index in range(len(groups))]
    for file in sorted(files, key=lambda file: -file.byte_count):
        group_size, index = group_sizes[0]
        groups[index].append(file)
        heapq.heapreplace(group_sizes, (group_size + file.byte_count, index))
    return groups
