"""The cleaning parameters of each distinct code and unit, computed once and then joined to the rows."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from math import inf

import polars as pl

from icuflow.cleaning.code_maps import CodeRule
from icuflow.concepts.dictionary import Concept
from icuflow.concepts.units import Conversion, is_amount_unit
from icuflow.durations import parse_duration
from icuflow.timelines.schema import UNKNOWN_DOSE

_MAX_ITEM_ID = 2**31 - 1
NET_ROLE = pl.Enum(["deduction", "required", "optional"])
"""The role of a row in netting, in the order in which rows of one time are processed."""

PLAN_SCHEMA: dict[str, pl.DataType | type[pl.DataType]] = {
    "concept": pl.Int16,
    "item": pl.Int32,
    "rank": pl.Int16,  # the rule's index among the rules of its code
    "scale": pl.Float64,  # null if the unit is unknown
    "offset": pl.Float64,
    "per_weight": pl.Boolean,
    "minimum": pl.Float64,
    "maximum": pl.Float64,
    "constant": pl.Float64,
    "flag": pl.Boolean,
    "has_text_rule": pl.Boolean,
    "has_rescue_units": pl.Boolean,
    "reads_one_as_fraction": pl.Boolean,
    "requires_arterial": pl.Boolean,
    "net": NET_ROLE,  # null if the rule does not net
    "lasts": pl.Int64,  # added to `time` to give `end`; negative for an open row
    "is_infusion": pl.Boolean,  # an unusable dose still shows that the drug is running
}


@dataclass(frozen=True)
class CleaningStep:
    """One rule, as it applies to the rows of one code in one unit."""

    code: str
    unit: str
    rank: int
    rule: CodeRule
    concept: Concept
    concept_index: int
    conversion: Conversion | None
    rate_timeout: str | None

    @cached_property
    def plan_row(self) -> tuple[object, ...]:
        """The step's value for each column of `PLAN_SCHEMA`."""
        rule, concept, conversion = self.rule, self.concept, self.conversion or Conversion()
        duration = rule.lasts or (self.rate_timeout if concept.lasts else None)
        is_open = concept.kind == "rate" and not rule.dose_unknown
        minimum, maximum = (-inf, inf) if rule.net else concept.range  # `net_amounts` checks the net value
        row = {
            "concept": self.concept_index,
            "item": _compute_item_id(self.code),
            "rank": self.rank,
            "scale": rule.scale * conversion.scale if self.conversion else None,
            "offset": conversion.offset,
            "per_weight": conversion.per_weight,
            "minimum": minimum,
            "maximum": maximum,
            "constant": rule.value,
            "flag": rule.flag,
            "has_text_rule": bool(rule.text),
            "has_rescue_units": bool(concept.rescue),
            "reads_one_as_fraction": concept.reads_one_as_fraction,
            "requires_arterial": rule.arterial,
            "net": _get_net_role(rule) if rule.net else None,
            "lasts": parse_duration(duration) * (-1 if is_open else 1) if duration else None,
            # A row in an amount unit that does not convert is a bolus.
            "is_infusion": bool(concept.lasts) and (self.conversion is not None or not is_amount_unit(self.unit)),
        }
        if rule.dose_unknown:
            row.update(scale=1.0, per_weight=False, flag=False, maximum=UNKNOWN_DOSE, constant=UNKNOWN_DOSE)
        return tuple(row[name] for name in PLAN_SCHEMA)


def _get_net_role(rule: CodeRule) -> str:
    if rule.scale < 0:
        return "deduction"
    return "required" if rule.net == "required" else "optional"


def _compute_item_id(code: str) -> int:
    """Return `code` itself if it is a small integer, as in MIMIC, so that it can be looked up. Otherwise hash it."""
    if code.isascii() and code.isdigit() and len(code) < 10:
        return int(code)
    return zlib.crc32(code.encode()) & _MAX_ITEM_ID
