"""What each built-in outcome declares, and the times that it returns before the shared censoring rules."""

import pytest

from icuflow.durations import MAX_TIMESTAMP
from icuflow.labels.interface import StayRecords
from icuflow.labels.outcomes import resolve_outcome
from icuflow.study.outcome import STAY_EVENTS, Outcome
from icuflow.timelines.batch import Timelines
from tests.builders import make_event, make_rows, make_stays, to_timestamp

WARD_DEATH = {"discharge_time": 10, "icu_exit_time": 20, "hospital_discharge_time": 30, "death_time": 30}


def resolve_event(event):
    return resolve_outcome(Outcome(event=event, lookaheads=("stay",)))


@pytest.mark.parametrize(
    ("event", "is_mortality", "uses_icu_exit", "end_hour", "event_hour"),
    [
        ("hospital_death", True, False, 30, 30),
        ("icu_death", True, True, 20, None),
        ("icu_transfer", False, False, 10, 4),
        ("dialysis", False, False, 10, 6),
    ],
)
def test_an_outcome_declares_its_properties_and_times(event, is_mortality, uses_icu_exit, end_hour, event_hour):
    rows = make_rows([make_event("dialysis", 6, 1)], make_stays(WARD_DEATH | {"icu_transfer_time": 4}))
    definition = resolve_event(event)
    times = definition.compute_times(StayRecords(rows, Timelines.from_rows(rows), to_timestamp(1000), {}, None))

    assert (definition.is_mortality, definition.uses_icu_exit) == (is_mortality, uses_icu_exit)
    assert definition.compute_end_times(rows).tolist() == [to_timestamp(end_hour)]
    assert times.event_time.tolist() == [to_timestamp(event_hour) if event_hour else MAX_TIMESTAMP]
    assert times.censoring_time.tolist() == [to_timestamp(event_hour) - 1 if event_hour else MAX_TIMESTAMP]


def test_only_an_episode_outcome_requires_a_concept():
    assert not any(resolve_event(event).required_concepts for event in STAY_EVENTS)
    assert resolve_event("dialysis").required_concepts == ("dialysis",)
