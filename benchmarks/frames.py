"""Ingest from Spark frames, compared with ingest from the same tables in a catalog."""

from contextlib import chdir
from functools import partial

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, format_ratio, reset_directory, time_runs
from benchmarks.mimic_records import generate_mimic_records
from icuflow.execution.session import get_spark_session

STAYS = 1_000

_SCRATCH = INPUT_DIRECTORY / "frames-scratch"


def run(stays: int, runs: int) -> BenchmarkTable:
    paths = {path.name.partition(".")[0]: path for path in (generate_mimic_records(stays) / "charts").rglob("*.gz")}
    with chdir(reset_directory(_SCRATCH)):
        spark = get_spark_session(delta=True)
        spark.sql(f"CREATE SCHEMA export LOCATION '{_SCRATCH / 'export'}'")
        for name, path in paths.items():
            rows = spark.read.csv(str(path), header=True, escape='"').repartition(2)
            rows.write.format("delta").saveAsTable(f"export.{name}")
        inputs = {
            "Catalog tables": "catalog:export",
            "Spark frames": {name: spark.table(f"export.{name}") for name in paths},
        }
        ingest = partial(icuflow.ingest, "mimic-iv", lake=_SCRATCH / "lake")
        ingest("catalog:export")
        set_up = partial(reset_directory, _SCRATCH / "lake")
        timings = {name: time_runs(partial(ingest, records), runs, set_up) for name, records in inputs.items()}
        row_count = spark.table("export.chartevents").count()
        spark.sql("DROP SCHEMA export CASCADE")
    baseline_seconds = timings["Catalog tables"].seconds
    rows = [[name, timing, format_ratio(timing.seconds / baseline_seconds)] for name, timing in timings.items()]
    description = f"{stays:,} generated stays with {row_count:,} chart rows, in Delta tables, on a warm local Spark."
    return BenchmarkTable(description, ["Input", "Seconds", "÷ the first"], rows)
