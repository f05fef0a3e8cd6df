"""Propagates a task's error to the driver with its type, although Spark passes on only the text of an exception."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from icuflow import errors
from icuflow.errors import DiskFullError, IcuflowError, find_disk_full_cause
from icuflow.execution.private_api import serialize_function

if TYPE_CHECKING:
    from icuflow.execution.executor import TaskFunction

_DELIMITER = "@icuflow-task-error@"


def encode_task_errors[Input, Output](
    function: TaskFunction[Input, Output],
) -> Callable[[Iterator[Input]], Iterator[Output]]:
    """Wrap `function` so that its user-facing errors carry a payload for `translate_spark_errors`.

    The wrapper is pickled by value and uses only the standard library, so it also runs where icuflow is not installed.
    """
    pickled_function, delimiter = serialize_function(function), _DELIMITER

    def run_task(inputs: Iterator[Input]) -> Iterator[Output]:
        try:
            yield from pickle.loads(pickled_function)(inputs)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError):
                payload = {"module": error.name}
            elif names := [base.__name__ for base in type(error).__mro__ if base.__module__ == "icuflow.errors"]:
                payload = {"type": names[0], "message": str(error)}
            else:
                raise
            raise RuntimeError(delimiter + json.dumps(payload).encode().hex() + delimiter) from error

    return run_task


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Raise the error of a failed task as the task raised it, without Spark's stack traces.

    Raises:
        IcuflowError: The task's own error, or one that names a package that the executors lack.
        DiskFullError: If a task or the JVM ran out of disk space.
    """
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if cause := find_disk_full_cause(error):
            raise DiskFullError(f"Spark could not write: {cause}. Free some space and run again.") from None
        _, *encoded_fields = str(error).split(_DELIMITER, 2)
        if len(encoded_fields) < 2:
            raise
        raise _decode_error(json.loads(bytes.fromhex(encoded_fields[0]))) from None


def _decode_error(payload: dict[str, str]) -> Exception:
    if "module" in payload:
        return IcuflowError(
            f"The executors' Python lacks '{payload['module']}'. Install icuflow on every node, or ship its "
            "environment with --archives, and set PYSPARK_PYTHON to that Python (see docs/spark-submit.md)."
        )
    return getattr(errors, payload["type"])(payload["message"])
