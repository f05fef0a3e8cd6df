"""Rows of a user's table in the form in which they reach the tasks."""

import hashlib
import io
from bisect import bisect_right
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.timelines.batch import get_timestamps

_BLOCK_ROW_COUNT = 50_000


@dataclass(frozen=True)
class UserRows:
    """Compressed blocks of rows in the order of a lake's partitions, so that a task decodes only its own stays'.

    Spark ships the blocks as a broadcast variable or as data, and they are never stored.
    """

    blocks: tuple[bytes, ...]
    first_keys: tuple[tuple[int, str], ...]
    """The admission time and the id of each block's first stay. No stay spans two blocks."""
    row_count: int
    digest: str
    """A hash of the values, which depends on neither the file's format nor its order."""

    @classmethod
    def from_frame(cls, rows: pl.DataFrame) -> Self:
        """Encode `rows`, which are not empty and have `stay_id`, `admit_time`, `time` and other integer columns."""
        rows = rows.sort("admit_time", "stay_id", "time")
        block_index = (pl.int_range(pl.len()) - pl.int_range(pl.len()).over("stay_id")) // _BLOCK_ROW_COUNT
        digest, blocks, first_keys = hashlib.sha256(), [], []
        for block in rows.with_columns(_block=block_index).partition_by("_block", include_key=False):
            first_keys.append((block["admit_time"][0], block["stay_id"][0]))
            digest.update(block.write_csv().encode())
            # Offsets from admission repeat among stays, so they compress far better than times.
            offsets = block.with_columns(pl.col("time") - pl.col("admit_time")).drop("admit_time")
            offsets.write_parquet(buffer := io.BytesIO(), statistics=False)
            blocks.append(buffer.getvalue())
        return cls(tuple(blocks), tuple(first_keys), rows.height, digest.hexdigest()[:16])

    def select_stays(self, stays: pa.Table) -> dict[str, np.ndarray]:
        """Return the columns of the rows of `stays`, sorted by `stay`, an index into `stays`, and by `time`."""
        keys = pl.DataFrame({"admit_time": get_timestamps(stays, "admit_time"), "stay_id": pl.Series(stays["stay_id"])})
        indices = {max(bisect_right(self.first_keys, key) - 1, 0) for key in keys.iter_rows()} or {0}
        rows = pl.concat(pl.read_parquet(self.blocks[index]) for index in sorted(indices))
        rows = rows.join(keys.with_columns(stay=pl.int_range(pl.len())), on="stay_id", how="inner")
        rows = rows.with_columns(pl.col("time") + pl.col("admit_time")).drop("stay_id", "admit_time")
        return {column.name: column.to_numpy() for column in rows.sort("stay", "time")}
