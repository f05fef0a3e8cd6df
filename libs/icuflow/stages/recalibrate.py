"""The recalibrate stage: fits a new calibrator and alert threshold to new patients, and registers a new version."""

from icuflow.lake.lake import Lake
from icuflow.monitoring.recalibration import RecalibrationResult, recalibrate_model
from icuflow.monitoring.samples import SampleFilter
from icuflow.tracking.monitoring import load_registered_model


def recalibrate(model_uri: str, lake: Lake, sample_filter: SampleFilter) -> RecalibrationResult:
    """Register a version of `model_uri` that is recalibrated on the samples of `lake` that pass `sample_filter`.

    Raises IcuflowError if the model is not a registered final model, or `lake` lacks its inputs or new patients.
    """
    return recalibrate_model(load_registered_model(model_uri), lake, sample_filter)
