"""One run of the whole flow: spark-submit, a standalone master with two workers, an S3 server and an MLflow server.

The workers' Python cannot see the driver's directories.
"""

import json
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
import yaml
from mlflow import MlflowClient

from icuflow.cli import main
from icuflow.lake.lake import open_lake
from icuflow.serving.model import ServedModel
from icuflow.tracking.flavor import fetch_model
from tests.platform.browser import open_page
from tests.platform.environments import (
    build_driver_environment,
    create_bare_environment,
    create_isolated_python,
    pack_icuflow,
)
from tests.platform.object_storage import SECRET_KEY, S3Server, start_s3_server
from tests.platform.services import (
    FAST_STARTUP_JVM_OPTIONS,
    SPARK_HOME,
    StandaloneCluster,
    build_spark_environment,
    start_mlflow_server,
)
from tests.tracking import hospital

JOBS = Path(__file__).parents[2] / "jobs"
MODEL = "small_xgboost_24h"
LAKE = "s3://hospital/lake"
_SVG_GEOMETRY = re.compile(rb' (?:d|x|y|transform)="[^"]*"')
FORGOTTEN_PATIENT = f"{hospital.PATIENT_PREFIX}239"


@dataclass(frozen=True)
class Deployment:
    """A hospital's servers, which keep their files in `directory`."""

    directory: Path
    cluster: StandaloneCluster
    tracking: str
    storage: S3Server

    def submit_job(self, job, *arguments, with_archive=True):
        settings = {
            "spark.pyspark.driver.python": sys.executable,
            "spark.pyspark.python": self.directory / "isolated-python",
            "spark.executor.extraJavaOptions": FAST_STARTUP_JVM_OPTIONS,
            "spark.executor.memory": "512m",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.sql.shuffle.partitions": "2",
            "spark.ui.enabled": "false",
        }
        if with_archive:
            settings |= {
                "spark.archives": f"{self.directory}/environment.tar.gz#environment",
                "spark.executorEnv.PYTHONPATH": "environment",
            }
        command = [SPARK_HOME / "bin/spark-submit", "--master", self.cluster.url]
        command += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
        command += [JOBS / f"{job}.py", *arguments, "--lake", LAKE]
        driver_directory = self.directory / "driver"
        environment = build_spark_environment() | build_driver_environment(driver_directory)
        process = subprocess.run(
            command, cwd=driver_directory, env=environment, capture_output=True, text=True, timeout=1200
        )
        with (self.directory / "jobs.log").open("a") as log:
            log.write(process.stdout + process.stderr)
        return process

    def run_job(self, job, *arguments):
        process = self.submit_job(job, *arguments)
        assert process.returncode == 0, (process.stdout + process.stderr)[-3000:]
        return process.stdout


