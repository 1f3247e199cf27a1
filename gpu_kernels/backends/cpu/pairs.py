"""Distances between all pairs of rows: stored, or summed by cluster.

Every distance is summed from coordinate gaps, never from norms and dot products, so copies are at
exactly 0 and close pairs need no recheck.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu import strip
from gpu_kernels.backends.cpu.elementary import exp, log
from gpu_kernels.backends.cpu.jit import aligned_empty, aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.simd import (
    WIDE_BYTES,
    Vec,
    absolute,
    convert,
    full,
    lane_numbers,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    store_lanes,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP, four_from, strip_sums
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core, Fold

# Sums restart after this many columns, which keeps float32's rounding error under 1e-5 up to the width
# below. Wider rows are measured in float64.
_DEPTH = 64
_MAX_FLOAT32_FEATURES = 4096
_BLOCK_ROWS = 64  # Rows that share one trip over the tiles.
_BAND_BYTES = 32 * 1024  # Tiles that stay in the first-level cache meanwhile.

_SQUARES, _ABSOLUTE, _LARGEST, _POWERS, _MISMATCHES, _JACCARD = map(int, Fold)


class _Pairs(NamedTuple):
    rows: Array  # (n + padding, d)
    tiles: Array  # the other rows, transposed: (tiles, d, lanes)
    n_rows: int
    n_others: int
    fold: int
    root: bool
    divisor: float
    p: float


def pairwise(
    rows: Array, others: Array | None, core: Core, out: Array, threads: Threads, progress: Progress
) -> None:
    pairs = _prepare(rows, rows if others is None else others, core)
    flat = np.asarray(out).reshape(-1)
    threads.run(
        lambda start, stop: _store(start, stop, pairs, others is None, flat),
        -(-len(rows) // _BLOCK_ROWS),
        _BLOCK_ROWS * _row_ns(pairs),
        lambda done: progress("distances", done if others is not None else 1 - (1 - done) ** 2),
    )


def cluster_distances(
    rows: Array, core: Core, starts: Array, threads: Threads, progress: Progress
) -> tuple[Array, Array]:
    pairs = _prepare(rows, rows, core)
    n_tiles, _, lanes = pairs.tiles.shape
    own, nearest = aligned_empty((2, n_tiles * lanes), np.float64)
    starts = np.array(starts, np.int64)
    threads.run(
        lambda start, stop: _sum_by_cluster(start, stop, pairs, starts, own, nearest),
        n_tiles,
        lanes * _row_ns(pairs),
        lambda done: progress("silhouette", done),
    )
    return own[: len(rows)], nearest[: len(rows)]


def _prepare(rows: Array, others: Array, core: Core) -> _Pairs:
    n_features = rows.shape[1]
    is_wide = rows.itemsize == 8 or n_features > _MAX_FLOAT32_FEATURES
    dtype = np.dtype(np.float64 if is_wide else np.float32)
    padded = aligned_zeros((len(rows) + STRIP, n_features), dtype)
    padded[: len(rows)] = rows

    lanes = WIDE_BYTES // dtype.itemsize
    tiles = aligned_empty((round_up(len(others), lanes) // lanes, n_features, lanes), dtype)
    by_row, n_whole = tiles.transpose(0, 2, 1), len(others) // lanes
    by_row[:n_whole] = others[: n_whole * lanes].reshape(n_whole, lanes, n_features)
    by_row[n_whole:] = 0
    by_row[n_whole:, : len(others) % lanes] = others[n_whole * lanes :]
    settings = int(core.fold), core.root, float(core.divisor), float(core.p)
    return _Pairs(padded, tiles, len(rows), len(others), *settings)


def _row_ns(pairs: _Pairs) -> float:
    return float(pairs.n_others * (0.5 + pairs.rows.shape[1] * (1.0 if pairs.fold == _POWERS else 0.02)))


@kernel
def _store(start: int, stop: int, pairs: _Pairs, condensed: bool, out: Array) -> None:
    n_tiles, n_features, lanes = pairs.tiles.shape
    band = max(1, _BAND_BYTES // (n_features * WIDE_BYTES))
    for block in range(start * _BLOCK_ROWS, stop * _BLOCK_ROWS, _BLOCK_ROWS):
        for band_start in range(block // lanes if condensed else 0, n_tiles, band):
            for row in range(block, min(block + _BLOCK_ROWS, pairs.n_rows), STRIP):
                for tile in range(band_start, min(band_start + band, n_tiles)):
                    first, second, third, fourth = _distances(pairs, row, tile)
                    _store_row(pairs, condensed, out, row, tile * lanes, first)
                    _store_row(pairs, condensed, out, row + 1, tile * lanes, second)
                    _store_row(pairs, condensed, out, row + 2, tile * lanes, third)
                    _store_row(pairs, condensed, out, row + 3, tile * lanes, fourth)


@inlined
def _store_row(pairs: _Pairs, condensed: bool, out: Array, row: int, other: int, distances: Vec) -> None:
    if row >= pairs.n_rows:
        return
    index = condensed_index(pairs.n_rows, row, other) if condensed else row * pairs.n_others + other
    first_lane = row + 1 - other if condensed else 0
    end_lane = pairs.n_others - other
    if first_lane <= 0 and end_lane >= pairs.tiles.shape[2]:
        store(out, index, convert(distances, out))
    else:
        store_lanes(out, index, convert(distances, out), first_lane, end_lane)


@kernel
def condensed_index(n_rows: int, row: int, other: int) -> int:
    """Where the pair row < other lies in the condensed triangle."""
    return row * n_rows - (row + 1) * (row + 2) // 2 + other


@kernel
def _sum_by_cluster(start: int, stop: int, pairs: _Pairs, starts: Array, own: Array, nearest: Array) -> None:
    lanes = pairs.tiles.shape[2]
    zero = convert(wide_zero(pairs.tiles), np.float64)
    for tile in range(start, stop):
        numbers = lane_numbers(zero)
        own_sums, nearest_means = zero, zero + np.inf
        for cluster in range(len(starts) - 1):
            begin, end, sums = starts[cluster], starts[cluster + 1], zero
            for row in range(begin, end, STRIP):
                distances, second, third, fourth = _distances(pairs, row, tile)
                if row + 1 < end:
                    distances += second
                if row + 2 < end:
                    distances += third
                if row + 3 < end:
                    distances += fourth
                sums += convert(distances, np.float64)
            is_member = (begin - tile * lanes <= numbers) & (numbers < end - tile * lanes)
            own_sums = where(is_member, sums, own_sums)
            nearest_means = where(is_member, nearest_means, minimum(nearest_means, sums / (end - begin)))
        store(own, tile * lanes, own_sums)
        store(nearest, tile * lanes, nearest_means)


@inlined
def _distances(pairs: _Pairs, row: int, tile: int) -> tuple[Vec, Vec, Vec, Vec]:
    """From each of four rows to a tile's rows."""
    rows, others = pairs.rows, pairs.tiles[tile]
    n_features, zero = rows.shape[1], wide_zero(rows)
    if pairs.fold == _SQUARES:
        a, b, c, d = _long_sums(strip.SQUARED_GAP, rows, row, others)
    elif pairs.fold == _ABSOLUTE:
        a, b, c, d = _long_sums(strip.GAP, rows, row, others)
    elif pairs.fold in (_LARGEST, _POWERS):
        a, b, c, d = strip_sums(strip.LARGEST_GAP, rows, four_from(row), others, 0, 0, n_features, zero)
    else:
        a, b, c, d = strip_sums(strip.MISMATCH, rows, four_from(row), others, 0, 0, n_features, zero)

    if pairs.fold == _POWERS:
        for offset in range(STRIP):  # Rotating the four keeps one copy of this long code.
            a, b, c, d = b, c, d, _minkowski(rows, row + offset, others, a, pairs.p)
    elif pairs.fold == _JACCARD:
        used = strip_sums(strip.EITHER_NONZERO, rows, four_from(row), others, 0, 0, n_features, zero)
        a, b = a / maximum(used[0], 1), b / maximum(used[1], 1)
        c, d = c / maximum(used[2], 1), d / maximum(used[3], 1)

    if pairs.root:
        a, b, c, d = sqrt(a), sqrt(b), sqrt(c), sqrt(d)
    if pairs.divisor != 1:
        a, b, c, d = a / pairs.divisor, b / pairs.divisor, c / pairs.divisor, d / pairs.divisor
    return a, b, c, d


@inlined
def _long_sums(term: int, rows: Array, row: int, others: Array) -> tuple[Vec, Vec, Vec, Vec]:
    n_features, zero = rows.shape[1], wide_zero(rows)
    a, b, c, d = strip_sums(term, rows, four_from(row), others, 0, 0, min(_DEPTH, n_features), zero)
    for start in range(_DEPTH, n_features, _DEPTH):
        more = strip_sums(term, rows, four_from(row), others, 0, start, min(start + _DEPTH, n_features), zero)
        a, b, c, d = a + more[0], b + more[1], c + more[2], d + more[3]
    return a, b, c, d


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
    result, remaining = full(1, base, base), int(exponent)
    while remaining:
        if remaining & 1:
            result *= base
        base, remaining = base * base, remaining >> 1
    return result
