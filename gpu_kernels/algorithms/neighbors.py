"""The nearest rows of a table, for the algorithms that are built on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array, InputError, Progress, no_progress, padding_bytes, require_count
from gpu_kernels.interface.neighbors import BATCH_CELLS, NeighborLists, Neighbors
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

# A transformed copy of the rows, three for an index and the threads' queries; then orders, labels and boxes.
_SEARCH_BYTES_PER_VALUE, _SEARCH_BYTES_PER_ROW = 34, 64
_BYTES_PER_LIST_ENTRY = 48  # with the sorting or voting that follows


class Nearest(NamedTuple):
    """Both are (queries, k), nearest first. Of rows equally far away, the lower comes first."""

    rows: Array
    distances: Array


def nearest_rows(
    data: Matrix, others: Array | None, metric: Metric, k: int = 1, *, progress: Progress = no_progress
) -> Nearest:
    """Find the k rows of `data` nearest to each row of `others`, or to each of its own, itself included.

    seuclidean and mahalanobis take their column statistics from `data` alone.
    """
    batches = nearest_batches(data, others, metric, k, progress)
    shape = data.n_rows if others is None else len(others), k
    nearest = Nearest(np.empty(shape, np.int64), np.empty(shape))
    for found in batches:
        order = np.lexsort((found.rows, found.distances))
        nearest.rows[found.queries] = np.take_along_axis(found.rows, order, axis=1)
        nearest.distances[found.queries] = np.take_along_axis(found.distances, order, axis=1)
    return nearest


def nearest_batches(
    data: Matrix, others: Array | None, metric: Metric, k: int, progress: Progress
) -> Iterator[NeighborLists]:
    """`nearest_rows` in unsorted batches, whose size does not grow with k."""
    check_neighbor_count("k", k, data.n_rows)
    if others is None:
        return neighbors_of(data, metric).nearest(k, None, progress)
    points, queries = data.points_against(others, metric)
    return points.neighbors(metric.distance_kernel(data.n_features)).nearest(k, queries, progress)


def neighbors_of(data: Matrix, metric: Metric) -> Neighbors:
    return data.points_for_pairs(metric).neighbors(metric.distance_kernel(data.n_features))


def kth_distances(neighbors: Neighbors, n_rows: int, k: int, progress: Progress) -> Array:
    """Each row's distance to its kth nearest row, counting itself as the first."""
    distances = np.empty(n_rows)
    for found in neighbors.nearest(k, None, progress):
        distances[found.queries] = found.distances[:, 0]
    return distances


def check_neighbor_count(name: str, count: int, n_rows: int) -> None:
    if not 1 <= count <= n_rows:
        raise InputError(f"invalid_{name}", f"{name} is {count}; it must be from 1 to the {n_rows} rows.")
    require_count(name, count, 1)


def search_bytes(n_rows: int, n_features: int, n_queries: int, k: int) -> int:
    """Peak host bytes of a search, beyond the rows themselves and what is kept of its answer."""
    per_row = n_features * _SEARCH_BYTES_PER_VALUE + _SEARCH_BYTES_PER_ROW
    lists = min(n_queries * k, BATCH_CELLS + k) * _BYTES_PER_LIST_ENTRY
    return max(n_rows, n_queries) * per_row + lists + padding_bytes(n_features)
