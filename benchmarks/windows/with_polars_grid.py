"""The jobs in optimized Polars, for events without delay.

Every stay gets a run of rows in one grid: one for whatever came before the first lag, one for each lag, and then its
samples. Carrying forward and lagging then work on whole columns, with no pivot, join or `over`.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import polars as pl

from benchmarks.windows.jobs import COMPRESSION, Job
from benchmarks.windows.records import Records
from benchmarks.windows.with_polars import build_aggregations


def run(job: Job, records: Records, output_directory: Path) -> None:
    write(compute_features(job, records), output_directory)


def write(table: pl.DataFrame, output_directory: Path) -> None:
    table.write_parquet(output_directory / "features.parquet", compression=COMPRESSION, statistics=False)


def compute_features(job: Job, records: Records) -> pl.DataFrame:
    size = (pl.col("minutes") - 1) // job.minutes + job.lags + 1
    stays = pl.read_parquet(records.stays).with_columns(size=size, first_row=size.cum_sum() - size)
    grid = stays.select("stay_id", step=pl.int_ranges(-job.lags, pl.col("size") - job.lags)).explode("step")
    samples = (grid["step"] > 0).rechunk()
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        columns = list(
            pool.map(partial(_compute_concept_features, job, records, stays, samples), range(len(job.concepts)))
        )
    keys = grid.filter(samples).select("stay_id", hour=pl.col("step").cast(pl.Float64) * job.hours)
    return keys.with_columns(**dict(zip(job.columns, chain(*columns), strict=True)))


def _compute_concept_features(
    job: Job, records: Records, stays: pl.DataFrame, samples: pl.Series, concept: int
) -> list[pl.Series]:
    cells = _aggregate_cells(job, records, stays, concept)
    blank = pl.repeat(None, len(samples), dtype=pl.Float32, eager=True)
    # A NaN in each stay's first row stops the values of the stay before from being carried into it.
    last = blank.clone().scatter(stays["first_row"], float("nan")).scatter(cells["row"], cells["last"])
    carried_values = last.forward_fill()

    columns = []
    for statistic in job.statistics:
        filled_values = carried_values.clone().scatter(cells["row"], cells[statistic]).fill_nan(None)
        lagged_values = [filled_values.shift(lag).filter(samples) for lag in range(job.lags + 1)]
        columns += [*lagged_values, *(now - before for now, before in pairwise(lagged_values))]
    return columns


def _aggregate_cells(job: Job, records: Records, stays: pl.DataFrame, concept: int) -> pl.DataFrame:
    """Return the statistics and the last value of each grid row that has events."""
    events = pl.scan_parquet(records.events).filter(concept=concept).select("stay", "minute", "value").collect()
    step = ((pl.col("minute") - 1) // job.minutes + job.lags + 1).clip(0)
    return (
        events.hstack(stays.select("size", "first_row")[events["stay"]])
        .filter(step < pl.col("size"))
        .select("value", row=(pl.col("first_row") + step).cast(pl.UInt32))
        .set_sorted("row")
        .group_by("row")
        .agg(**build_aggregations(job))
        .cast({pl.Float64: pl.Float32})
    )
