"""Evaluate the held-out predictions that a run stored. The driver plans from counts by stay, and tasks do the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from icuflow.evaluation.groups import build_groupings, count_divisions
from icuflow.evaluation.inputs import HeldOutStays
from icuflow.evaluation.masking import Division, Mask
from icuflow.evaluation.performance import plan_evaluation, require_both_labels
from icuflow.evaluation.results import Results
from icuflow.execution.executor import BlobGroup, Executor, KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.models.thresholds import choose_threshold
from icuflow.models.weights import compute_metric_weights
from icuflow.study.outcome import get_label_column
from icuflow.training.column_shuffle import decode_sources, encode_columns, select_column_rows
from icuflow.training.context import TrainingContext
from icuflow.training.evaluation_tasks import (
    ComparatorInput,
    EvaluationInput,
    SampleColumns,
    build_stay_table,
    evaluate_in_tasks,
)
from icuflow.training.jobs import INTERNAL, ROLLING
from icuflow.training.predictions import StoredPredictions, select_prediction_executor
from icuflow.training.sample_scan import SampleBatch
from icuflow.training.site_validation import find_held_out_sites, plan_recalibration


def select_held_out_stays(context: TrainingContext, test_set: str, lookahead: str) -> HeldOutStays:
    """Return the held-out stays of `test_set` that have a sample with a label at `lookahead`."""
    counts, stay_index = context.samples.sets[test_set].label_counts[lookahead], context.samples.stay_index
    indices = np.flatnonzero((context.test_folds >= 0) & (counts.positive + counts.negative > 0))
    attribute_names = [subgroup.attribute for subgroup in context.study.evaluation.subgroups]
    return HeldOutStays(
        lookahead=lookahead,
        stay=indices,
        patient=stay_index.patient_indices[indices],
        positive_count=counts.positive[indices],
        negative_count=counts.negative[indices],
        site=stay_index.stays["site"].gather(indices),
        fold=context.fold_names.gather(context.test_folds[indices]),
        attributes={name: stay_index.stays[name].gather(indices) for name in attribute_names},
        test_set=test_set,
    )


def count_test_groups(context: TrainingContext, test_set: str) -> Iterator[Division]:
    """Yield the patient counts of each grouping of `test_set` at each lookahead. They depend on no fit."""
    for lookahead in context.study.outcome.lookaheads:
        stays = select_held_out_stays(context, test_set, lookahead)
        yield from count_divisions(stays, build_groupings(stays, context.study.evaluation))


def evaluate_stored_predictions(
    context: TrainingContext, predictions: StoredPredictions, masks: Mapping[str, Mask]
) -> Results:
    """Return the performance tables of `predictions` and of the comparators, masked by `masks` of their test set."""
    study, stay_index, executor = context.study, context.samples.stay_index, select_prediction_executor(context)
    stays = build_stay_table(
        stay_index.patient_indices, stay_index.stays["site"], context.fold_names.gather(context.test_folds)
    )
    held_out = [select_held_out_stays(context, *key) for key in predictions.models]
    calibrated_models = [name for name, columns in predictions.columns.items() if "uncalibrated_risk" in columns]
    with show_job_progress("Evaluating"):
        thresholds, inputs = _choose_training_thresholds(context, held_out, executor), []
        for item in held_out:
            plan = plan_evaluation(item, study.evaluation, study.threshold, study.seed, masks[item.test_set])
            require_both_labels(plan)
            plan = replace(plan, held_out_sites=find_held_out_sites(stay_index.stays["site"], context.folds, item.stay))
            comparators = {
                score.name: ComparatorInput(
                    score,
                    context.find_missing_concepts(score.concepts, item.test_set),
                    thresholds[item.lookahead, score.name] if _needs_training_thresholds(item) and thresholds else None,
                )
                for score in context.comparators
            }
            models = predictions.models[item.test_set, item.lookahead]
            curves = plan_recalibration(study, plan, item, models[0])
            inputs.append(EvaluationInput(plan, stays, study.weights, models, comparators, calibrated_models, curves))
        jobs = [job.flat_map(partial(_split_risks, predictions.columns)) for job in predictions.scan(executor)]
        scores = [column for score in context.comparators for column in (score.name, f"{score.name}_missing")]
        for test_set in predictions.test_sets:
            columns, lookaheads = ["hours_to_event", *scores], study.outcome.lookaheads
            split_labels = partial(_split_labels, test_set, lookaheads, columns, context.test_folds >= 0)
            batches = context.samples.sets[test_set].scan([*columns, *map(get_label_column, lookaheads)], executor)
            jobs += [job.flat_map(split_labels) for job in batches]
        return Results.concat_results(evaluate_in_tasks(executor, jobs, inputs))


def _split_labels(
    test_set: str, lookaheads: Sequence[str], names: Sequence[str], stay_mask: np.ndarray, batch: SampleBatch
) -> Iterator[SampleColumns]:
    """Yield, for each of `lookaheads`, the label and the columns `names` of the labelled samples in `stay_mask`."""
    columns = {"stay": batch.stays, "hour": batch.hours} | {name: batch.rows[name].to_numpy() for name in names}
    for lookahead in lookaheads:
        labels = batch.rows[get_label_column(lookahead)].fill_null(-1).to_numpy()
        rows = select_column_rows(columns | {"label": labels}, (labels >= 0) & stay_mask[batch.stays])
        yield SampleColumns(test_set, lookahead, None, rows)


def _split_risks(model_columns: Mapping[str, Sequence[str]], batch: SampleBatch) -> Iterator[SampleColumns]:
    rows = pl.DataFrame(batch.rows.drop_columns("stay_id")).with_columns(stay=batch.stays).drop_nulls("label")
    for (test_set, lookahead, model), group in rows.partition_by(
        "test_set", "lookahead", "model", as_dict=True
    ).items():
        columns = {name: group[name].to_numpy() for name in ("stay", "hour", *model_columns[model])}
        yield SampleColumns(test_set, lookahead, model, columns)


def _needs_training_thresholds(stays: HeldOutStays) -> bool:
    """Return whether the other folds of `stays` cannot stand in for a fold's training samples."""
    return stays.test_set == ROLLING or stays.fold.n_unique() == 1


