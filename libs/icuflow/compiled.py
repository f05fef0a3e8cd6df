"""The decorators of all Numba code."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast
from zlib import crc32

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

from icuflow.execution.private_api import NUMBA_NO_REFERENCE_COUNTING

to_unsigned = np.uint64
"""Casts an index so that Numba omits the check for negative indices."""


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, and cache the machine code on disk so that a host compiles it once."""
    # Numba notices a change to the kernel's own file, but not to those of the functions that it calls.
    function.__qualname__ += f"_{_hash_kernel_sources(Path(function.__code__.co_filename).parent)}"
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no directory is writable for the cache
        return cast(F, numba.njit(**options)(function))


def compile_inner_loop[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` without reference counting. Only kernels may call it, and it must allocate no array.

    LLVM inlines it, since a call would pass each field of each array as a separate argument.
    """
    return cast(F, register_jitable(**NUMBA_NO_REFERENCE_COUNTING, forceinline=True, error_model="numpy")(function))


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` so that Numba inlines it into the kernels that call it."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@intrinsic
def count_set_bits(typing_context: Any, word: Any) -> Any:
    """Return the population count of the uint64 `word`, as an int64. Only compiled code can call it."""
    return numba.int64(numba.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@cache
def _hash_kernel_sources(package_directory: Path) -> str:
    """Hash the modules in `package_directory` that contain compiled code."""
    sources = (path.read_bytes() for path in sorted(package_directory.glob("*.py")))
    return f"{crc32(b''.join(source for source in sources if b'icuflow.compiled' in source)):08x}"
