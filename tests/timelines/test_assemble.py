import pytest

from tests.builders import assemble_events, compute_features_at, list_events, make_event, make_stays, to_timestamp


def list_stored_events(events, concept):
    """Return the (hour, known hour, revised hour, value) of each stored event of `concept`."""
    rows = [row for row in list_events(assemble_events(events).rows) if row["concept"] == concept]
    return [(row["hour"], row["known_hour"], row["revised_hour"], pytest.approx(row["value"])) for row in rows]


def get_last_values(hours, events, concept):
    group = {"concepts": [concept], "statistics": ["last"]}
    return compute_features_at(hours, events, group)[f"{concept}_last_stay"]


def test_a_row_stored_before_it_was_charted_is_known_from_its_own_time():
    assert list_stored_events([make_event("heart_rate", 10, 80, known=9.9)], "heart_rate") == [(10, 10, None, 80)]


def test_every_event_is_kept_or_counted():
    hours = [-24.1, -24, 5, 5, 48, 24 * 365]
    result = assemble_events([make_event("heart_rate", hour, 80) for hour in hours], make_stays({"discharge_time": 48}))
    assert (result.kept, result.dropped) == (3, {"outside the stay": 2, "repeated": 1})
    assert result.known_times.max() == to_timestamp(48)


def test_a_stay_without_events_keeps_its_row():
    rows = assemble_events([make_event("heart_rate", 1, 80, stay=1)], make_stays({}, {}, {})).rows
    assert rows["concepts"].to_pylist() == [[], ["heart_rate"], []]


def test_equal_rows_count_once_from_the_earliest_but_amounts_from_two_items_both_count():
    glucose = [make_event("glucose", 1, 90, known=3, item=1), make_event("glucose", 1, 90, known=2, item=2)]
    urine = [make_event("urine_output", 1, 50, item=item) for item in (1, 1, 2)]
    assert list_stored_events(glucose, "glucose") == [(1, 2, None, 90)]
    assert list_stored_events(urine, "urine_output") == [(1, 1, None, 50)] * 2


def test_the_latest_version_known_is_visible_until_the_result_is_withdrawn():
    versions = [(2, 9.0), (4, 1.9), (6, 9.0), (8, float("nan"))]
    events = [make_event("lactate", 1, value, known=known, result=7) for known, value in versions]
    assert get_last_values([1, 3, 5, 7, 9], events, "lactate") == [None, 9, pytest.approx(1.9), 9, None]


def test_a_rate_change_leaves_no_gap_and_overlapping_infusions_add_up():
    orders = [(1, 3, 0.1), (3, 6, 0.2), (5, 8, 0.5)]
    events = [make_event("norepinephrine", start, rate, end=end) for start, end, rate in orders]
    assert list_stored_events(events, "norepinephrine") == [
        (hour, hour, None, value) for hour, value in [(1, 0.1), (3, 0.2), (5, 0.7), (6, 0.5), (8, 0)]
    ]
    assert get_last_values([0.5, 4, 9], events, "vasopressors") == [None, 1, 0]


def test_an_episode_stored_at_its_end_is_unknown_while_it_runs():
    events = [make_event("ventilation", 2, 1, known=10, end=10)]
    group = {"concepts": ["ventilation"], "statistics": ["max", "last"]}
    assert compute_features_at([5, 10], events, group) == {
        "ventilation_max_stay": [None, 1],
        "ventilation_last_stay": [None, 0],
    }


def test_a_derived_value_uses_the_inputs_known_at_the_time():
    events = [make_event("fio2", 1, 50), make_event("fio2", 2, 100, known=6), make_event("pao2", 3, 100, known=4)]
    assert get_last_values([3, 4, 6], events, "pf_ratio") == [None, 200, 100]


def test_a_charted_total_replaces_the_derived_one():
    components = [make_event(name, hour, 2) for name in ("gcs_eye", "gcs_verbal", "gcs_motor") for hour in (1, 2)]
    assert list_stored_events([*components, make_event("gcs", 2, 7)], "gcs") == [(1, 1, None, 6), (2, 2, None, 7)]


def test_a_version_and_a_plain_row_that_are_equal_are_never_visible_together():
    events = [make_event("lactate", 1, 4, known=2, result=7), make_event("lactate", 1, 4, known=5)]
    assert list_stored_events(events, "lactate") == [(1, 2, 5, 4), (1, 5, None, 4)]


def test_a_ratio_over_zero_has_no_value():
    assert (
        list_stored_events(
            [make_event("neutrophils", 1, 5), make_event("lymphocytes", 1, 0)], "neutrophil_lymphocyte_ratio"
        )
        == []
    )


def test_a_row_that_summarizes_an_interval_is_known_at_its_end():
    events = [make_event("urine_output", 8, 400, end=12), make_event("heart_rate", 8, 80, end=9)]
    assert list_stored_events(events, "urine_output") == [(12, 12, None, 400)]
    assert list_stored_events(events, "heart_rate") == [(8, 9, None, 80)]
