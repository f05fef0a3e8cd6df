"""The jobs under `spark-submit`, with executors in processes of their own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import mlflow
import polars as pl
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import icuflow
from icuflow.lake.lake import open_lake
from icuflow.training.predictions import get_predictions_table_name
from tests.platform.services import SPARK_HOME, build_spark_environment, run_process, wait_until
from tests.small_study import STUDY, write_records

JOBS = Path(__file__).parents[2] / "jobs"
CLUSTER = "local-cluster[2,1,1024]"
KEYS = ["stay_id", "hour"]


def submit_job(directory, master, job, *arguments, while_running=None):
    """Run a job of jobs/ to its end, and return its output."""
    settings = ["spark.ui.enabled=false", "spark.scheduler.minRegisteredResourcesRatio=1", "spark.cores.max=2"]
    settings.append("spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1")  # short-lived JVMs start faster
    options = [argument for setting in settings for argument in ("--conf", setting)]
    command = [SPARK_HOME / "bin/spark-submit", "--master", master, *options, JOBS / f"{job}.py", *arguments]
    log = directory / "job.log"
    with run_process(
        command, log, build_spark_environment() | {"PYSPARK_PYTHON": sys.executable, "ICUFLOW_EXECUTOR": "spark"}
    ) as process:
        if while_running:
            while_running(process, log)
        assert process.wait(timeout=900) == 0, log.read_text()[-4000:]
    return log.read_text()


def train_study(directory, master, name, *overrides, while_running=None):
    """Run the train job, and return its output and its predictions."""
    options = [argument for override in (f"name={name}", *overrides) for argument in ("--set", override)]
    output = submit_job(
        directory, master, "train", "study.yaml", "--lake", "lake", *options, while_running=while_running
    )
    return output, pl.DataFrame(open_lake(directory / "lake").read(get_predictions_table_name(name))).sort(KEYS)


def kill_an_executor(job, log):
    """Kill one executor after the first fit. The job leads its process group, so only its own executors match."""
    wait_until(lambda: any(log.parent.glob("lake/_fits/*/*.zip")), job, log)
    executors = subprocess.check_output(["pgrep", "-g", str(job.pid), "-f", "CoarseGrainedExecutorBackend"]).split()
    assert len(executors) == 2
    os.kill(int(executors[0]), signal.SIGKILL)


@pytest.fixture(scope="module")
def directory(tmp_path_factory, tracking):
    directory = tmp_path_factory.mktemp("submit")
    write_records(directory / "records", stays=1200, sites=["MICU", "SICU"])
    (directory / "study.yaml").write_text(yaml.safe_dump(STUDY))
    icuflow.ingest("table", directory / "records", directory / "lake")
    return directory


@pytest.fixture(scope="module")
def task_run(directory):
    return train_study(directory, CLUSTER, "as-tasks", while_running=kill_an_executor)


def test_the_job_closes_with_its_results_and_what_to_open(task_run):
    output, _ = task_run
    for expected in ("AUROC", "models:/as-tasks_xgboost_24h/1", "report.html", "icuflow ui"):
        assert expected in output


def test_one_core_gives_the_same_risks_as_two_executors_of_which_one_is_killed(directory, task_run):
    _, single_core_predictions = train_study(directory, "local[1]", "one-core")
    assert single_core_predictions.equals(task_run[1])


def test_data_parallel_training_does_as_well_as_tasks(directory, task_run):
    _, parallel_predictions = train_study(directory, CLUSTER, "spread", "training={way: data_parallel, workers: 2}")
    labelled = [rows.drop_nulls("label") for rows in (task_run[1], parallel_predictions)]
    task_auroc, parallel_auroc = (roc_auc_score(rows["label"], rows["risk"]) for rows in labelled)
    assert task_auroc > 0.75
    assert parallel_auroc == pytest.approx(task_auroc, abs=0.02)
    runs = mlflow.search_runs(experiment_names=["spread"], filter_string="params.way = 'data_parallel'")
    assert len(runs) == 3
