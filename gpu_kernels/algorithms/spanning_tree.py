"""The minimum spanning tree: by Borůvka's rounds (1926) in linear memory, or from a small matrix."""

import math
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.duplicates import has_many_duplicates, split_duplicates
from gpu_kernels.algorithms.ordering import ascending_order
from gpu_kernels.algorithms.pair_costs import (
    index_cost,
    pair_itemsize,
    pairs_work,
    reduction_of,
    search_cost,
    tile_bytes,
    uses_kd_tree,
)
from gpu_kernels.common import Array, Progress, no_progress
from gpu_kernels.interface.neighbors import LONGEST_OUTSIDE_LIST, Neighbors
from gpu_kernels.interface.routes import uses_small_matrix
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric, Reduction

_FOREST_BYTES_PER_ROW = 120
# Under these, rows that differ can be 0 apart, so a duplicate need not link to its original.
_PSEUDOMETRIC_REDUCTIONS = (Reduction.GOWER, Reduction.LOOKUP)


class Edges(NamedTuple):
    """n − 1 edges, ordered by weight, then by `first`, then by `second`. Each has `first < second`."""

    first: Array
    second: Array
    weights: Array


def spanning_tree(
    data: Matrix, metric: Metric, core_distances: Array | None = None, *, progress: Progress = no_progress
) -> Edges:
    """Return the minimum spanning tree, lightest edge first.

    Edge (i, j) weighs max(distance, core[i], core[j]): core distances give HDBSCAN's tree, and none give
    single linkage's. Where weights tie, edges between lower rows count as lighter.
    """
    is_single_linkage = core_distances is None
    core_distances = np.zeros(data.n_rows) if core_distances is None else np.array(core_distances, np.float64)
    if core_distances.shape != (data.n_rows,) or not core_distances.min() >= 0:
        raise ValueError("there must be one core distance for each row, and none below 0")
    points, kernel = data.points_for_pairs(metric), metric.distance_kernel(data.n_features)
    if (matrix := points.hierarchy(kernel).small_matrix(progress)) is not None:
        return from_matrix(matrix, core_distances)
    may_split = (
        is_single_linkage
        and kernel.reduction not in _PSEUDOMETRIC_REDUCTIONS
        and has_many_duplicates(points.rows)
    )
    if not (split := may_split and split_duplicates(points.rows)):
        return boruvka(points.neighbors(kernel), core_distances, progress)

    # Duplicates would fill each other's lists, and tie in every round.
    distinct, duplicates, originals = split
    neighbors = data.backend.load(points.rows[distinct]).neighbors(kernel)
    first, second, weights = boruvka(neighbors, core_distances[: len(distinct)], progress)
    to_duplicates = np.sort(originals << 32 | duplicates)
    return Edges(
        np.concatenate([to_duplicates >> 32, distinct[first]]),
        np.concatenate([to_duplicates & 0xFFFFFFFF, distinct[second]]),
        np.concatenate([np.zeros(len(duplicates)), weights]),
    )


def from_matrix(matrix: Array, core_distances: Array) -> Edges:
    """`spanning_tree`, for a caller that has the matrix at hand."""
    from gpu_kernels.host.prim import prim

    return _sorted_edges(*prim(matrix, core_distances))


def boruvka(neighbors: Neighbors, core_distances: Array, progress: Progress) -> Edges:
    """`spanning_tree`, for a caller that has the search at hand."""
    from gpu_kernels.host.boruvka import Forest

    order = neighbors.order
    core_distances = core_distances.take(order)
    forest = Forest(order, core_distances)
    while (n_trees := forest.n_trees) > 1:  # Each round about halves the count, or does better.

        def report(_: str, fraction: float, n_trees: int = n_trees) -> None:
            progress("spanning tree", 1 - (math.log2(n_trees) - fraction) / math.log2(len(order)))

        is_query, upper_bounds = forest.start_round()
        for found in neighbors.nearest_outside(forest.labels, is_query, core_distances, upper_bounds, report):
            forest.learn(found)
        forest.join()
    return _sorted_edges(forest.ends, forest.weights)


def _sorted_edges(ends: Array, weights: Array) -> Edges:
    order = ascending_order(weights, ends)
    ends = ends[order]
    return Edges(ends >> 32, ends & 0xFFFFFFFF, weights[order])


def spanning_tree_cost(shape: Shape, metric: Metric) -> Cost:
    """Beyond `points_cost`."""
    n_rows = shape.n_rows
    if uses_small_matrix(n_rows, shape.n_features, reduction_of(metric)):
        wide = shape._replace(dtype=np.dtype(np.float64))
        memory = (
            8 * n_rows**2 + tile_bytes(wide, metric) + 8 * shape.n_cells * (pair_itemsize(shape, metric) < 8)
        )
        return Cost(memory, work=pairs_work(n_rows**2 // 2, wide, metric) + 40 * n_rows**2, steps=10)
    return index_cost(shape, metric) + boruvka_cost(shape, metric)


def boruvka_cost(shape: Shape, metric: Metric) -> Cost:
    """Beyond the index. All rounds together search for each row about twice."""
    n_rows, k = shape.n_rows, 3 if uses_kd_tree(shape, metric) else LONGEST_OUTSIDE_LIST
    search = search_cost(shape, metric, n_rows, k)
    n_copies = 2 if k == LONGEST_OUTSIDE_LIST else 1  # A sweep's lists are copied as they are sorted.
    memory = n_copies * search.memory + n_rows * (_FOREST_BYTES_PER_ROW + 12 * k)
    return Cost(memory, work=2 * search.work + 5000 * n_rows, steps=50)
