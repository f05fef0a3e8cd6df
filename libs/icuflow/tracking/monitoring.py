"""The monitoring runs and recalibrated versions of a registered model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

import polars as pl
from mlflow.entities import Run

from icuflow.serving.package import PackagedModel
from icuflow.tracking import flavor, names, provenance, registry
from icuflow.tracking.artifacts import LoggedStudy, load_logged_study
from icuflow.tracking.lookahead_groups import build_group_tags
from icuflow.tracking.run_tree import RunTree
from icuflow.tracking.store import connect_client, strip_secrets

_RECALIBRATION = "recalibration"


@dataclass(frozen=True)
class RegisteredModel:
    """A final model, with the study that validated it."""

    name: str
    uri: str
    package: PackagedModel
    study: LoggedStudy
    calibration_lake: str | None
    """The lake that this version was recalibrated on; None for a version from training."""


@dataclass(frozen=True)
class MonitoringRecord:
    """The data that a monitoring or recalibration run logs."""

    lake: str
    generated: bool
    params: Mapping[str, object]
    metrics: Mapping[str, float]
    table: pl.DataFrame


def load_registered_model(model: str) -> RegisteredModel:
    """Load the version that `model` refers to. Raises IcuflowError if it does not exist or is a fold's model."""
    with connect_client(must_exist=True) as client:
        version = registry.find_version(client, model)
        is_recalibrated = version.tags.get("level") == _RECALIBRATION
        calibration_lake = client.get_run(version.run_id).data.tags["icuflow.lake"] if is_recalibrated else None
    uri = registry.get_version_uri(version)
    registry.require_final_model(version)
    package = flavor.fetch_model(uri).package
    return RegisteredModel(version.name, uri, package, load_logged_study(version.run_id), calibration_lake)


def log_monitoring(model: RegisteredModel, record: MonitoringRecord) -> str:
    """Log `record` as a monitoring run of `model`, and return the run id."""
    with _open_follow_up_run("monitor", model, record) as (_, run):
        return str(run.info.run_id)


def register_recalibrated(model: RegisteredModel, package: PackagedModel, record: MonitoringRecord) -> str:
    """Register `package` as a new version of `model`, log `record` in its run, and return the version's URI.

    No alias is moved, because the calibrator is specific to one site and only the user promotes a version.
    """
    with _open_follow_up_run(_RECALIBRATION, model, record) as (tree, run):
        logged_model = flavor.log_model(tree.client, run, names.sanitize_name(model.name), package, record.params)
        tags = _build_tags(_RECALIBRATION, model, record) | {key: str(value) for key, value in record.params.items()}
        tags |= build_group_tags(package.group, model.study.run_id)
        uri = registry.get_version_uri(registry.register_version(tree.client, model.name, logged_model, tags))
        tree.client.set_tag(run.info.run_id, "model_uri", uri, synchronous=True)
    return uri


@contextmanager
def _open_follow_up_run(level: str, model: RegisteredModel, record: MonitoringRecord) -> Iterator[tuple[RunTree, Run]]:
    """Open a run that links to the study's root run, so that a recalibrated version keeps its reference data."""
    with connect_client() as client:
        source_tags = {"icuflow.lake": strip_secrets(record.lake), "icuflow.study_run": model.study.run_id}
        experiment_id = client.get_run(model.study.run_id).info.experiment_id
        tags = _build_tags(level, model, record)
        with RunTree(client, experiment_id, provenance.build_code_tags() | source_tags) as tree:
            run = tree.open_root(uuid4().hex, f"{level} {model.uri.removeprefix('models:/')}", tags)
            tree.log_params(run, {**tags, **record.params})
            tree.log_metrics(run, record.metrics)
            client.log_table(run.info.run_id, record.table.to_dict(as_series=False), f"{level}.json")
            yield tree, run
            client.set_terminated(run.info.run_id)


def _build_tags(level: str, model: RegisteredModel, record: MonitoringRecord) -> dict[str, str]:
    metadata = model.package.manifest.about
    return {
        "level": level,
        "study": metadata.study,
        "family": metadata.family,
        "lookahead": metadata.lookahead,
        "source_model": model.uri,
        "records": "generated" if record.generated else "real",
    }
