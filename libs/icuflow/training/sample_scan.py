"""Scan a feature table in tasks, as batches of samples that carry the study's stay indices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.models.patient_splits import hash_keys, hash_patient_ids

if TYPE_CHECKING:
    from icuflow.execution.executor import Executor, Job
    from icuflow.lake.lake import Lake
    from icuflow.lake.store import Partition

BLOCK_CELL_COUNT = 2**22
"""The default size of a block: 16 MiB of float32."""
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2
_TRANSPOSE_ROW_COUNT = 512
"""The rows of a column-major block that are transposed at once, so that they stay in the CPU cache."""


@dataclass(frozen=True)
class SampleBatch:
    """Rows of one partition of a feature table. A stay's rows may span several batches."""

    stays: np.ndarray
    """The int32 stay index of each row."""
    rows: pa.Table
    """`stay_id`, `hour` and the requested columns."""
    lake_index: int
    partition_index: int

    def __len__(self) -> int:
        return len(self.stays)

    @property
    def hours(self) -> np.ndarray:
        return self.rows["hour"].to_numpy()

    def select_rows(self, selection: np.ndarray) -> Self:
        """Return the rows that `selection`, a boolean mask or an index array, selects."""
        if selection.dtype != bool:
            return replace(self, stays=self.stays[selection], rows=self.rows.take(selection))
        return self if selection.all() else replace(self, stays=self.stays[selection], rows=self.rows.filter(selection))

    def iter_blocks(self, max_cells: int = BLOCK_CELL_COUNT) -> Iterator[Self]:
        """Yield consecutive slices of at most `max_cells` cells, or of one row, without copying."""
        row_count = max(1, max_cells // self.rows.num_columns)
        for start in range(0, len(self), row_count):
            yield replace(self, stays=self.stays[start : start + row_count], rows=self.rows.slice(start, row_count))

    def to_matrix(self, columns: Sequence[str]) -> np.ndarray:
        """Return the numeric `columns` as a row-major float32 matrix, with NaN for null."""
        matrix, start = np.empty((len(self), len(columns)), np.float32), 0
        for batch in self.rows.select(columns).to_batches() if columns else ():
            # NumPy transposes several times faster than Arrow converts to row-major order.
            block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            for offset in range(0, len(block), _TRANSPOSE_ROW_COUNT):
                chunk = block[offset : offset + _TRANSPOSE_ROW_COUNT]
                matrix[start : start + len(chunk)] = chunk
                start += len(chunk)
        return matrix

    def compute_priorities(self, seed: int, interval_hours: float = 1) -> np.ndarray:
        """Return `compute_priorities` of these rows."""
        return compute_priorities(self.stays, self.hours, seed, interval_hours)


def compute_priorities(stays: np.ndarray, hours: np.ndarray, seed: int, interval_hours: float = 1) -> np.ndarray:
    """Return a number in [0, 1) for each sample, which is uniform over seeds and does not depend on storage.

    Each stay starts a golden-ratio sequence at a random offset. The samples below any threshold are therefore spread
    evenly over a stay that is sampled every `interval_hours`, and few of them are nearly identical neighbours.
    """
    offsets = hash_keys(stays, seed) / 2.0**64
    return (offsets + hours * (_GOLDEN_RATIO_CONJUGATE / interval_hours)) % 1


@dataclass(frozen=True)
class StayLookup:
    """Maps stay ids to stay indices. It takes 12 bytes for each stay and holds no id, so closures can capture it."""

    id_hashes: np.ndarray
    """In ascending order."""
    indices: np.ndarray

    @classmethod
    def from_ids(cls, stay_ids: Iterable[str], indices: np.ndarray | None = None) -> Self:
        """Map each of `stay_ids` to its entry in `indices`, by default to its position."""
        id_hashes = hash_patient_ids(stay_ids)
        order = np.argsort(id_hashes)
        return cls(id_hashes[order], (order if indices is None else indices[order]).astype(np.int32))

    def find_indices(self, stay_ids: pa.ChunkedArray) -> np.ndarray:
        """Return the stay index of each of `stay_ids`, or -1 for an unknown id."""
        if not len(self.indices):
            return np.full(len(stay_ids), -1, np.int32)
        encoded = pc.dictionary_encode(stay_ids.cast(pa.string()).combine_chunks())
        id_hashes = hash_patient_ids(encoded.dictionary.to_pylist())
        positions = np.searchsorted(self.id_hashes, id_hashes).clip(max=len(self.indices) - 1)
        indices = np.where(self.id_hashes[positions] == id_hashes, self.indices[positions], -1)
        return indices.astype(np.int32)[encoded.indices.to_numpy()]


@dataclass(frozen=True)
class SampleTable:
    """The rows of the feature table named `table` whose stays are in `lookup`."""

    lake: Lake
    table: str
    lookup: StayLookup
    lake_index: int = 0

    def scan(self, columns: Sequence[str], executor: Executor) -> Job[SampleBatch]:
        """Return a job of `executor` that yields non-empty batches with `stay_id`, `hour` and `columns`."""
        names = list(dict.fromkeys(["stay_id", "hour", *columns]))
        partitions = self.lake.store.scan(self.lake.get_snapshot(self.table), names, executor)
        return partitions.flat_map(partial(_build_batches, self.lookup, self.lake_index))


def _build_batches(lookup: StayLookup, lake_index: int, partition: Partition) -> Iterator[SampleBatch]:
    stays = lookup.find_indices(partition.rows["stay_id"])
    if (is_known := stays >= 0).any():
        yield SampleBatch(stays, partition.rows, lake_index, partition.partition_index).select_rows(is_known)
