"""The censoring rules that apply to every outcome, and the labels that result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.durations import DAY, MAX_TIMESTAMP, parse_duration
from icuflow.labels.cases import LabelCase
from icuflow.labels.interface import UNDATED_EVENT_TIME, OutcomeDefinition, OutcomeTimes, StayRecords
from icuflow.labels.outcomes import resolve_outcome
from icuflow.labels.stay_events import add_grace_period, get_any_death_times
from icuflow.study.outcome import Outcome, parse_horizon
from icuflow.timelines.batch import compute_stay_end, get_flag_mask, get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times

_TYPICAL_STAY_QUANTILE = 0.95
_MAX_OBSERVATION_LAG = DAY
"""An unresolved stay that was last observed within this duration of the extract time is open, not lost to follow-up."""


@dataclass(frozen=True)
class FollowUp:
    """The administrative censoring of a whole extract. Times and durations are in microseconds.

    While stays are open, a sample whose horizon passes `observed_until` has no label, whatever its outcome.
    Otherwise patients who died early would keep their labels while those who outlived them would lose theirs.
    """

    extract_time: int
    observed_until: int
    """The time up to which every open stay was observed: the extract time, or slightly earlier."""
    open_since: int
    """The earliest admission among the open stays; MAX_TIMESTAMP if there are none."""
    typical_stay_duration: int
    """The duration that is used as the horizon of the lookahead `stay`."""
    lost_times: Mapping[str, int]
    """The time of the last record of each stay that is lost to follow-up, by stay id. Such a stay is not open."""
    confirmation_delay: int
    """How long after an onset the records must continue to establish it."""
    death_grace: int
    """A death this soon after a discharge counts as the end of that stay."""

    @classmethod
    def from_stays(cls, stays: pa.Table, outcome: Outcome, extract_time: int, lost_times: Mapping[str, int]) -> Self:
        """Compute the follow-up of `outcome` from all `stays` of a lake. `find_lost_stays` gives `lost_times`."""
        admit_times, end_times = get_timestamps(stays, "admit_time"), resolve_outcome(outcome).compute_end_times(stays)
        observed_times = get_timestamps(stays, "observed_until")
        max_lags = _MAX_OBSERVATION_LAG * stays["died"].is_null().to_numpy(zero_copy_only=False)
        is_open = (end_times == MAX_TIMESTAMP) & ~get_flag_mask(stays, "died")
        is_open &= (observed_times >= extract_time - max_lags) & (_get_lost_times(stays, lost_times) == MAX_TIMESTAMP)
        observed_until = int(observed_times[is_open].min(initial=extract_time))
        open_since = int(admit_times[is_open].min(initial=MAX_TIMESTAMP))
        durations = (np.minimum(end_times, observed_until) - admit_times).clip(0)
        typical_duration = np.quantile(durations, _TYPICAL_STAY_QUANTILE, method="lower") if len(durations) else 0
        delay, grace = resolve_outcome(outcome).confirmation_delay, parse_duration(outcome.icu_death_grace)
        return cls(extract_time, observed_until, open_since, int(typical_duration), lost_times, delay, grace)

    def limit_observation(self, stays: pa.Table, observed_until: int) -> Self:
        """Return this follow-up as if the records of all `stays` had been extracted at `observed_until`."""
        admit_times = get_timestamps(stays, "admit_time")[compute_stay_end(stays) > observed_until]
        open_since = int(admit_times.min(initial=self.open_since))
        return replace(self, observed_until=min(self.observed_until, observed_until), open_since=open_since)

    def get_affected_stays(self, stays: pa.Table, outcome: Outcome) -> np.ndarray:
        """Return the mask of `stays` whose samples or labels for `outcome` could differ under another follow-up."""
        lookaheads = [parse_horizon(lookahead) for lookahead in outcome.lookaheads if lookahead != "stay"]
        end_times = np.maximum(compute_stay_end(stays), resolve_outcome(outcome).compute_end_times(stays))
        horizons = np.minimum(end_times, get_timestamps(stays, "observed_until")) + max(lookaheads, default=0)
        stay_horizons = get_timestamps(stays, "admit_time") + self.typical_stay_duration
        return np.maximum(horizons, stay_horizons) + self.confirmation_delay > self.observed_until

    def compute_cases(
        self, stays: pa.Table, times: OutcomeTimes, stay_indices: np.ndarray, sample_times: np.ndarray, lookahead: int
    ) -> np.ndarray:
        """Return each sample's LabelCase, by whether the event falls in (sample time, sample time + `lookahead`].

        Args:
            stays: The stays that were sampled.
            times: The result of `compute_outcome_times` for `stays`.
            stay_indices: Each sample's row in `stays`.
            sample_times: Each sample's time.
            lookahead: A duration, or MAX_TIMESTAMP for the lookahead `stay`.
        """
        if lookahead == MAX_TIMESTAMP:
            horizons = UNDATED_EVENT_TIME if times.stay_horizon is None else times.stay_horizon[stay_indices]
            required_until = get_timestamps(stays, "admit_time")[stay_indices] + self.typical_stay_duration
        else:
            horizons = required_until = np.minimum(sample_times + lookahead, UNDATED_EVENT_TIME)
        event_times, censoring_times = times.event_time[stay_indices], times.censoring_time[stay_indices]
        gap_times = times.find_gaps(stay_indices, sample_times) if times.find_gaps else MAX_TIMESTAMP
        is_pending = required_until + self.confirmation_delay > self.observed_until
        is_event, is_censored = event_times <= horizons, horizons > censoring_times
        last_times = np.minimum(horizons, censoring_times + 1)

        def has_reached(stay_times: np.ndarray) -> np.ndarray:
            return get_earliest_times(stay_times)[stay_indices] <= last_times

        death_times = get_any_death_times(stays)
        discharge_times = get_timestamps(stays, "discharge_time")
        hospital_times = get_timestamps(stays, "hospital_discharge_time")
        is_transferred = has_reached(np.where(get_flag_mask(stays, "transferred"), hospital_times, MAX_TIMESTAMP))
        ends_at_discharge = np.isin(times.censoring_time - get_earliest_times(discharge_times), (-1, 0))
        ends_at_discharge |= np.isin(times.censoring_time - get_earliest_times(hospital_times), (-1, 0))
        masks = {
            LabelCase.PENDING: is_pending & (sample_times >= self.open_since),
            LabelCase.DEATH_EVENT: is_event & (event_times == death_times[stay_indices]),
            LabelCase.EVENT: is_event,
            LabelCase.NOT_MEASURED: gap_times <= np.minimum(horizons, censoring_times),
            LabelCase.CENSORED_AT_DEATH: is_censored & has_reached(get_earliest_times(death_times) - self.death_grace),
            LabelCase.CENSORED_AT_TRANSFER: is_censored & is_transferred,
            LabelCase.CENSORED_AT_DISCHARGE: is_censored & ends_at_discharge[stay_indices],
            LabelCase.FOLLOW_UP_ENDED: is_censored,
            LabelCase.NEGATIVE_AT_DEATH: has_reached(death_times),
            LabelCase.NEGATIVE_AT_DISCHARGE: has_reached(discharge_times),
        }
        return np.select(list(masks.values()), [case.value for case in masks], LabelCase.NEGATIVE.value).astype(np.int8)


def compute_outcome_times(
    records: StayRecords, definition: OutcomeDefinition, outcome: Outcome, follow_up: FollowUp
) -> OutcomeTimes:
    """Return the times of `definition` in `records`, censored at a transfer to another hospital or a lost stay."""
    stays, times = records.stays, definition.compute_times(records)
    end_times, lost_times = definition.compute_end_times(stays), _get_lost_times(stays, follow_up.lost_times)
    limits = np.where(lost_times < get_earliest_times(end_times), lost_times, MAX_TIMESTAMP)
    if outcome.transfer == "censor":
        discharge_times = get_timestamps(stays, "hospital_discharge_time")
        is_censored = get_flag_mask(stays, "transferred") & (discharge_times <= add_grace_period(end_times, outcome))
        limits = np.minimum(limits, np.where(is_censored, get_earliest_times(discharge_times), MAX_TIMESTAMP))
    if times.has_own_follow_up is not None:
        limits = np.where(times.has_own_follow_up, MAX_TIMESTAMP, limits)
    if (horizons := times.stay_horizon) is not None:  # the lookahead `stay` passes a transfer that ends the stay
        is_cut_short = (limits < MAX_TIMESTAMP) & (horizons < UNDATED_EVENT_TIME)
        horizons = np.where(is_cut_short, np.maximum(horizons, limits + 1), horizons)
    return replace(times, censoring_time=np.minimum(times.censoring_time, limits), stay_horizon=horizons)


def _get_lost_times(stays: pa.Table, lost_times: Mapping[str, int]) -> np.ndarray:
    """Return the entry of `lost_times` for each of `stays`, or MAX_TIMESTAMP."""
    indices = pc.index_in(stays["stay_id"], pa.array(lost_times.keys(), stays["stay_id"].type))
    return pa.array(lost_times.values(), pa.int64()).take(indices).fill_null(MAX_TIMESTAMP).to_numpy()
