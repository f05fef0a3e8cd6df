"""Print results to standard output. No text is parsed as markup, so a site's name is printed verbatim."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_REDIRECTED_WIDTH = 240


def print_line(text: str = "") -> None:
    """Print `text` without wrapping it."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `title` and the column names in `header`."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    print_line(f"\n{title}")
    Console(width=None if Console().is_terminal else _REDIRECTED_WIDTH).print(table)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if type(value) is int else str(value)
