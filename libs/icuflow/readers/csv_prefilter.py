"""Drops the rows of a CSV block whose numeric code is not requested, before parsing. In MIMIC, that is 75% of them."""

from collections import Counter

import numpy as np
import pyarrow as pa

from icuflow.compiled import compile_inner_loop, compile_kernel, to_unsigned
from icuflow.readers.byte_masks import MASK_WIDTH, compute_prefix_parity, count_bits, mask_to_lowest_bit, match_byte

_MAX_CODE_DIGITS = 6
_CODE_COUNT = 10**_MAX_CODE_DIGITS
_NEWLINE, _QUOTE, _ZERO = b'\n"0'


def filter_block(
    block: np.ndarray, separator: str, field_count: int, column_index: int, codes: frozenset[str]
) -> tuple[np.ndarray, np.ndarray, Counter[str]]:
    """Drop the rows of `block` that have a numeric code other than `codes` at `column_index`.

    A row without exactly `field_count` fields between `separator`, or with any other irregularity, is kept for the
    parser to validate.

    Returns:
        The bytes of the remaining rows, the index of the line of `block` on which each of them starts, and the number
        of dropped rows by code.
    """
    is_requested = np.zeros(_CODE_COUNT, np.bool_)
    is_requested[[int(code) for code in codes if code.isdecimal() and len(code) <= _MAX_CODE_DIGITS]] = True
    output = np.frombuffer(pa.allocate_buffer(len(block)), np.uint8)  # Arrow's memory pool reuses its pages.
    size, line_indices, counts = _filter_rows(block, ord(separator), field_count, column_index, is_requested, output)
    return output[:size], line_indices, Counter({str(code): int(counts[code]) for code in np.flatnonzero(counts > 0)})


@compile_kernel
def count_byte(block: np.ndarray, byte: int) -> int:
    """Return the number of occurrences of `byte` in `block`.

    NumPy's byte loops can take five times as long after a call to ISA-L, which leaves the vector registers dirty.
    """
    count = 0
    for offset in range(0, len(block), MASK_WIDTH):
        count += count_bits(match_byte(block, offset, byte))
    return count


@compile_kernel
def _filter_rows(
    block: np.ndarray, separator: int, field_count: int, column_index: int, is_requested: np.ndarray, output: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """Copy the rows to keep to `output`. Return their size in bytes, their line indices and the drop counts by code."""
    line_indices, skipped_counts = np.empty(len(block) + 1, np.int32), np.zeros(_CODE_COUNT, np.int32)
    start = output_size = row_count = line_index = 0
    while start < len(block):
        stop, separator_count, code_start, line_count = _scan_row(block, start, separator, column_index)
        code = _parse_code(block, code_start, stop, separator) if separator_count == field_count - 1 else -1
        if code >= 0 and not is_requested[code]:
            skipped_counts[code] += 1
        else:
            for offset in range(stop - start):
                output[to_unsigned(output_size + offset)] = block[to_unsigned(start + offset)]
            output_size += stop - start
            line_indices[row_count] = line_index
            row_count += 1
        start, line_index = stop, line_index + line_count
    return output_size, line_indices[:row_count].copy(), skipped_counts


@compile_inner_loop
def _scan_row(block: np.ndarray, start: int, separator: int, column_index: int) -> tuple[int, int, int, int]:
    """Return the end offset, separator count, offset of field `column_index` and line count of the row at `start`."""
    offset, separator_count, code_start, line_count = start, 0, start, 0
    row_ends, in_quotes, previous_delimiters = 0, 0, -1
    while not row_ends and offset < len(block):
        quotes, newlines = match_byte(block, offset, _QUOTE), match_byte(block, offset, _NEWLINE)
        in_quotes >>= 63
        if quotes:
            in_quotes ^= compute_prefix_parity(quotes)
        row_ends = newlines & ~in_quotes
        in_row = mask_to_lowest_bit(row_ends)
        separators = match_byte(block, offset, separator) & ~in_quotes & in_row
        if separator_count < column_index:
            code_start = offset + _find_offset_after_bit(separators, column_index - separator_count)
        # Parsers treat a quote inside a field as a literal. An invalid separator count leaves such a row to the parser.
        literal_quotes = quotes & in_quotes & in_row & ~((separators | quotes) << 1 | (previous_delimiters < 0))
        separator_count += count_bits(separators) + _CODE_COUNT * (literal_quotes != 0)
        line_count += count_bits(newlines & in_row)
        offset, previous_delimiters = offset + MASK_WIDTH, separators | quotes
    stop = min(offset - MASK_WIDTH + count_bits(mask_to_lowest_bit(row_ends)), len(block))
    return stop, separator_count, code_start, line_count


@compile_inner_loop
def _find_offset_after_bit(mask: int, rank: int) -> int:
    """Return the offset just after the set bit of `mask` with the 1-based `rank`, or 64 if there are fewer."""
    for _ in range(min(rank - 1, MASK_WIDTH)):
        mask &= mask - 1
    return count_bits(mask_to_lowest_bit(mask))


@compile_inner_loop
def _parse_code(block: np.ndarray, start: int, stop: int, separator: int) -> int:
    """Return the field at `start` as an integer, or -1 unless it is one to six digits with no leading zero."""
    code = 0
    for offset in range(start, min(stop, start + _MAX_CODE_DIGITS + 1)):
        byte = block[to_unsigned(offset)]
        if byte == separator:
            return code if code else -1
        if not (_ZERO + (offset == start) <= byte <= _ZERO + 9):
            break
        code = 10 * code + byte - _ZERO
    return -1
