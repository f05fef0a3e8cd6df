"""Statuses of risks: the rules, and their agreement between batch, watched, explained and served results."""

import json
import shutil
from datetime import datetime, timedelta
from io import StringIO

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import predictions_to_json

import icuflow
from icuflow.cohort.samples import Samples
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import define_features
from icuflow.inference.batch import write_risks
from icuflow.inference.inputs import get_lake_cohort
from icuflow.inference.watcher import DirectoryWatcher
from icuflow.serving.status import compute_statuses, get_prospective_cohort
from icuflow.stages.explain import explain
from icuflow.study.cohort import Cohort, Sampling
from icuflow.tracking.flavor import fetch_model, save_model
from tests.builders import DICTIONARY, make_event, make_rows, make_stays, make_study, to_timestamp
from tests.released.archives import extract_archive
from tests.serving.packages import fit_package

FEATURES = [{"concepts": ["heart_rate"], "window": "6h", "statistics": ["mean"]}]
HEART_RATE = [make_event("heart_rate", 1, 80)]
OK, OUTSIDE, NO_DATA, UNVALIDATED = "ok", "outside_cohort", "no_data", "outside_validated_hours"


def compute_stay_statuses(events=HEART_RATE, stay=None, rolling=None, **study_keys):
    """Return the statuses at hours 6, 12 and 30 of one stay."""
    study = make_study(**{"features": FEATURES, "samples": {"every": "6h"}} | study_keys)
    rows = make_rows(events, make_stays(stay or {}))
    calculator = FeatureCalculator(define_features(study, DICTIONARY, (), rows, ()), rows)
    samples = Samples(np.zeros(3, np.int64), np.array([to_timestamp(6), to_timestamp(12), to_timestamp(30)]))
    cohort = get_prospective_cohort(study.cohort, ["age", "site", "stay_number"], DICTIONARY)
    return compute_statuses(calculator, samples, [cohort], rolling).tolist()


LACTATE_REQUIRED = {"measured": {"concepts": ["lactate"], "within": "12h"}}


@pytest.mark.parametrize(
    ("cohort", "stay", "events", "expected"),
    [
        ({"min_age": 18}, {"age": 18.0}, [], [OK] * 3),
        ({"min_age": 18}, {"age": 7.0}, [], [OUTSIDE] * 3),
        ({"min_age": 18}, {"age": None}, [], [OUTSIDE] * 3),
        ({"max_age": 50}, {}, [], [OUTSIDE] * 3),
        ({"first_stay_only": True}, {"stay_number": 2}, [], [OUTSIDE] * 3),
        ({"where": {"site": ["B"]}}, {}, [], [OUTSIDE] * 3),
        ({"max_stay": "24h"}, {}, [], [OK, OK, OUTSIDE]),
        ({"ventilated": False}, {}, [make_event("ventilation", 5, 1, known=11, end=20)], [OK, OUTSIDE, OUTSIDE]),
        (LACTATE_REQUIRED, {}, [make_event("lactate", 13, 2)], [OK, OUTSIDE, OUTSIDE]),
        (LACTATE_REQUIRED, {}, [make_event("lactate", 11, 2)], [OK] * 3),
        ({"min_stay": "200h", "ventilated": True, "measured": {"concepts": ["lactate"]}}, {}, [], [OK] * 3),
        ({"exclude_ward_deaths": True}, {"death_time": 150, "hospital_discharge_time": 150}, [], [OK] * 3),
    ],
)
def test_only_criteria_known_at_the_sample_time_apply(cohort, stay, events, expected):
    assert compute_stay_statuses(HEART_RATE + events, stay, cohort=cohort) == expected


WITHDRAWN = [make_event("heart_rate", 1, 80, result=1), make_event("heart_rate", 1, np.nan, known=8, result=1)]


@pytest.mark.parametrize(
    ("events", "study_keys", "expected"),
    [
        ([], {}, [NO_DATA] * 3),
        ([make_event("sodium", 1, 140)], {}, [NO_DATA] * 3),
        ([make_event("heart_rate", 1, 80, known=12)], {}, [NO_DATA, OK, OK]),
        ([make_event("heart_rate", 1, 80, known=12)], {"clock": "charted"}, [OK] * 3),
        (WITHDRAWN, {}, [OK, NO_DATA, NO_DATA]),
        ([], {"features": [{"attributes": ["age"]}]}, [OK] * 3),
    ],
)
def test_no_data_means_no_visible_reading_of_a_model_concept(events, study_keys, expected):
    assert compute_stay_statuses(events, **study_keys) == expected


@pytest.mark.parametrize(
    ("samples", "rolling", "expected"),
    [
        ({"at": "12h"}, None, [UNVALIDATED, OK, UNVALIDATED]),
        ({"at": "12h"}, Sampling(every="1h"), [OK] * 3),
        ({"every": "24h"}, None, [UNVALIDATED, UNVALIDATED, OK]),
        ({"every": "1h", "earliest": "8h", "latest": "24h"}, None, [UNVALIDATED, OK, UNVALIDATED]),
        ({"at_start_of": "ventilation"}, None, [UNVALIDATED, OK, UNVALIDATED]),
    ],
)
def test_hours_outside_the_validated_range_are_marked(samples, rolling, expected):
    events = [*HEART_RATE, make_event("ventilation", 12, 1, end=40)]
    assert compute_stay_statuses(events, rolling=rolling, samples=samples) == expected


