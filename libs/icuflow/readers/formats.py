"""Opens every file of a table with the reader for its format. A file that no reader accepts is an error."""

import re
from collections.abc import Iterator
from pathlib import Path

from icuflow.errors import IcuflowError
from icuflow.readers.batch import TableFile
from icuflow.readers.columnar import ParquetFiles
from icuflow.readers.delimited import DelimitedFile
from icuflow.readers.streams import DECOMPRESSORS, InputFile, list_members
from icuflow.readers.workbook import open_sheets
from icuflow.storage.paths import StoragePath, sort_paths

DELTA_LOG_DIRECTORY = "_delta_log"
_TEXT_SUFFIXES = (".csv", ".tsv", ".psv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_COMPRESSION_SUFFIXES = (*DECOMPRESSORS, ".zip")

TABLE_SUFFIXES = (
    *(text + compression for text in _TEXT_SUFFIXES for compression in ("", *_COMPRESSION_SUFFIXES)),
    *_COMPRESSION_SUFFIXES,
    *_WORKBOOK_SUFFIXES,
    ".parquet",
)
SUPPORTED_FORMATS = (
    f"{', '.join(_TEXT_SUFFIXES)}, each optionally compressed as {', '.join(_COMPRESSION_SUFFIXES)}; "
    f"{', '.join(_WORKBOOK_SUFFIXES)}; .parquet"
)

_METADATA_NAME = re.compile(
    r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini|index\.html|.*_\$folder\$"
    r"|_(success|temporary|metadata|common_metadata|spark_metadata|started_\d+|committed_\w+)"
    r"|(readme|license|notice|sha256sums|md5sums)(\.\w+)?|.*\.(md|pdf|crc|md5|sha256)",
    re.IGNORECASE,
)


def open_files(path: StoragePath, encoding: str | None = None) -> tuple[TableFile, ...]:
    """Open the table at `path`: a file, a ZIP archive, a Delta table or a directory tree of those.

    Returns its files. `encoding` applies to delimited text. Raises IcuflowError, naming the file, if one is unreadable.
    """
    files: list[TableFile] = []
    parquet_paths = []
    for leaf in walk_files(path):
        if leaf.is_dir():
            files.append(ParquetFiles.open_delta(leaf))
        elif leaf.suffix.lower() == ".parquet":
            parquet_paths.append(leaf)
        else:
            for file in list_input_files(leaf):
                files += _open_file(file, encoding, is_named_explicitly=leaf == path)
    if parquet_paths:
        files.insert(0, ParquetFiles.open(path, parquet_paths))
    if not files:
        raise IcuflowError(f"{path} holds no table files ({SUPPORTED_FORMATS}).")
    return tuple(files)


def walk_files(path: StoragePath) -> Iterator[StoragePath]:
    """Yield the files and Delta tables at or under `path`, except metadata. Raises IcuflowError on failure."""
    if not path.is_dir() or is_delta_table(path):
        yield path
        return
    try:
        entries = sort_paths(path.iterdir())
    except OSError as error:
        raise IcuflowError(f"Cannot list {path}: {error.strerror}. Grant access to it, or move it elsewhere.") from None
    for entry in entries:
        if not is_metadata(entry.name):
            yield from walk_files(entry)


def list_input_files(path: StoragePath) -> list[InputFile]:
    """Return the members of the ZIP archive at `path`, except metadata, or the file itself if it is not one."""
    if path.suffix.lower() != ".zip":
        return [InputFile(path)]
    return [file for file in list_members(path) if not is_metadata(file.name)]


def is_metadata(name: str) -> bool:
    """Return whether `name` is that of a hidden file, a lock file, a job marker, a checksum or documentation."""
    return bool(_METADATA_NAME.fullmatch(name))


def is_delta_table(path: StoragePath) -> bool:
    """Return whether `path` is the directory of a Delta table."""
    try:
        return (path / DELTA_LOG_DIRECTORY).is_dir()
    except PermissionError:  # before Python 3.14
        return False


def _open_file(file: InputFile, encoding: str | None, is_named_explicitly: bool) -> list[TableFile]:
    suffix = Path(file.name.lower().removesuffix(file.compression_suffix)).suffix
    if suffix in _WORKBOOK_SUFFIXES:
        return [*open_sheets(file)]
    # A mapping may name a text file with any suffix, such as `labs.dat`.
    if suffix in ("", *_TEXT_SUFFIXES) or (is_named_explicitly and not file.member):
        return [DelimitedFile.open(file, encoding)]
    raise IcuflowError(
        f"{file} is part of a table, but its format is not supported there. Unpack or convert it "
        f"({SUPPORTED_FORMATS}), or remove it if it holds no rows of the table."
    )
