"""Fits a scikit-learn classifier, and tests it on random data before a study starts."""

import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from icuflow.errors import IcuflowError
from icuflow.models.data import FitData
from icuflow.models.families.interface import Estimator, Learner
from icuflow.models.families.pruning import prune_small_leaves
from icuflow.models.families.scikit_learn import conversion, stored_rows
from icuflow.models.families.scikit_learn.classes import find_requirements
from icuflow.models.families.scikit_learn.construction import build_classifier, get_default_value, has_nested_classifier
from icuflow.models.families.scikit_learn.model import ClassifierModel, SklearnModel
from icuflow.models.imputation import compute_typical_values
from icuflow.models.preprocessing import Preprocessor, compute_scaling
from icuflow.study.families import SklearnSettings
from icuflow.study.models import FitConfig
from icuflow.study.tuning import Range
from icuflow.thread_limits import limit_native_threads

_VERIFICATION_ROW_COUNT = 2000
_MAX_REPEAT_FACTOR = 4
_MAX_REPEATED_ROW_COUNT = 500_000
_PROBE_ROW_COUNTS = (401, 809)
"""Primes, so that an array of another origin is unlikely to have a multiple of them as its size."""
_PROBE_COLUMN_COUNT = 7


class _FitError(IcuflowError):
    """The classifier's `fit` raised an error."""


