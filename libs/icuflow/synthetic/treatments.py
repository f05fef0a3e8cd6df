"""Generates outputevents, inputevents and procedureevents: urine and drain output, infusions and procedures."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.course import ClinicalCourse
from icuflow.synthetic.csv_format import HOUR, MINUTE
from icuflow.synthetic.signals import (
    MimicItem,
    Signal,
    add_stay_ids,
    concat_by_time,
    draw_chart_times,
    draw_delay_minutes,
)

URINE_PER_HOUR = Signal(MimicItem(226559, "ml"), "kidney", 75, -0.45, 0.6, (0, 700), skewed=True)
DRAIN = Signal(MimicItem(226588, "ml"), "blood", 30, 0.2, 0.7, (0, 600), skewed=True)
INVASIVE_VENTILATION = 225792
CONTINUOUS_DIALYSIS = 225802
ARTERIAL_LINE = 225752


@dataclass(frozen=True)
class _Drug:
    itemid: int
    rate_unit: str
    baseline_rate: float
    failure_threshold: float
    """The circulatory failure above which the drug is given."""
    eligible_fraction: float
    """The fraction of admissions in which the drug may be used."""


_DRUGS = (
    _Drug(221906, "mcg/kg/min", 0.07, 0, 0.85),  # norepinephrine
    _Drug(221749, "mcg/kg/min", 0.7, 0, 0.25),  # phenylephrine
    _Drug(222315, "units/hour", 1.4, 2.0, 0.8),  # vasopressin
    _Drug(221289, "mcg/kg/min", 0.03, 2.4, 0.4),  # epinephrine
    _Drug(221662, "mcg/kg/min", 4, 1.5, 0.1),  # dopamine
    _Drug(221653, "mcg/kg/min", 3, 1.5, 0.1),  # dobutamine
    _Drug(221986, "mcg/kg/min", 0.25, 1.5, 0.06),  # milrinone
)
_TITRATION_HOURS = 2


def draw_outputevents(course: ClinicalCourse, rng: Generator) -> pl.DataFrame:
    """Return the rows of icu/outputevents for `course`: urine, and drain output after cardiac surgery."""
    urine_times = draw_chart_times(course, course.get_periodic_mask(2), rng)
    is_anuric = course.failure["kidney"][urine_times.hours] + 0.3 * rng.standard_normal(len(urine_times)) > 2.5
    volume_ml = 5 * np.round(2 * URINE_PER_HOUR.draw_values(course, urine_times.hours, rng) / 5) * ~is_anuric
    drain_times = draw_chart_times(
        course, course.get_periodic_mask(4) & (course.get_admission_values("service") == "CSURG"), rng
    )
    frames = [
        urine_times.build_numeric_rows(URINE_PER_HOUR.item, volume_ml),
        *drain_times.draw_rows([DRAIN], course, rng),
    ]
    return add_stay_ids(concat_by_time(frames), course)


def draw_inputevents(course: ClinicalCourse, first_stay_index: int, rng: Generator) -> pl.DataFrame:
    """Return the rows of icu/inputevents for `course`, one per vasoactive rate. `first_stay_index` offsets the ids."""
    rows = pl.concat([_draw_infusions(course, drug, rng) for drug in _DRUGS])
    is_per_kilogram = pl.col("rateuom") == "mcg/kg/min"
    minutes = (pl.col("endtime") - pl.col("starttime")) / MINUTE
    amount = pl.col("rate") * minutes * pl.when(is_per_kilogram).then(pl.col("patientweight") / 1000).otherwise(1 / 60)
    has_successor = pl.col("starttime").shift(-1).over("stay_id", "itemid") == pl.col("endtime")
    return _add_order_columns(rows, course, first_stay_index).with_columns(
        amount=amount.round(4),
        amountuom=pl.when(is_per_kilogram).then(pl.lit("mg")).otherwise(pl.lit("units")),
        ordercategoryname=pl.lit("01-Drips"),
        ordercomponenttypedescription=pl.lit("Main order parameter"),
        ordercategorydescription=pl.lit("Continuous Med"),
        originalrate="rate",
        statusdescription=pl.when(has_successor).then(pl.lit("ChangeDose/Rate")).otherwise(pl.lit("Stopped")),
    )


def draw_procedureevents(course: ClinicalCourse, first_stay_index: int, rng: Generator) -> pl.DataFrame:
    """Return the rows of icu/procedureevents for `course`: ventilation, dialysis and arterial lines.

    As in the real table, a row is stored after its procedure has ended. `first_stay_index` offsets the ids.
    """
    procedures = {
        (INVASIVE_VENTILATION, "Ventilation"): course.ventilated,
        (CONTINUOUS_DIALYSIS, "Dialysis"): course.on_dialysis,
        (ARTERIAL_LINE, "Invasive Lines"): course.in_icu & course.get_admission_values("arterial_line"),
    }
    rows = pl.concat(
        _build_intervals(course, is_active, course.icu_hour == 0).with_columns(
            itemid=itemid, ordercategoryname=pl.lit(name)
        )
        for (itemid, name), is_active in procedures.items()
    )
    delay = pl.Series(MINUTE * draw_delay_minutes(15, 1, len(rows), rng))
    rows = rows.with_columns(storetime=pl.col("endtime") + delay)
    return _add_order_columns(rows, course, first_stay_index).with_columns(
        value=(pl.col("endtime") - pl.col("starttime")) // MINUTE,
        valueuom=pl.lit("min"),
        ordercategorydescription=pl.lit("ContinuousProcess"),
    )


def _draw_infusions(course: ClinicalCourse, drug: _Drug, rng: Generator) -> pl.DataFrame:
    circulatory_failure = course.failure["circulation"]
    is_eligible = (rng.random(len(course.population.admissions)) < drug.eligible_fraction)[course.admission]
    is_running = course.on_vasopressor & is_eligible & (circulatory_failure > drug.failure_threshold)
    rows = _build_intervals(course, is_running, course.icu_hour % _TITRATION_HOURS == 0)
    excess_failure = np.minimum(circulatory_failure[rows["hour"].to_numpy()] - max(drug.failure_threshold, 1), 2)
    return rows.with_columns(
        itemid=drug.itemid,
        rate=(drug.baseline_rate * np.exp(0.7 * excess_failure + rng.normal(0, 0.2, len(rows)))).round(3),
        rateuom=pl.lit(drug.rate_unit),
        storetime=pl.col("starttime") + pl.Series(MINUTE * draw_delay_minutes(8, 1, len(rows), rng)),
    )


def _build_intervals(course: ClinicalCourse, is_active: np.ndarray, is_boundary: np.ndarray) -> pl.DataFrame:
    """Return the runs of `is_active`, split at `is_boundary` (true at each stay's first hour) and at ICU discharge."""
    is_continuation = is_active & np.roll(is_active, 1) & ~is_boundary
    start_indices = np.flatnonzero(is_active & ~is_continuation)
    end_indices = np.flatnonzero(is_active & ~np.roll(is_continuation, -1))
    outtime = course.population.stays["outtime"].to_numpy()[course.stay[end_indices]]
    end_times = np.minimum(course.time[end_indices] + HOUR, outtime)
    return pl.DataFrame({"hour": start_indices, "starttime": course.time[start_indices], "endtime": end_times})


def _add_order_columns(rows: pl.DataFrame, course: ClinicalCourse, first_stay_index: int) -> pl.DataFrame:
    rows = add_stay_ids(rows.sort("hour", "itemid"), course)
    order_id = 1 + 1000 * first_stay_index + pl.int_range(pl.len())
    return rows.with_columns(
        orderid=order_id,
        linkorderid=order_id,
        patientweight=course.get_admission_values("weight")[rows["hour"].to_numpy()],
        isopenbag=0,
        continueinnextdept=0,
        statusdescription=pl.lit("FinishedRunning"),
    )
