"""The tables of the report page, as formatted text. A table may have no rows, and the page then omits it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from icuflow.evaluation.alerts import LEAD_METRICS
from icuflow.evaluation.counts import LABEL_TOPIC_PREFIX
from icuflow.evaluation.results import Results
from icuflow.report import formatting
from icuflow.report.description import RunDescription
from icuflow.report.formatting import MISSING_TEXT, EvaluationKey, format_count, format_number, format_p_value

_IS_LABEL_CASE = pl.col("topic").str.starts_with(LABEL_TOPIC_PREFIX)
_TOP_ROW_COUNT = 20
_KIND_LABELS = {"uncalibrated": "before", "model": "after", "comparator": "as published"}
_REFERENCE_METRICS = {"prevalence": "auprc", "brier_null": "brier"}
_GROUP_METRICS = ("prevalence", "auroc", "auprc", "brier", "calibration_intercept", "calibration_slope")
_PREDICTOR_COLUMNS = (*EvaluationKey._fields, "predictor")

_ResultRow = dict[str, Any]


@dataclass(frozen=True)
class ReportTable:
    """A table whose cells are formatted text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int
    """The number of leading columns that contain labels. The others are aligned as numbers."""
    collapsed: bool = False
    """Whether the page initially shows only the title."""
    note: str = ""


def build_pooled_table(
    results: Results, title: str, metrics: Sequence[str], collapsed: bool = False
) -> Iterator[ReportTable]:
    """Yield a table with this `title` of each predictor's `metrics` over all held-out samples in `results`."""
    labels = formatting.build_predictor_labels(results)
    rows = results.select("metrics", grouping="all").filter(formatting.IS_FINAL_PREDICTOR)
    pivoted = _pivot_metrics(rows, _PREDICTOR_COLUMNS, metrics)
    body = [[_format_outcome(row), labels[row["predictor"]], *cells] for row, cells in pivoted]
    yield ReportTable(title, ["Outcome", "Predictor", *_list_labels(metrics)], body, 2, collapsed)


def build_summary_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the headline metrics in `results`, with a row for predicting the prevalence."""
    metrics = formatting.list_headline_metrics(results)
    (table,) = build_pooled_table(results, "All held-out patients", metrics)
    rows = results.select("metrics", grouping="all").filter(pl.col("metric").is_in(list(_REFERENCE_METRICS)))
    rows = rows.with_columns(pl.col("metric").replace(_REFERENCE_METRICS))
    references = [
        [_format_outcome(row), "Predicting the prevalence", *cells]
        for row, cells in _pivot_metrics(rows, EvaluationKey._fields, metrics)
    ]
    outcomes = [row[0] for row in table.rows]
    yield replace(table, rows=sorted([*table.rows, *references], key=lambda row: outcomes.index(row[0])))


def build_operating_point_table(results: Results, run: RunDescription, note: str) -> Iterator[ReportTable]:
    """Yield the table of each predictor's alert thresholds in `results` and `run`, with its metrics and `note`."""
    metrics, labels = ("sensitivity", "specificity", "ppv", "npv", "f1"), formatting.build_predictor_labels(results)
    rows = results.select("metrics", grouping="all").filter(formatting.IS_FINAL_PREDICTOR)
    body = []
    for row, cells in _pivot_metrics(rows, (*_PREDICTOR_COLUMNS, "kind"), metrics):
        key = {column: row[column] for column in (*_PREDICTOR_COLUMNS, "kind")}
        thresholds = results.select("alert_thresholds", **key)["threshold"].drop_nulls().sort().to_list()
        format_threshold = formatting.format_risk if row["kind"] == "model" else "{:g}".format
        bounds = " to ".join(dict.fromkeys(map(format_threshold, thresholds[:1] + thresholds[-1:])))
        final_model = run.final_models.get(f"{row['predictor']}, {row['lookahead']}")
        suffix = f" (final model: {formatting.format_risk(final_model.threshold)})" if final_model else ""
        body.append([_format_outcome(row), labels[row["predictor"]], (bounds or MISSING_TEXT) + suffix, *cells])
    header = ["Outcome", "Predictor", "Threshold", *_list_labels(metrics)]
    note += " A sample alerts at or above its fold's threshold; a range spans the folds."
    yield ReportTable("At the alert threshold", header, body, 2, note=note)