@pytest.fixture(scope="module")
def records():
    return hospital.make_records()


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, records):
    directory = tmp_path_factory.mktemp("site")
    (directory / "driver").mkdir()
    create_isolated_python(
        directory / "isolated-python", create_bare_environment(directory / "node"), directory / "driver"
    )
    pack_icuflow(directory / "environment.tar.gz")
    study = hospital.STUDY | {"outcome": {"lookaheads": ["24h"]}, "evaluation": {"resamples": 100}}
    (directory / "driver/study.yaml").write_text(yaml.safe_dump(study))
    with (
        start_s3_server(directory / "storage") as storage,
        StandaloneCluster(directory) as cluster,
        start_mlflow_server(directory) as url,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in {"MLFLOW_TRACKING_URI": url, **storage.environment}.items():
            patch.setenv(name, value)
        cluster.start()
        deployment = Deployment(directory, cluster, url, storage)
        records_uri = f"{storage.create_bucket('hospital')}/records"
        deployment.run_job("ingest", "table", storage.upload(records.write(directory / "driver/records"), records_uri))
        deployment.run_job("train", "study.yaml")
        deployment.run_job("score", f"models:/{MODEL}@candidate")
        yield deployment


@pytest.fixture(scope="module")
def runs(deployment):
    client = MlflowClient(deployment.tracking)
    return client.search_runs([client.get_experiment_by_name("small").experiment_id])


def test_both_workers_ran_tasks_of_every_job(deployment):
    for worker in ("worker1", "worker2"):
        logs = list((deployment.directory / worker).glob("app-*/*/stderr"))
        assert len(logs) >= 3
        assert all((log.parent / "environment/icuflow").is_dir() for log in sorted(logs)[:3])


def test_the_clusters_risks_equal_those_of_the_model_on_the_server(deployment, records):
    risks = open_lake(LAKE).read(f"risks_{MODEL}").to_pandas()
    served = ServedModel(fetch_model(f"models:/{MODEL}/1").package).predict(
        records.build_request(risks[["stay_id", "hour"]])
    )
    assert risks["stay_id"].nunique() == len(records.stays)
    np.testing.assert_allclose(risks["risk"], served["risk"], atol=1e-6, rtol=0)


def test_the_server_holds_every_run_and_the_report(deployment, runs):
    assert sorted(run.data.tags["level"] for run in runs) == ["fold"] * 3 + ["model", "study"]
    assert len({(run.info.status, *sorted(run.data.metrics)) for run in runs}) == 1
    assert all(run.data.metrics["auroc"] > 0.6 for run in runs)
    (parent,) = (run for run in runs if run.data.tags["level"] == "study")
    artifacts = {artifact.path for artifact in MlflowClient(deployment.tracking).list_artifacts(parent.info.run_id)}
    assert artifacts >= {"report.html", "figures", "tables", "study.yaml"}


def test_compare_promote_and_ui_work_against_the_server(deployment, capsys):
    for command in (["compare", "small"], ["promote", MODEL], ["ui"]):
        main(command)
    output = capsys.readouterr().out
    for expected in (*hospital.SITES, f"models:/{MODEL}/1 is the champion", deployment.tracking):
        assert expected in output


def test_the_compare_view_shows_each_held_out_icu_as_text(deployment, runs, tmp_path):
    folds = [run.info.run_id for run in runs if run.data.tags["level"] == "fold"]
    query = f"runs={quote(json.dumps(folds))}&experiments={quote(json.dumps([runs[0].info.experiment_id]))}"
    page = open_page(f"{deployment.tracking}/#/compare-runs?{query}", tmp_path)
    for expected in ("Comparing 3 Runs", "held_out", "auroc", "MICU", "=1+1", "&lt;script&gt;alert(1)"):
        assert expected in page
    assert "<script>alert(1)" not in re.sub(r'="[^"]*"', "", page)


def test_executors_that_lack_icuflow_are_told_how_to_get_it(deployment):
    process = deployment.submit_job("score", f"models:/{MODEL}/1", "--latest", with_archive=False)
    assert process.returncode == 1
    assert "docs/spark-submit.md" in process.stdout and "Traceback" not in process.stdout + process.stderr


def test_records_on_the_drivers_disk_are_rejected_since_no_worker_sees_them(deployment):
    process = deployment.submit_job("ingest", "table", "records")
    assert process.returncode == 1
    assert "An executor cannot see" in process.stdout and "Traceback" not in process.stdout + process.stderr


def test_data_parallel_training_is_as_accurate_as_training_in_tasks(deployment, runs):
    settings = (
        "name=parallel",
        "training.way=data_parallel",
        "training.workers=2",
        "validation.scheme=k_fold",
        "validation.folds=2",
    )
    deployment.run_job("train", "study.yaml", *(word for setting in settings for word in ("--set", setting)))
    client = MlflowClient(deployment.tracking)
    (parallel_run,) = client.search_runs(
        [client.get_experiment_by_name("parallel").experiment_id], "tags.level = 'study'"
    )
    (task_run,) = (run for run in runs if run.data.tags["level"] == "study")
    assert parallel_run.data.metrics["auroc"] == pytest.approx(task_run.data.metrics["auroc"], abs=0.08)


def test_monitoring_checks_the_patients_of_a_later_increment(deployment, tmp_path):
    later = hospital.make_records(60)
    tables = (rows.replace(r"^(zq(?:stay|person))", r"\1-later", regex=True) for rows in (later.stays, later.events))
    uri = deployment.storage.upload(hospital.Records(*tables).write(tmp_path), "s3://hospital/later")
    main(["ingest", "table", uri, "--lake", LAKE, "--append"])
    assert "60 patients" in deployment.run_job("command", "monitor", f"models:/{MODEL}/1")


def test_forget_leaves_no_object_with_the_patient(deployment, tmp_path):
    def count_objects_with_patient(directory):
        paths = deployment.storage.download(LAKE, directory).rglob("*.*")
        words = (FORGOTTEN_PATIENT.encode(), f"{hospital.STAY_PREFIX}239".encode())
        return sum(any(word in text for text in _iter_decoded_contents(path) for word in words) for path in paths)

    assert count_objects_with_patient(tmp_path / "before") >= 5
    assert "Erased 1 stay" in deployment.run_job("command", "forget", FORGOTTEN_PATIENT)
    assert count_objects_with_patient(tmp_path / "after") == 0


def test_no_patients_id_or_value_and_no_secret_leaves_the_lake(deployment, records, tmp_path):
    words = (hospital.STAY_PREFIX, hospital.PATIENT_PREFIX, hospital.PLANTED_NOTE, str(hospital.PLANTED_VALUE)[:7])
    planted = [word.encode() for word in (*words, *records.stays["admit_time"][1:4])]
    planted += [np.array(hospital.PLANTED_VALUE, kind).tobytes() for kind in ("<f8", "<f4", ">f4")] + [
        SECRET_KEY.encode()
    ]

    def find_planted_values(paths):
        return {
            (path, word) for path in paths for text in _iter_decoded_contents(path) for word in planted if word in text
        }

    exported_paths = [
        *deployment.directory.glob("*.log"),
        *deployment.directory.glob("mlflow.db*"),
        *deployment.directory.glob("worker*/*/*/std*"),
    ]
    exported_paths += [
        path for name in ("mlartifacts", "driver/reports") for path in (deployment.directory / name).rglob("*.*")
    ]
    assert {".ubj", ".html", ".csv", ".parquet", ".log", ".db"} <= {path.suffix for path in exported_paths}
    assert not find_planted_values(exported_paths)
    lake_words = {word for _, word in find_planted_values(deployment.storage.download(LAKE, tmp_path).rglob("*.*"))}
    assert lake_words >= set(planted[:4]) and SECRET_KEY.encode() not in lake_words


def _iter_decoded_contents(path):
    """Yield the bytes of `path`, and whatever is compressed or encoded in them."""
    # The outline of a shape has thousands of coordinates, one of which can equal a planted value by chance.
    yield _SVG_GEOMETRY.sub(b"", path.read_bytes()) if path.suffix in (".svg", ".html") else path.read_bytes()
    if path.suffix == ".parquet":
        yield str(pl.read_parquet(path).rows()).encode()
    if path.suffix == ".npz":
        with ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())
    if path.suffix == ".html":
        images = map(b64decode, re.findall(rb"base64,([\w+/=]+)", path.read_bytes()))
        yield from (_SVG_GEOMETRY.sub(b"", image) for image in images)
