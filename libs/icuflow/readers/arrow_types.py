"""Converts Arrow batches to Polars frames, including Parquet and Spark types that Polars cannot store or format."""

from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

_MAX_DECIMAL_PRECISION = 38
_MAX_DECIMAL_SCALE = 18
"""The maximum scale of a narrowed decimal256. It is more precise than a float, and leaves 20 digits for an id."""


def convert_to_frame(batch: pa.RecordBatch) -> pl.DataFrame:
    """Return `batch` as a frame. Zoned timestamps keep their instants, and UUIDs become text."""
    return pl.DataFrame(pa.record_batch([_normalize_array(array) for array in batch.columns], batch.schema.names))


def _normalize_array(array: pa.Array) -> pa.Array:
    data_type = array.type
    if isinstance(data_type, pa.UuidType):
        return pa.array([value and str(UUID(bytes=value)) for value in array.storage.to_pylist()], pa.string())
    if isinstance(data_type, pa.BaseExtensionType):
        return _normalize_array(array.storage)
    if pa.types.is_timestamp(data_type) and data_type.tz:  # Polars rejects an offset such as +05:30 as a zone
        return array.cast(pa.timestamp(data_type.unit, "UTC"))
    if pa.types.is_decimal256(data_type):
        return _narrow_decimal(array)
    if pa.types.is_float16(data_type):
        return array.cast(pa.float32())
    return array


def _narrow_decimal(array: pa.Array) -> pa.Array:
    scale = min(array.type.scale, _MAX_DECIMAL_SCALE)
    try:
        return pc.round(array, scale).cast(pa.decimal128(_MAX_DECIMAL_PRECISION, scale))
    except pa.ArrowInvalid:  # A value has too many integer digits.
        return array.cast(pa.float64())
