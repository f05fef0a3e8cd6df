"""Versions of one result: rows that share a `result` id, of which the latest known replaces the others."""

import polars as pl
import pyarrow as pa

from icuflow.durations import MAX_TIMESTAMP


def deduplicate_versions(originals: pa.Table) -> pa.Table:
    """Return the distinct rows of `originals`, with `until`: when the next version of the result became known.

    Versions with the same known time and different values are never visible, since any of them may be wrong.
    """
    rows = pl.DataFrame(originals).sort("stay", "concept", "result", "known", "time", "value", "end", "item")
    # The known time is part of a version's identity, since a result can return to an earlier value.
    version_known = pl.when(pl.col("result").is_not_null()).then("known").alias("version_known")
    identity = pl.struct("stay", "concept", "result", "time", "value", "end", "item", version_known)
    rows = rows.filter(identity.is_first_distinct())
    same_result = pl.all_horizontal(pl.col(name) == pl.col(name).shift(-1) for name in ("stay", "concept", "result"))
    known = pl.col("known")
    # Tied versions are adjacent and sorted by value, and all but the last already end when they begin.
    tie_group = (~(same_result & (known == known.shift(-1))).shift().fill_null(False)).cum_sum()
    is_tied = pl.col("value").first().over("tie_group") != pl.col("value")
    until = pl.when(is_tied).then(known).when(same_result).then(known.shift(-1)).otherwise(MAX_TIMESTAMP)
    return rows.with_columns(tie_group=tie_group).with_columns(until=until).drop("tie_group").to_arrow()


def count_tied_versions(events: pl.DataFrame) -> int:
    """Count the results in `events` that have versions with the same known time and different values."""
    versions = events.drop_nulls("result").group_by("stay", "concept", "result", pl.coalesce("known", "time"))
    return versions.agg(pl.n_unique("value")).filter(pl.col("value") > 1).height
