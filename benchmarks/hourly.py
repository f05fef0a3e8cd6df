"""The hourly study in whole processes: time, peak memory and accuracy, beside an earlier revision on the same lake."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.accuracy import METRIC_NAMES, HeldOutAccuracy, format_calibration_differences, measure_accuracy
from benchmarks.baseline import BASELINE_REVISION, get_baseline_variables
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, format_ratio, get_cached_inputs, reset_directory
from benchmarks.mimic_records import FULL_SIZE, generate_mimic_records
from benchmarks.processes import ProcessResult, run_icuflow, save_study
from benchmarks.studies import HOURLY, LOOKAHEADS, build_study
from icuflow.progress import print_message

STAYS = FULL_SIZE

_WARM_UP_STAYS = 300
_MEMORY_COLUMNS = {"main": "Driver's Python, GB", "largest worker": "Largest task process, GB", "all": "In all, GB"}


def run(stays: int, runs: int) -> BenchmarkTable:
    """Train once with the default settings, and once with the baseline revision."""
    lake = prepare_lake(stays)
    variants: dict[str, dict[str, str]] = {"icuflow": {}}
    if BASELINE_REVISION:
        variants[f"Commit {BASELINE_REVISION}"] = get_baseline_variables()
    _warm_up(INPUT_DIRECTORY / "hourly-scratch", {})
    rows, first_seconds, accuracies = [], None, list[list[HeldOutAccuracy]]()
    for name, variables in variants.items():
        directory = INPUT_DIRECTORY / "hourly-scratch"
        result = _train_on_copy(lake, directory, build_study(HOURLY), variables)
        accuracies.append(measure_accuracy(directory / "lake", HOURLY.name))
        accuracy = (", ".join(cells) for cells in zip(*(item.cells for item in accuracies[-1]), strict=True))
        first_seconds = first_seconds or result.seconds
        memory = (f"{result.peaks[kind]:.2f}" if kind in result.peaks else "" for kind in _MEMORY_COLUMNS)
        rows.append([name, Timing((result.seconds,)), format_ratio(result.seconds / first_seconds), *memory, *accuracy])
        print_message(" | ".join(map(str, rows[-1])))
    description = (
        f"{stays:,} generated stays: {accuracies[0][0].sample_count:,} samples of {len(HOURLY.columns)} features. "
        f"The times include them. Metrics are of held-out risks at {', '.join(map(str, LOOKAHEADS))} h."
    )
    if BASELINE_REVISION:
        description += f" Calibration error minus the baseline's, %: {format_calibration_differences(*accuracies)}."
    header = ["`train`", "Seconds", "÷ icuflow", *_MEMORY_COLUMNS.values(), *METRIC_NAMES]
    return BenchmarkTable(description, header, rows)


def prepare_lake(stays: int) -> Path:
    """Return a lake of `stays` that every revision can read, and compile the baseline's kernels."""
    if BASELINE_REVISION:
        get_cached_inputs(f"warm-up-{BASELINE_REVISION}", lambda path: _warm_up(path, get_baseline_variables()))
    return _ingest_lake(stays)


def _ingest_lake(stays: int) -> Path:
    def ingest_records(directory: Path) -> None:
        records, variables = (
            generate_mimic_records(stays) / "all",
            get_baseline_variables() if BASELINE_REVISION else {},
        )
        run_icuflow(directory, "ingest", "mimic-iv", records, "--lake", directory / "lake", **variables)

    return get_cached_inputs(f"lake-{stays}-{BASELINE_REVISION or 'current'}", ingest_records) / "lake"


def _warm_up(directory: Path, variables: Mapping[str, str]) -> None:
    study = build_study(HOURLY, outcome={"lookaheads": ["72h"]}, validation={"scheme": "holdout"})
    _train_on_copy(_ingest_lake(_WARM_UP_STAYS), directory, study, variables)


def _train_on_copy(lake: Path, directory: Path, study: dict[str, Any], variables: Mapping[str, str]) -> ProcessResult:
    lake_copy = shutil.copytree(lake, reset_directory(directory) / "lake")
    return run_icuflow(directory, "train", save_study(directory, study), "--lake", lake_copy, **variables)
