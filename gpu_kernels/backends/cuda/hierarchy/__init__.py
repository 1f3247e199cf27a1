"""The `Hierarchy` of `interface/hierarchy.py`."""

from gpu_kernels.backends.cuda.hierarchy.centers import CenterClusters
from gpu_kernels.backends.cuda.hierarchy.cophenetic import cophenetic_sums
from gpu_kernels.backends.cuda.hierarchy.matrix import MatrixClusters
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.hierarchy import CENTER_LINKAGES, Clusters, LeafLinks, Linkage
from gpu_kernels.metrics import DistanceKernel


class CudaHierarchy:
    def __init__(self, points: DeviceRows, metric: DistanceKernel) -> None:
        self._points, self._metric = points, metric

    def small_matrix(self, progress: Progress) -> None:
        return None

    def clusters(self, linkage: Linkage, sizes: Array, progress: Progress) -> Clusters:
        if linkage in CENTER_LINKAGES:
            return CenterClusters(self._points, linkage, sizes)
        return MatrixClusters(self._points, self._metric, linkage, progress)

    def cophenetic_sums(self, links: LeafLinks, progress: Progress) -> Array:
        return cophenetic_sums(self._points, self._metric, links, progress)
