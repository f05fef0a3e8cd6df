"""The Delta tables of one schema or URI: their names, owners and versions, damage to them, and their deletion."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from icuflow.errors import DamagedLakeError, IcuflowError, LakeUnavailableError, find_disk_full_cause
from icuflow.execution.private_api import find_delta_table_uri, open_hadoop_path, to_spark_schema
from icuflow.execution.session import DELTA_SETTINGS, is_connect, is_databricks
from icuflow.execution.sql import quote_identifier
from icuflow.execution.task_errors import translate_spark_errors
from icuflow.lake.damage import build_damage_error

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, DataFrameWriterV2, Row, SparkSession

OWNER_PROPERTY = "icuflow.table"
"""Set on each table that icuflow creates, to the table's name; by 0.1.0, to `true`. A user's clone inherits it."""
MISSING_ROWS_CAUSE = "some of its rows are missing or repeated"
MISSING_ROWS_MESSAGE = (
    "The rows of this icuflow table were deleted, as a vacuum does to a replaced version. Read it again."
)

TABLE_PROPERTIES = {
    "delta.dataSkippingNumIndexedCols": "0",  # without statistics, no patient's id enters the log
    "delta.enableDeletionVectors": "false",
}
_CREATE_ATTEMPTS = 3
_CONFLICT = re.compile(
    r"Concurrent(Append|Delete|Write|Transaction)|(Metadata|Protocol)ChangedException|DELTA_CONCURRENT"
    "|DELTA_(METADATA|PROTOCOL)_CHANGED|(TABLE_OR_VIEW|DELTA_TABLE|DELTA_LOG)_ALREADY_EXISTS"
)
_MISSING_TABLE_CONDITIONS = ("NOT_FOUND", "MISSING_DELTA_TABLE", "PATH_DOES_NOT_EXIST", "DELTA_TABLE_ONLY_OPERATION")
_SYSTEM_FAILURE = re.compile("Permission denied|Too many open files|Read-only file system|Input/output error")
"""Java reports these as FileNotFoundException too."""
_CAUSE_BY_PATTERN = {
    rf"USER_RAISED_EXCEPTION\] {MISSING_ROWS_MESSAGE}": MISSING_ROWS_CAUSE,
    "TIME_TRAVEL_BEYOND": "a job of icuflow 0.1.0 left an uncommitted write, and Delta refuses the earlier version "
    "until the table's delta.logRetentionDuration and delta.deletedFileRetentionDuration exceed its age",
    "ChecksumException": "a file does not match its checksum",
    r"FileNotFoundException.*(_delta_log|\.parquet)|FILE_NOT_EXIST|TABLE_OR_VIEW_NOT_FOUND|PATH_DOES_NOT_EXIST"
    "|MISSING_DELTA_TABLE|DELTA_TABLE_NOT_FOUND": "a file is missing",
    "DELTA_(VERSION_NOT_FOUND|TRUNCATED_TRANSACTION_LOG|VERSIONS_NOT_CONTIGUOUS|STATE_RECOVER_ERROR|NO_COMMITS_FOUND)"
    "|JsonParseException|JsonEOFException|MALFORMED_RECORD": "its Delta log is corrupt",
    "CANNOT_READ_FILE_FOOTER|ParquetDecodingException|is not a Parquet file"
    "|(?s:FAILED_READ_FILE.*EOFException)": "a data file is corrupt",
}


class WriteConflictError(LakeUnavailableError):
    """Delta rejected a commit because of a concurrent one."""


@dataclass(frozen=True)
class HadoopDirectory:
    """A directory, through the driver's JVM."""

    file_system: Any
    path: Any

    def has_file(self, name: str) -> bool:
        """Return whether the relative path `name` exists."""
        return bool(self.file_system.exists(self.path.suffix(f"/{name}")))

    def list_names(self) -> list[str]:
        """Return the names of the directory's entries."""
        return [status.getPath().getName() for status in self.file_system.listStatus(self.path)]

    def delete_tree(self) -> None:
        """Delete the directory and all its contents."""
        self.file_system.delete(self.path, True)


