"""Resolve and validate a study's cohorts: the primary one, those of pooled lakes, and the external one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
import pyarrow as pa

from icuflow.cohort.feasibility import estimate_sample_count
from icuflow.cohort.inclusion import compute_eligibility_mask
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.features.definition import FeatureDefinition
from icuflow.features.materialization import plan_features, resolve_cohort_times
from icuflow.labels.outcomes import resolve_outcome
from icuflow.lake.identity import LENGTH_OF_STAY_HOURS
from icuflow.lake.lake import Lake, open_lake
from icuflow.sources.registry import has_shifted_dates
from icuflow.study.cohort import Between, Cohort, Sampling
from icuflow.study.study import Study
from icuflow.training.fit import MIN_EVENT_COUNT, require_events
from icuflow.training.folds import require_sites
from icuflow.training.jobs import EXTERNAL, INTERNAL, ROLLING

MAX_PREDICTION_COUNT = 250_000_000
"""A study's predictions are one table, and one task evaluates all of a model's at one lookahead."""
_MIN_IDENTIFIER_VALUES = 20
_BASE_STAY_COLUMNS = ("stay_id", "patient_id", "admit_time", "age", "sex", "site")


@dataclass(frozen=True)
class LakeCohort:
    """One cohort of one lake."""

    lake: Lake
    lake_index: int
    """0 for the study's own lake."""
    study: Study
    sample_set: str
    """`INTERNAL` or `EXTERNAL`."""

    @cached_property
    def stays(self) -> pa.Table:
        return self.lake.read("stays")

    def select_stay_columns(self) -> pl.DataFrame:
        """Return the stay columns that folds, subgroups and the characteristics table use."""
        stays = pl.DataFrame(self.stays)
        names = [*_BASE_STAY_COLUMNS, *_get_named_attributes(self.study).values()]
        is_pooled = self.sample_set == INTERNAL and self.lake_index > 0
        return stays.select(name for name in dict.fromkeys(names) if name in stays.columns).with_columns(
            site=pl.col("site") + (f" (lake {self.lake_index + 1})" if is_pooled else ""),
            length_of_stay_hours=stays.select(LENGTH_OF_STAY_HOURS).to_series(),
        )

    def build_studies(self) -> dict[str, Study]:
        """Return, for each sample set that this cohort contributes to, the study that defines its samples."""
        validation = self.study.validation
        main_test_set = EXTERNAL if validation.scheme == "external" else INTERNAL
        if validation.rolling is None or self.sample_set != main_test_set:
            return {self.sample_set: self.study}
        rolling = Sampling(every=validation.rolling, earliest=self.study.samples.earliest)
        return {self.sample_set: self.study, ROLLING: self.study.model_copy(update={"samples": rolling})}


def find_cohorts(study: Study, lake: Lake) -> list[LakeCohort]:
    """Return the cohorts of `study`, starting with the one in `lake`.

    Raises:
        IcuflowError: A lake cannot be opened or is listed twice, or `validation.external.cohort` is invalid.
    """
    lakes = [open_lake(lake), *map(open_lake, study.validation.pool)]
    locations = [member_lake.location for member_lake in lakes]
    if len(set(locations)) < len(locations):
        raise IcuflowError("validation.pool: a lake is named twice, or is the study's own. List each other lake once.")
    cohorts = [LakeCohort(member_lake, index, study, INTERNAL) for index, member_lake in enumerate(lakes)]
    if external := study.validation.external:
        external_lake = open_lake(external.lake or lake)
        index = [*locations, external_lake.location].index(external_lake.location)
        cohort = Cohort.parse(dict(study.cohort) | (external.cohort or {}), "validation.external.cohort")
        external_study = study.model_copy(update={"cohort": cohort})
        cohorts.append(LakeCohort([*lakes, external_lake][index], index, external_study, EXTERNAL))
    return cohorts


def find_shared_concepts(cohorts: Sequence[LakeCohort]) -> frozenset[str] | None:
    """Return the concepts that are present, with equal units, in every lake; None if `cohorts` use one lake.

    Raises:
        IcuflowError: There is no such concept.
    """
    if not any(cohort.lake_index for cohort in cohorts):
        return None
    manifests = [cohort.lake.manifest for cohort in cohorts]
    concept_units = [{(name, manifest.concepts[name].unit) for name in manifest.present} for manifest in manifests]
    shared_concepts = frozenset(name for name, _ in set.intersection(*concept_units))
    if not shared_concepts:
        raise IcuflowError("The study's lakes have no concept in common. `icuflow concepts` lists a lake's concepts.")
    return shared_concepts


