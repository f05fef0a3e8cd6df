import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import precision_recall_curve, roc_curve

from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.curves import CalibrationCurve, RankingCurves, ThresholdCurves
from icuflow.evaluation.ranking import RankingMetrics

rng = np.random.default_rng(0)
RISK = expit(1.5 * rng.normal(size=40_000) - 2)
SAMPLES = LabelledSamples.from_arrays(
    rng.random(RISK.size) < RISK, np.arange(RISK.size), rng.uniform(0.5, 2, RISK.size)
)


@np.errstate(all="ignore")
def compute_points(curves, name, samples=SAMPLES):
    return curves.get_grid(name), curves.compute_values(np.ones((samples.patient_count, 1), np.uint8))[name][:, 0]


@pytest.mark.parametrize(("score", "tolerance"), [(RISK, 0.005), ((RISK * 5).round(), 1e-9)], ids=["risks", "points"])
def test_roc_curve_matches_scikit_learn(score, tolerance):
    x, y = compute_points(RankingCurves(RankingMetrics(score, SAMPLES), SAMPLES), "roc")
    false_positive_rate, true_positive_rate, _ = roc_curve(SAMPLES.label, score, sample_weight=SAMPLES.weight)
    assert y == pytest.approx(np.interp(x, false_positive_rate, true_positive_rate), abs=tolerance)


def test_precision_recall_curve_matches_scikit_learn():
    x, y = compute_points(RankingCurves(RankingMetrics(RISK, SAMPLES), SAMPLES), "precision_recall")
    precision, recall, _ = precision_recall_curve(SAMPLES.label, RISK, sample_weight=SAMPLES.weight)
    assert y == pytest.approx(np.interp(x, recall[::-1], precision[::-1]), abs=0.015)


def test_perfect_score_has_perfect_curves():
    samples = LabelledSamples.from_arrays(np.arange(100) >= 80, np.arange(100))
    curves = RankingCurves(RankingMetrics(np.arange(100.0), samples), samples)
    assert (compute_points(curves, "roc", samples)[1] == 1).all()
    assert (compute_points(curves, "precision_recall", samples)[1] == 1).all()


@pytest.mark.parametrize("shift", [0, 1])
def test_calibration_curve_recovers_the_true_risk(shift):
    x, y = compute_points(CalibrationCurve(expit(logit(RISK) + shift), SAMPLES, trim_count=100), "calibration")
    assert y == pytest.approx(expit(logit(x) - shift), abs=0.03)


def test_calibration_curve_of_a_constant_risk_is_the_event_rate():
    _, y = compute_points(CalibrationCurve(np.full(RISK.size, 0.3), SAMPLES, trim_count=10), "calibration")
    assert y == pytest.approx(np.average(SAMPLES.label, weights=SAMPLES.weight), abs=1e-4)


def test_net_benefit_counts_a_risk_at_the_threshold_as_an_alert():
    samples = LabelledSamples.from_arrays(np.array([1, 0, 1, 0, 0]), np.arange(5))
    risk = np.array([0.2, 0.2, 0.6, 0.1, 0.7])
    curves = ThresholdCurves(risk, samples, np.array([0.2, 0.5]), ("net_benefit", "net_benefit_all"))
    assert compute_points(curves, "net_benefit", samples)[1] == pytest.approx([(2 - 2 / 4) / 5, (1 - 1) / 5])
    assert compute_points(curves, "net_benefit_all", samples)[1] == pytest.approx([(2 - 3 / 4) / 5, (2 - 3) / 5])
