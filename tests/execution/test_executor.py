"""The contract that both executors implement."""

import random
from itertools import count

import pyarrow as pa
import pytest

from icuflow.errors import DamagedLakeError
from icuflow.execution.executor import KeyedBlob
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.execution.thread_executor import ThreadExecutor


@pytest.fixture(params=["threads", "spark"])
def executor(request, spark):
    return ThreadExecutor(2) if request.param == "threads" else SparkExecutor(spark)


def test_values_are_collected_in_task_order(executor):
    assert executor.map(range, [3, 0, 2]).flat_map(lambda value: [-value]).collect() == [0, -1, -2, 0, -1]
    assert executor.map(range, [3, 0, 2]).map_tasks(lambda values: [sum(values)]).collect() == [3, 0, 1]
    assert executor.run_tasks(abs, []) == []


def test_a_shuffle_groups_every_blob_under_its_key(executor, tmp_path):
    generator = random.Random(0)
    blobs = [KeyedBlob(generator.choice([-1, 0, 2, 5]), generator.randbytes(size)) for size in range(40)]
    jobs = [executor.map(iter, [blobs[:10], blobs[10:25]]), executor.map(iter, [blobs[25:]])]
    with executor.shuffle(jobs, 6, tmp_path) as job:
        groups = job.flat_map(lambda group: [(group.key, sorted(map(bytes, group.blobs)))]).collect()

    expected = [(key, sorted(blob.blob for blob in blobs if blob.key == key)) for key in range(-1, 6)]
    assert sorted(groups) == expected
    assert not any(tmp_path.iterdir())


def test_record_batches_become_a_dataframe(executor, spark):
    job = executor.map(lambda value: [pa.record_batch({"value": [value, None]})], [1, 2])
    frame = job.to_frame(spark, pa.schema([("value", pa.int64())]))
    assert frame.toArrow()["value"].to_pylist() == [1, None, 2, None]


def test_an_error_of_a_task_keeps_its_type_and_message(executor):
    message = "events.csv ends early.\n\n\tat line 3 SQLSTATE µ"

    def raise_error(_):
        raise DamagedLakeError(message)

    with pytest.raises(DamagedLakeError) as raised:
        executor.run_tasks(raise_error, [0])
    assert str(raised.value) == message


def test_a_failure_cancels_endless_tasks_on_other_threads():
    with pytest.raises(TypeError):
        ThreadExecutor(2).map(count, [0, "not a number", 0]).collect()
