import numpy as np
import pytest
from scipy.stats import norm

from icuflow.training.leakage import describe_exclusive_level, describe_leakage, describe_level_leakage

GENERATOR = np.random.default_rng(0)
DIED = np.arange(400) < 80
NOISE = GENERATOR.normal(size=400)


@pytest.mark.parametrize(
    "values",
    [
        DIED,
        ~DIED,
        DIED ^ (np.arange(400) % 50 == 0),
        np.where(DIED, 20, GENERATOR.choice([1, 3, 50, 62], 400)),
        np.where(DIED, NOISE, np.nan),
        np.where(DIED, np.nan, NOISE),
        np.where(DIED, 0, NOISE),
        NOISE + 12 * DIED,
        np.where(DIED, NOISE, np.where(NOISE > 0, np.nan, NOISE - 20)),
    ],
    ids=["flag", "inverse", "2% wrong", "code", "present", "absent", "placeholder", "number", "number or missing"],
)
def test_value_that_states_the_outcome_is_detected(values):
    assert describe_leakage(values.astype(float), DIED)


def test_flag_is_detected_with_ten_events():
    died = np.arange(60) < 10
    assert describe_leakage(died.astype(float), died)


@pytest.mark.parametrize(("patient_count", "event_count"), [(12, 5), (40, 6), (100, 15), (400, 80), (4000, 10)])
def test_strong_predictor_passes_in_cohorts_of_any_size(patient_count, event_count):
    generator, died = np.random.default_rng(1), np.arange(patient_count) < event_count
    for _ in range(20):
        score = generator.normal(size=patient_count) + np.sqrt(2) * norm.ppf(0.95) * died  # AUROC 0.95
        assert describe_leakage(score, died) is None
        assert describe_leakage(np.round(3 * score), died) is None
        assert describe_level_leakage(generator.integers(0, patient_count // 4, patient_count), died) is None
        assert describe_exclusive_level((score > 1.2).astype(int), died) is None


def test_perfect_separation_of_five_events_is_no_evidence():
    died = np.arange(30) < 5
    assert describe_leakage(np.arange(30.0), died) is None
    assert describe_leakage(died.astype(float), died) is None


def test_level_with_one_outcome_is_detected():
    died, index = np.arange(1000) < 200, np.arange(1000)
    assert "only in patients with the event" in describe_exclusive_level((index < 90).astype(int), died)
    assert "in none with it" in describe_exclusive_level((index >= 500).astype(int), died)
