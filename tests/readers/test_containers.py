import bz2
import gzip
import io
import lzma
import pickle
import zipfile

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from icuflow.errors import IcuflowError
from icuflow.readers.table_reader import TableReader


def format_csv(value):
    return f"a,b\n{value},secret\n".encode()


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    ".zip": lambda content: build_zip({"t": content}),
}


def read_values(directory, files, name="t", **reader_options):
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content)
    selection = TableReader(str(directory), **reader_options).get_table(name).select_columns(["a", "b"])
    splits = pickle.loads(pickle.dumps(selection.plan_splits(slot_count=2)))
    return sorted(str(value) for read_split in splits for batch in read_split() for value in batch.rows["a"])


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize(("suffix", "encoding"), [(".csv", None), (".PSV", "windows-1252"), (".txt", "utf-16")])
def test_compressed_and_encoded_files_are_read(tmp_path, compression, suffix, encoding):
    content = COMPRESSORS[compression]("a|b\r\nµ€|x\r\n".encode(encoding or "utf-8"))
    assert read_values(tmp_path, {f"t{suffix}{compression}": content}, encoding=encoding) == ["µ€"]


@pytest.mark.parametrize("compression", [".gz", ".bz2", ".xz", ".zst"])
def test_concatenated_compressed_streams_are_read_completely(tmp_path, compression):
    content = b"".join(map(COMPRESSORS[compression], [format_csv(1), b"2,x\n"]))
    assert read_values(tmp_path, {f"t.csv{compression}": content}) == ["1", "2"]


@pytest.mark.parametrize("encoding", [None, "windows-1252"])
@pytest.mark.parametrize("compression", [suffix for suffix in COMPRESSORS if suffix])
def test_truncated_file_is_an_error(tmp_path, compression, encoding):
    content = COMPRESSORS[compression](format_csv(1) + b"2,x\n" * 999)[:-5]
    with pytest.raises(IcuflowError, match=rf"t\.csv\{compression} ends early"):
        read_values(tmp_path, {f"t.csv{compression}": content}, encoding=encoding)


@pytest.mark.parametrize(("actual", "configured"), [("windows-1252", None), ("utf-16", None), ("utf-8", "ascii")])
def test_decoding_error_names_the_encoding_setting(tmp_path, actual, configured):
    with pytest.raises(IcuflowError, match=r"t\.csv is not .* text\. Set encoding \(--encoding\)"):
        read_values(tmp_path, {"t.csv": "a,b\nµ,x\n".encode(actual)}, encoding=configured)


@pytest.mark.parametrize("actual", ["utf-16-le", "utf-16-be"])
def test_ascii_text_in_utf16_without_a_byte_order_mark_names_the_encoding_setting(tmp_path, actual):
    with pytest.raises(IcuflowError, match=r"Set encoding \(--encoding\)"):
        read_values(tmp_path, {"t.csv": "a,b\n1,x\n".encode(actual)})


def test_every_file_in_a_directory_is_read(tmp_path):
    write_deltalake(tmp_path / "t/delta", pl.DataFrame({"a": ["8", "deleted"], "b": "x"}).to_arrow())
    DeltaTable(tmp_path / "t/delta").delete("a = 'deleted'")
    members = {"3.csv": format_csv(3), "x/4.csv.gz": gzip.compress(format_csv(4)), "__MACOSX/._3.csv": b"\xff"}
    files = {
        "t/1.csv": format_csv(1),
        "t/2.csv.bz2": bz2.compress(format_csv(2)),
        "t/3.zip": build_zip(members),
        "t/a/b/c/d/e/5.csv": format_csv(5),
        "t/_6.csv": format_csv(6),
        "t/000007_0": format_csv(7),
    }
    metadata = dict.fromkeys(["t/_SUCCESS", "t/README.txt", "t/~$1.xlsx", "t/.1.csv.crc", "t/Thumbs.db"], b"\xff")
    assert read_values(tmp_path, files | metadata) == list("12345678")


@pytest.mark.parametrize(
    ("first_path", "second_path"),
    [
        ("t/1.csv", "t/2.csv.7z"),
        ("t/1.csv", "t/2.json"),
        ("t/1.csv", "t/2.tar.gz"),
        ("t/1.csv", "t.csv"),
        ("t.csv", "t.tsv"),
        ("t.csv", "2023/t.csv"),
        ("t.csv", "t (1).csv"),
        ("t.csv", "t_part2.csv"),
        ("t.csv", "t-2024-01.csv"),
        ("other.csv", "t.csv.7z"),
    ],
)
def test_file_that_would_be_skipped_is_an_error(tmp_path, first_path, second_path):
    with pytest.raises(IcuflowError) as error:
        read_values(tmp_path, {first_path: format_csv(1), second_path: format_csv(2)})
    assert str(tmp_path / second_path) in str(error.value)


def test_unsupported_archive_member_is_an_error(tmp_path):
    with pytest.raises(IcuflowError, match=r"t\.zip/2\.zip is part of a table"):
        read_values(tmp_path, {"t.zip": build_zip({"1.csv": format_csv(1), "2.zip": b""})})


def test_second_file_of_a_table_is_accepted_only_as_an_exact_copy(tmp_path):
    assert read_values(tmp_path, {"t.csv": format_csv(1), "t.csv.gz": gzip.compress(format_csv(1))}) == ["1"]
    with pytest.raises(IcuflowError, match="could be the table"):
        read_values(tmp_path, {"t.csv.gz": gzip.compress(format_csv(1) + b"2,x\n")})


def test_lakes_and_other_mapped_tables_are_not_mistaken_for_table_files(tmp_path):
    files = dict.fromkeys(["t.csv", "t_2.csv", "lake/manifest/_delta_log/0.json", "lake/t/0.parquet"], format_csv(1))
    assert read_values(tmp_path, files, table_names=("t", "t_2")) == ["1"]
    assert read_values(tmp_path, {}, name="t.csv") == ["1"]
