"""scikit-learn's random forest. Its output is a probability, the mean of its trees' event rates."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from icuflow.models.data import FitData
from icuflow.models.families.interface import Learner
from icuflow.models.families.pruning import prune_small_leaves
from icuflow.models.families.tree_arrays import TreeArrays
from icuflow.models.families.trees import TreeModel, build_tree_model, build_tree_node
from icuflow.study.families import ForestSettings


class RandomForestLearner(Learner):
    """Trains with scikit-learn, and converts the trees to an XGBoost booster."""

    step_setting = "trees"

    def __init__(self, data: FitData, settings: ForestSettings, seed: int) -> None:
        self._data = data
        parameters = settings.model_dump(exclude={"trees"})
        self._forest = RandomForestClassifier(**parameters, warm_start=True, random_state=seed)

    def advance_to(self, step: int) -> None:
        self._forest.set_params(n_estimators=step).fit(self._data.matrix, self._data.labels, self._data.weights)

    def get_estimator(self, step: int) -> TreeModel:
        trees = [estimator.tree_ for estimator in self._forest.estimators_[:step]]
        roots = [build_tree_node(convert_tree(tree, 1 / step * tree.value[:, 0, 1])) for tree in trees]
        model = build_tree_model(roots, self._data.matrix.shape[1], is_log_odds=False)
        # Small leaves are common in a forest, so held-out predictions must use the pruned trees too.
        return prune_small_leaves(model, [(self._data.matrix, self._data.patients)])


def convert_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """Return the float32 conditions for which XGBoost's `x < condition` equals scikit-learn's `x <= threshold`."""
    max_threshold = np.nextafter(np.finfo(np.float32).max, np.float32(0))
    nearest = np.clip(thresholds, -max_threshold, max_threshold).astype(np.float32)
    return np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.float32(np.inf)))


def convert_tree(tree: Any, node_values: np.ndarray) -> TreeArrays:
    """Convert a scikit-learn `tree`, whose leaves output their entries of `node_values`."""
    return TreeArrays(
        left_children=tree.children_left.tolist(),
        right_children=tree.children_right.tolist(),
        split_indices=tree.feature.tolist(),
        split_conditions=np.where(tree.children_left < 0, node_values, convert_thresholds(tree.threshold)).tolist(),
        default_left=tree.missing_go_to_left.tolist(),
        loss_changes=[0.0] * tree.node_count,
        sum_hessian=tree.weighted_n_node_samples.tolist(),
    )
