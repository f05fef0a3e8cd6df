from dataclasses import replace

import numpy as np
import pytest

from icuflow.evaluation.explanations import explain_model
from icuflow.study.evaluation import Evaluation
from tests.evaluation.cases import MODEL, make_feature_sample

SAMPLE = make_feature_sample(row_count=300)
RESULTS = explain_model("logistic", MODEL, SAMPLE, Evaluation())
MEAN_ABS_LACTATE = np.abs(SAMPLE.values[:, 0]).mean()


def get_importances(level):
    return dict(RESULTS.select("importance", level=level).select("name", "mean_abs_shap").rows())


def test_features_are_ranked_by_mean_absolute_shap_and_unused_features_are_omitted():
    assert list(get_importances("feature")) == ["lactate_mean_1h", "lactate_mean_1h_lag1", "sbp_mean_1h", "age"]
    assert get_importances("feature")["lactate_mean_1h"] == pytest.approx(MEAN_ABS_LACTATE)


def test_concept_importance_sums_columns_before_taking_the_absolute_value():
    assert get_importances("concept")["lactate"] == pytest.approx((1 - 0.6) * MEAN_ABS_LACTATE)


def test_shap_bins_follow_the_feature_value_with_a_separate_missing_bin():
    bins = RESULTS.select("shap_by_value", feature="sbp_mean_1h")
    assert bins["share"].sum() == pytest.approx(1)
    assert bins.filter(bins["rank"].is_null())["mean"].item() == 0
    assert bins.drop_nulls("rank").sort("rank")["mean"].is_sorted(descending=True)


def test_partial_dependence_is_the_mean_risk_with_the_feature_set_to_each_value():
    curve = RESULTS.select("partial_dependence", feature="age")
    assert curve.height > 10
    for value, risk in curve.select("value", "risk").rows():
        matrix = SAMPLE.values.copy()
        matrix[:, 3] = value
        assert risk == pytest.approx(MODEL.predict_risk(matrix).mean())


def test_partial_dependence_grid_contains_no_patient_value():
    assert not np.isin(RESULTS["partial_dependence"]["value"].to_numpy().astype(np.float32), SAMPLE.values).any()


def test_coefficients_are_reported():
    assert dict(RESULTS.select("parameters", measure="coefficient").select("feature", "value").rows()) == MODEL.weights


def test_explanations_are_omitted_for_few_patients_or_when_disabled():
    assert not explain_model("logistic", MODEL, replace(SAMPLE, patient=SAMPLE.patient % 9), Evaluation()).tables
    assert not explain_model("logistic", MODEL, SAMPLE, Evaluation(explanations=None)).tables
