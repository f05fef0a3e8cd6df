"""Plan and validate a study's fits before any of them runs, and pack them into tasks."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil

import numpy as np

from icuflow.errors import IcuflowError
from icuflow.study.families import get_family
from icuflow.study.models import FitConfig
from icuflow.study.validation import Training
from icuflow.training.fit import require_events
from icuflow.training.jobs import INTERNAL, FitJob, Fold
from icuflow.training.sample_summary import LabelCounts
from icuflow.training.samples import StudySamples
from icuflow.training.sampling import DEFAULT_MAX_ROW_COUNT, RowLimit, SamplePlan, group_lookaheads

MAX_FIT_COUNT = 10_000
_TASKS_PER_SLOT = 4
_BYTES_PER_CELL = 16
"""A fit's peak memory is about four times its float32 matrix."""
_WORKER_OVERHEAD_GB = 0.75
"""The memory of a Python worker's libraries and buffers, with a safety margin."""
_MIN_MEMORY_LIMITED_ROW_COUNT = 5_000
_MAX_WAVE_CELL_COUNT = 2**30
"""The shuffle of one wave holds at most 4 GiB, unless a task for each slot needs more."""


def choose_row_limit(training: Training, config: FitConfig, column_count: int) -> RowLimit:
    """Return the limit that `training` sets on the rows of each fit of `config`, with `column_count` features."""
    if training.max_rows != "auto":
        return RowLimit(training.max_rows)
    max_rows = DEFAULT_MAX_ROW_COUNT
    if training.way == "tasks":
        cell_count = (training.task_memory_gb - _WORKER_OVERHEAD_GB) * 2**30 / _BYTES_PER_CELL
        max_rows = min(max_rows, max(int(cell_count / column_count), _MIN_MEMORY_LIMITED_ROW_COUNT))
    # Patient weights give a short stay as much weight as a long one, and a small sample omits many short stays.
    members = config.members or (config,)
    weighs_patients = any(member.weights.patients for member in (config, *members))
    is_supported = all(get_family(member.family).supports_sampling for member in members)
    return RowLimit(max_rows, is_automatic=is_supported and not weighs_patients)


def plan_jobs(
    samples: StudySamples, folds: Sequence[Fold], configs: Sequence[FitConfig], limits: Sequence[RowLimit]
) -> list[FitJob]:
    """Return one job for each lookahead of `samples`, config and fold. The largest folds come first.

    `limits` has an entry for each of `configs`.

    Raises:
        IcuflowError: There are more than `MAX_FIT_COUNT` jobs, or a fold has too few patients with either label.
    """
    internal = samples.sets[INTERNAL]
    if (fit_count := len(folds) * len(internal.label_counts) * len(configs)) > MAX_FIT_COUNT:
        raise IcuflowError(
            f"This study needs {fit_count:,} fits, and the limit is {MAX_FIT_COUNT:,}. "
            "Group the sites with `validation.folds`, or name fewer models or lookaheads."
        )
    jobs: list[FitJob] = []
    for lookaheads in group_lookaheads(internal):
        plans = {
            (fold, limit): SamplePlan.from_counts(internal, fold.train, lookaheads, limit)
            for fold, limit in product(folds, set(limits))
        }
        for lookahead in lookaheads:
            counts, labelled_counts = internal.label_counts[lookahead], {}
            for fold in reversed(folds):
                _require_fold_events(samples, counts, fold, lookahead)
                labelled_counts[fold] = int((counts.positive + counts.negative)[fold.train].sum())
            for config, limit in zip(configs, limits, strict=True):
                for fold in sorted(folds, key=labelled_counts.__getitem__, reverse=True):
                    plan = plans[fold, limit]
                    jobs.append(FitJob(fold, lookahead, config, plan, min(labelled_counts[fold], plan.row_count)))
    return jobs


def _require_fold_events(samples: StudySamples, counts: LabelCounts, fold: Fold, lookahead: str) -> None:
    count_patients = samples.stay_index.count_patients
    try:
        require_events(*(count_patients(fold.train & (count > 0)) for count in (counts.positive, counts.negative)))
    except IcuflowError as error:
        fold_suffix = "" if fold.held_out is None else f", with {fold.held_out} held out"
        raise IcuflowError(f"Lookahead {lookahead}{fold_suffix}: {error}") from None


def estimate_memory_gb(job: FitJob, column_count: int) -> float:
    """Return the estimated peak memory of `job` with `column_count` features, in GiB."""
    return job.row_count * column_count * _BYTES_PER_CELL / 2**30


def pack_jobs(jobs: Sequence[FitJob], slot_count: int) -> list[list[FitJob]]:
    """Group `jobs` into tasks, largest first. Jobs of one sample share a task if `slot_count` slots stay busy.

    A task receives its rows once, and bins them once for consecutive jobs of one model.
    """
    max_task_size = max(1, len(jobs) // (_TASKS_PER_SLOT * slot_count))
    groups: dict[SamplePlan, list[FitJob]] = {}
    for job in sorted(jobs, key=lambda job: job.config.name):
        groups.setdefault(job.plan, []).append(job)
    tasks = [
        [group[index] for index in indices]
        for group in groups.values()
        for indices in np.array_split(np.arange(len(group)), ceil(len(group) / max_task_size))
    ]
    return sorted(tasks, key=lambda task: -sum(job.row_count for job in task))


def split_waves(
    tasks: Sequence[list[FitJob]], slot_count: int, column_count: int, wave_count: int
) -> Iterator[Sequence[list[FitJob]]]:
    """Split `tasks` into waves, each of which is one scan and one shuffle.

    There are at most `wave_count` waves, unless a wave's rows of `column_count` features would exceed the shuffle's
    limit. Each but the last has a multiple of `slot_count` tasks.
    """
    task_cell_count = max((task[0].plan.row_count for task in tasks), default=1) * column_count
    round_count = min(
        ceil(len(tasks) / (wave_count * slot_count)), _MAX_WAVE_CELL_COUNT // (task_cell_count * slot_count)
    )
    wave_size = max(1, round_count) * slot_count
    return (tasks[start : start + wave_size] for start in range(0, len(tasks), wave_size))
