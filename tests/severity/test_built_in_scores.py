"""Worked examples, with values at the thresholds of the published tables."""

import numpy as np
import pytest

from icuflow.concepts.dictionary import load_dictionary
from icuflow.settings import list_builtin_configs
from icuflow.severity.catalog import load_score


def is_in_context(context, values):
    def matches_any(states):
        return any(state.evaluate_values(np.float32(values.get(state.concept, np.nan))) for state in states)

    # The worked examples give the GCS from before sedation, which a fallback keeps.
    if context is None or context.fallback is not None:
        return True
    return (not context.during or matches_any(context.during)) and not matches_any(context.outside)


def compute_points(name, patient):
    """Return the points of the score `name` for a `patient` whose values are constant. None is a missing value."""
    score = load_score(name)
    values = {key: value for key, value in patient.items() if value is not None}
    keys = [key for key in score.window_inputs if key.concept in values and is_in_context(key.context, values)]
    inputs = {key: np.float32([values[key.concept]]) for key in keys}
    inputs |= {key: np.array([values[key]], dtype=object) for key in score.attributes if key in values}
    return score.compute_points(inputs)[0][0]


def compute_risk(name, points):
    return load_score(name).compute_risk(np.array([points]))[0]


def make_patient(names, values):
    return dict(zip(names.split(), values, strict=True))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((16, 120, 80, 70, 37.0, 15, 98, 0, 14, 40), [0, 1, 0, 0]),
        ((22, 100, 61, 100, 38.0, 15, 96, 0, 19, 64), [2, 3, 5, 0]),
        ((21, 101, 60, 101, 38.5, 14, 95, 1, 20, 65), [1, 5, 11, 4]),
        ((30, 89, 50, 130, 39.1, 9, 91, 1, 45, 80), [3, 11, 18, 5]),
        ((8, 70, 40, 39, 34.9, 3, 85, 1, 19, 50), [2, 12, 20, 2]),
        ((9, 200, 95, 111, 35.0, 12, 93, 0, 25, 70), [1, 5, 11, 3]),
    ],
)
def test_bedside_scores(values, expected):
    patient = make_patient("resp_rate sbp dbp heart_rate temperature gcs spo2 supplemental_oxygen bun age", values)
    assert [compute_points(name, patient) for name in ("qsofa", "mews", "news2", "curb65")] == expected


@pytest.mark.parametrize(("spo2", "oxygen", "expected"), [(83, 0, 3), (88, 1, 2), (98, 0, 0), (93, 1, 3), (97, 1, 5)])
def test_news2_uses_its_second_scale_in_hypercapnic_failure(spo2, oxygen, expected):
    assert (
        compute_points("news2", {"spo2": spo2, "supplemental_oxygen": oxygen, "hypercapnic_failure": True}) == expected
    )


@pytest.mark.parametrize(
    ("values", "drug", "expected"),
    [
        ((400, 0, 150, 1.1, 70, 15, 1.1, 500), {"norepinephrine": 0}, 0),
        ((399, 0, 149, 1.2, 69, 14, 1.2, 1500), {}, 6),
        ((90, 0, 100, 2.0, 65, 12, 2.0, 1000), {"dopamine": 5}, 11),
        ((100, 1, 49, 6.0, 75, 9, 1.0, 499), {"norepinephrine": 0.1}, 18),
        ((99, 1, 19, 12.0, 55, 5, 5.0, 100), {"norepinephrine": 0.11}, 24),
    ],
)
def test_sofa(values, drug, expected):
    patient = make_patient("pf_ratio ventilation platelets bilirubin map gcs creatinine urine_output", values)
    assert compute_points("sofa", patient | drug) == expected


@pytest.mark.parametrize(
    ("values", "condition", "admission", "expected", "risk"),
    [
        ((39, 80, 120, 37, None, 1500, 15, 8, 4, 140, 24, 1, 15), "", "scheduled_surgical", 0, 0.0004),
        ((40, 69, 99, 38.9, None, 1000, 27, 19.9, 4.9, 144, 20, 3.9, 14), "", "medical", 20, 0.0372),
        ((70, 120, 100, 39, 200, 999, 28, 20, 5, 145, 19, 4, 13), "", "unscheduled_surgical", 65, 0.7694),
        ((75, 160, 200, 36, 100, 500, 83, 1, 3, 125, 15, 5.9, 8), "metastatic_cancer", "medical", 79, 0.9190),
        ((80, 39, 69, 40, 99, 499, 84, 0.9, 2.9, 124, 14, 6, 5), "aids", "unscheduled_surgical", 163, 0.9999),
    ],
)
def test_saps2(values, condition, admission, expected, risk):
    names = "age heart_rate sbp temperature pf_ratio urine_output bun wbc potassium sodium bicarbonate bilirubin gcs"
    patient = make_patient(names, values) | {condition: True, "admission_type": admission}
    assert compute_points("saps2", patient | {"ventilation": patient["pf_ratio"] is not None}) == expected
    assert compute_risk("saps2", expected) == pytest.approx(risk, abs=5e-5)


