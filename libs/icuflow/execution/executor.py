"""The interface that runs tasks. `policy.select_executor` chooses its implementation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from icuflow.execution.shared_storage import SHARED_PATH_REMEDY
from icuflow.storage.paths import StoragePath

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_SHUFFLE_TASKS_PER_SLOT = 4
KEYS_PER_TASK = 8

type TaskFunction[Input, Output] = Callable[[Iterator[Input]], Iterable[Output]]
"""Transforms all the values of one task. It must be picklable by cloudpickle."""


class KeyedBlob(NamedTuple):
    """One input of a shuffle."""

    key: int
    blob: bytes


class BlobGroup(NamedTuple):
    """One output of a shuffle: all the blobs of a key, in no particular order."""

    key: int
    blobs: list[bytes | pa.Buffer]


class Job[Value](ABC):
    """Tasks that each yield values. Nothing runs until `collect` is called or the DataFrame of `to_frame` is used."""

    @abstractmethod
    def map_tasks[Output](self, function: TaskFunction[Value, Output]) -> Job[Output]:
        """Return a job in which `function` transforms each task's values, within that task."""

    def flat_map[Output](self, function: Callable[[Value], Iterable[Output]]) -> Job[Output]:
        """Return a job in which each value is replaced by all that `function` yields for it."""
        return self.map_tasks(lambda values: (output for value in values for output in function(value)))

    @abstractmethod
    def collect(self) -> list[Value]:
        """Run the tasks and return their values, in task order.

        Raises:
            IcuflowError: The error that a task raised, with its type and message.
        """

    def iter_values(self) -> Iterator[Value]:
        """Yield the values of `collect`. If the tasks are remote, the driver holds those of one task at a time."""
        return iter(self.collect())

    @abstractmethod
    def to_frame(self: Job[pa.RecordBatch], spark: SparkSession, schema: pa.Schema) -> DataFrame:
        """Return this job's record batches, which must have `schema`, as a DataFrame of `spark`."""


class Executor(ABC):
    """Creates and runs jobs. A task accesses its data through its arguments or through shared files."""

    @property
    @abstractmethod
    def slot_count(self) -> int:
        """The number of tasks that can run at once, or could once an autoscaling cluster has grown."""

    @abstractmethod
    def map[Item, Value](self, function: Callable[[Item], Iterable[Value]], items: Sequence[Item]) -> Job[Value]:
        """Return a job with one task for each of `items`, which yields the values of `function(item)`."""

    @abstractmethod
    def shuffle(
        self,
        jobs: Sequence[Job[KeyedBlob]],
        key_count: int,
        spill_directory: Path | None,
        keys_per_task: int = KEYS_PER_TASK,
    ) -> AbstractContextManager[Job[BlobGroup]]:
        """Group blobs by key, without holding them all in memory.

        Args:
            jobs: Jobs of this executor.
            key_count: Every key in `range(key_count)` gets a group, even if it has no blobs.
            spill_directory: The directory to which threads spill. None is the system's temporary directory.
            keys_per_task: The most keys of `range(key_count)` in one task. With 1, each key has its own task.

        Returns:
            A context manager for the job that yields the groups, in ascending key order within each task.
        """

    @abstractmethod
    def check_shared_paths(self, paths: Iterable[str | StoragePath], remedy: str = SHARED_PATH_REMEDY) -> None:
        """Raise `IcuflowError`, ending in `remedy`, unless the tasks can see all of the driver's `paths`."""

    def count_shuffle_tasks(self, key_count: int, keys_per_task: int) -> int:
        """Return the number of tasks of a shuffle, which grows with `key_count` however few slots there are."""
        return max(1, min(key_count, _SHUFFLE_TASKS_PER_SLOT * self.slot_count), -(-key_count // keys_per_task))

    def run_tasks[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return `function(item)` for each of `items`, in order, with one task for each."""
        return self.map(lambda item: [function(item)], items).collect()
