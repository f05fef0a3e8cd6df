"""The timed calls, in an order in which each finds the lake, model or dataset that it needs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

import icuflow
from icuflow.execution.session import get_spark_session
from icuflow.features.materialization import materialize_features
from icuflow.lake.exports import TableExport
from icuflow.study.functions import StayHistory

FUNCTION_ENTRY_POINT = f"[icuflow.features]\nmap_range = {__name__}:compute_map_range\n"
RESAMPLE_COUNT = 100

_CONCEPTS = ["heart_rate", "map", "creatinine", "lactate"]
_STUDY = {
    "samples": {"every": "24h"},
    "features": [{"concepts": _CONCEPTS, "window": "24h", "statistics": ["mean", "last"]}],
    "outcome": {"event": "aki_creatinine", "lookaheads": ["48h"]},
    "models": [
        {
            "family": "sklearn",
            "estimator": "sklearn.ensemble.HistGradientBoostingClassifier",
            "settings": {"max_iter": 30, "max_depth": 4},
        }
    ],
    "validation": {"scheme": "holdout"},
    "evaluation": {"resamples": RESAMPLE_COUNT},
}
_EXPRESSION_KEYS = {
    "concepts": {"hypotension": "map < 65", "rate_to_pressure": "heart_rate / map"},
    "features": [
        {
            "concepts": ["hypotension", "rate_to_pressure"],
            "window": "24h",
            "statistics": ["time_integral", "time_weighted_mean"],
        },
        {"scores": ["sirs"]},
    ],
}
_EVENTS = ("aki", "aki_stage2", "sepsis3", "circulatory_failure", "death", "icu_discharge")

type Calls = dict[str, Callable[[], object]]


@icuflow.feature_function(concepts=["map"], window="24h")
def compute_map_range(history: StayHistory) -> float | None:
    values = history["map"].values
    return float(values.max() - values.min()) if len(values) else None


class CallSuite:
    """The calls on `input_directory`. `name` is a prefix of their lakes, which are in a catalog if `is_catalog`."""

    def __init__(self, input_directory: Path, output_directory: Path, name: str, is_catalog: bool) -> None:
        self._input_directory, self._output_directory = input_directory, output_directory
        self._lake_prefix = f"catalog:{name}_" if is_catalog else f"{output_directory}/"
        self._lake, self._study = f"{self._lake_prefix}omop", _STUDY | {"name": name}

    def list_calls(self) -> Calls:
        """Return the calls by name. Frames for the ingests are read here, so that reading them is not timed."""
        frames, increment = self._read_frames("omop"), self._read_frames("increment")
        onsets, labels = (str(self._input_directory / f"{name}.csv") for name in ("onsets", "labels"))
        study_keys = {
            **{f"`{event}`": _build_outcome(event=event) for event in _EVENTS},
            "`icu_readmission` at discharge": _build_outcome(event="icu_readmission")
            | {"samples": {"at_discharge": True}},
            "own onsets and sample times": _build_outcome(onsets=onsets) | {"samples": {"times": labels}},
            "own labels": _build_outcome(labels=labels) | {"samples": {}},
            "expressions, time-weighted statistics and `sirs`": _EXPRESSION_KEYS,
            "a feature function": {"features": [{"functions": ["map_range"]}]},
        }
        return {
            "`ingest omop`": partial(self._ingest_omop, self._input_directory / "omop", self._lake),
            **{
                f"`ingest {source}`": partial(
                    icuflow.ingest, source, self._input_directory / source, self._lake_prefix + source.replace("-", "_")
                )
                for source in ("clif", "fhir", "physionet-2019")
            },
            "`ingest omop`, pandas frames": partial(self._ingest_omop, frames, f"{self._lake_prefix}pandas"),
            "`ingest omop`, Spark frames": self._ingest_spark_frames,
            "`ingest omop`, appending 1% as frames": partial(
                icuflow.ingest, "omop", increment, self._lake, append=True
            ),
            **{
                f"`features`: {name}": partial(self._build_features, self._lake, keys)
                for name, keys in study_keys.items()
            },
            "`features`: `aki_creatinine`, for the calls below": partial(self._build_features, self._lake, {}),
            "`features --output`": self._write_wide_table,
            "`export_dataset`": partial(icuflow.export_dataset, self._study, self._lake, self._dataset_directory),
            "`train`, family `sklearn`": self._train_study,
            "`load_model`": lambda: icuflow.load_model(self._result.get_model_uri()),
            "`compute_shap_values`": lambda: icuflow.compute_shap_values(self._result.get_model_uri(), self._lake),
            "`evaluate_predictions`": self._evaluate_predictions,
            "`compare` with its result": lambda: icuflow.compare(self._result, self._other_result, self._lake),
        }

    def list_object_storage_calls(self, records_uri: str, lake_uri: str) -> Calls:
        """Return the calls that read the OMOP tables at `records_uri`, and write a lake at `lake_uri`."""
        return {
            "`ingest omop`, records and lake on S3": partial(self._ingest_omop, records_uri, lake_uri),
            "`features`, lake on S3": partial(self._build_features, lake_uri, {}),
        }

    @property
    def _dataset_directory(self) -> Path:
        return self._output_directory / "dataset"

    def _read_frames(self, name: str) -> dict[str, pd.DataFrame]:
        return {path.stem: pd.read_parquet(path) for path in (self._input_directory / name).iterdir()}

    def _ingest_omop(self, records: Any, lake: str) -> None:
        icuflow.ingest("omop", records, lake, death_follow_up="365d")

    def _ingest_spark_frames(self) -> None:
        spark, paths = get_spark_session(), (self._input_directory / "omop").iterdir()
        self._ingest_omop({path.stem: spark.read.parquet(str(path)) for path in paths}, f"{self._lake_prefix}spark")

    def _build_features(self, location: str, study_keys: dict[str, Any]) -> str:
        lake = icuflow.open_lake(location)
        return materialize_features(icuflow.load_study(self._study | study_keys), lake).table

    def _write_wide_table(self) -> None:
        table = self._build_features(self._lake, {})
        TableExport(icuflow.open_lake(self._lake), str(self._output_directory / "wide")).write_table(table)

    def _train_study(self) -> None:
        self._result = icuflow.train(self._study, self._lake)

    def _evaluate_predictions(self) -> None:
        samples = pl.read_parquet(self._dataset_directory / "*.parquet")
        risk = pl.col("creatinine_last_24h").fill_null(1) / (pl.col("creatinine_last_24h").fill_null(1) + 5)
        predictions = samples.select("stay_id", "hour", risk=risk)
        self._other_result = icuflow.evaluate_predictions(self._study, self._lake, predictions)


def _build_outcome(**keys: str) -> dict[str, Any]:
    return {"outcome": {**keys, "lookaheads": ["24h"]}}
