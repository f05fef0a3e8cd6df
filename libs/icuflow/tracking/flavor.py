"""The packaged model as an MLflow model: saved with a signature, logged, and fetched by its URI."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import mlflow.artifacts
import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Run
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

from icuflow.errors import IcuflowError
from icuflow.serving.package import FetchedModel, PackagedModel
from icuflow.serving.request import OPTIONAL_ARRAYS
from icuflow.tracking import registry
from icuflow.tracking.store import connect_client, strip_secrets
from icuflow.version import VERSION

_DATA_DIRECTORY = "icuflow"


def _build_signature(package: PackagedModel) -> ModelSignature:
    """Use the type `any` where MLflow would reject 80 as a double, or an optional array that only some rows have."""
    text_array = Array(DataType.string)
    inputs = [
        ColSpec(DataType.string, "admit_time"),
        ColSpec(DataType.string, "as_of"),
        *(ColSpec(AnyType(), name, required=False) for name in package.attributes),
        ColSpec(text_array, "concept"),
        ColSpec(text_array, "time"),
        ColSpec(Array(AnyType()), "value"),
        *(ColSpec(AnyType(), name, required=False) for name in OPTIONAL_ARRAYS),
    ]
    count_columns = (ColSpec(DataType.long, name) for name in ("unused_events", "rejected_events"))
    outputs = [ColSpec(DataType.double, "risk", required=False), *count_columns, ColSpec(DataType.string, "status")]
    return ModelSignature(Schema(inputs), Schema(outputs))


def save_model(package: PackagedModel, path: Path, mlflow_model: Model | None = None) -> None:
    """Save `package` at `path` as an MLflow pyfunc model. `mlflow_model` supplies the ids of a logged model."""
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")  # it would be a patient's row
        package.save(Path(directory, _DATA_DIRECTORY))
        mlflow.pyfunc.save_model(
            str(path),
            loader_module="icuflow.serving.model",
            data_path=str(Path(directory, _DATA_DIRECTORY)),
            mlflow_model=mlflow_model,
            signature=_build_signature(package),
            metadata=package.manifest.about.model_dump(),
            pip_requirements=_list_requirements(package),
        )


def _list_requirements(package: PackagedModel) -> list[str]:
    """Return icuflow and the packages of the feature functions and the estimator. MLflow's inference takes 15 s."""
    requirements = [function.requirement for function in package.manifest.definition.functions]
    requirements += [item for model in package.group.models.values() for item in model.estimator.list_requirements()]
    return list(dict.fromkeys([f"icuflow=={VERSION}", *requirements]))


def log_model(
    client: MlflowClient, run: Run, name: str, package: PackagedModel, params: Mapping[str, object]
) -> LoggedModel:
    """Log `package` and `params` to `run` as the model `name`, without activating the run or the model."""
    run_id = run.info.run_id
    text_params = {key: str(value) for key, value in params.items()}
    logged_model = client.create_logged_model(run.info.experiment_id, name, run_id, params=text_params)
    client.log_outputs(run_id, [LoggedModelOutput(logged_model.model_id, step=0)])
    mlflow_model = Model(
        logged_model.artifact_location, run_id, model_uuid=logged_model.model_id, model_id=logged_model.model_id
    )
    with tempfile.TemporaryDirectory() as directory:
        save_model(package, Path(directory, "model"), mlflow_model)
        client.log_model_artifacts(logged_model.model_id, str(Path(directory, "model")))
    return client.finalize_logged_model(logged_model.model_id, "READY")


def fetch_model(uri: str) -> FetchedModel:
    """Load the model at `uri`, which is a directory or any MLflow URI, without running code from the model.

    Raises IcuflowError if the model does not exist, is damaged or is not an icuflow model.
    """
    if Path(uri).is_dir():
        return _wrap_unregistered_model(_load_package(Path(uri), uri))
    if "://" in uri:
        return _wrap_unregistered_model(_download_package(uri))
    if ":" not in uri and not registry.is_reference(uri):
        raise IcuflowError(f"There is no model at {uri}. Specify a directory, or a URI such as models:/NAME@candidate.")
    with connect_client(must_exist=True) as client:
        if not registry.is_reference(uri):
            return _wrap_unregistered_model(_download_package(uri))
        version = registry.find_version(client, uri)
        return FetchedModel(_download_package(registry.get_version_uri(version)), version.name, str(version.version))


def _wrap_unregistered_model(package: PackagedModel) -> FetchedModel:
    metadata = package.manifest.about
    return FetchedModel(package, f"{metadata.study}_{metadata.family}_{metadata.lookahead}", package.compute_digest())


def _download_package(uri: str) -> PackagedModel:
    with tempfile.TemporaryDirectory() as directory:
        try:
            path = mlflow.artifacts.download_artifacts(uri, dst_path=directory)
        except (OSError, MlflowException) as error:
            raise IcuflowError(strip_secrets(f"Cannot fetch the files of {uri} ({error})")) from None
        return _load_package(Path(path), uri)


def _load_package(directory: Path, uri: str) -> PackagedModel:
    data_directory = directory / "data" / _DATA_DIRECTORY
    if not data_directory.is_dir():
        raise IcuflowError(f"{uri} is not an icuflow model. Use the URI that icuflow train printed.")
    return PackagedModel.load(data_directory)
