import mlflow.pyfunc
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import logit

import icuflow
from icuflow.cli import main
from icuflow.errors import IcuflowError
from icuflow.features.materialization import materialize_features
from icuflow.inference.batch import write_risks
from icuflow.inference.watcher import DirectoryWatcher
from icuflow.models.data import FitData
from icuflow.models.patient_splits import hash_patient_ids
from icuflow.stages.explain import explain
from icuflow.tracking.flavor import fetch_model
from icuflow.tracking.records import FittedModel, StudyData, ValidatedModel
from icuflow.tracking.runs import open_study_run
from icuflow.training.fit import fit_model
from tests.tracking.hospital import STAY_PREFIX, STUDY, Records, make_records

KEY_COLUMNS = ["stay_id", "hour"]
AS_OF_TIME = "2031-02-20 09:30:00"


def compute_risks(uri, lake, **settings):
    table = write_risks(fetch_model(uri), icuflow.open_lake(lake), **settings).table
    columns = ["stay_id", "hour", "risk", "status", *(["drivers"] if settings else [])]
    return lake.read(table, columns).to_pandas().sort_values(KEY_COLUMNS, ignore_index=True)


@pytest.fixture(scope="module")
def records():
    return make_records()


@pytest.fixture(scope="module")
def lake(records, tmp_path_factory):
    directory = tmp_path_factory.mktemp("score")
    return icuflow.ingest("table", records.write(directory / "records"), lake=directory / "lake")


@pytest.fixture(scope="module")
def study():
    scores = {"scores": ["qsofa"]}
    return icuflow.load_study(STUDY | {"name": "to-score", "features": [*STUDY["features"], scores]})


@pytest.fixture(scope="module")
def features(study, lake):
    return lake.read(materialize_features(study, lake).table).to_pandas().sort_values(KEY_COLUMNS, ignore_index=True)


@pytest.fixture(scope="module")
def uri(tracking, study, lake, features):
    definition, manifest = materialize_features(study, lake).definition, lake.manifest
    matrix, labels = features[list(definition.columns)].to_numpy(), features["label_stay"].to_numpy()
    data = FitData(matrix, labels, hash_patient_ids(features["patient_id"]), definition.specs)
    model = fit_model(study.fit_configs[0], data, 0).model
    study_data = StudyData(lake.location, {}, definition, manifest.concepts, manifest.present, False)
    with open_study_run(study, study_data) as run:
        return run.log_model(ValidatedModel("xgboost", "stay", FittedModel(model, {}), {}))


@pytest.fixture(scope="module")
def risks(uri, lake):
    return compute_risks(uri, lake)


def test_risks_equal_the_predictions_on_the_training_features(uri, risks, features):
    model = fetch_model(uri).package.model
    assert risks[KEY_COLUMNS].equals(features[KEY_COLUMNS])
    np.testing.assert_allclose(
        risks["risk"], model.predict_risk(features[list(model.columns)].to_numpy()), atol=1e-9, rtol=0
    )


def test_the_spark_frame_has_the_documented_columns(spark, uri, lake, risks):
    frame = icuflow.score(uri, lake).toPandas().sort_values(KEY_COLUMNS, ignore_index=True)
    assert list(frame) == ["stay_id", "hour", "risk", "status"]
    assert frame.to_dict("list") == risks.to_dict("list")
    assert icuflow.score(uri, lake, latest=True).columns == [*frame, "drivers"]


def test_batch_and_served_risks_agree(uri, risks, records):
    served = mlflow.pyfunc.load_model(uri).predict(records.build_request(risks[KEY_COLUMNS]))
    assert risks["risk"].nunique() > 100
    np.testing.assert_allclose(served["risk"], risks["risk"], atol=1e-6, rtol=0)


def test_the_lake_stores_the_risks_with_the_version_that_an_alias_resolved_to(uri, lake, risks, capsys):
    main(["score", "models:/to-score_xgboost_stay@candidate", "--lake", lake.location])
    assert f"{len(risks):,} risks of 240 stays" in capsys.readouterr().out
    stored_risks = icuflow.open_lake(lake).read("risks_to_score_xgboost_stay").to_pandas()
    assert stored_risks.value_counts(["model", "model_version"]).to_dict() == {
        ("to-score_xgboost_stay", "1"): len(risks)
    }


def test_as_of_scores_the_stays_in_the_unit_at_that_time_and_lists_their_drivers(uri, lake, records):
    in_unit = records.stays.query(f"admit_time <= '{AS_OF_TIME}' < discharge_time")
    risks = compute_risks(uri, lake, as_of=AS_OF_TIME)
    assert sorted(risks["stay_id"]) == sorted(in_unit["stay_id"]) and len(risks) > 2
    served = mlflow.pyfunc.load_model(uri).predict(records.build_request(risks[KEY_COLUMNS]))
    np.testing.assert_allclose(served["risk"], risks["risk"], atol=1e-6, rtol=0)
    for drivers in risks["drivers"]:
        magnitudes = [abs(driver["effect"]) for driver in drivers]
        assert magnitudes == sorted(magnitudes, reverse=True) and len(magnitudes) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"as_of": "2099-01-01"}, "extract time"),
        ({"as_of": "soon"}, "not a time"),
        ({"as_of": AS_OF_TIME, "latest": True}, "both"),
    ],
)
def test_an_invalid_as_of_time_is_rejected(uri, lake, settings, message):
    with pytest.raises(IcuflowError, match=message):
        icuflow.score(uri, lake, **settings)


