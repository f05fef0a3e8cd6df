"""The monitor stage: compares a registered model's recent inputs, discrimination and calibration with validation."""

from icuflow.lake.lake import Lake
from icuflow.monitoring.checks import MonitoringResult, monitor_model
from icuflow.monitoring.samples import SampleFilter
from icuflow.tracking.monitoring import load_registered_model


def monitor(model_uri: str, lake: Lake, sample_filter: SampleFilter) -> MonitoringResult:
    """Check `model_uri` for drift on the samples of `lake` that pass `sample_filter`, and log the checks to MLflow.

    Raises IcuflowError if the model is not a registered final model, or too few patients have samples.
    """
    return monitor_model(load_registered_model(model_uri), lake, sample_filter)
