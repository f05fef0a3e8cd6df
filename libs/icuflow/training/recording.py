"""Record a run: its metrics and models in MLflow, its report, and its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

from icuflow.errors import IcuflowError
from icuflow.evaluation.characteristics import MASKED
from icuflow.evaluation.masking import round_significant
from icuflow.evaluation.results import Results
from icuflow.inference.inputs import get_lake_cohort
from icuflow.models.risk_model import RiskModel
from icuflow.progress import show_progress
from icuflow.report.build import write_report
from icuflow.report.description import FinalModel, RunDescription
from icuflow.tracking.provenance import build_provenance_tags
from icuflow.tracking.records import FittedModel, StudyData, ValidatedModel
from icuflow.tracking.runs import StudyRun
from icuflow.tracking.sites import collect_heterogeneity_metrics
from icuflow.training.cohort_summary import CohortSummary
from icuflow.training.context import TrainingContext
from icuflow.training.explanations import describe_run
from icuflow.training.fit import FitResult
from icuflow.training.held_out import evaluate_stored_predictions
from icuflow.training.jobs import INTERNAL, ROLLING, FitJob, Fold
from icuflow.training.lookahead_order import list_order_warnings
from icuflow.training.prediction_tasks import FoldModels, group_fold_models, store_held_out_predictions
from icuflow.training.predictions import StoredPredictions
from icuflow.training.result import TrainResult


def create_report_root(path: Path | None) -> Path:
    """Create and return the directory `path`, or a temporary one if it is None. Raise `IcuflowError` on failure."""
    try:
        directory = Path(path or mkdtemp(prefix="icuflow-reports-")).absolute()
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise IcuflowError(f"Cannot write reports to {path}: {error.strerror}. Name another directory.") from None
    return directory


def build_study_data(context: TrainingContext) -> StudyData:
    """Return the lake, table versions and feature definition of `context`, as they are logged with its run."""
    manifest = context.lake.manifest
    primary_tables = [
        tables for cohort, tables in zip(context.cohorts, context.tables, strict=True) if not cohort.lake_index
    ]
    table_names = ["stays", "timelines", *(features.table for tables in primary_tables for features in tables.values())]
    cohorts = [get_lake_cohort(cohort.study.cohort, cohort.lake, cohort.stays) for cohort in context.cohorts]
    studies_by_cohort = [cohort.build_studies() for cohort in context.cohorts]
    return StudyData(
        lake=context.lake.location,
        tables={name: context.lake.store.get_delta_version(context.lake.get_snapshot(name)) for name in table_names},
        definition=context.features.definition,
        dictionary=manifest.concepts,
        present=manifest.present,
        generated=context.generated,
        cohorts=[cohort for index, cohort in enumerate(cohorts) if cohort not in cohorts[:index]],
        rolling=next((studies[ROLLING].samples for studies in studies_by_cohort if ROLLING in studies), None),
        time_format=manifest.get_time_format(),
    )


def record_run(
    context: TrainingContext, summary: CohortSummary, fits: Mapping[FitJob, FitResult], run: StudyRun, report_root: Path
) -> TrainResult:
    """Store and evaluate the held-out predictions of `fits`, log them in `run`, and write the report in `report_root`.

    Raises:
        IcuflowError: The report or a lake cannot be written.
    """
    study, final_index = context.study, len(context.folds) - 1
    indexed_fits = {(context.folds.index(job.fold), job.config.name, job.lookahead): (job, fits[job]) for job in fits}
    names, lookaheads = [config.name for config in study.fit_configs], study.outcome.lookaheads
    models = group_fold_models(context, fits)
    predictions = store_held_out_predictions(context, models, run.run_id)
    results = evaluate_stored_predictions(context, predictions, summary.masks)
    keys = [(name, lookahead) for lookahead, name in product(lookaheads, names)]
    final_fits = {key: indexed_fits[final_index, *key][1] for key in keys}
    explanations = describe_run(context, {key: fit.model for key, fit in final_fits.items()}, summary.masks[INTERNAL])
    with show_progress("Registering the models"):
        uris = {
            key: run.log_model(
                _attach_metrics(
                    context, results, models, [indexed_fits[index, *key] for index in range(final_index + 1)]
                )
            )
            for key in keys
        }
    messages = [f"Lookahead {lookahead}: {text}" for (_, lookahead), fit in final_fits.items() for text in fit.warnings]
    messages += list_order_warnings(study, context.samples.sets[INTERNAL])
    cards = {", ".join(key): card for key, fit in final_fits.items() if (card := fit.model.format_card())}
    final_models = {", ".join(key): _describe_final_model(fit) for key, fit in final_fits.items()}
    model_uris = {", ".join(key): uri for key, uri in uris.items()}
    description = describe_study_run(context, run, tuple(dict.fromkeys(messages))).model_copy(
        update={"model_uris": model_uris, "final_models": final_models, "cards": cards}
    )
    results = Results.concat_results([results, summary.results, explanations])
    return replace(
        report_run(predictions, results, description, run, report_root),
        model_uris={lookahead: uris[study.models[0].name, lookahead] for lookahead in lookaheads},
        all_model_uris=uris,
        fold_model_uris=run.fold_model_uris,
    )


def _describe_final_model(fit: FitResult) -> FinalModel:
    return FinalModel(
        threshold=round_significant(fit.model.threshold),
        calibration_split=fit.calibration,
        feature_count=len(fit.model.used_columns),
        settings=dict(fit.settings),
    )


def describe_study_run(context: TrainingContext, run: StudyRun, warnings: tuple[str, ...] = ()) -> RunDescription:
    """Return the report's description of `run`, without models. `warnings` follow those of `context`."""
    tags = build_provenance_tags(run.data)
    return RunDescription(
        study=context.study.model_dump(mode="json", by_alias=True),
        source=", ".join(dict.fromkeys(cohort.lake.manifest.source.name for cohort in context.cohorts)),
        generated=context.generated,
        features=len(context.workload.columns),
        provenance={"run": run.run_id} | {key.removeprefix("icuflow."): tags[key] for key in tags},
        warnings=(*context.list_warnings(), *warnings),
    )


