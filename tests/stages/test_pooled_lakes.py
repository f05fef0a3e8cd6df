"""A study over several lakes: where its patients' rows are stored, and how later commands use them."""

from pathlib import Path

import mlflow
import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.lake.training_stays import find_training_patients
from icuflow.stages.compare import compare
from tests.lake.catalogs import read_all_content
from tests.small_study import STUDY, write_records
from tests.training.outputs import read_predictions

pytestmark = pytest.mark.usefixtures("tracking")

PREFIXES = {"primary": "zqprimary", "pool": "zqpool", "external": "zqexternal"}


def ingest_records(directory, name):
    records = write_records(directory / "records", 200, list(PREFIXES).index(name), ids=PREFIXES[name])
    return icuflow.ingest("table", records, lake=directory / "lake")


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    """`copy` is a second ingest of the export of `primary`."""
    lakes = {name: ingest_records(tmp_path_factory.mktemp(name), name) for name in PREFIXES}
    return lakes | {"copy": ingest_records(tmp_path_factory.mktemp("copy"), "primary")}


@pytest.fixture(scope="module")
def result(tracking, lakes):
    pool = [lakes["copy"].location, lakes["pool"].location]
    validation = {"scheme": "holdout", "pool": pool, "external": {"lake": lakes["external"].location}}
    evaluation = STUDY["evaluation"] | {"subgroups": ["patient_id", "stay_id"]}
    return icuflow.train(
        STUDY | {"name": "pooled", "validation": validation, "evaluation": evaluation}, lakes["primary"]
    )


def test_each_lake_stores_only_its_own_patients(result, lakes):
    for name, prefix in (PREFIXES | {"copy": PREFIXES["primary"]}).items():
        content = read_all_content(lakes[name].location)
        assert [other_prefix for other_prefix in PREFIXES.values() if other_prefix.encode() in content] == [prefix]
    predictions = read_predictions(lakes["primary"], "pooled", result)
    test_sources = predictions.select("test_set", pl.col("patient_id").str.extract("(zq[a-z]+)")).unique().rows()
    assert set(test_sources) == {("internal", "zqprimary"), ("internal", "zqpool"), ("external", "zqexternal")}
    assert not predictions.select("stay_id", "hour").is_duplicated().any()


def test_no_id_of_any_lake_reaches_mlflow_or_the_report(result, tracking):
    store = Path(tracking.removeprefix("sqlite:///"))
    content = (
        store.read_bytes() + read_all_content(store.parent / "mlruns/pooled") + read_all_content(result.report.parent)
    )
    assert b"pooled_xgboost_24h" in content
    assert not [prefix for prefix in PREFIXES.values() if prefix.encode() in content]


def test_training_patients_are_recognized_in_every_lake_and_in_a_new_export(result, lakes, tmp_path):
    export = ingest_records(tmp_path, "pool")
    for name, lake in (lakes | {"export": export}).items():
        training = find_training_patients(icuflow.open_lake(lake), result.run_id, lakes["primary"].location)
        expected = set() if name == "external" else set(lake.read("stays")["patient_id"].to_pylist())
        assert (training.patient_ids, training.is_complete) == (expected, True)
    with pytest.raises(IcuflowError, match="trained on all these patients"):
        icuflow.recalibrate(result.model_uris["24h"], export)


def test_monitor_reports_no_outcome_figure_of_training_or_calibration_patients(result, lakes):
    def get_checks(uri, name):
        return set(icuflow.monitor(uri, lakes[name]).checks["check"])

    uri = result.model_uris["24h"]
    assert "auroc" in get_checks(uri, "external")
    assert get_checks(uri, "pool") == {"values", "missing"}
    assert get_checks(icuflow.recalibrate(uri, lakes["external"]).model_uri, "external") == {"values", "missing"}


def test_training_again_with_another_outcome_is_rejected(result, lakes):
    with pytest.raises(IcuflowError, match="was trained with hospital_death"):
        icuflow.train(
            STUDY | {"name": "pooled", "outcome": {"event": "icu_death", "lookaheads": ["24h"]}}, lakes["primary"]
        )
    assert int(mlflow.MlflowClient().get_model_version_by_alias("pooled_xgboost_24h", "candidate").version) == 1


def test_forgotten_patient_is_in_no_lake_and_compare_pairs_the_remaining_samples(result, lakes):
    validation = {"scheme": "holdout", "pool": [lakes["copy"].location, lakes["pool"].location]}
    icuflow.train(STUDY | {"name": "pooled-lasso", "models": ["lasso"], "validation": validation}, lakes["primary"])
    labelled = read_predictions(lakes["primary"], "pooled", result).filter(test_set="internal").drop_nulls("label")
    patient_id = max(labelled["patient_id"], key=lambda name: (PREFIXES["pool"] in name, len(name)))

    icuflow.forget(patient_id, lakes["pool"])

    assert not any(patient_id.encode() in read_all_content(lake.location) for lake in lakes.values())
    (table,) = compare("pooled", "pooled-lasso").tables.values()
    assert table["Shared samples"].item() == f"{(labelled['patient_id'] != patient_id).sum():,}"
