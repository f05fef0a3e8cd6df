"""Delimited text files, plain or compressed, read in blocks of complete rows."""

import csv
import io
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from icuflow.errors import IcuflowError
from icuflow.readers.batch import Batch, CodeFilter, Split
from icuflow.readers.csv_ranges import find_row_start
from icuflow.readers.headers import MAX_HEADER_SEARCH_ROWS, find_header_index
from icuflow.readers.streams import TRUNCATION_REMEDY, InputFile, build_encoding_error, open_stream
from icuflow.storage.paths import StoragePath

BLOCK_BYTES = 8 * 2**20
_MAX_ROW_BYTES = 2**20
_MAX_RANGE_BLOCK_COUNT = 32
_MAX_STRIPE_COUNT = 8
"""Every stripe decompresses the whole file, which becomes the bottleneck when this many stripes share the parsing."""
_CHUNK_BYTES = 2**22
"""The size of each read, which is small enough to stay in the CPU's last-level cache while it is searched."""
_PREFETCH_COUNT = 3
_SEPARATORS = ",;\t|"
_TYPICAL_ROW_BYTES = 60


class _CsvBlock(NamedTuple):
    data: np.ndarray
    locate_row: Callable[[int], str]
    has_header: bool
    skipped_counts: Counter[str]


@dataclass(frozen=True)
class DelimitedFile:
    """The `TableFile` of a text file whose fields are separated by commas, semicolons, tabs or vertical bars."""

    file: InputFile
    encoding: str | None
    header: tuple[str, ...]
    separator: str
    preamble_lines: tuple[bytes, ...]
    """The lines before the header."""
    byte_range: range | None = None
    """The bytes that this instance reads, if not the whole file. They start and end with a row."""

    @classmethod
    def open(cls, file: InputFile, encoding: str | None = None) -> Self:
        """Detect the separator and header of `file`. Raises IcuflowError if it is empty or is not CSV in `encoding`."""
        with open_stream(file, encoding) as stream:
            raw_lines = stream.read(_MAX_ROW_BYTES).splitlines(keepends=True)[:MAX_HEADER_SEARCH_ROWS]
        try:
            lines = [line.decode("utf-8-sig") for line in raw_lines]
            if "\0" in "".join(lines[:1]):  # NUL is valid UTF-8, but in a header it indicates a wrong encoding.
                raise build_encoding_error(file, encoding)
            if not "".join(lines).strip():
                raise IcuflowError(f"{file} is empty. Export it again.")
            separator = max(_SEPARATORS, key=partial(_score_separator, lines))
            rows = _split_lines(lines, separator)
        except UnicodeDecodeError:
            raise build_encoding_error(file, encoding) from None
        except csv.Error:
            raise IcuflowError(f"The first lines of {file} are not valid CSV. Export it again.") from None
        header_index = find_header_index(rows)
        return cls(file, encoding, tuple(rows[header_index]), separator, tuple(raw_lines[:header_index]))

    @property
    def path(self) -> StoragePath:
        return self.file.path

    @property
    def location(self) -> str:
        return str(self.file)

    @property
    def row_estimate(self) -> int:
        return self.file.estimated_byte_count // _TYPICAL_ROW_BYTES

    def plan_splits(self, columns: Sequence[str], slot_count: int, code_filter: CodeFilter | None) -> list[Split]:
        """Return splits that read `columns`. `code_filter` is applied only to a large file.

        A plain file is split into byte ranges. A compressed stream is not seekable, so each split is a stripe, which
        reads the whole file and parses every nth block. A split occupies two of `slot_count`, since it reads, parses
        and cleans on separate threads.
        """
        byte_count = self.file.estimated_byte_count
        large_block_count = byte_count // (4 * BLOCK_BYTES)
        code_filter = code_filter if large_block_count else None
        split_count = max(1, min(slot_count // 2, large_block_count))
        if self._is_seekable():
            split_count = max(split_count, -(-byte_count // (_MAX_RANGE_BLOCK_COUNT * BLOCK_BYTES)))
            offsets = [byte_count * index // split_count for index in range(split_count + 1)]
            return [partial(self._read_range, columns, code_filter, *bounds) for bounds in pairwise(offsets)]
        stripe_count = min(split_count, _MAX_STRIPE_COUNT)
        read_stripe = partial(self._read_stripe, columns, code_filter)
        return [partial(read_stripe, slice(index, None, stripe_count)) for index in range(stripe_count)]

    def _is_seekable(self) -> bool:
        """Return whether rows can be found from any byte offset, which needs an encoding that extends ASCII."""
        is_ascii_compatible = '"\n'.encode(self.encoding or "utf-8") == b'"\n'
        return is_ascii_compatible and not (self.file.member or self.file.compression_suffix)

    def _read_range(
        self, columns: Sequence[str], code_filter: CodeFilter | None, start: int, stop: int
    ) -> Iterator[Batch]:
        """Read from the first row after the offset `start` up to the first row after `stop`."""
        byte_range = range(self._find_row_offset(start), self._find_row_offset(stop))
        preamble_lines = () if byte_range.start else self.preamble_lines
        section = replace(self, byte_range=byte_range, preamble_lines=preamble_lines)
        return section._read_stripe(columns, code_filter, slice(None))

    def _find_row_offset(self, offset: int) -> int:
        byte_count = self.file.estimated_byte_count
        if offset in (0, byte_count):
            return offset
        offset = max(offset, sum(map(len, self.preamble_lines)))
        window_range = range(offset, min(offset + 2 * _MAX_ROW_BYTES, byte_count))
        with open_stream(self.file, byte_range=window_range) as stream:
            index = find_row_start(stream.read(), self.separator, len(self.header), window_range.stop == byte_count)
        return window_range.stop if index is None else offset + index

    @property
    def _start_offset(self) -> int:
        return self.byte_range.start if self.byte_range else 0

    def _has_header(self, block_index: int) -> bool:
        return block_index == 0 and self._start_offset == 0

    def _read_stripe(self, columns: Sequence[str], code_filter: CodeFilter | None, stripe: slice) -> Iterator[Batch]:
        prefetch = _prefetch_items if self.file.estimated_byte_count > BLOCK_BYTES else iter
        blocks = prefetch(self._iter_filtered_blocks(code_filter, stripe) if code_filter else self._iter_blocks(stripe))
        return prefetch(
            Batch(self._parse_block(block, columns), block.locate_row, skipped=block.skipped_counts) for block in blocks
        )

    def _iter_blocks(self, stripe: slice) -> Iterator[_CsvBlock]:
        for index, data in islice(enumerate(self._read_blocks(_count_byte)), stripe.start, None, stripe.step):
            locate_row = partial(self._locate_row, index, range(len(data)))
            yield _CsvBlock(data.copy(), locate_row, self._has_header(index), Counter())

    def _iter_filtered_blocks(self, code_filter: CodeFilter, stripe: slice) -> Iterator[_CsvBlock]:
        # Numba is slow to import, and small files do not need it.
        from icuflow.readers.csv_prefilter import count_byte, filter_block

        field_count, code_index = len(self.header), self.header.index(code_filter.column)
        for index, data in islice(enumerate(self._read_blocks(count_byte)), stripe.start, None, stripe.step):
            data, line_indices, counts = filter_block(data, self.separator, field_count, code_index, code_filter.codes)
            locate_row = partial(self._locate_row, index, line_indices)
            yield _CsvBlock(data, locate_row, self._has_header(index), counts)

    def _read_blocks(self, count_byte: Callable[[np.ndarray, int], int]) -> Iterator[np.ndarray]:
        """Yield blocks that end at a line break after an even number of quotes. Each overwrites the previous one."""
        buffer = np.empty(BLOCK_BYTES + _MAX_ROW_BYTES, np.uint8)
        with open_stream(self.file, self.encoding, self.byte_range) as stream:
            stream.read(sum(map(len, self.preamble_lines)))
            while True:
                size = quote_count = 0
                while chunk_size := stream.readinto(buffer[size : min(size + _CHUNK_BYTES, BLOCK_BYTES)].data):
                    quote_count += count_byte(buffer[size : size + chunk_size], ord('"'))
                    size += chunk_size
                if not size:
                    return
                remainder = _read_row_remainder(stream, quote_count, self.file)
                buffer[size : size + len(remainder)] = np.frombuffer(remainder, np.uint8)
                yield buffer[: size + len(remainder)]

    def _parse_block(self, block: _CsvBlock, columns: Sequence[str]) -> pl.DataFrame:
        if not len(block.data):
            return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        invalid_rows: list[pa.csv.InvalidRow] = []

        def handle_invalid_row(row: pa.csv.InvalidRow) -> str:
            if not row.text.strip():
                return "skip"
            invalid_rows.append(row)
            return "error"

        # Polars parses faster, but it pads a short row with nulls, whereas Arrow reports it.
        field_names = [str(index) for index in range(len(self.header))]
        column_by_field = {field_names[self.header.index(column)]: column for column in columns}
        read_options = pa.csv.ReadOptions(use_threads=False, block_size=len(block.data) + 1, column_names=field_names)
        parse_options = pa.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False)
        parse_options.invalid_row_handler = handle_invalid_row
        column_types = dict.fromkeys(column_by_field, pa.string())
        convert_options = pa.csv.ConvertOptions(
            include_columns=list(column_types), column_types=column_types, null_values=[""], strings_can_be_null=True
        )
        stream = pa.BufferReader(pa.py_buffer(block.data))
        try:
            table = pa.csv.read_csv(stream, read_options, parse_options, convert_options)
        except pa.ArrowInvalid:
            if not invalid_rows:
                raise build_encoding_error(self.file, self.encoding) from None
            row = invalid_rows[0]
            raise IcuflowError(
                f"{block.locate_row(row.number - 1 - block.has_header)} has {row.actual_columns} fields where the "
                f"header has {row.expected_columns}. Quote any field that contains the separator. {TRUNCATION_REMEDY}"
            ) from None
        return pl.DataFrame(table.slice(int(block.has_header))).rename(column_by_field)

    def _locate_row(self, block_index: int, line_indices: range | np.ndarray, row_index: int) -> str:
        """Return the file and line of a row. Counting lines rereads the file, so it is done only for an error."""
        earlier_blocks = islice(self._read_blocks(_count_byte), block_index)
        line_offset = len(self.preamble_lines) + sum(_count_byte(block, ord("\n")) for block in earlier_blocks)
        if self._start_offset:
            with open_stream(self.file, byte_range=range(self._start_offset)) as stream:
                line_offset += sum(chunk.count(b"\n") for chunk in iter(partial(stream.read, _CHUNK_BYTES), b""))
        line_index = line_indices[min(row_index + self._has_header(block_index), len(line_indices) - 1)]
        return f"{self.file}, line {line_offset + line_index + 1}"


def _split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Return the fields of the row that starts on each of `lines`. A line that continues a quoted field has none."""
    reader = csv.reader(lines, delimiter=separator)
    rows: list[list[str]] = []
    for row in reader:
        rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
    return rows


def _score_separator(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """Return the number of `lines` that `separator` splits into as many fields as the header, and that field count."""
    rows = _split_lines(lines, separator)
    field_count = len(rows[find_header_index(rows)])
    return (sum(len(row) == field_count for row in rows) if field_count > 1 else 0), field_count


def _prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, producing them on a background thread. Several are queued, since cleaning coalesces batches."""
    with ThreadPoolExecutor(1) as pool:
        futures = deque(pool.submit(next, items, None) for _ in range(_PREFETCH_COUNT))
        while item := futures.popleft().result():
            futures.append(pool.submit(next, items, None))
            yield item


def _count_byte(block: np.ndarray, byte: int) -> int:
    return int(np.count_nonzero(block == byte))


def _read_row_remainder(stream: io.BufferedIOBase, quote_count: int, file: InputFile) -> bytes:
    """Read `stream` to the end of the current row, given the `quote_count` of the block so far."""
    remainder = bytearray()
    while len(remainder) < _MAX_ROW_BYTES:
        line = stream.readline(_MAX_ROW_BYTES)
        remainder += line
        quote_count += line.count(b'"')
        if quote_count % 2 == 0 and len(remainder) < _MAX_ROW_BYTES:
            return bytes(remainder)
        if not line:
            break
    raise IcuflowError(
        f"{file} has a double quote that is never closed, or a row longer than the limit of 1 MiB. "
        f'A quote inside a field is written twice (""), and the field is put in quotes. {TRUNCATION_REMEDY}'
    )
