"""Evaluate predictions in tasks. A shuffle brings each part of a plan the columns that it needs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from icuflow.evaluation.cell_matrix import iter_blocks
from icuflow.evaluation.inputs import Comparator, HeldOutSamples, ModelRisks
from icuflow.evaluation.performance import EvaluationPart, EvaluationPlan, PartResult
from icuflow.evaluation.predictors import PredictorKey
from icuflow.evaluation.recalibration_curve import RecalibrationPlan
from icuflow.evaluation.results import Results
from icuflow.execution.executor import BlobGroup, Executor, Job, KeyedBlob
from icuflow.execution.memory import release_unused_memory
from icuflow.models.weights import compute_metric_weights
from icuflow.severity.score import Score
from icuflow.study.models import Weights
from icuflow.thread_limits import limit_native_threads
from icuflow.training.column_shuffle import Columns, SortedColumns, decode_sources, encode_columns
from icuflow.training.site_validation import encode_curve_rows, evaluate_curve_rows

type _Sources = dict[PredictorKey | None, SortedColumns]
"""The columns of each model's predictors, and under None those of the samples."""


class SampleColumns(NamedTuple):
    """Columns of some labelled samples of one test set and lookahead."""

    test_set: str
    lookahead: str
    model: str | None
    """If None, the columns are `label`, `hours_to_event` and those of the comparators. Otherwise they are the model's
    `risk`, and any of `uncalibrated_risk`, `threshold` and `points`. Each model covers all labelled samples."""
    columns: Columns


@dataclass(frozen=True)
class ComparatorInput:
    """A comparator, and what the driver knows about it."""

    score: Score
    missing_inputs: tuple[str, ...]
    thresholds: np.ndarray | None
    """By stay index. If None, each fold's is chosen on the other folds."""


@dataclass(frozen=True)
class EvaluationInput:
    """All that tasks need, besides the samples, to evaluate one test set and lookahead."""

    plan: EvaluationPlan
    stays: pl.DataFrame
    """The int32 `patient`, and the `site` and `fold` as enums, by stay index."""
    weights: Weights
    models: Sequence[str]
    comparators: Mapping[str, ComparatorInput] = field(default_factory=dict)
    calibrated_models: Collection[str] = ()
    """The models that have an `uncalibrated_risk`."""
    recalibration: RecalibrationPlan | None = None
    """It runs in a task of its own, which receives only the samples of its patients."""

    def split_parts(self) -> list[EvaluationPart]:
        """Return the parts of `plan` for the models and the comparators."""
        keys = [PredictorKey(name, kind) for name in self.models for kind in ("model", "uncalibrated")]
        keys = [key for key in keys if key.kind == "model" or key.predictor in self.calibrated_models]
        return self.plan.split_parts([*keys, *(PredictorKey(name, "comparator") for name in self.comparators)])

    def evaluate_part(self, part: EvaluationPart, sources: _Sources) -> PartResult:
        """Run `part` on `sources`, which are released once decoded."""
        score_masks = {name: ~np.isnan(sources[None][name]) for name in self.comparators}
        return self.plan.evaluate_part(part, partial(self._load_samples, part, sources), score_masks)

    def _load_samples(self, part: EvaluationPart, sources: _Sources) -> HeldOutSamples:
        columns = sources.pop(None)
        assert all(risks.row_count == columns.row_count for risks in sources.values()), "a labelled sample has no risk"
        names = dict.fromkeys(name for name, kind in part.predictors if kind != "comparator")
        models = {name: _decode_risks(sources, name, part) for name in names}
        release_unused_memory()  # The models' blobs were small allocations, which large arrays do not reuse.
        hour, stay, label = _narrow_exactly(columns["hour"]), columns["stay"], columns["label"]
        patient = self.stays["patient"].to_numpy()[stay]
        weight = compute_metric_weights(self.weights, label, patient) if self.weights.patients else None
        comparators = {
            name: _decode_comparator(self.comparators[name], columns, stay)
            for name, kind in part.predictors
            if kind == "comparator"
        }
        # Gathering all rows at once would copy the indices twice, in memory that Polars keeps.
        names_by_row = pl.concat(self.stays.select("site", "fold")[stay[block]] for block in iter_blocks(stay.size))
        return HeldOutSamples(
            lookahead=self.plan.lookahead,
            label=label,
            patient=patient,
            stay=stay,
            hour=hour,
            hours_to_event=columns["hours_to_event"],
            site=names_by_row["site"],
            fold=names_by_row["fold"],
            models=models,
            comparators=comparators,
            weight=weight,
            test_set=self.plan.test_set,
        )


