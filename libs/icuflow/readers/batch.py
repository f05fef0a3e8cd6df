"""The interface of every file format: a header, and batches of rows that can report each row's source location."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from typing import Protocol

import numpy as np
import polars as pl

from icuflow.errors import IcuflowError
from icuflow.storage.paths import StoragePath

ROW_INDEX = "_row"
"""The column that holds each row's index in its batch. An error can name the line only if this column is kept."""

BATCH_ROWS = 250_000

_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
MISSING_SPELLINGS = ["", "na", "n/a", "nan", "nat", "null", "none", "\\n", *_SPREADSHEET_ERRORS]


class CellError(IcuflowError):
    """An invalid cell at index `row` of a batch. `Batch.locate_errors` adds the file, line and source column name."""

    def __init__(self, problem: str, column: str, row: int | None) -> None:
        super().__init__(f"Column '{column}': {problem}")
        self.problem, self.column, self.row = problem, column, row


def reject_cells(rows: pl.DataFrame, is_invalid: pl.Series, column: str, problem: str) -> None:
    """Raise CellError with the message `problem` for `column` in the first of `rows` where `is_invalid` is true."""
    if is_invalid.any():
        raise CellError(problem, column, rows[ROW_INDEX].filter(is_invalid).sort()[0] if ROW_INDEX in rows else None)


@dataclass(frozen=True)
class Batch:
    """Rows of a source table, with the information that error messages and row counts need."""

    rows: pl.DataFrame
    locate_row: Callable[[int], str]
    """Returns the file and line of the row at an index."""
    get_source_column: Callable[[str], str] = str
    """Returns the source's name for a column of `rows`."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of rows that a `CodeFilter` dropped, by code."""

    @contextmanager
    def locate_errors(self) -> Iterator[pl.DataFrame]:
        """Yield the rows, and convert a CellError in the block to an IcuflowError that names file, line and column."""
        try:
            yield self.rows
        except CellError as error:
            if error.row is None:
                raise
            column = self.get_source_column(error.column)
            raise IcuflowError(f"{self.locate_row(error.row)}, column '{column}': {error.problem}") from None


def format_row_location(location: StoragePath | str, first_row_number: int, row_index: int) -> str:
    """Return the source location of `row_index` in a batch that starts at `first_row_number` of `location`."""
    return f"{location}, row {first_row_number + row_index}"


def coalesce_batches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Concatenate small consecutive `batches`, which must have `ROW_INDEX`, to amortize the fixed cost of cleaning."""
    pending: list[Batch] = []
    row_count = 0
    for batch in batches:
        if pending and batch.rows.schema != pending[0].rows.schema:
            yield _concat_batches(pending)
            pending, row_count = [], 0
        pending.append(batch)
        row_count += len(batch.rows)
        if row_count >= BATCH_ROWS // 2:  # the last one overshoots, and cleaning needs over 1 kB for each row
            yield _concat_batches(pending)
            pending, row_count = [], 0
    if pending:
        yield _concat_batches(pending)


def align_batches_by_key(batches: Iterable[Batch], column: str) -> Iterator[Batch]:
    """Yield the rows of `batches`, moving the boundaries so that no run of equal values in `column` is split."""
    remainder = None
    for batch in batches:
        if remainder and remainder.rows.schema != batch.rows.schema:
            yield remainder
        elif remainder:
            batch = _concat_batches([remainder, batch])
        has_last_key = batch.rows[column].eq_missing(batch.rows[column].last())
        yield replace(batch, rows=batch.rows.filter(~has_last_key))
        remainder = replace(batch, rows=batch.rows.filter(has_last_key), skipped=Counter())
    if remainder:
        yield remainder


def read_whole_runs(splits: Sequence["Split"], index: int, column: str) -> Iterator[Batch]:
    """Read `splits[index]` with its bounds moved so that no run of equal values in `column` is in two splits.

    `splits` are consecutive. The run with which a split starts belongs to the split before it.
    """
    later_batches = (batch for read_split in splits[index + 1 :] for batch in read_split())
    batches = chain(splits[index](), _select_first_run(later_batches, column, is_kept=True))
    return _select_first_run(batches, column, is_kept=False) if index else batches


def _select_first_run(batches: Iterator[Batch], column: str, is_kept: bool) -> Iterator[Batch]:
    """Yield the rows up to the first change in `column` if `is_kept`, and otherwise all the other rows."""
    first_key = None
    for batch in batches:
        if batch.rows.is_empty():
            continue
        keys = batch.rows[column].cast(pl.String)
        first_key = keys.head(1) if first_key is None else first_key
        changes = keys.ne_missing(first_key).arg_true()
        run_length = changes[0] if len(changes) else len(keys)
        yield replace(batch, rows=batch.rows[:run_length] if is_kept else batch.rows[run_length:])
        if len(changes):
            yield from () if is_kept else batches
            return


def divide_evenly[Item](items: Sequence[Item], group_count: int) -> list[Sequence[Item]]:
    """Return `items` as `group_count` consecutive groups of nearly equal length."""
    bounds = [len(items) * index // max(group_count, 1) for index in range(group_count + 1)]
    return [items[start:stop] for start, stop in pairwise(bounds)]


def _concat_batches(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    offsets = [0, *accumulate(batch.rows[ROW_INDEX][-1] + 1 if len(batch.rows) else 0 for batch in batches[:-1])]
    locators = [batch.locate_row for batch in batches]

    def locate_row(row_index: int) -> str:
        batch_index = bisect_right(offsets, row_index) - 1
        return locators[batch_index](row_index - offsets[batch_index])

    row_offsets = np.repeat(offsets, [len(batch.rows) for batch in batches]).astype(np.uint32)
    rows = pl.concat([batch.rows for batch in batches], rechunk=True).with_columns(pl.col(ROW_INDEX) + row_offsets)
    skipped_counts = sum((batch.skipped for batch in batches), Counter[str]())
    return Batch(rows, locate_row, batches[0].get_source_column, skipped_counts)


@dataclass(frozen=True)
class CodeFilter:
    """A hint that only rows with one of `codes` in `column` are needed. A format may drop the others to save time."""

    column: str
    codes: frozenset[str]


Split = Callable[[], Iterator[Batch]]
"""A picklable function that reads one task's portion of a table."""


class TableFile(Protocol):
    """A file in a supported format, or a directory that is read as one file."""

    @property
    def path(self) -> StoragePath | None:
        """None for a table in memory."""

    @property
    def location(self) -> str:
        """The path, followed by the archive member or sheet if there is one."""

    @property
    def header(self) -> Sequence[str]:
        """The column names as they are spelled in the file."""

    @property
    def row_estimate(self) -> int: ...

    def plan_splits(self, columns: Sequence[str], slot_count: int, code_filter: CodeFilter | None) -> list[Split]:
        """Return splits for `slot_count` slots that read `columns` of each row once, subject to `code_filter`.

        For one slot, they are consecutive.
        """


def is_missing(text: str) -> bool:
    """Return whether `text` is one of `MISSING_SPELLINGS`, ignoring case and surrounding whitespace."""
    return text.strip().lower() in MISSING_SPELLINGS
