"""The `Lloyd` stepper. Its arrays have a leading axis for the runs, so one call of a kernel serves all."""

from collections.abc import Sequence

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros, round_up
from gpu_kernels.backends.cpu.kmeans import direct
from gpu_kernels.backends.cpu.kmeans.medians import write_medians
from gpu_kernels.backends.cpu.kmeans.search import CenterSearch
from gpu_kernels.backends.cpu.kmeans.sums import ClusterSums
from gpu_kernels.backends.cpu.kmeans.targets import Targets
from gpu_kernels.backends.cpu.packing import PAIRS
from gpu_kernels.backends.cpu.screen import TILE, Screen
from gpu_kernels.common import Array
from gpu_kernels.interface.center_routes import bounds_pay, tiles_pay
from gpu_kernels.interface.kmeans import Assignment, CenterRule

_LEAST_PACKED_CENTERS = 8  # Fewer lie so close together that packed tiles often leave too many close calls.


def passes_before_regrouping(n_features: int) -> int:
    """Sorting waits until the labels mean something, which is sooner for wide rows. It is done again when
    there have been as many moves since as there are rows."""
    return 2 if n_features >= 512 else 4


class CpuLloyd:
    def __init__(self, screen: Screen, rule: CenterRule, starts: Sequence[Array]) -> None:
        self._plain_screen, self._rule = screen, rule
        n_runs, self._k, (n_rows, n_features) = len(starts), len(starts[0]), screen.array.shape
        self._labels = aligned_zeros((n_runs, round_up(n_rows, TILE)), np.int32)
        self._centers = np.zeros((n_runs, self._k, screen.width))
        self._centers[:, :, :n_features] = starts
        # The median of zeros and ones follows from their mean.
        self._has_sums = rule is not CenterRule.MEDIAN or _is_binary(screen)
        self._sums = ClusterSums(screen, self._k, self._labels, with_sums=self._has_sums)
        self._uses_bounds = bounds_pay(n_rows, n_features, self._k)
        self._n_passes, self._shifts = [0] * n_runs, [0.0] * n_runs
        self._search_with(screen.packed(PAIRS) if self._k >= _LEAST_PACKED_CENTERS else screen)

    def _search_with(self, screen: Screen) -> None:
        n_runs = len(self._labels)
        self._screen, self._targets = screen, Targets(screen, n_runs, self._k)
        self._search = CenterSearch(screen, self._targets, self._labels)
        self._moves_until_regrouping = [0] * n_runs
        self._aim(np.arange(n_runs))

    def assign(self, runs: Sequence[int]) -> list[Assignment]:
        if self._search.is_too_coarse:
            self._search_with(self._plain_screen)
        self._search.label([run for run in runs if self._prepare_search(run)])
        assignments = []
        for run, (n_moved, n_empty) in zip(runs, self._sums.recount(runs), strict=True):
            self._n_passes[run] += 1
            self._moves_until_regrouping[run] -= n_moved
            assignments.append(Assignment(n_moved, n_empty, self._shifts[run]))
        return assignments

    def _prepare_search(self, run: int) -> bool:
        """Returns whether the run's labels are left to the search. If not, they are found here."""
        (n_rows, n_features), n_passes = self._screen.array.shape, self._n_passes[run]
        if not (self._targets.are_bounded(run) and tiles_pay(n_features, self._k, n_passes)):
            self._search.forget(run)  # Its bounds would not know of these labels.
            self._moves_until_regrouping[run] = 0
            direct.label(self._screen, self._targets.exact(run), self._labels[run])
            return False
        is_due = n_passes >= passes_before_regrouping(n_features) and self._moves_until_regrouping[run] <= 0
        if is_due and self._uses_bounds:
            self._search.regroup(run, self.costs(run))
            self._moves_until_regrouping[run] = n_rows
        return True

    def update(self, runs: Sequence[int], means: Sequence[Array] | None = None) -> None:
        chosen = np.array(runs, np.int64)
        previous = self._centers[chosen] if self._rule is CenterRule.DIRECTION else None
        if means is not None:
            for run, own in zip(runs, means, strict=True):
                self._set_centers(run, own)
        elif self._has_sums:
            self._sums.write_means(chosen, self._centers)
            if self._rule is CenterRule.MEDIAN:
                self._centers[chosen] = (np.sign(self._centers[chosen] - 0.5) + 1) / 2
        else:
            for run in runs:
                clusters = self._sums.take_stale(run)
                write_medians(self._screen, self._labels[run], self.sizes(run), clusters, self._centers[run])
        if previous is not None:
            centers = self._centers[chosen]
            self._centers[chosen] = np.where(_lengths(centers) > 0, centers, previous)
        shifts = self._aim(chosen)
        for run in runs:
            self._shifts[run] = shifts[run]

    def _aim(self, runs: Array) -> list[float]:
        """Bring these runs' targets up to date, and return every run's last shift."""
        if self._rule is CenterRule.DIRECTION:
            return self._targets.move(runs, self._centers / _lengths(self._centers))
        return self._targets.move(runs, self._centers)

    def _set_centers(self, run: int, centers: Array) -> None:
        self._centers[run, :, : centers.shape[1]] = centers
        self._sums.mark_stale(run)

    def replace_centers(self, run: int, centers: Array) -> None:
        self._set_centers(run, centers)
        self._aim(np.array([run]))

    def means(self, run: int) -> Array:
        return self._sums.means(run)

    def centers(self, run: int) -> Array:
        return self._centers[run, :, : self._screen.rows.n_features].copy()

    def sizes(self, run: int) -> Array:
        return self._sums.sizes(run)

    def labels(self, run: int, numbering: Array) -> Array:
        numbering, labels = numbering.astype(np.int32), np.empty(self._screen.rows.n_rows, np.int32)

        def task(start: int, stop: int) -> None:
            numbering.take(self._labels[run, start:stop], out=labels[start:stop], mode="clip")

        self._screen.threads.run(task, len(labels), 1)
        return labels

    def costs(self, run: int) -> Array:
        return direct.costs(self._screen, self._targets.exact(run), self._labels[run])

    def objective(self, run: int) -> float:
        return float(self.costs(run).sum())


def _lengths(centers: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("rkd,rkd->rk", centers, centers))[..., None])


def _is_binary(screen: Screen) -> bool:
    summary = screen.summary
    return bool(summary.low.min() >= 0 and summary.high.max() <= 1 <= summary.smallest.min())
