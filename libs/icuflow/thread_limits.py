"""Limits BLAS and OpenMP to one thread, so that floating-point sums do not depend on the number of cores."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def limit_native_threads() -> AbstractContextManager[object]:
    """Return a context in which BLAS and OpenMP use one thread.

    The BLAS limit is process-wide, so enter this context before starting threads that enter it too.
    """
    return _get_controller().limit(limits=1)


@cache
def _get_controller() -> ThreadpoolController:
    """List the loaded libraries only once: doing so while another thread imports an extension can deadlock."""
    import scipy.linalg  # noqa: F401 (it loads SciPy's own BLAS)

    return ThreadpoolController()
