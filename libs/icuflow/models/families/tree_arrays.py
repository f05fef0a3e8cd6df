"""Trees as flat arrays, which a block of rows descends level by level, without a branch for the CPU to mispredict."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from icuflow.compiled import compile_inline, compile_inner_loop, compile_kernel, to_unsigned

_BLOCK_ROW_COUNT = 64


class TreeArrays(NamedTuple):
    """A tree in XGBoost's format, whose JSON keys are the field names. Each list has one entry for each node."""

    left_children: Sequence[int]
    """-1 in a leaf."""
    right_children: Sequence[int]
    split_indices: Sequence[int]
    split_conditions: Sequence[float]
    """Values below the condition branch left. For a leaf, this is its output."""
    default_left: Sequence[int]
    loss_changes: Sequence[float]
    sum_hessian: Sequence[float]


class FlatTrees(NamedTuple):
    """The nodes of all trees, in their order. A row moves to `left_children`, plus 1 unless it is below the threshold.

    A leaf has the threshold -inf, and leads to itself.
    """

    offsets: np.ndarray
    """The index of each tree's root, followed by the number of nodes."""
    depths: np.ndarray
    left_children: np.ndarray
    columns: np.ndarray
    """Indices into a row of `load_row`."""
    thresholds: np.ndarray
    outputs: np.ndarray
    is_leaf: np.ndarray


def flatten_trees(trees: Sequence[TreeArrays], column_count: int) -> FlatTrees:
    """Concatenate `trees`, which read `column_count` columns. As in XGBoost, a right child follows its sibling."""
    sizes = [len(tree.left_children) for tree in trees]
    offsets = np.cumsum([0, *sizes])
    left, _, columns, conditions, default_left, *_ = (np.array([*chain(*field)]) for field in zip(*trees, strict=True))
    is_leaf, conditions, tree_indices = left < 0, conditions.astype(np.float32), np.arange(len(trees)).repeat(sizes)
    left = np.where(is_leaf, np.arange(len(left)) - 1, left + offsets[tree_indices])
    depths, level = np.zeros(len(trees), np.int64), offsets[:-1]
    while (level := level[~is_leaf[level]]).size:
        depths[np.unique(tree_indices[level])] += 1
        level = np.concatenate([left[level], left[level] + 1])
    thresholds = np.where(is_leaf, -np.inf, conditions.clip(np.finfo(np.float32).min))
    columns = np.where(is_leaf, 0, columns + column_count * default_left)
    return FlatTrees(offsets, depths, left.astype(np.int32), columns.astype(np.uint32), thresholds, conditions, is_leaf)


def sum_leaves(trees: FlatTrees, matrix: np.ndarray, base_margin: float) -> np.ndarray:
    """Return `base_margin` plus the leaves that each row of `matrix` reaches, summed in float32 as XGBoost does."""
    sums = np.full(len(matrix), base_margin, np.float32)
    _add_leaves(trees, np.require(matrix, np.float32, ["C", "W"]), sums)
    return sums


@compile_kernel
def _add_leaves(trees: FlatTrees, matrix: np.ndarray, sums: np.ndarray) -> None:
    block, leaves = create_block(matrix)
    for start in range(0, len(matrix), len(block)):
        block_sums = sums[start : start + len(block)]
        for row in range(len(block_sums)):
            load_row(matrix[start + row], block[row])
        for tree in range(len(trees.depths)):
            find_leaves(trees, tree, block, leaves[: len(block_sums)])
            for row in range(len(block_sums)):
                block_sums[row] += trees.outputs[leaves[row]]


@compile_inline
def create_block(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return uninitialized arrays for some rows of `matrix` as `load_row` writes them, and for their leaves."""
    return np.empty((_BLOCK_ROW_COUNT, 2 * matrix.shape[1]), np.float32), np.empty(_BLOCK_ROW_COUNT, np.uint32)


@compile_inner_loop
def load_row(values: np.ndarray, target: np.ndarray) -> None:
    """Write `values` to `target` twice: as they are, where NaN branches right, and with NaN as -inf to branch left."""
    for column in range(len(values)):
        target[column] = value = values[column]
        target[to_unsigned(len(values) + column)] = np.float32(-np.inf) if np.isnan(value) else value


@compile_inner_loop
def find_leaves(trees: FlatTrees, tree: int, block: np.ndarray, leaves: np.ndarray) -> None:
    """Fill `leaves` with the leaf of `tree` that each of the first rows of `block` reaches."""
    for row in range(len(leaves)):
        leaves[row] = trees.offsets[tree]
    for _ in range(trees.depths[tree]):
        for row in range(len(leaves)):
            node = leaves[row]
            leaves[row] = trees.left_children[node] + (not block[row, trees.columns[node]] < trees.thresholds[node])
