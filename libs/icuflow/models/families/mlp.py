"""A multilayer perceptron: trained by scikit-learn, and stored as its weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Self

import numpy as np
from scipy.special import logit

from icuflow.models.data import FitData
from icuflow.models.families.interface import EarlyStoppingLearner, Estimator
from icuflow.models.serialization import pack_arrays, unpack_arrays
from icuflow.study.families import MLPSettings

_NETWORK_FILE = "network.npz"


@dataclass(frozen=True)
class MLPModel(Estimator):
    """A feed-forward network whose output is log-odds."""

    layers: tuple[np.ndarray, ...]
    """Each layer's weights, inputs by units, with the biases as a last row. Hidden units are ReLUs."""

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        *_, output = self._iter_preactivations(matrix)
        return output[:, 0]

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Apply Deep SHAP (DeepLIFT's rescale rule) relative to the training mean, which is 0 after scaling."""
        *hidden, _ = self._iter_preactivations(matrix)
        *references, bias = self._iter_preactivations(np.zeros((1, matrix.shape[1])))
        multipliers = self.layers[-1][:-1].T
        for layer, actual, reference in zip(self.layers[-2::-1], hidden[::-1], references[::-1], strict=True):
            input_delta, output_delta = actual - reference, np.maximum(actual, 0) - np.maximum(reference, 0)
            multipliers = (multipliers * output_delta / np.where(input_delta == 0, 1, input_delta)) @ layer[:-1].T
        return np.column_stack([multipliers * matrix, np.full(len(matrix), bias.item())])

    def _iter_preactivations(self, matrix: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each layer's output for `matrix` before its activation function."""
        for layer in self.layers:
            preactivations = matrix @ layer[:-1] + layer[-1]
            yield preactivations
            matrix = np.maximum(preactivations, 0)

    def to_files(self) -> dict[str, bytes]:
        return {_NETWORK_FILE: pack_arrays(**{f"layer{index}": layer for index, layer in enumerate(self.layers)})}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        arrays = unpack_arrays(files[_NETWORK_FILE])
        return cls(tuple(arrays[f"layer{index}"] for index in range(len(arrays))))


class MLPLearner(EarlyStoppingLearner):
    """Trains one epoch in each step, because scikit-learn's early stopping splits by row and not by patient."""

    step_setting = "epochs"

    def __init__(self, data: FitData, settings: MLPSettings, seed: int) -> None:
        from sklearn.neural_network import MLPClassifier

        self._rng = np.random.default_rng(seed)
        self._data, self._epoch_count = data, 0
        self._networks: dict[int, MLPModel] = {}
        self._classifier = MLPClassifier(
            settings.layers,
            alpha=settings.alpha,
            batch_size=min(settings.batch_size, len(data.labels)),
            learning_rate_init=settings.learning_rate,
            random_state=np.random.RandomState(seed),  # a plain seed would give every epoch the same order
        )
        self._initialize_output_layer()

    def _initialize_output_layer(self) -> None:
        """Start with zero weights and the log-odds of the event rate as the bias.

        Otherwise a small cohort spends its epochs on learning the base rate, and ranks patients by random weights.
        """
        data, classifier = self._data, self._classifier
        first_batch = slice(classifier.batch_size)
        # The first call allocates the weights.
        classifier.partial_fit(data.matrix[first_batch], data.labels[first_batch], classes=[0, 1])
        classifier.coefs_[-1][:] = 0
        classifier.intercepts_[-1][:] = logit(np.average(data.labels, weights=data.weights))

    def advance_to(self, step: int) -> None:
        for _ in range(self._epoch_count, step):
            self._train_epoch()
        self._epoch_count = step
        pairs = zip(self._classifier.coefs_, self._classifier.intercepts_, strict=True)
        self._networks[step] = MLPModel(tuple(np.vstack(pair, dtype=np.float64) for pair in pairs))

    def get_estimator(self, step: int) -> MLPModel:
        return self._networks[step]

    def _train_epoch(self) -> None:
        data, partial_fit = self._data, self._classifier.partial_fit
        if data.weights is None:
            partial_fit(data.matrix, data.labels)
        elif "sample_weight" in signature(partial_fit).parameters:
            partial_fit(data.matrix, data.labels, sample_weight=data.weights.astype(np.float32))
        else:  # before scikit-learn 1.7, rows are drawn in proportion to their weights instead
            sample = data.resample_by_weight(self._rng)
            partial_fit(sample.matrix, sample.labels)
