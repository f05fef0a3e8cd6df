"""The rows of an exported dataset: a study's samples with their keys, folds, features and labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from icuflow.execution.executor import Executor, Job
from icuflow.features.columns import list_value_columns
from icuflow.training.context import TrainingContext
from icuflow.training.jobs import INTERNAL
from icuflow.training.sample_scan import SampleBatch


@dataclass(frozen=True)
class _StayColumn:
    """A dictionary-encoded value for each stay, which keeps a task's closure small."""

    values: pa.Array
    indices: np.ndarray

    @classmethod
    def from_values(cls, values: pa.Array) -> Self:
        encoded = values.cast(pa.string()).dictionary_encode(null_encoding="encode")
        return cls(encoded.dictionary, encoded.indices.to_numpy())

    def select_stays(self, stays: np.ndarray) -> pa.Array:
        return self.values.take(self.indices[stays])


def scan_dataset(context: TrainingContext, executor: Executor) -> list[Job[pa.Table]]:
    """Return jobs of `executor` that yield every sample of `context`, in tables of one schema."""
    value_columns = list_value_columns(context.study, context.features.definition.columns)
    fold_names = context.fold_names.to_list()
    stay_columns = {
        "site": _StayColumn.from_values(context.samples.stay_index.stays["site"].to_arrow()),
        "fold": _StayColumn(pa.array([None, *fold_names], pa.string()), context.test_folds + 1),
        "training_folds": _encode_training_folds(context),
    }
    return [
        job.flat_map(partial(_build_rows, name, stay_columns, value_columns))
        for name, sample_set in context.samples.sets.items()
        for job in sample_set.scan(["patient_id", *value_columns], executor)
    ]


def _encode_training_folds(context: TrainingContext) -> _StayColumn:
    """List the folds that train on each stay. A stay's `fold` does not imply them, if its patient is in two sites."""
    names = context.fold_names.to_numpy()
    is_used = [fold.test.any() for fold in context.folds]  # the final model's fold has only external test stays
    masks = np.column_stack([fold.train & is_tested for fold, is_tested in zip(context.folds, is_used, strict=True)])
    patterns, indices = np.unique(np.packbits(masks, axis=1), axis=0, return_inverse=True)
    lists = [names[np.unpackbits(pattern, count=len(names)) > 0].tolist() for pattern in patterns]
    return _StayColumn(pa.array(lists, pa.list_(pa.string())), indices.ravel().astype(np.int32))


def _build_rows(
    test_set: str, stay_columns: dict[str, _StayColumn], value_columns: list[str], batch: SampleBatch
) -> Iterator[pa.Table]:
    for block in batch.iter_blocks():
        rows = block.rows
        site, fold, training_folds = (column.select_stays(block.stays) for column in stay_columns.values())
        if test_set != INTERNAL:
            training_folds = pa.repeat(pa.scalar([], training_folds.type), len(block))
        keys = {
            "stay_id": rows["stay_id"].cast(pa.string()),
            "hour": rows["hour"],
            "patient_id": rows["patient_id"].cast(pa.string()),
            "site": site,
            "test_set": pa.repeat(test_set, len(block)),
            "fold": fold,
            "training_folds": training_folds,
        }
        yield pa.table([*keys.values(), *rows.select(value_columns).columns], [*keys, *value_columns])
