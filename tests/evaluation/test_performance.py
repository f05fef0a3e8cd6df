from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.tools import add_constant

from icuflow.errors import IcuflowError
from icuflow.evaluation.inputs import Comparator, ModelRisks
from icuflow.evaluation.performance import evaluate_held_out
from icuflow.evaluation.predictors import choose_fold_thresholds
from icuflow.evaluation.results import SCHEMAS, Results
from icuflow.models.thresholds import choose_threshold
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Threshold
from tests.evaluation.cases import SITES, make_held_out

HELD_OUT = make_held_out()
HELD_OUT = replace(HELD_OUT, weight=np.random.default_rng(0).uniform(0.5, 2, HELD_OUT.label.size))
RISK = HELD_OUT.models["xgboost"].risk


def run_evaluation(held_out=HELD_OUT, **settings):
    defaults = {"resamples": 50, "since_admission": None, "before_endpoint": None, "subgroups": []}
    return evaluate_held_out(held_out, Evaluation(**defaults | settings), Threshold(), seed=0)


def compute_reference_auroc(row_mask, score=RISK):
    return roc_auc_score(HELD_OUT.label[row_mask], score[row_mask], sample_weight=HELD_OUT.weight[row_mask])


def get_estimate(results, metric="auroc", predictor="xgboost", kind="model", **column_values):
    return results.select("metrics", metric=metric, predictor=predictor, kind=kind, **column_values)["estimate"].item()


@pytest.fixture(scope="module")
def results():
    return run_evaluation(subgroups=["sex", "age"])


def test_each_group_is_evaluated_on_its_rows_only(results):
    age = HELD_OUT.attributes["age"].to_numpy()
    group_masks = {
        ("all", "all"): age > 0,
        ("site", "MICU"): HELD_OUT.site.to_numpy() == "MICU",
        ("fold", "CCU"): HELD_OUT.site.to_numpy() == "CCU",
        ("sex", "F"): HELD_OUT.attributes["sex"].to_numpy() == "F",
        ("age", "50 to < 70"): (age >= 50) & (age < 70),
    }
    for (grouping, group), row_mask in group_masks.items():
        assert get_estimate(results, grouping=grouping, group=group) == pytest.approx(compute_reference_auroc(row_mask))


def test_the_prevalence_and_its_brier_score_use_the_weights(results):
    metrics, prevalence = results.figures("xgboost", "24h"), np.average(HELD_OUT.label, weights=HELD_OUT.weight)
    expected_brier = brier_score_loss(HELD_OUT.label, np.full(RISK.size, prevalence), sample_weight=HELD_OUT.weight)
    assert (metrics["prevalence"], metrics["brier_null"]) == pytest.approx((prevalence, expected_brier))


def test_each_folds_threshold_is_reported_for_models_and_comparators(results):
    expected = choose_fold_thresholds(HELD_OUT.comparators["mews"].score, HELD_OUT, Threshold())
    thresholds = results["alert_thresholds"].select("predictor", "fold", "threshold").rows()
    assert thresholds[:3] == [("xgboost", site, 0.1) for site in SITES]
    assert thresholds[3:] == [("mews", site, expected[HELD_OUT.fold.to_numpy() == site][0]) for site in SITES]


