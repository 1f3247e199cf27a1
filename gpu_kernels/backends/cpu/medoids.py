"""The `Medoids`. Each lane of a vector is a candidate, so a row adds to one cluster's sums in one step."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.eager_swaps import swap_eagerly
from gpu_kernels.backends.cpu.jit import aligned_empty, aligned_zeros, inlined, kernel
from gpu_kernels.backends.cpu.pairs import measure_block, store_square
from gpu_kernels.backends.cpu.simd import (
    Vec,
    convert,
    full,
    item,
    load,
    load_first,
    maximum,
    minimum,
    prefetch,
    store,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.backends.cpu.transposing import pack_tiles, transpose_rows
from gpu_kernels.common import Array, Progress
from gpu_kernels.compile_cache import read_only
from gpu_kernels.interface.medoids import Swaps, TwoNearest, has_small_clusters, stored_matrix_bytes
from gpu_kernels.metrics import Dissimilarities, DistanceKernel

# A block takes one cache line from each candidate's stored row. Fetching more at once stalls the processor.
_BLOCK_ROWS, _ROWS_AHEAD = 8, 32
_STORED_PAIR_NS = 0.35


class _Scratch(NamedTuple):
    """One task's working arrays."""

    distances: Array  # (_BLOCK_ROWS, lanes)
    losses: Array  # float64 (k, lanes): what each medoid's rows would lose if it left


