"""The `Medoids`. Each lane of a vector is a candidate, so a row adds to one cluster's sums in one step."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.simd import (
    Vec,
    convert,
    full,
    item,
    load,
    maximum,
    minimum,
    store,
    store_lanes,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.backends.interface.medoids import Nearest, Swaps, stored_matrix_bytes
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core

_BLOCK_ROWS = 64  # Rows whose distances to a tile of candidates wait in the first-level cache.
_STORED_PAIR_NS = 1.0


class _Scratch(NamedTuple):
    """One task's working arrays."""

    distances: Array  # (_BLOCK_ROWS, lanes)
    losses: Array  # float64 (k, lanes): what each medoid's rows would lose if it left


class CpuMedoids:
    batch_size = 256

    def __init__(self, rows: Array, threads: Threads, core: Core) -> None:
        self._rows, self._threads, self._core = rows, threads, core
        self._pairs = pack_pairs(rows, rows, core)
        self._matrix = np.empty((0, 0), self._pairs.rows.dtype)  # Stays empty when working from tiles.

    def nearest(self, medoids: Array, progress: Progress) -> Nearest:
        padded = np.concatenate([medoids, np.zeros(STRIP, np.int64)])
        pairs = self._pairs._replace(rows=self._pairs.rows[padded], n_rows=len(medoids))
        n_tiles, _, lanes = pairs.tiles.shape
        labels, distances = np.empty(n_tiles * lanes, np.int32), np.empty((2, n_tiles * lanes))
        self._threads.run(
            lambda start, stop: _two_nearest(start, stop, pairs, labels, distances),
            n_tiles,
            len(medoids) * row_ns(pairs) / n_tiles,
            lambda done: progress("assign", done),
        )
        n_rows = len(self._rows)
        return Nearest(len(medoids), labels[:n_rows], distances[0, :n_rows], distances[1, :n_rows])

    def best_swaps(self, nearest: Nearest, candidates: Array, progress: Progress) -> Swaps:
        matrix = self._stored_matrix(progress)
        tiles = pack_pairs(self._rows[:0], self._rows[candidates], self._core).tiles
        pairs = self._pairs._replace(tiles=tiles, n_others=len(candidates))
        n_tiles, _, lanes = tiles.shape
        swaps = Swaps(np.empty(n_tiles * lanes), np.empty(n_tiles * lanes, np.int32))

        def weigh(start: int, stop: int) -> None:
            scratch = _Scratch(
                aligned_empty((_BLOCK_ROWS, lanes), tiles.dtype),
                aligned_empty((nearest.k, lanes), np.float64),
            )
            _weigh(start, stop, pairs, matrix, candidates, nearest, scratch, swaps)

        candidate_ns = len(matrix) * _STORED_PAIR_NS or row_ns(self._pairs)
        self._threads.run(weigh, n_tiles, lanes * candidate_ns, lambda done: progress("swap", done))
        return Swaps(swaps.changes[: len(candidates)], swaps.leavers[: len(candidates)])

    def _stored_matrix(self, progress: Progress) -> Array:
        n_rows, n_features = self._rows.shape
        fits = stored_matrix_bytes(n_rows, n_features, self._matrix.itemsize, self._core.fold)
        if fits and not self._matrix.size:
            pairs, matrix = self._pairs, np.empty((n_rows, n_rows), self._matrix.dtype)
            n_tiles, _, lanes = pairs.tiles.shape

            def fill(start: int, stop: int) -> None:
                _fill(start, stop, pairs, aligned_empty((_BLOCK_ROWS, lanes), matrix.dtype), matrix)

            self._threads.run(
                fill, n_tiles, lanes * row_ns(pairs), lambda done: progress("distances", done**2)
            )
            self._matrix = matrix
        return self._matrix


