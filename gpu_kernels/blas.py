"""Keeps BLAS and LAPACK from making an answer depend on the thread count."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, cast

_MAX_UNTHREADED_WIDTH = 16


def repeatable_blas(width: int) -> AbstractContextManager[object]:
    """They round by how they divide work among threads, so within this they get one."""
    if width <= _MAX_UNTHREADED_WIDTH:  # Setting the limit would take longer than the work.
        return nullcontext()
    return cast(AbstractContextManager[object], _blas_libraries().limit(limits=1))


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
