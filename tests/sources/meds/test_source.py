from datetime import datetime

import numpy as np
import pytest

from icuflow.cohort.samples import Samples
from icuflow.durations import HOUR
from icuflow.errors import IcuflowError
from icuflow.features.definition import FeatureDefinition
from icuflow.readers import batch, columnar
from icuflow.timelines.batch import get_timestamps
from tests.builders import compute_features
from tests.sources.published import (
    DAY,
    StayCase,
    assemble_result,
    get_hours_after_admission,
    get_timeline,
    make_meds_stay,
    to_datetime,
    write_meds_events,
)
from tests.sources.reading import read_source


@pytest.fixture
def read_events(tmp_path):
    def write_and_read(events, **settings):
        write_meds_events(tmp_path, events)
        return read_source("meds", tmp_path, **settings)

    return write_and_read


@pytest.mark.parametrize(
    ("death", "location", "died", "hour"),
    [
        (to_datetime(30 * 60), "UNK", True, 30),
        (to_datetime(400 * DAY), "UNK", False, None),
        (datetime(2150, 1, 13), "HOSPICE", False, None),  # the date of discharge, but after it
        (datetime(2150, 1, 13), "DIED", True, 12 * 24),
    ],
)
def test_only_in_hospital_deaths_count(read_events, death, location, died, hour):
    result = read_events(
        [*make_meds_stay()[:-1], (to_datetime(12 * DAY), f"HOSPITAL_DISCHARGE//{location}"), (death, "MEDS_DEATH")]
    )
    assert result.stays["died"].to_list() == [died]
    assert get_hours_after_admission(result, "death_time") == [hour]


@pytest.mark.parametrize("time_zone", [None, "Asia/Tokyo"])
def test_a_death_on_the_day_of_a_midnight_hospital_discharge_is_in_hospital(read_events, time_zone):
    end_events = [(datetime(2150, 1, 13), "HOSPITAL_DISCHARGE//UNK"), (to_datetime(12 * DAY), "MEDS_DEATH")]
    result = read_events([*make_meds_stay()[:-1], *end_events], time_zone=time_zone)
    assert get_hours_after_admission(result, "death_time") == [12 * 24]


def test_date_only_death_on_the_admission_day_is_not_read_as_midnight(read_events):
    events = [
        (to_datetime(0), "ICU_ADMISSION"),
        (to_datetime(360), "ICU_DISCHARGE"),
        (datetime(2150, 1, 1), "MEDS_DEATH"),
    ]
    assert get_hours_after_admission(read_events(events), "death_time") == [6]


def test_stays_without_ids_are_numbered_and_end_at_the_next_discharge(read_events):
    second_stay = [
        (to_datetime(5 * DAY), "ICU_ADMISSION//SICU"),
        (to_datetime(6 * DAY), "ICU_DISCHARGE"),
        (to_datetime(5 * DAY), "heart_rate", 80),
    ]
    result = read_events(make_meds_stay(StayCase(died=True)) + second_stay)
    assert result.stays.select("stay_id", "site", "died").rows() == [("1-1", "MICU", True), ("1-2", "SICU", True)]
    assert get_hours_after_admission(result, "discharge_time") == [48, 24]
    assert result.events["stay_id"].to_list() == ["1-2"]


def test_open_stay_has_no_outcome(read_events):
    assert read_events(make_meds_stay()[:3]).stays.select("discharge_time", "died").rows() == [(None, None)]


def test_start_and_end_events_become_intervals(read_events):
    interval_events = [(to_datetime(0), "INFUSION_START//221906", 0.1), (to_datetime(60), "INFUSION_END//221906", 480)]
    interval_events += [(to_datetime(0), "PROCEDURE//START//225792"), (to_datetime(90), "PROCEDURE//END//225792")]
    result = read_events(make_meds_stay() + interval_events)
    assert get_timeline(result, "norepinephrine") == [(0, 0.1), (60, 0)]
    assert get_timeline(result, "ventilation") == [(0, 1), (90, 0)]


