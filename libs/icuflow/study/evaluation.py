"""The `evaluation` key of a study: intervals, subgroups, time courses, explanations and masking."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from icuflow.durations import PositiveDuration, parse_duration
from icuflow.settings import Settings
from icuflow.study.parsing import ShortFormSettings, build_union_validator

MAX_STEP_COUNT = 500

_SubgroupCuts = Annotated[tuple[FiniteFloat, ...] | tuple[date, ...], Field(max_length=50)]
_INVALID_CUTS = "give a list of up to 50 numbers, or of ISO 8601 dates such as 2023-01-31."


class Subgroup(ShortFormSettings):
    """A stay attribute by which results are stratified. A name alone means `{attribute: name}`."""

    short_form_key = "attribute"

    attribute: str
    cuts: Annotated[_SubgroupCuts, build_union_validator(_INVALID_CUTS)] = ()
    """The bin edges of a number or a time. By default age is cut at 50 and 70, and other attributes into tertiles."""


class TimeCourse(Settings):
    """Consecutive time intervals of length `step` up to `until`, each of which is evaluated separately."""

    step: PositiveDuration
    until: PositiveDuration

    @property
    def steps(self) -> int:
        """The number of intervals."""
        return parse_duration(self.until) // parse_duration(self.step)

    @model_validator(mode="after")
    def _validate_step_count(self) -> Self:
        if not 1 <= self.steps <= MAX_STEP_COUNT:
            raise ValueError(f"'until' must be between 1 and {MAX_STEP_COUNT} times 'step'.")
        return self


class Explanations(Settings):
    """SHAP summaries and partial dependence."""

    samples: int = Field(1000, ge=50, le=100_000)
    """The number of samples to explain."""
    features: int = Field(20, ge=1, le=50)
    """The number of top features to plot."""
    partial_dependence: int = Field(6, ge=0, le=24)
    """The number of top features that get a partial dependence curve."""


class Evaluation(Settings):
    """The settings for evaluating and reporting held-out predictions."""

    resamples: int = Field(1000, ge=20, le=100_000)
    """The number of bootstrap resamples of the patients."""
    interval: Literal["percentile", "percentile_t"] = "percentile"
    subgroups: tuple[Subgroup, ...] = (Subgroup(attribute="sex"), Subgroup(attribute="age"))
    min_events: int = Field(5, ge=1)
    """A site or subgroup gets its own metrics only if this many patients have samples of each label."""
    since_admission: TimeCourse | None = TimeCourse(step="24h", until="20d")
    """The time course from admission onward; null disables it."""
    before_endpoint: TimeCourse | None = TimeCourse(step="12h", until="120h")
    """The time course backward from the event, or from a matched time in stays without it; null disables it."""
    explanations: Explanations | None = Explanations()
    """Null disables the explanations."""
    mask_below: int = Field(10, ge=0)
    """Cells of fewer patients than this are masked; 0 disables masking."""
