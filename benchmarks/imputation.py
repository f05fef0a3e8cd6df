"""The run time of KNN imputation by row count."""

from functools import partial

import numpy as np

from benchmarks.harness import BenchmarkTable, format_ratio, time_runs
from icuflow.features.specs import FeatureSpec
from icuflow.models.data import FitData
from icuflow.models.imputation import fit_donors

STAYS = 60_000
"""A tenth of this size already reaches the maximum donor count, so both sizes have the same cost per row."""

_ROWS_PER_STAY = 10
_COLUMNS = 36
_MISSING = 0.2


def run(stays: int, runs: int) -> BenchmarkTable:
    small_data, large_data = _generate_data(stays // 10), _generate_data(stays)
    _impute_matrix(small_data)  # the warm-up
    small_timing, large_timing = (time_runs(partial(_impute_matrix, data), runs) for data in (small_data, large_data))
    description = f"Finding the donors and filling the gaps, in {_COLUMNS} columns with {_MISSING:.0%} missing."
    rows = [
        [f"{len(small_data.labels):,}", small_timing, ""],
        [f"{len(large_data.labels):,}", large_timing, format_ratio(large_timing.seconds / small_timing.seconds)],
    ]
    return BenchmarkTable(description, ["Rows", "Seconds", "Growth"], rows)


def _generate_data(stays: int) -> FitData:
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(stays), _ROWS_PER_STAY)
    matrix = rng.normal(size=(stays, 1))[patients] + rng.normal(size=(len(patients), _COLUMNS))
    matrix[rng.random(matrix.shape) < _MISSING] = np.nan
    columns = tuple(FeatureSpec(f"x{index}", "attribute", f"x{index}") for index in range(_COLUMNS))
    return FitData(matrix.astype(np.float32), np.zeros(len(patients), np.int8), patients, columns)


def _impute_matrix(data: FitData) -> np.ndarray:
    return fit_donors(data, neighbor_count=5, seed=0).impute_missing(data.matrix)
