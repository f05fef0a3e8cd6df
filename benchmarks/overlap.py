"""Hourly samples of windows that overlap, beside Polars' rolling functions and DuckDB's window frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

import icuflow
from benchmarks.harness import (
    INPUT_DIRECTORY,
    BenchmarkTable,
    format_ratio,
    get_cached_inputs,
    reset_directory,
    time_runs,
)
from benchmarks.windows.check import require_equal
from benchmarks.windows.jobs import COMPRESSION, Job
from benchmarks.windows.records import CONCEPTS, Records, generate_records, write_records
from icuflow.features.materialization import materialize_features
from icuflow.lake.lake import Lake
from icuflow.progress import print_message

STAYS = 20_000

_VITAL_SIGNS = tuple(CONCEPTS)[:6]
_PERCENTILES = ("p10", "p50", "p90")
_KEY_STRIDE = 1 << 20
"""Minutes between stays on the baselines' single sorted key: more than any stay plus any window."""
_MONITORED_STAY_FRACTION = 1 / 3


@dataclass(frozen=True)
class OverlapJob(Job):
    """A sample every hour, with nothing carried into an empty window."""

    is_monitored: bool = False
    """Whether it reads the records with vital signs every 5 minutes."""

    def build_study(self) -> dict[str, Any]:
        study = super().build_study()
        features = [study["features"][0] | {"carry_forward": False}]
        return study | {"name": "overlap", "samples": {"every": "1h"}, "features": features}


JOBS = (
    OverlapJob("p10, p50, p90 over 24 h", 24, _PERCENTILES, 0),
    OverlapJob("p10, p50, p90 over 7 days", 168, _PERCENTILES, 0),
    OverlapJob("p10, p50, p90 over 24 h of 5-minute vitals", 24, _PERCENTILES, 0, _VITAL_SIGNS, is_monitored=True),
    OverlapJob("min, max, mean, sd over 48 h", 48, ("min", "max", "mean", "sd"), 0),
)


def run(stays: int, runs: int) -> BenchmarkTable:
    monitored_stays, scratch = int(stays * _MONITORED_STAY_FRACTION), INPUT_DIRECTORY / "overlap-scratch" / "output"
    rows = []
    for job in JOBS:
        records = generate_monitored_records(monitored_stays) if job.is_monitored else generate_records(stays)
        lake, delayed_lake = open_lakes(records)
        build = partial(materialize_features, icuflow.load_study(job.build_study()), rebuild=True)
        reference = reset_directory(scratch.parent / "reference") / "features.parquet"
        pl.DataFrame(lake.read(build(lake).table)).write_parquet(reference, compression="uncompressed")
        timing, delayed_timing = (time_runs(partial(build, item), runs) for item in (lake, delayed_lake))
        print_message(f"icuflow, {job.name}: {timing} s; late: {delayed_timing} s")
        baseline_timings = []
        for engine, baseline in BASELINES.items():
            baseline(job, generate_records(100), reset_directory(scratch))
            baseline_timings.append(time_runs(partial(baseline, job, records, scratch), runs))
            print_message(f"{engine}, {job.name}: {baseline_timings[-1]} s")
            require_equal(job, engine, [scratch / "features.parquet"], [reference])
        best_seconds = min(item.seconds for item in baseline_timings)
        ratios = (format_ratio(best_seconds / item.seconds) for item in (timing, delayed_timing))
        rows.append([job.name, timing, delayed_timing, *baseline_timings, *ratios])
    reset_directory(scratch.parent).rmdir()
    description = (
        f"{stays:,} stays with {len(CONCEPTS)} concepts; {monitored_stays:,} stays with six vital signs "
        "every 5 minutes. icuflow reads its lake, and also writes labels and commits to Delta. The baselines read "
        "clean, sorted Parquet, and cannot handle late results. Their outputs were checked equal to icuflow's."
    )
    header = ["Job", "icuflow, s", "With late results, s", *(f"{name}, s" for name in BASELINES)]
    return BenchmarkTable(description, [*header, "Faster baseline ÷ icuflow", "÷ icuflow with late results"], rows)


def generate_monitored_records(stay_count: int) -> Records:
    write = partial(write_records, stay_count, rates=dict.fromkeys(_VITAL_SIGNS, 12.0))
    return Records(get_cached_inputs(f"monitored-{stay_count}", write))


