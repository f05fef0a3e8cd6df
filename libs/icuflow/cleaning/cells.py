"""Parsing of manually entered text, numbers and flags."""

import polars as pl

from icuflow.cleaning.ids import trim_cells
from icuflow.readers.batch import MISSING_SPELLINGS, reject_cells

_FLAG_SPELLINGS = {
    **dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "0.0", "false", "f", "no", "n"], False),
}
_NUMBER_WITH_COMMA = r"^[<>≤≥=+\- ]*(?:[\d. ']*\d)?,\d[\d,.]*(?:[eE][-+]?\d+| ?%)?$"


def as_text(cells: pl.Series) -> pl.Series:
    """Return `cells` as trimmed NFKC text, with null for the usual spellings of a missing value."""
    text = trim_cells(cells).str.normalize("NFKC")
    return text.set(text.str.to_lowercase().is_in(MISSING_SPELLINGS).fill_null(False), None)


def parse_flags(rows: pl.DataFrame, column: str) -> pl.Series:
    """Parse `column` of `rows` as Booleans. Raises CellError for a cell that is neither a flag nor missing."""
    text = as_text(rows[column])
    flags = as_flags(text)
    message = "this is not true or false (also 1 or 0, yes or no). Map other words with `values` in a mapping file."
    reject_cells(rows, flags.is_null() & text.is_not_null(), column, message)
    return flags


def as_flags(text: pl.Series) -> pl.Series:
    """Return `text` as Booleans, with null for any text that is not a flag."""
    return text.str.to_lowercase().replace_strict(_FLAG_SPELLINGS, default=None, return_dtype=pl.Boolean)


def parse_numbers(rows: pl.DataFrame, column: str, decimal_mark: str | None) -> pl.Series:
    """Apply `normalize_numbers` to `column` of `rows`, and return floats, with null for any other text."""
    return normalize_numbers(rows, column, decimal_mark).cast(pl.Float64, strict=False).fill_nan(None)


def normalize_numbers(rows: pl.DataFrame, column: str, decimal_mark: str | None) -> pl.Series:
    """Rewrite the numbers in `column` of `rows` with a decimal point and no thousands separators.

    Other text, such as `<0.01`, remains text. Raises CellError if a number has a comma and `decimal_mark` is None.
    """
    cells = rows[column]
    if cells.dtype != pl.String:
        return cells
    if decimal_mark != "," and cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return cells
    # `None` is a valid result: no eye opening, or no oxygen device.
    text = as_text(cells).fill_null(cells.str.extract(r"(?i)^\s*(none)\s*$"))
    text = text.str.replace("\N{MINUS SIGN}", "-", literal=True).str.replace_all("’", "'", literal=True)
    text = text.str.replace(r"^([\d.,]+)-$", "-$1")  # as SAP writes negative numbers
    if decimal_mark is None:
        message = "this number's comma could mark decimals or thousands. Set decimal_mark (--decimal-mark) to , or ."
        reject_cells(rows, text.str.contains(_NUMBER_WITH_COMMA).fill_null(False), column, message)
    decimal_pattern, separator = (",", "[. ']") if decimal_mark == "," else (r"\.", "[, ']")
    is_grouped = text.str.contains(rf"^\D*[1-9]\d{{0,2}}({separator}\d{{3}})+({decimal_pattern}\d+)?$").fill_null(False)
    text = text.str.replace_all(separator, "").zip_with(is_grouped, text)
    return text.str.replace(rf"(^[<>≤≥=+\- ]*|\d){decimal_pattern}(\d)", "$1.$2")