ADMIT_TIME = datetime(2024, 1, 1)
STAYS = pd.DataFrame(
    {
        "stay_id": ["adult", "child", "empty", "surgical"],
        "age": [60, 7, 60, 60],
        "service": ["medical", "medical", "medical", "surgical"],
        "site": "A",
        "sex": "F",
        "discharge_location": "home",
        "admit_time": str(ADMIT_TIME),
        "discharge_time": None,
        "death_time": None,
    }
).assign(patient_id=lambda stays: stays["stay_id"])
EXPECTED = {"adult": OK, "child": OUTSIDE, "empty": NO_DATA, "surgical": OUTSIDE}
READING_TIMES = [str(ADMIT_TIME + timedelta(hours=hour)) for hour in (1, 13)]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("status")
    (directory / "records").mkdir()
    STAYS.to_csv(directory / "records/stays.csv", index=False)
    events = STAYS.query("stay_id != 'empty'")[["stay_id"]].merge(pd.DataFrame({"time": READING_TIMES}), how="cross")
    events.assign(concept="heart_rate", value=90).to_csv(directory / "records/events.csv", index=False)
    return icuflow.ingest("table", directory / "records", lake=directory / "lake")


@pytest.fixture(scope="module")
def model_uri(lake, tmp_path_factory):
    where = {"service": "medical", "discharge_location": "ward", "admit_time": {"max": "2020-01-01"}}
    study = make_study(features=FEATURES, samples={"every": "6h"}, models=["logistic"])
    cohort = get_lake_cohort(Cohort(min_age=18, min_stay="48h", where=where), lake, lake.read("stays"))
    assert cohort == Cohort(min_age=18, where={"service": "medical"})
    matrix = np.random.default_rng(0).normal(90, 15, (300, 1))
    path = tmp_path_factory.mktemp("model") / "model"
    save_model(fit_package(study, matrix, matrix[:, 0] > 95, ["heart_rate"], cohorts=[cohort]), path)
    return str(path)


def assert_statuses(rows):
    assert rows["status"].tolist() == rows["stay_id"].map(EXPECTED).tolist() and set(rows["stay_id"]) == set(EXPECTED)
    assert rows["risk"].notna().tolist() == (rows["status"] == OK).tolist()


@pytest.mark.parametrize("options", [{}, {"latest": True}, {"as_of": "2024-01-01 07:00"}])
def test_risk_tables_have_a_status_and_null_risks(model_uri, lake, options):
    result = write_risks(fetch_model(model_uri), lake, **options)
    table = lake.read(result.table)
    rows = table.to_pandas()
    assert_statuses(rows)
    assert table["risk"].null_count == len(rows) - result.status_counts[OK]
    if options:
        assert rows["drivers"].map(len).tolist() == rows["risk"].notna().astype(int).tolist()


def test_watched_risks_have_a_status(model_uri, lake, tmp_path):
    assert_statuses(lake.read(DirectoryWatcher(model_uri, lake, tmp_path, True).result.table).to_pandas())


def test_watcher_reads_compressed_files_in_the_specified_encoding(model_uri, lake, tmp_path):
    lake_copy = icuflow.open_lake(shutil.copytree(lake.location, tmp_path / "lake"))
    (tmp_path / "input").mkdir()
    STAYS.assign(service="médical").to_csv(tmp_path / "input/stays-0930.csv.zip", index=False, encoding="utf-16")
    assert DirectoryWatcher(model_uri, lake_copy, tmp_path / "input", True, "utf-16").poll_directory()
    assert set(lake_copy.read("stays")["service"].to_pylist()) == {"médical"}


@pytest.mark.parametrize("stay_id", ["adult", "child", "empty"])
def test_explanations_have_a_status_and_stay_numeric(model_uri, lake, stay_id):
    explanation = explain(model_uri, lake, stay_id)
    assert explanation.attrs["status"] == dict.fromkeys([6, 12], EXPECTED[stay_id])
    assert set(np.isnan(explanation.to_numpy()).ravel()) == {stay_id != "adult"}


def test_served_risks_have_a_status_and_are_null_in_json(model_uri):
    counts = [0 if stay_id == "empty" else 2 for stay_id in STAYS["stay_id"]]
    request = STAYS[["admit_time", "age", "service"]].assign(
        as_of="2024-01-01 13:00",
        concept=[["heart_rate"] * count for count in counts],
        time=[READING_TIMES[:count] for count in counts],
        value=[[90] * count for count in counts],
    )
    served_model = mlflow.pyfunc.load_model(model_uri)
    response = served_model.predict(request)
    assert_statuses(response.assign(stay_id=STAYS["stay_id"]))
    assert served_model.predict(request.drop(columns="service"))["status"].tolist() == [OK, OUTSIDE, NO_DATA, OK]
    output = StringIO()
    predictions_to_json(response, output)
    assert [row["risk"] is None for row in json.loads(output.getvalue())["predictions"]] == [False, True, True, True]


def test_a_released_model_gets_statuses_and_its_risk_table_is_rewritten(tmp_path):
    lake = icuflow.open_lake(extract_archive("deltalake", tmp_path / "lake"))
    model = fetch_model(str(extract_archive("models", tmp_path / "models") / "xgboost"))
    assert "status" not in lake.read("risks_released_xgboost_48h").column_names
    result = write_risks(model, lake)
    assert result.table == "risks_released_xgboost_48h"
    assert set(lake.read(result.table)["status"].to_pylist()) == {OK}
