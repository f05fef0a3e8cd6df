"""The run time of each severity score by row count."""

from functools import partial

import numpy as np

from benchmarks.harness import BenchmarkTable, format_ratio, time_runs
from icuflow.concepts.dictionary import load_dictionary
from icuflow.settings import list_builtin_configs
from icuflow.severity.catalog import load_score
from icuflow.severity.rules import ScoreInputs, WindowInput
from icuflow.severity.score import Score

STAYS = 20_000

_ROWS_PER_STAY = 100
_TEXT = {
    "sex": ["F", "M"],
    "admission_type": ["medical", "scheduled_surgical", "unscheduled_surgical"],
    "admitted_from": ["theatre", "emergency", "icu", "ward"],
}


def run(stays: int, runs: int) -> BenchmarkTable:
    sizes = (stays * _ROWS_PER_STAY // 10, stays * _ROWS_PER_STAY)
    rows = []
    for score in map(load_score, list_builtin_configs("scores")):
        small_timing, large_timing = (
            time_runs(partial(score.compute_points, _generate_inputs(score, size)), runs) for size in sizes
        )
        rows.append([score.name, small_timing, large_timing, format_ratio(large_timing.seconds / small_timing.seconds)])
    description = "Points from window statistics that are already computed, a fifth of them missing."
    return BenchmarkTable(description, ["Score", *(f"Seconds, {size:,} rows" for size in sizes), "Growth"], rows)


def _generate_inputs(score: Score, rows: int) -> ScoreInputs:
    rng, dictionary = np.random.default_rng(0), load_dictionary()
    inputs: dict[WindowInput | str, np.ndarray] = {"age": rng.uniform(18, 90, rows)}
    for name in _TEXT.keys() & score.attributes:
        inputs[name] = rng.choice(np.array(_TEXT[name], object), rows)
    for window_input in score.window_inputs:
        values = (dictionary[window_input.concept].normal or 1) * rng.lognormal(0, 0.3, rows)
        inputs[window_input] = np.where(rng.random(rows) < 0.2, np.nan, values).astype(np.float32)
    return inputs
