"""python -m benchmarks [NAME...] [--stays N] [--runs N]"""

from enum import StrEnum
from importlib import import_module
from typing import Annotated

import typer

from benchmarks.harness import describe_machine


class Name(StrEnum):
    """A benchmark module, which defines its default size `STAYS` and `run(stays, runs) -> BenchmarkTable`."""

    windows = "windows"
    stores = "stores"
    overlap = "overlap"
    expressions = "expressions"
    ingest = "ingest"
    frames = "frames"
    omop = "omop"
    fhir = "fhir"
    pipeline = "pipeline"
    training = "training"
    commands = "commands"
    calls = "calls"
    hourly = "hourly"
    sepsis = "sepsis"
    papers = "papers"
    defaults = "defaults"
    shapes = "shapes"
    executors = "executors"
    cluster = "cluster"
    bootstrap = "bootstrap"
    evaluation = "evaluation"
    imputation = "imputation"
    labels = "labels"
    scores = "scores"
    serving = "serving"
    increments = "increments"


_MODULES = {name: f"{name}.compare" for name in (Name.windows, Name.pipeline, Name.training, Name.calls, Name.sepsis)}
_MODULES[Name.stores] = "windows.stores"


def main(
    names: Annotated[list[Name] | None, typer.Argument(help="By default, all of them.")] = None,
    stays: Annotated[int | None, typer.Option(min=100, help="By default, each benchmark's full size.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Timed runs of each implementation.")] = 3,
) -> None:
    """Time icuflow on generated records, and print Markdown. Inputs are kept under out/benchmarks."""
    print(f"{describe_machine()} Seconds are the median of {runs}, with the range. A lone figure is one run.")
    for name in names or Name:
        benchmark = import_module(f"benchmarks.{_MODULES.get(name, name)}")
        print(f"\n## {name}\n\n{benchmark.run(stays or benchmark.STAYS, runs)}", flush=True)


if __name__ == "__main__":
    application = typer.Typer(pretty_exceptions_enable=False, add_completion=False)
    application.command()(main)
    application()
