"""Formats with typed columns: Parquet files and directories, and Delta tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Self

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from icuflow.errors import IcuflowError
from icuflow.readers.arrow_types import convert_to_frame
from icuflow.readers.batch import BATCH_ROWS, Batch, CodeFilter, Split, divide_evenly, format_row_location
from icuflow.storage.delta import open_delta_table
from icuflow.storage.paths import (
    StoragePath,
    get_arrow_location,
    get_relative_path,
    map_requests,
    translate_path_errors,
)

_SPLIT_ROW_COUNT = 20 * BATCH_ROWS
_FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
"""In the default unit, nanoseconds, a placeholder such as 9999-12-31 would overflow to a plausible date."""


@dataclass(frozen=True)
class _RowGroup:
    """One row group. It holds no Arrow fragment, which would carry the client's credentials to the tasks."""

    file: StoragePath
    partition_values: ds.Expression
    index: int
    first_row_number: int
    row_count: int


@dataclass(frozen=True)
class ParquetFiles:
    """The `TableFile` of one or more Parquet files, or of a Delta table."""

    path: StoragePath
    schema: pa.Schema
    row_groups: tuple[_RowGroup, ...]

    @classmethod
    def open(cls, path: StoragePath, files: Sequence[StoragePath]) -> Self:
        """Open `files`, which are at or under `path` and may differ in their optional columns.

        Raises IcuflowError if a file is unreadable or the files' column types conflict.
        """
        schemas, row_counts = zip(*map_requests(_read_footer, files, path), strict=True)
        with _translate_parquet_errors(path):
            # Spark stores a partition value only in the directory name. Polars stores it in the files too.
            partition_columns = {
                name.partition("=")[0] for name in get_relative_path(files[0], path).parts if "=" in name
            }
            partitioning = "hive" if partition_columns - set(schemas[0].names) else None
            (filesystem, base_name), names = get_arrow_location(path), [get_arrow_location(file)[1] for file in files]
            dataset = ds.dataset(names, None, _FORMAT, filesystem, partitioning, partition_base_dir=base_name)
            partition_fields = pa.schema(field for field in dataset.schema if field.name not in schemas[0].names)
            schema = pa.unify_schemas([*schemas, partition_fields], promote_options="permissive")
            return cls(path, schema, tuple(_iter_row_groups(dataset, files, row_counts)))

    @classmethod
    def open_delta(cls, path: StoragePath) -> Self:
        """Open the Delta table at `path`. Raises IcuflowError if it cannot be read without Spark."""
        from deltalake.exceptions import DeltaError

        try:
            with translate_path_errors(path):
                dataset = open_delta_table(path).to_pyarrow_dataset()
        except DeltaError as error:
            raise IcuflowError(
                f"Cannot read the Delta table {path} from its files: {str(error).splitlines()[0]} "
                "Register it in a catalog and give catalog:CATALOG.SCHEMA as the path."
            ) from None
        files = [path / fragment.path for fragment in dataset.get_fragments()]
        row_counts = [counts for _, counts in map_requests(_read_footer, files, path)]
        return cls(path, dataset.schema, tuple(_iter_row_groups(dataset, files, row_counts)))

    @property
    def location(self) -> str:
        return str(self.path)

    @property
    def header(self) -> list[str]:
        return self.schema.names

    @property
    def row_estimate(self) -> int:
        return sum(row_group.row_count for row_group in self.row_groups)

    def plan_splits(self, columns: Sequence[str], slot_count: int, code_filter: CodeFilter | None) -> list[Split]:
        """Distribute the row groups of `columns` over splits for `slot_count` slots. `code_filter` is ignored."""
        target_count = max(self.row_estimate // _SPLIT_ROW_COUNT, min(slot_count, self.row_estimate // BATCH_ROWS))
        split_count = max(1, min(len(self.row_groups), target_count))
        read_row_groups = partial(_read_row_groups, self.schema, list(columns))
        return [partial(read_row_groups, groups) for groups in divide_evenly(self.row_groups, split_count)]


def _read_footer(file: StoragePath) -> tuple[pa.Schema, list[int]]:
    """Return the schema of `file`, and the number of rows in each row group.

    Every instant gets the zone UTC, including INT96, which Arrow reads as naive.
    """
    filesystem, name = get_arrow_location(file)
    with _translate_parquet_errors(file), filesystem.open_input_file(name) as stream:
        parquet_file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        instant_names = {column.path for column in parquet_file.schema if column.physical_type == "INT96"}
        schema, metadata = parquet_file.schema_arrow, parquet_file.metadata
    instant_names |= {field.name for field in schema if pa.types.is_timestamp(field.type) and field.type.tz}
    fields = [
        field.with_type(pa.timestamp(field.type.unit, "UTC")) if field.name in instant_names else field
        for field in schema
    ]
    return pa.schema(fields), [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]


def _iter_row_groups(
    dataset: ds.Dataset, files: Sequence[StoragePath], row_counts: Sequence[list[int]]
) -> Iterator[_RowGroup]:
    for fragment, file, counts in zip(dataset.get_fragments(), files, row_counts, strict=True):
        for index, (row_number, row_count) in enumerate(zip(accumulate(counts, initial=1), counts, strict=False)):
            yield _RowGroup(file, fragment.partition_expression, index, row_number, row_count)


def _read_row_groups(schema: pa.Schema, columns: list[str], groups: Sequence[_RowGroup]) -> Iterator[Batch]:
    if not groups:
        yield Batch(convert_to_frame(pa.RecordBatch.from_pylist([], schema).select(columns)), str)
    for file, file_groups in groupby(groups, attrgetter("file")):
        (filesystem, name), whole_file = get_arrow_location(file), None
        with _translate_parquet_errors(file):
            for group in file_groups:
                whole_file = whole_file or _FORMAT.make_fragment(name, filesystem, group.partition_values)
                fragment, row_number = whole_file.subset(row_group_ids=[group.index]), group.first_row_number
                for rows in fragment.to_batches(schema, columns, batch_size=BATCH_ROWS, batch_readahead=1):
                    yield Batch(convert_to_frame(rows), partial(format_row_location, file, row_number))
                    row_number += len(rows)


@contextmanager
def _translate_parquet_errors(path: StoragePath) -> Iterator[None]:
    try:
        with translate_path_errors(path):
            yield
    except (pa.ArrowException, OSError):
        raise IcuflowError(
            f"{path} is not readable Parquet: it is truncated or corrupt, or its files have conflicting column types. "
            "Download or export it again."
        ) from None
