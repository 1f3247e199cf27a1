"""HDBSCAN (Campello, Moulavi and Sander, 2013), on the exact spanning tree, selecting by excess of mass."""

from dataclasses import dataclass

import numpy as np

from gpu_kernels.algorithms.neighbors import check_neighbor_count, kth_distances, search_bytes
from gpu_kernels.algorithms.numbering import number_by_size
from gpu_kernels.algorithms.spanning_tree import boruvka, from_matrix, spanning_tree_bytes
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.common import Array, InputError, Progress, no_progress, require_count, row_blocks
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric


@dataclass(frozen=True)
class HdbscanFit:
    labels: Array  # int32: clusters by falling size, and -1 for noise
    sizes: Array
    n_noise: int
    core_distances: Array


def hdbscan(
    data: Matrix,
    metric: Metric,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    *,
    progress: Progress = no_progress,
) -> HdbscanFit:
    """`min_samples` counts the row itself, and defaults to `min_cluster_size`.

    The whole table never counts as a cluster, so rows that do not split are all noise. Tied edges are
    cut together, so the order of the rows does not matter.
    """
    from gpu_kernels.host.condensing import condense, select

    check_hdbscan(data.n_rows, min_cluster_size, min_samples)
    k = min_samples or min_cluster_size
    points, core = data.points_for_pairs(metric), metric.distance_kernel(data.n_features)
    if (matrix := points.hierarchy(core).small_matrix(progress)) is None:
        neighbors = points.neighbors(core)
        core_distances = kth_distances(neighbors, data.n_rows, k, progress)
        edges = boruvka(neighbors, core_distances, progress)
    else:
        core_distances = np.empty(data.n_rows)
        for block in row_blocks(matrix):
            core_distances[block] = np.partition(matrix[block], k - 1)[:, k - 1]
        edges = from_matrix(matrix, core_distances)
    tree = linkage_from_edges(*edges)
    condensed = condense(tree, min(int(min_cluster_size), data.n_rows + 1))
    labels, sizes = number_by_size(select(condensed.parents, condensed.stabilities)[condensed.last_clusters])
    return HdbscanFit(labels, sizes, data.n_rows - int(sizes.sum()), core_distances)


def check_hdbscan(n_rows: int, min_cluster_size: int, min_samples: int | None) -> None:
    if min_cluster_size < 2:
        message = f"min_cluster_size is {min_cluster_size}; it must be at least 2."
        raise InputError("invalid_min_cluster_size", message)
    require_count("min_cluster_size", min_cluster_size, 2)
    if min_samples is None:
        check_neighbor_count("min_cluster_size", min_cluster_size, n_rows)
    else:
        check_neighbor_count("min_samples", min_samples, n_rows)


def hdbscan_bytes(n_rows: int, n_features: int, min_cluster_size: int, min_samples: int | None) -> int:
    """Peak host bytes, beyond the rows themselves."""
    core_bytes = search_bytes(n_rows, n_features, n_rows, min_samples or min_cluster_size)
    return max(core_bytes, spanning_tree_bytes(n_rows, n_features)) + 8 * n_rows
