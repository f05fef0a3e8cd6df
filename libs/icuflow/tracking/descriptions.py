"""The Markdown that MLflow shows for a model: what it predicts, for whom, and how well."""

import re
from collections.abc import Mapping
from math import isnan, nan

from icuflow.study.study import Study
from icuflow.study.wording import format_cohort, format_prediction, format_sampling, format_validation
from icuflow.tracking.records import StudyData, ValidatedModel

RESEARCH_NOTICE = "For research only."
"""Ends every description that icuflow writes. One that ends otherwise has been edited, and is kept."""

_METRIC_LABELS = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
}
_MAX_PARAGRAPH_LENGTH, _MAX_TABLE_LENGTH = 1400, 3500
"""Together they fit in the 5,000 characters that every MLflow store allows a description."""


def describe_model(study: Study, data: StudyData, validated: ValidatedModel, held_out: str | None = None) -> str:
    """Return a paragraph on the final model of `validated`, or on that of the fold `held_out`."""
    schedule = format_sampling(study.samples, study.outcome)
    purpose = (
        f"Predicts {format_prediction(study.outcome, validated.lookahead)}, for {format_cohort(study.cohort)}, "
        f"{schedule}. Model: {validated.family}, on {len(data.definition.columns):,} features."
    )
    if held_out is None:
        metrics, test_set = validated.final.metrics, f"patients ({format_validation(study.validation)})"
    else:
        metrics, test_set = validated.folds[held_out].metrics, f"{held_out}, which it was trained without"
    figures = ", ".join(f"{label} {_format_metric(metrics, key)}" for key, label in _METRIC_LABELS.items())
    if not isnan(prevalence := metrics.get("prevalence", nan)):
        figures += f", at a prevalence of {100 * prevalence:.3g}% of samples"
    origin = "Trained on generated records. " if data.generated else ""
    text = _escape_markdown(f"{purpose} On held-out {test_set}: {figures}.")[:_MAX_PARAGRAPH_LENGTH]
    return f"{text} {origin}{RESEARCH_NOTICE}"


def describe_folds(validated: ValidatedModel, view_path: str) -> str:
    """Return each fold's AUROC, a link to `view_path`, and as many rows of a table of the folds' metrics as fit.

    The UI shows only the first lines until the reader expands the text.
    """
    if not validated.folds:
        return ""
    header = ["Held out", *(label[0].upper() + label[1:] for label in _METRIC_LABELS.values())]
    rows = [
        [_escape_markdown(held_out), *(_format_metric(model.metrics, key) for key in _METRIC_LABELS)]
        for held_out, model in validated.folds.items()
    ]
    aurocs = " · ".join(f"{name} {auroc.partition(' (')[0]}" for name, auroc, *_ in rows)[:_MAX_PARAGRAPH_LENGTH]
    table = "".join(f"| {'&emsp; | '.join(cells)} |\n" for cells in (header, *rows))
    table = table.replace("\n", "\n" + "| :-- " * len(header) + "|\n", 1)
    text = f"**Held-out AUROC:** {aurocs}\n\n[Compare every held-out fold]({view_path})\n\n{table}"
    return text[:_MAX_TABLE_LENGTH].rpartition("\n")[0]


def _format_metric(metrics: Mapping[str, float], key: str) -> str:
    estimate, low, high = (metrics.get(key + suffix, nan) for suffix in ("", "_low", "_high"))
    if isnan(estimate):
        return "not available"
    digits = 3 if key.startswith("au") else 2
    return f"{estimate:z.{digits}f}" + ("" if isnan(low + high) else f" ({low:z.{digits}f} to {high:z.{digits}f})")


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with an entity for each character that Markdown or HTML would interpret."""
    special_characters = r"[\\`*\[\]<>&|~#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special_characters, lambda match: f"&#{ord(match[0])};", " ".join(text.split()))