class CpuMedoids:
    batch_size = 256

    def __init__(self, rows: Array, threads: Threads, distance_kernel: DistanceKernel) -> None:
        self._rows, self._threads, self._distance_kernel = rows, threads, distance_kernel
        self._pairs = pack_pairs(rows, rows, distance_kernel)
        # Empty when working from tiles.
        self._matrix = read_only(_given_matrix(self._pairs.rows, distance_kernel.table))

    def nearest(self, medoids: Array, progress: Progress) -> TwoNearest:
        pairs, matrix, n_rows, k = self._pairs, self._matrix, len(self._rows), len(medoids)
        if not len(matrix):
            pairs = Pairs(read_only(pairs.rows[medoids]), *pairs[1:])
        n_tiles, _, lanes = pairs.tiles.shape
        labels, distances = np.empty(n_tiles * lanes, np.int32), np.empty((2, n_tiles * lanes))
        self._threads.run(
            lambda start, stop: _two_nearest(start, stop, pairs, matrix, medoids, labels, distances),
            n_tiles,
            k * self._row_ns / n_tiles,
            lambda done: progress("assign", done),
        )
        return TwoNearest(k, labels[:n_rows], distances[0, :n_rows], distances[1, :n_rows])

    def best_swaps(self, nearest: TwoNearest, candidates: Array, progress: Progress) -> Swaps:
        pairs, matrix = self._pairs, self._stored_matrix(nearest.k, progress)
        if not len(matrix):
            pairs = Pairs(pairs.rows, pack_tiles(self._rows[candidates], matrix.dtype), *pairs[2:])
        lanes = pairs.tiles.shape[2]
        n_tiles = -(-len(candidates) // lanes)
        swaps = Swaps(np.empty(n_tiles * lanes), np.empty(n_tiles * lanes, np.int32))

        def weigh(start: int, stop: int) -> None:
            scratch = _Scratch(
                aligned_zeros((_BLOCK_ROWS, lanes), matrix.dtype),
                aligned_empty((nearest.k, lanes), np.float64),
            )
            _weigh(start, stop, pairs, matrix, candidates, nearest, scratch, swaps)

        self._threads.run(weigh, n_tiles, lanes * self._row_ns, lambda done: progress("swap", done))
        return Swaps(swaps.changes[: len(candidates)], swaps.removals[: len(candidates)])

    def head_start(self, medoids: Array, progress: Progress) -> Array:
        n_rows, k = len(self._rows), len(medoids)
        # A given matrix meets the same limit on size, so that its layout cannot change the answer.
        if has_small_clusters(n_rows, k) and self._may_store(k):
            return swap_eagerly(self._stored_matrix(k, progress), medoids, progress)
        return medoids

    @property
    def _row_ns(self) -> float:
        return len(self._matrix) * _STORED_PAIR_NS or row_ns(self._pairs)

    def _may_store(self, k: int) -> bool:
        n_rows, n_features = self._rows.shape
        return (
            stored_matrix_bytes(n_rows, n_features, self._matrix.itemsize, self._distance_kernel.reduction, k)
            > 0
        )

    def _stored_matrix(self, k: int, progress: Progress) -> Array:
        if not len(self._matrix) and self._may_store(k):
            matrix = np.empty((len(self._rows),) * 2, self._matrix.dtype)
            store_square(self._pairs, matrix, self._threads, progress)
            self._matrix = read_only(matrix)
        return self._matrix


def _given_matrix(rows: Array, table: Dissimilarities | None) -> Array:
    """The user's own, if it is just what would be stored."""
    is_alike = table is not None and table.is_mirrored and table.values.dtype == rows.dtype
    if table and is_alike and np.array_equal(rows[:, 0], np.arange(table.n_rows)):
        return table.values.reshape(table.n_rows, table.n_rows)
    return np.empty((0, 0), rows.dtype)


@kernel
def _two_nearest(
    start: int, stop: int, pairs: Pairs, matrix: Array, medoids: Array, labels: Array, distances: Array
) -> None:
    """The strips are medoids, and the tiles are all the rows."""
    lanes, zero = pairs.tiles.shape[2], wide_zero(pairs.tiles)
    for tile in range(start, stop):
        label, first, second = full(0, zero, labels), zero + np.inf, zero + np.inf
        for strip in range(0, len(medoids), STRIP):
            a, b, c, d = (zero, zero, zero, zero) if len(matrix) else strip_distances(pairs, strip, tile)
            for medoid in range(strip, min(strip + STRIP, len(medoids))):
                if len(matrix):
                    a = load_first(matrix, (medoids[medoid], tile * lanes), zero, len(matrix) - tile * lanes)
                label = where(a < first, medoid, label)
                first, second = minimum(first, a), minimum(second, maximum(first, a))
                a, b, c = b, c, d
        store(labels, tile * lanes, label)
        store(distances, (0, tile * lanes), convert(first, np.float64))
        store(distances, (1, tile * lanes), convert(second, np.float64))


@kernel
def _weigh(
    start: int,
    stop: int,
    pairs: Pairs,
    matrix: Array,
    candidates: Array,
    nearest: TwoNearest,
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
                measure_block(pairs, tile, begin, end, scratch.distances)
            gains = _add_rows(nearest, begin, end, scratch, gains)

        least_loss, removal = zero + np.inf, full(0, zero, swaps.removals)
        for medoid in range(nearest.k):
            loss = load(scratch.losses, (medoid, 0), zero)
            least_loss, removal = minimum(least_loss, loss), where(loss < least_loss, medoid, removal)
        store(swaps.changes, tile * lanes, least_loss - gains)
        store(swaps.removals, tile * lanes, removal)


@inlined
def _recall(matrix: Array, candidates: Array, begin: int, end: int, distances: Array) -> None:
    """Lanes past the last candidate keep what they held; their results are dropped."""
    for candidate in candidates:
        prefetch(matrix, (candidate, begin + _ROWS_AHEAD))
    transpose_rows(matrix, candidates, begin, end, distances, 0, 0)


@inlined
def _add_rows(nearest: TwoNearest, begin: int, end: int, scratch: _Scratch, gains: Vec) -> Vec:
    for row in range(begin, end):
        label, first = item(nearest.labels, row), item(nearest.first, row)
        excess = convert(load(scratch.distances, (row - begin, 0), gains), np.float64) - first
        gains -= minimum(excess, 0)
        loss = minimum(maximum(excess, 0), item(nearest.second, row) - first)
        store(scratch.losses, (label, 0), load(scratch.losses, (label, 0), gains) + loss)
    return gains
