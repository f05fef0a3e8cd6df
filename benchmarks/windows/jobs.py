"""The two feature jobs, described once for icuflow and for every baseline."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from benchmarks.windows.records import CONCEPTS

COMPRESSION = "snappy"
"""The codec of the baselines' output, which is that of a lake's files."""


@dataclass(frozen=True)
class Job:
    """A sample at the end of each window, with a difference for each lag and the last value carried forward."""

    name: str
    hours: int
    statistics: tuple[str, ...]
    lags: int
    concepts: tuple[str, ...] = tuple(CONCEPTS)
    """Only the Polars grid baseline supports other concepts."""

    @property
    def minutes(self) -> int:
        return 60 * self.hours

    @property
    def shares(self) -> list[float]:
        """The requested percentiles, as fractions."""
        return [int(name[1:]) / 100 for name in self.statistics if name != "mean"]

    @property
    def columns(self) -> list[str]:
        shifts = range(1, self.lags + 1)
        suffixes = ["", *(f"_lag{lag}" for lag in shifts), *(f"_diff{lag}" for lag in shifts)]
        return [
            self.get_column(name, item) + end
            for name, item in product(self.concepts, self.statistics)
            for end in suffixes
        ]

    def get_column(self, concept: str, statistic: str) -> str:
        return f"{concept}_{statistic}_{self.hours}h"

    def build_output_sql(self, rows: str, now: str, lagged: str) -> str:
        """The output of a SQL baseline. `now` and `lagged` are templates of {concept}, {statistic} and {lag}."""
        values, differences = [], []
        for concept, statistic in product(CONCEPTS, self.statistics):
            column = self.get_column(concept, statistic)
            names = [column, *(f"{column}_lag{lag}" for lag in range(1, self.lags + 1))]
            for lag, name in enumerate(names):
                values.append(
                    f"{(lagged if lag else now).format(concept=concept, statistic=statistic, lag=lag)} AS {name}"
                )
            differences += [f"{names[lag - 1]} - {names[lag]} AS {column}_diff{lag}" for lag in range(1, len(names))]
        with_lags = f"SELECT stay_id, hour, {', '.join(values)} FROM ({rows})"
        return f"SELECT *, {', '.join(differences)} FROM ({with_lags}) WHERE hour > 0"

    def build_study(self) -> dict[str, Any]:
        window = {"window": f"{self.hours}h", "statistics": self.statistics, "lags": self.lags}
        return {
            "name": self.name,
            "samples": {"every": f"{self.hours}h"},
            "features": [{"concepts": self.concepts, **window, "differences": self.lags > 0}],
            "outcome": {"event": "hospital_death", "lookaheads": ["24h"]},
        }


HOURLY = Job("hourly", 1, ("mean",), lags=2)
DAILY = Job("daily", 24, ("p10", "p50", "p90"), lags=1)
