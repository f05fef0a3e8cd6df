"""Runs tasks on the driver's threads, without a JVM."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Lock
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from icuflow.execution.executor import KEYS_PER_TASK, BlobGroup, Executor, Job, KeyedBlob, TaskFunction
from icuflow.execution.shared_storage import SHARED_PATH_REMEDY
from icuflow.execution.spark_executor import upload_batches
from icuflow.storage.paths import StoragePath

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class ThreadJob[Value](Job[Value]):
    """A job whose tasks run on `thread_count` threads."""

    tasks: Sequence[Callable[[], Iterable[Value]]]
    thread_count: int

    def map_tasks[Output](self, function: TaskFunction[Value, Output]) -> Job[Output]:
        def run_task(task: Callable[[], Iterable[Value]]) -> Iterable[Output]:
            return function(iter(task()))

        return ThreadJob([partial(run_task, task) for task in self.tasks], self.thread_count)

    def collect(self) -> list[Value]:
        cancel_event = Event()

        def run_task(task: Callable[[], Iterable[Value]]) -> list[Value]:
            # After a failure or an interrupt, the other tasks stop at their next value.
            return [] if cancel_event.is_set() else list(takewhile(lambda _: not cancel_event.is_set(), task()))

        with ThreadPoolExecutor(self.thread_count) as pool:
            try:
                futures = [pool.submit(run_task, task) for task in self.tasks]
                for future in as_completed(futures):
                    future.result()
            finally:
                cancel_event.set()
        return [value for future in futures for value in future.result()]

    def to_frame(self: Job[pa.RecordBatch], spark: SparkSession, schema: pa.Schema) -> DataFrame:
        return upload_batches(spark, self.collect(), schema)


@dataclass(frozen=True)
class ThreadExecutor(Executor):
    """An executor with `thread_count` threads. Arrow, Polars, XGBoost and the Numba kernels release the GIL."""

    thread_count: int

    @property
    def slot_count(self) -> int:
        return self.thread_count

    def map[Item, Value](self, function: Callable[[Item], Iterable[Value]], items: Sequence[Item]) -> Job[Value]:
        return ThreadJob([partial(function, item) for item in items], self.thread_count)

    @contextmanager
    def shuffle(
        self,
        jobs: Sequence[Job[KeyedBlob]],
        key_count: int,
        spill_directory: Path | None,
        keys_per_task: int = KEYS_PER_TASK,
    ) -> Iterator[Job[BlobGroup]]:
        with TemporaryFile(dir=spill_directory) as file:  # it is unlinked, so a killed job leaves no file
            spill_file = _SpillFile(file)
            for job in jobs:
                job.flat_map(spill_file.write_blob).collect()
            keys = sorted({*range(key_count), *spill_file.extents})
            task_count = self.count_shuffle_tasks(key_count, keys_per_task)
            yield self.map(spill_file.read_groups, [keys[index::task_count] for index in range(task_count)])

    def check_shared_paths(self, paths: Iterable[str | StoragePath], remedy: str = SHARED_PATH_REMEDY) -> None:
        """Do nothing: threads see the driver's files."""


class _SpillFile:
    """The blobs of a shuffle. Any number of threads may write them, and afterwards read them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, Lock()
        self.extents: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For each key, the offset and size of each of its blobs."""

    def write_blob(self, keyed_blob: KeyedBlob) -> Iterable[None]:
        with self._lock:
            self.extents[keyed_blob.key].append((self._file.tell(), self._file.write(keyed_blob.blob)))
        return [None]  # each value is a point at which the task can be cancelled

    def read_groups(self, keys: Iterable[int]) -> Iterator[BlobGroup]:
        for key in keys:
            yield BlobGroup(key, [self._read_blob(*extent) for extent in self.extents.get(key, ())])

    def _read_blob(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)
