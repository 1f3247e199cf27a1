"""The sums behind the cophenetic correlation, straight from the tile loop."""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, kernel
from gpu_kernels.backends.cpu.simd import convert, fma, lane_numbers, store, where, wide_zero
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.hierarchy import N_COPHENETIC_SUMS, LeafLinks
from gpu_kernels.metrics import DistanceKernel


def cophenetic_sums(
    rows: Array, distance_kernel: DistanceKernel, links: LeafLinks, threads: Threads, progress: Progress
) -> Array:
    """See `Hierarchy.cophenetic_sums`."""
    pairs = pack_pairs(rows, rows, distance_kernel)
    n_tiles, _, lanes = pairs.tiles.shape
    sums = aligned_empty((N_COPHENETIC_SUMS, n_tiles * lanes), np.float64)
    threads.run(
        lambda start, stop: _sum_pairs(start, stop, pairs, links, sums),
        n_tiles,
        lanes * row_ns(pairs),
        lambda done: progress("cophenetic correlation", 1 - (1 - done) ** 2),
    )
    return sums[:, : len(rows)]


@kernel
def _sum_pairs(start: int, stop: int, pairs: Pairs, links: LeafLinks, sums: Array) -> None:
    """Each lane goes from its own row to the last, and carries the greatest link that it has crossed."""
    lanes = pairs.tiles.shape[2]
    zero = convert(wide_zero(pairs.tiles), np.float64)
    for tile in range(start, stop):
        own_rows = convert(lane_numbers(zero), np.float64) + tile * lanes
        link, height = zero - 1, zero
        sum_d = sum_h = sum_dd = sum_hh = sum_dh = zero
        for first in range(tile * lanes, pairs.n_rows, STRIP):
            a, b, c, d = strip_distances(pairs, first, tile)
            for row in range(first, min(first + STRIP, pairs.n_rows)):
                is_later = own_rows < row
                rises = is_later & (link < links.numbers[row])
                link, height = (
                    where(rises, links.numbers[row], link),
                    where(rises, links.heights[row], height),
                )
                distance = where(is_later, (convert(a, np.float64) - links.origin) * links.scale, 0)
                sum_d, sum_dd = sum_d + distance, fma(distance, distance, sum_dd)
                sum_h, sum_hh = sum_h + height, fma(height, height, sum_hh)
                sum_dh = fma(distance, height, sum_dh)
                a, b, c = b, c, d
        store(sums, (0, tile * lanes), sum_d)
        store(sums, (1, tile * lanes), sum_h)
        store(sums, (2, tile * lanes), sum_dd)
        store(sums, (3, tile * lanes), sum_hh)
        store(sums, (4, tile * lanes), sum_dh)
