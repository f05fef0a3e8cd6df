"""The built-in study physionet-2019, from generated record files to the risks of unlabelled ones."""

import mlflow
import numpy as np
import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.features.materialization import materialize_features
from icuflow.inference.batch import write_risks
from icuflow.tracking.flavor import fetch_model
from tests.sources.physionet.records_2019 import draw_records, remove_labels, write_records

RECORDS = draw_records(90)
OVERRIDES = [
    "validation.folds=2",
    "models=[{family: xgboost, settings: {trees: 15, early_stopping: 0}}]",
    "evaluation={resamples: 20, explanations: null, since_admission: null, subgroups: []}",
]


def ingest_records(directory, records):
    return icuflow.ingest("physionet-2019", write_records(directory / "records", records), directory / "lake")


def read_rows(lake, table):
    return pl.DataFrame(lake.read(table)).drop("part", strict=False).sort("stay_id", "hour")


def list_rows(records):
    """Return the stay id, ICULOS and SepsisLabel of each row of `records`, in order of stay and hour."""
    return sorted((name, *map(int, line.split("|")[-2:])) for name, lines in records.items() for line in lines[1:])


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_records(tmp_path_factory.mktemp("complete"), RECORDS)


@pytest.fixture(scope="module")
def study():
    return icuflow.load_study("physionet-2019", OVERRIDES)


@pytest.fixture(scope="module")
def result(study, lake, tracking):
    return icuflow.train(study, lake)


def test_every_row_has_the_label_of_the_challenge(study, lake):
    rows = read_rows(lake, materialize_features(study, lake).table)
    assert rows.select("stay_id", "hour", "label_6h").rows() == list_rows(RECORDS)


def test_utility_is_in_the_results_in_mlflow_and_in_the_report(result):
    utility = result.metrics.filter(metric="utility", grouping="all", kind="model")["estimate"].item()
    assert 0 < utility <= 1
    assert mlflow.get_run(result.run_id).data.metrics["utility"] == pytest.approx(utility)
    assert "Utility" in result.summary().columns
    assert ">Utility<" in result.report.read_text("utf-8")


def test_truncating_records_and_removing_labels_changes_no_earlier_feature_or_risk(tmp_path, study, lake, result):
    rng = np.random.default_rng(0)
    records = {name: lines[: rng.integers(2, len(lines))] for name, lines in RECORDS.items()}
    truncated_lake = ingest_records(tmp_path / "truncated", records)
    features, all_features = (
        read_rows(source, materialize_features(study, source).table).select(
            "stay_id", "hour", *icuflow.load_model(result.model_uris["6h"]).feature_names
        )
        for source in (truncated_lake, lake)
    )
    assert features.equals(all_features.join(features, on=["stay_id", "hour"], how="semi", maintain_order="left"))

    unlabelled_lake = ingest_records(tmp_path, {name: remove_labels(lines) for name, lines in records.items()})
    model = fetch_model(result.model_uris["6h"])
    risks, all_risks = (read_rows(source, write_risks(model, source).table) for source in (unlabelled_lake, lake))
    assert risks.select("stay_id", "hour").rows() == [row[:2] for row in list_rows(records)]
    assert not risks["risk"].has_nulls()
    assert risks.equals(all_risks.join(risks, on=["stay_id", "hour"], how="semi", maintain_order="left"))


def test_a_record_without_any_measurement_is_scored(tmp_path, result):
    lake = ingest_records(tmp_path, {"p000000": remove_labels(RECORDS["p000000"][:2])})
    assert read_rows(lake, write_risks(fetch_model(result.model_uris["6h"]), lake).table)["status"].to_list() == ["ok"]


def test_the_label_is_rejected_as_a_feature(lake):
    study = icuflow.load_study("physionet-2019", ["features=[{concepts: sepsis_label, statistics: [last]}]"])
    with pytest.raises(IcuflowError, match="label_only"):
        materialize_features(study, lake)
