"""The framing of one array in a MAT-file of level 5. SciPy's writer would need the array in memory."""

import math
import struct

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels import InputError
from service.core.problems import in_bytes

_MAX_BYTES = 2**31 - 1024  # The format's 2 GB for one variable includes its framing.
_INT8, _INT32, _UINT32, _MATRIX = 1, 5, 6, 14
_LOGICAL = 0x200
# The array's class, and the type of its data.
_CODES = {
    "bool": (9 | _LOGICAL, 2),
    "int32": (12, 5),
    "int64": (14, 12),
    "float32": (7, 7),
    "float64": (6, 9),
}


def written_dtype(dtype: DTypeLike) -> np.dtype[np.generic]:
    """Narrow types widen to the nearest of those above."""
    dtype = np.dtype(dtype)
    return (
        dtype
        if dtype.name in _CODES
        else np.promote_types(dtype, np.float32 if dtype.kind == "f" else np.int32)
    )


def require_fit(shape: tuple[int, ...], dtype: DTypeLike) -> None:
    if (size := math.prod(shape) * written_dtype(dtype).itemsize) > _MAX_BYTES:
        message = f"A .mat file holds at most 2 GB, and this array is {in_bytes(size)}."
        raise InputError("too_large_for_mat", f"{message} Download it as .npy or .csv.")


def framing(name: str, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> tuple[bytes, bytes]:
    """What goes before and after the values, which are in column-major order."""
    array_class, data_type = _CODES[dtype.name]
    size = math.prod(shape) * dtype.itemsize
    description = (
        _element(_UINT32, struct.pack("<II", array_class, 0))
        + _element(_INT32, struct.pack(f"<{len(shape)}i", *shape))
        + _element(_INT8, name.encode())
        + struct.pack("<II", data_type, size)
    )
    padding = bytes(-size % 8)
    file_header = b"MATLAB 5.0 MAT-file, written by Julei".ljust(116) + bytes(8) + b"\x00\x01IM"
    return file_header + struct.pack(
        "<II", _MATRIX, len(description) + size + len(padding)
    ) + description, padding


def _element(data_type: int, content: bytes) -> bytes:
    return struct.pack("<II", data_type, len(content)) + content + bytes(-len(content) % 8)
