"""Delta tables with one column for each field: the copies that are published for SQL, and the tables of format 1."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from icuflow.errors import DamagedLakeError
from icuflow.execution.sql import quote_identifier
from icuflow.lake.spark_tables import SparkTables
from icuflow.lake.store import PARTITION_FIELD, TRAINING_STAYS_TABLE, Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PUBLISHED_TABLE = re.compile(rf"stays|quality|coverage|{TRAINING_STAYS_TABLE}|((latest_|past_)?risks|predictions)_.*")
_CONTENT_PROPERTY = "icuflow.content"
_MAINTENANCE_OPERATION = re.compile(r"OPTIMIZE|VACUUM.*|REORG.*|(UN)?SET TBLPROPERTIES|UPGRADE PROTOCOL|COMPUTE STATS")
"""The operations in a table's history that change no row."""


def is_published(table: str) -> bool:
    """Return whether the Spark store keeps a copy of `table` for SQL."""
    return bool(_PUBLISHED_TABLE.fullmatch(table))


def publish_table(tables: SparkTables, table: str, content_hash: str, read_frame: Callable[[], DataFrame]) -> None:
    """Replace `table` with `read_frame()`, unless it was last published with `content_hash`."""

    def replace_table() -> None:
        with tables.translate_damage(table), tables.translate_write_errors():
            tables.build_writer(table, read_frame(), {_CONTENT_PROPERTY: content_hash}).createOrReplace()

    try:
        if (tables.get_properties(table) or {}).get(_CONTENT_PROPERTY) != content_hash:
            replace_table()
    except DamagedLakeError:
        if not tables.drop_if_damaged(table):
            raise
        replace_table()


def read_unmigrated_table(tables: SparkTables, snapshot: Snapshot, columns: Sequence[str] | None) -> DataFrame:
    """Return `columns` of a table of format 1, or of one that the direct store wrote, by its Delta version.

    Time travel is used only if a write that no manifest committed has changed the rows since that version.
    """
    name = tables.get_name(snapshot.table)
    history = tables.run_query(f"DESCRIBE HISTORY {name}")
    later_operations = [commit.operation or "" for commit in history if commit.version > snapshot.version]
    if history[0].version < snapshot.version or not all(map(_MAINTENANCE_OPERATION.fullmatch, later_operations)):
        name += f" VERSION AS OF {snapshot.version}"
    query = f"SELECT {', '.join(map(quote_identifier, columns)) if columns else '*'} FROM {name}"
    if snapshot.partitions is not None:
        query += f" WHERE {PARTITION_FIELD.name} IN ({', '.join(map(str, sorted(snapshot.partitions) or [-1]))})"
    return tables.build_frame(query)
