"""Finds and reads a source's tables in a directory, in a catalog schema or among the caller's frames."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.policy import select_executor
from icuflow.execution.sql import quote_identifier
from icuflow.readers.batch import ROW_INDEX, Batch
from icuflow.readers.discovery import find_table_path
from icuflow.readers.formats import SUPPORTED_FORMATS, TABLE_SUFFIXES, open_files
from icuflow.readers.frames import MemoryTable, SparkInput, is_spark_frame
from icuflow.readers.number_text import concat_cells
from icuflow.readers.scanning import Scan, estimate_row_count, plan_scan_jobs
from icuflow.readers.table import Columns, ColumnSelection, SourceTable
from icuflow.storage.paths import ObjectPath, StoragePath, resolve_path

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

CATALOG_PREFIX = "catalog:"

RowTransform = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class TableReader:
    """The reader of the tables at `location`, which is a path or `catalog:CATALOG.SCHEMA`, or of `frames`."""

    location: str
    get_session: Callable[[], SparkSession] | None = None
    """Called only for a catalog, or if a scan runs on Spark. If None, the calling thread reads all files."""
    encoding: str | None = None
    """The encoding of delimited text files; UTF-8 by default."""
    has_decimal_comma: bool = False
    """See `SourceTable.has_decimal_comma`."""
    table_names: tuple[str, ...] = ()
    """The tables that a mapping names, so that its `lab_2.csv` is not mistaken for a skipped file of `lab`."""
    frames: Mapping[str, Any] | None = None
    """By table name: a frame, a path, or the name of a Spark table or view. If set, `location` is only a label."""
    used_frame_names: set[str] = field(default_factory=set)
    """The keys of `frames` that `find_table` has matched."""

    @property
    def has_files(self) -> bool:
        """Whether `location` is a file or directory, so that `path` is valid."""
        return self.frames is None and not self.in_catalog

    @property
    def in_catalog(self) -> bool:
        return self.location.startswith(CATALOG_PREFIX)

    @cached_property
    def path(self) -> StoragePath:
        """`location` as an absolute path. Raises IcuflowError if it is an unsupported URI or does not exist."""
        path = resolve_path(self.location)
        if not path.exists():
            if isinstance(path, ObjectPath):
                path.require_bucket()
            raise IcuflowError(f"{path} does not exist. Give the directory that holds the records.")
        return path

    def find_table(self, name: str) -> SourceTable | None:
        """Return the table `name`, in any letter case and format, or None.

        Raises IcuflowError if its files are ambiguous or cannot be opened.
        """
        if self.frames is not None:
            return self._find_frame(name, self.frames)
        if self.get_session and self.in_catalog:
            spark, schema = self.get_session(), self.location.removeprefix(CATALOG_PREFIX)
            location = ".".join(map(quote_identifier, [*schema.split("."), name]))
            exists = spark.catalog.tableExists(location)
            return _open_spark_frame(name, location, spark.table(location)) if exists else None
        if (path := find_table_path(self.path, name, self.table_names)) is None:
            return None
        return self._open_path(name, path)

    def _find_frame(self, name: str, frames: Mapping[str, Any]) -> SourceTable | None:
        """Return the table of the key of `frames` that is `name`, whatever its letter case and file suffix."""
        keys = [key for key in frames if _get_table_stem(key) == _get_table_stem(name)]
        if len(keys) > 1:
            raise IcuflowError(f"Both '{keys[0]}' and '{keys[1]}' could be the table '{name}'. Pass only one.")
        if not keys:
            return None
        self.used_frame_names.add(keys[0])
        frame, location = frames[keys[0]], f"The frame '{keys[0]}'"
        if isinstance(frame, os.PathLike) or (isinstance(frame, str) and _is_path(frame)):
            return self._open_path(name, TableReader(os.fspath(frame)).path)
        if isinstance(frame, str):
            return _open_spark_frame(name, frame, self._open_view(keys[0], frame))
        if is_spark_frame(frame):
            return _open_spark_frame(name, location, frame)
        table = MemoryTable.open(frame, location)
        return SourceTable(name, location, table.header, (table,), self.has_decimal_comma)

    def _open_view(self, key: str, view_name: str) -> DataFrame:
        assert self.get_session
        spark, identifier = self.get_session(), ".".join(map(quote_identifier, view_name.replace("`", "").split(".")))
        if not spark.catalog.tableExists(identifier):
            raise IcuflowError(f"The table '{key}': there is no Spark table, temporary view or file '{view_name}'.")
        return spark.table(identifier)

    def _open_path(self, name: str, path: StoragePath) -> SourceTable:
        files = open_files(path, self.encoding)
        header = dict.fromkeys(column for file in files for column in file.header)
        return SourceTable(name, str(path), tuple(header), files, self.has_decimal_comma)

    def get_table(self, name: str) -> SourceTable:
        """Return the table `name` as `find_table` does, but raise IcuflowError if it does not exist."""
        if table := self.find_table(name):
            return table
        if self.frames is not None:
            raise IcuflowError(f"The source needs a table '{name}'; the frames given are: {', '.join(self.frames)}.")
        if self.has_files and self.path.is_file():
            raise IcuflowError(f"{self.path} is a file. Give the directory that holds the tables.")
        formats = "" if self.in_catalog else f" ({SUPPORTED_FORMATS}; a directory of those; or Delta)"
        raise IcuflowError(
            f"{self.location} has no table '{name}'{formats}. Check the path and the source's name, or add the table."
        )

    def read_table(
        self, name: str, columns: Columns, optional: Columns = (), transform: RowTransform | None = None
    ) -> pl.DataFrame:
        """Select `columns` and `optional` from the table `name`, and return `collect_selection` with `transform`."""
        return self.collect_selection(self.get_table(name).select_columns(columns, optional), transform)

    def collect_selection(self, selection: ColumnSelection, transform: RowTransform | None = None) -> pl.DataFrame:
        """Return the rows of `selection` in one frame, with text trimmed and blank text as null.

        `transform` is applied to each batch, and can reduce a table that would not fit in memory. A CellError from it
        is raised as an IcuflowError that names the file and line.
        """
        frames = self.collect_scan(Scan(selection, partial(map, partial(_transform_batch, transform))))
        if not frames:
            empty_rows = pl.DataFrame(schema=dict.fromkeys(selection.match_header(selection.table.header), pl.String))
            frames = [_transform_batch(transform, selection.normalize_batch(Batch(empty_rows, str)))]
        return concat_cells(frames, "vertical_relaxed")

    def collect_scan[Value](self, scan: Scan[Value]) -> list[Value]:
        """Return all the values of `scan`. The calling thread reads a table whose files form a single split."""
        table = scan.selection.table
        if not self.get_session or (table.files and len(scan.plan_splits(slot_count=2)) == 1):
            return list(scan.function(scan.selection.iter_batches()))
        executor = select_executor(estimate_row_count([scan.selection]), self.get_session)
        with show_job_progress(f"Scanning {table.name}"):
            return [value for job in plan_scan_jobs(executor, [scan]) for value in job.collect()]


def _open_spark_frame(name: str, location: str, frame: DataFrame) -> SourceTable:
    if frame.isStreaming:
        raise IcuflowError(f"{location} is a streaming DataFrame. Pass each of its batches, with append=True.")
    return SourceTable(name, location, tuple(frame.columns), spark_input=SparkInput(frame))


def _get_table_stem(name: str) -> str:
    name = name.casefold().rpartition("/")[2]
    return min((name.removesuffix(suffix) for suffix in TABLE_SUFFIXES), key=len)


def _is_path(text: str) -> bool:
    """Return whether `text` is a path, which has a slash or a file's suffix, and not the name of a Spark table."""
    return _get_table_stem(text) != text.casefold()


def _transform_batch(transform: RowTransform | None, batch: Batch) -> pl.DataFrame:
    with batch.locate_errors() as rows:
        rows = rows.with_columns(pl.col(pl.String).str.strip_chars(" \t\r\n\0\N{NO-BREAK SPACE}").replace("", None))
        return (transform(rows) if transform else rows).drop(ROW_INDEX, strict=False)
