"""The `Extents`: one trip of the tile loop over the lower triangle."""

import math
from dataclasses import replace

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, aligned_zeros, kernel
from gpu_kernels.backends.cpu.simd import load, maximum, minimum, store, where, wide_zero
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import DistanceKernel


class CpuExtents:
    def __init__(self, rows: Array, threads: Threads, distance_kernel: DistanceKernel) -> None:
        self._rows, self._threads, self._distance_kernel = rows, threads, distance_kernel

    def gap_and_diameter(self, labels: Array, progress: Progress) -> tuple[float, float]:
        # A root keeps the order of distances, so only the two extremes need one.
        pairs = pack_pairs(self._rows, self._rows, replace(self._distance_kernel, root=False, divisor=1.0))
        n_tiles, _, lanes = pairs.tiles.shape
        padded_labels = aligned_zeros((n_tiles * lanes,), np.int32)
        padded_labels[: len(labels)] = labels
        gaps, diameters = aligned_empty((2, n_tiles * lanes), pairs.tiles.dtype)
        self._threads.run(
            lambda start, stop: _extremes(start, stop, pairs, padded_labels, gaps, diameters),
            n_tiles,
            lanes * row_ns(pairs),
            lambda done: progress("dunn", done**2),
        )
        return self._finish(gaps[: len(labels)].min()), self._finish(diameters[: len(labels)].max())

    def _finish(self, reduced: float) -> float:
        return (
            math.sqrt(reduced) if self._distance_kernel.root else float(reduced)
        ) / self._distance_kernel.divisor


@kernel
def _extremes(start: int, stop: int, pairs: Pairs, labels: Array, gaps: Array, diameters: Array) -> None:
    """For each row of a tile, its extremes among the rows up to the tile's end."""
    lanes, zero = pairs.tiles.shape[2], wide_zero(pairs.tiles)
    for tile in range(start, stop):
        tile_labels = load(labels, tile * lanes, zero)
        gap, diameter = zero + np.inf, zero
        end = min((tile + 1) * lanes, pairs.n_rows)
        for first in range(0, end, STRIP):
            a, b, c, d = strip_distances(pairs, first, tile)
            for row in range(first, min(first + STRIP, end)):
                are_mates = tile_labels == labels[row]
                gap = where(are_mates, gap, minimum(gap, a))
                diameter = where(are_mates, maximum(diameter, a), diameter)
                a, b, c = b, c, d
        store(gaps, tile * lanes, gap)
        store(diameters, tile * lanes, diameter)
