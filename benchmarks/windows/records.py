"""Clean events of 40 concepts, written once for icuflow to ingest and once in the baselines' optimal layout."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import get_cached_inputs
from icuflow.concepts.dictionary import load_dictionary

_PER_HOUR = {
    1.52: "heart_rate resp_rate spo2 sbp dbp map",
    0.33: "temperature gcs_eye gcs_verbal gcs_motor fio2 peep glucose cvp",
    0.14: "ph pao2 paco2 base_excess lactate sodium potassium chloride",
    0.06: "bicarbonate bun creatinine magnesium calcium phosphate hemoglobin hematocrit platelets wbc",
    0.03: "inr ptt bilirubin alt ast alp albumin crp",
}
CONCEPTS = {name: rate for rate, names in _PER_HOUR.items() for name in names.split()}
"""Readings per hour. A concept's number in the baselines' events is its index here."""

_LABORATORY_RATE = 0.14
_DAY = 24 * 60
_START = np.datetime64("2100-01-01", "us")


@dataclass(frozen=True)
class Records:
    directory: Path

    @property
    def stays(self) -> Path:
        """stay (0, 1, 2...), stay_id, minutes (its length), site and died (at its end)."""
        return self.directory / "sorted" / "stays.parquet"

    @property
    def events(self) -> Path:
        """concept, stay, minute (since admission), known_minute and value, in that order."""
        return self.directory / "sorted" / "events.parquet"

    def get_export(self, is_delayed: bool) -> Path:
        """A directory for the `table` source, with or without the times of reporting."""
        return self.directory / ("late" if is_delayed else "at-once")


def generate_records(stays: int) -> Records:
    return Records(get_cached_inputs(f"windows-{stays}", partial(write_records, stays)))


def write_records(stay_count: int, directory: Path, sites: int = 6, rates: Mapping[str, float] = CONCEPTS) -> None:
    """Write readings of the leading concepts of CONCEPTS at `rates` per hour."""
    rng = np.random.default_rng(0)
    minutes = (60 * (2 + rng.lognormal(np.log(56), 0.9, stay_count).clip(0, 60 * 24))).astype(np.int32)
    stay = pl.int_range(pl.len(), dtype=pl.Int32)
    stays = pl.DataFrame({"minutes": minutes}).with_columns(
        stay=stay,
        stay_id=(30_000_000 + stay).cast(pl.String),
        site=pl.format("ICU {}", stay % sites),
        died=_is_fatal(stay),
    )
    events = pl.concat(_generate_events(index, name, rates[name], minutes, rng) for index, name in enumerate(rates))

    records = Records(directory)
    stays.write_parquet(records.stays, mkdir=True)
    events.write_parquet(records.events, compression="snappy", row_group_size=122_880)
    admitted = pl.Series(_START + np.sort(rng.integers(0, 3650 * _DAY, stay_count)).astype("timedelta64[m]"))
    for is_delayed in (False, True):
        _write_export(stays.with_columns(admit_time=admitted), events, records.get_export(is_delayed), is_delayed)


def _is_fatal(stay: Any) -> Any:
    return stay % 11 == 0


def _generate_events(index: int, name: str, rate: float, minutes: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    """Laboratory results begin six hours before admission, and are delayed by an hour. Values drift before a death."""
    laboratory = rate <= _LABORATORY_RATE
    start = -360 if laboratory else 0
    stay = np.repeat(np.arange(len(minutes), dtype=np.int32), rng.poisson(rate * (minutes - start) / 60))
    minute = rng.integers(start, minutes[stay], dtype=np.int32)
    delay = (60 if laboratory else 14) * rng.lognormal(0, 1, len(stay))
    concept = load_dictionary()[name]
    typical = concept.normal or 1
    decline = 0.04 * _is_fatal(stay) * np.exp((minute - minutes[stay]) / (3 * _DAY))
    value = np.clip(typical * rng.lognormal(decline * (-1) ** index, 0.12), *concept.range).round(
        0 if typical > 50 else 2
    )
    rows = pl.DataFrame(
        {"stay": stay, "minute": minute, "known_minute": minute + delay.astype(np.int32), "value": value}
    )
    rows = rows.unique(["stay", "minute"], keep="first").sort("stay", "minute")
    return rows.select(pl.lit(index, pl.Int32).alias("concept"), pl.all())


def _write_export(stays: pl.DataFrame, events: pl.DataFrame, directory: Path, is_delayed: bool) -> None:
    def to_absolute_time(column: str) -> pl.Expr:
        return pl.col("admit_time") + pl.duration(minutes=column)

    discharge = to_absolute_time("minutes")
    stays.select(
        "stay_id",
        "admit_time",
        "site",
        patient_id="stay_id",
        discharge_time=discharge,
        death_time=pl.when("died").then(discharge),
        age=20 + pl.col("stay") % 70,
        sex=pl.lit("F"),
    ).write_parquet(directory / "stays.parquet", mkdir=True)
    events.lazy().join(stays.lazy(), on="stay").select(
        "stay_id",
        "value",
        time=to_absolute_time("minute"),
        concept=pl.col("concept").replace_strict(dict(enumerate(CONCEPTS))),
        **({"known_time": to_absolute_time("known_minute")} if is_delayed else {}),
    ).sink_parquet(directory / "events.parquet")
