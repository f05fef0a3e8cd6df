"""Row weights summed by cell and patient once, so that a resample only has to reweight the patients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy.sparse import csr_array

from icuflow.compiled import compile_inline, compile_kernel
from icuflow.evaluation.bootstrap import ResampleCounts
from icuflow.evaluation.inputs import BoolArray, FloatArray, IntArray, find_run_starts

_BLOCK_SIZE = 2**16
_MAX_CACHED_EDGE_COUNT = 1000
_MAX_FLOAT32_ROW_COUNT = 12_000_000
"""float32 counts exactly up to 2**24, which leaves room for a resample, and vectorizes twice as wide."""


@dataclass(frozen=True)
class LabelledSamples:
    """The label, weight and patient index of each sample. Patient indices are int32, and below `patient_count`."""

    label: BoolArray
    weight: FloatArray
    patient: IntArray
    patient_count: int

    @classmethod
    def from_arrays(cls, label: IntArray | BoolArray, patient: IntArray, weight: FloatArray | None = None) -> Self:
        """Return the samples with `label` and `weight` (1 by default), renumbering the `patient` codes from 0."""
        starts = find_run_starts(patient)
        codes, run_indices = np.unique(patient[starts], return_inverse=True)
        patient_indices = run_indices.astype(np.int32).repeat(np.diff(starts, append=patient.size))
        unit_dtype = np.float32 if label.size <= _MAX_FLOAT32_ROW_COUNT else np.float64
        weight = np.ones(label.size, unit_dtype) if weight is None else np.require(weight, np.float64, ("C", "W"))
        return cls(label.astype(bool), weight, patient_indices, codes.size)

    def select_rows(self, row_mask: BoolArray) -> Self:
        """Return the samples in `row_mask`. Patient indices are unchanged, so the same resamples apply."""
        if row_mask.all():
            return self
        return replace(self, label=self.label[row_mask], weight=self.weight[row_mask], patient=self.patient[row_mask])

    def count_patients(self, row_mask: BoolArray) -> int:
        """Return the number of distinct patients in `row_mask`."""
        return int(np.count_nonzero(self.sum_by_patient(row_mask)))

    def sum_by_patient(self, values: FloatArray | BoolArray) -> FloatArray:
        """Return each patient's sum of `values`, which has an entry for each sample."""
        return sum_by_index(self.patient, values, self.patient_count)

    @cached_property
    def minority_patient_count(self) -> int:
        """The number of patients with the label that fewer patients have."""
        return min(self.count_patients(self.label), self.count_patients(~self.label))

    def build_cell_matrix(self, bin_indices: IntArray, bin_count: int) -> "CellMatrix":
        """Return the weights summed by label and bin, given each sample's bin in `bin_indices`, below `bin_count`.

        Cell 2i holds label 0 of bin i, and cell 2i + 1 holds its label 1.
        """
        bin_indices = np.require(bin_indices, np.int32, ("C", "W"))
        arrays = _sum_rows_by_cell(bin_indices, self.label, self.patient, self.weight, 2 * bin_count)
        return CellMatrix(arrays, self.patient_count)


def iter_blocks(row_count: int) -> Iterator[slice]:
    """Yield slices that cover `row_count` rows, and are small enough for temporary arrays not to matter."""
    return (slice(start, start + _BLOCK_SIZE) for start in range(0, row_count, _BLOCK_SIZE))


def assign_bins(edges: np.ndarray, values: np.ndarray, side: Literal["left", "right"] = "left") -> IntArray:
    """Return `np.searchsorted(edges, values, side)` as int32, without an int64 array of that size."""
    indices = np.empty(values.size, np.int32)
    for block in iter_blocks(values.size):
        # Searching in ascending order avoids a cache miss at each step.
        order = values[block].argsort() if edges.size > _MAX_CACHED_EDGE_COUNT else slice(None)
        indices[block][order] = np.searchsorted(edges, values[block][order], side)
    return indices


def sort_by_bin(bin_indices: IntArray, bin_count: int) -> tuple[IntArray, IntArray]:
    """Return the int32 indices of the rows whose entry in `bin_indices` is below `bin_count`, stably sorted by bin.

    The second array has the offset of each bin's rows in the first, and their total.
    """
    return _sort_by_bin(np.require(bin_indices, np.int32, ("C", "W")), bin_count)


def sum_by_index(indices: IntArray, values: FloatArray | BoolArray, size: int) -> FloatArray:
    """Return `np.bincount(indices, values, size)`, without its 64-bit copies of both arguments."""
    values = np.require(values, values.dtype if values.dtype in (bool, np.float32) else np.float64, ("C", "W"))
    return _sum_by_index(np.require(indices, np.int32, ("C", "W")), values, size)


