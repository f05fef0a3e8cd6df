"""Writes typed numbers as text where a column mixes both, so that `decimal_mark` cannot change their values."""

from collections.abc import Sequence
from typing import Literal

import polars as pl


def format_numbers(numbers: pl.Series) -> pl.Series:
    """Return `numbers` as text. 1.125 becomes `1.1250`, because `1.125` is 1125 when the decimal mark is a comma."""
    return protect_decimal_point(numbers.cast(pl.String))


def protect_decimal_point(text: pl.Series) -> pl.Series:
    """Append a zero to each number in `text` whose decimal point could be read as a thousands separator."""
    return text.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0")


def replace_decimal_comma(text: pl.Series) -> pl.Series:
    """Rewrite each cell of `text` that is a number or a limit with a decimal comma, such as `<0,01`, with a point."""
    point_text = text.str.replace(r"^([<>=\- ]*\d+),(\d+)$", "${1}.${2}")
    return protect_decimal_point(point_text).zip_with(point_text != text, text)


def concat_cells(frames: Sequence[pl.DataFrame], how: Literal["vertical_relaxed", "diagonal_relaxed"]) -> pl.DataFrame:
    """Concatenate `frames` by `how`, applying `format_numbers` to numeric columns that are text in another frame."""
    text_columns = {name for frame in frames for name, dtype in frame.schema.items() if dtype == pl.String}
    aligned_frames = (
        frame.with_columns(
            format_numbers(column) for column in frame if column.name in text_columns and column.dtype.is_numeric()
        )
        for frame in frames
    )
    return pl.concat(aligned_frames, how=how)
