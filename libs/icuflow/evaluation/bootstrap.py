"""The patient-level bootstrap. A resample is a count for each patient, so rows are never copied or sorted again."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np
from numpy.typing import NDArray

from icuflow.compiled import compile_kernel
from icuflow.evaluation.inputs import FloatArray, IntArray
from icuflow.evaluation.results import Row
from icuflow.study.evaluation import Evaluation

ResampleCounts = NDArray[np.uint8]
"""Patients × resamples: the number of times that each patient was drawn."""
MetricValues = dict[str, FloatArray]
"""Values by metric name. The last axis runs over the resamples."""

_INTERVAL_QUANTILES = (0.025, 0.975)
_MIN_STANDARD_ERROR = 1e-9  # Identical predictors differ only by rounding error.
_MAX_BATCH_CELL_COUNT = 2_000_000
_MAX_LARGE_BATCH_CELL_COUNT = 16_000_000
"""A batch may grow to this size to reach 32 resamples, below which the kernels vectorize poorly."""


class BootstrapStatistic(ABC):
    """A set of metrics that can be computed for a batch of resamples in one call."""

    @abstractmethod
    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        """Return the value of each metric in each resample of `counts`."""

    def compute_standard_errors(self, counts: ResampleCounts) -> MetricValues:
        """Return the standard errors in each resample of `counts`. A metric without one gets a percentile interval."""
        return {}


@dataclass(frozen=True)
class Estimate:
    """The value of a metric or a curve in the original sample and in each resample, with optional standard errors."""

    value: FloatArray
    resampled: FloatArray
    error: FloatArray | None = None
    resampled_errors: FloatArray | None = None

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the paired difference from `other`, which must come from the same resamples."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    def compute_interval(self) -> tuple[FloatArray, FloatArray]:
        """Return the limits of the 95% interval: percentile-t if there are standard errors, otherwise percentile."""
        if self.error is None or self.resampled_errors is None or not self.error > 0:
            return _compute_quantiles(self.resampled)
        with np.errstate(all="ignore"):
            t_low, t_high = _compute_quantiles((self.resampled - self.value) / self.resampled_errors)
        # A resample with zero variance has an infinite t, and a proportion must stay within [0, 1].
        minimum, maximum = _compute_quantiles(self.resampled, (0, 1))
        low, high = np.clip([self.value - t_high * self.error, self.value - t_low * self.error], minimum, maximum)
        return low, high

    def compute_p_value(self) -> float:
        """Return the two-sided p value for a true value of 0, from a normal test with the bootstrap standard error."""
        defined = self.resampled[~np.isnan(self.resampled)]
        return compute_normal_p_value(float(self.value), float(defined.std(ddof=1))) if defined.size > 1 else np.nan

    def to_row(self) -> Row:
        """Return the `estimate`, `low` and `high` columns of a scalar metric."""
        low, high = self.compute_interval()
        return {"estimate": float(self.value), "low": float(low), "high": float(high)}

    def to_rows(self) -> list[Row]:
        """Return the `estimate`, `low` and `high` columns for each point of a curve."""
        points = np.stack([self.value, *self.compute_interval()], axis=1).tolist()
        return [{"estimate": value, "low": low, "high": high} for value, low, high in points]


def compute_normal_p_value(value: float, standard_error: float) -> float:
    """Return the two-sided p value of `value` under a normal distribution with mean 0 and SD `standard_error`."""
    return erfc(abs(value) / max(standard_error, _MIN_STANDARD_ERROR) / sqrt(2))


def run_bootstrap[Key](
    statistics: Mapping[Key, BootstrapStatistic],
    patient: IntArray,
    settings: Evaluation,
    seed: int,
    resample: bool = True,
) -> dict[Key, dict[str, Estimate]]:
    """Compute all `statistics` on the same resamples.

    Args:
        statistics: The statistics, under keys of the caller's choice.
        patient: The patient index of each row, numbered from 0 without gaps.
        settings: Provides the number of resamples and the interval method.
        seed: The seed of the random draws.
        resample: If false, compute only the point estimates.

    Returns:
        For each key of `statistics`, the estimates by metric name.
    """
    patient_count = int(patient.max()) + 1
    is_studentized = resample and settings.interval == "percentile_t"
    # Standard errors need working memory for each row, and values only for each patient.
    cell_count = patient.size if is_studentized else patient_count
    min_batch_size = np.clip(_MAX_LARGE_BATCH_CELL_COUNT // cell_count, 1, 32)
    batch_size = int(np.clip(_MAX_BATCH_CELL_COUNT // cell_count, min_batch_size, 512))
    values: dict[Key, list[MetricValues]] = {key: [] for key in statistics}
    errors: dict[Key, list[MetricValues]] = {key: [] for key in statistics}
    with np.errstate(all="ignore"):  # Sensitivity is undefined in a resample without events.
        for counts in _draw_resamples(patient_count, settings.resamples if resample else 0, batch_size, seed):
            for key, statistic in statistics.items():
                values[key].append(statistic.compute_values(counts))
                errors[key].append(statistic.compute_standard_errors(counts) if is_studentized else {})
    return {
        key: {name: Estimate(*_concat_metric(batches, name), *_concat_metric(errors[key], name)) for name in batches[0]}
        for key, batches in values.items()
    }


def _concat_metric(batches: list[MetricValues], name: str) -> tuple[FloatArray, ...]:
    """Return metric `name` in the original sample and in the resamples, or nothing if `batches` lack it."""
    if name not in batches[0]:
        return ()
    values = np.concatenate([batch[name] for batch in batches], axis=-1)
    return values[..., 0], values[..., 1:]


def _draw_resamples(patient_count: int, resample_count: int, batch_size: int, seed: int) -> Iterator[ResampleCounts]:
    """Yield the original sample, then `resample_count` resamples in batches of `batch_size`."""
    yield np.ones((patient_count, 1), np.uint8)
    bit_generator = np.random.PCG64(seed)
    for start in range(0, resample_count, batch_size):
        batch = np.zeros((min(batch_size, resample_count - start), patient_count), np.uint8)
        for counts in batch:
            _count_draws(bit_generator.random_raw((patient_count + 1) // 2).view(np.uint32), counts)
        yield np.ascontiguousarray(batch.T)


@compile_kernel
def _count_draws(random_integers: NDArray[np.uint32], counts: ResampleCounts) -> None:
    patient_count = np.uint64(counts.size)
    for draw_index in range(counts.size):
        counts[(np.uint64(random_integers[draw_index]) * patient_count) >> np.uint64(32)] += 1


def _compute_quantiles(
    values: FloatArray, probabilities: tuple[float, float] = _INTERVAL_QUANTILES
) -> tuple[FloatArray, FloatArray]:
    """Return the order statistics of `values` at `probabilities` along the last axis, ignoring NaN.

    Unlike `np.nanquantile`, this is fast and accepts infinite values.
    """
    if not values.shape[-1]:
        values = np.full((*values.shape[:-1], 1), np.nan)
    last_index = np.maximum(np.count_nonzero(~np.isnan(values), axis=-1) - 1, 0)
    indices = np.rint(np.multiply.outer(last_index, probabilities)).astype(np.intp)
    low, high = np.moveaxis(np.take_along_axis(np.sort(values, axis=-1), indices, axis=-1), -1, 0)
    return low, high
