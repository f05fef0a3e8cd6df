"""Identifies arterial blood gases. MIMIC stores a specimen's type in a separate row, anywhere in labevents."""

import polars as pl

from icuflow.cleaning.ids import read_ids
from icuflow.readers.table_reader import TableReader

MIMIC_III_SPECIMEN_TYPE = "50800"
MIMIC_IV_SPECIMEN_TYPE = "52033"


def read_specimens(reader: TableReader, type_item: str, key: str | tuple[str, ...]) -> pl.DataFrame:
    """Return each `specimen` with its `arterial` flag, or an empty frame if `reader` has no labevents.

    Args:
        reader: The location of the MIMIC tables.
        type_item: The item id of the rows that state a specimen's type.
        key: The column of specimen ids, or the columns whose concatenation identifies a specimen.
    """

    def select_type_rows(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.filter(pl.col("itemid").cast(pl.String) == type_item)
        return rows.select(read_ids(rows, "specimen") if isinstance(key, str) else "specimen", "text")

    if not (table := reader.find_table("labevents")):
        return pl.DataFrame()
    selection = table.select_columns(["itemid"], {"specimen": key, "text": "value"})
    type_rows = reader.collect_selection(selection.with_code_filter("itemid", [type_item]), select_type_rows)
    return flag_arterial_specimens(type_rows, ["specimen"])


def join_specimens(specimens: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with `arterial` from `specimens` in place of their `specimen`."""
    # Without the filter, each batch of rows would build a hash table of all specimens.
    batch_specimens = specimens.filter(pl.col("specimen").is_in(rows["specimen"].unique().implode()))
    return rows.join(batch_specimens, on="specimen", how="left").drop("specimen")


def flag_arterial_specimens(type_rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """Return each `key` of `type_rows` with `arterial`, which is null if their `text` disagrees or is masked."""
    is_arterial = pl.col("text").cast(pl.String).replace("___", None).str.starts_with("ART").drop_nulls()
    return type_rows.group_by(key).agg(arterial=pl.when(is_arterial.n_unique() == 1).then(is_arterial.first()))
