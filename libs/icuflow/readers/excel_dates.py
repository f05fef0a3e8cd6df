"""Cell values that depend on the number format: Excel stores a date as its midnight, and 65% as 0.65."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from warnings import catch_warnings
from zipfile import ZipFile

import polars as pl

from icuflow.readers.number_text import format_numbers

_SIGNIFICANT_DIGITS = 15
_PERCENT_STYLE = re.compile(rb'numFmtId="(?:9|10)"|%')
"""A built-in or custom percent format. A workbook without one is not read a second time."""
_MIDNIGHT = r"^\d{4}-\d\d-\d\d 00:00:00(?:\.0+)?$"
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')
"""The tokens of a number format that display no field: quoted text, a locale or color, and an escaped character."""


@dataclass(frozen=True)
class SheetFormats:
    """The number formats of one sheet, which are read on demand from the workbook's bytes, `content`."""

    content: bytes
    sheet_name: str
    header: Sequence[str]
    header_row_number: int
    """Counted from 1."""

    def restore_dates(self, columns: list[pl.Series]) -> None:
        """In `columns`, the cells below the header, replace each midnight displayed without an hour by its date.

        A column of only such cells becomes a Date column, and any other column that has one becomes text.
        """
        midnight_masks = {
            index: column.cast(pl.String).str.contains(_MIDNIGHT).fill_null(False)
            for index, column in enumerate(columns)
            if column.dtype in (pl.Datetime, pl.String)
        }
        for index, row_indices in self._find_rows(midnight_masks, _is_date_format).items():
            if columns[index].dtype == pl.Datetime and len(row_indices) == columns[index].count():
                columns[index] = columns[index].cast(pl.Date)
            else:
                text = columns[index].cast(pl.String)
                columns[index] = text.clone().scatter(row_indices, text.gather(row_indices).str.head(len("2024-01-31")))

    def restore_percentages(self, columns: list[pl.Series]) -> None:
        """In `columns`, the cells below the header, multiply each number that is displayed as a percentage by 100."""
        with ZipFile(BytesIO(self.content)) as archive:
            styles = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("styles.xml"))
        if not _PERCENT_STYLE.search(styles):
            return
        numbers = {
            index: column.cast(pl.Float64, strict=False)
            for index, column in enumerate(columns)
            if column.dtype.is_numeric() or column.dtype == pl.String
        }
        number_masks = {index: column.is_not_null() for index, column in numbers.items()}
        for index, row_indices in self._find_rows(number_masks, _is_percentage).items():
            percentages = (numbers[index].gather(row_indices) * 100).round_sig_figs(_SIGNIFICANT_DIGITS)
            if columns[index].dtype == pl.String:
                columns[index] = columns[index].clone().scatter(row_indices, format_numbers(percentages))
            else:
                columns[index] = numbers[index].clone().scatter(row_indices, percentages)

    def _find_rows(self, candidates: dict[int, pl.Series], predicate: Callable[[Any], bool]) -> dict[int, list[int]]:
        """Return the rows in the masks `candidates` whose cell satisfies `predicate`, for each column that has any."""
        masks = {index: mask.to_list() for index, mask in candidates.items() if mask.any()}
        if not masks:
            return {}
        from openpyxl import load_workbook  # fastexcel, which reads the values, does not expose number formats.

        last_row_number = self.header_row_number + 1 + max(candidates[index].arg_true()[-1] for index in masks)
        matching_rows: dict[int, list[int]] = {}
        with catch_warnings(action="ignore"):  # The warnings concern styles and extensions that are not read here.
            sheet = load_workbook(BytesIO(self.content), read_only=True, data_only=True)[self.sheet_name]
            sheet.reset_dimensions()
            rows = sheet.iter_rows(min_row=self.header_row_number, max_row=last_row_number)
            # fastexcel omits leading empty columns.
            first_name_index = next(index for index, name in enumerate(self.header) if name)
            offset = next(index for index, cell in enumerate(next(rows)) if cell.value) - first_name_index
            for row_index, row in enumerate(rows):
                for index, mask in masks.items():
                    if mask[row_index] and predicate(row[offset + index]):
                        matching_rows.setdefault(index, []).append(row_index)
        return matching_rows


def _is_percentage(cell: Any) -> bool:
    return cell.data_type == "n" and "%" in _LITERALS.sub("", cell.number_format)


def _is_date_format(cell: Any) -> bool:
    return cell.is_date and "h" not in _LITERALS.sub("", cell.number_format).lower()
