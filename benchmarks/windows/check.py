"""Two engines' outputs must be equal, up to the rounding of float32."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.windows.jobs import Job

_KEYS = ["stay_id", "hour"]


def require_equal(job: Job, engine: str, files: list[Path], reference: list[Path]) -> None:
    expected_keys, actual_keys = _read_sorted_keys(reference), _read_sorted_keys(files)
    if not expected_keys.select(_KEYS).equals(actual_keys.select(_KEYS)):
        raise AssertionError(f"{engine} and icuflow have different samples in the {job.name} job.")
    for name in job.columns:
        expected, actual = _read_column(reference, name, expected_keys), _read_column(files, name, actual_keys)
        has_same_nulls = actual.dtype == pl.Float32 and actual.is_null().equals(expected.is_null())
        if not (has_same_nulls and np.allclose(actual.drop_nulls(), expected.drop_nulls(), rtol=1e-6, atol=2e-4)):
            raise AssertionError(f"{engine} and icuflow differ in {name}.")


def _read_sorted_keys(files: list[Path]) -> pl.DataFrame:
    return pl.scan_parquet(files, glob=False).select(_KEYS).with_row_index().sort(_KEYS).collect()


def _read_column(files: list[Path], name: str, keys: pl.DataFrame) -> pl.Series:
    return pl.scan_parquet(files, glob=False).select(name).collect()[name].rechunk().gather(keys["index"])
