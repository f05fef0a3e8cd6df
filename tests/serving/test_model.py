import json
import subprocess
import sys

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.errors import IcuflowError
from icuflow.tracking.flavor import save_model
from tests.platform.services import fetch_url, start_model_server
from tests.serving.packages import fit_heart_rate_package

STAY = {
    "admit_time": "2031-05-01 08:00",
    "as_of": "2031-05-01 14:00",
    "age": 70,
    "sex": "male",
    "concept": ["heart_rate", "heart_rate"],
    "time": ["2031-05-01 09:00", "2031-05-01 13:00"],
    "value": [100, 120],
}


@pytest.fixture(scope="module")
def package():
    return fit_heart_rate_package()


@pytest.fixture(scope="module")
def model_directory(package, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    save_model(package, path)
    return path


@pytest.fixture(scope="module")
def served_model(model_directory):
    return mlflow.pyfunc.load_model(str(model_directory))


@pytest.fixture(scope="module")
def predict_risk(package):
    return lambda heart_rate: package.model.predict_risk(np.array([[heart_rate, np.nan, np.nan, 70, 1]], np.float32))[0]


def test_loaded_model_returns_a_calibrated_risk_for_each_stay(served_model, predict_risk):
    empty_stay = STAY | {"concept": [], "time": [], "value": [], "age": None}
    response = served_model.predict(pd.DataFrame([STAY, empty_stay, STAY | {"value": [60, 70]}]))
    assert response["risk"].tolist() == [predict_risk(110), pd.NA, predict_risk(65)]
    assert response["status"].tolist() == ["outside_validated_hours", "no_data", "outside_validated_hours"]
    assert 0 < predict_risk(65) < predict_risk(110) < 1
    assert list(response) == served_model.metadata.get_output_schema().input_names()


def test_mlflow_server_responds_without_java(model_directory, predict_risk, tmp_path):
    delayed_stay = STAY | {name: STAY[name] + "Z" for name in ("admit_time", "as_of")}
    delayed_stay |= {"time": [time + "Z" for time in STAY["time"]], "known_time": [None, "2031-05-01T16:30:00+02:00"]}
    with start_model_server(model_directory, tmp_path / "serve.log", JAVA_HOME=str(tmp_path)) as url:
        response = json.loads(
            fetch_url(f"{url}/invocations", json.dumps({"dataframe_records": [delayed_stay, STAY]}).encode())
        )
    assert [row["risk"] for row in response["predictions"]] == pytest.approx(
        [predict_risk(100), predict_risk(110)], abs=1e-9
    )


def test_unused_and_rejected_events_are_counted(served_model, predict_risk):
    events = {
        "concept": ["heart_rate", "heart_rate", "heart_rate", "sodium"],
        "time": ["2031-05-01 09:00"] * 4,
        "value": ["80", 7000, 90, 140],
        "unit": [None, None, "furlong", None],
    }
    (response,) = served_model.predict(STAY | events).to_dict("records")
    expected = {"risk": predict_risk(80), "unused_events": 1, "rejected_events": 2, "status": "outside_validated_hours"}
    assert response == expected


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(9, 23), st.integers(15, 23), st.integers(30, 200)), max_size=5))
def test_events_known_after_as_of_have_no_effect(served_model, predict_risk, later_events):
    events = {
        "concept": ["heart_rate"] * (2 + len(later_events)),
        "time": STAY["time"] + [f"2031-05-01 {hour:02}:00" for hour, _, _ in later_events],
        "known_time": STAY["time"] + [f"2031-05-01 {hour:02}:00" for _, hour, _ in later_events],
        "value": STAY["value"] + [value for _, _, value in later_events],
    }
    assert served_model.predict(STAY | events)["risk"][0] == predict_risk(110)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"value": [100]}, "'value' must be an array as long as 'concept'"),
        ({"as_of": "2031-04-30 08:00"}, "before 'admit_time'"),
        ({"as_of": None}, "time is missing"),
        ({"time": ["2031-05-01 09:00", "zq"]}, "'time' must contain ISO 8601 times"),
        ({"age": "zq"}, "'age' must be a number"),
        ({"age": 2031}, "'age' must be in years"),
        ({"unit": "zq"}, "'unit' must be an array"),
        ({"sex": "zq"}, "'sex' must be F, M"),
        ({"end_time": ["2031-05-01 08:00", None]}, "ends before it starts"),
    ],
)
def test_invalid_input_is_rejected_without_quoting_it(served_model, overrides, message):
    with pytest.raises(IcuflowError, match=message) as error:
        served_model.predict(STAY | overrides)
    assert "2031" not in str(error.value) and "zq" not in str(error.value)


def test_serving_does_not_import_spark(model_directory, predict_risk):
    program = (
        "import sys; sys.modules['pyspark'] = None; import icuflow.tracking, mlflow.pyfunc;"
        f"print(mlflow.pyfunc.load_model({str(model_directory)!r}).predict({STAY!r})['risk'][0])"
    )
    assert float(subprocess.check_output([sys.executable, "-c", program])) == predict_risk(110)


def test_mlflow_schema_error_does_not_quote_the_request(served_model):
    with pytest.raises(mlflow.MlflowException, match="input schema") as error:
        served_model.predict(pd.DataFrame([STAY | {"concept": 5}]))
    assert "2031" not in str(error.value)
