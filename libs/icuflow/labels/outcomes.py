"""The outcomes that have an onset within the stay or come with their labels, and the choice among all outcomes."""

from dataclasses import replace

import numpy as np

from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.labels.conditions import ConditionEvaluator
from icuflow.labels.interface import UNDATED_EVENT_TIME, GivenLabels, OutcomeDefinition, OutcomeTimes, StayRecords
from icuflow.labels.stay_events import AnyDeath, HospitalDeath, IcuDeath, IcuDischarge, IcuReadmission, is_death_by
from icuflow.labels.stay_rows import UserRows
from icuflow.study.conditions import Condition
from icuflow.study.outcome import LabelConcept, Outcome, get_label_column
from icuflow.timelines.batch import compute_stay_end, get_observed_until, get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times, get_last_time_before


class IcuTransfer(OutcomeDefinition):
    """The first transfer to an ICU, where a stay is a hospital admission."""

    required_columns = ("icu_transfer_time",)
    requirement = "stays that are hospital admissions; see `icuflow ingest --help`"

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        return _apply_exit_rules(get_timestamps(records.stays, "icu_transfer_time"), records, self._outcome)


class EpisodeStart(OutcomeDefinition):
    """The start of the first episode of the concept `outcome.event`."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome, self.required_concepts = outcome, (outcome.event,)

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        start_times = records.timelines.find_first_time(self._outcome.event, positive=True)
        return _apply_exit_rules(start_times, records, self._outcome)


class ConditionOnset(OutcomeDefinition):
    """The first time that `condition` holds. It is a negative only for time in which the condition was observed."""

    def __init__(self, condition: Condition, outcome: Outcome) -> None:
        self._condition, self._outcome = condition, outcome
        self.required_concepts, self.confirmation_delay = condition.required_concepts, condition.confirmation_delay

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        end_times = compute_stay_end(records.stays)
        observed_until = get_observed_until(records.stays, records.extract_time)
        is_complete = get_earliest_times(end_times) <= observed_until
        evaluator = ConditionEvaluator(records, np.where(is_complete, end_times, observed_until))
        truth, axis = evaluator.evaluate_condition(self._condition), evaluator.axis

        def find_gaps(stay: np.ndarray, times: np.ndarray) -> np.ndarray:
            keys = truth.false.find_exits(times + axis.shifts[stay] + 1)
            return np.where(keys > axis.end_keys[stay], MAX_TIMESTAMP, keys - axis.shifts[stay])

        times = _apply_exit_rules(axis.find_first_times(truth.occurrences), records, self._outcome)
        # Where the records end before the stay does, an onset near their end could not have been confirmed.
        limits = np.where(is_complete, MAX_TIMESTAMP, observed_until - self.confirmation_delay)
        return replace(times, censoring_time=np.minimum(times.censoring_time, limits), find_gaps=find_gaps)


class TableOnset(OutcomeDefinition):
    """The onsets in the user's table, whose `rows` have `time` and `observed_until`. An unlisted stay has none."""

    can_follow_discharge = True

    def __init__(self, rows: UserRows | None, outcome: Outcome) -> None:
        self._rows, self._outcome = rows, outcome

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        assert self._rows is not None, "resolve_outcome needs the rows of outcome.onsets"
        stays, rows = records.stays, self._rows.select_stays(records.stays)
        onset_times, limits = np.full((2, stays.num_rows), MAX_TIMESTAMP)
        onset_times[rows["stay"]], limits[rows["stay"]] = rows["time"], rows["observed_until"]
        times = _apply_exit_rules(onset_times, records, self._outcome)
        has_limit, death_times = limits < MAX_TIMESTAMP, get_timestamps(stays, "death_time")
        # A stated limit replaces the rule for discharge, but nothing is observed after a death.
        has_died, rule = death_times <= limits, self._outcome.death_rule
        limits = np.where(has_died, MAX_TIMESTAMP if rule == "negative" else get_last_time_before(death_times), limits)
        limits = np.minimum(limits, _get_limits_before(onset_times))
        event_times = np.minimum(onset_times, np.where(has_died & (rule == "event"), death_times, MAX_TIMESTAMP))
        return replace(
            times,
            event_time=np.where(has_limit, event_times, times.event_time),
            censoring_time=np.where(has_limit, limits, times.censoring_time),
            has_own_follow_up=has_limit,
        )


