"""The `Lloyd` stepper."""

from collections.abc import Callable, Sequence

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros, round_up
from gpu_kernels.backends.cpu.kmeans import direct
from gpu_kernels.backends.cpu.kmeans.bounded import BoundedSearch
from gpu_kernels.backends.cpu.kmeans.dense import DenseSearch
from gpu_kernels.backends.cpu.kmeans.medians import cluster_medians
from gpu_kernels.backends.cpu.kmeans.screen import TILE, CenterBuffer, Screen
from gpu_kernels.backends.cpu.kmeans.tally import Tally
from gpu_kernels.backends.interface import Assignment, CenterRule
from gpu_kernels.common import Array


def choose_search(
    rule: CenterRule, n_rows: int, n_features: int, k: int
) -> type[DenseSearch | BoundedSearch]:
    """Bounds pay once a row's dense search costs more than keeping them."""
    if rule is CenterRule.MEDIAN or k * (n_features + 4) < 2000:
        return DenseSearch
    return BoundedSearch


class CpuLloyd:
    def __init__(self, screen: Screen, rule: CenterRule, starts: Sequence[Array]) -> None:
        self._runs = [_Run(screen, rule, start) for start in starts]

    def assign(self, runs: Sequence[int]) -> list[Assignment]:
        return [self._runs[run].assign() for run in runs]

    def update(self, runs: Sequence[int]) -> None:
        for run in runs:
            self._runs[run].update()

    def centers(self, run: int) -> Array:
        return self._runs[run].centers.copy()

    def replace_centers(self, run: int, centers: Array) -> None:
        self._runs[run].move_to(np.array(centers))

    def sizes(self, run: int) -> Array:
        return self._runs[run].tally.sizes()

    def labels(self, run: int, numbering: Array) -> Array:
        return np.take(numbering.astype(np.int32), self._runs[run].labels, mode="clip")

    def costs(self, run: int) -> Array:
        return self._runs[run].costs()

    def objective(self, run: int) -> float:
        return float(self.costs(run).sum())


class _Run:
    def __init__(self, screen: Screen, rule: CenterRule, start: Array) -> None:
        self._screen, self._rule = screen, rule
        n_rows, k = screen.rows.n_rows, len(start)
        self._padded_labels = aligned_zeros((round_up(n_rows, TILE),), np.int32)
        self.labels = self._padded_labels[:n_rows]
        self.tally = Tally(screen, k, self._padded_labels, with_sums=rule is not CenterRule.MEDIAN)
        self._targets = CenterBuffer(screen, k)  # what rows are compared with
        self._shift = 0.0
        self.move_to(np.array(start))
        self._search: DenseSearch | BoundedSearch | None = None

    def move_to(self, centers: Array) -> None:
        self.centers = centers
        if self._rule is CenterRule.DIRECTION:
            centers = centers / np.sqrt(np.einsum("ij,ij->i", centers, centers))[:, None]
        self._targets.exact[:] = centers

    def assign(self) -> Assignment:
        if self._targets.refresh():
            if self._search is None:
                search = choose_search(self._rule, *self._screen.array.shape, len(self.centers))
                self._search = search(self._screen, self._targets.arrays, self._padded_labels)
            self._search.label()
        else:
            self._search = None  # Its bounds would not match these labels.
            self._each_row(direct.label_rows, len(self.centers))
        n_moved = self.tally.recount()
        return Assignment(n_moved, len(self.centers) - int(np.count_nonzero(self.tally.sizes())), self._shift)

    def update(self) -> None:
        if self._rule is CenterRule.MEDIAN:
            centers = cluster_medians(
                self._screen.array, self.labels, self.tally.sizes(), self._screen.threads
            )
        else:
            centers = self.tally.means()
        if self._rule is CenterRule.DIRECTION:
            has_direction = np.einsum("ij,ij->i", centers, centers) > 0
            centers = np.where(has_direction[:, None], centers, self.centers)
        steps = self._targets.exact.copy()
        self.move_to(centers)
        steps -= self._targets.exact
        self._shift = float(np.einsum("ij,ij->", steps, steps))

    def costs(self) -> Array:
        costs = np.empty(len(self.labels))
        self._each_row(direct.row_costs, 1, costs)
        return costs

    def _each_row(self, kernel: Callable[..., None], n_centers: int, *more: Array) -> None:
        """Run one of the kernels of `direct.py`, which tries `n_centers` for each row."""
        screen = self._screen
        arguments = screen.rows, self._targets.arrays.exact, screen.frame.squares, self.labels, *more
        row_ns = n_centers * (2 + screen.rows.n_features / 4)
        screen.threads.run(lambda start, stop: kernel(start, stop, *arguments), len(self.labels), row_ns)
