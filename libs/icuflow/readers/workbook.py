"""Excel workbooks. Each cell keeps its type, and every sheet that has rows of the table is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.progress import print_warning
from icuflow.readers.batch import Batch, CodeFilter, Split, format_row_location
from icuflow.readers.excel_dates import SheetFormats
from icuflow.readers.headers import MAX_HEADER_SEARCH_ROWS, find_header_index, normalize_column_name
from icuflow.readers.number_text import format_numbers
from icuflow.readers.streams import InputFile, open_stream
from icuflow.storage.paths import StoragePath

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_MIN_ROUNDED_NUMBER = 1e15
"""Excel keeps 15 significant digits."""
_FIRST_DATE = datetime(1900, 1, 1)
"""A cell with only a time of day is read as a time on the day before."""
_MAX_METADATA_COLUMN_COUNT = 3
_VIEW_DTYPES = (None, "float", "boolean")


@dataclass(frozen=True)
class ExcelSheet:
    """The `TableFile` of one sheet. Excel's row limit keeps it small enough to hold in memory."""

    path: StoragePath
    location: str
    header: tuple[str, ...]
    columns: tuple[pl.Series, ...]
    first_row_number: int

    @property
    def row_estimate(self) -> int:
        return len(self.columns[0])

    def plan_splits(self, columns: Sequence[str], slot_count: int, code_filter: CodeFilter | None) -> list[Split]:
        """Return one split that reads `columns`. `slot_count` and `code_filter` are ignored."""
        rows = pl.DataFrame({name: self.columns[self.header.index(name)] for name in columns})
        return [partial(iter, [Batch(rows, partial(format_row_location, self.location, self.first_row_number))])]


def open_sheets(file: InputFile) -> list[ExcelSheet]:
    """Return the sheets of the workbook `file`, except those that are empty or hold only metadata.

    Raises IcuflowError if the file is not a workbook or has only empty sheets.
    """
    from fastexcel import FastExcelError, read_excel

    with open_stream(file) as stream:
        content = stream.read()
    try:
        workbook = read_excel(content)
        sheets = [sheet for name in workbook.sheet_names if (sheet := _load_sheet(workbook, content, file, name))]
    except FastExcelError:
        sheets = []
    if not sheets:
        raise IcuflowError(f"{file} is not an Excel workbook with a table. Save it again as .xlsx, with no password.")
    main_sheet = max(sheets, key=lambda sheet: len(sheet.header))
    skipped_locations = [sheet.location for sheet in sheets if _is_metadata_sheet(sheet, main_sheet)]
    for location in skipped_locations:
        print_warning(f"Skipping {location}, which has none of the table's columns.")
    return [sheet for sheet in sheets if sheet.location not in skipped_locations]


def _is_metadata_sheet(sheet: ExcelSheet, main_sheet: ExcelSheet) -> bool:
    """Return whether `sheet` is narrow and shares no column name with `main_sheet`.

    A continuation sheet without a header also shares no name, but it is about as wide as the table.
    """
    width, main_width = len(sheet.header), len(main_sheet.header)
    main_names = set(map(normalize_column_name, main_sheet.header)) - {""}
    shared_names = main_names.intersection(map(normalize_column_name, sheet.header))
    return not shared_names and width < main_width and width <= max(_MAX_METADATA_COLUMN_COUNT, main_width // 2)


def _load_sheet(workbook: ExcelReader, content: bytes, file: InputFile, name: str) -> ExcelSheet | None:
    load_sheet = partial(workbook.load_sheet, name, header_row=None, schema_sample_rows=None)
    text = load_sheet(skip_rows=0, dtypes="string").to_polars()
    filled_rows = text.select(pl.any_horizontal(False, pl.all().is_not_null())).to_series().arg_true()
    if filled_rows.is_empty():
        return None
    header_index = filled_rows[0] + find_header_index(text.slice(filled_rows[0], MAX_HEADER_SEARCH_ROWS).rows())
    header = tuple(cell or "" for cell in text.row(header_index))
    text = text.slice(header_index + 1)
    columns = text.get_columns()
    if len(text):
        # fastexcel has no per-cell types, but reads only number and boolean cells as booleans.
        views = (load_sheet(skip_rows=header_index + 1, dtypes=dtype).to_polars() for dtype in _VIEW_DTYPES)
        columns = [_merge_views(*column_views) for column_views in zip(text, *views, strict=True)]
        formats = SheetFormats(content, name, header, header_index + 1)
        formats.restore_percentages(columns)
        formats.restore_dates(columns)
    location = f"{file}, sheet '{name}'" if len(workbook.sheet_names) > 1 else str(file)
    return ExcelSheet(file.path, location, header, tuple(columns), header_index + 2)


def _merge_views(text: pl.Series, inferred: pl.Series, numbers: pl.Series, booleans: pl.Series) -> pl.Series:
    """Return a column in its narrowest lossless type, from the views `text`, `inferred`, `numbers` and `booleans`."""
    if inferred.dtype == pl.Datetime:
        return inferred.dt.time() if (inferred < _FIRST_DATE).all() else inferred
    if inferred.dtype.is_temporal() or inferred.dtype == pl.Boolean:
        return inferred
    is_number = booleans.is_not_null() & ~text.is_in(["true", "false"]).fill_null(False)
    numbers = numbers.set(~is_number, None)
    is_rounded = (numbers.abs() >= _MIN_ROUNDED_NUMBER).fill_null(False)
    if is_number.any() and numbers.null_count() == text.null_count() and not is_rounded.any():
        return numbers.cast(pl.Int64) if (numbers == numbers.round()).all() else numbers
    number_text = format_numbers(numbers).str.strip_suffix(".0")
    # These are formatted as Excel displays them, so that an id column is rejected for its lost digits.
    number_text = number_text.scatter(is_rounded.arg_true(), [f"{value:.14E}" for value in numbers.filter(is_rounded)])
    return number_text.fill_null(text.str.strip_prefix("1899-12-31 "))
