"""A severity score: a point table or a linear model, as its YAML file describes it."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import yaml
from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from icuflow.durations import DurationOrStay
from icuflow.settings import Settings
from icuflow.severity.rules import (
    Band,
    RuleDefaults,
    ScoreInputs,
    ScoreRule,
    ScoreStatistic,
    WindowInput,
    compute_band_points,
    expand_builtin_name,
)

_BLOCK_ROW_COUNT = 32_768  # Keeps every intermediate array in the CPU cache.


class ScoreItem(Settings):
    """One line of a point table. It is missing if some rule applies and no applicable rule has its input."""

    take: Literal["highest", "first", "sum"] = "highest"
    rules: tuple[ScoreRule, ...] = Field(min_length=1, max_length=200)

    def compute_points(self, inputs: ScoreInputs, defaults: RuleDefaults, row_count: int) -> np.ndarray:
        """Return the points for each of the `row_count` rows of `inputs`: NaN if missing, and 0 if no rule applies."""
        points, has_rule = np.full(row_count, np.nan), np.zeros(row_count, bool)
        for rule in self.rules:
            is_applicable = rule.is_applicable(inputs, defaults, row_count)
            rule_points = np.where(is_applicable, rule.compute_points(inputs, defaults, row_count), np.nan)
            points = self._combine_points(points, rule_points)
            has_rule |= is_applicable
        return np.where(has_rule, points, 0)

    def _combine_points(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        if self.take == "highest":
            return np.fmax(earlier, later)
        return np.where(np.isnan(earlier), later, earlier if self.take == "first" else earlier + np.nan_to_num(later))


def _wrap_single_rule(value: Any) -> Any:
    return {"rules": [value]} if isinstance(value, dict) and not value.keys() & {"take", "rules"} else value


class RiskFormula(Settings):
    """logistic(intercept + slope × points + log_slope × ln(points + log_offset)), or a percentage for each band."""

    intercept: FiniteFloat = 0
    slope: FiniteFloat = 0
    log_slope: FiniteFloat = 0
    log_offset: FiniteFloat = 1
    percent: tuple[Band, ...] = ()

    @model_validator(mode="after")
    def _validate_method(self) -> Self:
        if bool(self.percent) == bool(self.slope or self.log_slope):
            raise ValueError("give either a formula, with slope or log_slope, or percent.")
        if not all(0 <= band.points <= 100 for band in self.percent):
            raise ValueError("a percent must be from 0 to 100.")
        return self

    def compute_risk(self, points: np.ndarray) -> np.ndarray:
        """Return the risk, from 0 to 1, for each of `points`."""
        if self.percent:
            percentages = compute_band_points(self.percent, points.astype(np.float32))
            return np.where(np.isnan(points), np.nan, percentages / 100)
        log_odds = self.intercept + self.slope * points
        if self.log_slope:
            log_odds += self.log_slope * np.log(np.maximum(points + self.log_offset, np.finfo(float).tiny))
        return 0.5 + 0.5 * np.tanh(log_odds / 2)


class ScoreTerm(Settings):
    """Another score as a term of this one."""

    score: Annotated["Score", BeforeValidator(lambda value: expand_builtin_name("score", value))]
    coefficient: FiniteFloat = 1


class Score(Settings):
    """The sum of `base`, the points of `items` and the weighted `parts`. A missing item scores 0."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    """Also the name of its column."""
    title: str = ""
    statistic: ScoreStatistic = "worst"
    window: DurationOrStay = "24h"
    base: FiniteFloat = 0
    items: dict[str, Annotated[ScoreItem, BeforeValidator(_wrap_single_rule)]] = Field(max_length=2000)
    parts: tuple[ScoreTerm, ...] = Field((), max_length=20)
    risk: RiskFormula | None = None

    @property
    def window_inputs(self) -> tuple[WindowInput, ...]:
        """The concept windows that it reads."""
        return tuple(key for key in self._list_input_keys() if isinstance(key, WindowInput))

    @property
    def concepts(self) -> tuple[str, ...]:
        """The concepts that it scores."""
        return tuple(dict.fromkeys(key.concept for key in self.window_inputs))

    @property
    def all_concepts(self) -> tuple[str, ...]:
        """`concepts`, and those of the contexts. A lake without the latter does not make the score partial."""
        contexts = [key.context for key in self.window_inputs if key.context]
        state_concepts = [state.concept for context in contexts for state in context.during + context.outside]
        return tuple(dict.fromkeys([*self.concepts, *state_concepts]))

    @property
    def attributes(self) -> tuple[str, ...]:
        """The stay attributes that it reads."""
        return tuple(key for key in self._list_input_keys() if isinstance(key, str))

    def compute_points(self, inputs: ScoreInputs) -> tuple[np.ndarray, np.ndarray]:
        """Return the points and the fraction of missing items for each row of `inputs`, which must not be empty."""
        row_count = len(next(iter(inputs.values())))
        points, missing_fractions = np.empty(row_count), np.empty(row_count)
        for start in range(0, row_count, _BLOCK_ROW_COUNT):
            block = slice(start, min(start + _BLOCK_ROW_COUNT, row_count))
            block_inputs = {key: values[block] for key, values in inputs.items()}
            points[block], missing_fractions[block] = self._compute_block(block_inputs, block.stop - start)
        return points, missing_fractions

    def compute_risk(self, points: np.ndarray) -> np.ndarray | None:
        """Return the published risk of death for each of `points`, or None if the score has no `risk`."""
        return self.risk.compute_risk(np.asarray(points, dtype=np.float64)) if self.risk else None

    def to_yaml(self) -> str:
        """Return YAML text that `load_score` reads as this score."""
        content = self.model_dump(mode="json", exclude_defaults=True)
        content["items"] = {
            name: item["rules"][0] if len(item["rules"]) == 1 and "take" not in item else item
            for name, item in content["items"].items()
        }
        return yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)

    @property
    def _defaults(self) -> RuleDefaults:
        return RuleDefaults(self.statistic, self.window)

    def _list_input_keys(self) -> dict[WindowInput | str, None]:
        rule_inputs = [rule_input for item in self.items.values() for rule in item.rules for rule_input in rule.inputs]
        item_keys = [key for rule_input in rule_inputs for key in rule_input.get_input_keys(self._defaults)]
        return dict.fromkeys(item_keys + [key for term in self.parts for key in term.score._list_input_keys()])

    def _compute_block(self, inputs: ScoreInputs, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        points, missing_counts = np.full(row_count, float(self.base)), np.zeros(row_count)
        for item in self.items.values():
            item_points = item.compute_points(inputs, self._defaults, row_count)
            is_missing = np.isnan(item_points)
            points += np.where(is_missing, 0, item_points)
            missing_counts += is_missing
        for term in self.parts:
            term_points, missing_fractions = term.score._compute_block(inputs, row_count)
            points += term.coefficient * term_points
            missing_counts += missing_fractions
        return points, missing_counts / max(len(self.items) + len(self.parts), 1)
