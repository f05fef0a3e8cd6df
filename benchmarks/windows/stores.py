"""Time the window jobs on each store, and the wide export, against Spark SQL."""

from functools import partial

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, format_ratio, reset_directory, time_runs
from benchmarks.windows import with_spark_sql
from benchmarks.windows.check import require_equal
from benchmarks.windows.compare import get_feature_table, time_baselines, time_icuflow, write_features
from benchmarks.windows.jobs import DAILY, HOURLY
from benchmarks.windows.records import generate_records
from icuflow.execution.session import create_local_builder
from icuflow.lake.exports import TableExport
from icuflow.progress import print_message

STAYS = 20_000

_BASELINE = "Spark SQL"


def run(stays: int, runs: int) -> BenchmarkTable:
    records, scratch = generate_records(stays), reset_directory(INPUT_DIRECTORY / "stores-scratch")
    create_local_builder(delta=True).config("spark.sql.warehouse.dir", str(scratch / "warehouse")).getOrCreate()
    direct_lake, spark_lake = (
        icuflow.ingest("table", records.get_export(False), location)
        for location in (scratch / "lake", "catalog:stores")
    )
    rows: list[list[object]] = []
    for job in (DAILY, HOURLY):
        timings = {"icuflow, direct store": time_icuflow(job, direct_lake, runs)}
        timings["icuflow, Spark store"] = time_icuflow(job, spark_lake, runs)
        export = TableExport(spark_lake, str(scratch / job.name))
        write_export = partial(export.write_table, get_feature_table(job, spark_lake))
        timings["Only the wide export of the Spark store's table"] = time_runs(write_export, runs=1)
        print_message(f"{job.name}: {', '.join(f'{name} {timing} s' for name, timing in timings.items())}")
        reference = write_features(job, direct_lake, scratch / "reference.parquet")
        require_equal(job, "The Spark store", sorted((scratch / job.name).glob("*.parquet")), reference)
        timings |= time_baselines(job, reference, {_BASELINE: with_spark_sql.run}, records, scratch / "output", runs=1)
        baseline_seconds = timings[_BASELINE].seconds
        rows += [
            [job.name, name, item, format_ratio(baseline_seconds / item.seconds)] for name, item in timings.items()
        ]
    reset_directory(scratch).rmdir()
    description = (
        f"{stays:,} stays, with events known at once. The Spark store is a catalog lake in the session that runs Spark "
        "SQL. Every engine is warm, and every output was checked equal to the direct store's."
    )
    return BenchmarkTable(description, ["Job", "Engine", "Seconds", "Spark SQL's ÷ this"], rows)
