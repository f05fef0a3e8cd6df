"""The input directory of `--watch`. Each file or subdirectory in it is one delivery of new records."""

import re
from contextlib import suppress
from dataclasses import dataclass

from icuflow.errors import IcuflowError
from icuflow.settings import compute_fingerprint
from icuflow.storage.paths import ObjectPath, StoragePath, get_relative_path, sort_paths

_TEMPORARY_NAME_PATTERN = re.compile(r"^[._]|^~\$|\.(tmp|part|partial|filepart)$")


@dataclass(frozen=True, order=True)
class Delivery:
    """One entry of the input directory, as it was when listed."""

    modified_time: int
    path: StoragePath
    signature: str
    """A hash of its files' names, sizes and modification times, which changes on every write."""


def list_deliveries(directory: StoragePath) -> list[Delivery]:
    """Return the deliveries in `directory`, oldest first. Raise IcuflowError if it is not a directory."""
    if isinstance(directory, ObjectPath) and not directory.is_file():
        directory.require_bucket()  # an empty prefix does not exist, and may be watched
    elif not directory.is_dir():
        raise IcuflowError(f"There is no directory {directory} to watch.")
    deliveries = []
    for path in (path for path in directory.iterdir() if not _TEMPORARY_NAME_PATTERN.search(path.name)):
        with suppress(FileNotFoundError):  # It was removed during the listing.
            files = sort_paths(path.rglob("*")) if path.is_dir() else [path]
            stats = {file: file.stat() for file in files if file.is_file()}
            keys = [
                f"{get_relative_path(file, directory)} {stat.st_size} {stat.st_mtime_ns}"
                for file, stat in stats.items()
            ]
            if stats:
                modified_time = max(stat.st_mtime_ns for stat in stats.values())
                deliveries.append(Delivery(modified_time, path, compute_fingerprint(*keys)))
    return sorted(deliveries)
