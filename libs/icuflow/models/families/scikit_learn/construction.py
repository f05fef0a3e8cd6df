"""Builds an unfitted classifier from a study's settings. Only the constructors of classifiers are called."""

import re
from collections.abc import Collection, Mapping
from inspect import Parameter, signature
from typing import Any

from sklearn.base import ClassifierMixin

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.models.families.scikit_learn.classes import import_subclass

_OPTION_PATTERN = re.compile(r"[\w:+-]*", re.ASCII)
"""Excludes paths, and the spaces and `=` with which a value could add a parameter to LightGBM's parameter string."""
_FILE_WORDS = frozenset(
    {"file", "filename", "fname", "path", "dir", "directory", "folder", "memory", "checkpoint", "save", "callbacks"}
)
_LIGHTGBM_KEYWORDS = """
    bagging_fraction bagging_freq cat_l2 cat_smooth data_sample_strategy deterministic drop_rate extra_trees
    feature_fraction feature_fraction_bynode force_col_wise force_row_wise interaction_constraints is_unbalance
    lambda_l1 lambda_l2 linear_lambda linear_tree max_bin max_delta_step max_drop min_data_in_bin min_data_in_leaf
    min_gain_to_split min_sum_hessian_in_leaf monotone_constraints monotone_constraints_method monotone_penalty
    neg_bagging_fraction other_rate path_smooth pos_bagging_fraction scale_pos_weight skip_drop top_rate use_missing
    verbose verbosity zero_as_missing
"""
"""The learning parameters that LightGBM takes as `**kwargs`. Others name files or hosts."""


def build_classifier(class_path: str, settings: Mapping[str, Any], seed: int) -> Any:
    """Return the classifier `class_path` with `settings`, one thread, and `seed` as its default `random_state`.

    A value `{estimator: PATH, settings: {...}}` is a nested classifier, and a key `a__b` sets `b` of the nested `a`.

    Raises:
        IcuflowError: If a class is not a classifier, or a setting is unknown or could name a file.
    """
    classifier_class = import_subclass(class_path, ClassifierMixin)
    parameter_names = _list_parameters(classifier_class)
    arguments = {name: _convert_setting(name, value, seed) for name, value in settings.items()}
    nested_arguments = {name: arguments.pop(name) for name in settings if "__" in name}
    _require_known_names(class_path, arguments, parameter_names)
    if "random_state" in parameter_names and arguments.get("random_state") is None:
        arguments["random_state"] = seed
    is_lightgbm = _is_lightgbm(classifier_class)
    if is_lightgbm or "n_jobs" in arguments or classifier_class.__module__.startswith("xgboost."):
        arguments["n_jobs"] = 1
    if is_lightgbm and "verbosity" not in arguments:
        arguments.setdefault("verbose", -1)
    try:
        classifier = classifier_class(**arguments)
        _require_known_names(class_path, nested_arguments, classifier.get_params())
        return classifier.set_params(**nested_arguments)
    except (AttributeError, TypeError, ValueError) as error:
        raise IcuflowError(f"Cannot construct {class_path}: {error}") from None


def get_default_value(class_path: str, name: str) -> Any:
    """Return the default of the parameter `name` of the classifier `class_path`, or None if it has none."""
    return _list_parameters(import_subclass(class_path, ClassifierMixin)).get(name)


def has_nested_classifier(value: Any) -> bool:
    """Return whether the setting `value` is or contains a nested classifier."""
    if isinstance(value, Mapping):
        return "estimator" in value
    return isinstance(value, list | tuple) and any(map(has_nested_classifier, value))


def _is_lightgbm(classifier_class: type) -> bool:
    return any(base.__module__.startswith("lightgbm.") for base in classifier_class.__mro__)


def _list_parameters(classifier_class: type) -> dict[str, Any]:
    """Map parameter names to defaults. A constructor with `**kwargs` also has the parameters of its base class."""
    defaults = dict.fromkeys(_LIGHTGBM_KEYWORDS.split() if _is_lightgbm(classifier_class) else ())
    for base in classifier_class.__mro__[:-1]:
        if "__init__" in vars(base):
            _, *parameters = signature(vars(base)["__init__"]).parameters.values()
            named = (item for item in parameters if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY))
            defaults = {item.name: item.default for item in named} | defaults
            if all(item.kind is not Parameter.VAR_KEYWORD for item in parameters):
                break
    return defaults


def _require_known_names(class_path: str, names: Collection[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise IcuflowError(f"{class_path} has an {format_unknown_name('setting', name, valid_names)}")


def _convert_setting(name: str, value: Any, seed: int) -> Any:
    """Return the constructor's argument for the JSON `value` of the setting `name`."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if value and not is_number and _FILE_WORDS.intersection(name.lower().split("_")):
        raise IcuflowError(f"The setting '{name}' could access files or run code, so a study cannot set it.")
    if isinstance(value, str) and not _OPTION_PATTERN.fullmatch(value):
        raise IcuflowError(
            f"The setting '{name}' must be a plain option name, without dots, slashes or spaces. "
            "Write a nested classifier as {estimator: PATH, settings: {...}}."
        )
    if isinstance(value, list | tuple):
        items = [_convert_setting(name, item, seed) for item in value]
        is_named_classifier = len(value) == 2 and isinstance(value[0], str) and has_nested_classifier(value[1])
        return tuple(items) if is_named_classifier else items
    if not isinstance(value, Mapping):
        return value
    if not has_nested_classifier(value):
        # JSON turns the keys of `class_weight` into text.
        return {int(key) if key.isdecimal() else key: _convert_setting(key, item, seed) for key, item in value.items()}
    class_path, settings = value["estimator"], value.get("settings", {})
    if value.keys() - {"estimator", "settings"} or not isinstance(class_path, str) or not isinstance(settings, Mapping):
        raise IcuflowError(f"The setting '{name}' must have the form {{estimator: PATH, settings: {{...}}}}.")
    return build_classifier(class_path, settings, seed)
