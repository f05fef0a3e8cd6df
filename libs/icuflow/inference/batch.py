"""Writes a model's table of risks to a lake, rescoring only the partitions whose inputs changed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa

from icuflow.cleaning.timestamps import format_instant
from icuflow.cohort.samples import Samples, compute_last_sample_time, generate_samples
from icuflow.errors import IcuflowError
from icuflow.execution.job_progress import show_job_progress
from icuflow.features.calculator import FeatureCalculator
from icuflow.inference.inputs import get_scoring_cohorts, resolve_input_columns
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest
from icuflow.lake.staleness import (
    PartitionCounts,
    compute_partition_hashes,
    find_stale_partitions,
    refresh_partitions,
    sum_partition_counts,
)
from icuflow.lake.store import Partition, build_table_name
from icuflow.progress import print_warning
from icuflow.serving.package import FetchedModel
from icuflow.serving.status import Status, compute_statuses, has_null_risk
from icuflow.settings import compute_fingerprint
from icuflow.study.cohort import Cohort
from icuflow.timelines.batch import get_timestamps
from icuflow.tracking.flavor import fetch_model

MAX_DRIVER_COUNT = 5

_RISK_SCHEMA = pa.schema(
    {"stay_id": pa.string(), "hour": pa.float64(), "risk": pa.float64()}
    | dict.fromkeys(("status", "model", "model_version"), pa.string())
)
_DRIVERS_FIELD = pa.field("drivers", pa.list_(pa.struct({"concept": pa.string(), "effect": pa.float64()})))


@dataclass(frozen=True)
class ScoringResult:
    """The name and the counts of a table of risks."""

    table: str
    model: FetchedModel
    risk_count: int
    stay_count: int
    unscored_stay_count: int
    """The number of stays that were not in the unit at any of the times scored."""
    status_counts: dict[str, int]
    """The number of rows with each status that occurs."""


@dataclass(frozen=True)
class ScoringTask:
    """All that a task needs to score its partition."""

    model: FetchedModel
    extract_time: int
    as_of_time: int | None
    """The time at which to score every stay in the unit, or None for the model's own sample times."""
    cohorts: tuple[Cohort, ...] | None = None
    """The model's cohorts as the lake can evaluate them. None applies them as the model stores them."""

    @property
    def schema(self) -> pa.Schema:
        """The schema of the table of risks."""
        return _RISK_SCHEMA if self.as_of_time is None else _RISK_SCHEMA.append(_DRIVERS_FIELD)

    @property
    def reference_time(self) -> int:
        """`as_of_time`, or by default `extract_time`."""
        return self.extract_time if self.as_of_time is None else self.as_of_time

    def is_in_unit(self, stays: pa.Table) -> np.ndarray:
        """Return the mask of the `stays` that are in the unit at `reference_time`, whose rows depend on that time."""
        is_admitted = get_timestamps(stays, "admit_time") <= self.reference_time
        return is_admitted & (compute_last_sample_time(stays, self.extract_time) >= self.reference_time)

    def score_partition(self, partition: Partition) -> Iterator[Partition | PartitionCounts]:
        """Yield the risks of `partition` in batches, and then its counts of stays, risks and statuses."""
        rows, manifest = partition.rows, self.model.package.manifest
        if self.as_of_time is not None:
            rows = rows.filter(self.is_in_unit(rows))
        if not rows.num_rows:
            return
        calculator = FeatureCalculator(manifest.definition, rows)
        if self.as_of_time is None:
            samples = generate_samples(manifest.definition.samples, rows, calculator.timelines, self.extract_time)
        else:
            samples = Samples.from_stay_times(np.full(rows.num_rows, self.as_of_time))
        cohorts = manifest.cohorts if self.cohorts is None else self.cohorts
        statuses, offset = compute_statuses(calculator, samples, cohorts, manifest.rolling), 0
        for batch in calculator.split_samples(samples):
            risks = self._score_batch(calculator, batch, statuses[offset : offset + len(batch)])
            yield Partition(partition.partition_index, risks)
            offset += len(batch)
        counts = {"stays": len(np.unique(samples.stay)), "risks": len(samples), **Counter(statuses)}
        yield PartitionCounts(partition.partition_index, counts)

    def _score_batch(self, calculator: FeatureCalculator, samples: Samples, statuses: np.ndarray) -> pa.Table:
        matrix, is_null = calculator.compute_features(samples).T, has_null_risk(statuses)
        columns = [
            calculator.rows["stay_id"].take(samples.stay),
            samples.compute_hours(calculator.rows),
            pa.array(self.model.package.group.predict_risk(matrix), mask=is_null),
            pa.array(statuses, pa.string()),
            *(pa.repeat(text, len(samples)) for text in (self.model.name, self.model.version)),
        ]
        if self.as_of_time is not None:
            columns.append(self._compute_drivers(matrix, is_null))
        return pa.table(columns, schema=self.schema)

    def _compute_drivers(self, matrix: np.ndarray, is_null: np.ndarray) -> pa.Array:
        """Return the inputs with the largest absolute SHAP values for each row of `matrix`; none where `is_null`."""
        package = self.model.package
        effects = np.where(is_null[:, None], 0, package.compute_effects(matrix)[:, :-1])
        top_indices = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :MAX_DRIVER_COUNT]
        drivers = [
            [(package.input_names[index], row[index]) for index in indices if row[index]]
            for row, indices in zip(effects.tolist(), top_indices.tolist(), strict=True)
        ]
        return pa.array(drivers, _DRIVERS_FIELD.type)


