"""The study's `features`: windows over concepts, attributes of the stay, severity scores and feature functions."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from icuflow.durations import DurationOrStay, PositiveDuration
from icuflow.settings import Settings
from icuflow.study.statistics import get_statistic
from icuflow.yaml_loader import parse_boolean_word

MAX_LAG_COUNT = 500
CONCEPT_SELECTORS = ("all", "all_vital_signs", "all_amounts")
"""The values of `concepts` that expand to those concepts of a set that the lake has readings of."""
VITAL_SIGNS = frozenset(
    {
        "heart_rate",
        "sbp",
        "dbp",
        "map",
        "shock_index",
        "resp_rate",
        "spo2",
        "fio2",
        "temperature",
        "gcs",
        "urine_output",
    }
)
_WINDOW_KEYS = {"window", "statistics", "lags", "differences", "carry_forward", "carry_in"}


def _validate_statistic(name: str) -> str:
    get_statistic(name)
    return name


def _validate_carry(value: bool | str) -> bool | str:
    return value if isinstance(value, bool) else TypeAdapter(PositiveDuration).validate_python(value)


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_ONE_OR_MORE = BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[str])
NameList = Annotated[tuple[str, ...], _ONE_OR_MORE]
"""A list of names, or a single name."""


class FeatureGroup(Settings):
    """One entry of `features`: windows over `concepts`, `attributes`, `scores`, `functions` or `chronic_conditions`."""

    concepts: NameList = ()
    """Concept names, or one of `all`, `all_vital_signs` and `all_amounts` for those with readings in the lake."""
    window: DurationOrStay = "stay"
    statistics: Annotated[tuple[Annotated[str, AfterValidator(_validate_statistic)], ...], _ONE_OR_MORE] = ()
    lags: int = Field(0, ge=0, le=MAX_LAG_COUNT)
    differences: bool = False
    carry_forward: Annotated[bool | str, BeforeValidator(parse_boolean_word), AfterValidator(_validate_carry)] = True
    """Whether an empty window takes the last earlier value, or that value's maximum age at the window's end."""
    carry_in: bool = False
    """Whether the carried value also counts as a reading in a window that is not empty."""
    attributes: NameList = ()
    """Columns of the stays table, `hours_since_admission`, or `days_before_icu`."""
    scores: NameList = ()
    functions: NameList = ()
    """Entry points in the group `icuflow.features`."""
    chronic_conditions: Annotated[bool | NameList, BeforeValidator(parse_boolean_word)] = False
    """Comorbidity names, or true for all in the lake. They may come from codes assigned at discharge."""

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if sum(map(bool, (self.concepts, self.attributes, self.scores, self.functions, self.chronic_conditions))) != 1:
            raise ValueError("give exactly one of concepts, attributes, scores, functions and chronic_conditions.")
        fields = FeatureGroup.model_fields
        if not self.concepts and any(getattr(self, key) != fields[key].default for key in _WINDOW_KEYS):
            raise ValueError("window settings go with `concepts` only.")
        if self.concepts and not self.statistics:
            raise ValueError("name the `statistics` to compute, such as [mean, last].")
        if self.lags and self.window == "stay":
            raise ValueError("`window: stay` has no lags; give a width such as 1h.")
        if self.differences and not self.lags:
            raise ValueError("`differences` are between lags; set `lags` to 1 or more.")
        return self

    @property
    def selector(self) -> str | None:
        """The entry of CONCEPT_SELECTORS that `concepts` holds, or None if it lists concepts by name."""
        return self.concepts[0] if len(self.concepts) == 1 and self.concepts[0] in CONCEPT_SELECTORS else None

    def expand_concepts(self, kinds: Mapping[str, str]) -> tuple[str, ...]:
        """Return `concepts`, with a selector expanded. `kinds` maps each available concept to its kind."""
        match self.selector:
            case "all":
                return tuple(kinds)
            case "all_vital_signs":
                return tuple(name for name in kinds if name in VITAL_SIGNS)
            case "all_amounts":
                return tuple(name for name, kind in kinds.items() if kind == "amount")
        return self.concepts

    @property
    def window_column_count(self) -> int:
        """The number of columns that the windows over `concepts` produce."""
        return len(self.concepts) * len(self.statistics) * (1 + self.lags * (2 if self.differences else 1))
