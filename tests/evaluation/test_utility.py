import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.utility import build_utility_metric
from icuflow.models.thresholds import choose_threshold
from icuflow.models.utility import compute_alert_gains
from icuflow.study.models import Threshold


def compute_reference_reward(hours_after_onset, is_flagged):
    """Return the published utility of one hour. `hours_after_onset` is None in a stay without sepsis."""
    if hours_after_onset is None:
        return -0.05 * is_flagged
    if hours_after_onset <= -6:
        return max((hours_after_onset + 12) / 6, -0.05) * is_flagged
    if hours_after_onset <= 3:
        return (3 - hours_after_onset) / 9 if is_flagged else -2 * (hours_after_onset + 6) / 9
    return 0


def compute_utility(hours_after_onset, flags):
    hours = np.array(hours_after_onset, float)
    samples = LabelledSamples.from_arrays((hours >= -6).astype(int), np.zeros(len(hours), int), None)
    metric = build_utility_metric(np.array(flags, bool), compute_alert_gains(-hours), samples)
    return metric.formula(*metric.patient_sums.sum(axis=1))["utility"]


@pytest.mark.parametrize(
    ("hours_to_event", "expected_gain"),
    [(np.nan, -0.05), (100, -0.05), (13, -0.05), (12, 0), (9, 0.5), (6, 1), (0, 1 / 3 + 4 / 3), (-3, 2), (-4, 0)],
)
def test_gain_of_an_alert(hours_to_event, expected_gain):
    assert compute_alert_gains(np.array([hours_to_event], float))[0] == pytest.approx(expected_gain)


@pytest.mark.parametrize(
    ("first_flagged_hour", "expected"), [(4, 0), (-12, 1), (-6, 15 / 17.5), (0, (22 / 3) / 17.5), (-20, 17.1 / 17.5)]
)
def test_utility_of_one_septic_record(first_flagged_hour, expected):
    hours = np.arange(-20, 4)
    assert compute_utility(hours, hours >= first_flagged_hour) == pytest.approx(expected)


@given(st.lists(st.tuples(st.none() | st.integers(-20, 8), st.booleans())))
def test_utility_equals_the_published_normalization(rows):
    hours, flags = zip((-3, True), *rows, strict=True)
    best_flags = [hour is not None and -12 <= hour <= 3 for hour in hours]
    observed, best, inaction = (
        sum(map(compute_reference_reward, hours, alerts)) for alerts in (flags, best_flags, [False] * len(hours))
    )
    assert compute_utility(hours, flags) == pytest.approx((observed - inaction) / (best - inaction), abs=1e-6)


def test_threshold_flags_each_score_whose_positives_repay_its_false_alerts():
    scores, labels = np.repeat([0.1, 0.2, 0.3], 2), np.tile([1, 0], 3)
    # A positive gains 1.78, which repays 35.6 false alerts.
    weights = np.array([1, 36, 1, 35, 1, 1.0])
    assert choose_threshold(Threshold(rule="utility"), scores, labels, weights) == 0.2
