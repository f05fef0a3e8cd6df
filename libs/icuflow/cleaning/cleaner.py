"""Conversion of raw rows to values of known concepts, in their units and within their ranges."""

import re
from collections import Counter
from dataclasses import dataclass, field, fields
from math import nan
from typing import Self

import polars as pl

from icuflow.cleaning.code_maps import CodeMap, CodeRule
from icuflow.cleaning.code_plan import PLAN_SCHEMA, CleaningStep
from icuflow.cleaning.infusions import clear_zero_markers, reject_implausible_weights, repair_doses
from icuflow.cleaning.values import compute_values, is_plausible
from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.readers.batch import is_missing

UNMAPPED = "code not mapped"
OTHER_SAMPLE = "blood sample of another or unknown kind"
NO_VALUE = "no value"
NOT_A_NUMBER = "text that stands for no number"
UNKNOWN_UNIT = "unknown unit"
NO_WEIGHT = "no weight for a rate per kg"
IMPLAUSIBLE = "outside the plausible range"

_OPTIONAL_INPUTS = {"unit": pl.String, "text": pl.String, "weight": pl.Float64, "arterial": pl.Boolean}
_EXTRA_PREFIX = "extra "
"""Prefixes the pass-through columns during cleaning, so that their names cannot collide with intermediate ones."""
_MAX_CACHE_SIZE = 100_000
"""Bounds the memory of a model server, whose requests may state any code and unit."""


