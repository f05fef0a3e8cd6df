"""The lake's single commit point. Delta commits one table at a time, so readers use only the versions named here."""

from datetime import date
from typing import Any, Self

import pyarrow as pa

from icuflow.cleaning.time_zones import parse_time_argument
from icuflow.cleaning.timestamps import TimeFormat
from icuflow.concepts.dictionary import Concept
from icuflow.errors import IcuflowError
from icuflow.lake.blobs import BlobIndex
from icuflow.lake.store import Snapshot
from icuflow.settings import Settings
from icuflow.timelines.facts import SourceFacts

FORMAT_VERSION = 2


class TableEntry(Settings):
    """The committed version of one table, and its metadata."""

    version: int
    """The Delta version, or in the Spark store the id of the last write."""
    in_parts: bool = False
    """Whether the table is partitioned."""
    whole_version: int
    """The version at which the table was last overwritten as a whole."""
    part_versions: dict[int, int] = {}
    """The version at which each partition was last replaced after `whole_version`."""
    checksum: str | None = None
    """The hash of the list of data files at `version`. Tables of 0.1.0 and of the Spark store have none."""
    blobs: BlobIndex | None = None
    """The rows of the table in the Spark store. Tables of format 1 and of the direct store have none."""
    about: dict[str, Any] = {}
    """Metadata from the stage that wrote the table, such as the hashes of its inputs."""

    def get_snapshot(self, table: str, partitions: frozenset[int] | None = None) -> Snapshot:
        """Return this version of `table`, or of its `partitions`."""
        return Snapshot(table, self.version, partitions, self.checksum, self.blobs)

    def get_partition_version(self, partition_index: int) -> int:
        """Return the table version that last wrote the partition `partition_index`."""
        return self.part_versions.get(partition_index, self.whole_version)


class Manifest(Settings):
    """A lake's source, concept dictionary, extract time and committed tables."""

    source: SourceFacts
    concepts: dict[str, Concept]
    present: tuple[str, ...]
    """The concepts that have any events."""
    extract_time: int
    appended: bool = False
    """Whether increments have changed the records since the last full ingest."""
    ingest_extract_time: int | None = None
    """The extract time of the last full ingest, if increments have advanced `extract_time` since."""
    ingest_version: str | None = None
    """The version of icuflow that ran the last full ingest; None for 0.1.0."""
    tables: dict[str, TableEntry] = {}
    retired: tuple[str, ...] = ()
    """Tables that were removed from the lake, whose files `vacuum` has yet to delete."""
    vacuuming: bool = False
    """Whether a vacuum is running in a store without a write lock, which rejects all other writers."""
    exports: tuple[str, ...] = ()
    """The names or URIs of the tables that `features --output` wrote, from which `forget` erases patients too."""
    revision: int = 0
    """The number of commits, so that a writer notices one even if a later commit undid it."""
    last_written: tuple[str, ...] = ()
    """The tables of blobs that the last commit wrote. If its job was killed, their copies for SQL are out of date."""

    def get_time_format(self) -> TimeFormat:
        """Return the `time_zone` and `date_order` of the ingest, under which every command reads a time."""
        settings = self.source.model_dump()
        if "stay_rows" in self.tables:  # a lake written by 0.1.0 has them only among its settings for appends
            settings |= self.tables["stay_rows"].about.get("settings", {})
        return TimeFormat(time_zone=settings["time_zone"], date_order=settings["date_order"])

    def parse_time(self, value: str | date, name: str) -> int:
        """Return the time `value` of the parameter `name` in microseconds. Raises as `parse_time_argument` does."""
        return parse_time_argument(value, name, self.get_time_format(), self.source.zoned_times)

    def to_table(self) -> pa.Table:
        """Return this manifest as a table with one row: the format version and a JSON body."""
        body = self.model_dump_json(exclude_defaults=True, by_alias=True)
        return pa.table({"format_version": pa.array([FORMAT_VERSION], pa.int32()), "body": [body]})

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Parse the output of `to_table`. Raises IcuflowError if `table` has another schema or a newer format."""
        if table.column_names != ["format_version", "body"]:
            raise IcuflowError("The table 'manifest' is not icuflow's. Give the lake its own directory or schema.")
        (row,) = table.to_pylist()
        if row["format_version"] > FORMAT_VERSION:
            raise IcuflowError(
                f"This lake has format {row['format_version']}, and this icuflow reads up to {FORMAT_VERSION}. "
                "Upgrade icuflow."
            )
        return cls.model_validate_json(row["body"])
