from uuid import uuid4

import pytest
import yaml
from deltalake import DeltaTable

import icuflow
from icuflow.cli import main
from icuflow.lake.exports import TableExport
from icuflow.lake.lake import Lake
from tests.lake.catalogs import read_all_content
from tests.lake.damage import STUDY, write_stays


def export_features(directory, lake, output):
    (directory / "study.yaml").write_text(yaml.safe_dump(STUDY))
    main(["features", str(directory / "study.yaml"), "--lake", lake.location, "--output", output])


@pytest.mark.cluster
def test_export_of_a_catalog_lake_is_a_wide_table_in_its_schema(spark, tmp_path):
    schema = f"lake_{uuid4().hex}"
    lake = icuflow.ingest("table", write_stays(tmp_path / "export"), f"catalog:{schema}")
    export_features(tmp_path, lake, "wide")
    expected = icuflow.build_features(STUDY, lake)
    assert "heart_rate_mean_24h" in expected.columns
    assert sorted(spark.table(f"{schema}.wide").select(expected.columns).collect()) == sorted(expected.collect()) != []
    with pytest.raises(SystemExit, match="stays exists and is not an earlier export"):
        export_features(tmp_path, lake, "stays")


@pytest.mark.cluster
def test_forget_erases_the_patient_from_an_export(spark, tmp_path):
    lake = icuflow.ingest("table", write_stays(tmp_path / "export"), tmp_path / "lake")
    export_features(tmp_path, lake, str(tmp_path / "wide"))
    icuflow.ingest("table", tmp_path / "export", lake, replace=True)
    icuflow.forget("p-SECRET-3", lake)
    content = read_all_content(tmp_path / "wide")
    assert b"SECRET-3" not in content and b"SECRET-4" in content
    assert "heart_rate_mean_24h" in [field.name for field in DeltaTable(tmp_path / "wide").schema().fields]


def test_invalid_or_occupied_output_is_rejected(spark, tmp_path):
    lake = Lake(tmp_path / "lake")
    with pytest.raises(icuflow.IcuflowError, match="--output: expected"):
        TableExport(lake, "a table; DROP")
    with pytest.raises(icuflow.IcuflowError, match="is not an earlier export"):
        TableExport(lake, str(write_stays(tmp_path / "export"))).require_replaceable()
