"""The inputs of evaluation: arrays with one entry for each sample. Patients and stays are integer codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from icuflow.features.specs import FeatureSpec

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def find_run_starts(values: IntArray) -> IntArray:
    """Return the index of the first entry of each run of equal `values`."""
    return np.flatnonzero(np.concatenate([np.ones(min(values.size, 1), bool), values[1:] != values[:-1]]))


@dataclass(frozen=True)
class ModelRisks:
    """One model's held-out predictions."""

    risk: FloatArray
    raw: FloatArray | None
    """The probability before calibration, or None if the model is not calibrated."""
    threshold: ArrayLike | None
    """Each row's threshold on `risk`, chosen on training patients. If None, it is chosen on the other folds'."""
    points: FloatArray | None = None
    """The integer points from which the risk is derived, if the model is a point score."""


@dataclass(frozen=True)
class Comparator:
    """A baseline score. A higher score means a higher risk, and NaN means that it could not be computed."""

    score: FloatArray
    risk: FloatArray | None = None
    """The published probability, if the score has one."""
    missing: FloatArray | None = None
    """The share of the score's inputs that were missing."""
    missing_inputs: tuple[str, ...] = ()
    """Inputs that the source does not have at all, which make the score partial."""
    threshold: FloatArray | None = None
    """Each row's threshold, chosen on training patients. If None, it is chosen on the other folds' patients."""


@dataclass(frozen=True)
class HeldOutSamples:
    """The held-out samples of one lookahead whose label is known, sorted by stay and hour."""

    lookahead: str
    label: IntArray
    patient: IntArray
    stay: IntArray
    hour: FloatArray
    hours_to_event: FloatArray
    """NaN in stays without the event."""
    site: pl.Series
    fold: pl.Series
    models: Mapping[str, ModelRisks]
    comparators: Mapping[str, Comparator] = field(default_factory=dict)
    attributes: Mapping[str, pl.Series] = field(default_factory=dict)
    """The attributes that the study's subgroups name: text, flags, numbers or times."""
    weight: FloatArray | None = None
    test_set: str = "internal"


@dataclass(frozen=True)
class HeldOutStays:
    """The stays of a `HeldOutSamples`, with an entry for each stay. They suffice to form and mask its groups."""

    lookahead: str
    stay: IntArray
    """The codes of `HeldOutSamples.stay`, in ascending order."""
    patient: IntArray
    positive_count: IntArray
    """The number of the stay's samples with label 1."""
    negative_count: IntArray
    site: pl.Series
    fold: pl.Series
    attributes: Mapping[str, pl.Series] = field(default_factory=dict)
    test_set: str = "internal"

    @classmethod
    def from_samples(cls, samples: HeldOutSamples) -> Self:
        """Return the stays of `samples`."""
        starts = find_run_starts(samples.stay)
        positive_count = np.add.reduceat(samples.label, starts, dtype=np.int64)
        return cls(
            samples.lookahead,
            samples.stay[starts],
            samples.patient[starts],
            positive_count,
            np.diff(starts, append=samples.stay.size) - positive_count,
            samples.site.gather(starts),
            samples.fold.gather(starts),
            {name: values.gather(starts) for name, values in samples.attributes.items()},
            samples.test_set,
        )


@dataclass(frozen=True)
class FeatureSample:
    """The features of a bounded, random set of samples of one lookahead."""

    lookahead: str
    values: FloatArray
    """Samples × columns, before preprocessing; NaN is missing."""
    specs: tuple[FeatureSpec, ...]
    label: IntArray
    patient: IntArray
    site: pl.Series

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The name of each of `specs`."""
        return tuple(spec.name for spec in self.specs)

    def get_concept(self, column: str) -> str:
        """Return the concept that `column` is computed from."""
        return self.specs[self.columns.index(column)].concept

    def select_representative_columns(self) -> dict[str, FloatArray]:
        """Return the values of each concept's first column, by column name.

        A count is never missing, so it represents its concept only if the concept has no other column.
        """
        indices: dict[str, int] = {}
        for index, spec in sorted(enumerate(self.specs), key=lambda item: item[1].statistic == "count"):
            indices.setdefault(spec.concept, index)
        return {self.columns[index]: self.values[:, index] for index in indices.values()}
