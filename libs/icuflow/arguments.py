"""Validation of the arguments of public functions and methods. A parameter's name determines its type."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import wraps
from inspect import Parameter, signature
from numbers import Integral
from os import PathLike, fspath
from typing import Any

from icuflow.errors import IcuflowError, format_unknown_name

_MAX_PATH_LENGTH = 4000
_MAX_NAME_LENGTH = 255


@dataclass(frozen=True)
class ArgumentType:
    """The values that a parameter accepts."""

    description: str
    convert: Callable[[Any], Any]
    """Returns the normalized value. It raises TypeError for a wrong type, and ValueError with any other cause."""


def _convert_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    if not value.strip():
        raise ValueError("an empty string")
    if "\0" in value:
        raise ValueError("a string with a NUL character")
    return value


def _convert_path(value: Any) -> str:
    path = _convert_text(fspath(value) if isinstance(value, PathLike) else value)
    if len(path) > _MAX_PATH_LENGTH or ("://" not in path and max(map(len, path.split("/"))) > _MAX_NAME_LENGTH):
        raise ValueError("a name that is too long")
    return path


def _convert_flag(value: Any) -> bool:
    if not (isinstance(value, bool) or _is_instance(value, "numpy", "bool_")):
        raise TypeError
    return bool(value)


def _convert_integer(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError
    return int(value)


def _convert_count(value: Any) -> int:
    if (count := _convert_integer(value)) < 1:
        raise ValueError(count)
    return count


def _convert_id(value: Any) -> str:
    return _convert_text(value) if isinstance(value, str) else str(_convert_integer(value))


def _convert_list(value: Any, convert_item: Callable[[Any], str]) -> list[str]:
    """Convert each item of the iterable `value`, or `value` itself as the only item."""
    if isinstance(value, bytes | Mapping) or _is_table(value):
        raise TypeError
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else None
    try:
        return [convert_item(item) for item in ([value] if items is None else items)]
    except TypeError:
        if items is None:
            raise
        raise ValueError("an item of another type") from None


def _convert_partitions(value: Any) -> frozenset[int]:
    return frozenset(map(_convert_integer, value))


def _is_instance(value: Any, module_name: str, class_name: str) -> bool:
    """Test the class of `value` without importing its module, since an instance implies that it is imported."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def _is_table(value: Any) -> bool:
    """Return whether `value` is a Spark, pandas or Polars frame, or an Arrow table."""
    return hasattr(type(value), "columns")


def _is_named_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


def _build_path_type(description: str, is_object: Callable[[Any], bool]) -> ArgumentType:
    """Return the type of a parameter that takes a path or a name, or else an object that passes `is_object`."""
    return ArgumentType(description, lambda value: value if is_object(value) else _convert_path(value))


_TEXT = ArgumentType("a string", _convert_text)
_FLAG = ArgumentType("True or False", _convert_flag)
_DIRECTORY = ArgumentType("the path or URI of a directory", _convert_path)
_MODEL_URI = ArgumentType("a model URI, such as result.model_uris['24h'] or models:/NAME@candidate", _convert_path)
_STUDY = _build_path_type(
    "a Study, or its YAML file, built-in name or dict",
    lambda value: _is_named_mapping(value) or _is_instance(value, "icuflow.study.study", "Study"),
)
_TRAINED_STUDY = ArgumentType(
    "a Study or its name, a run id, or the result of train or evaluate_predictions",
    lambda value: value if _is_instance(value, "icuflow.training.result", "TrainResult") else _STUDY.convert(value),
)

ARGUMENT_TYPES: dict[str, ArgumentType] = {
    **dict.fromkeys(("source", "site", "metric", "table", "name", "model", "lookahead", "test_set", "window"), _TEXT),
    "format": _TEXT,
    **dict.fromkeys(("rebuild", "latest", "replace", "append", "verify"), _FLAG),
    **dict.fromkeys(("stay_id", "fold"), ArgumentType("a string or an integer", _convert_id)),
    **dict.fromkeys(("stays", "seed"), ArgumentType("an integer", _convert_integer)),
    **dict.fromkeys(("out", "output_directory"), _DIRECTORY),
    **dict.fromkeys(("uri", "model_uri"), _MODEL_URI),
    **dict.fromkeys(
        ("overrides", "columns", "concepts", "attributes"),
        ArgumentType("a list of strings", lambda value: _convert_list(value, _convert_text)),
    ),
    "patient_ids": ArgumentType("an id or a list of ids", lambda value: _convert_list(value, _convert_id)),
    "partitions": ArgumentType("a set of integers", _convert_partitions),
    "sample_count": ArgumentType("a positive integer", _convert_count),
    "as_of": ArgumentType(
        "a datetime or a string", lambda value: value if isinstance(value, date) else _convert_text(value)
    ),
    "since": ArgumentType(
        "a date, or a string such as 2024-03-01 or 90d",
        lambda value: value.isoformat() if isinstance(value, date) else _convert_text(value),
    ),
    "lake": _build_path_type(
        "a Lake, or its path, URI or catalog:CATALOG.SCHEMA",
        lambda value: _is_instance(value, "icuflow.lake.lake", "Lake"),
    ),
    "study": _STUDY,
    **dict.fromkeys(("compare.study", "against"), _TRAINED_STUDY),
    "path": _build_path_type(
        "a directory, or a dict of DataFrames by table name, such as {'stays': stays, 'events': events}",
        _is_named_mapping,
    ),
    "mapping": _build_path_type("a YAML file, a built-in name or a dict", _is_named_mapping),
    "predictions": _build_path_type(
        "a DataFrame or the path of a table", lambda value: _is_table(value) or _is_named_mapping(value)
    ),
}
"""By parameter name, or by FUNCTION.PARAMETER. A function validates any other parameter itself."""


def validate_arguments[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Wrap `function` so that a missing, unknown or invalid argument raises IcuflowError.

    Arguments are converted by ARGUMENT_TYPES. None is accepted where it is the parameter's default. The message gives
    an invalid value's type and never its content, which could be a patient's id.
    """
    function_signature, function_name = signature(function), function.__name__
    parameters = function_signature.parameters
    has_keywords = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
        if not has_keywords and (unknown_names := [name for name in kwargs if name not in parameters]):
            message = format_unknown_name("argument", unknown_names[0], parameters.keys() - {"self"})
            raise IcuflowError(f"{function_name}: {message}")
        try:
            bound = function_signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(name for name in parameters if name != "self")
            raise IcuflowError(f"{function_name}({names}): {error}.") from None
        for name, value in bound.arguments.items():
            argument_type = ARGUMENT_TYPES.get(f"{function_name}.{name}", ARGUMENT_TYPES.get(name))
            if argument_type and not (value is None and parameters[name].default is None):
                bound.arguments[name] = _convert_argument(f"{function_name}: {name}", argument_type, value)
        return function(*bound.args, **bound.kwargs)

    return call_function


def _convert_argument(location: str, argument_type: ArgumentType, value: Any) -> Any:
    try:
        return argument_type.convert(value)
    except (TypeError, ValueError) as error:
        cause = type(value).__name__ if isinstance(error, TypeError) else error
        raise IcuflowError(f"{location} must be {argument_type.description}; got {cause}.") from None
