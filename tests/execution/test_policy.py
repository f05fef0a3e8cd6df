import pytest

from icuflow.errors import IcuflowError
from icuflow.execution.policy import MAX_THREAD_VALUE_COUNT, select_executor
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.execution.thread_executor import ThreadExecutor


@pytest.mark.parametrize(
    ("mode", "value_count", "expected"),
    [
        ("", MAX_THREAD_VALUE_COUNT, ThreadExecutor),
        ("", MAX_THREAD_VALUE_COUNT + 1, SparkExecutor),
        ("", None, SparkExecutor),
        ("Spark", 1, SparkExecutor),
        ("threads", MAX_THREAD_VALUE_COUNT + 1, ThreadExecutor),
        ("threads", None, SparkExecutor),
    ],
)
def test_threads_run_only_small_local_jobs_unless_the_mode_says_otherwise(
    spark, monkeypatch, mode, value_count, expected
):
    monkeypatch.setenv("ICUFLOW_EXECUTOR", mode)
    assert type(select_executor(value_count, lambda: spark)) is expected


def test_an_unknown_mode_is_rejected(monkeypatch):
    monkeypatch.setenv("ICUFLOW_EXECUTOR", "thread")
    with pytest.raises(IcuflowError, match="ICUFLOW_EXECUTOR: unknown value 'thread'"):
        select_executor(1, pytest.fail)
