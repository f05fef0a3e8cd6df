"""Resolves a table's name to one path, and rejects any other file that may hold rows of that table."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

from icuflow.errors import IcuflowError
from icuflow.progress import print_warning
from icuflow.readers.formats import (
    DELTA_LOG_DIRECTORY,
    SUPPORTED_FORMATS,
    TABLE_SUFFIXES,
    is_delta_table,
    is_metadata,
    list_input_files,
    walk_files,
)
from icuflow.readers.streams import InputFile, open_stream
from icuflow.storage.paths import StoragePath

_MAX_SEARCH_DEPTH = 3
"""Enough to find `mimiciv/3.1/icu/chartevents.csv.gz` under the root directory."""

_COMPARISON_BYTES = 2**22
_PART_NUMBER = r"(?:[-_. ]+\(?|\()(?:part[-_ ]?)?\d[\d\-_.: t]*\)?"
_NUMBERED_FILE = re.compile(rf"(?P<table>.+?)[-_. ]\(?\d.*?(?P<format>{'|'.join(map(re.escape, TABLE_SUFFIXES))})")
_UNSUPPORTED_DATA_SUFFIX = (
    r"(?:\.[a-z]+)?\.(?:7z|rar|tar|tgz|lz4|gzip|zstd|\d{3}|xls|xlsb|ods|jsonl|ndjson|feather|arrow|orc|avro|sas7bdat"
    r"|dta|sav|rds|parquet)(?:\.\w+)?"
)


def find_table_path(root: StoragePath, name: str, table_names: Collection[str] = ()) -> StoragePath | None:
    """Return the file or directory of the table `name` under `root`, or None.

    A `name` that is a file's exact path selects that file alone. If `root` is a file, such as `events-0930.csv`, it is
    the table that it is named after. `table_names` are the other tables that the caller reads.

    Raises IcuflowError if a second file may hold rows of the table, since those would be skipped.
    """
    if not root.is_dir():
        return root if _is_file_of_table(root.name, name, table_names) else None
    if (root / name).is_file():
        return root / name
    stem = Path(name).name.casefold()
    spellings, other_tables = _list_spellings([name]), _list_spellings(table_names)
    matches = []
    for entry in _search_entries((root / name).parent, spellings):
        entry_name = entry.name.casefold()
        if entry_name in spellings:
            matches.append(entry)
        elif entry_name.startswith(stem) and entry_name not in other_tables and entry.is_file():
            _reject_unread_part(entry, entry_name.removeprefix(stem), name)
    if len(matches) > 1:
        other_paths = {root / table for table in table_names if table != name}
        matches = [match for match in matches if _has_table_files(match) and match not in other_paths] or matches[:1]
    for duplicate in matches[1:]:
        if not _is_copy(matches[0], duplicate):
            raise IcuflowError(
                f"Both {matches[0]} and {duplicate} could be the table '{name}'. Move one elsewhere, or put both in "
                f"one directory named '{name}' to read both."
            )
    return matches[0] if matches else None


def _list_spellings(table_names: Collection[str]) -> set[str]:
    return {Path(table).name.casefold() + suffix for table in table_names for suffix in ("", *TABLE_SUFFIXES)}


def _is_file_of_table(file_name: str, name: str, table_names: Collection[str]) -> bool:
    file_name = file_name.casefold()
    if file_name not in _list_spellings([name, *table_names]) and (match := _NUMBERED_FILE.fullmatch(file_name)):
        file_name = match["table"] + match["format"]
    return file_name in _list_spellings([name])


def _is_copy(first_path: StoragePath, second_path: StoragePath) -> bool:
    """Return whether the two paths are the same file, or files with equal bytes after decompression."""
    paths = (first_path, second_path)
    versions = tuple((status.st_size, status.st_mtime_ns) for status in (path.stat() for path in paths))
    are_files = first_path.is_file() and second_path.is_file()
    is_link = isinstance(first_path, Path) and isinstance(second_path, Path) and first_path.samefile(second_path)
    return is_link or (are_files and _compare_contents(paths, versions))


@lru_cache(maxsize=256)
def _compare_contents(paths: tuple[StoragePath, StoragePath], cache_key: object) -> bool:
    files = [file for path in paths for file in list_input_files(path)]
    if tuple(file.path for file in files) != paths:
        return False
    # Each stream has its own generator, so that a read error names the right file.
    return all(first_chunk == second_chunk for first_chunk, second_chunk in zip_longest(*map(_read_chunks, files)))


def _read_chunks(file: InputFile) -> Iterator[bytes]:
    with open_stream(file) as stream:
        while chunk := stream.read(_COMPARISON_BYTES):
            yield chunk


def _search_entries(start: StoragePath, spellings: Collection[str]) -> Iterator[StoragePath]:
    """Yield the entries under `start`, breadth first, without entering a match, a Delta table or a lake."""
    directories = [start]
    for depth in range(_MAX_SEARCH_DEPTH + 1):
        entries = [
            entry
            for listing in map(_list_entries, directories)
            if not (depth and any(map(_marks_table_or_lake, listing)))
            for entry in listing
            if not (entry.name.startswith("_") or is_metadata(entry.name))
        ]
        yield from entries
        directories = [entry for entry in entries if entry.name.casefold() not in spellings and entry.is_dir()]


def _marks_table_or_lake(entry: StoragePath) -> bool:
    return entry.name == DELTA_LOG_DIRECTORY or (entry.name == "manifest" and is_delta_table(entry))


def _reject_unread_part(path: StoragePath, name_suffix: str, table_name: str) -> None:
    if re.fullmatch(f"{_PART_NUMBER}(?:{'|'.join(map(re.escape, TABLE_SUFFIXES))})", name_suffix):
        raise IcuflowError(
            f"{path} is named as a part of the table '{table_name}', and would be skipped. Put all of the table's "
            f"files in one directory named '{table_name}', or move this file elsewhere."
        )
    if re.fullmatch(_UNSUPPORTED_DATA_SUFFIX, name_suffix):
        raise IcuflowError(
            f"{path} is named as the table '{table_name}', but its format is not supported. Unpack or convert it "
            f"({SUPPORTED_FORMATS}), and move it elsewhere."
        )


def _has_table_files(path: StoragePath) -> bool:
    return any(leaf.is_dir() or leaf.name.lower().endswith(TABLE_SUFFIXES) for leaf in walk_files(path))


def _list_entries(directory: StoragePath) -> list[StoragePath]:
    try:
        return sorted(directory.iterdir()) if directory.is_dir() else []
    except PermissionError:
        print_warning(f"Skipping {directory}, which this user may not read.")
        return []
