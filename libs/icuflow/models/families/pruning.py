"""Privacy pruning. A leaf with one patient would disclose their outcome and value ranges, so its split is removed."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from icuflow.compiled import compile_kernel
from icuflow.models.data import MIN_PATIENT_COUNT
from icuflow.models.families.tree_arrays import FlatTrees, create_block, find_leaves, load_row
from icuflow.models.families.trees import TreeModel, TreeNode, build_tree_node, extract_trees, replace_trees


class LeafPatients:
    """The first MIN_PATIENT_COUNT distinct training patients of each leaf of `model`. Tasks can count separately."""

    def __init__(self, model: TreeModel) -> None:
        self._trees = model.flat_trees
        self._leaf_patients = np.zeros((len(self._trees.is_leaf), MIN_PATIENT_COUNT), np.int64)
        self._patient_counts = np.zeros(len(self._trees.is_leaf), np.int64)

    def add_rows(self, matrix: np.ndarray, patients: np.ndarray, row_indices: np.ndarray) -> None:
        """Record the leaves that `row_indices` of the preprocessed `matrix` reach. `patients` has a key per row."""
        _count_patients(
            np.require(matrix, np.float32, ["C", "W"]),
            np.array(patients, np.int64),
            row_indices.astype(np.int64),
            self._trees,
            self._leaf_patients,
            self._patient_counts,
            self._count_small_leaves(),
        )

    def merge_with(self, other: Self) -> Self:
        """Add the patients that `other` recorded for the same model, and return this object."""
        for slot, patients in enumerate(other._leaf_patients.T):
            is_filled = np.arange(MIN_PATIENT_COUNT) < self._patient_counts[:, None]
            is_known = ((self._leaf_patients == patients[:, None]) & is_filled).any(axis=1)
            leaves = np.flatnonzero((slot < other._patient_counts) & ~is_known & ~is_filled[:, -1])
            self._leaf_patients[leaves, self._patient_counts[leaves]] = patients[leaves]
            self._patient_counts[leaves] += 1
        return self

    def prune_model(self, model: TreeModel) -> TreeModel:
        """Return `model`, whose leaves were counted, without those of fewer than MIN_PATIENT_COUNT patients."""
        if not self._count_small_leaves().any():
            return model
        trees = zip(extract_trees(model.booster), self._trees.offsets, strict=False)
        roots = (build_tree_node(tree, self._patient_counts[start:].item) for tree, start in trees)
        return replace_trees(model.booster, list(map(_prune_subtree, roots)))

    def _count_small_leaves(self) -> np.ndarray:
        """Return, for each tree, the number of leaves that have fewer than MIN_PATIENT_COUNT patients so far."""
        is_small = self._trees.is_leaf & (self._patient_counts < MIN_PATIENT_COUNT)
        return np.add.reduceat(is_small, self._trees.offsets[:-1], dtype=np.int64)


def prune_small_leaves(model: TreeModel, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> TreeModel:
    """Return `model` without leaves of fewer than MIN_PATIENT_COUNT patients.

    `batches` yields the training matrix in batches, each with the patient key of each row.
    """
    leaves = LeafPatients(model)
    for matrix, patients in batches:
        leaves.add_rows(matrix, patients, np.arange(len(matrix)))
    return leaves.prune_model(model)


@compile_kernel
def _count_patients(
    matrix: np.ndarray,
    patients: np.ndarray,
    row_indices: np.ndarray,
    trees: FlatTrees,
    leaf_patients: np.ndarray,
    patient_counts: np.ndarray,
    small_leaf_counts: np.ndarray,
) -> None:
    """Record the first distinct patients of each leaf in `leaf_patients`, and their number in `patient_counts`.

    A tree is skipped once its entry in `small_leaf_counts` reaches 0.
    """
    block, leaves = create_block(matrix)
    for start in range(0, len(row_indices), len(block)):
        block_indices = row_indices[start : start + len(block)]
        for row, row_index in enumerate(block_indices):
            load_row(matrix[row_index], block[row])
        for tree in np.flatnonzero(small_leaf_counts):
            find_leaves(trees, int(tree), block, leaves[: len(block_indices)])
            for row, row_index in enumerate(block_indices):
                leaf, count = leaves[row], patient_counts[leaves[row]]
                if count < leaf_patients.shape[1] and patients[row_index] not in leaf_patients[leaf, :count]:
                    leaf_patients[leaf, count], patient_counts[leaf] = patients[row_index], count + 1
                    small_leaf_counts[tree] -= count + 1 == leaf_patients.shape[1]


def _prune_subtree(node: TreeNode) -> TreeNode:
    """Remove the small leaves below `node`. Two leaves merge into their mean; a subtree replaces its small sibling."""
    if not node.children:
        return node
    left, right = map(_prune_subtree, node.children)
    cover, patient_count = left.cover + right.cover, max(left.patient_count, right.patient_count)
    if min(left.patient_count, right.patient_count) >= MIN_PATIENT_COUNT:
        return node._replace(cover=cover, patient_count=patient_count, children=(left, right))
    if left.children or right.children:
        return left if left.children else right
    return TreeNode((left.condition * left.cover + right.condition * right.cover) / cover, cover, patient_count)
