"""Reads the stays of a hospital's export, and infers their attribute types and outcomes."""

import re
from contextlib import suppress
from functools import partial

import polars as pl

from icuflow.cleaning.cells import as_flags, as_text, parse_numbers
from icuflow.cleaning.ids import normalize_ids, read_ids, trim_cells
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_columns import COLUMN_TYPES, KNOWN_COLUMNS, TIME_COLUMNS, join_stay_table, parse_stay_columns
from icuflow.cleaning.stay_dates import get_lower_bound
from icuflow.cleaning.stay_rows import (
    UNKNOWN_FLAG_MARKS,
    drop_absence_markers,
    is_column_absent,
    is_outcome_marked_unknown,
)
from icuflow.cleaning.stay_rules import sanitize_attribute_name
from icuflow.cleaning.timestamps import UNDATED_ADMISSION, parse_instants, parse_offsets
from icuflow.durations import HOUR, parse_duration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.readers.batch import CellError
from icuflow.readers.headers import normalize_column_name
from icuflow.readers.number_text import protect_decimal_point
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.table.mapping import StaysMapping

_JOIN_KEY_PREFIX = "key "
_DEFAULT_COLUMNS = ("stay_id", "patient_id", "site", "admit_time", "discharge_time", "death_time", "age", "sex")
_DISAMBIGUATING_SETTINGS = {"decimal_mark": (",", "."), "date_order": ("day_first", "month_first")}
_HINDSIGHT_NAME_PATTERN = re.compile(
    r"disch|death|died|dead|expire|mortal|surviv|outcome|length_of_stay|(^|_)los($|_)|icu_transfer_time|updated_time"
)

ColumnMap = dict[str, str | tuple[str, ...]]
"""Maps an alias to a column of the export, or to a date column and a time column."""


def read_table_stays(
    reader: TableReader, mapping: StaysMapping, options: SourceOptions, uses_default_schema: bool
) -> pl.DataFrame:
    """Read and join the stay tables of `mapping`, and parse each row independently with `options`.

    With `uses_default_schema`, there is no mapping file: all default columns are required, and all others are kept.
    `infer_types_and_outcomes` does the steps that depend on a whole column.

    Raises:
        IcuflowError: If a table or a required column is absent, or a cell cannot be parsed.
    """
    tables = [reader.get_table(name) for name in mapping.table_names]
    columns = _list_default_columns(tables[0], options) if uses_default_schema else _resolve_columns(tables, mapping)
    parse_rows = partial(_parse_rows, mapping, options)
    selections = map(SourceTable.select_columns, tables, _assign_columns(tables, columns, mapping))
    stays, *joined_frames = (reader.collect_selection(selection, parse_rows) for selection in selections)
    for index, (frame, table) in enumerate(zip(joined_frames, tables[1:], strict=True)):
        key = f"{_JOIN_KEY_PREFIX}{index}"
        stays = join_stay_table(stays, frame, key, table.name).drop(key)
    stays = stays.drop(name for name in UNKNOWN_FLAG_MARKS.values() if name in stays.columns and not stays[name].any())
    attributes = (_cast_attribute(stays, name, options) for name in stays.columns if name not in COLUMN_TYPES)
    return _resolve_offsets(stays.with_columns(attributes), mapping, options.time_zone)


def infer_types_and_outcomes(stays: pl.DataFrame, options: SourceOptions) -> pl.DataFrame:
    """Return `stays`, the rows of all increments so far, with typed attributes and inferred outcomes.

    Raises:
        IcuflowError: If an attribute is ambiguous because `options` lacks `decimal_mark` or `date_order`.
    """
    text_columns = [name for name, dtype in stays.schema.items() if name not in KNOWN_COLUMNS and dtype == pl.String]
    return _infer_outcomes(stays.with_columns(_convert_text_column(stays, name, options) for name in text_columns))


def list_hindsight_attributes(stays: pl.DataFrame, mapping: StaysMapping) -> tuple[str, ...]:
    """Return `mapping.hindsight` and the other attributes of `stays` whose names refer to the end of a stay.

    Raises:
        IcuflowError: If `mapping.hindsight` names a column that `stays` lacks.
    """
    for name in mapping.hindsight:
        if name not in stays.columns:
            raise IcuflowError(f"stays.hindsight: {format_unknown_name('attribute', name, stays.columns)}")
    names = (name for name in stays.columns if name in mapping.hindsight or _HINDSIGHT_NAME_PATTERN.search(name))
    return tuple(sanitize_attribute_name(name) for name in names if name != "_hospital_discharge_assumed")


