"""Returns freed memory to the operating system. Spark reuses a worker, whose allocators would otherwise keep it."""

import ctypes
import sys

import pyarrow as pa


def release_unused_memory() -> None:
    """Release the free memory of Arrow's pool and, with glibc, of the heap that NumPy and XGBoost use."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim_heap := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim_heap(0)
