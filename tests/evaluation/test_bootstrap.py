import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from icuflow.evaluation import bootstrap, sum_metrics
from icuflow.evaluation.bootstrap import BootstrapStatistic, Estimate, run_bootstrap
from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.study.evaluation import Evaluation

SIMULATION_COUNT = 400


def simulate_clustered_rows(rng, patient_count=250):
    """Simulate six rows for each patient, which share their label and most of their score. Scores are N(label, 1)."""
    patient = np.repeat(np.arange(patient_count), 6)
    label = (rng.random(patient_count) < 0.3)[patient]
    return label + 0.8 * rng.normal(size=patient_count)[patient] + 0.6 * rng.normal(size=patient.size), label, patient


def measure_coverage(settings, by_row=False):
    true_values = {
        "auroc": norm.cdf(1 / np.sqrt(2)),
        "sensitivity": norm.cdf(0.5),
        "calibration_intercept": 0,
        "calibration_slope": 1,
    }
    rng, covered_counts = np.random.default_rng(0), dict.fromkeys(true_values, 0)
    for seed in range(SIMULATION_COUNT):
        score, label, patient = simulate_clustered_rows(rng)
        samples = LabelledSamples.from_arrays(label, np.arange(label.size) if by_row else patient)
        risk = expit(np.log(0.3 / 0.7) + score - 0.5)
        statistics = [RankingMetrics(score, samples), sum_metrics.build_threshold_metrics(score > 0.5, samples)]
        statistics += [
            sum_metrics.build_calibration_intercept(risk, samples),
            sum_metrics.build_calibration_slope(risk, samples),
        ]
        for estimates in run_bootstrap(dict(enumerate(statistics)), samples.patient, settings, seed).values():
            for name in true_values.keys() & estimates.keys():
                low, high = estimates[name].compute_interval()
                covered_counts[name] += low <= true_values[name] <= high
    return {name: count / SIMULATION_COUNT for name, count in covered_counts.items()}


@pytest.mark.parametrize("interval", ["percentile", "percentile_t"])
def test_intervals_cover_about_95_percent_with_clustered_rows(interval):
    coverages = measure_coverage(Evaluation(resamples=200, interval=interval))
    assert coverages == pytest.approx(dict.fromkeys(coverages, 0.95), abs=0.035)


def test_resampling_rows_instead_of_patients_undercovers():
    assert measure_coverage(Evaluation(resamples=50), by_row=True)["auroc"] < 0.8


class DrawCounts(BootstrapStatistic):
    def compute_values(self, counts):
        return {"counts": counts.astype(float)}


def draw_counts(patient_count, resample_count, seed=0):
    estimates = run_bootstrap({0: DrawCounts()}, np.arange(patient_count), Evaluation(resamples=resample_count), seed)[
        0
    ]
    return estimates["counts"].resampled


def test_each_resample_draws_the_patient_count_uniformly():
    counts = draw_counts(101, 3000)
    assert (counts.sum(axis=0) == 101).all()
    assert counts.mean(axis=1) == pytest.approx(np.ones(101), abs=0.08)
    assert counts.var() == pytest.approx(1, abs=0.03)


def test_resamples_depend_on_the_seed_and_not_on_the_batch_size(monkeypatch):
    expected = draw_counts(51, 100)
    monkeypatch.setattr(bootstrap, "_MAX_BATCH_CELL_COUNT", 1)
    assert np.array_equal(draw_counts(51, 100), expected)
    assert not np.array_equal(draw_counts(51, 100, seed=1), expected)


def test_undefined_resamples_are_excluded_from_the_interval():
    resampled = np.concatenate([np.arange(201.0), np.full(50, np.nan)])
    assert Estimate(np.float64(100), resampled).compute_interval() == (5, 195)


def test_percentile_t_interval_of_auroc_does_not_exceed_one():
    score = np.concatenate([np.arange(30.0), [28.5, 40, 41, 42, 43]])
    samples = LabelledSamples.from_arrays(np.arange(35) >= 30, np.arange(35))
    settings = Evaluation(resamples=500, interval="percentile_t")
    auroc = run_bootstrap({0: RankingMetrics(score, samples)}, samples.patient, settings, 0)[0]["auroc"]
    low, high = auroc.compute_interval()
    assert 0 < low < auroc.value <= high <= 1


def test_paired_test_has_a_type_1_error_rate_near_5_percent():
    rng, rejection_count = np.random.default_rng(1), 0
    for seed in range(SIMULATION_COUNT):
        score, label, patient = simulate_clustered_rows(rng, 150)
        samples = LabelledSamples.from_arrays(label, patient)
        statistics = {name: RankingMetrics(score + rng.normal(size=150)[patient], samples) for name in "ab"}
        estimates = run_bootstrap(statistics, patient, Evaluation(resamples=100), seed)
        rejection_count += (estimates["a"]["auroc"] - estimates["b"]["auroc"]).compute_p_value() < 0.05
    assert rejection_count / SIMULATION_COUNT == pytest.approx(0.05, abs=0.03)
