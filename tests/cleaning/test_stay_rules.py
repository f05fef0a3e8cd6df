import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_columns import parse_stay_columns
from icuflow.cleaning.stay_rules import normalize_stays
from icuflow.errors import IcuflowError
from tests.sources.exports import as_frame, format_hour, make_stay_row, to_hours


def normalize_rows(*rows, **options):
    options = SourceOptions(**options)
    return normalize_stays(parse_stay_columns(as_frame(rows), options), options)


def get_column(result, name):
    return [to_hours(cell) if name.endswith(("time", "after")) else cell for cell in result.stays[name].to_pylist()]


@pytest.mark.parametrize(
    ("columns", "died", "death_hour", "expected_reason"),
    [
        ({"death_time": format_hour(30)}, True, 30, None),
        ({"died": True, "hospital_discharge_time": format_hour(288)}, True, 288, "flag without a time"),
        ({"died": False, "death_time": format_hour(30)}, True, 30, "flag that says alive"),
        ({"died_in_unit": True}, True, 48, None),
        ({"died_in_unit": True, "died": False}, False, None, "dead at ICU exit but alive"),
        (
            {"death_time": "2024-01-03", "hospital_discharge_time": format_hour(68)},
            True,
            68,
            "that day's hospital discharge",
        ),
        (
            {"death_time": format_hour(70), "hospital_discharge_time": format_hour(48)},
            True,
            70,
            "discharge moved to the death",
        ),
        (
            {"death_time": format_hour(900), "hospital_discharge_time": format_hour(48)},
            False,
            None,
            "not a hospital death",
        ),
        (
            {"death_time": format_hour(900), "hospital_discharge_time": format_hour(48), "died": True},
            True,
            900,
            "discharge moved",
        ),
        ({"hospital_discharge_time": format_hour(60)}, None, None, None),
    ],
)
def test_death_columns_give_one_outcome_and_repairs_are_counted(columns, died, death_hour, expected_reason):
    result = normalize_rows(make_stay_row(**columns))
    assert (get_column(result, "died"), get_column(result, "death_time")) == ([died], [death_hour])
    assert [expected_reason in reason for reason in result.repaired] == ([True] if expected_reason else [])


@pytest.mark.parametrize("cell", ["2024-01-01", "2024-01-01 00:00:00"])
def test_a_date_of_death_is_not_read_as_midnight(cell):
    result = normalize_rows(
        make_stay_row(admit=14, discharge=20, hospital_discharge_time=format_hour(20), death_time=cell)
    )
    assert get_column(result, "death_time") == [20]


def test_a_date_of_death_with_no_discharge_that_day_is_an_interval():
    result = normalize_rows(make_stay_row(death_time="2024-01-05"))
    assert (get_column(result, "death_after"), get_column(result, "death_time")) == ([96], [pytest.approx(120)])


def test_a_move_to_another_unit_is_not_a_survival():
    first_stay = make_stay_row("a", 0, 24, patient_id="p", hospital_discharge_time=format_hour(24), died=False)
    second_stay = make_stay_row(
        "b", 24, 40, patient_id="p", hospital_discharge_time=format_hour(40), death_time=format_hour(40)
    )
    result = normalize_rows(second_stay, first_stay)
    assert get_column(result, "discharge_time") == [24, 40]
    assert get_column(result, "icu_exit_time") == get_column(result, "death_time") == [40, 40]
    assert get_column(result, "stay_number") == [1, 2]


def test_a_return_from_the_ward_shares_the_outcome_but_not_the_icu_exit():
    shared_columns = {"patient_id": "p", "admission_id": "h", "hospital_discharge_time": format_hour(200)}
    result = normalize_rows(
        make_stay_row("a", 0, 24, **shared_columns), make_stay_row("b", 100, 200, died_in_unit=True, **shared_columns)
    )
    assert (get_column(result, "icu_exit_time"), get_column(result, "death_time")) == ([24, 200], [200, 200])


def test_a_death_in_a_later_admission_does_not_change_the_earlier_outcome():
    first_stay = make_stay_row("a", 0, 24, patient_id="p", hospital_discharge_time=format_hour(24), died=False)
    assert get_column(
        normalize_rows(first_stay, make_stay_row("b", 500, 540, patient_id="p", death_time=format_hour(540))), "died"
    ) == [False, True]


