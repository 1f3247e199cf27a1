"""The tile loop under every primitive on pairs: distances from four rows to a tile of others, in any metric.

Every distance is summed from coordinate gaps, never from norms and dot products, so copies are at
exactly 0 and close pairs need no recheck.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu import strip
from gpu_kernels.backends.cpu.elementary import exp, log
from gpu_kernels.backends.cpu.jit import inlined
from gpu_kernels.backends.cpu.lookup import MatrixView, look_up, view_table
from gpu_kernels.backends.cpu.simd import (
    Vec,
    absolute,
    convert,
    full,
    item,
    load,
    maximum,
    minimum,
    sqrt,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP, Four, strip_sums
from gpu_kernels.backends.cpu.transposing import pack_tiles
from gpu_kernels.common import Array
from gpu_kernels.compile_cache import read_only
from gpu_kernels.interface.routes import MAX_FLOAT32_FEATURES
from gpu_kernels.metrics import MISSING, DistanceKernel, Reduction

# Sums restart after this many columns, which keeps float32's rounding error under 1e-5 up to
# `MAX_FLOAT32_FEATURES`.
_DEPTH = 64

_SQUARES, _ABSOLUTE, _LARGEST, _POWERS, _MISMATCHES, _JACCARD, _GOWER, _LOOKUP = map(int, Reduction)
# A rough time for one column of one pair.
_COLUMN_NS = {_POWERS: 1.0, _GOWER: 0.2, _LOOKUP: 2.0}


class Pairs(NamedTuple):
    rows: Array  # (n, d), read-only: the caller's own where the dtype allows
    tiles: Array  # the other rows, transposed: (tiles, d, lanes)
    n_rows: int
    n_others: int
    reduction: int
    root: bool
    divisor: float
    p: float
    columns: Array  # `GowerColumns.settings`; empty under the other reductions
    table: MatrixView


def pack_pairs(rows: Array, others: Array, distance_kernel: DistanceKernel) -> Pairs:
    n_features = rows.shape[1]
    is_wide = rows.itemsize == 8 or n_features > MAX_FLOAT32_FEATURES
    dtype = np.dtype(np.float64 if is_wide else np.float32)
    strips, tiles = read_only(np.ascontiguousarray(rows, dtype)), pack_tiles(others, dtype)
    settings = (
        int(distance_kernel.reduction),
        distance_kernel.root,
        float(distance_kernel.divisor),
        float(distance_kernel.p),
    )
    columns = np.empty((0, 4)) if distance_kernel.columns is None else distance_kernel.columns.settings.copy()
    return Pairs(strips, tiles, len(rows), len(others), *settings, columns, view_table(distance_kernel.table))


def row_ns(pairs: Pairs) -> float:
    return float(pairs.n_others * (0.5 + pairs.rows.shape[1] * _COLUMN_NS.get(pairs.reduction, 0.02)))


@inlined
def strip_distances(pairs: Pairs, row: int, tile: int) -> tuple[Vec, Vec, Vec, Vec]:
    """From each of four rows to a tile's rows. The last row stands in for any past the end."""
    rows, others, last = pairs.rows, pairs.tiles[tile], len(pairs.rows) - 1
    four = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
    n_features, zero = rows.shape[1], wide_zero(rows)
    if pairs.reduction == _SQUARES:
        a, b, c, d = _long_sums(strip.SQUARED_GAP, rows, four, others)
    elif pairs.reduction == _ABSOLUTE:
        a, b, c, d = _long_sums(strip.GAP, rows, four, others)
    elif pairs.reduction in (_LARGEST, _POWERS):
        a, b, c, d = strip_sums(strip.LARGEST_GAP, rows, four, others, 0, 0, n_features, zero)
    elif pairs.reduction in (_MISMATCHES, _JACCARD):
        a, b, c, d = strip_sums(strip.MISMATCH, rows, four, others, 0, 0, n_features, zero)
    else:
        a = b = c = d = zero

    if pairs.reduction in (_POWERS, _GOWER, _LOOKUP):
        for offset in range(STRIP):  # Rotating the four keeps one copy of this long code.
            a, b, c, d = b, c, d, _one_row(pairs, min(row + offset, last), others, a)
    elif pairs.reduction == _JACCARD:
        used = strip_sums(strip.EITHER_NONZERO, rows, four, others, 0, 0, n_features, zero)
        a, b = a / maximum(used[0], 1), b / maximum(used[1], 1)
        c, d = c / maximum(used[2], 1), d / maximum(used[3], 1)

    if pairs.root:
        a, b, c, d = sqrt(a), sqrt(b), sqrt(c), sqrt(d)
    if pairs.divisor == 2:  # Cosine and its relatives. Dividing takes as long as ten columns.
        a, b, c, d = a * 0.5, b * 0.5, c * 0.5, d * 0.5
    elif pairs.divisor != 1:
        a, b, c, d = a / pairs.divisor, b / pairs.divisor, c / pairs.divisor, d / pairs.divisor
    return a, b, c, d


