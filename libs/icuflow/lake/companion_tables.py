"""Small tables that are computed from the timelines, and are stale in the same partitions as a feature table."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl
import pyarrow as pa

from icuflow.execution.job_progress import show_job_progress
from icuflow.lake.lake import Lake
from icuflow.lake.staleness import find_stale_partitions, refresh_partitions
from icuflow.lake.store import PARTITION_FIELD, Partition
from icuflow.settings import compute_fingerprint
from icuflow.timelines.batch import READ_COLUMNS


def read_companion_table(
    lake: Lake,
    feature_table: str,
    kind: str,
    parameters: str,
    schema: pa.Schema,
    compute_rows: Callable[[pa.Table], pa.Table],
) -> pl.DataFrame:
    """Bring the table `kind`_HASH of `lake` up to date, and return its rows.

    `compute_rows` maps rows of the timelines to rows in `schema`. It may depend only on what `feature_table` depends
    on, and on `parameters`. Raises LakeUnavailableError if another job changes the timelines meanwhile.
    """
    table = f"{kind}_{compute_fingerprint(feature_table, parameters, *schema.names)}"
    hashes = lake.manifest.tables[feature_table].about["stamps"]
    if (stale := find_stale_partitions(lake, table, hashes)) != frozenset():
        stay_columns = lake.read("stays").column_names
        columns = [*(name for name in stay_columns if name != PARTITION_FIELD.name), *READ_COLUMNS]
        title, function = f"Computing {kind.replace('_', ' ')}", partial(_compute_partition, compute_rows)
        with lake.open_transaction(unchanged="timelines") as transaction, show_job_progress(title):
            refresh_partitions(transaction, table, schema, columns, function, hashes, stale)
    return pl.DataFrame(lake.read(table, schema.names))


def _compute_partition(compute_rows: Callable[[pa.Table], pa.Table], partition: Partition) -> Iterator[Partition]:
    if (rows := compute_rows(partition.rows)).num_rows:
        yield Partition(partition.partition_index, rows)
