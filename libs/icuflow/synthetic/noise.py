"""Injects the data errors of real records into clean tables, at about their real rates or, if rare, more often."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic import charts, labs
from icuflow.synthetic.csv_format import HOUR, YEAR
from icuflow.synthetic.population import draw_mask
from icuflow.synthetic.signals import MimicItem

_VALUE = pl.col("valuenum").cast(pl.Float64)


@dataclass(frozen=True)
class _Fault:
    item: MimicItem
    rate: float
    replacements: dict[str, pl.Expr]


def _set_value(number: pl.Expr | float) -> dict[str, pl.Expr]:
    text = (number.round(2) if isinstance(number, pl.Expr) else pl.lit(number)).cast(pl.String)
    return {"value": text, "valuenum": text}


_CHART_FAULTS = (
    _Fault(charts.CELSIUS.item, 0.01, _set_value(32 + 1.8 * _VALUE)),
    _Fault(charts.CELSIUS.item, 0.002, _set_value(560)),
    _Fault(charts.CELSIUS.item, 0.001, _set_value(30)),  # extreme, but real
    _Fault(charts.FIO2.item, 0.02, _set_value(_VALUE / 100)),
    _Fault(charts.FIO2.item, 0.002, _set_value(1000)),
    _Fault(charts.RESP_RATE.item, 0.0005, _set_value(7000400)),
    _Fault(charts.SBP.item, 0.001, _set_value(0)),
    _Fault(charts.HEART_RATE.item, 0.0005, {name: pl.col(name) + YEAR for name in ("charttime", "storetime")}),
)
_LAB_FAULTS = (
    _Fault(labs.GLUCOSE.item, 0.02, {"valueuom": pl.lit("MG/DL")}),
    _Fault(labs.GLUCOSE.item, 0.002, {"valueuom": pl.lit("arb. units")}),
    _Fault(labs.GLUCOSE.item, 0.05, {"value": pl.lit("___"), "comments": pl.lit('Fasting, "if known".\nSee note.')}),
    _Fault(labs.TROPONIN.item, 0.1, {"value": pl.lit("<0.01"), "valuenum": pl.lit(None, pl.String)}),
    _Fault(labs.PH.item, 0.001, _set_value(6.75)),  # extreme, but real
    _Fault(labs.CREATININE.item, 0.0005, _set_value(18)),  # extreme, but real
)


def add_chart_noise(rows: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    """Return the chartevents `rows` with wrong units, implausible values, wrong years and duplicates."""
    duplicates = rows[np.sort(rng.integers(0, len(rows), len(rows) // 2000))]
    return pl.concat([_inject_faults(rows, _CHART_FAULTS, rng), duplicates])


def add_lab_noise(rows: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    """Return the labevents `rows` with unusual units, masked and censored values, and null admission ids."""
    is_linked = (rng.random(len(rows)) > 0.02)[rows["specimen_id"].rle_id().to_numpy()]
    return _inject_faults(rows, _LAB_FAULTS, rng).with_columns(hadm_id=pl.when(pl.Series(is_linked)).then("hadm_id"))


def add_admission_noise(rows: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    """Return the admissions `rows` with some death times or flags missing, and some deaths before the last charting."""
    uniform = pl.lit(pl.Series(rng.random(len(rows))))
    is_early = draw_mask(rng, len(rows), 0.1) & pl.col("died_in_icu")
    deathtime = pl.col("deathtime") - is_early * pl.lit(pl.Series(rng.integers(1, 3, len(rows)) * HOUR - HOUR // 2))
    return rows.with_columns(
        deathtime=pl.when(uniform > 0.02).then(deathtime),
        hospital_expire_flag=pl.when(uniform < 0.99).then("hospital_expire_flag").otherwise(0),
    )


def _inject_faults(rows: pl.DataFrame, faults: tuple[_Fault, ...], rng: Generator) -> pl.DataFrame:
    itemid = rows["itemid"].to_numpy()
    columns = {name: rows[name].clone() for name in rows.columns}
    for fault in faults:
        candidates = np.flatnonzero(itemid == fault.item.itemid)
        indices = candidates[rng.random(len(candidates)) < fault.rate]
        faulty_rows = rows[indices].with_columns(**fault.replacements)
        for name in fault.replacements:
            columns[name].scatter(indices, faulty_rows[name])
    return pl.DataFrame(columns)
