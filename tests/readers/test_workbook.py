from datetime import date, datetime, time

import pytest
from openpyxl import load_workbook

from icuflow.errors import IcuflowError
from icuflow.readers.table_reader import TableReader
from tests.readers.workbooks import write_workbook
from tests.sources.exports import write_export
from tests.sources.reading import read_source

HEADER = ["stay_id", "time", "concept", "value"]
TIME = datetime(2024, 1, 1, 1)


def read_workbook_events(directory, settings=None, **rows_by_sheet):
    (write_export(directory) / "events.csv").unlink()
    write_workbook(directory / "events.xlsx", **rows_by_sheet)
    return read_source("table", directory, **settings or {}).events["concept", "value"].rows()


def test_decimal_mark_applies_only_to_text_cells(tmp_path):
    cells = [("troponin_t", "<0,01"), ("lactate", 1.125), ("ph", 7.352), ("ck", "1.200"), ("tsh", 1e-10)]
    rows = [HEADER, *(["a", TIME, *pair] for pair in cells)]
    expected = {"troponin_t": 0.01, "lactate": 1.125, "ph": 7.352, "ck": 1200, "tsh": 1e-10}
    assert dict(read_workbook_events(tmp_path, {"decimal_mark": ","}, data=rows)) == expected


def test_numeric_codes_times_of_day_and_the_word_none_are_preserved(tmp_path):
    rule = {"concept": "gcs_eye", "text": {"None": 1, "4": 4}}
    mapping = {"events": {"columns": {"time": ["day", "clock"]}, "codes": {"220739": rule}}}
    rows = [["stay_id", "day", "clock", "concept", "value"]]
    rows += [["a", date(2024, 1, 1), time(hour), 220739, value] for hour, value in [(1, "None"), (2, 4)]]
    assert read_workbook_events(tmp_path, {"mapping": mapping}, data=rows) == [("gcs_eye", 1), ("gcs_eye", 4)]


def test_all_sheets_are_read_except_empty_and_metadata_sheets(tmp_path):
    events = read_workbook_events(
        tmp_path,
        metadata=[["Exported by", "the laboratory"]],
        january=[HEADER, ["a", TIME, "lactate", 1]],
        empty=[],
        february=[["Title"], [], HEADER[::-1], [2, "lactate", TIME, "a"]],
        march=[HEADER],
    )
    assert events == [("lactate", 1), ("lactate", 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["a", TIME, "lactate", 2]], "sheet 'second' has no column 'stay_id'"),
        ([HEADER[:3], ["a", TIME, "lactate"]], "sheet 'second' has no column 'value'"),
        ([[*HEADER, "value"], ["a", TIME, "lactate", 2, 3]], "sheet 'second' has more than one column 'value'"),
        ([HEADER, [1234567890123456, TIME, "lactate", 2]], "sheet 'second', row 2, column 'stay_id'.*lost digits"),
    ],
)
def test_unreadable_sheet_is_an_error_that_names_it(tmp_path, rows, message):
    with pytest.raises(IcuflowError, match=message):
        read_workbook_events(tmp_path, first=[HEADER, ["a", TIME, "lactate", 1]], second=rows)


def test_integral_numbers_are_read_as_integers(tmp_path):
    write_workbook(tmp_path / "t.xlsx", data=[["a", "b"], [123456789012345, True], [2, "x"]])
    assert TableReader(str(tmp_path)).read_table("t", ["a", "b"]).rows() == [(123456789012345, "true"), (2, "x")]


@pytest.mark.parametrize("other_value", [1.125, "<0,5"])
def test_percent_formatted_cell_is_read_as_displayed(tmp_path, other_value):
    (write_export(tmp_path) / "events.csv").unlink()
    rows = [HEADER, ["a", TIME, "neutrophils_percent", 0.65125], ["a", TIME, "lactate", other_value]]
    workbook = load_workbook(write_workbook(tmp_path / "events.xlsx", data=rows))
    workbook["data"]["D2"].number_format = "0.0%"
    workbook.save(tmp_path / "events.xlsx")
    result = read_source("table", tmp_path, decimal_mark=",")
    assert result.get_values("neutrophils_percent") == [65.125]
    assert result.get_values("lactate") == [1.125 if other_value == 1.125 else 0.5]
