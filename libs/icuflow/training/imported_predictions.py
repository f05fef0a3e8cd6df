"""Match a user's risks with a study's held-out samples in tasks, and store them as the study's predictions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from icuflow.errors import IcuflowError
from icuflow.execution.executor import BlobGroup, Job, KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.lake.store import Partition
from icuflow.readers.batch import Batch
from icuflow.readers.scanning import Scan, plan_scan_jobs
from icuflow.study.outcome import get_label_column
from icuflow.training.column_shuffle import Columns, decode_sources, encode_columns, select_column_rows, split_columns
from icuflow.training.context import TrainingContext
from icuflow.training.evaluation_tasks import SampleColumns
from icuflow.training.jobs import ROLLING
from icuflow.training.prediction_tables import OPTIONAL_OUTPUTS, RiskKey, open_prediction_table
from icuflow.training.predictions import (
    PredictionEncoder,
    StoredPredictions,
    assign_prediction_partitions,
    commit_predictions,
    select_prediction_executor,
)
from icuflow.training.sample_scan import SampleBatch

MAX_MODEL_COUNT = 20
_SECOND = (pl.col("hour") * 3600).round().cast(pl.Int64).alias("second")
"""Hours are matched to the second, so that they survive float32 and decimal text."""

type _Counts = Counter[tuple[RiskKey, str]]
"""For some risks, the number of rows of a kind: `duplicate`, `unknown`, `labelled`, or with an optional output."""


@dataclass(frozen=True)
class MatchedPredictions:
    """A user's risks, which cover the held-out samples of `predictions.models`."""

    predictions: StoredPredictions
    """The tables that `store_predictions` writes."""
    groups: Job[BlobGroup]

    def store_predictions(self, run_id: str) -> None:
        """Replace the predictions of the study's last run in its lakes. Raises IcuflowError if one is not writable."""
        context, models = self.predictions.context, self.predictions.models
        encoder, lake_indices = PredictionEncoder.from_context(context), context.samples.lake_indices

        def build_partition(lake_index: int, group: BlobGroup) -> Iterator[Partition]:
            tables = [
                encoder.build_rows(block._replace(columns=select_column_rows(block.columns, in_lake)))
                for block in _match_rows(group, Counter())
                if block.model in models.get((block.test_set, block.lookahead), ())
                and (in_lake := lake_indices[block.columns["stay"]] == lake_index).any()
            ]
            if tables:
                yield Partition(group.key, pa.concat_tables(tables))

        jobs = {index: self.groups.flat_map(partial(build_partition, index)) for index in context.lakes}
        with show_job_progress("Storing the predictions"):
            commit_predictions(self.predictions, jobs, run_id, is_trained=False)


@contextmanager
def match_predictions(context: TrainingContext, table: Any, default_model: str) -> Iterator[MatchedPredictions]:
    """Validate the risks in `table` against the held-out samples of `context`, and yield them. Nothing is written.

    Args:
        context: The study, with its samples and folds.
        table: A frame, a path, or the name of a Spark table.
        default_model: The name of the model, if `table` has no column `model`.

    Raises:
        IcuflowError: A row is invalid, unknown or a duplicate, or a labelled held-out sample has no risk.
    """
    selection, parser = open_prediction_table(context, table, default_model)
    executor = select_prediction_executor(context) if selection.table.files else context.lake.select_executor(None)
    partitions, is_held_out = assign_prediction_partitions(context, 1), context.test_folds >= 0
    labels = [get_label_column(lookahead) for lookahead in context.study.outcome.lookaheads]

    def route_columns(source: RiskKey | str, columns: Columns) -> Iterator[KeyedBlob]:
        for key, key_columns in split_columns(columns, partitions[columns["stay"]]):
            yield KeyedBlob(key, encode_columns(source, key_columns))

    def route_risks(batches: Iterator[Batch]) -> Iterator[KeyedBlob]:
        return (blob for batch in batches for item in parser.parse_batch(batch) for blob in route_columns(*item))

    def route_samples(test_set: str, batch: SampleBatch) -> Iterator[KeyedBlob]:
        batch = batch.select_rows(is_held_out[batch.stays])
        columns = {name: batch.rows[name].fill_null(-1).to_numpy() for name in labels}
        return route_columns(test_set, {"stay": batch.stays, "hour": batch.hours, **columns})

    jobs = plan_scan_jobs(executor, [Scan(selection, route_risks)])
    for name in context.test_sets:
        jobs += [
            job.flat_map(partial(route_samples, name)) for job in context.samples.sets[name].scan(labels, executor)
        ]
    partition_count = int(partitions.max()) + 1
    with executor.shuffle(jobs, partition_count, None) as groups:
        with show_job_progress("Matching the predictions"):
            counts: _Counts = sum(groups.flat_map(_count_rows).collect(), Counter())
        _reject_extra_rows(counts)
        models = _list_complete_models(context, counts, parser.has_test_set)
        columns = {name: _list_outputs(name, counts) for name in next(iter(models.values()))}
        yield MatchedPredictions(StoredPredictions(context, models, columns, partition_count), groups)


