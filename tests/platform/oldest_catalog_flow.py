"""A short flow on a catalog lake, which `make test-databricks-versions` runs on Databricks Runtime 17.3's versions.

Its name keeps it out of the other targets, which run longer flows on the latest versions.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import icuflow
from tests.execution.connect_server import start_connect_server
from tests.lake.catalogs import read_all_content
from tests.small_study import STUDY, write_records

STAY_COUNT = 120


def run_flow(directory, name):
    """Ingest, train, score and forget in the active session, or that of SPARK_REMOTE."""
    lake = icuflow.ingest("table", write_records(directory / "records", STAY_COUNT), lake=f"catalog:{name}")
    spark = lake.spark
    assert spark.version.startswith("4.0.") and sys.version_info[:2] == (3, 12)
    assert spark.sql("SELECT reflect('java.lang.System', 'getProperty', 'java.version')").first()[0].startswith("17.")
    result = icuflow.train(STUDY | {"name": name, "validation": {"scheme": "holdout"}}, lake)
    assert result.predictions.count() == spark.table(f"{name}.predictions_{name}").count() > 0
    risks = icuflow.score(result.model_uris["24h"], lake).toArrow()
    assert len(set(risks["stay_id"].to_pylist())) == STAY_COUNT and len(set(risks["risk"].to_pylist())) > 2

    warehouse = Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:"), f"{name}.db")
    assert b"stay-77" in read_all_content(warehouse)
    assert icuflow.forget("patient-77", lake) == 1
    assert not any(identifier in read_all_content(warehouse) for identifier in (b"stay-77", b"patient-77"))
    assert lake.stays().count() == spark.table(f"{name}.stays").count() == STAY_COUNT - 1


def test_flow_in_a_classic_session(spark, tracking, tmp_path):
    run_flow(tmp_path, "classic")


@pytest.mark.cluster
def test_flow_over_spark_connect(tracking, tmp_path):
    program = f"import pathlib, runpy; runpy.run_path({__file__!r})['run_flow'](pathlib.Path.cwd(), 'connect')"
    with start_connect_server(tmp_path, delta=True) as environment:
        environment["PYTHONPATH"] = os.fspath(Path(__file__).parents[2])
        process = subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=1800
        )
    assert process.returncode == 0, process.stderr[-3000:]
