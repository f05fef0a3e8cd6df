"""Write fixtures/ with icuflow 0.1.0, commit 2cc7d16. Never record them again with later code.

git worktree add ../released 2cc7d16 && pip install --no-deps --target ../released-site ../released
PYTHONPATH=../released-site python -m tests.released.record_fixtures
"""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import polars as pl
from icuflow.cluster.session import local_builder
from icuflow.cluster.tasks import run_tasks

import icuflow
from icuflow.stages.score import write_risks
from icuflow.tracking.flavor import fetch_model, save_model
from icuflow.version import VERSION
from tests.released.archives import FIXTURE_DIRECTORY, write_archive
from tests.released.records import STUDY, build_requests, generate_records, write_exports

MODELS = [
    *STUDY["models"],
    *({"family": name, "settings": {"penalty": 0.01}} for name in ("logistic", "lasso", "elastic_net", "additive")),
    {"family": "points", "settings": {"penalty": 0.01}},
    {"family": "random_forest", "settings": {"trees": 10, "max_depth": 4}},
    {"family": "mlp", "settings": {"layers": [8], "epochs": 30, "learning_rate": 0.01}},
    {"family": "ensemble", "members": [*STUDY["models"], {"family": "additive", "settings": {"penalty": 0.01}}]},
]


def start_spark(directory):
    """Start a session, and check that the driver and the workers import the same released package."""

    def get_package_path(_):
        import icuflow

        return icuflow.__file__

    builder = local_builder(delta=True).master("local[2]")
    spark = builder.config("spark.sql.warehouse.dir", str(directory / "warehouse")).getOrCreate()
    worker_paths = set(run_tasks(spark, get_package_path, range(2), "Checking the workers"))
    assert (VERSION, worker_paths) == ("0.1.0", {icuflow.__file__}), (VERSION, worker_paths)
    print("Driver and workers import", icuflow.__file__)


def ingest_exports(directory, location):
    icuflow.ingest("table", directory / "export", location)
    return icuflow.ingest("table", directory / "increment", location, append=True)


def compute_risks(model_directory, lake, requests):
    """Return the batch, latest and served risks of one model."""
    model, risks = fetch_model(str(model_directory)), {}
    for mode in ("batch", "latest"):
        table = write_risks(model, lake, latest=mode == "latest").table
        risks[mode] = pl.DataFrame(lake.read(table, ["stay_id", "hour", "risk"]))
    rows = pd.DataFrame(requests)
    served = mlflow.pyfunc.load_model(str(model_directory)).predict(rows.drop(columns=["stay_id", "hour"]))
    risks["served"] = pl.DataFrame(
        {"stay_id": list(rows["stay_id"]), "hour": rows["hour"].to_numpy(float), "risk": served["risk"].to_numpy()}
    )
    return pl.concat(
        frame.with_columns(family=pl.lit(model_directory.name), mode=pl.lit(mode)) for mode, frame in risks.items()
    )


def remove_locations(lake_directory):
    """deltalake records a table's absolute location in its first commitInfo action, which no reader uses."""
    for path in lake_directory.glob("*/_delta_log/*.json"):
        path.write_text(re.sub(r'"location":"file:[^"]*"', '"location":""', path.read_text()))


def record_fixtures(directory):
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{directory}/mlflow.db"
    start_spark(directory)
    stays, events = generate_records()
    write_exports(directory, stays, events)
    lakes = {
        "deltalake": ingest_exports(directory, directory / "lake"),
        "delta-spark": ingest_exports(directory, "catalog:released"),
    }
    result = icuflow.train(STUDY | {"models": MODELS}, lakes["deltalake"])
    icuflow.train(STUDY, lakes["delta-spark"])
    for (family, _), uri in result.all_model_uris.items():
        # Saved again because the registered copy's MLmodel holds the absolute path of its artifacts.
        save_model(fetch_model(uri).package, directory / "models" / family)

    requests = build_requests(stays, events)
    (directory / "expected").mkdir()
    (directory / "expected" / "requests.json").write_text(json.dumps(requests))
    scratch_lake = icuflow.open_lake(shutil.copytree(directory / "lake", directory / "scratch"))
    risks = pl.concat(compute_risks(path, scratch_lake, requests) for path in sorted((directory / "models").iterdir()))
    risks.write_csv(directory / "expected" / "risks.csv")
    row_counts = {}
    for store, lake in lakes.items():
        for latest in (False, True):
            write_risks(fetch_model(str(directory / "models" / "xgboost")), lake, latest=latest)
        row_counts[store] = {table: lake.read(table).num_rows for table in lake.manifest.tables}
    (directory / "expected" / "row_counts.json").write_text(json.dumps(row_counts, indent=1))

    remove_locations(directory / "lake")
    FIXTURE_DIRECTORY.mkdir(exist_ok=True)
    sources = {"deltalake": "lake", "delta-spark": "warehouse/released.db", "models": "models", "expected": "expected"}
    for name, source in sources.items():
        write_archive(directory / source, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        record_fixtures(Path(temporary_directory))
