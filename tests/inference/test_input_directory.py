import os

import pytest

from icuflow.errors import IcuflowError
from icuflow.inference.input_directory import list_deliveries
from icuflow.readers.discovery import find_table_path


def test_deliveries_are_listed_oldest_first_without_temporary_files(tmp_path):
    (tmp_path / "monday").mkdir()
    (tmp_path / "empty").mkdir()
    for age, name in enumerate(["a.csv", "monday/events.csv", ".hidden", "b.csv.tmp", "_SUCCESS"]):
        (tmp_path / name).write_text("x")
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    assert [delivery.path.name for delivery in list_deliveries(tmp_path)] == ["monday", "a.csv"]


def test_a_write_changes_the_signature(tmp_path):
    (tmp_path / "events.csv").write_text("x")
    (original,) = list_deliveries(tmp_path)
    (tmp_path / "events.csv").write_text("xy")
    assert list_deliveries(tmp_path)[0].signature != original.signature


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("events.csv", "events"),
        ("events-0930.csv.gz", "events"),
        ("lab_results_2031-01-02T09.30.parquet", "lab_results"),
        ("spo2.csv", "spo2"),
        ("lab_2.csv", "lab_2"),
    ],
)
def test_a_file_is_read_as_the_table_that_its_name_begins_with(tmp_path, name, table):
    (tmp_path / name).write_text("x")
    (delivery,) = list_deliveries(tmp_path)
    tables = ("events", "lab", "lab_2", "lab_results", "spo", "spo2")
    assert [name for name in tables if find_table_path(delivery.path, name, tables)] == [table]


def test_a_missing_directory_is_rejected(tmp_path):
    with pytest.raises(IcuflowError, match="no directory"):
        list_deliveries(tmp_path / "input")
