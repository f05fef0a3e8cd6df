"""Simulates the latent state of each admission: organ failure and treatments at each hour in hospital."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.csv_format import HOUR
from icuflow.synthetic.population import Population

Organ = Literal["circulation", "lung", "kidney", "liver", "brain", "infection", "blood"]

_LOADINGS: dict[Organ, float] = {
    "circulation": 0.65,
    "lung": 0.6,
    "kidney": 0.5,
    "liver": 0.4,
    "brain": 0.6,
    "infection": 0.45,
    "blood": 0.4,
}
"""The factor loading of each organ's failure on the overall severity."""

_DECISION_HOURS = 4
_RECOVERY_HOURS = 36
_DECLINE_HOURS = 34


@dataclass(frozen=True)
class ClinicalCourse:
    """Parallel arrays with one element for each clock hour that an admission spends in hospital."""

    population: Population
    admission: np.ndarray
    time: np.ndarray
    hospital_hour: np.ndarray
    stay: np.ndarray
    """The row index in `population.stays`, or −1 on the ward."""
    icu_hour: np.ndarray
    """Counts from 0 in each stay; −1 on the ward."""
    failure: dict[Organ, np.ndarray]
    """About 0 in a typical ICU patient and 3 in a critically ill one."""
    ventilated: np.ndarray
    on_vasopressor: np.ndarray
    on_dialysis: np.ndarray

    def __len__(self) -> int:
        return len(self.time)

    @property
    def in_icu(self) -> np.ndarray:
        return self.stay >= 0

    def get_admission_values(self, column: str) -> np.ndarray:
        """Return the admissions' `column`, repeated for each hour."""
        return self.population.admissions[column].to_numpy()[self.admission]

    def get_periodic_mask(self, period_hours: int) -> np.ndarray:
        """Return a mask of each ICU stay's first hour, and of its clock hours that are multiples of `period_hours`."""
        return self.in_icu & ((self.icu_hour == 0) | (self.time // HOUR % period_hours == 0))


def draw_course(population: Population, rng: Generator) -> ClinicalCourse:
    """Draw the hourly organ failure of `population` from `rng`, and derive the treatments from it."""
    admission, hospital_hour, time = _expand_hospital_hours(population.admissions)
    stay, icu_hour = _locate_icu_hours(population.stays, admission, time)
    hours = population.admissions.select("acuity", "died", "dischtime", "frailty", "pneumonia", "service")[admission]
    hours = hours.with_columns(admission=admission, time=time, icu_hour=icu_hour)
    severity = _draw_severity(hours, population.stays, rng)
    failure = _draw_organ_failure(hours, severity, rng)

    # Treatments are updated only every _DECISION_HOURS; otherwise they would toggle from hour to hour.
    decision_index = np.arange(len(time)) - np.maximum(icu_hour, 0) % _DECISION_HOURS
    is_postoperative = (hours["service"] == "CSURG").to_numpy() & (icu_hour < 2 * _DECISION_HOURS)
    ventilated = ((0.7 * failure["lung"] + 0.4 * failure["brain"])[decision_index] > 1.1) | is_postoperative
    on_vasopressor = failure["circulation"][decision_index] > 1.1
    on_dialysis = failure["kidney"][decision_index] > 2.0
    treatments = [mask & (stay >= 0) for mask in (ventilated, on_vasopressor, on_dialysis)]
    return ClinicalCourse(population, admission, time, hospital_hour, stay, icu_hour, failure, *treatments)


def _expand_hospital_hours(admissions: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first_hour = admissions["admittime"].to_numpy() // HOUR + 1
    hour_counts = (admissions["dischtime"].to_numpy() - 1) // HOUR - first_hour + 1
    admission = np.repeat(np.arange(len(admissions)), hour_counts)
    hospital_hour = np.arange(len(admission)) - (np.cumsum(hour_counts) - hour_counts)[admission]
    return admission, hospital_hour, (first_hour[admission] + hospital_hour) * HOUR


def _locate_icu_hours(stays: pl.DataFrame, admission: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index in `stays` of each (`admission`, `time`) pair, and its hour in that stay; −1 on the ward."""
    intime, outtime, stay_admission = (stays[name].to_numpy() for name in ("intime", "outtime", "admission"))
    key_stride = 2**40  # Exceeds every timestamp, so that one sorted key encodes admission and time.
    stay_index = np.searchsorted(stay_admission * key_stride + intime, admission * key_stride + time, side="right") - 1
    is_in_stay = (stay_index >= 0) & (stay_admission[stay_index] == admission) & (time < outtime[stay_index])
    return np.where(is_in_stay, stay_index, -1), np.where(is_in_stay, (time - intime[stay_index]) // HOUR, -1)


def _draw_severity(hours: pl.DataFrame, stays: pl.DataFrame, rng: Generator) -> np.ndarray:
    """Draw the severity at `hours`: the acuity, a peak around ICU admission, a slow drift, and a final trend."""
    admission, time = hours["admission"].to_numpy(), hours["time"].to_numpy()
    admission_count = admission[-1] + 1
    icu_admit_time = np.full(admission_count, np.inf)
    first_stays = stays.unique("admission", keep="first", maintain_order=True)
    icu_admit_time[first_stays["admission"].to_numpy()] = first_stays["intime"].to_numpy()
    peak = 0.7 * np.exp(-np.abs(time - icu_admit_time[admission]) / (_RECOVERY_HOURS * HOUR))

    remaining_hours = (hours["dischtime"].to_numpy() - time) / HOUR
    # Some deaths are abrupt, and others follow days of decline.
    decline_magnitude = rng.gamma(6, 0.48, admission_count)[admission]
    decline_hours = _DECLINE_HOURS * rng.lognormal(0, 0.5, admission_count)[admission]
    decline = decline_magnitude * np.exp(-remaining_hours / decline_hours)
    final_trend = np.where(hours["died"].to_numpy(), decline, -0.5 * np.exp(-remaining_hours / 72))
    return 0.75 * hours["acuity"].to_numpy() + peak + final_trend + 0.55 * _draw_drift(len(time), 30, rng) - 0.2


def _draw_organ_failure(hours: pl.DataFrame, severity: np.ndarray, rng: Generator) -> dict[Organ, np.ndarray]:
    admission = hours["admission"].to_numpy()
    failure = {}
    for organ, loading in _LOADINGS.items():
        admission_offset = rng.standard_normal(admission[-1] + 1)[admission]
        failure[organ] = loading * severity + 0.58 * admission_offset + 0.4 * _draw_drift(len(severity), 24, rng)
    failure["lung"] += 0.55 * (hours["pneumonia"] != "none").to_numpy()
    failure["infection"] += 0.6 * hours["pneumonia"].is_in(["bacterial", "covid"]).to_numpy()
    failure["kidney"] += 0.25 * hours["frailty"].to_numpy()
    return failure


def _draw_drift(hour_count: int, correlation_hours: float, rng: Generator) -> np.ndarray:
    """Draw an AR(1) series of unit variance whose correlation time is about `correlation_hours`."""
    alpha = 1 / correlation_hours
    innovations = rng.standard_normal(hour_count) * np.sqrt((2 - alpha) / alpha)
    innovations[0] = 0
    return pl.Series(innovations).ewm_mean(alpha=alpha, adjust=False).to_numpy()
