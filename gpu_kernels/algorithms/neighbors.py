"""The nearest rows of a table, for the algorithms that are built on them."""

import numpy as np

from gpu_kernels.common import Array, InputError, Progress, require_count
from gpu_kernels.interface import Points
from gpu_kernels.interface.neighbors import Neighbors
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric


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
