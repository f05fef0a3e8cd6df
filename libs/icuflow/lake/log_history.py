"""What other tools have done to a table's Delta log: compacted its files, expired its commits, or added statistics."""

import json
from itertools import count, takewhile
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.lake.damage import translate_decoding_errors
from icuflow.lake.delta_log import APPLICATION_ID, list_log_files, load_state
from icuflow.storage.paths import StoragePath, map_requests


def find_equivalent_version(directory: StoragePath, version: int) -> int | None:
    """Return the last later version that has the rows of `version`, as one that OPTIMIZE wrote does, or None.

    It does not need the log or the files of `version`. Raises DamagedLakeError.
    """
    later_files = [item for item in list_log_files(directory) if item[0] > version]
    commits = {number: path for number, path in later_files if path.name == f"{number:020}.json"}
    equivalent_version, is_equivalent, first_version = None, True, version
    if version + 1 not in commits:  # expired, so a checkpoint must show that icuflow has committed no other rows
        checkpoint_versions = [number for number, path in later_files if ".checkpoint." in path.name]
        if not checkpoint_versions:
            return None
        first_version = min(checkpoint_versions)
        is_equivalent = load_state(directory, first_version).get_content_version() == version
        equivalent_version = first_version if is_equivalent else None
    numbers = list(takewhile(commits.__contains__, count(first_version + 1)))
    for number, actions in zip(numbers, _read_commits(directory, [commits[number] for number in numbers]), strict=True):
        if own_actions := [action["txn"] for action in actions if action.get("txn", {}).get("appId") == APPLICATION_ID]:
            is_equivalent = own_actions[0]["version"] == version
        elif any(action.get(kind, {}).get("dataChange") for action in actions for kind in ("add", "remove")):
            is_equivalent = False
        if is_equivalent:
            equivalent_version = number
    return equivalent_version


def has_logged_values(directory: StoragePath) -> bool:
    """Return whether a commit or a checkpoint of the table in `directory` holds a column's minimum or maximum."""
    paths = [path for _, path in list_log_files(directory) if path.suffix in (".json", ".parquet")]
    with translate_decoding_errors(directory, "its Delta log"):
        return any(
            json.loads(text).get("minValues")
            for texts in map_requests(_read_statistics, paths, directory)
            for text in texts
        )


def truncate_log(directory: StoragePath) -> None:
    """Write a checkpoint of the latest version, and delete the log files of all earlier ones."""
    state = load_state(directory)
    with translate_decoding_errors(directory, "its Delta log"):
        state.delta_table.create_checkpoint()
    for _, path in sorted(item for item in list_log_files(directory) if item[0] < state.version):
        path.unlink(missing_ok=True)


def _read_commits(directory: StoragePath, paths: list[StoragePath]) -> list[list[dict[str, Any]]]:
    with translate_decoding_errors(directory, "its Delta log"):
        return list(map_requests(_read_actions, paths, directory))


def _read_actions(path: StoragePath) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_bytes().splitlines()))


def _read_statistics(path: StoragePath) -> list[str]:
    if path.suffix == ".json":
        actions = _read_actions(path)
    else:
        actions = pq.ParquetFile(pa.BufferReader(path.read_bytes())).read(["add.stats"]).to_pylist()
    return [text for action in actions if (text := (action.get("add") or {}).get("stats"))]
