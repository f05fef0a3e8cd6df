"""The typed specification of a feature column. Consumers read its fields and never parse a column name."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, Self

from icuflow.durations import format_duration_for_name
from icuflow.study.features import FeatureGroup
from icuflow.study.statistics import get_statistic


@dataclass(frozen=True)
class FeatureSpec:
    """What one feature column contains. Only the kind `window` has a statistic, a window, a lag or a difference."""

    name: str
    kind: Literal["window", "attribute", "level", "score", "function"]
    """`level` is the 0/1 column for one value of a text attribute."""
    concept: str
    """The name of the concept, attribute, score or function that the column is computed from."""
    statistic: str | None = None
    window: str | None = None
    lag: int = 0
    """The number of window widths between the window's end and the sample time."""
    difference: int = 0
    """If positive, the column is lag `difference - 1` minus lag `difference`."""
    normal: float | None = None
    """The column's value in a healthy, stable patient, if known: see `with_concept_normal`."""

    @property
    def is_shifted(self) -> bool:
        """Whether the column is a lag or a difference."""
        return bool(self.lag or self.difference)

    @property
    def is_cumulative(self) -> bool:
        """Whether the column's statistic can grow with the time since admission."""
        return self.statistic is not None and get_statistic(self.statistic).is_cumulative

    def with_concept_normal(self, concept_normal: float | None) -> Self:
        """Return a copy whose `normal` is derived from `concept_normal`, the normal value of the concept."""
        if self.statistic is None:
            return self
        rule = "zero" if self.difference else get_statistic(self.statistic).normal
        return replace(self, normal={"concept": concept_normal, "zero": 0.0, "unknown": None}[rule])


def iter_window_specs(group: FeatureGroup) -> Iterator[FeatureSpec]:
    """Yield the specification of each column of `group`, in the order in which the kernel writes them."""
    lags = range(1, group.lags + 1)
    shifts = [("", 0, 0), *((f"_lag{lag}", lag, 0) for lag in lags)]
    shifts += [(f"_diff{lag}", 0, lag) for lag in lags if group.differences]
    for concept, statistic, (suffix, lag, difference) in product(group.concepts, group.statistics, shifts):
        name = f"{concept}_{statistic}_{format_duration_for_name(group.window)}{suffix}"
        yield FeatureSpec(name, "window", concept, statistic, group.window, lag, difference)
