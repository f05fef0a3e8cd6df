"""The policy that selects the thread executor or the Spark executor."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.execution.executor import Executor
from icuflow.execution.session import count_local_cores
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.execution.thread_executor import ThreadExecutor

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MAX_THREAD_VALUE_COUNT = 100_000_000
"""Above this, starting a local Spark is a small part of the job, and its workers do not contend for one GIL."""
SAMPLED_CELLS_PER_VALUE = 4
"""This many stored feature cells count as one value if a job only samples from them."""
_MODES = ("auto", "threads", "spark")


def select_executor(value_count: int | None, get_session: Callable[[], SparkSession]) -> Executor:
    """Choose threads for a small job where Spark would only run locally, and Spark otherwise.

    `ICUFLOW_EXECUTOR=spark` always chooses Spark. `ICUFLOW_EXECUTOR=threads` removes the size limit.

    Args:
        value_count: The estimated number of event rows or feature cells that the job reads. None if only Spark can
            read its input or write its output.
        get_session: Returns the Spark session. It is called only if Spark is chosen.

    Raises:
        IcuflowError: If `ICUFLOW_EXECUTOR` has an unknown value, or Spark is chosen and cannot start.
    """
    mode = os.environ.get("ICUFLOW_EXECUTOR", "").lower() or "auto"
    if mode not in _MODES:
        raise IcuflowError(f"ICUFLOW_EXECUTOR: {format_unknown_name('value', mode, _MODES)}")
    fits_threads = value_count is not None and (value_count <= MAX_THREAD_VALUE_COUNT or mode == "threads")
    if fits_threads and mode != "spark" and (core_count := count_local_cores()):
        return ThreadExecutor(core_count)
    return SparkExecutor(get_session())
