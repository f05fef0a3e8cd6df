"""Pair the stored predictions of two studies by sample, and compute the differences of their metrics, in tasks."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from icuflow.evaluation.bootstrap import Estimate, run_bootstrap
from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.group_metrics import iter_differences
from icuflow.evaluation.masking import is_small
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.evaluation.results import Row
from icuflow.evaluation.sum_metrics import build_brier_metric
from icuflow.execution.executor import BlobGroup, Executor, Job, KeyedBlob
from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.lake.identity import link_lakes
from icuflow.lake.lake import Lake
from icuflow.lake.store import Partition
from icuflow.lake.training_stays import read_linkage_stays
from icuflow.models.patient_splits import hash_patient_ids
from icuflow.models.weights import compute_metric_weights
from icuflow.study.study import Study
from icuflow.training.column_shuffle import SortedColumns, decode_sources, encode_columns, split_columns
from icuflow.training.jobs import EXTERNAL, INTERNAL, ROLLING
from icuflow.training.predictions import MAX_PARTITION_ROW_COUNT

_COLUMNS = ["test_set", "lookahead", "model", "site", "stay_id", "patient_id", "hour", "label", "risk"]
_VALUES_PER_PREDICTION = 16
"""What pairing a row costs, in feature cells. It selects the executor."""

type _StudyTables = Sequence[tuple[Lake, str]]


def compare_predictions(studies: Sequence[Study], tables: Sequence[_StudyTables], metric: str) -> list[Row]:
    """Return `metric` of each model of the first of two `studies` minus each of the second, on the samples they share.

    `tables` are the results of `find_prediction_tables` for each study. The first study's settings apply. A row has
    the columns of the `comparisons` table, and the number of `samples`.
    """
    entries = [study_tables[0][0].manifest.tables[study_tables[0][1]].about for study_tables in tables]
    models = [
        entry.get("models", [model.name for model in study.models])
        for entry, study in zip(entries, studies, strict=True)
    ]
    validation, lookaheads = studies[0].validation, studies[0].outcome.lookaheads
    test_sets = [INTERNAL, *[EXTERNAL] * bool(validation.external), *[ROLLING] * bool(validation.rolling)]
    pairs = list(product(lookaheads, test_sets, *models))
    key_count = sum(entry.get("partition_count", 1) for entry in entries)
    lakes = {lake.location: lake for study_tables in tables for lake, _ in study_tables}
    value_count = key_count * MAX_PARTITION_ROW_COUNT * _VALUES_PER_PREDICTION
    executors = [lake.select_executor(value_count) for lake in lakes.values()]
    executor = next((executor for executor in executors if isinstance(executor, SparkExecutor)), executors[0])
    linked_stays = link_lakes(dict(enumerate(map(read_linkage_stays, lakes.values()))))
    jobs = []
    for study_index, study_tables in enumerate(tables):
        for lake, table in study_tables:
            keys = linked_stays.filter(lake_number=list(lakes).index(lake.location))
            keys = keys.select("stay_id", "patient_id", "stay_key", "patient_key")
            jobs.append(_scan_table(lake, table, executor).flat_map(partial(_route_rows, study_index, keys, key_count)))

    def join_risks(group: BlobGroup) -> Iterator[KeyedBlob]:
        sources = decode_sources(group)
        for key, (lookahead, test_set, *names) in enumerate(pairs):
            first, second = (sources.get((index, test_set, lookahead, name)) for index, name in enumerate(names))
            if first and second:
                baseline = pl.DataFrame(dict(second)).drop("patient").rename({"risk": "baseline"})
                rows = pl.DataFrame(dict(first)).join(baseline, ["stay", "hour", "label"], maintain_order="left")
                if rows.height:
                    yield KeyedBlob(key, encode_columns(None, {column.name: column.to_numpy() for column in rows}))

    def compare_pair(group: BlobGroup) -> Iterator[tuple[int, Row]]:
        lookahead, test_set, *names = pairs[group.key]
        predictor, against = (f"{study.name} {name}" for study, name in zip(studies, names, strict=True))
        key_columns = {"test_set": test_set, "lookahead": lookahead, "predictor": predictor, "against": against}
        for columns in decode_sources(group).values():
            yield from ((group.key, key_columns | row) for row in _iter_paired_rows(columns, studies[0], metric))

    with (
        show_job_progress("Comparing the predictions"),
        executor.shuffle(jobs, key_count, None) as stay_groups,
        executor.shuffle([stay_groups.flat_map(join_risks)], len(pairs), None, keys_per_task=1) as pair_groups,
    ):
        return [row for _, row in sorted(dict(pair_groups.flat_map(compare_pair).collect()).items())]


def _scan_table(lake: Lake, table: str, executor: Executor) -> Job[Partition]:
    if lake.manifest.tables[table].in_parts:
        return lake.store.scan(lake.get_snapshot(table), _COLUMNS, executor)
    # Earlier versions wrote the table whole, from the driver.
    return executor.map(lambda rows: [Partition(0, rows)], [lake.read(table, _COLUMNS)])


def _route_rows(study_index: int, keys: pl.DataFrame, key_count: int, partition: Partition) -> Iterator[KeyedBlob]:
    """Yield the labelled rows of `partition` by the hash of their stay, which is the same in every lake that has it."""
    rows = pl.DataFrame(partition.rows).drop_nulls("label").with_columns(pl.col(pl.Categorical).cast(pl.String))
    id_columns = ["site", "stay_id", "patient_id"]
    # A row has no key if an append dropped its stay, or if version 0.1.0 stored it for a pooled lake.
    stays = rows.select(id_columns).unique().join(keys, ["stay_id", "patient_id"], "left")
    stay_keys = stays.select(pl.concat_str("site", pl.coalesce("stay_key", "stay_id"), separator="\0")).to_series()
    patient_keys = stays.select(pl.coalesce("patient_key", "patient_id")).to_series()
    stays = stays.select(*id_columns, stay=hash_patient_ids(stay_keys), patient=hash_patient_ids(patient_keys))
    rows = rows.join(stays, id_columns, maintain_order="left")
    for source, group in rows.partition_by("test_set", "lookahead", "model", as_dict=True).items():
        columns = {name: group[name].to_numpy() for name in ("stay", "hour", "patient", "label", "risk")}
        for key, key_columns in split_columns(columns, columns["stay"] % key_count):
            yield KeyedBlob(key, encode_columns((study_index, *source), key_columns))


def _iter_paired_rows(columns: SortedColumns, study: Study, metric: str) -> Iterator[Row]:
    """Yield `metric` of the column `risk` minus that of `baseline`, unless they cover too few patients."""
    settings, labels = study.evaluation, columns["label"]
    weights = compute_metric_weights(study.weights, labels, columns["patient"]) if study.weights.patients else None
    samples = LabelledSamples.from_arrays(labels, columns["patient"], weights)
    if samples.minority_patient_count < settings.min_events or is_small(samples.patient_count, settings.mask_below):
        return

    def estimate_metric(risk: np.ndarray) -> dict[str, Estimate]:
        statistic = build_brier_metric(risk, samples) if metric == "brier" else RankingMetrics(risk, samples)
        return {metric: run_bootstrap({None: statistic}, samples.patient, settings, study.seed)[None][metric]}

    for row in iter_differences(estimate_metric(columns["risk"]), estimate_metric(columns["baseline"])):
        yield row | {"samples": labels.size}
