"""NDJSON: one JSON object on each line. A plain file is divided into byte ranges, and each is read in blocks."""

import codecs
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.json as pj

from icuflow.errors import IcuflowError
from icuflow.readers.batch import ROW_INDEX, Batch, CellError, CodeFilter, Split, coalesce_batches
from icuflow.readers.streams import TRUNCATION_REMEDY, InputFile, build_encoding_error, open_stream
from icuflow.storage.paths import StoragePath

LINE = "resource"
"""The column that holds each line's text."""
MAX_LINE_BYTES = 2**26
RANGE_BYTES = 2**26
BLOCK_BYTES = 2**24

_MAX_DECODED_LINES = 50_000
_NEWLINE, _OPENING_BRACE = b"\n{"


@dataclass(frozen=True)
class LineRange:
    """The lines of `file` that start in `byte_range`, or all of its lines if that is None."""

    file: InputFile
    encoding: str | None = None
    byte_range: range | None = None

    @classmethod
    def split_file(cls, file: InputFile, encoding: str | None = None) -> list[Self]:
        """Return consecutive ranges that cover `file`. A compressed or transcoded file is one range."""
        is_utf8 = not encoding or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        if file.member or file.compression_suffix or not is_utf8:
            return [cls(file, None if is_utf8 else encoding)]
        size = file.estimated_byte_count
        return [cls(file, None, range(start, min(start + RANGE_BYTES, size))) for start in range(0, size, RANGE_BYTES)]

    @property
    def byte_count(self) -> int:
        """The size after decompression, which is an estimate for a compressed file."""
        return self.file.estimated_byte_count if self.byte_range is None else len(self.byte_range)

    def iter_batches(self) -> Iterator[Batch]:
        """Yield the lines that are not blank, in the columns `LINE` and `ROW_INDEX`.

        Raises IcuflowError, naming the file, if it is truncated, is not UTF-8, or has a line above `MAX_LINE_BYTES`.
        """
        line_count = 0
        for block in self._iter_blocks():
            data = np.frombuffer(block, np.uint8)
            offsets = np.concatenate([[0], np.flatnonzero(data[:-1] == _NEWLINE) + 1, [len(data)]])
            lines = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
            try:
                lines.validate(full=True)
            except pa.ArrowInvalid:
                raise build_encoding_error(self.file, self.encoding) from None
            rows = pl.DataFrame({LINE: lines}).with_row_index(ROW_INDEX)
            if (data[offsets[:-1]] != _OPENING_BRACE).any():
                text = pl.col(LINE).str.strip_chars_start(" \t\r\n\N{ZERO WIDTH NO-BREAK SPACE}")
                rows = rows.with_columns(text).filter(pl.col(LINE) != "")
            yield Batch(rows, partial(self._locate_line, line_count))
            line_count += len(lines)

    def _iter_blocks(self) -> Iterator[bytes]:
        """Yield blocks of whole lines."""
        start, stop = (self.byte_range.start, self.byte_range.stop) if self.byte_range else (0, 2**63)
        position = max(start - 1, 0)
        with open_stream(self.file, self.encoding, range(position, 2**62) if start else None) as stream:
            if start:
                position += len(self._read_line(stream))
            while position < stop and (block := stream.read(min(BLOCK_BYTES, stop - position))):
                if block[-1] != _NEWLINE:
                    block += self._read_line(stream)
                position += len(block)
                yield block

    def _read_line(self, stream: io.BufferedIOBase) -> bytes:
        line = stream.readline(MAX_LINE_BYTES + 1)
        if len(line) > MAX_LINE_BYTES:
            raise IcuflowError(
                f"{self.file} has a line of more than {MAX_LINE_BYTES >> 20} MiB. Write one resource on each line."
            )
        return line

    def _locate_line(self, first_line_index: int, row_index: int) -> str:
        """Return the file and line number. The lines before the range are counted only now, for an error."""
        line_number = first_line_index + row_index + 1
        if self.byte_range and self.byte_range.start:
            blocks = LineRange(self.file, None, range(self.byte_range.start))._iter_blocks()
            line_number += sum(block.count(b"\n") for block in blocks)
        return f"{self.file}, line {line_number}"


@dataclass(frozen=True)
class LineGroup:
    """One large range, or consecutive small ones that are decoded together to amortize the fixed cost of a batch."""

    ranges: Sequence[LineRange]
    byte_count: int

    @classmethod
    def group_ranges(cls, ranges: Iterable[LineRange]) -> list[Self]:
        """Return groups that cover `ranges` in order. A group of several has at most a quarter of `RANGE_BYTES`."""
        groups: list[list[LineRange]] = []
        byte_counts: list[int] = []
        for lines in ranges:
            byte_count = lines.byte_count
            if not groups or byte_counts[-1] + byte_count > RANGE_BYTES // 4:
                groups.append([])
                byte_counts.append(0)
            groups[-1].append(lines)
            byte_counts[-1] += byte_count
        return list(map(cls, groups, byte_counts))

    def iter_batches(self) -> Iterator[Batch]:
        """Yield the lines of all ranges, as `LineRange.iter_batches` does."""
        batches = (batch for lines in self.ranges for batch in lines.iter_batches())
        return coalesce_batches(batches) if len(self.ranges) > 1 else batches


