import numpy as np
import pytest

from icuflow.models.weights import compute_metric_weights, compute_training_weights
from icuflow.study.models import Weights

PATIENTS = np.array([7, 7, 7, 7, 7, 7, 9])
LABELS = np.array([0, 0, 0, 0, 1, 1, 0], np.int8)


def test_a_row_weight_is_the_inverse_of_its_patients_row_count_in_that_class():
    assert compute_metric_weights(Weights(patients=True), LABELS, PATIENTS).tolist() == [0.25] * 4 + [0.5] * 2 + [1]


def test_class_weights_balance_the_classes_with_a_mean_of_one():
    weights = compute_training_weights(Weights(classes=True, patients=True), LABELS, PATIENTS)
    assert weights[LABELS == 1].sum() == pytest.approx(weights[LABELS == 0].sum())
    assert weights.mean() == pytest.approx(1)


def test_metrics_use_sampling_weights_but_not_class_weights():
    sampling_weights = np.where(LABELS == 0, 5.0, 1.0)
    assert (
        compute_metric_weights(Weights(classes=True), LABELS, PATIENTS, sampling_weights).tolist()
        == sampling_weights.tolist()
    )
