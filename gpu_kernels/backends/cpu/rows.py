"""Reads the caller's rows in place, whatever their dtype, so that each kernel compiles only once."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined
from gpu_kernels.backends.cpu.simd import Vec, convert, load, load_first, prefetch, reinterpret, where
from gpu_kernels.common import Array

CHUNK = 8  # Columns read at once. It is the same on every processor, and so is the order of sums.

_HALF_SIGN, _HALF_MAGNITUDE, _HALF_INFINITY = 0x8000, 0x7FFF, 0x7C00
_HALF_REBIAS = 2.0 ** (127 - 15)


class Rows(NamedTuple):
    """Of the three views, only the one that `itemsize` names has rows."""

    doubles: Array
    singles: Array
    half_bits: Array  # Numba has no float16.
    itemsize: int
    n_rows: int
    n_features: int


def view_rows(array: Array) -> Rows:
    views = []
    for dtype in map(np.dtype, (np.float64, np.float32, np.uint16)):
        view = array.view(dtype) if dtype.itemsize == array.itemsize else np.empty((0, 0), dtype)
        view.flags.writeable = False  # Numba would compile a second variant for a memory-mapped file.
        views.append(view)
    return Rows(views[0], views[1], views[2], array.itemsize, array.shape[0], array.shape[1])


@inlined
def read(rows: Rows, row: int, column: int) -> Vec:
    """`CHUNK` values from `column` on, as float64, with zeros past the end of the row."""
    if rows.itemsize == 8:
        return _load_chunk(rows.doubles, row, column)
    if rows.itemsize == 4:
        return convert(_load_chunk(rows.singles, row, column), np.float64)
    return convert(_widen_halves(_load_chunk(rows.half_bits, row, column)), np.float64)


@inlined
def prefetch_row(rows: Rows, row: int) -> None:
    """Start fetching a row that will be read soon, out of sequence."""
    for column in range(0, min(rows.n_features, 16 * CHUNK), CHUNK):
        if rows.itemsize == 8:
            prefetch(rows.doubles, (row, column))
        elif rows.itemsize == 4:
            prefetch(rows.singles, (row, column))
        else:
            prefetch(rows.half_bits, (row, column))


@inlined
def _load_chunk(array: Array, row: int, column: int) -> Vec:
    remaining = array.shape[1] - column
    if remaining >= CHUNK:
        return load(array, (row, column), CHUNK)
    return load_first(array, (row, column), CHUNK, remaining)


@inlined
def _widen_halves(half_bits: Vec) -> Vec:
    """By integer steps, because not every processor has an instruction for it."""
    wide = convert(half_bits, np.int32)
    magnitude = wide & _HALF_MAGNITUDE
    value = reinterpret((magnitude << 13) | ((wide & _HALF_SIGN) << 16), np.float32) * _HALF_REBIAS
    return where(magnitude < _HALF_INFINITY, value, np.nan)
