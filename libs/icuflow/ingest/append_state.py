"""The state that a lake stores so that increments can be appended to it."""

from dataclasses import dataclass
from typing import Any, Self

import polars as pl
import pyarrow as pa

from icuflow.cleaning.stay_rows import StayRows
from icuflow.cleaning.stay_rules import sanitize_attribute_name
from icuflow.errors import IcuflowError
from icuflow.ingest.unmatched_events import UNLINKED_SCHEMA
from icuflow.lake.lake import Lake
from icuflow.lake.store import STAY_ROWS_TABLE
from icuflow.lake.transaction import Transaction

UNMATCHED_TABLE, HISTOGRAM_TABLE = "waiting", "coverage_levels"


@dataclass(frozen=True)
class AppendState:
    """The first ingest's settings, the stays' source rows, the unmatched events, and the histogram of `coverage`."""

    settings: dict[str, Any]
    stay_rows: StayRows
    unmatched: pl.DataFrame
    value_histogram: pl.DataFrame
    unmatched_since: int | None = None
    """See `SourceExtract.unmatched_since`."""

    @classmethod
    def read(cls, lake: Lake, source_name: str | None = None) -> Self:
        """Return the state of `lake`. Raises IcuflowError if it takes no increments, or none of `source_name`."""
        if STAY_ROWS_TABLE not in lake.manifest.tables or source_name not in (None, lake.manifest.source.name):
            raise IcuflowError(
                f"{lake.location} holds records from {lake.manifest.source.name}, and cannot take these as an "
                "increment. Choose another lake, or ingest all the records again."
            )
        metadata = lake.manifest.tables[STAY_ROWS_TABLE].about
        rows, unmatched, histogram = (
            pl.DataFrame(lake.read(table)) for table in (STAY_ROWS_TABLE, UNMATCHED_TABLE, HISTOGRAM_TABLE)
        )
        rows = rows.with_columns(pl.col(pl.Datetime).dt.replace_time_zone(None))
        rows.columns = metadata["columns"]
        unmatched = unmatched.with_columns(patient_id=pl.when(pl.col("stay_id").is_null()).then("patient_id"))
        stay_rows = StayRows(rows, tuple(metadata["seen"]))
        return cls(metadata["settings"], stay_rows, unmatched, histogram, metadata.get("unmatched_since"))

    def has_different_rows(self, previous: Self) -> bool:
        """Return whether the stays' rows or the unmatched events differ from those of `previous`."""
        return not (self.unmatched.equals(previous.unmatched) and self.stay_rows.rows.equals(previous.stay_rows.rows))

    def write(self, transaction: Transaction, previous: Self | None = None) -> None:
        """Write to `transaction` the tables that differ from `previous`, or all of them if it is None."""
        rows = self.stay_rows.rows
        if previous is None or not rows.equals(previous.stay_rows.rows):
            zoned_rows = rows.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
            transaction.write(STAY_ROWS_TABLE, _to_arrow(zoned_rows.rename(sanitize_attribute_name)))
        metadata: dict[str, Any] = {
            "settings": self.settings,
            "columns": rows.columns,
            "seen": list(self.stay_rows.table_hashes),
        }
        if self.unmatched_since is not None:
            metadata["unmatched_since"] = self.unmatched_since
        transaction.set_table_metadata(STAY_ROWS_TABLE, metadata)
        if previous is None or self.has_different_rows(previous):
            transaction.write(UNMATCHED_TABLE, self._attach_patient_ids())
        if previous is None or not self.value_histogram.equals(previous.value_histogram):
            transaction.write(HISTOGRAM_TABLE, _to_arrow(self.value_histogram))

    def _attach_patient_ids(self) -> pa.Table:
        """Return the unmatched events with patient ids, so that `forget` finds those of a stay that was dropped."""
        stay_ids = self.stay_rows.rows.select("stay_id", "patient_id").drop_nulls().unique("stay_id")
        return self.unmatched.update(stay_ids, on="stay_id").to_arrow().cast(UNLINKED_SCHEMA)


def _to_arrow(rows: pl.DataFrame) -> pa.Table:
    table = rows.to_arrow()
    types = (pa.string() if pa.types.is_large_string(dtype) else dtype for dtype in table.schema.types)
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))
