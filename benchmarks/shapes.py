"""Records and studies of atypical shapes, each compared with a typical one of similar size."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, reset_directory, time_runs, use_scratch_store
from benchmarks.studies import DAILY, build_study
from benchmarks.windows.jobs import HOURLY, Job
from benchmarks.windows.records import CONCEPTS, generate_records, write_records

STAYS = 2_000

_SCRATCH = INPUT_DIRECTORY / "shapes-scratch"
_VITALS = list(CONCEPTS)[:6]
_WIDE_JOB = Job("wide", 24, ("p10", "p25", "p50", "p75", "p90", "mean", "p5", "p95", "p1", "p99"), lags=2)
_SITES = 200
_FILES = 3_000


def run(stays: int, runs: int) -> BenchmarkTable:
    typical_records, rows = generate_records(stays).get_export(is_delayed=True), []
    reset_directory(_SCRATCH)
    _time_ingest_and_features(generate_records(100).get_export(is_delayed=True), HOURLY, runs=1)
    for name, records in [("Typical", typical_records), *_iter_atypical_records(typical_records)]:
        events = pl.scan_parquet(
            typical_records / "events.parquet" if name.endswith("files") else records / "events.parquet"
        )
        rows.append(
            [
                name,
                f"{events.select(pl.len()).collect().item():,}",
                *_time_ingest_and_features(records, HOURLY, runs),
                "",
            ]
        )
    write_records(stays, _SCRATCH / "sites", _SITES)
    for name, records, job in (
        ("Typical, daily", typical_records, DAILY),
        (f"{len(_WIDE_JOB.columns):,} features, daily", typical_records, _WIDE_JOB),
        (f"{_SITES} sites, daily", _SCRATCH / "sites" / "late", DAILY),
    ):
        rows.append([name, "", *_time_ingest_and_features(records, job, runs), _time_training(job)])
    reset_directory(_SCRATCH).rmdir()
    description = (
        f"{stays:,} stays, through the Python API in a warm session. The features are the hourly job's, unless daily. "
        "Training is for one lookahead, with the sites held out in three groups."
    )
    return BenchmarkTable(description, ["Shape", "Events", "Ingest, s", "Features, s", "Train, s"], rows)


def _time_ingest_and_features(records: Path, job: Job, runs: int) -> tuple[Timing, Timing]:
    lake = _SCRATCH / "lake"
    ingest = time_runs(partial(icuflow.ingest, "table", records, lake), runs, partial(reset_directory, lake))
    return ingest, time_runs(partial(icuflow.build_features, job.build_study(), lake, rebuild=True), runs)


def _time_training(job: Job) -> Timing:
    study = build_study(job, outcome={"lookaheads": ["24h"]}, validation={"folds": 3})
    with use_scratch_store(_SCRATCH):
        return time_runs(partial(icuflow.train, study, _SCRATCH / "lake"), 1)


def _iter_atypical_records(typical_records: Path) -> Iterator[tuple[str, Path]]:
    stays, events = (pl.read_parquet(typical_records / f"{name}.parquet") for name in ("stays", "events"))
    yield "Vitals every 5 minutes", _write_export("dense", stays, _with_dense_vitals(events, stays))
    year = stays.head(1).with_columns(discharge_time=pl.col("admit_time") + timedelta(days=365), death_time=None)
    long_stays = pl.concat([year, stays[1:]], how="vertical_relaxed")
    yield "One stay of a year, with such vitals", _write_export("year", long_stays, _with_dense_vitals(events, year))
    directory = reset_directory(_SCRATCH / "files" / "events")
    shutil.copy(typical_records / "stays.parquet", directory.parent)
    for index, rows in enumerate(events.sort("stay_id").iter_slices(-(-len(events) // _FILES))):
        rows.write_csv(directory / f"{index}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    yield f"{_FILES:,} small CSV files", directory.parent


def _with_dense_vitals(events: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    times = stays.select("stay_id", time=pl.datetime_ranges("admit_time", "discharge_time", "5m")).explode("time")
    dense = times.join(pl.DataFrame({"concept": _VITALS}), how="cross")
    dense = dense.with_columns(known_time="time", value=60.0 + pl.int_range(pl.len()) % 37)
    return pl.concat([events, dense], how="diagonal")


def _write_export(name: str, stays: pl.DataFrame, events: pl.DataFrame) -> Path:
    stays.write_parquet(_SCRATCH / name / "stays.parquet", mkdir=True)
    events.write_parquet(_SCRATCH / name / "events.parquet")
    return _SCRATCH / name
