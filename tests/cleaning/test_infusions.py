"""Drug rows, from each source's files to features and SOFA."""

import numpy as np
import pandas as pd
import pytest

from icuflow.cleaning.infusions import CHARTED_WEIGHT, CONTINUED, DOSE_UNKNOWN, ZERO_DOSE
from icuflow.cohort.samples import Samples
from icuflow.durations import HOUR
from icuflow.errors import IcuflowError
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import define_features
from icuflow.serving.model import ServedModel
from icuflow.timelines.batch import get_timestamps
from tests.builders import make_study
from tests.serving.packages import fit_package
from tests.sources import exports
from tests.sources.published import (
    DAY,
    MIMIC_CHART_HEADER,
    assemble_result,
    make_meds_stay,
    to_datetime,
    write_csv,
    write_eicu_patients,
    write_meds_events,
    write_mimic_iii,
)
from tests.sources.reading import read_source

STUDY = make_study(
    features=[{"concepts": ["norepinephrine", "vasopressors"], "statistics": ["last"]}, {"scores": ["sofa"]}],
    models=["logistic"],
)
METAVISION_HEADER = "ITEMID STARTTIME ENDTIME STORETIME RATE RATEUOM PATIENTWEIGHT STATUSDESCRIPTION"
METAVISION_SOURCES = pytest.mark.parametrize("source", ["mimic-iv", "mimic-iii"])
STOPPED, UNKNOWN = (0, 0), (None, 1, 3)


def compute_state(result, hour):
    """Return the rate, `vasopressors` and SOFA at `hour`."""
    rows = assemble_result(result).rows
    calculator = FeatureCalculator(define_features(STUDY, result.extract.dictionary, (), rows, ()), rows)
    samples = Samples.from_stay_times(get_timestamps(rows, "admit_time") + round(hour * HOUR))
    values = calculator.compute_features(samples)[:, 0]
    return tuple(None if np.isnan(value) else round(float(value), 6) for value in values)


def write_mimic(directory, source, weight=None):
    """Write one stay of five days, with the column names of both MIMIC releases."""
    write_mimic_iii(directory)
    header = "SUBJECT_ID HADM_ID ICUSTAY_ID STAY_ID FIRST_CAREUNIT INTIME OUTTIME"
    write_csv(directory, "ICUSTAYS", header, [(1, 10, 100, 100, "MICU", to_datetime(0), to_datetime(5 * DAY))])
    if source == "mimic-iv":
        (directory / "OUTPUTEVENTS.csv").unlink()
        write_csv(directory, "PATIENTS", "SUBJECT_ID GENDER ANCHOR_AGE ANCHOR_YEAR", [(1, "F", 60, 2150)])
    items = {220045: 80} | ({226512: weight} if weight else {})
    rows = [(100, 1, 10, 100, item, to_datetime(0), None, value, value, None, None) for item, value in items.items()]
    write_csv(directory, "CHARTEVENTS", f"STAY_ID {MIMIC_CHART_HEADER}", rows)


def read_metavision(directory, source, rows, weight=None):
    """Write and read `rows`. Each has the start, end and store hours, then the rate, unit, weight and status."""
    write_mimic(directory, source, weight)
    cells = [(1, 100, 100, 221906, *(to_datetime(60 * hour) for hour in row[:3]), *row[3:]) for row in rows]
    name = "INPUTEVENTS" if source == "mimic-iv" else "INPUTEVENTS_MV"
    write_csv(directory, name, f"SUBJECT_ID STAY_ID ICUSTAY_ID {METAVISION_HEADER}", cells)
    return read_source(source, directory)


def read_table(directory, events, **settings):
    exports.write_export(directory, [exports.make_stay_row(discharge=120)], events)
    return read_source("table", directory, **settings)


@pytest.mark.parametrize(
    ("source", "status", "expected_rates"),
    [
        ("mimic-iv", "ChangeDose/Rate", [0.2, 0.2]),
        ("mimic-iii", "Changed", [0.2, 0.2]),
        ("mimic-iv", "FinishedRunning", [0.2, 0]),
        ("mimic-iv", "Stopped", [0, 0]),
        ("mimic-iii", "Paused", [0, 0]),
    ],
)
def test_an_infusion_continues_until_its_next_row_is_stored(tmp_path, source, status, expected_rates):
    rows = [(2, 10, 2, 0.2, "mcg/kg/min", 80, status), (10, 22, 20.5, 0.3, "mcg/kg/min", 80, "Stopped")]
    result = read_metavision(tmp_path, source, rows)
    assert [compute_state(result, hour)[0] for hour in (11, 15, 21, 23)] == [*expected_rates, 0.3, 0]
    assert result.row_counts.repaired[CONTINUED] == (expected_rates[0] > 0)
    assert (
        result.row_counts.read + result.row_counts.added == len(result.raw_events) + result.row_counts.dropped.total()
    )


@METAVISION_SOURCES
@pytest.mark.parametrize(
    ("dose", "charted_weight", "expected", "repair"),
    [
        ((0.2, "mg/kg/min", 1), None, UNKNOWN, DOSE_UNKNOWN),
        ((4, "mcg/min", 1), None, UNKNOWN, CHARTED_WEIGHT),
        ((4, "mcg/min", 1), 80, (0.05, 1, 3), CHARTED_WEIGHT),
        ((16, "mcg/min", None), 80, (0.2, 1, 4), CHARTED_WEIGHT),
    ],
)
def test_metavision_keeps_a_drug_with_an_unusable_dose(tmp_path, source, dose, charted_weight, expected, repair):
    result = read_metavision(tmp_path, source, [(2, 10, 2, *dose, "Stopped")], charted_weight)
    assert (compute_state(result, 5), compute_state(result, 11)[:2]) == (expected, STOPPED)
    assert result.row_counts.repaired == {repair: 1}


