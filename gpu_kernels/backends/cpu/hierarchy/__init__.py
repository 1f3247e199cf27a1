"""The `Hierarchy` of `interface/hierarchy.py`."""

import numpy as np

from gpu_kernels.backends.cpu.hierarchy.centers import CenterClusters
from gpu_kernels.backends.cpu.hierarchy.cophenetic import cophenetic_sums
from gpu_kernels.backends.cpu.hierarchy.matrix import MatrixClusters
from gpu_kernels.backends.cpu.jit import aligned_empty
from gpu_kernels.backends.cpu.pairs import pairwise
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.searches import TREE_REDUCTIONS
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.hierarchy import (
    CENTER_LINKAGES,
    MAX_SMALL_MATRIX_ROWS,
    Clusters,
    LeafLinks,
    Linkage,
)
from gpu_kernels.metrics import DistanceKernel

# Where a k-d tree can search, a matrix wins only on this many rows, and more for each column.
_MATRIX_ROWS, _MATRIX_ROWS_PER_COLUMN = 400, 100


class CpuHierarchy:
    def __init__(self, rows: Array, threads: Threads, distance_kernel: DistanceKernel) -> None:
        self._rows, self._threads, self._distance_kernel = rows, threads, distance_kernel

    def small_matrix(self, progress: Progress) -> Array | None:
        n_rows, n_features = self._rows.shape
        is_prunable = self._distance_kernel.reduction in TREE_REDUCTIONS
        most_rows = _MATRIX_ROWS + _MATRIX_ROWS_PER_COLUMN * n_features if is_prunable else n_rows
        if n_rows > min(most_rows, MAX_SMALL_MATRIX_ROWS):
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
