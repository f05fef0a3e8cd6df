"""Summaries of the sites' metrics: the within-site AUROC, and a meta-analysis over the held-out sites.

Their inputs are the sites' published estimates, after masking, so the meta-analysis reveals no masked count.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.special import expit, logit, ndtri

from icuflow.evaluation.bootstrap import BootstrapStatistic, Estimate
from icuflow.evaluation.groups import StayGroup
from icuflow.evaluation.meta_analysis import run_meta_analysis
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.evaluation.results import Row

WITHIN_SITE_AUROC = "auroc_within_site"
META_ANALYSIS_METRICS = ("auroc", "calibration_slope", "calibration_intercept")
MIN_SITE_COUNT = 3

_ROUNDED_AUROC_LIMITS = (0.005, 0.995)
"""A masked site's AUROC may be rounded to 1, whose logit is infinite."""
_NO_HELD_OUT_SITE = "No site was held out: each site of this test set also has training patients."


def compute_site_columns(statistic: BootstrapStatistic, metric: str, estimate: Estimate) -> Row:
    """Return the keys that this module needs in a site's row for `metric`, whose `estimate` is from `statistic`."""
    if metric not in META_ANALYSIS_METRICS:
        return {}
    resampled = estimate.resampled[np.isfinite(estimate.resampled)]
    row = {"standard_error": float(resampled.std(ddof=1)) if resampled.size > 1 else np.nan}
    if isinstance(statistic, RankingMetrics):
        matrix = statistic.cell_matrix
        negative, positive = matrix.sum_by_label(np.ones((matrix.patient_count, 1), np.uint8))
        row["pair_weight"] = float(negative.sum() * positive.sum())
    return row


def compute_within_site_aurocs(metrics: Sequence[Row], groups: Sequence[StayGroup]) -> list[Row]:
    """Return a `metrics` row for each predictor: its AUROC over the pairs of samples that are from the same site.

    There is none if `groups` have a single site. The estimate is NaN unless two sites have an AUROC in `metrics`.
    """
    sites = [group for group in groups if group.grouping == "site"]
    aurocs = [row for row in metrics if row["metric"] == "auroc" and row["kind"] != "uncalibrated"]
    rows = []
    for pooled in (row for row in aurocs if row["grouping"] == "all" and len(sites) > 1):
        interval = _average_site_aurocs([row for row in _select_site_rows(aurocs, pooled) if row["estimate"] >= 0])
        if any(site.is_event_count_masked for site in sites):  # More digits would reveal the sites' weights.
            interval = {name: round(value, 3) for name, value in interval.items()}
        rows.append(pooled | {"metric": WITHIN_SITE_AUROC} | interval)
    return rows


def _average_site_aurocs(rows: Sequence[Row]) -> Row:
    """Return the pair-weighted mean of the sites' `rows`, with a normal interval on the logit scale."""
    if len(rows) < 2:
        return dict.fromkeys(("estimate", "low", "high"), np.nan)
    aurocs, errors, weights = np.array([(row["estimate"], row["standard_error"], row["pair_weight"]) for row in rows]).T
    mean, error = np.average(aurocs, weights=weights), np.linalg.norm(weights * errors) / weights.sum()
    half_width = ndtri(0.975) * error / (mean * (1 - mean)) if 0 < mean < 1 else 0
    low, high = expit([logit(mean) - half_width, logit(mean) + half_width])
    return {"estimate": float(mean), "low": float(low), "high": float(high)}


def build_heterogeneity_tables(metrics: Sequence[Row], held_out_sites: Collection[str]) -> dict[str, list[Row]]:
    """Return the tables `site_effects` and `heterogeneity` of the models in `metrics`, over `held_out_sites`."""
    tables: dict[str, list[Row]] = {"site_effects": [], "heterogeneity": []}
    for metric in META_ANALYSIS_METRICS:
        rows = [row for row in metrics if row["metric"] == metric and row["kind"] == "model"]
        for pooled in (row for row in rows if row["grouping"] == "all"):
            key = {"predictor": pooled["predictor"], "metric": metric}
            site_rows = [row for row in _select_site_rows(rows, pooled) if row["group"] in held_out_sites]
            effects = [key | effect for effect in _iter_effects(site_rows)]
            tables["site_effects"] += effects
            tables["heterogeneity"].append(key | _combine_effects(metric, effects, len(held_out_sites)))
    return tables


def _select_site_rows(rows: Sequence[Row], pooled: Row) -> list[Row]:
    """Return the unmasked site `rows` of the predictor of the row `pooled`."""
    key = ("site", pooled["predictor"], pooled["kind"])
    return [row for row in rows if (row["grouping"], row["predictor"], row["kind"]) == key and not row["masked"]]


def _iter_effects(site_rows: Sequence[Row]) -> Iterator[Row]:
    """Yield each of `site_rows` that has a positive standard error, on the scale of the meta-analysis."""
    for row in site_rows:
        effect, error = row["estimate"], row["standard_error"]
        if np.isfinite(effect) and error > 0:
            if row["metric"] == "auroc":
                auroc = effect if 0 < effect < 1 else np.clip(effect, *_ROUNDED_AUROC_LIMITS)
                effect, error = float(logit(auroc)), float(error / (auroc * (1 - auroc)))
            yield {"site": row["group"], "effect": effect, "standard_error": error}


def _combine_effects(metric: str, effects: Sequence[Row], held_out_count: int) -> Row:
    row = {"scale": "logit" if metric == "auroc" else "identity", "sites": len(effects)}
    if len(effects) < MIN_SITE_COUNT:
        return row | {"note": _describe_missing_sites(len(effects), held_out_count)}
    values, errors = np.array([(effect["effect"], effect["standard_error"]) for effect in effects]).T
    result = run_meta_analysis(values, errors**2)
    limits = np.array([result.mean, *result.interval, *result.prediction_interval])
    names = ("estimate", "low", "high", "prediction_low", "prediction_high")
    row |= dict(zip(names, (expit(limits) if metric == "auroc" else limits).tolist(), strict=True))
    return row | {"tau2": result.tau2, "i2": result.i2}


def _describe_missing_sites(usable_count: int, held_out_count: int) -> str:
    if not held_out_count:
        return _NO_HELD_OUT_SITE
    found = f"this test set has {held_out_count}"
    if usable_count < held_out_count:
        found += f", of which {usable_count} could be evaluated separately"
    return f"Too few sites: a prediction interval needs {MIN_SITE_COUNT} held-out sites, and {found}."
