"""What a new site should expect: the meta-analysis over the held-out sites, and their recalibration curves."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from icuflow.evaluation.recalibration_curve import EVENT_COUNTS, MIN_TEST_PATIENT_COUNT
from icuflow.evaluation.results import Results
from icuflow.report import canvas
from icuflow.report.canvas import Chart
from icuflow.report.formatting import (
    METRIC_LABELS,
    MISSING_TEXT,
    EvaluationKey,
    format_number,
    format_percent,
    format_with_interval,
    list_distinct,
    list_evaluation_keys,
)
from icuflow.report.tables import ReportTable

_METRIC_NAMES = {
    "auroc": "AUROC",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
}
_CURVE_LABELS = {"intercept_error": "|Intercept|", "slope_error": "|Slope − 1|", "brier_ratio": "Brier score ratio"}


def describe_new_site(results: Results) -> list[str]:
    """Return a sentence for each test set and lookahead in `results`, with the first model's prediction intervals.

    Where there is no interval, the sentence gives the reason, once for all the lookaheads that share it.
    """
    table, sentences = results["heterogeneity"], []
    for key in list_evaluation_keys(table):
        rows = key.select_rows(results, "heterogeneity")
        rows = rows.filter(predictor=rows["predictor"][0])
        if estimates := rows.drop_nulls("estimate").to_dicts():
            intervals = ", ".join(f"{_METRIC_NAMES[row['metric']]} {_format_prediction(row)}" for row in estimates)
            source = f"95% prediction intervals for {rows['predictor'][0]}, from {estimates[0]['sites']} held-out sites"
            sentences.append(f"{key.title}: a new ICU should expect {intervals} ({source}).")
            continue
        note, test_set_notes = rows["note"][0], table.filter(test_set=key.test_set)["note"]
        if test_set_notes.n_unique() > 1:
            subject = f" ({key.title[0].lower()}{key.title[1:]})"
        else:
            subject = f" ({key.test_set} test set)" if table["test_set"].n_unique() > 1 else ""
        sentences.append(f"What a new ICU should expect is unknown{subject}. {note}")
    return list(dict.fromkeys(sentences))


def build_heterogeneity_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the meta-analyses in `results` that have enough sites."""
    body = [
        [
            EvaluationKey(row["test_set"], row["lookahead"]).title,
            row["predictor"],
            METRIC_LABELS[row["metric"]],
            str(row["sites"]),
            format_with_interval(row),
            _format_prediction(row),
            f"{row['tau2']:.4f}",
            format_percent(row["i2"]),
        ]
        for row in results["heterogeneity"].drop_nulls("estimate").iter_rows(named=True)
    ]
    header = ["Outcome", "Model", "Metric", "Sites", "Mean", "New site, 95% prediction interval", "τ²", "I²"]
    title = "Random-effects meta-analysis over the held-out sites; the AUROC's τ² is on the logit scale"
    yield ReportTable(title, header, body, 3)


def build_recalibration_blocks(results: Results) -> Iterator[Chart | ReportTable]:
    """Yield the chart of each test set's last recalibration curve in `results`, and the table of all of them."""
    curves = results["recalibration_curve"]
    for key in {key.test_set: key for key in list_evaluation_keys(curves)}.values():
        yield _plot_recalibration(key, key.select_rows(results, "recalibration_curve", grouping="site"))
    title = "Calibration before → after recalibrating on a site's own patients: median (10th to 90th percentile)"
    body = []
    for key in list_evaluation_keys(results["heterogeneity"].filter(pl.col("sites") > 0)):
        rows = key.select_rows(results, "recalibration_curve", grouping="all")
        for (event_count, site_count), group in rows.group_by("events", "sites", maintain_order=True):
            cells = {row["metric"]: _format_change(row) for row in group.iter_rows(named=True)}
            counts = [str(event_count), str(site_count)]
            body.append([key.title, *counts, *(cells.get(metric, MISSING_TEXT) for metric in _CURVE_LABELS)])
    if body:
        yield ReportTable(title, ["Outcome", "Events", "Sites", *_CURVE_LABELS.values()], body, 2)
    elif results["heterogeneity"]["sites"].sum():
        reason = f"It needs a held-out site with {EVENT_COUNTS[0] + MIN_TEST_PATIENT_COUNT} patients of each label"
        yield ReportTable("There is no recalibration curve", ["Reason"], [[f"{reason}, and no masked count."]], 1)


def _plot_recalibration(key: EvaluationKey, rows: pl.DataFrame) -> Chart:
    """Plot the `rows` of each site. Its point at 0 events is the model as it was trained."""
    figure, panels = canvas.create_panels(list(_CURVE_LABELS.values()), height=2.5, margin=1.2)
    for axes, metric in zip(panels, _CURVE_LABELS, strict=True):
        for index, site in enumerate(list_distinct(rows, "group")):
            if (points := rows.filter(group=site, metric=metric)).height:
                x, y = [0, *points["events"]], [points["before"][0], *points["estimate"]]
                axes.plot(x, y, "o-", color=canvas.get_color(index), label=canvas.format_label(site))
        axes.set_xticks([0, *(count for count in EVENT_COUNTS if count <= max(rows["events"]))])
        if metric == "brier_ratio":
            axes.axhline(1, color=canvas.GRID_COLOR, linewidth=0.9, zorder=0)
        else:
            axes.set_ylim(bottom=0)
    canvas.label_axes(panels, "Patients with the event")
    canvas.add_shared_legend(figure)
    caption = (
        f"{key.title}: calibration of {rows['predictor'][0]} in each held-out site after recalibrating on some of its "
        "patients, tested on its other patients. Lower is better. 0 events is the model as trained, to which the Brier "
        "score is relative. Points are medians over random splits. They include the test patients' sampling error, so "
        "they do not reach 0."
    )
    return Chart("recalibration" if key.test_set == "internal" else f"recalibration_{key.test_set}", caption, figure)


def _format_prediction(row: Mapping[str, Any]) -> str:
    return " to ".join(format_number(row[column], row["metric"]) for column in ("prediction_low", "prediction_high"))


def _format_change(row: Mapping[str, Any]) -> str:
    decimals = 3 if row["metric"] == "brier_ratio" else 2
    before, after, low, high = (f"{row[column]:.{decimals}f}" for column in ("before", "estimate", "low", "high"))
    return f"{before} → {after} ({low} to {high})"
