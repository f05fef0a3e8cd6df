from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import icuflow
from tests.stages.exports import write_export


def assert_ingest_is_rejected(export_directory, location):
    with pytest.raises(icuflow.IcuflowError, match="'stays' that icuflow did not write"):
        icuflow.ingest("table", write_export(export_directory), location)


def test_foreign_directory_is_never_overwritten(tmp_path):
    table_directory = tmp_path / "lake/stays"
    pq.write_to_dataset(pa.table({"id": range(3)}), table_directory)
    assert_ingest_is_rejected(tmp_path / "export", tmp_path / "lake")
    assert pq.read_table(table_directory).num_rows == 3


def test_foreign_catalog_table_is_never_overwritten(spark, tmp_path):
    schema = f"foreign_{uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema}")
    spark.range(3).write.saveAsTable(f"{schema}.stays")
    assert_ingest_is_rejected(tmp_path / "export", f"catalog:{schema}")
    assert spark.table(f"{schema}.stays").count() == 3
