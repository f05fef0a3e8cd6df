from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from icuflow.evaluation.groups import build_groupings
from icuflow.evaluation.inputs import HeldOutStays
from icuflow.evaluation.recalibration_curve import CurveSamples, RecalibrationPlan, select_site_patients
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Weights


def simulate_site(stay_count, offset, mean_log_odds=-2.5, row_count=1):
    """Return the stays, selected patients and samples of a site whose predicted log-odds are too high by `offset`."""
    rng, stay = np.random.default_rng(0), np.arange(stay_count)
    log_odds = rng.normal(mean_log_odds, 1.5, stay_count)
    label, site = (rng.random(stay_count) < expit(log_odds)).astype(np.int8), pl.repeat("A", stay_count, eager=True)
    stays = HeldOutStays("24h", stay, stay, row_count * label, row_count * (1 - label), site, site)
    sites = select_site_patients(stays, build_groupings(stays, Evaluation(subgroups=()))[1], seed=0)
    risk = expit(log_odds + offset).repeat(row_count)
    return stays, sites, CurveSamples(stay.repeat(row_count), label.repeat(row_count), risk, risk)


def compute_curve(sites, samples, method="isotonic", resample_count=1000):
    plan = RecalibrationPlan("internal", "24h", "xgboost", sites, method, Weights(), resample_count, seed=0)
    return plan.evaluate_samples(samples)["recalibration_curve"].filter(grouping="all")


@pytest.mark.parametrize(("method", "row_count"), [("isotonic", 1), ("logistic", 9)])
def test_recalibration_corrects_an_offset_and_improves_with_the_events(method, row_count):
    curve = compute_curve(*simulate_site(3000, offset=1, row_count=row_count)[1:], method)
    intercepts, briers = curve.filter(metric="intercept_error"), curve.filter(metric="brier_ratio")
    assert intercepts["events"].to_list() == [10, 25, 50, 100]
    assert intercepts["before"].to_list() == pytest.approx([1] * 4, abs=0.15)
    assert intercepts["estimate"][-1] < 0.15 < intercepts["estimate"][0] < 0.5  # The sampling error is about 1/√events.
    assert briers["estimate"][-1] < briers["estimate"][0] < briers["before"][0] == 1


def test_recalibrating_a_calibrated_model_on_few_events_is_worse_on_the_other_patients():
    briers = compute_curve(*simulate_site(3000, offset=0)[1:]).filter(metric="brier_ratio")["estimate"]
    assert briers[0] > 1.01 and briers[-1] == pytest.approx(1, abs=0.02)


def test_a_large_site_is_subsampled_and_weighted_to_its_event_rate():
    stays, (site,), samples = simulate_site(100_000, offset=1, mean_log_odds=-5)
    assert site.stays.size == 2700
    event_rate = site.event_count / (site.event_count + site.other_weight * site.other_count)
    assert event_rate == pytest.approx(stays.positive_count.mean())
    curve = compute_curve([site], samples, resample_count=20)
    assert curve.filter(metric="intercept_error")["before"][0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("stay_count", "expected"), [(150, []), (480, [10, 25])])
def test_event_counts_that_leave_too_few_test_patients_are_omitted(stay_count, expected):
    _, sites, samples = simulate_site(stay_count, offset=1)
    curve = compute_curve(sites, samples, resample_count=20) if sites else pl.DataFrame({"events": []})
    assert sorted(set(curve["events"])) == expected


@pytest.mark.parametrize("method", ["auto", "isotonic", "logistic"])
def test_a_constant_risk_and_fits_without_a_negative_sample_give_no_error(method):
    _, sites, samples = simulate_site(1000, offset=0, mean_log_odds=4)
    risk = np.full(samples.risk.size, 0.5)
    curve = compute_curve(sites, replace(samples, risk=risk, raw=risk), method, resample_count=20)
    assert curve.filter(metric="brier_ratio")["estimate"].max() < 0.5
    assert curve.filter(metric="slope_error").is_empty()
