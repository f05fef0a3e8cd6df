"""The `ingest` command: read a source's records into a lake."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from icuflow.ingest.pipeline import ingest_records
from icuflow.lake.lake import Lake


def ingest(
    source: str,
    path: str | PathLike[str] | Mapping[str, Any],
    lake: Lake | str | PathLike[str],
    replace: bool = False,
    append: bool = False,
    **settings: Any,
) -> Lake:
    """Run `ingest_records` on a lake or its location, and return the lake. `settings` are those of docs/ingest.md."""
    lake = lake if isinstance(lake, Lake) else Lake(lake)
    ingest_records(source, dict(path) if isinstance(path, Mapping) else fspath(path), lake, settings, replace, append)
    return lake
