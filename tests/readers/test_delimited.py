import csv
import gzip
import io
import pickle

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.errors import IcuflowError
from icuflow.readers import delimited
from icuflow.readers.batch import reject_cells
from icuflow.readers.table_reader import TableReader


def read_rows(directory, content, name="t.csv", **options):
    (directory / name).write_bytes(content)
    return TableReader(str(directory)).read_table("t", ["a", "b"], **options).rows()


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,x\n2,y\n",
        b"b,other,a\nx,,1\ny,,2",
        b"\xef\xbb\xbf A ,B\r\n1,x\r\n\r\n2,y\r\n",
        b'\xef\xbb\xbfThe 5" report\n\na,b\n1,x\n2,y\n',
        b"sep=;\r\nExported:;today, noon;;\r\n;;;\r\n;a;b;c\r\n0;1;x;1,5\r\n1;2;y;2,5\r\n",
        b"a,b\r1,x\r2,y\r",
        b"a;b;\n1;x;\n2;y;\n;;\n",
        b"a\tb\n1\tx\n   \n2\ty\n",
        b'"a", b\n"1", x \n2, y\n',
    ],
)
def test_csv_dialects_yield_the_same_rows(tmp_path, content):
    assert read_rows(tmp_path, content) == [("1", "x"), ("2", "y")]


def test_continuation_line_of_a_quoted_field_is_not_taken_for_the_header(tmp_path):
    content = b'"Monthly\nreport"\na,b\n1,"alert,\ncalm, warm, dry, pink"\n'
    assert read_rows(tmp_path, content) == [("1", "alert,\ncalm, warm, dry, pink")]


@given(st.lists(st.tuples(st.text('x,"\n\\é', min_size=1, max_size=5), st.text('y,"\n', max_size=5)), max_size=40))
def test_stripes_cover_every_row_once_for_any_block_boundary(tmp_path_factory, rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("a", "b"), *rows])
    directory = tmp_path_factory.mktemp("stripes")
    (directory / "t.csv.gz").write_bytes(gzip.compress(text.getvalue().encode()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 16)
        selection = TableReader(str(directory)).get_table("t").select_columns(["a", "b"])
        splits = pickle.loads(pickle.dumps(selection.plan_splits(slot_count=6)))
        actual_rows = [
            row for read_split in splits for batch in read_split() for row in batch.rows.select("a", "b").rows()
        ]
    assert len(splits) == 3 or len(rows) < 10
    assert sorted((a, b or "") for a, b in actual_rows) == sorted(rows)


@given(
    st.lists(st.tuples(st.text('x,"\n\\é', min_size=1, max_size=5), st.text('y,"\n', max_size=5)), max_size=60),
    st.sampled_from(["utf-8", "windows-1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([64, 2**20]),
)
def test_byte_ranges_cover_every_row_once_in_order(tmp_path_factory, rows, encoding, quoting, max_row_bytes):
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([("Title é",), ("a", "b"), *rows])
    directory = tmp_path_factory.mktemp("ranges")
    (directory / "t.csv").write_bytes(text.getvalue().encode(encoding))
    table = TableReader(str(directory), encoding=encoding).get_table("t")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 1)
        patch.setattr(delimited, "_MAX_ROW_BYTES", max_row_bytes)
        splits = pickle.loads(pickle.dumps(table.files[0].plan_splits(["a", "b"], 1, None)))
        patch.setattr(delimited, "BLOCK_BYTES", 64)
        actual_rows = [row for read_split in splits for batch in read_split() for row in batch.rows.rows()]
    assert len(splits) >= len(rows) // 8
    assert [(a, b or "") for a, b in actual_rows] == rows


@pytest.mark.parametrize("block_bytes", [2, 20, 2**20])
@pytest.mark.parametrize(
    ("invalid_row", "message"),
    [(b"3\n", "line 32 has 1 fields where the header has 2"), (b"3,z\n", "line 32, column 'b'")],
)
def test_error_names_the_line_in_any_block(tmp_path, monkeypatch, block_bytes, invalid_row, message):
    def validate_rows(rows):
        reject_cells(rows, rows["b"] == "z", "b", "no.")
        return rows

    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    with pytest.raises(IcuflowError, match=message):
        read_rows(tmp_path, b"Title\n\na,b\n" + b"1,x\n\n" * 14 + invalid_row + b"4,y\n", transform=validate_rows)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", gzip.compress(b"a,b\n" + b"1,secret\n" * 1000)[:-12], "ends early"),
        ("t.csv.gz", b"a,b\n1,secret\n", "not a valid gzip"),
        ("t.csv", b"a,b,c\n1,x,y\n2,secret", "has 2 fields where the header has 3"),
        ("t.csv", b"a,b\n1,secret,3\n", "has 3 fields"),
        ("t.csv", b'a,b\n1,"secret\n2,y\n', "never closed"),
        ("t.csv", b"a,b\n1,secret\xe9\n", "not UTF-8"),
        ("t.csv", "a,b\n1,secret\n".encode("utf-16"), "not UTF-8"),
        ("t.csv", b"", "is empty"),
        ("t.csv", b"1,secret\n", "needs a row of column names"),
        ("t.csv", b"a,c\n1,secret\n", "has no column 'b'"),
        ("t.csv", b"a,b,B\n1,secret,y\n", "more than one column 'b'"),
        ("t.parquet", b"PAR1secret", "not readable Parquet"),
        ("t.xlsx", b"secret", "not an Excel workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_rejected_by_name_without_quoting_its_content(tmp_path, name, content, message):
    with pytest.raises(IcuflowError, match=message) as error:
        read_rows(tmp_path, content, name)
    assert name in str(error.value)
    assert "secret" not in str(error.value)


def test_file_with_only_a_header_is_an_empty_table(tmp_path):
    (tmp_path / "t.csv").write_text("a,b")
    assert TableReader(str(tmp_path)).read_table("t", ["a"], ["c"]).equals(pl.DataFrame(schema={"a": str, "c": str}))
