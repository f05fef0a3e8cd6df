"""Assign stays to partitions, in admission order, so that the current patients share a few partitions."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.durations import HOUR
from icuflow.lake.store import PARTITION_FIELD

MAX_PARTITION_HOURS = 80_000
"""Patient-hours in a full partition: about a million events at MIMIC's charting rate, and ten times that at eICU's."""
_MIN_PARTITION_HOURS = 5_000
_OPEN_STAY_HOURS = 96


def assign_partitions(stays: pa.Table, slot_count: int) -> np.ndarray:
    """Return a partition index for each of `stays`. A small lake gets four partitions for each of `slot_count`."""
    capacity_hours = np.clip(
        _estimate_hours(stays).sum() // (4 * slot_count) + 1, _MIN_PARTITION_HOURS, MAX_PARTITION_HOURS
    )
    return _fill_partitions(stays, int(capacity_hours))


def extend_partitions(existing_stays: pa.Table, stays: pa.Table) -> np.ndarray:
    """Return a partition index for each of `stays`, keeping those that the lake's `existing_stays` have.

    New stays fill the last partition up to MAX_PARTITION_HOURS, and then further ones.
    """
    existing_indices = existing_stays[PARTITION_FIELD.name].to_numpy()
    last_index = existing_indices.max()
    used_hours = min(_estimate_hours(existing_stays)[existing_indices == last_index].sum(), MAX_PARTITION_HOURS)
    stored_indices = pl.Series(stays["stay_id"]).replace_strict(
        pl.Series(existing_stays["stay_id"]), existing_indices, default=-1
    )
    indices = stored_indices.to_numpy().astype(np.int32)
    indices[indices < 0] = last_index + _fill_partitions(stays.filter(indices < 0), MAX_PARTITION_HOURS, used_hours)
    return indices


def _fill_partitions(stays: pa.Table, capacity_hours: int, used_hours: int = 0) -> np.ndarray:
    """Return partition indices from 0, where partition 0 already holds `used_hours`."""
    order = pc.sort_indices(stays, [("admit_time", "ascending"), ("stay_id", "ascending")]).to_numpy()
    hours, indices = _estimate_hours(stays)[order], np.empty(len(order), np.int32)
    indices[order] = (used_hours + np.cumsum(hours) - hours) // capacity_hours
    return indices


def _estimate_hours(stays: pa.Table) -> np.ndarray:
    """Return the hours of events that each stay may have, including the day before its admission."""
    end_times = pc.coalesce(stays["discharge_time"], stays["observed_until"]).cast(pa.int64())
    durations = pc.subtract(end_times, stays["admit_time"].cast(pa.int64()))
    return 24 + pc.divide(durations, HOUR).fill_null(_OPEN_STAY_HOURS).to_numpy().clip(0)
