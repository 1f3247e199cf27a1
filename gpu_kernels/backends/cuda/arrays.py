"""Typed views of device memory. They hold no logic of CuPy's, so the emulator uses them unchanged."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class DeviceArray:
    """A C-contiguous array on the device. Only kernels and `Gpu`'s copies can read or write it.

    A fresh one starts on a 16-byte boundary. Its memory is released with the last view of it.
    """

    __slots__ = ("address", "dtype", "owner", "shape")

    def __init__(self, owner: Any, address: int, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.owner = owner
        self.address = address
        self.shape = shape
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> "DeviceArray":
        """A view of one entry, or a run of entries, along the first axis."""
        inner = self.shape[1:]
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                raise ValueError("a device view must be contiguous")
            shape = (max(stop - start, 0), *inner)
        else:
            start, shape = range(len(self))[index], inner
        offset = start * math.prod(inner) * self.dtype.itemsize
        return DeviceArray(self.owner, self.address + offset, shape, self.dtype)

    def reshape(self, *shape: int) -> "DeviceArray":
        """The same values in another shape, in which one length may be -1."""
        known = math.prod(length for length in shape if length != -1)
        shape = tuple(self.size // known if length == -1 else int(length) for length in shape)
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        return DeviceArray(self.owner, self.address, shape, self.dtype)

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        """The same bytes as a flat array of `dtype`, so that mixed results can share one read-back."""
        itemsize = np.dtype(dtype).itemsize
        if self.nbytes % itemsize or self.address % itemsize:
            raise ValueError(f"these bytes do not line up as {np.dtype(dtype)}")
        return DeviceArray(self.owner, self.address, (self.nbytes // itemsize,), dtype)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def real_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The dtype in which rows of `dtype` are computed on: `Real<T>` in common.cuh."""
    return np.promote_types(dtype, np.float32)
