"""Risks never decrease with the lookahead, although each lookahead's registered model is used separately."""

import mlflow
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import icuflow
from icuflow.monitoring import recalibration
from tests.tracking.hospital import STUDY as HOSPITAL_STUDY
from tests.tracking.hospital import Records, make_records
from tests.training.outputs import read_features, read_predictions, score_lake

LOOKAHEADS = ["24h", "36h", "stay"]
STUDY = HOSPITAL_STUDY | {
    "name": "monotone",
    "outcome": {"lookaheads": ["stay", "24h", "36h"]},
    "comparators": [],
    "validation": {"scheme": "holdout"},
    "evaluation": {"resamples": 20, "subgroups": [], "explanations": None},
}
KEYS = ["stay_id", "hour"]


def count_inversions(risks):
    """Count the samples of `risks`, which has an array for each of LOOKAHEADS, whose risk decreases."""
    return np.count_nonzero((np.diff(np.array(risks), axis=0) < 0).any(axis=0))


def ingest_records(records, directory):
    return icuflow.ingest("table", {"stays": records.stays, "events": records.events}, directory)


@pytest.fixture(scope="module")
def all_records():
    return make_records(300)


@pytest.fixture(scope="module")
def records(all_records):
    stays = all_records.stays[:160]
    return Records(stays, all_records.events[all_records.events["stay_id"].isin(stays["stay_id"])])


@pytest.fixture(scope="module")
def lake(records, tmp_path_factory):
    return ingest_records(records, tmp_path_factory.mktemp("training"))


@pytest.fixture(scope="module")
def later_lake(all_records, tmp_path_factory):
    return ingest_records(all_records, tmp_path_factory.mktemp("later"))


@pytest.fixture(scope="module")
def result(lake, tracking):
    return icuflow.train(STUDY, lake)


@pytest.fixture(scope="module")
def features(lake):
    return read_features(STUDY, lake).sort(KEYS)


@pytest.fixture(scope="module")
def recalibrated_uris(result, later_lake):
    return [icuflow.recalibrate(result.model_uris[lookahead], later_lake).model_uri for lookahead in LOOKAHEADS]


def test_held_out_batch_served_and_loaded_risks_agree_and_have_no_inversion(result, lake, records, features):
    predictions = read_predictions(lake, "monotone", result).sort(KEYS)
    samples = predictions.filter(lookahead="stay").select(KEYS)
    rows, request = samples.join(features, KEYS, maintain_order="left"), records.build_request(samples.to_pandas())
    uris = [result.get_model_uri(lookahead, fold=predictions["fold"][0]) for lookahead in LOOKAHEADS]
    models = [icuflow.load_model(uri) for uri in uris]
    held_out = [predictions.filter(lookahead=lookahead)["risk"] for lookahead in LOOKAHEADS]
    batch = [samples.join(score_lake(uri, lake), KEYS, maintain_order="left")["risk"] for uri in uris]
    served = [mlflow.pyfunc.load_model(uri).predict(request)["risk"] for uri in uris]
    assert count_inversions([model.predict_unprojected(rows) for model in models]) > 10
    for risks in (held_out, batch, served, [model.predict_risk(rows) for model in models]):
        assert count_inversions(risks) == 0
        np.testing.assert_allclose(risks, held_out, atol=1e-6, rtol=0)


def test_booster_and_calibrator_compose_to_the_unprojected_risk(result, features):
    model = icuflow.load_model(result.model_uris["36h"])
    assert model.monotone_lookaheads == LOOKAHEADS
    risks = model.calibrator.predict(model.predict_uncalibrated(features))
    np.testing.assert_allclose(risks, model.predict_unprojected(features), atol=1e-6)


def test_an_explanation_has_the_projected_risk(result, lake, features):
    model = icuflow.load_model(result.model_uris["36h"])
    stay_id = features.filter(model.predict_risk(features) != model.predict_unprojected(features))["stay_id"][0]
    explanation = icuflow.explain(result.model_uris["36h"], lake, stay_id)
    np.testing.assert_allclose(explanation["risk"], model.predict_risk(features.filter(stay_id=stay_id)), atol=1e-6)


@pytest.mark.cluster
def test_separately_recalibrated_versions_have_no_inversion(recalibrated_uris, features):
    models = [icuflow.load_model(uri) for uri in recalibrated_uris]
    assert count_inversions([model.predict_unprojected(features) for model in models]) > 10
    assert count_inversions([model.predict_risk(features) for model in models]) == 0


@pytest.mark.cluster
def test_promotion_warns_until_all_champions_are_of_one_group(result, recalibrated_uris, capsys):
    def promote_versions(uris):
        capsys.readouterr()
        for uri in uris:
            icuflow.promote(uri)
        return " ".join(capsys.readouterr().err.split())

    assert not promote_versions(result.model_uris.values())
    assert "champions of monotone_xgboost_36h, monotone_xgboost_stay are" in promote_versions(recalibrated_uris[:1])
    assert "champions of monotone_xgboost_stay are" in promote_versions(recalibrated_uris[1:2])
    assert not promote_versions(recalibrated_uris[2:])


@pytest.mark.cluster
def test_recalibration_names_the_other_lookaheads_and_omits_those_with_few_patients(
    result, later_lake, monkeypatch, capsys
):
    monkeypatch.setattr(recalibration, "_has_enough_patients", lambda samples: samples.lookahead != "24h")
    uri = icuflow.recalibrate(result.model_uris["stay"], later_lake).model_uri
    warnings = " ".join(capsys.readouterr().err.split())
    assert "versions of monotone_xgboost_36h, this" in warnings and "recalibrate the lookaheads 24h." in warnings
    assert icuflow.load_model(uri).monotone_lookaheads == ["36h", "stay"]


@pytest.mark.cluster
def test_monitoring_evaluates_the_projected_risks(result, later_lake, features):
    checks = icuflow.monitor(result.model_uris["36h"], later_lake).checks
    rows = read_features(STUDY, later_lake).join(features, "stay_id", "anti").drop_nulls("label_36h")
    expected = roc_auc_score(rows["label_36h"], icuflow.load_model(result.model_uris["36h"]).predict_risk(rows))
    assert checks.filter(pl.col("site").is_null(), check="auroc")["recent"].item() == pytest.approx(expected)
