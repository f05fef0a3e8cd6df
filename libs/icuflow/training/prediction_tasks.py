"""Predict the held-out samples in tasks, each with the models of the fold that holds it out."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from itertools import product

import numpy as np
import pyarrow as pa

from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.execution.executor import BlobGroup, Executor, Job, KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.lake.store import Partition
from icuflow.models.lookahead_group import project_risks
from icuflow.models.risk_model import RiskModel
from icuflow.models.weights import compute_metric_weights
from icuflow.study.families import get_family
from icuflow.study.outcome import get_label_column
from icuflow.thread_limits import limit_native_threads
from icuflow.training.column_shuffle import Columns, decode_sources, encode_columns, select_column_rows, split_columns
from icuflow.training.context import TrainingContext
from icuflow.training.evaluation_tasks import SampleColumns
from icuflow.training.fit import FitResult
from icuflow.training.jobs import EXTERNAL, INTERNAL, FitJob
from icuflow.training.predictions import (
    PredictionEncoder,
    StoredPredictions,
    assign_prediction_partitions,
    commit_predictions,
    select_prediction_executor,
)
from icuflow.training.sample_scan import SampleBatch

MAX_JOB_MODEL_BYTES = 48 << 20
"""The pickled size of the models that one scan applies. Every task of the scan holds them all."""

type FoldModels = Mapping[tuple[int, str], Mapping[str, RiskModel]]
"""By fold index and model name, the model of each lookahead."""


def group_fold_models(context: TrainingContext, fits: Mapping[FitJob, FitResult]) -> FoldModels:
    """Return the models of `fits` by fold and name, in the order of the study's lookaheads."""
    models: dict[tuple[int, str], dict[str, RiskModel]] = defaultdict(dict)
    for job in sorted(fits, key=lambda job: context.study.outcome.lookaheads.index(job.lookahead)):
        models[context.folds.index(job.fold), job.config.name][job.lookahead] = fits[job].model
    return dict(models)


def predict_lookaheads(
    models: Mapping[str, RiskModel], groups: Sequence[Sequence[str]], matrix: np.ndarray
) -> dict[str, Columns]:
    """Return the outputs of one fold's `models`, by lookahead, for the rows of `matrix`.

    This is the only source of held-out risks. They are projected within each of the lookahead `groups`.
    """
    outputs: dict[str, Columns] = {}
    for lookahead, model in models.items():
        raw, points = model.predict_raw(matrix), model.compute_points(matrix)
        columns = {
            "risk": model.calibrate_output(raw),
            "uncalibrated_risk": model.to_probability(raw),
            "threshold": np.full(len(matrix), model.threshold),
            **({} if points is None else {"points": points}),
        }
        outputs[lookahead] = {name: values.astype(np.float64, copy=False) for name, values in columns.items()}
    for group in groups:
        for lookahead, risks in project_risks({lookahead: outputs[lookahead]["risk"] for lookahead in group}).items():
            outputs[lookahead] = {**outputs[lookahead], "risk": risks}
    return outputs


@dataclass(frozen=True)
class _BatchPredictor:
    """Applies `models` to the samples of their folds in one test set."""

    test_set: str
    models: FoldModels
    test_folds: np.ndarray
    column_names: Sequence[str]
    lookahead_groups: Sequence[Sequence[str]]

    def predict_batch(self, batch: SampleBatch) -> Iterator[SampleColumns]:
        """Yield `label`, which is -1 if unknown, and the outputs of each model and lookahead."""
        is_held_out = np.isin(self.test_folds[batch.stays], [fold_index for fold_index, _ in self.models])
        for block in batch.select_rows(is_held_out).iter_blocks():
            matrix, fold_indices = block.to_matrix(self.column_names), self.test_folds[block.stays]
            for (fold_index, name), models in self.models.items():
                if not (row_mask := fold_indices == fold_index).any():
                    continue
                with limit_native_threads():
                    fold_matrix = matrix if row_mask.all() else matrix[row_mask]
                    outputs = predict_lookaheads(models, self.lookahead_groups, fold_matrix)
                keys = {"stay": block.stays[row_mask], "hour": block.hours[row_mask]}
                for lookahead, columns in outputs.items():
                    labels = block.rows[get_label_column(lookahead)].fill_null(-1).to_numpy()[row_mask]
                    yield SampleColumns(self.test_set, lookahead, name, {**keys, "label": labels, **columns})


