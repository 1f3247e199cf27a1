"""Lloyd's algorithm: assign each row to its nearest centre, move the centres, and repeat."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.duplicates import first_copies
from gpu_kernels.common import Array, InputError, Progress, padding_bytes
from gpu_kernels.interface import Points
from gpu_kernels.interface.center_routes import (
    MEDIAN_BATCH_CELLS,
    bounds_pay,
    count_lloyd_blocks,
    default_threads,
    most_bounds_bytes,
)
from gpu_kernels.interface.kmeans import CenterRule, Lloyd

_SEED_BLOCK_CELLS = 1 << 14  # The search for distinct rows takes this many at a time.
_MIN_TILE_ROWS = 16  # The rows of a tile share their Elkan bounds.


class LloydRun(NamedTuple):
    """A finished run, whose labels and centres are still held by its backend.

    Shards keep one stepper, so read what is needed before the next run starts.
    """

    lloyd: Lloyd
    number: int
    objective: float
    n_iter: int
    converged: bool


def run_lloyd(
    points: Points, rule: CenterRule, starts: list[Array], max_iter: int, tol: float, progress: Progress
) -> list[LloydRun]:
    """LloydRun from each start until no label changes, or until the centres' squared shift is at most `tol`
    times the columns' mean variance within the clusters."""
    lloyd = points.lloyd(rule, starts)
    # Measuring the variance within clusters takes a pass. It only falls, so the last value bounds it.
    variances = [float(points.summary.variance.mean())] * len(starts)
    runs: list[LloydRun] = []
    running = list(range(len(starts)))
    for n_iter in range(max_iter + 1):
        report = partial(progress, "iterate", n_iter / (max_iter + 1))
        report()
        if n_iter:
            lloyd.update(running)
        for run, step in zip(list(running), lloyd.assign(running), strict=True):
            if step.n_empty:
                _reseed_empty_clusters(lloyd, run, points, step.n_empty, report)
            shift = math.inf if not n_iter or step.n_empty else step.shift
            is_stable = shift < math.inf and step.n_moved == 0
            if is_stable or shift < tol * variances[run] or n_iter == max_iter:
                objective = lloyd.objective(run)
                variances[run] = min(variances[run], _variance_within(points, rule, objective))
                converged = is_stable or shift < tol * variances[run]
                if converged or n_iter == max_iter:
                    running.remove(run)
                    runs.append(LloydRun(lloyd, run, objective, n_iter, converged))
        if not running:
            break
    return sorted(runs, key=lambda run: run.number)


def lloyd_cost(shape: Shape, k: int, n_passes: int, n_batched: int = 1, *, has_tiles: bool = True) -> Cost:
    """Of `n_passes` in all, made by `n_batched` runs at a time."""
    n_rows, n_features, dtype = shape
    # The rows as float32 tiles with their norms and numbers, two labels, and a cost.
    per_row, bounds, pair_work = (
        has_tiles * (4 * n_features + 16) + 8 * n_batched + 8,
        0,
        k * (n_features + 4) // 3,
    )
    if bounds_pay(n_rows, n_features, k):
        per_row, pair_work = per_row * n_batched + 12, pair_work // 2  # Each run sorts its own tiles.
        bounds = min(4 * k * n_rows // _MIN_TILE_ROWS, 2 * most_bounds_bytes(shape.n_cells * dtype.itemsize))
    # Centres are padded to whole vectors, and each block of rows has sums of twice their precision.
    per_center = (n_features + 8) * (52 + 16 * count_lloyd_blocks(n_rows, k))
    memory = n_rows * per_row + n_batched * (bounds + k * per_center) + padding_bytes(n_features)
    work = n_passes * n_rows * (pair_work + 8 * n_features + 40)
    return Cost(memory, work=work, steps=2 + n_passes // n_batched)


def medians_cost(shape: Shape, n_passes: int) -> Cost:
    """Beyond `lloyd_cost`: the rows' order, and on each thread a batch of cells and its transpose."""
    n_cells = min(shape.n_cells, max(shape.n_rows, default_threads() * MEDIAN_BATCH_CELLS))
    memory = 10 * shape.n_rows + 2 * n_cells * max(4, shape.dtype.itemsize)
    return Cost(memory, work=80 * n_passes * shape.n_cells, steps=2 * n_passes)


def _variance_within(points: Points, rule: CenterRule, objective: float) -> float:
    """Around medians, the square of the mean absolute deviation stands in for it."""
    cost_per_cell = objective / math.prod(points.rows.shape)
    return cost_per_cell**2 if rule is CenterRule.MEDIAN else cost_per_cell


def _reseed_empty_clusters(
    lloyd: Lloyd, run: int, points: Points, n_empty: int, report: Callable[[], None]
) -> None:
    """Move each empty centre onto one of the rows farthest from their own centres."""
    rounds_left = len(lloyd.sizes(run))  # Each round pins at least one more centre to a row of its own.
    while n_empty:
        report()
        centers, sizes, costs = lloyd.centers(run), lloyd.sizes(run), lloyd.costs(run)
        seeds = _farthest_distinct_rows(points.rows, costs, n_empty)
        if not len(seeds) or not rounds_left:
            raise InputError(
                "too_few_distinct_rows",
                f"k is {len(centers)}, but the data has only {len(centers) - n_empty} distinct rows. "
                "Ask for fewer clusters.",
            )
        centers[np.flatnonzero(sizes == 0)[: len(seeds)]] = seeds
        lloyd.replace_centers(run, centers)
        n_empty = lloyd.assign([run])[0].n_empty
        rounds_left -= 1


def _farthest_distinct_rows(rows: Array, costs: Array, count: int) -> Array:
    """Up to `count` rows of positive cost, farthest first."""
    chosen = np.zeros(0, np.int64)
    for block in _farthest_first(costs, max(_SEED_BLOCK_CELLS // rows.shape[1], 2 * count)):
        chosen = np.concatenate([chosen, block])
        chosen = chosen[np.unique(first_copies(rows[chosen]))]
        if len(chosen) >= count:
            break
    return rows[chosen[:count]]


def _farthest_first(costs: Array, height: int) -> Iterator[Array]:
    """The rows of positive cost, in blocks. The first block is mostly enough, so the rest is sorted later."""
    cut = np.partition(costs, -height)[-height] if height < len(costs) else 0
    for is_taken in (costs > cut, (costs <= cut) & (costs > 0)):
        rows = np.flatnonzero(is_taken)
        rows = rows[np.argsort(-costs[rows], kind="stable")]
        yield from (rows[start : start + height] for start in range(0, len(rows), height))
