"""The rules of a point table: their inputs, their conditions and the points that they award."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from icuflow.durations import DurationOrStay, PositiveDuration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import Settings, list_builtin_configs, read_yaml

ScoreStatistic = Literal["worst", "min", "max", "last", "sum"]
Name = Annotated[str, Field(min_length=1)]

_COMPARISONS = {"below": np.less, "at_most": np.less_equal, "at_least": np.greater_equal, "above": np.greater}


@dataclass(frozen=True)
class WindowInput:
    """One statistic (min, max, last or sum) of a concept over the window that ends at the sample time."""

    concept: str
    statistic: str
    window: str
    """A duration, or `stay`. Nothing is carried into it but the level of an infusion or an episode."""
    context: "Context | None" = None


ScoreInputs = Mapping[WindowInput | str, np.ndarray]
"""An array for each window input and stay attribute. A missing value is NaN, None in text, or an absent key."""


@dataclass(frozen=True)
class RuleDefaults:
    """The statistic and window of a rule that does not set them."""

    statistic: ScoreStatistic
    window: str


class Bound(Settings):
    """At most one comparison with a number."""

    below: FiniteFloat | None = None
    at_most: FiniteFloat | None = None
    at_least: FiniteFloat | None = None
    above: FiniteFloat | None = None

    @model_validator(mode="after")
    def _validate_comparison(self) -> Self:
        if len(self.comparisons) > 1:
            raise ValueError(f"give only one of {', '.join(_COMPARISONS)}.")
        return self

    @property
    def comparisons(self) -> dict[str, float]:
        """The threshold by comparison name: one entry, or none."""
        return {name: getattr(self, name) for name in _COMPARISONS if getattr(self, name) is not None}

    def matches_values(self, values: np.ndarray) -> np.ndarray:
        """Return the mask of the float32 `values` that pass the comparison, or without one that are not NaN."""
        # Compare as float32, or a pH of 7.33 would be below the threshold 7.33.
        for name, threshold in self.comparisons.items():
            return _COMPARISONS[name](values, np.float32(threshold))
        return ~np.isnan(values)


class State(Bound):
    """True if the concept's last value at a reading's time passes the comparison, or without one is above 0."""

    concept: Name
    within: PositiveDuration | None = None
    """The maximum age of that value; unlimited by default."""

    def evaluate_values(self, values: np.ndarray) -> np.ndarray:
        """Return the mask of the concept's `values` for which the state is true."""
        return self.matches_values(values.astype(np.float32)) if self.comparisons else values > 0


class Context(Settings):
    """Selects the readings taken in any state of `during`, if it has some, and in no state of `outside`."""

    during: tuple[State, ...] = Field((), max_length=50)
    outside: tuple[State, ...] = Field((), max_length=50)
    fallback: FiniteFloat | None = None
    """If set, every other reading is raised to the last selected one before it, or without one to this value."""

    @model_validator(mode="after")
    def _require_states(self) -> Self:
        if not self.during and not self.outside:
            raise ValueError("give at least one state in during or outside.")
        return self


def expand_builtin_name(kind: str, value: Any) -> Any:
    """Return the content of the built-in `kind` (context or score) that `value` names, or a non-string `value` as is.

    Raises ValueError for an unknown name.
    """
    if not isinstance(value, str):
        return value
    paths = list_builtin_configs(f"{kind}s")
    if value not in paths:
        raise ValueError(format_unknown_name(kind, value, paths))
    return read_yaml(paths[value])


class Band(Bound):
    """The points for a range of values. Without a comparison, it matches every value that earlier bands do not."""

    points: FiniteFloat


def compute_band_points(bands: tuple[Band, ...], values: np.ndarray) -> np.ndarray:
    """Return the points of the first of `bands` that matches each of `values`, or 0 if none does."""
    return np.select([band.matches_values(values) for band in bands], [band.points for band in bands], 0.0)


