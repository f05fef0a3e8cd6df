"""Loads a built-in score by name, or a custom score by path."""

from pathlib import Path

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.settings import list_builtin_configs, read_yaml
from icuflow.severity.score import Score


def load_score(name_or_path: str | Path) -> Score:
    """Return the score `name_or_path`. Raise IcuflowError if the name is unknown or the file is invalid."""
    builtin_paths = list_builtin_configs("scores")
    path = builtin_paths.get(str(name_or_path), Path(name_or_path))
    if path.suffix.lower() not in (".yaml", ".yml"):
        message = format_unknown_name("score", str(name_or_path), builtin_paths)
        raise IcuflowError(f"{message} For a custom score, give the path of a .yaml file.")
    return Score.parse(read_yaml(path), str(path))
