"""The train stage: fit, validate, calibrate and register the models of a study."""

from pathlib import Path

from icuflow.lake.lake import Lake
from icuflow.progress import print_warning
from icuflow.study.study import Study
from icuflow.tracking.runs import check_tracking, open_study_run
from icuflow.training.checkpoints import open_checkpoint_store
from icuflow.training.cohort_summary import summarize_cohorts
from icuflow.training.cohorts import find_cohorts, validate_cohorts
from icuflow.training.context import build_training_context
from icuflow.training.predictions import validate_predictions_table
from icuflow.training.recording import build_study_data, create_report_root, record_run
from icuflow.training.result import TrainResult
from icuflow.training.scheduling import fit_models, validate_training_mode


def train(study: Study, lake: Lake, reports: Path | None = None) -> TrainResult:
    """Train `study` on `lake`, resuming from the checkpoints of an interrupted run.

    Args:
        study: The validated study.
        lake: The study's own lake.
        reports: The report is logged to MLflow and written to a new subdirectory of this directory. None selects a
            temporary directory.

    Returns:
        The registered models, with their held-out predictions and metrics.

    Raises:
        IcuflowError: The study cannot be trained on this lake, or an output cannot be written.
    """
    cohorts = find_cohorts(study, lake)
    validate_cohorts(cohorts)
    validate_predictions_table(study.name, lake)
    validate_training_mode(lake, study.training, study.fit_configs)
    report_root = create_report_root(reports)
    check_tracking(study, lake.location)
    context = build_training_context(cohorts)
    jobs, summary = context.plan_jobs(), summarize_cohorts(context)
    with open_study_run(study, build_study_data(context)) as run:
        result = record_run(context, summary, fit_models(context, jobs), run, report_root)
    open_checkpoint_store(context).delete_all()
    for warning in result.warnings:
        print_warning(warning)
    return result