@dataclass(frozen=True)
class NdjsonTable:
    """The `TableFile` of a `LineGroup`. Each block is converted at once, so that only its flat rows are held."""

    lines: LineGroup
    convert: Callable[[pl.DataFrame], pl.DataFrame]
    """Converts lines to any number of rows with the columns `header`, and with the `ROW_INDEX` of their line."""
    header: tuple[str, ...]
    row_estimate: int

    @property
    def path(self) -> StoragePath:
        return self.lines.ranges[0].file.path

    @property
    def location(self) -> str:
        return str(self.lines.ranges[0].file)

    def plan_splits(self, columns: Sequence[str], slot_count: int, code_filter: CodeFilter | None) -> list[Split]:
        """Return one split, with every column. The other parameters are ignored."""
        return [self._iter_batches]

    def _iter_batches(self) -> Iterator[Batch]:
        for batch in self.lines.iter_batches():
            with batch.locate_errors() as lines:
                rows = self.convert(lines)
            yield Batch(rows.drop(ROW_INDEX), partial(_locate_converted_row, batch.locate_row, rows[ROW_INDEX]))


def decode_lines(rows: pl.DataFrame, schema: dict[str, pl.DataType]) -> pl.DataFrame:
    """Return the fields `schema` of each `LINE` of `rows`, with its `ROW_INDEX`. An absent field is null.

    Raises:
        CellError: If a line is not one JSON object, or one of the fields has another type.
    """
    if (fields := _try_decoding(rows[LINE], schema)) is not None:
        return fields.with_columns(rows[ROW_INDEX])
    while len(rows) > 1:
        first_half = rows[: len(rows) // 2]
        rows = first_half if _try_decoding(first_half[LINE], schema) is None else rows[len(first_half) :]
    raise CellError(_describe_invalid_line(rows[LINE], schema), LINE, rows[ROW_INDEX].item())


def _try_decoding(lines: pl.Series, schema: dict[str, pl.DataType]) -> pl.DataFrame | None:
    """Decode `lines` with Arrow, whose parser is several times as fast as that of Polars for nested fields."""
    if not lines.str.starts_with("{").all():  # Arrow crashes on a block that starts with `null`.
        return None
    arrow_schema = pa.schema(_convert_to_arrow_type(pl.Struct(schema)))
    parse_options = pj.ParseOptions(explicit_schema=arrow_schema, unexpected_field_behavior="ignore")
    tables = [arrow_schema.empty_table()]
    for start in range(0, len(lines), _MAX_DECODED_LINES):
        array = lines.slice(start, _MAX_DECODED_LINES).rechunk().to_arrow().cast(pa.large_string())
        block = array.buffers()[2][: np.frombuffer(array.buffers()[1], np.int64)[len(array)]]
        try:
            tables.append(pj.read_json(pa.BufferReader(block), pj.ReadOptions(False, block.size + 1), parse_options))
        except pa.ArrowInvalid:
            return None
        if len(tables[-1]) != len(array):
            return None
    return pl.DataFrame(pa.concat_tables(tables[1:] or tables)).rechunk()


def _convert_to_arrow_type(dtype: Any) -> pa.DataType:
    """Return `dtype` with 32-bit list offsets, since Arrow's parser supports no others."""
    if isinstance(dtype, pl.Struct):
        return pa.struct([(field.name, _convert_to_arrow_type(field.dtype)) for field in dtype.fields])
    if isinstance(dtype, pl.List):
        return pa.list_(_convert_to_arrow_type(dtype.inner))
    return pl.Series(dtype=dtype).to_arrow().type


def _describe_invalid_line(line: pl.Series, schema: dict[str, pl.DataType]) -> str:
    """Return why `line` cannot be decoded. The library's own message would quote the patient's data."""
    try:
        is_object = isinstance(json.loads(line.item()), dict)
    except (ValueError, RecursionError):
        is_object = False
    names = [name for name, dtype in schema.items() if _try_decoding(line, {name: dtype}) is None]
    if not is_object or len(names) in (0, len(schema)):
        return f"this is not one complete JSON object. Write one resource on each line. {TRUNCATION_REMEDY}"
    return f"the field '{names[0]}', or a field inside it, has the wrong JSON type."


def _locate_converted_row(locate_line: Callable[[int], str], line_indices: pl.Series, row_index: int) -> str:
    return locate_line(line_indices[row_index])
