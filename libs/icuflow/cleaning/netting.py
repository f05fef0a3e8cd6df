"""Netting of amounts: bladder irrigant is deducted from the output that follows it, using only rows known by then."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from math import isnan, nan
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from icuflow.cleaning.cleaner import IMPLAUSIBLE, CleaningResult, RowCounts
from icuflow.cleaning.code_maps import CodeMap
from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.values import DECIMALS
from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.durations import HOUR

NETTED = "netted into another row"
NET_UNKNOWN = "output whose share of irrigant is unknown"
DUPLICATE = "repeated"

DEDUCTION_WINDOW = 12 * HOUR
"""How long a deduction applies to later rows. Irrigant whose return is never charted must not cancel days of urine."""

_IS_DEDUCTION = pl.col("net") == "deduction"


class _Amount(NamedTuple):
    """One row of a series. `key` is equal in the versions of one result; `role` is a value of `NET_ROLE`."""

    row_index: int
    key: str
    time: int
    known_time: int
    value: float
    role: str
    has_result_id: bool


def net_amounts(rows: pl.DataFrame, codes: CodeMap, dictionary: ConceptDictionary) -> CleaningResult:
    """Net the rows of a table's `net` rules, then apply each concept's range.

    `rows` are all such events of the table from `EventCleaner`, with `time` and `known` in microseconds. A concept that
    cannot be negative, and has a rule with a negative `scale`, carries its deductions forward. Any other is summed at
    equal times. Returns the events, row counts with `read` 0, and the implausible rows.
    """
    id_columns = [name for name in ("stay_id", "patient_id") if name in rows.columns]
    rows = rows.with_columns(
        *(read_ids(rows, name) for name in id_columns),
        result=read_ids(rows, "result") if "result" in rows.columns else pl.lit(None, pl.String),
    )
    series_key = [*id_columns, "concept"]
    deducted = {rule.concept for _, rule in codes.iter_rules() if rule.net and rule.scale < 0}
    indices = [index for index, name in enumerate(dictionary) if name in deducted and dictionary[name].range[0] >= 0]
    carries_deductions = pl.col("concept").is_in(indices)
    summed_rows = _sum_at_equal_times(rows.filter(~carries_deductions), series_key)
    netted_rows = pl.concat([summed_rows, _apply_deductions(rows.filter(carries_deductions), series_key)])
    return _apply_ranges(netted_rows, len(rows), dictionary)


def _sum_at_equal_times(rows: pl.DataFrame, series_key: list[str]) -> pl.DataFrame:
    """Store the sum of each time in its last row, whose known time is the latest of all terms."""
    group = [*series_key, "time"]
    is_term = pl.col("value").is_not_nan()
    return rows.sort("item", "value").with_columns(
        value=pl.when(is_term).then(pl.col("value").filter(is_term).sum().over(group)).otherwise(nan),
        known=pl.max("known").over(group),
        reason=pl.when(is_term & ~pl.struct(*group, is_term).is_last_distinct()).then(pl.lit(NETTED)),
    )


def _apply_deductions(rows: pl.DataFrame, series_key: list[str]) -> pl.DataFrame:
    """Add `reason`, which is null for events. Only rows within `DEDUCTION_WINDOW` of a deduction are looped over."""
    rows = rows.sort("time", "net", "item", "value", "known")
    value, last_deduction = pl.col("value"), pl.when(_IS_DEDUCTION).then("time").forward_fill().over(series_key)
    has_wrong_sign = value.is_not_nan() & pl.when(_IS_DEDUCTION).then(value > 0).otherwise(value < 0)
    is_duplicate = pl.col("result").is_null() & ~pl.struct(*series_key, "time", "item", "value").is_first_distinct()
    is_in_window = (pl.col("time") - last_deduction <= DEDUCTION_WINDOW).fill_null(False)
    rows = rows.with_columns(
        is_affected=is_in_window | (pl.col("net") == "required"),
        reason=pl.when(has_wrong_sign).then(pl.lit(IMPLAUSIBLE)).when(is_duplicate).then(pl.lit(DUPLICATE)),
    )
    is_affected = pl.col("is_affected") & pl.col("reason").is_null()
    revised_series = (_apply_series_deductions(series) for series in rows.filter(is_affected).partition_by(series_key))
    return pl.concat([rows.filter(~is_affected), *revised_series]).drop("is_affected")


def _apply_series_deductions(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each version of each net amount, and one with a `reason` for each row that yields none."""
    rows = rows.with_row_index("index").with_columns(
        key=pl.coalesce("result", pl.format("net|{}|{}|{}", "item", "time", "value"))
    )
    known_time = pl.max_horizontal("known", "time")
    columns = rows.select("index", "key", "time", known_time, "value", "net", pl.col("result").is_not_null())
    schema = rows.select("index", "known", "value").schema
    amounts = [_Amount(*row) for row in columns.iter_rows()]
    versions = pl.DataFrame(list(_compute_versions(amounts)), schema, orient="row")
    events = versions.join(rows.drop("known", "value"), on="index", how="inner")
    events = events.with_columns(result=pl.when(pl.len().over("key") > 1).then("key").otherwise("result"))
    unused_rows = rows.join(versions, on="index", how="anti").with_columns(
        reason=pl.when(_IS_DEDUCTION).then(pl.lit(NETTED)).otherwise(pl.lit(NET_UNKNOWN))
    )
    return pl.concat([events.select(rows.columns), unused_rows]).drop("index", "key")


