"""Detects the header row of a table, and normalizes its column names."""

import re
from collections.abc import Sequence

MAX_HEADER_SEARCH_ROWS = 30


def find_header_index(rows: Sequence[Sequence[str | None]]) -> int:
    """Return the index of the header in `rows`, which may start with a title or with export metadata.

    The header is the first row with at least two thirds of the maximum number of non-empty cells. It may have empty
    cells, such as the one above a pandas index.
    """
    cell_counts = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    return next((index for index, count in enumerate(cell_counts) if 3 * count >= 2 * max(cell_counts)), 0)


def normalize_column_name(column: str) -> str:
    """Return the canonical spelling of `column`, in which `Stay ID ` equals `stay_id`."""
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())
