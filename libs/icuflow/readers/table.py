"""A source table, and a selection of its columns under the aliases that the caller uses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.readers.batch import (
    BATCH_ROWS,
    ROW_INDEX,
    Batch,
    CodeFilter,
    Split,
    TableFile,
    coalesce_batches,
    divide_evenly,
    is_missing,
    read_whole_runs,
)
from icuflow.readers.frames import SparkInput
from icuflow.readers.headers import normalize_column_name
from icuflow.readers.number_text import replace_decimal_comma

Columns = Sequence[str] | Mapping[str, str | tuple[str, ...]]
"""Column names, or a map from alias to source column. A pair of source columns, a date and a time, is joined."""

_MAX_SMALL_FILE_ROWS = 1_000_000
_MAX_GROUP_ROWS = 5_000_000
_SPLITS_PER_SLOT = 2
_MIDNIGHT = r"[ T]00:00(?::00(?:\.0+)?)?(?:Z|[+-]\d\d:\d\d)?$"
_MAX_MISSING_WORD_BYTES = 4


@dataclass(frozen=True)
class SourceTable:
    """A table of a source, stored in files, in memory or in Spark."""

    name: str
    """The source's name for the table, which the quality summary shows."""
    location: str
    header: tuple[str, ...]
    files: tuple[TableFile, ...] = ()
    """Empty for a table that Spark reads."""
    has_decimal_comma: bool = False
    """Whether to rewrite text cells such as `7,35` as `7.35` on reading."""
    spark_input: SparkInput = field(default_factory=SparkInput)

    @property
    def row_estimate(self) -> int:
        """The estimated number of rows in the files, which is 0 for a table that Spark reads."""
        return sum(file.row_estimate for file in self.files)

    def has_column(self, column: str) -> bool:
        """Return whether the header has `column`, comparing normalized names."""
        return normalize_column_name(column) in map(normalize_column_name, self.header)

    def select_columns(self, columns: Columns, optional: Columns = ()) -> "ColumnSelection":
        """Return the selection of `columns` and `optional`. A missing `optional` column is read as nulls.

        Raises IcuflowError if a file lacks one of `columns`, or has a selected column twice.
        """
        required = _normalize_aliases(columns)
        headers = {file.location: file.header for file in self.files} or {self.location: self.header}
        selection = ColumnSelection(self, required | _normalize_aliases(optional))
        for location, header in headers.items():
            _require_columns(location, header, [name for names in required.values() for name in names])
            names = [normalize_column_name(name) for name in selection.match_header(header)]
            if duplicates := [name for name in names if names.count(name) > 1]:
                raise IcuflowError(f"{location} has more than one column '{duplicates[0]}'. Rename or remove one.")
        return selection


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read from `table`, as a map from alias to source columns."""

    table: SourceTable
    columns: Mapping[str, tuple[str, ...]]
    code_filter: CodeFilter | None = None

    def with_code_filter(self, alias: str, codes: Iterable[str]) -> "ColumnSelection":
        """Return a selection whose reader may drop the rows where column `alias` is not one of `codes`."""
        return replace(self, code_filter=CodeFilter(self.columns[alias][0], frozenset(codes)))

    def match_header(self, header: Sequence[str]) -> list[str]:
        """Return the names in `header` that match a selected column."""
        selected_names = {normalize_column_name(name) for names in self.columns.values() for name in names}
        return [name for name in header if normalize_column_name(name) in selected_names]

    def plan_splits(self, slot_count: int) -> list[Split]:
        """Return splits of normalized batches that cover the table's files, for an executor with `slot_count` slots.

        Small files share a split, since starting a task takes as long as reading about 50,000 rows.
        """
        split_groups: list[list[Split]] = []
        small_splits: list[Split] = []
        small_row_count = 0
        for file in self.table.files:
            if file.row_estimate > _MAX_SMALL_FILE_ROWS:
                split_groups += ([split] for split in self._plan_file_splits(file, slot_count))
            else:
                small_splits += self._plan_file_splits(file, slot_count)
                small_row_count += file.row_estimate
        group_count = min(len(small_splits), max(_SPLITS_PER_SLOT * slot_count, small_row_count // _MAX_GROUP_ROWS))
        split_groups += (small_splits[start::group_count] for start in range(group_count))
        return [partial(self._read_splits, splits) for splits in split_groups]

    def plan_aligned_splits(self, slot_count: int, alias: str) -> list[Split]:
        """Return splits as `plan_splits` does, such that each run of equal values in column `alias` is in one."""
        row_count = self.table.row_estimate
        group_count = max(1, min(_SPLITS_PER_SLOT * slot_count, row_count // BATCH_ROWS), row_count // _MAX_GROUP_ROWS)
        file_splits = self._plan_consecutive_splits()
        groups = divide_evenly(file_splits, min(group_count, len(file_splits)))
        splits = [partial(self._read_splits, group) for group in groups]
        return [partial(read_whole_runs, splits, index, alias) for index in range(len(splits))]

    def plan_single_split(self) -> Split:
        """Return one split that reads every row of the table's files, in order."""
        return partial(self._read_splits, self._plan_consecutive_splits())

    def _plan_consecutive_splits(self) -> list[Split]:
        return [split for file in self.table.files for split in self._plan_file_splits(file, 1)]

    def _plan_file_splits(self, file: TableFile, slot_count: int) -> list[Split]:
        columns = self.match_header(file.header)
        spellings = {normalize_column_name(column): column for column in columns}
        if code_filter := self.code_filter:
            code_filter = replace(code_filter, column=spellings[normalize_column_name(code_filter.column)])
        return file.plan_splits(columns, slot_count, code_filter)

    def iter_batches(self) -> Iterator[Batch]:
        """Yield every row of the table's files, in order, in normalized batches."""
        return self.plan_single_split()()

    def _read_splits(self, splits: Sequence[Split]) -> Iterator[Batch]:
        return coalesce_batches(self.normalize_batch(batch) for read_split in splits for batch in read_split())

    def normalize_batch(self, batch: Batch) -> Batch:
        """Return `batch` with its columns renamed to their aliases, `ROW_INDEX` added and all-null rows dropped."""
        rows = batch.rows.rename(normalize_column_name)
        if self.table.has_decimal_comma:
            rows = rows.with_columns(replace_decimal_comma(column) for column in rows if column.dtype == pl.String)
        columns = [_build_column(rows, names).alias(alias) for alias, names in self.columns.items()]
        rows = rows.select(*columns, pl.int_range(pl.len(), dtype=pl.UInt32).alias(ROW_INDEX))
        if all(rows[alias].has_nulls() for alias in self.columns):
            rows = rows.filter(pl.any_horizontal(pl.exclude(ROW_INDEX).is_not_null()))
        return replace(batch, rows=rows, get_source_column=self._get_source_column)

    def _get_source_column(self, alias: str) -> str:
        return " + ".join(self.columns.get(alias, [alias]))


