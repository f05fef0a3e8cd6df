"""The administrative records of an EMR, merged over increments. `stays.py` builds the stays from them.

Each kind of record is a frame keyed by `record_id`:

- `patient`: `sex`, `birth_year` or `birth_date`, `death_time`
- `death`, keyed by patient: `death_time`, and `earliest_death_time` if that may be a placeholder
- `admission`: `patient_id`, `hospital_admit_time`, `hospital_discharge_time`, `died`, `transferred`, `age`, `site`,
  `place_id`, `is_inpatient`, and `is_icu_stay` if it covers only the ICU stay, and so needs no unit row
- `unit`: `admission_id`, `patient_id`, `admit_time`, `discharge_time`, `is_icu`, `site`, `place_id`, `stay_id`,
  `is_whole_stay`
- `place`: `site`, `is_icu`

Other columns of a patient, admission or unit become attributes. Other kinds are only stored. Any kind may have
`updated_time` and `is_deleted`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import polars as pl

from icuflow.cleaning.ids import match_ids, read_ids
from icuflow.cleaning.stay_rows import MAX_HASH_COUNT, StayRows
from icuflow.cleaning.time_zones import pop_zone_flags
from icuflow.cleaning.timestamps import TIMESTAMP_TYPE
from icuflow.errors import IcuflowError
from icuflow.settings import compute_fingerprint
from icuflow.sources.standard.options import StandardOptions

PENDING_PREFIX = "admission: "
"""With an admission id, the `stay_id` of an event whose admission, and so whose patient, is not known yet."""

_END_COLUMNS = ("discharge_time", "hospital_discharge_time", "death_time")
_VERSION_COLUMNS = {"record_id": pl.String(), "updated_time": TIMESTAMP_TYPE, "is_deleted": pl.Boolean()}
_IS_DELETED = pl.col("is_deleted").fill_null(False)
_UPDATED_TIME = pl.col("updated_time")


@dataclass(frozen=True)
class StayRecords(StayRows):
    """All records in one frame, so that the lake stores them, and erases a patient, as it does any `StayRows`.

    `rows` has `kind`, `patient_id` and `stay_id`, and each kind's columns under the name `kind.column`. Each kind that
    was ever received has one empty row, which distinguishes an empty table from an absent one.
    """

    zoned_times: bool | None = None
    """`SourceFacts.zoned_times` of the last input."""
    has_input: bool = False
    """Whether the last input had a table of records."""

    @property
    def kinds(self) -> list[str]:
        return self.rows["kind"].unique().sort().to_list()

    def get_rows(self, kind: str) -> pl.DataFrame:
        """Return the current records of `kind`, with `record_id` and `patient_id`."""
        versions = self._get_versions(kind, _owner=pl.col("patient_id")).filter(~_IS_DELETED)
        return versions.with_columns(patient_id="_owner").drop("_owner", "updated_time", "is_deleted")

    def get_admission_patients(self) -> pl.DataFrame:
        """Return each `admission_id` with its `patient_id`."""
        return self.get_rows("admission").select(admission_id="record_id", patient_id="patient_id").drop_nulls()

    def find_outdated_stays(self, other: Self) -> pl.Series:
        """Return the ids of the records that differ in `other`, where its version is known to be the older one."""
        outdated_ids = [pl.Series(dtype=pl.String)]
        for kind in set(self.kinds) & set(other.kinds):
            changes = _find_changes(self._get_versions(kind), other._get_versions(kind))
            hashes = (text for text in other.table_hashes if text.startswith(f"{kind}:"))
            is_repeated = not set(hashes).isdisjoint(self.table_hashes)
            outdated_ids.append(changes.filter(pl.col("is_older") | is_repeated)["record_id"])
        return pl.concat(outdated_ids)

    def _get_versions(self, kind: str, **extra_columns: pl.Expr) -> pl.DataFrame:
        prefix = f"{kind}."
        columns = {name.removeprefix(prefix): name for name in self.rows.columns if name.startswith(prefix)}
        rows = self.rows.filter(kind=kind).select("kind", **columns, **extra_columns).drop("kind")
        return add_missing_columns(rows, _VERSION_COLUMNS).drop_nulls("record_id")


def merge_records(
    previous: StayRows | None, frames: Mapping[str, pl.DataFrame | None], options: StandardOptions
) -> StayRecords:
    """Merge new records into those of a lake. Of two versions, the later `updated_time` wins, or else the new one.

    Args:
        previous: The lake's records, or None for a full ingest.
        frames: The new records by kind, from `parse_stay_columns`. An absent table is None or omitted.
        options: The options of the ingest.

    Raises:
        IcuflowError: If versions conflict, `frames` seem older than `previous`, or times differ in stating a zone.
    """
    received = {kind: rows for kind, rows in frames.items() if rows is not None}
    flags = [rows.select(pl.col(pl.Boolean)) for rows in received.values()]
    _, zoned_times = pop_zone_flags(pl.concat([pl.DataFrame(), *flags], how="diagonal"), options)
    stored = StayRecords(previous.rows, previous.table_hashes) if previous else None
    versions = {kind: stored._get_versions(kind) for kind in stored.kinds} if stored else {}
    hashes = list(stored.table_hashes) if stored else []
    for kind, rows in received.items():
        rows = _deduplicate_versions(kind, pop_zone_flags(rows, options)[0])
        table_hash = f"{kind}:{compute_fingerprint(rows.write_csv())}"
        if kind in versions:
            rows = _merge_versions(kind, versions[kind], rows, is_repeated=table_hash in hashes)
        # A tombstone is needed only to overrule an older version that arrives later.
        versions[kind] = rows.filter(~_IS_DELETED | _UPDATED_TIME.is_not_null())
        hashes.append(table_hash)
    table_hashes = tuple(dict.fromkeys(hashes))[-MAX_HASH_COUNT:]
    return StayRecords(_combine_kinds(versions, options), table_hashes, zoned_times, has_input=bool(received))


def attach_patients(rows: pl.DataFrame, admission_patients: pl.DataFrame) -> pl.DataFrame:
    """Replace `admission_id` in a batch of events with `patient_id`, from `StayRecords.get_admission_patients`.

    An event of an unknown admission gets a `stay_id` that matches no stay, so it is stored until that arrives.
    """
    distinct_rows = rows[rows["admission_id"].arg_unique()]
    ids = match_ids(read_ids(distinct_rows, "admission_id"), admission_patients["admission_id"])
    keys = ids.to_frame().join(admission_patients, on="admission_id", how="left", maintain_order="left")
    if keys["patient_id"].has_nulls():
        keys = keys.with_columns(
            stay_id=pl.when(pl.col("patient_id").is_null()).then(PENDING_PREFIX + pl.col("admission_id"))
        )
    keys = keys.with_columns(distinct_rows["admission_id"])
    return rows.join(keys, on="admission_id", how="left", maintain_order="left").drop("admission_id")


def add_missing_columns(rows: pl.DataFrame, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Return `rows` with the columns of `dtypes` in those types. An absent one is null."""
    missing_columns = [pl.Series(name, dtype=dtypes[name]).clear(len(rows)) for name in dtypes if name not in rows]
    return rows.hstack(missing_columns).cast(pl.Schema(dtypes))