def _list_default_columns(table: SourceTable, options: SourceOptions) -> ColumnMap:
    required = [name for name in _DEFAULT_COLUMNS if name != "site" or options.site == "site"]
    table.select_columns(required)  # Validated separately, so that the error can suggest one of the other columns.
    names = (*required, *map(normalize_column_name, table.header))
    return {name: name for name in names if sanitize_attribute_name(name)}


def _resolve_columns(tables: list[SourceTable], mapping: StaysMapping) -> ColumnMap:
    required = ["stay_id", "patient_id"]
    if not mapping.offsets or mapping.counts_from_first_admission:
        required.append("admit_time")
    if not mapping.observed_for:
        required.append("discharge_time")
    present = [name for name in KNOWN_COLUMNS if any(table.has_column(name) for table in tables)]
    columns: ColumnMap = {name: mapping.columns.get(name, name) for name in (*required, *present, *mapping.columns)}
    for name in mapping.values:
        if name not in columns:
            raise IcuflowError(f"stays.values: {format_unknown_name('column', name, columns)}")
    return columns


def _assign_columns(tables: list[SourceTable], columns: ColumnMap, mapping: StaysMapping) -> list[ColumnMap]:
    """Return the columns to read from each of `tables`: each of `columns` from the first that has it, and join keys."""
    column_maps: list[ColumnMap] = [{} for _ in tables]

    def assign_column(alias: str, column: str | tuple[str, ...], candidates: list[SourceTable]) -> None:
        name = column if isinstance(column, str) else column[0]
        table_index = next((index for index, table in enumerate(candidates) if table.has_column(name)), 0)
        column_maps[table_index][alias] = column

    for alias, column in columns.items():
        assign_column(alias, column, tables)
    for index, join in enumerate(mapping.join):
        ((left_column, right_column),) = join.by.items()
        assign_column(f"{_JOIN_KEY_PREFIX}{index}", left_column, tables[: index + 1])
        column_maps[index + 1][f"{_JOIN_KEY_PREFIX}{index}"] = right_column
    return column_maps