def test_a_lake_without_open_stays_has_no_latest_risks(uri, lake):
    assert compute_risks(uri, lake, latest=True).empty


def test_scoring_an_unchanged_lake_writes_nothing(uri, lake, risks):
    manifest = icuflow.open_lake(lake).manifest
    assert len(compute_risks(uri, lake)) == len(risks)
    assert icuflow.open_lake(lake).manifest == manifest


def test_watched_risks_equal_batch_and_served_ones(uri, records, tmp_path, capsys):
    earlier_records, current_records = (
        records.filter_known_at("2031-02-19 12:00:00"),
        records.filter_known_at(AS_OF_TIME),
    )
    watched_lake = icuflow.ingest("table", earlier_records.write(tmp_path / "earlier"), lake=tmp_path / "watched")
    compute_risks(uri, watched_lake)
    input_directory = tmp_path / "input"
    input_directory.mkdir()
    watcher = DirectoryWatcher(uri, watched_lake, input_directory, True)
    current_records.events.drop(earlier_records.events.index).to_csv(input_directory / "events-0930.csv", index=False)
    (input_directory / "events-0931.csv").write_text("no,such\ncolumns,here\n")
    current_records.stays.to_csv(input_directory / "stays_2031-02-20T09.csv.gz", index=False)
    # While another job has the lock, no delivery uses up a retry.
    with icuflow.open_lake(watched_lake.location).open_transaction():
        assert not any(watcher.poll_directory() for _ in range(3))
    assert [watcher.poll_directory() for _ in range(2)] == [True, False]
    assert "events-0931.csv was not appended" in capsys.readouterr().err

    batch_lake = icuflow.ingest("table", current_records.write(tmp_path / "now"), lake=tmp_path / "batch")
    latest = watched_lake.read(watcher.result.table).to_pandas().sort_values(KEY_COLUMNS, ignore_index=True)
    assert set(latest["stay_id"]) == set(current_records.stays.query("discharge_time.isna()")["stay_id"])
    served = mlflow.pyfunc.load_model(uri).predict(current_records.build_request(latest[KEY_COLUMNS]))
    np.testing.assert_allclose(served["risk"], latest["risk"], atol=1e-6, rtol=0)
    assert_frame_equal(
        latest[[*KEY_COLUMNS, "risk"]], compute_risks(uri, batch_lake, latest=True)[[*KEY_COLUMNS, "risk"]], atol=1e-6
    )
    assert_frame_equal(compute_risks(uri, watched_lake), compute_risks(uri, batch_lake), atol=1e-6)

    icuflow.ingest("table", tmp_path / "now", lake=watched_lake)
    watcher, manifest = DirectoryWatcher(uri, watched_lake, input_directory, True), watched_lake.manifest
    assert not watcher.poll_directory() and watched_lake.manifest == manifest


def test_a_lake_that_lacks_model_inputs_is_rejected_with_their_names(uri, records, tmp_path):
    incomplete_records = Records(records.stays.drop(columns="emergency"), records.events.query("concept != 'lactate'"))
    other_lake = icuflow.ingest("table", incomplete_records.write(tmp_path / "records"), lake=tmp_path / "lake")
    tables = set(other_lake.manifest.tables)
    with pytest.raises(IcuflowError, match="relies on lactate, emergency, of which"):
        icuflow.score(uri, other_lake)
    assert set(icuflow.open_lake(other_lake).manifest.tables) == tables


def test_a_numeric_attribute_stored_as_text_is_rejected_without_quoting_it(uri, records, tmp_path):
    text_records = Records(records.stays.assign(emergency="perhaps"), records.events)
    other_lake = icuflow.ingest("table", text_records.write(tmp_path / "records"), lake=tmp_path / "lake")
    with pytest.raises(IcuflowError, match=r"^The model reads 'emergency' as a number, and the lake holds it as text"):
        icuflow.score(uri, other_lake)


def test_the_shap_values_of_a_stay_sum_to_its_uncalibrated_output(uri, lake, risks, features):
    model, is_stay = fetch_model(uri).package.model, risks["stay_id"] == f"{STAY_PREFIX}7"
    explanation = explain(uri, lake, f"{STAY_PREFIX}7")
    assert explanation["risk"].to_dict() == pytest.approx(risks[is_stay].set_index("hour")["risk"].to_dict())
    uncalibrated = model.to_probability(model.predict_raw(features.loc[is_stay, list(model.columns)].to_numpy()))
    np.testing.assert_allclose(explanation.drop(columns="risk").sum(axis=1), logit(uncalibrated), atol=1e-5)
    with pytest.raises(IcuflowError, match="no stay with that id"):
        explain(uri, lake, "nobody")
