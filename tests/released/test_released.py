"""Lakes and models written by icuflow 0.1.0 open completely, score to the recorded risks, take appends and train.

`pytest tests/released -m "not spark"` runs the tests that need no JVM.
"""

import json
import re
from datetime import timedelta
from uuid import uuid4

import mlflow.pyfunc
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import icuflow
from icuflow.features.materialization import materialize_features
from icuflow.inference.batch import write_risks
from icuflow.lake.lake import Lake
from icuflow.lake.spark_store import SparkStore
from icuflow.tracking.flavor import fetch_model
from icuflow.training.predictions import get_predictions_table_name
from tests.lake.catalogs import age_files, read_all_content, run_outside_maintenance
from tests.released.archives import extract_archive
from tests.released.records import EXTRACT_TIME, STAY_COUNT, STUDY

FAMILIES = ["xgboost", "logistic", "lasso", "elastic_net", "random_forest", "mlp", "additive", "points", "ensemble"]
RISK_COLUMNS = ["stay_id", "hour", "risk"]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return extract_archive("models", tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def expected_directory(tmp_path_factory):
    return extract_archive("expected", tmp_path_factory.mktemp("expected"))


@pytest.fixture
def path_lake(tmp_path):
    return icuflow.open_lake(extract_archive("deltalake", tmp_path / "lake"))


@pytest.fixture
def catalog_lake(spark, tmp_path):
    schema = f"released_{uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema}")
    for path in extract_archive("delta-spark", tmp_path / "tables").iterdir():
        spark.sql(f"CREATE TABLE {schema}.{path.name} USING delta LOCATION '{path.as_uri()}'")
    return icuflow.open_lake(f"catalog:{schema}")


def compute_risks(lake, model_path, mode="batch"):
    table = write_risks(fetch_model(str(model_path)), lake, latest=mode == "latest").table
    return pl.DataFrame(lake.read(table, RISK_COLUMNS))


def assert_recorded_risks(risks, expected_directory, family, mode, excluded_stays=()):
    expected = pl.read_csv(expected_directory / "risks.csv").filter(family=family, mode=mode).select(RISK_COLUMNS)
    assert expected["risk"].n_unique() > 1
    is_compared = ~pl.col("stay_id").is_in(list(excluded_stays))
    actual, expected = (frame.filter(is_compared).sort("stay_id", "hour") for frame in (risks, expected))
    assert_frame_equal(actual, expected, rel_tol=0, abs_tol=1e-6)


def assert_recorded_row_counts(lake, expected_directory, store):
    expected = json.loads((expected_directory / "row_counts.json").read_text())[store]
    assert {table: lake.read(table).num_rows for table in lake.manifest.tables} == expected


def append_and_check(lake, directory, model_directory, expected_directory):
    """Append the death of an open stay, a revised result, and the stay of an event that had none."""
    stay = {"site": "MICU", "age": 70, "sex": "F", "admission_source": "ward", "updated_time": EXTRACT_TIME}
    admit_time = pl.DataFrame(lake.read("stays")).filter(stay_id="stay-98")["admit_time"].item().replace(tzinfo=None)
    end_times = dict.fromkeys(["discharge_time", "death_time", "updated_time"], EXTRACT_TIME + timedelta(hours=1))
    new_stay = {"stay_id": "stay-unmatched", "patient_id": "new", "admit_time": EXTRACT_TIME - timedelta(hours=13)}
    closed_stay = {"stay_id": "stay-98", "patient_id": "patient-98", "admit_time": admit_time, **end_times}
    revision = {"stay_id": "stay-98", "concept": "lactate", "value": 9.5, "event_id": "stay-98-lactate"}
    directory.mkdir()
    pl.DataFrame([stay | closed_stay, stay | new_stay]).write_csv(directory / "stays.csv")
    times = {"time": admit_time + timedelta(hours=3), "known_time": EXTRACT_TIME}
    pl.DataFrame([revision | times]).write_csv(directory / "events.csv")

    icuflow.ingest("table", directory, lake, append=True)

    stays, timelines = (pl.DataFrame(lake.read(table)) for table in ("stays", "timelines"))
    assert len(stays) == STAY_COUNT + 1
    assert stays.filter(stay_id="stay-98")["died"].item() is True
    assert 9.5 in timelines.filter(stay_id="stay-98")["values"].item()
    assert timelines.filter(stay_id="stay-unmatched")["counts"].item().sum() == 1
    risks = compute_risks(lake, model_directory / "xgboost")
    assert_recorded_risks(risks, expected_directory, "xgboost", "batch", ["stay-98", "stay-unmatched"])


