"""Ingest and training on a catalog lake, with two executor processes and Spark's default message limit."""

from benchmarks.executors import build_cluster_environment, summarize_event_log
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, reset_directory
from benchmarks.mimic_records import FULL_SIZE, generate_mimic_records
from benchmarks.processes import run_icuflow, save_study
from benchmarks.studies import DAILY, HOURLY, build_study

STAYS = FULL_SIZE

_SERVERLESS_SETTINGS = {"way": "tasks", "task_memory_gb": 1}
_HEADER = ("Command", "Seconds", "Longest task, s", "Driver's Python, GB", "Largest worker, GB")


def run(stays: int, runs: int) -> BenchmarkTable:
    records, directory = generate_mimic_records(stays) / "all", reset_directory(INPUT_DIRECTORY / f"cluster-{stays}")
    commands = {
        "`ingest`": ("ingest", "mimic-iv", records),
        "`train`, daily": ("train", save_study(directory, build_study(DAILY, training=_SERVERLESS_SETTINGS))),
        "`train`, hourly": ("train", save_study(directory, build_study(HOURLY, training=_SERVERLESS_SETTINGS))),
    }
    rows = []
    for name, arguments in commands.items():
        log = reset_directory(directory / "events")
        result = run_icuflow(directory, *arguments, "--lake", "catalog:icu", **build_cluster_environment(2, log))
        _, longest_task, _ = summarize_event_log(log)
        peaks = (f"{result.peaks[kind]:.2f}" for kind in ("main", "largest worker"))
        rows.append([name, Timing((result.seconds,)), longest_task, *peaks])
    return BenchmarkTable(f"{stays:,} generated stays, with the settings for serverless compute.", _HEADER, rows)
