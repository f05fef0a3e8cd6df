"""Stores a classifier in skops's format: JSON and arrays. A file can name classes, but cannot supply or call code."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from icuflow.errors import IcuflowError
from icuflow.models.families.scikit_learn.classes import import_subclass
from icuflow.models.families.scikit_learn.stored_rows import iter_state

_TREE = "sklearn.tree._tree.Tree"
_HISTOGRAM_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
_DATA_CLASSES = frozenset(
    {
        _TREE,
        _HISTOGRAM_TREE,
        "collections.OrderedDict",
        "collections.defaultdict",
        "lightgbm.basic.Booster",
        "numpy.dtype",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.utils._bunch.Bunch",
        "xgboost.core.Booster",
    }
)
"""Trusted besides installed estimator classes, and skops's defaults: containers, arrays, ufuncs and loss classes."""


def serialize_classifier(classifier: Any) -> bytes:
    """Return `classifier` as the content of a .skops file. Raises IcuflowError if its state is not data."""
    import skops.io

    try:
        return skops.io.dumps(classifier)
    except Exception as error:  # the classifier's own `__getstate__` or `__reduce__` can raise anything
        raise IcuflowError(
            f"{type(classifier).__name__} cannot be stored without pickle ({type(error).__name__})."
        ) from None


def deserialize_classifier(content: bytes) -> Any:
    """Return the classifier in the .skops `content`.

    Raises:
        IcuflowError: If it names a function, or a class that is neither trusted nor an installed estimator.
        ValueError: If it is damaged.
    """
    import skops.io

    try:
        class_paths = skops.io.get_untrusted_types(data=content)
        for class_path in sorted(set(class_paths) - _DATA_CLASSES):
            _require_estimator_class(class_path)
        classifier = skops.io.loads(content, trusted=class_paths)
        for value in iter_state(classifier):
            _validate_tree(value)
    except ImportError as error:
        raise IcuflowError(f"The model needs the package {error.name}. Install its requirements.txt.") from None
    except (AttributeError, IndexError, RecursionError, TypeError) as error:
        raise ValueError("invalid .skops file") from error
    if not isinstance(classifier, ClassifierMixin):
        raise ValueError("the .skops file holds no classifier")
    return classifier


def _require_estimator_class(class_path: str) -> None:
    try:
        import_subclass(class_path, BaseEstimator)
    except IcuflowError as error:
        raise IcuflowError(
            f"The classifier's state refers to {class_path}. A model may hold only data and installed scikit-learn "
            f"estimators: {error}"
        ) from None


def _validate_tree(value: Any) -> None:
    """Raise ValueError if `value` is a tree with an invalid child index, which scikit-learn follows unchecked."""
    class_path = f"{type(value).__module__}.{type(value).__name__}"
    if class_path == _TREE:
        left, right, is_split = value.children_left, value.children_right, value.children_left != -1
        has_valid_columns = np.all((value.feature[is_split] >= 0) & (value.feature[is_split] < value.n_features))
    elif class_path == _HISTOGRAM_TREE:
        left, right, is_split = value.nodes["left"], value.nodes["right"], value.nodes["is_leaf"] == 0
        has_valid_columns = np.all(value.nodes["feature_idx"][is_split] >= 0)
    else:
        return
    children = np.array([left[is_split], right[is_split]])
    if not (len(left) and has_valid_columns and np.all((children > np.flatnonzero(is_split)) & (children < len(left)))):
        raise ValueError("a tree has an invalid node index")
