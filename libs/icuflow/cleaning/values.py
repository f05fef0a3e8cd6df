"""Conversion of each row's number or text to a value in its concept's unit."""

import re

import polars as pl

from icuflow.cleaning.code_plan import CleaningStep

_NUMBER = r"([-+]?(?:\d+(?:\.\d+)?|\.\d+))"
# A sentence may follow a limit, as in MIMIC-IV's comments. More digits may not: `<0,01` is not 0.
_DETECTION_LIMIT = re.compile(rf"(?:[<>]=?|[≤≥]|less than|greater than)\s*{_NUMBER}(?![\d.,]*\d|\s\d)(?:$|[\s.%])")
_NUMBER_OR_PERCENTAGE = re.compile(rf"{_NUMBER}\s*(%?)")
_FLAG_VALUES = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
DECIMALS = 9
"""Converted values are rounded, so that 98.6 °F is exactly 37 °C and compares correctly with a threshold."""


def compute_values(rows: pl.DataFrame, steps: list[CleaningStep]) -> pl.DataFrame:
    """Add `value` and `rescued` to `rows`, which have `number`, `text`, `PLAN_SCHEMA` and a `step` index in `steps`."""
    rows = _fill_numbers(rows, steps).with_columns(value=_convert_units(), rescued=False)
    for index, step in enumerate(steps):
        if step.rule.decimals is not None:
            rounded_value = pl.col("value").round(step.rule.decimals)
            rows = rows.with_columns(value=pl.when(step=index).then(rounded_value).otherwise("value"))
    return _rescue_values(rows, steps)


def is_plausible(value: pl.Expr) -> pl.Expr:
    """Return whether `value` lies between the columns `minimum` and `maximum`, inclusive."""
    return value.is_between(pl.col("minimum"), pl.col("maximum"))


def _parse_text_value(text: str, step: CleaningStep) -> float | None:
    """Parse `text` as a number. A result beyond a detection limit, such as `<0.01`, is parsed as that limit."""
    text = text.strip().casefold()
    if step.rule.text:
        return step.rule.lookup_text_value(text)
    if match := _DETECTION_LIMIT.match(text):
        return float(match[1])
    if (match := _NUMBER_OR_PERCENTAGE.fullmatch(text)) and (not match[2] or step.concept.unit == "%"):
        return float(match[1])
    return _FLAG_VALUES.get(text) if step.concept.range == (0, 1) and not step.concept.unit else None


def _fill_numbers(rows: pl.DataFrame, steps: list[CleaningStep]) -> pl.DataFrame:
    """Fill `number` from the rule's constant or from `text`, parsing each distinct text once."""
    rows = rows.with_columns(number=pl.coalesce("constant", pl.when(~pl.col("has_text_rule")).then("number")))
    indices = (rows["number"].is_null() & rows["text"].is_not_null()).arg_true()
    if indices.is_empty():
        return rows
    text_rows = rows["step", "text"][indices]
    texts = text_rows.unique()
    numbers = pl.Series([_parse_text_value(text, steps[step]) for step, text in texts.iter_rows()], dtype=pl.Float64)
    parsed = text_rows.with_columns(index=indices).join(texts.with_columns(number=numbers), ["step", "text"], "inner")
    return rows.with_columns(rows["number"].scatter(parsed["index"], parsed["number"]))


def _convert_units() -> pl.Expr:
    number, scale, offset, weight = pl.col("number"), pl.col("scale"), pl.col("offset"), pl.col("weight")
    divisor = pl.when(~pl.col("per_weight")).then(1.0).when(weight > 0).then(weight)
    converted_value = ((number * scale + offset) / divisor).round(DECIMALS)
    is_identity = (scale == 1) & (offset == 0) & ~pl.col("per_weight")
    return pl.when("flag").then(number.sign().abs()).when(is_identity).then(number).otherwise(converted_value)


def _rescue_values(rows: pl.DataFrame, steps: list[CleaningStep]) -> pl.DataFrame:
    """Convert each implausible number from its concept's `rescue` units, and keep the first plausible result."""
    number, value = pl.col("number"), pl.col("value")
    is_fraction_of_one = pl.col("reads_one_as_fraction") & (value == 1) & (number == 1)
    is_candidate = rows.select(pl.col("has_rescue_units") & ~is_plausible(value) | is_fraction_of_one).to_series()
    if not is_candidate.any():
        return rows
    candidates = rows["step", "number", "minimum", "maximum", "value"].with_row_index().filter(is_candidate)
    for (step_index,), step_rows in candidates.group_by("step"):
        concept = steps[step_index].concept
        conversions = filter(None, map(concept.find_conversion, concept.rescue))
        results = ((number * conversion.scale + conversion.offset).round(DECIMALS) for conversion in conversions)
        rescued = pl.coalesce(pl.when(is_plausible(result) & (result != value)).then(result) for result in results)
        indices, values = step_rows.select("index", value=rescued).drop_nulls()
        rows = rows.with_columns(rows["value"].scatter(indices, values), rows["rescued"].scatter(indices, True))
    return rows
