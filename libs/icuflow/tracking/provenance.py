"""The provenance that a run records: the code version and the input tables."""

import json
from functools import cache
from pathlib import Path

import mlflow
from mlflow.data.delta_dataset_source import DeltaDatasetSource
from mlflow.entities import Dataset, DatasetInput, InputTag

from icuflow.execution.private_api import get_git_commit, resolve_mlflow_context_tags
from icuflow.settings import compute_fingerprint
from icuflow.tracking.records import StudyData
from icuflow.tracking.store import strip_secrets
from icuflow.version import VERSION

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


@cache
def build_code_tags() -> dict[str, str]:
    """Return tags with the release and a digest of the source code, which also distinguishes uncommitted edits."""
    sources = (path.read_text("utf-8") for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")))
    tags = {"icuflow.version": VERSION, "icuflow.code_digest": compute_fingerprint(*sources)}
    checkout = _PACKAGE_DIRECTORY.parents[1]
    if (checkout / ".git").exists() and (commit := get_git_commit(str(checkout))):
        tags["mlflow.source.git.commit"] = commit
    return tags


def build_provenance_tags(data: StudyData) -> dict[str, str]:
    """Return tags with the user, the script, notebook or job, the code version, and the lake and tables of `data`."""
    tags = {
        **resolve_mlflow_context_tags(),
        **build_code_tags(),
        "icuflow.lake": data.lake,
        "icuflow.delta_versions": json.dumps(dict(data.tables), sort_keys=True),
        "records": data.records,
    }
    return {key: strip_secrets(value) for key, value in tags.items()}


def build_training_inputs(data: StudyData) -> list[DatasetInput]:
    """Return an MLflow input for each Delta table of `data`."""
    return [
        _build_input(table, _build_delta_source(data.lake, table, version), "training")
        for table, version in data.tables.items()
    ]


def build_held_out_input(data: StudyData) -> DatasetInput:
    """Return the one MLflow input that all metrics on `data` link to, so that the UI shows them in the same columns."""
    return _build_input("held-out", {"path": strip_secrets(data.lake), "tables": dict(data.tables)}, "evaluation")


def _build_delta_source(lake: str, table: str, version: int) -> dict[str, object]:
    if lake.startswith("catalog:"):
        name = f"{lake.removeprefix('catalog:')}.{table}"
        source: dict[str, object] = {"delta_table_name": name, "delta_table_version": version}
        if mlflow.get_registry_uri().startswith("databricks-uc"):
            # This adds the table's id, without which Unity Catalog records no lineage from the table to a model.
            source |= DeltaDatasetSource(delta_table_name=name).to_dict()
        return source
    return {"path": f"{strip_secrets(lake)}/{table}", "delta_table_version": version}


def _build_input(name: str, source: dict[str, object], context: str) -> DatasetInput:
    text = json.dumps(source, sort_keys=True)
    dataset = Dataset(name, digest=compute_fingerprint(text)[:8], source_type="delta_table", source=text)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])
