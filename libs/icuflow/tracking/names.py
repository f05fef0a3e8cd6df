"""The names of a study's experiment and registered models."""

import os
import re
from pathlib import Path

import mlflow
from mlflow import MlflowClient

from icuflow.durations import format_duration_for_name
from icuflow.errors import IcuflowError
from icuflow.execution.session import is_cluster_mode
from icuflow.study.study import Study
from icuflow.tracking.store import get_database_path, get_tracking_uri

_UNITY_CATALOG_SCHEMES = ("databricks-uc", "uc:")


def sanitize_name(text: str) -> str:
    """Return `text` in at most 100 characters that every registry and file system accepts."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text)[:100]


def resolve_namespace(study: Study, lake: str) -> str | None:
    """Return the catalog and schema that prefix the model names of `study` on `lake`, or None.

    Raises IcuflowError if the registry is Unity Catalog and neither `study` nor `lake` specifies them.
    """
    if study.registry.namespace or not mlflow.get_registry_uri().startswith(_UNITY_CATALOG_SCHEMES):
        return study.registry.namespace
    if lake.startswith("catalog:") and lake.count(".") == 1:
        return lake.removeprefix("catalog:")
    raise IcuflowError(
        "Unity Catalog needs a catalog and a schema for the models. "
        "Add them to the study, as in registry: {namespace: main.icu}."
    )


def build_model_name(study: Study, lake: str, family: str, lookahead: str) -> str:
    """Return the registered name of the model of `family` and `lookahead` that `study` trains on `lake`."""
    name = f"{sanitize_name(study.name)}_{family}_{format_duration_for_name(lookahead)}"
    namespace = resolve_namespace(study, lake)
    return f"{namespace}.{name}".lower() if namespace else name


def resolve_experiment_id(client: MlflowClient, study: Study) -> str:
    """Return the id of the experiment for `study`, creating it if necessary. Raises IcuflowError if it is deleted.

    `registry.experiment` takes precedence, then MLflow's setting (see `mlflow.set_experiment`), then the study's name.
    """
    if not study.registry.experiment and (experiment_id := os.environ.get("MLFLOW_EXPERIMENT_ID")):
        experiment = client.get_experiment(experiment_id)
    else:
        name = study.registry.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or _get_default_experiment(study)
        experiment = client.get_experiment_by_name(name) or client.get_experiment(_create_experiment(client, name))
    if experiment.lifecycle_stage != "active":
        raise IcuflowError(
            f"The MLflow experiment '{experiment.name}' has been deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or name another in the study's registry.experiment."
        )
    if experiment.artifact_location.removeprefix("file://").startswith(f"{Path.cwd()}/") and is_cluster_mode():
        raise IcuflowError(
            f"The MLflow experiment '{experiment.name}' keeps its models in this driver's working directory, which "
            "ends with a job in cluster mode. Use a tracking server, or an experiment with artifacts on object storage."
        )
    return str(experiment.experiment_id)


def _get_default_experiment(study: Study) -> str:
    uri = get_tracking_uri()
    if not uri.startswith("databricks"):
        return study.name
    from databricks.sdk import WorkspaceClient

    user = WorkspaceClient(profile=uri.partition("://")[2] or None).current_user.me()
    return f"/Users/{user.user_name}/{sanitize_name(study.name)}"


def _create_experiment(client: MlflowClient, name: str) -> str:
    # By default, MLflow writes a local store's artifacts to the working directory of each job.
    database = get_database_path()
    artifact_uri = (database.parent / "mlruns" / sanitize_name(name)).as_uri() if database else None
    # Without this tag the UI opens the experiment on its pages for language models.
    return str(client.create_experiment(name, artifact_uri, {"mlflow.experimentKind": "custom_model_development"}))