def open_lakes(records: Records) -> Iterator[Lake]:
    """Yield the lakes of `records` without and with late results. They are kept with the inputs."""
    for is_delayed in (False, True):
        export = records.get_export(is_delayed)
        location = records.directory / f"lake-{export.name}"
        yield icuflow.open_lake(location) if location.exists() else icuflow.ingest("table", export, location)


def run_polars(job: OverlapJob, records: Records, output_directory: Path) -> None:
    """Merge each concept's readings with null-valued sample rows on one sorted key, and roll over that key."""
    hours = pl.int_ranges(1, (pl.col("minutes") - 1) // 60 + 1)
    grid = pl.read_parquet(records.stays).select("stay", "stay_id", hour=hours).explode("hour")
    stay_key = pl.col("stay").cast(pl.Int64) * _KEY_STRIDE
    sample_rows = grid.select(key=stay_key + 60 * pl.col("hour"), value=pl.lit(None, pl.Float64), is_sample=True)
    window, value = {"by": "key", "window_size": f"{job.minutes}i"}, pl.col("value")
    functions = {"min": value.rolling_min_by, "max": value.rolling_max_by, "mean": value.rolling_mean_by}
    functions |= {"sd": partial(value.rolling_std_by, min_samples=2)}
    for name in _PERCENTILES:
        functions[name] = partial(value.rolling_quantile_by, quantile=int(name[1:]) / 100, interpolation="linear")
    queries = []
    for index, concept in enumerate(job.concepts):
        readings = pl.scan_parquet(records.events).filter(concept=index)
        readings = readings.select(key=stay_key + pl.col("minute"), value="value", is_sample=False)
        columns = {job.get_column(concept, name): functions[name](**window).cast(pl.Float32) for name in job.statistics}
        merged = readings.merge_sorted(sample_rows.lazy(), "key").set_sorted("key")
        queries.append(merged.select("is_sample", **columns).filter("is_sample").drop("is_sample"))
    keys = grid.select("stay_id", pl.col("hour").cast(pl.Float64))
    table = pl.concat([keys, *pl.collect_all(queries, engine="in-memory")], how="horizontal")
    table.write_parquet(output_directory / "features.parquet", compression=COMPRESSION, statistics=False)


def run_duckdb(job: OverlapJob, records: Records, output_directory: Path) -> None:
    """Evaluate a RANGE frame over each concept's readings and sample rows, with all percentiles in one aggregate."""
    functions = {"min": "min", "max": "max", "mean": "avg", "sd": "stddev_samp"}
    if job.statistics == _PERCENTILES:
        aggregates = "quantile_cont(value, [0.1, 0.5, 0.9]) OVER frame AS percentiles"
        results = {name: f"percentiles[{index}]" for index, name in enumerate(_PERCENTILES, 1)}
    else:
        aggregates = ", ".join(f"{functions[name]}(value) OVER frame AS result_{name}" for name in job.statistics)
        results = {name: f"result_{name}" for name in job.statistics}
    with duckdb.connect() as database:
        for name, path in (("stays", records.stays), ("events", records.events)):
            database.read_parquet(str(path)).create_view(name)
        database.execute(
            "CREATE TABLE grid AS SELECT stay, stay_id, unnest(range(1, (minutes - 1) // 60 + 1))::INT AS hour "
            "FROM stays ORDER BY stay, hour"
        )
        for index, concept in enumerate(job.concepts):
            columns = ", ".join(f"{sql}::FLOAT AS {job.get_column(concept, name)}" for name, sql in results.items())
            database.execute(f"""CREATE TABLE {concept}_features AS SELECT {columns} FROM (
                SELECT stay, minute, value, {aggregates} FROM (
                    SELECT stay, minute, value FROM events WHERE concept = {index}
                    UNION ALL SELECT stay, 60 * hour, NULL FROM grid)
                WINDOW frame AS (PARTITION BY stay ORDER BY minute RANGE {job.minutes - 1} PRECEDING))
                WHERE value IS NULL ORDER BY stay, minute""")
        joins = " ".join(f"POSITIONAL JOIN {concept}_features" for concept in job.concepts)
        query = f"SELECT stay_id, hour::DOUBLE AS hour, {', '.join(job.columns)} FROM grid {joins}"
        options = f"FORMAT parquet, COMPRESSION {COMPRESSION}, DICTIONARY_SIZE_LIMIT 0"
        database.execute(f"COPY ({query}) TO ? ({options})", [str(output_directory / "features.parquet")])


BASELINES: dict[str, Callable[[OverlapJob, Records, Path], None]] = {"Polars": run_polars, "DuckDB": run_duckdb}