def build_alert_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the alert rates and lead times in `results`."""
    metrics = ["alerts_per_patient_day", "new_alerts_per_patient_day", "events_alerted", *LEAD_METRICS]
    note = (
        "An event has an alert if one falls within the lookahead before it; one with no sample in that time is missed. "
        "For events with an alert, the lead is the time from the stay's first alert, or from the start of the "
        "consecutive alerts that reach the lookahead."
    )
    if results.select("metrics", metric=LEAD_METRICS[-1]).is_empty():
        metrics, note = metrics[:-1], "This run counted only alerts within the lookahead, which caps its lead times."
    (table,) = build_pooled_table(results, "Alerts at that threshold", metrics)
    yield replace(table, note=note)


def build_calibration_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the calibration metrics in `results`, before and after calibration."""
    metrics = ("calibration_intercept", "calibration_slope", "brier")
    pivoted = _pivot_metrics(results.select("metrics", grouping="all"), (*_PREDICTOR_COLUMNS, "kind"), metrics)
    body = [[_format_outcome(row), row["predictor"], _KIND_LABELS[row["kind"]], *cells] for row, cells in pivoted]
    header = ["Outcome", "Predictor", "Calibration", *_list_labels(metrics)]
    yield ReportTable("Calibration; an intercept of 0 and a slope of 1 are ideal", header, body, 3)


def build_comparison_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the paired AUROC and AUPRC differences in `results`."""

    def format_cell(row: _ResultRow) -> str:
        return f"{formatting.format_with_interval(row)}, p = {format_p_value(row['p_value'])}".replace("= <", "<")

    labels = formatting.build_predictor_labels(results)
    rows = results.select("comparisons", grouping="all").drop_nulls("estimate")
    pivoted = _pivot_metrics(rows, (*_PREDICTOR_COLUMNS, "against"), ("auroc", "auprc"), format_cell)
    body = [[_format_outcome(row), row["predictor"], labels[row["against"]], *cells] for row, cells in pivoted]
    header = ["Outcome", "Model", "Against", "Gain in AUROC", "Gain in AUPRC"]
    note = (
        "The p values are from normal tests, not corrected for multiple tests. The intervals are percentiles, so the "
        "two may disagree near 0.05."
    )
    yield ReportTable("Paired differences on identical samples", header, body, 3, len(body) > _TOP_ROW_COUNT, note)


def build_fold_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of each metric's mean and standard deviation over the folds in `results`."""

    def format_cell(row: _ResultRow) -> str:
        return f"{format_number(row['mean'], row['metric'])} ({format_number(row['sd'], row['metric'])})"

    metrics = ("auroc", "auprc", "brier", "sensitivity", "specificity", *formatting.list_optional_metrics(results))
    rows = results["fold_summary"].filter(formatting.IS_FINAL_PREDICTOR)
    pivoted = _pivot_metrics(rows, _PREDICTOR_COLUMNS, metrics, format_cell)
    body = [[_format_outcome(row), row["predictor"], str(row["folds"]), *cells] for row, cells in pivoted]
    header = ["Outcome", "Predictor", "Folds", *_list_labels(metrics)]
    yield ReportTable("Mean (SD) over the folds", header, body, 2, True)


