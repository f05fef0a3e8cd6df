"""Store a study's held-out predictions. Each lake stores only its own stays' rows, so that `forget` deletes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from icuflow.errors import IcuflowError
from icuflow.lake.lake import Lake, open_lake, reserve_lakes
from icuflow.lake.store import Partition, build_table_name
from icuflow.lake.training_stays import record_training_stays
from icuflow.settings import compute_fingerprint
from icuflow.training.column_shuffle import VALUES_PER_SAMPLE, select_column_rows
from icuflow.training.jobs import INTERNAL, ROLLING
from icuflow.training.sample_scan import SampleBatch, SampleTable, StayLookup

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from icuflow.execution.executor import Executor, Job
    from icuflow.training.context import TrainingContext
    from icuflow.training.evaluation_tasks import SampleColumns

PREDICTIONS_SCHEMA = pa.schema(
    {"stay_id": pa.string(), "hour": pa.float64()}
    | dict.fromkeys(("site", "model", "lookahead"), pa.string())
    | {"label": pa.int8(), "risk": pa.float64(), "uncalibrated_risk": pa.float64()}
    | dict.fromkeys(("patient_id", "fold", "test_set"), pa.string())
    | {"threshold": pa.float64(), "points": pa.float64()}
)
MAX_PARTITION_ROW_COUNT = 400_000


def get_predictions_table_name(study_name: str) -> str:
    """Return the name of the predictions table of `study_name` in the study's own lake."""
    return build_table_name("predictions", study_name)


def validate_predictions_table(study_name: str, lake: Lake) -> None:
    """Raise `IcuflowError` if the table for `study_name` in `lake` holds the predictions of another study."""
    table = get_predictions_table_name(study_name)
    entry = lake.manifest.tables.get(table)
    if entry and entry.about["study"] != study_name:
        raise IcuflowError(
            f"The studies '{entry.about['study']}' and '{study_name}' would share the table {table}. "
            "Give this study a name that differs in more than letter case, - and _."
        )


def select_prediction_executor(context: TrainingContext) -> Executor:
    """Return the executor of the jobs that write and evaluate the predictions of `context`."""
    row_count = sum(context.samples.sets[name].row_count for name in context.test_sets)
    return context.samples.select_executor(row_count * VALUES_PER_SAMPLE)


