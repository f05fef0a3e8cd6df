"""A fitted model with everything that computes risks from events. It is stored as data, and needs no MLflow."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from icuflow.cleaning.timestamps import TimeFormat
from icuflow.concepts.dictionary import HISTORY_PREFIX, WEIGHT, Concept, ConceptDictionary
from icuflow.concepts.units import get_dimensions
from icuflow.durations import format_duration_for_name
from icuflow.errors import IcuflowError
from icuflow.features.definition import FeatureDefinition
from icuflow.models.lookahead_group import LookaheadGroup
from icuflow.models.risk_model import RiskModel
from icuflow.serving.status import list_cohort_attributes, list_cohort_concepts
from icuflow.settings import Settings
from icuflow.study.cohort import Cohort, Sampling
from icuflow.study.concepts import list_stored_inputs

FORMAT_VERSION = 1

_MANIFEST_FILE = "package.json"
_CHECKSUM_FILE = "checksums.json"
_DAMAGE_HINT = "Fetch it again, or train it again."


class ModelMetadata(Settings):
    study: str
    family: str
    outcome: str
    lookahead: str
    held_out: str | None = None
    generated: bool = False


class PackageManifest(Settings):
    """The contents of a package, except its fitted model."""

    format_version: int
    about: ModelMetadata
    definition: FeatureDefinition
    concepts: dict[str, Concept]
    """The concepts that the features read, and the inputs of the derived ones."""
    relies_on: tuple[str, ...]
    """The concepts and attributes that had values in training and that affect the risk."""
    cohorts: tuple[Cohort, ...] = ()
    """The prospective criteria of each cohort in which the model was validated. Empty: no stay is excluded."""
    rolling: Sampling | None = None
    """The sample times of the rolling validation, if there was one."""
    time_format: TimeFormat = TimeFormat()
    """The time format of the training lake, with which a request's times are parsed."""
    monotone_lookaheads: tuple[str, ...] = ()
    """The lookaheads whose risks are projected together, shortest first. Empty: the model's risk is used as it is."""


@dataclass(frozen=True)
class PackagedModel:
    manifest: PackageManifest
    model: RiskModel
    """The model of the package's own lookahead. Risks come from `group`, which also applies `other_models`."""
    other_models: Mapping[str, RiskModel] = field(default_factory=dict)
    """The models of the rest of `manifest.monotone_lookaheads`."""

    @classmethod
    def from_model(
        cls,
        metadata: ModelMetadata,
        definition: FeatureDefinition,
        dictionary: ConceptDictionary,
        observed_concepts: Collection[str],
        model: RiskModel,
        cohorts: Sequence[Cohort] = (),
        rolling: Sampling | None = None,
        time_format: TimeFormat | None = None,
        group_models: Mapping[str, RiskModel] | None = None,
    ) -> Self:
        """Package `model` with the concepts of `dictionary` that `definition` and `cohorts` read.

        `observed_concepts` had readings in training. `group_models` are the models of its `LookaheadGroup`, by default
        `model` alone. The other parameters are documented in `PackageManifest`.
        """
        group = LookaheadGroup(metadata.lookahead, group_models or {metadata.lookahead: model})
        concepts = [*definition.concepts, *list_cohort_concepts(cohorts), definition.samples.at_start_of]
        if condition := definition.outcome and definition.outcome.onset:
            concepts += [prefix + name for name in condition.concepts for prefix in ("", HISTORY_PREFIX)]
        manifest = PackageManifest(
            format_version=FORMAT_VERSION,
            about=metadata,
            definition=definition,
            concepts=_select_with_inputs(filter(None, concepts), dictionary),
            relies_on=_list_used_inputs(group, definition, observed_concepts),
            cohorts=tuple(cohorts),
            rolling=rolling,
            time_format=time_format or TimeFormat(),
        )
        return cls(manifest, model).replace_group(group)

    @property
    def group(self) -> LookaheadGroup:
        """The models that together compute the package's risk."""
        lookahead = self.manifest.about.lookahead
        models = {**self.other_models, lookahead: self.model}
        return LookaheadGroup(lookahead, {key: models[key] for key in self.manifest.monotone_lookaheads or models})

    def replace_group(self, group: LookaheadGroup) -> Self:
        """Return the package with the models of `group`, which predicts the same lookahead from the same columns."""
        other_models = {lookahead: model for lookahead, model in group.models.items() if lookahead != group.lookahead}
        manifest = self.manifest.model_copy(update={"monotone_lookaheads": tuple(group.models if other_models else ())})
        return type(self)(manifest, group.model, other_models)

    def replace_cohort(self, cohort: Cohort, dictionary: ConceptDictionary) -> Self:
        """Return the package for the prospective `cohort` alone, with its criteria's concepts from `dictionary`."""
        names = [*self.manifest.concepts, *list_cohort_concepts([cohort])]
        concepts = _select_with_inputs(names, {**dictionary, **self.manifest.concepts})
        return replace(self, manifest=self.manifest.model_copy(update={"cohorts": (cohort,), "concepts": concepts}))

    @property
    def attributes(self) -> tuple[str, ...]:
        """The stay columns that the features and the cohorts read, besides its admission time."""
        names = dict.fromkeys([*self.manifest.definition.stay_columns, *list_cohort_attributes(self.manifest.cohorts)])
        return tuple(name for name in names if name != "admit_time")

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """The concepts, attributes and scores that the features come from."""
        return tuple(dict.fromkeys(spec.concept for spec in self.manifest.definition.specs))

    def compute_effects(self, matrix: np.ndarray) -> np.ndarray:
        """Return the SHAP values of each row of `matrix`, which sum to the output before calibration.

        The result has a column for each of `input_names`, and a last column for the baseline.
        """
        definition, indices = self.manifest.definition, {name: index for index, name in enumerate(self.input_names)}
        targets = [*(indices[spec.concept] for spec in definition.specs), len(indices)]
        sums = np.zeros((len(indices) + 1, len(matrix)))
        np.add.at(sums, targets, self.model.compute_contributions(matrix).T)
        return sums.T

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The serialized package, by file name."""
        manifest = self.manifest.model_dump_json(indent=1, exclude_defaults=True, by_alias=True)
        files = {_MANIFEST_FILE: manifest.encode(), **self.model.to_files()}
        for lookahead, model in self.other_models.items():
            files |= {_get_file_prefix(lookahead) + name: content for name, content in model.to_files().items()}
        return files

    def compute_digest(self) -> str:
        """Return a short hash of `files`."""
        return hashlib.sha256(b"".join(self.files.values())).hexdigest()[:16]

    def save(self, directory: Path) -> None:
        """Create `directory`, and write `files` and their checksums to it."""
        directory.mkdir(parents=True)
        for name, content in self.files.items():
            (directory / name).write_bytes(content)
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        (directory / _CHECKSUM_FILE).write_text(json.dumps(checksums, indent=1))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load the package in `directory`. Raises IcuflowError if it is damaged or has another format version."""
        files = {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}
        try:
            if (version := json.loads(files[_MANIFEST_FILE])["format_version"]) != FORMAT_VERSION:
                raise IcuflowError(
                    f"This model has format {version}, and this icuflow reads format {FORMAT_VERSION}. "
                    "Upgrade icuflow, or train the model again."
                )
            _verify_checksums(files)  # after the format, since a later one may store them differently
            manifest = PackageManifest.model_validate_json(files[_MANIFEST_FILE])
            other_models = {
                lookahead: _load_other_model(files, lookahead)
                for lookahead in manifest.monotone_lookaheads
                if lookahead != manifest.about.lookahead
            }
            return cls(manifest, RiskModel.from_files(files), other_models)
        except (KeyError, TypeError, ValueError):
            raise IcuflowError(f"The model's {_MANIFEST_FILE} is missing or damaged. {_DAMAGE_HINT}") from None


