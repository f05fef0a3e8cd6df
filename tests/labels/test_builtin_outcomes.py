"""Worked examples at the boundaries of each built-in outcome, and of the language that defines them."""

import numpy as np
import pytest

from icuflow.cohort.samples import Samples
from icuflow.features.calculator import FeatureCalculator
from icuflow.labels.cases import LabelCase
from icuflow.serving.status import compute_statuses
from tests.builders import make_event, to_timestamp
from tests.features.tables import build_feature_table, build_plan
from tests.labels.cohorts import label_stays, make_series

MINUTE = 1 / 60
LONG_STAY = ({"discharge_time": 300},)
WEIGHT = make_series("weight", {0: 80})
NORMAL_CREATININE = make_series("creatinine", dict.fromkeys(range(0, 100, 12), 1.0))


def approximate_hour(hour):
    return [None if hour is None else pytest.approx(hour)]


@pytest.mark.parametrize(
    ("event", "values_by_hour", "onset"),
    [
        ("aki_creatinine", {2: 1.1, 20: 1.4}, 20),  # 1.4 - 1.1 < 0.3 in floating point
        ("aki_creatinine", {2: 1.1, 20: 1.39}, None),
        ("aki_creatinine", {2: 1.1, 50: 1.4}, 50),
        ("aki_creatinine", {2: 1.1, 50 + MINUTE: 1.4}, None),
        ("aki_creatinine", {2: 1.4, 20: 1.1}, None),
        ("aki_creatinine", {2: 0.8, 170: 1.2}, 170),  # 1.2 / 0.8 < 1.5 in floating point
        ("aki_creatinine", {2: 0.8, 170: 1.19}, None),
        ("aki_creatinine", {2: 0.8, 170 + MINUTE: 1.2}, None),
        ("aki_creatinine", {-160: 0.8, 8: 1.2}, 8),
        ("aki_creatinine", {-160: 0.8, 9: 1.2}, None),
        ("aki", {2: 1.1, 20: 1.4}, 20),
        ("aki_stage2", {2: 0.7, 20: 1.4}, 20),
        ("aki_stage2", {2: 0.7, 20: 1.39}, None),
        ("aki_stage2", {2: 3.7, 20: 4.0}, 20),
        ("aki_stage2", {2: 3.8, 20: 4.0}, None),
        ("aki_stage2", {2: 3.6, 20: 3.99}, None),
    ],
)
def test_creatinine_boundaries(event, values_by_hour, onset):
    assert label_stays(event, make_series("creatinine", values_by_hour), LONG_STAY).onsets == approximate_hour(onset)


@pytest.mark.parametrize(
    ("event", "volumes_by_hour", "onset"),
    [
        ("aki", dict.fromkeys(range(1, 7), 39), 6),
        ("aki", dict.fromkeys(range(1, 6), 0), None),
        ("aki", dict.fromkeys(range(1, 20), 40), None),  # exactly 0.5 mL/kg/h
        ("aki", {1: 100, 4: 119, 7: 120}, 7),
        ("aki", {1: 100, 7: 239}, 7),
        ("aki", {1: 100, 13: 10}, 13),
        ("aki", {1: 100, 13 + MINUTE: 10}, None),  # uncharted hours are not dry
        ("aki_stage2", dict.fromkeys(range(1, 13), 39), 12),
        ("aki_stage2", dict.fromkeys(range(1, 12), 39), None),
    ],
)
def test_urine_boundaries(event, volumes_by_hour, onset):
    assert label_stays(event, WEIGHT + make_series("urine_output", volumes_by_hour)).onsets == [onset]


def test_urine_without_a_weight_is_not_observed():
    stays = label_stays("aki", make_series("urine_output", dict.fromkeys(range(1, 100), 10)))
    assert (stays.onsets, set(stays.cases[0].values())) == ([None], {LabelCase.NOT_MEASURED})


