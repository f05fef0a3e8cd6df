"""`load_model`, `compute_shap_values` and `export_dataset`, against the held-out risks of `train`."""

from pathlib import Path

import matplotlib.pyplot as plt
import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy.special import expit

import icuflow
from tests.tracking.hospital import STUDY as HOSPITAL_STUDY
from tests.tracking.hospital import make_records

FEW_TREES = {"trees": 15}
MODELS = [
    {"family": "xgboost", "settings": FEW_TREES, "preprocessing": {"leave_out": ["heart_rate"], "impute": "median"}},
    {"family": "random_forest", "settings": FEW_TREES},
    {"name": "lightgbm", "family": "sklearn", "estimator": "lightgbm.LGBMClassifier", "settings": {"n_estimators": 15}},
    {"name": "bayes", "family": "sklearn", "estimator": "sklearn.naive_bayes.GaussianNB"},
]
STUDY = HOSPITAL_STUDY | {
    "name": "outputs",
    "outcome": {"event": "hospital_death", "lookaheads": ["24h"]},
    "validation": {"scheme": "leave_one_site_out"},
    "models": MODELS,
    "evaluation": {"resamples": 50, "subgroups": [], "explanations": {"samples": 100}},
}
MODEL_NAMES = [model.get("name", model["family"]) for model in MODELS]
KEYS = ["stay_id", "hour"]


@pytest.fixture(scope="module")
def records():
    """Two sites, and one patient with a stay in each."""
    records = make_records(200)
    records.stays["site"] = ["MICU", "SICU"] * 100
    survivors = records.stays.index[records.stays["death_time"].isna()]
    first = survivors[0]
    second = next(index for index in survivors if index > first + 10 and (index - first) % 2)
    records.stays.loc[[first, second], "patient_id"] = "both-sites"
    return records


@pytest.fixture(scope="module")
def lake(records, tmp_path_factory):
    return icuflow.ingest("table", {"stays": records.stays, "events": records.events}, tmp_path_factory.mktemp("lake"))


@pytest.fixture(scope="module")
def result(lake, tracking):
    return icuflow.train(STUDY, lake)


@pytest.fixture(scope="module")
def dataset(lake, tmp_path_factory):
    return pd.read_parquet(icuflow.export_dataset(STUDY, lake, tmp_path_factory.mktemp("dataset")))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_fold_models_reproduce_the_held_out_risks_from_the_exported_rows(result, lake, dataset, name):
    (table,) = (table for table in lake.refresh().tables if table.startswith("predictions"))
    predictions = lake.read(table).to_pandas().query("model == @name")
    assert len(predictions) > 500
    for fold, held_out in predictions.groupby("fold"):
        rows = held_out[KEYS].merge(dataset)
        assert set(rows["fold"]) == {fold} and rows["label_24h"].tolist() == held_out["label"].tolist()
        model = icuflow.load_model(result.get_model_uri(model=name, fold=fold))
        assert model.held_out == fold
        np.testing.assert_allclose(model.predict_risk(rows), held_out["risk"], atol=1e-6)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_booster_and_calibrator_compose_to_the_risk(result, dataset, name):
    model = icuflow.load_model(result.all_model_uris[name, "24h"])
    frame = dataset[model.feature_names]
    matrix = frame.to_numpy()
    risks = model.predict_risk(matrix)
    for table in (frame[frame.columns[::-1]], pl.from_pandas(frame), matrix.tolist()):
        np.testing.assert_array_equal(model.predict_risk(table), risks)
    np.testing.assert_allclose(model.calibrator.predict(model.predict_uncalibrated(matrix)), risks, atol=1e-6)
    if name == "bayes":
        assert model.booster is None
        return
    assert model.booster.feature_names == model.feature_names
    for data in (xgboost.DMatrix(matrix), xgboost.DMatrix(frame)):
        np.testing.assert_allclose(model.calibrator(model.booster.predict(data)), risks, atol=1e-5)
    if name == "xgboost":
        assert not any(column.startswith("heart_rate") for column in model.booster.get_score())


@pytest.mark.parametrize("name", ["lightgbm", "bayes"])
def test_served_sklearn_model_agrees_and_names_its_library(result, records, dataset, name):
    uri, rows = result.get_model_uri(model=name), dataset.head(20)
    served = mlflow.pyfunc.load_model(uri).predict(records.build_request(rows[KEYS]))
    np.testing.assert_allclose(served["risk"], icuflow.load_model(uri).predict_risk(rows), atol=1e-6)
    requirements = Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text()
    assert {"lightgbm": "lightgbm==", "bayes": "scikit-learn=="}[name] in requirements
    assert not result.results.select("importance", predictor=name).is_empty()


