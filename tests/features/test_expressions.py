"""The study's own concepts: worked examples, and random stays against a scalar reference."""

import math
import random

import numpy as np
import pytest

from icuflow.cohort.samples import Samples
from icuflow.durations import HOUR, parse_duration
from icuflow.errors import IcuflowError
from icuflow.features.definition import FeatureDefinition, define_features
from icuflow.settings import compute_fingerprint
from icuflow.timelines.schema import UNKNOWN_DOSE
from tests.builders import (
    DICTIONARY,
    compute_features,
    compute_features_at,
    make_event,
    make_rows,
    make_stays,
    make_study,
    to_timestamp,
)
from tests.features.reference import compute_window, list_visible_readings
from tests.features.test_kernel_properties import generate_events, generate_group


def compute_statistic(expression, events, hours, statistic="last", **keys):
    group = {"concepts": ["own"], "statistics": [statistic]}
    concepts = {"own": {"expression": expression, **keys}}
    return compute_features_at(hours, events, group, concepts=concepts)[f"own_{statistic}_stay"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("map < 65", 1),
        ("50 < map <= 60 < 61", 1),
        ("-map + 2 ** 3 * 10 / 4", -40),
        ("map if sex else age + map", 120),
        ("where(map != 60, 1, max(map, 70, 3))", 70),
        ("log10(map + 40) + sqrt(abs(-4)) + log(exp(1))", 5),
        ("map / 0", None),
        ("log(map - 60)", None),
        ("exp(map * 2)", None),
        ("map + lactate", None),
        ("min(map, lactate)", None),
        ("map < 65 or lactate > 2", 1),
        ("map > 65 or lactate > 2", None),
        ("map > 65 and lactate > 2", 0),
        ("map < 65 and not lactate > 2", None),
        ("map if lactate > 2 else 0", None),
        ("map + coalesce(lactate, 1) + is_missing(lactate)", 62),
        ("map < 65 and not vasopressors", 1),
    ],
)
def test_operators_and_missing_inputs(expression, expected):
    assert compute_statistic(expression, [make_event("map", 1, 60)], [2]) == [expected]


def test_inputs_are_joined_as_of_each_reading_as_they_become_known():
    events = [make_event("sbp", 1, 100), make_event("heart_rate", 2, 50), make_event("sbp", 2, 50, known=5)]
    events.append(make_event("heart_rate", 6, 100))
    assert compute_statistic("heart_rate / sbp", events, [1, 2, 5, 6]) == [None, 0.5, 1, 2]
    assert compute_statistic("heart_rate / sbp", events, [6], within="3h") == [1]
    assert compute_statistic("heart_rate / sbp", events, [2, 6], "count", at="sbp") == [0, 1]


def test_each_amount_counts_once():
    events = [make_event("urine_output", hour, 100, item=item) for hour, item in [(1, 1), (3, 1), (3, 2)]]
    events += [make_event("weight", 0, 50), make_event("weight", 2, 100)]
    assert compute_statistic("urine_output / weight", events, [4], "sum") == [4]


def test_an_unknown_dose_is_only_known_to_be_positive():
    events = [make_event("norepinephrine", 1, 0.5, end=2), make_event("norepinephrine", 3, UNKNOWN_DOSE, end=5)]
    assert compute_statistic("norepinephrine + dopamine > 0", events, [1, 2, 4, 5]) == [1, 0, 1, 0]
    assert compute_statistic("norepinephrine > 0.1", events, [1, 2, 4, 5]) == [1, 0, None, 0]
    assert compute_statistic("norepinephrine * 2", events, [1, 2, 4, 5]) == [1, 0, None, 0]


@pytest.mark.parametrize(
    ("expression", "event_count", "expected"),
    [
        ("not ventilation", 1, [4, 10, 18]),
        ("not ventilation", 0, [4, 11, 20]),
        ("not (ventilation or vasopressors)", 1, [4, 10, 18]),
        ("ventilation > 0", 1, [None, 1, 2]),
    ],
)
def test_the_absence_of_a_treatment_counts_from_admission(expression, event_count, expected):
    events = [make_event("map", 1, 60), *[make_event("ventilation", 10, 1, end=12)] * event_count]
    assert compute_statistic(expression, events, [4, 11, 20], "time_integral") == expected


def test_a_score_and_another_expression_read_a_study_concept(tmp_path):
    (tmp_path / "card.yaml").write_text("{name: card, items: {shock: {concept: shock, points: 3}}}")
    concepts = {"shock": "hypotension and lactate > 2", "hypotension": "map < 65"}
    events = [make_event("map", 1, 60), make_event("lactate", 1, 1), make_event("lactate", 3, 4)]
    features = compute_features_at([2, 3], events, {"scores": [str(tmp_path / "card.yaml")]}, concepts=concepts)
    assert features == {"card_score": [0, 3]}


