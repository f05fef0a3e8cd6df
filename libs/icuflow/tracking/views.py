"""Links that open MLflow's UI on a table of a study's models or folds.

The UI takes a filter from the URL, but its columns only from a view that is stored as a tag of the experiment.
"""

import json
from time import time

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Run

from icuflow.tracking.names import sanitize_name
from icuflow.tracking.store import get_database_path, get_tracking_uri, is_server, strip_secrets

HOST, DEFAULT_PORT = "127.0.0.1", 5000

_VIEW_TAG_PREFIX = "mlflow.sharedViewState."
_METRIC_KEYS = ("auroc", "auroc_low", "auroc_high", "auprc", "calibration_slope", "calibration_intercept", "brier")
_SITE_SUMMARY_KEYS = ("auroc_within_site", "auroc_prediction_low", "auroc_prediction_high")
_PARAM_KEYS = {"model": ("lookahead", "family"), "fold": ("held_out", "lookahead", "family")}


def save_views(client: MlflowClient, root_run: Run) -> None:
    """Store a view of the models of the study `root_run`, and one of its folds, in place of those of its last run."""
    for level, param_keys in _PARAM_KEYS.items():
        metric_keys = (*_METRIC_KEYS, *_SITE_SUMMARY_KEYS) if level == "model" else _METRIC_KEYS
        keys = [*(("param", key) for key in param_keys), *(("metric", key) for key in metric_keys)]
        widths = {f"{kind}s.`{key}`": max(80, 8 * len(key) + 16) for kind, key in keys}
        view = {
            "searchFilter": f"tags.level = '{level}' and tags.`icuflow.study_run` = '{root_run.info.run_id}'",
            "orderByKey": "tags.`mlflow.runName`",  # in the default order, the UI hides each run under its parent
            "orderByAsc": True,
            "selectedColumns": list(widths),
            "columnOrder": list(widths),
            "columnWidths": widths,
        }
        # Releases with named views read `state`, and earlier ones the view's own keys.
        name = f"{root_run.data.tags['study']}: {level}s"
        tag = {"name": name, "createdAt": int(time() * 1000), "state": json.dumps(view)}
        key = _VIEW_TAG_PREFIX + _get_view_key(root_run, level)
        client.set_experiment_tag(root_run.info.experiment_id, key, json.dumps(view | tag))


def get_view_path(root_run: Run, level: str = "model") -> str:
    """Return the path, relative to the UI, of the view of the study `root_run` whose runs have `level`."""
    query = f"viewStateShareKey={_get_view_key(root_run, level)}&workflowType=machine_learning"
    return f"#/experiments/{root_run.info.experiment_id}/runs?{query}"


def format_view_url(root_run: Run | None, port: int = DEFAULT_PORT) -> str:
    """Return the URL of the models of `root_run`, on the tracking server or a local UI at `port`."""
    uri = get_tracking_uri()
    base_url = strip_secrets(uri).rstrip("/") if is_server(uri) else f"http://{HOST}:{port}"
    return f"{base_url}/{get_view_path(root_run)}" if root_run else base_url


def format_ui_hint(root_run: Run | None) -> str:
    """Return a sentence that tells the user how to view the models of `root_run`, or the store if it is None."""
    if (uri := get_tracking_uri()).startswith("databricks"):
        return "Compare the models under Experiments in the workspace."
    if is_server(uri):
        return f"Compare the models at {format_view_url(root_run)}"
    database = get_database_path()
    store_option = f" --store {database}" if database and mlflow.is_tracking_uri_set() else ""
    return f"To compare the models, run `icuflow ui{store_option}` and open {format_view_url(root_run)}"


def _get_view_key(root_run: Run, level: str) -> str:
    return f"icuflow-{sanitize_name(root_run.data.tags['study'])}-{level}s"
