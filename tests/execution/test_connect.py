"""As on Databricks: the whole flow on a catalog's lake, through a Spark Connect server, from a client without a JVM.

The workers' Python sees neither the client's directories nor the catalog's files.
"""

import json
import subprocess
import sys

import pytest

from tests.execution.connect_server import start_connect_server
from tests.platform.environments import build_driver_environment, create_isolated_python
from tests.small_study import STUDY, write_records

CLIENT = """
import json, os, sys
import pyarrow.parquet as pq
import icuflow
from icuflow.execution.session import get_spark_session
from icuflow.execution.spark_executor import SparkExecutor

study, spark = json.loads(sys.argv[1]), get_spark_session()
spark.sql(f"CREATE SCHEMA icu LOCATION '{os.getcwd()}/warehouse'")
tables = {name: pq.read_table(f"records/{name}.parquet") for name in ("stays", "events")}
lake = icuflow.ingest("table", tables, "catalog:icu")
result = icuflow.train(study, lake)
parallel_settings = {"name": "parallel", "training": {"way": "data_parallel", "workers": 2}}
parallel_result = icuflow.train(study | parallel_settings, lake)
model_uri = result.model_uris["24h"]
padding = os.urandom(20 << 20)
results = {
    "session": type(lake.spark).__module__,
    "visible_to_workers": SparkExecutor(spark).run_tasks(os.listdir, [os.getcwd()]),
    "closure_sizes": SparkExecutor(spark).run_tasks(lambda _: len(padding), range(3)),
    "samples": icuflow.build_features(study, lake).count(),
    "predictions": result.predictions.count(),
    "risks": icuflow.score(model_uri, lake).count(),
    "aurocs": [item.results.figures("xgboost", "24h")["auroc"] for item in (result, parallel_result)],
}
later_tables = {name: pq.read_table(f"later/{name}.parquet") for name in tables}
lake = icuflow.ingest("table", later_tables, lake, append=True)
results["monitored_patients"] = icuflow.monitor(model_uri, lake).patients
results["forgotten_stays"] = icuflow.forget("patient-5", lake)
lake = icuflow.open_lake("catalog:icu")
stay_ids = [lake.read(name).to_pydict().get("stay_id", []) for name in lake.manifest.tables]
results["tables_with_stay"] = [sum(stay in ids for ids in stay_ids) for stay in ("stay-5", "stay-6")]
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def client_results(tracking, tmp_path_factory):
    directory, server_directory = tmp_path_factory.mktemp("client"), tmp_path_factory.mktemp("server")
    write_records(directory / "records", sites=["MICU", "SICU"])
    write_records(directory / "later", stays=60, seed=1, sites=["MICU", "SICU"], ids="later", start_year=2030)
    python = create_isolated_python(server_directory / "python", sys.executable, directory)
    command = [sys.executable, "-c", CLIENT, json.dumps(STUDY | {"name": "connect"})]
    with start_connect_server(server_directory, delta=True, python=python) as environment:
        environment |= build_driver_environment(directory)
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=1500)
    assert process.returncode == 0, process.stderr[-3000:]
    assert "ERROR" not in process.stderr and "FutureWarning" not in process.stderr
    return json.loads(process.stdout.splitlines()[-1])


def test_records_become_risks_without_a_spark_context_or_a_shared_directory(client_results):
    assert client_results["session"].startswith("pyspark.sql.connect")
    assert client_results["visible_to_workers"] == [[]]
    assert client_results["samples"] == client_results["predictions"] == client_results["risks"] > 1000


def test_both_ways_of_training_are_accurate(client_results):
    task_auroc, parallel_auroc = client_results["aurocs"]
    assert task_auroc > 0.7 and parallel_auroc == pytest.approx(task_auroc, abs=0.05)


def test_a_large_task_function_reaches_every_task(client_results):
    assert client_results["closure_sizes"] == [20 << 20] * 3


def test_monitoring_checks_only_the_new_patients(client_results):
    assert 50 <= client_results["monitored_patients"] <= 60


def test_forget_removes_one_patient_from_every_table(client_results):
    forgotten_count, other_count = client_results["tables_with_stay"]
    assert client_results["forgotten_stays"] == 1 and forgotten_count == 0 and other_count >= 5
