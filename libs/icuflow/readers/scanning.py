"""Plans the executor jobs that scan source tables. Tasks open files directly; Spark reads catalogs and frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from icuflow.execution.executor import Executor, Job
from icuflow.execution.spark_executor import SparkJob
from icuflow.execution.sql import quote_identifier
from icuflow.readers.arrow_types import convert_to_frame
from icuflow.readers.batch import Batch, Split, coalesce_batches
from icuflow.readers.table import ColumnSelection


@dataclass(frozen=True)
class Scan[Value]:
    """A function over the batches of a column selection."""

    selection: ColumnSelection
    function: Callable[[Iterator[Batch]], Iterable[Value]]
    """Runs once in each task, on that task's batches."""
    needs_one_task: bool = False
    run_column: str | None = None
    """The alias of a column whose runs of equal values must each be in one task."""

    def plan_splits(self, slot_count: int) -> list[Split]:
        """Return the input of each task, for a table in files and an executor with `slot_count` slots."""
        if self.needs_one_task:
            return [self.selection.plan_single_split()]
        if self.run_column:
            return self.selection.plan_aligned_splits(slot_count, self.run_column)
        return self.selection.plan_splits(slot_count)


def estimate_row_count(selections: Iterable[ColumnSelection]) -> int | None:
    """Return the estimated number of rows in the tables of `selections`, or None if Spark reads one."""
    tables = [selection.table for selection in selections]
    return sum(table.row_estimate for table in tables) if all(table.files for table in tables) else None


def plan_scan_jobs[Value](executor: Executor, scans: Sequence[Scan[Value]]) -> list[Job[Value]]:
    """Return jobs of `executor` that together yield the values of all `scans`.

    Raises:
        IcuflowError: If the tasks cannot access the tables' files.
    """
    jobs = [_plan_spark_job(scan) for scan in scans if not scan.selection.table.files]
    file_scans = [scan for scan in scans if scan.selection.table.files]
    file_scans.sort(key=lambda scan: -scan.selection.table.row_estimate)
    if file_scans:
        files = [file for scan in file_scans for file in scan.selection.table.files]
        if paths := [file.path for file in files if file.path]:
            executor.check_shared_paths(paths)
        splits = (scan.plan_splits(executor.slot_count) for scan in file_scans)
        tasks = [(index, split) for index, scan_splits in enumerate(splits) for split in scan_splits]
        jobs.append(executor.map(partial(_scan_split, [scan.function for scan in file_scans]), tasks))
    return jobs


def _scan_split[Value](
    functions: Sequence[Callable[[Iterator[Batch]], Iterable[Value]]], task: tuple[int, Split]
) -> Iterable[Value]:
    function_index, read_split = task
    return functions[function_index](read_split())


def _plan_spark_job[Value](scan: Scan[Value]) -> Job[Value]:
    selection, table = scan.selection, scan.selection.table

    def convert_batch(rows: pa.RecordBatch) -> Batch:
        return selection.normalize_batch(Batch(convert_to_frame(rows), lambda _: table.location))

    assert table.spark_input.frame is not None
    frame = table.spark_input.frame.select(*map(quote_identifier, selection.match_header(table.header)))
    if scan.needs_one_task:
        frame = frame.repartition(1)
    elif scan.run_column:
        key_selection = ColumnSelection(table, {scan.run_column: selection.columns[scan.run_column]})
        key = quote_identifier(key_selection.match_header(table.header)[0])
        frame = frame.repartition(key).sortWithinPartitions(key)
    return SparkJob(frame, lambda batches: scan.function(coalesce_batches(map(convert_batch, batches))))
