"""Send columns of samples through `Executor.shuffle`, and restore their order by stay and hour in a task."""

import pickle
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from icuflow.execution.executor import BlobGroup

type Columns = Mapping[str, np.ndarray]
"""Arrays whose first axis runs over samples. They include `stay` and `hour`."""

VALUES_PER_SAMPLE = 64
"""What predicting or evaluating a sample costs, in feature cells. Threads then get at most 1.6 million samples."""
_CODEC = "zstd"


@dataclass(frozen=True)
class _EncodedBlock:
    source: Hashable
    first_sample: tuple[int, float]
    row_count: int
    columns: dict[str, tuple[np.dtype, tuple[int, ...], bytes]]
    """The dtype, the shape of one row, and the compressed values."""


def encode_columns(source: Hashable, columns: Columns) -> bytes:
    """Return non-empty `columns` as a blob. The blocks of one `source` must have the same columns."""
    encoded = {
        name: (values.dtype, values.shape[1:], pa.compress(values.tobytes(), _CODEC, asbytes=True))
        for name, values in columns.items()
    }
    first_sample = int(columns["stay"][0]), float(columns["hour"][0])
    return pickle.dumps(_EncodedBlock(source, first_sample, len(columns["stay"]), encoded))


def select_column_rows(columns: Columns, selection: np.ndarray) -> Columns:
    """Return the rows of `columns` that `selection`, a boolean mask or an index array, selects."""
    return {name: values[selection] for name, values in columns.items()}


def split_columns(columns: Columns, keys: np.ndarray) -> Iterable[tuple[int, Columns]]:
    """Yield each distinct value of `keys`, which has an entry for each row, with its rows of `columns`."""
    return ((int(key), select_column_rows(columns, keys == key)) for key in np.unique(keys))


class SortedColumns(Mapping[str, np.ndarray]):
    """The columns of one source, sorted by stay and hour. They stay compressed, and each access decodes one."""

    def __init__(self, blocks: Sequence[_EncodedBlock]) -> None:
        self._blocks = sorted(blocks, key=lambda block: block.first_sample)
        self.row_count = sum(block.row_count for block in blocks)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._decode_column(name) if self._order is None else self._decode_column(name)[self._order]

    def defer_column(self, name: str) -> "DeferredColumn":
        """Return the column `name` still compressed, without a reference to the other columns."""
        column = SortedColumns([replace(block, columns={name: block.columns[name]}) for block in self._blocks])
        column._order = self._order
        return DeferredColumn(column, name)

    def __contains__(self, name: object) -> bool:
        return name in self._blocks[0].columns

    def __iter__(self) -> Any:
        return iter(self._blocks[0].columns)

    def __len__(self) -> int:
        return len(self._blocks[0].columns)

    @cached_property
    def _order(self) -> np.ndarray | None:
        """The permutation that sorts the rows, or None if they are sorted, as they usually are."""
        stay, hour = self._decode_column("stay"), self._decode_column("hour")
        if _is_sorted(stay, hour):
            return None
        order = np.argsort(stay, kind="stable").astype(np.int32)  # fast on runs, and enough if they do not interleave
        return order if _is_sorted(stay[order], hour[order]) else np.lexsort((hour, stay)).astype(np.int32)

    def _decode_column(self, name: str) -> np.ndarray:
        dtype, row_shape, _ = self._blocks[0].columns[name]
        values, start = np.empty((self.row_count, *row_shape), dtype), 0
        for block in self._blocks:
            target = values[start : start + block.row_count]
            content = pa.decompress(block.columns[name][2], target.nbytes, _CODEC, asbytes=True)
            target[:] = np.frombuffer(content, dtype).reshape(target.shape)
            start += block.row_count
        return values


@dataclass(frozen=True)
class DeferredColumn:
    """An array-like column that each `np.asarray` decodes."""

    columns: SortedColumns
    name: str

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.columns[self.name], dtype)


def _is_sorted(stay: np.ndarray, hour: np.ndarray) -> bool:
    return bool(((stay[1:] > stay[:-1]) | ((stay[1:] == stay[:-1]) & (hour[1:] >= hour[:-1]))).all())


def decode_sources(group: BlobGroup) -> dict[Any, SortedColumns]:
    """Return the columns of each source in `group`, whose blobs are released."""
    blocks = defaultdict(list)
    while group.blobs:
        block = pickle.loads(group.blobs.pop())
        blocks[block.source].append(block)
    pa.default_memory_pool().release_unused()  # Spark's blobs were in Arrow's pool, which NumPy does not reuse.
    return {source: SortedColumns(source_blocks) for source, source_blocks in blocks.items()}
