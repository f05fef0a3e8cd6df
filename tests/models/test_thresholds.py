import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_curve

from icuflow.models.thresholds import choose_threshold
from icuflow.study.models import Threshold

SCORED_ROWS = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 1), st.integers(1, 4)), max_size=40).map(
    lambda rows: np.array([*rows, (4, 1, 1)], float).T
)


@given(SCORED_ROWS, st.sampled_from([0.5, 0.8, 1.0]))
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(table, target):
    scores, labels, weights = table
    _, recall, thresholds = precision_recall_curve(labels, scores, sample_weight=weights)
    assert choose_threshold(Threshold(sensitivity=target), *table) == thresholds[recall[:-1] >= target].max()


@given(SCORED_ROWS, st.sampled_from(["best_f1", "break_even"]))
def test_no_threshold_has_a_better_f1_or_break_even_point(table, rule):
    scores, labels, weights = table
    precision, recall, thresholds = precision_recall_curve(labels, scores, sample_weight=weights)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    objective = (f1 if rule == "best_f1" else np.minimum(precision, recall))[:-1]
    assert objective[thresholds == choose_threshold(Threshold(rule=rule), *table)] == pytest.approx(objective.max())
