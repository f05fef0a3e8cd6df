"""Resolve one outcome for each hospital admission, from flags and times that may be missing or conflict."""

from datetime import timedelta

import polars as pl

from icuflow.cleaning.patient_history import check_patient_deaths
from icuflow.cleaning.stay_cleaner import StayCleaner
from icuflow.cleaning.stay_dates import get_lower_bound, is_date, is_in_day_of, resolve_death_dates

MAX_STAY_DURATION = timedelta(days=5 * 365)
LATE_DEATH = "death more than a day after hospital discharge, and no flag: not a hospital death"
POSSIBLE_WARD_DEATH = "death after ICU discharge, and no flag or hospital discharge: outcome unknown"
UNRECORDED_OUTCOME = "left hospital with no recorded outcome: unknown"
MAX_WARD_STAY = timedelta(days=30)
"""How long after ICU discharge a patient without a hospital discharge may be assumed to be on a ward."""
IS_OPEN_STAY = pl.col("discharge_time").is_null() & pl.col("observed_until").is_null()

_admit_time, _discharge_time = pl.col("admit_time"), pl.col("discharge_time")
_hospital_exit_time = pl.col("hospital_discharge_time")
_died, _death_time, _death_after = pl.col("died"), pl.col("death_time"), pl.col("death_after")


def resolve_outcomes(cleaner: StayCleaner, move_within: timedelta, time_zone: str | None) -> None:
    """Make the outcome columns of `cleaner.stays` consistent within each admission, and add `icu_exit_time`.

    A stay that begins within `move_within` of the previous discharge is a move between units. Dates are in `time_zone`.
    """
    _index_admissions(cleaner, move_within, time_zone)
    _copy_last_discharge(cleaner)
    resolve_death_dates(cleaner, time_zone)
    unit_death_time = pl.when(pl.col("died_in_unit") & _died.fill_null(True)).then(_discharge_time)
    cleaner.set_columns(_recorded_death_time=pl.coalesce(_death_time, unit_death_time))
    cleaner.repair_stays(UNRECORDED_OUTCOME, _is_outcome_unrecorded())
    _resolve_death_flags(cleaner)
    _copy_deaths(cleaner, time_zone)
    resolve_death_dates(cleaner, time_zone)  # a death flag may have taken its time from a discharge date
    check_patient_deaths(cleaner)
    _close_stays(cleaner)
    has_later_stay = _admit_time < _admit_time.max().over("patient_id")
    cleaner.drop_stays("no discharge, though the patient had a later stay", IS_OPEN_STAY & has_later_stay)
    cleaner.drop_stays("died before the stay began", _death_time < _admit_time)
    is_transferred = pl.col("transferred") & ~_died.fill_null(False)
    cleaner.set_columns(icu_exit_time=_discharge_time.last().over("_episode"), transferred=is_transferred)
    cleaner.stays = cleaner.stays.drop("_episode", "_admission", "_recorded_death_time")


def _is_outcome_unrecorded() -> pl.Expr:
    """Select the discharged stays without an outcome, in records that have outcomes."""
    has_outcome = _died.is_not_null() | pl.col("_recorded_death_time").is_not_null()
    return _hospital_exit_time.is_not_null() & ~has_outcome.any().over("_admission") & has_outcome.any()


def _index_admissions(cleaner: StayCleaner, move_within: timedelta, time_zone: str | None) -> None:
    """Add `_episode`, a run of stays joined by moves, and `_admission`, which without ids lasts until discharge."""
    patient_id, admission_id = pl.col("patient_id"), pl.col("admission_id")
    survived_after_death = ((_died & _death_time.is_null()).shift() & ~_died).fill_null(False)
    previous_discharge = _discharge_time.shift()
    follows_discharge = (
        pl.when(is_date(previous_discharge))
        .then(is_in_day_of(_admit_time, previous_discharge, time_zone))
        .otherwise((_admit_time - previous_discharge).abs() <= move_within)
    )
    is_move = (
        (patient_id == patient_id.shift())
        & admission_id.eq_missing(admission_id.shift())
        & (_admit_time > _admit_time.shift())
        & follows_discharge
        & (admission_id.is_not_null() | ~(pl.col("transferred").shift() | survived_after_death))
    )
    stays = cleaner.stays.sort("patient_id", "admission_id", "admit_time", "stay_id")
    stays = stays.with_columns(_episode=(~is_move.fill_null(False)).cum_sum())
    is_before_discharge = (_admit_time > _admit_time.shift()) & (_admit_time < _hospital_exit_time.shift())
    is_same_admission = (is_move | is_before_discharge).fill_null(False)
    stays = stays.with_columns(_admission=(~is_same_admission).cum_sum())
    key = pl.struct(patient_id, admission_id, pl.when(admission_id.is_null()).then("_admission"))
    cleaner.stays = stays.with_columns(_admission=key.rle_id())


