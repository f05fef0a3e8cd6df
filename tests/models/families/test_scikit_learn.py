import pickle
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from icuflow.models.families.scikit_learn.construction import build_classifier
from icuflow.models.families.scikit_learn.conversion import convert_trees, is_forest
from icuflow.models.families.scikit_learn.learner import SklearnLearner
from icuflow.models.families.scikit_learn.model import ClassifierModel
from icuflow.models.families.scikit_learn.stored_rows import iter_state
from icuflow.models.risk_model import RiskModel
from icuflow.training.fit import fit_model
from tests.training.cohorts import make_cohort, make_fit_config

TRAINING, TEST = make_cohort(600, rows_each=2), make_cohort(400, seed=1, missing=0.2)
FEW_TREES = {"n_estimators": 15}
STUMP = {"estimator": "sklearn.tree.DecisionTreeClassifier", "settings": {"max_depth": 2}}
LOGISTIC = {"estimator": "sklearn.linear_model.LogisticRegression"}
CUSTOM = "tests.models.families.custom_classifiers.MeanDifference"
TREE_ENSEMBLES = [
    ("sklearn.ensemble.HistGradientBoostingClassifier", {"max_iter": 20, "max_depth": 3}),
    ("sklearn.ensemble.GradientBoostingClassifier", FEW_TREES),
    ("sklearn.ensemble.RandomForestClassifier", FEW_TREES | {"class_weight": {0: 1, 1: 2}}),
    ("sklearn.ensemble.ExtraTreesClassifier", FEW_TREES),
    ("sklearn.tree.DecisionTreeClassifier", {"max_depth": 3}),
    ("lightgbm.LGBMClassifier", FEW_TREES | {"num_leaves": 6, "max_bin": 31}),
    ("xgboost.XGBClassifier", FEW_TREES | {"max_depth": 2}),
]
CASES = [
    *((*case, "booster.ubj") for case in TREE_ENSEMBLES),
    ("sklearn.linear_model.LogisticRegression", {"max_iter": 50}, "linear.npz"),
    ("sklearn.svm.LinearSVC", {}, "linear.npz"),
    ("sklearn.naive_bayes.GaussianNB", {}, "classifier.skops"),
    (
        "sklearn.neural_network.MLPClassifier",
        {"hidden_layer_sizes": [8], "tol": 0.01, "learning_rate_init": 0.02},
        "classifier.skops",
    ),
    ("sklearn.ensemble.BaggingClassifier", {"estimator": STUMP, "n_estimators": 8}, "classifier.skops"),
    ("sklearn.ensemble.AdaBoostClassifier", {"n_estimators": 8}, "classifier.skops"),
    (
        "sklearn.ensemble.VotingClassifier",
        {"estimators": [["a", STUMP], ["b", LOGISTIC]], "voting": "soft"},
        "classifier.skops",
    ),
    ("lightgbm.LGBMClassifier", FEW_TREES | {"num_leaves": 4, "linear_tree": True}, "classifier.skops"),
    (CUSTOM, {}, "classifier.skops"),
]


def make_config(estimator, settings=None, **model):
    config = make_fit_config("sklearn", estimator=estimator, settings=settings or {}, **model)
    SklearnLearner.validate_config(config)
    return config


@pytest.mark.parametrize(("estimator", "settings", "file_name"), CASES, ids=[case[0].split(".")[-1] for case in CASES])
def test_classifier_is_calibrated_explained_and_stored_as_data(estimator, settings, file_name):
    model = fit_model(make_config(estimator, settings, weights={"classes": True}), TRAINING, 0).model
    files = model.to_files()
    assert file_name in files
    loaded_model = RiskModel.from_files(files)
    assert loaded_model.to_files() == files
    risks = loaded_model.predict_risk(TEST.matrix)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_risk(TEST.matrix), risks, atol=1e-9)
    assert loaded_model.predict_risk(TEST.matrix[7:8]) == pytest.approx(risks[7], abs=1e-9)
    assert roc_auc_score(TEST.labels, risks) > 0.72
    assert risks.mean() == pytest.approx(TEST.labels.mean(), abs=0.06)
    contributions = loaded_model.compute_contributions(TEST.matrix[:40])
    np.testing.assert_allclose(contributions.sum(axis=1), model.predict_raw(TEST.matrix[:40]), atol=5e-3)
    assert np.abs(contributions[:, :-1]).mean(axis=0).argmax() < 3  # the other columns are noise


