"""Compares every statistic with scikit-learn or statsmodels, in the original sample and in a resample."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn import metrics
from statsmodels.stats.contingency_tables import Table2x2

from icuflow.evaluation import sum_metrics
from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.ranking import RankingMetrics

CASES = st.tuples(st.integers(0, 10**6), st.sampled_from([1, 2, 9]), st.booleans())


def simulate_case(seed, decimals, weighted):
    """Return tied risks, samples, patient counts of the original and one resample, and the equivalent row weights."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=400)
    label = rng.random(400) < expit(1.5 * x - 1)
    risk = np.clip(expit(x - 0.5).round(decimals), 0.01, 0.99)
    samples = LabelledSamples.from_arrays(
        label, rng.integers(120, size=400), rng.uniform(0.1, 3, 400) if weighted else None
    )
    counts = np.column_stack([np.ones(samples.patient_count), rng.poisson(1, samples.patient_count)]).astype(np.uint8)
    return risk, samples, counts, (samples.weight[:, None] * counts[samples.patient]).T


@settings(max_examples=15)
@given(CASES)
def test_areas_and_brier_score_equal_scikit_learn(case):
    risk, samples, counts, weights = simulate_case(*case)
    actual = RankingMetrics(risk, samples).compute_values(counts)
    actual |= sum_metrics.build_brier_metric(risk, samples).compute_values(counts)
    references = {
        "auroc": metrics.roc_auc_score,
        "auprc": metrics.average_precision_score,
        "brier": metrics.brier_score_loss,
    }
    for name, reference in references.items():
        assert actual[name] == pytest.approx(
            [reference(samples.label, risk, sample_weight=weight) for weight in weights], rel=1e-10
        )


@settings(max_examples=5)
@given(CASES)
def test_metrics_at_a_threshold_equal_scikit_learn_and_statsmodels(case):
    risk, samples, counts, weights = simulate_case(*case)
    label, is_flagged, options = samples.label, risk >= 0.4, {"sample_weight": weights[1]}
    actual = {
        name: values[1]
        for name, values in sum_metrics.build_threshold_metrics(is_flagged, samples).compute_values(counts).items()
    }
    lr_positive, lr_negative = metrics.class_likelihood_ratios(label, is_flagged, **options)
    assert actual == pytest.approx(
        {
            "sensitivity": metrics.recall_score(label, is_flagged, **options),
            "specificity": metrics.recall_score(~label, ~is_flagged, **options),
            "ppv": metrics.precision_score(label, is_flagged, **options),
            "npv": metrics.precision_score(~label, ~is_flagged, **options),
            "f1": metrics.f1_score(label, is_flagged, **options),
            "accuracy": metrics.accuracy_score(label, is_flagged, **options),
            "lr_positive": lr_positive,
            "lr_negative": lr_negative,
            "diagnostic_odds_ratio": Table2x2(metrics.confusion_matrix(label, is_flagged, **options)).oddsratio,
        }
    )


def build_reference_models(risk, label, weight):
    """Return the models whose last coefficients are the calibration intercept and slope."""
    # statsmodels cannot compute a Hessian with zero weights.
    risk, label, weight = risk[weight > 0], label[weight > 0], weight[weight > 0]
    x, options = logit(risk), {"family": sm.families.Binomial(), "freq_weights": weight}
    return sm.GLM(label, np.ones(x.size), offset=x, **options), sm.GLM(label, sm.add_constant(x), **options)


def fit_reference_calibration(risk, label, weight):
    return [model.fit().params[-1] for model in build_reference_models(risk, label, weight)]


def compute_calibration(risk, samples, counts):
    intercept = sum_metrics.build_calibration_intercept(risk, samples).compute_values(counts)["calibration_intercept"]
    return np.column_stack(
        [intercept, sum_metrics.build_calibration_slope(risk, samples).compute_values(counts)["calibration_slope"]]
    )


@settings(max_examples=8)
@given(CASES)
def test_calibration_equals_statsmodels_and_a_resample_takes_one_newton_step(case):
    risk, samples, counts, weights = simulate_case(*case)
    original, resampled = compute_calibration(risk, samples, counts)
    assert original == pytest.approx(fit_reference_calibration(risk, samples.label, weights[0]), abs=1e-7)
    expected = []
    models = (build_reference_models(risk, samples.label, weight) for weight in weights)
    for original_model, model in zip(*models, strict=True):
        start = original_model.fit().params
        expected.append((start - np.linalg.solve(model.hessian(start), model.score(start)))[-1])
    assert resampled == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("case", [(0, 1, False), (1, 2, True), (2, 9, False), (3, 9, True)])
def test_one_newton_step_approximates_the_full_fit_to_a_typical_resample(case):
    risk, samples, counts, weights = simulate_case(*case)
    resampled = compute_calibration(risk, samples, counts)[1]
    assert resampled == pytest.approx(fit_reference_calibration(risk, samples.label, weights[1]), rel=0.1, abs=0.02)


@pytest.mark.parametrize(("shift", "scale"), [(6, 1), (-7, 1), (0, 0.01), (3, 2.5), (0, -1)])
def test_calibration_converges_for_badly_calibrated_risks(shift, scale):
    risk, samples, counts, _ = simulate_case(0, 9, False)
    slope = compute_calibration(risk, samples, counts)[0, 1]
    skewed_risk = expit(shift + scale * logit(risk))
    intercept, skewed_slope = compute_calibration(skewed_risk, samples, counts)[0]
    assert skewed_slope == pytest.approx(slope / scale, rel=1e-4)
    assert expit(intercept + logit(skewed_risk)).mean() == pytest.approx(samples.label.mean(), abs=1e-6)


@pytest.mark.parametrize("risk", [[0.2, 0.2, 0.2, 0.2], [0.1, 0.2, 0.7, 0.8]], ids=["constant", "separating"])
def test_slope_without_a_finite_fit_is_undefined(risk):
    samples = LabelledSamples.from_arrays(np.array([0, 0, 1, 1]), np.arange(4))
    with np.errstate(all="ignore"):
        assert np.isnan(compute_calibration(np.array(risk), samples, np.ones((4, 1), np.uint8))[0, 1])


@pytest.mark.parametrize(
    "build_statistic",
    [
        RankingMetrics,
        sum_metrics.build_brier_metric,
        lambda risk, samples: sum_metrics.build_threshold_metrics(risk > 0.4, samples),
        sum_metrics.build_calibration_slope,
    ],
)
def test_standard_errors_match_the_jackknife_over_patients(build_statistic):
    risk, samples, _, _ = simulate_case(3, 2, True)
    statistic, patient_count = build_statistic(risk, samples), samples.patient_count
    jackknife_values = statistic.compute_values((1 - np.eye(patient_count)).astype(np.uint8))
    for name, error in statistic.compute_standard_errors(np.ones((patient_count, 1), np.uint8)).items():
        assert error[0] == pytest.approx(jackknife_values[name].std() * np.sqrt(patient_count - 1), rel=0.1), name
