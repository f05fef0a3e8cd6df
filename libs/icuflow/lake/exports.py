"""Wide copies of a lake's tables, at a name or location of the user's choice. `forget` erases patients from them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING

from icuflow.errors import IcuflowError
from icuflow.execution.session import get_spark_session
from icuflow.execution.shared_storage import to_hadoop_path
from icuflow.lake.lake import Lake
from icuflow.lake.spark_tables import TABLE_PROPERTIES, SparkTables
from icuflow.lake.store import PARTITION_FIELD

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_EXPORT_PROPERTY = "icuflow.export"
_CATALOG_PREFIX = "catalog:"
_WRITER_PROPERTIES = {
    # Delta passes table properties to the Parquet writer, where these slow tables of floats with no benefit.
    f"parquet.{name}": "false"
    for name in ("enable.dictionary", "column.statistics.enabled", "size.statistics.enabled")
}


class TableExport:
    """The Delta table `output`: a path, a URI, or [[CATALOG.]SCHEMA.]TABLE, by default in the schema of `lake`.

    Raises IcuflowError if `output` is none of these, or Spark with Delta is unavailable.
    """

    def __init__(self, lake: Lake, output: str) -> None:
        self._lake, spark = lake, get_spark_session(delta=True)
        namespace: tuple[str, ...] | str
        if "/" in output:
            self.location = output.rstrip("/") if re.match(r"\w\w+:/", output) else _resolve_local_path(output)
            namespace, _, self._table = self.location.rpartition("/")
        elif re.fullmatch(r"[\w-]+(\.[\w-]+){0,2}", name := output.removeprefix(_CATALOG_PREFIX)):
            if "." not in name:
                is_catalog_lake = lake.location.startswith(_CATALOG_PREFIX)
                schema = lake.location if is_catalog_lake else spark.catalog.currentDatabase()
                name = f"{schema.removeprefix(_CATALOG_PREFIX)}.{name}"
            self.location, namespace, self._table = name, tuple(name.split(".")[:-1]), name.rpartition(".")[2]
        else:
            raise IcuflowError(
                f"--output: expected [[CATALOG.]SCHEMA.]TABLE, or a path or URI with '/'; got '{output}'."
            )
        self._tables = SparkTables(namespace, spark)

    def require_replaceable(self) -> None:
        """Raise IcuflowError if the output exists and is not an earlier export."""
        if not self._is_exported() and self._tables.has_content(self._table):
            raise IcuflowError(f"--output: {self.location} exists and is not an earlier export. Choose another name.")

    def write_table(self, table: str) -> None:
        """Replace the output with the lake's `table`, and record it in the manifest. Raises IcuflowError."""
        self.require_replaceable()
        lake = self._lake
        if self.location not in lake.manifest.exports:
            with lake.open_transaction() as transaction:
                exports = tuple(sorted({*lake.manifest.exports, self.location}))
                transaction.update_manifest(lake.manifest.model_copy(update={"exports": exports}))
        self._tables.create_schema()
        with lake.store.translate_damage(table):
            self._replace_rows(lake.frame(table, verify=False).drop(PARTITION_FIELD.name))

    def erase_rows(self, ids_by_column: Mapping[str, Sequence[str]]) -> None:
        """Rewrite the output without the rows that have one of `ids_by_column`, and delete its earlier files.

        A DELETE would put the ids in the Delta log.
        """
        if self._is_exported():
            rows = self._tables.build_frame(f"SELECT * FROM {self._tables.get_name(self._table)}")
            is_erased = reduce(
                or_, (rows[name].isin(list(ids)).eqNullSafe(True) for name, ids in ids_by_column.items())
            )
            self._replace_rows(rows.where(~is_erased))
            self._tables.vacuum_table(self._table)

    def _is_exported(self) -> bool:
        return _EXPORT_PROPERTY in (self._tables.get_properties(self._table) or {})

    def _replace_rows(self, rows: DataFrame) -> None:
        writer = rows.writeTo(self._tables.get_name(self._table)).using("delta")
        for key, value in {_EXPORT_PROPERTY: "true", **TABLE_PROPERTIES, **_WRITER_PROPERTIES}.items():
            writer = writer.tableProperty(key, value)
        with self._tables.translate_write_errors():
            writer.createOrReplace()


def _resolve_local_path(output: str) -> str:
    return to_hadoop_path(Path(output).expanduser().absolute())
