"""The concept dictionary: each concept's name, unit and plausible range."""

import re
from collections.abc import Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from icuflow.concepts.derivation import Derivation
from icuflow.concepts.units import Conversion, find_unit_conversion, get_dimensions, normalize_unit
from icuflow.durations import PositiveDuration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import Settings, list_builtin_configs, read_yaml

MAX_CONCEPT_COUNT = 10_000
"""Events store their concept as a 16-bit index."""

DEFAULT_RATE_TIMEOUT = "24h"
"""Many exports chart a rate only when it changes, so the default is much longer than a charting interval."""
WEIGHT = "weight"
"""The concept that converts a dose per patient to a dose per kg."""
HISTORY_PREFIX = "prior_"

_LABORATORY_TOPICS = ("blood-count", "blood-gases", "chemistry", "clotting", "liver", "markers")
_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,63}")


class Concept(Settings):
    """A measurement, drug or procedure, in one unit."""

    description: str = ""
    unit: str = ""
    """Empty for a score, a ratio or a flag, whose rows may state any unit."""
    range: tuple[float, float]
    """The minimum and the maximum plausible value, inclusive."""
    normal: float | None = None
    """A typical value in health."""
    kind: Literal["measurement", "amount", "rate", "episode"] = "measurement"
    """Amounts are summed and never carried forward. Overlapping rates add up. An episode is 1 or 0."""
    units: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The factor from another unit to `unit`, where it depends on the substance: `{mmol/L: 18.016}`."""
    rescue: tuple[str, ...] = ()
    """Units to try, in order, for a value that is implausible in the unit that its row states."""
    derive: Derivation | None = None
    lasts: PositiveDuration | None = None
    """For a rate: how long a row without an end time remains valid if no later row replaces it.

    `load_dictionary` sets it for every rate. Without it, as in a dictionary stored by 0.1.0, such rows are plain
    readings and unusable doses are dropped.
    """
    label_only: bool = False
    """Whether only outcomes may read it. If it is named `prior_X`, it holds the history of the measurement X."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if not self.range[0] < self.range[1]:
            raise ValueError("range must be [minimum, maximum], with the minimum first.")
        if self.lasts and (self.kind != "rate" or self.range[0] < 0):
            raise ValueError("lasts requires kind: rate and a range without negative values.")
        for unit in self.rescue:
            if self.find_conversion(unit) is None:
                raise ValueError(f"rescue: '{unit}' cannot be converted to '{self.unit}'; add it under units.")
        return self

    @property
    def reads_one_as_fraction(self) -> bool:
        """Whether 1 is 100% although it is in `range`, because every smaller fraction is rescued."""
        return "fraction" in map(normalize_unit, self.rescue) and self.range[0] == 1

    def find_conversion(self, unit: str) -> Conversion | None:
        """Return the conversion from `unit` to the concept's unit, or None if there is none."""
        if not self.unit or not unit:
            return Conversion()
        for listed_unit, factor in self.units.items():
            # A molar mass applies to every prefix. Any other entry, such as G/L for cells, applies to one spelling.
            is_molar = "moles" in (get_dimensions(listed_unit)[0], get_dimensions(self.unit)[0])
            is_applicable = is_molar or normalize_unit(listed_unit) == normalize_unit(unit)
            if is_applicable and (conversion := find_unit_conversion(unit, listed_unit)):
                return Conversion(conversion.scale * factor)
        return find_unit_conversion(unit, self.unit)


ConceptDictionary = Mapping[str, Concept]
"""Concepts by name. Events refer to a concept by its index, and a derived concept comes after its inputs."""


@cache
def load_topics() -> Mapping[str, ConceptDictionary]:
    """Return the built-in concepts, grouped by the name of their file in conf/concepts."""
    return {
        topic: {name: Concept.parse(entry, f"{path.name}, {name}") for name, entry in read_yaml(path).items()}
        for topic, path in list_builtin_configs("concepts").items()
    }


def list_laboratory_concepts() -> frozenset[str]:
    """Return the names of the built-in concepts that are measured in a specimen, and so reported after a delay."""
    return frozenset(name for topic in _LABORATORY_TOPICS for name in load_topics()[topic])


def load_dictionary(custom_concepts: ConceptDictionary = MappingProxyType({})) -> ConceptDictionary:
    """Return the built-in concepts and `custom_concepts`, which replace built-in ones of the same name.

    Raises IcuflowError for too many concepts, an invalid name, or a derivation with an unknown or cyclic input.
    """
    concepts = {name: concept for topic in load_topics().values() for name, concept in topic.items()}
    concepts |= custom_concepts
    if len(concepts) > MAX_CONCEPT_COUNT:
        raise IcuflowError(f"There are {len(concepts):,} concepts; the limit is {MAX_CONCEPT_COUNT:,}.")
    for name in custom_concepts:
        if not _NAME_PATTERN.fullmatch(name):
            raise IcuflowError(
                f"'{name}' cannot name a concept; use up to 64 lower-case letters, digits and _, a letter first."
            )
    return {name: _add_default_timeout(concepts[name]) for name in _sort_topologically(concepts)}


def find_history_concepts(dictionary: ConceptDictionary) -> dict[int, int]:
    """Map the index of each measurement X to that of `prior_X`, which holds its readings from before the stay."""
    indices = {name: index for index, name in enumerate(dictionary)}
    return {
        indices[name]: indices[HISTORY_PREFIX + name]
        for name, concept in dictionary.items()
        if concept.kind == "measurement" and (history := dictionary.get(HISTORY_PREFIX + name)) and history.label_only
    }


def _add_default_timeout(concept: Concept) -> Concept:
    if concept.kind != "rate" or concept.lasts or concept.range[0] < 0:
        return concept
    return concept.model_copy(update={"lasts": DEFAULT_RATE_TIMEOUT})


def _sort_topologically(concepts: ConceptDictionary) -> list[str]:
    """Return the names of `concepts`, with each derived concept after its inputs."""
    inputs = {name: concept.derive.inputs for name, concept in concepts.items() if concept.derive}
    for name, input_names in inputs.items():
        if unknown_names := [input_name for input_name in input_names if input_name not in concepts]:
            reason = format_unknown_name("concept", unknown_names[0], concepts)
            raise IcuflowError(f"The concept '{name}' is derived from an {reason}")
    try:
        derived_names = [name for name in TopologicalSorter(inputs).static_order() if name in inputs]
    except CycleError as error:
        raise IcuflowError(f"Concepts are derived from each other: {' → '.join(error.args[1])}.") from None
    return [name for name in concepts if name not in inputs] + derived_names
