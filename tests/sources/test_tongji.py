import pytest

from icuflow.errors import IcuflowError
from icuflow.ingest.event_reading import NO_TIME
from icuflow.sources.tongji import URINALYSIS
from tests.sources.published import DAY, assemble_result, get_hours_after_admission, get_timeline, to_datetime
from tests.sources.reading import read_source

HEADER = "PATIENT_ID,RE_DATE,age,gender,Admission time,Discharge time,outcome"
LAB_COLUMNS = "hemoglobin,White blood cell count,PH value,creatinine,Red blood cell distribution width "


def write_results(directory, rows):
    """Write `rows`, each of an id, a minute, a sex, an outcome and the results, and return the file's path."""
    lines = [
        f"{patient},{to_datetime(minute) or ''},70,{sex},{to_datetime(0)},{to_datetime(2 * DAY)},{died},{results}\n"
        for patient, minute, sex, died, results in rows
    ]
    path = directory / "results.csv"
    path.write_text("".join([f"{HEADER},{LAB_COLUMNS}\n", *lines]))
    return path


def test_patient_id_is_forward_filled(tmp_path):
    rows = [(1, 10, 1, 1, "120,,,,"), ("", 20, 1, 1, "110,,,,"), (2, 10, 2, 0, "100,,,,")]
    result = read_source("tongji", write_results(tmp_path, rows))
    assert result.stays.select("stay_id", "sex", "died").rows() == [("1", "M", True), ("2", "F", False)]
    assert get_hours_after_admission(result, "death_time") == [48, None]
    assert result.events.select("stay_id", "value").rows() == [("1", 12), ("1", 11), ("2", 10)]


def test_units_are_converted_extremes_kept_and_impossible_values_rejected(tmp_path):
    result = read_source("tongji", write_results(tmp_path, [(1, 10, 1, 0, "-1,,,1591.2,13")]))
    assert result.events.select("concept", "value").rows() == [("creatinine", 18), ("rdw", 13)]
    assert result.row_counts.implausible == {"hemoglobin": 1}


def test_white_cells_in_urine_are_dropped(tmp_path):
    result = read_source("tongji", write_results(tmp_path, [(1, 10, 1, 0, "120,8,,,"), ("", 20, 1, 0, ",300,6.5,,")]))
    assert result.get_values("wbc") == [8]
    assert result.row_counts.dropped == {URINALYSIS: 1}


def test_rows_without_a_date_or_after_discharge_are_counted(tmp_path):
    rows = [(1, None, 1, 0, "120,,,,"), ("", -30, 1, 0, "110,,,,"), ("", 365 * DAY, 1, 0, "100,,,,")]
    result = read_source("tongji", write_results(tmp_path, rows))
    assert get_timeline(result, "hemoglobin") == [(-30, 11)]
    assert result.row_counts.dropped[NO_TIME] == assemble_result(result).dropped.total() == 1


def test_truncated_workbook_error_names_the_file(tmp_path):
    (tmp_path / "time_series_375_prerpocess_en.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(IcuflowError, match="time_series_375"):
        read_source("tongji", tmp_path)


def test_published_workbook_has_expected_counts_and_plausible_units(real_data):
    result = read_source("tongji", real_data / "tongji")
    assert (len(result.stays), result.stays["died"].sum()) == (375, 174)
    assert result.row_counts.dropped[URINALYSIS] == 2 * 170
    for name in ("creatinine", "bun", "glucose", "hemoglobin", "albumin", "bilirubin", "calcium", "fibrinogen"):
        median = result.events.filter(concept=name)["value"].median()
        assert median == pytest.approx(result.extract.dictionary[name].normal, rel=0.4), name


def test_age_and_sex_are_optional(tmp_path):
    path = write_results(tmp_path, [(1, 10, 1, 0, "120,,,,")])
    path.write_text(path.read_text().replace("age,gender,", "").replace(",70,1,", ","))
    result = read_source("tongji", path)
    assert result.stays.select("stay_id", "age", "sex").rows() == [("1", None, None)]
    assert result.get_values("hemoglobin") == [12]
