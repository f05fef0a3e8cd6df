"""What a platform does to a catalog's tables from outside, and a search of their files."""

import json
import os
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

DAY_SECONDS = 24 * 3600


def get_schema_directory(spark, lake):
    schema = lake.location.removeprefix("catalog:")
    return Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:"), f"{schema}.db")


def clear_log_cache(spark):
    """Make the session read the log as a new job would."""
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()


def age_files(spark, directory, days):
    """Make every file and commit under `directory` older by `days`."""
    for commit in directory.glob("*/_delta_log/*.json"):
        actions = list(map(json.loads, commit.read_text().splitlines()))
        for fields in (fields for action in actions for fields in action.values()):
            for key in fields.keys() & {"timestamp", "deletionTimestamp"}:
                fields[key] -= days * DAY_SECONDS * 1000
        status = commit.stat()
        commit.write_text("".join(f"{json.dumps(action)}\n" for action in actions))
        os.utime(commit, (status.st_atime, status.st_mtime))
        commit.with_name(f".{commit.name}.crc").unlink(missing_ok=True)
    for path in directory.rglob("*"):
        os.utime(path, (time.time(), path.stat().st_mtime - days * DAY_SECONDS))
    clear_log_cache(spark)


def run_outside_maintenance(spark, table_directories):
    """Compact and vacuum tables, as Databricks' predictive optimization does."""
    retention_check = "spark.databricks.delta.retentionDurationCheck.enabled"
    spark.conf.set(retention_check, "false")
    try:
        for directory in table_directories:
            spark.sql(f"OPTIMIZE delta.`{directory.as_uri()}`").collect()
            spark.sql(f"VACUUM delta.`{directory.as_uri()}` RETAIN 0 HOURS").collect()
    finally:
        spark.conf.unset(retention_check)


def read_all_content(directory):
    """Return every byte under `directory`, with the decompressed content of every Parquet file and of its blobs."""
    contents = []
    for path in (path for path in Path(directory).rglob("*") if path.is_file()):
        contents.append(path.read_bytes())
        if path.suffix == ".parquet":
            columns = pq.ParquetFile(path).read().to_pydict()
            blob_columns = [pa.ipc.open_stream(blob).read_all().to_pydict() for blob in columns.pop("blob", [])]
            contents.append(str([columns, blob_columns]).encode())
    return b"".join(contents)
