"""Statistical tests of recent data against a model's validation. A change is flagged if it is large and significant."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from math import hypot, sqrt
from typing import Any

import numpy as np
import polars as pl
from scipy.special import kolmogorov, logit

from icuflow.evaluation.bootstrap import compute_normal_p_value
from icuflow.evaluation.groups import StayGroup
from icuflow.evaluation.input_profile import iter_profile_rows
from icuflow.evaluation.inputs import FeatureSample
from icuflow.evaluation.masking import round_ratio
from icuflow.evaluation.performance import EvaluationPlan
from icuflow.evaluation.results import Results
from icuflow.study.evaluation import Evaluation

TOLERANCES = {
    "values": 0.15,  # The maximum difference between the cumulative distributions.
    "missing": 0.15,  # A fraction of the samples.
    "event_rate": 0.2,  # In log-odds.
    "auroc": 0.03,
    "calibration_intercept": 0.2,
    "calibration_slope": 0.2,
}
FALSE_ALARM_RATE = 0.01
"""For each family of checks: inputs or outcomes, pooled or by site."""
_INTERVAL_WIDTH = 2 * 1.96
"""The width of a 95% confidence interval, in standard errors."""


@dataclass(frozen=True)
class DriftCheck:
    """The comparison of one quantity, a key of TOLERANCES, between validation and recent samples."""

    site: str | None
    """None for all sites pooled."""
    check: str
    concept: str | None
    validation: float | None
    recent: float | None
    change: float
    p_value: float


def flag_drift(checks: list[DriftCheck]) -> pl.DataFrame:
    """Return `checks` as a table with a `flagged` column, and p-values Bonferroni-corrected within each family."""
    text_columns, float_columns = ("site", "check", "concept"), ("validation", "recent", "change", "p_value")
    schema = {**dict.fromkeys(text_columns, pl.String), **dict.fromkeys(float_columns, pl.Float64)}
    family_size = pl.len().over(pl.col("site").is_null().alias("pooled"), pl.col("concept").is_null())
    is_large = pl.col("change").abs() >= pl.col("check").replace_strict(TOLERANCES, return_dtype=pl.Float64)
    table = pl.DataFrame([asdict(check) for check in checks], schema=schema)
    table = table.with_columns(p_value=(pl.col("p_value") * family_size).clip(upper_bound=1))
    return table.with_columns(flagged=is_large & (pl.col("p_value") < FALSE_ALARM_RATE))


def iter_input_checks(reference: pl.DataFrame, sample: FeatureSample, config: Evaluation) -> Iterator[DriftCheck]:
    """Yield the checks of the missing rate and the values of each feature of `sample`, by site.

    `reference` is the validation's `input_profile` table. A site that it lacks is compared with all sites pooled.
    """
    profiles = reference.partition_by("site", "feature", as_dict=True)
    edges = {feature: rows["edge"].drop_nulls().to_list() for (site, feature), rows in profiles.items() if site is None}
    results = Results.from_rows(input_profile=iter_profile_rows(sample, edges, max(config.mask_below, 2)))
    for (site, feature), recent in results["input_profile"].partition_by("site", "feature", as_dict=True).items():
        baseline = profiles.get((site, feature), profiles[None, feature])
        before, after = baseline.row(0, named=True), recent.row(0, named=True)
        p_value = _test_proportions(before["missing"], before["size"], after["missing"], after["size"])
        change = after["missing"] - before["missing"]
        yield DriftCheck(site, "missing", after["concept"], before["missing"], after["missing"], change, p_value)
        if before["edge"] is not None and after["edge"] is not None:
            yield _check_values(site, baseline, recent)


def _check_values(site: str | None, baseline: pl.DataFrame, recent: pl.DataFrame) -> DriftCheck:
    """Run a Kolmogorov-Smirnov test at the bin edges. The change is positive if the values have risen."""
    differences = (baseline.select("below", "at_most") - recent.select("below", "at_most")).to_numpy().ravel()
    change = float(differences[np.abs(differences).argmax()])
    effective_size = 1 / (1 / baseline["size_with_value"][0] + 1 / recent["size_with_value"][0])
    p_value = float(kolmogorov(sqrt(effective_size) * abs(change)))
    return DriftCheck(site, "values", recent["concept"][0], None, None, change, p_value)


def iter_outcome_checks(validation: Results, plan: EvaluationPlan, recent: Results, model: str) -> Iterator[DriftCheck]:
    """Yield the checks of the event rate in `plan` and of the metrics of `model` in `recent`, its result, by site.

    The baseline is the first test set of `validation`. A new site is compared with all sites pooled.
    """
    filters = {"test_set": validation["groups"]["test_set"][0], "lookahead": plan.lookahead}
    group_counts = _index_by_site(validation.select("groups", **filters))
    known_sites = {*(site for site, _ in group_counts), *validation["input_profile"]["site"]}
    for group in (group for group in plan.groups if group.grouping in ("all", "site")):
        site = group.name if group.grouping == "site" else None
        counts = group_counts.get((site if site in known_sites else None, None))
        if counts and counts["event_patients"] is not None and group.counts.patient_count >= plan.settings.mask_below:
            yield _check_event_rate(site, counts, group)
    baselines = _index_by_site(validation.select("metrics", **filters, predictor=model, kind="model").drop_nulls())
    for (site, metric), row in _index_by_site(recent.select("metrics", kind="model").drop_nulls()).items():
        if metric in TOLERANCES and (baseline := baselines.get((site if site in known_sites else None, metric))):
            yield _check_metric(site, baseline, row)


def _index_by_site(table: pl.DataFrame) -> dict[tuple[str | None, str | None], dict[str, Any]]:
    """Return the pooled and per-site rows of `table`, by site (None if pooled) and metric."""
    rows = table.filter(pl.col("grouping").is_in(["all", "site"])).iter_rows(named=True)
    return {(row["group"] if row["grouping"] == "site" else None, row.get("metric")): row for row in rows}


def _check_event_rate(site: str | None, counts: Mapping[str, Any], group: StayGroup) -> DriftCheck:
    """Compare the fraction of positive samples in `group` with that in the validation's `counts`.

    The fraction of positive patients is not used, because it falls when only part of each stay is selected.
    """
    baseline_events, recent_events = counts["event_patients"], group.counts.event_count
    baseline_rate, recent_rate = (
        counts["event_samples"] / counts["samples"],
        group.event_sample_count / group.sample_count,
    )
    # Only patients are independent, so each effective size is the one that gives its rate with that many events.
    baseline_size = baseline_events / baseline_rate if baseline_rate else counts["patients"]
    recent_size = recent_events / recent_rate if recent_rate else group.counts.patient_count
    p_value = _test_proportions(baseline_rate, baseline_size, recent_rate, recent_size)
    # Half an event keeps the log-odds finite.
    change = logit((recent_events + 0.5) / (recent_size + 1)) - logit((baseline_events + 0.5) / (baseline_size + 1))
    if group.is_event_count_masked:  # Coarse rounding prevents the masked rate from being derived.
        return DriftCheck(site, "event_rate", None, baseline_rate, None, round(change, 1), round_ratio(p_value))
    return DriftCheck(site, "event_rate", None, baseline_rate, recent_rate, round(change, 3), p_value)


def _check_metric(site: str | None, baseline: Mapping[str, Any], recent: Mapping[str, Any]) -> DriftCheck:
    """Test for degradation only: the change is the distance from the range between `baseline` and the ideal value."""
    metric, before, after = recent["metric"], baseline["estimate"], recent["estimate"]
    accepted_ranges = {
        "auroc": (before, 1),
        "calibration_intercept": sorted((before, 0)),
        "calibration_slope": (min(before, 1), np.inf),
    }
    change = after - float(np.clip(after, *accepted_ranges[metric]))
    standard_error = hypot(*((row["high"] - row["low"]) / _INTERVAL_WIDTH for row in (baseline, recent)))
    return DriftCheck(site, metric, None, before, after, change, compute_normal_p_value(change, standard_error))


def _test_proportions(first: float, first_size: float, second: float, second_size: float) -> float:
    """Return the p-value of a z-test of the proportions `first` and `second`."""
    pooled_share = (first * first_size + second * second_size) / (first_size + second_size)
    standard_error = sqrt(max(pooled_share * (1 - pooled_share), 0) * (1 / first_size + 1 / second_size))
    return compute_normal_p_value(second - first, standard_error)
