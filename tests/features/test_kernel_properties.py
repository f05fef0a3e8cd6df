"""Seeded random stays on a coarse grid of times, so that ties, repeats and window edges are common."""

import random

import numpy as np
import pytest

from icuflow.cohort.samples import Samples
from icuflow.durations import HOUR
from icuflow.features.definition import define_features
from icuflow.features.window_tasks import plan_window_tasks
from icuflow.study.statistics import STATISTICS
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
from tests.features.reference import compute_reference_features

STATISTIC_NAMES = [*STATISTICS, "p0", "p10", "p50", "p100"]
MEASURED = ["heart_rate", "lactate", "urine_output"]
INPUTS = ["pao2", "fio2", "gcs_eye", "gcs_verbal", "gcs_motor", "gcs", "norepinephrine", "dopamine", "ventilation"]
COMPUTED = ["pf_ratio", "gcs", "norepinephrine", "vasopressors", "vasoactive_inotropic_score", "ventilation"]
SEEDS = range(60)


def generate_events(rng, concepts, stay_count=1):
    events = []
    for _ in range(rng.choice([0, 5, 40, 300])):
        concept, hour = rng.choice(concepts), rng.randint(-8, 40) / 2
        low, high = DICTIONARY[concept].range
        is_level = DICTIONARY[concept].kind in ("rate", "episode")
        result = rng.randint(1, 6) if rng.random() < 0.2 else 0
        row = make_event(
            concept,
            hour,
            low + (high - low) * rng.randint(0, 3) / 4 + result / 64,
            known=hour + rng.choice([0, 0, 0, -0.5, 0.5, 1, 2.5, 9]),
            stay=rng.randrange(stay_count),
            item=1 if result else rng.randint(1, 2),
            result=result or None,
            end=hour + rng.randint(0, 8) / 2 if is_level and rng.random() < 0.7 else None,
        )
        events.append(row)
    return events


def generate_group(rng, concepts):
    window = rng.choice(["1h", "1h", "2h", "90m", "5h", "24h", "stay"])
    lags = 0 if window == "stay" else rng.randint(0, 3)
    return {
        "concepts": concepts,
        "window": window,
        "statistics": rng.choice([STATISTIC_NAMES, rng.sample(STATISTIC_NAMES, 2)]),
        "lags": lags,
        "differences": bool(lags) and rng.random() < 0.7,
        "carry_forward": rng.choice([True, True, False, "3h"]),
        "carry_in": rng.random() < 0.2,
    }


def compute_matrix(events, group, hours, stay_count=1, clock="known"):
    rows = make_rows(events, make_stays(*[{}] * stay_count))
    definition = define_features(make_study(features=[group], clock=clock), DICTIONARY, (), rows, ())
    samples = Samples(
        np.repeat(np.arange(stay_count), len(hours)), np.tile([to_timestamp(hour) for hour in hours], stay_count)
    )
    return definition.columns, compute_features(definition, rows, samples)


