"""The result of `train`, and its text and HTML representations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from icuflow.arguments import validate_arguments
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.evaluation.results import Results
from icuflow.report.formatting import (
    GENERATED_NOTICE,
    METRIC_LABELS,
    build_predictor_labels,
    format_with_interval,
    list_headline_metrics,
)
from icuflow.report.sites import describe_new_site

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

HEADLINE_METRICS = ("auroc", "auprc", "brier")


@dataclass(frozen=True)
class TrainResult:
    """The registered models, held-out predictions, metrics and report of a finished run."""

    read_predictions: Callable[[], DataFrame] = field(repr=False)
    main_test_set: str = field(repr=False)
    model_uris: Mapping[str, str]
    """By lookahead, the registered final model of the study's first family."""
    all_model_uris: Mapping[tuple[str, str], str] = field(repr=False)
    """By model and lookahead."""
    results: Results = field(repr=False)
    """All tables from which the report is built."""
    run_id: str
    report: Path
    generated: bool
    warnings: tuple[str, ...] = field(repr=False)
    fold_model_uris: Mapping[tuple[str, str, str], str] = field(default_factory=dict, repr=False)
    """By model, lookahead and the name of the held-out fold."""

    @cached_property
    def all_predictions(self) -> DataFrame:
        """The held-out samples of every `test_set`: internal, external and rolling. The first access starts Spark."""
        return self.read_predictions()

    @property
    def predictions(self) -> DataFrame:
        """The held-out samples of the main test set: stay_id, hour, site, model, lookahead, label, risk and more."""
        return self.all_predictions.where(self.all_predictions["test_set"] == self.main_test_set)

    @property
    def metrics(self) -> pl.DataFrame:
        """Each metric with its interval: pooled (`grouping` is `all`), and by site, fold and subgroup."""
        return self.results["metrics"]

    @property
    def heterogeneity(self) -> pl.DataFrame:
        """The random-effects meta-analysis of each model's AUROC and calibration over the held-out sites."""
        return self.results["heterogeneity"]

    @property
    def title(self) -> str:
        return "Held-out results, with 95% intervals" + (f" ({GENERATED_NOTICE})" if self.generated else "")

    @validate_arguments
    def get_model_uri(self, lookahead: str | None = None, model: str | None = None, fold: str | None = None) -> str:
        """Return the URI of a final model, or of the model that was trained without `fold`.

        `lookahead` and `model` default to the study's first. Raises IcuflowError if one of the names is unknown.
        """
        uris: dict[tuple[str, str, str | None], str] = {(*key, None): uri for key, uri in self.all_model_uris.items()}
        uris.update(self.fold_model_uris.items())
        if not uris:
            raise IcuflowError("get_model_uri: this result evaluates predictions, and has no model.")
        first_model, first_lookahead, _ = next(iter(uris))
        key = (model or first_model, lookahead or first_lookahead, fold)
        for index, kind in enumerate(("model", "lookahead", "fold")):
            if key[index] not in (valid_names := {valid_key[index] for valid_key in uris}):
                message = format_unknown_name(kind, str(key[index]), filter(None, valid_names))
                raise IcuflowError(f"get_model_uri: {message}")
        return uris[key]

    @validate_arguments
    def summary(self) -> pl.DataFrame:
        """Return the pooled metrics of each model and comparator, formatted as text."""
        pooled_metrics = self.results.select("metrics", grouping="all").filter(pl.col("kind") != "uncalibrated")
        names = build_predictor_labels(self.results)
        rows, metrics = [], list_headline_metrics(self.results)
        groups = pooled_metrics.group_by("test_set", "lookahead", "predictor", maintain_order=True)
        for (test_set, lookahead, predictor), metric_rows in groups:
            rows_by_metric = {row["metric"]: row for row in metric_rows.iter_rows(named=True)}
            cells = {METRIC_LABELS[metric]: format_with_interval(rows_by_metric.get(metric)) for metric in metrics}
            rows.append({"Test set": test_set, "Lookahead": lookahead, "Model": names[predictor], **cells})
        return drop_constant_test_set(pl.DataFrame(rows))

    def _repr_html_(self) -> str:
        table = self.summary().to_pandas().to_html(index=False, border=0)
        models = [f"{name}, {lookahead}: {uri}" for (name, lookahead), uri in self.all_model_uris.items()]
        lines = [
            *describe_new_site(self.results),
            *models,
            f"MLflow run: {self.run_id}",
            f"Report: {self.report}",
            *self.warnings,
        ]
        items = "".join(f"<li>{escape(line)}</li>" for line in lines)
        return f"<h4>{escape(self.title)}</h4>{table}<ul>{items}</ul>"


def drop_constant_test_set(table: pl.DataFrame) -> pl.DataFrame:
    """Return `table` without its "Test set" column if that has a single value."""
    return table.drop("Test set") if "Test set" in table.columns and table["Test set"].n_unique() == 1 else table
