"""The study's `concepts`: concepts that an expression derives at feature time."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.concepts.expression import parse_expression
from icuflow.durations import Duration
from icuflow.errors import format_unknown_name
from icuflow.study.features import CONCEPT_SELECTORS, NameList
from icuflow.study.parsing import ShortFormSettings

EXPRESSION_ATTRIBUTES = ("age", "sex")
"""The stay attributes that an expression can read."""
MAX_STUDY_CONCEPT_COUNT = 200


def _validate_expression(text: str) -> str:
    if not set(parse_expression(text).names) - set(EXPRESSION_ATTRIBUTES):
        raise ValueError(f"'{text}' reads no concept, so it has no readings.")
    return text


class StudyConcept(ShortFormSettings):
    """A concept that is computed from other concepts, without a new ingest."""

    short_form_key: ClassVar[str] = "expression"

    expression: Annotated[str, AfterValidator(_validate_expression)]
    """Such as `map < 65` or `heart_rate / sbp`."""
    at: NameList = ()
    """The inputs at whose readings it is evaluated. By default, its amounts, or without any all its inputs."""
    within: Duration | None = None
    """The maximum age of an input that is not a rate or an episode. By default there is no limit."""
    description: str = ""

    @model_validator(mode="after")
    def _validate_anchors(self) -> Self:
        if unknown_names := [name for name in self.at if name not in self.inputs]:
            raise ValueError(f"at: '{unknown_names[0]}' is not a concept of the expression.")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        """The distinct concepts that the expression reads."""
        return tuple(name for name in parse_expression(self.expression).names if name not in EXPRESSION_ATTRIBUTES)

    @property
    def attributes(self) -> tuple[str, ...]:
        """The stay attributes that the expression reads."""
        return tuple(name for name in parse_expression(self.expression).names if name in EXPRESSION_ATTRIBUTES)

    def list_anchors(self, kinds: Mapping[str, str]) -> tuple[str, ...]:
        """Return `at` or its default. `kinds` has the kind of each input that is not a measurement."""
        return self.at or tuple(name for name in self.inputs if kinds.get(name) == "amount") or self.inputs

    def infer_kind(self, kinds: Mapping[str, str]) -> str:
        """Return the concept's kind. `kinds` has the kind of each input that is not a measurement."""
        is_condition = parse_expression(self.expression).is_condition
        anchor_kinds = {kinds.get(name) for name in self.list_anchors(kinds)}
        if anchor_kinds <= {"rate", "episode"}:
            return "episode" if is_condition else "rate"
        return "amount" if anchor_kinds == {"amount"} and not is_condition else "measurement"


def sort_concepts(concepts: Mapping[str, StudyConcept]) -> list[str]:
    """Return the names of `concepts`, each after its inputs. Raise ValueError for a cycle."""
    try:
        order = TopologicalSorter({name: concept.inputs for name, concept in concepts.items()}).static_order()
        return [name for name in order if name in concepts]
    except CycleError as error:
        cycle = " → ".join(error.args[1])
        raise ValueError(f"a concept cannot be derived from itself: {cycle}. Give it a new name.") from None


def _validate_concepts(concepts: dict[str, StudyConcept]) -> dict[str, StudyConcept]:
    if reserved_names := [name for name in concepts if name in (*CONCEPT_SELECTORS, *EXPRESSION_ATTRIBUTES)]:
        raise ValueError(f"'{reserved_names[0]}' is reserved; give the concept another name.")
    sort_concepts(concepts)
    return concepts


StudyConcepts = Annotated[
    dict[Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")], StudyConcept],
    Field(max_length=MAX_STUDY_CONCEPT_COUNT),
    AfterValidator(_validate_concepts),
]


def list_dependencies(names: Iterable[str], concepts: Mapping[str, StudyConcept]) -> list[str]:
    """Return the distinct `names`, followed by the direct and indirect inputs of those among `concepts`."""
    dependencies = list(dict.fromkeys(names))
    for name in dependencies:  # The list grows during the iteration.
        if name in concepts:
            dependencies += [input_name for input_name in concepts[name].inputs if input_name not in dependencies]
    return dependencies


def list_stored_inputs(names: Iterable[str], concepts: Mapping[str, StudyConcept]) -> tuple[str, ...]:
    """Return the distinct `names`, with those among `concepts` replaced by the lake's concepts that they read."""
    return tuple(name for name in list_dependencies(names, concepts) if name not in concepts)


def validate_concept_inputs(concepts: Mapping[str, StudyConcept], dictionary: ConceptDictionary) -> None:
    """Raise ValueError if one of `concepts` has an unknown input, or the name of a concept of `dictionary`."""
    for name, concept in concepts.items():
        if name in dictionary:
            raise ValueError(f"concepts.{name}: the concept dictionary already has '{name}'. Use it, or another name.")
        for input_name in concept.inputs:
            if input_name not in dictionary and input_name not in concepts:
                problem = format_unknown_name("concept", input_name, [*dictionary, *concepts, *EXPRESSION_ATTRIBUTES])
                raise ValueError(f"concepts.{name}.expression: {problem} `icuflow concepts` lists them.")