ELECTIVE_CHRONIC = {"immunocompromise": True, "admission_type": "scheduled_surgical"}
CHRONIC_IN_RENAL_FAILURE = {"immunocompromise": True, "admission_type": "medical", "urine_output": 200}


@pytest.mark.parametrize(
    ("values", "history", "expected"),
    [
        ((37, 90, 80, 16, 40, 90, 150, 7.4, 140, 4, 1.0, 40, 8, 15, 44), {}, 0),
        ((38.5, 110, 110, 25, 40, 70, 210, 7.5, 150, 5.5, 1.5, 46, 15, 14, 45), {}, 17),
        ((35.9, 69, 69, 11, 49, 60, 250, 7.32, 129, 3.4, 0.5, 29, 2.9, 12, 64), ELECTIVE_CHRONIC, 28),
        ((39, 130, 140, 35, 50, 50, 350, 7.24, 160, 6, 2.0, 50, 20, 8, 65), CHRONIC_IN_RENAL_FAILURE, 51),
        ((41, 49, 180, 50, 100, 90, 500, 7.14, 110, 7, 3.5, 19, 40, 3, 75), CHRONIC_IN_RENAL_FAILURE, 71),
    ],
)
def test_apache2(values, history, expected):
    names = "temperature map heart_rate resp_rate fio2 pao2 aa_gradient ph sodium potassium creatinine hematocrit"
    assert compute_points("apache2", make_patient(f"{names} wbc gcs age", values) | history) == expected


def test_apache2_reads_bicarbonate_only_without_a_gas():
    assert compute_points("apache2", {"bicarbonate": 14}) == 4
    assert compute_points("apache2", {"bicarbonate": 14, "ph": 7.33}) == 0


PLANNED = {"admitted_from": "theatre", "admission_type": "scheduled_surgical"}
EMERGENCY = {"admitted_from": "emergency", "admission_type": "medical"}
SEPTIC_ON_WARD = {
    "admitted_from": "ward",
    "admission_type": "medical",
    "days_before_icu": 14,
    "circulatory_reason": "septic_shock",
    "nosocomial_infection": True,
}
CIRRHOTIC_IN_SHOCK = EMERGENCY | {"cirrhosis": True, "vasoactive_before_icu": True}


@pytest.mark.parametrize(
    ("values", "attributes", "expected", "risk"),
    [
        ((39, 15, 1, 37, 1, 80, 8, 7.4, 200, 120, 90, None), PLANNED, 16, 0.0017),
        ((60, 13, 1.9, 35, 1.2, 119, 14.9, 7.26, 100, 119, 60, None), EMERGENCY, 43, 0.0891),
        ((70, 12, 2, 38, 2, 120, 15, 7.25, 99, 70, 59, None), EMERGENCY | {"pneumonia": True}, 83, 0.7758),
        ((75, 6, 1, 36, 1, 100, 20, 7.3, 49, 69, 55, 100), SEPTIC_ON_WARD, 94, 0.8785),
        ((80, 4, 6, 34.9, 3.5, 160, 5, 7.1, 19, 39, 55, 99), CIRRHOTIC_IN_SHOCK, 138, 0.9873),
    ],
)
def test_saps3(values, attributes, expected, risk):
    patient = make_patient(
        "age gcs bilirubin temperature creatinine heart_rate wbc ph platelets sbp pao2 pf_ratio", values
    )
    assert compute_points("saps3", patient | attributes | {"ventilation": patient["pf_ratio"] is not None}) == expected
    assert compute_risk("saps3", expected) == pytest.approx(risk, abs=5e-5)


def test_saps3_scores_only_the_seizures_of_a_patient_who_also_has_a_rhythm_disturbance():
    assert compute_points("saps3", {"circulatory_reason": "rhythm"}) == 16 - 5
    assert compute_points("saps3", {"circulatory_reason": "rhythm", "neurological_reason": "seizures"}) == 16 - 4


