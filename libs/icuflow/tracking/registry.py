"""Registered models: their versions and aliases."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import LoggedModel
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from icuflow.arguments import validate_arguments
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.progress import print_warning
from icuflow.tracking.descriptions import RESEARCH_NOTICE
from icuflow.tracking.lookahead_groups import GROUP_TAG, list_other_names
from icuflow.tracking.paging import iter_pages
from icuflow.tracking.store import connect_client

CANDIDATE = "candidate"
CHAMPION = "champion"
FOLD_MODEL_SUFFIX = "_folds"
"""The suffix of the name under which fold models are registered, so that `latest` is never one of them."""

_REFERENCE_PATTERN = re.compile(r"(?:models:/)?(?P<name>[^/@:]+)(?:/(?P<version>\d{1,9}|latest)|@(?P<alias>[\w-]+))?")


@dataclass(frozen=True)
class Promotion:
    uri: str
    previous_uri: str | None
    """The version that was the champion before."""
    generated: bool


def get_version_uri(version: ModelVersion) -> str:
    """Return the `models:/` URI of `version`."""
    return f"models:/{version.name}/{version.version}"


def ensure_registered(client: MlflowClient, name: str, description: str) -> None:
    """Create the registered model `name` with `description`, or update its description unless a user has edited it."""
    try:
        client.create_registered_model(name, description=description)
    except MlflowException as error:
        if not error.error_code.endswith("ALREADY_EXISTS"):
            raise
        if (client.get_registered_model(name).description or RESEARCH_NOTICE).lower().endswith(RESEARCH_NOTICE.lower()):
            client.update_registered_model(name, description)


def register_version(
    client: MlflowClient, name: str, model: LoggedModel, tags: Mapping[str, str], description: str | None = None
) -> ModelVersion:
    """Register `model` as a new version of `name` with `tags` and `description`, and return that version."""
    version = client.create_model_version(
        name, model.model_uri, model.source_run_id, dict(tags), description=description, model_id=model.model_id
    )
    # The UI links a logged model to its versions through this tag.
    link = json.dumps([{"name": version.name, "version": version.version}])
    client.set_logged_model_tags(model.model_id, {"mlflow.modelVersions": link})
    return version


def list_versions(client: MlflowClient, name: str) -> list[ModelVersion]:
    """Return all versions of the model `name`. Unity Catalog supports no other filter."""
    return list(iter_pages(client.search_model_versions, f"name = '{name}'"))


def is_reference(model: str) -> bool:
    """Return whether `model` refers to a registered model, rather than to a logged model's id or a path."""
    return bool(_REFERENCE_PATTERN.fullmatch(model)) and not re.fullmatch(r"models:/m-[0-9a-f]{32}", model)


def find_version(client: MlflowClient, model: str) -> ModelVersion:
    """Return the version that `model` refers to: `NAME/3`, `NAME@alias` or `NAME` for the candidate.

    The prefix `models:/` is optional. Raises IcuflowError for another syntax, or an unknown name or alias.
    """
    reference = _REFERENCE_PATTERN.fullmatch(model)
    if not reference:
        raise IcuflowError(f"'{model}' is not a registered model. Write models:/NAME/VERSION or models:/NAME@ALIAS.")
    name, number, alias = reference["name"], reference["version"], reference["alias"] or CANDIDATE
    aliases = _get_aliases(client, name)
    if number == "latest":
        return max(list_versions(client, name), key=lambda version: int(version.version))
    if not number and alias not in aliases:
        raise IcuflowError(
            f"The model {name} has no alias '{alias}' (it has: {', '.join(aliases) or 'none'}). "
            f"Training sets '{CANDIDATE}', and icuflow promote sets '{CHAMPION}'."
        )
    return client.get_model_version(name, number or aliases[alias])


def require_final_model(version: ModelVersion) -> None:
    """Raise IcuflowError if `version` is a fold's model."""
    if version.name.endswith(FOLD_MODEL_SUFFIX):
        raise IcuflowError(
            f"{get_version_uri(version)} is a fold's model, trained without part of the data. "
            f"Use the final model, {version.name.removesuffix(FOLD_MODEL_SUFFIX)}."
        )


@validate_arguments
def promote(model: str) -> Promotion:
    """Assign the alias `champion` to a model version, and warn if other lookaheads' champions do not match it.

    Args:
        model: The URI of a version, or the name of a model to promote its candidate.

    Returns:
        The URIs of the new and the previous champion.

    Raises:
        IcuflowError: The version does not exist or is a fold's model, or MLflow is unreachable.
    """
    with connect_client(must_exist=True) as client:
        version = find_version(client, model)
        require_final_model(version)
        previous_version = _get_aliases(client, version.name).get(CHAMPION)
        client.set_registered_model_alias(version.name, CHAMPION, version.version)
        if unmatched_names := _list_unmatched_champions(client, version):
            print_warning(
                f"the champions of {', '.join(unmatched_names)} are from another training or recalibration, so risks "
                f"can decrease as the lookahead grows. Promote their versions with the tag {GROUP_TAG} = "
                f"{version.tags[GROUP_TAG]} too."
            )
    previous_uri = f"models:/{version.name}/{previous_version}" if previous_version else None
    return Promotion(get_version_uri(version), previous_uri, generated=version.tags.get("records") == "generated")


def _list_unmatched_champions(client: MlflowClient, version: ModelVersion) -> list[str]:
    """Return the models of the other lookaheads of `version` whose champion is not in its lookahead group."""
    names = []
    for name in list_other_names(version.name, version.tags):
        with suppress(MlflowException):  # The model has no champion, or was deleted.
            if client.get_model_version_by_alias(name, CHAMPION).tags.get(GROUP_TAG) != version.tags[GROUP_TAG]:
                names.append(name)
    return names


def _get_aliases(client: MlflowClient, name: str) -> dict[str, str]:
    try:
        return {alias: str(version) for alias, version in client.get_registered_model(name).aliases.items()}
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    model_names = [model.name for model in iter_pages(client.search_registered_models, max_results=1000)]
    raise IcuflowError(f"MLflow registry: {format_unknown_name('model', name, model_names)}")
