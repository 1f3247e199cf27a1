"""Repair of misplaced k-means centres, after Fritzke's breathing k-means (2020).

Lloyd's algorithm cannot move a centre from a group that has two to a group that has none. A round here
splits every cluster, takes some steps, merges the pairs that cost least by Ward's criterion until k are
left, and takes some more. It asks a backend for nothing but Lloyd's steps and distances between centres.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.lloyd import LloydRun, lloyd_cost, run_lloyd
from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.interface import Backend, Points
from gpu_kernels.interface.kmeans import CenterRule
from gpu_kernels.metrics import Metric

MAX_ROUNDS = 12
SPLIT_STEPS, MERGE_STEPS = 8, 20
# As shares of the objective: a run of steps ends at the first, and a round has failed below the second.
_LEAST_STEP_GAIN, _LEAST_ROUND_GAIN = 2e-4, 1e-3
_LEAST_PATIENCE, _MOST_PATIENCE, _PATIENCE_WORK = 2, 6, 10_000_000
_OUTLYING_COST = 4  # times the cluster's mean cost
_BISECTING_STEP = 0.01  # of the way from a centre to a row
_BLOCK_PAIRS = 1 << 18
_PASSES_PER_ROUND = 16  # typically


class Clustering(NamedTuple):
    """A run, read back to the host."""

    centers: Array
    sizes: Array
    errors: Array  # each cluster's part of the objective
    labels: Array
    costs: Array  # each row's
    objective: float

    @classmethod
    def of(cls, run: LloydRun) -> "Clustering":
        lloyd, number = run.lloyd, run.number
        sizes, costs = lloyd.sizes(number), lloyd.costs(number)
        labels = lloyd.labels(number, np.arange(len(sizes), dtype=np.int32))
        return cls(lloyd.centers(number), sizes, np.bincount(labels, costs), labels, costs, run.objective)


def search_tol(k: int, n_features: int) -> float:
    """The `tol` at which a step gains about `_LEAST_STEP_GAIN`, which is close enough to compare runs."""
    return _LEAST_STEP_GAIN * k * n_features


def patience_for(n_rows: int, n_features: int, k: int) -> int:
    """How many rounds may fail. Each splits at random, so more are tried where they cost little."""
    affordable = _PATIENCE_WORK // (n_rows * k * (n_features + 4))
    return min(max(affordable, _LEAST_PATIENCE), _MOST_PATIENCE)


def repair_cost(shape: Shape, k: int, patience: int) -> Cost:
    """Lloyd's steps on twice the centres, beside two `Clustering`s and a block of their distances."""
    n_rounds = patience + 1
    held = 20 * shape.n_rows + 24 * k * shape.n_features + 16 * min(4 * k**2, _BLOCK_PAIRS)
    merging = Cost(
        held, work=n_rounds * (400 * shape.n_rows + 8 * k**2 * shape.n_features), steps=8 * n_rounds
    )
    return lloyd_cost(shape, 2 * k, n_rounds * _PASSES_PER_ROUND) + merging


@dataclass(frozen=True)
class Breathing:
    points: Points
    backend: Backend
    rule: CenterRule
    rng: np.random.Generator
    progress: Progress

    def repair(self, best: Clustering, patience: int) -> Array:
        """Return the best centres found by the time that `patience` rounds have failed."""
        k = len(best.centers)
        for n_rounds in range(MAX_ROUNDS):
            if not patience or self._needs_no_repair(best):
                break
            try:
                means, sizes = self._split_and_step(best, n_rounds, at_farthest=patience % 2 == 1)
                run = self._step(merge_by_ward(self.backend, means, sizes, k), MERGE_STEPS, n_rounds)
            except InputError as error:
                if error.code != "too_few_distinct_rows":
                    raise
                break  # A cluster's rows differ by rounding alone.
            patience -= run.objective > best.objective * (1 - _LEAST_ROUND_GAIN)
            if run.objective < best.objective:
                best = Clustering.of(run)
            del run  # Or its copy of the rows would live beside the next one's.
        return best.centers

    def _needs_no_repair(self, fit: Clustering) -> bool:
        """Whether every merge costs more than any split can gain, as among well separated clusters."""
        return bool(fit.errors.max() <= cheapest_merges(self.backend, fit.centers, fit.sizes)[1].min())

    def _split_and_step(self, fit: Clustering, n_rounds: int, *, at_farthest: bool) -> tuple[Array, Array]:
        """The means and sizes of up to twice as many clusters.

        Each is split towards a row drawn in proportion to its cost. That often misses a small far group,
        so after each failure the rounds change between it and the farthest row.
        """
        keys = fit.costs if at_farthest else fit.costs / self.rng.standard_exponential(len(fit.costs))
        rows = _highest_of_each_cluster(fit, keys)
        clusters = fit.labels[rows]
        mean_costs = fit.errors[clusters] / fit.sizes[clusters]
        # A centre beside the old one cuts the cluster in half, which would never set a few far rows apart.
        # A centre on a row does that, but in many columns it takes no other row of an ordinary cluster.
        steps = np.where(fit.costs[rows] > _OUTLYING_COST * mean_costs, 1, _BISECTING_STEP)[:, None]
        added = (1 - steps) * fit.centers[clusters] + steps * self.points.rows[rows]
        run = self._step(np.concatenate([fit.centers, added]), SPLIT_STEPS, n_rounds)
        return run.lloyd.means(run.number), run.lloyd.sizes(run.number)

    def _step(self, centers: Array, max_iter: int, n_rounds: int) -> LloydRun:
        def report(stage: str, fraction: float) -> None:
            self.progress("refine", n_rounds / MAX_ROUNDS)

        return run_lloyd(self.points, self.rule, [centers], max_iter, search_tol(*centers.shape), report)[0]


