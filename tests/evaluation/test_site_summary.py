from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from statsmodels.api import GLM, families
from statsmodels.stats.meta_analysis import combine_effects

from icuflow.evaluation.inputs import ModelRisks
from icuflow.evaluation.performance import evaluate_held_out
from icuflow.evaluation.results import Results
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Threshold
from tests.evaluation.cases import make_held_out

OFFSETS = {"A": -0.6, "B": 0.0, "C": 0.2, "D": 0.6}
SETTINGS = Evaluation(resamples=300, subgroups=(), since_admission=None, before_endpoint=None)


def make_shifted_sites(stay_count=1200, **options):
    """Simulate risks whose log-odds are too high by each site's offset."""
    held_out = make_held_out(stay_count, sites=list(OFFSETS), **options)
    risk = expit(logit(held_out.models["xgboost"].risk) + held_out.site.replace_strict(OFFSETS).to_numpy())
    return replace(held_out, models={"xgboost": ModelRisks(risk, None, None)}, comparators={})


def evaluate_sites(held_out, sites=OFFSETS):
    return evaluate_held_out(held_out, SETTINGS, Threshold(), seed=0, held_out_sites=frozenset(sites))


@pytest.fixture(scope="module")
def held_out():
    return make_shifted_sites()


@pytest.fixture(scope="module")
def results(held_out):
    return evaluate_sites(held_out)


@pytest.mark.parametrize("metric", ["auroc", "calibration_slope", "calibration_intercept"])
def test_heterogeneity_is_the_meta_analysis_of_the_sites_metrics(results, metric):
    inverse_link = expit if metric == "auroc" else lambda value: value
    effects, errors = results.select("site_effects", metric=metric).select("effect", "standard_error").to_numpy().T
    assert inverse_link(effects) == pytest.approx(results.select("metrics", grouping="site", metric=metric)["estimate"])
    expected = combine_effects(effects, errors**2)
    (row,) = results.select("heterogeneity", metric=metric).to_dicts()
    assert (row["estimate"], row["tau2"]) == pytest.approx(
        (inverse_link(expected.mean_effect_re), expected.tau2), rel=1e-4
    )
    assert (row["sites"], row["note"]) == (4, None)
    assert row["prediction_low"] < row["estimate"] < row["prediction_high"]


def test_prediction_interval_contains_the_site_intercepts_that_the_pooled_interval_omits(results):
    (row,) = results.select("heterogeneity", metric="calibration_intercept").to_dicts()
    pooled = results.figures("xgboost", "24h")
    assert row["prediction_low"] < -0.6 < pooled["calibration_intercept_low"]
    assert pooled["calibration_intercept_high"] < 0.6 < row["prediction_high"]
    assert row["i2"] > 0.75


def test_standard_errors_are_clustered_by_patient(held_out):
    clustered = replace(held_out, patient=held_out.stay // 2, attributes={})
    rows = np.flatnonzero(held_out.site == "A").repeat(4)  # Copies of a row add no information.
    risk, label, patient = held_out.models["xgboost"].risk[rows], held_out.label[rows], clustered.patient[rows]
    arrays = {name: getattr(clustered, name)[rows] for name in ("stay", "hour", "hours_to_event", "site", "fold")}
    copies = replace(
        clustered, label=label, patient=patient, models={"xgboost": ModelRisks(risk, None, None)}, **arrays
    )
    model = GLM(label, np.ones(rows.size), families.Binomial(), offset=logit(risk))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": patient}).bse[0]
    error = evaluate_sites(copies, ["A"]).select("site_effects", metric="calibration_intercept")["standard_error"]
    assert error.item() == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_within_site_auroc_compares_only_pairs_from_the_same_site(held_out, results, is_weighted):
    weight = 1.0 + is_weighted * (held_out.stay % 3) * held_out.site.replace_strict(OFFSETS).abs().to_numpy()
    results = evaluate_sites(replace(held_out, weight=weight)) if is_weighted else results
    label, risk, masks = held_out.label, held_out.models["xgboost"].risk, held_out.site.to_dummies().to_numpy().T == 1
    aurocs = [roc_auc_score(label[mask], risk[mask], sample_weight=weight[mask]) for mask in masks]
    pair_weights = [(weight @ (mask * label)) * (weight @ (mask * (1 - label))) for mask in masks]
    metrics = results.figures("xgboost", "24h")
    assert metrics["auroc_within_site"] == pytest.approx(np.average(aurocs, weights=pair_weights))
    assert metrics["auroc_within_site_high"] - metrics["auroc_within_site_low"] == pytest.approx(
        metrics["auroc_high"] - metrics["auroc_low"], rel=0.3
    )


@pytest.mark.parametrize(("sites", "note"), [("", "No site was held out"), ("AB", "needs 3 held-out sites.* has 2")])
def test_too_few_held_out_sites_give_a_note_and_no_estimate(held_out, sites, note):
    results = evaluate_sites(held_out, sites)
    table = results["heterogeneity"]
    assert table["note"].str.contains(note).to_list() == [True] * 3
    assert table["estimate"].count() == table["prediction_low"].count() == table["tau2"].count() == 0
    assert results.figures("xgboost", "24h")["auroc_within_site"] > 0.8


def test_masked_sites_contribute_only_their_rounded_metrics():
    results = evaluate_sites(make_shifted_sites(130, seed=1))
    masked_sites = results.select("groups", grouping="site").filter(pl.col("event_patients").is_null())["group"]
    effects = results.select("site_effects", metric="calibration_slope").filter(pl.col("site").is_in([*masked_sites]))
    values = effects.select("effect", "standard_error").to_numpy().ravel().tolist()
    assert values and values == [float(f"{value:.2g}") for value in values]


def test_results_saved_without_the_site_tables_are_loaded(results, tmp_path):
    results.save(tmp_path)
    for name in ("heterogeneity", "site_effects", "recalibration_curve"):
        (tmp_path / f"{name}.parquet").unlink()
    assert Results.load(tmp_path)["heterogeneity"].is_empty()