def report_run(
    predictions: StoredPredictions, results: Results, description: RunDescription, run: StudyRun, report_root: Path
) -> TrainResult:
    """Write the report of `results` under `report_root`, log it in `run`, and return the result without its models."""
    directory = report_root / f"{predictions.context.study.name}-{run.run_id[:8]}"
    with show_progress("Writing the report"):
        try:
            report = write_report(results, description, directory)
        except OSError as error:
            raise IcuflowError(f"Cannot write the report in {directory}: {error}. Fix that and run again.") from None
        run.log_directory(directory)
        run.log_tables(results)
    return TrainResult(
        read_predictions=predictions.build_reader(),
        main_test_set=predictions.test_sets[0],
        model_uris={},
        all_model_uris={},
        results=results,
        run_id=run.run_id,
        report=report,
        generated=description.generated,
        warnings=description.warnings,
    )


def collect_pooled_metrics(results: Results, name: str, lookahead: str, test_sets: Sequence[str]) -> dict[str, float]:
    """Return the metrics of model `name` for MLflow. Those of all `test_sets` but the first have it as a prefix."""
    return {
        f"{test_set}_{key}" if index else key: value
        for index, test_set in enumerate(test_sets)
        for key, value in (
            results.figures(name, lookahead, test_set=test_set)
            | collect_heterogeneity_metrics(results, name, lookahead, test_set)
        ).items()
    }


def _attach_metrics(
    context: TrainingContext, results: Results, models: FoldModels, fits: Sequence[tuple[FitJob, FitResult]]
) -> ValidatedModel:
    """Attach the metrics in `results` to `fits`, those of one model and lookahead in the order of the folds.

    Each fit also gets the `models` of its fold's lookahead group.
    """
    *fold_fits, (final_job, final_fit) = fits
    name, lookahead = final_job.config.name, final_job.lookahead
    (group,) = (group for group in context.lookahead_groups if lookahead in group)
    *fold_groups, final_group = ({key: models[index, name][key] for key in group} for index in range(len(fits)))
    # A fold's training row count is the total minus its held-out row count, so both are masked together.
    mask_rows = results.select("groups", grouping="fold", lookahead=lookahead)["patients"].has_nulls()
    fold_models = {
        str(job.fold.held_out): _build_fitted_model(
            job, fit, group_models, collect_fold_metrics(results, name, lookahead, job.fold), mask_rows
        )
        for (job, fit), group_models in zip(fold_fits, fold_groups, strict=True)
    }
    metrics = collect_pooled_metrics(results, name, lookahead, context.test_sets)
    return ValidatedModel(name, lookahead, _build_fitted_model(final_job, final_fit, final_group, metrics), fold_models)


def collect_fold_metrics(results: Results, name: str, lookahead: str, fold: Fold) -> dict[str, float]:
    """Return the same metric keys for every fold. Folds have no intervals, so a single-site fold gets its site's."""
    site_metrics = results.select("metrics", grouping="site").with_columns(grouping=pl.lit("fold"))
    return (
        dict.fromkeys(collect_pooled_metrics(results, name, lookahead, [INTERNAL]), float("nan"))
        | results.figures(name, lookahead, fold.held_out)
        | Results({"metrics": site_metrics}).figures(name, lookahead, fold.held_out)
    )


def _build_fitted_model(
    job: FitJob,
    fit: FitResult,
    group_models: Mapping[str, RiskModel],
    metrics: Mapping[str, float],
    mask_rows: bool = False,
) -> FittedModel:
    params = {
        **fit.settings,
        "way": "data_parallel" if job.data_parallel else "tasks",
        "calibration_split": fit.calibration,
        "features_used": len(fit.model.used_columns),
        "training_rows": MASKED if mask_rows else fit.rows,
    }
    return FittedModel(fit.model, metrics, params, group_models)
