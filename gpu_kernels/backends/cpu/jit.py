"""The two ways in which this backend compiles a function with Numba.

Both turn off Numba's reference counting, whose atomic operations would make threads fight over every
shared array. So compiled code cannot allocate: its caller passes the scratch arrays in. Neither allows
fast-math, which would undo compensated sums and error bounds.
"""

import math
from typing import cast

import numba
import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.common import Array
from gpu_kernels.compile_cache import Function, cached_njit

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE_LINE = 64


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and its machine code is cached on disk."""
    return cached_njit(function, **_OPTIONS)


def inlined(function: Function) -> Function:
    """A part of a kernel. Inlining lets LLVM drop the branches on its constant arguments."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line: a vector load that straddles two costs double."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % _CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