@pytest.mark.parametrize("seed", range(150))
def test_the_kernel_equals_the_naive_reference(seed):
    rng = random.Random(seed)
    events, group = generate_events(rng, MEASURED), generate_group(rng, MEASURED)
    hours, clock = range(1, 25, rng.choice([1, 2, 5])), rng.choice(["known", "known", "charted"])

    columns, matrix = compute_matrix(events, group, hours, clock=clock)

    expected = [compute_reference_features(events, group, to_timestamp(hour), clock == "charted") for hour in hours]
    assert set(columns) == set(expected[0])
    expected_matrix = np.array([[row[name] for name in columns] for row in expected])
    np.testing.assert_allclose(matrix, expected_matrix, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("window", ["30h", "7d", "stay"])
def test_a_long_stay_with_large_values_does_not_drift(window):
    rng = np.random.default_rng(0)
    hours = np.sort(rng.choice(120 * 24 * 60, 6000, replace=False)) / 60
    delays = rng.choice([0, 0, 2, 50], len(hours))
    values = np.where(rng.random(len(hours)) < 0.002, 250, rng.uniform(80, 80.001, len(hours)))
    events = [make_event("heart_rate", *row) for row in zip(hours, values, hours + delays, strict=True)]
    statistics, stays = ["mean", "sd", "min", "max", "p10", "p50", "slope"], make_stays({"discharge_time": 3000})
    group = {"concepts": ["large"], "window": window, "statistics": statistics}
    keys = {"concepts": {"large": "(heart_rate - 80) ** 4 * 1e12 + 1e9"}, "samples": {"every": "1h"}}

    features = compute_features_at(range(1, 2880), events, group, stays, **keys)

    width, values = {"30h": 30, "7d": 168, "stay": np.inf}[window], (values - 80) ** 4 * 1e12 + 1e9
    for hour in range(40, 2880, 97):
        is_visible = (hour - width < hours) & (hours + delays <= hour)
        x, y = hours[is_visible], values[is_visible]
        slope = np.polyfit(x, y - y[0], 1)[0]
        expected = [y.mean(), y.std(ddof=1), y.min(), y.max(), *np.percentile(y, [10, 50]), slope]
        actual = [column[hour - 1] for column in features.values()]
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
        assert actual == [value for (value,) in compute_features_at([hour], events, group, stays, **keys).values()]


@pytest.mark.parametrize("seed", range(12))
def test_a_long_stay_with_large_late_and_revised_values_equals_the_naive_reference(seed):
    rng, events = random.Random(seed), []
    for result in range(1, 600):
        hour = known_hour = rng.randrange(60 * 24 * 4) / 4
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            known_hour += rng.choice([0.25, 0.25, 3, 40, 400])
            value = 1e15 if rng.random() < 0.01 else 1e9 + rng.random()
            events.append(make_event("heart_rate", hour, value, known_hour, result=result))
    statistics = [["min", "max", "mean", "sd"], ["first", "last", "count", "sum"], ["sd", "recency", "p10", "p50"]]
    window, lag_count = [("5h", 2), ("48h", 1), ("7d", 0), ("stay", 0)][seed % 4]
    group = generate_group(rng, ["heart_rate"]) | {"window": window, "lags": lag_count, "differences": False}
    group["statistics"], hours = statistics[seed % 3], range(1, 60 * 24)

    features = compute_features_at(hours, events, group, make_stays({"discharge_time": 3000}))

    for hour in rng.sample(hours, 12):
        expected = compute_reference_features(events, group, to_timestamp(hour))
        actual = np.array([features[name][hour - 1] for name in expected], float)
        np.testing.assert_allclose(actual, list(expected.values()), rtol=1e-6)


@pytest.mark.parametrize("statistics", [["min", "sd"], ["mean", "slope"], ["p50"]])
def test_lags_of_unaligned_samples_one_width_apart_equal_the_naive_reference(statistics):
    rng = random.Random(0)
    events = [make_event("heart_rate", hour, 60 + hour, hour + rng.choice([0, 0, 7])) for hour in range(0, 40, 3)]
    group = generate_group(rng, ["heart_rate"]) | {"window": "5h", "statistics": statistics, "lags": 2}
    group["carry_in"], hours = False, [2, 7, 12, 12.25, 12.5, 17.5, 22.5, 22.75, 27.75, 32.75]

    columns, matrix = compute_matrix(events, group, hours)

    expected = [compute_reference_features(events, group, to_timestamp(hour)) for hour in hours]
    np.testing.assert_allclose(matrix, [[row[name] for name in columns] for row in expected], rtol=1e-6, atol=1e-6)


def test_groups_with_the_same_concept_and_window_share_one_task():
    groups = [
        {"concepts": ["heart_rate", "lactate"], "window": "5h", "statistics": ["p50"], "lags": 1},
        {"concepts": ["lactate"], "window": "5h", "statistics": ["sd", "p90"], "lags": 1, "differences": True},
    ]
    events = generate_events(random.Random(5), MEASURED)
    rows, samples = make_rows(events), Samples(np.zeros(20, int), to_timestamp(1) + np.arange(20) * HOUR)
    definition = define_features(make_study(features=groups), DICTIONARY, (), rows, ())

    tasks = plan_window_tasks(definition.windows, definition)

    assert {task.concepts: len(task.statistics) for task in tasks} == {("heart_rate",): 1, ("lactate",): 3}
    expected = np.hstack([compute_matrix(events, group, range(1, 21))[1] for group in groups])
    np.testing.assert_array_equal(compute_features(definition, rows, samples), expected)


def test_the_time_integral_of_a_condition_is_its_duration():
    events = [make_event("map", hour, value) for hour, value in [(0, 60), (3, 80), (4, 50), (4.5, 70)]]
    group = {"concepts": ["low", "map"], "window": "4h", "statistics": ["time_integral", "time_weighted_mean"]}
    features = compute_features_at([5], events, group, concepts={"low": "map < 65"})
    assert list(features.values()) == [[2.5], [0.625], [260], [65]]


@pytest.mark.parametrize("seed", SEEDS)
def test_features_do_not_depend_on_row_order_or_batching(seed):
    rng = random.Random(seed)
    events, group = generate_events(rng, MEASURED + INPUTS, stay_count=3), generate_group(rng, MEASURED + COMPUTED)
    _, batch_matrix = compute_matrix(events, group, range(1, 25), stay_count=3)

    rng.shuffle(events)
    events_by_stay = [[row | {"stay": 0} for row in events if row["stay"] == stay] for stay in range(3)]
    separate_matrices = [
        compute_matrix(stay_events, group, hours)[1]
        for stay_events in events_by_stay
        for hours in (range(1, 9), range(9, 25))
    ]

    np.testing.assert_array_equal(batch_matrix, np.vstack(separate_matrices))


@pytest.mark.parametrize("seed", SEEDS)
def test_features_do_not_depend_on_events_that_are_not_yet_known(seed):
    rng = random.Random(seed)
    events, group = generate_events(rng, MEASURED + INPUTS), generate_group(rng, MEASURED + COMPUTED)
    sample_hour = rng.randint(1, 18)

    def is_known(row):
        return max(row["time"], row["known"]) <= to_timestamp(sample_hour)

    known_events = [
        row | {"end": row["end"] + 50 * HOUR} if (row["end"] or 0) > to_timestamp(sample_hour) else row
        for row in events
        if is_known(row)
    ]
    other_future_events = [row for row in generate_events(rng, MEASURED + INPUTS) if not is_known(row)]

    hours = range(1, sample_hour + 1)
    np.testing.assert_allclose(
        compute_matrix(events, group, hours)[1],
        compute_matrix(known_events + other_future_events, group, hours)[1],
        atol=1e-9,
    )