@pytest.mark.parametrize(
    ("invalid_row", "reason"),
    [
        (make_stay_row(None, patient_id="p"), "no stay id"),
        (make_stay_row("b", patient_id=None), "no patient id"),
        (make_stay_row("b", admit_time=None), "no admission time"),
        (make_stay_row("b", 10, 5), "discharged before admission"),
        (make_stay_row("b", 10, death_time=format_hour(5)), "died before the stay began"),
        (make_stay_row("b", discharge_time="9999-12-31"), "longer than the limit of 1,825 days"),
        (make_stay_row("b", -24 * 2000, None), "longer than the limit of 1,825 days"),
        (make_stay_row(), "repeated row"),
    ],
)
def test_an_unusable_stay_is_dropped_and_counted(invalid_row, reason):
    result = normalize_rows(make_stay_row(), invalid_row)
    assert (get_column(result, "stay_id"), result.dropped) == (["a"], {reason: 1})


def test_a_stay_of_more_than_a_year_is_kept():
    assert get_column(normalize_rows(make_stay_row(discharge=24 * 500)), "discharge_time") == [24 * 500]


def test_of_two_rows_for_a_stay_the_later_update_is_kept_and_a_tie_is_rejected():
    later_row, earlier_row = (
        make_stay_row(discharge=50, updated_time=format_hour(60)),
        make_stay_row(discharge=None, updated_time=format_hour(10)),
    )
    assert get_column(normalize_rows(later_row, earlier_row), "discharge_time") == [50]
    with pytest.raises(IcuflowError, match="add an updated_time"):
        normalize_rows(make_stay_row(discharge=50), make_stay_row(discharge=None))


@pytest.mark.parametrize(("cell", "age"), [("> 89", 90), ("90+", 90), (300.2, 90), (97, 97), (-3, None), ("x", None)])
def test_masked_ages_are_top_coded_and_kept(cell, age):
    assert get_column(normalize_rows(make_stay_row(age=cell)), "age") == [age]


def test_spellings_of_one_site_are_one_site():
    result = normalize_rows(
        *(make_stay_row(name, site=site) for name, site in zip("abcd", ["SICU", "sicu.", "SICU", "MICU"], strict=True))
    )
    assert (get_column(result, "site"), result.repaired.total()) == (["SICU", "SICU", "SICU", "MICU"], 1)


def test_the_site_can_be_any_attribute():
    assert get_column(normalize_rows(make_stay_row(hospital="North"), site="hospital"), "site") == ["North"]
    with pytest.raises(IcuflowError, match="did you mean 'hospital'"):
        normalize_rows(make_stay_row(hospital="North"), site="hospitl")


_HOURS = st.sampled_from(
    [None, format_hour(0), format_hour(24), format_hour(30), format_hour(48), format_hour(300), "2024-01-02"]
)
_FLAGS = st.sampled_from([None, True, False])
_FIELDS = {
    "patient_id": st.sampled_from("pq"),
    "admission_id": st.sampled_from([None, "h"]),
    "admit_time": st.sampled_from([format_hour(0), format_hour(24), format_hour(30)]),
    "discharge_time": _HOURS,
    "hospital_discharge_time": _HOURS,
    "death_time": _HOURS,
    "died": _FLAGS,
    "died_in_unit": _FLAGS,
}


@settings(max_examples=30)
@given(st.lists(st.fixed_dictionaries(_FIELDS), max_size=6))
def test_any_stays_are_counted_consistent_and_independent_of_row_order(fields):
    rows = [
        make_stay_row("good"),
        *(make_stay_row(f"s{index}") | stay_fields for index, stay_fields in enumerate(fields)),
    ]
    result = normalize_rows(*rows)
    assert result.stays.equals(normalize_rows(*reversed(rows)).stays)
    assert len(result.stays) + result.dropped.total() == len(rows)
    for row in result.stays.to_pylist():
        assert (row["died"] is True) == (row["death_time"] is not None)
        assert row["admit_time"] <= (row["death_time"] or row["admit_time"])
        assert row["death_after"] is None or row["death_after"] < row["death_time"]
        assert row["discharge_time"] is None or row["admit_time"] <= row["discharge_time"]


def test_two_stays_before_one_hospital_discharge_share_its_outcome():
    columns = {"hospital_discharge_time": format_hour(40)}
    first_stay = make_stay_row(admit=0, discharge=24, **columns)
    second_stay = make_stay_row(admit=30, discharge=40, death_time=format_hour(40), **columns) | {"stay_id": "again"}
    assert get_column(normalize_rows(first_stay, second_stay), "death_time") == [40, 40]


def test_an_open_stay_is_dropped_if_the_patient_has_a_later_stay():
    result = normalize_rows(
        make_stay_row() | {"discharge_time": None}, make_stay_row(admit=900, discharge=950) | {"stay_id": "again"}
    )
    assert (get_column(result, "stay_id"), list(result.dropped.values())) == (["again"], [1])
