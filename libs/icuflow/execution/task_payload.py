"""Sends a task's function as data where it is too large for a closure.

Spark Connect puts a closure inside the request, which is limited to 128 MiB, but uploads a large table in chunks.
A classic session broadcasts large closures itself.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from icuflow.execution.executor import TaskFunction

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAX_CLOSURE_BYTES = 8 << 20

_PAYLOAD_COLUMN = "_icuflow_payload"
_ROW_ID_COLUMN = "_icuflow_row_id"
_PARTITION_ROW_LIMIT = 1 << 33
"""The lower 33 bits of `monotonically_increasing_id` are a row's index in its partition."""

type BatchFunction = TaskFunction[pa.RecordBatch, pa.RecordBatch]


def attach_payload(frame: DataFrame, pickled_function: bytes) -> tuple[DataFrame, BatchFunction]:
    """Return `frame` with `pickled_function` in the first row of each partition, and a small function that runs it.

    The function does not run on a partition without rows.
    """
    from pyspark.sql.functions import col, monotonically_increasing_id, when

    payload = frame.sparkSession.createDataFrame(pa.table({"blob": [zlib.compress(pickled_function, level=1)]}))
    is_first_row = col(_ROW_ID_COLUMN) % _PARTITION_ROW_LIMIT == 0
    frame = frame.withColumn(_ROW_ID_COLUMN, monotonically_increasing_id())
    return frame.withColumn(_PAYLOAD_COLUMN, when(is_first_row, payload.scalar())).drop(_ROW_ID_COLUMN), _run_payload


def _run_payload(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    if (first_batch := next(batches, None)) is not None:
        function = pickle.loads(zlib.decompress(first_batch[_PAYLOAD_COLUMN][0].as_buffer()))
        yield from function(batch.drop_columns(_PAYLOAD_COLUMN) for batch in chain([first_batch], batches))