@pytest.mark.parametrize(("event", "onset"), [("aki", 30), ("aki_stage2", 30), ("aki_creatinine", None)])
def test_dialysis_is_stage_3(event, onset):
    assert label_stays(event, [make_event("dialysis", 30, 1, end=34)]).onsets == [onset]


@pytest.mark.parametrize(
    ("antibiotic_hour", "culture_hour", "dysfunction_hour", "platelets", "onset"),
    [
        (100, 124, 100, 99, 100),
        (100, 124 + MINUTE, 100, 99, None),
        (172, 100, 100, 99, 100),
        (172 + MINUTE, 100, 100, 99, None),
        (100, 100, 52, 99, 100),
        (100, 100, 52 - MINUTE, 99, None),
        (100, 100, 124, 99, 100),
        (100, 100, 124 + MINUTE, 99, None),
        (100, 100, 100, 100, None),  # one point
    ],
)
def test_sepsis_boundaries(antibiotic_hour, culture_hour, dysfunction_hour, platelets, onset):
    events = [
        make_event("antibiotic", antibiotic_hour, 1),
        make_event("culture", culture_hour, 1),
        *make_series("platelets", {1: 200, dysfunction_hour: platelets}),
    ]
    assert label_stays("sepsis3", events, LONG_STAY).onsets == [onset]


def test_a_flag_of_zero_is_no_occurrence():
    events = [*make_series("antibiotic", {90: 0, 100: 1}), *make_series("culture", {90: 0, 100: 1})]
    assert label_stays("sepsis3", events + make_series("platelets", {1: 200, 95: 99}), LONG_STAY).onsets == [100]


def test_a_constant_sofa_is_no_sepsis():
    events = [make_event("antibiotic", 100, 1), make_event("culture", 100, 1)]
    platelets = make_series("platelets", dict.fromkeys(range(0, 300, 12), 40))
    assert label_stays("sepsis3", events + platelets, LONG_STAY).onsets == [None]


@pytest.mark.parametrize(
    ("pressures", "lactates", "onset"),
    [
        ({10: 64, 10.5: 80}, {9: 2.1}, 10),
        ({10: 64, 10.5 - MINUTE: 80}, {9: 2.1}, None),
        ({10: 65, 11: 65}, {9: 2.1}, None),
        ({10: 64, 11: 64}, {9: 2.0}, None),
        ({10: 64, 11: 64}, {11: 2.1}, 11),
        ({20: 64, 21: 64}, {8.5: 2.1}, 20),
        ({20: 64, 21: 64}, {8.5 - MINUTE: 2.1}, None),
    ],
)
def test_circulatory_failure_boundaries(pressures, lactates, onset):
    events = make_series("map", pressures) + make_series("lactate", lactates)
    assert label_stays("circulatory_failure", events).onsets == [onset]


def test_a_vasopressor_replaces_hypotension():
    events = [
        make_event("norepinephrine", 10, 0.05, end=20),
        *make_series("map", {10: 80}),
        make_event("lactate", 9, 3),
    ]
    assert label_stays("circulatory_failure", events).onsets == [10]


@pytest.mark.parametrize(
    ("stay", "case"),
    [
        ({"post_discharge_death_time": 744}, LabelCase.DEATH_EVENT),
        ({"post_discharge_death_time": 744 + MINUTE}, LabelCase.NEGATIVE_AT_DISCHARGE),
        ({"death_time": 100}, LabelCase.DEATH_EVENT),
        ({"death_follow_up_until": 744}, LabelCase.NEGATIVE_AT_DISCHARGE),
        ({"death_follow_up_until": 744 - MINUTE}, LabelCase.FOLLOW_UP_ENDED),
        ({"death_follow_up_until": None}, LabelCase.CENSORED_AT_DISCHARGE),
        ({"transferred": True}, LabelCase.NEGATIVE_AT_DISCHARGE),
        ({"transferred": True, "death_follow_up_until": None}, LabelCase.CENSORED_AT_TRANSFER),
    ],
)
def test_death_boundaries(stay, case):
    stays = [{"post_discharge_death_time": None, "death_follow_up_until": 9000} | stay]
    assert label_stays("death", (), stays, "30d", {"at": "24h"}).cases == [{24: case}]


