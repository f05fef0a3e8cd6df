"""Tasks that fit models: scan tasks route the training rows to them through a shuffle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np

from icuflow.execution.executor import BlobGroup, Executor, KeyedBlob
from icuflow.models.data import FitData, MatrixCache
from icuflow.study.families import get_family
from icuflow.study.models import FitConfig
from icuflow.thread_limits import limit_native_threads
from icuflow.training.jobs import Workload
from icuflow.training.sample_scan import SampleBatch
from icuflow.training.samples import SampleSet
from icuflow.training.sampling import SamplePlan
from icuflow.training.training_rows import TrainingRows, compute_plan_strata, select_training_rows


@dataclass(frozen=True)
class Fit:
    """One model of a task. Unlike a `FitJob`, it has no array over the stays."""

    key: str
    """Identifies the fit's result and checkpoint."""
    lookahead: str
    config: FitConfig


@dataclass(frozen=True)
class FitTask:
    """Fits that run in sequence on the rows of `plan`."""

    plan: SamplePlan
    fits: Sequence[Fit]


type FitFunction[Result] = Callable[[Fit, FitData], Result]


def run_fit_tasks[Result](
    executor: Executor,
    samples: SampleSet,
    workload: Workload,
    tasks: Sequence[FitTask],
    function: FitFunction[Result],
) -> dict[str, Result]:
    """Scan `samples` once, and call `function` on each fit of `tasks` with its training data.

    Returns:
        The results of `function`, by the key of their fit.
    """
    route_rows = partial(_route_rows, workload, [task.plan for task in tasks])
    scans = [scan.flat_map(route_rows) for scan in samples.scan(workload.scanned_columns, executor)]
    # Threads that import scikit-learn concurrently can see its circularly imported modules half initialized.
    import_module("sklearn.ensemble")
    with (
        samples.translate_damage(),
        executor.shuffle(scans, len(tasks), samples.spill_directory, keys_per_task=1) as groups,
        limit_native_threads(),
    ):
        return dict(groups.flat_map(partial(_run_task, workload, tasks, function)).collect())


def _route_rows(workload: Workload, plans: Sequence[SamplePlan], batch: SampleBatch) -> Iterator[KeyedBlob]:
    distinct_plans = list(dict.fromkeys(plans))
    selections = [(plan, plan.upper_fractions) for plan in distinct_plans]
    for block in batch.iter_blocks():
        rows, masks = select_training_rows(workload, selections, block)
        for plan, mask in zip(distinct_plans, masks, strict=True):
            if mask.any():
                blob = rows.select_rows(mask).to_blob(0).blob
                yield from (KeyedBlob(key, blob) for key, task_plan in enumerate(plans) if task_plan is plan)


def _run_task[Result](
    workload: Workload, tasks: Sequence[FitTask], function: FitFunction[Result], group: BlobGroup
) -> Iterable[tuple[str, Result]]:
    task, rows, cache = tasks[group.key], TrainingRows.from_blobs(group), MatrixCache()
    weights = None
    if task.plan.is_sampled:
        strata = compute_plan_strata(workload, task.plan, rows.labels)
        weights = task.plan.compute_weights(strata, rows.compute_priorities(workload))
        rows, weights = rows.select_rows(weights > 0), weights[weights > 0]
    for fit in task.fits:
        yield fit.key, function(fit, replace(_build_fit_data(workload, task.plan, fit, rows, weights), cache=cache))


def _build_fit_data(
    workload: Workload, plan: SamplePlan, fit: Fit, rows: TrainingRows, weights: np.ndarray | None
) -> FitData:
    column = rows.labels[:, workload.lookaheads.index(fit.lookahead)]
    labels, is_labelled = (column == 1).astype(np.int8), ~np.isnan(column)
    targets = rows.compute_targets(workload, labels, fit.config.soft_labels)
    data = FitData(rows.matrix, labels, workload.patients[rows.stays], workload.columns, weights, targets)
    if weights is not None and plan.shares_splits and get_family(fit.config.family).shares_binned_matrix:
        # Rows without this lookahead's label stay at weight 0, so that every lookahead has the same matrix.
        return replace(data, weights=weights * is_labelled, shared_labels=(rows.labels == 1).any(axis=1))
    return data if is_labelled.all() else data.select_rows(is_labelled)