def test_a_score_without_a_probability_gets_the_decision_curve_of_its_logistic_fit(results):
    points, label, weight = HELD_OUT.comparators["mews"].score[:, None], HELD_OUT.label, HELD_OUT.weight
    risk = GLM(label, add_constant(points), Binomial(), var_weights=weight).fit().fittedvalues
    curve = results.select("curves", grouping="all", predictor="mews", curve="net_benefit")
    expected = [np.average((risk >= x) * np.where(label, 1, -x / (1 - x)), weights=weight) for x in curve["x"]]
    assert curve.height == 40 and curve["estimate"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("score", [-RISK, np.ones(RISK.size)])
def test_a_score_that_does_not_rise_with_the_risk_has_no_decision_curve(score):
    results = run_evaluation(replace(HELD_OUT, comparators={"other": Comparator(score)}))
    assert set(results.select("curves", curve="net_benefit")["predictor"]) == {"xgboost"}


def test_time_courses_count_the_patients_at_risk_and_mask_small_event_counts():
    results = run_evaluation(since_admission={"step": "12h", "until": "5d"}, mask_below=22)
    counts = results["time_courses"].select("hours", "patients", "event_patients").unique().rows()
    for hour, patient_count, event_count in counts:
        labels = HELD_OUT.label[HELD_OUT.hour == hour]
        assert patient_count == labels.size and event_count in (labels.sum(), None)
        assert event_count is None or event_count >= 22
    assert 2 <= sum(event_count is None for *_, event_count in counts) < len(counts)


def test_metrics_are_reported_before_and_after_calibration(results):
    metrics = results.figures("xgboost", "24h")
    for key, risk in (("brier", RISK), ("brier_uncalibrated", HELD_OUT.models["xgboost"].raw)):
        assert metrics[key] == pytest.approx(brier_score_loss(HELD_OUT.label, risk, sample_weight=HELD_OUT.weight))
        assert metrics[f"{key}_low"] < metrics[key] < metrics[f"{key}_high"]


def test_folds_have_the_pooled_keys_and_a_mean_and_sd(results):
    assert results.figures("xgboost", "24h", fold="MICU").keys() == results.figures("xgboost", "24h").keys()
    fold_aurocs = [compute_reference_auroc(HELD_OUT.site.to_numpy() == site) for site in SITES]
    summary = results.select("fold_summary", predictor="xgboost", kind="model", metric="auroc")
    assert summary.select("folds", "mean", "sd").row(0) == pytest.approx(
        (3, np.mean(fold_aurocs), np.std(fold_aurocs, ddof=1))
    )


def test_results_round_trip_and_are_reproducible_from_the_seed(results, tmp_path):
    results.save(tmp_path / "[1]")
    loaded, repeated = Results.load(tmp_path / "[1]"), run_evaluation(subgroups=["sex", "age"])
    assert all(loaded[name].equals(repeated[name]) for name in SCHEMAS)


def test_corrupt_results_are_rejected(results, tmp_path):
    results.save(tmp_path)
    (tmp_path / "curves.parquet").write_bytes(b"truncated")
    with pytest.raises(IcuflowError, match="incomplete or damaged"):
        Results.load(tmp_path)


def test_comparison_uses_only_rows_with_a_comparator_score():
    has_score = HELD_OUT.stay % 3 > 0
    score = np.where(has_score, HELD_OUT.comparators["mews"].score, np.nan)
    results = run_evaluation(
        replace(HELD_OUT, comparators={"mews": Comparator(score), "never": Comparator(score * np.nan)})
    )
    difference = results.select("comparisons", grouping="all", metric="auroc").row(0, named=True)
    assert difference["estimate"] == pytest.approx(
        compute_reference_auroc(has_score) - compute_reference_auroc(has_score, score)
    )
    assert difference["low"] > 0 and difference["p_value"] < 0.001
    assert results["comparators"]["computed_share"].to_list() == pytest.approx([has_score.mean(), 0])


def test_identical_models_have_zero_difference():
    held_out = replace(
        HELD_OUT, models={"a": HELD_OUT.models["xgboost"], "b": HELD_OUT.models["xgboost"]}, comparators={}
    )
    rows = run_evaluation(held_out).select("comparisons", grouping="all")
    assert rows.select("metric", "estimate", "p_value").rows() == [(name, 0, 1) for name in ("auroc", "auprc", "brier")]


@pytest.mark.parametrize("rule", [Threshold(sensitivity=0.6), Threshold(rule="best_f1")])
def test_comparator_threshold_is_chosen_on_patients_outside_the_fold(rule):
    held_out = replace(HELD_OUT, patient=HELD_OUT.stay // 2)  # Many patients now have stays at two sites.
    thresholds = choose_fold_thresholds(RISK, held_out, rule)
    for site in SITES:
        in_fold = held_out.site.to_numpy() == site
        in_training = ~np.isin(held_out.patient, held_out.patient[in_fold])
        expected = choose_threshold(rule, RISK[in_training], held_out.label[in_training], held_out.weight[in_training])
        assert set(thresholds[in_fold]) == {expected}


@pytest.mark.parametrize(("threshold", "row_count"), [(None, 0), (np.full(RISK.size, 3.0), 1)])
def test_with_one_fold_a_comparator_has_a_threshold_only_if_one_is_supplied(threshold, row_count):
    comparators = {"mews": Comparator(HELD_OUT.comparators["mews"].score, threshold=threshold)}
    results = run_evaluation(replace(HELD_OUT, fold=pl.Series(["test"] * RISK.size), comparators=comparators))
    assert results.select("metrics", grouping="all", predictor="mews", metric="sensitivity").height == row_count


def test_small_site_is_pooled_flagged_and_masked():
    site = pl.Series(np.where(HELD_OUT.stay < 6, "tiny", HELD_OUT.site))
    results = run_evaluation(replace(HELD_OUT, site=site, fold=site))
    sizes = results.select("groups", grouping="site")
    assert sizes.filter("too_small")["group"].to_list() == ["tiny"]
    assert sizes["patients"].null_count() == 2  # The next smallest site is masked to prevent subtraction.
    assert results.select("metrics", group="tiny")["estimate"].count() == 0
    assert get_estimate(results, grouping="all") == pytest.approx(compute_reference_auroc(HELD_OUT.stay >= 0))


def test_masking_can_be_disabled():
    site = pl.Series(np.where(HELD_OUT.stay < 6, "tiny", HELD_OUT.site))
    assert (
        run_evaluation(replace(HELD_OUT, site=site), mask_below=0).select("groups", group="tiny")["patients"].item()
        == 6
    )


def test_sensitivity_of_few_patients_is_masked_but_auroc_is_shown():
    held_out = make_held_out(stay_count=24)
    assert 0 < np.unique(held_out.patient[held_out.label == 1]).size < 10
    results = run_evaluation(held_out)
    assert get_estimate(results, "sensitivity", grouping="all") is None
    assert get_estimate(results, grouping="all") > 0.5
    assert results["curves"].is_empty()


START = datetime(2020, 1, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("values", "cuts", "groups"),
    [
        ([f"secret{stay}" if stay < 30 else "usual" for stay in range(400)], [], ["usual", "(other)"]),
        ([True, False, None, True] * 100, [], ["false", "true", "(unknown)"]),
        ([1.0, 2.0, 3.0, np.nan] * 100, [2], ["< 2", "≥ 2", "(unknown)"]),
        ([stay % 8 + 0.12345 for stay in range(400)], [], ["< 2.12", "2.12 to < 5.12", "≥ 5.12"]),
        ([START + timedelta(stay) for stay in range(400)], ["2020-08-01"], ["< 2020-08-01", "≥ 2020-08-01"]),
        ([None] * 400, [], []),
    ],
)
def test_any_attribute_defines_subgroups_and_rare_values_are_never_named(values, cuts, groups):
    held_out = replace(HELD_OUT, attributes={"x": pl.Series(values).gather(HELD_OUT.stay)})
    results = run_evaluation(held_out, subgroups=[{"attribute": "x", "cuts": cuts}])
    assert results.select("groups", grouping="x")["group"].to_list() == groups


def test_cuts_on_text_are_rejected():
    with pytest.raises(IcuflowError, match="cuts do not match the type of attribute 'sex'"):
        run_evaluation(subgroups=[{"attribute": "sex", "cuts": [1]}])


def test_held_out_set_without_events_is_rejected():
    with pytest.raises(IcuflowError, match="with and without the event"):
        run_evaluation(replace(HELD_OUT, label=HELD_OUT.label * 0))


def test_predictive_values_omit_thresholds_that_few_patients_exceed(results):
    ppv = results.select("risk_thresholds", metric="ppv")
    for threshold, value in ppv.select("threshold", "estimate").rows():
        is_flagged = threshold <= RISK
        assert np.unique(HELD_OUT.patient[is_flagged]).size >= 10
        assert value == pytest.approx(np.average(HELD_OUT.label[is_flagged], weights=HELD_OUT.weight[is_flagged]))
    assert 5 < ppv.height < 12


def test_event_rate_is_reported_by_point_level_and_rare_levels_are_merged():
    points = HELD_OUT.comparators["mews"].score
    models = {"derived": ModelRisks(RISK, None, RISK * 0, points)}
    levels = run_evaluation(replace(HELD_OUT, models=models)).select("risk_levels", predictor="derived", scale="points")
    for min_points, max_points, rate in levels.select("lowest", "highest", "estimate").rows():
        in_level = (points >= min_points) & (points <= max_points)
        assert min(np.unique(HELD_OUT.patient[in_level & (HELD_OUT.label == label)]).size for label in (0, 1)) >= 10
        assert rate == pytest.approx(np.average(HELD_OUT.label[in_level], weights=HELD_OUT.weight[in_level]))
    assert (levels["lowest"][0], levels["highest"][-1]) == (points.min(), points.max())
