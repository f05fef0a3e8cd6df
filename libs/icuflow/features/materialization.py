"""Writes a study's feature table to the lake, rebuilding only the partitions whose inputs changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pyarrow as pa

from icuflow.cohort.feasibility import estimate_sample_count, validate_feasibility, validate_outcome_units
from icuflow.cohort.user_tables import UserTableReader, UserTables
from icuflow.errors import IcuflowError
from icuflow.execution.job_progress import show_job_progress
from icuflow.features.attributes import get_source_columns
from icuflow.features.definition import RESERVED_COLUMNS, FeatureDefinition, define_features
from icuflow.features.plan import CaseCounts, CohortFlow, FeaturePlan
from icuflow.labels.cases import LabelCase
from icuflow.labels.censoring import FollowUp
from icuflow.labels.lost_stays import find_lost_stays
from icuflow.labels.stay_events import EVENT_COLUMNS
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest, TableEntry
from icuflow.lake.staleness import (
    PartitionCounts,
    compute_partition_hashes,
    find_stale_partitions,
    refresh_partitions,
    sum_partition_counts,
)
from icuflow.lake.store import Partition
from icuflow.progress import print_warning
from icuflow.severity.catalog import load_score
from icuflow.study.cohort import Between, Cohort
from icuflow.study.concepts import list_stored_inputs
from icuflow.study.features import CONCEPT_SELECTORS
from icuflow.study.study import Study
from icuflow.timelines.batch import READ_COLUMNS
from icuflow.timelines.schema import OBSERVED_FROM, STAYS_SCHEMA

_SAMPLE_COUNT_KEY = "samples"
_CASE_KEY_PREFIX = "case/"


@dataclass(frozen=True)
class FeatureTable:
    """A feature table in a lake. `table` is its name."""

    table: str
    definition: FeatureDefinition
    flow: CohortFlow
    row_count: int
    partial_scores: dict[str, tuple[str, ...]]
    """The scores that are computed without some of their concepts, and those concepts."""
    case_counts: CaseCounts
    warnings: tuple[str, ...]
    """The rows of the study's own tables that are not used."""


def materialize_features(
    study: Study, lake: Lake, definition: FeatureDefinition | None = None, rebuild: bool = False
) -> FeatureTable:
    """Return the feature table of `study` in `lake`, after computing the partitions that are absent or stale.

    Args:
        definition: Replaces the study's features, to reproduce the exact columns of another lake.
        rebuild: Whether to compute every partition, even if it is current.

    Raises:
        IcuflowError: If `lake` cannot support `study`, or the study leaves no samples.
    """
    stays = lake.read("stays")
    plan = plan_features(study, lake, stays, definition=definition)
    for warning in plan.user_tables.warnings:
        print_warning(warning)
    table, measured = f"features_{plan.compute_fingerprint()}", study.cohort.measured
    measured_concepts = str(sorted(plan.present_concepts.intersection(measured.concepts))) if measured else ""
    open_stay_mask = plan.follow_up.get_affected_stays(stays, plan.outcome)
    hashes = compute_partition_hashes(lake, stays, measured_concepts, open_stay_mask, str(plan.follow_up))
    stale_partitions = None if rebuild else find_stale_partitions(lake, table, hashes)
    if stale_partitions != frozenset():
        columns, task = _list_input_columns(plan, stays), partial(_compute_partition, plan)
        with lake.open_transaction(unchanged="timelines") as transaction, show_job_progress("Computing features"):
            refresh_partitions(transaction, table, plan.schema, columns, task, hashes, stale_partitions)
            flow, row_count, _ = _read_counts(transaction.build_manifest().tables[table])
            if not row_count:
                steps = "; ".join(f"{criterion}: {stay_count:,}" for criterion, stay_count in flow)
                raise IcuflowError(f"The study leaves no samples ({steps}). Widen the cohort, or sample earlier.")
    flow, row_count, case_counts = _read_counts(lake.manifest.tables[table])
    partial_scores = _report_absent_concepts(plan)
    return FeatureTable(table, plan.definition, flow, row_count, partial_scores, case_counts, plan.user_tables.warnings)


def plan_features(
    study: Study,
    lake: Lake,
    stays: pa.Table,
    concepts: Collection[str] | None = None,
    definition: FeatureDefinition | None = None,
) -> FeaturePlan:
    """Return the plan of the feature table of `study` in `lake`, whose stays table is `stays`.

    Args:
        concepts: If given, the windows are limited to these concepts, and `concepts: all` expands to them.
        definition: Replaces the study's features.

    Raises:
        IcuflowError: If `lake` cannot support `study`, or two columns would have the same name.
    """
    manifest = lake.manifest
    validate_feasibility(study, manifest.source, manifest.present, stays)
    validate_outcome_units(study.outcome, manifest.concepts)
    estimate_sample_count(study, stays, manifest.extract_time)
    user_tables = read_user_tables(study, manifest, stays)
    scored_study = study.model_copy(update={"samples": user_tables.schedule or study.samples})
    definition = definition or define_features(
        scored_study if concepts is None else _restrict_concepts(scored_study, concepts),
        manifest.concepts,
        manifest.present if concepts is None else concepts,
        stays,
        manifest.source.hindsight,
    )
    comparators = tuple(load_score(name) for name in study.comparators)
    column_names = [*(score.name for score in comparators), *RESERVED_COLUMNS, *definition.columns]
    for name, count in Counter(column_names).items():
        if count > 1 and name != "age":  # The comparator `age` is the same column as the feature.
            raise IcuflowError(f"comparators: two columns would be named {name}.")
    lost_times = find_lost_stays(stays, manifest.extract_time, partial(lake.read, "timelines"))
    follow_up = FollowUp.from_stays(stays, study.outcome, manifest.extract_time, lost_times)
    if user_tables.onsets_observed_until is not None:
        follow_up = follow_up.limit_observation(stays, user_tables.onsets_observed_until)
    cohort, present_concepts = resolve_cohort_times(study.cohort, manifest), frozenset(manifest.present)
    return FeaturePlan(
        definition, cohort, study.samples, study.outcome, comparators, follow_up, present_concepts, user_tables
    )


