"""The report's labels and number formats, and helpers that select rows of the results."""

from collections.abc import Mapping
from math import floor, log10
from typing import Any, NamedTuple

import polars as pl

from icuflow.evaluation.masking import round_significant
from icuflow.evaluation.results import Results

GENERATED_NOTICE = "Generated records: not real patients"
MISSING_TEXT = "–"
METRIC_LABELS = {
    "auroc": "AUROC",
    "auroc_within_site": "Within-site AUROC",
    "auprc": "AUPRC",
    "brier": "Brier score",
    "prevalence": "Prevalence",
    "calibration_intercept": "Intercept",
    "calibration_slope": "Slope",
    "flagged": "Share flagged",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "utility": "Utility",
    "accuracy": "Accuracy",
    "lr_positive": "LR+",
    "lr_negative": "LR−",
    "diagnostic_odds_ratio": "Diagnostic odds ratio",
    "alerts_per_patient_day": "Alerts per patient-day",
    "new_alerts_per_patient_day": "New alerts per patient-day",
    "events_alerted": "Events with an alert",
    "median_lead_hours": "Median lead of the first alert, h",
    "median_episode_lead_hours": "Median lead of the alert episode, h",
}
_DECIMALS = dict.fromkeys(("auroc", "auroc_within_site", "auprc", "npv", "rate", "utility", "brier_scaled"), 3)
_DECIMALS |= dict.fromkeys(("diagnostic_odds_ratio", "median_lead_hours", "median_episode_lead_hours"), 1)
_DECIMALS |= {"brier": 4, "brier_null": 4}
_SIGNIFICANT_DIGITS = dict.fromkeys(("auprc", "ppv", "f1", "flagged", "rate", "sensitivity"), 2)
_SIGNIFICANT_DIGITS |= {"alerts_per_patient_day": 2, "new_alerts_per_patient_day": 2, "brier": 3, "brier_null": 3}
"""The minimum for the metrics that approach 0 when the event is rare."""
_NEAR_ONE_METRICS = ("npv", "specificity", "accuracy")
"""These approach 1 instead, so their distance from 1 gets two significant digits."""
_MAX_DECIMALS = 7

IS_SITE = pl.col("grouping") == "site"
IS_SUBGROUP = ~pl.col("grouping").is_in(["all", "site", "fold"])
IS_FINAL_PREDICTOR = pl.col("kind") != "uncalibrated"
"""Selects the rows of calibrated models and of comparators."""


class EvaluationKey(NamedTuple):
    """One lookahead in one test set."""

    test_set: str
    lookahead: str

    @property
    def title(self) -> str:
        """The label for readers, such as `Within 24h, external`."""
        period = "Whole stay" if self.lookahead == "stay" else f"Within {self.lookahead}"
        return period if self.test_set == "internal" else f"{period}, {self.test_set}"

    def select_rows(self, results: Results, table: str, **filters: Any) -> pl.DataFrame:
        """Return the rows of `table` in `results` that have this key and the column values in `filters`."""
        return results.select(table, **self._asdict(), **filters)


def list_evaluation_keys(frame: pl.DataFrame) -> list[EvaluationKey]:
    """Return the distinct keys in `frame`, in order of first occurrence, which is the study's order."""
    return [EvaluationKey(*row) for row in frame.select(EvaluationKey._fields).unique(maintain_order=True).iter_rows()]


def list_distinct(frame: pl.DataFrame, column: str) -> list[Any]:
    """Return the distinct values of `column` in `frame`, in order of first occurrence."""
    return frame[column].unique(maintain_order=True).to_list()


def build_predictor_labels(results: Results) -> dict[str, str]:
    """Map the name of each model in `results`, then of each comparator, to its display label."""
    partial_comparators = set(results["comparators"].filter(pl.col("lacks") != "")["predictor"])
    names = list_distinct(results["metrics"].sort(pl.col("kind") == "comparator", maintain_order=True), "predictor")
    return {name: f"{name} (partial)" if name in partial_comparators else name for name in names}


