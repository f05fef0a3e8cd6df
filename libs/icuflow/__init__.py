"""A distributed feature and training engine for large ICU records."""

from importlib import import_module

# `icuflow.ingest` is both a function and a package. Python binds a package to its parent's attribute only on its first
# import, so importing it here, before the function, keeps the function bound.
import_module("icuflow.ingest")

from icuflow.api import (
    build_features,
    check,
    compare,
    compute_shap_values,
    evaluate_predictions,
    explain,
    export_dataset,
    feature_function,
    forget,
    ingest,
    load_model,
    load_study,
    monitor,
    open_lake,
    promote,
    recalibrate,
    score,
    train,
    vacuum,
)
from icuflow.errors import IcuflowError
from icuflow.version import VERSION as __version__

__all__ = [
    "IcuflowError",
    "__version__",
    "build_features",
    "check",
    "compare",
    "compute_shap_values",
    "evaluate_predictions",
    "explain",
    "export_dataset",
    "feature_function",
    "forget",
    "ingest",
    "load_model",
    "load_study",
    "monitor",
    "open_lake",
    "promote",
    "recalibrate",
    "score",
    "train",
    "vacuum",
]
