import pytest

from icuflow.errors import IcuflowError
from icuflow.readers import delimited
from tests.sources.exports import as_frame, format_hour, to_hours
from tests.sources.reading import read_source

IDS = {"subject_id": 1, "hadm_id": 10}
ADMISSION = IDS | {
    "admittime": format_hour(10),
    "dischtime": format_hour(200),
    "deathtime": None,
    "hospital_expire_flag": 0,
}
PATIENT = {"subject_id": 1, "gender": "F", "anchor_age": 60, "anchor_year": 2020, "dod": "2024-01-01"}


def make_chart_row(itemid, valuenum, hour=15, **overrides):
    return IDS | {"stay_id": 100, "itemid": itemid, "charttime": format_hour(hour), "valuenum": valuenum} | overrides


def make_lab_row(itemid, valuenum, hour=15, **overrides):
    return {
        "subject_id": 1,
        "hadm_id": None,
        "itemid": itemid,
        "charttime": format_hour(hour),
        "valuenum": valuenum,
    } | overrides


def read_tables(directory, settings=None, **overrides):
    icu_stay = IDS | {"stay_id": 100, "first_careunit": "MICU", "intime": format_hour(14), "outtime": format_hour(62)}
    tables = {
        "icustays": [icu_stay],
        "admissions": [ADMISSION],
        "patients": [PATIENT],
        "chartevents": [make_chart_row(220045, 80)],
    }
    for name, rows in (tables | overrides).items():
        if rows:
            as_frame(rows).write_csv(directory / f"{name}.csv")
    return read_source("mimic-iv", directory, **(settings or {}))


@pytest.mark.parametrize(
    ("outcome", "death"),
    [({"deathtime": format_hour(20), "hospital_expire_flag": 1}, 20), ({"hospital_expire_flag": 1}, 200), ({}, None)],
)
def test_death_is_read_from_admissions_and_never_from_dod(tmp_path, outcome, death):
    stays = read_tables(tmp_path, admissions=[ADMISSION | outcome]).stays
    assert (stays["died"].item(), to_hours(stays["death_time"].item())) == (death is not None, death)


@pytest.mark.parametrize("time_zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    ("deathtime", "expected_after", "expected_time"),
    [(None, 48, 72), (format_hour(48), 48, 72), (format_hour(60), None, 60)],
)
def test_midnight_dischtime_or_deathtime_is_a_date(tmp_path, time_zone, deathtime, expected_after, expected_time):
    admission = ADMISSION | {"dischtime": format_hour(48), "deathtime": deathtime, "hospital_expire_flag": 1}
    stays = read_tables(tmp_path, {"time_zone": time_zone}, admissions=[admission]).stays
    times = stays.select("death_after", "death_time", "hospital_discharge_time").row(0)
    hours = [time and round(to_hours(time)) - (5 if time_zone else 0) for time in times]
    assert hours == [expected_after, expected_time, expected_time]


def test_zoned_and_naive_tables_need_a_time_zone(tmp_path):
    with pytest.raises(IcuflowError, match="time_zone"):
        read_tables(
            tmp_path, admissions=[ADMISSION | {"admittime": format_hour(10) + "Z", "dischtime": format_hour(200) + "Z"}]
        )


def test_hospital_transfer_is_flagged_and_its_location_is_hindsight(tmp_path):
    result = read_tables(tmp_path, admissions=[ADMISSION | {"discharge_location": "ACUTE HOSPITAL"}])
    assert result.stays["transferred"].item()
    assert "discharge_location" in result.extract.facts.hindsight


@pytest.mark.parametrize(("anchor_age", "age"), [(60, 64), (91, 90)])
def test_age_is_computed_at_admission_and_top_coded_if_masked(tmp_path, anchor_age, age):
    assert read_tables(tmp_path, patients=[PATIENT | {"anchor_age": anchor_age}]).stays["age"].item() == age


def test_lab_without_an_admission_id_is_linked_by_time_and_known_at_storetime(tmp_path):
    labs = [make_lab_row(50813, 2.5, hour=12, storetime=format_hour(16)), make_lab_row(50813, 9, hour=-500)]
    result = read_tables(tmp_path, labevents=labs)
    assert result.events.filter(concept="lactate").select("hour", "known_hour", "value").rows() == [(-2, 2, 2.5)]
    assert result.row_counts.dropped == {"patient had no stay at that time": 1}


