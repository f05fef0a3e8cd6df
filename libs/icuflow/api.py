"""The Python API. Every function raises `IcuflowError` for invalid input.

Each function imports its stage when called, so that importing icuflow stays fast in Spark's workers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from icuflow.arguments import validate_arguments

if TYPE_CHECKING:
    from datetime import datetime

    import pandas as pd
    import shap
    from pyspark.sql import DataFrame

    from icuflow.lake.lake import Lake
    from icuflow.monitoring.checks import MonitoringResult
    from icuflow.monitoring.recalibration import RecalibrationResult
    from icuflow.serving.loaded_model import LoadedModel
    from icuflow.stages.check import StudyCheck
    from icuflow.stages.compare import Comparison
    from icuflow.study.functions import FeatureFunction, StayHistory
    from icuflow.study.loading import StudyLike
    from icuflow.study.study import Study
    from icuflow.tracking.registry import Promotion
    from icuflow.training.result import TrainResult

    LakeLike = Lake | str | PathLike[str]


@validate_arguments
def ingest(
    source: str,
    path: str | PathLike[str] | Mapping[str, Any],
    lake: LakeLike,
    *,
    mapping: str | PathLike[str] | Mapping[str, Any] | None = None,
    replace: bool = False,
    append: bool = False,
    **settings: Any,
) -> Lake:
    """Read records into a lake, and return the lake.

    Args:
        source: The name of the records' format, such as `mimic-iv` or `table`.
        path: The directory of the records, `catalog:CATALOG.SCHEMA`, or a dict of tables by name. Each is a Spark,
            pandas or Polars DataFrame, an Arrow table, a file's path, or the name of a Spark table or temporary view.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        mapping: More codes and concepts, and the layout of a `table` source: a YAML file, a built-in name or a dict.
        replace: Whether to replace a lake of other records.
        append: Whether the records are an increment to the lake.
        **settings: The settings of docs/ingest.md, such as `time_zone`.
    """
    from icuflow.stages import ingest

    if mapping is not None:
        settings["mapping"] = dict(mapping) if isinstance(mapping, Mapping) else mapping
    return ingest.ingest(source, path, lake, replace, append, **settings)


@validate_arguments
def open_lake(lake: LakeLike) -> Lake:
    """Return the existing lake at `lake`: a path, a URI or `catalog:CATALOG.SCHEMA`."""
    from icuflow.lake.lake import open_lake

    return open_lake(lake)


@validate_arguments
def load_study(study: StudyLike, overrides: Iterable[str] = (), lake: LakeLike | None = None) -> Study:
    """Return a validated study.

    Args:
        study: A study, or its YAML file, built-in name or dict.
        overrides: Assignments such as `cohort.min_age=50`.
        lake: The lake whose own concepts the study may name.
    """
    from icuflow.study.loading import load_study

    return load_study(study, overrides, None if lake is None else open_lake(lake).manifest.concepts)


@validate_arguments
def build_features(study: StudyLike, lake: LakeLike, rebuild: bool = False) -> DataFrame:
    """Return `stay_id`, `hour`, the features, each comparator and its `<name>_missing`, and the labels.

    Args:
        study: A study, or its YAML file, built-in name or dict.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`. It caches the table.
        rebuild: Whether to ignore the cached table.
    """
    from icuflow.stages import features

    return features.build_features(*load_study_and_lake(study, lake), rebuild)


@validate_arguments
def feature_function(
    *, concepts: Sequence[str] = (), attributes: Sequence[str] = (), window: str = "stay"
) -> Callable[[Callable[[StayHistory], float | None]], FeatureFunction]:
    """Declare the inputs of a function that takes a stay's known history and returns a number, or None.

    Args:
        concepts: The lake's or the study's concepts whose readings it receives.
        attributes: The stay attributes that it receives. They must be known at admission.
        window: The age limit of the readings, such as `24h`, or `stay` for none.
    """
    from icuflow.study import functions

    return functions.feature_function(concepts=concepts, attributes=attributes, window=window)


@validate_arguments
def check(study: StudyLike, lake: LakeLike) -> StudyCheck:
    """Return the cohort flows, event counts and fit plan of a study, without training.

    Args:
        study: A study, or its YAML file, built-in name or dict.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`. It caches the features for `train`.
    """
    from icuflow.stages import check

    return check.check(*load_study_and_lake(study, lake))


@validate_arguments
def train(study: StudyLike, lake: LakeLike) -> TrainResult:
    """Train, validate, calibrate and register a model for each family and lookahead, and return the results.

    Args:
        study: A study, or its YAML file, built-in name or dict.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
    """
    from icuflow.stages import train

    return train.train(*load_study_and_lake(study, lake))


@validate_arguments
def export_dataset(study: StudyLike, lake: LakeLike, output_directory: str | PathLike[str]) -> str:
    """Write a study's keys, folds, features and labels as Parquet files, and return the directory's path or URI.

    No model is trained. The folds are those of `train`.

    Args:
        study: A study, or its YAML file, built-in name or dict.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        output_directory: A new or empty directory: a path on the driver, or an s3://, gs:// or az:// URI.
    """
    from icuflow.stages import export

    return export.export_dataset(*load_study_and_lake(study, lake), str(output_directory))


@validate_arguments
def evaluate_predictions(study: StudyLike, lake: LakeLike, predictions: Any, name: str = "other") -> TrainResult:
    """Give another model's held-out risks the study's metrics, report and MLflow run, and return the results.

    Args:
        study: A study, or its YAML file, built-in name or dict.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        predictions: A Spark, pandas or Polars DataFrame, an Arrow table or a file, with `stay_id`, `hour` and a
            `risk_<lookahead>` for each lookahead, or with the columns of `TrainResult.predictions`.
        name: The model's name, unless `predictions` has a column `model`. The run is named STUDY-NAME.
    """
    from icuflow.stages import evaluate_predictions

    return evaluate_predictions.evaluate_predictions(*load_study_and_lake(study, lake), predictions, name)


@validate_arguments
def compare(
    study: StudyLike | TrainResult | None = None,
    against: StudyLike | TrainResult | None = None,
    lake: LakeLike | None = None,
    metric: str = "auroc",
) -> Comparison:
    """Compare the models of a trained study with each other, or with those of a second study.

    Args:
        study: A study, its name, its result or an MLflow run id. None selects the latest finished study.
        against: A second study, which is paired with the first on their shared held-out samples.
        lake: The lake of both studies. None selects the location at which they were trained.
        metric: `auroc`, `auprc` or `brier`.
    """
    from icuflow.stages import compare

    return compare.compare(
        _get_study_name(study), _get_study_name(against), None if lake is None else open_lake(lake), metric
    )


@validate_arguments
def promote(model: str) -> Promotion:
    """Assign the alias `champion` to a model version, and return the URIs of the new and the previous champion.

    Args:
        model: The URI of a version, or the name of a model to promote its candidate.
    """
    from icuflow.tracking import registry

    return registry.promote(model)


@validate_arguments
def load_model(uri: str | PathLike[str]) -> LoadedModel:
    """Return a final model or a fold's model, with its `feature_names`, `booster`, `calibrator` and `predict_risk`.

    Args:
        uri: An MLflow model URI, such as `result.get_model_uri(fold="MICU")`, or a model's directory.
    """
    from icuflow.serving.loaded_model import LoadedModel
    from icuflow.tracking.flavor import fetch_model

    return LoadedModel(fetch_model(str(uri)).package)


@validate_arguments
def compute_shap_values(
    uri: str | PathLike[str], lake: LakeLike, sample_count: int = 1000, seed: int = 0
) -> shap.Explanation:
    """Return the SHAP values of a random sample of the rows to which `score` gives a risk.

    A row's values and its base value sum to the model's output before calibration.

    Args:
        uri: An MLflow model URI, or a model's directory.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        sample_count: The maximum number of rows.
        seed: Selects the sample.
    """
    from icuflow.inference.shap_values import compute_shap_values
    from icuflow.tracking.flavor import fetch_model

    return compute_shap_values(fetch_model(str(uri)).package, open_lake(lake), sample_count, seed)


@validate_arguments
def explain(model_uri: str, lake: LakeLike, stay_id: str) -> pd.DataFrame:
    """Return the `risk` and the SHAP value of each concept, attribute or score of one stay, indexed by `hour`.

    Args:
        model_uri: An MLflow model URI, such as `models:/NAME@champion`.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        stay_id: The stay to explain.
    """
    from icuflow.stages import explain

    return explain.explain(model_uri, open_lake(lake), stay_id)


@validate_arguments
def score(model_uri: str, lake: LakeLike, as_of: str | datetime | None = None, latest: bool = False) -> DataFrame:
    """Return `stay_id`, `hour`, the calibrated `risk` and its `status`, and store them in the lake.

    Args:
        model_uri: An MLflow model URI, such as `models:/NAME@champion`.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        as_of: Score only the stays in the unit at this time, from the data known then.
        latest: Score only the stays in the unit at the extract time.
    """
    from icuflow.stages import score

    return score.score(model_uri, open_lake(lake), as_of, latest)


@validate_arguments
def monitor(
    model_uri: str, lake: LakeLike, since: str | None = None, site: str | None = None, overrides: Iterable[str] = ()
) -> MonitoringResult:
    """Compare a model's inputs, discrimination and calibration in a lake with its validation, and return the checks.

    Args:
        model_uri: An MLflow model URI, such as `models:/NAME@champion`.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        since: Use only samples from this date on, or within this duration of the extract time.
        site: Use only this site's stays.
        overrides: Assignments to the model's study, such as `outcome.labels=new.parquet` for this lake's labels.
    """
    from icuflow.monitoring.samples import SampleFilter
    from icuflow.stages import monitor

    return monitor.monitor(model_uri, open_lake(lake), SampleFilter(since, site, tuple(overrides)))


@validate_arguments
def recalibrate(
    model_uri: str, lake: LakeLike, since: str | None = None, site: str | None = None, overrides: Iterable[str] = ()
) -> RecalibrationResult:
    """Register a new version of a model with a calibrator fitted on a lake, and return its URI and metrics.

    Args:
        model_uri: An MLflow model URI, such as `models:/NAME@champion`.
        lake: A lake, or its path, URI or `catalog:CATALOG.SCHEMA`.
        since: Use only samples from this date on, or within this duration of the extract time.
        site: Use only this site's stays.
        overrides: Assignments to the model's study, such as `outcome.labels=new.parquet` for this lake's labels.
    """
    from icuflow.monitoring.samples import SampleFilter
    from icuflow.stages import recalibrate

    return recalibrate.recalibrate(model_uri, open_lake(lake), SampleFilter(since, site, tuple(overrides)))


@validate_arguments
def vacuum(lake: LakeLike) -> None:
    """Delete the files of every earlier version of the tables of `lake`."""
    from icuflow.stages import maintenance

    maintenance.vacuum(open_lake(lake))


@validate_arguments
def forget(patient_ids: str | Iterable[str], lake: LakeLike) -> int:
    """Remove `patient_ids` from every table of `lake` and from its history, and return the number of their stays."""
    from icuflow.stages import maintenance

    return maintenance.forget(list(patient_ids), open_lake(lake))


def load_study_and_lake(study: StudyLike, lake: LakeLike, overrides: Iterable[str] = ()) -> tuple[Study, Lake]:
    """Open `lake`, and return it after `study`, which is validated against its concepts with `overrides` applied."""
    from icuflow.study.loading import load_study

    opened_lake = open_lake(lake)
    return load_study(study, overrides, opened_lake.manifest.concepts), opened_lake


def _get_study_name(study: StudyLike | TrainResult | None) -> str | None:
    """Return the name of a Study or a dict, or a result's run id. Any other `study` is already one of those."""
    study = getattr(study, "run_id", study)
    name = study.get("name", "") if isinstance(study, Mapping) else getattr(study, "name", study)
    return None if name is None else str(name)
