"""The study key `outcome`: the predicted event, its definition and its lookaheads."""

from typing import Literal, Self

from pydantic import Field, model_validator

from icuflow.durations import (
    MAX_TIMESTAMP,
    Duration,
    DurationOrStay,
    PositiveDuration,
    format_duration_for_name,
    parse_duration,
)
from icuflow.settings import Settings, compute_fingerprint
from icuflow.study.conditions import Condition, SparseSettings

MAX_LOOKAHEAD_COUNT = 50
STAY_EVENTS = ("hospital_death", "icu_death", "icu_transfer")
"""The events that have no outcome file, and whose times are in the stays table."""
TABLE_EVENTS = {"onsets": "own_onsets", "labels": "own_labels"}
"""The `event` of an outcome that comes from the user's table, by the table's key."""

ExitRule = Literal["negative", "censored", "event"]
"""What the end of a stay means for a sample whose lookahead passes it."""

_EXIT_WORDS = {"negative": "a negative", "censored": "censored", "event": "part of the event"}


class LabelConcept(Settings):
    """A concept whose readings are a published label: 1 from `lookahead` before the onset, and otherwise 0."""

    concept: str
    lookahead: PositiveDuration


class OutcomeFile(SparseSettings):
    """The content of an outcome file. Set exactly one of `onset`, `stay_event` and `label`."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")
    """Lower-case letters, digits and _; by default from the file's name."""
    title: str | None = None
    """The words that follow "Predicting" in the report; by default the name."""
    description: str | None = None
    onset: Condition | None = None
    """The event is the first time that this holds."""
    stay_event: Literal["death", "icu_readmission", "icu_discharge"] | None = None
    label: LabelConcept | None = None
    discharge: ExitRule | None = None
    """By default `negative`: the event is one that occurs in the unit."""
    death: ExitRule | None = None
    """By default `censored`."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if sum(source is not None for source in (self.onset, self.stay_event, self.label)) != 1:
            raise ValueError("give exactly one of onset, stay_event and label.")
        _reject_exit_rules(self, self.exit_keys, self.name)
        return self

    @property
    def exit_keys(self) -> tuple[str, ...]:
        """Those of the keys `discharge` and `death` that the outcome leaves open."""
        if self.onset:
            return "discharge", "death"
        return () if self.stay_event in (None, "death") else ("death",)


class Outcome(Settings):
    """The predicted event, its lookaheads and its censoring rules."""

    event: str = "hospital_death"
    """hospital_death, icu_death, icu_transfer, an episode concept, or the name or path of an outcome file."""
    lookaheads: tuple[DurationOrStay, ...] = Field(min_length=1, max_length=MAX_LOOKAHEAD_COUNT)
    """With `labels`, by default those of the table's columns."""
    transfer: Literal["censor", "exclude", "alive"] = "censor"
    """How a transfer to another hospital is labelled."""
    icu_death_grace: Duration = "1h"
    """A death this soon after ICU exit is an ICU death."""
    definition: OutcomeFile | None = None
    """The content of the file that `event` names. Loading a study fills it in, so the file is not needed again."""
    onsets: str | None = None
    """In place of `event`, the path of a table: stay_id, time or hour, and optionally observed_until."""
    labels: str | None = None
    """In place of `event`, the path of a table whose rows are the samples: stay_id, time or hour, and labels."""
    title: str | None = None
    """The words that follow "Predicting" in the report."""
    discharge: ExitRule | None = None
    """Replaces the definition's rule for a discharge within the lookahead."""
    death: ExitRule | None = None
    """Replaces the definition's rule for a death within the lookahead."""

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        horizons = set(map(parse_horizon, self.lookaheads))
        if len(horizons) < len(self.lookaheads):
            raise ValueError("two of the lookaheads are equally long.")
        if self.definition and self.definition.name != self.event:
            raise ValueError(f"event is '{self.event}', but definition.name is '{self.definition.name}'. Give one.")
        if (label := self.definition and self.definition.label) and horizons != {parse_horizon(label.lookahead)}:
            raise ValueError(f"{self.event} has labels only for the lookahead {label.lookahead}.")
        _reject_exit_rules(self, self.exit_keys, self.event)
        return self

    @property
    def condition(self) -> Condition | None:
        """The condition that defines the onset, if the outcome is defined by measurements."""
        return self.definition.onset if self.definition else None

    @property
    def exit_keys(self) -> tuple[str, ...]:
        """Those of the keys `discharge` and `death` that apply to this outcome."""
        if self.definition:
            return self.definition.exit_keys
        return () if self.labels or self.event in STAY_EVENTS[:2] else ("discharge", "death")

    @property
    def discharge_rule(self) -> ExitRule:
        """The rule for a discharge within the lookahead, with the defaults applied."""
        return self.discharge or (self.definition.discharge if self.definition else None) or "negative"

    @property
    def death_rule(self) -> ExitRule:
        """The rule for a death within the lookahead, with the defaults applied."""
        return self.death or ((self.definition.death or "censored") if self.definition else "negative")

    def format_title(self) -> str:
        """Return the words that follow "Predicting" in a report."""
        if title := self.title or (self.definition.title if self.definition else None):
            return title
        if self.onsets or self.labels:
            return f"the {'onsets' if self.onsets else 'labels'} of the study's own table"
        return self.event.replace("_", " ").replace("icu", "ICU")

    def format_definition(self) -> str:
        """Return the definition in words, including what discharge and death mean. It may be empty."""
        sentences = [f"The onset is the first time of: {self.condition.format_text()}."] if self.condition else []
        if self.definition and self.definition.description:
            sentences.append(self.definition.description.strip())
        for key, rule in (("discharge", self.discharge_rule), ("death", self.death_rule)):
            if key in self.exit_keys:
                sentences.append(f"A {key} before the event is {_EXIT_WORDS[rule]}.")
        return " ".join(sentences)

    def compute_definition_hash(self) -> str:
        """Return a hash of the part of `definition` that determines the event time; empty if there is none."""
        if not self.definition:
            return ""
        return compute_fingerprint(self.definition.model_dump_json(include={"onset", "stay_event", "label"}))


def _reject_exit_rules(settings: OutcomeFile | Outcome, allowed_keys: tuple[str, ...], event: str) -> None:
    for key in ("discharge", "death"):
        if getattr(settings, key) and key not in allowed_keys:
            raise ValueError(f"the key {key} does not apply to {event}. Remove it.")


def parse_horizon(duration: str) -> int:
    """Return the length of the lookahead or window `duration`, as `parse_duration` does; MAX_TIMESTAMP for `stay`."""
    return MAX_TIMESTAMP if duration == "stay" else parse_duration(duration)


def get_label_column(lookahead: str) -> str:
    """Return the name of the label column for `lookahead`, such as `label_24h`."""
    return f"label_{format_duration_for_name(lookahead)}"