def build_group_tables(results: Results, predicate: pl.Expr, group_label: str) -> Iterator[ReportTable]:
    """Yield a table for each model and evaluation key in `results`; all but the first are collapsed.

    It has a row for each group that matches `predicate`, and `group_label` is the header of the first column.
    """

    def format_cell(row: _ResultRow) -> str:
        if row["metric"] == "prevalence":
            return format_number(row["estimate"], "prevalence")
        return formatting.format_with_interval(row, row["is_rounded"])

    metrics = (*_GROUP_METRICS, *formatting.list_optional_metrics(results))
    header = [group_label, "Patients", "With the event", *_list_labels(metrics)]
    placeholder_cells = ["too small"] + [MISSING_TEXT] * (len(metrics) - 1)
    models = results.select("metrics", kind="model").select(_PREDICTOR_COLUMNS).unique(maintain_order=True)
    for index, (test_set, lookahead, model) in enumerate(models.rows()):
        key = EvaluationKey(test_set, lookahead)
        rows = key.select_rows(results, "metrics", predictor=model, kind="model").filter(predicate)
        groups = key.select_rows(results, "groups").filter(predicate)
        flags = groups.select("grouping", "group", is_rounded=pl.col("event_patients").is_null())
        pivoted = _pivot_metrics(rows.join(flags, ("grouping", "group")), ("grouping", "group"), metrics, format_cell)
        cells_by_group = {(row["grouping"], row["group"]): cells for row, cells in pivoted}
        body = []
        for grouping, group, *counts in groups.select("grouping", "group", "patients", "event_patients").rows():
            label = group if grouping == "site" else f"{grouping}: {group}"
            body.append([label, *map(format_count, counts), *cells_by_group.get((grouping, group), placeholder_cells)])
        yield ReportTable(f"{key.title}: {model}", header, body, 1, index > 0)


def build_threshold_tables(results: Results) -> Iterator[ReportTable]:
    """Yield a table of the predictive values by risk threshold for each evaluation key in `results`."""
    metrics = ("flagged", "sensitivity", "specificity", "ppv", "npv")
    header = ["Model", "Risk", *_list_labels(metrics)]
    for key in formatting.list_evaluation_keys(results["risk_thresholds"]):
        pivoted = _pivot_metrics(key.select_rows(results, "risk_thresholds"), ("predictor", "threshold"), metrics)
        body = [[row["predictor"], f"≥ {formatting.format_risk(row['threshold'])}", *cells] for row, cells in pivoted]
        yield ReportTable(f"{key.title}: predictive values by risk threshold", header, body, 2, True)


def build_score_level_tables(results: Results) -> Iterator[ReportTable]:
    """Yield a table of the event rate at each level of each points score, for each evaluation key in `results`."""
    levels = results.select("risk_levels", scale="points")
    header = ["Score", "Points", "Patients", "Observed rate", "Predicted"]
    for key in formatting.list_evaluation_keys(levels):
        body = []
        for row in levels.filter(**key._asdict()).to_dicts():
            points = " to ".join(dict.fromkeys(f"{row[bound]:g}" for bound in ("lowest", "highest")))
            rates = formatting.format_with_interval(row | {"metric": "rate"}), format_number(row["predicted"], "rate")
            body.append([row["predictor"], points, format_count(row["patients"]), *rates])
        yield ReportTable(f"{key.title}: the event rate at each level of each score", header, body, 2, True)


def build_flow_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the stays that each cohort criterion in `results` excludes."""
    body = [
        [row["test_set"], row["step"], format_count(row["removed"]), formatting.format_remaining_stays(row)]
        for row in results["flow"].to_dicts()
    ]
    yield ReportTable("The flow as a table", ["Test set", "Criterion", "Left out", "Stays left"], body, 2, True)


def build_label_case_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the samples in `results` by their label and its reason."""
    rows = results["quality"].filter(_IS_LABEL_CASE).iter_rows()
    body = [[topic.removeprefix(LABEL_TOPIC_PREFIX), item, format_count(count)] for topic, item, count in rows]
    title = "Samples by label; a censored one is neither trained on nor evaluated"
    yield ReportTable(title, ["Lookahead", "Label and reason", "Samples"], body, 2)


