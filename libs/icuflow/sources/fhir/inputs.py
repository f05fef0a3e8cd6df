"""Finds the NDJSON files, tables and manifests of an export, whatever the files are named."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.progress import print_warning
from icuflow.readers.batch import ROW_INDEX
from icuflow.readers.formats import list_input_files, walk_files
from icuflow.readers.ndjson import LINE, MAX_LINE_BYTES, LineGroup, LineRange
from icuflow.readers.streams import InputFile, open_stream
from icuflow.readers.table import ColumnSelection
from icuflow.readers.table_reader import TableReader
from icuflow.sources.fhir.resources import DELETION, READ_TYPES
from icuflow.storage.paths import StoragePath, map_requests

MIXED_TABLE = "resources"
"""The name of a table that holds resources of any type."""

_HEAD_BYTES = 2**16
_LINE_FILE = re.compile(r".*\.(ndjson|jsonl)(\.(gz|bz2|xz|zst))?", re.IGNORECASE)
_UNSUPPORTED_FILE = re.compile(r".*\.(7z|rar|tar|tgz|lz4|zip|gzip|zstd|xml|parquet|avro|orc)(\.\w+)?", re.IGNORECASE)
_TEXT_COLUMNS = ("resource", "line", "json", "value")


@dataclass(frozen=True)
class ResourceTable:
    """A table with a row for each resource: its fields as nested columns, or its JSON text in one column."""

    selection: ColumnSelection
    resource_type: str | None
    """The type of rows that state none."""

    def encode_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return a batch of `selection` as the lines of NDJSON that it stands for."""
        if LINE in self.selection.columns:
            lines = rows[LINE].cast(pl.String).str.replace_many(["\n", "\r"], [" ", " "]).str.strip_chars()
        else:
            fields = rows.drop(ROW_INDEX).with_columns(pl.col("^id$").cast(pl.String))  # pandas parses "12" as 12
            if "resourceType" not in fields:
                fields = fields.with_columns(resourceType=pl.lit(self.resource_type, pl.String))
            lines = fields.to_struct().struct.json_encode()
        return pl.DataFrame([rows[ROW_INDEX], (lines + "\n").alias(LINE)])


@dataclass(frozen=True)
class Export:
    """The input of one ingest."""

    ranges: list[LineRange] = field(default_factory=list)
    tables: list[ResourceTable] = field(default_factory=list)
    manifests: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The content of each bulk manifest, by its location."""

    @cached_property
    def groups(self) -> list[LineGroup]:
        """The units in which `ranges` are read. Use it only once `ranges` is complete."""
        return LineGroup.group_ranges(self.ranges)

    def validate_counts(self, resource_counts: Counter[str]) -> None:
        """Raise IcuflowError if `resource_counts`, by type, fall short of a manifest. Warn of its error files."""
        for location, manifest in self.manifests.items():
            expected_counts = Counter({DELETION: int(bool(manifest.get("deleted")))})
            for entry in manifest["output"]:
                if isinstance(entry, dict) and entry.get("type") in READ_TYPES:
                    count = entry.get("count")
                    expected_counts[entry["type"]] += count if isinstance(count, int) else 1
            for name in expected_counts - resource_counts:
                raise IcuflowError(
                    f"{location} lists more {'deletions' if name == DELETION else name + ' resources'} than the "
                    f"{resource_counts[name]:,} in the files. Download all of the export, or remove the manifest."
                )
            if manifest.get("error"):
                print_warning(f"{location} lists error files, so the server may have left resources out.")


def find_export(reader: TableReader) -> Export:
    """Return the files under the location of `reader`, or if it has no NDJSON, its tables named after a resource type.

    Raises IcuflowError if a file may hold resources and cannot be read.
    """
    export = Export()
    if reader.has_files:
        unsupported_files = _add_files(export, reader.path, reader.encoding)
        if export.ranges:
            _reject_files(unsupported_files)
            return export
        _reject_files([file for file in unsupported_files if not file.name.lower().endswith(".parquet")])
    elif reader.frames is not None:
        frames = dict(reader.frames)
        for name, path in _iter_paths(reader.frames):
            range_count = len(export.ranges)
            unsupported_files = _add_files(export, path, reader.encoding)
            if len(export.ranges) > range_count or _LINE_FILE.fullmatch(path.name):
                _reject_files(unsupported_files)
                reader.used_frame_names.add(name)
                del frames[name]
        reader = replace(reader, frames=frames)
    for name in (*READ_TYPES, "Bundle", MIXED_TABLE):
        if table := replace(reader, has_decimal_comma=False).find_table(name):
            is_resource = table.has_column("resourceType") or table.has_column("id")
            text_columns = [*filter(table.has_column, _TEXT_COLUMNS), *([] if is_resource else table.header)]
            selection = table.select_columns({LINE: text_columns[0]} if text_columns else table.header)
            export.tables.append(ResourceTable(selection, name if name != MIXED_TABLE else None))
    return export


def _iter_paths(frames: Mapping[str, Any]) -> Iterator[tuple[str, StoragePath]]:
    for name, value in frames.items():
        if isinstance(value, os.PathLike) or (isinstance(value, str) and ("/" in value or _LINE_FILE.fullmatch(value))):
            yield name, TableReader(os.fspath(value)).path


def _add_files(export: Export, root: StoragePath, encoding: str | None) -> list[InputFile]:
    """Add the NDJSON files and the manifests at or under `root` to `export`. Return the unsupported data files."""
    files = [file for path in walk_files(root) if not path.is_dir() for file in list_input_files(path)]
    unsupported_files = []
    for file, head in zip(files, map_requests(partial(_read_head, encoding), files, root), strict=True):
        first_line = head.lstrip().partition(b"\n")[0]
        is_json = first_line.startswith((b"{", b"["))
        may_be_resource = is_json and (b'"resourceType"' in head or len(first_line) >= _HEAD_BYTES // 2)
        if _UNSUPPORTED_FILE.fullmatch(file.name) or head.startswith(b"\x1f\x8b"):
            unsupported_files.append(file)
        elif is_json and b'"eventId"' in first_line and b'"exportId"' in first_line:
            continue  # the log of a bulk client
        elif is_json and b'"resourceType"' not in head and (manifest := _read_manifest(file, head, encoding)):
            export.manifests[str(file)] = manifest
        elif may_be_resource or (head.strip() and _LINE_FILE.fullmatch(file.name)):
            export.ranges.extend(LineRange.split_file(file, encoding))
    return unsupported_files


def _read_head(encoding: str | None, file: InputFile, byte_count: int = _HEAD_BYTES) -> bytes:
    if _UNSUPPORTED_FILE.fullmatch(file.name):
        return b""
    with open_stream(file, encoding) as stream:
        return stream.read(byte_count).removeprefix(b"\xef\xbb\xbf")


def _read_manifest(file: InputFile, head: bytes, encoding: str | None) -> dict[str, Any] | None:
    if b'"transactionTime"' not in head and b'"output"' not in head:
        return None
    try:
        content = json.loads(_read_head(encoding, file, MAX_LINE_BYTES))
    except ValueError:
        raise IcuflowError(f"The manifest {file} is not valid JSON. Download it again, or remove it.") from None
    return content if isinstance(content, dict) and isinstance(content.get("output"), list) else None


def _reject_files(files: list[InputFile]) -> None:
    if files:
        raise IcuflowError(
            f"{files[0]} may hold resources, but its format is not supported beside NDJSON. Unpack it, end its name "
            "in .gz if it is gzipped, or move it elsewhere."
        )
