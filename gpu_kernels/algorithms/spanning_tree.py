"""The minimum spanning tree: by Borůvka's rounds (1926) in linear memory, or from a small matrix."""

import math
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.duplicates import has_many_copies, split_copies
from gpu_kernels.algorithms.neighbors import search_bytes
from gpu_kernels.algorithms.ordering import ascending_order
from gpu_kernels.common import Array, Progress, no_progress
from gpu_kernels.interface.hierarchy import MAX_SMALL_MATRIX_ROWS
from gpu_kernels.interface.neighbors import LONGEST_OUTSIDE_LIST, Neighbors
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric, Reduction

_FOREST_BYTES_PER_ROW = 100 + 12 * LONGEST_OUTSIDE_LIST
# Under these, rows that differ can be 0 apart, so a copy need not hang from its original.
_BLIND_FOLDS = (Reduction.GOWER, Reduction.LOOKUP)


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
    floors = np.zeros(data.n_rows)
    if core_distances is not None:
        if np.shape(core_distances) != floors.shape or not np.min(core_distances) >= 0:
            raise ValueError("there must be one core distance for each row, and none below 0")
        floors += core_distances
    points, core = data.points_for_pairs(metric), metric.distance_kernel(data.n_features)
    if (matrix := points.hierarchy(core).small_matrix(progress)) is not None:
        return from_matrix(matrix, floors)
    may_split = core_distances is None and core.reduction not in _BLIND_FOLDS and has_many_copies(points.rows)
    if not (split := may_split and split_copies(points.rows)):
        return boruvka(points.neighbors(core), floors, progress)

    # Copies would fill each other's lists, and tie in every round.
    distinct, copies, originals = split
    neighbors = data.backend.load(points.rows[distinct]).neighbors(core)
    first, second, weights = boruvka(neighbors, floors[: len(distinct)], progress)
    to_copies = np.sort(originals << 32 | copies)
    return Edges(
        np.concatenate([to_copies >> 32, distinct[first]]),
        np.concatenate([to_copies & 0xFFFFFFFF, distinct[second]]),
        np.concatenate([np.zeros(len(copies)), weights]),
    )


def from_matrix(matrix: Array, floors: Array) -> Edges:
    """`spanning_tree`, for a caller that has the matrix at hand."""
    from gpu_kernels.host.prim import prim

    return _sorted_edges(*prim(matrix, floors))


def boruvka(neighbors: Neighbors, floors: Array, progress: Progress) -> Edges:
    """`spanning_tree`, for a caller that has the search at hand."""
    from gpu_kernels.host.boruvka import Forest

    order = neighbors.order
    floors = floors.take(order)
    forest = Forest(order, floors)
    while (n_trees := forest.n_trees) > 1:  # Each round about halves the count, or does better.

        def report(_: str, fraction: float, n_trees: int = n_trees) -> None:
            progress("spanning tree", 1 - (math.log2(n_trees) - fraction) / math.log2(len(floors)))

        is_query, ceilings = forest.start_round()
        for found in neighbors.nearest_outside(forest.labels, is_query, floors, ceilings, report):
            forest.learn(found)
        forest.join()
    return _sorted_edges(forest.ends, forest.weights)


def _sorted_edges(ends: Array, weights: Array) -> Edges:
    order = ascending_order(weights, ends)
    ends = ends[order]
    return Edges(ends >> 32, ends & 0xFFFFFFFF, weights[order])


def spanning_tree_bytes(n_rows: int, n_features: int) -> int:
    """Peak host bytes, beyond the rows themselves."""
    linear = search_bytes(n_rows, n_features, n_rows, LONGEST_OUTSIDE_LIST) + n_rows * _FOREST_BYTES_PER_ROW
    return linear + 8 * min(n_rows, MAX_SMALL_MATRIX_ROWS) ** 2