@pytest.mark.parametrize("dose", [(30120, 0.2, "mcgkgmin"), (30047, 16, "mcgmin")])
def test_carevue_rate_times_out(tmp_path, dose):
    write_mimic(tmp_path, "mimic-iii", weight=80)
    header = "SUBJECT_ID ICUSTAY_ID CHARTTIME ITEMID RATE RATEUOM"
    write_csv(tmp_path, "INPUTEVENTS_CV", header, [(1, 100, to_datetime(4 * 60), *dose)])
    result = read_source("mimic-iii", tmp_path)
    assert [compute_state(result, hour) for hour in (7, 9, 96)] == [(0.2, 1, 4), (0, 0, 4), (0, 0, 0)]


def test_eicu_rate_in_millilitres_is_scored_and_times_out(tmp_path):
    write_eicu_patients(tmp_path, {})
    header = "patientunitstayid infusionoffset drugname drugrate"
    write_csv(tmp_path, "infusionDrug", header, [(100, 60, "Norepinephrine (ml/hr)", 12)])
    result = read_source("eicu", tmp_path)
    assert [compute_state(result, hour) for hour in (2, 40)] == [UNKNOWN, (0, 0, 0)]


def test_meds_infusion_without_an_end_times_out(tmp_path):
    write_meds_events(tmp_path, [*make_meds_stay(), (to_datetime(60), "INFUSION_START//221906", 200)])
    result = read_source("meds", tmp_path)
    assert (compute_state(result, 2), compute_state(result, 26)[:2]) == (UNKNOWN, STOPPED)


DOSES = [
    (0.2, None, (0.2, 1, 4)),
    (16, "mcg/min", (0.2, 1, 4)),
    (12, "mL/h", UNKNOWN),
    (999, "mcg/kg/min", UNKNOWN),
    ("12 mL/h", None, UNKNOWN),
    (0, "mL/h", (0, 0, 0)),
    (1, "mg", (None, None, 0)),
    (-1, None, (None, None, 0)),
    ("ERROR", None, UNKNOWN),
    ("Held", None, (0, 0, 0)),
    ("see note", None, (None, None, 0)),
]


@pytest.fixture(scope="module")
def served_model():
    matrix = np.random.default_rng(0).uniform(0, 4, (300, 3))
    return ServedModel(fit_package(STUDY, matrix, matrix.sum(axis=1) > 6))


@pytest.mark.parametrize(("value", "unit", "expected"), DOSES)
def test_table_and_request_parse_a_dose_identically(tmp_path, served_model, value, unit, expected):
    events = [
        exports.make_event_row("weight", 80, 0, unit="kg"),
        exports.make_event_row("norepinephrine", value, 4, unit=unit),
        exports.make_event_row("map", 80, 4, unit=None),
    ]
    result = read_table(tmp_path, events)
    assert (compute_state(result, 5), compute_state(result, 96)[2]) == (expected, 0)
    arrays = {name: [row[name] for row in events] for name in ("concept", "time", "value", "unit")}
    request = pd.DataFrame([arrays | {"admit_time": exports.format_hour(0), "as_of": exports.format_hour(5)}])
    expected_risk = served_model.package.model.predict_risk(np.array([expected], float).astype(np.float32))
    assert served_model.predict(request)["risk"].tolist() == pytest.approx(expected_risk.tolist())


def test_a_zero_in_an_unusable_unit_stops_the_drug(tmp_path):
    result = read_table(
        tmp_path, [exports.make_event_row("norepinephrine", 12 - 12 * hour, hour, unit="mL/h") for hour in (0, 1)]
    )
    assert (compute_state(result, 2), result.row_counts.repaired) == ((0, 0, 3), {DOSE_UNKNOWN: 1, ZERO_DOSE: 1})


@pytest.mark.parametrize(
    ("table_keys", "rule_keys", "expected"),
    [
        ({"rates_last": "2h"}, {}, (0.2, 1, 4)),
        ({"rates_last": "9h"}, {"lasts": "2h"}, (0.2, 1, 4)),
        ({}, {"lasts": "2h", "dose_unknown": True}, UNKNOWN),
    ],
)
def test_a_mapping_sets_the_timeout(tmp_path, table_keys, rule_keys, expected):
    mapping = {
        "events": [{"table": "events", "codes": {"NE": {"concept": "norepinephrine", **rule_keys}}, **table_keys}]
    }
    result = read_table(
        tmp_path, [exports.make_event_row("NE", 0.2, 4), exports.make_event_row("NE", 0, 7)], mapping=mapping
    )
    assert [compute_state(result, hour)[:2] for hour in (5, 6, 8)] == [expected[:2], STOPPED, STOPPED]


def test_dose_unknown_requires_a_rate(tmp_path):
    mapping = {"events": [{"table": "events", "codes": {"HR": {"concept": "heart_rate", "dose_unknown": True}}}]}
    with pytest.raises(IcuflowError, match="heart_rate is not a rate"):
        read_table(tmp_path, [exports.make_event_row("HR")], mapping=mapping)
