"""Score items that depend on the patient's state at the time of a reading."""

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.cohort.samples import Samples
from icuflow.errors import IcuflowError
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import define_features
from icuflow.settings import list_builtin_configs
from icuflow.severity.catalog import load_score
from icuflow.severity.score import Score
from icuflow.timelines.schema import UNKNOWN_DOSE
from tests.builders import DICTIONARY, compute_features_at, make_event, make_rows, make_study, to_timestamp

STUDIES = {clock: make_study(features=[{"attributes": ["age"]}], clock=clock) for clock in ("known", "charted")}
GCS_SCORES = [name for name in list_builtin_configs("scores") if "gcs" in load_score(name).concepts]
APACHE = load_score("apache2")


def compute_points(score, events, hours=(24,), clock="known"):
    """Return the points of `score` at `hours`, from `events` only and without attributes."""
    rows = make_rows(events)
    calculator = FeatureCalculator(define_features(STUDIES[clock], DICTIONARY, (), rows, ()), rows)
    samples = Samples(np.zeros(len(hours), np.int64), np.array([to_timestamp(hour) for hour in hours]))
    return calculator.compute_scores([load_score(score) if isinstance(score, str) else score], samples, ())[0][
        0
    ].tolist()


SEDATED = [
    make_event("gcs", 1, 15),
    make_event("gcs", 3, 3),
    make_event("intubated", 3, 1),
    make_event("propofol", 2, 30, end=40),
]


@pytest.mark.parametrize("name", GCS_SCORES)
def test_every_score_uses_the_gcs_from_before_sedation(name):
    awake, comatose = (compute_points(name, [make_event("gcs", 1, gcs)]) for gcs in (15, 3))
    assert compute_points(name, SEDATED) == awake != comatose


def test_a_context_does_not_change_the_gcs_feature():
    assert compute_points("saps2", SEDATED) == [0]
    assert compute_features_at([24], SEDATED, {"concepts": ["gcs"], "statistics": ["min"]}) == {"gcs_min_stay": [3]}


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (make_event("intubated", 3, 1), 0),
        (make_event("ventilation", 2, 1), 0),
        (make_event("ventilation", 2, 1, end=9), 0),
        (make_event("propofol", 2, 30), 0),
        (make_event("midazolam", 2, UNKNOWN_DOSE), 0),
        (make_event("dexmedetomidine", 2, 0.5, end=9), 0),
        (make_event("intubated", 3, 0), 26),
        (make_event("ventilation", 4, 1), 26),
        (make_event("propofol", 1, 30, end=2), 26),
        (make_event("noninvasive_ventilation", 2, 1), 26),
    ],
)
def test_without_an_earlier_gcs_a_sedated_patient_is_normal(state, expected):
    assert compute_points("saps2", [make_event("gcs", 3, 3), state]) == [expected]


def test_the_gcs_from_before_sedation_persists_beyond_the_window_until_a_higher_one_is_observed():
    events = [
        make_event("gcs", 1, 7),
        make_event("ventilation", 2, 1),
        make_event("gcs", 50, 3),
        make_event("gcs", 80, 10),
    ]
    assert compute_points("saps2", events, [60, 90]) == [13, 7]


def test_a_sedative_applies_only_from_its_known_time():
    events = [make_event("gcs", 3, 3), make_event("propofol", 2, 30, known=10, end=40)]
    assert compute_points("saps2", events, [9, 10]) == [26, 0]
    assert compute_points("saps2", events, [9], "charted") == [0]


MASK_THEN_VENTILATOR = [
    *(make_event("fio2", 1, 100), make_event("pao2", 1, 68)),
    *(make_event("ventilation", 4, 1), make_event("fio2", 5, 100), make_event("pao2", 5, 120)),
]


@pytest.mark.parametrize(("name", "expected"), [("sofa", 3), ("saps2", 9), ("saps3", 16 + 7)])
def test_ventilation_is_evaluated_at_the_time_of_the_blood_gas(name, expected):
    assert compute_points(name, MASK_THEN_VENTILATOR) == [expected]


@pytest.mark.parametrize(("name", "expected"), [("sofa", 2), ("saps2", 0), ("saps3", 16 + 5)])
def test_a_gas_after_extubation_is_not_ventilated(name, expected):
    events = [make_event("ventilation", 1, 1, end=4), make_event("fio2", 5, 100), make_event("pao2", 5, 55)]
    assert compute_points(name, events) == [expected]


def test_saps2_scores_a_blood_gas_on_noninvasive_ventilation():
    events = [make_event("noninvasive_ventilation", 0.5, 1, end=2), *MASK_THEN_VENTILATOR]
    assert compute_points("saps2", events) == [11]


def test_apache2_uses_the_fio2_at_the_time_of_the_blood_gas():
    room_air_events = [make_event("fio2", 1, 21), make_event("pao2", 1, 50), make_event("paco2", 1, 40)]
    oxygen_events = [make_event("fio2", 9, 60), make_event("pao2", 9, 100), make_event("paco2", 9, 40)]
    assert [compute_points(APACHE, events) for events in (room_air_events + oxygen_events, oxygen_events)] == [[4], [2]]
    assert compute_points(APACHE, [make_event("fio2", 9, 60), make_event("pao2", 9, 50)]) == [4]


def test_a_stored_score_contains_its_context_and_a_model_reads_its_concepts():
    score = load_score("qsofa")
    stored = yaml.safe_load(score.to_yaml())
    assert stored["items"]["gcs"]["context"]["fallback"] == 15
    assert Score.parse(stored, "stored") == score
    definition = define_features(make_study(features=[{"scores": ["qsofa"]}]), DICTIONARY, (), make_rows([]), ())
    assert "propofol" in set(definition.concepts) - set(score.concepts)


@pytest.mark.parametrize(("context", "message"), [("unsedate", "unsedated"), ({"fallback": 15}, "at least one state")])
def test_an_invalid_context_is_rejected(context, message):
    with pytest.raises(IcuflowError, match=message):
        Score.parse({"name": "custom", "items": {"gcs": {"concept": "gcs", "context": context, "points": 1}}}, "custom")


HOURS = st.integers(0, 30)
LEVELS = {"gcs": [3, 8, 15], "ventilation": [0, 1], "propofol": [0, 30, UNKNOWN_DOSE]}
READINGS = st.sampled_from([(concept, value) for concept, values in LEVELS.items() for value in values])


@settings(max_examples=40)
@given(st.lists(st.tuples(READINGS, HOURS, st.sampled_from([0, 0, 2, 15])), max_size=15), HOURS)
def test_rows_that_are_not_yet_known_never_change_a_score(readings, sample_hour):
    events = [make_event(concept, hour, value, known=hour + delay) for (concept, value), hour, delay in readings]
    known_events = [row for row in events if row["known"] <= to_timestamp(sample_hour)]
    assert compute_points(APACHE, events, [sample_hour]) == compute_points(APACHE, known_events, [sample_hour])