def build_characteristics_tables(results: Results) -> Iterator[ReportTable]:
    """Yield a table of the patient characteristics by outcome for each test set in `results`."""
    header = ["Variable", "Period", "", "All", "With the event", "Without", "p"]
    for (test_set,), rows in results["characteristics"].group_by("test_set", maintain_order=True):
        body = []
        for row in rows.filter((pl.col("statistic") != "mean (SD)") | (pl.col("variable") == "age")).to_dicts():
            statistic = row["statistic"] if row["level"] is None else f"{row['level']}, {row['statistic']}"
            values = [row[column] or MISSING_TEXT for column in ("all", "with_event", "without_event")]
            body.append([row["variable"], row["period"] or "", statistic, *values, format_p_value(row["p_value"])])
        title = f"All stays of the {test_set} cohort with a known outcome; p from Mann-Whitney and χ² tests"
        yield ReportTable(title, header, body, 3)


def build_quality_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the ingest quality counts in `results`, and then that of the comparators' input coverage."""
    title = "Counts of the study's own lake at ingest, before any cohort criterion, and of unknown labels"
    body = [
        [topic, item, format_count(count)]
        for topic, item, count in results["quality"].filter(~_IS_LABEL_CASE).iter_rows()
    ]
    yield ReportTable(title, ["Topic", "Item", "Count"], body, 2, len(body) > _TOP_ROW_COUNT)
    body = []
    for row in results["comparators"].unique(["test_set", "predictor"], keep="first", maintain_order=True).to_dicts():
        percentages = map(formatting.format_percent, (row["computed_share"], row["missing_inputs_share"]))
        body.append([row["predictor"], row["test_set"], row["lacks"] or MISSING_TEXT, *percentages])
    header = ["Comparator", "Test set", "Not in the source", "Samples scored", "Inputs missing"]
    yield ReportTable("Comparators; one whose source lacks an input is partial", header, body, 3)


def build_site_shift_table(results: Results) -> Iterator[ReportTable]:
    """Yield the table of the most significant distribution shifts between the sites in `results`."""
    shifts = results["site_shift"].group_by("samples", maintain_order=True).head(_TOP_ROW_COUNT // 2)
    rows = shifts.select("samples", "site", "feature", "ks", "p_value", "q_value").rows()
    body = [[*labels, format_number(ks), format_p_value(p), format_p_value(q)] for *labels, ks, p, q in rows]
    title = "Kolmogorov-Smirnov tests of each site against the rest: the clearest differences"
    yield ReportTable(title, ["Samples", "Site", "Feature", "KS", "p", "q"], body, 3, True)


def build_top_feature_tables(results: Results) -> Iterator[ReportTable]:
    """Yield a table of the most important features for each model and lookahead in `results`."""
    features = results.select("importance", level="feature")
    for (model, lookahead), rows in features.group_by("predictor", "lookahead", maintain_order=True):
        parameters = results.select("parameters", predictor=model, lookahead=lookahead)
        values = {(row["measure"], row["feature"]): row["value"] for row in parameters.to_dicts()}
        measures = formatting.list_distinct(parameters, "measure")
        body = [
            [name, f"{importance:.3g}", *(f"{values.get((measure, name), 0):.4g}" for measure in measures)]
            for name, importance in rows.head(_TOP_ROW_COUNT).select("name", "mean_abs_shap").rows()
        ]
        header = ["Feature", "Mean absolute SHAP", *map(str.capitalize, measures)]
        yield ReportTable(f"Leading features of {model} ({lookahead})", header, body, 1, True)


def _pivot_metrics(
    rows: pl.DataFrame,
    key_columns: Sequence[str],
    metrics: Sequence[str],
    format_cell: Callable[[Any], str] = formatting.format_with_interval,
) -> Iterator[tuple[_ResultRow, list[str]]]:
    """Yield, for each distinct value of `key_columns`, its first row and a formatted cell for each of the `metrics`."""
    for _, group in rows.filter(pl.col("metric").is_in(metrics)).group_by(key_columns, maintain_order=True):
        cells = {row["metric"]: format_cell(row) for row in group.to_dicts()}
        yield group.row(0, named=True), [cells.get(metric, MISSING_TEXT) for metric in metrics]


def _format_outcome(row: _ResultRow) -> str:
    return EvaluationKey(row["test_set"], row["lookahead"]).title


def _list_labels(metrics: Sequence[str]) -> list[str]:
    return [formatting.METRIC_LABELS[metric] for metric in metrics]