@pytest.mark.parametrize("name", ["xgboost", "bayes"])
def test_shap_values_sum_to_the_output_and_plot(result, lake, dataset, name):
    import shap

    uri = result.get_model_uri(model=name)
    explanation, model = icuflow.compute_shap_values(uri, lake, sample_count=60), icuflow.load_model(uri)
    assert explanation.shape == (60, len(model.feature_names)) and explanation.feature_names == model.feature_names
    outputs = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(expit(outputs), model.predict_uncalibrated(explanation.data), atol=2e-4)
    rows = dataset.set_index(dataset["stay_id"] + "@" + dataset["hour"].map("{:g}".format))
    np.testing.assert_array_equal(rows.loc[list(explanation.instance_names), model.feature_names], explanation.data)
    plt.switch_backend("agg")
    for plot, values in ((shap.plots.beeswarm, explanation), (shap.plots.waterfall, explanation[0])):
        plot(values, max_display=20, show=False)
        assert "lactate_last_stay" in " ".join(
            label.get_text() for axes in plt.gcf().axes for label in axes.get_yticklabels()
        )
        plt.close("all")


def test_shap_sample_is_seeded_and_limited_by_the_lake(result, lake, dataset):
    uri = result.model_uris["24h"]
    first, second, third = (icuflow.compute_shap_values(uri, lake, 30, seed).instance_names for seed in (0, 0, 1))
    assert list(first) == list(second) != list(third)
    assert len(icuflow.compute_shap_values(uri, lake, 10**9)) == len(dataset)


def test_export_has_the_documented_columns_and_excludes_a_held_out_patient_from_training(dataset):
    assert list(dataset.columns[:7]) == [*KEYS, "patient_id", "site", "test_set", "fold", "training_folds"]
    assert list(dataset.columns[-3:]) == ["qsofa", "qsofa_missing", "label_24h"]
    assert not dataset.duplicated(KEYS).any()
    expected = dataset["site"].map({"MICU": "SICU", "SICU": "MICU"}).mask(dataset["patient_id"] == "both-sites", "")
    assert (expected == "").any() and dataset["training_folds"].map(",".join).tolist() == expected.tolist()


def test_export_does_not_overwrite(lake, tmp_path):
    (tmp_path / "notes.txt").write_text("kept")
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt/dataset"):
        with pytest.raises(icuflow.IcuflowError, match="output_directory"):
            icuflow.export_dataset(STUDY, lake, path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    "statement",
    [
        "result.get_model_uri('12h')",
        "result.get_model_uri(fold='CCU')",
        "result.get_model_uri(model=3)",
        "result.summary('auroc')",
        "result.results['metric']",
        "result.results[0]",
        "result.results.select('metrics', metrc='auroc')",
        "result.results.select('metrics', metric=1)",
        "result.results.figures('xgbost', '24h')",
        "result.results.figures('xgboost', 24)",
        "result.results.figures('xgboost', '24h', test_set='test')",
        "lake.read('stay')",
        "lake.read('stays', ['agee'])",
        "lake.read('stays', partitions='all')",
        "lake.frame(None)",
        "model.predict_risk(None)",
        "model.predict_risk('matrix')",
        "model.predict_risk([1, 2])",
        "model.predict_risk([[1, 2]])",
        "model.predict_risk(np.full((1, len(model.feature_names)), np.inf))",
        "model.predict_risk(dataset.drop(columns='age'))",
        "model.predict_risk(dataset.assign(age='old'))",
        "model.calibrator.predict([-2.5])",
        "model.calibrator.predict('high')",
        "icuflow.load_model('models:/absent@candidate')",
        "icuflow.load_model('models:/outputs_xgboost_24h/99')",
        "icuflow.load_model('runs:/absent/model')",
        "icuflow.load_model('unknown://absent')",
        "icuflow.load_model(lake.location)",
        "icuflow.load_model('x' * 5000)",
        "icuflow.promote('absent')",
        "icuflow.promote(result.get_model_uri(fold='MICU'))",
        "icuflow.explain(uri, lake, 'absent')",
        "icuflow.compare('outputs', metric='f1')",
        'icuflow.compare("out\'puts")',
        "icuflow.score(uri, lake, as_of='yesterday')",
        "icuflow.monitor(uri, lake, since='soon')",
        "icuflow.recalibrate(uri, lake, site='absent')",
        "icuflow.load_study(STUDY, ['cohort'])",
        "icuflow.load_study('x' * 5000)",
        "icuflow.load_study({})",
        "icuflow.check(STUDY | {'models': 3}, lake)",
        "icuflow.open_lake('x' * 5000)",
        "icuflow.ingest('table', {'stays': 3}, lake)",
        "icuflow.ingest('table', {}, lake)",
        "icuflow.ingest('table', lake.location, lake, mapping=3)",
        "icuflow.export_dataset(STUDY, lake, 'ftp://absent/dataset')",
    ],
)
def test_invalid_value_raises_icuflow_error(result, lake, dataset, statement):
    uri = result.model_uris["24h"]
    model = icuflow.load_model(uri) if statement.startswith("model") else None
    with pytest.raises(icuflow.IcuflowError):
        eval(statement, globals(), {"result": result, "lake": lake, "dataset": dataset, "uri": uri, "model": model})