@pytest.mark.parametrize(("estimator", "settings"), TREE_ENSEMBLES, ids=[case[0] for case in TREE_ENSEMBLES])
def test_converted_trees_equal_the_classifier_on_new_rows(estimator, settings):
    training_matrix, test_matrix = TRAINING.matrix, TEST.matrix.copy()
    test_matrix[::5, 0] = np.nan  # never missing in training
    if estimator.endswith(".GradientBoostingClassifier"):
        training_matrix, test_matrix = np.nan_to_num(training_matrix), np.nan_to_num(test_matrix)
    settings = {name: value for name, value in settings.items() if name != "class_weight"}
    classifier = build_classifier(estimator, settings, 0).fit(training_matrix, TRAINING.labels)
    trees = convert_trees(classifier, training_matrix)
    assert is_forest(classifier) == ("Boost" not in estimator and estimator.startswith("sklearn"))
    np.testing.assert_allclose(
        trees.booster.inplace_predict(test_matrix), classifier.predict_proba(test_matrix)[:, 1], atol=1e-5
    )


def test_no_leaf_has_fewer_than_three_patients():
    booster = SklearnLearner.train(
        TRAINING, make_config("sklearn.tree.DecisionTreeClassifier").settings, 0
    ).get_booster()
    leaves = booster.predict(xgboost.DMatrix(TRAINING.matrix), pred_leaf=True).ravel()
    assert len(set(leaves)) > 10
    assert min(len(set(TRAINING.patients[leaves == leaf])) for leaf in set(leaves)) >= 3


def test_weights_apply_without_sample_weight_and_are_not_stored():
    data = replace(TRAINING, weights=np.where(TRAINING.labels, 4, 0.5))
    model = SklearnLearner.train(data, make_config(CUSTOM).settings, 0)
    assert model.estimator.classifier.event_rate_ == pytest.approx(
        np.average(data.labels, weights=data.weights), abs=0.04
    )
    model = SklearnLearner.train(
        data, make_config("sklearn.ensemble.BaggingClassifier", {"estimator": STUMP}).settings, 0
    )
    assert all(getattr(item, "size", 0) != len(data.labels) for item in iter_state(model.estimator.classifier))


def test_sampled_shap_values_are_exact_for_an_additive_model():
    model = SklearnLearner.train(TRAINING, make_config("sklearn.linear_model.LogisticRegression").settings, 0)
    learner = SklearnLearner(TRAINING, make_config("sklearn.linear_model.LogisticRegression").settings, 0)
    sampled = replace(model, estimator=ClassifierModel(learner.classifier, np.zeros(6), True))
    np.testing.assert_allclose(
        sampled.compute_contributions(TEST.matrix), model.compute_contributions(TEST.matrix), atol=1e-5
    )


@pytest.mark.parametrize("search", ["grid", "bayesian"])
def test_tuning_searches_integer_real_and_nested_settings(search):
    space = {"n_estimators": {"low": 2, "high": 5, "steps": 2}, "learning_rate": {"low": 0.5, "high": 1, "steps": 2}}
    tuning = {"space": space | {"estimator__max_depth": [1]}, "search": search, "trials": 3, "folds": 2}
    config = make_config("sklearn.ensemble.AdaBoostClassifier", {"estimator": STUMP}, tuning=tuning)
    fit = fit_model(config, TRAINING, 0)
    classifier = fit.model.estimator.estimator.classifier
    assert isinstance(classifier.n_estimators, int) and classifier.n_estimators == fit.settings["n_estimators"] > 2
    assert classifier.estimator.max_depth == 1


def test_requirements_name_the_library_of_an_ensemble_member():
    members = ["logistic", {"family": "sklearn", "estimator": "lightgbm.LGBMClassifier", "settings": FEW_TREES}]
    model = fit_model(make_fit_config("ensemble", members=members), TRAINING, 0).model
    (requirement,) = RiskModel.from_files(model.to_files()).estimator.list_requirements()
    assert requirement.startswith("lightgbm==")
