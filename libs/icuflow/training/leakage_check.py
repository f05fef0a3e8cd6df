"""Validate, before any fit, that no input of a study determines the outcome in any of its lakes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.execution.policy import SAMPLED_CELLS_PER_VALUE
from icuflow.features.attributes import list_chronic_conditions
from icuflow.features.definition import ALL_CHRONIC_CONDITIONS, allows_late_diagnoses
from icuflow.features.specs import FeatureSpec
from icuflow.models.column_selection import match_excluded_columns
from icuflow.study.outcome import get_label_column
from icuflow.timelines.schema import STAYS_SCHEMA
from icuflow.training.leakage import describe_exclusive_level, describe_leakage, describe_level_leakage
from icuflow.training.sample_scan import SampleBatch

if TYPE_CHECKING:
    from icuflow.training.cohorts import LakeCohort
    from icuflow.training.context import TrainingContext

_MAX_PATIENTS_PER_LABEL = 500
_MIN_SITE_EVENTS = 20
_MAX_LISTED_INPUTS = 5

_Finding = tuple[tuple[str, ...], str]
"""The names of the inputs, and the evidence against them."""


@dataclass(frozen=True)
class _LeakageTarget:
    """An outcome that no input may determine."""

    name: str
    rows: pl.DataFrame
    """`stay` (a stay index), `patient` and a boolean `label`, in random order, with one row per patient and label."""
    label_column: str | None = None
    """The target pairs a stay with a random sample that has its label here; if None, with its first sample."""


def validate_no_leakage(context: TrainingContext) -> None:
    """Test every input that a model would see, except those in the study's `allow_leakage`, in each cohort.

    Raises:
        IcuflowError: An input states the outcome, or `allow_leakage` names no input.
    """
    columns = _select_input_columns(context)
    for cohort in context.cohorts:
        findings: dict[tuple[str, ...], str] = {}
        for names, evidence in _find_leakage(context, cohort, columns):
            if not any(set(reported_names) <= set(names) for reported_names in findings):
                findings[names] = evidence
        if findings:
            raise IcuflowError(_format_findings(findings, cohort.lake.location))


def _select_input_columns(context: TrainingContext) -> list[FeatureSpec]:
    columns, allowed_inputs = context.workload.columns, context.study.allow_leakage
    inputs = {column.concept for column in columns}
    # A concept that one lake lacks has no column, but is still a valid name.
    for name in set(allowed_inputs) - {*inputs, *context.lake.manifest.concepts, ALL_CHRONIC_CONDITIONS}:
        raise IcuflowError(f"allow_leakage: {format_unknown_name('input', name, inputs)}")
    configs = [member for config in context.study.fit_configs for member in config.members or (config,)]
    is_unused = np.all([match_excluded_columns(config.preprocessing.leave_out, columns) for config in configs], axis=0)
    exempt_inputs = set(allowed_inputs)
    if condition := context.study.outcome.condition:  # every sample precedes the onset, so its inputs only predict it
        exempt_inputs.update(condition.concepts, (score.name for score in condition.scores))
    return [column for column in compress(columns, ~is_unused) if column.concept not in exempt_inputs]


def _format_findings(findings: dict[tuple[str, ...], str], location: str) -> str:
    lines = [f"  {' with '.join(names)}: {evidence}" for names, evidence in findings.items()][:_MAX_LISTED_INPUTS]
    inputs = ", ".join(dict.fromkeys(name for names in findings for name in names))
    remedy = (
        f"Remove {inputs} from `features`. If these values are known at every sample time, "
        f"set `allow_leakage: [{inputs}]`."
    )
    return "\n".join([f"features: an input states the outcome in the lake at {location}.", *lines, remedy])


def _find_leakage(context: TrainingContext, cohort: LakeCohort, columns: Sequence[FeatureSpec]) -> Iterator[_Finding]:
    inputs = {column.concept for column in columns}
    attributes = [attribute.name for attribute in context.features.definition.attributes if attribute.name in inputs]
    yield from _find_declared_hindsight(cohort, attributes)
    stay_ids = context.samples.stay_index.stays.select("stay_id")
    stays = stay_ids.join(pl.DataFrame(cohort.stays), on="stay_id", how="left", maintain_order="left")
    targets = _build_targets(context, cohort, stays["died"])
    stored_attributes = [name for name in attributes if name in stays.columns]
    for target in targets:
        rows = target.rows
        for names, evidence in _test_attributes(stays[rows["stay"]], rows["label"].to_numpy(), stored_attributes):
            yield names, f"{evidence} ({target.name})"
    # A lag or a difference repeats the unshifted column of another sample.
    unshifted_concepts = {column.concept for column in columns if not column.is_shifted}
    computed_columns = [
        column
        for column in columns
        if column.concept not in attributes and (not column.is_shifted or column.concept not in unshifted_concepts)
    ]
    yield from _test_computed_columns(context, cohort, targets, computed_columns)


def _find_declared_hindsight(cohort: LakeCohort, attributes: Sequence[str]) -> Iterator[_Finding]:
    """Report the `attributes` that this lake declares as hindsight. Feature planning checks only lake 0."""
    allowed_inputs = list_chronic_conditions(allows_late_diagnoses(cohort.study), cohort.stays)
    hindsight_names = set(cohort.lake.manifest.source.hindsight) - {attribute.name for attribute in allowed_inputs}
    return (((name,), "this lake knows it only after the stay") for name in attributes if name in hindsight_names)


def _build_targets(context: TrainingContext, cohort: LakeCohort, died: pl.Series) -> list[_LeakageTarget]:
    """Return the outcomes to test, pairing stay outcomes with the first sample. `died` has one entry per stay."""
    stay_index, outcome = context.samples.stay_index, context.study.outcome
    sample_set = context.samples.sets[cohort.sample_set]
    is_in_lake = (context.samples.lake_indices == cohort.lake_index) & (sample_set.sample_counts > 0)
    generator = np.random.default_rng(context.study.seed)

    def build_target(name: str, has_label: Sequence[np.ndarray], label_column: str | None = None) -> _LeakageTarget:
        """`has_label` holds the masks of the stays with a negative, and with a positive."""
        labels, stays = generator.permutation(np.nonzero(np.array(has_label) & is_in_lake), axis=1)
        rows = pl.DataFrame({"stay": stays, "patient": stay_index.patients[stays], "label": labels == 1})
        # The confidence bounds assume independent rows.
        return _LeakageTarget(name, rows.unique(["patient", "label"], keep="first", maintain_order=True), label_column)

    return [
        build_target("death in hospital", [died.eq_missing(label).to_numpy() for label in (False, True)]),
        build_target(outcome.event, [sample_set.is_any_labelled & (stay_index.had_event == label) for label in (0, 1)]),
        *(
            build_target(
                f"{outcome.event}, lookahead {lookahead}",
                [counts.negative > 0, counts.positive > 0],
                get_label_column(lookahead),
            )
            for lookahead, counts in sample_set.label_counts.items()
        ),
    ]


def _test_attributes(stays: pl.DataFrame, labels: np.ndarray, names: Sequence[str]) -> Iterator[_Finding]:
    """Test each attribute in the whole lake and in each site, and then the flags together."""
    if not names or stays.is_empty():
        return
    sites = _encode_levels(stays["site"])
    large_sites = np.flatnonzero(np.bincount(sites, labels) >= _MIN_SITE_EVENTS) if sites.any() else ()
    for name in names:
        if evidence := _test_attribute(stays[name], labels):
            yield (name,), evidence
        for mask in (sites == site for site in large_sites):
            if evidence := _test_attribute(stays[name].filter(mask), labels[mask]):
                yield (name,), f"at one site, {evidence}"
    # With a flag for each discharge destination, a row in which no flag is set identifies a death.
    flags = [name for name in names if name not in STAYS_SCHEMA.names and stays[name].drop_nulls().n_unique() <= 2]

    def test_flags(subset: Sequence[str]) -> str | None:
        return describe_level_leakage(_encode_levels(stays.select(subset).hash_rows()), labels) if subset else None

    if test_flags(flags):
        for name in tuple(flags):
            if test_flags(other_flags := [flag for flag in flags if flag != name]):
                flags = other_flags
        yield tuple(flags), f"together, {test_flags(flags)}"


def _test_attribute(column: pl.Series, labels: np.ndarray) -> str | None:
    if column.dtype == pl.String:
        evidence = describe_level_leakage(_encode_levels(column), labels)
    else:
        evidence = describe_leakage(column.cast(pl.Float64).to_numpy(), labels)
    # These are known at admission, and a site can lack an event that it does not chart.
    if evidence or column.name in STAYS_SCHEMA.names:
        return evidence
    is_categorical = column.dtype == pl.String or column.drop_nulls().n_unique() <= 2
    return describe_exclusive_level(_encode_levels(column.is_null()), labels) or (
        describe_exclusive_level(_encode_levels(column), labels) if is_categorical else None
    )


def _encode_levels(column: pl.Series) -> np.ndarray:
    """Return an index from 0 for each distinct value of `column`, including null."""
    ranks = column.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return ranks - ranks.min()


def _test_computed_columns(
    context: TrainingContext, cohort: LakeCohort, targets: Sequence[_LeakageTarget], columns: Sequence[FeatureSpec]
) -> Iterator[_Finding]:
    """Test windows and scores on a bounded number of samples, which tasks select."""
    is_sampled = pl.int_range(pl.len()).over("label") < _MAX_PATIENTS_PER_LABEL
    targets = [replace(target, rows=target.rows.filter(is_sampled)) for target in targets]
    sample_set, names = context.samples.sets[cohort.sample_set], [column.name for column in columns]
    if not columns or all(target.rows.is_empty() for target in targets):
        return
    (table,) = (table for table in sample_set.tables if table.lake_index == cohort.lake_index)
    executor = cohort.lake.select_executor(sample_set.row_count * len(names) // SAMPLED_CELLS_PER_VALUE)
    job = table.scan([*context.workload.label_columns, *names], executor)
    with sample_set.translate_damage():
        parts = job.flat_map(partial(_select_candidates, targets, names, context.study.seed)).collect()
    candidates, matrices = zip(*parts, strict=True)
    samples, matrix = _keep_lowest_ranks(pl.concat(candidates).with_row_index("row")), np.concatenate(matrices)
    for index, target in enumerate(targets):
        rows = samples.filter(target=index)
        labels, values = rows["label"].to_numpy(), matrix[rows["row"].to_numpy()]
        for column, column_values in zip(columns, values.T, strict=True):
            # A cumulative statistic can grow with the sample's hour, as the rate of positive labels does.
            is_comparable = target.label_column is None or not column.is_cumulative
            if is_comparable and (evidence := describe_leakage(column_values, labels)):
                yield (column.concept,), f"in {column.name}, {evidence} ({target.name})"


def _select_candidates(
    targets: Sequence[_LeakageTarget], names: Sequence[str], seed: int, batch: SampleBatch
) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """Yield the sample of `batch` with the lowest rank for each row of `targets`, and its values of `names`."""
    stays, priorities, frames = batch.stays.astype(np.int64), batch.compute_priorities(seed), []
    for index, target in enumerate(targets):
        samples = pl.DataFrame({"stay": stays, "rank": priorities if target.label_column else batch.hours})
        if target.label_column:
            samples = samples.with_columns(label=pl.Series(batch.rows[target.label_column]) == 1)
        keys = ["stay", "label"] if target.label_column else ["stay"]
        matches = samples.with_row_index().join(target.rows, on=keys, how="inner")
        frames.append(matches.select("index", "stay", "label", "rank", target=index))
    candidates = _keep_lowest_ranks(pl.concat(frames))
    yield candidates.drop("index"), batch.select_rows(candidates["index"].to_numpy()).to_matrix(names)


def _keep_lowest_ranks(candidates: pl.DataFrame) -> pl.DataFrame:
    keys = ["target", "stay", "label"]
    return candidates.sort(*keys, "rank").unique(keys, keep="first", maintain_order=True)
