"""The study keys `cohort` and `samples`, which select the stays and the sample times."""

from datetime import date, datetime
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from icuflow.durations import Duration, PositiveDuration
from icuflow.settings import Settings
from icuflow.study.parsing import build_union_validator

_INVALID_BOUND = "'{value}' is not a number or an ISO 8601 date. Write it as 1.5, 2023-01-31 or 2023-01-31T14:30."
_INVALID_CONDITION = (
    "a condition is a number, text or flag, a list of those, or a range. "
    "Select dates with a range, such as {min: 2023-01-31, max: 2023-02-01}."
)

Bound = Annotated[float | datetime | date, build_union_validator(_INVALID_BOUND)]


class Between(Settings):
    """A half-open range: `min` is included and `max` is excluded."""

    min: Bound | None = None
    max: Bound | None = None


AttributeCondition = Annotated[
    bool | int | float | str | tuple[bool | int | float | str, ...] | Between,
    build_union_validator(_INVALID_CONDITION),
    # This runs first, so that a range reports its own errors.
    BeforeValidator(lambda value: Between.model_validate(value) if isinstance(value, dict) else value),
]


class Measured(Settings):
    """Requires a stay to have a reading of each concept. A concept that the whole lake lacks is not required."""

    concepts: tuple[str, ...] = Field(min_length=1)
    within: PositiveDuration | None = None
    """The maximum time from admission to the reading; by default unlimited."""
    missing_at_most: NonNegativeInt = 0
    """How many of the concepts a stay may lack."""


class Cohort(Settings):
    """The inclusion criteria of a study."""

    min_age: float | None = None
    max_age: float | None = None
    min_stay: PositiveDuration | None = None
    max_stay: PositiveDuration | None = None
    first_stay_only: bool = False
    where: dict[str, AttributeCondition] = {}
    """Conditions on attributes: a value, a list of values, or {min: …, max: …}."""
    ventilated: bool | None = None
    """Whether the patient is invasively ventilated at any time in the stay."""
    measured: Measured | None = None
    exclude_ward_deaths: bool = False
    """Exclude patients who left the ICU alive and died in hospital."""

    @field_validator("where")
    @classmethod
    def _reject_id_columns(cls, where: dict[str, AttributeCondition]) -> dict[str, AttributeCondition]:
        if where.keys() & {"stay_id", "patient_id", "admission_id"}:
            raise ValueError("a study is logged, so it must hold no ids. Ingest a flag column, and select on that.")
        return where


class Sampling(Settings):
    """The sample times of a stay. Set exactly one of the keys other than `earliest` and `latest`."""

    every: PositiveDuration | None = None
    at: Duration | None = None
    at_start_of: str | None = None
    """A concept such as `ventilation`. The stay has one sample, at the start of its first episode."""
    before_end: bool = False
    """One sample for each lookahead, that long before death or exit. This uses the stay's future end time."""
    at_discharge: bool = False
    """One sample, at the moment when the patient leaves the ICU alive."""
    times: str | None = None
    """The path of a table of sample times: stay_id, and time or hour."""
    earliest: PositiveDuration | None = None
    """The minimum time from admission to a sample. An earlier `at_start_of` sample is delayed until then."""
    latest: PositiveDuration | None = None

    @model_validator(mode="after")
    def _validate_schedule(self) -> Self:
        if sum(map(bool, (self.every, self.at, self.at_start_of, self.before_end, self.at_discharge, self.times))) != 1:
            raise ValueError("give exactly one of every, at, at_start_of, before_end, at_discharge and times.")
        return self

    def get_scoring_schedule(self) -> "Sampling":
        """Return the sample times for scoring a new stay: hourly in place of `before_end` and `times`."""
        return Sampling(every="1h", earliest=self.earliest) if self.before_end or self.times else self
