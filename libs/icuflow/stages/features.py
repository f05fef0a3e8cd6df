"""The features stage: computes a table of samples, features and labels from the timelines."""

from __future__ import annotations

from typing import TYPE_CHECKING

from icuflow.features.columns import list_value_columns
from icuflow.features.materialization import materialize_features
from icuflow.lake.lake import Lake
from icuflow.study.study import Study

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def build_features(study: Study, lake: Lake, rebuild: bool = False) -> DataFrame:
    """Return stay_id, hour, the features, the comparators and the labels of `study` in `lake`.

    With `rebuild`, the cached table is ignored. Raises IcuflowError if `lake` cannot support `study`.
    """
    features = materialize_features(study, lake, rebuild=rebuild)
    columns = ["stay_id", "hour", *list_value_columns(study, features.definition.columns)]
    return lake.frame(features.table, columns, verify=False)
