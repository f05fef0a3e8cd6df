"""The formats in which records are generated, and how each of their files is written."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip

Converter = Callable[[dict[str, pl.DataFrame], int], dict[str, pl.DataFrame]]
"""Converts a batch of `draw_tables` and the index of its first stay to frames, by the relative name of their file.

Every batch has the same files and schemas.
"""

FORMATS = {
    "mimic-iv": "icuflow.synthetic.csv_format:convert_tables",
    "omop": "icuflow.synthetic.omop_format:convert_tables",
    "clif": "icuflow.synthetic.clif_format:convert_tables",
    "fhir": "icuflow.synthetic.fhir_format:convert_tables",
}
"""The `Converter` of each format, by the name of the source that reads it."""


@dataclass(frozen=True)
class FileChunk:
    """A batch's part of one file, serialized in the thread that drew it."""

    content: bytes | pa.Table
    header: bytes
    row_count: int

    @classmethod
    def from_rows(cls, file_name: str, rows: pl.DataFrame) -> "FileChunk":
        """Serialize `rows` for `file_name`. For NDJSON, a single column `line` holds finished lines."""
        if file_name.endswith(".parquet"):
            return cls(rows.to_arrow(), b"", len(rows))
        buffer, header = io.BytesIO(), ""
        if file_name.endswith(".csv.gz"):
            rows.write_csv(buffer, include_header=False, datetime_format="%Y-%m-%d %H:%M:%S")
            header = ",".join(rows.columns) + "\n"
        elif rows.columns == ["line"]:
            rows.write_csv(buffer, include_header=False, quote_style="never")
        else:
            rows.write_ndjson(buffer)
        return cls(buffer.getvalue(), header.encode(), len(rows))


@contextmanager
def open_chunk_writer(directory: Path) -> Iterator[Callable[[str, FileChunk], None]]:
    """Yield a function that appends a chunk to the file of that relative name in `directory`."""
    files: dict[str, pq.ParquetWriter | igzip.IGzipFile] = {}

    def write_chunk(file_name: str, chunk: FileChunk) -> None:
        if file_name not in files:
            path = directory / file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(chunk.content, pa.Table):
                files[file_name] = stack.enter_context(pq.ParquetWriter(path, chunk.content.schema))
            else:
                files[file_name] = stack.enter_context(igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0))
                files[file_name].write(chunk.header)
        files[file_name].write(chunk.content)

    with ExitStack() as stack:
        yield write_chunk
