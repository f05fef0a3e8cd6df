import polars as pl
import pytest

from icuflow.errors import IcuflowError
from tests.sources.exports import as_frame, make_event_row, make_stay_row, write_export
from tests.sources.reading import read_source


def test_decimal_mark_applies_to_attributes_age_and_dosing_weight(tmp_path):
    events = [make_event_row("norepinephrine", "7,15", unit="mcg/min", weight="71,5"), make_event_row("lactate", ",5")]
    write_export(tmp_path, [make_stay_row(mass="71,5", age="60,5", note="a,b")], events)
    result = read_source("table", tmp_path, decimal_mark=",")
    assert result.stays["mass", "age", "note"].row(0) == (71.5, 60.5, "a,b")
    assert result.events["value"].to_list() == [0.5, 0.1]


@pytest.mark.parametrize(("cell", "setting"), [("71,5", "decimal_mark"), ("01/02/2023", "date_order")])
def test_ambiguous_attribute_is_an_error_that_names_the_setting(tmp_path, cell, setting):
    with pytest.raises(IcuflowError, match=f"column 'extra'.*Set {setting}"):
        read_source("table", write_export(tmp_path, [make_stay_row(extra=cell)]))


def test_typed_numbers_keep_their_value_beside_text(tmp_path):
    (write_export(tmp_path) / "stays.csv").unlink()
    (tmp_path / "stays").mkdir()
    as_frame([make_stay_row("a")]).with_columns(dose=pl.lit(1.125)).write_parquet(tmp_path / "stays/a.parquet")
    as_frame([make_stay_row("b", dose="1.200"), make_stay_row("c", dose="low")]).write_csv(tmp_path / "stays/b.csv")
    mapping = {"stays": {"columns": {"dose": "dose"}, "values": {"dose": {"low": 2.125}}}}
    stays = read_source("table", tmp_path, decimal_mark=",", mapping=mapping).stays
    assert stays.sort("stay_id")["dose"].to_list() == [1.125, 1200, 2.125]


@pytest.mark.parametrize("cell", ["NaN", "#DIV/0!"])
def test_missing_value_keeps_an_attribute_numeric(tmp_path, cell):
    write_export(tmp_path, [make_stay_row("a", mass="71.5"), make_stay_row("b", mass=cell)])
    assert read_source("table", tmp_path).stays.sort("stay_id")["mass"].to_list() == [71.5, None]
