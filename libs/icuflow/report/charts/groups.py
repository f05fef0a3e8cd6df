"""Performance at each site and in each subgroup."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icuflow.evaluation.results import Results
from icuflow.evaluation.site_summary import WITHIN_SITE_AUROC
from icuflow.report import canvas
from icuflow.report.canvas import GRID_COLOR, MUTED_COLOR, SERIES_COLORS, Chart, create_panels, format_label, get_color
from icuflow.report.formatting import IS_SITE, IS_SUBGROUP, EvaluationKey, list_distinct, list_evaluation_keys

_MAX_GROUP_COUNT = 40
_POOLED, _WITHIN_SITE = ("all", "all"), ("all", "within_site")
_MEAN, _PREDICTION = ("all", "mean"), ("all", "prediction")
_SUMMARY_LABELS = {
    _POOLED: "Pooled",
    _WITHIN_SITE: "Within-site",
    _MEAN: "Random-effects mean",
    _PREDICTION: "New site (prediction)",
}
_IDEAL_VALUES = {"calibration_slope": 1, "calibration_intercept": 0}
_AXIS_LABELS = {"auroc": "AUROC", "calibration_slope": "Calibration slope"}
_AXIS_LABELS |= {"calibration_intercept": "Calibration intercept"}

type _GroupKey = tuple[str, str]
"""A grouping and a group, or one of `_SUMMARY_LABELS`."""


def plot_site_forest(results: Results) -> Iterator[Chart]:
    """Yield a forest plot of the AUROC by site for each test set in `results` that has several sites."""
    caption = "AUROC at each site, with 95% intervals. The vertical line is the first model's pooled value."
    yield from _plot_forest_charts(results, IS_SITE, "sites", caption, ["auroc"])


def plot_site_calibration_forest(results: Results) -> Iterator[Chart]:
    """Yield a forest plot of the calibration by site for each test set in `results` that has a meta-analysis."""
    test_sets = results["heterogeneity"].drop_nulls("estimate")["test_set"].to_list()
    caption = "Calibration at each site, with 95% intervals. The vertical line is the ideal value."
    predicate = IS_SITE & pl.col("test_set").is_in(test_sets)
    yield from _plot_forest_charts(results, predicate, "site_calibration", caption, list(_IDEAL_VALUES))


def plot_subgroup_forest(results: Results) -> Iterator[Chart]:
    """Yield a forest plot of the AUROC by subgroup for each test set in `results` that has several subgroups."""
    caption = "AUROC in each subgroup, with 95% intervals."
    yield from _plot_forest_charts(results, IS_SUBGROUP, "subgroups", caption, ["auroc"])


def _plot_forest_charts(
    results: Results, predicate: pl.Expr, name: str, caption: str, metrics: list[str]
) -> Iterator[Chart]:
    for test_set in list_distinct(results["groups"], "test_set"):
        sizes = results.select("groups", test_set=test_set).filter(predicate)
        groups = sizes.group_by("grouping", "group", maintain_order=True).agg(pl.col("patients").max())
        if groups.height < 2:
            continue
        intervals, suffix = _collect_intervals(results, test_set).filter(pl.col("metric").is_in(metrics)), ""
        available = set(intervals.select("grouping", "group").rows()) if groups["grouping"][0] == "site" else set()
        if _PREDICTION in available:
            suffix += " The bar is the 95% prediction interval of the true value at a new site."
        if groups.height > _MAX_GROUP_COUNT:
            suffix += f" Only the {_MAX_GROUP_COUNT} largest are drawn; the tables have all."
            groups = groups.sort("patients", descending=True, nulls_last=True, maintain_order=True)
        group_keys = groups.head(_MAX_GROUP_COUNT).select("grouping", "group").rows()
        group_keys += [key for key in _SUMMARY_LABELS if key == _POOLED or key in available]
        figure = _plot_forest(results, intervals, list(product(metrics, list_evaluation_keys(sizes))), group_keys)
        yield Chart(name if test_set == "internal" else f"{name}_{test_set}", caption + suffix, figure)


def _collect_intervals(results: Results, test_set: str) -> pl.DataFrame:
    """Return the models' defined `metrics` rows of `test_set`, and rows of the same form for `_SUMMARY_LABELS`."""
    rows = results.select("metrics", test_set=test_set, kind="model")
    within_site = rows.filter(metric=WITHIN_SITE_AUROC).with_columns(
        metric=pl.lit("auroc"), group=pl.lit(_WITHIN_SITE[1])
    )
    means = results.select("heterogeneity", test_set=test_set).with_columns(
        grouping=pl.lit("all"), group=pl.lit(_MEAN[1])
    )
    predictions = means.with_columns(group=pl.lit(_PREDICTION[1]), low="prediction_low", high="prediction_high")
    return pl.concat([rows, within_site, means, predictions], how="diagonal").drop_nulls("estimate")


