"""The artifacts of a finished study, looked up by its name or by a run id."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.evaluation.results import RESULTS_DIRECTORY, Results
from icuflow.settings import read_yaml
from icuflow.study.study import Study
from icuflow.tracking.paging import iter_pages, search_all_experiments
from icuflow.tracking.store import connect_client

STUDY_FILE = "study.yaml"

_FINISHED_STUDY_FILTER = "tags.level = 'study' and attributes.status = 'FINISHED' and tags.`icuflow.key` != ''"


@dataclass(frozen=True)
class LoggedStudy:
    run_id: str
    study: Study
    lake: str
    generated: bool
    model_uris: Mapping[tuple[str, str], str]
    """The URI of each final model, by model name and lookahead."""


def load_logged_study(study: str | None) -> LoggedStudy:
    """Load the finished study that `study` identifies: a run id, a study name, or None for the latest.

    Raises IcuflowError if there is no such study or it did not finish.
    """
    with connect_client(must_exist=True) as client, tempfile.TemporaryDirectory() as directory:
        run = _find_study_run(client, study)
        run_id, tags = run.info.run_id, run.data.tags
        if run.info.status != "FINISHED":
            raise IcuflowError(f"The run {run_id} did not finish. Train its study again.")
        config = read_yaml(Path(client.download_artifacts(run_id, STUDY_FILE, directory)))
        query = f"tags.`mlflow.parentRunId` = '{run_id}' and attributes.status = 'FINISHED'"
        children = [child.data.tags for child in iter_pages(client.search_runs, [run.info.experiment_id], query)]
    uris = {
        (child["family"], child["lookahead"]): child["model_uri"]
        for child in reversed(children)
        if "model_uri" in child
    }
    return LoggedStudy(
        run_id, Study.parse(config, f"Run {run_id}"), tags["icuflow.lake"], tags["records"] == "generated", uris
    )


def load_logged_results(run_id: str) -> Results:
    """Load the results of the study that the run `run_id` belongs to. Raises IcuflowError if it has none."""
    with tempfile.TemporaryDirectory() as directory:
        return Results.load(download_results(run_id, Path(directory))[1])


def find_root_run(run_id: str | None = None) -> Run | None:
    """Return the root run `run_id`, by default that of the latest finished study, or None if there is none."""
    with connect_client(must_exist=True) as client:
        runs = [client.get_run(run_id)] if run_id else search_all_experiments(client, _FINISHED_STUDY_FILTER)
    return runs[0] if runs else None


def _find_study_run(client: MlflowClient, study: str | None) -> Run:
    """Return the root run of the run id `study`, or the latest finished root run with that name (any, if None)."""
    if study and re.fullmatch("[0-9a-f]{32}", study):
        run = client.get_run(study)
        if "icuflow.key" not in run.data.tags:
            raise IcuflowError(f"The run {study} was not created by icuflow train.")
        return client.get_run(run.data.tags.get("icuflow.study_run", study))
    runs = search_all_experiments(client, _FINISHED_STUDY_FILTER)
    if not runs:
        raise IcuflowError("MLflow has no finished study. Run icuflow train first, or check MLFLOW_TRACKING_URI.")
    for run in runs:
        if study in (None, run.data.tags["study"]):
            return run
    raise IcuflowError(f"MLflow: {format_unknown_name('study', str(study), {run.data.tags['study'] for run in runs})}")


def download_results(study: str | None, output_directory: Path) -> tuple[str, Path]:
    """Download the results of `study`, as in `load_logged_study`, to `output_directory`.

    Returns the id of the root run and the path of the results. Raises IcuflowError if there are no results.
    """
    with connect_client(must_exist=True) as client:
        run_id = _find_study_run(client, study).info.run_id
        if not client.list_artifacts(run_id, RESULTS_DIRECTORY):
            raise IcuflowError(f"The run {run_id} has no directory '{RESULTS_DIRECTORY}'. Train the study again.")
        return run_id, Path(client.download_artifacts(run_id, RESULTS_DIRECTORY, str(output_directory)))
