import pytest

from icuflow.errors import format_unknown_name

STATISTICS = ["mean", "min", "max", "first", "last", "sd", "slope", "p50"]
EVENTS = ["dialysis", "circulatory_failure", "hospital_death", "icu_death"]


@pytest.mark.parametrize(
    ("name", "valid_names", "expected"),
    [
        ("maen", STATISTICS, "mean"),
        ("MEAN", STATISTICS, "mean"),
        ("median", STATISTICS, "p50"),
        ("std", STATISTICS, "sd"),
        ("ICU mortality", EVENTS, "icu_death"),
        ("mimic4", ["mimic-iii", "mimic-iv"], "mimic-iv"),
        ("sopha", ["sofa", "qsofa"], "sofa"),
        ("ICU1", ["ICU 1", "ICU 2"], "ICU 1"),
    ],
)
def test_near_spelling_or_synonym_is_suggested(name, valid_names, expected):
    assert f"did you mean '{expected}'?" in format_unknown_name("value", name, valid_names)


@pytest.mark.parametrize(
    ("name", "valid_names"),
    [
        ("aki", EVENTS),
        ("respiratory_failure", EVENTS),
        ("hospital_discharge", EVENTS),
        ("worst", STATISTICS),
        ("kurtosis", STATISTICS),
        ("", STATISTICS),
        ("troponin", [f"concept_{index}" for index in range(120)]),
    ],
)
def test_unrelated_name_lists_the_valid_values(name, valid_names):
    expected = f"unknown value '{name}'. Valid values: {', '.join(sorted(valid_names))}."
    assert format_unknown_name("value", name, valid_names) == expected


def test_long_list_is_truncated():
    assert format_unknown_name("value", "name", map(str, range(1000))).endswith(" and 800 more.")
