"""A lake of the direct store that other tools maintain: OPTIMIZE, VACUUM, expired logs and deletion vectors."""

import errno
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import icuflow
from icuflow.errors import DamagedLakeError, LakeUnavailableError
from icuflow.lake.log_history import truncate_log
from icuflow.lake.path_store import PathStore
from icuflow.lake.store import Snapshot
from icuflow.storage.delta import open_delta_table
from icuflow.storage.paths import resolve_path
from tests.lake.damage import compute_features, read_tables, write_stays


@pytest.fixture(params=["path", "s3"])
def root(request, tmp_path):
    location = tmp_path / "lake" if request.param == "path" else request.getfixturevalue("bucket")
    icuflow.ingest("table", write_stays(tmp_path / "records"), location)
    return resolve_path(location)


def optimize_table(directory, expires_log):
    """Rewrite every file with statistics, and delete the old ones."""
    open_delta_table(directory).alter.set_table_properties({"delta.dataSkippingNumIndexedCols": "32"})
    open_delta_table(directory).optimize.z_order(["stay_id"])
    assert open_delta_table(directory).vacuum(0, dry_run=False, enforce_retention_duration=False)
    if expires_log:
        truncate_log(directory)


def read_sorted_tables(root):
    tables = read_tables(str(root)).items()
    return {name: rows.sort_by("stay_id") if "stay_id" in rows.column_names else rows for name, rows in tables}


def find_text(root, text):
    """Return the names of the files that hold `text`, as bytes or as Parquet values."""
    contents = {str(path): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    for name in (name for name in contents if name.endswith(".parquet")):
        contents[name] += str(pq.read_table(pa.BufferReader(contents[name])).to_pylist()).encode()
    return [name for name, content in contents.items() if text.encode() in content]


@pytest.mark.parametrize("expires_log", [False, True])
def test_a_lake_works_after_an_outside_optimize_and_vacuum(root, tmp_path, expires_log):
    expected_tables = read_sorted_tables(root)
    for table in ("stays", "timelines"):
        optimize_table(root / table, expires_log)
    assert read_sorted_tables(root) == expected_tables
    assert any("_delta_log" in name for name in find_text(root, "SECRET-0"))
    assert icuflow.forget("p-SECRET-0", str(root)) == 1
    assert not find_text(root, "SECRET-0")
    lake = icuflow.ingest("table", write_stays(tmp_path / "increment", 2, 6), str(root), append=True)
    table = compute_features(lake)
    assert set(read_tables(lake)[table]["stay_id"].to_pylist()) == {f"SECRET-{index}" for index in range(1, 8)}


@pytest.mark.parametrize("expires_log", [False, True])
def test_rows_that_no_manifest_committed_are_never_read(root, expires_log):
    lake = icuflow.open_lake(str(root))
    with lake.store.acquire_write_lock():  # as a job does that is then killed
        lake.store.write("stays", lake.read("stays").slice(1))
    optimize_table(root / "stays", expires_log)
    with pytest.raises(DamagedLakeError, match="Table 'stays'"):
        read_tables(str(root))


def test_deletion_vectors_hide_rows_and_a_vacuum_erases_them(spark, tmp_path):
    rows = spark.range(0, 40, 1, 2).selectExpr("concat('patient-', id, ';') AS patient_id")
    rows.write.format("delta").option("delta.enableDeletionVectors", "true").save(str(tmp_path / "stays"))
    spark.sql(f"DELETE FROM delta.`{tmp_path}/stays` WHERE patient_id IN ('patient-0;', 'patient-7;')")
    assert list(tmp_path.rglob("deletion_vector*.bin"))
    store, snapshot = PathStore(tmp_path, lambda: spark), Snapshot("stays", 1)
    expected_ids = sorted(f"patient-{index};" for index in range(40) if index not in (0, 7))
    assert sorted(store.read(snapshot)["patient_id"].to_pylist()) == expected_ids
    assert sorted(store.read_frame(snapshot).toArrow()["patient_id"].to_pylist()) == expected_ids
    with store.acquire_write_lock():
        store.vacuum(snapshot)
    assert sorted(store.read(snapshot)["patient_id"].to_pylist()) == expected_ids
    assert find_text(tmp_path, "patient-0;") + find_text(tmp_path, "patient-7;") == []


def test_a_mount_without_hard_links_is_rejected_before_any_work(tmp_path, monkeypatch):
    def reject_link(*arguments):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(Path, "hardlink_to", reject_link)
    with pytest.raises(LakeUnavailableError, match=r"no hard links.*s3://"):
        icuflow.ingest("table", write_stays(tmp_path / "records"), tmp_path / "lake")
    assert not (tmp_path / "lake").exists()
