"""The outcomes whose times are in the stays table: deaths, ICU discharge and readmission."""

import numpy as np
import pyarrow as pa

from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.labels.interface import UNDATED_EVENT_TIME, OutcomeDefinition, OutcomeTimes, StayRecords
from icuflow.study.outcome import Outcome
from icuflow.timelines.batch import compute_stay_end, get_flag_mask, get_observed_until, get_timestamps
from icuflow.timelines.day_bounds import get_earliest_times, get_last_time_before

EVENT_COLUMNS = (
    "icu_transfer_time",
    "post_discharge_death_time",
    "death_follow_up_until",
    "next_icu_admit_time",
    "readmission_follow_up_until",
)
"""The optional columns of the stays that an outcome can read."""


class HospitalDeath(OutcomeDefinition):
    """Death before hospital discharge."""

    is_mortality = can_follow_discharge = True

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        stays = records.stays
        death_times = get_death_times(stays)
        has_survived = stays["died"].is_valid().to_numpy(zero_copy_only=False) & ~get_flag_mask(stays, "died")
        # Without a known outcome, the patient was alive at least for as long as anything was recorded.
        last_alive_times = np.minimum(
            get_last_time_before(get_timestamps(stays, "hospital_discharge_time")),
            get_observed_until(stays, records.extract_time),
        )
        lower_bounds = np.where(death_times < UNDATED_EVENT_TIME, death_times - 1, MAX_TIMESTAMP)
        lower_bounds = np.minimum(get_timestamps(stays, "death_after"), lower_bounds)
        conditions = [has_survived, lower_bounds < MAX_TIMESTAMP]
        return OutcomeTimes(death_times, np.select(conditions, [MAX_TIMESTAMP, lower_bounds], last_alive_times))

    def compute_end_times(self, stays: pa.Table) -> np.ndarray:
        return compute_stay_end(stays, "hospital_discharge_time")


class AnyDeath(HospitalDeath):
    """Death in or out of hospital, up to the source's limit of follow-up."""

    required_columns = ("death_follow_up_until", "post_discharge_death_time")
    requirement = (
        "deaths after hospital discharge, and how long they were recorded for. Use hospital_death, or ingest the "
        "stays with that column or with the setting death_follow_up, such as 365d"
    )

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        stays, in_hospital = records.stays, super().compute_times(records)
        has_died, limits = get_flag_mask(stays, "died"), get_timestamps(stays, "death_follow_up_until")
        discharge_times = get_earliest_times(get_timestamps(stays, "hospital_discharge_time"))
        last_seen_times = np.minimum(discharge_times, in_hospital.censoring_time)
        observed_until = get_observed_until(stays, records.extract_time)
        last_seen_times = np.where(last_seen_times < MAX_TIMESTAMP, last_seen_times, observed_until)
        later_times = get_timestamps(stays, "post_discharge_death_time")
        has_follow_up = (limits < MAX_TIMESTAMP) & ~has_died
        alive_until = np.where(has_follow_up, np.maximum(limits, last_seen_times), last_seen_times)
        alive_until = np.minimum(alive_until, get_last_time_before(later_times))
        return OutcomeTimes(
            np.where(has_died, in_hospital.event_time, later_times),
            np.where(has_died, in_hospital.censoring_time, alive_until),
            stay_horizon=np.where(has_died, UNDATED_EVENT_TIME, np.minimum(discharge_times, UNDATED_EVENT_TIME)),
            has_own_follow_up=has_follow_up,
        )


class IcuDeath(OutcomeDefinition):
    """Death before ICU exit, or within `outcome.icu_death_grace` after it."""

    is_mortality = uses_icu_exit = True

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        deaths = HospitalDeath().compute_times(records)
        deadlines = add_grace_period(get_timestamps(records.stays, "icu_exit_time"), self._outcome)
        return OutcomeTimes(
            np.where(deaths.event_time > deadlines, MAX_TIMESTAMP, deaths.event_time),
            np.where(deaths.censoring_time >= deadlines, MAX_TIMESTAMP, deaths.censoring_time),
        )

    def compute_end_times(self, stays: pa.Table) -> np.ndarray:
        return compute_stay_end(stays, "icu_exit_time")


