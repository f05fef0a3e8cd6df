"""The evaluate_predictions stage: give the risks of a model that was trained elsewhere a study's evaluation."""

import re
from typing import Any

from icuflow.errors import IcuflowError
from icuflow.evaluation.results import Results
from icuflow.lake.lake import Lake
from icuflow.progress import print_warning
from icuflow.study.study import Study
from icuflow.tracking.runs import StudyRun, open_study_run
from icuflow.training.cohort_summary import summarize_cohorts
from icuflow.training.cohorts import find_cohorts, validate_cohorts
from icuflow.training.context import build_training_context
from icuflow.training.explanations import describe_run
from icuflow.training.held_out import evaluate_stored_predictions
from icuflow.training.imported_predictions import match_predictions
from icuflow.training.jobs import INTERNAL
from icuflow.training.prediction_tables import MODEL_NAME_PATTERN, MODEL_NAME_RULE
from icuflow.training.predictions import StoredPredictions, validate_predictions_table
from icuflow.training.recording import (
    build_study_data,
    collect_fold_metrics,
    collect_pooled_metrics,
    create_report_root,
    describe_study_run,
    report_run,
)
from icuflow.training.result import TrainResult

_THRESHOLD_WARNING = (
    "{} has no column threshold, so each fold's alert threshold is chosen on the other folds' risks. "
    "A test set of one fold has no alert metrics."
)


def evaluate_predictions(study: Study, lake: Lake, predictions: Any, name: str) -> TrainResult:
    """Evaluate, store and report `predictions` of the held-out samples of `study`, as the study STUDY-`name`.

    The study's own run and predictions therefore remain, and `compare` can pair the two.

    Raises:
        IcuflowError: `name` or a row of `predictions` is invalid, a sample has no risk, or an output is not writable.
    """
    if not re.fullmatch(MODEL_NAME_PATTERN, name):
        raise IcuflowError(f"name: {MODEL_NAME_RULE}")
    base_study, study = study, study.model_copy(update={"name": f"{study.name[: 63 - len(name)]}-{name}"})
    cohorts = find_cohorts(study, lake)
    validate_cohorts(cohorts)
    validate_predictions_table(study.name, lake)
    context = build_training_context(cohorts)
    with match_predictions(context, predictions, name) as matched:
        stored, summary = matched.predictions, summarize_cohorts(context)
        with open_study_run(study, build_study_data(context), base_study) as run:
            matched.store_predictions(run.run_id)
            results = evaluate_stored_predictions(context, stored, summary.masks)
            _log_metrics(run, stored, results)
            results = Results.concat_results(
                [results, summary.results, describe_run(context, {}, summary.masks[INTERNAL])]
            )
            warnings = [
                _THRESHOLD_WARNING.format(model)
                for model, columns in stored.columns.items()
                if "threshold" not in columns
            ]
            description = describe_study_run(context, run, tuple(warnings)).model_copy(update={"is_trained": False})
            result = report_run(stored, results, description, run, create_report_root(None))
    for warning in result.warnings:
        print_warning(warning)
    return result


def _log_metrics(run: StudyRun, stored: StoredPredictions, results: Results) -> None:
    context = stored.context
    for lookahead in context.study.outcome.lookaheads:
        for model in stored.columns:
            folds = {
                str(fold.held_out): collect_fold_metrics(results, model, lookahead, fold) for fold in context.folds[:-1]
            }
            run.log_evaluation(
                model, lookahead, collect_pooled_metrics(results, model, lookahead, stored.test_sets), folds
            )
