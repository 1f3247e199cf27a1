"""The `Points` of `interface/`: each method hands the rows to the module that does the work."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self, cast

from gpu_kernels.backends.cpu import narrowing
from gpu_kernels.backends.cpu.cluster_sums import cluster_distances
from gpu_kernels.backends.cpu.extents import CpuExtents
from gpu_kernels.backends.cpu.hierarchy import CpuHierarchy
from gpu_kernels.backends.cpu.kmeans.lloyd import CpuLloyd
from gpu_kernels.backends.cpu.kmeans.matrix_seeder import MatrixSeedCosts, cost_matrix, matrix_pays
from gpu_kernels.backends.cpu.kmeans.wide_seeder import seed_costs
from gpu_kernels.backends.cpu.lookup_sums import given_cluster_distances
from gpu_kernels.backends.cpu.medoids import CpuMedoids
from gpu_kernels.backends.cpu.mixtures.em import CpuEm
from gpu_kernels.backends.cpu.neighbors import CpuNeighbors
from gpu_kernels.backends.cpu.rows import view_rows
from gpu_kernels.backends.cpu.screen import Screen
from gpu_kernels.backends.cpu.summary import summarize
from gpu_kernels.backends.cpu.svm import CpuSvm
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.unit_rows import UnitRows
from gpu_kernels.backends.seeding import GreedySeeder
from gpu_kernels.common import Array, Progress, central_row
from gpu_kernels.interface import GlobalStats, Summary
from gpu_kernels.interface.kmeans import CenterRule, SeedCosts
from gpu_kernels.metrics import DistanceKernel, Reduction


class CpuPoints:
    nbytes = 0  # The rows are read in place, and working copies belong to the steppers.

    def __init__(self, rows: Array | UnitRows, threads: Threads) -> None:
        self.rows, self._threads = cast(Array, rows), threads
        self._view = rows.view if isinstance(rows, UnitRows) else view_rows(rows)
        self._cost_matrices: dict[Reduction, Array] = {}  # Half a megabyte each, at most.

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.rows, self._view, self._threads)

    def pairwise(
        self, distance_kernel: DistanceKernel, other: Self | None, out: Array, progress: Progress
    ) -> None:
        narrowing.pairwise(
            self.rows, other.rows if other else None, distance_kernel, out, self._threads, progress
        )

    def cluster_distances(
        self, distance_kernel: DistanceKernel, starts: Array, progress: Progress
    ) -> tuple[Array, Array]:
        if distance_kernel.table is not None:
            return given_cluster_distances(self.rows, distance_kernel.table, starts, self._threads, progress)
        return cluster_distances(self.rows, distance_kernel, starts, self._threads, progress)

    def seeder(self, reduction: Reduction, first_rows: Array, k: int) -> GreedySeeder:
        if matrix_pays(*self.rows.shape):
            if reduction not in self._cost_matrices:
                self._cost_matrices[reduction] = cost_matrix(self.rows, reduction, self._threads)
            costs = MatrixSeedCosts(len(self.rows), len(first_rows))
            return GreedySeeder(costs, self._cost_matrices[reduction], first_rows)
        return GreedySeeder(seed_costs(self._screen(reduction), len(first_rows), k), self.rows, first_rows)

    def seed_costs(self, reduction: Reduction, n_runs: int, k: int, stats: GlobalStats) -> SeedCosts:
        screen = Screen(
            self.rows, self._view, stats.summary, central_row(stats.sample), reduction, self._threads
        )
        return seed_costs(screen, n_runs, k, stats.sample)

    def lloyd(self, rule: CenterRule, starts: Sequence[Array]) -> CpuLloyd:
        return CpuLloyd(self._screen(rule.reduction), rule, starts)

    def em(self) -> CpuEm:
        return CpuEm(self._view, self._threads)

    def neighbors(self, distance_kernel: DistanceKernel) -> CpuNeighbors:
        return CpuNeighbors(self.rows, self.summary, self._threads, distance_kernel)

    def hierarchy(self, distance_kernel: DistanceKernel) -> CpuHierarchy:
        return CpuHierarchy(self.rows, self._threads, distance_kernel)

    def medoids(self, distance_kernel: DistanceKernel) -> CpuMedoids:
        return CpuMedoids(self.rows, self._threads, distance_kernel)

    def extents(self, distance_kernel: DistanceKernel) -> CpuExtents:
        return CpuExtents(self.rows, self._threads, distance_kernel)

    def svm(self) -> CpuSvm:
        return CpuSvm(self.rows, self._threads)

    def _screen(self, reduction: Reduction) -> Screen:
        return Screen(self.rows, self._view, self.summary, self._central_row, reduction, self._threads)

    @cached_property
    def _central_row(self) -> Array:
        return central_row(self.rows)
