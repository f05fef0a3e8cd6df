"""Normalization of ids that a spreadsheet, pandas or a decimal type has reformatted."""

import re
from decimal import Decimal

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.readers.batch import MISSING_SPELLINGS, ROW_INDEX, CellError

_MISSING_VARIANTS = [*MISSING_SPELLINGS, *map(str.upper, MISSING_SPELLINGS), "NaN", "NaT", "Null", "None"]
"""Enumerated, because lower-casing every id would be slow."""

_MAX_EXACT_FLOAT64, _MAX_EXACT_FLOAT32 = 2**53, 2**24
_SPREADSHEET_DIGITS = 15
_MIN_FILLED_ZEROS = 6
"""The probability that intact ids end in this many zeros in total is one in a million."""
# A point or a sign is required, since a hexadecimal id such as `12e45` is not a number.
_SCIENTIFIC_PATTERN = r"-?\d(?:[.,]\d+[eE]\+?|[eE]\+)\d{1,3}"
_EXACT_SCIENTIFIC = re.compile(r"-?\d(?:\.\d)?e\+0\d|-?\d\.\d+E\d+")
"""How R writes 100000 and Java writes 12345670.0. Both omit only zeros."""
_GROUPED_PATTERN = r"[1-9]\d{0,2}(?:,\d{3})+"
_ZERO_FRACTION = r"(-?\d+)[.,]0+"
_LOST_DIGITS_MESSAGE = (
    "this id was stored as a floating-point number and has lost digits, so different ids may have become equal. "
    "Export the column again as text, and do not save it from a spreadsheet as a number."
)


def normalize_ids(cells: pl.Series, row_numbers: pl.Series | None = None) -> pl.Series:
    """Return `cells` as text, with one spelling for 123456, `123456.0`, `123,456` and `1.23456E+5`.

    Leading zeros are kept. Raises CellError for an id that has lost digits, at its entry of `row_numbers`.
    """
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_float():
        max_exact = _MAX_EXACT_FLOAT32 if cells.dtype == pl.Float32 else _MAX_EXACT_FLOAT64
        _reject_lost_digits(cells.fill_nan(None).abs() >= max_exact, row_numbers)
        return trim_cells(cells)
    text = trim_cells(cells)
    if cells.dtype.is_decimal():
        return text.str.replace(r"\.0+$", "")
    if (text.str.len_bytes() > _SPREADSHEET_DIGITS).any():
        _reject_lost_digits(_find_zero_filled(text), row_numbers)
    candidates = text.filter(text.str.contains(r"^-?\d+[.,eE][\d.,eE+]*$")).unique()
    if candidates.is_empty():
        return text
    normalized = _normalize_numeric_ids(candidates)
    _reject_lost_digits(text.is_in(candidates.filter(normalized.is_null()).implode()), row_numbers)
    return text.replace(candidates, normalized)


def read_ids(rows: pl.DataFrame, column: str) -> pl.Series:
    """Apply `normalize_ids` to a column of a batch, so that its error names the file and line."""
    return normalize_ids(rows[column], rows.get_column(ROW_INDEX, default=None))


def match_ids(ids: pl.Series, known_ids: pl.Series) -> pl.Series:
    """Return `ids`, with each unknown one replaced by the known id that is the same number, such as `007` for `7`.

    Raises IcuflowError if several known ids are that number.
    """
    distinct_ids = ids.unique().drop_nulls()
    matched_ids = known_ids.filter(known_ids.is_in(distinct_ids.implode()))  # hashes the shorter side
    unknown_ids = _extract_numbers(distinct_ids.filter(~distinct_ids.is_in(matched_ids.implode())))
    if unknown_ids.is_empty():
        return ids
    pairs = unknown_ids.join(_extract_numbers(known_ids), on="number", how="inner", suffix="_known").unique()
    if pairs["id"].is_duplicated().any():
        raise IcuflowError(
            f"A value of '{ids.name}' matches several ids that differ only in leading zeros. Export the column again "
            "as text, with its leading zeros."
        )
    return ids.replace(pairs["id"], pairs["id_known"]) if len(pairs) else ids


def trim_cells(cells: pl.Series) -> pl.Series:
    """Return `cells` as trimmed text, with null for a missing value and no fraction on an integral float."""
    if cells.dtype.is_float():
        numbers = cells.fill_nan(None)
        integers = numbers.set(numbers != numbers.round(), None).cast(pl.Int64, strict=False)
        return integers.cast(pl.String).fill_null(numbers.cast(pl.String))
    text = cells.cast(pl.String).str.strip_chars()
    is_missing = text.is_in(_MISSING_VARIANTS).fill_null(False)
    return text.set(is_missing, None) if is_missing.any() else text


def _find_zero_filled(ids: pl.Series) -> pl.Series:
    """Return which `ids` a spreadsheet has saved as 15 significant digits followed by zeros."""
    is_long = ids.str.contains(rf"^[1-9]\d{{{_SPREADSHEET_DIGITS},}}$").fill_null(False)
    long_ids = ids.filter(is_long).unique()
    suffixes = long_ids.str.slice(_SPREADSHEET_DIGITS)
    is_rounded = (
        not suffixes.str.contains("[1-9]").any()
        and suffixes.str.len_bytes().sum() >= _MIN_FILLED_ZEROS
        # Intact round numbers, such as timestamps in nanoseconds, have zeros before the 16th digit too.
        and (long_ids.str.slice(_SPREADSHEET_DIGITS - 1, 1) != "0").any()
    )
    return is_long & is_rounded


def _normalize_numeric_ids(ids: pl.Series) -> pl.Series:
    """Return the digits of each of `ids` that is an integer, or null if it has lost digits."""
    is_grouped = ids.str.contains(f"^{_GROUPED_PATTERN}$")
    digits = ids.str.replace_all(",", "", literal=True).zip_with(is_grouped, ids)
    # If another id is `12.1`, the fraction of `12.0` is part of the id.
    if not digits.str.contains(r"^\d+[.,]\d*[1-9]\d*$").any():
        digits = digits.str.replace(f"^{_ZERO_FRACTION}$", "$1")
    is_rounded = ids.str.extract(r"^-?(\d+)\.0$").cast(pl.Float64) >= _MAX_EXACT_FLOAT64
    is_scientific = ids.str.contains(f"^{_SCIENTIFIC_PATTERN}$")
    expanded_ids = pl.Series(map(_expand_scientific, ids.filter(is_scientific)), dtype=pl.String)
    return digits.set(is_rounded.fill_null(False), None).scatter(is_scientific.arg_true(), expanded_ids)


def _expand_scientific(text: str) -> str | None:
    number = Decimal(text.replace(",", "."))
    if abs(number) >= _MAX_EXACT_FLOAT64:
        return None
    if number != int(number):
        return text
    has_all_digits = len(number.as_tuple().digits) > number.adjusted()
    return str(int(number)) if has_all_digits or _EXACT_SCIENTIFIC.fullmatch(text) else None


def _extract_numbers(ids: pl.Series) -> pl.DataFrame:
    """Pair each numeric one of `ids` with its digits, without leading zeros or a zero fraction."""
    return pl.DataFrame({"id": ids, "number": ids.str.extract(r"^0*(\d+?)(?:\.0+)?$")}).drop_nulls()


def _reject_lost_digits(is_truncated: pl.Series, row_numbers: pl.Series | None) -> None:
    if is_truncated.any():
        row_number = None if row_numbers is None else row_numbers.filter(is_truncated).sort()[0]
        raise CellError(_LOST_DIGITS_MESSAGE, is_truncated.name, row_number)
