"""Generates labevents: panels that are sampled on the ward and in the ICU, each with its own reporting delay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.course import ClinicalCourse
from icuflow.synthetic.csv_format import HOUR, MINUTE
from icuflow.synthetic.signals import ChartTimes, MimicItem, Signal, concat_by_time, draw_delay_minutes

CREATININE = Signal(
    MimicItem(50912, "mg/dL", 1), "kidney", 1.1, 0.45, 0.25, (0.2, 14), skewed=True, reading_share=0.04, lag_hours=18
)
GLUCOSE = Signal(MimicItem(50931, "mg/dL"), "infection", 125, 0.08, 0.27, (30, 900), skewed=True)
CHEMISTRY = (
    CREATININE,
    GLUCOSE,
    Signal(MimicItem(51006, "mg/dL"), "kidney", 22, 0.45, 0.35, (3, 220), skewed=True),
    Signal(MimicItem(50983, "mEq/L"), "brain", 138.5, 0.8, 4, (115, 170)),
    Signal(MimicItem(50971, "mEq/L", 1), "kidney", 4.1, 0.17, 0.48, (2.2, 8)),
    Signal(MimicItem(50902, "mEq/L"), "brain", 103, 0.5, 5, (75, 135)),
    Signal(MimicItem(50882, "mEq/L"), "circulation", 24.5, -1.5, 3.6, (5, 48)),
    Signal(MimicItem(50960, "mg/dL", 1), "kidney", 2.05, 0.07, 0.28, (0.8, 4.5)),
    Signal(MimicItem(50893, "mg/dL", 1), "infection", 8.5, -0.15, 0.6, (5, 13)),
    Signal(MimicItem(50970, "mg/dL", 1), "kidney", 3.4, 0.14, 0.25, (0.7, 13), skewed=True),
)
HEMOGLOBIN = Signal(MimicItem(51222, "g/dL", 1), "blood", 10.4, -0.7, 1.6, (4, 18.5))
HEMATOCRIT = MimicItem(51221, "%", 1)
WBC = Signal(MimicItem(51301, "K/uL", 1), "infection", 9.6, 0.24, 0.35, (0.1, 120), skewed=True)
BLOOD_COUNT = (
    Signal(MimicItem(51265, "K/uL"), "blood", 190, -0.3, 0.36, (5, 1200), skewed=True),
    Signal(MimicItem(51277, "%", 1), "blood", 15.2, 0.8, 1.6, (11, 30)),
)
DIFFERENTIAL = (
    (Signal(MimicItem(51256, "%", 1), "infection", 73, 4, 7, (20, 90)), MimicItem(52075, "K/uL", 2)),
    (
        Signal(MimicItem(51244, "%", 1), "infection", 12, -0.35, 0.4, (0.5, 45), skewed=True),
        MimicItem(51133, "K/uL", 2),
    ),
    (Signal(MimicItem(51254, "%", 1), "infection", 6, -0.1, 0.4, (0.5, 20), skewed=True), MimicItem(52074, "K/uL", 2)),
)
"""Each kind of white cell as a percentage, and the item of its count_item count."""
LIVER = (
    Signal(MimicItem(50885, "mg/dL", 1), "liver", 0.7, 0.65, 0.55, (0.1, 50), skewed=True),
    Signal(MimicItem(50861, "IU/L"), "liver", 32, 0.55, 0.7, (4, 8000), skewed=True),
    Signal(MimicItem(50878, "IU/L"), "liver", 42, 0.65, 0.6, (8, 15000), skewed=True),
    Signal(MimicItem(50863, "IU/L"), "liver", 92, 0.2, 0.45, (20, 2000), skewed=True),
    Signal(MimicItem(50954, "IU/L"), "lung", 270, 0.25, 0.35, (90, 9000), skewed=True),
    Signal(MimicItem(50862, "g/dL", 1), "liver", 3.2, -0.25, 0.5, (1.1, 5.3)),
)
COAGULATION = (
    Signal(MimicItem(51237, None, 1), "liver", 1.3, 0.16, 0.2, (0.8, 12), skewed=True),
    Signal(MimicItem(51274, "sec", 1), "liver", 14.3, 0.16, 0.2, (9, 130), skewed=True),
    Signal(MimicItem(51275, "sec", 1), "blood", 34, 0.12, 0.28, (18, 150), skewed=True),
)
TROPONIN = Signal(MimicItem(51003, "ng/mL", 2), "circulation", 0.04, 0.6, 1.3, (0.01, 25), skewed=True)
INFLAMMATION = (
    TROPONIN,
    Signal(MimicItem(50889, "mg/L", 1), "infection", 45, 0.65, 0.7, (0.3, 500), skewed=True),
    Signal(MimicItem(51196, "ng/mL FEU"), "blood", 1100, 0.55, 0.8, (150, 60000), skewed=True),
    Signal(MimicItem(51214, "mg/dL"), "infection", 330, 0.15, 0.35, (40, 1200), skewed=True),
)
PH = Signal(MimicItem(50820, "units", 2), "circulation", 7.405, -0.03, 0.055, (6.8, 7.7))
PACO2 = Signal(MimicItem(50818, "mm Hg"), "lung", 39, 0.07, 0.18, (15, 140), skewed=True)
PAO2 = Signal(MimicItem(50821, "mm Hg"), "lung", 118, -0.17, 0.3, (35, 550), skewed=True)
LACTATE = Signal(MimicItem(50813, "mmol/L", 1), "circulation", 1.5, 0.33, 0.4, (0.3, 25), skewed=True)
ARTERIAL_GAS_SIGNALS = (
    Signal(MimicItem(50808, "mmol/L", 2), "infection", 1.13, -0.015, 0.08, (0.6, 1.8)),
    Signal(MimicItem(50817, "%"), "lung", 96.5, -1.2, 2, (55, 100)),
)
BASE_EXCESS = MimicItem(50802, "mEq/L")
SPECIMEN_TYPE = MimicItem(52033)

CHART_ITEM_BY_LAB_ITEM = {
    50983: 220645, 50971: 227442, 50902: 220602, 50882: 227443, 50931: 220621, 50912: 220615, 51006: 225624,
    51221: 220545, 51222: 220228, 50960: 220635, 51265: 227457, 51301: 220546, 50813: 225668,
}  # fmt: skip
"""The chartevents item that duplicates each lab item."""


@dataclass(frozen=True)
class _Panel:
    draw_results: Callable[[ClinicalCourse, ChartTimes, Generator], list[pl.DataFrame]]
    arrival_probability: float
    """The probability of a sample at hospital admission, and again at ICU admission."""
    ward_daily_rate: float
    icu_daily_rate: float
    median_delay_minutes: float


def draw_labevents(course: ClinicalCourse, first_stay_index: int, rng: Generator) -> pl.DataFrame:
    """Return the rows of hosp/labevents for `course`. `first_stay_index` offsets the ids of the batch."""
    frames = []
    for panel_index, panel in enumerate(_PANELS):
        specimen = pl.col("hour") * len(_PANELS) + panel_index
        results = panel.draw_results(course, _draw_sample_times(course, panel, rng), rng)
        frames += [rows.with_columns(specimen=specimen) for rows in results]
    rows = concat_by_time(frames)
    ids = course.population.admissions.select("subject_id", "hadm_id")[course.admission[rows["hour"].to_numpy()]]
    first_id = 1 + 2000 * first_stay_index
    return rows.hstack(ids).with_columns(
        labevent_id=first_id + pl.int_range(pl.len()),
        specimen_id=first_id + pl.col("specimen").rank("dense").cast(pl.Int64),
        priority=pl.lit("ROUTINE"),
        comments=pl.lit(None, pl.String),
    )


def build_chart_copies(lab_rows: pl.DataFrame, course: ClinicalCourse) -> pl.DataFrame:
    """Return the chartevents rows that duplicate those of `lab_rows` that fall in an ICU hour of `course`."""
    is_in_icu = pl.Series(course.in_icu[lab_rows["hour"].to_numpy()])
    rows = lab_rows.filter(is_in_icu, pl.col("itemid").is_in(list(CHART_ITEM_BY_LAB_ITEM)))
    itemid = pl.col("itemid").replace_strict(CHART_ITEM_BY_LAB_ITEM, return_dtype=pl.Int32)
    return rows.select("hour", "charttime", "storetime", itemid, "value", "valuenum", "valueuom")


def _draw_sample_times(course: ClinicalCourse, panel: _Panel, rng: Generator) -> ChartTimes:
    """Draw the times of `panel`: one a day at 04:00, and any others at any hour. Organ support raises the rate."""
    daily_rate = np.where(course.in_icu, panel.icu_daily_rate, panel.ward_daily_rate)
    daily_rate = daily_rate * (1 + 0.5 * course.ventilated + 0.5 * course.on_vasopressor)
    is_morning = course.time // HOUR % 24 == 4
    probability = np.where(is_morning, np.minimum(daily_rate, 0.95), np.maximum(daily_rate - 0.95, 0) / 23)
    probability[(course.hospital_hour == 0) | (course.icu_hour == 0)] = panel.arrival_probability
    hours = np.flatnonzero(rng.random(len(course)) < probability)
    charttime = course.time[hours] + MINUTE * rng.integers(0, 60, len(hours))
    delay = MINUTE * draw_delay_minutes(panel.median_delay_minutes, 0.5, len(hours), rng)
    return ChartTimes(hours, charttime, charttime + delay)


def _draw_signals(
    signals: Sequence[Signal], course: ClinicalCourse, times: ChartTimes, rng: Generator
) -> list[pl.DataFrame]:
    return times.draw_rows(signals, course, rng)


def _draw_blood_count(course: ClinicalCourse, times: ChartTimes, rng: Generator) -> list[pl.DataFrame]:
    hemoglobin, wbc = HEMOGLOBIN.draw_values(course, times.hours, rng), WBC.draw_values(course, times.hours, rng)
    frames = [
        times.build_numeric_rows(HEMOGLOBIN.item, hemoglobin),
        times.build_numeric_rows(HEMATOCRIT, 3.03 * hemoglobin + rng.normal(0, 0.8, len(times))),
        times.build_numeric_rows(WBC.item, wbc),
        *times.draw_rows(BLOOD_COUNT, course, rng),
    ]
    has_differential = rng.random(len(times)) < np.where(course.hospital_hour[times.hours] == 0, 0.85, 0.4)
    for signal, count_item in DIFFERENTIAL:
        percent = signal.draw_values(course, times.hours[has_differential], rng)
        frames.append(times[has_differential].build_numeric_rows(signal.item, percent))
        frames.append(times[has_differential].build_numeric_rows(count_item, wbc[has_differential] * percent / 100))
    return frames


def _draw_blood_gas(course: ClinicalCourse, times: ChartTimes, rng: Generator) -> list[pl.DataFrame]:
    """Draw blood gases at `times`. Venous and arterial samples share items, and differ only in specimen type."""
    has_arterial_access = course.get_admission_values("arterial_line")[times.hours] | course.ventilated[times.hours]
    is_venous = rng.random(len(times)) < np.where(has_arterial_access, 0.08, 0.4)
    ph = PH.draw_values(course, times.hours, rng) - 0.04 * is_venous
    pco2 = PACO2.draw_values(course, times.hours, rng) + 6 * is_venous
    po2 = np.where(is_venous, rng.normal(42, 7, len(times)).clip(18), PAO2.draw_values(course, times.hours, rng))
    bicarbonate = 0.0307 * pco2 * 10 ** (ph - 6.1)
    return [
        times.build_text_rows(SPECIMEN_TYPE, ["ART.", "VEN."], is_venous.astype(np.int64)),
        times.build_numeric_rows(PH.item, ph),
        times.build_numeric_rows(PACO2.item, pco2),
        times.build_numeric_rows(PAO2.item, po2),
        times.build_numeric_rows(BASE_EXCESS, np.clip(0.93 * (bicarbonate - 24.4 + 14.8 * (ph - 7.4)), -30, 30)),
        *times[~is_venous].draw_rows(ARTERIAL_GAS_SIGNALS, course, rng),
        *times[course.get_admission_values("measures_lactate")[times.hours]].draw_rows([LACTATE], course, rng),
    ]


_PANELS = (
    _Panel(partial(_draw_signals, CHEMISTRY), 0.95, 0.85, 1.4, 65),
    _Panel(_draw_blood_count, 0.95, 0.85, 1.2, 40),
    _Panel(partial(_draw_signals, LIVER), 0.65, 0.2, 0.45, 75),
    _Panel(partial(_draw_signals, COAGULATION), 0.75, 0.3, 0.8, 55),
    _Panel(partial(_draw_signals, INFLAMMATION), 0.55, 0.08, 0.35, 90),
    _Panel(_draw_blood_gas, 0.65, 0.02, 1.5, 6),
)
