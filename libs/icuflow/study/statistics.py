"""The declarations of the window statistics. `icuflow.features.statistics` computes them."""

import re
from dataclasses import dataclass
from typing import Literal

from icuflow.errors import format_unknown_name


@dataclass(frozen=True)
class Statistic:
    """The kernel code and the properties of a window statistic."""

    code: float
    """A percentile's quantile from 0 to 1, or a negative integer. Cached kernels embed these, so never renumber one."""
    normal: Literal["concept", "zero", "unknown"] = "concept"
    """Its value in a healthy, stable patient; `concept` is the concept's normal value."""
    is_cumulative: bool = False
    """Whether it can grow with the time since admission."""


STATISTICS = {
    "mean": Statistic(-1),
    "min": Statistic(-2),
    "max": Statistic(-3),
    "first": Statistic(-4),
    "last": Statistic(-5),
    "count": Statistic(-6, "zero", is_cumulative=True),
    "sum": Statistic(-7, "unknown", is_cumulative=True),
    "sd": Statistic(-8, "zero"),
    "slope": Statistic(-9, "zero"),
    "recency": Statistic(-10, "unknown", is_cumulative=True),
    "time_weighted_mean": Statistic(-11),
    "time_integral": Statistic(-12, "unknown", is_cumulative=True),
}


def get_statistic(name: str) -> Statistic:
    """Return the statistic `name`: a key of STATISTICS or a percentile such as `p90`. Raise ValueError otherwise."""
    if name in STATISTICS:
        return STATISTICS[name]
    if re.fullmatch(r"p(\d\d?|100)", name):
        return Statistic(int(name[1:]) / 100)
    message = format_unknown_name("statistic", name, [*STATISTICS, "p10", "p50", "p90"])
    raise ValueError(message.replace("p90,", "any pNN,"))
