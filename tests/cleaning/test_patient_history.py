"""Outcome flags that say unknown, and a patient's admissions checked together."""

import polars as pl
import pytest

from icuflow.cleaning.patient_history import AFTER_DEATH, MISPLACED_DEATH
from icuflow.cleaning.stay_outcomes import POSSIBLE_WARD_DEATH, UNRECORDED_OUTCOME
from tests.sources.exports import as_frame, format_hour, make_stay_row, write_export
from tests.sources.reading import read_source


def read_stays(directory, stays, **options):
    return read_source("table", write_export(directory, stays), **options)


def get_outcomes(result):
    return dict(result.stays.select("stay_id", "died").iter_rows())


@pytest.mark.parametrize("column", ["died", "died_in_unit"])
def test_a_missing_value_token_in_a_death_flag_is_unknown(tmp_path, column):
    cells = ["1", "NA", "n/a", "NULL", "NaN", " None ", "\\N", None]
    result = read_stays(tmp_path, [make_stay_row(str(index), **{column: cell}) for index, cell in enumerate(cells)])
    assert result.stays["died"].to_list() == [True, *[None] * 6, False]
    assert result.normalized_stays.repaired[UNRECORDED_OUTCOME] == 6


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"dead": True, "NA": False, "?": None}, [True, False, None, None]),
        ({"dead": True, "?": None}, [True, None, None, False]),
        ({"dead": True, "?": None, "": None}, [True, None, None, None]),
        ({"dead": True, "*": False}, [True, None, False, None]),
    ],
)
def test_mapped_values_define_a_token_and_an_empty_cell(tmp_path, values, expected):
    stays = [make_stay_row(str(index), died=cell) for index, cell in enumerate(["dead", "Na", "?", None])]
    result = read_stays(tmp_path, stays, mapping={"stays": {"values": {"died": values}}})
    assert result.stays["died"].to_list() == expected


def test_a_typed_nan_in_a_death_flag_is_unknown(tmp_path):
    write_export(tmp_path).joinpath("stays.csv").unlink()
    stays = as_frame([make_stay_row("a"), make_stay_row("b")]).with_columns(died=pl.Series([1.0, float("nan")]))
    stays.write_parquet(tmp_path / "stays.parquet")
    assert get_outcomes(read_source("table", tmp_path)) == {"a": True, "b": None}


def test_a_death_soon_after_icu_discharge_is_not_a_survival_without_a_hospital_discharge(tmp_path):
    result = read_stays(
        tmp_path,
        [make_stay_row("soon", death_time=format_hour(120)), make_stay_row("late", death_time=format_hour(2000))],
    )
    assert get_outcomes(result) == {"soon": None, "late": False}
    assert result.normalized_stays.repaired[POSSIBLE_WARD_DEATH] == 1


MINUTE = 1 / 60
DEAD = {"death_time": format_hour(48)}


@pytest.mark.parametrize(
    ("first_stay", "second_admit", "second_stay", "expected", "reason"),
    [
        (DEAD | {"admission_id": 1}, 48 + MINUTE, {"admission_id": 2}, {"a": True}, AFTER_DEATH),
        (DEAD | {"admission_id": 1}, 48 + MINUTE, {"admission_id": 2, "died": 1}, {"a": True}, AFTER_DEATH),
        (DEAD, 48 + MINUTE, {}, {"a": True}, "died before the stay began"),
        ({"died": 1}, 48 + MINUTE, {"died": 0}, {"a": True}, AFTER_DEATH),
        (DEAD, 500, {"death_time": format_hour(520)}, {"a": True}, AFTER_DEATH),
        (DEAD, 500, {"discharge_time": None}, {"a": True}, AFTER_DEATH),
        (DEAD | {"admission_id": 1}, 40, {"admission_id": 2}, {"a": True}, AFTER_DEATH),
        ({"death_time": "2024-01-03", "discharge_time": "2024-01-03"}, 80, {}, {"a": True}, AFTER_DEATH),
        ({"death_time": format_hour(2000)}, 3000, {}, {"a": False}, AFTER_DEATH),
        # The patient's death is repeated on the row of an earlier admission.
        (
            {"died": 1, "death_time": format_hour(520)},
            500,
            {"death_time": format_hour(520)},
            {"a": None, "b": True},
            MISPLACED_DEATH,
        ),
        ({"died": 1}, 500, {"died": 1, "death_time": format_hour(520)}, {"a": None, "b": True}, MISPLACED_DEATH),
        ({"died": 1}, 500, {"died": 1}, {"a": None}, MISPLACED_DEATH),
    ],
)
def test_a_patient_dies_once_and_has_no_later_admission(
    tmp_path, first_stay, second_admit, second_stay, expected, reason
):
    stays = [
        make_stay_row("a") | first_stay,
        make_stay_row("b", second_admit, second_admit + 20, patient_id="p-a") | second_stay,
    ]
    result = read_stays(tmp_path, stays)
    assert get_outcomes(result) == expected
    assert (result.normalized_stays.dropped + result.normalized_stays.repaired)[reason] == 1


def test_a_death_after_a_same_day_readmission_leaves_the_first_admission_alive(tmp_path):
    first_stay = make_stay_row("a", discharge_time="2024-01-03", admission_id=1)
    second_stay = make_stay_row("b", 68, 70, patient_id="p-a", admission_id=2, death_time=format_hour(70))
    assert get_outcomes(read_stays(tmp_path, [first_stay, second_stay])) == {"a": False, "b": True}


def test_undated_stays_without_admission_ids_are_ordered_and_never_dropped(tmp_path):
    rows = [(70, 1), (70, 1), (70, 0), (69, 0)]
    stays = [
        {"stay_id": index, "patient_id": "p", "age": age, "died": died, "discharge_time": 48}
        for index, (age, died) in enumerate(rows)
    ]
    result = read_stays(tmp_path, stays, mapping={"stays": {"offsets": "hours"}})
    assert result.stays["stay_number"].to_list() == [3, 4, 2, 1]


def test_eicu_admissions_are_ordered_by_year_then_age_then_death(real_data):
    (path,) = (real_data / "eicu-demo").glob("patient.*")
    years = pl.read_csv(path, infer_schema=False).select(stay_id="patientunitstayid", year="hospitaldischargeyear")
    stays = read_source("eicu", path.parent).stays.join(years, on="stay_id").sort("patient_id", "stay_number")
    admission_age = pl.col("age").min().over("admission_id")
    keys = stays.select("patient_id", "year", age=admission_age, died=pl.col("died").fill_null(False)).drop_nulls()
    assert keys.equals(keys.sort(pl.all()))
    assert stays.filter("died").group_by("patient_id").agg(pl.n_unique("admission_id"))["admission_id"].max() == 1
