"""Ingesting chartevents.csv.gz, compared with only reading it in Spark and Polars."""

import json
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import polars as pl

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, format_ratio, reset_directory, time_runs
from benchmarks.memory import track_peak_memory
from benchmarks.mimic_records import CHARTS, generate_mimic_records
from icuflow.cleaning.code_maps import load_code_maps
from icuflow.execution.session import get_spark_session
from icuflow.synthetic.csv_format import HEADERS

STAYS = 22_500
"""About 100 million chart rows."""

_COLUMNS = ["stay_id", "charttime", "storetime", "itemid", "value", "valuenum", "valueuom"]
_LAKE = INPUT_DIRECTORY / "ingest-scratch"
_WARM_UP_STAYS = 50


def run(stays: int, runs: int) -> BenchmarkTable:
    records, warm_up = generate_mimic_records(stays), generate_mimic_records(_WARM_UP_STAYS)
    implementations = {
        "icuflow: ingest chartevents into a lake": _ingest_charts,
        "Spark: read 7 columns as text": _read_with_spark,
        "Polars: read 7 columns, keep the mapped items": _read_with_polars,
        "icuflow: ingest every table": _ingest_all_tables,
    }
    results = []
    for function in implementations.values():
        # Each implementation runs in a new process, so that its peak memory is measured separately.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results.append(process.submit(_measure_implementation, function, warm_up, records, runs).result())
    reset_directory(_LAKE).rmdir()

    icuflow_seconds = results[0][0].seconds
    rows = [
        [
            name,
            timing,
            format_ratio(timing.seconds / icuflow_seconds),
            ", ".join(f"{kind} {peak:.2f}" for kind, peak in peaks.items()),
        ]
        for name, (timing, peaks) in zip(implementations, results, strict=True)
    ]
    counts = json.loads((records / "rows.json").read_text())
    description = (
        f"{stays:,} generated stays: {counts[CHARTS]:,} chart rows in one .csv.gz, and {sum(counts.values()):,} rows "
        "in all. Every contender is warm."
    )
    return BenchmarkTable(description, ["Job", "Seconds", "÷ the first", "Peak memory, GB"], rows)


def _measure_implementation(
    function: Callable[[Path], None], warm_up: Path, records: Path, runs: int
) -> tuple[Timing, dict[str, float]]:
    with track_peak_memory() as peaks:
        reset_directory(_LAKE)
        function(warm_up)
        timing = time_runs(partial(function, records), runs, set_up=partial(reset_directory, _LAKE))
    return timing, peaks


def _ingest_charts(records: Path) -> None:
    icuflow.ingest("mimic-iv", records / "charts", _LAKE)


def _ingest_all_tables(records: Path) -> None:
    icuflow.ingest("mimic-iv", records / "all", _LAKE)


def _read_with_spark(records: Path) -> None:
    schema = ", ".join(f"{name} STRING" for name in HEADERS[CHARTS].split(","))
    rows = get_spark_session().read.csv(str(records / "all" / f"{CHARTS}.csv.gz"), schema, header=True, escape='"')
    rows.select(_COLUMNS).write.format("noop").mode("overwrite").save()


def _read_with_polars(records: Path) -> None:
    mapped_item_ids = [int(code) for code in load_code_maps("mimic-iv")["chartevents"].codes]
    types = {"value": pl.String, "valuenum": pl.Float64, "valueuom": pl.String}
    rows = pl.scan_csv(records / "all" / f"{CHARTS}.csv.gz", schema_overrides=types).select(_COLUMNS)
    rows.filter(pl.col("itemid").is_in(mapped_item_ids)).collect(engine="streaming")
