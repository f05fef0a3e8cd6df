"""The stays on which each run's final models were trained, so that they are never treated as new data.

Each lake records only its own stays, and the locations of the run's other lakes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from icuflow.errors import IcuflowError
from icuflow.lake.identity import LENGTH_OF_STAY_HOURS, match_patients
from icuflow.lake.lake import Lake
from icuflow.lake.store import TRAINING_STAYS_TABLE
from icuflow.lake.transaction import Transaction
from icuflow.settings import compute_fingerprint
from icuflow.timelines.schema import UTC_TIMESTAMP

IDENTITY_COLUMNS = ["stay_id", "patient_id", "admit_time"]
"""The columns that identify a stay across exports. Another hospital's ids alone may be equal by chance."""

_SCHEMA = pa.schema(
    {"stay_id": pa.string(), "patient_id": pa.string(), "admit_time": UTC_TIMESTAMP, "cohort": pa.string()}
)


@dataclass(frozen=True)
class TrainingPatients:
    """The patients of one lake that a run was fitted on."""

    patient_ids: frozenset[str]
    is_complete: bool
    """False if a record of the run is unavailable, so that other patients may have been used too."""


@dataclass(frozen=True)
class _RunRecord:
    """What one lake stores of a run."""

    patient_ids: frozenset[str]
    stays: pl.DataFrame
    """The recorded stays and all others of the lake, as evidence for record linkage."""
    other_locations: Sequence[str]


def record_training_stays(
    lake: Lake, transaction: Transaction, run_id: str, stays: pl.DataFrame, other_locations: Sequence[str] = ()
) -> None:
    """Record `stays`, which must be those of `lake`, under `run_id`. Runs on the same stays share their rows.

    `other_locations` are the lakes that record the run's remaining stays.
    """
    stays, metadata = stays.select(IDENTITY_COLUMNS), _get_run_metadata(lake)
    cohort_hash = compute_fingerprint(stays.write_csv())
    if cohort_hash not in metadata.values():
        existing_tables = [lake.read(TRAINING_STAYS_TABLE).cast(_SCHEMA)] if metadata else []
        rows = stays.with_columns(cohort=pl.lit(cohort_hash)).to_arrow().cast(_SCHEMA)
        transaction.write(TRAINING_STAYS_TABLE, pa.concat_tables([*existing_tables, rows]))
    run_entries = {run_id: cohort_hash, _get_locations_key(run_id): list(other_locations)}
    transaction.set_table_metadata(TRAINING_STAYS_TABLE, metadata | run_entries)


def find_training_patients(lake: Lake, run_id: str, training_location: str) -> TrainingPatients:
    """Find the patients of `lake` that the run `run_id`, trained on the lake at `training_location`, was fitted on."""
    local_record = _read_record(lake, run_id)
    first_record = local_record or _read_record(Lake(training_location), run_id)
    if first_record is None:
        return TrainingPatients(frozenset(), is_complete=False)
    records = [first_record, *(_read_record(Lake(location), run_id) for location in first_record.other_locations)]
    stays = read_linkage_stays(lake)
    patient_ids = frozenset[str]()
    for record in filter(None, records):
        linked_ids = record.patient_ids if record is local_record else set(match_patients(record.stays, stays))
        patient_ids |= record.patient_ids & linked_ids
    # A lake's own record already includes the patients that it shared with the run's other lakes.
    return TrainingPatients(patient_ids, is_complete=local_record is not None or all(records))


def get_calibration_key(run_id: str, model_uri: str) -> str:
    """Return the key, used in place of `run_id`, of the stays that the version `model_uri` was recalibrated on."""
    return f"{run_id}.{model_uri}"


def read_linkage_stays(lake: Lake) -> pl.DataFrame:
    """Read the stays of `lake` with the columns that `link_lakes` compares."""
    stays = pl.DataFrame(lake.read("stays", [*IDENTITY_COLUMNS, "age", "sex", "discharge_time"]))
    return stays.with_columns(length_of_stay_hours=LENGTH_OF_STAY_HOURS).drop("discharge_time")


def _read_record(lake: Lake, run_id: str) -> _RunRecord | None:
    """Return None if `lake` is unavailable or has no record of `run_id`."""
    try:
        metadata = _get_run_metadata(lake)
    except IcuflowError:
        return None
    if run_id not in metadata:
        return None
    rows = pl.DataFrame(lake.read(TRAINING_STAYS_TABLE).cast(_SCHEMA))
    recorded_stays = rows.filter(cohort=metadata[run_id]).select(IDENTITY_COLUMNS)
    current = read_linkage_stays(lake)
    stays = pl.concat([current, recorded_stays.join(current, on=IDENTITY_COLUMNS, how="anti")], how="diagonal_relaxed")
    return _RunRecord(frozenset(recorded_stays["patient_id"]), stays, metadata.get(_get_locations_key(run_id), ()))


def _get_locations_key(run_id: str) -> str:
    return f"{run_id}.other_lakes"


def _get_run_metadata(lake: Lake) -> dict[str, Any]:
    """Return the cohort hash and the other lakes' locations that `lake` stores for each run."""
    entry = lake.manifest.tables.get(TRAINING_STAYS_TABLE)
    return entry.about if entry else {}
