"""The baselines' samples and splits. They use icuflow's calibration patients, so that they fit the same rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from benchmarks.studies import CALIBRATION_SHARE, DAILY, LOOKAHEADS
from benchmarks.windows import with_polars_grid
from benchmarks.windows.records import Records
from icuflow.models.patient_splits import hash_patient_ids, sample_patients


@dataclass(frozen=True)
class Split:
    """The sample indices of one fit. The final model has no `site` and no `test`."""

    hours: int
    site: str | None
    train: np.ndarray
    calibration: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class BaselineSamples:
    matrix: np.ndarray
    labels: dict[int, np.ndarray]
    sites: np.ndarray
    patients: np.ndarray

    @classmethod
    def from_records(cls, records: Records) -> Self:
        stays = pl.read_parquet(records.stays)
        stays = stays.with_columns(patient=hash_patient_ids("0:" + stays["stay_id"]))
        rows = with_polars_grid.compute_features(DAILY, records).join(stays, on="stay_id", maintain_order="left")
        hours_remaining = rows["minutes"] / 60 - rows["hour"]
        labels = {hours: (rows["died"] & (hours_remaining <= hours)).cast(pl.Int8).to_numpy() for hours in LOOKAHEADS}
        matrix = rows.select(DAILY.columns).to_numpy(order="c")
        return cls(matrix, labels, rows["site"].to_numpy().astype(str), rows["patient"].to_numpy())

    def iter_splits(self, lookaheads: tuple[int, ...] = LOOKAHEADS) -> Iterator[Split]:
        for hours in lookaheads:
            for site in (*np.unique(self.sites).tolist(), None):
                development_rows = np.flatnonzero(self.sites != site)
                is_calibration = sample_patients(
                    self.patients[development_rows], self.labels[hours][development_rows], CALIBRATION_SHARE, seed=0
                )
                yield Split(
                    hours,
                    site,
                    development_rows[~is_calibration],
                    development_rows[is_calibration],
                    np.flatnonzero(self.sites == site),
                )
