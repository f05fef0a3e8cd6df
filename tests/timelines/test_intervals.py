"""Open rows, continuations, unknown doses and doses per patient, as features read them."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.cohort.samples import Samples
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import define_features
from icuflow.timelines.assemble import assemble_timelines
from icuflow.timelines.rows import extract_input_events
from icuflow.timelines.schema import CONTINUATION, EVENTS_SCHEMA, UNKNOWN_DOSE
from tests.builders import DICTIONARY, compute_features_at, make_event, make_rows, make_stays, make_study, to_timestamp

DRUG = "norepinephrine"


def get_last_values(hours, events, concept=DRUG, **keys):
    return compute_features_at(hours, events, {"concepts": [concept], "statistics": ["last"]}, **keys)[
        f"{concept}_last_stay"
    ]


def make_continued_interval(start, end, rate, known=None):
    continuation = make_event(DRUG, end, rate, known=max(end, known or end), item=CONTINUATION, end=end - 48)
    return [make_event(DRUG, start, rate, known=known, end=end), continuation]


def test_an_open_row_applies_until_the_next_row_or_its_timeout():
    assert get_last_values([5, 9, 31, 32], [make_event(DRUG, 4, 0.5), make_event(DRUG, 8, 0.25)]) == [
        0.5,
        0.25,
        0.25,
        0,
    ]


def test_a_row_that_is_stored_late_does_not_prevent_the_timeout_before_it_is_known():
    assert get_last_values([29, 35], [make_event(DRUG, 4, 0.5), make_event(DRUG, 20, 0.25, known=35)]) == [0, 0.25]


def test_a_dictionary_without_timeouts_keeps_its_meaning():
    dictionary = {name: concept.model_copy(update={"lasts": None}) for name, concept in DICTIONARY.items()}
    rows = assemble_timelines(
        make_stays(), pa.Table.from_pylist([make_event(DRUG, 4, 0.5)], EVENTS_SCHEMA), dictionary
    ).rows
    assert (rows["concepts"][0][0].as_py(), rows["counts"][0][0].as_py()) == (DRUG, 1)


def test_a_continuation_adds_to_a_parallel_infusion():
    events = [
        *make_continued_interval(2, 10, 0.5),
        make_event(DRUG, 1, 0.25, end=30),
        make_event(DRUG, 10, 1, known=20, end=25),
    ]
    assert get_last_values([15, 21, 26, 31], events) == [0.75, 1.25, 0.25, 0]


def test_an_unconfirmed_continuation_is_withdrawn():
    assert get_last_values([15, 58], make_continued_interval(2, 10, 0.5)) == [0.5, 0]
    assert get_last_values([15], make_continued_interval(2, 10, 0.5), clock="charted") == [0]


def test_a_dose_per_patient_uses_the_weight_known_at_the_time():
    events = [make_event(DRUG, 2, -20, end=30), make_event("weight", 1, 80, known=5), make_event("weight", 10, 40)]
    assert get_last_values([3, 5, 10], events) == [None, 0.25, 0.5]
    assert get_last_values([3, 5, 31], events, "vasopressors") == [1, 1, 0]


def test_a_dose_that_is_implausible_for_the_charted_weight_is_unknown():
    events = [make_event(DRUG, 2, -8000), make_event("weight", 1, 80)]
    assert (get_last_values([3], events), get_last_values([3], events, "vasopressors")) == ([None], [1])


@pytest.mark.parametrize(("earlier_rate", "expected_max"), [(0, None), (0.5, 0.5)])
@pytest.mark.parametrize("window", ["6h", "stay"])
def test_an_unknown_dose_never_reads_zero(earlier_rate, expected_max, window):
    events = [make_event(DRUG, 1, earlier_rate), make_event(DRUG, 2, UNKNOWN_DOSE)]
    group = {"concepts": [DRUG], "window": window, "statistics": ["last", "max", "p50", "count"]}
    assert list(compute_features_at([3], events, group).values()) == [[None], [expected_max], [expected_max], [1]]
    assert get_last_values([3], events, "vasoactive_inotropic_score") == [None]


def test_an_interval_of_unknown_dose_is_overridden_by_charted_rates():
    events = [
        make_event(DRUG, 1, UNKNOWN_DOSE, end=25),
        make_event(DRUG, 3, 0.5),
        make_event(DRUG, 4, UNKNOWN_DOSE, end=28),
    ]
    events += [make_event(DRUG, 6, 0)]
    assert get_last_values([2, 5, 7], events) == [None, 0.5, 0]


GROUP = {"concepts": [DRUG, "vasopressors"], "window": "6h", "statistics": ["last", "max", "mean", "count", "recency"]}
DEFINITION = define_features(make_study(features=[GROUP | {"lags": 1}]), DICTIONARY, (), make_stays(), ())
HOURS = st.integers(0, 40)
RATES = st.sampled_from([0, 0.25, 0.5, -20, UNKNOWN_DOSE])
ROWS = st.tuples(st.sampled_from(["open", "closed", "continued", "weight"]), HOURS, st.integers(0, 12), RATES, HOURS)


def make_events(kind, start, duration, rate, known):
    known = max(start, known)
    if kind == "continued":
        return make_continued_interval(start, start + duration, rate, known)
    if kind == "weight":
        return [make_event("weight", start, 40 + duration, known)]
    return [make_event(DRUG, start, rate, known, end=start + duration if kind == "closed" else None)]


@settings(max_examples=60)
@given(st.lists(ROWS, max_size=10), st.integers(0, 70))
def test_rows_that_are_not_yet_known_never_change_a_feature(specifications, now):
    events = [row for specification in specifications for row in make_events(*specification)]
    rows, known_rows = make_rows(events), make_rows([row for row in events if row["known"] <= to_timestamp(now)])
    samples = Samples.from_stay_times(np.array([to_timestamp(now)]))
    features = FeatureCalculator(DEFINITION, rows).compute_features(samples)
    np.testing.assert_array_equal(features, FeatureCalculator(DEFINITION, known_rows).compute_features(samples))
    assert not np.isinf(features).any()
    assert assemble_timelines(make_stays(), extract_input_events(rows, list(DICTIONARY)), DICTIONARY).rows.equals(rows)
