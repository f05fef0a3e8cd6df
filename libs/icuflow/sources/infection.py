"""Row transforms for the tables of drug orders and cultures, whose rows record an occurrence and have no value."""

from datetime import timedelta

import polars as pl

_LOCAL_ROUTE_PATTERN = r"(?i)^\s*(O[UDS]|A[UDS]|TP|TOP|VG)\s*$|\b(eye|ear)s?\b|topical|ophth|\botic|vagin"
_MIDNIGHT_PATTERN = r"[ T]00:00(:00(\.0+)?)?$"


def mark_local_routes(rows: pl.DataFrame) -> pl.DataFrame:
    """Append ` (topical)` to `code` in the `rows` whose `route` is local, so that the code map can exclude them."""
    code, is_local = pl.col("code").cast(pl.String), pl.col("route").cast(pl.String).str.contains(_LOCAL_ROUTE_PATTERN)
    return rows.with_columns(pl.when(is_local).then(code + " (topical)").otherwise(code)).drop("route")


def transform_drug_orders(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert `rows`, which have a drug's name in `code` and its `route`, to occurrences."""
    return mark_local_routes(rows).with_columns(value=1)


def transform_cultures(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert `rows`, which have a specimen's type in `code`, to occurrences. The type may be null."""
    return rows.with_columns(pl.col("code").cast(pl.String).fill_null("unknown specimen"), value=1)


def fill_times_from_dates(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill a null or absent `time` of `rows` from `date`, a date that may be written as its midnight."""
    if rows.schema["date"] == pl.Datetime:
        date = pl.col("date") + timedelta(days=1, microseconds=-1)
    else:
        date = pl.col("date").cast(pl.String).str.replace(_MIDNIGHT_PATTERN, "")
    rows = rows.with_columns(date)
    if "time" not in rows.columns:
        return rows.rename({"date": "time"})
    if rows.schema["time"] != rows.schema["date"]:
        rows = rows.with_columns(pl.col("time", "date").cast(pl.String))
    return rows.with_columns(time=pl.coalesce("time", "date")).drop("date")
