"""HDBSCAN, on the exact spanning tree, selecting by excess of mass."""

from dataclasses import dataclass, field

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.neighbors import check_neighbor_count, kth_distances
from gpu_kernels.algorithms.numbering import number_by_size
from gpu_kernels.algorithms.pair_costs import index_cost, points_cost, search_cost
from gpu_kernels.algorithms.spanning_tree import boruvka, from_matrix, spanning_tree_cost
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.common import Array, InputError, Progress, no_progress, require_count, row_blocks
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric


@dataclass(frozen=True)
class HdbscanOptions:
    """The options of `hdbscan`.

    Parameters
    ----------
    min_cluster_size : int, default 5
    min_samples : int, default `min_cluster_size`
        The rows within a row's core distance, itself included.
    metric : Metric, default Euclidean
    """

    min_cluster_size: int = 5
    min_samples: int | None = None
    metric: Metric = field(default_factory=Metric)

    def __post_init__(self) -> None:
        if self.min_cluster_size < 2:
            message = f"min_cluster_size is {self.min_cluster_size}; it must be at least 2."
            raise InputError("invalid_min_cluster_size", message)
        require_count("min_cluster_size", self.min_cluster_size, 2)
        if self.min_samples is not None:
            check_neighbor_count("min_samples", self.min_samples)

    @property
    def n_neighbors(self) -> int:
        return self.min_samples or self.min_cluster_size

    def check_rows(self, n_rows: int) -> None:
        check_neighbor_count(
            "min_samples" if self.min_samples else "min_cluster_size", self.n_neighbors, n_rows
        )

    def cost(self, shape: Shape) -> Cost:
        n_rows, metric = shape.n_rows, self.metric
        search = index_cost(shape, metric) + search_cost(shape, metric, n_rows, self.n_neighbors)
        tree = search.then(spanning_tree_cost(shape, metric))
        return points_cost(shape, metric) + tree + Cost(8 * n_rows, work=2000 * n_rows)


@dataclass(frozen=True)
class HdbscanFit:
    labels: Array  # int32: clusters by falling size, and -1 for noise
    sizes: Array
    n_noise: int
    core_distances: Array


def hdbscan(data: Matrix, options: HdbscanOptions, progress: Progress = no_progress) -> HdbscanFit:
    """Find dense regions of differing density, and label the other rows as noise.

    The whole table never counts as a cluster, so rows that do not split are all noise. Tied edges are
    cut together, so the order of the rows does not matter.

    Parameters
    ----------
    data : Matrix
    options : HdbscanOptions
    progress : callable, optional

    Returns
    -------
    HdbscanFit

    References
    ----------
    Campello, Moulavi and Sander (2013). Density-based clustering based on hierarchical density estimates.

    Examples
    --------
    >>> hdbscan(Matrix([[0], [1], [8], [9]], open_cpu()), HdbscanOptions(2)).labels.tolist()
    [0, 0, 1, 1]
    """
    from gpu_kernels.host.condensing import condense, select

    options.check_rows(data.n_rows)
    k, metric = options.n_neighbors, options.metric
    points, kernel = data.points_for_pairs(metric), metric.distance_kernel(data.n_features)
    if (matrix := points.hierarchy(kernel).small_matrix(progress)) is None:
        neighbors = points.neighbors(kernel)
        core_distances = kth_distances(neighbors, data.n_rows, k, progress)
        edges = boruvka(neighbors, core_distances, progress)
    else:
        core_distances = np.empty(data.n_rows)
        for block in row_blocks(matrix):
            core_distances[block] = np.partition(matrix[block], k - 1)[:, k - 1]
        edges = from_matrix(matrix, core_distances)
    tree = linkage_from_edges(*edges)
    condensed = condense(tree, min(int(options.min_cluster_size), data.n_rows + 1))
    labels, sizes = number_by_size(select(condensed.parents, condensed.stabilities)[condensed.last_clusters])
    return HdbscanFit(labels, sizes, data.n_rows - int(sizes.sum()), core_distances)
