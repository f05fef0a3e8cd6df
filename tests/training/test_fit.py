from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from icuflow.errors import IcuflowError
from icuflow.study.families import list_families
from icuflow.training.fit import fit_model, split_holdout_rows
from tests.training.cohorts import NAMES, make_cohort, make_fit_config, make_fit_data

TEST_COHORT = make_cohort(4000, seed=1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1] * 4 + [0] * 96, "Too few events.*4 training patients"), ([1] * 100, "Too few patients without")],
)
def test_too_few_patients_of_either_class_are_rejected(labels, message):
    with pytest.raises(IcuflowError, match=message):
        fit_model(make_fit_config(), replace(make_cohort(100), labels=np.array(labels)), seed=0)


def test_rows_of_one_patient_count_as_one_event():
    data = make_cohort(50, rows_each=10)
    with pytest.raises(IcuflowError, match="Too few events"):
        fit_model(make_fit_config(), replace(data, labels=(data.patients == 0).astype(np.int8)), seed=0)


@pytest.mark.parametrize("split", ["cross_fit", "holdout"])
@pytest.mark.parametrize("family", list_families())
def test_the_smallest_cohort_trains_with_a_warning(family, split):
    data = replace(make_cohort(10, missing=0.4), labels=np.arange(10) % 2)
    fit = fit_model(
        make_fit_config(family, calibration={"split": split}, preprocessing={"impute": "knn"}), data, seed=0
    )
    assert np.all(
        (fit.model.predict_risk(TEST_COHORT.matrix[:50]) > 0) & (fit.model.predict_risk(TEST_COHORT.matrix[:50]) < 1)
    )
    assert "Fewer than 10 training patients" in fit.warnings[0]


@pytest.mark.parametrize("family", list_families())
def test_constant_features_give_the_event_rate(family):
    data = make_fit_data(np.full((200, 1), 7.3), np.arange(200) < 40, ["age"])
    assert fit_model(make_fit_config(family), data, seed=0).model.predict_risk(data.matrix[:1]) == pytest.approx(
        0.2, abs=0.02
    )


@pytest.mark.parametrize("split", ["cross_fit", "holdout"])
def test_overfitted_model_is_calibrated_to_near_constant_risk(split):
    data = make_cohort(400, rows_each=8)
    data = replace(data, labels=(np.random.default_rng(5).random(400) < 0.3)[data.patients].astype(np.int8))
    overfitting_settings = {"trees": 60, "early_stopping": 0, "learning_rate": 0.5, "reg_lambda": 0}
    model = fit_model(make_fit_config(settings=overfitting_settings, calibration={"split": split}), data, seed=0).model
    assert roc_auc_score(data.labels, model.predict_risk(data.matrix)) > 0.85
    assert (
        model.predict_risk(TEST_COHORT.matrix).std()
        < 0.1
        < 0.2
        < model.to_probability(model.predict_raw(TEST_COHORT.matrix)).std()
    )


def test_subsampled_negatives_give_the_risks_and_sensitivity_of_the_whole_cohort():
    data = make_cohort(6000)
    data = data.select_rows((data.labels == 1) | (data.patients % 5 == 0))
    model = fit_model(make_fit_config(), replace(data, weights=np.where(data.labels, 1.0, 5.0)), seed=0).model
    risk = model.predict_risk(TEST_COHORT.matrix)
    assert risk.mean() == pytest.approx(TEST_COHORT.labels.mean(), abs=0.02)
    assert (risk[TEST_COHORT.labels == 1] >= model.threshold).mean() == pytest.approx(0.8, abs=0.04)


def test_small_cohort_is_cross_fitted_and_large_cohort_uses_a_holdout():
    config = make_fit_config(settings={"learning_rate": 0.5, "early_stopping": 3})
    small_fit, large_fit = (
        fit_model(config, make_cohort(), seed=0),
        fit_model(config, make_cohort(5000, rows_each=10), seed=0),
    )
    assert (small_fit.calibration, large_fit.calibration) == ("cross_fit", "holdout")
    assert (large_fit.rows, large_fit.patients, large_fit.warnings) == (50_000, 5000, ())
    assert roc_auc_score(TEST_COHORT.labels, large_fit.model.predict_risk(TEST_COHORT.matrix)) > 0.82


def test_training_stopping_and_calibration_patients_are_disjoint():
    data = make_cohort(200, rows_each=3)
    is_stopping, is_calibration = split_holdout_rows(make_fit_config(), data.patients, data.labels, seed=0)
    patient_sets = [set(data.patients[mask]) for mask in (is_stopping, is_calibration, ~is_stopping & ~is_calibration)]
    assert [len(patients) for patients in patient_sets] == [16, 40, 144]
    assert len(set.union(*patient_sets)) == 200


@pytest.mark.parametrize("split", ["cross_fit", "holdout"])
def test_a_reduced_model_keeps_every_column_of_the_top_concepts(split):
    data = make_cohort(1500)
    data = make_fit_data(np.c_[data.matrix, data.matrix[:, 1] - 1], data.labels, [*NAMES, "lactate_min_24h"])
    fit = fit_model(make_fit_config(preprocessing={"top_concepts": 3}, calibration={"split": split}), data, seed=0)
    assert fit.model.used_columns == ("age", "lactate_max_24h", "sbp_max_24h", "lactate_min_24h")


def test_top_concept_selection_on_noise_does_not_bias_calibration():
    generator = np.random.default_rng(0)
    data = make_fit_data(
        generator.normal(size=(300, 400)), generator.random(300) < 0.4, [f"noise{index}" for index in range(400)]
    )
    config = make_fit_config("logistic", settings={"penalty": 0.01}, preprocessing={"top_concepts": 20})
    model, test_matrix = fit_model(config, data, seed=0).model, generator.normal(size=(1000, 400))
    assert (
        model.predict_risk(test_matrix).std() < 0.08 < 0.2 < model.to_probability(model.predict_raw(test_matrix)).std()
    )