def test_gases_are_arterial_only_if_marked_and_keep_their_precision(read_events):
    gases = [
        (to_datetime(10), "LAB//RESULT//50820//units", 7.33),
        (to_datetime(10), "LAB//RESULT//52033//UNK", None, "ART."),
    ]
    assert get_timeline(
        read_events([*make_meds_stay(), *gases, (to_datetime(20), "LAB//50820//units", 7.2)]), "ph"
    ) == [(10, 7.33)]


def test_intubated_patient_has_gcs_components_and_a_flag_but_no_gcs_of_15(read_events):
    components = [(to_datetime(5), f"LAB//{item}//UNK", 1, "No Response-ETT") for item in (220739, 223900, 223901)]
    result = read_events(make_meds_stay() + components)
    assert (get_timeline(result, "gcs"), get_timeline(result, "intubated")) == ([(5, 3)], [(5, 1)])


def test_custom_vocabulary_needs_only_a_mapping_file(read_events, tmp_path):
    mapping = tmp_path / "mapping.yaml"
    mapping.write_text(
        "admission_code: ENTRY\ndischarge_code: EXIT\n"
        "patterns: {'VITALS//PULSE*': heart_rate}\ncodes: {LOAD: nursing_load}\n"
        "concepts: {nursing_load: {range: [0, 200]}}"
    )
    events = [
        (to_datetime(0), "ENTRY//North"),
        (to_datetime(9), "VITALS//PULSE//1", 80),
        (to_datetime(9), "LOAD", 55),
        (to_datetime(60), "EXIT"),
    ]
    result = read_events(events, mapping=mapping)
    assert result.stays.select("site", "died").rows() == [("North", False)]
    assert result.events.select("concept", "value").rows() == [("heart_rate", 80), ("nursing_load", 55)]


def test_data_without_admissions_is_rejected_naming_the_setting(read_events):
    with pytest.raises(IcuflowError, match="Set admission_code"):
        read_events([(to_datetime(0), "ENTRY")])


def test_truncated_file_is_rejected(tmp_path):
    write_meds_events(tmp_path, make_meds_stay())
    path = tmp_path / "data/train/1.parquet"
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(IcuflowError, match="is not readable Parquet"):
        read_source("meds", tmp_path)


def test_demo_stays_and_windows_equal_those_of_the_csv_demo(real_data):
    meds = read_source("meds", real_data / "mimic-iv-demo-meds")
    csv = read_source("mimic-iv", real_data / "mimic-iv-demo")
    columns = [
        "stay_id",
        "patient_id",
        "site",
        "sex",
        "admit_time",
        "discharge_time",
        "died",
        "death_time",
        "pneumonia",
    ]
    assert (len(meds.stays), meds.row_counts.read) == (140, 916_166)
    assert meds.stays.select(columns).equals(csv.stays.select(columns))

    vitals = ["heart_rate", "sbp", "dbp", "map", "resp_rate", "spo2", "temperature", "gcs"]
    other_concepts = ["urine_output", "norepinephrine", "ventilation", "ph", "pf_ratio"]
    group = {"concepts": vitals + other_concepts, "window": "1h", "statistics": ["mean", "last", "count"], "lags": 1}
    definition = FeatureDefinition.parse({"samples": {"every": "1h"}, "clock": "charted", "windows": [group]}, "test")
    stay, hour = np.divmod(np.arange(140 * 72), 72)
    samples = Samples(stay, get_timestamps(csv.normalized_stays.stays, "admit_time")[stay] + (hour + 1) * HOUR)
    from_meds, from_csv = (
        compute_features(definition, assemble_result(result).rows, samples) for result in (meds, csv)
    )
    assert np.isfinite(from_csv).mean() > 0.8
    np.testing.assert_allclose(from_meds, from_csv, rtol=1e-6)


def test_interval_keeps_its_end_across_batch_boundaries(read_events, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_ROWS", 2)
    monkeypatch.setattr(columnar, "BATCH_ROWS", 1)
    ventilation = [(to_datetime(60), "PROCEDURE//START//225792"), (to_datetime(300), "PROCEDURE//END//225792")]
    assert read_events(make_meds_stay() + ventilation).events.select("concept", "hour", "end_hour").rows() == [
        ("ventilation", 1, 5)
    ]
