"""Feature attributions and partial dependence of each model, at the study's first lookahead."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from icuflow.evaluation.results import Results
from icuflow.report.canvas import GRID_COLOR, Chart, create_panels, format_label, get_color, label_rows
from icuflow.report.formatting import list_distinct

_VALUE_SCALE = ScalarMappable(Normalize(0, 1), LinearSegmentedColormap.from_list("value", ["#0b84e0", "#ee1250"]))


def _select_first_lookaheads(rows: pl.DataFrame) -> Iterator[tuple[str, str, pl.DataFrame]]:
    for model in list_distinct(rows, "predictor"):
        lookahead = rows.filter(predictor=model)["lookahead"][0]
        yield model, lookahead, rows.filter(predictor=model, lookahead=lookahead)


def plot_shap_summary(results: Results) -> Iterator[Chart]:
    """Yield a chart of the SHAP values by concept and by feature value for each model in `results`."""
    for model, lookahead, bands in _select_first_lookaheads(results["shap_by_value"]):
        features = list_distinct(bands, "feature")
        concepts = results.select("importance", predictor=model, lookahead=lookahead, level="concept")
        figure = Figure((9.5, 0.24 * len(features) + 1.3), layout="constrained")
        concept_axes, feature_axes = figure.subplots(1, 2, width_ratios=(2, 3))
        _plot_concept_bars(concept_axes, concepts.head(len(features)))
        _plot_value_bands(feature_axes, bands, features)
        colorbar = figure.colorbar(_VALUE_SCALE, ax=feature_axes, label="Feature value", fraction=0.04, aspect=30)
        colorbar.set_ticks([0, 1], labels=["Low", "High"])
        caption = (
            f"SHAP values of the final {model} ({lookahead}) on development samples, in log-odds, or in probability "
            "for a random forest. On the right, a dot is the mean in one band of a feature's values, and its line "
            "spans the middle 80%; grey is missing."
        )
        yield Chart(f"shap_{model}", caption, figure)


def _plot_concept_bars(axes: Axes, concepts: pl.DataFrame) -> None:
    axes.barh(range(concepts.height), concepts["mean_abs_shap"].to_numpy(), 0.65, color=get_color(0))
    label_rows(axes, concepts["name"].to_list())
    axes.set(title="By concept", xlabel="Mean absolute SHAP value")


def _plot_value_bands(axes: Axes, bands: pl.DataFrame, features: list[str]) -> None:
    rank = bands["rank"].to_numpy()
    y = np.array([features.index(name) for name in bands["feature"]]) + 0.6 * (0.5 - np.nan_to_num(rank, nan=-0.1))
    colors = np.where(np.isnan(rank)[:, None], (0.55, 0.55, 0.55, 1), _VALUE_SCALE.to_rgba(np.nan_to_num(rank)))
    axes.axvline(0, color=GRID_COLOR, linewidth=0.9, zorder=0)
    axes.hlines(y, bands["p10"].to_numpy(), bands["p90"].to_numpy(), color=colors, linewidth=0.8, alpha=0.45)
    axes.scatter(bands["mean"].to_numpy(), y, 6 + 45 * bands["share"].to_numpy(), colors, linewidths=0)
    label_rows(axes, features)
    axes.set(title="By feature", xlabel="SHAP value")


def plot_partial_dependence(results: Results) -> Iterator[Chart]:
    """Yield a chart of the partial dependence curves for each model in `results`."""
    for model, lookahead, rows in _select_first_lookaheads(results["partial_dependence"]):
        features = list_distinct(rows, "feature")
        figure, panels = create_panels([""] * len(features), height=1.7, max_column_count=3, sharey=True)
        for axes, feature in zip(panels, features, strict=True):
            curve = rows.filter(feature=feature)
            axes.plot(curve["value"].to_numpy(), curve["risk"].to_numpy(), ".-", color=get_color(0))
            axes.set_xlabel(format_label(feature))
        figure.supylabel("Mean predicted risk")
        caption = f"Partial dependence of {model} ({lookahead}) on its leading features, over their middle 90%."
        yield Chart(f"partial_dependence_{model}", caption, figure)
