"""Generates prescriptions and microbiologyevents: treated infections, surgical prophylaxis and screening swabs."""

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.course import ClinicalCourse
from icuflow.synthetic.csv_format import DAY, HOUR, MINUTE
from icuflow.synthetic.signals import draw_delay_minutes

_SUSPICION_THRESHOLD = 1.1
"""The level of infection above which clinicians take cultures and start antibiotics."""
_ANTIBIOTICS = ("Vancomycin", "CefePIME", "Piperacillin-Tazobactam", "Meropenem", "CeftriaXONE", "Levofloxacin")
_SPECIMEN_TYPES = ("BLOOD CULTURE", "BLOOD CULTURE", "URINE", "SPUTUM")
_CULTURE_RATE = 0.9
_SCREENING_RATE = 0.15
_DATE_ONLY_RATE = 0.06


def find_suspicion_hours(course: ClinicalCourse) -> np.ndarray:
    """Return the indices in `course` at which an infection is suspected, at most one in each week of an admission."""
    hours = np.flatnonzero(course.failure["infection"] > _SUSPICION_THRESHOLD)
    first_hours = hours[np.diff(course.admission[hours], prepend=-1) > 0]
    weeks = (hours - first_hours[np.searchsorted(first_hours, hours, side="right") - 1]) // (7 * 24)
    return hours[np.isin(hours, first_hours) | (np.diff(weeks, prepend=0) > 0)]


def draw_prescriptions(course: ClinicalCourse, rng: Generator) -> pl.DataFrame:
    """Return the rows of hosp/prescriptions for `course`: antibiotics, and drugs whose names resemble them."""
    treated_hours = find_suspicion_hours(course)
    arrival_hours = np.flatnonzero(course.icu_hour == 0)
    surgical_hours = arrival_hours[course.get_admission_values("elective")[arrival_hours]]
    orders = [
        (treated_hours, rng.choice(_ANTIBIOTICS, len(treated_hours)), "IV", 7),
        (surgical_hours, "CefazoLIN", "IV", 1),
        (arrival_hours, "Pantoprazole", "IV", 3),
        (arrival_hours[rng.random(len(arrival_hours)) < 0.03], "Erythromycin", "BOTH EYES", 5),
    ]
    frames = []
    for hours, drug, route, day_count in orders:
        start_times = course.time[hours] + HOUR * rng.integers(1, 4, len(hours))
        drugs = pl.Series(np.broadcast_to(np.asarray(drug), len(hours)), dtype=pl.String)
        rows = _select_ids(course, hours).with_columns(starttime=start_times, drug=drugs, route=pl.lit(route))
        frames.append(rows.with_columns(stoptime=pl.col("starttime") + day_count * DAY, drug_type=pl.lit("MAIN")))
    return pl.concat(frames).sort("hadm_id", "starttime", "drug")


def draw_microbiologyevents(course: ClinicalCourse, rng: Generator) -> pl.DataFrame:
    """Return the rows of hosp/microbiologyevents for `course`. Some specimens have only a date."""
    suspicion_hours, arrival_hours = find_suspicion_hours(course), np.flatnonzero(course.icu_hour == 0)
    cultured_hours = suspicion_hours[rng.random(len(suspicion_hours)) < _CULTURE_RATE]
    screened_hours = arrival_hours[rng.random(len(arrival_hours)) < _SCREENING_RATE]
    hours = np.append(cultured_hours, screened_hours)
    types = [*rng.choice(_SPECIMEN_TYPES, len(cultured_hours)).tolist(), *["MRSA SCREEN"] * len(screened_hours)]
    times = pl.Series(course.time[hours] + MINUTE * draw_delay_minutes(25, 0.6, len(hours), rng))
    rows = _select_ids(course, hours).with_columns(
        chartdate=pl.from_epoch(times, "s").dt.strftime("%Y-%m-%d 00:00:00"),
        charttime=pl.when(pl.Series(rng.random(len(hours)) >= _DATE_ONLY_RATE)).then(times),
        storetime=times + 2 * DAY,
        spec_type_desc=pl.Series(types, dtype=pl.String),
    )
    return rows.sort("hadm_id", "storetime", "spec_type_desc")


def _select_ids(course: ClinicalCourse, hours: np.ndarray) -> pl.DataFrame:
    return course.population.admissions.select("subject_id", "hadm_id")[course.admission[hours]]