@kernel
def _two_nearest(start: int, stop: int, pairs: Pairs, labels: Array, distances: Array) -> None:
    """The strips are medoids, and the tiles are all the rows."""
    lanes, zero = pairs.tiles.shape[2], wide_zero(pairs.tiles)
    for tile in range(start, stop):
        label, first, second = full(0, zero, labels), zero + np.inf, zero + np.inf
        for strip in range(0, pairs.n_rows, STRIP):
            a, b, c, d = strip_distances(pairs, strip, tile)
            for medoid in range(strip, min(strip + STRIP, pairs.n_rows)):
                label = where(a < first, medoid, label)
                first, second = minimum(first, a), minimum(second, maximum(first, a))
                a, b, c = b, c, d
        store(labels, tile * lanes, label)
        store(distances, (0, tile * lanes), convert(first, np.float64))
        store(distances, (1, tile * lanes), convert(second, np.float64))


@kernel
def _fill(start: int, stop: int, pairs: Pairs, distances: Array, matrix: Array) -> None:
    """Measure a tile against the rows up to its end, and write each distance to both triangles."""
    lanes, zero = pairs.tiles.shape[2], wide_zero(pairs.tiles)
    for tile in range(start, stop):
        first = tile * lanes
        width = min(lanes, pairs.n_rows - first)
        for begin in range(0, first + width, _BLOCK_ROWS):
            end = min(begin + _BLOCK_ROWS, first + width)
            _measure(pairs, tile, begin, end, distances)
            for row in range(begin, end):
                store_lanes(matrix, (row, first), load(distances, (row - begin, 0), zero), 0, width)
            for lane in range(width):
                for row in range(begin, end):
                    matrix[first + lane, row] = item(distances, (row - begin, lane))


@kernel
def _weigh(
    start: int,
    stop: int,
    pairs: Pairs,
    matrix: Array,
    candidates: Array,
    nearest: Nearest,
    scratch: _Scratch,
    swaps: Swaps,
) -> None:
    """The strips are all the rows, and the tiles are candidates."""
    lanes, zero = pairs.tiles.shape[2], convert(wide_zero(pairs.tiles), np.float64)
    for tile in range(start, stop):
        gains = zero
        for medoid in range(nearest.k):
            store(scratch.losses, (medoid, 0), zero)
        for begin in range(0, pairs.n_rows, _BLOCK_ROWS):
            end = min(begin + _BLOCK_ROWS, pairs.n_rows)
            if len(matrix):
                _recall(matrix, candidates[tile * lanes : (tile + 1) * lanes], begin, end, scratch.distances)
            else:
                _measure(pairs, tile, begin, end, scratch.distances)
            gains = _add_rows(nearest, begin, end, scratch, gains)

        least_loss, leaver = zero + np.inf, full(0, zero, swaps.leavers)
        for medoid in range(nearest.k):
            loss = load(scratch.losses, (medoid, 0), zero)
            least_loss, leaver = minimum(least_loss, loss), where(loss < least_loss, medoid, leaver)
        store(swaps.changes, tile * lanes, least_loss - gains)
        store(swaps.leavers, tile * lanes, leaver)


@inlined
def _measure(pairs: Pairs, tile: int, begin: int, end: int, distances: Array) -> None:
    for row in range(begin, end, STRIP):
        a, b, c, d = strip_distances(pairs, row, tile)
        store(distances, (row - begin, 0), a)
        store(distances, (row - begin + 1, 0), b)
        store(distances, (row - begin + 2, 0), c)
        store(distances, (row - begin + 3, 0), d)


@inlined
def _recall(matrix: Array, candidates: Array, begin: int, end: int, distances: Array) -> None:
    """Lanes past the last candidate keep what they held; their results are dropped."""
    for lane in range(len(candidates)):
        candidate = candidates[lane]
        for offset in range(end - begin):
            distances[offset, lane] = item(matrix, (candidate, begin + offset))


@inlined
def _add_rows(nearest: Nearest, begin: int, end: int, scratch: _Scratch, gains: Vec) -> Vec:
    for row in range(begin, end):
        label, first = item(nearest.labels, row), item(nearest.first, row)
        excess = convert(load(scratch.distances, (row - begin, 0), gains), np.float64) - first
        gains -= minimum(excess, 0)
        loss = minimum(maximum(excess, 0), item(nearest.second, row) - first)
        store(scratch.losses, (label, 0), load(scratch.losses, (label, 0), gains) + loss)
    return gains
