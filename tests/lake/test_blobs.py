import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.lake import blobs
from icuflow.lake.blobs import decode_rows, encode_rows, join_values, split_values

SCHEMA = pa.schema({"stay_id": pa.string(), "values": pa.list_(pa.int64()), "mean": pa.float32()})
ROWS = st.lists(st.tuples(st.text(max_size=5), st.lists(st.integers(0, 9)), st.none() | st.just(1.5)), min_size=1)


def decode_batch(batch, columns):
    return decode_rows(batch["blob"][0].as_buffer(), batch["checksum"][0].as_py(), columns)


@given(ROWS, st.permutations(SCHEMA.names), st.integers(1, 3), st.integers(1, 200))
def test_any_columns_survive_any_blob_size(rows, names, column_count, max_bytes):
    table, columns = pa.table(list(zip(*rows, strict=True)), schema=SCHEMA), names[:column_count]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blobs, "MAX_BLOB_BYTES", max_bytes)
        batches = list(encode_rows(table, write_id=7, partition_index=3))
    assert [batch["position"][0].as_py() for batch in batches] == list(range(len(batches)))
    assert pa.concat_tables(decode_batch(batch, columns) for batch in batches).equals(table.select(columns))


def test_altered_blob_is_not_decoded():
    (batch,) = encode_rows(pa.table({"stay_id": ["a"]}), 7, 3)
    assert decode_rows(pa.py_buffer(batch["blob"][0].as_py()[:-1] + b"x"), batch["checksum"][0].as_py(), []) is None


def test_values_come_from_their_latest_complete_write(monkeypatch):
    monkeypatch.setattr(blobs, "_CHUNK_BYTES", 4)
    monkeypatch.setattr(blobs, "MAX_BLOB_BYTES", 1)
    writes = [{"a": b"first value", "empty": b""}, {"a": b"second value"}, {"a": b"interrupted value"}]
    batches = [batch for index, values in enumerate(writes) for batch in encode_rows(split_values(values), index, 0)]
    assert join_values(reversed(batches[:-1])) == {"a": b"second value", "empty": b""}