@pytest.mark.parametrize("name", ["deltalake", "delta-spark", "models", "expected"])
def test_fixture_contains_no_absolute_path_or_url(tmp_path, name):
    for path in extract_archive(name, tmp_path).rglob("*"):
        if path.is_file():
            assert not re.search(rb"/(tmp|home|root|work|Users)/|file:/|https?://", path.read_bytes()), path


def test_path_lake_opens_every_table(path_lake, expected_directory):
    assert_recorded_row_counts(path_lake, expected_directory, "deltalake")


@pytest.mark.parametrize("mode", ["batch", "latest"])
@pytest.mark.parametrize("family", FAMILIES)
def test_model_scores_recorded_risks(path_lake, model_directory, expected_directory, family, mode):
    assert_recorded_risks(compute_risks(path_lake, model_directory / family, mode), expected_directory, family, mode)


@pytest.mark.parametrize("family", FAMILIES)
def test_model_serves_recorded_risks(model_directory, expected_directory, family):
    requests = pd.DataFrame(json.loads((expected_directory / "requests.json").read_text()))
    model = mlflow.pyfunc.load_model(str(model_directory / family))
    response = model.predict(requests.drop(columns=["stay_id", "hour"]))
    risks = pl.DataFrame(
        [list(requests["stay_id"]), requests["hour"].to_numpy(float), list(response["risk"])], RISK_COLUMNS
    )
    assert_recorded_risks(risks, expected_directory, family, "served")


def test_path_lake_supports_append_features_and_vacuum(path_lake, tmp_path, model_directory, expected_directory):
    append_and_check(path_lake, tmp_path / "increment", model_directory, expected_directory)
    features = materialize_features(icuflow.load_study(STUDY), path_lake)
    rows = path_lake.read(features.table)
    assert "stay-unmatched" in rows["stay_id"].to_pylist()
    icuflow.vacuum(path_lake)
    assert path_lake.read(features.table).equals(rows)


def test_path_lake_trains(tracking, path_lake):
    assert_study_trains(path_lake, "released_path")


@pytest.mark.cluster
def test_catalog_lake_opens_scores_appends_and_trains(
    spark, tracking, catalog_lake, tmp_path, model_directory, expected_directory
):
    assert_recorded_row_counts(catalog_lake, expected_directory, "delta-spark")
    risks = compute_risks(catalog_lake, model_directory / "xgboost")
    assert_recorded_risks(risks, expected_directory, "xgboost", "batch")
    append_and_check(catalog_lake, tmp_path / "increment", model_directory, expected_directory)
    assert_study_trains(catalog_lake, "released_catalog")


@pytest.mark.cluster
def test_uri_lake_survives_outside_maintenance_and_is_migrated_by_forget(spark, tmp_path, expected_directory):
    directory = extract_archive("delta-spark", tmp_path / "lake")
    lake = Lake(directory)
    lake.store = SparkStore(directory.as_uri(), spark)
    age_files(spark, directory, days=30)
    run_outside_maintenance(spark, [directory / "timelines"])
    # As a job of 0.1.0 that was killed before its manifest. The committed version of `quality` needs time travel.
    quality = f"delta.`{(directory / 'quality').as_uri()}`"
    retentions = ", ".join(f"'delta.{kind}RetentionDuration' = 'interval 40 days'" for kind in ("log", "deletedFile"))
    spark.sql(f"ALTER TABLE {quality} SET TBLPROPERTIES ({retentions})")
    spark.sql(f"DELETE FROM {quality}")
    assert_recorded_row_counts(lake, expected_directory, "delta-spark")
    tables = {name: pl.DataFrame(lake.read(name)) for name in ("timelines", "stays", "quality")}

    assert icuflow.forget("patient-98", lake) == 1

    assert all(entry.blobs for entry in lake.manifest.tables.values())
    assert not re.search(rb"(stay|patient)-98\b", read_all_content(directory))
    migrated_lake = icuflow.open_lake(directory)
    assert_frame_equal(pl.DataFrame(migrated_lake.read("quality")), tables.pop("quality"))
    for name, rows in tables.items():
        expected = rows.filter(pl.col("stay_id") != "stay-98").sort("stay_id")
        assert_frame_equal(pl.DataFrame(migrated_lake.read(name)).sort("stay_id"), expected)


def assert_study_trains(lake, name):
    icuflow.train(STUDY | {"name": name}, lake)
    predictions = pl.DataFrame(icuflow.open_lake(lake).read(get_predictions_table_name(name)))
    mean_risks = dict(predictions.group_by("label").agg(pl.col("risk").mean()).iter_rows())
    assert mean_risks[1] > mean_risks[0]
