"""Code maps: the concept of each of a source's codes, and how to parse its value."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.durations import PositiveDuration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import Settings, list_builtin_configs, read_yaml


def convert_keys_to_text(raw: Any) -> Any:
    """Convert the integer keys of the mapping `raw` to text, because YAML parses the key 220045 as a number.

    Raises ValueError for a key whose text is lost, such as `No`, which YAML parses as false.
    """
    if not isinstance(raw, dict):
        return raw
    if any(key is None or isinstance(key, bool | float) for key in raw):
        raise ValueError("put quotes around keys such as Yes, No, true, Off, null and 1.50, so that they stay text.")
    return {str(key): value for key, value in raw.items()}


def _matches_pattern(text: str, pattern: str) -> bool:
    """Match `text` case-insensitively. In `pattern`, `*` matches any text and `?` matches one character."""
    return fnmatchcase(text.casefold(), pattern.casefold().replace("[", "[[]"))


class CodeRule(Settings):
    """How the rows of one code become events of one concept."""

    concept: str
    unit: str = ""
    """The unit of rows that state none; by default the concept's own."""
    override_unit: bool = False
    """Use `unit` regardless of the unit that the rows state."""
    scale: FiniteFloat = 1
    """Multiplies the value before its unit is converted."""
    value: FiniteFloat | None = None
    """The value of every row, for a code whose rows only record an occurrence."""
    flag: bool = False
    """Convert 0 to 0 and any other value to 1, regardless of its unit."""
    text: Annotated[dict[str, FiniteFloat | None], BeforeValidator(convert_keys_to_text)] = Field(default_factory=dict)
    """Patterns of text, and the number for each. The first match applies, and null skips the row."""
    arterial: bool | None = None
    """Accept only samples known to be arterial (true), or known not to be (false)."""
    net: bool | Literal["required"] = False
    """Net against the concept's other `net` rows before the range applies: a negative `scale` makes a deduction.

    `required` marks an output that always includes a deduction, so that its net value is unknown without one.
    """
    decimals: Annotated[int, Field(ge=0)] | None = None
    """Round the converted value, so that it equals its copy in another unit and the two are deduplicated."""
    ignore_end: bool = False
    """Read the row as a change of state at its start, such as an intubation, and not as an interval."""
    lasts: PositiveDuration | None = None
    """For an episode or a rate whose end is never charted: the duration of each row."""
    dose_unknown: bool = False
    """For a rate: the row shows that the drug runs, unless its value is 0, and gives no dose."""

    @model_validator(mode="before")
    @classmethod
    def _expand_concept_name(cls, raw: Any) -> Any:
        return {"concept": raw} if isinstance(raw, str) else raw

    def lookup_text_value(self, text: str) -> float | None:
        """Return the number of the first pattern that matches `text`, or None."""
        return next((number for pattern, number in self.text.items() if _matches_pattern(text, pattern)), None)


_Rules = Annotated[tuple[CodeRule, ...], BeforeValidator(lambda raw: raw if isinstance(raw, list | tuple) else [raw])]
RulesByCode = Annotated[dict[str, _Rules], BeforeValidator(convert_keys_to_text)]


class CodeMap(Settings):
    """The codes of one table. A code may feed several concepts, or none (`[]`)."""

    codes: RulesByCode = Field(default_factory=dict)
    patterns: RulesByCode = Field(default_factory=dict)
    """For codes that `codes` does not list. The first matching pattern applies."""
    units: Annotated[dict[str, str], BeforeValidator(convert_keys_to_text)] = Field(default_factory=dict)
    """The source's own spellings of units, and what each means."""
    rates_last: PositiveDuration | None = None
    """The `lasts` of every rate whose rule has none; by default the concept's own."""

    def get_rules(self, code: str) -> tuple[CodeRule, ...]:
        """Return the rules of `code` in `codes`, or else those of the first pattern that matches it."""
        if code in self.codes:
            return self.codes[code]
        return next((rules for pattern, rules in self.patterns.items() if _matches_pattern(code, pattern)), ())

    def has_entry(self, code: str) -> bool:
        """Return whether `codes` or `patterns` covers `code`, even with no concept (`[]`)."""
        return code in self.codes or any(_matches_pattern(code, pattern) for pattern in self.patterns)

    def iter_rules(self) -> Iterator[tuple[str, CodeRule]]:
        """Yield every rule, with its code or pattern."""
        for section in (self.codes, self.patterns):
            yield from ((code, rule) for code, rules in section.items() for rule in rules)

    @property
    def concepts(self) -> frozenset[str]:
        return frozenset(rule.concept for _, rule in self.iter_rules())

    def merge_with(self, other: "CodeMap") -> Self:
        """Return this map with the entries of `other` added. Those of `other` take precedence."""
        patterns = other.patterns | {key: rules for key, rules in self.patterns.items() if key not in other.patterns}
        merged_fields = {"codes": self.codes | other.codes, "patterns": patterns, "units": self.units | other.units}
        return self.model_copy(update=merged_fields | {"rates_last": other.rates_last or self.rates_last})

    def validate_rules(self, dictionary: ConceptDictionary) -> None:
        """Raise IcuflowError if a rule's concept is not in `dictionary`, or does not support its unit or options."""
        for code, rule in self.iter_rules():
            prefix, name = f"The code '{code}'", rule.concept
            if (concept := dictionary.get(name)) is None:
                raise IcuflowError(f"{prefix} maps to an {format_unknown_name('concept', name, dictionary)}")
            if rule.lasts and concept.kind != "episode" and not concept.lasts:
                raise IcuflowError(f"{prefix} sets `lasts`, but {name} is not an episode or a rate. Remove it.")
            if rule.dose_unknown and not concept.lasts:
                raise IcuflowError(f"{prefix} sets `dose_unknown`, but {name} is not a rate. Remove it.")
            if concept.find_conversion(self.units.get(rule.unit, rule.unit)) is None:
                raise IcuflowError(
                    f"{prefix} has the unit '{rule.unit}', which cannot be converted to '{concept.unit}', "
                    f"the unit of {name}. Correct `unit`, or set `scale` instead."
                )


class _CodeMapFile(Settings):
    extends: str | None = None
    """The source whose code maps this one inherits."""
    tables: dict[str, CodeMap]


@cache
def load_code_maps(source: str) -> Mapping[str, CodeMap]:
    """Return the built-in code map of each table of `source`, by table name."""
    path = list_builtin_configs("sources")[source]
    config = _CodeMapFile.parse(read_yaml(path), path.name)
    tables = dict(load_code_maps(config.extends)) if config.extends else {}
    return tables | {name: tables.get(name, CodeMap()).merge_with(codes) for name, codes in config.tables.items()}
