"""The model that `mlflow.pyfunc.load_model` returns. It computes calibrated risks from raw events, without Spark."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from icuflow.cleaning.cleaner import EventCleaner
from icuflow.cleaning.code_maps import CodeMap
from icuflow.cohort.samples import Samples
from icuflow.features.calculator import FeatureCalculator
from icuflow.serving.package import PackagedModel
from icuflow.serving.request import Request, parse_request
from icuflow.serving.status import compute_statuses, get_prospective_cohort, has_null_risk
from icuflow.timelines.assemble import assemble_timelines


class ServedModel:
    """Computes risks from raw events with `package`, by the same cleaning and feature code as training."""

    def __init__(self, package: PackagedModel) -> None:
        self.package = package
        self._cleaner = EventCleaner(CodeMap(), package.manifest.concepts, accepts_concept_names=True)

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Return each stay's risk and status at `as_of`, and the counts of its unused and rejected events.

        `model_input` has a row for each stay; IcuflowError is raised if it is invalid. MLflow passes `params`, which is
        ignored.
        """
        manifest = self.package.manifest
        cohorts = [get_prospective_cohort(cohort, list(model_input), manifest.concepts) for cohort in manifest.cohorts]
        request = parse_request(model_input, manifest.definition, cohorts, manifest.time_format)
        events, event_counts = self._clean_events(request)
        timelines = assemble_timelines(request.stays, events, manifest.concepts)
        calculator = FeatureCalculator(manifest.definition, timelines.rows)
        samples = Samples.from_stay_times(request.sample_times)
        matrices = (calculator.compute_features(batch).T for batch in calculator.split_samples(samples))
        risks = np.concatenate([[], *map(self.package.group.predict_risk, matrices)])
        statuses = compute_statuses(calculator, samples, cohorts, manifest.rolling)
        is_null = has_null_risk(statuses)
        # MLflow's server writes a nullable float's missing value as null, and NaN as invalid JSON.
        risk_column = pd.arrays.FloatingArray(risks, is_null) if is_null.any() else risks
        return pd.DataFrame({"risk": risk_column, **event_counts, "status": statuses}, index=model_input.index)

    def _clean_events(self, request: Request) -> tuple[pa.Table, dict[str, np.ndarray]]:
        """Return the events of `request` that are accepted or withdraw a result, and each stay's counts of the rest."""
        indices, concepts, items, values = self._cleaner.clean_values(request.raw_values).sort("row").to_arrow().columns
        events = request.events.take(indices)
        is_rejected = np.isnan(values.to_numpy())
        total_counts, used_counts, rejected_counts = (
            np.bincount(stay_indices.to_numpy(), minlength=len(request.stays))
            for stay_indices in (request.events["stay"], events["stay"], events["stay"].filter(is_rejected))
        )
        events = events.append_column("concept", concepts).append_column("item", items).append_column("value", values)
        event_counts = {"unused_events": total_counts - used_counts, "rejected_events": rejected_counts}
        return events.filter(~is_rejected | events["result"].is_valid().to_numpy()), event_counts


def _load_pyfunc(data_path: str) -> ServedModel:
    """Load the package at `data_path`. MLflow calls this function by name."""
    os.environ.setdefault("MLFLOW_DISABLE_SCHEMA_DETAILS", "true")  # MLflow's schema errors quote the patient's row
    return ServedModel(PackagedModel.load(Path(data_path)))
