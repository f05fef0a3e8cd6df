"""Paths that the driver and the tasks share. On a cluster, a local path is each executor's own disk."""

from pathlib import Path

from icuflow.errors import IcuflowError
from icuflow.execution.session import is_databricks
from icuflow.storage.paths import ObjectPath, StoragePath

SHARED_PATH_REMEDY = "Use storage that every node mounts, object storage (s3://, gs:// or az://), or a catalog."


def require_shared_path(path: str | StoragePath, remedy: str = SHARED_PATH_REMEDY) -> None:
    """In a task, raise `IcuflowError`, ending in `remedy`, unless `path`, which exists on the driver, is visible."""
    if not isinstance(path, ObjectPath) and not Path(path).exists():
        raise IcuflowError(f"An executor cannot see {Path(path).parent}, which the driver can. {remedy}")


def to_hadoop_path(path: Path) -> str:
    """Return the name under which Spark reads and writes the mounted `path`, whatever its default file system is."""
    return str(path) if is_databricks() and path.parts[1] == "Volumes" else f"file:{path}"
