"""Calibration curves, decision curves, and event rates by score level."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from icuflow.evaluation.results import Results
from icuflow.report import canvas, formatting
from icuflow.report.canvas import MUTED_COLOR, TEXT_COLOR, Chart, create_panels, get_color, plot_with_interval
from icuflow.report.formatting import EvaluationKey, build_predictor_labels, list_distinct, list_evaluation_keys

_MAX_PANEL_COUNT = 24
_MAX_LOG_SCALE_PREVALENCE = 0.05
"""Below this, a linear axis puts most samples in one corner of the calibration plot."""
_MAX_LOG_SCALE_RATIO = 3000


def plot_calibration(results: Results) -> Iterator[Chart]:
    """Yield the chart of calibration curves in `results`, with a panel for each model and evaluation key."""
    rows = results.select("curves", grouping="all", curve="calibration", kind="model")
    models = rows.select("predictor", *EvaluationKey._fields).unique(maintain_order=True).head(_MAX_PANEL_COUNT)
    curves = [(model, EvaluationKey(*fields)) for model, *fields in models.rows()]
    if not curves:
        return
    model_count = rows["predictor"].n_unique()
    titles = [f"{model}, {key.title.lower()}" if model_count > 1 else key.title for model, key in curves]
    figure, panels = create_panels(titles, height=2.4 if len(curves) > 2 else 3.3)
    is_logarithmic = any(
        (formatting.get_prevalence(results, key) or 1) < _MAX_LOG_SCALE_PREVALENCE for _, key in curves
    )
    for axes, (model, key) in zip(panels, curves, strict=True):
        _plot_calibration_panel(axes, results, key, model, is_logarithmic)
    canvas.label_axes(panels, "Predicted risk", "Observed rate")
    canvas.add_shared_legend(figure)
    caption = "Smoothed calibration curves with 95% bands. Below the diagonal, the model overestimates the risk."
    if is_logarithmic:
        caption += " The axes are logarithmic, since the event is rare."
    yield Chart("calibration", caption, figure)


def _plot_calibration_panel(axes: Axes, results: Results, key: EvaluationKey, model: str, is_logarithmic: bool) -> None:
    rows = key.select_rows(results, "curves", grouping="all", curve="calibration", predictor=model)
    uncalibrated_rows, calibrated_rows = rows.filter(kind="uncalibrated"), rows.filter(kind="model")
    if not uncalibrated_rows.is_empty():
        plot_with_interval(axes, uncalibrated_rows, color=get_color(1), linestyle="--", label="Before calibration")
    label = "Predicted risks" if uncalibrated_rows.is_empty() else "After calibration"
    plot_with_interval(axes, calibrated_rows, color=get_color(0), label=label)
    deciles = key.select_rows(results, "risk_levels", predictor=model, scale="tenths")
    axes.plot(*deciles.select("predicted", "estimate").to_numpy().T, ".", color=TEXT_COLOR, label="Bands of risk")
    high = min(1.0, 1.08 * np.nanmax(rows.select("x", "estimate").to_numpy()))
    low = 0.0
    if is_logarithmic:
        risks = np.append(deciles["predicted"].to_numpy(), np.quantile(calibrated_rows["x"].to_numpy(), 0.1))
        low = float(np.clip(0.7 * risks.min(), high / _MAX_LOG_SCALE_RATIO, high / 10))
        axes.set(xscale="log", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        if is_logarithmic:
            axis.set_major_locator(LogLocator(subs=(1, 3) if high / low < 300 else (1,)))
            axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(_build_risk_formatter())
    canvas.plot_reference_line(axes, [low, 1], [low, 1])
    axes.set(xlim=(low, high), ylim=(low, high))


def _build_risk_formatter() -> FuncFormatter:
    return FuncFormatter(lambda value, _: formatting.format_risk(value))


def plot_decision_curves(results: Results) -> Iterator[Chart]:
    """Yield the chart of net benefit curves in `results`, with a panel for each evaluation key."""
    keys = list_evaluation_keys(results.select("curves", grouping="all", curve="net_benefit"))
    styles = canvas.build_line_styles(results)
    if not keys:
        return
    figure, panels = create_panels([key.title for key in keys], height=2.3 if len(keys) > 2 else 2.9)
    for axes, key in zip(panels, keys, strict=True):
        rows = key.select_rows(results, "curves", grouping="all").filter(formatting.IS_FINAL_PREDICTOR)
        net_benefit = rows.filter(curve="net_benefit")
        names = list_distinct(net_benefit, "predictor")
        for index, name in enumerate(names):
            plot_with_interval(axes, net_benefit.filter(predictor=name), shaded=index == 0, **styles[name])
        alert_all = rows.filter(curve="net_benefit_all", predictor=names[0])
        plot_with_interval(axes, alert_all, shaded=False, color=MUTED_COLOR, linestyle=":", label="Alert on all")
        axes.axhline(0, color=TEXT_COLOR, linewidth=0.8, label="Alert on none")
        axis_limit = 1.1 * max(np.nanmax(net_benefit["high"].to_numpy()), 1e-6)
        axes.xaxis.set_major_formatter(_build_risk_formatter())
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
        axes.set(xlim=(0, net_benefit["x"].max()), ylim=(-0.15 * axis_limit, axis_limit))
    canvas.label_axes(panels, "Risk threshold", "Net benefit")
    canvas.add_shared_legend(figure)
    caption = "Decision curves: true alerts per sample, less false ones weighted by the odds at the threshold."
    comparator_rows = results.select("curves", grouping="all", kind="comparator")
    scores = set(comparator_rows.filter(curve="net_benefit")["predictor"])
    if scores - set(comparator_rows.filter(curve="calibration")["predictor"]):
        caption += (
            " A comparator without a published probability gets one from a logistic regression on these samples, "
            "which slightly favours it."
        )
    if (results["comparators"]["computed_share"] < 1).any():
        caption += " A comparator's curve covers only the samples that it could score."
    yield Chart("decision_curves", caption, figure)


def plot_score_levels(results: Results) -> Iterator[Chart]:
    """Yield a chart of the event rate by points for the first lookahead of each test set in `results`."""
    levels, labels = results.select("risk_levels", scale="points"), build_predictor_labels(results)
    for key in reversed({key.test_set: key for key in reversed(list_evaluation_keys(levels))}.values()):
        rows = levels.filter(**key._asdict())
        scores = list_distinct(rows, "predictor")
        figure, panels = create_panels([labels[score] for score in scores], height=2.1, sharey=True)
        for axes, score in zip(panels, scores, strict=True):
            _plot_level_panel(axes, rows.filter(predictor=score))
        canvas.label_axes(panels, "Points", "Event rate")
        canvas.add_shared_legend(figure)
        caption = f"{key.title}: the event rate at each level of each point score. Rare levels join their neighbours."
        yield Chart(f"score_levels_{key.test_set}", caption, figure)


def _plot_level_panel(axes: Axes, levels: pl.DataFrame) -> None:
    lowest, highest, observed, low, high = levels.select("lowest", "highest", "estimate", "low", "high").to_numpy().T
    centers, widths = (lowest + highest) / 2, highest - lowest + 0.8
    axes.bar(centers, observed, widths, color=get_color(0), alpha=0.55, label="Observed, with 95% interval")
    axes.vlines(centers, low, high, color=TEXT_COLOR, linewidth=0.8)
    if levels["predicted"].count():
        axes.plot(centers, levels["predicted"].to_numpy(), color=get_color(1), label="Predicted")
    axes.locator_params(axis="x", integer=True)
