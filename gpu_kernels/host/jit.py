"""How serial host code is compiled. Unlike the CPU backend's kernels, it may allocate."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from gpu_kernels.compile_cache import compile_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_DIR = str(compile_cache_dir(Path(__file__).parent))


def compiled(function: Function) -> Function:
    """The function releases the GIL, and its machine code is cached on disk."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_DIR
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = usual
