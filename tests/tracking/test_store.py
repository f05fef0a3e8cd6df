import os
import socket
import subprocess
import sys
import time

import pytest

from icuflow.errors import IcuflowError
from icuflow.study.loading import load_study
from icuflow.tracking.names import resolve_experiment_id
from icuflow.tracking.registry import promote
from icuflow.tracking.store import connect_client, get_tracking_uri, strip_secrets
from icuflow.tracking.views import format_ui_hint


def test_the_default_store_is_a_sqlite_file_that_reading_does_not_create(monkeypatch, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)
    assert get_tracking_uri() == f"sqlite:///{tmp_path}/mlflow.db"
    assert format_ui_hint(None).endswith("run `icuflow ui` and open http://127.0.0.1:5000")
    with pytest.raises(IcuflowError, match="no MLflow store"):
        promote("model")
    assert not list(tmp_path.iterdir())


def test_a_driver_in_cluster_mode_rejects_a_store_that_would_end_with_its_container(spark, monkeypatch, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "0")  # only its presence is read, since the JVM is connected
    monkeypatch.chdir(tmp_path)
    properties = spark._jvm.System
    properties.setProperty("spark.submit.deployMode", "cluster")  # as spark-submit does
    try:
        with pytest.raises(IcuflowError, match=r"appMasterEnv\.MLFLOW_TRACKING_URI"), connect_client():
            pass
        assert not list(tmp_path.iterdir())
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
        with pytest.raises(IcuflowError, match="keeps its models in this driver's"), connect_client() as client:
            resolve_experiment_id(client, load_study("demo"))
    finally:
        properties.setProperty("spark.submit.deployMode", "client")


def test_unreachable_server_fails_quickly_without_exposing_the_password(monkeypatch):
    with socket.socket() as bound_socket:  # bound to reserve the port, but not listening
        bound_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{bound_socket.getsockname()[1]}")
        start_time = time.monotonic()
        with (
            pytest.raises(IcuflowError, match=r"Cannot reach MLflow at http://127.*refused") as error,
            connect_client(),
        ):
            pass
    assert time.monotonic() - start_time < 5
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://me:p@ss@db/mlflow", "postgresql://db/mlflow"),
        ("at https://host:5000/a?token=x failed", "at https://host:5000/a failed"),
        ("abfss://container@account/lake", "abfss://container@account/lake"),
        ("models:/name@candidate", "models:/name@candidate"),
    ],
)
def test_secrets_are_stripped_from_uris(text, expected):
    assert strip_secrets(text) == expected


def test_telemetry_is_disabled_before_mlflow_is_imported():
    environment = {key: value for key, value in os.environ.items() if key != "MLFLOW_DISABLE_TELEMETRY"}
    program = "import icuflow.tracking, os, sys; print(os.environ['MLFLOW_DISABLE_TELEMETRY'], 'mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "true False\n"
