"""The codes of MIMIC_IV_MEDS 0.4 and later."""

import polars as pl
import pytest

from tests.sources.published import get_timeline, make_meds_stay, to_datetime, write_meds_events
from tests.sources.reading import read_source


@pytest.fixture
def read_events(tmp_path):
    def write_and_read(events):
        write_meds_events(tmp_path, make_meds_stay() + events)
        return read_source("meds", tmp_path)

    return write_and_read


def create_blood_gas(collection_minute, pao2_minute, type_minute, pao2, specimen_type):
    return [
        (to_datetime(collection_minute), "LAB//SPECIMEN_COLLECTED//50821//STAT"),
        (to_datetime(collection_minute), "LAB//SPECIMEN_COLLECTED//52033//UNK"),
        (to_datetime(pao2_minute), "LAB//RESULT//50821//mm Hg", pao2),
        (to_datetime(type_minute), "LAB//RESULT//52033//UNK", None, specimen_type),
    ]


def test_chart_rows_and_infusions_are_read(read_events):
    result = read_events(
        [
            (to_datetime(5), "ICU_CHART//220045//bpm", 80),
            (to_datetime(5), "ICU_CHART//223761//UNK", 98.6),
            (to_datetime(0), "INFUSION//START//221906//mcg/kg/min", 0.1),
            (to_datetime(60), "INFUSION//END//221906//mg", 0.48),
            (to_datetime(0), "INFUSION//START//222315//units/hour", 2.4),
            (to_datetime(90), "INFUSION//END//222315//units", 3.6),
        ]
    )
    assert (get_timeline(result, "heart_rate"), get_timeline(result, "temperature")) == ([(5, 80)], [(5, 37)])
    assert get_timeline(result, "norepinephrine") == [(0, 0.1), (60, 0)]
    assert get_timeline(result, "vasopressin") == [(0, 0.04), (90, 0)]


@pytest.mark.parametrize("weight_code", ["SUBJECT_WEIGHT_AT_INFUSION", "SUBJECT_WEIGHT_AT_INFUSION//KG"])
def test_rate_per_minute_uses_the_dosing_weight(read_events, weight_code):
    infusion = [
        (to_datetime(0), "INFUSION//START//221906//mcg/min", 8),
        (to_datetime(60), "INFUSION//END//221906//mg", 0.48),
    ]
    assert get_timeline(read_events([*infusion, (to_datetime(0), weight_code, 80)]), "norepinephrine") == [
        (0, 0.1),
        (60, 0),
    ]


@pytest.mark.parametrize("code", ["10CM//J189", "9CM//486", "10//J189"])
def test_diagnoses_are_read_with_or_without_the_cm_suffix(tmp_path, code):
    write_meds_events(tmp_path, [*make_meds_stay(), (to_datetime(100), f"DIAGNOSIS//ICD//{code}")])
    path = tmp_path / "data/train/1.parquet"
    pl.read_parquet(path).with_columns(hadm_id=10).write_parquet(path)
    assert read_source("meds", tmp_path).stays["pneumonia"].to_list() == [True]


def test_diagnoses_without_an_admission_id_are_linked_by_patient_and_time(tmp_path):
    stay_events = [(0, "ICU_ADMISSION//MICU"), (5, "ICU_CHART//220045//bpm"), (50, "ICU_DISCHARGE//MICU")]
    stay_events += [(60, "HOSPITAL_DISCHARGE//HOME")]
    pneumonia = "DIAGNOSIS//ICD//10CM//J189"
    rows = [(patient_id, minute, code) for patient_id in (1, 2, 3) for minute, code in stay_events]
    rows += [(1, 60, pneumonia), (2, -9000, pneumonia), (2, 9000, pneumonia)]
    events = [(patient_id, to_datetime(minute), code, 80.0) for patient_id, minute, code in sorted(rows)]
    (tmp_path / "data").mkdir()
    columns = ["subject_id", "time", "code", "numeric_value"]
    pl.DataFrame(events, columns, orient="row").write_parquet(tmp_path / "data/0.parquet")
    assert read_source("meds", tmp_path).stays.sort("patient_id")["pneumonia"].to_list() == [True, False, False]


def test_gas_is_joined_to_its_specimen_type_by_collection_time(read_events):
    gases = create_blood_gas(10, 14, 12, 95, "ART.") + create_blood_gas(60, 66, 63, 40, "VEN.")
    assert get_timeline(read_events(gases), "pao2") == [(14, 95)]


def test_gas_is_not_arterial_if_two_specimens_are_pending(read_events):
    gases = create_blood_gas(10, 20, 11, 40, "VEN.") + create_blood_gas(15, 22, 16, 95, "ART.")
    assert get_timeline(read_events(gases), "pao2") == []


def test_demo_stays_and_events_are_equal_in_both_vocabularies(real_data, tmp_path):
    path = real_data / "mimic-iv-demo-meds/data/held_out/0.parquet"
    rows, code = pl.read_parquet(path), pl.col("code")
    new_code = (
        pl.when(code.str.starts_with("INFUSION_"))
        .then(pl.format("{}//{}", code.str.replace("_", "//"), pl.col("unit").fill_null("UNK")))
        .otherwise(code.str.replace("^LAB(//2)", "ICU_CHART$1").str.replace("^(DIAGNOSIS//ICD//(?:9|10))", "${1}CM"))
    )
    results = []
    for name, version_rows in {"old": rows, "new": rows.with_columns(code=new_code).drop("unit")}.items():
        (tmp_path / name / "data").mkdir(parents=True)
        version_rows.write_parquet(tmp_path / name / "data/0.parquet")
        results.append(read_source("meds", tmp_path / name))
    old_result, new_result = results
    assert {"heart_rate", "propofol"} <= set(new_result.events["concept"])
    assert new_result.stays["hypertension"].any()
    assert new_result.events.equals(old_result.events)
    assert new_result.stays.equals(old_result.stays)
