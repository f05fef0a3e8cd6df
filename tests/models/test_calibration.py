import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from icuflow.models.calibration import fit_calibrator
from icuflow.models.data import CalibrationData

METHODS = ["auto", "isotonic", "logistic"]


def make_calibrator(method, raw, labels, weights=None):
    return fit_calibrator(method, raw, CalibrationData(raw, labels.astype(np.int8), np.arange(len(raw)), weights))


def simulate_labels(compute_true_risk, row_count=40_000):
    rng = np.random.default_rng(0)
    raw = rng.normal(size=row_count)
    return raw, rng.random(row_count) < compute_true_risk(raw)


@given(st.sampled_from(METHODS), st.lists(st.tuples(st.integers(-30, 30), st.booleans()), max_size=60))
def test_risks_are_bounded_and_strictly_increasing_regardless_of_labels(method, pairs):
    raw, labels = np.array([*pairs, (0, True), (0, False)], float).T
    calibrator = make_calibrator(method, raw / 10, labels)
    assert np.all(np.diff(calibrator.compute_risk(np.linspace(raw.min() / 10 - 0.1, raw.max() / 10 + 0.1, 50))) > 0)
    min_risk, max_risk = calibrator.compute_risk(np.array([-1e6, 1e6]))
    assert 0 < min_risk < max_risk < 1


def test_isotonic_fits_a_curve_that_logistic_calibration_cannot():
    def compute_true_risk(raw):
        return 0.05 + 0.5 * expit(4 * raw)

    raw, labels = simulate_labels(compute_true_risk)
    errors = {
        method: np.abs(make_calibrator(method, raw, labels).compute_risk(raw) - compute_true_risk(raw)).mean()
        for method in METHODS
    }
    assert errors["isotonic"] < 0.012 < 0.03 < errors["logistic"]


def test_logistic_calibration_equals_scikit_learns_regression():
    raw, labels = simulate_labels(lambda raw: expit(0.5 * raw - 2))
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(raw[:, None], labels).predict_proba(raw[:, None])[:, 1]
    assert make_calibrator("logistic", raw, labels).compute_risk(raw) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_sampling_weights_restore_the_real_event_rate(method):
    raw, labels = simulate_labels(lambda raw: expit(raw - 3))
    is_sampled = labels | (np.arange(len(raw)) % 10 == 0)
    calibrator = make_calibrator(method, raw[is_sampled], labels[is_sampled], np.where(labels[is_sampled], 1.0, 10.0))
    assert calibrator.compute_risk(raw).mean() == pytest.approx(labels.mean(), rel=0.05)


@pytest.mark.parametrize(("slope", "row_count", "expected"), [(1.2, 1000, 1), (1.6, 40_000, 1.6), (0.4, 1000, 0.4)])
def test_auto_changes_the_slope_only_on_clear_evidence(slope, row_count, expected):
    raw, labels = simulate_labels(lambda raw: expit(slope * raw - 2), row_count)
    calibrator = make_calibrator("auto", raw, labels)
    assert calibrator.slope == pytest.approx(expected, rel=0 if expected == 1 else 0.25)
    assert calibrator.compute_risk(raw).mean() == pytest.approx(labels.mean(), abs=0.002)


def test_auto_takes_no_evidence_from_repeated_rows_of_a_patient():
    raw, labels = simulate_labels(lambda raw: expit(1.2 * raw - 2), 1000)
    patients = np.repeat(np.arange(len(raw)), 30)
    raw, labels = raw[patients], labels[patients].astype(np.int8)
    assert fit_calibrator("auto", raw, CalibrationData(raw, labels, patients)).slope == 1
    assert make_calibrator("auto", raw, labels).slope > 1


def test_auto_keeps_the_slope_of_a_constant_output():
    assert make_calibrator("auto", np.full(50, -1.3), np.arange(50) < 5).slope == 1