@pytest.mark.parametrize(
    ("values", "expected", "risk"),
    [
        ((49, "F", 0, 19, 92, 15, 6.9, 49), 0, 0.012),
        ((50, "M", 1, 20, 92, 15, 7, 50), 7, 0.099),
        ((69, "F", 2, 29, 91, 15, 14, 99), 11, 0.314),
        ((70, "M", 0, 30, 95, 14, 14.1, 100), 16, 0.615),
        ((80, "M", 3, 35, 85, 8, 20, 250), 21, 0.615),
    ],
)
def test_isaric4c(values, expected, risk):
    patient = make_patient("age sex comorbidities resp_rate spo2 gcs urea crp", values)
    conditions = dict.fromkeys(["diabetes", "obesity", "dementia"][: patient["comorbidities"]], True)
    assert compute_points("isaric4c", patient | conditions | {"bun": patient["urea"] * 2.8}) == expected
    assert compute_risk("isaric4c", expected) == pytest.approx(risk)


@pytest.mark.parametrize(
    ("values", "expected", "risk", "expected_inclusive"),
    [
        ((59, 40, 15, 350, 7.45, 200, 37.9, 29), 0, 0.0522, 0),
        ((60, 60, 7, 300, 7.4, 120, 38, 30), 5, 0.1611, 9),
        ((67, 45, 15, 87, 7.36, 232, 38.2, 22), 8, 0.2891, 8),
        ((70, 72, 6, 100, 7.3, 40, 37, 35), 15, 0.7006, 19),
        ((74, 59, 10, 99, 7.14, 119, 39, 40), 16, 0.7503, 16),
        ((75, 80, 3, 60, 6.8, 39, 40, 60), 26, 0.9734, 26),
    ],
)
def test_recoils(values, expected, risk, expected_inclusive):
    patient = make_patient("age paco2 gcs pf_ratio ph platelets temperature bun", values)
    assert (compute_points("recoils", patient), compute_points("recoils_inclusive", patient)) == (
        expected,
        expected_inclusive,
    )
    assert compute_risk("recoils", expected) == pytest.approx(risk, abs=5e-5)


@pytest.mark.parametrize(("name", "risk"), [("smit_24h", 0.0097), ("smit_icu", 0.1837)])
def test_smit_patient_at_the_means_has_the_risk_of_the_intercept(name, risk):
    patient = {"age": 63.975, "hour": 368.11, "creatinine": 104.33 / 88.4, "sf_ratio": 220.1, "albumin": 2.4088}
    assert compute_risk(name, compute_points(name, patient)) == pytest.approx(risk, abs=5e-5)


@pytest.mark.parametrize(
    ("patient", "increment"),
    [
        ({"hemoglobin": (6.449 + 1.2416) / 0.6206}, -0.1069),
        ({"bun": (14.127 + 8.9998) * 2.8}, 0.1381),
        ({"glucose": (8.2658 + 2.3872) * 18.016}, 0.0018),
        ({"hematocrit": 100 * (0.32309 + 0.059546)}, -0.0894),
        ({"magnesium": (0.96019 + 0.18333) / 0.4114}, -0.0027),
        ({"sex": "M"}, 0.1115 * (1 - 0.76084) / 0.42657),
    ],
)
def test_smit_reads_values_in_icuflows_units(patient, increment):
    assert compute_points("smit_icu", patient) == pytest.approx(-1.4917 + increment, abs=1e-5)


@pytest.mark.parametrize(
    ("overrides", "odds_ratio"), [({"age": 61}, 1.10), ({"gcs": 14}, 5.65), ({"d_dimer": 1001}, 18.42)]
)
def test_zhou_has_the_published_odds_ratios(overrides, odds_ratio):
    patient = {"age": 60, "gcs": 15, "d_dimer": 400}
    difference = compute_points("zhou", patient | overrides) - compute_points("zhou", patient)
    assert np.exp(difference) == pytest.approx(odds_ratio, rel=1e-3)


def test_age_alone_is_the_age_and_has_no_probability():
    assert compute_points("age", {"age": 71}) == 71
    assert load_score("age").compute_risk(np.array([71.0])) is None


@pytest.mark.parametrize("name", list_builtin_configs("scores"))
def test_a_builtin_score_matches_its_file_name_and_reads_known_concepts(name):
    score = load_score(name)
    assert score.name == name
    assert set(score.concepts) <= set(load_dictionary())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((38, 90, 20, 32, 12, 10), 0),
        ((36, 90, 20, 32, 4, None), 0),
        ((38.1, 91, 21, 31, 12.1, 11), 4),
        ((35.9, 70, 12, 31, 3.9, None), 3),
        ((None, None, None, None, 8, 11), 1),
    ],
)
def test_sirs(values, expected):
    assert (
        compute_points("sirs", make_patient("temperature heart_rate resp_rate paco2 wbc bands_percent", values))
        == expected
    )