class SparkTables:
    """The tables of `namespace`: a URI, or the name of a schema, optionally preceded by that of its catalog.

    Raises IcuflowError if `spark` lacks Delta.
    """

    def __init__(self, namespace: tuple[str, ...] | str, spark: SparkSession) -> None:
        if not is_databricks() and "DeltaSparkSession" not in (spark.conf.get("spark.sql.extensions", "") or ""):
            settings = " ".join(f"--conf {key}={value}" for key, value in DELTA_SETTINGS.items())
            raise IcuflowError(
                f"This lake needs Delta in the Spark session. Start it with Delta's jars and {settings}, "
                "or keep the lake at a path, which needs neither."
            )
        self.location = namespace if isinstance(namespace, str) else f"catalog:{'.'.join(namespace)}"
        self._namespace = namespace
        self.spark = spark
        self._has_file_system = not (is_connect(spark) or is_databricks())
        self._has_schema = False

    def get_last_commit(self, table: str) -> Row | None:
        """Return the last row of the history, or None if there is no such table. Raises DamagedLakeError."""
        with self.translate_damage(table):
            commit = self._query_last_commit(table)
        directory, stem = self._open_table_directory(table), f"_delta_log/{commit.version + 1 if commit else 0:020}"
        # Delta treats an empty commit file as a commit, and ignores a missing last one, whose .crc file remains.
        is_empty = commit is not None and commit.operation is None
        is_lost = directory and directory.has_file(f"{stem}.crc") and not directory.has_file(f"{stem}.json")
        has_no_log = commit is None and directory and isinstance(self._namespace, tuple)
        if is_empty or is_lost or has_no_log:
            raise build_damage_error(self.location, table, "the last commit of its Delta log is missing or empty")
        return commit

    def get_name(self, table: str) -> str:
        """Return the table's quoted name for SQL."""
        if isinstance(self._namespace, str):
            return _quote_names("delta", f"{self._namespace}/{table}")
        return _quote_names(*self._namespace, table)

    def get_properties(self, table: str) -> dict[str, str] | None:
        """Return the table's properties, or None if there is no such table. Raises DamagedLakeError."""
        from pyspark.errors import AnalysisException

        with self.translate_damage(table):
            try:
                return {row.key: row.value for row in self.run_query(f"SHOW TBLPROPERTIES {self.get_name(table)}")}
            except AnalysisException:
                return None

    def has_content(self, table: str) -> bool:
        """Return whether a table named `table` exists, or at a URI, a directory with any file."""
        directory = self._open_table_directory(table) if isinstance(self._namespace, str) else None
        return self.get_properties(table) is not None or bool(
            directory and directory.has_file("") and directory.list_names()
        )

    def build_frame(self, query: str) -> DataFrame:
        """Return the DataFrame of `query`, about a table that may not exist."""
        with suppress_query_log():
            return self.spark.sql(query)

    def run_query(self, query: str) -> list[Row]:
        """Run `query` about a table that may not exist, and return its rows."""
        with suppress_query_log():
            return self.spark.sql(query).collect()

    def upload_rows(self, rows: pa.Table) -> DataFrame:
        """Return the driver's `rows`, which must fit in one of Spark's messages, as a DataFrame with one partition."""
        # Spark Connect takes no types from an empty table.
        return self.spark.createDataFrame(rows if len(rows) else [], to_spark_schema(rows.schema)).coalesce(1)

    def build_writer(self, table: str, rows: DataFrame, properties: Mapping[str, str] = {}) -> DataFrameWriterV2:
        """Return a writer of `rows` that creates or replaces `table`, as icuflow's and with `properties`."""
        writer = rows.writeTo(self.get_name(table)).using("delta")
        for key, value in {OWNER_PROPERTY: table, **TABLE_PROPERTIES, **properties}.items():
            writer = writer.tableProperty(key, value)
        return writer

    def create_table(self, table: str, definition: str, properties: Mapping[str, str]) -> None:
        """Create `table` with the SQL `definition`, as icuflow's and with `properties`, unless another job just did."""
        all_properties = {OWNER_PROPERTY: table, **TABLE_PROPERTIES, **properties}
        settings = ", ".join(f"'{key}' = '{value}'" for key, value in all_properties.items())
        statement = f"CREATE TABLE IF NOT EXISTS {self.get_name(table)} {definition} TBLPROPERTIES ({settings})"
        for attempt in range(1, _CREATE_ATTEMPTS + 1):
            try:
                with self.translate_write_errors():
                    self.run_query(statement)
                return
            except WriteConflictError:
                if attempt == _CREATE_ATTEMPTS:
                    raise
                time.sleep(attempt)  # the other job has written the log, and not yet registered the table

    def iter_owned_tables(self, excluded: Collection[str]) -> Iterator[str]:
        """Yield icuflow's tables other than `excluded`, even those that no manifest lists."""
        if isinstance(self._namespace, tuple):
            rows = self.run_query(f"SHOW TABLES IN {_quote_names(*self._namespace)}")
            names = [row.tableName for row in rows if not row.isTemporary]
        else:
            directory = self._open_uri(self._namespace)
            names = directory.list_names() if directory else []
        for name in set(names) - set(excluded):
            with suppress(DamagedLakeError):  # a damaged table's owner is unknown
                if (self.get_properties(name) or {}).get(OWNER_PROPERTY) == name:
                    yield name

    def drop_if_damaged(self, table: str) -> bool:
        """Read the whole log of `table`. If it is damaged, drop the table and return True."""
        try:
            if self.get_last_commit(table) and not is_databricks():  # where a user cannot list a managed table's files
                with self.translate_damage(table):
                    self.build_frame(f"SELECT * FROM {self.get_name(table)}").inputFiles()
        except DamagedLakeError:
            self.drop_table(table)
            return True
        return False

    def delete_owned_table(self, table: str) -> None:
        """Delete the rows and files of `table`, if it exists and icuflow wrote it."""
        with suppress(DamagedLakeError), self.translate_damage(table):
            properties = self.get_properties(table)
            directory = self._open_table_directory(table) if isinstance(self._namespace, str) else None
            # The direct store marks its tables with a file, which only a session with a file system can see.
            is_marked = isinstance(self._namespace, str) and (directory is None or directory.has_file(".icuflow"))
            if properties is None or not (OWNER_PROPERTY in properties or is_marked):
                return
            if directory is None:  # a catalog may keep a dropped table's files for days
                self.run_query(f"DELETE FROM {self.get_name(table)}")
                self.vacuum_table(table)
                if isinstance(self._namespace, str):
                    return
        self.drop_table(table)

    def drop_table(self, table: str) -> None:
        """Drop `table` without reading its log. Delta can neither overwrite nor purge a table whose log is damaged."""
        if isinstance(self._namespace, tuple):
            self.spark.sql(f"DROP TABLE IF EXISTS {self.get_name(table)}").collect()
        elif directory := self._open_table_directory(table):
            directory.delete_tree()
        else:
            raise IcuflowError(
                f"The Delta log of {self._namespace}/{table} is damaged. Delete that directory and rerun."
            )

    def vacuum_table(self, table: str) -> None:
        """Delete the files that the latest version of `table` does not use.

        The retention is lowered on the table, since serverless sessions cannot disable VACUUM's own check.
        """
        name, retention = self.get_name(table), "'delta.deletedFileRetentionDuration'"
        with self.translate_damage(table), self.translate_write_errors():
            self.run_query(f"ALTER TABLE {name} SET TBLPROPERTIES ({retention} = 'interval 0 hours')")
            try:
                self.run_query(f"VACUUM {name}")
            finally:
                self.run_query(f"ALTER TABLE {name} UNSET TBLPROPERTIES ({retention})")

    @contextmanager
    def translate_write_errors(self) -> Iterator[None]:
        """Raise a task's own error, or WriteConflictError where Delta or the catalog reports a concurrent writer."""
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        try:
            with translate_spark_errors():
                yield
        except (PySparkException, Py4JJavaError) as error:
            message = f"Another job changed {self.location} while this one ran. Run it again."
            if "NON_EMPTY_LOCATION" in str(error):
                message += f" If this recurs, a killed job left files in a new table: {_get_first_line(error)}"
            elif not _CONFLICT.search(str(error)):
                raise
            raise WriteConflictError(message) from None

    @contextmanager
    def translate_damage(self, table: str) -> Iterator[None]:
        """Raise DamagedLakeError for `table` where Spark reports a missing or corrupt file. Other errors propagate."""
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        try:
            yield
        except (PySparkException, Py4JJavaError) as error:
            causes = [cause for pattern, cause in _CAUSE_BY_PATTERN.items() if re.search(pattern, str(error))]
            if not causes or _SYSTEM_FAILURE.search(str(error)) or find_disk_full_cause(error):
                raise
            raise build_damage_error(self.location, table, causes[0]) from None

    def create_schema(self) -> None:
        """Create a catalog lake's schema unless it exists. Raises IcuflowError if Spark cannot."""
        from pyspark.errors import AnalysisException

        if isinstance(self._namespace, tuple) and not self._has_schema:
            schema = _quote_names(*self._namespace)
            try:
                if not self.spark.catalog.databaseExists(schema):
                    self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}").collect()
            except AnalysisException as error:
                raise IcuflowError(f"Cannot create the schema {schema}: {_get_first_line(error)}") from None
            self._has_schema = True

    def _query_last_commit(self, table: str) -> Row | None:
        from pyspark.errors import AnalysisException

        try:
            return self.run_query(f"DESCRIBE HISTORY {self.get_name(table)} LIMIT 1")[0]
        except AnalysisException as error:
            if any(condition in (error.getCondition() or "") for condition in _MISSING_TABLE_CONDITIONS):
                return None
            raise IcuflowError(f"Cannot open {self.get_name(table)}: {_get_first_line(error)}") from None

    def _open_table_directory(self, table: str) -> HadoopDirectory | None:
        """Return the directory of `table` without reading its log. In a catalog, it must be the session catalog."""
        if isinstance(self._namespace, str):
            return self._open_uri(f"{self._namespace}/{table}")
        if not self._has_file_system or self._namespace[:-1] not in ((), ("spark_catalog",)):
            return None
        return self._open_uri(find_delta_table_uri(self.spark, _quote_names(self._namespace[-1], table)))

    def _open_uri(self, uri: str | None) -> HadoopDirectory | None:
        """Return the directory at `uri`, or None on Spark Connect and Databricks, which expose no file system."""
        return HadoopDirectory(*open_hadoop_path(self.spark, uri)) if uri and self._has_file_system else None


@contextmanager
def suppress_query_log() -> Iterator[None]:
    """Disable PySpark's query logger, which prints a query's error and stack trace even if the error is caught."""
    from pyspark.logger import PySparkLogger

    logger = PySparkLogger.getLogger("SQLQueryContextLogger")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _quote_names(*names: str) -> str:
    """Return the multipart SQL identifier of `names`."""
    return ".".join(map(quote_identifier, names))


def _get_first_line(error: Exception) -> str:
    """Return Spark's message without its query plan and stack trace."""
    return str(error).splitlines()[0]
