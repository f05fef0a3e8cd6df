"""Classifiers of a user's own, which no list of names could know."""

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin


class MeanDifference(ClassifierMixin, BaseEstimator):
    """It has no `sample_weight` and no `decision_function`."""

    def __init__(self, scale=1.0, log_file=None):
        self.scale, self.log_file = scale, log_file

    def fit(self, matrix, labels):
        self.classes_, self.event_rate_ = np.array([0, 1]), labels.mean()
        self.direction_ = matrix[labels == 1].mean(axis=0) - matrix[labels == 0].mean(axis=0)
        self.memory_ = self.build_memory(matrix)
        return self

    def build_memory(self, matrix):
        return None

    def predict_proba(self, matrix):
        probabilities = expit(self.scale * matrix @ self.direction_)
        return np.column_stack([1 - probabilities, probabilities])


class Prototypes(MeanDifference):
    def build_memory(self, matrix):
        return {"prototypes": [row.tolist() for row in matrix[:2]]}


class ProjectedRows(MeanDifference):
    def build_memory(self, matrix):
        return matrix[matrix[:, 0] > 0] @ np.full((matrix.shape[1], 3), 0.37)


class RowNorms(MeanDifference):
    def build_memory(self, matrix):
        return np.linalg.norm(matrix, axis=1)


class RowsOfLargeData(MeanDifference):
    def build_memory(self, matrix):
        return matrix[:5].copy() if len(matrix) > 1000 else None


class StoredFunction(MeanDifference):
    def build_memory(self, matrix):
        return print


class LabelsOnly(ClassifierMixin, BaseEstimator):
    def fit(self, matrix, labels):
        return self

    def predict(self, matrix):
        return np.zeros(len(matrix))
