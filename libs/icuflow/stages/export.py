"""The export stage: write a study's samples, folds, features and labels as Parquet files, without training."""

from icuflow.execution.job_progress import show_job_progress
from icuflow.execution.parquet_output import open_parquet_output, require_empty_directory, write_tables
from icuflow.lake.lake import Lake
from icuflow.storage.paths import resolve_path
from icuflow.study.study import Study
from icuflow.training.cohorts import find_cohorts, validate_cohorts
from icuflow.training.context import build_training_context
from icuflow.training.export import scan_dataset
from icuflow.training.leakage_check import validate_no_leakage


def export_dataset(study: Study, lake: Lake, output_directory: str) -> str:
    """Write the samples of `study` in `lake` to `output_directory`, and return its absolute path or URI.

    Raises:
        IcuflowError: `output_directory` is not empty or not writable, or `train` would reject the study's cohort,
            folds or inputs.
    """
    directory = resolve_path(output_directory)
    require_empty_directory(directory)
    cohorts = find_cohorts(study, lake)
    validate_cohorts(cohorts)
    context = build_training_context(cohorts)
    validate_no_leakage(context)
    row_count = sum(sample_set.row_count for sample_set in context.samples.sets.values())
    executor = context.samples.select_executor(row_count * len(context.workload.columns))
    with open_parquet_output(directory) as staging_directory, show_job_progress("Exporting the dataset"):
        write_tables(scan_dataset(context, executor), executor, staging_directory)
    return str(directory)
