"""The state that is computed before the first fit: features, samples, folds and jobs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from icuflow.durations import HOUR, parse_duration
from icuflow.errors import IcuflowError
from icuflow.features.materialization import FeatureTable, materialize_features
from icuflow.features.plan import CaseCounts, CohortFlow
from icuflow.labels.cases import LabelCase
from icuflow.lake.lake import Lake
from icuflow.severity.catalog import load_score
from icuflow.severity.score import Score
from icuflow.study.concepts import list_stored_inputs
from icuflow.study.study import Study
from icuflow.training.cohorts import LakeCohort, find_shared_concepts, plan_shared_features
from icuflow.training.folds import build_folds
from icuflow.training.jobs import EXTERNAL, INTERNAL, ROLLING, FitJob, Fold, Workload
from icuflow.training.leakage_check import validate_no_leakage
from icuflow.training.lookahead_order import group_nested_lookaheads
from icuflow.training.planning import choose_row_limit, plan_jobs
from icuflow.training.samples import CohortSource, StudySamples, collect_samples


@dataclass(frozen=True)
class TrainingContext:
    """A study's cohorts with their feature tables, samples and folds."""

    cohorts: Sequence[LakeCohort]
    tables: Sequence[Mapping[str, FeatureTable]]
    """For each cohort, by sample set."""
    comparators: tuple[Score, ...]
    samples: StudySamples
    folds: Sequence[Fold]

    @property
    def study(self) -> Study:
        return self.cohorts[0].study

    @property
    def lake(self) -> Lake:
        return self.cohorts[0].lake

    @property
    def lakes(self) -> dict[int, Lake]:
        """Every lake of the study by lake index, starting with the study's own."""
        return {cohort.lake_index: cohort.lake for cohort in self.cohorts}

    @property
    def features(self) -> FeatureTable:
        return self.tables[0][INTERNAL]

    @property
    def generated(self) -> bool:
        return any(cohort.lake.manifest.source.generated for cohort in self.cohorts)

    @cached_property
    def workload(self) -> Workload:
        definition, stays = self.features.definition, self.samples.stay_index.stays
        attribute_names = self.study.list_soft_label_attributes()
        normals = {name: concept.normal for name, concept in self.lake.manifest.concepts.items()}
        return Workload(
            patients=self.samples.stay_index.patients,
            attributes={name: stays[name].cast(pl.Float64, strict=False).to_numpy() for name in attribute_names},
            columns=tuple(spec.with_concept_normal(normals.get(spec.concept)) for spec in definition.specs),
            lookaheads=self.study.outcome.lookaheads,
            interval_hours=parse_duration(self.study.samples.every or "1h") / HOUR,
            seed=self.study.seed,
        )

    @cached_property
    def lookahead_groups(self) -> list[tuple[str, ...]]:
        """The partition of the lookaheads into groups whose risks are projected together, shortest first."""
        return group_nested_lookaheads(self.study, self.samples.sets[INTERNAL])

    @cached_property
    def fold_names(self) -> pl.Series:
        return pl.Series([EXTERNAL if fold.held_out is None else fold.held_out for fold in self.folds])

    @cached_property
    def test_folds(self) -> np.ndarray:
        """For each stay, the index of the fold that holds it out, or -1."""
        fold_indices = np.full(len(self.samples.stay_index), -1, np.int16)
        for index, fold in enumerate(self.folds):
            fold_indices[fold.test] = index
        return fold_indices

    @property
    def test_sets(self) -> list[str]:
        """The names of the sample sets that have held-out stays. The main test set is first."""
        names = [INTERNAL, EXTERNAL, ROLLING][self.study.validation.scheme == "external" :]
        return [name for name in names if name in self.samples.sets]

    def list_feature_tables(self, sample_set: str) -> list[tuple[LakeCohort, FeatureTable]]:
        """Return each cohort that contributes to `sample_set`, with its feature table."""
        pairs = zip(self.cohorts, self.tables, strict=True)
        return [(cohort, tables[sample_set]) for cohort, tables in pairs if sample_set in tables]

    def plan_jobs(self) -> list[FitJob]:
        """Return the study's fit jobs.

        Raises:
            IcuflowError: A training or test set has too few events, an input determines the outcome, or an outcome
                that can follow discharge has a lookahead beyond the follow-up of most samples.
        """
        stay_event = (definition := self.study.outcome.definition) and definition.stay_event
        if stay_event in ("death", "icu_readmission") and (messages := self._list_censoring_messages()):
            raise IcuflowError(messages[0])
        configs, is_held_out = self.study.fit_configs, self.test_folds >= 0
        limits = [choose_row_limit(self.study.training, config, len(self.workload.columns)) for config in configs]
        jobs = plan_jobs(self.samples, self.folds, configs, limits)
        for name in self.test_sets:
            for lookahead, counts in self.samples.sets[name].label_counts.items():
                if not (counts.positive[is_held_out].any() and counts.negative[is_held_out].any()):
                    raise IcuflowError(
                        f"Lookahead {lookahead}: the {name} test set needs samples with and without the event. "
                        "Hold out more stays, widen its cohort, or lengthen the lookahead."
                    )
        validate_no_leakage(self)
        return jobs

    def sum_cohort_flow(self, sample_set: str) -> CohortFlow:
        """Return the number of stays of `sample_set` that remain after each criterion, summed over all lakes."""
        stay_counts: Counter[str] = Counter()
        for _, features in self.list_feature_tables(sample_set):
            stay_counts.update(dict(features.flow))
        exclusions = {
            "Not a copy from another lake": self.samples.duplicate_stay_count and sample_set == INTERNAL,
            "Patient not in both cohorts": self.samples.overlap_patient_count,
        }
        if criteria := "; ".join(name for name, is_applied in exclusions.items() if is_applied):
            stay_counts[criteria] = int(np.count_nonzero(self.samples.sets[sample_set].sample_counts))
        return list(stay_counts.items())

    def find_missing_concepts(self, concepts: Collection[str], sample_set: str) -> tuple[str, ...]:
        """Return those of `concepts` that are absent from at least one lake of `sample_set`."""
        lakes = [cohort.lake for cohort, _ in self.list_feature_tables(sample_set)]
        return tuple(name for name in concepts if any(name not in lake.manifest.present for lake in lakes))

    def list_warnings(self) -> tuple[str, ...]:
        """Return warnings about concepts that a lake lacks, partial scores, censoring and reporting delays."""
        kinds = {name: self.features.definition.get_kind(name) for name in self.lake.manifest.present}
        requested = [name for group in self.study.features for name in group.expand_concepts(kinds)]
        available_concepts = find_shared_concepts(self.cohorts) or self.lake.manifest.present
        inputs = list_stored_inputs(requested, self.study.concepts)
        unused = ", ".join(dict.fromkeys(name for name in inputs if name not in available_concepts))
        warnings = [f"The models do without these concepts, which a lake lacks: {unused}."] if unused else []
        warnings += [
            f"In the {name} samples, {score} is partial: it lacks {', '.join(concepts)}."
            for tables in self.tables
            for name, features in tables.items()
            for score, concepts in features.partial_scores.items()
            if name != ROLLING
        ]
        warnings += [warning for tables in self.tables for features in tables.values() for warning in features.warnings]
        warnings += self._list_censoring_messages()
        warnings += [
            f"The {source.name} records lack the times at which laboratory results were reported, so such a result "
            f"counts as known {source.lab_delay} after its draw (the ingest setting lab_delay)."
            for cohort in self.cohorts
            if (source := cohort.lake.manifest.source).lab_delay
        ]
        return tuple(dict.fromkeys(warnings))

    def _list_censoring_messages(self) -> list[str]:
        return [
            f"At the lookahead {lookahead}, more {name} samples are censored than negative. Positives keep "
            "their labels, so the risks can be far too high. Choose a lookahead within the source's follow-up."
            for tables in self.tables
            for name, features in tables.items()
            for lookahead in self.study.outcome.lookaheads
            if name != ROLLING and _is_mostly_censored(features.case_counts, lookahead)
        ]


