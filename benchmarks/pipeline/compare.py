"""Time the implementations alternately, and check that their windows are equal."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, format_ratio, reset_directory, time_runs
from benchmarks.mimic_records import generate_mimic_records
from benchmarks.pipeline.job import JOB, STUDY
from benchmarks.processes import run_icuflow, run_module, save_study
from benchmarks.windows.check import require_equal
from icuflow.features.materialization import materialize_features

STAYS = 22_500


def run(stays: int, runs: int) -> BenchmarkTable:
    records, directory = generate_mimic_records(stays) / "charts", reset_directory(INPUT_DIRECTORY / "pipeline-scratch")
    study = save_study(directory, STUDY)

    def run_commands(output_directory: Path) -> None:
        run_icuflow(directory, "ingest", "mimic-iv", records, "--lake", output_directory)
        run_icuflow(directory, "features", study, "--lake", output_directory)

    implementations: dict[str, Callable[[Path], object]] = {
        "Commands": run_commands,
        "Python API": partial(run_module, directory, "benchmarks.pipeline.with_icuflow", records),
        "A Polars script": partial(run_module, directory, "benchmarks.pipeline.with_polars", records),
    }
    seconds: dict[str, list[float]] = {name: [] for name in implementations}
    for _, (name, function) in product(range(runs), implementations.items()):
        seconds[name] += time_runs(partial(function, reset_directory(directory / name)), runs=1).runs

    lake = icuflow.open_lake(directory / "Commands")
    table_directory = Path(lake.location, materialize_features(icuflow.load_study(STUDY), lake).table)
    reference = sorted(table_directory.glob("*.parquet"))
    require_equal(JOB, "Polars", [directory / "A Polars script/features.parquet"], reference)
    description = (
        f"{stays:,} generated stays, from chartevents.csv.gz to {len(JOB.columns)} hourly features, checked equal. "
        f"The script keeps only their {len(JOB.concepts)} concepts; icuflow's lake holds {len(lake.manifest.present)}."
    )
    timings = [Timing(tuple(run_seconds)) for run_seconds in seconds.values()]
    rows = [
        [name, timing, format_ratio(timing.seconds / timings[0].seconds)]
        for name, timing in zip(seconds, timings, strict=True)
    ]
    return BenchmarkTable(description, ["Way", "Seconds", "÷ the first"], rows)