def _narrow_exactly(values: np.ndarray) -> np.ndarray:
    """Return `values` as float32 if that changes none of them."""
    narrow_values = values.astype(np.float32)
    return narrow_values if np.array_equal(narrow_values, values) else values


def _decode_risks(sources: _Sources, name: str, part: EvaluationPart) -> ModelRisks:
    """Remove the model `name` from `sources`, and decode only the columns that `part` reads."""
    uncalibrated, columns = (sources.pop(PredictorKey(name, kind), None) for kind in ("uncalibrated", "model"))
    raw = uncalibrated["uncalibrated_risk"] if uncalibrated else None
    if columns is None:
        assert raw is not None
        return ModelRisks(raw, raw, None)  # The part evaluates only `raw`.
    threshold = columns.defer_column("threshold") if "threshold" in columns else None
    return ModelRisks(columns["risk"], raw, threshold, columns.get("points") if part.has_pooled_tables else None)


def _split_sources(block: SampleColumns) -> Iterator[tuple[PredictorKey | None, Columns]]:
    """Yield the columns of `block` for each predictor, or for all if they are not a model's."""
    columns = dict(block.columns)
    if block.model is not None and (raw := columns.pop("uncalibrated_risk", None)) is not None:
        keys = {name: columns[name] for name in ("stay", "hour")}
        yield PredictorKey(block.model, "uncalibrated"), keys | {"uncalibrated_risk": raw}
    yield None if block.model is None else PredictorKey(block.model, "model"), columns


def _decode_comparator(comparator: ComparatorInput, columns: SortedColumns, stay: np.ndarray) -> Comparator:
    points, thresholds = columns[comparator.score.name], comparator.thresholds
    return Comparator(
        score=points,
        risk=comparator.score.compute_risk(points),
        missing=columns[f"{comparator.score.name}_missing"],
        missing_inputs=comparator.missing_inputs,
        threshold=None if thresholds is None else thresholds.astype(points.dtype)[stay],
    )


def build_stay_table(patients: np.ndarray, sites: pl.Series, folds: pl.Series) -> pl.DataFrame:
    """Return `EvaluationInput.stays` from the dense patient index, the site and the fold name of each stay."""
    names = {"site": sites, "fold": folds}
    enums = {name: values.cast(pl.Enum(values.drop_nulls().unique().sort())) for name, values in names.items()}
    return pl.DataFrame({"patient": patients.astype(np.int32), **enums})


def evaluate_in_tasks(
    executor: Executor, jobs: Sequence[Job[SampleColumns]], inputs: Sequence[EvaluationInput]
) -> list[Results]:
    """Return the performance tables of each of `inputs`, from the samples that `jobs` of `executor` yield."""
    parts = [(index, part) for index, item in enumerate(inputs) for part in item.split_parts()]
    curve_plans = {len(parts) + index: item.recalibration for index, item in enumerate(inputs) if item.recalibration}
    routes = defaultdict(list)
    for key, (index, part) in enumerate(parts):
        for source in (None, *part.predictors):
            routes[inputs[index].plan.test_set, inputs[index].plan.lookahead, source].append(key)

    def route_columns(block: SampleColumns) -> Iterator[KeyedBlob]:
        for source, columns in _split_sources(block) if len(block.columns["stay"]) else ():
            blob = encode_columns(source, columns)
            yield from (KeyedBlob(key, blob) for key in routes[block.test_set, block.lookahead, source])
        for key, plan in curve_plans.items():
            if curve_blob := encode_curve_rows(plan, *block):
                yield KeyedBlob(key, curve_blob)

    def evaluate_group(group: BlobGroup) -> Iterator[tuple[int, Any]]:
        if group.key in curve_plans:
            yield group.key, evaluate_curve_rows(curve_plans[group.key], decode_sources(group))
        elif group.key < len(parts):  # An input without a curve leaves its key empty.
            index, part = parts[group.key]
            yield group.key, inputs[index].evaluate_part(part, decode_sources(group))

    blobs = [job.flat_map(route_columns) for job in jobs]
    key_count = max(curve_plans) + 1 if curve_plans else len(parts)
    with limit_native_threads(), executor.shuffle(blobs, key_count, None, keys_per_task=1) as groups:
        results = dict(groups.flat_map(evaluate_group).collect())
    tables = [
        item.plan.merge_results(results[key] for key, (part_index, _) in enumerate(parts) if part_index == index)
        for index, item in enumerate(inputs)
    ]
    return [Results.concat_results([item, results.get(key, Results())]) for key, item in enumerate(tables, len(parts))]
