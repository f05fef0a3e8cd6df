"""One executor against two, with the task and shuffle metrics from Spark's event log."""

import json
from pathlib import Path
from time import monotonic, sleep

from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, reset_directory
from benchmarks.mimic_records import generate_mimic_records
from benchmarks.processes import run_icuflow, save_study
from benchmarks.studies import DAILY, HOURLY, build_study

STAYS = 10_000


def run(stays: int, runs: int) -> BenchmarkTable:
    records, rows = generate_mimic_records(stays) / "all", []
    for executor_count in (1, 2):
        directory = reset_directory(INPUT_DIRECTORY / "executors-scratch")
        commands = {
            "ingest": ("mimic-iv", records),
            "features": (save_study(directory, build_study(HOURLY)),),
            "train": (save_study(directory, build_study(DAILY)),),
        }
        for name, arguments in commands.items():
            log = reset_directory(directory / "events")
            process_result = run_icuflow(
                directory, name, *arguments, "--lake", "lake", **build_cluster_environment(executor_count, log)
            )
            rows.append([f"`{name}`", executor_count, Timing((process_result.seconds,)), *summarize_event_log(log)])
    description = f"{stays:,} generated stays, on a local cluster whose executors have one task slot each."
    header = ["Command", "Executors", "Seconds", "In tasks, s", "Longest task, s", "Shuffled, MB"]
    return BenchmarkTable(
        description, header, sorted(rows, key=lambda row: list(commands).index(str(row[0]).strip("`")))
    )


def build_cluster_environment(executor_count: int, log: Path) -> dict[str, str]:
    from pyspark.find_spark_home import _find_spark_home

    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": log,
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": executor_count,
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    options = " ".join(f"--conf {key}={value}" for key, value in settings.items())
    return {
        "ICUFLOW_MASTER": f"local-cluster[{executor_count},1,2048]",
        "PYSPARK_SUBMIT_ARGS": f"{options} pyspark-shell",
        "SPARK_HOME": _find_spark_home(),
        "SPARK_SCALA_VERSION": "2.13",
    }


def summarize_event_log(directory: Path) -> list[str]:
    deadline = monotonic() + 60
    while any(directory.glob("[!.]*.inprogress")) and monotonic() < deadline:  # the JVM exits after the command
        sleep(0.2)
    (log,) = (path for path in directory.iterdir() if not path.name.startswith("."))
    events = (json.loads(line) for line in log.read_text().splitlines() if "SparkListenerTaskEnd" in line)
    tasks = [event["Task Metrics"] for event in events]
    seconds = [task["Executor Run Time"] / 1000 for task in tasks]
    shuffled = sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks)
    return [f"{sum(seconds):.0f}", f"{max(seconds):.1f}", f"{shuffled / 1e6:.0f}"]