@dataclass(frozen=True)
class CellMatrix:
    """A sparse matrix of cells × patients. Entries with the same cell and patient are summed."""

    arrays: tuple[IntArray, IntArray, FloatArray]
    """The int64 offset of each cell's entries, and the int32 patient and the weight of each entry."""
    patient_count: int

    @classmethod
    def from_dense(cls, values: FloatArray) -> Self:
        """Return the matrix of `values`, which is cells × patients."""
        matrix = csr_array(values)
        return cls((matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data), values.shape[1])

    @cached_property
    def matrix(self) -> csr_array:
        offsets, patient, weight = self.arrays
        return csr_array((weight, patient, offsets), shape=(offsets.size - 1, self.patient_count))

    def sum_cells(self, counts: ResampleCounts) -> FloatArray:
        """Return the total of each cell in each resample of `counts`, as cells × resamples."""
        return _sum_cells(*self.arrays, counts)

    def sum_by_label(self, counts: ResampleCounts) -> tuple[FloatArray, FloatArray]:
        """Return the totals of label 0 and of label 1 in `counts`, for a matrix from `build_cell_matrix`."""
        totals = self.sum_cells(counts)
        return totals[0::2], totals[1::2]


@compile_inline
def accumulate_cell(
    cell: int, offsets: IntArray, patient: IntArray, weight: FloatArray, counts: ResampleCounts, totals: FloatArray
) -> None:
    """Add the weight of `cell` in each resample of `counts` to `totals`.

    `offsets`, `patient` and `weight` are `CellMatrix.arrays`. The inner loop runs over the resamples, which are
    contiguous in memory, so it is vectorized.
    """
    for entry_index in range(offsets[cell], offsets[cell + 1]):
        patient_index, entry_weight = patient[entry_index], weight[entry_index]
        for resample_index in range(totals.size):
            totals[resample_index] += entry_weight * counts[patient_index, resample_index]


@compile_kernel
def _sum_cells(offsets: IntArray, patient: IntArray, weight: FloatArray, counts: ResampleCounts) -> FloatArray:
    totals = np.zeros((offsets.size - 1, counts.shape[1]), weight.dtype)
    for cell in range(offsets.size - 1):
        accumulate_cell(cell, offsets, patient, weight, counts, totals[cell])
    return totals.astype(np.float64)


@compile_kernel
def _sort_by_bin(bin_indices: IntArray, bin_count: int) -> tuple[IntArray, IntArray]:
    offsets = np.zeros(bin_count + 1, np.int64)
    for bin_index in bin_indices:
        if bin_index < bin_count:
            offsets[bin_index + 1] += 1
    offsets = offsets.cumsum()
    rows, next_indices = np.empty(offsets[-1], np.int32), offsets.copy()
    for row, bin_index in enumerate(bin_indices):
        if bin_index < bin_count:
            rows[next_indices[bin_index]] = row
            next_indices[bin_index] += 1
    return rows, offsets


@compile_kernel
def _sum_by_index(indices: IntArray, values: FloatArray | BoolArray, size: int) -> FloatArray:
    sums, run_sum = np.zeros(size), 0.0  # A run of one index is summed in a register.
    for row in range(indices.size):
        run_sum += values[row]
        if row + 1 == indices.size or indices[row + 1] != indices[row]:
            sums[indices[row]] += run_sum
            run_sum = 0.0
    return sums


@compile_kernel
def _sum_rows_by_cell(
    bin_indices: IntArray, label: BoolArray, patient: IntArray, weight: FloatArray, cell_count: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return `CellMatrix.arrays` by a counting sort, which merges a cell's consecutive rows of one patient."""
    offsets, last_patients = np.zeros(cell_count + 1, np.int64), np.full(cell_count, -1, np.int32)
    for row in range(label.size):
        cell = 2 * bin_indices[row] + label[row]
        offsets[cell + 1] += last_patients[cell] != patient[row]
        last_patients[cell] = patient[row]
    offsets = offsets.cumsum()
    entry_patients, entry_weights = np.empty(offsets[-1], np.int32), np.zeros(offsets[-1], weight.dtype)
    last_entries = offsets[:-1] - 1
    last_patients[:] = -1
    for row in range(label.size):
        cell = 2 * bin_indices[row] + label[row]
        last_entries[cell] += last_patients[cell] != patient[row]
        last_patients[cell] = entry_patients[last_entries[cell]] = patient[row]
        entry_weights[last_entries[cell]] += weight[row]
    return offsets, entry_patients, entry_weights
