"""The manifest of a lake in the Spark store: a Delta table of one row, which is replaced by compare-and-swap."""

from base64 import b64encode
from contextlib import suppress
from hashlib import sha256

import pyarrow as pa

from icuflow.lake.spark_tables import SparkTables, WriteConflictError
from icuflow.lake.store import MANIFEST

_HASH_DIGITS = 15
_COMMIT_ATTEMPTS = 3


class SparkManifest:
    """Reads and commits the manifest among `tables`. Its version is a hash of its body, which OPTIMIZE preserves."""

    def __init__(self, tables: SparkTables) -> None:
        self._tables = tables
        self._name = tables.get_name(MANIFEST)
        self._cached: tuple[int, object, pa.Table] | None = None
        """The Delta version and timestamp of the rows that were last read. After a commit the timestamp is unknown."""

    def read_rows(self) -> tuple[int, pa.Table] | None:
        """Return the version and rows of the manifest, or None if there is none. Raises DamagedLakeError."""
        if (commit := self._tables.get_last_commit(MANIFEST)) is None:
            return None
        if self._cached and self._cached[:2] in ((commit.version, commit.timestamp), (commit.version, None)):
            rows = self._cached[2]
        else:
            with self._tables.translate_damage(MANIFEST):
                rows = self._tables.build_frame(f"SELECT * FROM {self._name}").toArrow()
        self._cached = commit.version, commit.timestamp, rows
        return _compute_version(rows), rows

    def commit_rows(self, rows: pa.Table, base_version: int | None) -> int | None:
        """Replace the manifest `base_version`, or create the first. Return the new version, or None on a conflict.

        Delta rejects one of two concurrent updates of a row, and a later update does not match the condition.
        """
        cached, self._cached = self._cached, None
        if base_version is None:
            with suppress(WriteConflictError), self._tables.translate_write_errors():
                self._tables.build_writer(MANIFEST, self._tables.upload_rows(rows)).create()
                return _compute_version(rows)
            return None
        (row,) = rows.to_pylist()
        body = f"string(unbase64('{b64encode(row['body'].encode()).decode()}'))"  # no character needs escaping
        statement = (
            f"UPDATE {self._name} SET format_version = {row['format_version']}, body = {body} "
            f"WHERE startswith(sha2(body, 256), '{base_version:0{_HASH_DIGITS}x}')"
        )
        for _ in range(_COMMIT_ATTEMPTS):  # the conflicting commit may be an OPTIMIZE, which changes no row
            with suppress(WriteConflictError), self._tables.translate_write_errors():
                if not self._tables.run_query(statement)[0].num_affected_rows:
                    return None
                if cached:  # the next Delta version can be the latest only if it is this update
                    self._cached = cached[0] + 1, None, rows
                return _compute_version(rows)
        return None


def _compute_version(rows: pa.Table) -> int:
    bodies = rows["body"].to_pylist() if "body" in rows.column_names else []
    return int(sha256("".join(map(str, bodies)).encode()).hexdigest()[:_HASH_DIGITS], 16)
