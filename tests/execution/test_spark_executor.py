import os
import sys
from zipfile import ZipFile
from zipimport import zipimporter

import pytest

from icuflow.errors import IcuflowError
from icuflow.execution import session
from icuflow.execution.executor import KeyedBlob
from icuflow.execution.shared_storage import require_shared_path
from icuflow.execution.spark_executor import SparkExecutor


def test_an_executor_that_cannot_see_the_drivers_directory_says_so(spark, tmp_path):
    with pytest.raises(IcuflowError, match=r"\AAn executor cannot see .* or a catalog.\Z"):
        SparkExecutor(spark).run_tasks(require_shared_path, [tmp_path / "marker"])


def test_a_library_that_executors_lack_is_named(spark):
    with pytest.raises(IcuflowError, match="The executors' Python lacks 'not_installed'"):
        SparkExecutor(spark).run_tasks(__import__, ["not_installed"])


def test_the_users_session_is_used_as_it_is(spark):
    settings = spark.conf.getAll
    assert session.get_spark_session() is spark
    assert spark.conf.getAll == settings


def test_workers_of_a_session_that_icuflow_did_not_start_keep_their_global_state(spark, monkeypatch, tmp_path):
    def add_zip_importer(_):
        sys.path_importer_cache[archive] = zipimporter(archive)
        return os.getpid()

    def check_zip_importer(_):
        return os.getpid(), sys.path_importer_cache.pop(archive, None) is not None

    archive = str(tmp_path / "library.zip")
    ZipFile(archive, "w").close()
    assert session.is_owned_session(spark)
    monkeypatch.setattr(session, "_OWNER_SETTING", "spark.icuflow.unset")
    worker_ids = SparkExecutor(spark).run_tasks(add_zip_importer, range(2))
    checks = SparkExecutor(spark).run_tasks(check_zip_importer, range(8))
    assert {worker_id for worker_id, has_importer in checks if has_importer} == set(worker_ids)


def test_each_key_gets_its_own_task_however_few_slots_there_are(spark):
    executor = SparkExecutor(spark)
    blobs = executor.map(lambda key: [KeyedBlob(key, b"x")], [3, 10])
    with executor.shuffle([blobs], 11, None, keys_per_task=1) as groups:
        task_keys = groups.map_tasks(lambda groups: [[group.key for group in groups]]).collect()
    assert task_keys == [[key] for key in range(11)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 0),
        ({"spark.dynamicAllocation.enabled": "true"}, 32),
        ({"spark.databricks.clusterUsageTags.clusterScalingType": "autoscaling"}, 32),
        (
            {
                "spark.dynamicAllocation.enabled": "TRUE",
                "spark.dynamicAllocation.maxExecutors": "4",
                "spark.executor.cores": "4",
            },
            16,
        ),
    ],
)
def test_an_autoscaling_cluster_is_planned_for_at_its_full_size(spark, settings, expected):
    other_session = spark.newSession()
    other_session.conf.set("spark.sql.legacy.setCommandRejectsSparkCoreConfs", "false")
    for key, value in settings.items():
        other_session.conf.set(key, value)
    assert session.estimate_max_slot_count(other_session) == expected
    assert SparkExecutor(other_session).slot_count == max(2, expected)


def test_spark_3_is_rejected_before_any_job(monkeypatch):
    monkeypatch.setattr("pyspark.__version__", "3.5.5")
    with pytest.raises(IcuflowError, match=r"needs Spark 4\.0 or later, and this is Spark 3\.5\.5"):
        session.get_spark_session()
