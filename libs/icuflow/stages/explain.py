"""The explain stage: one stay's risk over time, and the contribution of each input."""

import pandas as pd

from icuflow.arguments import validate_arguments
from icuflow.inference.explanation import explain_stay
from icuflow.lake.lake import Lake, open_lake
from icuflow.tracking.flavor import fetch_model


@validate_arguments
def explain(model_uri: str, lake: Lake, stay_id: str) -> pd.DataFrame:
    """Return the `risk` and the SHAP value of each concept, attribute or score of one stay, indexed by `hour`.

    A row's SHAP values and its `baseline` sum to the output of `model_uri` before calibration. Every column is numeric,
    so the status of each hour is in the dict `attrs["status"]`. A row whose status has no risk is all NaN.

    Raises:
        IcuflowError: If `lake` has no stay `stay_id`, or lacks an input that the model relies on.
    """
    return explain_stay(fetch_model(model_uri).package, open_lake(lake), stay_id)