def test_the_definition_stores_the_expression_and_lists_its_inputs():
    first, second = (
        define_features(make_study(concepts={"own": text}), DICTIONARY, ("map",), make_stays(), ())
        for text in ("map < 65", "map < 70")
    )
    assert first.concepts == ("map",)
    assert "own_max_24h" in first.columns
    assert compute_fingerprint(first) != compute_fingerprint(second)
    assert FeatureDefinition.model_validate_json(first.model_dump_json()).expressions == first.expressions


@pytest.mark.parametrize(
    ("concepts", "message"),
    [
        ({"own": "map <"}, "concepts.own.expression: .*syntax error"),
        ({"own": "map < 65 AND sbp < 90"}, "syntax error at character 10"),
        ({"own": "lactat > 2"}, "concepts.own.expression: unknown concept 'lactat'; did you mean 'lactate'"),
        ({"own": "(map < 65) & (sbp < 90)"}, "Write `and`"),
        ({"own": "map.real"}, "not supported"),
        ({"own": "map == 'low'"}, "not supported"),
        ({"own": "print(map)"}, "unknown function 'print'"),
        ({"own": "log(map, 2)"}, "takes 1 argument"),
        ({"own": "age > 65"}, "reads no concept"),
        ({"own": "map * 1e999"}, "exceeds the limit"),
        ({"own": "-" * 500 + "map"}, "nested more than 100"),
        ({"own": "map + " * 400 + "1"}, "the limit is 2,000"),
        ({"own": "other + 1", "other": "own"}, "derived from itself"),
        ({"shock_index": "heart_rate / sbp"}, "already has 'shock_index'"),
        ({"own": {"expression": "map", "at": "sbp"}}, "at: 'sbp' is not a concept of the expression"),
    ],
)
def test_an_invalid_concept_is_rejected(concepts, message):
    with pytest.raises(IcuflowError, match=message):
        make_study(concepts=concepts)


SCALAR_FUNCTIONS = {
    "heart_rate / lactate - 3": lambda rate, lactate: rate / lactate - 3,
    "heart_rate > 100 or lactate > 15": lambda rate, lactate: (
        1 if rate > 100 or lactate > 15 else math.nan if math.isnan(rate + lactate) else 0
    ),
    "heart_rate if coalesce(lactate, 0) < 15 else -1": lambda rate, lactate: -1 if lactate >= 15 else rate,
    "heart_rate < 100": lambda rate: rate < 100,
}


def derive_reference_readings(events, concept, sample_time, is_charted):
    names = [name for name in ("heart_rate", "lactate") if name in concept["expression"]]
    readings = {name: list_visible_readings(events, name, sample_time, is_charted) for name in names}
    function = SCALAR_FUNCTIONS[concept["expression"]]
    if len(names) == 1:
        return [(time, known, float(function(value))) for time, known, value in readings[names[0]]]
    max_age, derived = parse_duration(concept["within"] or "999d"), []
    for time in sorted({reading[0] for name in concept["at"] or names for reading in readings[name]}):
        candidates = ([value for other, _, value in readings[name] if 0 <= time - other <= max_age] for name in names)
        derived.append((time, time, float(function(*([math.nan, *values][-1] for values in candidates)))))
    return [reading for reading in derived if not math.isnan(reading[2])]


@pytest.mark.parametrize("seed", range(80))
def test_expressions_equal_a_reference_that_sees_only_the_known_events(seed):
    rng = random.Random(seed)
    events, group = generate_events(rng, ["heart_rate", "lactate"], stay_count=2), generate_group(rng, ["own"])
    concept = {"expression": rng.choice(list(SCALAR_FUNCTIONS)), "within": rng.choice([None, "0h", "2h"])}
    concept["at"] = rng.choice([[], ["heart_rate"]])
    group |= {"lags": 0, "differences": False}
    clock, times = rng.choice(["known", "known", "charted"]), to_timestamp(1) + np.arange(0, 24, 2) * HOUR
    rows = make_rows(events, make_stays({}, {}))
    study = make_study(features=[group], concepts={"own": concept}, clock=clock)

    definition = define_features(study, DICTIONARY, (), rows, ())
    matrix = compute_features(definition, rows, Samples(np.repeat([0, 1], len(times)), np.tile(times, 2)))

    expected = [
        [compute_window(readings, "heart_rate", statistic, group, time, 0) for statistic in group["statistics"]]
        for stay in (0, 1)
        for time in times.tolist()
        for readings in [
            derive_reference_readings([row for row in events if row["stay"] == stay], concept, time, clock == "charted")
        ]
    ]
    np.testing.assert_allclose(matrix, expected, rtol=1e-6, atol=1e-6)
