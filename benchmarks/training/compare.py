"""Time each implementation, and check its held-out AUROC against icuflow's. The two fastest run alternately."""

from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter

from sklearn.metrics import roc_auc_score

import icuflow
from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, Timing, format_ratio, reset_directory, use_scratch_store
from benchmarks.studies import DAILY, LOOKAHEADS, TREES, build_study
from benchmarks.training import script
from benchmarks.training.fits import (
    Trainer,
    collect_held_out_risks,
    create_local_trainer,
    create_spark_trainer,
    fit_each,
)
from benchmarks.training.samples import BaselineSamples
from benchmarks.windows.records import generate_records
from icuflow.lake.lake import Lake
from icuflow.progress import print_message
from icuflow.study.study import Study
from icuflow.training.checkpoints import open_checkpoint_store
from icuflow.training.cohorts import find_cohorts
from icuflow.training.context import build_training_context
from icuflow.training.scheduling import fit_models

STAYS = 20_000

_WARM_UP_STAYS = 1_000
_TOLERANCE = 0.01


def run(stays: int, runs: int) -> BenchmarkTable:
    records, directory = generate_records(stays), reset_directory(INPUT_DIRECTORY / "training-scratch")
    lake, samples = (
        icuflow.ingest("table", records.get_export(is_delayed=False), directory / "lake"),
        BaselineSamples.from_records(records),
    )
    all_rows = {"max_rows": len(samples.matrix)}  # as the baselines fit
    daily = icuflow.load_study(build_study(DAILY, evaluation={"resamples": script.RESAMPLES}, training=all_rows))
    with use_scratch_store(directory):
        warm_up = icuflow.ingest(
            "table", generate_records(_WARM_UP_STAYS).get_export(is_delayed=False), directory / "warm-up"
        )
        icuflow.train(
            build_study(DAILY, name="warm-up", outcome={"lookaheads": ["72h"]}, validation={"folds": 2}), warm_up
        )
        study_seconds, result = _time_call(partial(icuflow.train, daily, lake))
        script_seconds, (aurocs, resampling) = _time_call(partial(script.run, records))
    icuflow_aurocs = {hours: result.results.figures("xgboost", f"{hours}h")["auroc"] for hours in LOOKAHEADS}
    _assert_close_aurocs(icuflow_aurocs, aurocs, "The script")
    alternating_runs = [
        (
            _time_fits(daily, lake),
            _time_loop(samples, create_local_trainer(samples), icuflow_aurocs),
        )
        for _ in range(runs)
    ]
    fits, loop_timing = map(Timing, zip(*alternating_runs, strict=True))
    # Extrapolate from one lookahead, since all four have the same row count.
    spark_seconds = len(LOOKAHEADS) * _time_loop(samples, create_spark_trainer(samples), {72: icuflow_aurocs[72]})
    single_runs = [
        Timing((seconds,)) for seconds in (spark_seconds, study_seconds, script_seconds, script_seconds - resampling)
    ]
    rows = [
        ("Fits", "icuflow", fits, fits),
        ("Fits", "A loop over XGBoost on all cores", loop_timing, fits),
        ("Fits", "A loop over SparkXGBClassifier, from one lookahead", single_runs[0], fits),
        ("Whole study", "icuflow", single_runs[1], single_runs[1]),
        ("Whole study", "Polars, XGBoost, scikit-learn and MLflow", single_runs[2], single_runs[1]),
        ("Whole study", "That script without its intervals", single_runs[3], single_runs[1]),
    ]
    description = (
        f"{stays:,} stays: {len(samples.matrix):,} daily samples of {len(DAILY.columns)} features, "
        f"{len(list(samples.iter_splits()))} fits of {TREES} trees. Held-out AUROCs agree within {_TOLERANCE}."
    )
    cells = [
        [function, method, timing, format_ratio(timing.seconds / reference.seconds)]
        for function, method, timing, reference in rows
    ]
    return BenchmarkTable(description, ["Work", "Way", "Seconds", "÷ icuflow's"], cells)


def _time_call[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    start, result = perf_counter(), function()
    print_message(f"Timed: {perf_counter() - start:.1f} s")
    return perf_counter() - start, result


def _time_fits(daily: Study, lake: Lake) -> float:
    context = build_training_context(find_cohorts(daily, lake))
    seconds, _ = _time_call(partial(fit_models, context, context.plan_jobs()))
    open_checkpoint_store(context).delete_all()
    return seconds


def _time_loop(samples: BaselineSamples, train: Trainer, icuflow_aurocs: Mapping[int, float]) -> float:
    seconds, risks = _time_call(
        partial(collect_held_out_risks, samples, fit_each(samples, samples.iter_splits(tuple(icuflow_aurocs)), train))
    )
    _assert_close_aurocs(
        icuflow_aurocs,
        {hours: roc_auc_score(samples.labels[hours], risks[hours]) for hours in icuflow_aurocs},
        "A loop",
    )
    return seconds


def _assert_close_aurocs(
    icuflow_aurocs: Mapping[int, float], baseline_aurocs: Mapping[int, float], method: str
) -> None:
    for hours, auroc in icuflow_aurocs.items():
        if abs(auroc - baseline_aurocs[hours]) > _TOLERANCE:
            raise AssertionError(
                f"{method} has an AUROC of {baseline_aurocs[hours]:.3f} at {hours} h, and icuflow {auroc:.3f}."
            )
