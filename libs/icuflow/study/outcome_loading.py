"""Resolves the files that a study's outcome and samples name: an outcome file, or the user's own tables."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.progress import print_warning
from icuflow.readers.formats import open_files
from icuflow.readers.headers import normalize_column_name
from icuflow.readers.table import SourceTable
from icuflow.settings import format_error_detail, list_builtin_configs, read_yaml
from icuflow.storage.paths import resolve_path
from icuflow.study.outcome import STAY_EVENTS, TABLE_EVENTS, OutcomeFile

UNNAMED_LABEL_COLUMNS = ("boolean_value", "label")
"""A label column that states no lookahead. MEDS has the first."""

_PATH_KEYS = (("outcome", "event"), ("outcome", "onsets"), ("outcome", "labels"), ("samples", "times"))
_LABEL_COLUMN_PATTERN = re.compile(r"label_(stay|\d+(?:[p.]\d+)?(?:min|m|h|d))")
_MAX_NODE_COUNT = 5_000
"""YAML aliases can make a small file expand exponentially."""


def resolve_outcome_files(document: Mapping[str, Any], concepts: ConceptDictionary, source_name: str) -> dict[str, Any]:
    """Return the study `document` with its outcome file's content, absolute table paths and implied keys.

    An episode concept in `concepts` takes precedence over a built-in outcome of the same name.

    Raises:
        IcuflowError: The event is unknown, its file is invalid, or keys contradict each other. It names `source_name`.
    """
    document = dict(document)
    for section, key in _PATH_KEYS:
        if path := _get_path(document, section, key):
            document[section] = document[section] | {key: path if key == "event" else str(resolve_path(path))}
    if not isinstance(outcome := document.get("outcome"), dict):
        return document
    table_keys = [key for key in TABLE_EVENTS if outcome.get(key)]
    if table_keys:
        implied = TABLE_EVENTS[table_keys[0]]
        if len(table_keys) > 1 or outcome.get("definition") or outcome.get("event", implied) != implied:
            raise IcuflowError(
                f"{source_name}: outcome: give only one of event, onsets and labels. `title` names a table's outcome."
            )
        document["outcome"] = outcome | {"event": implied}
        return _apply_label_table(document) if _get_path(document, "outcome", "labels") else document
    if definition := outcome.get("definition"):
        name = definition.get("name") if isinstance(definition, dict) else None
        return document | {"outcome": ({"event": name} if name else {}) | outcome}
    events = [*STAY_EVENTS, *(name for name, concept in concepts.items() if concept.kind == "episode")]
    if not isinstance(event := outcome.get("event"), str) or event in events:
        return document
    builtin_paths = list_builtin_configs("outcomes")
    if event in builtin_paths:
        definition = load_outcome_file(builtin_paths[event])
    elif Path(event).suffix.lower() in (".yaml", ".yml"):
        definition = load_outcome_file(Path(event).expanduser(), concepts)
    else:
        problem = format_unknown_name("event", event, [*events, *builtin_paths])
        raise IcuflowError(f"{source_name}: outcome.event: {problem} For your own, give the path of a .yaml file.")
    return document | {"outcome": outcome | {"event": definition.name, "definition": definition}}


def anchor_paths(document: dict[str, Any], study_directory: Path) -> None:
    """Redirect each relative path in the study `document` to `study_directory`, if the file exists there."""
    for section, key in _PATH_KEYS:
        path = _get_path(document, section, key)
        if path and (key != "event" or Path(path).suffix) and (study_directory / path).exists():
            document[section] = document[section] | {key: str(study_directory / path)}


def load_outcome_file(path: Path, concepts: ConceptDictionary | None = None) -> OutcomeFile:
    """Return the outcome at `path`, checked against `concepts` if they are given.

    Raises:
        IcuflowError: The file is unreadable or invalid. The message gives the line and the key.
    """
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise IcuflowError(f"{path}, line 1: an outcome file must hold keys such as title and onset.")
    _validate_size(content, path)
    default_name = re.sub(r"^(?![a-z])", "outcome_", re.sub(r"[^a-z0-9]", "_", path.stem.lower()))[:64]
    try:
        context = None if concepts is None else {"concepts": concepts}
        return OutcomeFile.model_validate({"name": default_name} | content, context=context)
    except ValidationError as error:
        # pydantic also reports a list with an invalid item as too short, after the item's own error.
        detail = error.errors()[0]
        unknown_key = re.search(r"unknown key '([^']*)'", detail["msg"])
        line = _find_line(path, [*detail["loc"], *(unknown_key.groups() if unknown_key else ())])
        raise IcuflowError(f"{path}, line {line}: {format_error_detail(detail)}") from None


def open_user_table(location: str, key: str) -> SourceTable:
    """Open the table at `location`, which the study key `key` names. Raises IcuflowError if it is unreadable."""
    path = resolve_path(location)
    if not path.exists():
        raise IcuflowError(f"{key}: {path} does not exist. Give the table's path, as with --set {key}=PATH.")
    files = open_files(path)
    return SourceTable(key, str(path), tuple(dict.fromkeys(name for file in files for name in file.header)), files)


def find_label_columns(table: SourceTable) -> dict[str, str]:
    """Return the name of each column `label_LOOKAHEAD` of `table`, by lookahead."""
    matches = {name: _LABEL_COLUMN_PATTERN.fullmatch(normalize_column_name(name)) for name in table.header}
    return {match[1].replace("p", "."): name for name, match in matches.items() if match}


def _get_path(document: Mapping[str, Any], section: str, key: str) -> str | None:
    value = document[section].get(key) if isinstance(document.get(section), dict) else None
    return fspath(value) if isinstance(value, str | PathLike) else None


def _apply_label_table(document: dict[str, Any]) -> dict[str, Any]:
    """Make the rows of `outcome.labels` the samples of `document`, and its columns the default lookaheads."""
    outcome, samples = document["outcome"], document.get("samples") or {}
    if "lookaheads" not in outcome:
        lookaheads = find_label_columns(open_user_table(outcome["labels"], "outcome.labels"))
        outcome = outcome | {"lookaheads": list(lookaheads) or ["stay"]}
    if isinstance(samples, dict):
        bounds = {key: value for key, value in samples.items() if key in ("earliest", "latest")}
        schedule = bounds | {"times": outcome["labels"]}
        if ignored_keys := [key for key, value in samples.items() if value and schedule.get(key) != value]:
            print_warning(f"samples.{ignored_keys[0]} is ignored: the rows of outcome.labels are the samples.")
        samples = schedule
    return document | {"outcome": outcome, "samples": samples}


def _validate_size(content: Any, path: Path) -> None:
    pending = [content]
    for _ in range(_MAX_NODE_COUNT):
        if not pending:
            return
        node = pending.pop()
        pending.extend(node.values() if isinstance(node, dict) else node if isinstance(node, list) else ())
    raise IcuflowError(f"{path} has more than {_MAX_NODE_COUNT:,} values, counting its aliases. Simplify it.")


def _find_line(path: Path, location: Sequence[str | int]) -> int:
    """Return the line number in `path` of the longest prefix of the key path `location` that the file has."""
    node = yaml.compose(path.read_bytes(), yaml.CSafeLoader)
    assert node is not None, "the file has a mapping"
    line_index = node.start_mark.line
    for segment in location:
        if isinstance(node, yaml.MappingNode):
            entries = {key.value: (key, value) for key, value in node.value}
        else:
            items = node.value if isinstance(node, yaml.SequenceNode) else ()
            entries = {index: (item, item) for index, item in enumerate(items)}
        if segment not in entries:
            break
        key_node, node = entries[segment]
        line_index = key_node.start_mark.line
    return line_index + 1