def _parse_rows(mapping: StaysMapping, options: SourceOptions, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(read_ids(rows, name) for name in rows.columns if name.startswith(_JOIN_KEY_PREFIX))
    flag_cells = [rows[name] for name in UNKNOWN_FLAG_MARKS if name in rows.columns]
    mapped_columns = [name for name in rows.columns if name in mapping.values]
    rows = rows.with_columns(_map_values(rows[name], mapping.values[name]) for name in mapped_columns)
    absolute_columns = [] if mapping.counts_from_first_admission else ["admit_time"]
    offsets = [
        parse_offsets(rows, name, mapping.offsets, options.decimal_mark)
        for name in TIME_COLUMNS
        if mapping.offsets and name in rows.columns and name not in absolute_columns
    ]
    rows = parse_stay_columns(rows.drop(column.name for column in offsets), options).with_columns(offsets)
    return rows.with_columns(_mark_unknown_flags(cells, rows[cells.name], mapping) for cells in flag_cells)


def _mark_unknown_flags(cells: pl.Series, flags: pl.Series, mapping: StaysMapping) -> pl.Series:
    """Return which `cells` state that the flag is unknown, as `NA` does. An empty cell states nothing by default."""
    is_stated = (_normalize_tokens(cells) != "") | ("" in mapping.values.get(cells.name, {}))
    return (is_stated & flags.is_null()).alias(UNKNOWN_FLAG_MARKS[cells.name])


def _normalize_tokens(cells: pl.Series) -> pl.Series:
    """Return `cells` in lower case, with missing-value tokens such as `na` kept and empty cells as empty strings."""
    return normalize_ids(cells).fill_null(cells.cast(pl.String).str.strip_chars()).str.to_lowercase().fill_null("")


def _map_values(cells: pl.Series, value_map: dict[str, str | None]) -> pl.Series:
    """Replace `cells` through `value_map`, ignoring letter case. The key `*` matches any other non-null cell."""
    text = as_text(cells) if cells.name in UNKNOWN_FLAG_MARKS else trim_cells(cells)
    text = protect_decimal_point(text) if cells.dtype.is_numeric() else text
    # Keys are normalized like cells, so that `1.0` and `1` are one key. A replacement such as 1.125 is a typed number.
    values = protect_decimal_point(pl.Series(list(value_map.values()), dtype=pl.String))
    replacements = {
        token: value
        for key, value in zip(value_map, values, strict=True)
        for token in (_normalize_tokens(pl.Series([key])).item(), key.lower())
    }
    if "*" in replacements:
        text = pl.select(pl.when(text.is_not_null()).then(pl.lit(replacements["*"], pl.String))).to_series()
    return _normalize_tokens(cells).replace_strict(replacements, default=text, return_dtype=pl.String)


def _cast_attribute(stays: pl.DataFrame, name: str, options: SourceOptions) -> pl.Series:
    """Cast the column `name` to a type that a lake stores: integer, float, boolean, timestamp or string."""
    cells = stays[name]
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise IcuflowError(f"The stays' column '{name}' has a list, struct or binary type. Remove it from the export.")
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / HOUR
    if cells.dtype in (pl.Date, pl.Datetime):
        return parse_instants(stays, name, options)
    if cells.dtype.is_numeric():
        return cells.cast(pl.Int64 if cells.dtype.is_integer() and cells.dtype != pl.UInt64 else pl.Float64)
    return cells if cells.dtype == pl.Boolean else cells.cast(pl.String)


def _convert_text_column(stays: pl.DataFrame, name: str, options: SourceOptions) -> pl.Series:
    """Convert the text column `name` to its inferred type. Ids and codes with a leading zero remain text."""
    cells, text = stays[name], as_text(stays[name])
    if text.is_null().all() or name.endswith("_id") or text.str.contains(r"^0\d+$").any():
        return cells
    if (parsed := _try_parsers(stays, name, options)) is not None:
        return parsed
    for setting, choices in _DISAMBIGUATING_SETTINGS.items():
        results = (_try_parsers(stays, name, options.model_copy(update={setting: choice})) for choice in choices)
        if getattr(options, setting) is None and any(result is not None for result in results):
            raise IcuflowError(
                f"The stays' column '{name}' has numbers or dates that can be read in two ways. "
                f"Set {setting} (--{setting.replace('_', '-')}) to {' or '.join(map(repr, choices))}."
            )
    return cells.str.normalize("NFC")


def _try_parsers(stays: pl.DataFrame, name: str, options: SourceOptions) -> pl.Series | None:
    """Return the text column `name` as numbers, flags or times if every non-null cell parses, or else None."""
    text = as_text(stays[name])
    number_parser = partial(parse_numbers, stays, name, options.decimal_mark)
    for parser in (number_parser, partial(as_flags, text), partial(parse_instants, stays, name, options)):
        with suppress(CellError):
            if (parsed := parser()).null_count() == text.null_count():
                return parsed
    return None


def _resolve_offsets(stays: pl.DataFrame, mapping: StaysMapping, time_zone: str | None) -> pl.DataFrame:
    """Convert the offsets in `stays` to timestamps, and add the defaults of `admit_time` and `site`."""
    admit_time = get_lower_bound(pl.col("admit_time"), time_zone)
    if "admit_time" not in stays.columns:
        stays = stays.with_columns(admit_time=UNDATED_ADMISSION)
    if "site" not in stays.columns:
        stays = stays.with_columns(site=pl.lit("all"))
    reference_time = UNDATED_ADMISSION if mapping.counts_from_first_admission else admit_time
    stays = stays.with_columns(pl.col(pl.Duration) + reference_time)
    if not mapping.observed_for:
        return stays
    observed_for = pl.duration(microseconds=parse_duration(mapping.observed_for))
    return stays.with_columns(observed_until=admit_time + observed_for)


def _infer_outcomes(stays: pl.DataFrame) -> pl.DataFrame:
    """Set `died` to False for `stays` discharged from hospital with no evidence of death, unless a flag is unknown.

    A flag is unknown if it says so, as `NA` does, or if `died` is null in a column that also has False values.
    """

    def get_column(name: str) -> pl.Expr:
        return pl.col(name) if name in stays.columns else pl.lit(None, COLUMN_TYPES[name])

    is_assumed = is_column_absent("hospital_discharge_time", stays)
    end_time = pl.when(is_assumed).then(get_column("discharge_time")).otherwise(get_column("hospital_discharge_time"))
    died = get_column("died")
    if "died" in stays.columns or "death_time" in stays.columns:
        is_alive = (died.all() | is_column_absent("died", stays)) & get_column("death_time").is_null()
        is_alive &= ~get_column("died_in_unit").fill_null(False)
        died = pl.coalesce(died, pl.when(is_alive & ~is_outcome_marked_unknown(stays)).then(False))
    is_discharged = end_time.is_not_null() | ("discharge_time" not in stays.columns)
    died = pl.when(died | is_discharged).then(died)
    stays = stays.with_columns(hospital_discharge_time=end_time, died=died, _hospital_discharge_assumed=is_assumed)
    return drop_absence_markers(stays)
