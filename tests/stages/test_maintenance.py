from pathlib import Path
from uuid import uuid4

import pytest

import icuflow
from icuflow.features.materialization import materialize_features
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest
from tests.builders import list_events
from tests.lake.catalogs import read_all_content
from tests.stages.exports import write_export
from tests.stages.test_features import STUDY


def assert_forget_erases_one_patient(lake, directory):
    assert b"PATIENT-0003-ZQ" in read_all_content(directory)
    assert icuflow.forget("PATIENT-0003-ZQ", lake) == 2
    content = read_all_content(directory)
    ids = (b"PATIENT-0003", b"STAY-0006", b"STAY-0007", b"STAY-0008")
    assert [identifier for identifier in ids if identifier in content] == [b"STAY-0008"]
    assert len(lake.read("timelines", ["stay_id"])) == 118


def test_forget_at_a_path_erases_old_versions_and_features(tmp_path):
    export, study = write_export(tmp_path / "export"), icuflow.load_study(STUDY)
    lake = icuflow.ingest("table", export, lake=tmp_path / "lake")
    # The second ingest retires this feature table, and leaves earlier versions of the other tables.
    materialize_features(icuflow.load_study(STUDY | {"clock": "charted"}), lake)
    icuflow.ingest("table", export, lake=lake)
    materialize_features(study, lake)

    assert_forget_erases_one_patient(lake, tmp_path / "lake")

    features = materialize_features(study, lake)
    assert (features.flow[0][1], features.row_count, len(lake.read(features.table))) == (118, 118 * 47, 118 * 47)


@pytest.mark.cluster
def test_forget_in_a_catalog_erases_the_patient(spark, tmp_path):
    schema = f"lake_{uuid4().hex}"
    warehouse = Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:"))
    lake = icuflow.ingest("table", write_export(tmp_path / "export"), lake=f"catalog:{schema}")
    assert_forget_erases_one_patient(lake, warehouse / f"{schema}.db")


def test_vacuum_deletes_old_files_and_keeps_foreign_ones(tmp_path):
    export, directory = write_export(tmp_path / "export"), tmp_path / "lake"
    icuflow.ingest("table", export, lake=directory)
    file_count = len(list(directory.glob("timelines/*.parquet")))
    lake = icuflow.ingest("table", export, lake=directory)
    write_export(directory / "foreign")

    icuflow.vacuum(lake)

    assert len(list(directory.glob("timelines/*.parquet"))) == file_count
    assert len(list(list_events(lake.read("timelines")))) == 120
    assert (directory / "foreign/stays.csv").exists()
    with pytest.raises(icuflow.IcuflowError, match="1 of the 1 ids had no stay"):
        icuflow.forget("nobody", lake)


def test_in_a_catalog_no_job_writes_while_vacuum_deletes(spark):
    lake = Lake(f"catalog:lake_{uuid4().hex}")
    with lake.open_transaction() as transaction:
        transaction.replace_manifest(Manifest(source={"name": "table"}, concepts={}, present=(), extract_time=0))
    raises_conflict, raises_rejection = (
        pytest.raises(icuflow.IcuflowError, match=message) for message in ("Another job", "being vacuumed")
    )
    with raises_conflict, lake.open_transaction() as transaction:
        transaction.update_manifest(lake.manifest.model_copy(update={"extract_time": 1}))
        with Lake(lake.location).open_vacuum_transaction(), raises_rejection:
            Lake(lake.location).open_transaction().__enter__()
    assert not lake.refresh().vacuuming
