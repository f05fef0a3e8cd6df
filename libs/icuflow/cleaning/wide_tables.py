"""Tables with a column for each variable."""

from collections.abc import Sequence

import polars as pl


def unpivot_columns(rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Return a row for each non-empty cell of `columns`, with the column name as `code` and the cell as `value`."""
    other_columns = rows.drop(columns)
    # Cast to text, so that columns of different types are concatenated without any being rounded or widened.
    frames = (other_columns.with_columns(code=pl.lit(name), value=rows[name].cast(pl.String)) for name in columns)
    return pl.concat(frame.filter(pl.col("value") != "") for frame in frames)
