from decimal import Decimal

import polars as pl
import pytest

from icuflow.cleaning.ids import match_ids, normalize_ids
from icuflow.cleaning.linking import RESPELLED_ID
from icuflow.errors import IcuflowError
from tests.sources.exports import make_event_row, make_stay_row, write_export
from tests.sources.reading import read_source


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, "123456") for cell in [123456, 123456.0, Decimal("123456.000"), "123456.0", "123456,00"]),
        *((cell, "123456") for cell in ["123,456", "1.23456E+5", "1,23456E+05", "1.23456e5"]),
        ("1e+05", "100000"),
        ("1.234567E7", "12345670"),
        (2.0**52, "4503599627370496"),
        (Decimal("12345678901234567890.0"), "12345678901234567890"),
        *(
            (cell, cell)
            for cell in ["007", "12e45", "1.2.840", "12.10", "A-1.0", "1700000000123000000000", "12345678901234567890"]
        ),
    ],
)
def test_spellings_of_a_number_normalize_to_one_id(cell, expected):
    assert normalize_ids(pl.Series([cell, None])).to_list() == [expected, None]


def test_dotted_ids_remain_distinct():
    assert normalize_ids(pl.Series(["1", "1.000", "1.001"])).to_list() == ["1", "1.000", "1.001"]


@pytest.mark.parametrize(
    "cells",
    [
        *(pl.Series([text]) for text in ["1.23457E+11", "1,23457E+11", "1.23457e+06", "1.23E+08", "1E+11"]),
        *(pl.Series([text]) for text in ["1.2345678901234568e+16", "9007199254740994.0"]),
        pl.Series(["123456789012345000", "123456789012346000"]),
        pl.Series([2.0**53]),
        pl.Series([30000001], dtype=pl.Float32),
    ],
)
def test_lost_digits_are_an_error(cells):
    with pytest.raises(IcuflowError, match="lost digits"):
        normalize_ids(cells)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("stays", "patient_id"),
        ("stays", "stay_id"),
        ("stays", "admission_id"),
        ("events", "stay_id"),
        ("events", "event_id"),
    ],
)
def test_lost_digits_error_names_the_line_and_column(tmp_path, table, column):
    rows = [make_stay_row("a"), make_stay_row("b")] if table == "stays" else [make_event_row(), make_event_row()]
    write_export(tmp_path, **{table: [row | {column: "1.23457E+11"} for row in rows]})
    with pytest.raises(IcuflowError, match=rf"{table}\.csv, line 2, column '{column}'.*lost digits") as error:
        read_source("table", tmp_path)
    assert "23457" not in str(error.value)


def test_events_and_joins_match_ids_in_another_spelling(tmp_path):
    stays = [make_stay_row("007", patient_id="01"), make_stay_row("8.0", patient_id="2")]
    write_export(tmp_path, stays, [make_event_row(stay_id="7.0"), make_event_row(stay_id="8")])
    pl.DataFrame({"id": [1.0, 2.0], "ward": ["x", "y"]}).write_csv(tmp_path / "persons.csv")
    mapping = {"stays": {"join": [{"table": "persons", "by": {"patient_id": "id"}}], "columns": {"ward": "ward"}}}
    result = read_source("table", tmp_path, mapping=mapping)
    assert sorted(result.stays["stay_id", "ward"].rows()) == [("007", "x"), ("8", "y")]
    assert result.events["stay_id"].to_list() == ["007", "8"]
    assert result.row_counts.repaired == {RESPELLED_ID: 1}


def test_exact_match_takes_precedence_and_ambiguous_match_is_rejected():
    assert match_ids(pl.Series(["07", "8"]), pl.Series(["07", "007"])).to_list() == ["07", "8"]
    with pytest.raises(IcuflowError, match="leading zeros"):
        match_ids(pl.Series(["7"]), pl.Series(["07", "007"]))


def test_numeric_code_written_as_a_float_is_mapped(tmp_path):
    write_export(tmp_path, events=[make_event_row("220045.0")])
    mapping = {"events": {"codes": {"220045": "heart_rate"}}}
    assert read_source("table", tmp_path, mapping=mapping).get_values("heart_rate") == [80]
