"""Converts fitted tree ensembles and linear classifiers to icuflow's own estimators.

Those have exact SHAP values, can be pruned, and load with any later version of the classifier's library.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost
from scipy.special import expit, logit
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier

from icuflow.execution.private_api import list_histogram_tree_nodes
from icuflow.models.families.forest import convert_thresholds, convert_tree
from icuflow.models.families.linear import LinearModel
from icuflow.models.families.tree_arrays import TreeArrays
from icuflow.models.families.trees import (
    TreeModel,
    TreeNode,
    build_tree_model,
    build_tree_node,
    extract_trees,
)

_TOLERANCE = 1e-4
_FORESTS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
_BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.HistGradientBoostingClassifier, xgboost.XGBClassifier)


def is_forest(classifier: Any) -> bool:
    """Return whether `classifier` predicts the mean of its trees' probabilities."""
    return isinstance(classifier, (*_FORESTS, DecisionTreeClassifier))


def is_tree_ensemble(classifier: Any) -> bool:
    """Return whether `classifier` is of a class that `convert_trees` can read."""
    lightgbm_class = getattr(sys.modules.get("lightgbm"), "LGBMClassifier", ())
    return is_forest(classifier) or isinstance(classifier, (*_BOOSTERS, lightgbm_class))


def convert_trees(classifier: Any, matrix: np.ndarray) -> TreeModel | None:
    """Return the trees of `classifier`, whose sum is a forest's probability or a booster's log-odds.

    Return None unless they reproduce its probabilities for `matrix`, as categorical splits and linear leaves do not.
    """
    try:
        roots = _extract_roots(classifier)
    except (AttributeError, KeyError, RecursionError, ValueError):
        return None
    probabilities, column_count = classifier.predict_proba(matrix)[:, 1], matrix.shape[1]
    model = build_tree_model(roots, column_count, is_log_odds=not is_forest(classifier))
    if is_forest(classifier):
        return model if np.allclose(model.predict_raw(matrix), probabilities, 0, _TOLERANCE) else None
    index = np.abs(probabilities - 0.5).argmin()  # the most precise log-odds
    intercept = float(logit(np.float64(probabilities[index])) - model.predict_raw(matrix[[index]])[0])
    if not np.isfinite(intercept):
        return None
    model = build_tree_model([_shift_leaves(roots[0], intercept), *roots[1:]], column_count, is_log_odds=True)
    return model if np.allclose(expit(model.predict_raw(matrix)), probabilities, 0, _TOLERANCE) else None


def convert_linear_model(classifier: Any, matrix: np.ndarray, log_odds: np.ndarray) -> LinearModel | None:
    """Return the coefficients of `classifier` as a model, or None unless they reproduce its `log_odds` for `matrix`."""
    try:
        slopes = np.asarray(classifier.coef_, np.float64).reshape(matrix.shape[1])
        model = LinearModel(slopes, float(np.ravel(classifier.intercept_)[0]))
    except (AttributeError, IndexError, TypeError, ValueError):
        return None
    return model if np.allclose(model.predict_raw(matrix), log_odds, _TOLERANCE, _TOLERANCE) else None


def _extract_roots(classifier: Any) -> list[TreeNode]:
    if is_forest(classifier):
        trees = [item.tree_ for item in (classifier.estimators_ if isinstance(classifier, _FORESTS) else [classifier])]
        arrays = [convert_tree(tree, tree.value[:, 0, 1] / len(trees)) for tree in trees]
    elif isinstance(classifier, ensemble.GradientBoostingClassifier):
        trees = [item.tree_ for item in classifier.estimators_[:, 0]]
        arrays = [convert_tree(tree, tree.value[:, 0, 0] * classifier.learning_rate) for tree in trees]
    elif isinstance(classifier, ensemble.HistGradientBoostingClassifier):
        arrays = list(map(_convert_histogram_tree, list_histogram_tree_nodes(classifier)))
    elif isinstance(classifier, xgboost.XGBClassifier):
        arrays = extract_trees(classifier.get_booster())
    else:
        document = classifier.booster_.dump_model()
        scale = 1 / len(document["tree_info"]) if document["average_output"] else 1
        return [_convert_lightgbm_node(tree["tree_structure"], scale) for tree in document["tree_info"]]
    return list(map(build_tree_node, arrays))


def _convert_histogram_tree(nodes: np.ndarray) -> TreeArrays:
    is_leaf = nodes["is_leaf"] > 0
    left, right = (np.where(is_leaf, -1, nodes[side].astype(np.int64)).tolist() for side in ("left", "right"))
    return TreeArrays(
        left_children=left,
        right_children=right,
        split_indices=nodes["feature_idx"].tolist(),
        split_conditions=np.where(is_leaf, nodes["value"], convert_thresholds(nodes["num_threshold"])).tolist(),
        default_left=nodes["missing_go_to_left"].tolist(),
        loss_changes=nodes["gain"].tolist(),
        sum_hessian=nodes["count"].tolist(),
    )


def _convert_lightgbm_node(node: Mapping[str, Any], scale: float) -> TreeNode:
    if "split_feature" not in node:
        return TreeNode(node["leaf_value"] * scale, max(node.get("leaf_count", 1), 1), 0)
    threshold = float(node["threshold"])  # raises ValueError for a set of categories
    # LightGBM reads NaN as 0 in a column that had no missing value in training.
    default_left = threshold >= 0 if node["missing_type"] == "None" else node["default_left"]
    children = tuple(_convert_lightgbm_node(node[side], scale) for side in ("left_child", "right_child"))
    condition, cover = float(convert_thresholds(np.array(threshold))), sum(child.cover for child in children)
    return TreeNode(condition, cover, 0, children, node["split_feature"], int(default_left), node["split_gain"])


def _shift_leaves(node: TreeNode, offset: float) -> TreeNode:
    if not node.children:
        return node._replace(condition=node.condition + offset)
    return node._replace(children=tuple(_shift_leaves(child, offset) for child in node.children))
