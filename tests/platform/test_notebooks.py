"""The notebooks, on classic Spark and over Spark Connect."""

import json
import os
import subprocess
import sys
import tomllib
from contextlib import nullcontext

import pytest
import yaml
from mlflow import MlflowClient

from tests.execution.connect_server import start_connect_server
from tests.platform.notebook_runner import NOTEBOOKS, run_notebook
from tests.platform.services import build_spark_environment
from tests.tracking.hospital import make_records

QUICK_STUDY = {
    "name": "quick",
    "features": [{"concepts": ["heart_rate", "lactate"], "statistics": ["last"]}],
    "outcome": {"lookaheads": ["stay"]},
    "validation": {"folds": 2},
    "evaluation": {"resamples": 50, "explanations": None, "subgroups": []},
}


@pytest.fixture(scope="module")
def own_data(spark, tracking, tmp_path_factory):
    """The outputs of the second notebook, on a lake in a catalog."""
    directory = tmp_path_factory.mktemp("own-data")
    return run_notebook("2_your_own_data", records=make_records().write(directory / "records"), lake="catalog:own")


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.py")), ids=lambda path: path.stem)
def test_notebooks_are_in_databricks_source_format(path):
    header, _, body = path.read_text().partition("\n")
    assert header == "# Databricks notebook source"
    for cell in body.split("\n# COMMAND ----------\n"):
        assert len({line.startswith("# MAGIC") for line in cell.strip().splitlines()}) == 1


def test_the_quick_start_ends_with_a_report_marked_as_generated(spark, tracking, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(QUICK_STUDY))
    *_, result, report = run_notebook(
        "1_quick_start", folder=tmp_path, lake=tmp_path / "lake", stays=250, study=tmp_path / "study.yaml"
    )
    assert "models:/quick_xgboost_stay/" in result
    assert "Generated records" in result and "Generated records" in report


def test_own_data_is_checked_and_trained_on(own_data):
    quality, coverage, counts, result, report = own_data
    assert "plausible range" in quality and "lactate" in coverage and "event_patients" in counts
    assert "AUROC" in result and "<h1>first-look</h1>" in report


def test_a_model_is_compared_and_promoted(own_data, tracking):
    (comparison,) = run_notebook(
        "3_compare_and_promote", study="first-look", metric="auprc", promote="first-look_xgboost_48h"
    )
    assert "AUPRC by site" in comparison and "MICU" in comparison
    aliases = MlflowClient(tracking).get_registered_model("first-look_xgboost_48h").aliases
    assert aliases["champion"] == aliases["candidate"]


def test_a_stay_is_scored_and_explained(own_data):
    table, figure = run_notebook(
        "4_score_and_explain", model="models:/first-look_xgboost_48h@candidate", lake="catalog:own"
    )
    assert "<th>risk</th>" in table
    assert [len(axes.lines) for axes in figure.axes] == [1, 6]


def register_example_features(directory):
    """Write the metadata that installing the example package would, and return the import path that finds both."""
    package = NOTEBOOKS / "example_features"
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    metadata = directory / "site" / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = [f"{name} = {value}" for name, value in project["entry-points"]["icuflow.features"].items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[icuflow.features]", *lines]))
    return os.pathsep.join(map(str, [metadata.parent, package, NOTEBOOKS.parent]))


def list_introductory_notebooks(directory):
    """Return the widget values of the first four notebooks, which the tests above run on classic Spark."""
    (directory / "study.yaml").write_text(yaml.safe_dump(QUICK_STUDY))
    make_records().write(directory / "records")
    return {
        "1_quick_start": {"folder": str(directory), "lake": "lake", "stays": 250, "study": "study.yaml"},
        "2_your_own_data": {"lake": "own", "records": "records"},
        "3_compare_and_promote": {"study": "first-look", "promote": "first-look_xgboost_48h"},
        "4_score_and_explain": {"model": "models:/first-look_xgboost_48h@champion", "lake": "own"},
    }


@pytest.mark.cluster
@pytest.mark.spark
@pytest.mark.parametrize("is_connect", [False, True], ids=["classic", "connect"])
def test_frames_become_models_shap_plots_and_a_dataset(is_connect, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", register_example_features(tmp_path))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    notebooks = {"5_own_features_and_models": {"lake": "catalog:frames" if is_connect else "frames", "stays": 300}}
    notebooks |= list_introductory_notebooks(tmp_path) if is_connect else {}
    command = [sys.executable, "-m", "tests.platform.notebook_runner", json.dumps(notebooks)]
    server = start_connect_server(tmp_path, delta=True) if is_connect else nullcontext(build_spark_environment())
    with server as environment:
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr[-3000:]
    assert process.stdout.splitlines()[-1].startswith("pyspark.sql.connect") == is_connect

    outputs, *other_outputs = (json.loads((tmp_path / f"{name}.json").read_text()) for name in notebooks)
    unmapped, _, features, result, beeswarm, waterfall, _, evaluation = outputs
    assert "PAIN" in unmapped and "sirs_missing" in features
    for name in ("hypotension_time_integral_12h", "perfusion_index_time_weighted_mean_12h", "largest_map_drop"):
        assert name in features and name in beeswarm and name in waterfall
    assert "models:/own-features_sklearn_48h/" in result and "AUROC" in evaluation
    assert all(other_outputs)
