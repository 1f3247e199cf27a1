"""The `Hierarchy` of `interface/hierarchy.py`."""

import numpy as np

from gpu_kernels.backends.cpu.hierarchy.centers import CenterClusters
from gpu_kernels.backends.cpu.hierarchy.cophenetic import cophenetic_sums
from gpu_kernels.backends.cpu.hierarchy.matrix import MatrixClusters
from gpu_kernels.backends.cpu.jit import aligned_empty
from gpu_kernels.backends.cpu.pairs import pairwise
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.hierarchy import CENTER_LINKAGES, Clusters, LeafLinks, Linkage
from gpu_kernels.interface.routes import uses_small_matrix
from gpu_kernels.metrics import DistanceKernel


class CpuHierarchy:
    def __init__(self, rows: Array, threads: Threads, distance_kernel: DistanceKernel) -> None:
        self._rows, self._threads, self._distance_kernel = rows, threads, distance_kernel

    def small_matrix(self, progress: Progress) -> Array | None:
        n_rows, n_features = self._rows.shape
        if not uses_small_matrix(n_rows, n_features, self._distance_kernel.reduction):
            return None
        rows, matrix = np.asarray(self._rows, np.float64), aligned_empty((n_rows, n_rows), np.float64)
        pairwise(rows, rows, self._distance_kernel, matrix, self._threads, progress)
        return matrix

    def clusters(self, linkage: Linkage, sizes: Array, progress: Progress) -> Clusters:
        if linkage in CENTER_LINKAGES:
            return CenterClusters(self._rows, linkage, sizes, self._threads)
        return MatrixClusters(self._rows, self._distance_kernel, linkage, self._threads, progress)

    def cophenetic_sums(self, links: LeafLinks, progress: Progress) -> Array:
        return cophenetic_sums(self._rows, self._distance_kernel, links, self._threads, progress)
