"""Writes to several tables that readers see all at once or not at all."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from icuflow.execution.executor import Executor, Job
from icuflow.lake.manifest import Manifest, TableEntry
from icuflow.lake.store import (
    MANIFEST,
    Partition,
    PartitionFunction,
    Snapshot,
    Store,
    WriteTarget,
    build_foreign_table_error,
)


class Transaction:
    """The uncommitted changes to a lake since `base_manifest`, which is None for a new lake.

    Where a method takes `partitions`, it replaces only those and keeps the rest of the table.
    """

    def __init__(self, store: Store, base: Manifest | None, select_executor: Callable[[Snapshot], Executor]) -> None:
        self.base_manifest = self._manifest = base
        self._store = store
        self._select_executor = select_executor
        self._tables = dict(base.tables) if base else {}
        self._owned_tables = {*base.tables, *base.retired} if base else set()
        self._written_tables: set[str] = set()

    def register_table(self, table: str) -> None:
        """Mark `table` as the lake's. Raises IcuflowError if a table of that name exists that icuflow did not write."""
        if table not in self._owned_tables and self._store.is_foreign(table):
            raise build_foreign_table_error(table)
        self._owned_tables.add(table)

    def read(self, table: str, columns: Sequence[str], partitions: frozenset[int]) -> pa.Table:
        """Return `columns` of `partitions` of `table`, including this transaction's uncommitted writes."""
        return self._store.read(self._get_snapshot(table, partitions), columns)

    def write(self, table: str, rows: pa.Table) -> None:
        """Replace the unpartitioned table `table` with `rows` from the driver."""
        self.register_table(table)
        self._record_version(table, self._store.write(table, rows), is_partitioned=False)

    def write_partitions[Result](
        self, table: str, schema: pa.Schema, job: Job[Partition | Result], partitions: frozenset[int] | None = None
    ) -> list[Result]:
        """Write the partitions that `job` yields, which have `schema`, to `table`. Return its other values."""
        with nullcontext() if partitions is None else self._store.translate_damage(table):
            return self._run_write(table, schema, job, partitions)

    def derive_table[Result](
        self,
        table: str,
        schema: pa.Schema,
        parent: str,
        columns: Sequence[str],
        function: PartitionFunction[Result],
        partitions: frozenset[int] | None = None,
    ) -> list[Result]:
        """Apply `function` to `columns` of the table `parent`, and write its output as `write_partitions` does."""
        snapshot = self._get_snapshot(parent, partitions)
        with self._store.translate_damage(parent):
            job = self._store.scan(snapshot, columns, self._select_executor(snapshot)).flat_map(function)
            return self._run_write(table, schema, job, partitions)

    def set_table_metadata(self, table: str, metadata: dict[str, Any]) -> None:
        """Store the JSON-serializable `metadata` in the manifest entry of `table`."""
        self._update_entry(table, about=metadata)

    def replace_manifest(self, manifest: Manifest, kept_tables: Sequence[str] = ()) -> None:
        """Use `manifest` for new records, and retire every table that is neither written nor in `kept_tables`."""
        self._manifest = manifest.model_copy(update={"exports": self._manifest.exports if self._manifest else ()})
        current_tables = {*self._written_tables, *kept_tables}
        self._tables = {name: entry for name, entry in self._tables.items() if name in current_tables}

    def update_manifest(self, manifest: Manifest) -> None:
        """Use `manifest`, and keep every table. The stage of a derived table finds its own stale partitions."""
        self._manifest = manifest

    def drop_table(self, table: str) -> None:
        """Remove `table` from the manifest. `vacuum` deletes its files."""
        del self._tables[table]

    def migrate_table(self, table: str) -> None:
        """Rewrite a table of format 1 in the store's current format. Tables derived from it do not become stale."""
        entry = self._tables[table]
        if entry.blobs is None and (blobs := self._store.migrate_table(self._get_snapshot(table), entry.in_parts)):
            self._update_entry(table, blobs=blobs, checksum=None)
            self._written_tables.add(table)

    def vacuum(self) -> None:
        """Delete all tables and files that the manifest does not name, except its own. Call it before any write."""
        self._store.drop_tables(self._owned_tables, {MANIFEST, *self._tables})
        self._owned_tables = set(self._tables)
        for table, version in self._store.vacuum_tables(list(map(self._get_snapshot, self._tables))).items():
            self._update_entry(table, version=version)

    def build_manifest(self) -> Manifest:
        """Return the manifest that would commit this transaction now."""
        assert self._manifest is not None, "the first transaction of a lake must call replace_manifest"
        retired_tables = tuple(sorted(self._owned_tables - set(self._tables)))
        return self._manifest.model_copy(update={"tables": self._tables, "retired": retired_tables})

    def build_commit(self) -> Manifest | None:
        """Return the manifest to commit, as the next revision, or None if nothing has changed."""
        if (manifest := self.build_manifest()) == self.base_manifest:
            return None
        revision = self.base_manifest.revision + 1 if self.base_manifest else 0
        written_tables = tuple(
            name for name, entry in self._tables.items() if entry.blobs and name in self._written_tables
        )
        return manifest.model_copy(update={"revision": revision, "last_written": written_tables})

    def _get_snapshot(self, table: str, partitions: frozenset[int] | None = None) -> Snapshot:
        return self._tables[table].get_snapshot(table, partitions)

    def _run_write[Result](
        self, table: str, schema: pa.Schema, job: Job[Partition | Result], partitions: frozenset[int] | None
    ) -> list[Result]:
        self.register_table(table)
        target = WriteTarget(table, schema, None if partitions is None else self._get_snapshot(table, partitions))
        write_result = self._store.write_partitions(target, job)
        self._record_version(table, write_result.version, is_partitioned=True, partitions=partitions)
        return write_result.results

    def _record_version(
        self, table: str, version: int, is_partitioned: bool, partitions: frozenset[int] | None = None
    ) -> None:
        if partitions is None:
            self._tables[table] = TableEntry(version=version, in_parts=is_partitioned, whole_version=version)
        versions = self._tables[table].part_versions | dict.fromkeys(partitions or (), version)
        snapshot = Snapshot(table, version)
        checksum, blobs = self._store.compute_checksum(snapshot), self._store.get_blob_index(snapshot)
        self._update_entry(table, version=version, part_versions=versions, checksum=checksum, blobs=blobs)
        self._written_tables.add(table)

    def _update_entry(self, table: str, **fields: Any) -> None:
        self._tables[table] = self._tables[table].model_copy(update=fields)
