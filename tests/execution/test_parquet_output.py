import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from icuflow.errors import IcuflowError
from icuflow.execution.parquet_output import open_parquet_output, write_tables
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.execution.thread_executor import ThreadExecutor
from icuflow.storage.paths import get_arrow_location, resolve_path


class UnsharedExecutor(SparkExecutor):
    """Reports what a cluster without a shared disk does."""

    def check_shared_paths(self, paths, remedy=""):
        raise IcuflowError(remedy)


@pytest.fixture(params=["local", "s3"])
def directory(request, tmp_path):
    return resolve_path(request.getfixturevalue("bucket") if request.param == "s3" else tmp_path) / "new" / "dataset"


def write_numbers(directory, executor, numbers):
    with open_parquet_output(directory) as staging_directory:
        jobs = [executor.map(lambda value: [pa.table({"value": [12 // value]})], [number]) for number in numbers]
        write_tables(jobs, executor, staging_directory)


def read_numbers(directory):
    filesystem, name = get_arrow_location(directory)
    return sorted(pq.read_table(name, filesystem=filesystem)["value"].to_pylist())


def test_failure_leaves_no_file_and_a_complete_output_is_not_overwritten(directory):
    with pytest.raises(ZeroDivisionError):
        write_numbers(directory, ThreadExecutor(2), [1, 0])
    assert not any(path.is_file() for path in directory.parent.rglob("*"))
    write_numbers(directory, ThreadExecutor(2), [1, 2])
    with pytest.raises(IcuflowError, match="not an empty directory"):
        write_numbers(directory, ThreadExecutor(2), [3])
    assert read_numbers(directory) == [6, 12]


def test_running_output_cannot_be_read(directory):
    executor = ThreadExecutor(2)
    with open_parquet_output(directory) as staging_directory:
        write_tables([executor.map(lambda value: [pa.table({"value": [value]})], [1])], executor, staging_directory)
        with pytest.raises((FileNotFoundError, pa.ArrowInvalid)):
            read_numbers(directory)
    assert read_numbers(directory) == [1]


def test_driver_writes_the_files_that_tasks_cannot_reach(spark, tmp_path):
    write_numbers(tmp_path / "dataset", UnsharedExecutor(spark), [1, 2])
    assert read_numbers(tmp_path / "dataset") == [6, 12]
