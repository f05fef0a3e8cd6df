"""Recompute only the stale partitions of a table that is derived from the timelines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from icuflow.lake.lake import Lake
from icuflow.lake.manifest import TableEntry
from icuflow.lake.store import PARTITION_FIELD, PartitionFunction
from icuflow.lake.transaction import Transaction
from icuflow.progress import print_warning
from icuflow.settings import compute_fingerprint
from icuflow.version import VERSION

PartitionHashes = dict[str, str]
"""For each partition index, a hash of all the inputs of its rows."""


@dataclass(frozen=True)
class PartitionCounts:
    """A task's named counts for some or all rows of one partition."""

    partition_index: int
    counts: dict[str, int]


def compute_partition_hashes(
    lake: Lake, stays: pa.Table, config_hash: str, open_stay_mask: np.ndarray, reference_time: str
) -> PartitionHashes:
    """Hash the inputs of each partition of `stays`: its timelines' version in `lake`, and `config_hash`.

    Include `reference_time`, such as the extract time, only for partitions with a stay in `open_stay_mask`.
    """
    timelines, indices = lake.manifest.tables["timelines"], stays[PARTITION_FIELD.name].to_numpy()
    open_indices = set(np.unique(indices[open_stay_mask]).tolist())
    hashes = {}
    for index in np.unique(indices).tolist():
        version = str(timelines.get_partition_version(index))
        hashes[str(index)] = compute_fingerprint(
            VERSION, config_hash, version, reference_time if index in open_indices else ""
        )
    return hashes


def find_stale_partitions(lake: Lake, table: str, hashes: PartitionHashes) -> frozenset[int] | None:
    """Return the partitions of `table` whose stored hashes differ from `hashes`; the set may be empty.

    Return None if the whole table must be written, because every partition is stale or the table is damaged.
    """
    entry = lake.manifest.tables.get(table)
    stored: PartitionHashes = entry.about["stamps"] if entry else {}
    stale = frozenset(int(index) for index in stored.keys() | hashes.keys() if stored.get(index) != hashes.get(index))
    if stale >= set(map(int, hashes)):
        return None
    if lake.is_table_damaged(table):
        print_warning(f"table '{table}' is damaged, and is computed again.")
        return None
    if not stale:
        lake.repair_published_tables()  # no transaction follows that would
    return stale


def refresh_partitions(
    transaction: Transaction,
    table: str,
    schema: pa.Schema,
    columns: Sequence[str],
    function: PartitionFunction[PartitionCounts],
    hashes: PartitionHashes,
    stale: frozenset[int] | None,
) -> None:
    """Replace the `stale` partitions of `table` with the output of `function` on `columns` of the timelines.

    None replaces the whole table. `hashes` and the counts that `function` yields become the table's metadata.
    """
    stored = {} if stale is None else transaction.build_manifest().tables[table].about["counts"]
    counts = {index: Counter(values) for index, values in stored.items() if int(index) not in (stale or ())}
    for result in transaction.derive_table(table, schema, "timelines", columns, function, stale):
        counts.setdefault(str(result.partition_index), Counter()).update(result.counts)
    serializable_counts = {index: dict(counter) for index, counter in counts.items()}
    transaction.set_table_metadata(table, {"stamps": hashes, "counts": serializable_counts})


def sum_partition_counts(entry: TableEntry) -> Counter[str]:
    """Return the sum over all partitions of the counts that `refresh_partitions` stored in `entry`."""
    total = Counter[str]()
    for counts in entry.about["counts"].values():
        total.update(counts)
    return total
