"""Data-parallel XGBoost fits with `xgboost.spark`. No task holds the whole matrix, or passes over it alone."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import xgboost

from icuflow.execution.executor import BlobGroup, Job, KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.session import is_autoscaling, is_connect, wait_for_slots
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.execution.task_errors import translate_spark_errors
from icuflow.models.data import CalibrationData, FitData
from icuflow.models.families.boosting import build_booster_parameters
from icuflow.models.families.pruning import LeafPatients
from icuflow.models.families.trees import TreeModel
from icuflow.models.preprocessing import Preprocessor
from icuflow.progress import show_progress
from icuflow.training.fit import FitResult, calibrate_fit, fit_uncalibrated_model
from icuflow.training.fit_task import Fit, FitTask, run_fit_tasks
from icuflow.training.jobs import FitJob, Workload
from icuflow.training.parallel_rows import ParallelRows
from icuflow.training.pipeline import FittedPipeline
from icuflow.training.planning import split_waves
from icuflow.training.samples import SampleSet
from icuflow.training.sampling import RowLimit, SamplePlan
from icuflow.training.training_rows import TrainingRows

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SHARD_SCHEMA = pa.schema(
    [("features", pa.list_(pa.float32())), ("label", pa.float32()), ("weight", pa.float32()), ("stopping", pa.bool_())]
)
_MIN_CONNECT_XGBOOST_VERSION = (3, 3)
_MAX_PILOT_CELL_COUNT = 2**25
_BATCH_ROW_COUNT = 2**13


def check_barrier_support(spark: SparkSession, worker_count: int | None) -> str | None:
    """Return the reason why `spark` cannot train on `worker_count` barrier tasks, or None if it can.

    Spark itself would wait ten minutes before it failed. A `worker_count` of None needs one slot.
    """
    if is_autoscaling(spark):
        return (
            "its workers must start together, which dynamic allocation forbids, as do autoscaling and serverless "
            "compute. Use a cluster of fixed size"
        )
    if is_connect(spark) and tuple(map(int, xgboost.__version__.split(".")[:2])) < _MIN_CONNECT_XGBOOST_VERSION:
        return (
            f"XGBoost trains over Spark Connect from version 3.3, and this is {xgboost.__version__}. "
            "Upgrade it, use a classic or dedicated cluster"
        )
    task_count = worker_count or 1
    if task_count > (slot_count := _count_worker_slots(spark, task_count)):
        return f"it needs {task_count} tasks at once, and the cluster has {slot_count} slots. Lower `training.workers`"
    return None


def _count_worker_slots(spark: SparkSession, min_slot_count: int = 1) -> int:
    if not is_connect(spark):
        return wait_for_slots(spark, min_slot_count)
    return SparkExecutor(spark).slot_count // int(spark.conf.get("spark.task.cpus", None) or 1)


@dataclass(frozen=True)
class DataParallelTrainer:
    """Trains on `samples` with `worker_count` workers, or with one for each slot if that is None."""

    executor: SparkExecutor
    samples: SampleSet
    workload: Workload
    worker_count: int | None

    def fit_jobs(self, jobs: Sequence[FitJob]) -> Iterator[tuple[FitJob, FitResult]]:
        """Train, prune and calibrate `jobs` in sequence, and yield each with its result."""
        worker_count = self.worker_count or _count_worker_slots(self.executor.spark)
        with show_job_progress("Preparing data-parallel fits"):
            pilots = self.fit_pilots(jobs)
        with show_progress(f"Training {len(jobs):,} boosters on {worker_count} workers") as update_progress:
            for index, (job, pilot) in enumerate(zip(jobs, pilots, strict=True)):
                update_progress(index, len(jobs))
                rows = ParallelRows.from_job(self.samples, self.workload, job)
                with self.samples.translate_damage():
                    pipeline = self._prune_booster(rows, self._train_booster(rows, pilot, worker_count))
                    fit = self._calibrate_pipeline(rows, pipeline)
                yield job, fit

    def fit_pilots(self, jobs: Sequence[FitJob]) -> list[FittedPipeline]:
        """Return the preprocessor and tuned settings of each of `jobs`, fitted on a sample that fits in one task."""
        column_count, pilot_jobs = len(self.workload.columns), []
        for job in jobs:
            stay_mask = job.fold.train & ~ParallelRows.from_job(self.samples, self.workload, job).is_calibration
            limit = RowLimit(min(job.row_count, _MAX_PILOT_CELL_COUNT // column_count))
            pilot_jobs.append(
                replace(job, plan=SamplePlan.from_counts(self.samples, stay_mask, [job.lookahead], limit))
            )
        pilots: list[FittedPipeline] = []
        fit_pilot = partial(_fit_pilot, self.workload.seed)
        for wave in split_waves([[job] for job in pilot_jobs], self.executor.slot_count, column_count, wave_count=1):
            tasks = [FitTask(job.plan, [Fit(str(key), job.lookahead, job.config)]) for key, (job,) in enumerate(wave)]
            results = run_fit_tasks(self.executor, self.samples, self.workload, tasks, fit_pilot)
            pilots += [results[str(key)] for key in range(len(tasks))]
        return pilots

    def _scan_rows[Value](
        self, rows: ParallelRows, function: Callable[[Iterator[TrainingRows]], Iterable[Value]]
    ) -> list[Job[Value]]:
        """Return jobs in each task of which `function` transforms blocks of `rows`."""
        scans = self.samples.scan(self.workload.scanned_columns, self.executor)
        return [scan.flat_map(rows.select_blocks).map_tasks(function) for scan in scans]

    def _train_booster(self, rows: ParallelRows, pilot: FittedPipeline, worker_count: int) -> FittedPipeline:
        from xgboost.spark import SparkXGBRegressor

        logging.getLogger("XGBoost-PySpark").setLevel(logging.ERROR)
        settings = pilot.settings
        stopping_options = {"early_stopping_rounds": settings.early_stopping, "validation_indicator_col": "stopping"}
        # With a logistic objective this equals the classifier, without its extra pass over the data to count classes.
        estimator = SparkXGBRegressor(
            **build_booster_parameters(settings, self.workload.seed),
            **(stopping_options if settings.early_stopping else {}),
            objective="binary:logistic",
            n_estimators=settings.trees,
            num_workers=worker_count,
            force_repartition=True,  # otherwise XGBoost runs the scan once more, to count the partitions
            weight_col="weight",
            verbose=False,
        )
        # This shuffle sorts the rows, so that the workers' shards do not depend on the table's layout.
        scans = self._scan_rows(rows, partial(_route_shards, rows, worker_count))
        with self.executor.shuffle(scans, worker_count, None, keys_per_task=1) as groups, translate_spark_errors():
            shards = groups.flat_map(partial(_encode_shard, rows, pilot.preprocessor))
            booster = estimator.fit(shards.to_frame(self.executor.spark, _SHARD_SCHEMA)).get_booster()
        tree_count = booster.best_iteration + 1 if settings.early_stopping else settings.trees
        trained_settings = settings.model_copy(update={"trees": tree_count})
        return replace(pilot, estimator=TreeModel.from_booster(booster[:tree_count]), settings=trained_settings)

    def _prune_booster(self, rows: ParallelRows, pipeline: FittedPipeline) -> FittedPipeline:
        assert isinstance(pipeline.estimator, TreeModel)
        jobs = self._scan_rows(rows, partial(_count_leaf_patients, rows, pipeline))
        leaves = reduce(LeafPatients.merge_with, (task_leaves for job in jobs for task_leaves in job.collect()))
        return replace(pipeline, estimator=leaves.prune_model(pipeline.estimator))

    def _calibrate_pipeline(self, rows: ParallelRows, pipeline: FittedPipeline) -> FitResult:
        """Predict the calibration rows in the scan tasks, and fit the calibrator on their outputs in one task."""
        scans = self._scan_rows(rows, partial(_predict_calibration_rows, rows, pipeline))
        with self.executor.shuffle(scans, 1, None) as groups:
            (fit,) = groups.flat_map(partial(_fit_calibrator, rows, pipeline)).collect()
        return fit


def _fit_pilot(seed: int, fit: Fit, data: FitData) -> FittedPipeline:
    config, settings = fit.config, fit.config.settings
    if config.tuning is None and config.preprocessing.top_concepts is None:  # no setting depends on the trees
        stump_config = replace(config, settings=settings.model_copy(update={"trees": 1, "early_stopping": 0}))
        pilot = fit_uncalibrated_model(stump_config, data, seed)
        overrides = {"trees": settings.trees, "early_stopping": settings.early_stopping}
    else:
        pilot = fit_uncalibrated_model(config, data, seed)
        # The full data can support more trees than the sample did, so early stopping selects the count again.
        overrides = {"trees": max(settings.trees, pilot.settings.trees)} if pilot.settings.early_stopping else {}
    return replace(pilot, settings=pilot.settings.model_copy(update=overrides))


def _route_shards(rows: ParallelRows, shard_count: int, blocks: Iterator[TrainingRows]) -> Iterator[KeyedBlob]:
    for block in blocks:
        shard_indices = np.where(rows.is_calibration[block.stays], -1, block.stays % shard_count)
        for index in np.unique(shard_indices[shard_indices >= 0]):
            yield block.select_rows(shard_indices == index).to_blob(int(index))


def _encode_shard(rows: ParallelRows, preprocessor: Preprocessor, group: BlobGroup) -> Iterator[pa.RecordBatch]:
    if not group.blobs:
        return
    shard = TrainingRows.from_blobs(group)
    targets = shard.compute_targets(rows.workload, rows.get_labels(shard), rows.config.soft_labels)
    weights, is_stopping = rows.compute_training_weights(shard), rows.is_stopping[shard.stays]
    label_columns = pa.record_batch({"label": targets, "weight": weights, "stopping": is_stopping})
    for start in range(0, len(shard), _BATCH_ROW_COUNT):
        matrix = preprocessor.transform(shard.matrix[start : start + _BATCH_ROW_COUNT])
        features = pa.ListArray.from_arrays(
            np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1], matrix.ravel()
        )
        yield label_columns.slice(start, len(matrix)).add_column(0, "features", features)


def _count_leaf_patients(
    rows: ParallelRows, pipeline: FittedPipeline, blocks: Iterator[TrainingRows]
) -> Iterator[LeafPatients]:
    assert isinstance(pipeline.estimator, TreeModel)
    leaves = LeafPatients(pipeline.estimator)
    is_held_out = rows.is_calibration | (rows.is_stopping & bool(pipeline.settings.early_stopping))
    for block in blocks:
        matrix, patients = pipeline.preprocessor.transform(block.matrix), rows.workload.patients[block.stays]
        leaves.add_rows(matrix, patients, np.flatnonzero(~is_held_out[block.stays]))
    yield leaves


def _predict_calibration_rows(
    rows: ParallelRows, pipeline: FittedPipeline, blocks: Iterator[TrainingRows]
) -> Iterator[KeyedBlob]:
    """Yield the calibration rows of `blocks`, with the raw output as the only column of their matrix."""
    for block in blocks:
        if held_out := block.select_rows(rows.is_calibration[block.stays]):
            yield replace(held_out, matrix=pipeline.predict_raw(held_out.matrix)[:, None]).to_blob(0)


def _fit_calibrator(rows: ParallelRows, pipeline: FittedPipeline, group: BlobGroup) -> Iterator[FitResult]:
    outputs = TrainingRows.from_blobs(group)
    patients, weights = rows.workload.patients[outputs.stays], rows.compute_sampling_weights(outputs)
    data = CalibrationData(outputs.matrix[:, 0], rows.get_labels(outputs), patients, weights)
    yield calibrate_fit(rows.config, pipeline, rows.workload.columns, data, rows.size)