@pytest.mark.parametrize(
    ("stay", "keys", "cases"),
    [
        ({"next_icu_admit_time": 148}, {}, {100: LabelCase.EVENT}),
        ({"next_icu_admit_time": 148 + MINUTE}, {}, {100: LabelCase.NEGATIVE_AT_DISCHARGE}),
        ({"readmission_follow_up_until": 147}, {}, {100: LabelCase.FOLLOW_UP_ENDED}),
        ({"death_time": 120, "hospital_discharge_time": 120}, {}, {100: LabelCase.CENSORED_AT_DEATH}),
        ({"death_time": 120, "hospital_discharge_time": 120}, {"death": "event"}, {100: LabelCase.DEATH_EVENT}),
        ({"death_time": 120}, {"death": "negative"}, {100: LabelCase.NEGATIVE_AT_DEATH}),
        ({"transferred": True}, {}, {100: LabelCase.CENSORED_AT_TRANSFER}),
        ({"death_time": 100}, {}, {}),
        ({"death_time": 100.5}, {}, {}),
        ({"icu_exit_time": 130}, {}, {}),
        ({"discharge_time": None}, {}, {}),
    ],
)
def test_readmission_boundaries(stay, keys, cases):
    stays = [{"next_icu_admit_time": None, "readmission_follow_up_until": None} | stay]
    assert label_stays("icu_readmission", (), stays, "48h", {"at_discharge": True}, **keys).cases == [cases]


@pytest.mark.parametrize(
    ("stay", "keys", "label"),
    [
        ({"discharge_time": 192}, {}, 1),
        ({"discharge_time": 192 + MINUTE}, {}, 0),
        ({"discharge_time": 50, "icu_exit_time": 200}, {}, 0),
        ({"death_time": 100}, {}, None),
        ({"death_time": 100}, {"death": "event"}, 1),
        ({"death_time": 150, "hospital_discharge_time": 150}, {}, 1),
        ({"discharge_time": 300, "death_time": 300}, {}, 0),
        ({"discharge_time": None, "observed_until": 48}, {}, None),
    ],
)
def test_discharge_boundaries(stay, keys, label):
    assert label_stays("icu_discharge", (), [stay], "7d", {"at": "24h"}, **keys).get_labels() == {24: label}


@pytest.mark.parametrize(
    ("stay", "keys", "case", "stay_label"),
    [
        ({}, {}, LabelCase.NEGATIVE_AT_DISCHARGE, 0),
        ({}, {"discharge": "censored"}, LabelCase.CENSORED_AT_DISCHARGE, 0),
        ({"death_time": 100}, {}, LabelCase.CENSORED_AT_DEATH, None),
        ({"death_time": 100}, {"death": "negative"}, LabelCase.NEGATIVE_AT_DEATH, 0),
        ({"death_time": 100}, {"death": "event"}, LabelCase.DEATH_EVENT, 1),
        ({"transferred": True}, {}, LabelCase.CENSORED_AT_TRANSFER, None),
        ({"discharge_time": None, "observed_until": 100}, {}, LabelCase.FOLLOW_UP_ENDED, None),
    ],
)
def test_the_end_of_a_stay(stay, keys, case, stay_label):
    cases = label_stays("aki_creatinine", NORMAL_CREATININE, [stay], **keys).cases[0]
    assert (cases[75], cases[77], max(cases)) == (LabelCase.NEGATIVE, case, 100 if "observed_until" in stay else 99)
    assert label_stays("aki_creatinine", NORMAL_CREATININE, [stay], "stay", **keys).get_labels()[1] == stay_label