def _compute_versions(amounts: list[_Amount]) -> Iterator[tuple[int, int, float]]:
    """Yield (index, known time, net value) whenever a newly known row changes a net value. NaN withdraws a value."""
    latest_versions: dict[str, _Amount] = {}
    published_values: dict[str, tuple[int, float | None]] = {}
    get_known_time = attrgetter("known_time")
    for known_time, new_amounts in groupby(sorted(amounts, key=get_known_time), key=get_known_time):
        latest_versions |= {amount.key: amount for amount in new_amounts}
        for amount, value in _compute_net_values(sorted(latest_versions.values(), key=attrgetter("row_index"))):
            # A row with a result id may correct a version that lies outside this series, so it is always published.
            initial_version = None if amount.has_result_id else (amount.row_index, None)
            if published_values.get(amount.key, initial_version) != (amount.row_index, value):
                published_values[amount.key] = (amount.row_index, value)
                yield amount.row_index, known_time, nan if value is None else value


def _compute_net_values(amounts: list[_Amount]) -> Iterator[tuple[_Amount, float | None]]:
    """Yield each output with its net value, or None if that is unknown. The latest deduction is applied first."""
    outstanding: list[tuple[int, float]] = []
    for amount in amounts:
        if amount.role == "deduction":
            if not isnan(amount.value):
                outstanding.append((amount.time, -amount.value))
            continue
        if outstanding and outstanding[0][0] < amount.time - DEDUCTION_WINDOW:
            outstanding = [(time, volume) for time, volume in outstanding if amount.time - time <= DEDUCTION_WINDOW]
        if isnan(amount.value) or (amount.role == "required" and not outstanding):
            yield amount, None
        elif amount.role == "optional" and amount.value == 0:
            yield amount, 0.0
        else:
            yield amount, _consume_deductions(amount.value, outstanding)


def _consume_deductions(output: float, outstanding: list[tuple[int, float]]) -> float | None:
    """Return `output` minus the deductions, or None if they exceed it. Removes what was deducted from `outstanding`."""
    while outstanding:
        time, volume = outstanding.pop()
        output = round(output - volume, DECIMALS)
        if output < 0:
            outstanding.append((time, -output))
            return None
    return output


def _apply_ranges(rows: pl.DataFrame, input_row_count: int, dictionary: ConceptDictionary) -> CleaningResult:
    """Reject implausible values. A rejected version of a result is kept as NaN, to withdraw the earlier versions."""
    ranges = pl.DataFrame([concept.range for concept in dictionary.values()], orient="row").cast(pl.Float64)
    value, reason = pl.col("value"), pl.col("reason")
    is_in_range = value.is_nan() | value.is_between(*ranges[rows["concept"]])
    rows = rows.with_columns(reason=reason.fill_null(pl.when(~is_in_range).then(pl.lit(IMPLAUSIBLE))))
    is_withdrawal = (reason == IMPLAUSIBLE) & pl.col("result").is_not_null()
    events = rows.filter(reason.is_null() | is_withdrawal)
    events = events.with_columns(value=pl.when(reason.is_null()).then(value).otherwise(nan)).drop("reason")
    implausible, names = rows.filter(reason == IMPLAUSIBLE), list(dictionary)
    dropped = Counter(dict(rows["reason"].drop_nulls().value_counts().iter_rows()))
    added_count = len(events) + dropped.total() - input_row_count
    concept_counts = Counter(names[index] for index in implausible["concept"])
    return CleaningResult(events, RowCounts(0, added_count, dropped, implausible=concept_counts), implausible)
