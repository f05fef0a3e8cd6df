"""Time each call of the suite once, at two sizes and on both stores, in one warm process."""

import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl

from benchmarks.calls.records import generate_inputs
from benchmarks.calls.suite import FUNCTION_ENTRY_POINT, RESAMPLE_COUNT, Calls, CallSuite
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, reset_directory, time_runs, use_scratch_store
from icuflow.execution.session import create_local_builder
from icuflow.progress import print_message
from tests.platform.object_storage import find_s3_program, start_s3_server

STAYS = 20_000

_MIN_STAY_COUNT = 100
_SCRATCH = INPUT_DIRECTORY / "calls-scratch"


def run(stays: int, runs: int) -> BenchmarkTable:
    inputs = {count: generate_inputs(count) for count in (_MIN_STAY_COUNT, stays)}
    columns = {f"{store}, {count:,}": (store, count) for store in ("Path", "Catalog") for count in inputs}
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    with use_scratch_store(reset_directory(_SCRATCH)), _start_object_storage() as server:
        _start_spark(install_feature_function(_SCRATCH / "site"))
        for store, call_count in (("Path", None), ("Catalog", 1)):
            calls = list_calls(f"warm_up_{store.lower()}", inputs[_MIN_STAY_COUNT], store, server)
            for name, function in islice(calls.items(), call_count):
                _time_call(f"{store}, warm-up: {name}", function)
        for column, (store, count) in columns.items():
            for name, function in list_calls(f"{store.lower()}_{count}", inputs[count], store, server).items():
                cells[name][column] = _time_call(f"{column}: {name}", function)
    reset_directory(_SCRATCH).rmdir()
    measurement_count = pl.scan_parquet(inputs[stays] / "omop/measurement.parquet").select(pl.len()).collect().item()
    description = (
        f"Seconds of one run of each call, by store and number of stays, in a warm process with a local Spark. The "
        f"generated records are sparse, with {measurement_count / stays:.0f} measurements a stay. The studies have "
        f"daily samples, at most 8 features, one lookahead, a holdout split and {RESAMPLE_COUNT} resamples."
    )
    rows = [[name, *(timings.get(column, "") for column in columns)] for name, timings in cells.items()]
    return BenchmarkTable(description, ["Call", *columns], rows)


def list_calls(name: str, input_directory: Path, store: str, server: Any) -> Calls:
    """Return the calls on `store`. Those on object storage use the direct store, and need the S3 `server`."""
    suite = CallSuite(input_directory, reset_directory(_SCRATCH / name), name, is_catalog=store == "Catalog")
    if store == "Catalog" or not server:
        return suite.list_calls()
    bucket = server.create_bucket(name.replace("_", "-"))
    records_uri = server.upload(input_directory / "omop", f"{bucket}/records")
    return suite.list_calls() | suite.list_object_storage_calls(records_uri, f"{bucket}/lake")


def install_feature_function(directory: Path) -> Path:
    """Register the suite's feature function in `directory`, and add it to this process's import path."""
    metadata_directory = reset_directory(directory / "benchmark_features-1.0.dist-info")
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: benchmark-features\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(FUNCTION_ENTRY_POINT)
    sys.path.append(str(directory))
    return directory


def _start_spark(site_directory: Path) -> None:
    settings = {
        "spark.sql.warehouse.dir": str(_SCRATCH / "warehouse"),
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(map(str, (site_directory, Path(__file__).parents[2]))),
    }
    create_local_builder(delta=True).config(map=settings).getOrCreate()


@contextmanager
def _start_object_storage() -> Iterator[Any]:
    """Yield an S3 server on loopback that this process's environment points to, or None without SeaweedFS."""
    if not find_s3_program():
        print_message("Object storage is not timed: run `make out/seaweedfs`.")
        yield None
        return
    with start_s3_server(_SCRATCH / "s3") as server, patch.dict(os.environ, server.environment):
        yield server


def _time_call(label: str, function: Callable[[], object]) -> str:
    """Return the seconds of one call of `function`, or "failed" after printing its exception."""
    try:
        cell = str(time_runs(function, runs=1))
    except Exception:
        traceback.print_exc()
        cell = "failed"
    print_message(f"{label}: {cell}")
    return cell
