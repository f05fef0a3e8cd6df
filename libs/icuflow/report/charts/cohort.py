"""Cohort flow, data coverage, feature correlations and distribution shift between sites."""

from collections.abc import Iterator
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage

from icuflow.evaluation.results import Results
from icuflow.evaluation.site_shift import OTHER_SITES
from icuflow.report.canvas import MUTED_COLOR, Chart, create_panels, format_label, get_color
from icuflow.report.formatting import format_count, format_remaining_stays, list_distinct

_MAX_SITE_COUNT = 40
_MAX_CONCEPT_COUNT = 80


def plot_cohort_flow(results: Results) -> Iterator[Chart]:
    """Yield a flow diagram of the cohort criteria for each test set in `results`."""
    for test_set in list_distinct(results["flow"], "test_set"):
        steps = results.select("flow", test_set=test_set).to_dicts()
        figure = Figure((5.6, 0.85 * len(steps) + 0.2), layout="constrained")
        axes = figure.add_subplot(xlim=(0, 1), ylim=(len(steps) - 0.55, -0.45))
        axes.set_axis_off()
        for index, step in enumerate(steps):
            _plot_flow_step(axes, index, step)
        caption = f"Stays left after each criterion ({test_set}). Totals above a masked count are rounded."
        yield Chart("cohort_flow" if test_set == "internal" else f"cohort_flow_{test_set}", caption, figure)


def _plot_flow_step(axes: Axes, index: int, step: dict[str, Any]) -> None:
    text = f"{fill(step['step'], 50, max_lines=2)}\nn = {format_remaining_stays(step)}"
    box_style = {"boxstyle": "round,pad=0.45", "facecolor": "#eef4f9", "edgecolor": get_color(0)}
    axes.text(0.38, index, text, ha="center", va="center", bbox=box_style)
    if index:
        arrow_style = {"arrowstyle": "->", "color": MUTED_COLOR}
        axes.annotate("", (0.38, index - 0.3), (0.38, index - 0.75), arrowprops=arrow_style)
        axes.plot([0.38, 0.72], [index - 0.52] * 2, color=MUTED_COLOR, linewidth=0.8)
        axes.text(0.73, index - 0.52, f"Left out: {format_count(step['removed'])}", va="center", color=MUTED_COLOR)


def plot_coverage(results: Results) -> Iterator[Chart]:
    """Yield the heatmap of the fraction of samples with each concept at each site in `results`."""
    rows = results["coverage"]
    if rows.is_empty():
        return
    sites, concepts = list_distinct(rows, "site"), list_distinct(rows, "concept")
    fractions = rows["share"].to_numpy().reshape(len(sites), len(concepts))[:_MAX_SITE_COUNT, :_MAX_CONCEPT_COUNT]
    sites, concepts = sites[:_MAX_SITE_COUNT], concepts[:_MAX_CONCEPT_COUNT]
    figure = _plot_heatmap(fractions, sites, concepts, "Share of samples", "Blues", 0)
    truncation_text = " The table coverage.csv has the rest." if fractions.size < rows.height else ""
    period = rows["period"][0]
    condition = f"was measured {period}" if period else "has a value after carrying forward"
    carry_text = " Nothing is carried forward but the level of an infusion or episode." if period else ""
    caption = f"The share of development samples at each site for which each concept {condition}."
    yield Chart("coverage", caption + carry_text + truncation_text, figure)


def plot_correlations(results: Results) -> Iterator[Chart]:
    """Yield the clustered heatmap of the feature correlations in `results`, if it has at least three features."""
    features = list_distinct(results["correlations"], "feature")
    if len(features) < 3:
        return
    matrix = results["correlations"]["spearman"].to_numpy().reshape(len(features), -1)
    order = leaves_list(linkage(np.nan_to_num(np.abs(matrix)), "average"))
    names = [features[index] for index in order]
    figure = _plot_heatmap(matrix[np.ix_(order, order)], names, names, "Spearman's correlation", "RdBu_r", -1)
    yield Chart("correlations", "Correlations before imputation, of one feature for each concept, clustered.", figure)


def _plot_heatmap(
    values: np.ndarray,
    row_names: list[str],
    column_names: list[str],
    colorbar_label: str,
    colormap: str,
    min_value: int,
) -> Figure:
    row_labels, column_labels = ([format_label(name) for name in names] for names in (row_names, column_names))
    label_width, label_height = (0.055 * max(map(len, names)) for names in (row_labels, column_labels))
    width = max(0.16 * len(column_names), 2.2) + label_width + 1.2
    height = max(0.16 * len(row_names), 1.4) + label_height + 0.5
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(values, cmap=colormap, vmin=min_value, vmax=1, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(column_names)), column_labels, rotation=90)
    axes.set_yticks(range(len(row_names)), row_labels)
    axes.tick_params(length=0, labelsize=7)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=colorbar_label, fraction=0.05, pad=0.02)
    return figure


def plot_site_shift(results: Results) -> Iterator[Chart]:
    """Yield the cumulative distributions of the most shifted features in `results`, for all samples and for events."""
    for samples, description in (("all", "all samples"), ("event", "samples followed by the event")):
        rows = results.select("distributions", samples=samples)
        features = list_distinct(rows, "feature")
        if not features:
            continue
        figure, panels = create_panels([""] * len(features), height=1.9, max_column_count=3, sharey=True)
        for axes, feature in zip(panels, features, strict=True):
            for (site,), deciles in rows.filter(feature=feature).group_by("site", maintain_order=True):
                color = MUTED_COLOR if site == OTHER_SITES else get_color(1)
                axes.plot(deciles["value"].to_numpy(), deciles["share"].to_numpy(), ".-", color=color)
                if site != OTHER_SITES:
                    axes.set(title=format_label(site), xlabel=format_label(feature), ylim=(0, 1))
        figure.supylabel("Cumulative share")
        caption = f"The clearest differences between a site (orange) and all the others (grey), among {description}."
        yield Chart(f"site_shift_{samples}", caption, figure)
