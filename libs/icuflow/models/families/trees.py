"""Tree ensembles from any library, stored as XGBoost boosters for one file format and exact SHAP values."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import xgboost

from icuflow.models.families.interface import Estimator
from icuflow.models.families.tree_arrays import FlatTrees, TreeArrays, flatten_trees, sum_leaves
from icuflow.models.preprocessing import Preprocessor

_BOOSTER_FILE = "booster.ubj"
_NO_PARENT = 2**31 - 1
MIN_FLAT_ROW_COUNT = 4096
"""From this many rows, flattening the trees pays off. `sum_leaves` gives the same bits as XGBoost."""


@dataclass(frozen=True)
class TreeModel(Estimator):
    """A sum of trees."""

    booster: xgboost.Booster

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        if len(matrix) < MIN_FLAT_ROW_COUNT or not self.booster.num_boosted_rounds():
            return self.booster.inplace_predict(matrix, predict_type="margin").astype(np.float64)
        return sum_leaves(self.flat_trees, matrix, self._base_margin).astype(np.float64)

    @cached_property
    def flat_trees(self) -> FlatTrees:
        return flatten_trees(extract_trees(self.booster), self.booster.num_features())

    @cached_property
    def _base_margin(self) -> float:
        row = np.zeros((1, self.booster.num_features()), np.float32)
        return float(replace_trees(self.booster[:1], []).predict_raw(row)[0])

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        return self.booster.predict(xgboost.DMatrix(matrix), pred_contribs=True)

    def get_booster(self) -> xgboost.Booster:
        return self.booster

    def count_splits(self) -> np.ndarray:
        counts = self.booster.get_score(importance_type="weight")
        return np.array([counts.get(f"f{index}", 0) for index in range(self.booster.num_features())])

    def to_files(self) -> dict[str, bytes]:
        return {_BOOSTER_FILE: bytes(self.booster.save_raw("ubj"))}

    @classmethod
    def from_booster(cls, booster: xgboost.Booster) -> Self:
        """Copy the trees of `booster` without its training state, exactly as saving and loading would."""
        return cls.from_bytes(bytes(booster.save_raw("ubj")))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Load a booster from its JSON or UBJSON `content`, for prediction on one thread."""
        # Idle OpenMP threads spin, which slows a request of a few rows on a busy machine.
        return cls(xgboost.Booster({"nthread": 1}, model_file=bytearray(content)))

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        return cls.from_bytes(files[_BOOSTER_FILE])


class TreeNode(NamedTuple):
    """A node of a linked tree. A leaf has no children, and its `condition` is its output."""

    condition: float
    cover: float
    patient_count: int
    """A lower bound on the number of training patients who reach the node."""
    children: tuple["TreeNode", ...] = ()
    column: int = 0
    default_left: int = 0
    gain: float = 0.0


def extract_trees(booster: xgboost.Booster) -> list[TreeArrays]:
    """Return the trees of `booster` as arrays."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return [TreeArrays(*(tree[field] for field in TreeArrays._fields)) for tree in trees]


def build_tree_node(tree: TreeArrays, count_patients: Callable[[int], int] = lambda _: 0, index: int = 0) -> TreeNode:
    """Return the subtree of `tree` at the node `index`. `count_patients` maps a leaf's index to its patient count."""
    if tree.left_children[index] < 0:
        return TreeNode(tree.split_conditions[index], tree.sum_hessian[index], count_patients(index))
    child_indices = tree.left_children[index], tree.right_children[index]
    children = tuple(build_tree_node(tree, count_patients, child_index) for child_index in child_indices)
    split = tree.split_indices[index], tree.default_left[index], tree.loss_changes[index]
    return TreeNode(tree.split_conditions[index], tree.sum_hessian[index], 0, children, *split)


def replace_trees(booster: xgboost.Booster, roots: Sequence[TreeNode]) -> TreeModel:
    """Return a model with the objective, base score and column count of `booster`, and the trees at `roots`."""
    document = json.loads(booster.save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    model["gbtree_model_param"]["num_trees"] = str(len(roots))
    model["iteration_indptr"] = list(range(len(roots) + 1))
    model["tree_info"] = [0] * len(roots)
    model["trees"] = [_serialize_tree(index, root, booster.num_features()) for index, root in enumerate(roots)]
    return TreeModel.from_bytes(json.dumps(document).encode())


def build_tree_model(roots: Sequence[TreeNode], column_count: int, is_log_odds: bool) -> TreeModel:
    """Return the sum of the trees at `roots`. If `is_log_odds`, its booster predicts the sigmoid of that sum."""
    parameters = {"objective": "binary:logistic", "base_score": 0.5} if is_log_odds else {"base_score": 0}
    template = xgboost.DMatrix(np.zeros((1, column_count), np.float32), [0], nthread=1)
    return replace_trees(xgboost.train(parameters, template, num_boost_round=0), roots)


def embed_preprocessor(booster: xgboost.Booster, preprocessor: Preprocessor, column_count: int) -> TreeModel:
    """Return trees that read `column_count` raw columns, and predict as `booster` does after `preprocessor`.

    `preprocessor` may only select columns and fill in constants. A missing value follows its fill value's branch.
    """
    document = json.loads(booster.save_raw("json"))
    document["learner"]["learner_model_param"]["num_feature"] = str(column_count)
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        is_split = np.array(tree["left_children"]) >= 0
        columns = np.where(is_split, tree["split_indices"], 0)
        if preprocessor.fill_values is not None:
            goes_left = preprocessor.fill_values[columns] < np.array(tree["split_conditions"], np.float32)
            tree["default_left"] = np.where(is_split, goes_left, tree["default_left"]).tolist()
        tree["split_indices"] = np.where(is_split, preprocessor.kept_indices[columns], tree["split_indices"]).tolist()
        tree["tree_param"]["num_feature"] = str(column_count)
    return TreeModel.from_bytes(json.dumps(document).encode())


def _serialize_tree(tree_id: int, root: TreeNode, column_count: int) -> dict[str, Any]:
    """Serialize `root` breadth-first, because XGBoost's predictor expects a right child directly after its sibling."""
    nodes, parents, left_children = [root], [_NO_PARENT], []
    for index, node in enumerate(nodes):
        left_children.append(len(nodes) if node.children else -1)
        nodes.extend(node.children)
        parents.extend([index] * len(node.children))
    tree = TreeArrays(
        left_children=left_children,
        right_children=[left + 1 if left > 0 else -1 for left in left_children],
        split_indices=[node.column for node in nodes],
        split_conditions=[float(node.condition) for node in nodes],
        default_left=[node.default_left for node in nodes],
        loss_changes=[float(node.gain) for node in nodes],
        sum_hessian=[float(node.cover) for node in nodes],
    )
    shape = {"num_deleted": 0, "num_feature": column_count, "num_nodes": len(nodes), "size_leaf_vector": 1}
    return tree._asdict() | {
        "id": tree_id,
        "parents": parents,
        "base_weights": [0.0 if node.children else float(node.condition) for node in nodes],
        "split_type": [0] * len(nodes),
        "tree_param": {key: str(value) for key, value in shape.items()},
        **{key: [] for key in ("categories", "categories_nodes", "categories_segments", "categories_sizes")},
    }
