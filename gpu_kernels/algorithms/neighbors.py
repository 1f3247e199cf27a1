"""The nearest rows of a table, for the algorithms that are built on them."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array, InputError, Progress, no_progress, require_count
from gpu_kernels.interface import Points
from gpu_kernels.interface.neighbors import Neighbors
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric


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
    check_neighbor_count("k", k, data.n_rows)
    neighbors, queries = index_and_queries(data, others, metric)
    shape = len(queries.rows), k
    nearest = Nearest(np.empty(shape, np.int64), np.empty(shape))
    for found in neighbors.nearest(k, None if others is None else queries, progress):
        order = np.lexsort((found.rows, found.distances))
        nearest.rows[found.queries] = np.take_along_axis(found.rows, order, axis=1)
        nearest.distances[found.queries] = np.take_along_axis(found.distances, order, axis=1)
    return nearest


def index_and_queries(data: Matrix, others: Array | None, metric: Metric) -> tuple[Neighbors, Points]:
    """An index of `data`, and `others` (by default its own rows) as that index takes them."""
    points, queries = (
        (data.points_for_pairs(metric),) * 2 if others is None else data.points_against(others, metric)
    )
    return points.neighbors(metric.distance_kernel(data.n_features)), queries


def neighbors_of(data: Matrix, metric: Metric) -> Neighbors:
    return index_and_queries(data, None, metric)[0]


def kth_distances(neighbors: Neighbors, n_rows: int, k: int, progress: Progress) -> Array:
    """Each row's distance to its kth nearest row, counting itself as the first."""
    distances = np.empty(n_rows)
    for found in neighbors.nearest(k, None, progress):
        distances[found.queries] = found.distances[:, 0]
    return distances


def check_neighbor_count(name: str, count: int, n_rows: int | None = None) -> None:
    """Options call it without `n_rows`, and their drivers again with it."""
    if count < 1 or (n_rows is not None and count > n_rows):
        bounds = "at least 1" if n_rows is None else f"from 1 to the {n_rows} rows"
        raise InputError(f"invalid_{name}", f"{name} is {count}; it must be {bounds}.")
    require_count(name, count, 1)
