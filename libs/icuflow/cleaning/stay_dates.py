"""The stay rules for dates without a time. Sources give each as its day end (see `timelines.day_bounds`)."""

import polars as pl

from icuflow.cleaning.stay_cleaner import StayCleaner
from icuflow.cleaning.timestamps import TIMESTAMP_TYPE, get_day_end, get_day_start, to_lower_bounds
from icuflow.timelines.day_bounds import is_day_end

_admit_time, _discharge_time, _death_time = pl.col("admit_time"), pl.col("discharge_time"), pl.col("death_time")
_hospital_admit_time, _hospital_exit_time = pl.col("hospital_admit_time"), pl.col("hospital_discharge_time")


def is_date(times: pl.Expr) -> pl.Expr:
    """Return whether each of `times` is known only to the day."""
    return is_day_end(times.dt.epoch("us")).fill_null(False)


def get_lower_bound(times: pl.Expr, time_zone: str | None) -> pl.Expr:
    """Return the earliest instant that each of `times` can stand for."""
    return times.map_batches(lambda batch: to_lower_bounds(batch, time_zone), TIMESTAMP_TYPE, is_elementwise=True)


def is_in_day_of(times: pl.Expr, dates: pl.Expr, time_zone: str | None) -> pl.Expr:
    """Return whether each of `dates` is known only to the day, and that day contains the matching one of `times`."""
    return is_date(dates) & times.is_between(get_lower_bound(dates, time_zone), dates).fill_null(False)


def resolve_stay_dates(cleaner: StayCleaner, time_zone: str | None) -> None:
    """Move each date that starts a period to its earliest instant, and count the dates that end one."""
    _resolve_admission_dates(cleaner, time_zone)
    has_discharge_date = is_date(_discharge_time) | is_date(_hospital_exit_time)
    cleaner.repair_stays("discharge date without a time: known only to that day", has_discharge_date)
    has_transfer_date = is_date(pl.col("icu_transfer_time"))
    cleaner.repair_stays("icu_transfer_time without a time: known only to that day", has_transfer_date)
    for name in ("observed_until", "death_after"):
        update = {name: pl.max_horizontal(get_lower_bound(pl.col(name), time_zone), _admit_time)}
        cleaner.repair_stays(f"{name} without a time: placed at the start of that day", is_date(pl.col(name)), **update)
    admit_day_start = get_day_start(cleaner.stays["admit_time"], time_zone)
    is_death_date = pl.col("death_day_only") | ((_death_time < _admit_time) & (_death_time == admit_day_start))
    cleaner.update_stays(is_death_date, death_time=pl.lit(get_day_end(cleaner.stays["death_time"], time_zone)))


def resolve_death_dates(cleaner: StayCleaner, time_zone: str | None) -> None:
    """Narrow each date of death by the discharge, and each discharge date by the time of death."""
    death_after = pl.col("death_after")
    is_death_date, day_start = is_date(_death_time) & death_after.is_null(), get_lower_bound(_death_time, time_zone)
    cleaner.repair_stays(
        "date of death without a time: placed at that day's hospital discharge",
        is_death_date & _hospital_exit_time.is_between(day_start, _death_time, closed="none"),
        death_time=_hospital_exit_time,
    )
    lower_bound = pl.max_horizontal(day_start, _admit_time)
    cleaner.repair_stays("date of death without a time: known only to that day", is_death_date, death_after=lower_bound)
    for name in ("discharge_time", "hospital_discharge_time"):
        is_day_of_death = death_after.is_null() & is_in_day_of(_death_time, pl.col(name), time_zone)
        cleaner.update_stays(is_day_of_death, **{name: _death_time})


def _resolve_admission_dates(cleaner: StayCleaner, time_zone: str | None) -> None:
    """Move an admission date to its day's start, or to that day's hospital admission or previous discharge."""
    if cleaner.stays.select(is_date(_admit_time).any()).item():
        cleaner.stays = cleaner.stays.sort("admit_time", "stay_id")
    lower_bounds = [get_lower_bound(_admit_time, time_zone)]
    for time in (_hospital_admit_time, _discharge_time.shift().over("patient_id")):
        is_same_day = is_in_day_of(time, _admit_time, time_zone) & ~is_date(time)
        lower_bounds.append(pl.when(is_same_day & (time <= _discharge_time).fill_null(True)).then(time))
    cleaner.repair_stays(
        "admission date without a time: placed at the earliest possible time of that day",
        is_date(_admit_time),
        admit_time=pl.max_horizontal(lower_bounds),
    )
    day_start = get_lower_bound(_hospital_admit_time, time_zone)
    cleaner.update_stays(is_date(_hospital_admit_time), hospital_admit_time=day_start)
