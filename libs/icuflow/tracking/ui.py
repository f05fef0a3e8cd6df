"""MLflow's web interface for a local store, on loopback."""

import os
import socket
import sys
from importlib.util import find_spec
from typing import NoReturn

from icuflow.errors import IcuflowError
from icuflow.tracking.store import get_tracking_uri, is_server, require_existing_store
from icuflow.tracking.views import HOST


def has_remote_ui() -> bool:
    """Return whether the store is a server, which already serves the UI."""
    return is_server(get_tracking_uri()) or get_tracking_uri().startswith("databricks")


def check_ui(port: int) -> None:
    """Raise IcuflowError if the store or the UI's dependencies are missing, or `port` is unavailable."""
    require_existing_store()
    if not find_spec("flask"):
        raise IcuflowError("The MLflow UI needs the full mlflow package. Install icuflow[spark].")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise IcuflowError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0).lower()}. Choose another with --port."
        ) from None


def execute_ui_server(port: int) -> NoReturn:
    """Replace this process with an MLflow server on `port`, so that the server receives its signals."""
    environment = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # several processes, for language-model jobs
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": get_tracking_uri(),  # not an argument, where other users could read its password
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    sys.stdout.flush()
    os.execve(sys.executable, command, environment)
