"""However a command is interrupted, running it again gives the uninterrupted result.

The drivers that need Spark talk to one Spark Connect server, which spares a JVM for each of them.
"""

import errno
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
import yaml
from mlflow import MlflowClient

import icuflow
from icuflow.errors import IcuflowError
from icuflow.tracking.runs import StudyRun
from icuflow.training.checkpoints import get_checkpoint_directory
from icuflow.training.predictions import get_predictions_table_name
from tests.execution.connect_server import start_connect_server
from tests.platform import services
from tests.small_study import STUDY, write_records

KILL_SCRIPT = Path(__file__).with_name("kill_after_calls.py")
COMMIT = "icuflow.lake.path_store:PathStore._commit"
TWO_LOOKAHEADS = STUDY | {"outcome": {"lookaheads": ["24h", "stay"]}, "validation": {"scheme": "holdout"}}
FIT_COUNT = 4


def read_tables(lake, *tables):
    lake = icuflow.open_lake(lake)
    return [pl.DataFrame(lake.read(table)).sort("stay_id").drop("part", strict=False).rows() for table in tables]


def read_predictions(lake, name):
    return pl.DataFrame(icuflow.open_lake(lake).read(get_predictions_table_name(name))).sort(
        "lookahead", "stay_id", "hour"
    )


def list_checkpoints(lake):
    return {path: path.stat().st_mtime_ns for path in get_checkpoint_directory(icuflow.open_lake(lake)).rglob("*.zip")}


def assert_logged_once(uri, name):
    """A parent run, and one finished run and one registered version for each fit."""
    client = MlflowClient(uri, uri)
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * (1 + FIT_COUNT)
    assert len(client.search_model_versions(f"name LIKE '{name}%'")) == FIT_COUNT
    assert int(client.get_model_version_by_alias(f"{name}_xgboost_stay", "candidate").version) == 1


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("crashes") / "records", stays=200)


@pytest.fixture(scope="module")
def uninterrupted(tracking, records):
    """A lake on which the study has run."""
    lake = icuflow.ingest("table", records, lake=records.with_name("uninterrupted"))
    icuflow.train(TWO_LOOKAHEADS | {"name": "uninterrupted"}, lake)
    return lake


@pytest.fixture
def old_lake(tmp_path):
    return icuflow.ingest("table", write_records(tmp_path / "old", stays=20, seed=1), lake=tmp_path / "lake")


@pytest.fixture(scope="module")
def run_command(tracking, tmp_path_factory):
    """A function that runs icuflow in a subprocess, and returns its standard error."""
    directory = tmp_path_factory.mktemp("drivers")

    def run_icuflow(*arguments, killed_after=None, connected=True):
        program = [KILL_SCRIPT, *killed_after] if killed_after else ["-m", "icuflow"]
        command = list(map(str, [sys.executable, *program, *arguments]))
        child_environment = environment if connected else None
        process = subprocess.run(
            command, cwd=directory, env=child_environment, capture_output=True, text=True, timeout=600
        )
        assert process.returncode == (-signal.SIGKILL if killed_after else 0), process.stderr[-3000:]
        return process.stderr

    with start_connect_server(directory) as environment:
        yield run_icuflow


@pytest.mark.parametrize("connected", [True, False], ids=["in Spark", "on threads"])
def test_a_killed_ingest_leaves_the_old_lake(run_command, records, old_lake, uninterrupted, connected):
    before = read_tables(old_lake, "stays", "timelines")
    ingest = ("ingest", "table", records, "--lake", old_lake.location, "--replace")
    for tables_committed in (1, 2, 4):
        run_command(*ingest, killed_after=(COMMIT, tables_committed), connected=connected)
        assert read_tables(old_lake, "stays", "timelines") == before
    run_command(*ingest, connected=connected)
    assert read_tables(old_lake, "stays", "timelines") == read_tables(uninterrupted, "stays", "timelines")


def test_a_killed_study_resumes_without_refitting_or_duplicates(
    run_command, tracking, uninterrupted, records, tmp_path
):
    lake = icuflow.ingest("table", records, lake=tmp_path / "lake")
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(TWO_LOOKAHEADS | {"name": "killed"}))
    train = ("train", tmp_path / "study.yaml", "--lake", lake.location)

    run_command(*train, killed_after=(COMMIT, 1))  # the features are written, and not yet in the manifest
    run_command(*train, killed_after=("icuflow.tracking.flavor:log_model", 1))  # logged, and not yet registered
    early_checkpoints = list_checkpoints(lake)
    run_command(*train, killed_after=("icuflow.tracking.registry:register_version", 3))
    assert len(early_checkpoints) >= 2
    assert early_checkpoints.items() <= list_checkpoints(lake).items()
    messages = run_command(*train)

    assert f"Resuming: {FIT_COUNT} of {FIT_COUNT} fits" in messages
    assert read_predictions(lake, "killed").equals(read_predictions(uninterrupted, "uninterrupted"))
    assert_logged_once(tracking, "killed")
    assert not list_checkpoints(lake)


def test_a_full_disk_leaves_the_lake_as_it_was(spark, tracking, records, old_lake, uninterrupted, monkeypatch):
    """The driver's writes fail: its threads', or those that follow the writes of Spark's tasks."""

    def raise_disk_full(table, sink, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    def ingest():
        icuflow.ingest("table", records, lake=old_lake, replace=True)

    study = TWO_LOOKAHEADS | {"name": "full"}
    for prepare, run in (
        (old_lake.refresh, ingest),
        (lambda: monkeypatch.setenv("ICUFLOW_EXECUTOR", "spark"), ingest),
        (lambda: icuflow.build_features(study, old_lake), lambda: icuflow.train(study, old_lake)),
    ):
        prepare()
        before = old_lake.refresh()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(IcuflowError, match="No space left"):
            patch.setattr(pq, "write_table", raise_disk_full)
            run()
        assert old_lake.refresh() == before
        run()
    assert read_predictions(old_lake, "full").equals(read_predictions(uninterrupted, "uninterrupted"))
    assert_logged_once(tracking, "full")


def test_a_study_outlives_its_tracking_server(uninterrupted, tmp_path, monkeypatch):
    study, log_model = TWO_LOOKAHEADS | {"name": "stopped"}, StudyRun.log_model
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    port = services.find_free_port()
    monkeypatch.setattr(services, "find_free_port", lambda: port)  # MLflow remembers where a run's artifacts go
    with ExitStack() as server, pytest.MonkeyPatch.context() as patch:

        def log_then_stop(run, model):
            with server:
                return log_model(run, model)

        patch.setenv("MLFLOW_TRACKING_URI", server.enter_context(services.start_mlflow_server(tmp_path)))
        patch.setattr(StudyRun, "log_model", log_then_stop)
        with pytest.raises(IcuflowError, match=r"MLflow at http.* failed"):
            icuflow.train(study, uninterrupted)
    assert len(list_checkpoints(uninterrupted)) == FIT_COUNT

    with services.start_mlflow_server(tmp_path) as uri:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        icuflow.train(study, uninterrupted)
        assert_logged_once(uri, "stopped")
    assert read_predictions(uninterrupted, "stopped").equals(read_predictions(uninterrupted, "uninterrupted"))
