"""Tables that the caller holds as objects: pandas and Polars frames, Arrow tables, and Spark frames."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.errors import IcuflowError
from icuflow.readers.arrow_types import convert_to_frame
from icuflow.readers.batch import BATCH_ROWS, Batch, CodeFilter, Split, format_row_location

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame

_SPLIT_BYTES = 2**25


@dataclass(frozen=True)
class SparkInput:
    """A Spark frame on the driver. It is pickled without `frame`, since tasks receive its rows from Spark."""

    frame: DataFrame | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


@dataclass(frozen=True)
class MemoryTable:
    """The `TableFile` of a frame in the driver's memory. It is pickled without `rows`, which its splits carry."""

    location: str
    header: tuple[str, ...]
    row_estimate: int
    rows: pa.Table | None = None
    path = None

    def __reduce__(self) -> tuple[type[Self], tuple[str, tuple[str, ...], int]]:
        return type(self), (self.location, self.header, self.row_estimate)

    @classmethod
    def open(cls, frame: object, location: str) -> Self:
        """Wrap `frame`, which errors call `location`. Raises IcuflowError if it is not a table."""
        rows = _convert_to_arrow(frame, location)
        return cls(location, tuple(rows.column_names), len(rows), rows)

    def plan_splits(self, columns: Sequence[str], slot_count: int, code_filter: CodeFilter | None) -> list[Split]:
        """Return consecutive slices of `columns`, enough for `slot_count` slots. `code_filter` is ignored."""
        assert self.rows is not None
        rows = self.rows.select(columns)
        split_count = max(1 + rows.nbytes // _SPLIT_BYTES, min(slot_count, len(rows) // BATCH_ROWS))
        row_count = len(rows) // split_count + 1
        starts = range(0, len(rows) or 1, row_count)
        return [_Slice(rows.slice(start, row_count), self.location, start + 1) for start in starts]


@dataclass(frozen=True)
class _Slice:
    rows: pa.Table
    location: str
    first_row_number: int

    def __reduce__(self) -> tuple[type[Self], tuple[pa.Table, str, int]]:
        # A pickled slice would include the buffers of the whole table.
        return type(self), (self.rows.take(np.arange(len(self.rows))), self.location, self.first_row_number)

    def __call__(self) -> Iterator[Batch]:
        row_number = self.first_row_number
        for rows in self.rows.to_batches(BATCH_ROWS):
            yield Batch(convert_to_frame(rows), partial(format_row_location, self.location, row_number))
            row_number += len(rows)


def is_spark_frame(value: object) -> bool:
    """Return whether `value` is a classic or Connect DataFrame, without importing PySpark."""
    return (module := sys.modules.get("pyspark.sql")) is not None and isinstance(value, module.DataFrame)


def _convert_to_arrow(frame: Any, location: str) -> pa.Table:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect().to_arrow()
    if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        return _convert_pandas_frame(frame)
    if not hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "dtype"):
        raise IcuflowError(
            f"{location} must be a Spark, pandas or Polars DataFrame, an Arrow table, a path, or the name of a table "
            f"or temporary view; got {type(frame).__name__}."
        )
    rows = pa.table(frame)
    # Arrow cannot slice string views compactly.
    fields = (field.with_type(pa.large_string()) if field.type == pa.string_view() else field for field in rows.schema)
    return rows.cast(pa.schema(fields))


def _convert_pandas_frame(frame: pd.DataFrame) -> pa.Table:
    """Return the columns of `frame`, after those levels of its index that have a name of their own."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*((name, frame.index.get_level_values(name).to_series()) for name in levels), *frame.items()]
    return pa.table([_convert_pandas_column(column) for _, column in columns], [str(name) for name, _ in columns])


def _convert_pandas_column(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, such as 7.35 and "<0.01", are read as a CSV file's text
        return pa.array(column.astype(object).map(str).mask(column.isna().to_numpy()), pa.string(), from_pandas=True)
