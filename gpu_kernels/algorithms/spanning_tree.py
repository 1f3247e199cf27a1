"""The minimum spanning tree (Borůvka, 1926), in memory linear in n."""

import math
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.neighbors import neighbors_of, search_bytes
from gpu_kernels.algorithms.ordering import ascending_order
from gpu_kernels.backends.interface.neighbors import LONGEST_OUTSIDE_LIST, Neighbors
from gpu_kernels.common import Array, Progress, no_progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

_FOREST_BYTES_PER_ROW = 80 + 12 * LONGEST_OUTSIDE_LIST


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
    floors = np.zeros(data.n_rows) if core_distances is None else np.array(core_distances, np.float64)
    if floors.shape != (data.n_rows,) or not floors.min() >= 0:
        raise ValueError("there must be one core distance for each row, and none below 0")
    return boruvka(neighbors_of(data, metric), floors, progress)


def boruvka(neighbors: Neighbors, floors: Array, progress: Progress) -> Edges:
    """`spanning_tree`, for a caller that has the search at hand."""
    from gpu_kernels.host.forest import Forest

    forest = Forest(floors)
    while (n_trees := forest.n_trees) > 1:  # Each round about halves the count, or does better.

        def report(_: str, fraction: float, n_trees: int = n_trees) -> None:
            progress("spanning tree", 1 - (math.log2(n_trees) - fraction) / math.log2(len(floors)))

        is_query, ceilings = forest.start_round()
        for found in neighbors.nearest_outside(forest.labels, is_query, floors, ceilings, report):
            forest.learn(found)
        forest.join()

    order = ascending_order(forest.weights, forest.ends)
    weights, ends = forest.weights[order], forest.ends[order]
    return Edges(ends >> 32, ends & 0xFFFFFFFF, weights)


def spanning_tree_bytes(n_rows: int, n_features: int) -> int:
    """Peak host bytes, beyond the rows themselves."""
    return search_bytes(n_rows, n_features, n_rows, LONGEST_OUTSIDE_LIST) + n_rows * _FOREST_BYTES_PER_ROW
