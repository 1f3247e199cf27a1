"""The `Svm` of `interface/svm.py`."""

from functools import cached_property

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros
from gpu_kernels.backends.cpu.svm.cache import KernelCache
from gpu_kernels.backends.cpu.svm.kernel_values import Formula, add_weighted, store_values
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.transposing import pack_tiles
from gpu_kernels.common import Array, Progress, no_progress
from gpu_kernels.compile_cache import read_only
from gpu_kernels.interface.svm import CACHED_WIDTH, SvmKernel

_MIN_RECALLED_WIDTH = 512  # With fewer columns, computing a value is as fast as fetching a scattered one.


class CpuSvm:
    def __init__(self, rows: Array, threads: Threads) -> None:
        self._rows, self._threads = rows, threads
        self._caches: dict[SvmKernel, KernelCache] = {}

    @cached_property
    def _tiles(self) -> Array:
        return pack_tiles(self._rows, np.float64, self._threads)

    def gram(self, kernel: SvmKernel, block: Array) -> Array:
        cache = self._caches.get(kernel)
        if cache is None or self._rows.shape[1] < _MIN_RECALLED_WIDTH:
            return self._gram(kernel, block)
        return cache.gram(block, self._gram(kernel, block[~cache.holds(block)]), self._threads)

    def weighted_sums(self, kernel: SvmKernel, vectors: Array, weights: Array, progress: Progress) -> Array:
        tiles, formula = self._tiles, _formula(kernel)
        vectors, weights = _for_kernel(vectors), _for_kernel(weights)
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
            if len(admitted):
                self._store(kernel, rows[admitted], self._tiles, space, progress)
            self._caches, is_held = {kernel: cache}, cache.holds(numbers)
            sums = cache.weighted_sum(numbers[is_held], weights[is_held], self._threads)
            numbers, weights = numbers[~is_held], weights[~is_held]
        if len(numbers):
            sums += self.weighted_sums(kernel, rows[numbers], weights[:, None], progress)[:, 0]
        return sums

    def _gram(self, kernel: SvmKernel, block: Array) -> Array:
        rows, gram = self._rows[block], np.empty((len(block), len(block)))
        self._store(
            kernel, rows, pack_tiles(rows, np.float64, self._threads), gram, no_progress, mirrors=True
        )
        return gram

    def _store(
        self,
        kernel: SvmKernel,
        vectors: Array,
        tiles: Array,
        out: Array,
        progress: Progress,
        *,
        mirrors: bool = False,
    ) -> None:
        formula, vectors, mirrored = _formula(kernel), _for_kernel(vectors), np.arange(mirrors * len(vectors))
        end = len(tiles)  # The last tiles of a triangle take longest, so they go first.
        self._threads.run(
            lambda start, stop: store_values(end - stop, end - start, formula, vectors, tiles, mirrored, out),
            end,
            _tile_ns(tiles, 1 + len(vectors) // (1 + mirrors), 1),
            lambda done: progress("kernel", done),
        )


def _formula(kernel: SvmKernel) -> Formula:
    return Formula(kernel.name == "rbf", float(kernel.gamma), int(kernel.degree))


def _for_kernel(array: Array) -> Array:
    return read_only(np.ascontiguousarray(array, np.float64))


def _tile_ns(tiles: Array, n_vectors: int, n_sums: int) -> float:
    _, n_features, lanes = tiles.shape
    return float(lanes * n_vectors * (0.6 + 0.04 * (n_features + n_sums)))
