"""Delete a lake's unused files, and erase patients from it."""

from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.cleaning.ids import match_ids, normalize_ids
from icuflow.errors import IcuflowError
from icuflow.lake.exports import TableExport
from icuflow.lake.lake import Lake
from icuflow.lake.store import PARTITION_FIELD, STAY_ROWS_TABLE, Partition
from icuflow.lake.transaction import Transaction
from icuflow.progress import show_progress
from icuflow.storage.paths import StoragePath, remove_tree


def vacuum_lake(lake: Lake, checkpoint_directory: StoragePath | None) -> None:
    """Delete `checkpoint_directory`, if any, and every file of `lake` that its manifest does not reference."""
    with show_progress("Deleting old files"), lake.open_vacuum_transaction():
        if checkpoint_directory:
            remove_tree(checkpoint_directory)


def forget_patients(lake: Lake, patient_ids: Sequence[str], checkpoint_directory: StoragePath | None) -> int:
    """Erase `patient_ids` from every table of `lake`, run `vacuum_lake`, and return the number of erased stays.

    The vacuum runs even if no id matches, so that a second run completes one that was killed.

    Raises:
        IcuflowError: If the ids cover every patient, or, after the others are erased, if an id has no stay.
    """
    with show_progress("Rewriting tables"), lake.open_transaction() as transaction:
        stays = lake.read("stays", ["stay_id", "patient_id"])
        requested_ids = pl.Series("patient_ids", list(map(str, patient_ids)), pl.String)
        stored_ids = pl.Series(stays["patient_id"])
        # An id that the lake stores verbatim is not normalized.
        is_stored = requested_ids.is_in(stored_ids.implode())
        normalized_ids = pl.concat([requested_ids.filter(is_stored), normalize_ids(requested_ids.filter(~is_stored))])
        matched_ids = match_ids(normalized_ids, stored_ids).fill_null("").to_list()
        is_erased = pc.field("patient_id").isin(matched_ids)
        erased_stays = stays.filter(is_erased)
        if erased_stays.num_rows == stays.num_rows:
            raise IcuflowError(f"patient_ids lists every patient in {lake.location}. Delete the lake instead.")
        # A stay that an append has dropped may still be in tables of features or risks.
        all_stays = lake.read(STAY_ROWS_TABLE, stays.column_names) if STAY_ROWS_TABLE in lake.manifest.tables else stays
        retained_stay_ids = {None, *stays.filter(~is_erased)["stay_id"].to_pylist()}
        stay_ids = set(all_stays.filter(is_erased)["stay_id"].to_pylist()) - retained_stay_ids
        ids_by_column = {"patient_id": [*matched_ids, *normalized_ids.drop_nulls()], "stay_id": list(stay_ids)}
        for output in lake.manifest.exports:  # before the commit, after which a second run would not find the stays
            TableExport(lake, output).erase_rows(ids_by_column)
        for table in lake.manifest.tables:
            _delete_rows(lake, transaction, table, ids_by_column)
    vacuum_lake(lake, checkpoint_directory)
    if unknown_ids := set(matched_ids) - set(erased_stays["patient_id"].to_pylist()):
        raise IcuflowError(
            f"{len(unknown_ids)} of the {len(set(matched_ids))} ids had no stay in the lake. Any others are erased."
        )
    return erased_stays.num_rows


def _delete_rows(lake: Lake, transaction: Transaction, table: str, ids_by_column: Mapping[str, list[str]]) -> None:
    """Rewrite `table` without the rows in which a column of `ids_by_column` has one of its ids."""
    entry = lake.manifest.tables[table]
    schema = lake.read(table, partitions=frozenset() if entry.in_parts else None).schema
    columns = [column for column, ids in ids_by_column.items() if column in schema.names and ids]
    if not columns:
        return
    is_erased = reduce(pc.Expression.__or__, (pc.field(name).isin(pa.array(ids_by_column[name])) for name in columns))

    def filter_partition(partition: Partition) -> list[Partition]:
        return [Partition(partition.partition_index, partition.rows.filter(~is_erased))]

    def find_partition(partition: Partition) -> list[int]:
        return [partition.partition_index] if partition.rows.filter(is_erased).num_rows else []

    if entry.in_parts:
        with lake.scan_table(table, columns) as job:
            partitions = frozenset(job.flat_map(find_partition).collect())
        if partitions:
            schema = schema.remove(schema.get_field_index(PARTITION_FIELD.name))
            transaction.derive_table(table, schema, table, schema.names, filter_partition, partitions)
    elif (rows := lake.read(table)).filter(is_erased).num_rows:
        transaction.write(table, rows.filter(~is_erased))
    transaction.set_table_metadata(table, entry.about)
