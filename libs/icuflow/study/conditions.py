"""The language in which an outcome file states a condition on measurements, treatments and scores."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from icuflow.concepts.dictionary import WEIGHT
from icuflow.durations import Duration, PositiveDuration, parse_duration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import Settings
from icuflow.severity.catalog import load_score
from icuflow.severity.rules import Bound
from icuflow.severity.score import Score

DEFAULT_VALIDITY = "24h"
_MAX_OPERAND_COUNT = 50
_COMPARISON_WORDS = {"below": "below", "at_most": "at most", "at_least": "at least", "above": "above"}


class SparseSettings(Settings):
    """Settings that are serialized without their null keys, so that a logged definition reads like its file."""

    @model_serializer(mode="wrap")
    def _drop_null_keys(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in handler(self).items() if value is not None}


class Threshold(Bound, SparseSettings):
    """Exactly one comparison with a number."""

    @model_validator(mode="after")
    def _require_comparison(self) -> Self:
        if not self.comparisons:
            raise ValueError(f"give one of {', '.join(_COMPARISON_WORDS)}.")
        return self


class Change(Threshold):
    """A comparison of a reading with the most extreme earlier reading in a rolling window."""

    within: PositiveDuration


class Rate(Threshold):
    """A comparison of the hourly rate of an amount, such as urine."""

    over: PositiveDuration
    per_kg: bool = False


class Pair(SparseSettings):
    """An occurrence of `second` from `before` before until `after` after an occurrence of `first`, inclusive."""

    first: "Condition"
    second: "Condition"
    before: Duration = "0h"
    after: Duration = "0h"
    onset: Literal["earlier", "later", "first", "second"] = "earlier"
    """Which of the two occurrences dates the pair."""

    @model_validator(mode="after")
    def _require_window(self) -> Self:
        if not self.model_fields_set & {"before", "after"}:
            raise ValueError("give before, after or both.")
        return self


def _load_score(value: Any) -> Any:
    try:
        return load_score(value) if isinstance(value, str) else value
    except IcuflowError as error:
        raise ValueError(str(error)) from None


class Condition(Bound, SparseSettings):
    """A state of a patient. Set exactly one of `concept`, `score`, `any`, `all` and `pair`.

    Validation checks the concept names against the dictionary in its context's `concepts`, if there is one.
    """

    concept: str | None = None
    score: Annotated[Score | None, BeforeValidator(_load_score)] = None
    """The name or path of a severity score. Its content is stored."""
    rise: Change | None = None
    fall: Change | None = None
    ratio: Change | None = None
    rate: Rate | None = None
    any: tuple["Condition", ...] | None = Field(None, min_length=1, max_length=_MAX_OPERAND_COUNT)
    all: tuple["Condition", ...] | None = Field(None, min_length=1, max_length=_MAX_OPERAND_COUNT)
    pair: Pair | None = None
    sustained: PositiveDuration | None = None
    """How long the condition must hold without interruption. It then counts from the start of that period."""
    valid_for: PositiveDuration | None = None
    """How long a reading or a pair applies if no later reading replaces it; by default 24h."""
    optional: bool | None = None
    """Whether the outcome is still defined in a lake without readings of `concept`."""

    @field_validator("concept")
    @classmethod
    def _validate_concept(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name is not None and info.context and name not in info.context["concepts"]:
            raise ValueError(format_unknown_name("concept", name, info.context["concepts"]))
        return name

    @model_validator(mode="after")
    def _validate_keys(self, info: ValidationInfo) -> Self:
        if sum(item is not None for item in (self.concept, self.score, self.any, self.all, self.pair)) != 1:
            raise ValueError("give exactly one of concept, score, any, all and pair.")
        tests = [*self.comparisons, *(key for key in ("rise", "fall", "ratio", "rate") if getattr(self, key))]
        if len(tests) > 1:
            raise ValueError(f"{tests[0]} and {tests[1]} are separate conditions; list them under all or any.")
        if self.operands and tests:
            raise ValueError(f"{tests[0]} applies only to a concept or a score.")
        if self.valid_for and (self.any or self.all):
            raise ValueError("valid_for applies only to a concept, a score or a pair.")
        if self.optional and not self.concept:
            raise ValueError("optional applies only to a concept.")
        if self.score and (self.rate or not tests):
            raise ValueError("a score needs one of below, at_most, at_least, above, rise, fall and ratio.")
        if self.rate and info.context and (kind := info.context["concepts"][self.concept].kind) != "amount":
            raise ValueError(f"rate needs a concept of kind amount, such as urine_output; {self.concept} is {kind}.")
        return self

    @property
    def operands(self) -> tuple["Condition", ...]:
        """The conditions that this one combines; empty for a concept or a score."""
        return (self.pair.first, self.pair.second) if self.pair else self.any or self.all or ()

    @property
    def change(self) -> Change | None:
        """`rise`, `fall` or `ratio`, whichever is set."""
        return self.rise or self.fall or self.ratio

    @property
    def validity(self) -> int:
        """`valid_for` or its default, in microseconds."""
        return parse_duration(self.valid_for or DEFAULT_VALIDITY)

    @property
    def scores(self) -> tuple[Score, ...]:
        """The scores that the condition reads."""
        return tuple(leaf.score for leaf in self.iter_leaves() if leaf.score)

    @property
    def concepts(self) -> tuple[str, ...]:
        """Every concept that the condition reads, including those of its scores."""
        names = [name for leaf in self.iter_leaves() for name in leaf._list_own_concepts()]
        return tuple(dict.fromkeys([*names, *(name for score in self.scores for name in score.all_concepts)]))

    @property
    def required_concepts(self) -> tuple[str, ...]:
        """The concepts without which the condition cannot be evaluated. A score may be partial."""
        leaves = (leaf for leaf in self.iter_leaves() if not leaf.optional)
        return tuple(dict.fromkeys(name for leaf in leaves for name in leaf._list_own_concepts()))

    @property
    def confirmation_delay(self) -> int:
        """The longest time after an onset, in microseconds, that its records can be needed to establish it."""
        delay = max((operand.confirmation_delay for operand in self.operands), default=0)
        if pair := self.pair:
            before, after = parse_duration(pair.before), parse_duration(pair.after)
            delay += {"earlier": max(before, after), "later": 0, "first": after, "second": before}[pair.onset]
        return delay + parse_duration(self.sustained or "0h")

    def iter_leaves(self) -> Iterator["Condition"]:
        """Yield the conditions on a single concept or score, in order."""
        if not self.operands:
            yield self
        for operand in self.operands:
            yield from operand.iter_leaves()

    def format_text(self, is_nested: bool = False) -> str:
        """Return the condition in words. With `is_nested`, a combination is in parentheses."""
        texts = [operand.format_text(is_nested=True) for operand in self.operands]
        if pair := self.pair:
            window = f"from {pair.before} before to {pair.after} after it"
            text = f"{texts[0]}, with {texts[1]} {window}, dated by the {pair.onset}"
        else:
            text = (", or " if self.any else ", and ").join(texts) or self._format_leaf()
        if len(texts) > 1 and (is_nested or self.sustained):
            text = f"({text})"
        return f"{text} sustained for {self.sustained}" if self.sustained else text

    def _list_own_concepts(self) -> list[str]:
        return [name for name in (self.concept, WEIGHT if self.rate and self.rate.per_kg else None) if name]

    def _format_leaf(self) -> str:
        subject = (self.score.title or self.score.name) if self.score else str(self.concept).replace("_", " ")
        comparisons = (self.change or self.rate or self).comparisons.items()
        bound = "".join(f"{_COMPARISON_WORDS[name]} {threshold:g}" for name, threshold in comparisons)
        if self.rate:
            return f"{subject} {bound} {'per kg ' * self.rate.per_kg}per hour over {self.rate.over}"
        if self.ratio:
            return f"{subject} {bound} times its baseline of the previous {self.ratio.within}"
        if self.change:
            return f"a {'rise' if self.rise else 'fall'} in {subject} of {bound} within {self.change.within}"
        return f"{subject} {bound}".strip()