class RuleInput(Settings):
    """One of: a concept over a window, a stay's attribute, or how many of several attributes are true."""

    concept: Name | None = None
    attribute: Name | None = None
    count: tuple[Name, ...] = ()
    statistic: ScoreStatistic | None = None
    window: DurationOrStay | None = None
    context: Annotated[Context | None, BeforeValidator(lambda value: expand_builtin_name("context", value))] = None
    """The name of a file in conf/contexts, or its keys. A stored score contains the keys."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if sum(map(bool, (self.concept, self.attribute, self.count))) != 1:
            raise ValueError("give exactly one of concept, attribute and count.")
        if not self.concept and (self.statistic or self.window or self.context):
            raise ValueError("only a concept has a statistic and a window, or a context.")
        return self

    def get_input_keys(self, defaults: RuleDefaults) -> tuple[WindowInput | str, ...]:
        """Return the keys of `ScoreInputs` that this reads, with `defaults` for an unset statistic or window."""
        if self.concept is None:
            return (self.attribute,) if self.attribute else self.count
        statistic = self.statistic or defaults.statistic
        statistics = self._get_worst_statistics() if statistic == "worst" else (statistic,)
        window = self.window or defaults.window
        return tuple(WindowInput(self.concept, name, window, self.context) for name in statistics)

    def _get_worst_statistics(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _read_numbers(self, inputs: ScoreInputs, defaults: RuleDefaults, row_count: int) -> list[np.ndarray]:
        """Return one array, or two if either extreme can be the worst."""
        columns = [_to_float_array(inputs, key, row_count) for key in self.get_input_keys(defaults)]
        if not self.count:
            return columns
        is_known = np.logical_or.reduce([~np.isnan(column) for column in columns])
        return [np.where(is_known, np.sum([column > 0 for column in columns], axis=0, dtype=np.float32), np.nan)]

    def _read_text(self, inputs: ScoreInputs, row_count: int) -> np.ndarray:
        text = inputs.get(self.attribute or "", np.full(row_count, None))
        if text.dtype.kind not in "OU":
            message = f"A score reads the attribute '{self.attribute}' as text, but it holds numbers or true/false."
            raise IcuflowError(f"{message} Correct the column, or score it with `bands` or `points`.")
        return text.astype(object, copy=False)


def _to_float_array(inputs: ScoreInputs, key: WindowInput | str, row_count: int) -> np.ndarray:
    if key not in inputs:
        return np.full(row_count, np.nan, np.float32)
    try:
        return np.asarray(inputs[key], dtype=np.float32)
    except ValueError:
        message = f"A score reads the attribute '{key}' as a number or as true/false, but it holds text."
        raise IcuflowError(f"{message} Correct the column, or score it with `categories`.") from None


class RuleCondition(RuleInput, Bound):
    """True if the input passes the comparison, equals the text, or without either is above 0. False if missing."""

    equals: str | None = None

    @model_validator(mode="after")
    def _validate_equals(self) -> Self:
        if self.equals is not None and (self.attribute is None or self.comparisons):
            raise ValueError("`equals` goes with an attribute, and with no other comparison.")
        return self

    def evaluate_mask(self, inputs: ScoreInputs, defaults: RuleDefaults, row_count: int) -> np.ndarray:
        """Return the mask of the `row_count` rows of `inputs` for which the condition is true."""
        if self.equals is not None:
            return self._read_text(inputs, row_count) == self.equals
        [values] = self._read_numbers(inputs, defaults, row_count)
        return self.matches_values(values) if self.comparisons else values > 0

    def _get_worst_statistics(self) -> tuple[str, ...]:
        return ("min",) if self.comparisons.keys() & {"below", "at_most"} else ("max",)


class ScoreRule(RuleInput):
    """Points by one of: bands, categories of text, `points` if true, or coefficient × (scale × value − mean) ÷ sd."""

    when: tuple[RuleCondition, ...] = ()
    unless: tuple[RuleCondition, ...] = ()
    bands: tuple[Band, ...] = Field((), max_length=200)
    categories: dict[str, FiniteFloat] = Field(default_factory=dict)
    points: FiniteFloat | None = None
    coefficient: FiniteFloat | None = None
    scale: FiniteFloat = Field(1, gt=0)
    mean: FiniteFloat = 0
    sd: FiniteFloat = Field(1, gt=0)

    @model_validator(mode="after")
    def _validate_method(self) -> Self:
        if sum((bool(self.bands), bool(self.categories), self.points is not None, self.coefficient is not None)) != 1:
            raise ValueError("give exactly one of bands, categories, points and coefficient.")
        if self.categories and self.attribute is None:
            raise ValueError("categories go with an attribute.")
        if self.coefficient is None and (self.scale, self.mean, self.sd) != (1, 0, 1):
            raise ValueError("scale, mean and sd go with a coefficient.")
        return self

    @model_validator(mode="after")
    def _validate_band_order(self) -> Self:
        unmatched = self._get_probe_values()
        for index, band in enumerate(self.bands):
            is_matched = band.matches_values(unmatched)
            if not is_matched.any():
                raise ValueError(f"bands[{index}] can never apply: the first matching band is used, so reorder them.")
            unmatched = unmatched[~is_matched]
        return self

    @property
    def inputs(self) -> tuple[RuleInput, ...]:
        """The rule and its conditions."""
        return (self, *self.when, *self.unless)

    def is_applicable(self, inputs: ScoreInputs, defaults: RuleDefaults, row_count: int) -> np.ndarray:
        """Return the mask of the `row_count` rows of `inputs` that meet all of `when` and none of `unless`."""
        mask = np.ones(row_count, bool)
        for condition in self.when:
            mask &= condition.evaluate_mask(inputs, defaults, row_count)
        for condition in self.unless:
            mask &= ~condition.evaluate_mask(inputs, defaults, row_count)
        return mask

    def compute_points(self, inputs: ScoreInputs, defaults: RuleDefaults, row_count: int) -> np.ndarray:
        """Return the points for each of the `row_count` rows of `inputs`, or NaN where the input is missing."""
        if self.categories:
            text = self._read_text(inputs, row_count)
            points = np.select([text == name for name in self.categories], list(self.categories.values()), 0.0)
            return np.where(np.equal(text, np.array(None)), np.nan, points)
        columns = self._read_numbers(inputs, defaults, row_count)
        candidates = [np.where(np.isnan(values), np.nan, self._convert_to_points(values)) for values in columns]
        return np.fmax(candidates[0], candidates[-1])

    def _convert_to_points(self, values: np.ndarray) -> np.ndarray:
        if self.coefficient is not None:
            return self.coefficient * (self.scale * values.astype(np.float64) - self.mean) / self.sd
        if self.points is not None:
            return self.points * (values > 0)
        return compute_band_points(self.bands, values)

    def _get_probe_values(self) -> np.ndarray:
        """Return ascending values at, and on either side of, every threshold."""
        limits = np.array([0, *(limit for band in self.bands for limit in band.comparisons.values())], np.float32)
        return np.unique([limits, limits - 1, limits + 1, np.nextafter(limits, -np.inf), np.nextafter(limits, np.inf)])

    def _get_worst_statistics(self) -> tuple[str, ...]:
        increments = np.diff(self._convert_to_points(self._get_probe_values()))
        return ("max",) if (increments >= 0).all() else ("min",) if (increments <= 0).all() else ("min", "max")
