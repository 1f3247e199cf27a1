"""Distances between all pairs of rows: stored, or summed by cluster."""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.lookup_sums import given_cluster_distances
from gpu_kernels.backends.cpu.simd import (
    WIDE_BYTES,
    Vec,
    convert,
    lane_numbers,
    minimum,
    store,
    store_lanes,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core

_BLOCK_ROWS = 64  # Rows that share one trip over the tiles.
_BAND_BYTES = 32 * 1024  # Tiles that stay in the first-level cache meanwhile.


def pairwise(
    rows: Array, others: Array | None, core: Core, out: Array, threads: Threads, progress: Progress
) -> None:
    pairs = pack_pairs(rows, rows if others is None else others, core)
    flat = np.asarray(out).reshape(-1)
    threads.run(
        lambda start, stop: _store(start, stop, pairs, others is None, flat),
        -(-len(rows) // _BLOCK_ROWS),
        _BLOCK_ROWS * row_ns(pairs),
        lambda done: progress("distances", done if others is not None else 1 - (1 - done) ** 2),
    )


def cluster_distances(
    rows: Array, core: Core, starts: Array, threads: Threads, progress: Progress
) -> tuple[Array, Array]:
    if core.table is not None:
        return given_cluster_distances(rows, core.table, starts, threads, progress)
    pairs = pack_pairs(rows, rows, core)
    n_tiles, _, lanes = pairs.tiles.shape
    own, nearest = aligned_empty((2, n_tiles * lanes), np.float64)
    starts = np.array(starts, np.int64)
    threads.run(
        lambda start, stop: _sum_by_cluster(start, stop, pairs, starts, own, nearest),
        n_tiles,
        lanes * row_ns(pairs),
        lambda done: progress("silhouette", done),
    )
    return own[: len(rows)], nearest[: len(rows)]


@kernel
def _store(start: int, stop: int, pairs: Pairs, condensed: bool, out: Array) -> None:
    n_tiles, n_features, lanes = pairs.tiles.shape
    band = max(1, _BAND_BYTES // (n_features * WIDE_BYTES))
    for block in range(start * _BLOCK_ROWS, stop * _BLOCK_ROWS, _BLOCK_ROWS):
        for band_start in range(block // lanes if condensed else 0, n_tiles, band):
            for row in range(block, min(block + _BLOCK_ROWS, pairs.n_rows), STRIP):
                for tile in range(band_start, min(band_start + band, n_tiles)):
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
def _sum_by_cluster(start: int, stop: int, pairs: Pairs, starts: Array, own: Array, nearest: Array) -> None:
    lanes = pairs.tiles.shape[2]
    zero = convert(wide_zero(pairs.tiles), np.float64)
    for tile in range(start, stop):
        numbers = lane_numbers(zero)
        own_sums, nearest_means = zero, zero + np.inf
        for cluster in range(len(starts) - 1):
            begin, end, sums = starts[cluster], starts[cluster + 1], zero
            for row in range(begin, end, STRIP):
                distances, second, third, fourth = strip_distances(pairs, row, tile)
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