def _plot_forest(
    results: Results, intervals: pl.DataFrame, panel_keys: list[tuple[str, EvaluationKey]], groups: list[_GroupKey]
) -> Figure:
    """Plot `intervals` with a panel for each metric and key in `panel_keys`, and a row for each of `groups`."""
    names = [_SUMMARY_LABELS.get(key, key[1] if key[0] == "site" else ": ".join(key)) for key in groups]
    model_count = len(list_distinct(results.select("metrics", kind="model"), "predictor"))
    height = len(groups) * min(0.18 + 0.06 * model_count, 0.5) + 0.4
    margin = 0.4 + 0.07 * max(len(format_label(name)) for name in names)
    figure, panels = create_panels([key.title for _, key in panel_keys], height, margin, sharey=True)
    styles, first_panels = canvas.build_line_styles(results), dict[str, Axes]()
    for axes, (metric, key) in zip(panels, panel_keys, strict=True):
        if first_panels.setdefault(metric, axes) is not axes:
            axes.sharex(first_panels[metric])
        _plot_forest_panel(axes, intervals.filter(lookahead=key.lookahead, metric=metric), groups, styles)
        if metric in _IDEAL_VALUES:
            axes.axvline(_IDEAL_VALUES[metric], color=GRID_COLOR, linewidth=0.9, zorder=0)
        axes.set_xlabel(_AXIS_LABELS[metric])
    canvas.label_rows(panels[0], names)
    if model_count > 1:
        canvas.add_shared_legend(figure)
    return figure


def _plot_forest_panel(
    axes: Axes, rows: pl.DataFrame, groups: list[_GroupKey], styles: dict[str, dict[str, Any]]
) -> None:
    models, scored_groups = list_distinct(rows, "predictor"), set(rows.select("grouping", "group").rows())
    is_mean, is_prediction = (np.array([group == key for group in groups]) for key in (_MEAN, _PREDICTION))
    is_square, is_large = ~(is_mean | is_prediction), len(models) < 4
    for index, name in enumerate(models):
        selected_rows = rows.filter(predictor=name).select("grouping", "group", "estimate", "low", "high").rows()
        intervals = {(grouping, group): values for grouping, group, *values in selected_rows}
        estimate, low, high = np.array([intervals.get(group, [None] * 3) for group in groups], float).T
        y, color = np.arange(len(groups)) + 0.7 * ((index + 0.5) / len(models) - 0.5), styles[name]["color"]
        axes.hlines(y, low, high, color=color, linewidth=np.where(is_prediction, 5 if is_large else 2.5, 1.1).tolist())
        axes.plot(estimate[is_square], y[is_square], "s" if is_large else ".", color=color, label=name)
        axes.plot(estimate[is_mean], y[is_mean], "D", color=color, markersize=5 if is_large else 3)
        if index == 0 and rows["metric"][0] == "auroc":
            axes.axvline(estimate[groups.index(_POOLED)], color=GRID_COLOR, linewidth=0.9, zorder=0)
    if groups[-1] != _POOLED:
        axes.axhline(groups.index(_POOLED) - 0.5, color=GRID_COLOR, linewidth=0.6, linestyle=":")
    for index, group in enumerate(groups):
        if group not in scored_groups:
            is_summary = group in (_WITHIN_SITE, _MEAN, _PREDICTION)
            text = "too few sites" if is_summary else "too small to score alone"
            axes.text(0.03, index, text, transform=axes.get_yaxis_transform(), va="center", color=MUTED_COLOR, size=7)
    axes.tick_params(axis="y", length=0)


def plot_subgroup_curves(results: Results) -> Iterator[Chart]:
    """Yield the chart of ROC curves by subgroup for the first model and evaluation key in `results`."""
    rows = results.select("curves", curve="roc").filter(IS_SUBGROUP)
    if rows.is_empty():
        return
    key, model = list_evaluation_keys(rows)[0], rows["predictor"][0]
    rows = rows.filter(**key._asdict(), predictor=model)
    attributes = list_distinct(rows, "grouping")
    figure, panels = create_panels(attributes, height=2.9, sharey=True)
    for axes, attribute in zip(panels, attributes, strict=True):
        selected_rows = rows.filter(grouping=attribute)
        groups = list_distinct(selected_rows, "group")[: len(SERIES_COLORS)]
        for index, group in enumerate(groups):
            canvas.plot_with_interval(axes, selected_rows.filter(group=group), color=get_color(index))
        axes.legend(list(axes.lines), map(format_label, groups), loc="lower right")
        canvas.plot_reference_line(axes, [0, 1], [0, 1])
        axes.set(xlim=(0, 1), ylim=(0, 1.01))
    canvas.label_axes(panels, "1 − specificity", "Sensitivity")
    yield Chart("subgroup_roc", f"{key.title}: ROC curves of {model} in each subgroup, with 95% bands.", figure)