class SklearnLearner(Learner):
    """Fits once. The run has a single step, because a classifier's settings are opaque."""

    step_setting = "estimator_class"

    def __init__(self, data: FitData, settings: SklearnSettings, seed: int) -> None:
        self._class_path = settings.estimator_class
        self.classifier = classifier = build_classifier(self._class_path, settings.parameters, seed)
        if empty_columns := np.flatnonzero(np.isnan(data.matrix).all(axis=0)).tolist():  # possible in an inner split
            data = replace(data, matrix=data.matrix.copy())
            data.matrix[:, empty_columns] = 0
        self._preprocessor = _fit_preprocessor(classifier, data.matrix)
        self.data = replace(data, matrix=self._preprocessor.transform(data.matrix))
        _fit_classifier(classifier, self.data, seed)

    @classmethod
    def validate_config(cls, config: FitConfig) -> None:
        """Construct every listed candidate, and fit each combination of classes on random data."""
        for index, (value, settings) in enumerate(_iter_candidates(config)):
            classifier = build_classifier(settings.estimator_class, settings.parameters, 0)
            if not hasattr(classifier, "predict_proba"):
                if not hasattr(classifier, "decision_function"):
                    raise IcuflowError(f"{settings.estimator_class} has neither predict_proba nor decision_function.")
                if config.calibration.method == "none":
                    raise IcuflowError(f"{settings.estimator_class} has no predict_proba, so it needs a `calibration`.")
            if index == 0 or has_nested_classifier(value):
                _probe_classifier(settings.model_dump_json())

    @staticmethod
    def is_integer_setting(settings: SklearnSettings, name: str, domain: Range) -> bool:
        default = get_default_value(settings.estimator_class, name)
        has_integer_bounds = domain.low % 1 == domain.high % 1 == 0
        return has_integer_bounds and not isinstance(default, float) and (isinstance(default, int) or domain.low >= 1)

    def advance_to(self, step: str) -> None:
        """Do nothing, because the constructor fits the classifier."""

    def get_estimator(self, step: str) -> SklearnModel:
        classifier, data = self.classifier, self.data
        sample = data.matrix[:: 1 + len(data.matrix) // _VERIFICATION_ROW_COUNT]
        estimator: Estimator
        if conversion.is_tree_ensemble(classifier) and (trees := conversion.convert_trees(classifier, sample)):
            estimator = prune_small_leaves(trees, [(data.matrix, data.patients)])
            is_probability = conversion.is_forest(classifier)
        else:
            if stored_rows.contains_exact_rows(classifier, data.matrix):
                raise _build_stored_rows_error(self._class_path)
            is_probability = not _has_log_odds(classifier, sample)
            estimator = ClassifierModel(classifier, compute_typical_values(data.matrix), not is_probability)
            if not is_probability and self._preprocessor.scaling is not None:
                log_odds = estimator.predict_raw(sample)
                estimator = conversion.convert_linear_model(classifier, sample, log_odds) or estimator
        requirements = _list_requirements(classifier, isinstance(estimator, ClassifierModel))
        return SklearnModel(self._class_path, self._preprocessor, estimator, is_probability, requirements)


def _fit_preprocessor(classifier: Any, matrix: np.ndarray) -> Preprocessor:
    """Impute for a classifier that rejects NaN. Then standardize, unless it has trees or rejects negative values."""
    preprocessor, tags = Preprocessor(np.arange(matrix.shape[1])), get_tags(classifier).input_tags
    if tags.allow_nan:
        return preprocessor
    preprocessor = replace(preprocessor, fill_values=compute_typical_values(matrix))
    if tags.positive_only or conversion.is_tree_ensemble(classifier):
        return preprocessor
    return replace(preprocessor, scaling=compute_scaling(preprocessor.transform(matrix)))


def _fit_classifier(classifier: Any, data: FitData, seed: int) -> None:
    if data.weights is not None and not has_fit_parameter(classifier, "sample_weight"):
        data = replace(data.select_rows(_repeat_indices(data.weights, seed)), weights=None)
    arguments = {} if data.weights is None else {"sample_weight": data.weights.astype(np.float64)}
    try:
        with limit_native_threads():
            classifier.fit(data.matrix, data.labels.astype(np.int64), **arguments)
    except MemoryError:
        raise
    except Exception as error:  # each library has its own error classes
        # Later lines, arrays and quoted decimals may be patients' values.
        message = re.sub(r"\[[^\]]*\d[^\]]*\]?|\d+\.\d{3,}", "…", str(error).strip().partition("\n")[0])
        raise _FitError(f"{type(classifier).__name__}.fit raised {type(error).__name__}: {message}") from error
    if data.weights is not None and not conversion.is_tree_ensemble(classifier):
        stored_rows.remove_row_weights(classifier, data.weights)


def _repeat_indices(weights: np.ndarray, seed: int) -> np.ndarray:
    """Return row indices in proportion to `weights`, by systematic resampling.

    Within a size limit, every row occurs. Independent draws would lose most events once negatives are subsampled.
    """
    weights = weights.astype(np.float64)
    max_row_count = min(_MAX_REPEAT_FACTOR * len(weights), max(len(weights), _MAX_REPEATED_ROW_COUNT))
    scale = min(1 / weights[weights > 0].min(), max_row_count / weights.sum())
    boundaries = np.floor(np.cumsum(weights * scale) + np.random.default_rng(seed).random())
    return np.repeat(np.arange(len(weights)), np.diff(boundaries, prepend=0).astype(np.int64))


def _has_log_odds(classifier: Any, matrix: np.ndarray) -> bool:
    """Return whether `decision_function` is the log-odds of `predict_proba`, or the classifier's only output."""
    if not hasattr(classifier, "decision_function") or not hasattr(classifier, "predict_proba"):
        return not hasattr(classifier, "predict_proba")
    decisions = np.ravel(classifier.decision_function(matrix))
    probabilities = classifier.predict_proba(matrix)[:, 1]
    return decisions.shape == probabilities.shape and np.allclose(expit(decisions), probabilities, 0, 1e-5)


def _list_requirements(classifier: Any, uses_skops: bool) -> tuple[str, ...]:
    estimators = [classifier]
    if uses_skops:
        estimators += [item for item in stored_rows.iter_state(classifier) if isinstance(item, BaseEstimator)]
    packages = [type(item).__module__.partition(".")[0] for item in estimators] + ["sklearn", "skops"] * uses_skops
    return tuple(requirement for name in dict.fromkeys(packages) for requirement in find_requirements(name))


def _build_stored_rows_error(class_path: str) -> IcuflowError:
    return IcuflowError(
        f"{class_path} stores training rows, or a value for each of them, so its model would hold patients' records. "
        "Choose a classifier that keeps only coefficients, weights or trees."
    )


def _iter_candidates(config: FitConfig) -> Iterator[tuple[Any, SklearnSettings]]:
    """Yield the first candidate, and then each listed value or bound of the search with the settings that use it."""
    space: dict[str, list[Any]] = {}
    for name, domain in (config.tuning.space if config.tuning else {}).items():
        if isinstance(domain, Range):
            convert = int if SklearnLearner.is_integer_setting(config.settings, name, domain) else float
            space[name] = [convert(domain.low), convert(domain.high)]
        else:
            space[name] = list(domain)
    first = config.settings.model_dump() | {name: values[0] for name, values in space.items()}
    yield None, SklearnSettings.model_validate(first)
    for name, values in space.items():
        yield from ((value, SklearnSettings.model_validate(first | {name: value})) for value in values[1:])


@cache
def _probe_classifier(settings_json: str) -> None:
    """Raise IcuflowError if the classifier of `settings_json` fails on random data, stores it, or cannot be saved."""
    settings = SklearnSettings.model_validate(json.loads(settings_json))
    with warnings.catch_warnings(action="ignore"):
        try:
            _probe_settings(settings)
        except _FitError as error:
            if isinstance(error.__cause__, TypeError):  # includes scikit-learn's error for an invalid parameter
                raise
            # A setting such as `max_samples` or `monotonic_cst` can fit the real data's shape and not the probe's.
            nested = {name: value for name, value in settings.parameters.items() if has_nested_classifier(value)}
            _probe_settings(SklearnSettings(estimator_class=settings.estimator_class, **nested))


def _probe_settings(settings: SklearnSettings) -> None:
    classifiers = []
    is_positive = get_tags(build_classifier(settings.estimator_class, settings.parameters, 0)).input_tags.positive_only
    for row_count in _PROBE_ROW_COUNTS:
        learner = SklearnLearner(_generate_probe_data(row_count, is_positive), settings, 0)
        classifiers.append(learner.classifier)
        if stored_rows.contains_row_fragments(learner.classifier, learner.data.matrix):
            raise _build_stored_rows_error(settings.estimator_class)
        model = learner.get_estimator(settings.estimator_class)
        if model.estimator.get_booster() is not None:  # only the trees are stored
            return
    if stored_rows.grows_with_rows(classifiers[0], classifiers[1], *_PROBE_ROW_COUNTS):
        raise _build_stored_rows_error(settings.estimator_class)
    matrix = _generate_probe_data(_PROBE_ROW_COUNTS[0], is_positive).matrix
    try:
        loaded_model = SklearnModel.from_files(model.to_files())
        is_reproduced = np.allclose(loaded_model.predict_raw(matrix), model.predict_raw(matrix), 0, 1e-7)
    except (AttributeError, TypeError, ValueError):
        is_reproduced = False
    if not is_reproduced:
        raise IcuflowError(f"{settings.estimator_class} does not give the same predictions after saving and loading.")


def _generate_probe_data(row_count: int, is_positive: bool) -> FitData:
    """Return standardized random rows, which a classifier's own standardization therefore does not disguise."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(row_count, _PROBE_COLUMN_COUNT))
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    labels = (rng.random(row_count) < expit(matrix[:, 0])).astype(np.int8)
    return FitData((np.abs(matrix) if is_positive else matrix).astype(np.float32), labels, np.arange(row_count), ())
