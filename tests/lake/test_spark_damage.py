"""Damage to a lake in the delta-spark store."""

from pathlib import Path
from random import Random
from uuid import uuid4

import pyarrow as pa
import pytest

import icuflow
from icuflow.errors import DamagedLakeError
from icuflow.execution.thread_executor import ThreadExecutor
from icuflow.lake.lake import Lake
from icuflow.lake.manifest import Manifest
from icuflow.lake.spark_store import SparkStore
from icuflow.lake.store import Partition
from tests.lake.catalogs import clear_log_cache
from tests.lake.damage import damage_temporarily, delete_file, empty_file, flip_bit, truncate_file

SCHEMA = pa.schema({"stay_id": pa.string()})


def replace_records(lake, stay_id, extra_table=None):
    """Write as `ingest --replace` does, with fewer tables."""
    rows = pa.table([[stay_id]], schema=SCHEMA)
    with lake.open_transaction(replacing=True) as transaction:
        transaction.write_partitions("timelines", SCHEMA, ThreadExecutor(1).map(iter, [[Partition(0, rows)]]))
        if extra_table:
            transaction.write(extra_table, rows)
        transaction.replace_manifest(Manifest(source={"name": "table"}, concepts={}, present=(), extract_time=0))


def assert_damage_is_reported(spark, lake, table):
    clear_log_cache(spark)
    with pytest.raises(DamagedLakeError, match=rf"\ATable '{table}'.*--replace`\.\Z"):
        icuflow.open_lake(lake).frame("timelines")


@pytest.mark.cluster
def test_catalog_lake_reports_damage_and_recovers(spark):
    schema, random = f"lake_{uuid4().hex}", Random(0)
    directory = Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:"), f"{schema}.db")
    lake = Lake(f"catalog:{schema}")
    replace_records(lake, "first")
    old_files = set(directory.glob("*/**/*.parquet"))
    replace_records(lake, "second", extra_table="features_old")
    for table, data_damage, log_damage in (
        ("timelines", flip_bit, empty_file),
        ("manifest", truncate_file, delete_file),
    ):
        (data_file,) = set(directory.glob(f"{table}/**/*.parquet")) - old_files
        commit = max(directory.glob(f"{table}/_delta_log/*.json"))
        for path, damage in ((data_file, data_damage), (commit, log_damage)):
            with damage_temporarily(path, damage, random):
                assert_damage_is_reported(spark, Lake(lake.location), table)
    truncate_file(commit, random)
    clear_log_cache(spark)

    spark.sql(f"CREATE TABLE {schema}.users_clone USING delta TBLPROPERTIES ('icuflow.table' = 'timelines')")
    replace_records(lake, "third")
    icuflow.vacuum(lake)

    assert lake.read("timelines")["stay_id"].to_pylist() == ["third"]
    assert sorted(path.name for path in directory.iterdir()) == [
        "icuflow_blobs",
        "manifest",
        "timelines",
        "users_clone",
    ]


def test_uri_lake_recovers_from_a_damaged_log(spark, tmp_path):
    lake = Lake(tmp_path)
    lake.store = SparkStore(tmp_path.as_uri(), spark)
    replace_records(lake, "first")
    truncate_file(max(tmp_path.glob("timelines/_delta_log/*.json")), Random(0))
    assert_damage_is_reported(spark, lake, "timelines")
    replace_records(lake, "second")
    assert lake.read("timelines")["stay_id"].to_pylist() == ["second"]
