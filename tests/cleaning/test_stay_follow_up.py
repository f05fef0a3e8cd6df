import pytest

from icuflow.cleaning.stay_follow_up import DEATH_BEFORE_DISCHARGE, DEATH_COLUMNS, READMISSION_COLUMNS
from icuflow.errors import IcuflowError
from icuflow.features.attributes import Attribute
from tests.cleaning.test_stay_rules import normalize_rows
from tests.sources.exports import format_hour, make_stay_row, to_hours


def get_hours(result, name):
    return [None if cell is None else round(to_hours(cell), 3) for cell in result.stays[name].to_pylist()]


@pytest.mark.parametrize(
    ("columns", "death_hour", "limit_hour"),
    [
        ({}, None, 48 + 720),
        ({"death_time": format_hour(30)}, None, 48 + 720),
        ({"death_time": format_hour(300), "died": False}, 300, 48 + 720),
        ({"post_discharge_death_time": "2024-01-10"}, 240, 48 + 720),
        ({"death_follow_up_until": format_hour(100)}, None, 100),
        ({"discharge_time": None}, None, None),
    ],
)
def test_death_after_discharge_and_its_follow_up(columns, death_hour, limit_hour):
    result = normalize_rows(
        make_stay_row(hospital_discharge_time=format_hour(48) if "discharge_time" not in columns else None, **columns),
        death_follow_up="30d",
    )
    assert [get_hours(result, name) for name in DEATH_COLUMNS] == [[death_hour], [limit_hour]]


def test_a_death_in_a_later_admission_follows_the_earlier_discharge():
    first_row = make_stay_row("a", patient_id="p", hospital_discharge_time=format_hour(60), died=False)
    second_row = make_stay_row("b", 200, 230, patient_id="p", death_time=format_hour(230))
    assert get_hours(normalize_rows(first_row, second_row, death_follow_up="90d"), DEATH_COLUMNS[0]) == [230, None]


def test_a_date_of_death_before_a_discharge_alive_makes_later_survival_unknown():
    row = make_stay_row(hospital_discharge_time=format_hour(99), died=False, post_discharge_death_time="2024-01-02")
    result = normalize_rows(row, death_follow_up="90d")
    assert [get_hours(result, name) for name in DEATH_COLUMNS] == [[None], [None]]
    assert result.repaired[DEATH_BEFORE_DISCHARGE] == 1


def test_a_move_between_units_is_no_readmission():
    periods = {"a": (0, 48), "moved": (48.5, 60), "readmitted": (90, 100)}
    rows = [make_stay_row(name, *hours, patient_id="p") for name, hours in periods.items()]
    result = normalize_rows(*rows, make_stay_row("other patient", 120, 130))
    assert get_hours(result, "next_icu_admit_time") == [90, 90, None, None]


@pytest.mark.parametrize("columns", [{"patient_id": "a"}, {"icu_transfer_time": format_hour(5)}])
def test_columns_that_the_source_cannot_support_are_absent(columns):
    assert not {*DEATH_COLUMNS, *READMISSION_COLUMNS} & set(normalize_rows(make_stay_row(**columns)).stays.column_names)


def test_follow_up_without_times_of_death_is_rejected():
    row = {name: cell for name, cell in make_stay_row().items() if name != "death_time"}
    with pytest.raises(IcuflowError, match="death_follow_up: the stays have no column"):
        normalize_rows(row, death_follow_up="90d")


@pytest.mark.parametrize("name", [*DEATH_COLUMNS, *READMISSION_COLUMNS])
def test_no_follow_up_column_is_a_feature(name):
    with pytest.raises(IcuflowError, match="would leak"):
        Attribute.from_stays(name, normalize_rows(make_stay_row(), death_follow_up="90d").stays, ())
