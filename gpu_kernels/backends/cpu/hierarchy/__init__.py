"""The `Hierarchy` of `interface/hierarchy.py`."""

from gpu_kernels.backends.cpu.hierarchy.centers import CenterClusters
from gpu_kernels.backends.cpu.hierarchy.cophenetic import cophenetic_sums
from gpu_kernels.backends.cpu.hierarchy.matrix import MatrixClusters
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.interface.hierarchy import CENTER_LINKAGES, Clusters, LeafLinks, Linkage
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Core


class CpuHierarchy:
    def __init__(self, rows: Array, threads: Threads, core: Core) -> None:
        self._rows, self._threads, self._core = rows, threads, core

    def clusters(self, linkage: Linkage, sizes: Array, progress: Progress) -> Clusters:
        if linkage in CENTER_LINKAGES:
            return CenterClusters(self._rows, linkage, sizes, self._threads)
        return MatrixClusters(self._rows, self._core, linkage, self._threads, progress)

    def cophenetic_sums(self, links: LeafLinks, progress: Progress) -> Array:
        return cophenetic_sums(self._rows, self._core, links, self._threads, progress)
