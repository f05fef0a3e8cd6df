"""Finds where a row starts in the middle of a delimited file, although a quoted field can contain line breaks."""

import numpy as np

_QUOTE, _NEWLINE, _RETURN = b'"\n\r'


def find_row_start(window: bytes, separator: str, field_count: int, is_file_end: bool) -> int | None:
    """Return the index in `window` that follows its first line break outside quotes, or None if it has none.

    Whether `window` starts inside quotes is inferred from which reading has fewer misplaced quotes, and then more rows
    of `field_count` fields. A wrong inference cannot go unnoticed: it leaves the bytes before the result with an odd
    number of quotes, which their reader rejects.

    Args:
        window: Bytes from any offset of the file. They must exceed the longest row, unless `is_file_end`.
        separator: The field separator.
        field_count: The number of fields in the header.
        is_file_end: Whether `window` ends with the file, and therefore outside quotes.
    """
    data = np.frombuffer(window, np.uint8)
    is_after_odd_quote = np.logical_xor.accumulate(data == _QUOTE)
    if is_file_end and len(data):
        is_quoted = is_after_odd_quote ^ is_after_odd_quote[-1]
    else:
        readings = (is_after_odd_quote, ~is_after_odd_quote)
        is_quoted = max(readings, key=lambda is_quoted: _score_reading(data, is_quoted, ord(separator), field_count))
    row_ends = np.flatnonzero((data == _NEWLINE) & ~is_quoted)
    return int(row_ends[0]) + 1 if len(row_ends) else None


def _score_reading(data: np.ndarray, is_quoted: np.ndarray, separator: int, field_count: int) -> tuple[bool, int, int]:
    """Rank the reading in which `is_quoted` marks the opening quotes and the text after them."""
    quotes = np.flatnonzero(data[1:-1] == _QUOTE) + 1
    outer_neighbors = data[np.where(is_quoted[quotes], quotes - 1, quotes + 1)]
    misplaced_count = np.count_nonzero(~np.isin(outer_neighbors, [separator, _QUOTE, _NEWLINE, _RETURN]))
    row_ends = np.flatnonzero((data == _NEWLINE) & ~is_quoted)
    separator_counts = np.diff(np.flatnonzero((data == separator) & ~is_quoted).searchsorted(row_ends))
    return len(row_ends) > 0, -int(misplaced_count), int(np.count_nonzero(separator_counts == field_count - 1))
