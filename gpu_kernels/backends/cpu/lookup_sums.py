"""A given matrix summed by cluster, with its rows visited in the matrix's own order.

The general route goes cluster by cluster, and would fetch each cache line, or page of a file, many times.
"""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros, kernel
from gpu_kernels.backends.cpu.lookup import Table, look_up, view_table
from gpu_kernels.backends.cpu.simd import load, store, wide_zero
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import pack_tiles
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Dissimilarities

_PAIR_NS = 1.0


def given_cluster_distances(
    rows: Array, matrix: Dissimilarities, starts: Array, threads: Threads, progress: Progress
) -> tuple[Array, Array]:
    """See `Points.cluster_distances`."""
    order, sizes = np.argsort(rows[:, 0], kind="stable"), np.diff(starts)
    numbers, labels = rows[order, 0].astype(np.float64), np.repeat(np.arange(len(sizes)), sizes)[order]
    table, tiles = view_table(matrix), pack_tiles(numbers[:, None], np.float64)
    lanes = tiles.shape[2]
    own, nearest = np.empty((2, len(rows)))

    def sum_tiles(start: int, stop: int) -> None:
        for tile in range(start, stop):
            sums = aligned_zeros((len(sizes), lanes), np.float64)
            _add_by_label(table, numbers, labels, tiles[tile], sums)
            span = slice(tile * lanes, (tile + 1) * lanes)
            own_cells = labels[span], np.arange(len(labels[span]))
            own[order[span]] = sums[own_cells]
            sums[own_cells] = np.inf
            nearest[order[span]] = (sums / sizes[:, None]).min(axis=0)[: len(labels[span])]

    threads.run(
        sum_tiles, len(tiles), lanes * len(rows) * _PAIR_NS, lambda done: progress("silhouette", done)
    )
    return own, nearest


@kernel
def _add_by_label(table: Table, numbers: Array, labels: Array, tile: Array, sums: Array) -> None:
    others = load(tile, (0, 0), wide_zero(tile))
    for row in range(len(numbers)):
        place = labels[row], 0
        store(sums, place, load(sums, place, others) + look_up(table, numbers[row], others))