def _normalize_aliases(columns: Columns) -> dict[str, tuple[str, ...]]:
    if not isinstance(columns, Mapping):
        return {name: (name,) for name in columns}
    return {alias: (names,) if isinstance(names, str) else names for alias, names in columns.items()}


def _build_column(rows: pl.DataFrame, names: tuple[str, ...]) -> pl.Expr:
    columns = [rows[name] for name in map(normalize_column_name, names) if name in rows]
    if not columns:
        return pl.lit(None, pl.String)
    if len(columns) > 1:
        return _join_date_and_time(*columns)
    return pl.lit(columns[0].cast(pl.String) if columns[0].dtype in (pl.Null, pl.Categorical, pl.Enum) else columns[0])


def _join_date_and_time(dates: pl.Series, times: pl.Series) -> pl.Expr:
    """Join `dates` and `times` as text. Where the time is missing, the result is the date alone, not its midnight."""
    if times.dtype == pl.Duration:
        times = pl.select(pl.datetime(1970, 1, 1) + times).to_series().dt.time()
    columns = []
    for text in (dates.cast(pl.String).str.replace(_MIDNIGHT, ""), times.cast(pl.String)):
        short_cells = text.filter(text.str.len_bytes() <= _MAX_MISSING_WORD_BYTES).unique()
        columns.append(pl.lit(text.replace(list(filter(is_missing, short_cells)), None)))
    return pl.concat_str(columns, separator=" ", ignore_nulls=True).replace("", None)


def _require_columns(location: str, header: Sequence[str], required: Sequence[str]) -> None:
    header_names = [normalize_column_name(name) for name in header]
    missing_names = [name for name in dict.fromkeys(required) if normalize_column_name(name) not in header_names]
    if not missing_names:
        return
    # Only a close match is quoted, because the first line of a file without a header is a patient's row.
    unused_names = [name for name in header_names if name not in map(normalize_column_name, required)]
    if matches := get_close_matches(normalize_column_name(missing_names[0]), unused_names, n=1, cutoff=0.65):
        remedy = f"Is '{matches[0]}' meant? Rename it, or name it in a mapping file."
    elif len(missing_names) > 2 or len(missing_names) == len(set(required)):
        remedy = "It needs a row of column names near the top. If the names differ, give them in a mapping file."
    else:
        remedy = "Add it to the export, or name the column that holds it in a mapping file."
    raise IcuflowError(f"{location} has no column {', '.join(map(repr, missing_names))}. {remedy}")