def load_scoring_model(model_uri: str) -> FetchedModel:
    """Fetch the model at `model_uri`, and warn if it was trained on synthetic records."""
    model = fetch_model(model_uri)
    if model.package.manifest.about.generated:
        print_warning("this model was trained on generated records, so its risks say nothing about real patients.")
    return model


def write_risks(
    model: FetchedModel, lake: Lake, as_of: str | datetime | None = None, latest: bool = False
) -> ScoringResult:
    """Update the table of the risks of `model` in `lake`, and return its name and counts.

    Args:
        as_of: Score the stays in the unit at this time, rather than every stay at the model's sample times.
        latest: Score the stays in the unit at the extract time.

    Raises:
        IcuflowError: If `lake` lacks an input of `model`, or `as_of` is invalid or is combined with `latest`.
    """
    if as_of is not None and latest:
        raise IcuflowError("Give as_of (--as-of) or latest (--latest), not both.")
    extract_time, stays = lake.manifest.extract_time, lake.read("stays")
    columns = resolve_input_columns(model.package, lake, stays)
    prefix, as_of_time = ("latest_risks", extract_time) if latest else ("risks", None)
    if as_of is not None:
        prefix, as_of_time = "past_risks", _parse_as_of(as_of, lake.manifest)
    cohorts = get_scoring_cohorts(model.package.manifest, lake, stays)
    task = ScoringTask(model, extract_time, as_of_time, cohorts)
    table = build_table_name(prefix, model.name.rpartition(".")[2])
    model_key = model.name, model.version, model.package.compute_digest()
    fingerprint = compute_fingerprint(*model_key, *columns, *cohorts, *task.schema.names)
    hashes = compute_partition_hashes(lake, stays, fingerprint, task.is_in_unit(stays), str(task.reference_time))
    if (stale_partitions := find_stale_partitions(lake, table, hashes)) != frozenset():
        with lake.open_transaction(unchanged="timelines") as transaction, show_job_progress("Scoring"):
            refresh_partitions(transaction, table, task.schema, columns, task.score_partition, hashes, stale_partitions)
    counts = sum_partition_counts(lake.manifest.tables[table])
    status_counts, stay_count = {status.value: counts[status] for status in Status if counts[status]}, counts["stays"]
    return ScoringResult(table, model, counts["risks"], stay_count, stays.num_rows - stay_count, status_counts)


def _parse_as_of(as_of: str | datetime, manifest: Manifest) -> int:
    as_of_time = manifest.parse_time(as_of, "as_of")
    if as_of_time > manifest.extract_time:
        time_zone = "UTC" if manifest.source.zoned_times else manifest.get_time_format().time_zone
        raise IcuflowError(
            "as_of must be a time no later than the lake's extract time, "
            f"{format_instant(manifest.extract_time, time_zone)}. For the newest risks, use latest (--latest)."
        )
    return as_of_time
