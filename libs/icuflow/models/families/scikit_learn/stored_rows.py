"""Inspects the state of a fitted classifier for copies of its training rows."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Real
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

_AGGREGATE_CLASS_NAMES = frozenset({"Tree", "TreePredictor", "_BinMapper", "Booster", "RandomState", "Generator"})
"""Their arrays hold thresholds or a random state. They grow with the training data, but hold none of its rows."""
_AGGREGATE_PACKAGES = frozenset({"sklearn", "lightgbm", "xgboost", "numpy"})
_MIN_MATCH_COUNT = 3
_MIN_ROW_GROWTH = 100
_TOLERANCE = 1e-6


def iter_state(value: Any, visited: dict[int, Any] | None = None) -> Iterator[Any]:
    """Yield `value` and every object in its state, except the contents of trees."""
    visited = {} if visited is None else visited
    if value is None or isinstance(value, Real | type | FunctionType | ModuleType) or id(value) in visited:
        return
    visited[id(value)] = value  # the reference keeps the id of a temporary state from being reused
    yield value
    for child in _list_children(value):
        yield from iter_state(child, visited)


def remove_row_weights(classifier: Any, weights: np.ndarray) -> None:
    """Clear each attribute in `classifier` that is a copy of `weights`, as bagging keeps one."""
    for item in list(iter_state(classifier)):
        for name, value in list(getattr(item, "__dict__", {}).items()):
            if _is_numeric_array(value) and value.shape == weights.shape and np.allclose(value, weights):
                setattr(item, name, None)


def contains_exact_rows(classifier: Any, matrix: np.ndarray) -> bool:
    """Return whether an array in `classifier` has several distinct rows of the float32 `matrix`."""
    width = matrix.shape[1]
    candidates = (rows for array in _iter_matrices(classifier) for rows in (array, array.T) if rows.shape[1] == width)
    with np.errstate(over="ignore"):
        stored_rows = {row.tobytes() for rows in candidates for row in rows.astype(np.float32)}
    if width == 1 or not stored_rows:
        return False
    return len(stored_rows.intersection(row.tobytes() for row in matrix)) >= _MIN_MATCH_COUNT


def contains_row_fragments(classifier: Any, matrix: np.ndarray) -> bool:
    """Return whether an array in `classifier` has adjacent values from one row of the random, continuous `matrix`."""
    order = np.argsort(matrix, axis=None)
    values, row_indices = matrix.ravel()[order].astype(np.float64), order // matrix.shape[1]
    for array in _iter_arrays(classifier):
        for flat in (array.ravel(), array.T.ravel()):
            positions = np.searchsorted(values, flat - _TOLERANCE).clip(max=len(values) - 1)
            rows = np.where(np.abs(values[positions] - flat) <= _TOLERANCE, row_indices[positions], -1)
            continues_row = (rows[1:] >= 0) & (rows[1:] == rows[:-1]) & (positions[1:] != positions[:-1])
            if (continues_row[1:] & continues_row[:-1] & (positions[2:] != positions[:-2])).any():
                return True
    return False


def grows_with_rows(small_fit: Any, large_fit: Any, small_row_count: int, large_row_count: int) -> bool:
    """Return whether a classifier keeps values for each row, even transformed ones, given fits on two row counts."""
    fits = ((small_fit, small_row_count), (large_fit, large_row_count))
    if all(any(array.size and array.size % count == 0 for array in _iter_arrays(fit)) for fit, count in fits):
        return True
    small_length, large_length = (
        sum(length for array in _iter_matrices(fit) for length in array.shape if length >= _MIN_ROW_GROWTH)
        for fit, _ in fits
    )
    return large_length - small_length >= _MIN_ROW_GROWTH


def _list_children(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    value_class = type(value)
    if value_class.__name__ in _AGGREGATE_CLASS_NAMES and value_class.__module__.split(".")[0] in _AGGREGATE_PACKAGES:
        return []
    try:
        return [value.__getstate__()]
    except TypeError:  # it cannot be serialized either
        return []


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _iter_arrays(classifier: Any) -> Iterator[np.ndarray]:
    """Yield the numeric arrays, sparse matrices, byte strings and regular lists of numbers in `classifier`."""
    for value in iter_state(classifier):
        if _is_numeric_array(value):
            yield value
        elif sparse.issparse(value):
            yield value.toarray()
        elif isinstance(value, bytes | bytearray):
            yield np.frombuffer(value, np.uint8)[np.newaxis]
        elif isinstance(value, list | tuple | set | dict):
            items = list(value.values() if isinstance(value, dict) else value)
            if items and all(isinstance(item, Real | list | tuple) or _is_numeric_array(item) for item in items):
                with suppress(TypeError, ValueError):
                    yield np.array(items, np.float64)


def _iter_matrices(classifier: Any) -> Iterator[np.ndarray]:
    return (array.reshape(-1, array.shape[-1]) for array in _iter_arrays(classifier) if array.ndim > 1 and array.size)
