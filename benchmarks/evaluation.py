"""The time and memory of evaluating hourly predictions in Spark's tasks, on simulated risks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.harness import BenchmarkTable
from benchmarks.memory import track_peak_memory
from icuflow.evaluation.inputs import HeldOutStays
from icuflow.evaluation.performance import plan_evaluation
from icuflow.evaluation.recalibration_curve import RecalibrationPlan, select_site_patients
from icuflow.execution.session import get_spark_session
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.severity.catalog import load_score
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Calibration, Threshold, Weights
from icuflow.training.evaluation_tasks import (
    ComparatorInput,
    EvaluationInput,
    SampleColumns,
    build_stay_table,
    evaluate_in_tasks,
)

STAYS = 90_000
SETTINGS = Evaluation()

_MEAN_STAY_HOURS = 78
_BLOCK_STAY_COUNT = 1000


def run(stays: int, runs: int) -> BenchmarkTable:
    """Evaluate a tenth of `stays`, and then all. The peaks of the second row include the first."""
    executor, rows = SparkExecutor(get_spark_session(delta=False)), []
    for stay_count in (stays // 10, stays):
        with track_peak_memory() as peaks:
            start = perf_counter()
            sample_count = _evaluate_simulation(executor, stay_count)
            seconds = perf_counter() - start
        memory = (f"{peaks[kind]:.2f}" for kind in ("main", "largest worker"))
        rows.append([f"{stay_count:,}", f"{sample_count:,}", f"{seconds:.0f}", *memory])
    description = f"One lookahead, a calibrated model and a comparator, with {SETTINGS.resamples:,} resamples."
    return BenchmarkTable(description, ["Stays", "Samples", "Seconds", "Driver, GB", "Largest worker, GB"], rows)


def _evaluate_simulation(executor: SparkExecutor, stay_count: int) -> int:
    """Evaluate simulated risks of `stay_count` stays, and return their number."""
    rng, stay = np.random.default_rng(0), np.arange(stay_count)
    lengths, has_event = rng.geometric(1 / _MEAN_STAY_HOURS, stay_count), rng.random(stay_count) < 0.12
    positive_counts, patients = np.minimum(lengths, 24) * has_event, rng.integers(0, stay_count, stay_count)
    sites = pl.Series(list("ABCDEF")).gather(rng.integers(0, 6, stay_count))
    attributes = {"sex": pl.Series(rng.random(stay_count) < 0.45), "age": pl.Series(rng.uniform(20, 90, stay_count))}
    stays = HeldOutStays("24h", stay, patients, positive_counts, lengths - positive_counts, sites, sites, attributes)
    plan, comparator = plan_evaluation(stays, SETTINGS, Threshold(), 0), ComparatorInput(load_score("mews"), (), None)
    item = EvaluationInput(
        plan, build_stay_table(patients, sites, sites), Weights(), ["model"], {"mews": comparator}, ["model"]
    )
    patients_by_site = select_site_patients(stays, [group for group in plan.groups if group.grouping == "site"], 0)
    method = Calibration().recalibration_method
    curves = RecalibrationPlan("internal", "24h", "model", patients_by_site, method, Weights(), SETTINGS.resamples, 0)
    item = replace(item, plan=replace(plan, held_out_sites=frozenset(sites)), recalibration=curves)
    blocks = np.array_split(stay.astype(np.int32), -(-stay_count // _BLOCK_STAY_COUNT))
    job = executor.map(iter, [blocks[0::2], blocks[1::2]]).flat_map(partial(_simulate_block, lengths, has_event))
    (results,) = evaluate_in_tasks(executor, [job], [item])
    return results.select("groups", grouping="all")["samples"].item()


def _simulate_block(lengths: np.ndarray, has_event: np.ndarray, stays: np.ndarray) -> Iterator[SampleColumns]:
    rng, stay = np.random.default_rng(stays[0]), stays.repeat(lengths[stays])
    hour = np.arange(1.0, stay.size + 1) - np.searchsorted(stay, stay)
    hours_to_event = np.where(has_event[stay], lengths[stay] - hour + 0.5, np.nan).astype(np.float32)
    label = (hours_to_event < 24).astype(np.int8)
    log_odds = 2 * label + rng.normal(size=stays.size)[stay - stays[0]] + 0.5 * rng.normal(size=stay.size) - 4.5
    points = np.clip(log_odds + 2 * rng.normal(size=stay.size) + 7, 0, 14).round().astype(np.float32)
    samples = {"label": label, "hours_to_event": hours_to_event, "mews": points, "mews_missing": points * 0}
    risks = {"risk": expit(log_odds), "uncalibrated_risk": expit(0.8 * log_odds), "threshold": np.full(stay.size, 0.03)}
    for model, columns in ((None, samples), ("model", risks)):
        yield SampleColumns("internal", "24h", model, {"stay": stay, "hour": hour, **columns})