def store_held_out_predictions(context: TrainingContext, models: FoldModels, run_id: str) -> StoredPredictions:
    """Predict every held-out sample with `models`, and replace the study's predictions in its lakes.

    Raises:
        IcuflowError: A lake cannot be written.
    """
    study, executor = context.study, select_prediction_executor(context)
    import_module("sklearn.ensemble")  # see `scheduling`: threads must not import it concurrently
    with ExitStack() as stack, limit_native_threads(), show_job_progress("Predicting the held-out samples"):
        names = _select_models(context, models, executor)
        partitions = assign_prediction_partitions(context, len(study.fit_configs))
        encoder, jobs = PredictionEncoder.from_context(context), defaultdict(list)

        def route_predictions(block: SampleColumns) -> Iterator[KeyedBlob]:
            if block.model in names[block.test_set, block.lookahead]:
                for key, columns in split_columns(block.columns, partitions[block.columns["stay"]]):
                    yield KeyedBlob(key, encode_columns((block.test_set, block.lookahead, block.model), columns))

        def build_partition(group: BlobGroup) -> Iterator[Partition]:
            sources = decode_sources(group)
            if tables := [encoder.build_rows(SampleColumns._make([*key, sources[key]])) for key in sorted(sources)]:
                yield Partition(group.key, pa.concat_tables(tables))

        for test_set in context.test_sets:
            for lake_index, job in _iter_prediction_jobs(context, test_set, models, executor):
                jobs[lake_index].append(job.flat_map(route_predictions))
        shuffles = {index: executor.shuffle(jobs[index], int(partitions.max()) + 1, None) for index in context.lakes}
        writes = {index: stack.enter_context(shuffle).flat_map(build_partition) for index, shuffle in shuffles.items()}
        columns = {config.name: _list_output_columns(context, config.family) for config in study.fit_configs}
        predictions = StoredPredictions(context, names, columns, int(partitions.max()) + 1)
        commit_predictions(predictions, writes, run_id, is_trained=True)
    return predictions


def _list_output_columns(context: TrainingContext, family: str) -> list[str]:
    is_calibrated, has_points = context.study.calibration.method != "none", get_family(family).has_points
    return ["risk", "threshold", *["uncalibrated_risk"] * is_calibrated, *["points"] * has_points]


def _iter_prediction_jobs(
    context: TrainingContext, test_set: str, models: FoldModels, executor: Executor
) -> Iterator[tuple[int, Job[SampleColumns]]]:
    """Yield the jobs that together predict the held-out samples of `test_set`, each with the index of its lake."""
    samples, column_names = context.samples.sets[test_set], context.workload.column_names
    fold_indices = set(context.test_folds[samples.sample_counts > 0].tolist())
    columns = [*column_names, *map(get_label_column, context.study.outcome.lookaheads)]
    for subset in split_models({key: value for key, value in models.items() if key[0] in fold_indices}):
        predictor = _BatchPredictor(test_set, subset, context.test_folds, column_names, context.lookahead_groups)
        for table in samples.tables:
            yield table.lake_index, table.scan(columns, executor).flat_map(predictor.predict_batch)


def split_models(models: FoldModels) -> Iterator[FoldModels]:
    """Split `models` into subsets of at most MAX_JOB_MODEL_BYTES, keeping the lookaheads of one model together."""
    subset: dict[tuple[int, str], Mapping[str, RiskModel]] = {}
    byte_count = 0
    for key in sorted(models):
        size = len(pickle.dumps(models[key]))
        if subset and byte_count + size > MAX_JOB_MODEL_BYTES:
            yield subset
            subset, byte_count = {}, 0
        subset[key] = models[key]
        byte_count += size
    if subset:
        yield subset


def _select_models(
    context: TrainingContext, models: FoldModels, executor: Executor
) -> dict[tuple[str, str], list[str]]:
    """Return the names of the models to test, by test set and lookahead."""
    study, names = context.study, [config.name for config in context.study.fit_configs]
    selected = {
        (test_set, lookahead): names for lookahead, test_set in product(study.outcome.lookaheads, context.test_sets)
    }
    external = study.validation.external
    if external and external.models == "best" and INTERNAL in context.test_sets and len(names) > 1:
        aurocs = _compute_internal_aurocs(context, models, executor)
        for lookahead in study.outcome.lookaheads:
            selected[EXTERNAL, lookahead] = [names[int(np.argmax([aurocs[lookahead, name] for name in names]))]]
    return selected


def _compute_internal_aurocs(
    context: TrainingContext, models: FoldModels, executor: Executor
) -> dict[tuple[str, str], float]:
    """Return the unmasked AUROC on the internal test set, by lookahead and model name."""
    study, patients = context.study, context.samples.stay_index.patient_indices
    keys = list(product(study.outcome.lookaheads, (config.name for config in study.fit_configs)))

    def route_risks(block: SampleColumns) -> Iterator[KeyedBlob]:
        if (is_labelled := block.columns["label"] >= 0).any():
            columns = {name: block.columns[name] for name in ("stay", "hour", "label", "risk")}
            blob = encode_columns(None, select_column_rows(columns, is_labelled))
            yield KeyedBlob(keys.index((block.lookahead, str(block.model))), blob)

    def compute_auroc(group: BlobGroup) -> Iterator[tuple[tuple[str, str], float]]:
        columns = decode_sources(group)[None]
        labels, row_patients = columns["label"], patients[columns["stay"]]
        weights = compute_metric_weights(study.weights, labels, row_patients)
        samples = LabelledSamples.from_arrays(labels, row_patients, weights)
        values = RankingMetrics(columns["risk"], samples).compute_values(np.ones((samples.patient_count, 1), np.uint8))
        yield keys[group.key], float(values["auroc"][0])

    jobs = [job.flat_map(route_risks) for _, job in _iter_prediction_jobs(context, INTERNAL, models, executor)]
    with executor.shuffle(jobs, len(keys), None, keys_per_task=1) as groups:
        return dict(groups.flat_map(compute_auroc).collect())