def _deduplicate_versions(kind: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the latest version of each record, in an order that does not depend on that of the input."""
    rows = add_missing_columns(rows, _VERSION_COLUMNS).cast({pl.Null: pl.String})
    if row_count := rows["record_id"].null_count():
        raise IcuflowError(f"{row_count:,} {kind} records have no id. Give each one its id, or remove it.")
    rows = rows.select(sorted(rows.columns))
    if rows["record_id"].is_duplicated().any():
        updated_time = _UPDATED_TIME.fill_null(datetime.min)
        rows = rows.unique().filter(updated_time == updated_time.max().over("record_id"))
        if row_count := int(rows["record_id"].is_duplicated().sum()):
            raise IcuflowError(
                f"{row_count:,} {kind} records share their id with a record that differs. Export only the latest "
                "version of each."
            )
    return rows.sort("record_id")


def _merge_versions(kind: str, existing: pl.DataFrame, received: pl.DataFrame, is_repeated: bool) -> pl.DataFrame:
    """Return `existing` updated with `received`, a table that an earlier increment also had if `is_repeated`."""
    received = received.with_columns(match_ids(received["record_id"], existing["record_id"]))
    changes = _find_changes(existing, received)
    undecided = changes.filter(~pl.col("is_older"), ~pl.col("is_newer"), pl.col("reopens") | is_repeated)
    if len(undecided):
        cause = "were sent before, and a later increment changed" if is_repeated else "would reopen"
        raise IcuflowError(
            f"These {kind} records {cause} {len(undecided):,} of the lake's, so they may be out of date. Do not send "
            "them, or ingest all the records again with --replace."
        )
    if is_repeated:
        return existing
    received = received.join(changes.filter("is_older"), on="record_id", how="anti")
    rows = pl.concat([existing.join(received, on="record_id", how="anti"), received], how="diagonal_relaxed")
    return rows.select(sorted(rows.columns)).sort("record_id")


def _find_changes(existing: pl.DataFrame, received: pl.DataFrame) -> pl.DataFrame:
    """Return each `record_id` whose two versions differ, with `is_older`, `is_newer` and `reopens` for `received`."""
    rows = pl.concat([existing, received], how="diagonal_relaxed")
    pairs = rows[len(existing) :].join(rows[: len(existing)], on="record_id", suffix=" before")
    names = [name for name in rows.columns if name != "record_id"]
    pairs = pairs.filter(pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name} before")) for name in names))
    lost_ends = (
        pl.col(name).is_null() & pl.col(f"{name} before").is_not_null() for name in _END_COLUMNS if name in names
    )
    return pairs.select(
        "record_id",
        is_older=(pl.col("updated_time before") > _UPDATED_TIME).fill_null(False),
        is_newer=(pl.col("updated_time before") < _UPDATED_TIME).fill_null(False),
        reopens=~_IS_DELETED & pl.any_horizontal(False, *lost_ends),
    )


def _combine_kinds(versions: Mapping[str, pl.DataFrame], options: StandardOptions) -> pl.DataFrame:
    """Return `StayRecords.rows` for the records in `versions`."""
    id_types = dict.fromkeys(("record_id", "patient_id", "admission_id", "stay_id"), pl.String())
    admissions = add_missing_columns(versions.get("admission", pl.DataFrame()), id_types)
    frames = [pl.DataFrame(schema=dict.fromkeys(("kind", "patient_id", "stay_id"), pl.String))]
    for kind, rows in sorted(versions.items()):
        ids = add_missing_columns(rows, id_types)
        admission_ids = match_ids(ids["admission_id"], admissions["record_id"]).rename("record_id").to_frame()
        inherited_ids = admission_ids.join(admissions, on="record_id", how="left", maintain_order="left")["patient_id"]
        patient_ids = ids["record_id"] if kind in ("patient", "death") else ids["patient_id"].fill_null(inherited_ids)
        is_stay = kind == ("admission" if options.stays == "hospital" else "unit")
        is_stay = is_stay or (kind == "admission" and "is_icu_stay" in rows.columns and rows["is_icu_stay"].any())
        stay_ids = ids["stay_id"].fill_null(ids["record_id"]) if is_stay else ids["stay_id"].clear(len(ids))
        rows = rows.select(pl.all().name.prefix(f"{kind}.")).with_columns(patient_id=patient_ids, stay_id=stay_ids)
        frames.append(pl.concat([rows.clear(1), rows]).with_columns(kind=pl.lit(kind)))
    return pl.concat(frames, how="diagonal")
