"""The local searches of k-medoids: FasterPAM's swaps weighed in batches, and PAM."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.ordering import ascending_order, least
from gpu_kernels.common import Array, InputError, Progress
from gpu_kernels.interface.medoids import Medoids, Swaps, TwoNearest

# A change below this share of the objective is rounding.
_NEGLIGIBLE = 1e-13
# Relabelling the rows costs as much as weighing k candidates, so a batch holds several times k.
CANDIDATES_PER_MEDOID = 4
_SHORTLIST_SHARE = 1 / 16


class MedoidSet(NamedTuple):
    medoids: Array
    nearest: TwoNearest
    objective: float


def fixed_progress(progress: Progress, fraction: float) -> Progress:
    """For a backend's call, whose own fractions say little about the whole: it can still be cancelled."""
    return lambda *_: progress("iterate", fraction)


def assign_rows(space: Medoids, medoids: Array, progress: Progress) -> MedoidSet:
    nearest = space.nearest(medoids, progress)
    nearest.labels[medoids] = np.arange(len(medoids))  # Two may be 0 apart, and each needs a cluster.
    return MedoidSet(medoids, nearest, float(nearest.first.sum()))


def choose_medoids(
    space: Medoids, n_rows: int, k: int, pick: Callable[[int, Array], int], progress: Progress
) -> MedoidSet:
    """Choose medoids one by one. `pick` gets the count so far and each row's distance to them."""
    medoids, gaps = np.empty(k, np.int64), np.ones(n_rows)
    for count in range(k):
        if not gaps.any():
            message = f"k is {k}, but the data has only {count} distinct rows under this metric."
            raise InputError("too_few_distinct_rows", f"{message} Ask for fewer clusters.")
        medoids[count] = pick(count, gaps)
        to_newest = space.nearest(medoids[count : count + 1], progress).first
        gaps = np.minimum(gaps, to_newest) if count else to_newest
    return assign_rows(space, medoids, progress)


def faster_pam(space: Medoids, current: MedoidSet, rng: np.random.Generator, progress: Progress) -> MedoidSet:
    """Swap until every row has been weighed against the final medoids, and none helps.

    A sweep takes the rows that came closest to helping first. Between sweeps of all rows, sweeps of a
    shortlist settle the small moves, so that the next full one is likely to be the last.
    """
    n_rows, k = len(current.nearest.labels), len(current.medoids)
    if (medoids := space.head_start(current.medoids, fixed_progress(progress, 0))) is not current.medoids:
        current = min(
            current, assign_rows(space, medoids, fixed_progress(progress, 0)), key=attrgetter("objective")
        )
    batch_size = max(space.batch_size, CANDIDATES_PER_MEDOID * k)
    shortlist_size = max(batch_size, int(_SHORTLIST_SHARE * n_rows))
    last_changes = np.zeros(n_rows)
    is_stale = np.ones(n_rows, bool)  # not weighed since the medoids last changed
    queue, n_weighed = rng.permutation(n_rows), 0
    while current.objective > 0:
        for begin in range(0, len(queue), batch_size):
            report = fixed_progress(progress, n_weighed / (n_weighed + n_rows))
            candidates = queue[begin : begin + batch_size]
            swaps = space.best_swaps(current.nearest, candidates, report)
            last_changes[candidates], is_stale[candidates] = swaps.changes, False
            n_weighed += len(candidates)
            if better := _swap(space, current, candidates, swaps, k, report):
                current, is_stale[:] = better, True
        if not is_stale.any():
            break
        by_change = least(last_changes, shortlist_size)
        if not is_stale[by_change].any():
            by_change = ascending_order(last_changes)
        queue = by_change[is_stale[by_change]]
    return current


def _swap(
    space: Medoids, current: MedoidSet, candidates: Array, swaps: Swaps, limit: int, progress: Progress
) -> MedoidSet | None:
    """Make up to `limit` of the helpful swaps at once. None means that not one helps."""
    helpful = (swaps.changes < -_NEGLIGIBLE * current.objective).nonzero()[0]
    if not len(helpful):
        return None
    helpful = helpful[swaps.changes[helpful].argsort(kind="stable")]
    clusters = current.nearest.labels[candidates[helpful]]
    # Swaps in different clusters seldom interfere, so keep the best from each.
    helpful = helpful[_is_first(clusters)][:limit]
    removals = _distinct_removals(current.nearest, clusters, swaps.changes[helpful], swaps.removals[helpful])
    additions, removals = candidates[helpful][removals >= 0], removals[removals >= 0]
    count = len(removals)
    while count:
        medoids = current.medoids.copy()
        medoids[removals[:count]] = additions[:count]
        trial = assign_rows(space, medoids, progress)
        # Several must beat the best one alone. The objective always falls, so the search cannot cycle.
        if trial.objective < current.objective + (swaps.changes[helpful[0]] if count > 1 else 0):
            return trial
        count //= 2
    return None


def _distinct_removals(nearest: TwoNearest, clusters: Array, changes: Array, removals: Array) -> Array:
    """Many candidates would remove the same medoid. Give them the next cheapest, or -1 if that loses."""
    if not len(late := np.flatnonzero(~_is_first(removals))):
        return removals
    removal_costs = np.bincount(nearest.labels, nearest.second - nearest.first)
    spare_costs = removal_costs.copy()
    spare_costs[removals] = spare_costs[clusters] = np.inf
    spares = np.argsort(spare_costs, kind="stable")[: len(late)]
    pays = changes[late] + np.maximum(spare_costs[spares] - removal_costs[removals[late]], 0) < 0
    removals[late] = np.where(pays, spares, -1)
    return removals


def _is_first(values: Array) -> Array:
    """`values` are clusters."""
    places, firsts = np.arange(len(values)), np.empty(int(values.max()) + 1, np.int64)
    firsts[values[::-1]] = places[::-1]  # The last write stays.
    return np.asarray(firsts[values] == places)


def pam(space: Medoids, n_rows: int, k: int, progress: Progress) -> MedoidSet:
    """PAM (Kaufman and Rousseeuw, 1990): add medoids greedily, then make the best swap while one helps."""
    rows, one_cluster = np.arange(n_rows), np.zeros(n_rows, np.int32)

    def build(count: int, gaps: Array) -> int:
        # With a second medoid as near as the first, a swap loses nothing, and so weighs an addition.
        # From distance 0 with no second medoid, it weighs the sum of all distances.
        first, second = (gaps, gaps) if count else (np.zeros(n_rows), np.full(n_rows, np.inf))
        return int(
            space.best_swaps(TwoNearest(1, one_cluster, first, second), rows, progress).changes.argmin()
        )

    current = choose_medoids(space, n_rows, k, build, progress)
    while better := _swap(
        space, current, rows, space.best_swaps(current.nearest, rows, progress), 1, progress
    ):
        current = better
    return current
