"""python -m benchmarks.pipeline.with_polars RECORDS OUT: read, clean, and window on one grid of rows."""

import sys
from pathlib import Path

import polars as pl

from benchmarks.pipeline.job import ITEMS, JOB
from benchmarks.windows import with_polars_grid
from benchmarks.windows.records import Records

_RANGES = {"sbp": (1, 400), "resp_rate": (1, 100), "spo2": (1, 100), "temperature": (25, 45)}


def run(source: Path, output_directory: Path) -> None:
    records, stays = Records(output_directory), _read_stays(source)
    stays.write_parquet(records.stays, mkdir=True)
    _read_events(source, stays).write_parquet(records.events, compression="uncompressed", row_group_size=122_880)
    with_polars_grid.run(JOB, records, output_directory)


def _to_minutes(time: pl.Expr) -> pl.Expr:
    return ((time - pl.col("intime")).dt.total_seconds() / 60).ceil().cast(pl.Int32)


def _read_stays(source: Path) -> pl.DataFrame:
    stays, admissions = (
        pl.read_csv(source / f"{name}.csv.gz", try_parse_dates=True, infer_schema_length=None)
        for name in ("icu/icustays", "hosp/admissions")
    )
    death = pl.coalesce("deathtime", pl.when(hospital_expire_flag=1).then("dischtime"))
    return stays.join(admissions, on="hadm_id").select(
        "intime",
        "outtime",
        key="stay_id",
        stay_id=pl.col("stay_id").cast(pl.String),
        stay=pl.int_range(pl.len(), dtype=pl.Int32),
        minutes=_to_minutes(pl.min_horizontal("outtime", death)).clip(1),
    )


def _read_events(source: Path, stays: pl.DataFrame) -> pl.DataFrame:
    concept_by_item = {item: index for index, items in enumerate(ITEMS.values()) for item in items}
    concept, value, time = pl.col("concept"), pl.col("valuenum"), pl.col("time")
    low, high = (
        concept.replace_strict({index: _RANGES.get(name, (1, 300))[end] for index, name in enumerate(ITEMS)})
        for end in (0, 1)
    )
    is_fahrenheit = (concept == list(ITEMS).index("temperature")) & (value > 45)
    return (
        pl.scan_csv(source / "icu/chartevents.csv.gz", schema_overrides={"value": pl.String, "valuenum": pl.Float64})
        .filter(pl.col("itemid").is_in(list(concept_by_item)))
        .with_columns(concept=pl.col("itemid").replace_strict(concept_by_item, return_dtype=pl.Int32))
        .select(
            concept,
            key="stay_id",
            time=pl.col("charttime").str.to_datetime("%Y-%m-%d %H:%M:%S"),
            value=pl.when(is_fahrenheit).then(((value - 32) / 1.8).round(9)).otherwise(value),
        )
        .filter(pl.col("value").is_between(low, high))
        .join(stays.lazy(), on="key")
        .filter(time.is_between(pl.col("intime") - pl.duration(days=1), "outtime"))
        .select(concept, "stay", time, "value", minute=_to_minutes(time))
        .collect(engine="streaming")
        .sort(concept, "stay", time, "value")
        .filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
    )


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
