"""Checkpoints of finished fits, from which an interrupted study resumes. They contain no patient data."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from typing import TYPE_CHECKING, Protocol
from zipfile import BadZipFile, ZipFile

from icuflow.errors import IcuflowError
from icuflow.lake.store import Store, build_table_name
from icuflow.models.risk_model import RiskModel
from icuflow.settings import compute_fingerprint
from icuflow.storage.paths import StoragePath, remove_tree
from icuflow.training.fit import FitResult
from icuflow.training.jobs import INTERNAL, FitJob

if TYPE_CHECKING:
    from icuflow.lake.lake import Lake
    from icuflow.training.context import TrainingContext

_METADATA_FILE = "fit.json"


class CheckpointStore(Protocol):
    """The checkpoints of one study, by the keys of `compute_checkpoint_keys`."""

    def load(self, keys: Collection[str]) -> dict[str, FitResult]:
        """Return the fits of those of `keys` that have an intact checkpoint."""

    def save(self, fits: Mapping[str, FitResult]) -> None:
        """Write a checkpoint for each of `fits`. Raise `IcuflowError` if the write fails."""

    def delete_all(self) -> None:
        """Delete the study's checkpoints, if there are any."""


@dataclass(frozen=True)
class FileCheckpoints(CheckpointStore):
    """One ZIP file for each fit, in a lake that tasks access directly. Tasks can save to it."""

    directory: StoragePath

    def load(self, keys: Collection[str]) -> dict[str, FitResult]:
        blobs = {}
        with suppress(OSError):  # the directory does not exist yet
            for path in self.directory.glob("*.zip"):
                if path.stem in keys:
                    blobs[path.stem] = path.read_bytes()
        return _decode_fits(blobs)

    def save(self, fits: Mapping[str, FitResult]) -> None:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            for key, fit in fits.items():
                (self.directory / f"{key}.zip").write_bytes(_encode_fit(fit))
        except OSError as error:
            message = f"Cannot save a checkpoint in {self.directory}: {error.strerror}. Fix the cause and run again."
            raise IcuflowError(message) from None

    def delete_all(self) -> None:
        with suppress(OSError):
            remove_tree(self.directory)


@dataclass(frozen=True)
class TableCheckpoints(CheckpointStore):
    """A Delta table of ZIP files, in a lake that only Spark accesses. Only the driver can save to it."""

    store: Store
    table: str

    def load(self, keys: Collection[str]) -> dict[str, FitResult]:
        return _decode_fits({key: blob for key, blob in self.store.read_blobs(self.table).items() if key in keys})

    def save(self, fits: Mapping[str, FitResult]) -> None:
        self.store.append_blobs(self.table, {key: _encode_fit(fit) for key, fit in fits.items()})

    def delete_all(self) -> None:
        self.store.delete_blobs(self.table)


def open_checkpoint_store(context: TrainingContext) -> CheckpointStore:
    """Return the checkpoint store of the study of `context`, which is in the study's own lake."""
    if directory := get_checkpoint_directory(context.lake):
        return FileCheckpoints(directory / context.study.name)
    return TableCheckpoints(context.lake.store, build_table_name("checkpoints", context.study.name))


def get_checkpoint_directory(lake: Lake) -> StoragePath | None:
    """Return the parent of the checkpoint directories of `lake`, or None if its checkpoints are tables."""
    return lake.store.root / "_fits" if lake.store.root else None


def compute_checkpoint_keys(context: TrainingContext, jobs: Collection[FitJob]) -> dict[FitJob, str]:
    """Return a key for each of `jobs`, which matches only a fit of equal features, rows, settings, seed and code."""
    from icuflow.tracking.provenance import build_code_tags  # it imports MLflow, which tasks do not need

    tables = [
        key
        for cohort, features in context.list_feature_tables(INTERNAL)
        for key in (cohort.lake.location, features.table, cohort.lake.manifest.tables[features.table])
    ]
    patients_hash, seed = sha256(context.workload.patients.tobytes()).hexdigest(), context.study.seed
    input_hash = compute_fingerprint(*tables, patients_hash, str(seed), build_code_tags()["icuflow.code_digest"])
    plan_hashes = {
        plan: sha256(plan.packed_stays.tobytes() + plan.sample_counts.tobytes()).hexdigest()
        for plan in {job.plan for job in jobs}
    }
    return {
        job: compute_fingerprint(
            input_hash, plan_hashes[job.plan], repr((job.lookahead, job.config, job.data_parallel))
        )
        for job in jobs
    }


def _encode_fit(fit: FitResult) -> bytes:
    """Build the ZIP file in memory: object storage and Databricks Volumes allow only sequential writes."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in fit.model.to_files().items():
            archive.writestr(name, content)
        archive.writestr(_METADATA_FILE, json.dumps({key: value for key, value in vars(fit).items() if key != "model"}))
    return buffer.getvalue()


def _decode_fits(blobs: Mapping[str, bytes]) -> dict[str, FitResult]:
    """Return the fit in each of `blobs` that is neither truncated nor corrupt."""
    fits = {}
    for key, blob in blobs.items():
        # zipfile checks each member's CRC-32, and raises most of these for a corrupt header.
        with suppress(OSError, BadZipFile, EOFError, IcuflowError, KeyError, RuntimeError, ValueError):
            with ZipFile(BytesIO(blob)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            fits[key] = FitResult(RiskModel.from_files(files), **json.loads(files[_METADATA_FILE]))
    return fits
