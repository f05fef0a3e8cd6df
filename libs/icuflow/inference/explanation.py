"""The risks and SHAP values of one stay, computed in the calling process."""

import pandas as pd
import pyarrow.compute as pc

from icuflow.cohort.samples import generate_samples
from icuflow.errors import IcuflowError
from icuflow.features.calculator import FeatureCalculator
from icuflow.inference.inputs import get_scoring_cohorts, resolve_input_columns
from icuflow.lake.lake import Lake
from icuflow.serving.package import PackagedModel
from icuflow.serving.status import compute_statuses, has_null_risk


def explain_stay(package: PackagedModel, lake: Lake, stay_id: str) -> pd.DataFrame:
    """Return the table that `icuflow.stages.explain.explain` describes, for `package` and `stay_id` of `lake`."""
    manifest, stays, is_stay = package.manifest, lake.read("stays"), pc.field("stay_id") == stay_id
    partitions = frozenset(stays.filter(is_stay)["part"].to_pylist())
    if not partitions:
        raise IcuflowError(f"stay_id: the lake at {lake.location} has no stay with that id.")
    rows = lake.read("timelines", resolve_input_columns(package, lake, stays), partitions).filter(is_stay)
    calculator = FeatureCalculator(manifest.definition, rows)
    samples = generate_samples(manifest.definition.samples, rows, calculator.timelines, lake.manifest.extract_time)
    matrix, hours = calculator.compute_features(samples).T, pd.Index(samples.compute_hours(rows), name="hour")
    result = pd.DataFrame(package.compute_effects(matrix), hours, [*package.input_names, "baseline"])
    result.insert(0, "risk", package.group.predict_risk(matrix))
    statuses = compute_statuses(calculator, samples, get_scoring_cohorts(manifest, lake, stays), manifest.rolling)
    result.loc[has_null_risk(statuses)] = float("nan")
    result.attrs["status"] = dict(zip(hours, statuses, strict=True))
    return result