@inlined
def _long_sums(term: int, rows: Array, four: Four, others: Array) -> tuple[Vec, Vec, Vec, Vec]:
    n_features, zero = rows.shape[1], wide_zero(rows)
    a, b, c, d = strip_sums(term, rows, four, others, 0, 0, min(_DEPTH, n_features), zero)
    for start in range(_DEPTH, n_features, _DEPTH):
        more = strip_sums(term, rows, four, others, 0, start, min(start + _DEPTH, n_features), zero)
        a, b, c, d = a + more[0], b + more[1], c + more[2], d + more[3]
    return a, b, c, d


@inlined
def _one_row(pairs: Pairs, row: int, others: Array, largest_gap: Vec) -> Vec:
    """The reductions that need too many registers to take four rows at once."""
    if pairs.reduction == _GOWER:
        return _gower(pairs.rows, row, others, pairs.columns)
    if pairs.reduction == _LOOKUP:
        return look_up(pairs.table, pairs.rows[row, 0], load(others, (0, 0), largest_gap))
    return _minkowski(pairs.rows, row, others, largest_gap, pairs.p)


@inlined
def _gower(rows: Array, row: int, others: Array, columns: Array) -> Vec:
    sums = weights = zero = wide_zero(rows)
    for column in range(rows.shape[1]):
        value = item(rows, (row, column))
        if value == MISSING:
            continue
        scale, cap = item(columns, (column, 0)), item(columns, (column, 1))
        floor, weight = item(columns, (column, 2)), item(columns, (column, 3))
        values = load(others, (column, 0), zero)
        is_usable = (values < MISSING) & (floor < maximum(values, value))
        sums = where(is_usable, sums + minimum(absolute(values - value) * scale, cap), sums)
        weights = where(is_usable, weights + weight, weights)
    return where(weights == 0, 0, sums / weights)


@inlined
def _minkowski(rows: Array, row: int, others: Array, largest_gap: Vec, p: float) -> Vec:
    """In units of the largest gap, no power can overflow."""
    largest = convert(largest_gap, np.float64)
    unit = 1 / maximum(largest, np.finfo(np.float64).tiny)
    sums = full(0, largest, largest)
    for column in range(rows.shape[1]):
        gaps = absolute(convert(load(others, (column, 0), largest), np.float64) - rows[row, column])
        sums += _power(minimum(gaps * unit, 1), p)
    return convert(largest * _power(sums, 1 / p), rows)


@inlined
def _power(base: Vec, exponent: float) -> Vec:
    if exponent != int(exponent) or exponent > 1024:
        return where(base == 0, 0, exp(log(base) * exponent))
    return whole_power(base, int(exponent))


@inlined
def whole_power(base: Vec, exponent: int) -> Vec:
    result, remaining = full(1, base, base), exponent
    while remaining:
        if remaining & 1:
            result *= base
        base, remaining = base * base, remaining >> 1
    return result
