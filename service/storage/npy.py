"""Writing `.npy` files that are larger than memory."""

import io
import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.common import Array


def header(shape: tuple[int, ...], dtype: DTypeLike) -> bytes:
    """What precedes the values of a row-major array."""
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), fields)
    return buffer.getvalue()


def mapped(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def save(path: Path, array: Array) -> None:
    """Like `np.save`, which hides the cause when the disk is full."""
    with path.open("wb") as file:
        file.write(header(array.shape, array.dtype))
        file.write(np.ascontiguousarray(array).data)


def allocate(path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """A writable array backed by a new file."""
    start = header(shape, dtype)
    with path.open("wb") as file:
        file.write(start)
        # Without this, a full disk would be a SIGBUS at some later write to the map.
        os.posix_fallocate(file.fileno(), 0, len(start) + math.prod(shape) * np.dtype(dtype).itemsize)
    return np.asarray(np.load(path, mmap_mode="r+"))
