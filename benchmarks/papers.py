"""The five papers' studies in whole processes, beside an earlier revision."""

from collections.abc import Mapping

from benchmarks.baseline import BASELINE_REVISION, get_baseline_variables
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, format_ratio, reset_directory
from benchmarks.mimic_records import generate_mimic_records
from benchmarks.processes import run_icuflow

STAYS = 3000

_STAY_KINDS = {
    "ryan-2020": "icu",
    "smit-2022": "icu",
    "lichtner-2021": "icu",
    "xu-2022": "hospital",
    "plecko-2022": "icu",
}


def run(stays: int, runs: int) -> BenchmarkTable:
    revisions = {"icuflow": {}} | ({BASELINE_REVISION: get_baseline_variables()} if BASELINE_REVISION else {})
    seconds = [_time_studies(stays, variables) for variables in revisions.values()]
    rows = [
        [name, *(Timing((value,)) for value in values), format_ratio(values[-1] / values[0])]
        for name, *values in zip([*_STAY_KINDS, "All"], *([*values, sum(values)] for values in seconds), strict=True)
    ]
    header = ["`train`", *(f"{name}, s" for name in revisions), "The last ÷ icuflow"]
    return BenchmarkTable(f"{stays:,} generated stays. Each revision reads a lake that it ingested.", header, rows)


def _time_studies(stays: int, variables: Mapping[str, str]) -> list[float]:
    """Return the seconds of each study under the environment `variables`."""
    records, directory = generate_mimic_records(stays) / "all", reset_directory(INPUT_DIRECTORY / "papers-scratch")
    for kind in set(_STAY_KINDS.values()):
        run_icuflow(directory, "ingest", "mimic-iv", records, "--stays", kind, "--lake", kind, **variables)
    return [
        run_icuflow(directory, "train", name, "--lake", kind, **variables).seconds for name, kind in _STAY_KINDS.items()
    ]
