"""The `tuning` key of a model: which settings to search, and how."""

from math import prod
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from icuflow.settings import Settings

MAX_CANDIDATE_COUNT = 5000


class Range(Settings):
    """A numeric search interval, optionally on a logarithmic scale."""

    low: float = Field(allow_inf_nan=False)
    high: float = Field(allow_inf_nan=False)
    log: bool = False
    steps: int = Field(5, ge=2, le=1000)
    """The number of values in a grid search, including both bounds."""

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high.")
        if self.log and self.low <= 0:
            raise ValueError("a log range must start above 0.")
        return self


class Tuning(Settings):
    """A hyperparameter search on inner folds."""

    space: dict[str, Range | tuple[Any, ...]] = Field(min_length=1)
    """For each setting, a list of values or a range."""
    search: Literal["grid", "bayesian"] = "grid"
    trials: int = Field(25, ge=1, le=MAX_CANDIDATE_COUNT)
    """The number of candidates in a Bayesian search."""
    folds: int = Field(5, ge=2, le=20)
    metric: Literal["auroc", "log_loss"] = "auroc"
    prune: bool = True
    """Whether to stop candidates that rank outside the best third on the first inner folds."""

    @field_validator("space", mode="before")
    @classmethod
    def _parse_ranges(cls, space: Any) -> Any:
        """Select the union member for each value of `space`, so that errors do not mention the other member."""
        if not isinstance(space, dict):
            return space
        for name, values in space.items():
            if not isinstance(values, dict | Range | list | tuple) or not values:
                raise ValueError(f"give '{name}' a list of values, or a range such as {{low: 1, high: 5}}.")
        return {key: Range.model_validate(value) if isinstance(value, dict) else value for key, value in space.items()}

    @model_validator(mode="after")
    def _validate_grid_size(self) -> Self:
        size = prod(values.steps if isinstance(values, Range) else len(values) for values in self.space.values())
        if self.search == "grid" and size > MAX_CANDIDATE_COUNT:
            raise ValueError(f"the grid has {size} candidates; above {MAX_CANDIDATE_COUNT}, use search: bayesian.")
        return self
