"""Discrimination: overall and by lookahead."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from icuflow.evaluation.results import Results
from icuflow.report import canvas, formatting
from icuflow.report.canvas import Chart, build_line_styles, create_panels, plot_with_interval
from icuflow.report.formatting import IS_FINAL_PREDICTOR, METRIC_LABELS, format_number, list_distinct

_MAX_BAND_COUNT = 5
_CURVES = {
    "roc": ("auroc", "1 − specificity", "Sensitivity", "ROC curves"),
    "precision_recall": ("auprc", "Sensitivity", "Positive predictive value", "Precision-recall curves"),
}


def plot_ranking_curves(results: Results) -> Iterator[Chart]:
    """Yield the charts of ROC and precision-recall curves in `results`, with a panel for each evaluation key."""
    styles = build_line_styles(results)
    for curve, (metric, x_label, y_label, title) in _CURVES.items():
        keys = formatting.list_evaluation_keys(results.select("curves", grouping="all", curve=curve))
        if not keys:
            continue
        height = 2.5 if len(keys) > 2 else 3.3
        figure, panels = create_panels([key.title for key in keys], height, sharey=curve == "roc")
        for axes, key in zip(panels, keys, strict=True):
            points = key.select_rows(results, "curves", grouping="all", curve=curve)
            areas = key.select_rows(results, "metrics", grouping="all", metric=metric).filter(IS_FINAL_PREDICTOR)
            for index, (name, area) in enumerate(areas.select("predictor", "estimate").iter_rows()):
                style = styles[name] | {"label": f"{styles[name]['label']} {format_number(area, metric)}"}
                is_shaded = index == 0 or areas.height <= _MAX_BAND_COUNT
                plot_with_interval(axes, points.filter(predictor=name), is_shaded, **style)
            axes.set(xlim=(0, 1), ylim=(0, 1.01))
            if curve == "roc":
                canvas.plot_reference_line(axes, [0, 1], [0, 1])
            else:
                _fit_precision_axis(axes, points["estimate"].to_numpy(), formatting.get_prevalence(results, key))
            axes.legend(loc="lower right" if curve == "roc" else "upper right", labelspacing=0.25, handlelength=1.6)
        canvas.label_axes(panels, x_label, y_label)
        caption = f"{title} of held-out patients, with 95% bands and the {METRIC_LABELS[metric]}."
        if curve != "roc" and formatting.get_prevalence(results, keys[0]) is not None:
            caption += " The grey line is the prevalence, and each panel has its own scale."
        yield Chart(curve, caption, figure)


def _fit_precision_axis(axes: Axes, precisions: np.ndarray, prevalence: float | None) -> None:
    """Limit the y axis of `axes` to `precisions`, with room for the legend, and draw the `prevalence`."""
    axes.set_ylim(0, min(1.01, 1.25 * np.nanmax(precisions)))
    if prevalence is not None:
        canvas.plot_reference_line(axes, [0, 1], [prevalence, prevalence])


def plot_auroc_by_lookahead(results: Results) -> Iterator[Chart]:
    """Yield the chart of each predictor's AUROC by lookahead, if `results` has several lookaheads."""
    rows = results.select("metrics", grouping="all", metric="auroc").filter(IS_FINAL_PREDICTOR)
    lookaheads, test_sets = list_distinct(rows, "lookahead"), list_distinct(rows, "test_set")
    if len(lookaheads) < 2:
        return
    styles = build_line_styles(results)
    figure, panels = create_panels(test_sets if len(test_sets) > 1 else [""], margin=1.5, sharey=True)
    for axes, test_set in zip(panels, test_sets, strict=True):
        for offset, (name, style) in zip(np.linspace(-0.08, 0.08, len(styles)), styles.items(), strict=True):
            selected_rows = rows.filter(test_set=test_set, predictor=name)
            x = np.array([lookaheads.index(lookahead) for lookahead in selected_rows["lookahead"]]) + offset
            axes.plot(x, selected_rows["estimate"].to_numpy(), marker="o", **style)
            axes.vlines(
                x, selected_rows["low"].to_numpy(), selected_rows["high"].to_numpy(), color=style["color"], linewidth=1
            )
        axes.set_xticks(range(len(lookaheads)), lookaheads)
    canvas.label_axes(panels, "Lookahead", "AUROC")
    canvas.add_shared_legend(figure)
    yield Chart("auroc_by_lookahead", "AUROC at each lookahead, with 95% intervals.", figure)
