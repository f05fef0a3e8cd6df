"""Generates chartevents: vital signs, GCS, respiratory support, and the unmapped nursing rows that outnumber them."""

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.course import ClinicalCourse
from icuflow.synthetic.nursing import draw_nursing_rows
from icuflow.synthetic.signals import ChartTimes, MimicItem, Signal, add_stay_ids, concat_by_time, draw_chart_times

HEART_RATE = Signal(MimicItem(220045, "bpm"), "circulation", 84, 7, 14, (25, 220))
RESP_RATE = Signal(MimicItem(220210, "insp/min"), "lung", 18.5, 0.1, 0.22, (4, 60), skewed=True)
SPO2 = Signal(MimicItem(220277, "%"), "lung", 97.3, -1.1, 2.2, (50, 100))
SBP = Signal(MimicItem(220179, "mmHg"), "circulation", 121, -7.5, 17, (40, 250))
DBP = Signal(MimicItem(220180, "mmHg"), "circulation", 64, -4, 10, (20, 150))
CUFF_ITEMS = (SBP.item, DBP.item, MimicItem(220181, "mmHg"))
ARTERIAL_ITEMS = (MimicItem(220050, "mmHg"), MimicItem(220051, "mmHg"), MimicItem(220052, "mmHg"))
CVP = Signal(MimicItem(220074, "mmHg"), "circulation", 10, 1.2, 4, (0, 35))
CELSIUS = Signal(MimicItem(223762, "°C", 1), "infection", 36.9, 0.3, 0.5, (33, 41.5))
FAHRENHEIT = MimicItem(223761, "°F", 1)
FINGER_GLUCOSE = Signal(MimicItem(225664), "infection", 135, 0.07, 0.3, (30, 600), skewed=True)
FIO2 = Signal(MimicItem(223835), "lung", 36, 0.25, 0.15, (25, 100), skewed=True)
VENTILATOR_SIGNALS = (
    Signal(MimicItem(220339, "cmH2O"), "lung", 4.5, 0.3, 0.25, (5, 24), skewed=True),
    Signal(MimicItem(224695, "cmH2O"), "lung", 17, 3, 4.5, (8, 55)),
    Signal(MimicItem(224696, "cmH2O"), "lung", 15, 2.5, 3, (7, 45)),
    Signal(MimicItem(224697, "cmH2O"), "lung", 7.5, 1.8, 2, (4, 35)),
    Signal(MimicItem(224685, "mL"), "lung", 500, -25, 90, (150, 1100)),
    Signal(MimicItem(224687, "L/min", 1), "lung", 8, 0.7, 2, (2.5, 25)),
)
OXYGEN_FLOW = Signal(MimicItem(223834, "L/min"), "lung", 3, 0.5, 0.3, (1, 15), skewed=True)

_VENTILATOR_MODES = ("CPAP/PSV", "CMV/ASSIST/AutoFlow", "APRV")
_OXYGEN_DEVICES = ("None", "Nasal cannula", "High flow nasal cannula", "Endotracheal tube")
_EYES = ("None", "To Pain", "To Speech", "Spontaneously")
_VERBAL = ("No Response", "Incomprehensible sounds", "Inappropriate Words", "Confused", "Oriented")
_MOTOR = ("No response", "Abnormal extension", "Abnormal Flexion", "Flex-withdraws", "Localizes Pain", "Obeys Commands")


