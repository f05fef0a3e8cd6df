import pickle
import zipfile
from functools import partial

import polars as pl
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from icuflow.errors import IcuflowError
from icuflow.readers.batch import reject_cells
from icuflow.readers.table_reader import TableReader

ROWS = pl.DataFrame({"Stay ID": [1, 2, 3], "unit": ["x", "y", "y"]})


def write_parquet_directory(path):
    ROWS.write_parquet(path, partition_by="unit")
    (path / "_SUCCESS").touch()


def write_csv_directory(path):
    path.mkdir()
    ROWS[:1].write_csv(path / "part-0.csv")
    ROWS[1:].select("unit", "Stay ID").write_csv(path / "part-1.csv")


def write_delta_with_deleted_row(path):
    rows = pl.concat([ROWS, pl.DataFrame({"Stay ID": [4], "unit": ["y"]})]).rename({"Stay ID": "stay_id"})
    write_deltalake(path, rows.to_arrow(), partition_by=["unit"])
    DeltaTable(path).delete("stay_id = 4")


@pytest.mark.parametrize(
    ("name", "write_table"),
    [
        ("STAYS.CSV", ROWS.write_csv),
        ("stays.parquet", lambda path: ROWS.write_parquet(path, row_group_size=1)),
        ("stays.parquet", write_parquet_directory),
        ("stays", lambda path: pq.write_to_dataset(ROWS.to_arrow(), path, ["unit"])),
        ("stays", write_csv_directory),
        ("stays", write_delta_with_deleted_row),
    ],
)
def test_every_format_yields_the_same_rows_from_pickled_splits(tmp_path, name, write_table):
    (tmp_path / "3.1 (copy é)").mkdir()
    write_table(tmp_path / "3.1 (copy é)" / name)
    table = TableReader(str(tmp_path)).get_table("stays")
    selection = table.select_columns({"id": "stay_id", "unit": "unit"}, ["absent"])
    splits = pickle.loads(pickle.dumps(selection.plan_splits(slot_count=2)))
    rows = pl.concat(batch.rows for read_split in splits for batch in read_split())
    actual = rows.select(pl.col("id").cast(int), "unit", "absent").sort("id").rows()
    assert actual == [(1, "x", None), (2, "y", None), (3, "y", None)]


def write_sheet(path, rows):
    """Write a minimal workbook to `path`. `rows` maps each row number to its cell values."""

    def format_cell(reference, value):
        content = f"<is><t>{value}</t></is>" if isinstance(value, str) else f"<v>{value}</v>"
        return f'<c r="{reference}" t="{"inlineStr" if isinstance(value, str) else "n"}">{content}</c>'

    def format_row(row_number, values):
        cells = "".join(format_cell(f"{chr(65 + index)}{row_number}", value) for index, value in enumerate(values))
        return f'<row r="{row_number}">{cells}</row>'

    sheet_data = "".join(format_row(*row) for row in rows.items())
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    sheet_relationship = f'<Relationship Id="s" Target="worksheets/s.xml" Type="{namespace}/worksheet"/>'
    workbook_relationship = f'<Relationship Id="b" Target="xl/workbook.xml" Type="{namespace}/officeDocument"/>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", f"<Relationships>{workbook_relationship}</Relationships>")
        archive.writestr("xl/workbook.xml", '<workbook><sheets><sheet name="s" r:id="s"/></sheets></workbook>')
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{sheet_relationship}</Relationships>")
        archive.writestr("xl/worksheets/s.xml", f"<worksheet><sheetData>{sheet_data}</sheetData></worksheet>")


@pytest.mark.parametrize(("preamble", "header_row_number"), [({}, 1), ({}, 3), ({2: ["Monthly report"]}, 4)])
def test_sheet_header_is_found_below_a_title_or_empty_rows(tmp_path, preamble, header_row_number):
    write_sheet(tmp_path / "stays.xlsx", preamble | dict(enumerate([ROWS.columns, *ROWS.rows()], header_row_number)))
    assert TableReader(str(tmp_path)).read_table("stays", ["stay_id", "unit"]).rows() == ROWS.rows()


def test_shards_may_lack_an_optional_column(tmp_path):
    (tmp_path / "data").mkdir()
    ROWS.select("unit").write_parquet(tmp_path / "data" / "0.parquet")
    ROWS.write_parquet(tmp_path / "data" / "1.parquet")
    rows = TableReader(str(tmp_path)).read_table("data", ["unit"], ["stay_id"])
    assert rows["stay_id"].to_list() == [None, None, None, 1, 2, 3]


@pytest.mark.parametrize("mode", ["threads", pytest.param("spark", marks=pytest.mark.spark)])
def test_table_with_several_splits_is_transformed_on_either_executor(tmp_path, request, monkeypatch, mode):
    monkeypatch.setenv("ICUFLOW_EXECUTOR", mode)
    write_csv_directory(tmp_path / "stays")
    get_session = partial(request.getfixturevalue, "spark") if mode == "spark" else partial(pytest.fail, "Spark used")
    reader = TableReader(str(tmp_path), get_session)
    rows = reader.read_table("stays", ["stay_id", "unit"], transform=lambda rows: rows.filter(unit="x"))
    assert rows.rows() == [("1", "x")]


def test_two_files_for_one_table_are_rejected(tmp_path):
    ROWS.write_csv(tmp_path / "stays.csv")
    ROWS.write_parquet(tmp_path / "stays.parquet")
    with pytest.raises(IcuflowError, match=r"Both .* could be the table"):
        TableReader(str(tmp_path)).get_table("stays")


@pytest.mark.parametrize(
    ("location", "message"),
    [("{}", "has no table 'stays'"), ("{}/nowhere", "does not exist"), ("hdfs:///records", "local or mounted path")],
)
def test_missing_table_error_states_the_remedy(tmp_path, location, message):
    with pytest.raises(IcuflowError, match=message):
        TableReader(location.format(tmp_path)).get_table("stays")


def test_small_files_share_splits_and_batches_and_errors_name_the_right_file(tmp_path):
    (tmp_path / "t").mkdir()
    for index in range(30):
        (tmp_path / f"t/{index:02}.csv").write_text("a,b\n" + f"{index},x\n\n" * (index % 3) + ",\n" * (index % 2))
    selection = TableReader(str(tmp_path)).get_table("t").select_columns(["a", "b"])
    splits = selection.plan_splits(slot_count=2)
    assert len(splits) == 4
    actual = [int(cell) for read_split in splits for batch in read_split() for cell in batch.rows["a"]]
    assert sorted(actual) == [index for index in range(30) for _ in range(index % 3)]
    (batch,) = selection.iter_batches()
    with pytest.raises(IcuflowError, match=r"17\.csv, line 4, column 'a'"), batch.locate_errors() as rows:
        reject_cells(rows, (rows["a"] == "17") & ~rows["a"].is_first_distinct(), "a", "no.")