def test_lab_result_copied_to_chartevents_is_deduplicated(tmp_path):
    assert read_tables(
        tmp_path, labevents=[make_lab_row(50931, 140)], chartevents=[make_chart_row(220621, 140)]
    ).get_values("glucose") == [140]


def test_result_below_the_detection_limit_is_read_from_comments(tmp_path):
    assert read_tables(tmp_path, labevents=[make_lab_row(51003, None, value="___", comments="<0.01.")]).get_values(
        "troponin_t"
    ) == [0.01]


def test_only_arterial_specimens_map_to_pao2_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    results = [make_lab_row(50821, value, specimen_id=specimen) for specimen, value in enumerate([95, 40, 60])]
    type_rows = [
        make_lab_row(52033, None, specimen_id=specimen, value=specimen_type)
        for specimen, specimen_type in enumerate(["ART.", "VEN."])
    ]
    assert read_tables(tmp_path, labevents=results + type_rows).get_values("pao2") == [95]


def test_irrigant_is_netted_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    rows = [(227488, 3000, 15), (226559, 0, 16), (226559, 50, 17), (227489, 3200, 15)]
    outputs = [make_chart_row(item, None, hour, value=value) for item, value, hour in rows]
    assert read_tables(tmp_path, outputevents=outputs).get_values("urine_output") == [200, 0, 50]


def test_intubated_patient_has_gcs_components_and_a_flag(tmp_path):
    result = read_tables(tmp_path, chartevents=[make_chart_row(223900, 1, value="No Response-ETT")])
    assert (result.get_values("gcs_verbal"), result.get_values("intubated")) == ([1], [1])


def test_infusion_is_an_interval_with_a_rate_per_kilogram(tmp_path):
    row = {
        "stay_id": 100,
        "itemid": 221906,
        "starttime": format_hour(15),
        "endtime": format_hour(18),
        "storetime": format_hour(16),
    }
    result = read_tables(tmp_path, inputevents=[row | {"rate": 8, "rateuom": "mcg/min", "patientweight": 80}])
    assert result.events.filter(concept="norepinephrine").drop("stay_id", "concept").rows() == [(1, 2, 4, 0.1)]


def test_missing_optional_table_is_reported_with_its_concepts(tmp_path):
    missing = read_tables(tmp_path).extract.missing
    assert "lactate" in missing["labevents"]
    assert "glucose" not in missing["labevents"]  # chartevents has finger-stick glucose
    assert "pneumonia" in missing["diagnoses_icd"]


def test_missing_required_table_is_rejected(tmp_path):
    with pytest.raises(IcuflowError, match="no table 'chartevents'"):
        read_tables(tmp_path, chartevents=None)


def test_billing_codes_map_to_hindsight_groups(tmp_path):
    result = read_tables(tmp_path, diagnoses_icd=[IDS | {"icd_code": "J129", "icd_version": 10}])
    assert result.stays.select("viral_pneumonia", "diabetes").row(0) == (True, False)
    assert "viral_pneumonia" in result.extract.facts.hindsight


def test_hospital_stays_have_an_icu_transfer_time(tmp_path):
    ward_only = ADMISSION | {"hadm_id": 11, "admittime": format_hour(1000), "dischtime": format_hour(1050)}
    result = read_tables(
        tmp_path, {"stays": "hospital"}, admissions=[ADMISSION, ward_only], labevents=[make_lab_row(50813, 2, 1001)]
    )
    assert [to_hours(time) for time in result.stays["icu_transfer_time"]] == [14, None]
    assert result.events.select("stay_id", "concept", "hour").rows() == [("10", "heart_rate", 5), ("11", "lactate", 1)]
    assert result.extract.facts.no_icu_deaths


@pytest.fixture(scope="module")
def demo(real_data):
    return read_source("mimic-iv", real_data / "mimic-iv-demo")


def test_demo_has_140_stays_and_accounts_for_every_row(demo):
    assert (len(demo.stays), demo.stays["patient_id"].n_unique()) == (140, 100)
    assert demo.stays.filter("died")["admission_id"].n_unique() == 15
    assert demo.row_counts.read + demo.row_counts.added == len(demo.events) + demo.row_counts.dropped.total()
    assert not demo.row_counts.unknown_units
    assert not demo.extract.missing


def test_small_blocks_change_no_event_and_no_count(demo, real_data, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**21)
    result = read_source("mimic-iv", real_data / "mimic-iv-demo")
    assert result.events.equals(demo.events)
    assert result.row_counts == demo.row_counts
