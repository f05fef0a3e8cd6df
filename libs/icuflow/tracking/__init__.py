"""MLflow runs, the packaged model and the registry."""

import os

# MLflow starts its telemetry on import, and only this package imports it.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