def validate_cohorts(cohorts: Sequence[LakeCohort]) -> None:
    """Raise `IcuflowError` if the stays of `cohorts` show that the study cannot be trained. Nothing is written."""
    study, definition = cohorts[0].study, plan_shared_features(cohorts)
    for cohort in cohorts[1:]:
        plan_features(cohort.study, cohort.lake, cohort.stays, definition=definition)
    columns = [*cohorts[0].stays.column_names, "length_of_stay_hours"]
    for key, name in _get_named_attributes(study).items():
        if name not in columns:
            raise IcuflowError(f"{key}: {format_unknown_name('attribute', name, set(columns) - {'part'})}")
    for cohort in cohorts:
        for name in study.list_soft_label_attributes() if cohort.sample_set == INTERNAL else ():
            if not (dtype := cohort.select_stay_columns().schema.get(name, pl.Null())).is_numeric():
                raise IcuflowError(f"soft_labels.{name}: must be numeric in {cohort.lake.location}; got {dtype}.")
        _validate_no_identifiers(cohort)
        _validate_calendar_dates(cohort)
    _validate_prediction_count(cohorts)
    _validate_table_ids(cohorts)
    stays = pl.concat(_select_eligible_stays(cohort) for cohort in cohorts if cohort.sample_set == INTERNAL)
    if stays.is_empty():
        return  # feature materialization reports which criterion emptied the cohort
    require_sites(study.validation, stays["site"].n_unique())
    if resolve_outcome(study.outcome).is_mortality and not study.outcome.definition:  # `died` has every event
        require_events(stays.filter("died").select("lake", "patient_id").n_unique(), MIN_EVENT_COUNT)


def _validate_no_identifiers(cohort: LakeCohort) -> None:
    """Reject a study that lists values of an identifying column, because the study is logged and reported."""
    study, stays = cohort.study, pl.DataFrame(cohort.stays)
    where = study.cohort.where
    columns_by_key = {f"cohort.where.{name}": name for name in where if not isinstance(where[name], Between)}
    if study.validation.values and study.validation.by:
        columns_by_key["validation.values"] = study.validation.by
    for key, name in columns_by_key.items():
        if name in stays.columns:
            patient_counts = stays.drop_nulls(name).group_by(name).agg(count=pl.col("patient_id").n_unique())["count"]
            if len(patient_counts) >= _MIN_IDENTIFIER_VALUES and (patient_counts == 1).all():
                raise IcuflowError(
                    f"{key}: each value of '{name}' identifies one patient, and the study is logged to MLflow. "
                    "Ingest a flag column, and select on that."
                )


def _validate_table_ids(cohorts: Sequence[LakeCohort]) -> None:
    """Reject a table of onsets, labels or times whose stay ids would denote different stays in different lakes."""
    study, lake_stays = cohorts[0].study, {cohort.lake_index: cohort.stays for cohort in cohorts}
    if len(lake_stays) > 1 and (study.outcome.onsets or study.samples.times):
        stays = pl.concat(pl.DataFrame(table.select(["stay_id", "admit_time"])) for table in lake_stays.values())
        if stays.unique()["stay_id"].is_duplicated().any():
            raise IcuflowError(
                "The study's own table is matched by stay_id, and its lakes use one stay_id for different stays. "
                "Ingest the lakes with distinct ids."
            )


def _validate_calendar_dates(cohort: LakeCohort) -> None:
    """Reject a holdout by shifted dates, which is random but would be reported as temporal validation."""
    source, is_temporal = cohort.lake.manifest.source, cohort.study.validation.by == "admit_time"
    if is_temporal and cohort.sample_set == INTERNAL and has_shifted_dates(source.name) and not source.generated:
        raise IcuflowError(
            f"validation.by: {source.name} has no calendar dates, so admit_time does not order its stays by "
            "period. Hold out by site or by another attribute, such as MIMIC-IV's anchor_year_group."
        )


def _validate_prediction_count(cohorts: Sequence[LakeCohort]) -> None:
    sample_count = sum(
        estimate_sample_count(study, cohort.stays, cohort.lake.manifest.extract_time)
        for cohort in cohorts
        for study in cohort.build_studies().values()
    )
    study = cohorts[0].study
    if (prediction_count := sample_count * len(study.outcome.lookaheads) * len(study.models)) > MAX_PREDICTION_COUNT:
        raise IcuflowError(
            f"The study would make {prediction_count:,} predictions (samples × lookaheads × models); the limit is "
            f"{MAX_PREDICTION_COUNT:,}. Sample less often, or divide the lookaheads and models among studies."
        )


def plan_shared_features(cohorts: Sequence[LakeCohort]) -> FeatureDefinition:
    """Return the feature definition of all `cohorts`: that of the first, restricted to the shared concepts."""
    primary = cohorts[0]
    return plan_features(primary.study, primary.lake, primary.stays, find_shared_concepts(cohorts)).definition


def _get_named_attributes(study: Study) -> dict[str, str]:
    """Return the stay attributes that `study` refers to, by study key."""
    subgroups = enumerate(study.evaluation.subgroups)
    names = {f"evaluation.subgroups[{index}]": subgroup.attribute for index, subgroup in subgroups}
    names |= {f"soft_labels.{name}": name for name in study.list_soft_label_attributes()}
    return names | ({"validation.by": study.validation.by} if study.validation.by not in (None, "patient") else {})


def _select_eligible_stays(cohort: LakeCohort) -> pl.DataFrame:
    manifest = cohort.lake.manifest
    criteria = resolve_cohort_times(cohort.study.cohort, manifest)
    is_eligible = compute_eligibility_mask(criteria, cohort.study.outcome, cohort.stays, manifest.extract_time)
    stays = cohort.select_stay_columns().select("patient_id", "site", lake=cohort.lake_index)
    return stays.with_columns(died=pl.Series(cohort.stays["died"])).filter(is_eligible)
