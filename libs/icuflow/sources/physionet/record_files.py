"""Reads the record files of a PhysioNet challenge, one for each stay, from directories or archives as one table."""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from pathlib import PurePosixPath
from typing import IO, NamedTuple

import numpy as np

from icuflow.errors import IcuflowError
from icuflow.readers.batch import Batch, CodeFilter, Split
from icuflow.readers.formats import is_metadata, walk_files
from icuflow.readers.streams import DECOMPRESSION_ERRORS, DECOMPRESSORS
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.storage.paths import StoragePath, map_requests

_COMPRESSION_SUFFIX = f"(?:{'|'.join(map(re.escape, DECOMPRESSORS))})?"
_ARCHIVE_NAME = re.compile(rf".+\.(?:tar{_COMPRESSION_SUFFIX}|tgz|zip)", re.IGNORECASE)
_RECORDS_PER_BATCH = 1000
_TYPICAL_SET_ROW_COUNT = 1_750_000
_MAX_RECORD_BYTES = 8 * 2**20
_MAX_READ_BYTES = 2 * _MAX_RECORD_BYTES


class Record(NamedTuple):
    """One file of a set."""

    container: StoragePath
    """The directory or the archive."""
    number: int
    """The position in `container`, from 1."""
    name: str
    """The path within `container`."""
    content: bytes
    """Decompressed, without a byte order mark or surrounding line breaks."""

    @property
    def id(self) -> str:
        return self.name.rpartition("/")[2].partition(".")[0]

    @property
    def location(self) -> str:
        """The record in an error message. The file name is omitted, because it is the patient's id."""
        return f"{self.container}, record number {self.number:,}"


@dataclass(frozen=True)
class RecordFormat:
    """The files of one challenge. All patterns ignore letter case."""

    title: str
    header: tuple[str, ...]
    """The columns that `parse_records` can yield."""
    record_pattern: str
    """Matches the name of an uncompressed record."""
    record_prefix_pattern: str
    """Matches the start of a name that must be a record's, so that a record in another format is not skipped."""
    set_pattern: str
    """Matches the stem of a set."""
    archive_prefix_pattern: str
    """Matches the start of the name of each archive to read."""
    example_set: str
    parse_records: Callable[[Sequence[Record]], Iterator[Batch]]

    def is_record(self, path: str, container: StoragePath) -> bool:
        """Return whether `path` in `container` is a record. Raise IcuflowError if it is one in another format."""
        name = path.rpartition("/")[2]
        if is_metadata(name):
            return False
        if self.record_name.fullmatch(name):
            return True
        if re.match(self.record_prefix_pattern, name, re.IGNORECASE):
            raise self.build_format_error(f"A {PurePosixPath(name).suffix} file in {container}")
        return False

    def build_format_error(self, subject: str) -> IcuflowError:
        return IcuflowError(
            f"{subject} is in a format that is not supported for {self.title} records. Extract it, or remove it."
        )

    @cached_property
    def record_name(self) -> re.Pattern[str]:
        return re.compile(f"(?:{self.record_pattern}){_COMPRESSION_SUFFIX}", re.IGNORECASE)


def find_records(reader: TableReader, record_format: RecordFormat) -> SourceTable:
    """Return all record sets at the location of `reader` as one table, or else its table `records`.

    An archive is skipped if an extracted set of the same name has all of its records.

    Raises:
        IcuflowError: If there are no records, or a file of a set would be skipped.
    """
    if not reader.has_files:
        return reader.get_table("records")
    if record_sets := _find_record_sets(reader.path, record_format):
        return SourceTable("records", str(reader.path), record_format.header, tuple(record_sets))
    if reader.path.is_dir() and (table := reader.find_table("records")):
        return table
    raise IcuflowError(
        f"{reader.path} has no {record_format.title} records. Pass the directory with {record_format.example_set}."
    )


def build_row_locator(
    records: Sequence[Record], row_counts: np.ndarray, first_line_number: int
) -> Callable[[int], str]:
    """Return `Batch.locate_row` for `records`, which each have their entry of `row_counts` from `first_line_number`."""
    locations = [record.location for record in records]
    return partial(_format_location, locations, np.cumsum(row_counts) - row_counts, first_line_number)


def _format_location(locations: list[str], start_rows: np.ndarray, first_line_number: int, row_index: int) -> str:
    index = int(np.searchsorted(start_rows, row_index, side="right")) - 1
    return f"{locations[index]}, line {row_index - start_rows[index] + first_line_number}"