@dataclass(frozen=True)
class RowCounts:
    """The row accounting of some input: read + added = events + dropped. Instances can be summed with `+`."""

    read: int = 0
    added: int = 0
    """Events beyond one for each kept row: a row may feed several concepts, or withdraw a result."""
    dropped: Counter[str] = field(default_factory=Counter)
    """Dropped rows, by reason."""
    unmapped: Counter[str] = field(default_factory=Counter)
    """Unmapped rows, by code."""
    unknown_units: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Rows with an unknown unit, by concept and unit."""
    implausible: Counter[str] = field(default_factory=Counter)
    """Values outside the range, by concept."""
    rescued: Counter[str] = field(default_factory=Counter)
    """Values converted from a unit other than the one that their row stated, by concept."""
    repaired: Counter[str] = field(default_factory=Counter)
    """Rows that were kept by a repair, by its description."""
    labels: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Unmapped rows that state their own label, by code and label."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, member.name) + getattr(other, member.name) for member in fields(self)))


@dataclass(frozen=True)
class CleaningResult:
    events: pl.DataFrame
    """`concept`, `value` and `item` of `EVENTS_SCHEMA`, `lasts` in microseconds, `net` and the pass-through columns."""
    row_counts: RowCounts
    implausible: pl.DataFrame
    """The rows whose value is outside its range: `concept` and the pass-through columns."""


class EventCleaner:
    """Cleans the rows of one table or of a served request.

    Rows need `code` and `value`, each as text or numbers. They may have `unit`; `text`, which is read where `value` is
    null and by rules that match text; `weight` in kg; `arterial`; and `result`, whose rejected values are kept as NaN
    so that they withdraw earlier versions. Other columns pass through. `net_amounts` checks the range of a `net` rule.
    """

    def __init__(self, codes: CodeMap, dictionary: ConceptDictionary, accepts_concept_names: bool = False) -> None:
        """Validate `codes` against `dictionary`. With `accepts_concept_names`, an unlisted code may name a concept."""
        codes.validate_rules(dictionary)
        self._codes = codes
        self._dictionary = dictionary
        self._concept_indices = {name: index for index, name in enumerate(dictionary)}
        self._accepts_concept_names = accepts_concept_names
        self._step_cache: dict[tuple[object, str | None], list[CleaningStep]] = {}

    def clean_rows(self, rows: pl.DataFrame) -> CleaningResult:
        """Return the events of `rows`, and count every row that is dropped, rescued or repaired."""
        extra_columns = [name for name in rows.columns if name not in ("code", "value", *_OPTIONAL_INPUTS)]
        mapped_rows, unmapped_counts = self._filter_mapped_rows(rows)
        checked_rows, steps = self._apply_rules(_standardize_columns(mapped_rows, extra_columns))
        repaired = repair_doses(checked_rows, lacks_weight=pl.col("reason") == NO_WEIGHT)
        events = _select_events(repaired, steps, extra_columns)
        dropped = _count_dropped_rows(repaired) + Counter({UNMAPPED: unmapped_counts.total()})
        repair_counts = Counter(dict(repaired["repair"].drop_nulls().value_counts().iter_rows()))
        added_count = events.height + dropped.total() - rows.height
        row_counts = RowCounts(rows.height, added_count, dropped, unmapped_counts, repaired=repair_counts)
        _count_by_concept(checked_rows, steps, row_counts)
        implausible = checked_rows.filter(reason=IMPLAUSIBLE).select("concept", *_restore_names(extra_columns))
        return CleaningResult(events, row_counts, implausible)

    def clean_values(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Clean `rows` as `clean_rows` does, but without the row accounting, whose cost matters for a small input.

        Returns:
            For each row and each rule of its code, in any order: the index `row`, `concept`, `item` and `value`, which
            is NaN if it was rejected.
        """
        checked_rows, _ = self._apply_rules(_standardize_columns(rows, []))
        repaired = repair_doses(checked_rows, lacks_weight=pl.col("reason") == NO_WEIGHT)
        return repaired.select("row", "concept", "item", _ACCEPTED_VALUE)

    def _filter_mapped_rows(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Counter[str]]:
        """Return the `rows` whose code has a rule, and the count of the others by code."""
        counts, code = rows["code"].value_counts(), pl.col("code")
        is_mapped = pl.Series([bool(self._get_steps(name, None)) for name in counts["code"]], dtype=pl.Boolean)
        unmapped_counts = counts.filter(~is_mapped).group_by(code.cast(pl.String).fill_null("")).agg(pl.sum("count"))
        if unmapped_counts.height:
            rows = rows.filter(code.is_in(counts["code"].filter(is_mapped).implode()))
        return rows, Counter(dict(unmapped_counts.iter_rows()))

    def _apply_rules(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[CleaningStep]]:
        """Return one row, with `value` and `reason`, for each of `rows` and each of its steps; and those steps."""
        keys = rows["code", "unit"].unique()
        keyed_steps = [(key, step) for key in keys.iter_rows() for step in self._get_steps(*key)]
        steps = [step for _, step in keyed_steps]
        plan_rows = [(*key, *step.plan_row) for key, step in keyed_steps]
        plan = pl.DataFrame(plan_rows, {**keys.schema, **PLAN_SCHEMA}, orient="row").with_row_index("step")
        rows = rows.join(plan, on=["code", "unit"], how="inner", nulls_equal=True).drop("code", "unit")
        rows = clear_zero_markers(reject_implausible_weights(rows, self._dictionary))
        return compute_values(rows, steps).with_columns(reason=_REJECTION_REASON), steps

    def _get_steps(self, code: object, unit: str | None) -> list[CleaningStep]:
        if (steps := self._step_cache.get((code, unit))) is None:
            if len(self._step_cache) >= _MAX_CACHE_SIZE:
                self._step_cache.clear()
            steps = self._step_cache[code, unit] = [] if code is None else self._build_steps(str(code), unit)
        return steps

    def _build_steps(self, raw_code: str, stated_unit: str | None) -> list[CleaningStep]:
        codes, code = self._codes, self._normalize_code(raw_code)
        rules = codes.get_rules(code)
        if not rules and self._accepts_concept_names and code not in codes.codes and code.lower() in self._dictionary:
            rules = (CodeRule(concept=code.lower()),)
        steps = []
        for rank, rule in enumerate(rules):
            unit = (
                rule.unit if rule.override_unit or not stated_unit or is_missing(stated_unit) else stated_unit.strip()
            )
            concept, index = self._dictionary[rule.concept], self._concept_indices[rule.concept]
            conversion = concept.find_conversion(codes.units.get(unit, unit))
            steps.append(CleaningStep(code, unit, rank, rule, concept, index, conversion, codes.rates_last))
        return steps

    def _normalize_code(self, raw_code: str) -> str:
        """Strip the padding of fixed-width exports, and the `.0` that pandas and decimal types append to an integer."""
        code = raw_code.rstrip("\0").strip()
        integer = re.sub(r"^(\d+)\.0+$", r"\1", code)
        return integer if code not in self._codes.codes and integer in self._codes.codes else code