def _is_mostly_censored(case_counts: CaseCounts, lookahead: str) -> bool:
    """Return whether more samples lose their label at the end of follow-up than are negative at `lookahead`."""
    censored_count = sum(
        case_counts[lookahead, case] for case in (LabelCase.CENSORED_AT_DISCHARGE, LabelCase.FOLLOW_UP_ENDED)
    )
    return censored_count > sum(case_counts[lookahead, case] for case in LabelCase if case.label == 0)


def build_training_context(cohorts: Sequence[LakeCohort]) -> TrainingContext:
    """Materialize the features of `cohorts`, index their stays, and split them into folds.

    Raises:
        IcuflowError: A cohort is empty, or the stays cannot be split as the study specifies.
    """
    study = cohorts[0].study
    materialize = partial(materialize_features, definition=plan_shared_features(cohorts))
    tables = [
        {name: materialize(variant, cohort.lake) for name, variant in cohort.build_studies().items()}
        for cohort in cohorts
    ]
    comparators = tuple(load_score(name) for name in study.comparators)
    sources = [
        CohortSource(cohort.lake, cohort.lake_index, cohort.select_stay_columns(), cohort_tables)
        for cohort, cohort_tables in zip(cohorts, tables, strict=True)
    ]
    samples = collect_samples(sources, study.outcome.lookaheads)
    folds = build_folds(study.validation, samples.stay_index, study.seed)
    return TrainingContext(cohorts, tables, comparators, samples, folds)
