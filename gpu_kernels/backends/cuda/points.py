"""The `Points` of `interface/`: each method hands the rows to the launcher that does the work."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from gpu_kernels.backends.cuda.distances import cluster_distances, pairwise
from gpu_kernels.backends.cuda.extents import CudaExtents
from gpu_kernels.backends.cuda.hierarchy import CudaHierarchy
from gpu_kernels.backends.cuda.kmeans import start_lloyd, start_seeder
from gpu_kernels.backends.cuda.kmeans.seeder import CudaSeedCosts
from gpu_kernels.backends.cuda.medoids import CudaMedoids
from gpu_kernels.backends.cuda.mixtures import CudaEm
from gpu_kernels.backends.cuda.neighbors import CudaNeighbors
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.backends.cuda.summary import summarize
from gpu_kernels.backends.cuda.svm import CudaSvm
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface import GlobalStats, Summary
from gpu_kernels.interface.kmeans import CenterRule, Lloyd, SeedCosts, Seeder
from gpu_kernels.interface.mixtures import Em
from gpu_kernels.metrics import DistanceKernel, Reduction


class CudaPoints(DeviceRows):
    @cached_property
    def summary(self) -> Summary:
        return summarize(self)

    def pairwise(
        self, distance_kernel: DistanceKernel, other: Self | None, out: Array, progress: Progress
    ) -> None:
        pairwise(self, distance_kernel, other, out, progress)

    def cluster_distances(
        self, distance_kernel: DistanceKernel, starts: Array, progress: Progress
    ) -> tuple[Array, Array]:
        return cluster_distances(self, distance_kernel, starts, progress)

    def seeder(self, reduction: Reduction, first_rows: Array, k: int) -> Seeder:
        return start_seeder(self, reduction, first_rows)

    def seed_costs(self, reduction: Reduction, n_runs: int, k: int, stats: GlobalStats) -> SeedCosts:
        return CudaSeedCosts(self, reduction, n_runs, stats.n_rows, stats.summary)

    def lloyd(self, rule: CenterRule, starts: Sequence[Array]) -> Lloyd:
        return start_lloyd(self, rule, starts)

    def em(self) -> Em:
        return CudaEm(self)

    def neighbors(self, distance_kernel: DistanceKernel) -> CudaNeighbors:
        return CudaNeighbors(self, distance_kernel)

    def hierarchy(self, distance_kernel: DistanceKernel) -> CudaHierarchy:
        return CudaHierarchy(self, distance_kernel)

    def medoids(self, distance_kernel: DistanceKernel) -> CudaMedoids:
        return CudaMedoids(self, distance_kernel)

    def extents(self, distance_kernel: DistanceKernel) -> CudaExtents:
        return CudaExtents(self, distance_kernel)

    def svm(self) -> CudaSvm:
        return CudaSvm(self)
