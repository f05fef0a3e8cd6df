"""Opens Delta tables at a path with `deltalake`."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from icuflow.storage.clients import build_delta_options
from icuflow.storage.paths import ObjectPath, StoragePath

if TYPE_CHECKING:
    from deltalake import DeltaTable


def get_delta_location(path: StoragePath) -> tuple[str, dict[str, str] | None]:
    """Return the `table_uri` and the `storage_options` of the table at `path`. The options may hold a secret."""
    if isinstance(path, ObjectPath):
        return f"{path.bucket}/{quote('/'.join(path.key_parts))}", build_delta_options(path.bucket)
    return str(path), None


def open_delta_table(path: StoragePath, version: int | None = None) -> DeltaTable:
    """Return `version` of the table at `path`, by default the latest. Raises deltalake's errors."""
    from deltalake import DeltaTable

    uri, options = get_delta_location(path)
    return DeltaTable(uri, version, options)
