"""What follows a stay: a death after hospital discharge, the next ICU stay, and how long each was recorded for.

These columns are timestamps, so no feature can read them. A lake has only those that its source supports.
"""

from collections.abc import Collection
from datetime import timedelta

import polars as pl

from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_cleaner import StayCleaner
from icuflow.cleaning.stay_dates import get_lower_bound, is_date
from icuflow.cleaning.timestamps import UNDATED_ADMISSION
from icuflow.durations import parse_duration
from icuflow.errors import IcuflowError

DEATH_COLUMNS = ("post_discharge_death_time", "death_follow_up_until")
READMISSION_COLUMNS = ("next_icu_admit_time", "readmission_follow_up_until")
DEATH_BEFORE_DISCHARGE = "left hospital alive after the patient's date of death: later survival unknown"

_later_death_time, _follow_up_until = map(pl.col, DEATH_COLUMNS)
_hospital_exit_time, _died = pl.col("hospital_discharge_time"), pl.col("died").fill_null(False)
_HAS_NO_DATES = (pl.col("_admission_rank") > 0).all()
_HAS_CLOCK_PER_STAY = (pl.col("admit_time") == UNDATED_ADMISSION).all()


def keep_stated_deaths(cleaner: StayCleaner) -> None:
    """Copy `death_time` to `post_discharge_death_time`, since `resolve_outcomes` clears a death after discharge."""
    cleaner.set_columns(post_discharge_death_time=pl.coalesce(_later_death_time, "death_time"))


def resolve_follow_up(cleaner: StayCleaner, options: SourceOptions, input_columns: Collection[str]) -> list[str]:
    """Fill DEATH_COLUMNS and READMISSION_COLUMNS of `cleaner.stays`, and return those that the source supports.

    Args:
        cleaner: The stays, after `keep_stated_deaths` and `resolve_outcomes`.
        options: The options of the ingest.
        input_columns: The columns that the source gave.

    Raises:
        IcuflowError: `options.death_follow_up` is set, and the source has no times of death.
    """
    if options.death_follow_up and not {"death_time", DEATH_COLUMNS[0]} & set(input_columns):
        raise IcuflowError(
            f"death_follow_up: the stays have no column death_time or {DEATH_COLUMNS[0]}, so they record no deaths "
            "after discharge. Remove the setting."
        )
    # Times can be compared only among stays that share a clock.
    admission_key = pl.when(_HAS_CLOCK_PER_STAY).then("stay_id").when(_HAS_NO_DATES).then("admission_id")
    cleaner.set_columns(_clock=pl.struct("patient_id", admission_key.alias("key")).rank("dense"))
    _resolve_later_deaths(cleaner, options)
    _resolve_readmissions(cleaner)
    cleaner.stays = cleaner.stays.drop("_clock")
    has_deaths = options.death_follow_up or {DEATH_COLUMNS[1], "_death_follow_up"} & set(input_columns)
    has_readmissions = READMISSION_COLUMNS[0] in input_columns or _can_have_readmissions(cleaner.stays, input_columns)
    return [*(DEATH_COLUMNS if has_deaths else ()), *(READMISSION_COLUMNS if has_readmissions else ())]


def _can_have_readmissions(stays: pl.DataFrame, input_columns: Collection[str]) -> bool:
    """Return whether `stays` are ICU stays that can be ordered within a patient."""
    has_patient_ids = (pl.col("patient_id") != pl.col("stay_id")).any()
    return "icu_transfer_time" not in input_columns and stays.select(has_patient_ids & ~_HAS_CLOCK_PER_STAY).item()


def _resolve_later_deaths(cleaner: StayCleaner, options: SourceOptions) -> None:
    duration = pl.col("_death_follow_up")
    if options.death_follow_up:
        duration = pl.lit(timedelta(microseconds=parse_duration(options.death_follow_up)))
    # The period starts at this stay's discharge. The patient's last discharge would depend on later survival.
    limit = get_lower_bound(pl.coalesce(_follow_up_until, _hospital_exit_time + duration), options.time_zone)
    is_timed = pl.col("death_after").is_null() | is_date(pl.col("death_time"))
    hospital_death_time = pl.when(_died & is_timed).then("death_time").min().over("_clock")
    death_time = pl.coalesce(hospital_death_time, _later_death_time.min().over("_clock"))
    cleaner.set_columns(post_discharge_death_time=death_time, death_follow_up_until=limit)
    # A death at an unknown time in a later admission ends the follow-up when the patient was last known to be alive.
    last_alive_time = pl.when(_died).then("death_after").min().over("_clock")
    cleaner.update_stays(
        _later_death_time.is_null() & (last_alive_time < _follow_up_until), death_follow_up_until=last_alive_time
    )
    cleaner.update_stays(_died, post_discharge_death_time=None)
    is_too_early = _later_death_time < get_lower_bound(_hospital_exit_time, options.time_zone)
    cleaner.repair_stays(
        DEATH_BEFORE_DISCHARGE,
        is_too_early & _follow_up_until.is_not_null(),
        post_discharge_death_time=None,
        death_follow_up_until=None,
    )


def _resolve_readmissions(cleaner: StayCleaner) -> None:
    admissions = cleaner.stays.select("_clock", next_time="admit_time").sort("next_time")
    exits = cleaner.stays.select("stay_id", "_clock", "icu_exit_time").drop_nulls().sort("icu_exit_time")
    next_stays = exits.join_asof(
        admissions,
        left_on="icu_exit_time",
        right_on="next_time",
        by="_clock",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    stays = cleaner.stays.select("stay_id").join(next_stays, on="stay_id", how="left", maintain_order="left")
    cleaner.set_columns(
        next_icu_admit_time=pl.min_horizontal("next_icu_admit_time", pl.lit(stays["next_time"])),
        readmission_follow_up_until=pl.coalesce(
            "readmission_follow_up_until",
            pl.when(_HAS_NO_DATES).then(pl.coalesce(_hospital_exit_time, "icu_exit_time")),
        ),
    )
