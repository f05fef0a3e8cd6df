"""Loading a study from a file, a built-in name or a dict, with a variant and overrides applied."""

from collections.abc import Iterable, Mapping
from copy import copy
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from icuflow.concepts.dictionary import ConceptDictionary, load_dictionary
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import list_builtin_configs, read_yaml
from icuflow.severity.catalog import load_score
from icuflow.study.concepts import validate_concept_inputs
from icuflow.study.functions import load_function
from icuflow.study.outcome_loading import anchor_paths, resolve_outcome_files
from icuflow.study.study import Study
from icuflow.yaml_loader import parse_yaml

StudyLike = Study | str | PathLike[str] | Mapping[str, Any]

_NULLABLE_PATHS = ("evaluation.explanations", "evaluation.since_admission", "evaluation.before_endpoint")
_DERIVED_PATHS = {"outcome.event": "outcome.definition", "outcome.labels": "samples.times"}
"""Loading fills in each value from its key, so an override of the key resets it."""


def load_study(study: StudyLike, overrides: Iterable[str] = (), concepts: ConceptDictionary | None = None) -> Study:
    """Load, validate and return a study.

    Args:
        study: A Study, a mapping, a path or a built-in name. A path or name may end in `:VARIANT`.
        overrides: Assignments of the form `key.path=YAML`.
        concepts: A lake's concept dictionary; by default the built-in one.

    Raises:
        IcuflowError: If the study cannot be read, is invalid, or names an unknown concept, score or event.
    """
    if isinstance(study, Study):
        document, source_name = study.model_dump(mode="json", exclude_unset=True, by_alias=True), f"Study {study.name}"
    elif isinstance(study, Mapping):
        document, source_name = _apply_variant(dict(study), None, "The study"), "The study"
    else:
        document, source_name = _read_study(fspath(study)), fspath(study)
    overrides = list(overrides)
    for override in overrides:
        _apply_override(document, override)
    concepts = concepts or load_dictionary()
    resolved_document = resolve_outcome_files(document, concepts, source_name)
    if isinstance(study, Study) and not overrides and resolved_document == document:
        parsed_study = study
    else:
        parsed_study = Study.parse(resolved_document, source_name)
    _validate_names(parsed_study, concepts, source_name)
    parsed_study.validate_fit_configs(source_name)
    return parsed_study


def _read_study(reference: str) -> dict[str, Any]:
    name, variant = (reference, None) if Path(reference).is_file() or ":" not in reference else reference.rsplit(":", 1)
    builtin_paths = list_builtin_configs("studies")
    path = Path(name) if Path(name).is_file() else builtin_paths.get(name)
    if path is None:
        if Path(name).suffix or "/" in name:
            raise IcuflowError(f"There is no study file {name}. Write one with `icuflow init`.")
        problem = format_unknown_name("study", name, builtin_paths)
        raise IcuflowError(f"There is no file of that name, and it is an {problem}")
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise IcuflowError(f"{path} must hold keys such as name, features and outcome; see `icuflow init`.")
    document = _apply_variant(document, variant, name)
    anchor_paths(document, path.parent)
    return document


def _apply_variant(document: dict[str, Any], name: str | None, source_name: str) -> dict[str, Any]:
    """Apply the variant `name`, if any, to `document`. Its keys may be paths such as `cohort.ventilated`."""
    variants = document.pop("variants", None) or {}
    if not isinstance(variants, dict) or not all(isinstance(variant, dict) for variant in variants.values()):
        raise IcuflowError(f"{source_name}: variants must map each variant's name to the keys that it replaces.")
    if name is None:
        return document
    if name not in variants:
        raise IcuflowError(f"{source_name}: {format_unknown_name('variant', name, variants)}")
    for path, value in {"name": f"{document.get('name')}-{name}", **variants[name]}.items():
        _set_path(document, path, value)
    return document


def _apply_override(document: dict[str, Any], override: str) -> None:
    path, separator, text = override.partition("=")
    if not separator:
        raise IcuflowError(f"Invalid override '{override}'. Write KEY=VALUE, such as cohort.min_age=50.")
    try:
        _set_path(document, path.strip(), parse_yaml(text))
    except ValueError as error:
        raise IcuflowError(f"The value for {path} is not valid YAML: {error}") from None


def _set_path(node: Any, path: str, value: Any) -> None:
    """Set the dotted `path` below `node` to `value`.

    A numeric segment is a list index. None restores the key's default, except for the paths in `_NULLABLE_PATHS`.
    """
    if (derived_path := _DERIVED_PATHS.get(path)) and isinstance(node.get(derived_path.partition(".")[0]), dict):
        _set_path(node, derived_path, None)
    *parents, last_key = path.split(".")
    try:
        for segment in parents:
            key: Any = int(segment) if isinstance(node, list) else segment
            # A copy, since YAML's aliases and the caller's own dict share nested objects.
            node[key] = copy(node[key] if isinstance(node, list) else node.get(key, {}))
            node = node[key]
        if isinstance(node, list):
            node[int(last_key)] = value
        elif value is None and path not in _NULLABLE_PATHS:
            node.pop(last_key, None)
        else:
            node[last_key] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise IcuflowError(
            f"Invalid override path '{path}': its parent is not a mapping, or the list index is out of range."
        ) from None


def _validate_names(study: Study, concepts: ConceptDictionary, source_name: str) -> None:
    scores = [load_score(name) for name in study.list_scores()]
    try:
        validate_concept_inputs(study.concepts, concepts)
    except ValueError as error:
        raise IcuflowError(f"{source_name}: {error}") from None
    functions = [load_function(name) for group in study.features for name in group.functions]
    names = [*study.list_concepts(), *(concept for score in scores for concept in score.all_concepts)]
    for name in (*names, *(concept for function in functions for concept in function.inputs.concepts)):
        if name not in concepts and name not in study.concepts:
            problem = format_unknown_name("concept", name, [*concepts, *study.concepts])
            raise IcuflowError(f"{source_name}: {problem} `icuflow concepts` lists them.")
    for concept in (study.samples.at_start_of, *(study.cohort.measured.concepts if study.cohort.measured else ())):
        if concept in study.concepts:
            raise IcuflowError(f"{source_name}: `cohort` and `samples` read only the lake's concepts; got '{concept}'.")