class IcuDischarge(IcuDeath):
    """Leaving the ICU alive. A move to another unit is no discharge."""

    is_mortality = False

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        stays = records.stays
        end_times, observed_until = self.compute_end_times(stays), get_observed_until(stays, records.extract_time)
        # The records of a unit that the patient moved on from may end before the ICU exit.
        has_moved = get_timestamps(stays, "discharge_time") < get_timestamps(stays, "icu_exit_time")
        has_ended = get_earliest_times(end_times) <= np.where(has_moved, records.extract_time, observed_until)
        has_died = is_death_by(stays, "icu_exit_time", self._outcome)
        is_event = has_ended & (~has_died | (self._outcome.death_rule == "event"))
        censoring_times = np.where(has_ended, get_last_time_before(end_times), observed_until)
        if self._outcome.death_rule == "negative":
            censoring_times = np.where(has_ended & has_died, MAX_TIMESTAMP, censoring_times)
        return OutcomeTimes(np.where(is_event, end_times, MAX_TIMESTAMP), censoring_times)


class IcuReadmission(OutcomeDefinition):
    """The patient's next ICU admission, in the same or a later hospital admission."""

    can_follow_discharge = True
    required_columns = ("next_icu_admit_time", "readmission_follow_up_until")
    requirement = "each patient's later ICU stays. Ingest ICU stays with a patient_id and calendar times"

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def compute_times(self, records: StayRecords) -> OutcomeTimes:
        stays, rule = records.stays, self._outcome.death_rule
        event_times, death_times = get_timestamps(stays, "next_icu_admit_time"), get_any_death_times(stays)
        limits = get_earliest_times(get_timestamps(stays, "readmission_follow_up_until"))
        limits = np.where(limits < MAX_TIMESTAMP, limits, records.extract_time)
        alive_until = np.minimum(get_last_time_before(death_times), get_timestamps(stays, "death_after"))
        has_died = (death_times < MAX_TIMESTAMP) & (alive_until <= limits)
        if rule == "event":
            event_times = np.minimum(event_times, death_times)
        limits = np.where(has_died, MAX_TIMESTAMP if rule == "negative" else alive_until, limits)
        discharge_times = get_earliest_times(get_timestamps(stays, "hospital_discharge_time"))
        is_open_ended = get_flag_mask(stays, "died") | (discharge_times == MAX_TIMESTAMP)
        return OutcomeTimes(
            event_times,
            np.minimum(limits, np.where(event_times < MAX_TIMESTAMP, get_last_time_before(event_times), limits)),
            stay_horizon=np.where(is_open_ended, UNDATED_EVENT_TIME, discharge_times),
        )

    def compute_end_times(self, stays: pa.Table) -> np.ndarray:
        return compute_stay_end(stays, "hospital_discharge_time")


def is_ward_death(stays: pa.Table, outcome: Outcome) -> np.ndarray:
    """Return the mask of `stays` whose patient died more than `outcome.icu_death_grace` after ICU exit."""
    deadlines = add_grace_period(get_timestamps(stays, "icu_exit_time"), outcome)
    return get_flag_mask(stays, "died") & (get_death_times(stays) > deadlines)


def is_death_by(stays: pa.Table, column: str, outcome: Outcome) -> np.ndarray:
    """Return the mask of `stays` whose patient died by `column` plus `outcome.icu_death_grace`, or on that date."""
    deadlines = add_grace_period(get_timestamps(stays, column), outcome)
    return get_flag_mask(stays, "died") & (get_earliest_times(get_timestamps(stays, "death_time")) <= deadlines)


def add_grace_period(times: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Return `times` plus `outcome.icu_death_grace`, capped at MAX_TIMESTAMP."""
    return np.minimum(times + parse_duration(outcome.icu_death_grace), MAX_TIMESTAMP)


def get_any_death_times(stays: pa.Table) -> np.ndarray:
    """Return the result of `get_death_times`, with the deaths after discharge if `stays` record them."""
    if "post_discharge_death_time" not in stays.column_names:
        return get_death_times(stays)
    return np.minimum(get_death_times(stays), get_timestamps(stays, "post_discharge_death_time"))


def get_death_times(stays: pa.Table) -> np.ndarray:
    """Return the time of each hospital death in `stays`: UNDATED_EVENT_TIME if unknown, MAX_TIMESTAMP if none."""
    undated_times = np.where(get_flag_mask(stays, "died"), UNDATED_EVENT_TIME, MAX_TIMESTAMP)
    return np.minimum(get_timestamps(stays, "death_time"), undated_times)