def assign_prediction_partitions(context: TrainingContext, model_count: int) -> np.ndarray:
    """Return each stay's partition of the predictions table of `model_count` models, which bounds a task's rows."""
    sample_counts = sum(context.samples.sets[name].sample_counts for name in context.test_sets)
    row_counts = sample_counts * (context.test_folds >= 0) * len(context.study.outcome.lookaheads) * model_count
    return ((row_counts.cumsum() - row_counts) // MAX_PARTITION_ROW_COUNT).astype(np.int32)


@dataclass(frozen=True)
class PredictionEncoder:
    """Builds rows of the predictions table in a task."""

    stays: pa.Table
    """stay_id, patient_id, site and fold, by stay index."""
    is_sampled_before_end: bool

    @classmethod
    def from_context(cls, context: TrainingContext) -> Self:
        stays = context.samples.stay_index.stays.select("stay_id", "patient_id", "site")
        table = stays.with_columns(fold=context.fold_names.gather(context.test_folds)).to_arrow()
        schema = pa.schema(dict.fromkeys(table.column_names, pa.string()))
        return cls(table.cast(schema), bool(context.study.samples.before_end))

    def build_rows(self, block: SampleColumns) -> pa.Table:
        """Return `block` in PREDICTIONS_SCHEMA. It holds a model's outputs and `label`, which is -1 if unknown."""
        columns = dict(block.columns)
        if self.is_sampled_before_end and block.test_set != ROLLING:  # The other lookaheads' samples have no label.
            columns = dict(select_column_rows(columns, columns["label"] >= 0))
        stays, names = self.stays.take(columns["stay"]), block._asdict()
        arrays = (
            {"uncalibrated_risk": columns["risk"]} | columns | dict(zip(stays.column_names, stays.columns, strict=True))
        )
        arrays["label"] = pa.array(columns["label"], pa.int8(), mask=columns["label"] < 0)
        arrays |= {name: pa.repeat(names[name], len(stays)) for name in ("test_set", "lookahead", "model")}
        nulls = pa.nulls(len(stays), pa.float64())
        return pa.table([arrays.get(name, nulls) for name in PREDICTIONS_SCHEMA.names], schema=PREDICTIONS_SCHEMA)


@dataclass(frozen=True)
class StoredPredictions:
    """The predictions tables of one run."""

    context: TrainingContext
    models: Mapping[tuple[str, str], Sequence[str]]
    """The names of the models, by test set and lookahead."""
    columns: Mapping[str, Sequence[str]]
    """By model name, the columns that describe its output."""
    partition_count: int

    @property
    def test_sets(self) -> list[str]:
        return list(dict.fromkeys(test_set for test_set, _ in self.models))

    @cached_property
    def tables(self) -> dict[int, str]:
        """The table in each lake, by lake index."""
        # The suffix distinguishes studies with the same name that were trained on different lakes.
        name, suffix = self.context.study.name, f"_{compute_fingerprint(self.context.lake.location)[:8]}"
        return {index: get_predictions_table_name(name) + (suffix if index else "") for index in self.context.lakes}

    def scan(self, executor: Executor) -> list[Job[SampleBatch]]:
        """Return a job for each lake, which yields its rows with the keys, the label and all of `columns`."""
        samples, jobs = self.context.samples, []
        columns = [
            "test_set",
            "lookahead",
            "model",
            "label",
            *(name for names in self.columns.values() for name in names),
        ]
        for index, lake in self.context.lakes.items():
            stay_indices = np.flatnonzero(samples.lake_indices == index)
            lookup = StayLookup.from_ids(samples.stay_index.stays["stay_id"].gather(stay_indices), stay_indices)
            jobs.append(SampleTable(lake, self.tables[index], lookup, index).scan(columns, executor))
        return jobs

    def build_reader(self) -> Callable[[], DataFrame]:
        """Return a function that reads these predictions from all lakes. Only calling it needs Spark."""
        readers = [
            partial(lake.store.read_frame, lake.get_snapshot(self.tables[index]), PREDICTIONS_SCHEMA.names)
            for index, lake in self.context.lakes.items()
        ]
        return lambda: reduce(lambda first, second: first.unionByName(second), (read_frame() for read_frame in readers))


def commit_predictions(
    predictions: StoredPredictions, jobs: Mapping[int, Job[Partition]], run_id: str, is_trained: bool
) -> None:
    """Replace the predictions of the study's last run in each lake.

    Args:
        predictions: The tables to write.
        jobs: By lake index, the job that yields the lake's partitions.
        run_id: The study's MLflow run.
        is_trained: Whether the run has final models, whose training stays are then recorded too.
    """
    context, tables = predictions.context, predictions.tables
    lakes = context.lakes
    training_lakes = {cohort.lake_index for cohort in context.cohorts if cohort.sample_set == INTERNAL and is_trained}
    metadata = {"study": context.study.name, "run_id": run_id, "partition_count": predictions.partition_count}
    references = {
        "other_tables": {lakes[index].location: table for index, table in tables.items() if index},
        "models": list(predictions.columns),
    }
    with reserve_lakes(lakes.values()):
        for index, lake in reversed(lakes.items()):  # the study's own lake refers to the others, so it commits last
            with lake.open_transaction() as transaction:
                transaction.write_partitions(tables[index], PREDICTIONS_SCHEMA, jobs[index])
                transaction.set_table_metadata(tables[index], metadata | ({} if index else references))
                if index in training_lakes:
                    stays = context.samples.select_patient_stays(index, context.folds[-1].train)
                    other_locations = [lakes[key].location for key in sorted(training_lakes - {index})]
                    record_training_stays(lake, transaction, run_id, stays, other_locations)


def find_prediction_tables(lake: Lake, study_name: str, run_id: str) -> list[tuple[Lake, str]]:
    """Return each lake and table that holds predictions of `run_id`, starting with `lake`, the study's own.

    Raises:
        IcuflowError: A lake is unavailable, or no longer holds the run's predictions.
    """
    primary_table = get_predictions_table_name(study_name)
    entry = lake.manifest.tables.get(primary_table)
    other_tables = entry.about.get("other_tables", {}) if entry else {}
    tables = [(lake, primary_table), *((open_lake(location), table) for location, table in other_tables.items())]
    for table_lake, table in tables:
        if table not in table_lake.manifest.tables or table_lake.manifest.tables[table].about["run_id"] != run_id:
            raise IcuflowError(
                f"The lake at {table_lake.location} no longer holds the predictions of run {run_id}. "
                f"Train {study_name} again."
            )
    return tables
