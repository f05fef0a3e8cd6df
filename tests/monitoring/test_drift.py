from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from icuflow.evaluation.inputs import FeatureSample, HeldOutStays
from icuflow.evaluation.performance import evaluate_held_out, plan_evaluation
from icuflow.evaluation.results import Results
from icuflow.evaluation.site_shift import describe_features
from icuflow.features.specs import FeatureSpec
from icuflow.monitoring.drift import flag_drift, iter_input_checks, iter_outcome_checks
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Threshold
from tests.evaluation.cases import make_held_out

CONFIG = Evaluation(resamples=100, subgroups=[], since_admission=None, before_endpoint=None)
COLUMNS = ("creatinine", "gcs", "lactate")


def generate_sample(seed, patient_count=600, sites=("A", "B", "C")):
    """Generate stays of very uneven length with constant values. Site A has higher creatinine, and no lactate."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patient_count), rng.geometric(0.1, patient_count))
    site = np.array(sites)[patient % len(sites)]
    patient_values = [
        rng.lognormal(size=patient_count),
        np.minimum(15, rng.integers(12, 60, patient_count)),
        rng.lognormal(size=patient_count),
    ]
    values = np.column_stack(patient_values)[patient].astype(np.float32)
    values[site == "A"] *= np.array([3, 1, np.nan])
    specs = tuple(FeatureSpec(name, "attribute", name) for name in COLUMNS)
    return FeatureSample("24h", values, specs, patient % 2, patient, pl.Series(site))


def collect_flags(checks):
    return set(flag_drift(list(checks)).filter("flagged").select("site", "check", "concept").rows())


def find_input_flags(sample, seed=0):
    return collect_flags(
        iter_input_checks(describe_features(generate_sample(seed), CONFIG)["input_profile"], sample, CONFIG)
    )


def test_unchanged_inputs_are_not_flagged_although_sites_differ_and_rows_cluster():
    assert not any(
        find_input_flags(generate_sample(100 + seed, patient_count=30 * (seed + 1)), seed) for seed in range(25)
    )


@pytest.mark.parametrize(
    ("concept", "transform", "check"),
    [
        ("creatinine", lambda values: values * 88.4, "values"),
        ("creatinine", lambda values: values * np.nan, "missing"),
        ("gcs", lambda values: values - 1, "values"),
    ],
    ids=["unit change", "all missing", "ceiling effect"],
)
def test_a_change_at_one_site_is_flagged_there_and_at_no_other(concept, transform, check):
    sample = generate_sample(1)
    cells = (sample.site.to_numpy() == "B", COLUMNS.index(concept))
    sample.values[cells] = transform(sample.values[cells])
    assert find_input_flags(sample) - {(None, check, concept)} == {("B", check, concept)}


def test_a_new_site_is_compared_with_all_sites_pooled():
    sample = generate_sample(1, sites=["new"])
    sample.values[:, 0] /= 10
    assert ("new", "values", "creatinine") in find_input_flags(sample)


@pytest.fixture(scope="module")
def validation():
    return evaluate_held_out(make_held_out(1500), CONFIG, Threshold(), seed=0)


def find_outcome_flags(validation, held_out):
    plan = plan_evaluation(HeldOutStays.from_samples(held_out), CONFIG, Threshold(), seed=0)
    recent = evaluate_held_out(held_out, CONFIG, Threshold(), seed=0) if held_out.label.any() else Results()
    return {(site, check) for site, check, _ in collect_flags(iter_outcome_checks(validation, plan, recent, "xgboost"))}


def test_unchanged_outcomes_are_not_flagged(validation):
    assert not any(find_outcome_flags(validation, make_held_out(100 * seed, seed=seed)) for seed in range(1, 9))


def test_fewer_deaths_at_one_site_are_flagged_there(validation):
    held_out = make_held_out(1500, seed=1)
    is_relabelled = (held_out.site.to_numpy() == "CCU") & (held_out.stay % 3 > 0)
    flags = find_outcome_flags(validation, replace(held_out, label=held_out.label * ~is_relabelled))
    assert {("CCU", "event_rate"), ("CCU", "calibration_intercept")} <= flags
    assert {site for site, _ in flags} <= {"CCU", None}


def test_no_deaths_at_all_are_flagged(validation):
    held_out = make_held_out(400, seed=1)
    assert (None, "event_rate") in find_outcome_flags(validation, replace(held_out, label=held_out.label * 0))


@pytest.mark.parametrize(("noise", "is_flagged"), [(2.5, True), (0.4, False)])
def test_only_a_decrease_in_auroc_is_flagged(validation, noise, is_flagged):
    assert ((None, "auroc") in find_outcome_flags(validation, make_held_out(1000, seed=1, noise=noise))) == is_flagged
