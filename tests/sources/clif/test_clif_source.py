"""The rules of CLIF. tests/sources/standard has the cases that all EMR standards share."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.features.materialization import materialize_features
from icuflow.sources.clif import drugs
from tests.sources.reading import read_source

START = datetime(2024, 1, 1, 8, 30, tzinfo=UTC)
TIME_COLUMNS = {
    "labs": "lab_collect_dttm",
    "medication_admin_continuous": "admin_dttm",
    "medication_admin_intermittent": "admin_dttm",
    "microbiology_culture": "collect_dttm",
    "intake_output": "intake_dttm",
    "airway": "placed_dttm",
}


def at(hours):
    return None if hours is None else START + timedelta(hours=hours)


def admission(start=-5, end=100, category="home", **cells):
    times = {"admission_dttm": at(start), "discharge_dttm": at(end)}
    return {"patient_id": "P", "age_at_admission": 60, "discharge_category": category, **times, **cells}


def unit(start=0, end=48, category="icu", **cells):
    return {"hospital_id": "A", "in_dttm": at(start), "out_dttm": at(end), "location_category": category, **cells}


def vital(category="heart_rate", value=80.0, hour=1, **cells):
    return {"vital_category": category, "vital_value": value, "hour": hour, **cells}


def lab(category="lactate", value=2.0, result_hour=2, **cells):
    return {"lab_category": category, "lab_value_numeric": value, "lab_result_dttm": at(result_hour), **cells}


def infusion(hour, dose=0.1, action="going", unit="mcg/kg/min", category="norepinephrine", **cells):
    cells |= {"med_dose": dose, "med_dose_unit": unit, "mar_action_category": action}
    return {"hour": hour, "med_category": category, **cells}


def build_frames(tables):
    """Return a frame for each list of rows that is not None. A row has the hospitalization H, and `hour` 1."""
    frames = {}
    for name, rows in tables.items():
        if rows is not None:
            time_column = TIME_COLUMNS.get(name, "recorded_dttm")
            rows = [{"hospitalization_id": "H", time_column: at(row.get("hour", 1))} | row for row in rows]
            frame = pl.DataFrame(rows, infer_schema_length=None).drop("hour", strict=False)
            frames[name] = frame.with_columns(pl.col(pl.Datetime("us", "*")).dt.cast_time_unit("ns"))
    return frames


def build_export(**tables):
    defaults = {"patient": [{"patient_id": "P"}], "hospitalization": [admission()], "adt": [unit()]}
    return build_frames(defaults | {"vitals": [vital()]} | tables)


BOTH_FORMATS = pytest.mark.parametrize("read", ["parquet", "csv"], indirect=True)


@pytest.fixture
def read(request, tmp_path):
    suffix = getattr(request, "param", "parquet")

    def read_tables(settings=None, **tables):
        for name, frame in build_export(**tables).items():
            getattr(frame, f"write_{suffix}")(tmp_path / f"clif_{name}.{suffix}")
        return read_source("clif", tmp_path, **settings or {})

    return read_tables


def get_rows(result, concept, *columns):
    return result.events.filter(concept=concept).select(columns or ("hour", "value")).rows()


JOINED, SECOND = {"hospitalization_joined_id": "J"}, {"hospitalization_id": "H2"}
TRANSFER = [admission(-5, 10, "Acute Care Hospital", **JOINED), admission(13, 48, "Expired", **JOINED, **SECOND)]
TRANSFER_UNITS = [unit(0, 10), unit(13, 48, hospital_id="B", **SECOND)]
STAY_CASES = {
    "joined hospitalizations": (
        {"hospitalization": TRANSFER, "adt": TRANSFER_UNITS},
        [{"admission_id": "H", "site": "A", "discharge_time": at(48), "died": True, "transferred": False}],
    ),
    "a transfer that is not joined": (
        {"hospitalization": [admission(-5, 10, "acute_care_hosp"), admission(13, 48, **SECOND)], "adt": TRANSFER_UNITS},
        [{"died": False, "transferred": True}, {"site": "B", "transferred": False}],
    ),
    "a joined id that is used again": (
        {"hospitalization": [admission(**JOINED), admission(900, 950, "expired", **JOINED, **SECOND)]},
        [{"died": False, "hospital_discharge_time": at(100)}],
    ),
    "an operation between ICU rows": (
        {"adt": [unit(0, 10, "ICU"), unit(10, 15, "Procedural"), unit(15, 48)]},
        [{"admit_time": at(0), "discharge_time": at(48)}],
    ),
    "an operation and then the ward": (
        {"adt": [unit(0, 10), unit(10, 15, "procedural"), unit(15, 20, "stepdown"), unit(20, 48)]},
        [{"discharge_time": at(10), "next_icu_admit_time": at(20)}, {"admit_time": at(20)}],
    ),
    "rows with one start": ({"adt": [unit(0, 0), unit(), unit(0, None)]}, [{"discharge_time": at(48)}]),
    "still admitted at the extract": (
        {"hospitalization": [admission(end=48, category="Still Admitted")]},
        [{"discharge_time": None, "hospital_discharge_time": None, "died": None}],
    ),
    "still admitted on the ward": (
        {"hospitalization": [admission(category="still_admitted")]},
        [{"discharge_time": at(48), "hospital_discharge_time": None, "died": None}],
    ),
    "a missing destination": ({"hospitalization": [admission(category="Missing")]}, [{"died": None}]),
    "a missing destination and a later death": (
        {"hospitalization": [admission(category=None)], "patient": [{"patient_id": "P", "death_dttm": at(900)}]},
        [{"died": False, "post_discharge_death_time": at(900)}],
    ),
    "hospice": ({"hospitalization": [admission(category="Hospice")]}, [{"died": False, "age": 60}]),
    "a date of death stored as midnight": (
        {
            "hospitalization": [admission(-5, 6, "expired")],
            "adt": [unit(0, 6)],
            "patient": [{"patient_id": "P", "death_dttm": at(-8.5)}],
        },
        [{"death_time": at(6)}],
    ),
}


@pytest.mark.parametrize(("tables", "expected"), STAY_CASES.values(), ids=STAY_CASES)
def test_stays(read, tables, expected):
    stays = read(**tables).stays.to_dicts()
    assert [{name: stay[name] for name in row} for stay, row in zip(stays, expected, strict=True)] == expected


def test_hospital_stay_spans_joined_hospitalizations_and_excludes_emergency_visits(read):
    result = read(
        {"stays": "hospital"},
        hospitalization=[*TRANSFER, admission(-900, -895, hospitalization_id="H0")],
        adt=[*TRANSFER_UNITS, unit(-900, -895, "ed", hospitalization_id="H0")],
        vitals=[vital(hour=20, **SECOND)],
        hospital_diagnosis=[{"diagnosis_code": "J18.9", "diagnosis_code_format": "ICD10CM", **SECOND}],
    )
    assert result.stays.select("stay_id", "site", "discharge_time", "pneumonia").rows() == [("H", "A", at(48), True)]
    assert get_rows(result, "heart_rate") == [(25, 80)]
    assert {"pneumonia", "discharge_location"} <= set(result.extract.facts.hindsight)


def test_site_can_be_the_kind_of_icu(read):
    assert read({"site": "location_type"}, adt=[unit(location_type="Burn ICU")]).stays["site"].item() == "burn_icu"


@BOTH_FORMATS
def test_vital_is_known_when_it_is_recorded(read):
    result = read(vitals=[vital(hour=3, measured_dttm=at(1)), vital("Heart_Rate", hour=5)])
    assert get_rows(result, "heart_rate", "hour", "known_hour") == [(1, 3), (5, 5)]


@BOTH_FORMATS
def test_result_time_is_the_known_time_and_a_missing_one_is_delayed(read):
    labs = [lab(), lab(hour=3), lab(hour=5, result_hour=None), lab(hour=None, result_hour=12)]
    result = read(labs=labs)
    assert get_rows(result, "lactate", "hour", "known_hour") == [(1, 2), (3, 3), (5, 9), (12, 12)]
    assert result.extract.facts.lab_delay == "4h"
    assert read(labs=[lab()]).extract.facts.lab_delay is None


@pytest.mark.parametrize(
    ("row", "concept", "expected"),
    [
        (lab("creatinine", 1.0, lab_specimen_category="plasma_blood"), "creatinine", [1]),
        (lab("creatinine", 1.0, lab_specimen_category="Blood/Plasma/Serum"), "creatinine", [1]),
        (lab("creatinine", 40.0, lab_specimen_category="urine"), "creatinine", []),
        (lab("creatinine", 40.0, lab_specimen_name="Pleural Fluid"), "creatinine", []),
        (lab(None, 40.0, lab_name="Creatinine"), "creatinine", []),
        (lab("wbc", 300.0, lab_specimen_category="bal"), "wbc", []),
        (lab("calcium_ionized", 2.0), "ionized_calcium", [pytest.approx(0.5, 0.01)]),
        (lab("calcium_ionized", 1.2, reference_unit="mmol/L"), "ionized_calcium", [1.2]),
        (lab("troponin_t", 14.0), "troponin_t", [0.014]),
        (lab("crp", 50.0, reference_unit="MG/L"), "crp", [50]),
        (lab("crp", 50.0, reference_unit="titre"), "crp", []),
        (lab("ph_arterial", 7.3, reference_unit="(no units)"), "ph", [7.3]),
        (lab("troponin_i", None, lab_value="<10"), "troponin_i", [0.01]),
        (lab("BILIRUBIN_TOTAL", 3.0), "bilirubin", [3]),
    ],
)
def test_laboratory_values(read, row, concept, expected):
    assert read(labs=[row]).events.drop_nans("value").filter(concept=concept)["value"].to_list() == expected


@BOTH_FORMATS
def test_untestable_verbal_response_is_flagged(read):
    cells = [(5.0, None), (0.0, None), (None, "1T"), (1.0, "No Response-ETT"), (1.0, None)]
    rows = [
        {"hour": hour, "assessment_category": "GCS_verbal", "numerical_value": value, "categorical_value": text}
        for hour, (value, text) in enumerate(cells)
    ]
    result = read(patient_assessments=rows)
    assert result.get_values("gcs_verbal") == [5, 1, 1, 1, 1]
    assert get_rows(result, "intubated") == [(0, 0), (1, 1), (2, 1), (3, 1)]


@BOTH_FORMATS
def test_devices_of_both_versions_give_ventilation(read):
    cells = [("IMV", "Assist Control-Volume Control"), ("nippv", "pressure_control"), ("High Flow NC", None)]
    cells += [(None, "simv"), ("Trach Collar", None), ("other", None), ("room_air", None)]
    rows = [{"hour": hour, "device_category": row[0], "mode_category": row[1]} for hour, row in enumerate(cells)]
    result = read(respiratory_support=rows, airway=[{"hour": 9, "airway_category": "ett", "removed_dttm": at(12)}])
    assert get_rows(result, "ventilation") == [(0, 1), (1, 0), (2, 0), (3, 1), (4, 0), (6, 0), (9, 1)]
    assert result.get_values("noninvasive_ventilation") == [0, 1, 0, 0, 0, 0]
    assert result.get_values("supplemental_oxygen") == [1, 1, 1, 1, 1, 0]
    assert result.get_values("ventilator_mode") == [4, 1, 3]


@pytest.mark.parametrize("name", ["crrt_therapy", "renal_replacement_therapy", "intermittent_dialysis"])
def test_dialysis_setting_lasts_two_hours(read, name):
    assert get_rows(read(**{name: [{"blood_flow_rate": 200}]}), "dialysis", "hour", "end_hour") == [(1, 3)]


@BOTH_FORMATS
def test_urine_is_net_of_the_irrigant_in_another_table(read):
    def output(hour, category, value):
        return {"hour": hour, "output_category": category, "output_group": "urine", "output_value": value}

    result = read(
        output=[output(2, "indwelling_urinary_catheter", 3200), output(3, None, 50), output(4, "urethral", 0)],
        input=[{"input_category": name, "input_volume": 3000} for name in ("flush_irrigation_urine", "po_intake")],
    )
    assert get_rows(result, "urine_output") == [(2, 200), (3, 50), (4, 0)]


def test_urine_of_version_2_is_found_by_name(read):
    cells = [("Bladder Irrigation", 1, 3000), ("Urine (Foley)", 0, 3200), ("Urine Occurrence", 0, 1), ("Urine", 1, 9)]
    rows = [
        dict(zip(("fluid_name", "in_out_flag", "amount"), row, strict=True), hour=hour)
        for hour, row in enumerate(cells)
    ]
    assert get_rows(read(intake_output=rows), "urine_output") == [(1, 200)]


def test_only_given_systemic_antibacterial_drugs_count(read):
    cells = [("cefepime", "iv", "given"), ("cefepime", "iv", "not_given"), ("erythromycin", "ocular", "given")]
    cells += [("acyclovir", "iv", "given"), ("polymyxin_b", "iv", "Given"), ("polymyxin_b", "topical", "given")]
    names = ("med_category", "med_route_category", "mar_action_category")
    result = read(
        medication_admin_intermittent=[dict(zip(names, row, strict=True), hour=hour) for hour, row in enumerate(cells)],
        microbiology_culture=[{"fluid_category": None}, {"hour": 2, "hospitalization_id": None, "patient_id": "P"}],
    )
    assert get_rows(result, "antibiotic") == [(0, 1), (4, 1)]
    assert get_rows(result, "culture") == [(1, 1), (2, 1)]


@BOTH_FORMATS
def test_stop_applies_only_to_the_order_that_runs(read):
    rows = [infusion(0, 0.1, "start", med_order_id="A"), infusion(1, 0.2, "start", med_order_id="B")]
    rows += [infusion(2, 0.1, "stop", med_order_id="A")]
    rows += [infusion(3, 0.2, action, med_order_id="B") for action in ("Stop", "verify")]
    rows += [infusion(4, med_route_category="inhaled"), infusion(5, action="other")]
    result = read(medication_admin_continuous=rows[::-1])
    assert get_rows(result, "norepinephrine") == [(0, 0.1), (1, 0.2), (3, 0)]
    assert {drugs.REPLACED_ORDER, drugs.STOPPED_ORDER, drugs.NOT_ADMINISTERED} <= set(result.row_counts.dropped)


def test_mapping_takes_categories_names_specimens_and_columns(read):
    mapping = {
        "concepts": {name: {"range": [0, 500]} for name in ("urine_creatinine", "morse", "flow")},
        "codes": {"Morse Fall Scale": "morse", "PULSE (monitor)": "heart_rate", "flow_rate_set": "flow"},
        "tables": {"labs": {"codes": {"creatinine_urine": "urine_creatinine"}}, "clif_crrt_therapy": {}},
    }
    result = read(
        {"mapping": mapping},
        vitals=[vital(None, vital_name="Pulse (Monitor)")],
        labs=[lab("creatinine", 90.0, None, lab_specimen_category="urine")],
        patient_assessments=[{"assessment_category": "morse_fall_scale", "numerical_value": 25}],
        respiratory_support=[{"device_category": None, "flow_rate_set": 60}],
    )
    expected = [("flow", 1, 60), ("heart_rate", 1, 80), ("morse", 1, 25), ("urine_creatinine", 5, 90)]
    assert result.events.select("concept", "known_hour", "value").rows() == expected


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        *(({name: None}, f"has no table 'clif_{name}'") for name in ("patient", "hospitalization", "adt", "vitals")),
        ({"adt": [unit(category="ward")]}, "clif_adt.* has no row whose location_category is icu"),
        ({"labs": [{"lab_category": "lactate"}]}, "clif_labs.* has no column 'lab_value_numeric'"),
        ({"labs": [lab(lab_collect_dttm="soon")]}, "clif_labs.*lab_collect_dttm.*not a time"),
        ({"vitals": [vital(recorded_dttm=f"2024-01-01 10:00{zone}") for zone in ("Z", "")]}, "vitals.*time_zone"),
        ({"vitals": [vital("temp_c", "37,5")]}, "clif_vitals.*decimal_mark"),
    ],
)
def test_invalid_export_is_an_error_that_names_the_table(read, tables, message):
    with pytest.raises(IcuflowError, match=message):
        read(**tables)


def test_tables_without_rows_and_hospital_stays_without_adt_are_read(tmp_path):
    headers = {
        "labs": "lab_category,lab_value,lab_collect_dttm,lab_result_dttm",
        "patient_assessments": "assessment_category,numerical_value,recorded_dttm",
        "respiratory_support": "device_category,recorded_dttm",
        "medication_admin_continuous": "med_category,med_dose,med_dose_unit,admin_dttm",
        "output": "output_category,output_value,recorded_dttm",
        "input": "input_category,input_volume,recorded_dttm",
        "hospital_diagnosis": "diagnosis_code,diagnosis_code_format",
    }
    for name, frame in build_export(adt=None).items():
        frame.write_csv(tmp_path / f"{name}.csv")
    for name, header in headers.items():
        (tmp_path / f"{name}.csv").write_text(f"hospitalization_id,{header}\n")
    assert get_rows(read_source("clif", tmp_path, stays="hospital"), "heart_rate") == [(6, 80)]


@pytest.mark.cluster
def test_catalog_tables_equal_frames(spark, tmp_path):
    rates = [infusion(1, 0.1, "start"), infusion(2, 0.1, "stop")]
    frames = build_export(labs=[lab(), lab(hour=3, result_hour=None)], medication_admin_continuous=rates)
    spark.sql("CREATE SCHEMA clif_export")
    for name, frame in frames.items():
        rows = spark.createDataFrame(frame.cast({pl.Datetime("ns", "UTC"): pl.Datetime("us", "UTC")}).to_arrow())
        rows.write.format("parquet").saveAsTable(f"clif_export.{name}")
    lake = icuflow.ingest("clif", "catalog:clif_export", lake=tmp_path / "catalog")
    expected = icuflow.ingest("clif", frames, lake=tmp_path / "frames")
    assert lake.read("timelines").to_pylist() == expected.read("timelines").to_pylist()


def read_feature(lake, concept):
    """Return the last value of `concept` at each of the hours 1 to 8."""
    study = {
        "name": "clif",
        "samples": {"every": "1h"},
        "features": [{"concepts": [concept], "window": "24h", "statistics": ["last"]}],
        "outcome": {"event": "hospital_death", "lookaheads": ["24h"]},
    }
    table = materialize_features(icuflow.load_study(study), lake).table
    rows = pl.DataFrame(lake.read(table)).filter(pl.col("hour").is_between(1, 8)).sort("hour")
    return rows.select(pl.col(f"^{concept}_last.*$").cast(pl.Float64).round(4)).to_series().to_list()


def test_frames_give_corrected_results_and_rates_as_they_were_known(tmp_path):
    labs = [lab(value=21.0), lab(value=2.1, result_hour=4), lab(value=None, result_hour=None, lab_value="pending")]
    labs += [lab("glucose", 100.0, lab_order_category="bmp"), lab("glucose", 100.0, 1, lab_order_category="poc")]
    rates = [infusion(1.5, 8.0, "start", "mcg/min"), infusion(2.5, None, "verify"), infusion(3.5, 5.0, unit="mL/hr")]
    rates += [infusion(4.5, 8.0, unit=None), infusion(5.5, 0.3), infusion(6.5, 0.3, "stop")]
    frames = build_export(labs=labs, vitals=[vital("weight_kg", 80.0, 0)], medication_admin_continuous=rates)
    lake = icuflow.ingest("clif", frames, lake=tmp_path / "lake")
    assert read_feature(lake, "lactate") == [None, 21, 21, 2.1, 2.1, 2.1, 2.1, 2.1]
    assert read_feature(lake, "glucose") == [100] * 8
    assert read_feature(lake, "norepinephrine")[1:] == [0.1, 0.1, None, None, 0.3, 0, 0]
    assert read_feature(lake, "vasopressors")[1:] == [1, 1, 1, 1, 1, 0, 0]

    increment = build_frames({"labs": [lab(value=None, result_hour=7, lab_value="Cancelled")]})
    lake = icuflow.ingest("clif", increment, lake=lake, append=True)
    assert read_feature(lake, "lactate") == [None, 21, 21, 2.1, 2.1, 2.1, None, None]


def test_increment_continues_a_stay_in_the_joined_hospital(tmp_path):
    frames = build_export(hospitalization=TRANSFER[:1], adt=TRANSFER_UNITS[:1])
    lake = icuflow.ingest("clif", frames, lake=tmp_path / "lake")
    (first_stay,) = lake.read("stays").to_pylist()
    increment = build_frames({"hospitalization": TRANSFER[1:], "adt": TRANSFER_UNITS[1:]})
    (stay,) = icuflow.ingest("clif", increment, lake=lake, append=True).read("stays").to_pylist()
    assert (first_stay["transferred"], stay["transferred"], stay["died"]) == (True, False, True)
    assert stay["stay_id"] == first_stay["stay_id"]
