"""Reads the caller's rows in place, whatever their dtype, so that each kernel compiles only once."""

from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined
from gpu_kernels.backends.cpu.simd import (
    Vec,
    convert,
    interleave,
    item,
    lane_numbers,
    load,
    load_first,
    prefetch,
    reinterpret,
    store,
    where,
)
from gpu_kernels.common import Array
from gpu_kernels.compile_cache import read_only

CHUNK = 8  # Columns read at once. It is the same on every processor, and so is the order of sums.
Eight: TypeAlias = tuple[Vec, Vec, Vec, Vec, Vec, Vec, Vec, Vec]

_LINE_BYTES, _PREFETCHED_LINES = 64, 16
_HALF_SIGN, _HALF_MAGNITUDE, _HALF_INFINITY = 0x8000, 0x7FFF, 0x7C00
_HALF_REBIAS = 2.0 ** (127 - 15)


class RowView(NamedTuple):
    """Of the three views, only the one that `itemsize` names has rows."""

    doubles: Array
    singles: Array
    half_bits: Array  # Numba has no float16.
    moves: Array  # (n, 2) or empty: what to subtract from each float16 row, then what to multiply it by
    itemsize: int
    n_rows: int
    n_features: int


_NO_ROWS = [read_only(np.empty((0, 0), dtype)) for dtype in (np.float64, np.float32, np.uint16)]
_KINDS = {empty.itemsize: kind for kind, empty in enumerate(_NO_ROWS)}
_NO_MOVES = np.empty((0, 2))


def view_rows(array: Array) -> RowView:
    views, kind = _NO_ROWS.copy(), _KINDS[array.itemsize]
    views[kind] = read_only(array.view(views[kind].dtype))
    return RowView(views[0], views[1], views[2], _NO_MOVES, array.itemsize, *array.shape)


@inlined
def read(rows: RowView, row: int, column: int) -> Vec:
    """`CHUNK` values from `column` on, as float64, with zeros past the end of the row."""
    if rows.itemsize == 8:
        return _load_chunk(rows.doubles, row, column)
    if rows.itemsize == 4:
        return convert(_load_chunk(rows.singles, row, column), np.float64)
    values = convert(_widen_fp16(_load_chunk(rows.half_bits, row, column)), np.float64)
    if len(rows.moves):
        moved = convert((values - item(rows.moves, (row, 0))) * item(rows.moves, (row, 1)), np.float32)
        return where(lane_numbers(CHUNK) < rows.n_features - column, convert(moved, np.float64), 0)
    return values


@inlined
def transpose(staged: Array, tile: Array) -> None:
    """Fill the (d, lanes) `tile` from the (lanes, padded d) `staged`."""
    for column in range(0, len(tile), CHUNK):
        for lane in range(0, len(staged), CHUNK):
            _transpose_square(staged, tile, column, lane)


@inlined
def _transpose_square(staged: Array, tile: Array, column: int, lane: int) -> None:
    a, b = load(staged, (lane, column), CHUNK), load(staged, (lane + 1, column), CHUNK)
    c, d = load(staged, (lane + 2, column), CHUNK), load(staged, (lane + 3, column), CHUNK)
    e, f = load(staged, (lane + 4, column), CHUNK), load(staged, (lane + 5, column), CHUNK)
    g, h = load(staged, (lane + 6, column), CHUNK), load(staged, (lane + 7, column), CHUNK)
    a, b, c, d, e, f, g, h = transposed((a, b, c, d, e, f, g, h))
    for place in range(column, min(column + CHUNK, len(tile))):
        store(tile, (place, lane), a)
        a, b, c, d, e, f, g = b, c, d, e, f, g, h


@inlined
def transposed(eight: Eight) -> Eight:
    """A square of eight vectors of eight lanes."""
    for _ in range(3):  # Each round rotates the bits of a value's position by one.
        a, b, c, d, e, f, g, h = eight
        eight = interleave(a, e) + interleave(b, f) + interleave(c, g) + interleave(d, h)
    return eight


@inlined
def prefetch_cell(rows: RowView, row: int, column: int) -> None:
    """The cell may lie past the end."""
    if rows.itemsize == 8:
        prefetch(rows.doubles, (row, column))
    elif rows.itemsize == 4:
        prefetch(rows.singles, (row, column))
    else:
        prefetch(rows.half_bits, (row, column))


@inlined
def prefetch_row(rows: RowView, row: int) -> None:
    """Start fetching a row that will be read soon, out of sequence."""
    line_columns = _LINE_BYTES >> (rows.itemsize // 4 + 1)  # Dividing by the item size would be slow.
    last = min(rows.n_features, _PREFETCHED_LINES * line_columns) - 1
    column = 0
    while column < last:
        prefetch_cell(rows, row, column)
        column += line_columns
    prefetch_cell(rows, row, last)  # Rows do not start on cache lines, so even a short one may span two.


@inlined
def _load_chunk(array: Array, row: int, column: int) -> Vec:
    remaining = array.shape[1] - column
    if remaining >= CHUNK:
        return load(array, (row, column), CHUNK)
    return load_first(array, (row, column), CHUNK, remaining)


@inlined
def _widen_fp16(half_bits: Vec) -> Vec:
    """By integer steps, because not every processor has an instruction for it."""
    wide = convert(half_bits, np.int32)
    magnitude = wide & _HALF_MAGNITUDE
    value = reinterpret((magnitude << 13) | ((wide & _HALF_SIGN) << 16), np.float32) * _HALF_REBIAS
    return where(magnitude < _HALF_INFINITY, value, np.nan)
