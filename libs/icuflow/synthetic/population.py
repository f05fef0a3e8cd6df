"""Draws the patients, admissions, ICU stays and outcomes, from which all measurements are then generated."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.csv_format import DAY, HOUR, MINUTE, YEAR

YEAR_GROUPS = {"2008 - 2010": 0.16, "2011 - 2013": 0.16, "2014 - 2016": 0.16, "2017 - 2019": 0.17, "2020 - 2022": 0.35}
COVID_YEARS = "2020 - 2022"
MAX_UNMASKED_AGE = 89
MASKED_AGE = 91

_SECOND_STAY_RATE = 0.07
_WARD_ONLY_PER_STAY = 0.35
_READMISSION_RATE = 0.2
_MAX_STAY_HOURS = 60 * 24


@dataclass(frozen=True)
class _CareUnit:
    """An ICU. The units differ in case mix, mortality and charting practice."""

    careunit: str
    service: str
    share: float
    """The unit's fraction of ICU admissions."""
    acuity: float
    """The offset of its patients' observable severity, in standard deviations."""
    latent_risk: float
    """Log-odds of death that no measurement reflects, so that a model from other units is miscalibrated here."""
    median_hours: float
    elective: float
    """This and the next three fields are probabilities for each admission."""
    pneumonia: float
    arterial_line: float
    celsius: float
    measures_lactate: bool = True


CARE_UNITS = (
    _CareUnit("Medical Intensive Care Unit (MICU)", "MED", 0.24, 0.35, 0.1, 52, 0.02, 0.55, 0.25, 0.05),
    _CareUnit("Medical/Surgical Intensive Care Unit (MICU/SICU)", "MED", 0.19, 0.2, 0.1, 48, 0.06, 0.45, 0.25, 0.05),
    _CareUnit("Cardiac Vascular Intensive Care Unit (CVICU)", "CSURG", 0.17, 0.0, -1.0, 40, 0.6, 0.05, 0.85, 0.6),
    _CareUnit("Surgical Intensive Care Unit (SICU)", "SURG", 0.15, 0.0, 0.0, 52, 0.25, 0.2, 0.45, 0.1),
    _CareUnit("Trauma SICU (TSICU)", "TRAUM", 0.13, -0.1, -0.1, 54, 0.1, 0.15, 0.5, 0.15),
    _CareUnit("Coronary Care Unit (CCU)", "CMED", 0.12, -0.1, 0.3, 48, 0.08, 0.2, 0.25, 0.05, measures_lactate=False),
)


@dataclass(frozen=True)
class Population:
    admissions: pl.DataFrame
    """One row for each hospital admission, with its patient's and its unit's columns."""
    stays: pl.DataFrame
    """One row for each ICU stay, in order of admission and time. `admission` is a row index in `admissions`."""


def draw_population(stay_count: int, first_stay_index: int, rng: Generator) -> Population:
    """Draw exactly `stay_count` ICU stays. Ids are offset by `first_stay_index`, so they are unique across batches."""
    admissions = _draw_admissions(stay_count, rng)
    admissions = _add_patients(admissions, rng)
    admissions = _add_illness(admissions, rng)
    admissions = _add_outcomes(admissions, rng)
    admissions = _add_times(_add_durations(admissions, rng), rng).with_columns(
        subject_id=10_000_000 + 2 * first_stay_index + pl.col("patient"),
        hadm_id=20_000_000 + 2 * first_stay_index + pl.col("admission"),
    )
    return Population(admissions, _build_stays(admissions, first_stay_index, rng))


def draw_mask(rng: Generator, row_count: int, probability: float | pl.Expr) -> pl.Expr:
    """Draw `row_count` booleans from `rng`, each true with `probability`."""
    return pl.lit(pl.Series(rng.random(row_count))) < probability


def _draw_normal(rng: Generator, row_count: int) -> pl.Expr:
    return pl.lit(pl.Series(rng.standard_normal(row_count)))


