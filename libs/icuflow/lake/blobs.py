"""The Spark store's encoding of rows: compressed Arrow IPC streams of a few MB, which the JVM does not parse."""

import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
from isal.isal_zlib import crc32

from icuflow.settings import Settings

BLOB_SCHEMA = pa.schema(
    {"write_id": pa.int64(), "part": pa.int32(), "position": pa.int32(), "checksum": pa.int64(), "blob": pa.binary()}
)
"""The rows of a blob table. `position` orders the blobs that one task wrote, and `checksum` is the CRC-32 of `blob`."""

MAX_BLOB_BYTES = 16 << 20
"""The target size of a blob before compression."""

_CHUNK_BYTES = 1 << 20
_CHUNK_SCHEMA = pa.schema({"key": pa.string(), "size": pa.int64(), "offset": pa.int64(), "chunk": pa.binary()})


class PartitionBlobs(NamedTuple):
    """The blobs that hold one partition."""

    write_id: int
    blob_count: int
    byte_count: int


class BlobIndex(Settings):
    """Identifies the content of one table among the rows of a blob table, whatever files those rows are in."""

    blob_table: str
    encoded_schema: str
    """The output of `encode_schema`. For a partitioned table, it includes the partition column, which no blob has."""
    is_partitioned: bool
    partitions: dict[int, PartitionBlobs]
    """The partitions that have rows. A table that is not partitioned has only partition 0."""

    def get_schema(self, columns: Sequence[str] | None = None) -> pa.Schema:
        """Return the schema of `columns`, by default all. Raises KeyError for an unknown column."""
        schema = pa.ipc.read_schema(pa.py_buffer(zlib.decompress(b64decode(self.encoded_schema))))
        return pa.schema([schema.field(name) for name in columns]) if columns else schema

    def select_partitions(self, indices: Collection[int] | None) -> "BlobIndex":
        """Return the index of only the partitions `indices`. None selects all."""
        if indices is None or not self.is_partitioned:
            return self
        partitions = {index: blobs for index, blobs in self.partitions.items() if index in indices}
        return self.model_copy(update={"partitions": partitions})

    @property
    def blob_count(self) -> int:
        """The number of blobs in all partitions."""
        return sum(blobs.blob_count for blobs in self.partitions.values())

    @property
    def byte_count(self) -> int:
        """The compressed size of all partitions."""
        return sum(blobs.byte_count for blobs in self.partitions.values())


def encode_schema(schema: pa.Schema) -> str:
    """Return `schema` as text for `BlobIndex`."""
    return b64encode(zlib.compress(schema.serialize())).decode()


def encode_rows(rows: pa.Table, write_id: int, partition_index: int, position: int = 0) -> Iterator[pa.RecordBatch]:
    """Yield `rows` as rows of a blob table, each in its own batch, numbered from `position`."""
    slice_length = max(1, rows.num_rows * MAX_BLOB_BYTES // max(1, rows.nbytes))
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    for index, start in enumerate(range(0, rows.num_rows, slice_length), position):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
            writer.write_table(rows.slice(start, slice_length))
        content = sink.getvalue()
        offsets = pa.array([0, content.size], pa.int32()).buffers()[1]
        blob = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, content])  # without a copy
        yield pa.record_batch([[write_id], [partition_index], [index], [crc32(content)], blob], BLOB_SCHEMA)


def decode_rows(blob: pa.Buffer, checksum: int, columns: Sequence[str]) -> pa.Table | None:
    """Return `columns` of `blob` without decompressing the others, or None if it does not match `checksum`."""
    if crc32(blob) != checksum:
        return None
    schema = pa.ipc.open_stream(blob).schema
    # An empty list of fields would select all.
    fields = sorted({schema.get_field_index(name) for name in columns}) or [0]
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    return pa.ipc.open_stream(blob, options=options).read_all().select(list(columns))


def split_values(values: Mapping[str, bytes]) -> pa.Table:
    """Return `values` as rows of bounded size, so that a value of any size can be stored in blobs."""
    rows = [
        {"key": key, "size": len(value), "offset": offset, "chunk": value[offset : offset + _CHUNK_BYTES]}
        for key, value in values.items()
        for offset in range(0, len(value) or 1, _CHUNK_BYTES)
    ]
    return pa.Table.from_pylist(rows, _CHUNK_SCHEMA)


def join_values(blob_rows: Iterable[pa.RecordBatch]) -> dict[str, bytes]:
    """Return the values that `split_values` and `encode_rows` stored, by key, each from its latest complete write."""
    chunks: dict[tuple[str, int, int], dict[int, bytes]] = defaultdict(dict)
    for batch in blob_rows:
        for write_id, checksum, blob in zip(batch["write_id"], batch["checksum"], batch["blob"], strict=True):
            rows = decode_rows(blob.as_buffer(), checksum.as_py(), _CHUNK_SCHEMA.names)
            for row in rows.to_pylist() if rows else ():
                chunks[row["key"], write_id.as_py(), row["size"]][row["offset"]] = row["chunk"]
    return {
        key: b"".join(chunk for _, chunk in sorted(chunk_by_offset.items()))
        for (key, _, size), chunk_by_offset in sorted(chunks.items())
        if sum(map(len, chunk_by_offset.values())) == size
    }
