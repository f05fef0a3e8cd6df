import polars as pl
import pytest

from icuflow.timelines.schema import UNKNOWN_DOSE
from tests.sources.published import (
    DAY,
    EICU_NURSING_HEADER,
    EventCase,
    get_hours_after_admission,
    get_timeline,
    write_csv,
    write_eicu,
    write_eicu_patients,
)
from tests.sources.reading import read_source

INFUSION_HEADER = "patientunitstayid infusionoffset drugname drugrate patientweight"


@pytest.fixture
def read_table(tmp_path):
    def write_and_read(name, header, rows, **patient):
        write_eicu_patients(tmp_path, patient)
        write_csv(tmp_path, name, header, rows)
        return read_source("eicu", tmp_path)

    return write_and_read


@pytest.fixture
def read_patients(tmp_path):
    def write_and_read(*overrides):
        write_eicu_patients(tmp_path, *overrides)
        return read_source("eicu", tmp_path)

    return write_and_read


def test_each_non_null_monitor_cell_is_an_event(read_table):
    header = "observationoffset patientunitstayid temperature sao2 heartrate systemicmean st1"
    result = read_table(
        "vitalPeriodic", header, [(30, 100, 98.6, 97, 80, None, 0.1), (60, 100, None, None, 82, 70, None)]
    )
    assert result.events.select("concept", "hour", "value").rows() == [
        ("heart_rate", 0.5, 80),
        ("heart_rate", 1, 82),
        ("map", 1, 70),
        ("spo2", 0.5, 97),
        ("temperature", 0.5, 37),
    ]


def test_nurse_charting_is_read_by_label_and_name(read_table):
    entries = [
        ("Temperature", "Temperature (F)", 98.6),
        ("Non-Invasive BP", "Non-Invasive BP Systolic", 120),
        ("Invasive BP", "Invasive BP Systolic", 110),
        ("Score (Glasgow Coma Scale)", "Value", 14),
        ("Pain Score/Goal", "Value", 4),
        ("Glasgow coma score", "Motor", 1),
        ("Glasgow coma score", "GCS Total", "Unable to score due to medication"),
    ]
    result = read_table("nurseCharting", EICU_NURSING_HEADER, [(100, 30, 40, *entry) for entry in entries])
    expected = [("gcs", 14), ("gcs_motor", 1), ("sbp", 110), ("sbp", 120), ("temperature", 37)]
    assert result.events.select("concept", "value").rows() == expected


def test_reading_in_both_monitor_and_nursing_tables_is_deduplicated(tmp_path):
    write_eicu(tmp_path, [EventCase("heart_rate", 80)])
    write_csv(tmp_path, "vitalPeriodic", "patientunitstayid observationoffset heartrate", [(100, 30, 80)])
    assert get_timeline(read_source("eicu", tmp_path), "heart_rate") == [(30, 80)]


def test_revised_result_replaces_the_original_from_its_known_time(tmp_path):
    write_eicu(tmp_path, [EventCase("lactate", 9, 30, store_minute=60), EventCase("lactate", 2, 30, store_minute=120)])
    result = read_source("eicu", tmp_path)
    assert result.events.select("known_hour", "value").rows() == [(1, 9), (2, 2)]
    assert get_timeline(result, "lactate") == [(30, 2)]


@pytest.mark.parametrize(
    ("name", "value", "unit", "concept", "expected"),
    [
        ("Base Deficit", 4, "mEq/L", "base_excess", -4),
        ("CRP", 12, "mg/dL", "crp", 120),
        ("ionized calcium", 4.6, "mg/dL", "ionized_calcium", 1.1477),
        ("ionized calcium", 1.15, "mg/dL", "ionized_calcium", 1.15),
        ("pH", 6.75, None, "ph", 6.75),
    ],
)
def test_lab_units_and_signs_are_converted(read_table, name, value, unit, concept, expected):
    header = "patientunitstayid labresultoffset labname labresult labmeasurenamesystem"
    assert read_table("lab", header, [(100, 30, name, value, unit)]).get_values(concept) == [expected]


def test_rate_unit_is_parsed_from_the_drug_name_and_the_rate_expires(read_table):
    drug = "Norepinephrine (mcg/min)"
    rows = [(100, 0, drug, 8, None), (100, 60, drug, 20, 100), (100, 90, drug, "ERROR", None), (100, 900, drug, 4, 0)]
    result = read_table("infusionDrug", INFUSION_HEADER, rows, admissionweight=80)
    expected = [(0, 0.1), (60, 0.2), (90, UNKNOWN_DOSE), (330, 0), (900, 0.05), (1140, 0)]
    assert get_timeline(result, "norepinephrine") == expected
    assert result.get_values("epinephrine") == []


