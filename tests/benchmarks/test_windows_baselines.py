"""The baselines that need no JVM. The benchmark itself checks every engine against icuflow."""

import polars as pl
import pytest

from benchmarks.windows import with_duckdb, with_polars, with_polars_grid
from benchmarks.windows.check import require_equal
from benchmarks.windows.jobs import DAILY, HOURLY
from benchmarks.windows.records import Records, write_records


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    directory = tmp_path_factory.mktemp("records")
    write_records(30, directory)
    return Records(directory)


def run_engine(engine, job, records, directory):
    directory.mkdir()
    engine.run(job, records, directory)
    return sorted(directory.iterdir())


@pytest.mark.parametrize("job", [HOURLY, DAILY], ids=lambda job: job.name)
@pytest.mark.parametrize("engine", [with_duckdb, with_polars], ids=["duckdb", "polars"])
def test_the_baselines_agree(engine, job, records, tmp_path):
    reference = run_engine(with_polars_grid, job, records, tmp_path / "grid")
    require_equal(job, "the engine", run_engine(engine, job, records, tmp_path / "other"), reference)


@pytest.mark.parametrize(
    "change",
    [pl.col("ph_p50_24h") + 0.001, pl.col("ph_p50_24h_lag1").fill_null(7.4), pl.col("hour") + 1],
    ids=["value", "gap", "sample"],
)
def test_the_check_notices_a_difference(change, records, tmp_path):
    reference = run_engine(with_polars_grid, DAILY, records, tmp_path / "grid")
    pl.read_parquet(reference).with_columns(change).write_parquet(tmp_path / "changed.parquet")
    with pytest.raises(AssertionError, match="the engine and icuflow"):
        require_equal(DAILY, "the engine", [tmp_path / "changed.parquet"], reference)
