"""The cophenetic correlation (Sokal and Rohlf, 1962), in memory linear in n."""

import math
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.pair_costs import copy_bytes, pairs_work, tile_bytes
from gpu_kernels.algorithms.tree import as_tree, node_starts
from gpu_kernels.common import Array, InputError, Progress, no_progress, require_count
from gpu_kernels.interface.hierarchy import LeafLinks
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

SAMPLE_ROWS = 10_000
# A deviation within this many roundings of the mean is rounding.
_ROUNDINGS = 16


class CopheneticScore(NamedTuple):
    value: float | None  # None if all the distances are equal, or all the heights
    n_rows: int  # how many rows it was measured on


def cophenetic_cost(shape: Shape, metric: Metric) -> Cost:
    """Beyond `points_cost`, and the tree."""
    sample = shape._replace(n_rows=min(shape.n_rows, SAMPLE_ROWS))
    memory = 80 * shape.n_rows + copy_bytes(sample, metric) + tile_bytes(sample, metric)
    return Cost(
        memory, work=pairs_work(sample.n_rows**2 // 2, sample, metric) + 2000 * shape.n_rows, steps=10
    )


def cophenetic(
    data: Matrix,
    metric: Metric,
    tree: Array,
    *,
    max_rows: int | None = SAMPLE_ROWS,
    seed: int = 0,
    progress: Progress = no_progress,
) -> CopheneticScore:
    """Return Pearson's r between the pairs' distances and the heights at which they first join.

    Past `max_rows` rows it takes all the pairs within a uniform sample of that many. None means every row.
    """
    require_count("seed", seed, 0)
    if max_rows is not None:
        require_count("max_rows", max_rows, 1)
    tree, n_rows = as_tree(tree), data.n_rows
    if len(tree) != n_rows - 1:
        raise InputError("invalid_tree", f"The tree has {len(tree) + 1} rows and the data {n_rows}.")
    n_used = n_rows if max_rows is None else min(n_rows, max_rows)
    if n_used < 3 or not tree[:, 2].any():
        return CopheneticScore(None, n_used)

    starts = node_starts(tree)
    sample = np.random.default_rng(seed).choice(n_rows, n_used, replace=False)
    rows = sample[np.argsort(starts[sample])]
    # In leaf order, a link lies just before its second child. Two rows join at the last link between them.
    link_before = np.zeros(n_rows + 1, np.int64)
    link_before[starts[tree[:, 1].astype(np.int64)]] = np.arange(len(tree))
    numbers = np.roll(np.maximum.reduceat(link_before, starts[rows] + 1), 1)

    # The lowest height is near the least distance, so sums taken from there lose little to cancellation.
    origin, scale = float(tree[:, 2].min()), 1 / float(tree[:, 2].max())
    links = LeafLinks(numbers, (tree[numbers, 2] - origin) * scale, origin, scale)
    points = data.backend.load(data.points_for_pairs(metric).rows[rows])
    sums = points.hierarchy(metric.distance_kernel(data.n_features)).cophenetic_sums(links, progress)

    d, h, dd, hh, dh = sums.sum(axis=1) / math.comb(n_used, 2)
    rounding = _ROUNDINGS * float(np.finfo(np.promote_types(points.rows.dtype, np.float32)).eps)
    for mean, mean_square in (d, dd), (h, hh):
        noise = (rounding * (mean + origin * scale)) ** 2 + _ROUNDINGS * math.ulp(mean_square)
        if mean_square - mean**2 <= noise:
            return CopheneticScore(None, n_used)
    correlation = (dh - d * h) / math.sqrt(dd - d * d) / math.sqrt(hh - h * h)
    return CopheneticScore(float(np.clip(correlation, -1, 1)), n_used)