def _choose_training_thresholds(
    context: TrainingContext, held_out: Sequence[HeldOutStays], executor: Executor
) -> dict[tuple[str, str], np.ndarray]:
    """Return, by lookahead and comparator, the threshold of each stay's fold, chosen on its training samples.

    The result is empty if none of `held_out` needs it.
    """
    test_stays = [stays.stay for stays in held_out if _needs_training_thresholds(stays)]
    lookaheads, names = context.study.outcome.lookaheads, [score.name for score in context.comparators]
    if not test_stays or not names:
        return {}
    keys, fold_count = list(product(lookaheads, names)), len(context.folds)
    train_masks = {index: context.folds[index].train for index in np.unique(context.test_folds[np.hstack(test_stays)])}
    rule, settings, patients = (
        context.study.threshold,
        context.study.weights,
        context.samples.stay_index.patient_indices,
    )
    is_training_stay = np.any(list(train_masks.values()), axis=0)

    def route_scores(batch: SampleBatch) -> Iterator[KeyedBlob]:
        for name in names:
            for block in _split_labels(INTERNAL, lookaheads, [name], is_training_stay, batch):
                if (has_score := ~np.isnan(block.columns[name])).any():
                    blob = encode_columns(None, select_column_rows(block.columns, has_score))
                    yield KeyedBlob(keys.index((block.lookahead, name)), blob)

    def choose_thresholds(group: BlobGroup) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
        thresholds = np.full(fold_count, np.nan)
        for columns in decode_sources(group).values():
            for index, train_mask in train_masks.items():
                row_mask = train_mask[columns["stay"]]
                if (labels := columns["label"][row_mask]).any():
                    weights = compute_metric_weights(settings, labels, patients[columns["stay"][row_mask]])
                    thresholds[index] = choose_threshold(rule, columns[keys[group.key][1]][row_mask], labels, weights)
        yield keys[group.key], thresholds

    batches = context.samples.sets[INTERNAL].scan([*names, *map(get_label_column, lookaheads)], executor)
    with executor.shuffle([job.flat_map(route_scores) for job in batches], len(keys), None, keys_per_task=1) as groups:
        return {key: values[context.test_folds] for key, values in groups.flat_map(choose_thresholds).collect()}
