"""What a study file and a model file cannot make the family `sklearn` do."""

import sys

import numpy as np
import pytest
import skops.io
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import icuflow
from icuflow.models.families.scikit_learn.storage import deserialize_classifier
from icuflow.training.fit import fit_model
from tests.small_study import STUDY
from tests.training.cohorts import make_cohort

CUSTOM = "tests.models.families.custom_classifiers"
BAGGING, LOGISTIC = "sklearn.ensemble.BaggingClassifier", "sklearn.linear_model.LogisticRegression"
NEIGHBORS = {"estimator": "sklearn.neighbors.KNeighborsClassifier"}


def load_study(estimator, settings=None, calibration="isotonic", **keys):
    model = {"family": "sklearn", "estimator": estimator, "settings": settings or {}} | keys
    return icuflow.load_study(STUDY | {"models": [model], "calibration": calibration})


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (NEIGHBORS["estimator"], {}),
        (NEIGHBORS["estimator"], {"n_neighbors": 5000}),
        ("sklearn.neighbors.RadiusNeighborsClassifier", {}),
        ("sklearn.svm.SVC", {}),
        ("sklearn.svm.SVC", {"kernel": "linear"}),
        ("sklearn.gaussian_process.GaussianProcessClassifier", {"optimizer": None}),
        ("sklearn.semi_supervised.LabelSpreading", {}),
        (BAGGING, {"estimator": NEIGHBORS, "max_features": 2, "n_estimators": 2}),
        (BAGGING, {"oob_score": True, "n_estimators": 3}),
        ("sklearn.calibration.CalibratedClassifierCV", {"estimator": {"estimator": "sklearn.svm.SVC"}, "cv": 2}),
        (f"{CUSTOM}.Prototypes", {}),
        (f"{CUSTOM}.ProjectedRows", {}),
        (f"{CUSTOM}.RowNorms", {}),
    ],
)
def test_classifier_that_stores_rows_is_rejected_with_the_study(estimator, settings):
    with pytest.raises(icuflow.IcuflowError, match="stores training rows"):
        load_study(estimator, settings)


def test_tuning_candidate_that_stores_rows_is_rejected_with_the_study():
    with pytest.raises(icuflow.IcuflowError, match="stores training rows"):
        load_study(BAGGING, {"n_estimators": 2}, tuning={"space": {"estimator": [{"estimator": LOGISTIC}, NEIGHBORS]}})


def test_rows_that_only_the_real_fit_stores_are_rejected():
    (config,) = load_study(f"{CUSTOM}.RowsOfLargeData").fit_configs
    with pytest.raises(icuflow.IcuflowError, match="stores training rows"):
        fit_model(config, make_cohort(1200), 0)


@pytest.mark.parametrize(
    ("estimator", "settings", "message"),
    [
        (None, {}, "needs an `estimator`"),
        (GaussianNB(), {}, "import path or class"),
        ("os.system", {}, "not the import path of a classifier"),
        ("pathlib.Path", {}, "not the import path of a classifier"),
        ("__main__.Classifier", {}, "importable module"),
        ("absent_library.Classifier", {}, "not installed"),
        ("sklearn.linear_model.Ridge", {}, "not a subclass"),
        ("sklearn.pipeline.Pipeline", {}, "not a subclass"),
        ("sklearn.linear_model.LogisticRegresion", {}, "did you mean 'LogisticRegression'"),
        (LOGISTIC, {"max_itr": 5}, "did you mean 'max_iter'"),
        (LOGISTIC, {"max_iter": -1}, "'max_iter' parameter"),
        (LOGISTIC, {"estimator_class": "os.system"}, "`estimator`"),
        (BAGGING, {"estimator": {"estimator": "subprocess.Popen"}}, "not the import path of a classifier"),
        (BAGGING, {"estimator": GaussianNB()}, "nested classifier"),
        (BAGGING, {"estimator": LOGISTIC}, "nested classifier"),
        ("lightgbm.LGBMClassifier", {"save_binary": 1}, "unknown setting 'save_binary'"),
        ("lightgbm.LGBMClassifier", {"output_model": "model"}, "unknown setting 'output_model'"),
        ("lightgbm.LGBMClassifier", {"objective": "binary save_binary=true"}, "plain option name"),
        (f"{CUSTOM}.MeanDifference", {"log_file": "log"}, "could access files"),
        (f"{CUSTOM}.StoredFunction", {}, "builtins.print"),
        (f"{CUSTOM}.LabelsOnly", {}, "neither predict_proba nor decision_function"),
    ],
)
def test_invalid_estimator_is_rejected_with_the_study(estimator, settings, message):
    with pytest.raises(icuflow.IcuflowError, match=message):
        load_study(estimator, settings)


def test_decision_values_need_a_calibration():
    with pytest.raises(icuflow.IcuflowError, match="needs a `calibration`"):
        load_study("sklearn.svm.LinearSVC", calibration="none")


def test_class_object_and_setting_for_the_real_shape_are_accepted():
    assert load_study(GaussianNB).models[0].estimator == "sklearn.naive_bayes.GaussianNB"
    assert load_study("sklearn.tree.DecisionTreeClassifier", {"monotonic_cst": [1, 0, -1]}).models


def test_module_without_the_class_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "nightly_job.py").write_text("from pathlib import Path\nraise SystemExit\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(icuflow.IcuflowError, match="unknown class 'Path'"):
        load_study("nightly_job.Path")
    assert "nightly_job" not in sys.modules


@pytest.mark.parametrize("get_value", [lambda _: np.save, lambda _: type(sys.flags), lambda model: model.fit])
def test_file_that_names_a_function_or_another_class_is_not_loaded(get_value):
    classifier = GaussianNB()
    classifier.predict_proba = get_value(GaussianNB())
    with pytest.raises(icuflow.IcuflowError, match="only data and installed scikit-learn estimators"):
        deserialize_classifier(skops.io.dumps(classifier))


def test_tree_with_an_invalid_index_is_not_loaded():
    classifier = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    classifier.tree_.children_right[0] = 1000
    with pytest.raises(ValueError, match="invalid node index"):
        deserialize_classifier(skops.io.dumps(classifier))
