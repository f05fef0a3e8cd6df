"""Schedule a study's fits: concurrently as single tasks, or in sequence as data-parallel Spark jobs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from icuflow.errors import IcuflowError
from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.policy import SAMPLED_CELLS_PER_VALUE
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.lake.lake import Lake
from icuflow.models.data import FitData
from icuflow.progress import print_message, print_warning
from icuflow.study.families import get_family
from icuflow.study.models import FitConfig
from icuflow.study.validation import Training
from icuflow.training.checkpoints import (
    CheckpointStore,
    FileCheckpoints,
    compute_checkpoint_keys,
    open_checkpoint_store,
)
from icuflow.training.context import TrainingContext
from icuflow.training.data_parallel import DataParallelTrainer, check_barrier_support
from icuflow.training.fit import FitResult, fit_model
from icuflow.training.fit_task import Fit, FitTask, run_fit_tasks
from icuflow.training.jobs import INTERNAL, FitJob
from icuflow.training.planning import estimate_memory_gb, pack_jobs, split_waves

_FAMILY_ERROR = "only the xgboost family can be trained data-parallel"
_DRIVER_CHECKPOINT_WAVE_COUNT = 3
"""Where only the driver can save checkpoints, a crash loses one wave, and each wave costs one scan of the features."""


def validate_training_mode(lake: Lake, training: Training, configs: Sequence[FitConfig]) -> None:
    """Raise `IcuflowError` if `training.way` is `data_parallel`, and Spark or all of `configs` do not support it."""
    if training.way != "data_parallel":
        return
    if not any(get_family(config.family).supports_data_parallel for config in configs):
        raise IcuflowError(f"training.way: {_FAMILY_ERROR}. Add it to `models`, or set `training.way: tasks`.")
    if reason := check_barrier_support(lake.spark, training.workers):
        raise IcuflowError(f"Cannot train data-parallel: {reason}, or set `training.way: tasks`.")


def fit_models(context: TrainingContext, jobs: Sequence[FitJob]) -> dict[FitJob, FitResult]:
    """Return the fit of each of `jobs`, in order, resuming from checkpoints. The keys have `data_parallel` set."""
    parallel_jobs = _select_parallel_jobs(context.lake, jobs, len(context.workload.columns), context.study.training)
    keys = compute_checkpoint_keys(context, [replace(job, data_parallel=job in parallel_jobs) for job in jobs])
    checkpoints = open_checkpoint_store(context)
    fits = checkpoints.load(set(keys.values()))
    pending_keys = {job: key for job, key in keys.items() if key not in fits}
    if finished_count := len(keys) - len(pending_keys):
        print_message(f"Resuming: {finished_count:,} of {len(keys):,} fits were finished by an earlier run.")
    if task_keys := {job: key for job, key in pending_keys.items() if not job.data_parallel}:
        fits.update(_fit_as_tasks(context, task_keys, checkpoints))
    if parallel_keys := {job: key for job, key in pending_keys.items() if job.data_parallel}:
        executor, internal = SparkExecutor(context.lake.spark), context.samples.sets[INTERNAL]
        trainer = DataParallelTrainer(executor, internal, context.workload, context.study.training.workers)
        for job, fit in trainer.fit_jobs(list(parallel_keys)):
            checkpoints.save({keys[job]: fit})
            fits[keys[job]] = fit
    return {job: fits[key] for job, key in keys.items()}


def _fit_as_tasks(
    context: TrainingContext, keys: Mapping[FitJob, str], checkpoints: CheckpointStore
) -> Iterator[tuple[str, FitResult]]:
    """Fit the jobs of `keys`, and yield each result with its key after its checkpoint is saved."""
    workload, internal = context.workload, context.samples.sets[INTERNAL]
    sampled_row_count = sum(plan.row_count for plan in {job.plan for job in keys})
    row_count = max(internal.row_count // SAMPLED_CELLS_PER_VALUE, sampled_row_count)
    executor = context.samples.select_executor(row_count * len(workload.columns))
    task_checkpoints = checkpoints if isinstance(checkpoints, FileCheckpoints) else None
    fit_function = partial(_fit_and_save, task_checkpoints, workload.seed)
    wave_count = 1 if task_checkpoints else _DRIVER_CHECKPOINT_WAVE_COUNT
    job_groups = pack_jobs(list(keys), executor.slot_count)
    for wave in split_waves(job_groups, executor.slot_count, len(workload.columns), wave_count):
        tasks = [FitTask(jobs[0].plan, [Fit(keys[job], job.lookahead, job.config) for job in jobs]) for jobs in wave]
        fit_count = sum(map(len, wave))
        total_suffix = f" of {len(keys):,}" if fit_count < len(keys) else ""
        with show_job_progress(f"Fitting {fit_count:,}{total_suffix} models"):
            fits = run_fit_tasks(executor, internal, workload, tasks, fit_function)
            if not task_checkpoints:
                checkpoints.save(fits)
        yield from fits.items()


def _fit_and_save(checkpoints: FileCheckpoints | None, seed: int, fit: Fit, data: FitData) -> FitResult:
    result = fit_model(fit.config, data, seed)
    if checkpoints:
        checkpoints.save({fit.key: result})
    return result


def _select_parallel_jobs(lake: Lake, jobs: Sequence[FitJob], column_count: int, training: Training) -> set[FitJob]:
    if training.way == "tasks":
        return set()
    supported_jobs = {job for job in jobs if get_family(job.config.family).supports_data_parallel}
    if training.way == "data_parallel":
        return supported_jobs
    large_jobs = {job for job in jobs if estimate_memory_gb(job, column_count) > training.task_memory_gb}
    reason = check_barrier_support(lake.spark, training.workers) if large_jobs else None
    parallel_jobs = set() if reason else large_jobs & supported_jobs
    if parallel_jobs != large_jobs:
        print_warning(
            f"Some fits need more than the {training.task_memory_gb:g} GB of `training.task_memory_gb`, but run as "
            f"single tasks: {reason or _FAMILY_ERROR}. If memory runs out, lower `training.max_rows`."
        )
    return parallel_jobs
