"""Runs each command in a subprocess, and times it from start to exit."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import yaml

from benchmarks.harness import Timing
from benchmarks.memory import track_peak_memory
from icuflow.progress import print_message

HEADER = ("Seconds", "Driver, GB", "All processes, GB")


@dataclass(frozen=True)
class ProcessResult:
    seconds: float
    peaks: dict[str, float]

    @property
    def cells(self) -> list[object]:
        """The cells under `HEADER`. Memory is blank for a process that ended before it was first sampled."""
        sizes = (f"{self.peaks[kind]:.2f}" if "main" in self.peaks else "" for kind in ("main", "all"))
        return [Timing((self.seconds,)), *sizes]


def run_module(directory: Path, module: str, *arguments: object, **variables: str) -> ProcessResult:
    """Run `python -m module` in `directory`, which gets the MLflow store, the reports and commands.log."""
    root, store = Path(__file__).parents[1], f"sqlite:///{directory}/mlflow.db"
    environment = {**os.environ, "MLFLOW_TRACKING_URI": store, "PYTHONPATH": str(root), **variables}
    command, start = [sys.executable, "-m", module, *map(str, arguments)], perf_counter()
    with (
        (directory / "commands.log").open("a") as log,
        subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log) as process,
        track_peak_memory(process.pid) as peaks,
    ):
        if process.wait():
            raise RuntimeError(f"{' '.join(command)} failed; see {log.name}.")
        seconds = perf_counter() - start
    print_message(f"{' '.join(command[2:5])}: {seconds:.1f} s")
    return ProcessResult(seconds, peaks)


def run_icuflow(directory: Path, *arguments: object, **variables: str) -> ProcessResult:
    return run_module(directory, "icuflow", *arguments, **variables)


def save_study(directory: Path, study: dict[str, Any]) -> Path:
    path = directory / f"{study['name']}.yaml"
    path.write_text(yaml.safe_dump(study))
    return path
