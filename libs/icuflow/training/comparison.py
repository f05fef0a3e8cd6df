"""Tables that compare the models of one finished study, or two studies on their shared held-out samples."""

from typing import Any

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.lake.lake import Lake, open_lake
from icuflow.report.formatting import METRIC_LABELS, build_predictor_labels, format_p_value, format_with_interval
from icuflow.study.outcome import Outcome
from icuflow.tracking.artifacts import LoggedStudy, load_logged_results
from icuflow.training.paired_predictions import compare_predictions
from icuflow.training.predictions import find_prediction_tables


def compare_models(logged: LoggedStudy, metric: str) -> dict[str, pl.DataFrame]:
    """Return text tables, by title, of `metric` for the models of `logged`: pooled, by site, and paired."""
    results = load_logged_results(logged.run_id)
    names, label = build_predictor_labels(results), METRIC_LABELS[metric]
    metrics = results.select("metrics", metric=metric).filter(pl.col("kind") != "uncalibrated")
    metrics = metrics.with_columns(pl.col("predictor").replace(names))
    pairs = results.select("comparisons", grouping="all", metric=metric).with_columns(pl.col("against").replace(names))
    uris = [(*key, uri) for key, uri in logged.model_uris.items()]
    pooled_metrics, by_site = metrics.filter(grouping="all"), metrics.filter(grouping="site", kind="model")
    return {
        f"{label} by lookahead": _pivot_by_lookahead(pooled_metrics, {"predictor": "Model"}),
        f"{label} by site": _pivot_by_lookahead(by_site, {"predictor": "Model", "group": "Site"}),
        f"Paired differences in {label}": pl.DataFrame(list(map(_format_difference, pairs.iter_rows(named=True)))),
        "Registered": pl.DataFrame(uris, ["Model", "Lookahead", "URI"], orient="row"),
    }


def _pivot_by_lookahead(metrics: pl.DataFrame, headings: dict[str, str]) -> pl.DataFrame:
    text = pl.Series("text", [format_with_interval(row) for row in metrics.iter_rows(named=True)], pl.String)
    pivoted = metrics.with_columns(text).pivot("lookahead", index=["test_set", *headings], values="text")
    return pivoted.rename({"test_set": "Test set", **headings}).fill_null(format_with_interval(None))


def _format_difference(row: dict[str, Any]) -> dict[str, str]:
    return {
        "Test set": row["test_set"],
        "Lookahead": row["lookahead"],
        "Model": row["predictor"],
        "Minus": row["against"],
        "Difference": format_with_interval(row),
        "p": format_p_value(row["p_value"]),
    }


def compare_studies(
    first: LoggedStudy, second: LoggedStudy, lake: Lake | str | None, metric: str
) -> dict[str, pl.DataFrame]:
    """Return a text table, by title, of the differences in `metric` between the models of `first` and `second`.

    `lake` is the studies' lake, or None for the location at which they were trained.

    Raises:
        IcuflowError: The studies have one name, different lakes or events, or too few shared held-out samples.
    """
    if first.study.name == second.study.name:
        raise IcuflowError(
            "The lake keeps the predictions of a study's last run only. Give each variant a name of its own, "
            "as with --set name=other or the name of evaluate_predictions, and compare those."
        )
    if first.lake != second.lake or _get_event_key(first.study.outcome) != _get_event_key(second.study.outcome):
        raise IcuflowError(
            "Studies can be paired only if they predict the same event in the same lake. "
            "Tables of onsets or labels must have the same outcome.title or, without one, the same path."
        )
    primary_lake = open_lake(lake or first.lake)
    tables = [find_prediction_tables(primary_lake, logged.study.name, logged.run_id) for logged in (first, second)]
    rows = [
        _format_difference(row) | {"Shared samples": f"{row['samples']:,}"}
        for row in compare_predictions((first.study, second.study), tables, metric)
    ]
    if not rows:
        raise IcuflowError("The two studies share too few held-out samples. Give them the same samples and lookaheads.")
    return {f"Paired differences in {METRIC_LABELS[metric]}": pl.DataFrame(rows)}


def _get_event_key(outcome: Outcome) -> tuple[str, str]:
    table_path = outcome.onsets or outcome.labels
    return outcome.event, (outcome.title or table_path) if table_path else outcome.compute_definition_hash()
