"""Feature functions: Python functions that installed packages register in the entry point group `icuflow.features`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from icuflow.durations import DurationOrStay
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.plugins import get_entry_point, load_plugin
from icuflow.settings import Settings
from icuflow.study.features import NameList
from icuflow.study.source_hash import hash_definition

ENTRY_POINT_GROUP = "icuflow.features"


class ConceptHistory(NamedTuple):
    """The readings of one concept that are known at the sample time, in time order. The arrays are copies."""

    hours: np.ndarray
    """The time of each reading, in hours since admission."""
    values: np.ndarray
    """In the concept's unit. An unknown dose is NaN."""


@dataclass(frozen=True)
class StayHistory:
    """The argument of a feature function. `history["map"]` is the `ConceptHistory` of a declared concept."""

    hour: float
    """The sample time, in hours since admission."""
    attributes: Mapping[str, float | str | None]
    """The declared attributes: a number, text, or None if it is missing."""
    concepts: Mapping[str, ConceptHistory]

    def __getitem__(self, concept: str) -> ConceptHistory:
        if concept not in self.concepts:
            raise IcuflowError(f"{format_unknown_name('concept', concept, self.concepts)} Declare it in `concepts`.")
        return self.concepts[concept]


class FunctionInputs(Settings):
    """The data that a feature function receives."""

    concepts: NameList = ()
    attributes: NameList = ()
    window: DurationOrStay = "stay"


@dataclass(frozen=True, eq=False)
class FeatureFunction:
    """A function with its declared inputs, as `feature_function` returns it."""

    function: Callable[[StayHistory], float | None]
    inputs: FunctionInputs

    def __call__(self, history: StayHistory) -> float | None:
        return self.function(history)


def feature_function(
    *, concepts: Sequence[str] = (), attributes: Sequence[str] = (), window: str = "stay"
) -> Callable[[Callable[[StayHistory], float | None]], FeatureFunction]:
    """Declare the inputs of a function that takes a `StayHistory` and returns a number, or None for a missing value.

    Args:
        concepts: The lake's or the study's concepts whose readings it receives.
        attributes: The stay attributes that it receives. They must be known at admission.
        window: The age limit of the readings, such as `24h`, or `stay` for none.

    Raises:
        IcuflowError: If an argument is invalid.
    """
    inputs = FunctionInputs.parse(
        {"concepts": concepts, "attributes": attributes, "window": window}, "feature_function"
    )
    return lambda function: FeatureFunction(function, inputs)


class FunctionReference(FunctionInputs):
    """A registered feature function, as a feature table or a model records it."""

    name: str
    source_hash: str
    requirement: str
    """The pip requirement of the package that registers it."""

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Describe the installed function `name`. Raise IcuflowError if it is not registered correctly."""
        function, distribution = load_function(name), get_entry_point(ENTRY_POINT_GROUP, name).dist
        requirement = f"{distribution.name}=={distribution.version}" if distribution else name
        source_hash = _hash_function(name, function)
        return cls(name=name, source_hash=source_hash, requirement=requirement, **function.inputs.model_dump())

    def load_function(self) -> FeatureFunction:
        """Return the installed function. Raise IcuflowError if it is absent, or its code has changed."""
        remedy = f"Install {self.requirement} as it was at training, on the driver and every worker"
        try:
            function = load_function(self.name)
        except IcuflowError as error:
            raise IcuflowError(f"{error} {remedy}.") from error
        if _hash_function(self.name, function) != self.source_hash:
            raise IcuflowError(
                f"The code of the feature function '{self.name}' differs from the recorded version. "
                f"{remedy}, or train the model again."
            )
        return function


def load_function(name: str) -> FeatureFunction:
    """Return the function that is registered as `name`. Raise IcuflowError if there is no valid one."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise IcuflowError(
            f"features.functions: '{name}' is not the name of an entry point in {ENTRY_POINT_GROUP}; "
            "use up to 64 lower-case letters, digits and _, a letter first."
        )
    function = load_plugin(ENTRY_POINT_GROUP, name)
    if not isinstance(function, FeatureFunction):
        raise IcuflowError(f"{ENTRY_POINT_GROUP}: '{name}' must be decorated with @icuflow.feature_function(...).")
    return function


@cache
def _hash_function(name: str, function: FeatureFunction) -> str:
    """Cached by `function`, so that the hash describes the imported code even after its file is edited."""
    entry_point = get_entry_point(ENTRY_POINT_GROUP, name)
    try:
        return hash_definition(entry_point.module, entry_point.attr.partition(".")[0])
    except (OSError, ImportError, SyntaxError) as error:
        raise IcuflowError(f"{ENTRY_POINT_GROUP}: cannot read the source of '{name}': {error}") from error
