"""Time each engine on each job, and check that all give icuflow's output."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, format_ratio, reset_directory, time_runs
from benchmarks.windows import with_duckdb, with_polars, with_polars_grid
from benchmarks.windows.check import require_equal
from benchmarks.windows.jobs import DAILY, HOURLY, Job
from benchmarks.windows.records import CONCEPTS, Records, generate_records
from icuflow.execution.session import create_local_builder
from icuflow.features.materialization import materialize_features
from icuflow.lake.lake import Lake
from icuflow.progress import print_message

STAYS = 20_000

Baseline = Callable[[Job, Records, Path], None]

_IMMEDIATE_BASELINES: dict[str, Baseline] = {
    "Polars, one grid of rows": with_polars_grid.run,
    "Polars, pivot and windows": with_polars.run,
    "DuckDB": with_duckdb.run,
}
_DELAYED_BASELINES: dict[str, Baseline] = {"DuckDB, point in time": partial(with_duckdb.run, is_delayed=True)}
_WARM_UP_STAYS = 100


def run(stays: int, runs: int) -> BenchmarkTable:
    records, scratch = generate_records(stays), reset_directory(INPUT_DIRECTORY / "windows-scratch")
    create_local_builder().getOrCreate()
    rows: list[list[object]] = []
    for is_delayed in (False, True):
        lake = icuflow.ingest(
            "table", records.get_export(is_delayed), scratch / f"lake-{records.get_export(is_delayed).name}"
        )
        for job in (DAILY, HOURLY):
            timings = {"icuflow": time_icuflow(job, lake, runs)}
            reference = write_features(job, lake, scratch / "reference.parquet")
            baselines = _DELAYED_BASELINES if is_delayed else _IMMEDIATE_BASELINES
            timings |= time_baselines(job, reference, baselines, records, scratch / "output", runs)
            icuflow_seconds, reporting = timings["icuflow"].seconds, "late" if is_delayed else "at once"
            rows += [
                [job.name, reporting, name, item, format_ratio(item.seconds / icuflow_seconds)]
                for name, item in timings.items()
            ]
    reset_directory(scratch).rmdir()
    description = (
        f"{stays:,} stays, {pq.read_metadata(records.events).num_rows:,} events, {len(CONCEPTS)} concepts. "
        f"The hourly job has {len(HOURLY.columns)} features and the daily one {len(DAILY.columns)}. "
        "icuflow reads its lake, and also writes labels and commits to Delta. The baselines read clean, sorted Parquet "
        "with whole-number keys. Every engine is warm, and every output was checked equal to icuflow's."
    )
    return BenchmarkTable(description, ["Job", "Events known", "Engine", "Seconds", "÷ icuflow's"], rows)


def time_icuflow(job: Job, lake: Lake, runs: int) -> Timing:
    """Time `job` on `lake`, from its timelines to its committed feature table, after one run to warm up."""
    build = partial(icuflow.build_features, job.build_study(), lake, rebuild=True)
    build()
    return time_runs(build, runs)


def write_features(job: Job, lake: Lake, path: Path) -> list[Path]:
    """Write the feature table of `job` to the Parquet file `path`, for `require_equal`."""
    pl.DataFrame(lake.read(get_feature_table(job, lake))).write_parquet(path, compression="uncompressed")
    return [path]


def get_feature_table(job: Job, lake: Lake) -> str:
    return materialize_features(icuflow.load_study(job.build_study()), lake).table


def time_baselines(
    job: Job, reference: list[Path], baselines: dict[str, Baseline], records: Records, output_directory: Path, runs: int
) -> Iterator[tuple[str, Timing]]:
    """Time `job` on each of `baselines`, and check its output against the files `reference`."""
    for engine, baseline in baselines.items():
        baseline(job, generate_records(_WARM_UP_STAYS), reset_directory(output_directory))
        timing = time_runs(
            partial(baseline, job, records, output_directory), runs, set_up=partial(reset_directory, output_directory)
        )
        require_equal(job, engine, sorted(output_directory.glob("*.parquet")), reference)
        print_message(f"{engine}, {job.name}: {timing} s")
        yield engine, timing
    if baselines is _IMMEDIATE_BASELINES:
        write = partial(with_polars_grid.write, with_polars_grid.compute_features(job, records), output_directory)
        yield (
            "Polars, only writing the finished table",
            time_runs(write, runs, set_up=partial(reset_directory, output_directory)),
        )
