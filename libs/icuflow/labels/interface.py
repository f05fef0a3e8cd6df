"""The protocol that every outcome implements. Outcomes use true times, regardless of when a record became known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from icuflow.durations import MAX_TIMESTAMP
from icuflow.severity.score import Score
from icuflow.timelines.batch import Timelines, compute_stay_end

UNDATED_EVENT_TIME = MAX_TIMESTAMP - 1
"""The time of an event that the source does not date. Only the lookahead `stay` reaches it."""


@dataclass(frozen=True)
class StayRecords:
    """The input of an outcome: some stays, with all that is recorded about them."""

    stays: pa.Table
    timelines: Timelines
    extract_time: int
    kinds: Mapping[str, str]
    """The kind of each concept that is not a measurement."""
    compute_score: Callable[[Score, np.ndarray, np.ndarray], np.ndarray]
    """Returns a score's points, given stay indices and times that are sorted by both."""


class GivenLabels(NamedTuple):
    """Labels that a source or the user supplies, sorted by stay index and time."""

    stay: np.ndarray
    time: np.ndarray
    values: Mapping[str, np.ndarray]
    """For each lookahead: 1, 0, or -1 if the label is unknown."""


@dataclass(frozen=True)
class OutcomeTimes:
    """The event and censoring time of each stay, in microseconds."""

    event_time: np.ndarray
    """The event has occurred by this time; MAX_TIMESTAMP if none was observed."""
    censoring_time: np.ndarray
    """The event is known not to have occurred up to this time; MAX_TIMESTAMP if it is known never to occur."""
    stay_horizon: np.ndarray | None = None
    """The horizon of the lookahead `stay`. None if no event or censoring can follow the end of the stay."""
    has_own_follow_up: np.ndarray | None = None
    """The mask of the stays whose follow-up is independent of the hospital's records, so a transfer does not end it."""
    find_gaps: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """Given stay indices and times, returns the next later time at which the outcome was not measured."""
    given_labels: GivenLabels | None = None
    """If set, the only samples are at these times, and neither the event nor any censoring rule limits them."""


class OutcomeDefinition(Protocol):
    """An event to predict. Subclass it to inherit the defaults; `censoring.py` applies the shared censoring rules."""

    is_mortality: bool = False
    """Whether the event is a death, in which case no sample time can follow it."""
    uses_icu_exit: bool = False
    """Whether the event depends on when patients left the ICU, and so on `outcome.icu_death_grace`."""
    can_follow_discharge: bool = False
    """Whether the event can occur after the patient has left the unit."""
    confirmation_delay: int = 0
    """The longest time after an onset that the records must continue to establish it."""
    required_concepts: tuple[str, ...] = ()
    """The concepts that the lake must have readings of."""
    required_columns: tuple[str, ...] = ()
    """The optional columns that the stays must have."""
    requirement: str = ""
    """What `required_columns` record, and how to supply them."""

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        """Return the event and censoring time of each stay of `records`."""
        ...

    def compute_end_times(self, stays: pa.Table) -> np.ndarray:
        """Return when the lookahead `stay` ends for each of `stays`; MAX_TIMESTAMP while it has not ended."""
        return compute_stay_end(stays)