def draw_chartevents(course: ClinicalCourse, lab_copies: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    """Return the rows of icu/chartevents for `course`, including the lab results in `lab_copies`."""
    is_unstable = course.in_icu & (rng.random(len(course)) < 0.12 + 0.4 * course.on_vasopressor)
    is_charted = course.in_icu & (rng.random(len(course)) < 0.97)
    four_hourly_times = draw_chart_times(course, course.get_periodic_mask(4), rng)
    frames = [
        *_draw_monitor_rows(course, is_charted, is_unstable, rng),
        *_draw_temperatures(course, four_hourly_times, rng),
        *_draw_gcs_rows(course, four_hourly_times, rng),
        *_draw_respiratory_rows(course, four_hourly_times, rng),
        *draw_chart_times(course, course.get_periodic_mask(6), rng).draw_rows([FINGER_GLUCOSE], course, rng),
        *_draw_body_measures(course, draw_chart_times(course, course.icu_hour == 0, rng), rng),
        *draw_nursing_rows(course, four_hourly_times, rng),
        lab_copies,
    ]
    return add_stay_ids(concat_by_time(frames), course).with_columns(warning=0)


def _draw_monitor_rows(
    course: ClinicalCourse, is_charted: np.ndarray, is_unstable: np.ndarray, rng: Generator
) -> list[pl.DataFrame]:
    """Draw a set of readings for each hour in `is_charted`, and a second set for each hour in `is_unstable`."""
    times = draw_chart_times(course, is_charted, rng)
    times = times.concat_with(draw_chart_times(course, is_unstable, rng, jitter_rate=1))
    frames = times.draw_rows([HEART_RATE, RESP_RATE, SPO2], course, rng)

    systolic = SBP.draw_values(course, times.hours, rng)
    diastolic = DBP.draw_values(course, times.hours, rng) + 0.2 * (systolic - SBP.baseline)
    diastolic = np.minimum(diastolic, systolic - 10).clip(15)
    pressures = (systolic, diastolic, (systolic + 2 * diastolic) / 3)
    has_line = course.get_admission_values("arterial_line")[times.hours]
    for items, mask in ((ARTERIAL_ITEMS, has_line), (CUFF_ITEMS, ~has_line)):
        for item, values in zip(items, pressures, strict=True):
            frames.append(times[mask].build_numeric_rows(item, values[mask]))
    return frames + times[has_line & course.on_vasopressor[times.hours]].draw_rows([CVP], course, rng)


def _draw_temperatures(course: ClinicalCourse, times: ChartTimes, rng: Generator) -> list[pl.DataFrame]:
    degrees = CELSIUS.draw_values(course, times.hours, rng)
    is_celsius = course.get_admission_values("celsius")[times.hours]
    return [
        times[is_celsius].build_numeric_rows(CELSIUS.item, degrees[is_celsius]),
        times[~is_celsius].build_numeric_rows(FAHRENHEIT, 32 + 1.8 * degrees[~is_celsius]),
    ]


def _draw_gcs_rows(course: ClinicalCourse, times: ChartTimes, rng: Generator) -> list[pl.DataFrame]:
    is_intubated = course.ventilated[times.hours]
    depression = course.failure["brain"][times.hours] + 0.4 * is_intubated

    def draw_level(labels: tuple[str, ...], loss_per_step: float, onset: float) -> np.ndarray:
        level_loss = loss_per_step * (depression - onset + 0.35 * rng.standard_normal(len(times)))
        return len(labels) - 1 - np.clip(np.round(level_loss), 0, len(labels) - 1).astype(np.int64)

    verbal_item, is_verbal = MimicItem(223900), ~is_intubated
    return [
        times.build_text_rows(MimicItem(220739), _EYES, draw_level(_EYES, 1.2, 0.3), scored=True),
        times.build_text_rows(MimicItem(223901), _MOTOR, draw_level(_MOTOR, 2, 0.9), scored=True),
        times[is_verbal].build_text_rows(verbal_item, _VERBAL, draw_level(_VERBAL, 1.5, 0.2)[is_verbal], scored=True),
        times[is_intubated].build_text_rows(
            verbal_item, ["No Response-ETT"], np.zeros(is_intubated.sum(), np.int64), scored=True
        ),
    ]


def _draw_respiratory_rows(course: ClinicalCourse, times: ChartTimes, rng: Generator) -> list[pl.DataFrame]:
    lung_failure = course.failure["lung"][times.hours]
    is_intubated = course.ventilated[times.hours]
    device_index = np.where(is_intubated, 3, np.digitize(lung_failure, [-0.4, 0.8]))
    mode_index = np.digitize(lung_failure[is_intubated], [1.1, 3.2])
    fio2_times = times[device_index >= 2]
    return [
        times.build_text_rows(MimicItem(226732), _OXYGEN_DEVICES, device_index),
        times[is_intubated].build_text_rows(MimicItem(223849), _VENTILATOR_MODES, mode_index),
        fio2_times.build_numeric_rows(FIO2.item, 5 * np.round(FIO2.draw_values(course, fio2_times.hours, rng) / 5)),
        *times[is_intubated].draw_rows(VENTILATOR_SIGNALS, course, rng),
        *times[device_index == 1].draw_rows([OXYGEN_FLOW], course, rng),
    ]


def _draw_body_measures(course: ClinicalCourse, times: ChartTimes, rng: Generator) -> list[pl.DataFrame]:
    has_height = rng.random(len(times)) < 0.6
    weight, height = (course.get_admission_values(name)[times.hours] for name in ("weight", "height"))
    return [
        times.build_numeric_rows(MimicItem(226512, "kg", 1), weight),
        times[has_height].build_numeric_rows(MimicItem(226730, "cm"), height[has_height]),
    ]
