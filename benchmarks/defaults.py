"""Studies with default features, settings and calibration, beside the same studies with the defaults of 0.1.0."""

import os
import resource
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, format_ratio, get_cached_inputs, reset_directory
from benchmarks.mimic_records import generate_mimic_records
from benchmarks.processes import run_icuflow, save_study
from icuflow.evaluation.results import RESULTS_DIRECTORY, Results

STAYS = 3000
"""The number of generated stays. The other data sets have a fixed size."""

OLD_DEFAULTS = {
    "features": [
        {"attributes": ["age", "sex"]},
        {"concepts": "all", "window": "24h", "statistics": ["min", "max", "mean", "last"]},
    ],
    "models": [{"family": "xgboost", "settings": {"max_depth": 5, "learning_rate": 0.08}}],
    "calibration": "isotonic",
}
_METRICS = {
    "AUROC": "auroc",
    "AUPRC": "auprc",
    "Slope before calibration": "calibration_slope_uncalibrated",
    "Slope": "calibration_slope",
}


@dataclass(frozen=True)
class Case:
    """A data set and a study that sets only its samples, outcome and folds."""

    name: str
    """The directory in ICUFLOW_TEST_DATA, or `generated`."""
    source: str
    samples: dict[str, str]
    lookahead: str
    event: str = "hospital_death"
    mapping: str | None = None
    validation: dict[str, int] = field(default_factory=dict)

    def build_study(self) -> dict[str, Any]:
        outcome = {"event": self.event, "lookaheads": [self.lookahead]}
        return {"name": "defaults", "samples": self.samples, "outcome": outcome, "validation": self.validation}


CASES = (
    Case("physionet-2012", "physionet-2012", {"at": "48h"}, "stay"),
    Case("physionet-2019", "physionet-2019", {"every": "1h"}, "6h", event="physionet_2019_sepsis"),
    Case("eicu-demo-hourly", "table", {"at": "24h"}, "stay", mapping="eicu-demo-hourly", validation={"folds": 5}),
    Case("eicu-demo-hourly", "table", {"every": "24h"}, "48h", mapping="eicu-demo-hourly", validation={"folds": 5}),
    Case("generated", "mimic-iv", {"every": "24h"}, "48h"),
)


def run(stays: int, runs: int) -> BenchmarkTable:
    """Train each of `CASES` once with each set of defaults."""
    if not os.environ.get("ICUFLOW_TEST_DATA"):
        return BenchmarkTable("Skipped: ICUFLOW_TEST_DATA must name the directory of the open data sets.", [], [])
    header = ["Records", "Samples", "Defaults", *_METRICS, "CPU seconds", "Seconds", "÷ 0.1.0"]
    rows = [row for case in CASES for row in compare_defaults(case, stays)]
    description = f"Held-out sites, pooled. {stays:,} stays are generated. CPU seconds omit Spark's processes."
    return BenchmarkTable(description, header, rows)


def compare_defaults(case: Case, stays: int) -> Iterator[list[str]]:
    """Yield a table row for `case` with the old defaults, and one with the current ones."""
    lake, old_seconds = _ingest_lake(case, stays), None
    samples = " ".join(*case.samples.items())
    for version, keys in (("0.1.0", OLD_DEFAULTS), ("Current", {})):
        results, cpu_seconds, seconds = train_on_copy(lake, case.build_study() | keys)
        figures, old_seconds = results.figures("xgboost", case.lookahead), old_seconds or seconds
        cells = (f"{figures[metric]:.3f}" for metric in _METRICS.values())
        times = f"{cpu_seconds:.0f}", f"{seconds:.0f}", format_ratio(seconds / old_seconds)
        yield [case.name, samples, version, *cells, *times]


def train_on_copy(lake: Path, study: dict[str, Any]) -> tuple[Results, float, float]:
    """Run `icuflow train` on a copy of `lake`, and return its results, CPU seconds and elapsed seconds."""
    directory = reset_directory(INPUT_DIRECTORY / "defaults-scratch")
    lake_copy, start_seconds = shutil.copytree(lake, directory / "lake"), _get_child_cpu_seconds()
    process = run_icuflow(directory, "train", save_study(directory, study), "--lake", lake_copy)
    (results_directory,) = directory.glob(f"reports/*/{RESULTS_DIRECTORY}")
    return Results.load(results_directory), _get_child_cpu_seconds() - start_seconds, process.seconds


def _ingest_lake(case: Case, stays: int) -> Path:
    if case.name == "generated":
        records, name = generate_mimic_records(stays) / "all", f"generated-{stays}"
    else:
        records, name = Path(os.environ["ICUFLOW_TEST_DATA"], case.name), case.name

    def ingest_records(directory: Path) -> None:
        icuflow.ingest(case.source, records, directory / "lake", mapping=case.mapping)

    return get_cached_inputs(f"defaults-{name}", ingest_records) / "lake"


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