class TableLabels(OutcomeDefinition):
    """The labels in the user's table, whose `rows` have `time` and a column for each lookahead."""

    can_follow_discharge = True

    def __init__(self, rows: UserRows | None, outcome: Outcome) -> None:
        self._rows, self._lookaheads = rows, outcome.lookaheads

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        assert self._rows is not None, "resolve_outcome needs the rows of outcome.labels"
        rows, never = self._rows.select_stays(records.stays), np.full(records.stays.num_rows, MAX_TIMESTAMP)
        values = {lookahead: rows[get_label_column(lookahead)] for lookahead in self._lookaheads}
        return OutcomeTimes(never, never, given_labels=GivenLabels(rows["stay"], rows["time"], values))


class ConceptLabels(OutcomeDefinition):
    """The labels that a source stores as the readings of `label.concept`."""

    def __init__(self, label: LabelConcept, outcome: Outcome) -> None:
        self._label, self._lookaheads, self.required_concepts = label, outcome.lookaheads, (label.concept,)

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        stay, (time, _, value, until) = records.timelines.select_concept(self._label.concept)
        mask = until == MAX_TIMESTAMP
        labels = GivenLabels(stay[mask], time[mask], dict.fromkeys(self._lookaheads, (value[mask] > 0).astype(np.int8)))
        first_times = records.timelines.find_first_time(self._label.concept, positive=True)
        onset_times = np.minimum(first_times + parse_duration(self._label.lookahead), MAX_TIMESTAMP)
        return OutcomeTimes(onset_times, np.full(len(onset_times), MAX_TIMESTAMP), given_labels=labels)


def resolve_outcome(outcome: Outcome, table_rows: UserRows | None = None) -> OutcomeDefinition:
    """Return the implementation of `outcome`. An event without a definition is taken for an episode concept.

    `table_rows` are the rows of `outcome.onsets` or `outcome.labels`. Only `compute_times` needs them.
    """
    if outcome.onsets or outcome.labels:
        return (TableOnset if outcome.onsets else TableLabels)(table_rows, outcome)
    if not (file := outcome.definition):
        events: dict[str, OutcomeDefinition] = {
            "hospital_death": HospitalDeath(),
            "icu_death": IcuDeath(outcome),
            "icu_transfer": IcuTransfer(outcome),
        }
        return events.get(outcome.event) or EpisodeStart(outcome)
    if file.onset:
        return ConditionOnset(file.onset, outcome)
    if file.label:
        return ConceptLabels(file.label, outcome)
    events = {"death": AnyDeath(), "icu_discharge": IcuDischarge(outcome), "icu_readmission": IcuReadmission(outcome)}
    return events[str(file.stay_event)]


def _apply_exit_rules(onset_times: np.ndarray, records: StayRecords, outcome: Outcome) -> OutcomeTimes:
    """Complete `onset_times` with the rules of `outcome` for a stay that ends in a discharge or a death."""
    stays = records.stays
    end_times, observed_until = compute_stay_end(stays), get_observed_until(stays, records.extract_time)
    last_times, has_died = get_earliest_times(end_times), is_death_by(stays, "discharge_time", outcome)
    is_complete, rules = last_times <= observed_until, np.where(has_died, outcome.death_rule, outcome.discharge_rule)
    event_times = np.where(is_complete & (rules == "event"), np.minimum(onset_times, end_times), onset_times)
    limits = np.where(is_complete, np.where(rules == "negative", MAX_TIMESTAMP, last_times), observed_until)
    has_event = event_times < MAX_TIMESTAMP
    is_in_stay = has_event & (get_earliest_times(event_times) <= end_times)
    limits = np.minimum(np.where(is_in_stay, MAX_TIMESTAMP, limits), _get_limits_before(event_times))
    # The lookahead `stay` ends at a discharge, and passes a death.
    stay_horizons = np.where(is_complete & ~is_in_stay, last_times + has_died, UNDATED_EVENT_TIME)
    return OutcomeTimes(event_times, limits, stay_horizons)


def _get_limits_before(event_times: np.ndarray) -> np.ndarray:
    """Return the last instant that certainly precedes each of `event_times`, or MAX_TIMESTAMP if there is no event."""
    return np.where(event_times < MAX_TIMESTAMP, get_last_time_before(event_times), MAX_TIMESTAMP)