def _draw_admissions(stay_count: int, rng: Generator) -> pl.DataFrame:
    second_stay_count = rng.binomial(stay_count // 2, 2 * _SECOND_STAY_RATE)
    ward_only_count = rng.binomial(stay_count, _WARD_ONLY_PER_STAY)
    admission_counts = [ward_only_count, stay_count - 2 * second_stay_count, second_stay_count]
    icu_stays = rng.permutation(np.repeat([0, 1, 2], admission_counts))
    units = pl.DataFrame(CARE_UNITS)
    unit_indices = rng.choice(len(units), len(icu_stays), p=units["share"].to_numpy())
    return units[unit_indices].with_columns(admission=pl.int_range(pl.len()), icu_stays=pl.Series(icu_stays))


def _add_patients(admissions: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    row_count = len(admissions)
    is_male = rng.random(row_count) < 0.56
    age = (18 + 80 * rng.beta(3.2, 2.3, row_count)).astype(np.int64)
    patients = pl.DataFrame(
        {
            "gender": np.where(is_male, "M", "F"),
            "anchor_age": np.where(age > MAX_UNMASKED_AGE, MASKED_AGE, age),
            "anchor_year": rng.integers(2110, 2190, row_count),
            "anchor_year_group": rng.choice(list(YEAR_GROUPS), row_count, p=list(YEAR_GROUPS.values())),
            "frailty": 0.02 * (age - 65) + 0.9 * rng.standard_normal(row_count),
            "height": rng.normal(162 + 14 * is_male, 7).round(),
            "weight": ((72 + 14 * is_male) * rng.lognormal(0, 0.2, row_count)).round(1),
        }
    )
    is_new_patient = rng.random(row_count) >= _READMISSION_RATE
    patient = np.cumsum(is_new_patient) - is_new_patient[0]
    return admissions.hstack(patients[patient]).with_columns(patient=pl.Series(patient))


def _add_illness(admissions: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    row_count = len(admissions)
    cause = pl.lit(pl.Series(rng.random(row_count)))
    pneumonia = (
        pl.when(~draw_mask(rng, row_count, pl.col("pneumonia")))
        .then(pl.lit("none"))
        .when((pl.col("anchor_year_group") == COVID_YEARS) & (cause < 0.8))
        .then(pl.lit("covid"))
        .otherwise(pl.when(cause < 0.5).then(pl.lit("viral")).otherwise(pl.lit("bacterial")))
    )
    admissions = admissions.with_columns(pneumonia=pneumonia)
    is_infected = pl.col("pneumonia") != "none"
    admissions = admissions.with_columns(elective=draw_mask(rng, row_count, pl.col("elective")) & ~is_infected)
    acuity = pl.col("acuity") + 0.35 * is_infected - 0.5 * pl.col("elective") - 1.1 * (pl.col("icu_stays") == 0)
    return admissions.with_columns(
        acuity=acuity + 0.85 * _draw_normal(rng, row_count) - 0.15,
        arterial_line=draw_mask(rng, row_count, pl.col("arterial_line") + 0.1 * acuity),
        celsius=draw_mask(rng, row_count, pl.col("celsius")),
    )


def _add_outcomes(admissions: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    row_count = len(admissions)
    log_odds = (
        -2.05
        + 0.95 * pl.col("acuity")
        + 0.35 * pl.col("frailty")
        + 0.025 * (pl.col("anchor_age") - 65)
        + 0.4 * (pl.col("pneumonia") == "covid")
        + pl.col("latent_risk")
    )
    died = draw_mask(rng, row_count, 1 / (1 + (-log_odds).exp())) & pl.col("patient").is_last_distinct()
    return admissions.with_columns(
        died=died,
        died_in_icu=died & (pl.col("icu_stays") > 0) & draw_mask(rng, row_count, 0.72),
        transferred=~died & draw_mask(rng, row_count, 0.04),
    )


def _add_durations(admissions: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    """Add the durations in seconds: before ICU, the first stay, between stays, the second stay, and after ICU."""
    row_count = len(admissions)

    def draw_seconds(median_hours: float | pl.Expr, sigma: float) -> pl.Expr:
        hours = median_hours * (sigma * _draw_normal(rng, row_count)).exp()
        return (hours.clip(0, _MAX_STAY_HOURS) * HOUR // MINUTE * MINUTE).cast(pl.Int64)

    log_length_factor = 0.2 * pl.col("acuity") + 0.3 * pl.col("died") + 0.3 * (pl.col("pneumonia") != "none")
    icu_hours = pl.col("median_hours") * (log_length_factor + 0.12).exp()
    ends_in_icu = pl.col("died_in_icu") | (pl.col("transferred") & (pl.col("icu_stays") > 0))
    starts_on_ward = draw_mask(rng, row_count, 0.3)
    return admissions.with_columns(
        before_icu=pl.when(starts_on_ward).then(draw_seconds(48, 0.8)).otherwise(draw_seconds(1.5, 0.9)),
        first_icu=(2 * HOUR + draw_seconds(icu_hours, 0.85)) * (pl.col("icu_stays") > 0),
        between_icu=draw_seconds(45, 0.8) * draw_mask(rng, row_count, 0.7) * (pl.col("icu_stays") == 2),
        second_icu=(2 * HOUR + draw_seconds(icu_hours, 0.85)) * (pl.col("icu_stays") == 2),
        after_icu=(3 * HOUR + draw_seconds(80, 0.7)) * ~ends_in_icu,
    )


def _add_times(admissions: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    row_count = len(admissions)
    length = pl.sum_horizontal("before_icu", "first_icu", "between_icu", "second_icu", "after_icu")
    gap_seconds = pl.lit(pl.Series(rng.integers(10 * DAY, YEAR - 10 * DAY, row_count) // MINUTE * MINUTE))
    admissions = admissions.with_columns(length=length, span=length + gap_seconds)
    year_start = pl.date(pl.col("anchor_year"), 1, 1).dt.epoch("s")
    admissions = admissions.with_columns(dischtime=year_start + pl.col("span").cum_sum().over("patient"))
    return admissions.with_columns(admittime=pl.col("dischtime") - pl.col("length"))


def _build_stays(admissions: pl.DataFrame, first_stay_index: int, rng: Generator) -> pl.DataFrame:
    icu_admit_time = pl.col("admittime") + pl.col("before_icu")
    first_stays = admissions.filter(pl.col("icu_stays") > 0)
    first_stays = first_stays.with_columns(intime=icu_admit_time, outtime=icu_admit_time + pl.col("first_icu"))
    return_time = pl.col("outtime") + pl.col("between_icu")
    second_stays = first_stays.filter(pl.col("icu_stays") == 2)
    unit_names = pl.DataFrame(CARE_UNITS).filter("measures_lactate")["careunit"].to_list()
    second_stays = second_stays.with_columns(
        intime=return_time,
        outtime=return_time + pl.col("second_icu"),
        careunit=pl.Series(rng.choice(unit_names, len(second_stays)), dtype=pl.String),
    )
    stays = pl.concat([first_stays, second_stays]).sort("admission", "intime")
    return stays.with_columns(stay_id=30_000_000 + first_stay_index + pl.int_range(pl.len()))
