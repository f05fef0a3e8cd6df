"""The columns that a source may give for its stays, and how their text is parsed."""

import polars as pl

from icuflow.cleaning.cells import normalize_numbers, parse_flags
from icuflow.cleaning.ids import match_ids, read_ids
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.time_zones import get_zone_flags
from icuflow.cleaning.timestamps import TIMESTAMP_TYPE, parse_times
from icuflow.errors import IcuflowError

ID_COLUMNS = ("stay_id", "patient_id", "admission_id", "site")
TIME_COLUMNS = (
    "admit_time",
    "discharge_time",
    "hospital_admit_time",
    "hospital_discharge_time",
    "icu_transfer_time",
    "death_time",
    "death_after",
    "observed_until",
    "updated_time",
    "post_discharge_death_time",
    "death_follow_up_until",
    "next_icu_admit_time",
    "readmission_follow_up_until",
)
FLAG_COLUMNS = ("died", "died_in_unit", "transferred", "death_day_only")

_COLUMN_GROUPS = ((ID_COLUMNS, pl.String()), (TIME_COLUMNS, TIMESTAMP_TYPE), (FLAG_COLUMNS, pl.Boolean()))
COLUMN_TYPES = pl.Schema({name: dtype for names, dtype in _COLUMN_GROUPS for name in names})
KNOWN_COLUMNS = (*COLUMN_TYPES, "age", "sex")


def parse_stay_columns(rows: pl.DataFrame, options: SourceOptions) -> pl.DataFrame:
    """Parse the KNOWN_COLUMNS that `rows` has. Call it on each batch, so that a CellError names the line.

    A date becomes the end of its day. Each time column gains a column of flags, which `pop_zone_flags` removes.
    """
    columns = [
        *(read_ids(rows, name) for name in ID_COLUMNS if name in rows.columns),
        *(parse_flags(rows, name) for name in FLAG_COLUMNS if name in rows.columns),
    ]
    if "age" in rows.columns:
        columns.append(normalize_numbers(rows, "age", options.decimal_mark))
    for name in filter(rows.columns.__contains__, TIME_COLUMNS):
        parsed = parse_times(rows, name, options)
        columns += [parsed.to_upper_bounds(), get_zone_flags(parsed)]
        if name == "death_time":
            columns.append(parsed.date_only.alias("death_day_only"))
    return rows.with_columns(columns)


def join_stay_table(stays: pl.DataFrame, rows: pl.DataFrame, key: str, table: str) -> pl.DataFrame:
    """Left-join `rows`, read from `table`, to `stays` on `key`.

    Raises:
        IcuflowError: `rows` has differing rows for one value of `key`.
    """
    rows = rows.with_columns(match_ids(read_ids(rows, key), stays[key])).drop_nulls(key).unique()
    if rows[key].is_duplicated().any():
        raise IcuflowError(f"The table '{table}' has differing rows for one {key}. Give each one row.")
    return stays.join(rows, on=key, how="left", maintain_order="left")
