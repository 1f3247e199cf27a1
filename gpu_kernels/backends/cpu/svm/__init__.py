"""The `Svm` of `interface/svm.py`."""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros, round_up
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.svm.cache import KernelCache
from gpu_kernels.backends.cpu.svm.kernel_values import Formula, add_weighted, store_values
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import pack_tiles
from gpu_kernels.backends.interface.svm import CACHED_WIDTH, SvmKernel
from gpu_kernels.common import Array, Progress, no_progress


class CpuSvm:
    def __init__(self, rows: Array, threads: Threads) -> None:
        self._rows, self._threads = rows, threads
        self._tiles = pack_tiles(rows, np.float64)
        self._caches: dict[SvmKernel, KernelCache] = {}

    def gram(self, kernel: SvmKernel, block: Array) -> Array:
        rows, gram = self._rows[block], np.empty((len(block), len(block)))
        self._store(kernel, rows, pack_tiles(rows, np.float64), gram, no_progress)
        return gram

    def weighted_sums(self, kernel: SvmKernel, vectors: Array, weights: Array, progress: Progress) -> Array:
        tiles, formula = self._tiles, _formula(kernel)
        vectors, weights = _padded(vectors), _padded(weights)
        sums = aligned_zeros((len(tiles), weights.shape[1], tiles.shape[2]), np.float64)
        self._threads.run(
            lambda start, stop: add_weighted(start, stop, formula, vectors, weights, tiles, sums),
            len(tiles),
            _tile_ns(tiles, *weights.shape),
            lambda done: progress("kernel", done),
        )
        return sums.transpose(0, 2, 1).reshape(-1, weights.shape[1])[: len(self._rows)]

    def own_sums(self, kernel: SvmKernel, numbers: Array, weights: Array, progress: Progress) -> Array:
        rows, sums = self._rows, np.zeros(len(self._rows))
        if rows.shape[1] >= CACHED_WIDTH:
            # Taken out meanwhile, so that a cancel cannot leave it half filled.
            cache = self._caches.pop(kernel, None) or KernelCache(len(rows))
            admitted, space = cache.admit(numbers)
            self._store(kernel, rows[admitted], self._tiles, space, progress)
            self._caches, is_held = {kernel: cache}, cache.holds(numbers)
            sums = cache.weighted_sum(numbers[is_held], weights[is_held], self._threads)
            numbers, weights = numbers[~is_held], weights[~is_held]
        if len(numbers):
            sums += self.weighted_sums(kernel, rows[numbers], weights[:, None], progress)[:, 0]
        return sums

    def _store(self, kernel: SvmKernel, vectors: Array, tiles: Array, out: Array, progress: Progress) -> None:
        formula, padded = _formula(kernel), _padded(vectors)
        self._threads.run(
            lambda start, stop: store_values(start, stop, formula, padded, tiles, out),
            len(tiles),
            _tile_ns(tiles, 1 + len(vectors), 1),
            lambda done: progress("kernel", done),
        )


def _formula(kernel: SvmKernel) -> Formula:
    return Formula(kernel.name == "rbf", float(kernel.gamma), int(kernel.degree))


def _padded(rows: Array) -> Array:
    """As float64, with rows of zeros up to a whole strip."""
    padded = np.zeros((round_up(len(rows), STRIP), rows.shape[1]))
    padded[: len(rows)] = rows
    return padded


def _tile_ns(tiles: Array, n_vectors: int, n_sums: int) -> float:
    _, n_features, lanes = tiles.shape
    return float(lanes * n_vectors * (0.6 + 0.04 * (n_features + n_sums)))
