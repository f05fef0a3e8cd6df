"""The score stage: applies a model to a lake's timelines, and stores a table of risks."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from icuflow.inference.batch import load_scoring_model, write_risks
from icuflow.lake.lake import Lake

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def score(model_uri: str, lake: Lake, as_of: str | datetime | None = None, latest: bool = False) -> DataFrame:
    """Return stay_id, hour, calibrated risk and status at each sample time of `model_uri` in every stay of `lake`.

    With `as_of` or `latest`, return one row, with `drivers`, for each stay in the unit at that time or at the extract
    time. Raises IcuflowError as `write_risks` does.
    """
    result = write_risks(load_scoring_model(model_uri), lake, as_of, latest)
    return lake.frame(result.table, verify=False).drop("model", "model_version", "part")
