"""A fitted model of the family `sklearn`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xgboost

from icuflow.errors import IcuflowError
from icuflow.models.families.interface import Estimator
from icuflow.models.families.linear import LinearModel
from icuflow.models.families.scikit_learn.storage import deserialize_classifier, serialize_classifier
from icuflow.models.families.trees import TreeModel, embed_preprocessor
from icuflow.models.preprocessing import Preprocessor
from icuflow.models.serialization import pack_arrays, unpack_arrays
from icuflow.study.families import convert_to_log_odds

_DESCRIPTION_FILE = "estimator.json"
_INPUT_FILE = "estimator_input.npz"
_CLASSIFIER_FILE = "classifier.skops"
_CLASSIFIER_ARRAYS_FILE = "classifier.npz"

_MAX_PERMUTATION_COUNT = 8
_PERMUTED_COLUMN_COUNT = 256
"""Models with fewer columns get more permutations, for about the same number of predictions."""
_BATCH_CELL_COUNT = 2**22


@dataclass(frozen=True)
class ClassifierModel(Estimator):
    """A classifier that predicts with its own library. Its output is a probability or a decision value."""

    classifier: Any
    reference: np.ndarray
    """The typical value of each column, to which SHAP values are relative. Training rows cannot be stored for that."""
    uses_decision_function: bool

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        matrix = matrix.astype(np.float64)  # in float32, BLAS rounds a row differently in batches of different sizes
        if self.uses_decision_function:
            return np.asarray(self.classifier.decision_function(matrix), np.float64).reshape(len(matrix))
        return np.asarray(self.classifier.predict_proba(matrix), np.float64)[:, 1]

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Estimate SHAP values from fixed permutations and their reverses, which is exact for pairwise interactions."""
        column_count, rng = matrix.shape[1], np.random.default_rng(0)
        permutation_count = int(np.clip(_PERMUTED_COLUMN_COUNT // column_count, 1, _MAX_PERMUTATION_COUNT))
        ranks = [rng.permutation(column_count) for _ in range(permutation_count)]
        ranks += [column_count - 1 - rank for rank in ranks]
        values = np.zeros((len(matrix), column_count + 1))
        values[:, -1] = self.predict_raw(self.reference[np.newaxis])[0]
        batch_size = max(1, _BATCH_CELL_COUNT // column_count**2)
        for start in range(0, len(matrix), batch_size):
            batch, batch_values = matrix[start : start + batch_size], values[start : start + batch_size]
            for rank in ranks:
                is_included = rank <= np.arange(column_count)[:, np.newaxis]  # step × column
                inputs = np.where(is_included, batch[:, np.newaxis], self.reference).reshape(-1, column_count)
                outputs = self.predict_raw(inputs).reshape(len(batch), column_count)
                batch_values[:, :-1] += np.diff(outputs, prepend=batch_values[:, -1:])[:, rank] / len(ranks)
        return values

    @cached_property
    def content(self) -> bytes:
        """The serialized classifier. It is kept because skops writes different bytes in each call."""
        return serialize_classifier(self.classifier)

    def to_files(self) -> dict[str, bytes]:
        arrays = pack_arrays(reference=self.reference, uses_decision_function=self.uses_decision_function)
        return {_CLASSIFIER_FILE: self.content, _CLASSIFIER_ARRAYS_FILE: arrays}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        arrays, content = unpack_arrays(files[_CLASSIFIER_ARRAYS_FILE]), files[_CLASSIFIER_FILE]
        model = cls(deserialize_classifier(content), arrays["reference"], bool(arrays["uses_decision_function"]))
        vars(model)["content"] = content
        return model


_STORAGE_CLASSES: dict[str, type[Estimator]] = {"trees": TreeModel, "linear": LinearModel, "skops": ClassifierModel}


@dataclass(frozen=True)
class SklearnModel(Estimator):
    """Log-odds from `estimator`, after the imputation and scaling that its classifier needs."""

    class_path: str
    preprocessor: Preprocessor
    estimator: Estimator
    is_probability: bool
    """Whether `estimator` outputs a probability rather than log-odds."""
    requirements: tuple[str, ...]

    @property
    def outputs_probabilities(self) -> bool:
        return self.is_probability

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        raw = self.estimator.predict_raw(self.preprocessor.transform(matrix))
        if not np.isfinite(raw).all():
            raise IcuflowError(f"{self.class_path} predicted NaN or infinity. Check its settings and features.")
        return convert_to_log_odds(raw) if self.is_probability else raw

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Return SHAP values in log-odds. Those of a probability are rescaled in each row, as in Deep SHAP."""
        values = self.estimator.compute_contributions(self.preprocessor.transform(matrix)).astype(np.float64)
        if not self.is_probability:
            return values
        baselines, changes = convert_to_log_odds(values[:, -1]), values[:, :-1].sum(axis=1)
        # Where the changes cancel, the secant's slope is undefined, and that of a short secant replaces it.
        steps = np.where(np.abs(changes) < 1e-9, 1e-9, changes)
        slopes = (convert_to_log_odds(values[:, -1] + steps) - baselines) / steps
        return np.column_stack([values[:, :-1] * slopes[:, np.newaxis], baselines])

    def get_booster(self) -> xgboost.Booster | None:
        booster, column_count = self.estimator.get_booster(), len(self.preprocessor.kept_indices)
        return None if booster is None else embed_preprocessor(booster, self.preprocessor, column_count).booster

    def get_coefficients(self) -> np.ndarray | None:
        return self.estimator.get_coefficients()

    def count_splits(self) -> np.ndarray | None:
        return self.estimator.count_splits()

    def list_requirements(self) -> tuple[str, ...]:
        return self.requirements

    def to_files(self) -> dict[str, bytes]:
        storage = next(name for name, kind in _STORAGE_CLASSES.items() if isinstance(self.estimator, kind))
        description = {"estimator": self.class_path, "storage": storage, "is_probability": self.is_probability}
        content = json.dumps(description | {"requirements": self.requirements}, indent=1).encode()
        return {_DESCRIPTION_FILE: content, _INPUT_FILE: self.preprocessor.to_bytes(), **self.estimator.to_files()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        description = json.loads(files[_DESCRIPTION_FILE])
        return cls(
            description["estimator"],
            Preprocessor.from_bytes(files[_INPUT_FILE]),
            _STORAGE_CLASSES[description["storage"]].from_files(files),
            description["is_probability"],
            tuple(description["requirements"]),
        )