@pytest.mark.parametrize(("drug", "unit"), [("Norepinephrine (ml/hr)", "ml/hr"), ("Norepinephrine ()", "not stated")])
def test_rate_without_a_dose_unit_is_an_episode_of_unknown_dose(read_table, drug, unit):
    result = read_table("infusiondrug", INFUSION_HEADER, [(100, 0, drug, 2, 80)])
    assert get_timeline(result, "norepinephrine") == [(0, UNKNOWN_DOSE), (240, 0)]
    assert get_timeline(result, "vasopressors") == [(0, 1), (240, 0)]
    assert result.row_counts.unknown_units == {("norepinephrine", unit): 1}


def test_ventilation_ends_eight_hours_after_its_last_evidence(read_table):
    header = "patientunitstayid respchartoffset respchartvaluelabel respchartvalue"
    rows = [(100, 0, "Plateau Pressure", 20), (100, 240, "PLATEAU PRESSURE", 22), (100, 0, "FiO2", "40%")]
    result = read_table("respiratoryCharting", header, rows)
    assert get_timeline(result, "ventilation") == [(0, 1), (240, 1), (480, 1), (720, 0)]
    assert result.get_values("fio2") == [40]


def test_swapped_height_and_weight_are_repaired(read_patients):
    result = read_patients({"admissionheight": 70, "admissionweight": 175})
    assert (result.get_values("height"), result.get_values("weight")) == ([175], [70])


def test_unit_transfer_continues_the_icu_episode(read_patients):
    first = {"unitdischargeoffset": 600, "hospitaldischargestatus": "Expired"}
    second = first | {"patientunitstayid": 99, "hospitaladmitoffset": -660, "unitdischargestatus": "Expired"}
    result = read_patients(first, second)
    assert result.stays["stay_id"].to_list() == ["100", "99"]
    assert (
        get_hours_after_admission(result, "icu_exit_time")
        == get_hours_after_admission(result, "death_time")
        == [20, 10]
    )


def test_hospital_outcome_overrides_unit_outcome_and_is_counted_as_a_repair(read_patients):
    result = read_patients({"unitdischargestatus": "Expired"})
    assert result.stays["died"].to_list() == [False]
    assert result.normalized_stays.repaired.total() == 1


def test_null_status_is_an_unknown_outcome_and_transfers_are_flagged(read_patients):
    transferred = {"patientunitstayid": 101, "uniquepid": "001-2", "hospitaldischargelocation": "Other Hospital"}
    result = read_patients({"hospitaldischargestatus": None, "hospitaldischargeoffset": 3 * DAY}, transferred)
    assert result.stays.select("died", "transferred").rows() == [(None, False), (False, True)]


def test_diagnosis_groups_are_parsed_from_code_lists_and_marked_hindsight(read_table):
    rows = [(100, "428.0, I50.9"), (100, "E11.9"), (100, "E660.0"), (100, None)]
    result = read_table("diagnosis", "patientunitstayid icd9code", rows, apacheadmissiondx="Pneumonia, viral")
    flags = {name for name, value in result.stays.row(0, named=True).items() if value is True}
    assert flags == {"heart_failure", "diabetes", "pneumonia", "viral_pneumonia"}
    assert flags <= set(result.extract.facts.hindsight)


def test_typed_parquet_equals_csv(tmp_path):
    write_eicu(
        tmp_path, [EventCase("heart_rate", 80), EventCase("lactate", 2.5, 30, 60), EventCase("urine_output", 50)]
    )
    write_csv(tmp_path, "infusionDrug", INFUSION_HEADER, [(100, 0, "Dopamine (mcg/min)", 400, 80)])
    expected = read_source("eicu", tmp_path)
    for path in tmp_path.glob("*.csv"):
        pl.read_csv(path).write_parquet(path.with_suffix(".parquet"))
        path.unlink()
    actual = read_source("eicu", tmp_path)
    assert actual.events.equals(expected.events)
    assert actual.stays.equals(expected.stays)


def test_demo_has_expected_counts_and_reports_missing_tables(real_data):
    result = read_source("eicu", real_data / "eicu-demo")
    stays, deaths = result.stays, result.stays.filter("died")
    assert (len(stays), stays["site"].n_unique()) == (2520, 186)
    assert (len(deaths), deaths["admission_id"].n_unique()) == (211, 181)  # one patient has two deaths
    assert (stays["died"].null_count(), stays["transferred"].sum()) == (29, 138)
    assert {"heart_rate", "spo2"} <= set(result.extract.missing["vitalPeriodic"])
