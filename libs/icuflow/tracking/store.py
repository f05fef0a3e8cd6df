"""The connection to MLflow: selection of the store, and translation of its errors."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException

from icuflow.errors import IcuflowError
from icuflow.execution.session import is_cluster_mode

_SQLITE_PREFIX = "sqlite:///"
_CLIENT_DEFAULTS = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a uv.lock in the working directory is uploaded with each model
}
# MLflow's default of seven retries waits four minutes for an unreachable server.
_RETRY_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1"}
_PROBE_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}


def get_tracking_uri() -> str:
    """Return MLflow's tracking URI if it is set, or else a SQLite file in the working directory."""
    return mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else f"{_SQLITE_PREFIX}{Path.cwd() / 'mlflow.db'}"


def get_database_path() -> Path | None:
    """Return the path of the SQLite store, or None for any other kind of store."""
    uri = get_tracking_uri()
    return (
        Path(uri.removeprefix(_SQLITE_PREFIX).partition("?")[0]).absolute() if uri.startswith(_SQLITE_PREFIX) else None
    )


def is_server(uri: str) -> bool:
    """Return whether `uri` is that of an HTTP tracking server."""
    return uri.startswith(("http://", "https://"))


def strip_secrets(text: str) -> str:
    """Remove the user, the password and any query from each URI in `text`."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://[^\s/:]*:[^\s]*@", "://", text))


def require_existing_store() -> None:
    """Raise IcuflowError if the store is a missing SQLite file, which opening it would create."""
    database = get_database_path()
    if database and not database.is_file():
        raise IcuflowError(
            f"There is no MLflow store at {database}. Run this in the directory where you trained, "
            "or set MLFLOW_TRACKING_URI."
        )


@contextmanager
def connect_client(must_exist: bool = False) -> Iterator[MlflowClient]:
    """Yield a client of the tracking store, and restore MLflow's settings afterwards.

    Args:
        must_exist: Do not create a missing SQLite store, as a command that only reads requires.

    Raises:
        IcuflowError: The store is missing or unreachable, or an MLflow call in the block fails.
    """
    if not mlflow.is_tracking_uri_set() and is_cluster_mode():
        raise IcuflowError(
            "MLFLOW_TRACKING_URI is not set in this driver, which runs in cluster mode and would lose a local MLflow "
            "store when the job ends. Pass it with --conf spark.yarn.appMasterEnv.MLFLOW_TRACKING_URI=... on YARN, or "
            "--conf spark.kubernetes.driverEnv.MLFLOW_TRACKING_URI=... on Kubernetes."
        )
    if must_exist:
        require_existing_store()
    uri = get_tracking_uri()
    if uri.startswith(_SQLITE_PREFIX) and not find_spec("alembic"):
        raise IcuflowError(
            "A local MLflow store needs the full mlflow package. Install icuflow[spark], or set MLFLOW_TRACKING_URI "
            "to a server."
        )
    # MLflow resolves models:/ URIs through its global setting, regardless of the client's URI.
    with _set_default_variables({"MLFLOW_TRACKING_URI": uri, **_CLIENT_DEFAULTS}), _suppress_info_logs():
        client = _create_client(uri)
        try:
            with _set_default_variables(_RETRY_DEFAULTS if is_server(uri) else {}):
                yield client
        except (MlflowException, RequestException) as error:
            raise IcuflowError(strip_secrets(f"MLflow at {uri} failed: {_format_cause(error)}")) from None


def _create_client(uri: str) -> MlflowClient:
    try:
        with _set_default_variables(_PROBE_DEFAULTS if is_server(uri) else {}):
            client = MlflowClient(uri)
            client.search_experiments(max_results=1)
    except Exception as error:  # each kind of store raises its own driver's errors
        raise IcuflowError(
            strip_secrets(f"Cannot reach MLflow at {uri} ({_format_cause(error)}). ")
            + "Check the server and MLFLOW_TRACKING_URI, or unset it to use a local store."
        ) from None
    return client


def _format_cause(error: BaseException) -> str:
    """Return the first line of the root cause of `error` if that is an OSError, or else of `error` itself."""
    root_cause = error
    while cause := root_cause.__cause__ or root_cause.__context__:
        root_cause = cause
    return str(root_cause if isinstance(root_cause, OSError) else error).strip().partition("\n")[0][:300]


@contextmanager
def _set_default_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Set those of the environment `variables` that are unset, for the duration of the block."""
    unset_variables = {name: value for name, value in variables.items() if not os.environ.get(name)}
    os.environ.update(unset_variables)
    try:
        yield
    finally:
        for name in unset_variables:
            os.environ.pop(name, None)


@contextmanager
def _suppress_info_logs() -> Iterator[None]:
    logger = logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.WARNING if level == logging.INFO else level)
    try:
        yield
    finally:
        logger.setLevel(level)
