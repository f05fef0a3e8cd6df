"""Time each implementation as a whole process, from clean stored records to held-out risks, on the same folds."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from time import time

import polars as pl
from mlflow import MlflowClient
from sklearn.metrics import log_loss, roc_auc_score

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, format_ratio, get_cached_inputs, reset_directory
from benchmarks.processes import HEADER, run_icuflow, run_module, save_study
from benchmarks.sepsis.script import OUTPUT_FILE
from benchmarks.sepsis.study import ATTRIBUTES, CONCEPTS, FEATURE_COUNT, FOLD_COUNT, TREES, build_study
from icuflow.training.predictions import get_predictions_table_name

STAYS = 0
"""The data set has a fixed size."""


def run(stays: int, runs: int) -> BenchmarkTable:
    if not os.environ.get("ICUFLOW_TEST_DATA"):
        return BenchmarkTable("Skipped: ICUFLOW_TEST_DATA must name a directory with physionet-2019/.", [], [])
    inputs, directory = get_cached_inputs("sepsis", write_inputs), reset_directory(INPUT_DIRECTORY / "sepsis-scratch")
    lake, study = shutil.copytree(inputs / "lake", directory / "lake"), build_study()
    table = get_predictions_table_name(study["name"])
    MlflowClient(f"sqlite:///{directory}/mlflow.db").search_experiments()  # A store is created only once.
    start_time = time()
    train_result = run_icuflow(directory, "train", save_study(directory, study), "--lake", lake)
    commit_time = max(path.stat().st_mtime for path in (lake / table / "_delta_log").glob("*.json"))
    result = replace(train_result, seconds=commit_time - start_time, peaks={})
    risks = pl.DataFrame(icuflow.open_lake(lake).read(table, ["label", "risk"]))
    outcomes = {
        "icuflow, to stored risks": (result, risks),
        "icuflow, all of `train`": (train_result, risks),
    }
    for name, rows_used in {"A script that samples": "sampled", "A script that fits all rows": "all"}.items():
        script_result = run_module(directory, "benchmarks.sepsis.script", inputs / "hours.parquet", rows_used)
        outcomes[name] = script_result, pl.read_parquet(directory / OUTPUT_FILE)
    rows = [
        [
            name,
            *process.cells,
            format_ratio(process.seconds / result.seconds),
            f"{roc_auc_score(predictions['label'], predictions['risk']):.4f}",
            f"{log_loss(predictions['label'], predictions['risk']):.5f}",
        ]
        for name, (process, predictions) in outcomes.items()
    ]
    description = f"{risks.height:,} hourly samples of {FEATURE_COUNT} features, {FOLD_COUNT} folds of {TREES} trees."
    return BenchmarkTable(description, ["Way", *HEADER, "÷ the first", "AUROC", "Log loss"], rows)


def write_inputs(directory: Path) -> None:
    """Ingest the records, and write the scripts' input: the clean values and the fold of each hour."""
    records = Path(os.environ["ICUFLOW_TEST_DATA"], "physionet-2019")
    icuflow.ingest("physionet-2019", records, directory / "lake")
    lake = shutil.copytree(directory / "lake", directory / "export-lake")
    study = build_study({"concepts": CONCEPTS, "window": "1h", "statistics": ["last"], "carry_forward": False})
    export_directory = icuflow.export_dataset(study, lake, directory / "export")
    rows = pl.read_parquet(f"{export_directory}/*.parquet").sort("stay_id", "hour")
    rows.select(
        "hour",
        *ATTRIBUTES,
        *(pl.col(f"{name}_last_1h").alias(name) for name in CONCEPTS),
        stay=pl.col("stay_id").rank("dense"),
        fold=pl.col("fold").rank("dense"),
        label="label_6h",
    ).write_parquet(directory / "hours.parquet")
    shutil.rmtree(lake)
    shutil.rmtree(export_directory)
