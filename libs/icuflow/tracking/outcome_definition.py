"""The study keys that define what a model's risk means. All versions of a registered model share them."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from icuflow.durations import parse_duration
from icuflow.errors import IcuflowError
from icuflow.labels.outcomes import resolve_outcome
from icuflow.settings import read_yaml
from icuflow.study.outcome import Outcome
from icuflow.study.study import Study
from icuflow.tracking import flavor, names, registry
from icuflow.tracking.artifacts import STUDY_FILE


def validate_outcome_unchanged(client: MlflowClient, study: Study, lake: str) -> None:
    """Compare `study` with the latest and the aliased versions of each model that it would register.

    Args:
        client: A client of the registry.
        study: The study to be trained.
        lake: The location of its lake, which can be part of a model's name.

    Raises:
        IcuflowError: A version's risk has another meaning.
    """
    requested = _extract_definition(study.model_dump(mode="json", by_alias=True))
    model_names = (
        names.build_model_name(study, lake, model.name, lookahead)
        for model, lookahead in product(study.models, study.outcome.lookaheads)
    )
    for version in (version for name in model_names for version in _list_versions_in_use(client, name)):
        for key, value in _read_definition(client, version).items():
            if requested.get(key, value) != value:
                raise IcuflowError(
                    f"{key}: {registry.get_version_uri(version)} was trained with {value}, and this study has "
                    f"{requested[key]}, so a new version's risk would mean something else. Give the study another "
                    "name, as with --set name=other, or delete that registered model."
                )


def _extract_definition(config: Mapping[str, Any]) -> dict[str, str]:
    """Select the keys of the complete study `config` that define the outcome or that select samples by it."""
    outcome, excludes_ward_deaths = Outcome.model_validate(config["outcome"]), config["cohort"]["exclude_ward_deaths"]
    definition = {
        "outcome.event": outcome.event,
        "outcome.definition": f"the definition {outcome.compute_definition_hash() or 'of a built-in event'}",
        "outcome.transfer": outcome.transfer,
        "outcome.discharge": outcome.discharge_rule,
        "outcome.death": outcome.death_rule,
        "cohort.exclude_ward_deaths": str(excludes_ward_deaths).lower(),
        "samples.before_end": str(config["samples"]["before_end"]).lower(),
    }
    if outcome.onsets or outcome.labels:  # A table grows with the lake, so only its title identifies the outcome.
        definition["outcome.title"] = outcome.format_title()
    if resolve_outcome(outcome).uses_icu_exit or excludes_ward_deaths:
        grace_minutes = parse_duration(outcome.icu_death_grace) / parse_duration("1m")
        definition["outcome.icu_death_grace"] = f"{grace_minutes:g}m"
    return definition


def _list_versions_in_use(client: MlflowClient, name: str) -> list[ModelVersion]:
    try:
        aliased_versions = {int(version) for version in client.get_registered_model(name).aliases.values()}
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            return []
        raise
    versions = {int(version.version): version for version in registry.list_versions(client, name)}
    return [version for number, version in versions.items() if number in aliased_versions or number == max(versions)]


def _read_definition(client: MlflowClient, version: ModelVersion) -> dict[str, str]:
    """Read the study of the version's run or, if that run is deleted, the event in the model's metadata."""
    try:
        study_run_id = client.get_run(version.run_id).data.tags.get("icuflow.study_run", version.run_id)
        with TemporaryDirectory() as directory:
            return _extract_definition(read_yaml(Path(client.download_artifacts(study_run_id, STUDY_FILE, directory))))
    except (MlflowException, OSError):
        return {"outcome.event": flavor.fetch_model(registry.get_version_uri(version)).package.manifest.about.outcome}
