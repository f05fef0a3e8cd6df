"""The `characteristics` table: each variable of the stays summarized by outcome, with a significance test."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.stats import chi2_contingency, mannwhitneyu

from icuflow.evaluation.groups import MAX_LEVEL_COUNT, UNKNOWN_LEVEL, group_indices_by_level, group_indices_by_name
from icuflow.evaluation.inputs import BoolArray, FloatArray, IntArray
from icuflow.evaluation.masking import Division, GroupCounts, Mask, round_ratio, round_significant
from icuflow.evaluation.results import Results, Row
from icuflow.study.evaluation import Evaluation

MASKED = "masked"
_KNOWN_LEVEL = "(known)"

_LevelMasks = dict[str, BoolArray]
"""For each level of a variable, which stays have it."""


@dataclass(frozen=True)
class _StayOutcomes:
    """The outcome and patient of each stay in the table, and the mask that applies to their counts."""

    had_event: BoolArray
    patient: IntArray
    mask: Mask

    @property
    def column_masks(self) -> dict[str, BoolArray]:
        """For each column of the table, which stays it summarizes."""
        return {"all": np.ones(self.patient.size, bool), "with_event": self.had_event, "without_event": ~self.had_event}

    def count_levels(self, variable: str, levels: _LevelMasks) -> Division:
        return [
            GroupCounts.from_rows((variable, level), self.patient[in_level], self.had_event[in_level], by_stay=True)
            for level, in_level in levels.items()
        ]


def summarize_characteristics(
    variables: pl.DataFrame,
    had_event: BoolArray,
    patient: IntArray,
    settings: Evaluation,
    test_set: str = "internal",
    mask: Mask | None = None,
    periods: Mapping[str, str] | None = None,
) -> Results:
    """Return the `characteristics` table. Numbers are summarized, text and flags are counted, and times are omitted.

    Args:
        variables: A row for each stay and a column for each variable.
        had_event: Whether each stay had the event.
        patient: The patient code of each stay.
        settings: Provides `mask_below`.
        test_set: The value of the table's `test_set` column.
        mask: The mask of the run's other tables.
        periods: For each variable that has one, the period of the stay that it describes.
    """
    stays = _StayOutcomes(had_event.astype(bool), patient, mask or Mask(settings.mask_below))
    totals = _format_counts("stays", {"all": stays.column_masks["all"]}, stays)[0]
    rows = [{"variable": "stays", "statistic": "n (%)"} | totals]
    for variable in variables:
        if levels := _split_levels(variable, stays):
            summarize = _summarize_numeric if _KNOWN_LEVEL in levels else _summarize_categorical
            key_columns = {"variable": variable.name, "period": (periods or {}).get(variable.name)}
            rows += [key_columns | row for row in summarize(variable, levels, stays)]
    if totals.get("with_event") == MASKED:  # Any percentage would reveal its column's total.
        masked_split = {"with_event": MASKED, "without_event": MASKED}
        rows = [row | masked_split if row["statistic"].endswith("n (%)") else row for row in rows]
    return Results.from_rows({"test_set": test_set}, characteristics=rows)


def count_characteristics(
    variables: pl.DataFrame, had_event: BoolArray, patient: IntArray, settings: Evaluation
) -> list[Division]:
    """Return the counts that `summarize_characteristics` would show for the same arguments, for `Mask.extend`."""
    stays = _StayOutcomes(had_event.astype(bool), patient, Mask(settings.mask_below))
    return [stays.count_levels(variable.name, _split_levels(variable, stays)) for variable in variables]


def _split_levels(variable: pl.Series, stays: _StayOutcomes) -> _LevelMasks:
    """Return the levels of `variable`, named as subgroups are. A number other than a 0/1 flag is known or unknown."""
    if variable.dtype.is_temporal():
        return {}
    if variable.dtype.is_numeric():
        values = variable.cast(pl.Float64).to_numpy()
        is_known = ~np.isnan(values)
        if not is_known.any():
            return {}
        if not np.isin(values[is_known], (0, 1)).all():
            return {_KNOWN_LEVEL: is_known} if is_known.all() else {UNKNOWN_LEVEL: ~is_known, _KNOWN_LEVEL: is_known}
        variable = variable.fill_nan(None) if variable.dtype.is_float() else variable
    if variable.name != "site":
        levels = group_indices_by_level(variable, stays.patient, stays.mask.mask_below)
    elif len(levels := group_indices_by_name(variable)) > MAX_LEVEL_COUNT:
        return {}  # Merging sites would defeat the masking of the `groups` table.
    return {name: np.bincount(indices, minlength=variable.len()) > 0 for name, indices in levels.items()}


def _summarize_numeric(variable: pl.Series, levels: _LevelMasks, stays: _StayOutcomes) -> Iterator[Row]:
    values = variable.cast(pl.Float64).to_numpy()
    row_masks = {name: in_column & levels[_KNOWN_LEVEL] for name, in_column in stays.column_masks.items()}
    columns = {name: values[row_mask] for name, row_mask in row_masks.items() if row_mask.any()}
    is_masked = {name: np.unique(stays.patient[row_masks[name]]).size < stays.mask.mask_below for name in columns}
    missing_counts = _format_counts(variable.name, levels, stays)[0] if UNKNOWN_LEVEL in levels else {}
    test_result = {}
    if len(columns) == len(row_masks) and not any(is_masked.values()) and np.ptp(columns["all"]) > 0:
        u_statistic, p_value = mannwhitneyu(columns["with_event"], columns["without_event"])
        auroc = u_statistic / columns["with_event"].size / columns["without_event"].size
        round_value = round_ratio if MASKED in missing_counts.values() else float
        test_result = {"auroc": round_value(auroc), "p_value": round_value(p_value)}
    for statistic, formatter, test in (("median [IQR]", _format_median, test_result), ("mean (SD)", _format_mean, {})):
        cells = {name: MASKED if is_masked[name] else formatter(column) for name, column in columns.items()}
        yield {"statistic": statistic} | cells | test
    if missing_counts:
        yield {"statistic": "missing, n (%)"} | missing_counts


def _format_median(values: FloatArray) -> str:
    low, median, high = map(round_significant, np.quantile(values, [0.25, 0.5, 0.75]))
    return f"{median:g} [{low:g}, {high:g}]"


def _format_mean(values: FloatArray) -> str:
    return f"{round_significant(values.mean()):g} ({round_significant(values.std(ddof=min(1, values.size - 1))):g})"


def _summarize_categorical(variable: pl.Series, levels: _LevelMasks, stays: _StayOutcomes) -> Iterator[Row]:
    counts = _format_counts(variable.name, levels, stays)
    outcomes = (stays.had_event, ~stays.had_event)
    table = np.array([[(in_level & outcome).sum() for in_level in levels.values()] for outcome in outcomes])
    # A p value could be solved for the masked counts.
    is_tested = len(levels) > 1 and table.sum(axis=1).all() and not any(MASKED in cells.values() for cells in counts)
    test_result = {"p_value": chi2_contingency(table).pvalue} if is_tested else {}
    for index, (level, cells) in enumerate(zip(levels, counts, strict=True)):
        yield {"level": level, "statistic": "n (%)"} | cells | (test_result if index == 0 else {})


def _format_counts(variable: str, levels: _LevelMasks, stays: _StayOutcomes) -> list[Row]:
    """Format the count of each of `levels` in each column. The two outcomes sum to the total, so they share a flag."""
    size_flags, event_flags = stays.mask.get_flags(stays.count_levels(variable, levels))
    column_flags = (size_flags, event_flags, event_flags)
    return [
        {
            name: MASKED if flags[index] else f"{in_level[in_column].sum():,} ({in_level[in_column].mean():.1%})"
            for (name, in_column), flags in zip(stays.column_masks.items(), column_flags, strict=True)
            if in_column.any()
        }
        for index, in_level in enumerate(levels.values())
    ]
