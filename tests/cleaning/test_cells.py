import polars as pl
import pytest

from icuflow.cleaning.cells import normalize_numbers, parse_flags
from icuflow.cleaning.ids import normalize_ids
from icuflow.errors import IcuflowError


@pytest.mark.parametrize(
    ("text", "decimal_mark", "expected"),
    [
        ("1.5", None, "1.5"),
        (" −２.5", None, "-2.5"),
        ("2,5-", ",", "-2.5"),
        ("1 200", None, "1200"),
        ("1,200.5", ".", "1200.5"),
        ("1,25", ",", "1.25"),
        ("1.200", ",", "1200"),
        ("0.200", ",", "0.200"),
        ("1\N{NO-BREAK SPACE}200,5", ",", "1200.5"),
        ("<0,01", ",", "<0.01"),
        ("haemolysed, repeat", None, "haemolysed, repeat"),
    ],
)
def test_numbers_are_normalized_by_the_decimal_mark(text, decimal_mark, expected):
    assert normalize_numbers(pl.DataFrame({"value": [text]}), "value", decimal_mark).item() == expected


@pytest.mark.parametrize("text", ["1,200", "1,25", "<0,01"])
def test_comma_without_a_decimal_mark_is_rejected(text):
    with pytest.raises(IcuflowError, match="decimal_mark"):
        normalize_numbers(pl.DataFrame({"value": ["1", text]}), "value", None)


def test_ids_keep_leading_zeros_and_drop_a_zero_fraction():
    assert normalize_ids(pl.Series([" 007", ""])).to_list() == ["007", None]
    assert normalize_ids(pl.Series([7.0, float("nan")])).to_list() == ["7", None]


def test_unknown_word_is_rejected_as_a_flag():
    flags = parse_flags(pl.DataFrame({"died": ["TRUE", "0", "Yes", None]}), "died")
    assert flags.to_list() == [True, False, True, None]
    with pytest.raises(IcuflowError, match="not true or false"):
        parse_flags(pl.DataFrame({"died": ["Expired"]}), "died")
