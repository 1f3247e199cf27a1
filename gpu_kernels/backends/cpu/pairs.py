"""Stores the distances between all pairs of rows."""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.simd import (
    WIDE_BYTES,
    Vec,
    convert,
    load,
    prefetch,
    store,
    store_lanes,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Task, Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.backends.cpu.transposing import SIDE, transpose_rows
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import DistanceKernel

_BLOCK_ROWS = 64  # Rows that share one trip over the tiles.
_BLOCKS_PER_THREAD = 4  # With fewer, blocks are shared out in parts.
_BAND_BYTES = 32 * 1024  # Tiles that stay in the first-level cache meanwhile.
_MIN_MIRRORED_PAIR_NS = 1.1  # Cheaper pairs are measured again as fast as they are transposed.


def pairwise(
    rows: Array,
    others: Array | None,
    distance_kernel: DistanceKernel,
    out: Array,
    threads: Threads,
    progress: Progress,
    then: Task | None = None,
) -> None:
    """`then` is called on rows whose distances are stored, unless `others` is `rows`."""
    pairs = pack_pairs(rows, rows if others is None else others, distance_kernel)
    is_costly = row_ns(pairs) >= _MIN_MIRRORED_PAIR_NS * len(rows)
    if others is rows and is_costly and out.dtype == pairs.tiles.dtype:
        store_square(pairs, np.asarray(out).reshape(len(rows), len(rows)), threads, progress)
        return
    flat = np.asarray(out).reshape(-1)
    height = (
        _BLOCK_ROWS if len(rows) >= _BLOCK_ROWS * _BLOCKS_PER_THREAD * threads.count else _BLOCK_ROWS // 4
    )

    def task(start: int, stop: int) -> None:
        first, end = start * height, min(stop * height, len(rows))
        _store(first, end, pairs, others is None, flat)
        if then:
            then(first, end)

    threads.run(
        task,
        -(-len(rows) // height),
        height * row_ns(pairs),
        lambda done: progress("distances", done if others is not None else 1 - (1 - done) ** 2),
    )


def store_square(pairs: Pairs, out: Array, threads: Threads, progress: Progress) -> None:
    """All distances among one set of rows, each measured once. `out` has the tiles' dtype."""
    (n_tiles, _, lanes), places = pairs.tiles.shape, np.arange(SIDE)

    def fill(start: int, stop: int) -> None:  # From the last tile, which takes longest.
        distances = aligned_empty((SIDE, lanes), out.dtype)
        _store_mirrored(n_tiles - stop, n_tiles - start, pairs, distances, places, out)

    threads.run(fill, n_tiles, lanes * row_ns(pairs), lambda done: progress("distances", 1 - (1 - done) ** 2))


@kernel
def _store(start: int, stop: int, pairs: Pairs, condensed: bool, out: Array) -> None:
    n_tiles, n_features, lanes = pairs.tiles.shape
    band = max(1, _BAND_BYTES // (n_features * WIDE_BYTES))
    for block in range(start, stop, _BLOCK_ROWS):
        for band_start in range(block // lanes if condensed else 0, n_tiles, band):
            for row in range(block, min(block + _BLOCK_ROWS, stop), STRIP):
                first_tile = max(band_start, row // lanes) if condensed else band_start
                for tile in range(first_tile, min(band_start + band, n_tiles)):
                    first, second, third, fourth = strip_distances(pairs, row, tile)
                    _store_row(pairs, condensed, out, row, tile * lanes, first)
                    _store_row(pairs, condensed, out, row + 1, tile * lanes, second)
                    _store_row(pairs, condensed, out, row + 2, tile * lanes, third)
                    _store_row(pairs, condensed, out, row + 3, tile * lanes, fourth)


@inlined
def _store_row(pairs: Pairs, condensed: bool, out: Array, row: int, other: int, distances: Vec) -> None:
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
def _store_mirrored(
    start: int, stop: int, pairs: Pairs, distances: Array, places: Array, matrix: Array
) -> None:
    """Measure a tile against the rows up to its end, and write each distance to both triangles.

    The writes are scattered, so their cache lines are fetched while the next rows are measured.
    """
    lanes, zero = pairs.tiles.shape[2], wide_zero(pairs.tiles)
    for tile in range(start, stop):
        first = tile * lanes
        width = min(lanes, pairs.n_rows - first)
        for begin in range(0, first + width, SIDE):
            end, ahead = min(begin + SIDE, first + width), begin + 2 * SIDE
            measure_block(pairs, tile, begin, end, distances)
            for row in range(begin, end):
                for lane in range(0, width + SIDE, SIDE):
                    prefetch(matrix, (row - begin + ahead, first + lane))
                store_lanes(matrix, (row, first), load(distances, (row - begin, 0), zero), 0, width)
            for lane in range(width):
                prefetch(matrix, (first + lane, ahead + SIDE))
            transpose_rows(distances, places[: end - begin], 0, width, matrix, first, begin)


@inlined
def measure_block(pairs: Pairs, tile: int, begin: int, end: int, distances: Array) -> None:
    """From the rows `begin:end` to a tile, into `distances`, which has room for whole strips."""
    for row in range(begin, end, STRIP):
        a, b, c, d = strip_distances(pairs, row, tile)
        store(distances, (row - begin, 0), a)
        store(distances, (row - begin + 1, 0), b)
        store(distances, (row - begin + 2, 0), c)
        store(distances, (row - begin + 3, 0), d)
