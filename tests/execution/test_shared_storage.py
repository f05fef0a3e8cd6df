from pathlib import Path

from icuflow.execution.shared_storage import to_hadoop_path


def test_on_databricks_spark_is_given_a_volume_as_it_is_and_any_other_folder_as_a_file(monkeypatch):
    volume = Path("/Volumes/main/icu/staging")
    assert to_hadoop_path(volume) == f"file:{volume}"
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    assert [to_hadoop_path(volume), to_hadoop_path(Path("/shared/a"))] == [str(volume), "file:/shared/a"]
