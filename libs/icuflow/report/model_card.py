"""The model card, organized by the items of the TRIPOD+AI checklist (2024) that a run can fill in."""

import re
from collections.abc import Iterator

from icuflow.evaluation.results import Results
from icuflow.report import formatting, methods
from icuflow.report.description import RunDescription
from icuflow.report.formatting import format_count, format_with_interval, list_distinct, list_evaluation_keys
from icuflow.report.sites import describe_new_site
from icuflow.report.tables import ReportTable
from icuflow.study.cohort import Cohort
from icuflow.study.wording import format_cohort, format_list

_AUTHOR_ITEMS = (
    "The title, abstract and background (1–4), the dates and setting (5b, 6a), treatments (6c), the reasons for the "
    "sample size (10), ethics, funding and registration (17, 18), patient involvement (19) and the discussion (25–27)."
)
_DATA_PREPARATION = "Values are converted to one unit and checked against plausible ranges; see Data quality."
_TRAINING_ITEMS = ("9a, 9b", "11", "12c", "13")
_UNKNOWN_TRAINING = "For the authors to add: the model was trained outside icuflow."
_TRANSFER_RULES = {
    "censor": "A transfer to another hospital censors the outcome.",
    "exclude": "Stays that end in a transfer to another hospital are excluded.",
    "alive": "A transfer to another hospital counts as any other discharge.",
}
_PROVENANCE_LABELS = {
    "run": "MLflow run",
    "version": "icuflow version",
    "code_digest": "Code digest",
    "mlflow.source.git.commit": "Git commit",
    "lake": "Lake",
    "delta_versions": "Table versions",
}


def build_model_card(results: Results, run: RunDescription) -> Iterator[ReportTable]:
    """Yield the table of the checklist items for which `results` and `run` provide any text."""
    notice = f" {formatting.GENERATED_NOTICE}." if run.generated else ""
    cohort = format_cohort(Cohort.model_validate(run.study.get("cohort", {})))
    attributes = list_distinct(results["groups"].filter(formatting.IS_SUBGROUP), "grouping")
    fairness = f"Performance is given by {format_list(attributes)}; see Subgroups." if attributes else "Not examined."
    preprocessing = methods.describe_preprocessing(run.study.get("preprocessing", {}))
    weights = " ".join(methods.describe_weights(run.study.get("weights", {})))
    has_sites = results.select("groups", grouping="site")["group"].n_unique() > 1
    items = [
        ("5a", "Data source", f"Records in the {run.source} format.{notice}"),
        ("6b", "Eligibility", f"{cohort[0].upper()}{cohort[1:]}."),
        ("7", "Data preparation", _DATA_PREPARATION),
        ("8a", "Outcome", " ".join(_describe_outcome(run))),
        ("9a, 9b", "Predictors", "\n".join(methods.describe_predictors(run))),
        ("10", "Sample size", "\n".join(_format_sample_sizes(results))),
        ("11", "Missing data", " ".join([*preprocessing, "Every step is fitted on training patients only."])),
        ("12a", "Use of the data", " ".join(methods.describe_validation(run))),
        ("12c", "Model type and tuning", "\n".join(methods.describe_models(run))),
        ("12d", "Differences between sites", "Performance is given by site; see Sites." if has_sites else ""),
        ("12e", "Performance measures", " ".join(_describe_measures(results, run))),
        ("13", "Class imbalance", weights or "The study does not balance the classes."),
        ("14", "Fairness", fairness),
        ("15", "Model output", f"A probability. {methods.describe_threshold(run)}"),
        ("18f", "Code and data versions", "\n".join(_format_provenance(run))),
        ("20a, 20b", "Participants", "See Cohort and Characteristics."),
        ("22", "Model specification", "\n".join(methods.describe_final_models(run))),
        ("23a", "Performance", "\n".join(_format_aurocs(results))),
        ("23b", "Performance by site", "\n".join([*_format_site_ranges(results), *describe_new_site(results)])),
        ("26", "Limitations found by the run", "\n".join(run.warnings)),
        ("", "For the authors to add", _AUTHOR_ITEMS),
    ]
    if not run.is_trained:
        items = [(item, topic, _UNKNOWN_TRAINING if item in _TRAINING_ITEMS else text) for item, topic, text in items]
    yield ReportTable("TRIPOD+AI items", ["Item", "Topic", "This run"], [item for item in items if item[2]], 3)


def _describe_outcome(run: RunDescription) -> Iterator[str]:
    outcome = run.outcome
    periods = format_list("at any later time" if item == "stay" else f"within {item}" for item in outcome.lookaheads)
    yield f"Predicting {outcome.format_title()} {periods}. Samples are taken {run.schedule}."
    if definition := outcome.format_definition():
        yield definition
    if outcome.event == "icu_death":
        yield f"A death up to {outcome.icu_death_grace} after leaving the ICU counts as an ICU death."
    if not (outcome.labels or (outcome.definition and outcome.definition.label)):
        yield _TRANSFER_RULES[outcome.transfer]


def _describe_measures(results: Results, run: RunDescription) -> Iterator[str]:
    yield (
        f"Discrimination, calibration and net benefit, with 95% {run.evaluation.interval.replace('_', '-')} "
        f"intervals from {run.evaluation.resamples:,} resamples of the patients."
    )
    if run.has_patient_weights:
        yield "The measures use the patient weights, except for alerts and time courses."
    if comparators := list_distinct(results["comparators"], "predictor"):
        yield f"The models are compared with {format_list(comparators)} on identical samples."


def _format_provenance(run: RunDescription) -> Iterator[str]:
    for key, label in _PROVENANCE_LABELS.items():
        if value := run.provenance.get(key):
            yield f"{label}: {re.sub(r'[{}:\"]', '', value) if key == 'delta_versions' else value}"


def _format_sample_sizes(results: Results) -> Iterator[str]:
    for key in list_evaluation_keys(results["groups"]):
        counts = key.select_rows(results, "groups", grouping="all").row(0, named=True)
        total = f"{format_count(counts['samples'])} held-out samples of {format_count(counts['patients'])} patients"
        events = f"{format_count(counts['event_samples'])} samples of {format_count(counts['event_patients'])} patients"
        yield f"{key.title}: {total}; with the event, {events}."


def _format_aurocs(results: Results) -> Iterator[str]:
    for key in list_evaluation_keys(results["metrics"]):
        rows = key.select_rows(results, "metrics", grouping="all", kind="model", metric="auroc").to_dicts()
        yield f"{key.title}: AUROC " + "; ".join(f"{format_with_interval(row)} for {row['predictor']}" for row in rows)


def _format_site_ranges(results: Results) -> Iterator[str]:
    rows = results.select("metrics", grouping="site", kind="model", metric="auroc").drop_nulls("estimate")
    for key in list_evaluation_keys(rows):
        model = rows.filter(**key._asdict())["predictor"][0]
        aurocs = rows.filter(**key._asdict(), predictor=model)["estimate"].to_list()
        if len(aurocs) > 1:
            yield f"{key.title}: AUROC of {model} {min(aurocs):.3f} to {max(aurocs):.3f} at {len(aurocs)} sites."
