"""The cost of a concept that an expression derives, beside that of a stored one."""

from functools import partial

import icuflow
from benchmarks.harness import BenchmarkTable, format_ratio, time_runs
from benchmarks.overlap import open_lakes
from benchmarks.windows.records import generate_records
from icuflow.features.materialization import materialize_features

STAYS = 4500

_VITAL_SIGNS = ("heart_rate", "resp_rate", "spo2", "sbp", "dbp", "map")
_EXPRESSIONS = {
    "Stored": {},
    "One input, as `map < 65`": {f"low_{name}": f"{name} < 65" for name in _VITAL_SIGNS},
    "Two inputs, as `map / temperature`": {f"{name}_ratio": f"{name} / temperature" for name in _VITAL_SIGNS},
    "Two frequent inputs, as `heart_rate / sbp`": {
        f"{name}_ratio": f"{name} / {_VITAL_SIGNS[index - 3]}" for index, name in enumerate(_VITAL_SIGNS)
    },
}


def run(stays: int, runs: int) -> BenchmarkTable:
    _, lake = open_lakes(generate_records(stays))
    timings = {}
    for label, concepts in _EXPRESSIONS.items():
        group = {"concepts": tuple(concepts) or _VITAL_SIGNS, "window": "24h", "statistics": ["min", "max", "mean"]}
        study = {"name": "expressions", "samples": {"every": "1h"}, "outcome": {"lookaheads": ["24h"]}}
        study |= {"concepts": concepts, "features": [group]}
        build = partial(materialize_features, icuflow.load_study(study), lake, rebuild=True)
        build()
        timings[label] = time_runs(build, runs)
    rows = [[label, item, format_ratio(item.seconds / timings["Stored"].seconds)] for label, item in timings.items()]
    description = f"{stays:,} stays with late results: the hourly min, max and mean of six concepts over 24 h."
    return BenchmarkTable(description, ["Concepts", "Seconds", "÷ stored"], rows)