def _standardize_columns(rows: pl.DataFrame, extra_columns: list[str]) -> pl.DataFrame:
    """Cast the input columns of `rows` to their standard types, add the missing ones, and prefix `extra_columns`."""
    inputs = {
        name: (pl.col(name) if name in rows.columns else pl.lit(None)).cast(dtype, strict=False)
        for name, dtype in _OPTIONAL_INPUTS.items()
    }
    value, value_dtype = pl.col("value"), rows.schema["value"]
    if value_dtype == pl.Float32:
        value = value.cast(pl.String)  # through its shortest decimal, or 7.33 would widen to 7.3299999
    elif not (value_dtype.is_numeric() or value_dtype == pl.Boolean):
        value = value.cast(pl.String)
        inputs["text"] = pl.coalesce(inputs["text"], value)
    prefixed_columns = (pl.col(name).alias(_EXTRA_PREFIX + name) for name in extra_columns)
    number = value.cast(pl.Float64, strict=False).fill_nan(None)
    return rows.select("code", *prefixed_columns, **inputs, number=number).with_row_index("row")


def _restore_names(extra_columns: list[str]) -> list[pl.Expr]:
    return [pl.col(_EXTRA_PREFIX + name).alias(name) for name in extra_columns]


def _build_rejection_reason() -> pl.Expr:
    """Return the first reason why a row yields no event, which is null if it yields one."""
    requires_arterial, has_no_number = pl.col("requires_arterial"), pl.col("number").is_null()
    conditions = {
        OTHER_SAMPLE: requires_arterial.is_not_null() & requires_arterial.ne_missing(pl.col("arterial")),
        NO_VALUE: has_no_number & (pl.col("text").fill_null("") == ""),
        NOT_A_NUMBER: has_no_number,
        UNKNOWN_UNIT: pl.col("scale").is_null(),
        NO_WEIGHT: pl.col("value").is_null(),
        IMPLAUSIBLE: ~is_plausible(pl.col("value")),
    }
    dtype = pl.Enum(list(conditions))
    return pl.coalesce(pl.when(condition).then(pl.lit(reason, dtype)) for reason, condition in conditions.items())


_REJECTION_REASON = _build_rejection_reason()
_ACCEPTED_VALUE = pl.when(pl.col("reason").is_null()).then("value").otherwise(nan)


def _select_events(rows: pl.DataFrame, steps: list[CleaningStep], extra_columns: list[str]) -> pl.DataFrame:
    """Select the accepted `rows` and those that withdraw a result. Clear `end` where the rule sets `ignore_end`."""
    step_indices = [index for index, step in enumerate(steps) if step.rule.ignore_end]
    events = rows.select("concept", _ACCEPTED_VALUE, "item", "lasts", "net", *_restore_names(extra_columns))
    if step_indices and "end" in extra_columns:
        events = events.with_columns(pl.when(~rows["step"].is_in(step_indices)).then("end"))
    is_accepted = rows["reason"].is_null()
    return events.filter(is_accepted | events["result"].is_not_null() if "result" in extra_columns else is_accepted)


def _count_dropped_rows(rows: pl.DataFrame) -> Counter[str]:
    """Count each row that yields no event once, under the reason of its first rule that applies to its sample type."""
    rejected_rows = rows["row", "rank", "reason"].filter(pl.col("reason").is_not_null())
    if rejected_rows.height and rows["rank"].max():
        accepted_indices = rows["row"].filter(rows["reason"].is_null())
        rejected_rows = rejected_rows.filter(~pl.col("row").is_in(accepted_indices.implode()))
        rejected_rows = rejected_rows.sort(pl.col("reason") == OTHER_SAMPLE, "rank").unique("row", keep="first")
    return Counter(dict(rejected_rows["reason"].value_counts().iter_rows()))


def _count_by_concept(rows: pl.DataFrame, steps: list[CleaningStep], row_counts: RowCounts) -> None:
    """Add the unknown units, the implausible values and the rescued values of `rows` to `row_counts`."""
    flagged_rows = rows["step", "reason", "rescued"].filter(pl.col("reason").is_not_null() | pl.col("rescued"))
    for step_index, reason, is_rescued, row_count in flagged_rows.group_by(pl.all()).len().iter_rows():
        step = steps[step_index]
        if reason == UNKNOWN_UNIT:
            row_counts.unknown_units[step.rule.concept, step.unit] += row_count
        elif reason == IMPLAUSIBLE:
            row_counts.implausible[step.rule.concept] += row_count
        elif is_rescued and reason is None:
            row_counts.rescued[step.rule.concept] += row_count
