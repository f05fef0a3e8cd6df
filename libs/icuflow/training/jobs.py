"""The inputs of fit tasks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from icuflow.features.specs import FeatureSpec
from icuflow.study.models import FitConfig
from icuflow.study.outcome import get_label_column
from icuflow.study.soft_labels import SAMPLE_TIME_COLUMNS
from icuflow.training.sampling import SamplePlan

INTERNAL, EXTERNAL, ROLLING = "internal", "external", "rolling"
"""The sample set names. Models are trained on the internal set, and tested on the held-out stays of each set."""


@dataclass(frozen=True, eq=False)
class Fold:
    """A train/test split. `train` and `test` are boolean masks over the `StayIndex`."""

    held_out: str | None
    """A site, or a name such as `fold 3`. None for the final model, which is tested on the external stays."""
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class FitJob:
    """The specification of one fit."""

    fold: Fold
    lookahead: str
    config: FitConfig
    plan: SamplePlan
    row_count: int
    """The most rows that the fit trains on."""
    data_parallel: bool = False


@dataclass(frozen=True)
class Workload:
    """The inputs that all fits of a study share."""

    patients: np.ndarray
    """The key of each stay's patient."""
    attributes: Mapping[str, np.ndarray]
    """By attribute name, each stay's value of the attributes that soft labels depend on."""
    columns: tuple[FeatureSpec, ...]
    lookaheads: tuple[str, ...]
    interval_hours: float
    """The usual time between two samples of a stay."""
    seed: int

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def label_columns(self) -> list[str]:
        return [get_label_column(lookahead) for lookahead in self.lookaheads]

    @property
    def scanned_columns(self) -> list[str]:
        return [*self.label_columns, *SAMPLE_TIME_COLUMNS, *self.column_names]
