"""Timing, cached generated inputs, and the table of results."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from time import perf_counter
from unittest.mock import patch

INPUT_DIRECTORY = Path("out/benchmarks").absolute()
_SINGLE_RUN_SECONDS = 20


@dataclass(frozen=True)
class Timing:
    runs: tuple[float, ...]

    @property
    def seconds(self) -> float:
        return median(self.runs)

    def __str__(self) -> str:
        spread = f" ({_format_seconds(min(self.runs))}–{_format_seconds(max(self.runs))})" if len(self.runs) > 1 else ""
        return _format_seconds(self.seconds) + spread


def _format_seconds(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < 100 else f"{seconds:.0f}"


def time_runs(function: Callable[[], object], runs: int, set_up: Callable[[], object] = lambda: None) -> Timing:
    """Time `runs` calls of `function`, each after an untimed `set_up`. A call of over 20 s is not repeated."""
    seconds = []
    for _ in range(runs):
        set_up()
        start = perf_counter()
        function()
        seconds.append(perf_counter() - start)
        if min(seconds) > _SINGLE_RUN_SECONDS:
            break
    return Timing(tuple(seconds))


def format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.1f}×"


def get_cached_inputs(name: str, write: Callable[[Path], object]) -> Path:
    """Return the input directory `name`, calling `write` to fill it unless an earlier run did."""
    directory = INPUT_DIRECTORY / name
    if not directory.exists():
        temporary_directory = reset_directory(directory.with_name(f"{name}.unfinished"))
        write(temporary_directory)
        temporary_directory.rename(directory)
    return directory


def reset_directory(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


@contextmanager
def use_scratch_store(directory: Path) -> Iterator[None]:
    """Send MLflow's runs and files to `directory` instead of the user's store."""
    with chdir(directory), patch.dict(os.environ, MLFLOW_TRACKING_URI=f"sqlite:///{directory}/mlflow.db"):
        yield


@dataclass(frozen=True)
class BenchmarkTable:
    description: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join([self.description, "", *(f"| {' | '.join(map(str, cells))} |" for cells in lines)])


def describe_machine() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    libraries = ", ".join(f"{name} {version(name)}" for name in ("pyspark", "polars", "duckdb", "scikit-learn"))
    hardware = f"{_get_processor_name()}, {os.cpu_count()} cores, {memory:.0f} GB"
    return f"{hardware}, {platform.system()}; Python {platform.python_version()}, {libraries}."


def _get_processor_name() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
