"""A study's features, resolved for one lake. A model stores this definition, so it needs no study to score."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Literal, Self

import pyarrow as pa
from pydantic import model_validator

from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.errors import IcuflowError
from icuflow.features.attributes import (
    Attribute,
    get_source_columns,
    list_admission_attributes,
    list_chronic_conditions,
    require_admission_attribute,
)
from icuflow.features.specs import FeatureSpec, iter_window_specs
from icuflow.settings import Settings
from icuflow.severity.catalog import load_score
from icuflow.severity.score import Score
from icuflow.study.cohort import Sampling
from icuflow.study.concepts import StudyConcepts, list_dependencies, list_stored_inputs, sort_concepts
from icuflow.study.features import FeatureGroup
from icuflow.study.functions import FunctionReference
from icuflow.study.outcome import OutcomeFile
from icuflow.study.study import Study

MAX_COLUMN_COUNT = 20_000
ALL_CHRONIC_CONDITIONS = "chronic_conditions"
RESERVED_COLUMNS = ("stay_id", "hour", "patient_id", "site", "hours_to_event", "hours_to_end", "part")


class FeatureDefinition(Settings):
    """The exact columns of a feature matrix: windows, then attributes, scores and functions."""

    samples: Sampling
    """The times at which the model scores."""
    clock: Literal["known", "charted"]
    windows: tuple[FeatureGroup, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    scores: tuple[Score, ...] = ()
    score_attributes: tuple[str, ...] = ()
    """The attributes that `scores` may read. The others were absent, or known only after the stay."""
    kinds: dict[str, str] = {}
    """The kind of each concept that is not a measurement."""
    expressions: StudyConcepts = {}
    """The study's own concepts."""
    functions: tuple[FunctionReference, ...] = ()
    outcome: OutcomeFile | None = None
    """The outcome's definition, if it has one. Only the status of a risk reads it, and no feature does."""

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        if len(self.columns) > MAX_COLUMN_COUNT:
            raise IcuflowError(f"The study has {len(self.columns):,} features; the limit is {MAX_COLUMN_COUNT:,}.")
        for name, count in Counter(name.lower() for name in (*self.columns, *RESERVED_COLUMNS)).items():
            if count > 1:
                raise IcuflowError(f"features: two columns would be named {name}. Request each feature once.")
        return self

    @cached_property
    def specs(self) -> tuple[FeatureSpec, ...]:
        """The specification of each column, in order."""
        specs = [spec for group in self.windows for spec in iter_window_specs(group)]
        specs += [spec for attribute in self.attributes for spec in attribute.specs]
        specs += [FeatureSpec(f"{score.name}_score", "score", score.name) for score in self.scores]
        return (*specs, *(FeatureSpec(function.name, "function", function.name) for function in self.functions))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The name of each column, in order."""
        return tuple(spec.name for spec in self.specs)

    @property
    def concepts(self) -> tuple[str, ...]:
        """Every concept of the lake that the features read, directly or through an expression."""
        return list_stored_inputs(self._list_direct_concepts(), self.expressions)

    @property
    def stay_columns(self) -> tuple[str, ...]:
        """The columns of the stays table that are read if a lake has them."""
        names = [*(attribute.name for attribute in self.attributes), *self.score_attributes]
        names += [name for function in self.functions for name in function.attributes]
        names += self.list_expression_attributes(self._list_direct_concepts())
        return tuple(dict.fromkeys(["admit_time", *(column for name in names for column in get_source_columns(name))]))

    def list_expression_attributes(self, concepts: Iterable[str]) -> list[str]:
        """Return the stay attributes that the expressions among `concepts` and their inputs read."""
        names = (name for name in list_dependencies(concepts, self.expressions) if name in self.expressions)
        return [attribute for name in names for attribute in self.expressions[name].attributes]

    def get_kind(self, concept: str) -> str:
        """Return the kind of `concept`: measurement, amount, rate or episode."""
        return self.kinds.get(concept, "measurement")

    def is_level(self, concept: str) -> bool:
        """Return whether `concept` is a rate or an episode, whose value persists until it changes."""
        return self.get_kind(concept) in ("rate", "episode")

    def _list_direct_concepts(self) -> list[str]:
        name_lists = [*(group.concepts for group in self.windows), *(score.all_concepts for score in self.scores)]
        name_lists += [function.concepts for function in self.functions]
        return [name for names in name_lists for name in names]


def allows_late_diagnoses(study: Study) -> bool:
    """Return whether `study` accepts chronic conditions that were recorded after the sample time."""
    return study.clock == "charted" or ALL_CHRONIC_CONDITIONS in study.allow_leakage


def define_features(
    study: Study, dictionary: ConceptDictionary, present: Collection[str], stays: pa.Table, hindsight: Collection[str]
) -> FeatureDefinition:
    """Resolve the features of `study` for a lake with the concept `dictionary` and the `stays` table.

    Args:
        present: The concepts that `concepts: all` expands to, together with the study's own that read only these.
        hindsight: The attributes that are known only after the stay. Scores cannot read them.

    Raises:
        IcuflowError: If an attribute is unknown or in `hindsight`, or the columns are duplicated or too many.
    """
    all_concepts = tuple(name for name, concept in dictionary.items() if name in present and not concept.label_only)
    stored_concepts = set(all_concepts)
    all_concepts += tuple(
        name for name in study.concepts if stored_concepts >= {*list_stored_inputs([name], study.concepts)}
    )
    kinds: dict[str, str] = {name: concept.kind for name, concept in dictionary.items()}
    for name in sort_concepts(study.concepts):
        kinds[name] = study.concepts[name].infer_kind(kinds)
    groups, available_kinds = study.features, {name: kinds[name] for name in all_concepts}
    windows = [group.model_copy(update={"concepts": group.expand_concepts(available_kinds)}) for group in groups]
    attributes = [Attribute.from_stays(name, stays, hindsight) for group in groups for name in group.attributes]
    conditions = [item for group in groups for item in list_chronic_conditions(group.chronic_conditions, stays)]
    late_conditions = {item.name for item in conditions if item.name in hindsight} - set(study.allow_leakage)
    if late_conditions and not allows_late_diagnoses(study):
        raise IcuflowError(
            "features.chronic_conditions: this lake's diagnoses are coded during or after the stay, so they are not "
            "known at the sample time and can leak the outcome. Remove the entry, or set "
            f"`allow_leakage: [{ALL_CHRONIC_CONDITIONS}]` to assume that they were known at admission."
        )
    scores = tuple(load_score(name) for group in groups for name in group.scores)
    allowed_columns = {
        *list_admission_attributes(stays.schema, hindsight),
        *({"hospital_admit_time"} & {*stays.column_names}),
    }
    readable = {name for score in scores for name in score.attributes if allowed_columns >= {*get_source_columns(name)}}
    functions = tuple(FunctionReference.from_name(name) for group in groups for name in group.functions)
    for name in (name for function in functions for name in function.attributes):
        require_admission_attribute(name, stays, hindsight)
    definition = FeatureDefinition(
        samples=study.samples.get_scoring_schedule(),
        clock=study.clock,
        windows=tuple(group for group in windows if group.concepts),
        attributes=(*attributes, *conditions),
        scores=scores,
        score_attributes=tuple(sorted(readable)),
        kinds={name: kind for name, kind in kinds.items() if kind != "measurement"},
        expressions=study.concepts,
        functions=functions,
        outcome=study.outcome.definition,
    )
    for name in definition.concepts:
        if name in dictionary and dictionary[name].label_only:
            raise IcuflowError(f"features: the concept '{name}' is label_only, so only an outcome can read it.")
    return definition