def test_time_without_a_reading_is_no_negative():
    events = make_series("creatinine", {10: 1.0, 100: 1.0})
    labels = label_stays("aki_creatinine", events, [{"discharge_time": 110}], "6h").get_labels()
    assert [hour for hour, label in labels.items() if label is None] == list(range(29, 76))


def test_an_onset_that_could_not_yet_be_confirmed_is_no_negative():
    events, stays = make_series("platelets", dict.fromkeys(range(0, 200, 12), 200)), [{"discharge_time": None}]
    labels = label_stays("sepsis3", events, stays, extract_hour=200).get_labels()
    assert max(hour for hour, label in labels.items() if label == 0) == 200 - 24 - 72 - 24


def test_sampling_stops_at_the_onset_and_prevalent_stays_are_counted():
    events = make_series("creatinine", {0: 1.0, 30: 2.0}, known=40) + make_series("creatinine", {-9: 1, -1: 2}, stay=1)
    stays = label_stays("aki_creatinine", events, [{}, {}])
    assert stays.get_labels() == dict.fromkeys(range(1, 6), 0) | dict.fromkeys(range(6, 30), 1)
    assert stays.flow == {"All stays": 2, "In the unit at a sample time": 2, "No aki_creatinine before it": 1}


def test_the_baseline_from_before_the_timeline_reaches_no_feature():
    features = [{"concepts": ["creatinine"], "statistics": ["min"]}]
    outcome = {"event": "aki_creatinine", "lookaheads": ["24h"]}
    events = make_series("creatinine", {-100: 0.5, 3: 1.0})
    _, table = build_feature_table([{}], events, features=features, outcome=outcome)
    assert table.select(["creatinine_min_stay", "label_24h"]).to_pydict() == {
        "creatinine_min_stay": [None, None],
        "label_24h": [1, 1],
    }


@pytest.mark.parametrize(
    ("condition", "events", "onset"),
    [
        ({"concept": "hemoglobin", "fall": {"at_least": 2, "within": "24h"}}, {1: 9, 5: 10.1, 29: 8.1}, 29),
        ({"concept": "platelets", "ratio": {"at_most": 0.5, "within": "5d"}}, {1: 100, 5: 200, 9: 101, 20: 100}, 20),
        ({"concept": "sodium", "above": 150, "sustained": "12h"}, {1: 151, 12: 140, 20: 151, 32: 140}, 20),
        ({"concept": "sodium", "above": 150, "sustained": "12h", "valid_for": "6h"}, {1: 151, 8: 151}, None),
        ({"concept": "chest_tube_output", "rate": {"above": 200, "over": "2h"}}, {1: 200, 2: 200, 3: 201}, 3),
        ({"concept": "norepinephrine", "at_least": 0.2, "sustained": "2h"}, {1: 0.2, 2: 0.1, 5: 0.3, 7: 0}, 5),
        ({"concept": "norepinephrine", "rise": {"at_least": 0.2, "within": "1h"}}, {1: 0.1, 9: 0.3, 10: 0}, 9),
        ({"concept": "ventilation", "below": 1}, {-2: 1, 8: 0}, 8),
    ],
)
def test_other_conditions(condition, events, onset):
    assert label_stays(condition, make_series(condition["concept"], events)).onsets == [onset]


def test_a_risk_after_a_known_onset_is_outside_the_validated_hours():
    events = [make_event("creatinine", 0, 1.0), make_event("creatinine", 10, 2.0, known=12.5)]
    plan, rows = build_plan([{}], events, outcome={"event": "aki", "lookaheads": ["24h"]})
    samples = Samples(np.zeros(3, np.int64), np.array([to_timestamp(hour) for hour in (9, 12, 13)]))
    statuses = compute_statuses(FeatureCalculator(plan.definition, rows), samples, (), None)
    assert statuses.tolist() == ["ok", "ok", "outside_validated_hours"]
