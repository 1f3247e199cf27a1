"""Turns rows into columns, eight by eight in registers."""

import numpy as np
from numpy.typing import DTypeLike

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.rows import Eight, RowView, read, transposed, view_rows
from gpu_kernels.backends.cpu.simd import WIDE_BYTES, convert, full, load_first, store_lanes
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array

SIDE = 8


def pack_tiles(rows: Array, dtype: DTypeLike, threads: Threads | None = None) -> Array:
    """Floating-point rows transposed into (tiles, d, lanes), the last tile padded with zeros."""
    lanes = WIDE_BYTES // np.dtype(dtype).itemsize
    tiles = aligned_empty((-(-len(rows) // lanes), rows.shape[1], lanes), dtype)
    tiles[len(rows) // lanes :] = 0
    view = view_rows(np.ascontiguousarray(rows))
    if threads:
        threads.run(
            lambda start, stop: _pack(start, stop, view, tiles), len(tiles), lanes * rows.shape[1] / 4
        )
    else:
        _pack(0, len(tiles), view, tiles)
    return tiles


@kernel
def _pack(start: int, stop: int, rows: RowView, tiles: Array) -> None:
    lanes, last = tiles.shape[2], rows.n_rows - 1
    for first in range(start * lanes, min(stop * lanes, rows.n_rows), min(SIDE, lanes)):
        tile, lane, count = tiles[first // lanes], first % lanes, min(lanes, rows.n_rows - first)
        for column in range(0, rows.n_features, SIDE):
            a = b = c = d = e = f = g = h = full(0, SIDE, tiles)
            for row in range(first, first + SIDE):  # Rotating keeps one copy of the code that reads.
                a, b, c, d, e, f, g = b, c, d, e, f, g, h
                h = convert(read(rows, min(row, last), column), tiles)
            _store_columns((a, b, c, d, e, f, g, h), tile, column, lane, rows.n_features - column, count)


@inlined
def transpose_rows(
    source: Array, rows: Array, begin: int, end: int, target: Array, top: int, left: int
) -> None:
    """Set `target[top + j, left + i]` to `source[rows[i], begin + j]`, up to column `end`."""
    last = len(rows) - 1
    for first in range(0, len(rows), SIDE):
        for column in range(begin, end, SIDE):
            count = end - column
            eight = (
                load_first(source, (rows[first], column), SIDE, count),
                load_first(source, (rows[min(first + 1, last)], column), SIDE, count),
                load_first(source, (rows[min(first + 2, last)], column), SIDE, count),
                load_first(source, (rows[min(first + 3, last)], column), SIDE, count),
                load_first(source, (rows[min(first + 4, last)], column), SIDE, count),
                load_first(source, (rows[min(first + 5, last)], column), SIDE, count),
                load_first(source, (rows[min(first + 6, last)], column), SIDE, count),
                load_first(source, (rows[min(first + 7, last)], column), SIDE, count),
            )
            _store_columns(eight, target, top + column - begin, left + first, count, len(rows) - first)


@inlined
def _store_columns(eight: Eight, target: Array, top: int, left: int, height: int, width: int) -> None:
    """Write the vectors as columns, as far as they fit `height` and `width`."""
    eight = transposed(eight)
    for row in range(SIDE):
        if row < height:
            store_lanes(target, (top + row, left), eight[row], 0, width)
