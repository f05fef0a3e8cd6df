"""Appending a day's events for the current patients and refreshing their risks, compared with a full rebuild."""

import os
import shutil
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, get_cached_inputs, reset_directory, time_runs
from benchmarks.risk_model import save_benchmark_model
from benchmarks.windows.records import Records, write_records

STAYS = 50_000

_CURRENT_SHARE = 0.01
_DAY = timedelta(days=1)
_SCRATCH = INPUT_DIRECTORY / "increments-scratch"


def run(stays: int, runs: int) -> BenchmarkTable:
    records, model = (
        get_cached_inputs(f"increments-{stays}", partial(_write_exports, stays)),
        str(save_benchmark_model()),
    )
    yesterday, appended, rebuilt = (reset_directory(_SCRATCH / name) for name in ("yesterday", "appended", "rebuilt"))
    icuflow.ingest("table", records / "yesterday", yesterday)
    ingest = time_runs(
        partial(icuflow.ingest, "table", records / "all", rebuilt), runs, partial(reset_directory, rebuilt)
    )

    def restore_lake() -> None:
        shutil.copytree(yesterday, reset_directory(appended), dirs_exist_ok=True, copy_function=os.link)

    def append_and_score(latest: bool) -> None:
        icuflow.score(model, icuflow.ingest("table", records / "today", appended, append=True), latest=latest)

    rows = []
    for name, latest in (("Every hour of every stay", False), ("The latest of current patients", True)):
        icuflow.score(model, yesterday, latest=latest)
        rebuild_seconds = ingest.seconds + time_runs(partial(icuflow.score, model, rebuilt, latest=latest), 1).seconds
        timing = time_runs(partial(append_and_score, latest), runs, restore_lake)
        risks = [icuflow.score(model, lake, latest=latest).toArrow() for lake in (appended, rebuilt)]
        assert_frame_equal(*(pl.DataFrame(item).select("stay_id", "hour", "risk").sort(pl.all()) for item in risks))
        rows.append([name, timing, Timing((rebuild_seconds,)), f"{timing.seconds / rebuild_seconds:.1%}"])
    reset_directory(_SCRATCH).rmdir()
    counts = [pl.scan_parquet(records / name / "events.parquet").select(pl.len()) for name in ("today", "all")]
    today, total_count = (count.collect().item() for count in counts)
    description = (
        f"{stays:,} stays with {total_count:,} events, of which {today:,} are the last day's, of "
        f"{round(stays * _CURRENT_SHARE):,} current patients. The session is warm, and both ways give the same risks."
    )
    return BenchmarkTable(description, ["Risks", "Append and score, s", "Ingest and score anew, s", "Share"], rows)


def _write_exports(stay_count: int, directory: Path) -> None:
    """Some long stays are moved to the end of the records, and are still open, two thirds of the way through."""
    write_records(stay_count, directory / "source")
    source = Records(directory / "source").get_export(is_delayed=True)
    stays = pl.read_parquet(source / "stays.parquet")
    now, length = (
        stays.select(pl.max("discharge_time")).item() + 2 * _DAY,
        pl.col("discharge_time") - pl.col("admit_time"),
    )
    current = stays.filter(length > 2 * _DAY).tail(round(stay_count * _CURRENT_SHARE))
    shifts = current.select("stay_id", shift=now - pl.col("admit_time") - length * 0.65)

    def apply_shifts(rows: pl.LazyFrame) -> pl.LazyFrame:
        times = pl.col(pl.Datetime) + pl.col("shift").fill_null(timedelta(0))
        return rows.join(shifts.lazy(), on="stay_id", how="left").with_columns(times).drop("shift")

    ends = pl.col("discharge_time", "death_time")
    stays = apply_shifts(stays.lazy()).with_columns(pl.when(ends <= now).then(ends)).collect()
    events = apply_shifts(pl.scan_parquet(source / "events.parquet")).filter(pl.col("known_time") <= now)
    is_new = (pl.col("known_time") > now - _DAY) & pl.col("stay_id").is_in(shifts["stay_id"].implode())
    for name, selected_events in (
        ("all", events),
        ("yesterday", events.filter(~is_new)),
        ("today", events.filter(is_new)),
    ):
        selected_events.sink_parquet(directory / name / "events.parquet", mkdir=True)
    for name in ("all", "yesterday"):
        stays.write_parquet(directory / name / "stays.parquet")
    shutil.rmtree(directory / "source")