@dataclass(frozen=True)
class FetchedModel:
    package: PackagedModel
    name: str
    version: str
    """The registered version; for a model that was not fetched from the registry, a digest of its files."""


def _get_file_prefix(lookahead: str) -> str:
    return f"lookahead_{format_duration_for_name(lookahead)}_"


def _load_other_model(files: Mapping[str, bytes], lookahead: str) -> RiskModel:
    prefix = _get_file_prefix(lookahead)
    return RiskModel.from_files({name.removeprefix(prefix): files[name] for name in files if name.startswith(prefix)})


def _verify_checksums(files: Mapping[str, bytes]) -> None:
    """Raise IcuflowError if `files` differ from their checksums. A model saved by 0.1.0 has no checksums."""
    try:
        checksums = dict(json.loads(files.get(_CHECKSUM_FILE, b"{}")))
    except (TypeError, ValueError):
        checksums = {_CHECKSUM_FILE: None}
    for name, checksum in checksums.items():
        if name not in files or hashlib.sha256(files[name]).hexdigest() != checksum:
            cause = "does not match its checksum" if name in files else "is missing"
            raise IcuflowError(f"The model is damaged: its file {name} {cause}. {_DAMAGE_HINT}")


def _select_with_inputs(names: Iterable[str], dictionary: ConceptDictionary) -> dict[str, Concept]:
    """Select the concepts `names` from `dictionary`, with every concept that is needed to compute them."""
    required = set(names)
    for name, concept in reversed(list(dictionary.items())):  # a derived concept comes after its inputs
        if name in required and concept.derive:
            required.update(concept.derive.inputs)
    rates = (concept for name, concept in dictionary.items() if name in required and concept.lasts)
    if any("mass" in get_dimensions(rate.unit)[1:] for rate in rates):
        required.add(WEIGHT)  # for a dose per kg that a request states per patient
    return {name: concept for name, concept in dictionary.items() if name in required}


def _list_used_inputs(
    group: LookaheadGroup, definition: FeatureDefinition, observed: Collection[str]
) -> tuple[str, ...]:
    """Return the `observed` concepts and the stay attributes that affect the output of any model of `group`."""
    used_columns: set[str] = set()
    for model in group.models.values():
        weights = model.count_splits() or model.get_coefficients()
        used_columns.update(column for column in model.used_columns if weights.get(column, 1))
    input_names = {spec.concept for spec in definition.specs if spec.name in used_columns}
    window_concepts = (name for window in definition.windows for name in window.concepts if name in input_names)
    score_concepts = (name for score in definition.scores if score.name in input_names for name in score.concepts)
    functions = [function for function in definition.functions if function.name in input_names]
    direct_concepts = [*window_concepts, *score_concepts, *(name for item in functions for name in item.concepts)]
    concepts = (name for name in list_stored_inputs(direct_concepts, definition.expressions) if name in observed)
    stay_columns = input_names.intersection(definition.stay_columns)
    attributes = (attribute.name for attribute in definition.attributes if attribute.name in stay_columns)
    indirect_attributes = [name for function in functions for name in function.attributes]
    indirect_attributes += definition.list_expression_attributes(direct_concepts)
    stored_attributes = (name for name in indirect_attributes if name in definition.stay_columns)
    return tuple(dict.fromkeys([*concepts, *attributes, *stored_attributes]))
