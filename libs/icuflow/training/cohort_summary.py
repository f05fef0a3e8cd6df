"""Summarize a run's cohorts before any fit: decide the masks, and build the tables that describe the stays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from icuflow.evaluation.characteristics import (
    count_characteristics,
    summarize_characteristics,
)
from icuflow.evaluation.counts import summarize_cohort_flow, summarize_data_quality, summarize_label_cases
from icuflow.evaluation.coverage import compute_coverage
from icuflow.evaluation.masking import Mask, is_small
from icuflow.evaluation.results import Results
from icuflow.features.materialization import plan_features
from icuflow.features.plan import CaseCounts
from icuflow.features.stay_profile import MEASURED_PREFIX, VALUE_PREFIX, StayProfiler
from icuflow.ingest.quality import STAYS_TABLE
from icuflow.lake.companion_tables import read_companion_table
from icuflow.training.context import TrainingContext
from icuflow.training.held_out import count_test_groups
from icuflow.training.jobs import INTERNAL, ROLLING


@dataclass(frozen=True)
class CohortSummary:
    """The masks of a run, and the tables that do not depend on any fit."""

    masks: Mapping[str, Mask]
    """By sample set. The rolling samples share the mask of the cohort that they are taken from."""
    results: Results
    """The tables `characteristics`, `coverage`, `flow` and `quality`."""


def summarize_cohorts(context: TrainingContext) -> CohortSummary:
    """Derive the masks from the patient counts of all tables of `context`, and describe each cohort's stays."""
    settings, stay_index = context.study.evaluation, context.samples.stay_index
    masks: dict[str, Mask] = {}
    results = []
    for sample_set in (name for name in context.samples.sets if name != ROLLING):
        indices = _select_described_stays(context, sample_set)
        attributes = _get_attributes(context)[indices]
        outcomes = (stay_index.had_event[indices], stay_index.patient_indices[indices])
        test_sets = [sample_set, *([ROLLING] if sample_set == context.test_sets[0] else [])]
        test_counts = (count_test_groups(context, name) for name in test_sets if name in context.test_sets)
        divisions = chain(*test_counts, count_characteristics(attributes, *outcomes, settings))
        mask = Mask(settings.mask_below).extend(list(divisions))
        masks |= dict.fromkeys(test_sets, mask)
        profiler, profiles = _read_profiles(context, sample_set)
        periods = {name: period for name, period in profiler.periods.items() if name not in attributes.columns}
        values = [profiles[VALUE_PREFIX + name].gather(indices).alias(name) for name in periods]
        variables = attributes.with_columns(values)
        results.append(summarize_characteristics(variables, *outcomes, settings, sample_set, mask, periods))
        flow, labelled_count = context.sum_cohort_flow(sample_set), _get_labelled_count(context, sample_set)
        results.append(summarize_cohort_flow(flow, settings, sample_set, labelled_count))
        if sample_set == INTERNAL:
            results.append(_compute_coverage(context, profiler, profiles))
    results.append(summarize_data_quality(_iter_ingest_counts(context), settings))
    results.append(summarize_data_quality(_iter_unknown_label_counts(context), settings, mask_together=True))
    case_counts = sum((features.case_counts for _, features in context.list_feature_tables(INTERNAL)), CaseCounts())
    results.append(summarize_label_cases(case_counts, context.study.outcome.lookaheads, settings))
    return CohortSummary(masks, Results.concat_results(results))


def _select_described_stays(context: TrainingContext, sample_set: str) -> np.ndarray:
    """Return the indices of the stays of `sample_set` whose outcome is known.

    That is so if the last sample has a label, or if the stay had the event and any sample has one. An unknown outcome
    thus does not count as survival, and an event whose samples were all censored is excluded like other censored stays.
    """
    samples = context.samples.sets[sample_set]
    return np.flatnonzero(samples.is_last_labelled | (samples.is_any_labelled & context.samples.stay_index.had_event))


def _get_attributes(context: TrainingContext) -> pl.DataFrame:
    outcomes = set(context.study.list_soft_label_attributes()) - {"age", "length_of_stay_hours"}
    return context.samples.stay_index.stays.drop("stay_id", "patient_id", "admit_time", *outcomes)


def _read_profiles(context: TrainingContext, sample_set: str) -> tuple[StayProfiler, pl.DataFrame]:
    """Return a profiler with every lake's columns, and one profile per stay, which is null outside `sample_set`."""
    profilers, frames = [], []
    for cohort, features in context.list_feature_tables(sample_set):
        profiler = StayProfiler(plan_features(cohort.study, cohort.lake, cohort.stays, definition=features.definition))
        frame = read_companion_table(
            cohort.lake, features.table, "stay_profiles", "", profiler.schema, profiler.compute_profiles
        )
        profilers.append(profiler)
        frames.append(frame.with_columns(lake_number=pl.lit(cohort.lake_index, pl.Int64)))
    samples = context.samples
    keys = samples.stay_index.stays.select("stay_id", lake_number=pl.Series(samples.lake_indices, dtype=pl.Int64))
    return profilers[0], keys.join(pl.concat(frames, how="diagonal"), keys.columns, "left", maintain_order="left")


def _compute_coverage(context: TrainingContext, profiler: StayProfiler, profiles: pl.DataFrame) -> Results:
    stay_index = context.samples.stay_index
    indices = np.flatnonzero(context.samples.sets[INTERNAL].sample_counts)
    return compute_coverage(
        pl.DataFrame([profiles[MEASURED_PREFIX + name].gather(indices).alias(name) for name in profiler.concepts]),
        profiles["sample_count"].gather(indices),
        stay_index.stays["site"].gather(indices),
        stay_index.patient_indices[indices],
        profiler.coverage_period,
        context.study.evaluation,
    )


def _iter_ingest_counts(context: TrainingContext) -> Iterator[tuple[str, str, int]]:
    """Yield the row counts of the lake's `quality` table that a report may show.

    Unmapped codes and unknown units are omitted as free text, and stay totals because they would unmask the flow.
    """
    for row in context.lake.read("quality").to_pylist():
        totals = () if row["table"] == STAYS_TABLE else ("read", "added", "kept")
        if row["outcome"] in (*totals, "dropped", "repaired"):
            yield row["table"], ": ".join(filter(None, (row["outcome"], row["detail"]))), row["count"]


def _iter_unknown_label_counts(context: TrainingContext) -> Iterator[tuple[str, str, int]]:
    samples = context.samples.sets[INTERNAL]
    for lookahead in context.study.outcome.lookaheads:
        unknown_count = int(samples.label_counts[lookahead].unknown.sum())
        if context.study.samples.before_end:
            stay_count, labelled_count = int(np.count_nonzero(samples.sample_counts)), samples.row_count - unknown_count
            yield "stays too short, or with an unknown label", lookahead, stay_count - labelled_count
        else:
            yield "samples with an unknown label", lookahead, unknown_count


def _get_labelled_count(context: TrainingContext, sample_set: str) -> int | None:
    """Return the labelled stay count if its difference from the flow's last total would reveal a masked count."""
    if sample_set == INTERNAL and not context.study.samples.every:
        for _, _, count in _iter_unknown_label_counts(context):
            if is_small(count, context.study.evaluation.mask_below):
                return context.sum_cohort_flow(INTERNAL)[-1][1] - count
    return None
