"""Combines feature groups into kernel calls, so that groups with the same concept and window share one pass."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.features.definition import FeatureDefinition
from icuflow.study.features import FeatureGroup


@dataclass(frozen=True, eq=False)
class WindowTask:
    """One kernel call: each of `statistics` for each of `concepts`."""

    concepts: tuple[str, ...]
    statistics: tuple[str, ...]
    window: str
    lag_count: int
    max_carry_age: int
    """See `SampledSeries.max_carry_age`."""
    carry_in: bool
    targets: np.ndarray
    """The output row of concepts × statistics × (the window, its lags, its differences); -1 omits a difference."""

    is_disjoint: bool = False
    """Whether the scheduled samples leave gaps between windows that are not aligned with the admission."""

    def select_concepts(self, indices: list[int]) -> Self:
        """Return the task for the concepts at `indices` alone."""
        return replace(self, concepts=tuple(self.concepts[index] for index in indices), targets=self.targets[indices])


def plan_window_tasks(groups: Iterable[FeatureGroup], definition: FeatureDefinition) -> list[WindowTask]:
    """Return the tasks that write the columns of `groups` to consecutive rows. `definition` gives kinds and samples."""
    rows_by_series: dict[tuple[str, tuple[str, int, int, bool]], list[tuple[str, list[int]]]] = defaultdict(list)
    offset = 0
    for group in groups:
        carry = group.carry_forward
        max_age = parse_duration(carry) if isinstance(carry, str) else MAX_TIMESTAMP if carry else -1
        row_count = 1 + group.lags * (2 if group.differences else 1)
        for concept, statistic in product(group.concepts, group.statistics):
            settings = (
                group.window,
                group.lags,
                -1 if definition.get_kind(concept) == "amount" else max_age,
                group.carry_in,
            )
            rows = [*range(offset, offset + row_count), *[-1] * (1 + 2 * group.lags - row_count)]
            rows_by_series[concept, settings].append((statistic, rows))
            offset += row_count
    targets_by_call: dict[tuple, dict[str, tuple[list[int], ...]]] = defaultdict(dict)
    for (concept, settings), columns in rows_by_series.items():
        statistics, targets = zip(*columns, strict=True)
        targets_by_call[statistics, settings][concept] = targets
    return [
        WindowTask(
            tuple(targets),
            statistics,
            window,
            lag_count,
            max_age,
            carry_in,
            np.array([*targets.values()]),
            _is_disjoint(window, definition.samples.every),
        )
        for (statistics, (window, lag_count, max_age, carry_in)), targets in targets_by_call.items()
    ]


def _is_disjoint(window: str, every: str | None) -> bool:
    if window == "stay" or not every:
        return False
    return parse_duration(every) > parse_duration(window) and parse_duration(every) % parse_duration(window) > 0
