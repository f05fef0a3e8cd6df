"""Converts the latent clinical course to rows of measurements."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.course import ClinicalCourse, Organ
from icuflow.synthetic.csv_format import MINUTE


@dataclass(frozen=True)
class MimicItem:
    itemid: int
    unit: str | None = None
    decimals: int = 0


@dataclass(frozen=True)
class Signal:
    """An item whose value depends on the failure of one organ."""

    item: MimicItem
    organ: Organ
    baseline: float
    effect: float
    """The change in the value for each unit of organ failure."""
    sigma: float
    """The residual standard deviation. See `reading_share`."""
    limits: tuple[float, float]
    skewed: bool = False
    """Whether `effect` and `sigma` apply to the logarithm of the value."""
    reading_share: float = 0.5
    """The fraction of the residual variance that is between readings. The rest is between admissions."""
    lag_hours: float = 0
    """The time constant with which the value follows the organ's failure."""

    def draw_values(self, course: ClinicalCourse, hours: np.ndarray, rng: Generator) -> np.ndarray:
        """Draw one value from `rng` for each of `hours`, which are indices into `course`."""
        admission_noise = rng.standard_normal(len(course.population.admissions))[course.admission[hours]]
        reading_noise = rng.standard_normal(len(hours))
        residual = np.sqrt(1 - self.reading_share) * admission_noise + np.sqrt(self.reading_share) * reading_noise
        failure = course.failure[self.organ]
        if self.lag_hours:
            smoothed = pl.col("failure").ewm_mean(alpha=1 / self.lag_hours, adjust=False).over("admission")
            failure = (
                pl.DataFrame({"failure": failure, "admission": course.admission}).select(smoothed).to_numpy()[:, 0]
            )
        deviation = self.effect * failure[hours] + self.sigma * residual
        return np.clip(self.baseline * np.exp(deviation) if self.skewed else self.baseline + deviation, *self.limits)


@dataclass(frozen=True)
class ChartTimes:
    """The times at which a set of items is charted together."""

    hours: np.ndarray
    """Indices into the arrays of the clinical course."""
    charttime: np.ndarray
    storetime: np.ndarray

    def __len__(self) -> int:
        return len(self.hours)

    def __getitem__(self, selector: np.ndarray) -> "ChartTimes":
        """Return the times that `selector`, a mask or an array of indices, selects."""
        return ChartTimes(self.hours[selector], self.charttime[selector], self.storetime[selector])

    def concat_with(self, other: "ChartTimes") -> "ChartTimes":
        """Return these times followed by those of `other`."""
        return ChartTimes(
            np.concatenate([self.hours, other.hours]),
            np.concatenate([self.charttime, other.charttime]),
            np.concatenate([self.storetime, other.storetime]),
        )

    def build_numeric_rows(self, item: MimicItem, values: np.ndarray) -> pl.DataFrame:
        """Return one row of `item` for each time, with `values` rounded to the item's decimals."""
        rounded_values = pl.Series(values, dtype=pl.Float64).round(item.decimals) + 0.0  # adding 0 turns −0 into 0
        text = (rounded_values if item.decimals else rounded_values.cast(pl.Int64)).cast(pl.String)
        return self._build_rows(item, text, text)

    def build_text_rows(
        self, item: MimicItem, labels: Sequence[str], indices: np.ndarray, scored: bool = False
    ) -> pl.DataFrame:
        """Return rows of `item` with the `labels` at `indices`. With `scored`, `valuenum` is the index plus 1."""
        number = pl.Series(indices + 1).cast(pl.String) if scored else None
        return self._build_rows(item, pl.Series(labels).gather(indices), number)

    def draw_rows(self, signals: Sequence[Signal], course: ClinicalCourse, rng: Generator) -> list[pl.DataFrame]:
        """Return a frame for each of `signals`, with values drawn independently from `course` at these times."""
        return [self.build_numeric_rows(signal.item, signal.draw_values(course, self.hours, rng)) for signal in signals]

    def _build_rows(self, item: MimicItem, value: pl.Series, number: pl.Series | None) -> pl.DataFrame:
        nulls = pl.Series([None], dtype=pl.String).new_from_index(0, len(self))
        return pl.DataFrame(
            {
                "hour": self.hours,
                "charttime": self.charttime,
                "storetime": self.storetime,
                "itemid": np.full(len(self), item.itemid, np.int32),
                "value": value,
                "valuenum": nulls if number is None else number,
                "valueuom": pl.Series([item.unit], dtype=pl.String).new_from_index(0, len(self)),
            }
        )


def draw_chart_times(
    course: ClinicalCourse, hour_mask: np.ndarray, rng: Generator, jitter_rate: float = 0.15
) -> ChartTimes:
    """Draw a chart time for each hour of `course` in `hour_mask`; the fraction `jitter_rate` is not on the hour.

    The store time is minutes to hours later, or occasionally a few minutes earlier.
    """
    hours = np.flatnonzero(hour_mask)
    row_count = len(hours)
    charttime = course.time[hours] + MINUTE * rng.integers(1, 45, row_count) * (rng.random(row_count) < jitter_rate)
    delay = np.where(
        rng.random(row_count) < 0.08, -rng.integers(1, 15, row_count), draw_delay_minutes(14, 1.1, row_count, rng)
    )
    return ChartTimes(hours, charttime, charttime + MINUTE * delay)


def draw_delay_minutes(median: float, sigma: float, row_count: int, rng: Generator) -> np.ndarray:
    """Draw `row_count` log-normal delays in whole minutes, with `median` and the log-scale deviation `sigma`."""
    return (median * rng.lognormal(0, sigma, row_count)).astype(np.int64)


def concat_by_time(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames`, and sort by admission and time so that rows that were charted together are adjacent."""
    rows = pl.concat(frames, rechunk=True)
    hour, charttime, storetime = (rows[name].to_numpy() for name in ("hour", "charttime", "storetime"))
    minute_of_hour, store_delay = charttime // MINUTE % 60, (storetime - charttime) // MINUTE
    return rows[np.argsort((hour << 32) + (minute_of_hour << 24) + store_delay, kind="stable")]


def add_stay_ids(rows: pl.DataFrame, course: ClinicalCourse) -> pl.DataFrame:
    """Add to `rows` the ids of the ICU stay that contains their hour of `course`, and a caregiver id per shift."""
    hour = rows["hour"].to_numpy()
    ids = course.population.stays.select("subject_id", "hadm_id", "stay_id")[course.stay[hour]]
    return rows.hstack(ids).with_columns(caregiver_id=10_000 + pl.col("hour") // 12 * 7919 % 89_000)