@dataclass(frozen=True)
class _RecordSet:
    """A directory or archive of records, as a `TableFile`."""

    path: StoragePath
    record_format: RecordFormat
    file_name: str | None = None
    """The only record to read from the directory `path`."""
    row_estimate: int = _TYPICAL_SET_ROW_COUNT

    @property
    def header(self) -> Sequence[str]:
        return self.record_format.header

    @property
    def location(self) -> str:
        return str(self.path)

    @property
    def stem(self) -> str:
        return self.path.name.lower().partition(".")[0]

    def plan_splits(self, columns: Sequence[str], slot_count: int, code_filter: CodeFilter | None) -> list[Split]:
        return [self._iter_batches]

    def list_record_ids(self) -> set[str]:
        return {record.id for record in self._iter_records()}

    def _iter_batches(self) -> Iterator[Batch]:
        for records in batched(self._iter_records(), _RECORDS_PER_BATCH):
            yield from self.record_format.parse_records(records)

    def _iter_records(self) -> Iterator[Record]:
        is_zip = self.path.suffix.lower() == ".zip"
        iter_files = self._iter_directory if self.path.is_dir() else self._iter_zip if is_zip else self._iter_tar
        try:
            for number, (name, stream) in enumerate(iter_files(), 1):
                with stream:
                    decompress = DECOMPRESSORS.get("." + name.rpartition(".")[2].lower())
                    content = (decompress(stream) if decompress else stream).read(_MAX_READ_BYTES)
                record = Record(self.path, number, name, content.removeprefix(b"\xef\xbb\xbf").strip(b"\r\n "))
                if len(content) > _MAX_RECORD_BYTES:
                    raise IcuflowError(f"{record.location} is over the limit of {_MAX_RECORD_BYTES // 2**20} MiB.")
                yield record
        except (*DECOMPRESSION_ERRORS, tarfile.TarError):
            raise IcuflowError(f"{self.path} is truncated, corrupt or not readable. Download it again.") from None

    def _iter_directory(self) -> Iterator[tuple[str, IO[bytes]]]:
        names = [self.file_name] if self.file_name else sorted(file.name for file in self.path.iterdir())
        names = [name for name in names if self.record_format.record_name.fullmatch(name) and not is_metadata(name)]
        contents = map_requests(_read_record, [self.path / name for name in names], self.path)
        return ((name, io.BytesIO(content)) for name, content in zip(names, contents, strict=True))

    def _iter_zip(self) -> Iterator[tuple[str, IO[bytes]]]:
        with self.path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                if not member.is_dir() and self._is_record_member(member.filename):
                    yield member.filename, archive.open(member)

    def _iter_tar(self) -> Iterator[tuple[str, IO[bytes]]]:
        suffix = self.path.suffix.lower().replace(".tgz", ".gz")
        with self.path.open("rb") as raw_stream:
            stream = DECOMPRESSORS[suffix](raw_stream) if suffix in DECOMPRESSORS else raw_stream
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    if (
                        member.isfile()
                        and self._is_record_member(member.name)
                        and (file := archive.extractfile(member))
                    ):
                        yield member.name, io.BytesIO(file.read(min(member.size, _MAX_READ_BYTES)))
            stream.read(_MAX_READ_BYTES)  # The checksum follows the archive's last member.

    def _is_record_member(self, name: str) -> bool:
        if _ARCHIVE_NAME.fullmatch(name) and not is_metadata(name.rpartition("/")[2]):
            raise self.record_format.build_format_error(f"A {PurePosixPath(name).suffix} member of {self.path}")
        return self.record_format.is_record(name, self.path)


def _read_record(file: StoragePath) -> bytes:
    with file.open("rb") as stream:
        return stream.read(min(file.stat().st_size, _MAX_READ_BYTES))


def _find_record_sets(path: StoragePath, record_format: RecordFormat) -> list[_RecordSet]:
    if record_format.record_name.fullmatch(path.name) and path.is_file():
        return [_RecordSet(path.parent, record_format, path.name)]
    directories, other_files = set(), []
    for file in walk_files(path):
        if record_format.record_name.fullmatch(file.name):
            directories.add(file.parent)
        else:
            other_files.append(file)
    record_sets = [_RecordSet(directory, record_format) for directory in sorted(directories)]
    for file in other_files:
        if _ARCHIVE_NAME.fullmatch(file.name) and re.match(
            record_format.archive_prefix_pattern, file.name, re.IGNORECASE
        ):
            record_sets += _drop_redundant_archive(_RecordSet(file, record_format), record_sets)
        elif re.fullmatch(rf"{record_format.set_pattern}\.(?!txt|html)[\w.]+", file.name, re.IGNORECASE):
            raise record_format.build_format_error(str(file))
        elif file.parent in directories:
            record_format.is_record(file.name, file.parent)
    return record_sets


def _drop_redundant_archive(archive: _RecordSet, record_sets: list[_RecordSet]) -> list[_RecordSet]:
    """Return `archive` in a list, or an empty list if `record_sets` include a complete copy of it."""
    if not (copies := [record_set for record_set in record_sets if record_set.stem == archive.stem]):
        return [archive]
    if missing_count := len(archive.list_record_ids().difference(*(copy.list_record_ids() for copy in copies))):
        raise IcuflowError(
            f"{archive.path} has {missing_count:,} records that {copies[0].path} lacks. Remove the incomplete copy."
        )
    return []