def _highest_of_each_cluster(fit: Clustering, keys: Array) -> Array:
    """The row with the highest key in each cluster, the first of equals, if that key is positive."""
    highest = np.zeros(len(fit.centers))
    np.maximum.at(highest, fit.labels, keys)
    rows = np.flatnonzero((keys == highest[fit.labels]) & (keys > 0))
    return np.asarray(rows[np.unique(fit.labels[rows], return_index=True)[1]])


def merge_by_ward(backend: Backend, means: Array, sizes: Array, k: int) -> Array:
    """Agglomerate the clusters by Ward's criterion, and return the means of the last k."""
    parents = np.arange(len(means))
    absorbed, kept = _cheapest_links(backend, means.copy(), sizes.copy(), len(means) - k)
    parents[absorbed] = kept
    while (parents != (grandparents := parents[parents])).any():
        parents = grandparents
    roots, groups = np.unique(parents, return_inverse=True)
    merged, shares = means[roots], sizes / np.bincount(groups, sizes)[groups]
    np.add.at(merged, groups, shares[:, None] * (means - merged[groups]))
    return np.asarray(merged)


def _cheapest_links(backend: Backend, means: Array, sizes: Array, count: int) -> Array:
    """The lowest `count` links of Ward's tree, as the rows absorbed and kept. It overwrites its arrays.

    Reciprocal nearest neighbours may merge in any order, so each pass merges all that can still be that low.
    """
    names, links, heights = np.arange(len(means)), np.zeros((2, 0), np.int64), np.zeros(0)
    while count and len(means) > 1:
        partners, costs = cheapest_merges(backend, means, sizes)
        own, ceiling = np.arange(len(means)), np.sort(heights)[count - 1] if len(heights) >= count else np.inf
        if not len(kept := own[(partners[partners] == own) & (own < partners) & (costs < ceiling)]):
            break
        absorbed = partners[kept]
        links, heights = np.hstack([links, names[[absorbed, kept]]]), np.append(heights, costs[kept])
        sizes[kept] += sizes[absorbed]
        means[kept] += (means[absorbed] - means[kept]) * (sizes[absorbed] / sizes[kept])[:, None]
        means, sizes, names = (np.delete(values, absorbed, axis=0) for values in (means, sizes, names))
    return links[:, np.argsort(heights, kind="stable")[:count]]


def cheapest_merges(backend: Backend, means: Array, sizes: Array) -> tuple[Array, Array]:
    """For each cluster, the one that it would merge with at least cost, and that rise in the objective."""
    k, n_features = means.shape
    means, kernel = np.ascontiguousarray(means), Metric("sqeuclidean").distance_kernel(n_features)
    every_mean, height = backend.load(means), max(1, _BLOCK_PAIRS // k)
    partners, costs = np.empty(k, np.int64), np.empty(k)
    for start in range(0, k, height):
        block = slice(start, start + height)
        rises = np.empty((len(means[block]), k))
        backend.load(means[block]).pairwise(kernel, every_mean, rises, no_progress)
        rises /= 1 / sizes[block, None] + 1 / sizes
        np.fill_diagonal(rises[:, start:], np.inf)
        partners[block], costs[block] = rises.argmin(axis=1), rises.min(axis=1)
    return partners, costs