def _copy_last_discharge(cleaner: StayCleaner) -> None:
    """Copy the outcome of each admission's last stay to the others, since a live unit discharge is not an outcome."""
    cleaner.set_columns(
        hospital_discharge_time=_hospital_exit_time.last().over("_admission"),
        transferred=pl.col("transferred").last().over("_admission"),
        died=pl.when(_died.any().over("_admission")).then(True).otherwise(_died.last().over("_admission")),
    )


def _resolve_death_flags(cleaner: StayCleaner) -> None:
    """Resolve conflicts by precedence: the death time, then the hospital's flag, then the unit's flag."""
    is_late = pl.coalesce(_death_after, _death_time) > _hospital_exit_time + timedelta(days=1)
    may_be_on_ward = pl.col("_hospital_discharge_assumed") & (_death_time <= _hospital_exit_time + MAX_WARD_STAY)
    is_ambiguous = is_late & _died.is_null() & may_be_on_ward
    cleaner.repair_stays(POSSIBLE_WARD_DEATH, is_ambiguous, death_time=None, death_after=None)
    cleaner.repair_stays(LATE_DEATH, is_late & ~_died.fill_null(False), died=False, death_time=None, death_after=None)
    is_unit_death, has_death_time = pl.col("died_in_unit") & _death_time.is_null(), _death_time.is_not_null()
    cleaner.repair_stays(
        "dead at ICU exit but alive at hospital exit: taken as alive", is_unit_death & ~_died, died_in_unit=False
    )
    cleaner.update_stays(is_unit_death, died=True, death_time=_discharge_time)
    cleaner.repair_stays("a death time but a flag that says alive: taken as dead", has_death_time & ~_died, died=True)
    cleaner.update_stays(has_death_time, died=True)


def _copy_deaths(cleaner: StayCleaner, time_zone: str | None) -> None:
    cleaner.set_columns(
        death_time=_death_time.min().over("_admission"),
        death_after=_death_after.sort_by(_death_time, nulls_last=True).first().over("_admission"),
        died=pl.when(_died.any().over("_admission")).then(True).otherwise(_died),
    )
    is_untimed = _died & _death_time.is_null()
    cleaner.repair_stays(
        "death flag without a time: placed at hospital discharge",
        is_untimed & _hospital_exit_time.is_not_null(),
        death_time=pl.max_horizontal(_hospital_exit_time, _discharge_time.max().over("_admission")),
    )
    earliest_discharge = get_lower_bound(_discharge_time, time_zone).clip(lower_bound=_admit_time)
    cleaner.repair_stays(
        "death flag without a time or a hospital discharge: time unknown",
        is_untimed,
        death_after=pl.coalesce(earliest_discharge.last().over("_admission"), "observed_until", _admit_time),
        death_time=_admit_time + MAX_STAY_DURATION,
    )


def _close_stays(cleaner: StayCleaner) -> None:
    exact_death_time = pl.when(_death_after.is_null()).then(_death_time)
    cleaner.repair_stays(
        "death after hospital discharge: discharge moved to the death",
        exact_death_time > _hospital_exit_time,
        hospital_discharge_time=_death_time,
    )
    cleaner.update_stays(_hospital_exit_time.is_null(), hospital_discharge_time=exact_death_time)
    end_time = pl.min_horizontal(exact_death_time, _hospital_exit_time)
    cleaner.repair_stays(
        "no ICU discharge: closed at death or hospital discharge",
        IS_OPEN_STAY & (end_time >= _admit_time),
        discharge_time=end_time,
    )
    cleaner.repair_stays(
        "hospital discharge before ICU discharge: moved to the ICU discharge",
        (_hospital_exit_time < _discharge_time) & ~_died.fill_null(False),
        hospital_discharge_time=_discharge_time,
    )
