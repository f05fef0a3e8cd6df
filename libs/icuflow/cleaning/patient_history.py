"""Rules that check all of a patient's admissions together: their order, and that none follows the patient's death.

The stays have `_admission`, an index that the stays of one hospital admission share, and `_recorded_death_time`, the
death time as the source gave it.
"""

from datetime import timedelta

import polars as pl

from icuflow.cleaning.stay_cleaner import StayCleaner
from icuflow.cleaning.timestamps import UNDATED_ADMISSION

AFTER_DEATH = "admitted after the patient's death in an earlier admission"
MISPLACED_DEATH = "death also recorded for a later admission: outcome unknown"
_DAY = timedelta(days=1)

_admit_time, _hospital_discharge_time = pl.col("admit_time"), pl.col("hospital_discharge_time")
_death_time, _died = pl.col("death_time"), pl.col("died").fill_null(False)
_admission_time = _admit_time.min().over("_admission")
_is_undated = (
    (pl.col("hospital_admit_time").eq_missing(UNDATED_ADMISSION) | (_admit_time == UNDATED_ADMISSION))
    .all()
    .over("patient_id")
)


def check_patient_deaths(cleaner: StayCleaner) -> None:
    """Ensure that each patient has at most one admission that ends in death, and no admission after it.

    Adds `_admission_rank` to `cleaner.stays`, which orders a patient's undated admissions, and is 0 otherwise.
    """
    cleaner.set_columns(_is_undated=_is_undated, _admission_time=_admission_time)
    _rank_undated_admissions(cleaner)
    # Without dates or admission ids, two stays that end in death may be one admission.
    has_admission_ids = pl.col("admission_id").is_not_null().all().over("patient_id")
    death_rank = pl.when(_died).then("_admission_rank").min().over("patient_id")
    is_orderable = pl.col("_is_undated") & has_admission_ids
    cleaner.drop_stays(AFTER_DEATH, is_orderable & (pl.col("_admission_rank") > death_rank))
    # Two deaths that remain have the same year and age, so either may be the true one. Only one is counted.
    last_death_admission = pl.when(_died).then("_admission").max().over("patient_id")
    _clear_deaths(cleaner, is_orderable & _died & (pl.col("_admission") < last_death_admission))
    _check_dated_deaths(cleaner)
    distinct_rank = pl.struct("_admission_rank", _died, "_admission").rank("dense")
    stays = cleaner.stays.with_columns(_admission_rank=pl.when("_is_undated").then(distinct_rank).otherwise(0))
    cleaner.stays = stays.drop("_is_undated", "_admission_time")


def _rank_undated_admissions(cleaner: StayCleaner) -> None:
    """Rank by year, then by age, then with a death last. An unknown age does not take precedence over a death."""
    age, year_keys = pl.col("age"), ("patient_id", "_admission_year")
    extreme_age = pl.when(_died).then(age.max().over(year_keys)).otherwise(age.min().over(year_keys))
    cleaner.set_columns(
        _age=pl.coalesce(age.min().over("_admission"), extreme_age),
        _year=pl.col("_admission_year").min().over("_admission"),
    )
    year = pl.when(pl.col("_year").is_not_null().all().over("patient_id")).then("_year")
    rank = pl.struct("_year", "_age", _died).rank("dense")
    stays = cleaner.stays.with_columns(_year=year)
    stays = stays.with_columns(_admission_rank=pl.when("_is_undated").then(rank).otherwise(0))
    cleaner.stays = stays.drop("_age", "_year")


def _check_dated_deaths(cleaner: StayCleaner) -> None:
    admission_time, recorded_death_time = pl.col("_admission_time"), pl.col("_recorded_death_time")
    input_columns, is_dated = cleaner.stays.columns, ~pl.col("_is_undated")
    min_death_time = pl.coalesce("death_after", _death_time)

    def get_latest_admission_time(condition: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(admission_time).max().over("patient_id")

    # Some exports repeat a patient's death on the rows of earlier admissions.
    cleaner.set_columns(_is_flag_only=_died & recorded_death_time.is_null().all().over("_admission"))
    alive_until = pl.when(_hospital_discharge_time < min_death_time).then(_death_time).otherwise(min_death_time)
    is_flag_only, is_death = pl.col("_is_flag_only"), is_dated & _died & (_death_time >= admission_time)
    later_death_admission_time = get_latest_admission_time(is_death & ~is_flag_only)
    is_unconfirmed = is_dated & is_flag_only & pl.col("admission_id").is_null()
    is_repeated = is_unconfirmed | (is_death & (later_death_admission_time < alive_until))
    _clear_deaths(cleaner, is_repeated & (admission_time < later_death_admission_time))

    def get_first_death(column: pl.Expr) -> pl.Expr:
        death_order = pl.when(is_death).then(_death_time)
        return pl.when(is_death).then(column).sort_by(death_order, admission_time, nulls_last=True).first()

    cleaner.set_columns(
        _is_ambiguous=is_unconfirmed & _died & (admission_time < get_latest_admission_time(is_death)),
        _death_admission=get_first_death(pl.col("_admission")).over("patient_id"),
        _death_admission_time=get_first_death(admission_time).over("patient_id"),
        _earliest_death_time=get_first_death(min_death_time).over("patient_id"),
        _latest_death_time=get_first_death(_death_time).over("patient_id"),
    )
    is_later = admission_time >= pl.col("_death_admission_time")
    # An earlier admission's discharge may be known only to the day of the death.
    tolerance = pl.when(is_later).then(timedelta(0)).otherwise(_DAY)
    follows_death = (pl.col("_admission") != pl.col("_death_admission")) & (
        (is_later & (_died | (_admit_time >= pl.col("_earliest_death_time"))))
        | (_hospital_discharge_time > pl.col("_latest_death_time") + tolerance)
    )
    death_after_discharge = pl.when(is_dated & _death_time.is_null()).then(recorded_death_time)
    follows_death_after_discharge = _admit_time > death_after_discharge.max().over("patient_id")
    cleaner.drop_stays(AFTER_DEATH, follows_death | follows_death_after_discharge)
    # Without death times or admission ids, the first of two death flags may describe the same admission as the second.
    _clear_deaths(cleaner, pl.col("_is_ambiguous"))
    cleaner.stays = cleaner.stays.select(input_columns)


def _clear_deaths(cleaner: StayCleaner, condition: pl.Expr) -> None:
    cleaner.repair_stays(
        MISPLACED_DEATH, condition, died=None, death_time=None, death_after=None, _recorded_death_time=None
    )