def read_user_tables(study: Study, manifest: Manifest, stays: pa.Table) -> UserTables:
    """Read the tables that `study` names for the lake of `manifest` and `stays`. Raises IcuflowError if invalid."""
    if not (study.outcome.onsets or study.outcome.labels or study.samples.times):
        return UserTables()
    reader = UserTableReader(
        stays,
        manifest.extract_time,
        manifest.ingest_extract_time,
        manifest.get_time_format(),
        manifest.source.zoned_times,
    )
    return reader.read_tables(study)


def resolve_cohort_times(cohort: Cohort, manifest: Manifest) -> Cohort:
    """Return `cohort` with the dates and times in its `where` read in the time zone of the lake of `manifest`.

    Raises IcuflowError for a time that cannot be compared with the lake's, as `Manifest.parse_time` does.
    """
    time_zone = manifest.get_time_format().time_zone

    def resolve_bound(bound: float | date | None, key: str) -> float | date | None:
        if not isinstance(bound, date):
            return bound
        # pydantic reads a quoted date as its midnight.
        is_date = isinstance(bound, datetime) and bound == datetime.combine(bound, datetime.min.time())
        instant = manifest.parse_time(date.fromordinal(bound.toordinal()) if is_date else bound, key)
        if not time_zone:
            return bound
        return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=instant)).astimezone(ZoneInfo(time_zone))

    ranges = {
        name: Between(**{key: resolve_bound(bound, f"cohort.where.{name}.{key}") for key, bound in condition})
        for name, condition in cohort.where.items()
        if isinstance(condition, Between)
    }
    return cohort.model_copy(update={"where": cohort.where | ranges})


def _restrict_concepts(study: Study, concepts: Collection[str]) -> Study:
    derivable = (name for name in study.concepts if set(list_stored_inputs([name], study.concepts)) <= set(concepts))
    available = {*concepts, *derivable, *CONCEPT_SELECTORS}
    groups = [
        group.model_copy(update={"concepts": tuple(name for name in group.concepts if name in available)})
        for group in study.features
    ]
    return study.model_copy(update={"features": tuple(groups)})


def _list_input_columns(plan: FeaturePlan, stays: pa.Table) -> list[str]:
    required = {*STAYS_SCHEMA.names, *EVENT_COLUMNS, OBSERVED_FROM, *plan.cohort.where, *plan.definition.stay_columns}
    outcome_scores = plan.outcome.condition.scores if plan.outcome.condition else ()
    attributes = [*plan.comparator_attributes, *(name for score in outcome_scores for name in score.attributes)]
    required.update(column for name in attributes for column in get_source_columns(name))
    return [*(name for name in stays.column_names if name in required - {"part"}), *READ_COLUMNS]


def _compute_partition(plan: FeaturePlan, partition: Partition) -> Iterator[Partition | PartitionCounts]:
    cohort, batches = plan.build_rows(partition.rows)
    row_count = 0
    for batch in batches:
        row_count += batch.num_rows
        yield Partition(partition.partition_index, batch)
    counts = {f"{_CASE_KEY_PREFIX}{name}/{case.name}": count for (name, case), count in cohort.count_cases().items()}
    yield PartitionCounts(partition.partition_index, dict(cohort.flow) | counts | {_SAMPLE_COUNT_KEY: row_count})


def _read_counts(entry: TableEntry) -> tuple[CohortFlow, int, CaseCounts]:
    """Return the cohort flow, the row count and the label cases of the feature table of `entry`."""
    counts = sum_partition_counts(entry)
    row_count = counts.pop(_SAMPLE_COUNT_KEY, 0)
    case_counts: CaseCounts = Counter()
    for key in [key for key in counts if key.startswith(_CASE_KEY_PREFIX)]:
        _, lookahead, case_name = key.split("/")
        case_counts[lookahead, LabelCase[case_name]] = counts.pop(key)
    return list(counts.items()), row_count, case_counts


def _report_absent_concepts(plan: FeaturePlan) -> dict[str, tuple[str, ...]]:
    """Warn of the concepts of `plan` that have no readings, and return those of each partial score."""

    def list_absent_inputs(names: Iterable[str]) -> tuple[str, ...]:
        inputs = list_stored_inputs(names, plan.definition.expressions)
        return tuple(name for name in inputs if name not in plan.present_concepts)

    concept_lists = [item.concepts for item in plan.definition.windows] + [
        item.concepts for item in plan.definition.functions
    ]
    if absent_concepts := list_absent_inputs(name for names in concept_lists for name in names):
        print_warning(f"the lake has no readings of {', '.join(absent_concepts)}, so their features are empty.")
    outcome_scores = plan.outcome.condition.scores if plan.outcome.condition else ()
    partial_scores = {
        score.name: concepts
        for score in (*plan.comparators, *plan.definition.scores, *outcome_scores)
        if (concepts := list_absent_inputs(score.concepts))
    }
    for name, concepts in partial_scores.items():
        print_warning(f"{name} is partial: the lake has no readings of {', '.join(concepts)}.")
    return partial_scores
