"""The jobs in idiomatic Polars, for events without delay: group, pivot, and window over each stay."""

from itertools import pairwise
from pathlib import Path

import polars as pl

from benchmarks.windows.jobs import COMPRESSION, Job
from benchmarks.windows.records import CONCEPTS, Records


def run(job: Job, records: Records, output_directory: Path) -> None:
    steps = pl.int_ranges(-job.lags, (pl.col("minutes") - 1) // job.minutes + 1, dtype=pl.Int32)
    grid = pl.scan_parquet(records.stays).select("stay", "stay_id", step=steps).explode("step").collect()
    step = ((pl.col("minute") - 1) // job.minutes + 1).clip(-job.lags)
    cells = pl.scan_parquet(records.events).group_by("concept", "stay", step=step).agg(**build_aggregations(job))
    cells = cells.cast({pl.Float64: pl.Float32}).collect(engine="in-memory")
    wide_cells = cells.pivot("concept", index=["stay", "step"], values=["last", *job.statistics])
    rows = grid.lazy().join(wide_cells.lazy(), on=["stay", "step"], how="left", maintain_order="left")

    carried_rows = rows.with_columns(pl.col("^last_.*$").forward_fill().over("stay"))
    columns = []
    for index in range(len(CONCEPTS)):
        for statistic in job.statistics:
            filled_column = pl.coalesce(f"{statistic}_{index}", f"last_{index}")
            # The grid's rows before the first sample prevent a shift from reading another stay.
            lagged_columns = [filled_column.shift(lag) for lag in range(job.lags + 1)]
            columns += [*lagged_columns, *(now - before for now, before in pairwise(lagged_columns))]
    named = [column.alias(name) for column, name in zip(columns, job.columns, strict=True)]
    table = carried_rows.select("stay_id", *named, hour=pl.col("step").cast(pl.Float64) * job.hours).filter(
        pl.col("hour") > 0
    )
    table.collect(engine="in-memory").write_parquet(
        output_directory / "features.parquet", compression=COMPRESSION, statistics=False
    )


def build_aggregations(job: Job) -> dict[str, pl.Expr]:
    value = pl.col("value")
    statistics = [value.quantile(share, "linear") for share in job.shares] or [value.mean()]
    return {"last": value.last(), **dict(zip(job.statistics, statistics, strict=True))}