def _count_rows(group: BlobGroup) -> Iterator[_Counts]:
    counts: _Counts = Counter()
    for test_set, lookahead, model, columns in _match_rows(group, counts):
        key, is_labelled = RiskKey(test_set, lookahead, str(model)), columns["label"] >= 0
        counts[key, "labelled"] += int(is_labelled.sum())
        counts[key, "uncalibrated_risk"] += int((columns["uncalibrated_risk"] != columns["risk"]).sum())
        for name in {"threshold", "points"} & columns.keys():
            counts[key, name] += int((is_labelled & ~np.isnan(columns[name])).sum())
    yield counts


def _match_rows(group: BlobGroup, counts: _Counts) -> Iterator[SampleColumns]:
    """Yield the risks in `group` with their samples' `label`, and add the duplicate and unknown rows to `counts`."""
    sources = decode_sources(group)
    frames = {source: pl.DataFrame(dict(columns)).with_columns(_SECOND) for source, columns in sources.items()}
    samples = {source: frame for source, frame in frames.items() if isinstance(source, str)}
    for key in sorted((source for source in frames if source not in samples), key=str):
        risks = frames[key].drop("hour").unique(["stay", "second"], maintain_order=True).with_row_index()
        counts[key, "duplicate"] += frames[key].height - risks.height
        is_matched = np.zeros(risks.height, bool)
        for test_set in sorted(samples.keys() & {key.test_set} if key.test_set else samples):
            labels = samples[test_set].select("stay", "hour", "second", label=get_label_column(key.lookahead))
            rows = labels.join(risks, ["stay", "second"], maintain_order="left").fill_nan(None)
            is_matched[rows["index"].to_numpy()] = True
            rows = rows.with_columns(pl.col("uncalibrated_risk").fill_null(pl.col("risk"))).drop("index", "second")
            if rows.height:
                columns = {column.name: column.to_numpy() for column in rows if column.count()}
                yield SampleColumns(test_set, key.lookahead, key.model, columns)
        counts[key, "unknown"] += int((~is_matched).sum())


def _reject_extra_rows(counts: _Counts) -> None:
    problems = {
        "duplicate": "are duplicates: another row has the same stay_id and hour. Keep one, or tell them apart by a "
        "column model or test_set.",
        "unknown": "are unknown: their stay has no sample at that hour. Use the stay_id and hour of export_dataset.",
    }
    for kind, problem in problems.items():
        if key := min((key for key, key_kind in +counts if key_kind == kind), key=str, default=None):
            raise IcuflowError(
                f"predictions: {counts[key, kind]:,} rows of model '{key.model}' at lookahead {key.lookahead} {problem}"
            )


def _list_complete_models(
    context: TrainingContext, counts: _Counts, has_test_set: bool
) -> Mapping[tuple[str, str], Sequence[str]]:
    """Return the models by test set and lookahead. Each must cover the main test set, and all or none of another."""
    names = {key.model for key, _ in counts}
    if not 1 <= len(names) <= MAX_MODEL_COUNT:
        cause = f"it has {len(names):,} models, and the limit is {MAX_MODEL_COUNT}"
        raise IcuflowError(f"predictions: {cause if names else 'all held-out samples are missing: none has a risk'}.")
    study_order = {config.name: index for index, config in enumerate(context.study.fit_configs)}
    models = defaultdict(list)
    for lookahead in context.study.outcome.lookaheads:
        for test_set in context.test_sets:
            label_counts = context.samples.sets[test_set].label_counts[lookahead]
            expected_count = int((label_counts.positive + label_counts.negative)[context.test_folds >= 0].sum())
            for name in sorted(names, key=lambda name: (study_order.get(name, len(study_order)), name)):
                count = counts[RiskKey(test_set, lookahead, name), "labelled"]
                # Without a column test_set, some rolling samples coincide with those of the main test set.
                is_omitted = test_set != context.test_sets[0] and (
                    not count or (test_set == ROLLING and not has_test_set)
                )
                if count == expected_count:
                    models[test_set, lookahead].append(name)
                elif not is_omitted:
                    raise IcuflowError(
                        f"predictions: the risk of model '{name}' at lookahead {lookahead} is missing for "
                        f"{expected_count - count:,} of the {expected_count:,} labelled samples of the {test_set} test "
                        "set. Give a risk for each row of export_dataset that has a fold and a label."
                    )
    return dict(models)


def _list_outputs(model: str, counts: _Counts) -> list[str]:
    """Return the columns of `model` to evaluate: those that all its labelled rows have."""
    totals = Counter[str]()
    for (key, kind), count in counts.items():
        totals[kind] += count if key.model == model else 0
    is_used = {name: totals[name] == totals["labelled"] for name in OPTIONAL_OUTPUTS}
    is_used["uncalibrated_risk"] = totals["uncalibrated_risk"] > 0  # It counts the rows that differ from `risk`.
    return ["risk", *(name for name in OPTIONAL_OUTPUTS if is_used[name])]
