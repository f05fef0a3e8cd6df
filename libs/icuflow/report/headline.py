"""The tiles at the top of the report."""

from collections.abc import Iterator
from dataclasses import dataclass

from icuflow.evaluation.results import Results
from icuflow.report.formatting import (
    EvaluationKey,
    build_predictor_labels,
    format_count,
    format_number,
    list_evaluation_keys,
)


@dataclass(frozen=True)
class HeadlineTile:
    """The AUROC of one test set and lookahead, with the figures that put it in context."""

    title: str
    value: str
    caption: str
    facts: tuple[tuple[str, str], ...]
    """Pairs of a label and a value."""


def build_headline(results: Results, has_patient_weights: bool) -> Iterator[HeadlineTile]:
    """Yield a tile for each test set and lookahead in `results`, on its first model.

    `has_patient_weights` is whether the metrics are weighted, so that the prevalence differs from that of the counts.
    """
    labels = build_predictor_labels(results)
    for key in list_evaluation_keys(results["metrics"]):
        rows = key.select_rows(results, "metrics", grouping="all")
        auroc = rows.filter(kind="model", metric="auroc").row(0, named=True)
        estimate, low, high = (format_number(auroc[column], "auroc") for column in ("estimate", "low", "high"))
        values = dict(rows.filter(kind="model", predictor=auroc["predictor"]).select("metric", "estimate").rows())
        comparators = rows.filter(kind="comparator", metric="auroc").drop_nulls("estimate")
        facts = [
            (f"Best comparator: {labels[row['predictor']]}", format_number(row["estimate"], "auroc"))
            for row in comparators.top_k(1, by="estimate").to_dicts()
        ]
        facts += _format_counts(results, key)
        metric_labels = {
            "prevalence": "Prevalence, patient-weighted" if has_patient_weights else "Prevalence in samples",
            "brier": "Brier score",
            "brier_null": "… predicting the prevalence",
        }
        facts += [(label, format_number(values[name], name)) for name, label in metric_labels.items() if name in values]
        if values.get("brier") is not None and values.get("brier_null"):
            scaled_brier = 1 - values["brier"] / values["brier_null"]
            facts.append(("Scaled Brier score", format_number(scaled_brier, "brier_scaled")))
        yield HeadlineTile(key.title, estimate, f"AUROC of {auroc['predictor']} ({low} to {high})", tuple(facts))


def _format_counts(results: Results, key: EvaluationKey) -> Iterator[tuple[str, str]]:
    counts = key.select_rows(results, "groups", grouping="all").row(0, named=True)
    for unit in ("patients", "samples"):
        yield unit.capitalize(), format_count(counts[unit])
        yield "… with the event", format_count(counts[f"event_{unit}"])
