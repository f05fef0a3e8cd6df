"""Discrimination over time, with the numbers at risk."""

from collections.abc import Iterator

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icuflow.evaluation.results import Results
from icuflow.report import canvas
from icuflow.report.canvas import MUTED_COLOR, TEXT_COLOR, Chart
from icuflow.report.formatting import METRIC_LABELS, format_count, list_distinct, list_evaluation_keys

_TIME_AXES = {"since_admission": ("Days since admission", 1 / 24), "before_endpoint": ("Hours before the endpoint", 1)}
_COUNT_LABELS = {"patients": "Patients at risk", "event_patients": "With the event"}
_MAX_COUNT_COLUMN_COUNT = 8


def plot_time_courses(results: Results) -> Iterator[Chart]:
    """Yield a chart of AUROC and AUPRC over time for each test set in `results`.

    It uses the last lookahead, which has the most events in each interval.
    """
    styles = canvas.build_line_styles(results)
    for key in {key.test_set: key for key in list_evaluation_keys(results["time_courses"])}.values():
        rows = key.select_rows(results, "time_courses")
        courses = list_distinct(rows, "course")
        figure = Figure((4.4 * len(courses) + 1.4, 5.2), layout="constrained")
        panels = figure.subplots(3, len(courses), sharex="col", squeeze=False, height_ratios=(5, 5, 1))
        for course, (*metric_panels, count_axes) in zip(courses, panels.T, strict=True):
            x_label, scale = _TIME_AXES[course]
            points = rows.filter(course=course).with_columns(x=pl.col("hours") * scale)
            for axes, metric in zip(metric_panels, ("auroc", "auprc"), strict=True):
                for index, name in enumerate(list_distinct(points, "predictor")):
                    curve = points.filter(metric=metric, predictor=name)
                    canvas.plot_with_interval(axes, curve, index == 0, marker=".", **styles[name])
                axes.set_ylabel(METRIC_LABELS[metric])
            metric_panels[0].axhline(0.5, color=canvas.GRID_COLOR, linewidth=0.9, zorder=0)
            metric_panels[1].set(xlabel=x_label, ylim=(0, None))
            metric_panels[1].tick_params(labelbottom=True)
            _plot_counts(count_axes, points.unique("hours").sort("hours"), has_labels=course == courses[0])
            count_axes.xaxis.set_inverted(course == "before_endpoint")
        canvas.add_shared_legend(figure)
        caption = f"{key.title}: performance in each step of time, with the first model's 95% band."
        if "before_endpoint" in courses:
            caption += (
                " Before the endpoint, the patients at risk are those with the event and their controls: stays "
                "without it, matched on time since admission."
            )
        yield Chart(f"time_courses_{key.test_set}", caption, figure)


def _plot_counts(axes: Axes, steps: pl.DataFrame, has_labels: bool) -> None:
    """Write the patient counts of evenly spaced `steps` on `axes`, and put the shared x ticks at those steps."""
    labels = _COUNT_LABELS if steps["event_patients"].count() else {"patients": _COUNT_LABELS["patients"]}
    positions = steps["x"].to_numpy()
    min_distance = (positions[-1] - positions[0]) / _MAX_COUNT_COLUMN_COUNT
    shown_steps = steps.head(1).to_dicts()
    for step in steps.to_dicts():
        if step["x"] - shown_steps[-1]["x"] > min_distance:
            shown_steps.append(step)
    for step in shown_steps:
        for index, column in enumerate(labels):
            axes.text(step["x"], index, format_count(step[column]), ha="center", va="center", size=7, color=TEXT_COLOR)
    axes.set_xticks([step["x"] for step in shown_steps], [f"{step['x']:.3g}" for step in shown_steps])
    canvas.label_rows(axes, list(labels.values()) if has_labels else [""] * len(labels))
    axes.tick_params(bottom=False, labelbottom=False, labelsize=7, labelcolor=MUTED_COLOR, pad=12)
    axes.spines[:].set_visible(False)