def format_number(value: float | None, metric: str = "", reference: float | None = None) -> str:
    """Format `value` with the precision that `metric` needs at `reference`, by default `value`. None is a dash."""
    if value is None:
        return MISSING_TEXT
    if metric == "prevalence":
        return format_risk(value)
    return f"{value:z.{_choose_decimals(value if reference is None else reference, metric)}f}".replace("-", "−")


def _choose_decimals(value: float, metric: str) -> int:
    decimals = _DECIMALS.get(metric, 2)
    is_near_one = metric in _NEAR_ONE_METRICS
    size, digit_count = (1 - value, 2) if is_near_one else (value, _SIGNIFICANT_DIGITS.get(metric))
    if digit_count and 0 < abs(size) < 1:
        return max(decimals, min(digit_count - 1 - floor(log10(abs(size)) + 1e-9), _MAX_DECIMALS))
    return decimals


def format_with_interval(row: Mapping[str, Any] | None, is_rounded: bool = False) -> str:
    """Format the `estimate`, `low` and `high` of `row` as in `0.851 (0.839 to 0.862)`, or as a dash if missing.

    If `is_rounded`, masking has left two significant digits, and no more are shown.
    """
    if row is None or row["estimate"] is None:
        return MISSING_TEXT
    values = [row[column] for column in ("estimate", "low", "high")]
    # A difference may be near 0 by chance, so the width of its interval sets the precision.
    reference = max(abs(value or 0) for value in values) if "against" in row else row["estimate"]
    estimate, low, high = (format_number(value, row.get("metric", ""), reference) for value in values)
    if is_rounded:
        estimate, low, high = map(_format_two_digits, values)
    return estimate if row["low"] is None and row["high"] is None else f"{estimate} ({low} to {high})"


def _format_two_digits(value: float | None) -> str:
    if not value:
        return format_number(value)
    return f"{value:z.{min(max(1 - floor(log10(abs(value)) + 1e-9), 0), _MAX_DECIMALS)}f}".replace("-", "−")


def format_risk(probability: float) -> str:
    """Format `probability` as a percentage with up to three significant digits, such as `0.125%`."""
    return f"{round_significant(100 * probability):.6f}".rstrip("0").rstrip(".") + "%"


def format_count(value: int | None) -> str:
    """Format `value` with thousands separators; None means that the count is masked."""
    return "masked" if value is None else f"{value:,}"


def format_remaining_stays(step: Mapping[str, Any]) -> str:
    """Format the number of stays after `step`, a row of the `flow` table, marking a rounded count."""
    return ("about " if step["rounded"] and step["left"] else "") + format_count(step["left"])


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as an integer percentage, or as a dash if it is None."""
    return MISSING_TEXT if fraction is None else f"{fraction:.0%}"


def format_p_value(value: float | None) -> str:
    """Format `value` with three decimals, or as an empty string if it is None."""
    if value is None:
        return ""
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def get_prevalence(results: Results, key: EvaluationKey) -> float | None:
    """Return the pooled prevalence of `key`, or None if `results` lack it."""
    return next(iter(key.select_rows(results, "metrics", grouping="all", metric="prevalence")["estimate"]), None)


def list_headline_metrics(results: Results) -> tuple[str, ...]:
    """Return the metrics of the pooled summary of `results`."""
    has_within_site = results.select("metrics", metric="auroc_within_site")["estimate"].count()
    aurocs = ("auroc", "auroc_within_site") if has_within_site else ("auroc",)
    return (*aurocs, "auprc", "brier", *list_optional_metrics(results))


def list_optional_metrics(results: Results) -> tuple[str, ...]:
    """Return the headline metrics that only some studies have, as far as `results` have them."""
    return ("utility",) if (results["metrics"]["metric"] == "utility").any() else ()
