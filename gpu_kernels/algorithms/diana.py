"""DIANA, the divisive tree (Kaufman and Rousseeuw, 1990).

The backend measures the distances. Each move of a split depends on the last, so splits run on the host.
"""

from dataclasses import dataclass

import numpy as np

from gpu_kernels.algorithms.linkage import linkage_bytes
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.common import Array, Progress, no_progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric


@dataclass(frozen=True)
class DianaFit:
    linkage: Array  # Z (see `tree.py`), ascending by height: a cluster's diameter before it was split
    divisive_coefficient: float | None  # None if no two rows are apart


def diana_bytes(n_rows: int, n_features: int) -> int:
    """The peak host memory of `diana`, beyond the data. It holds the same matrix as average linkage."""
    return linkage_bytes(n_rows, n_features, "average")


def diana(data: Matrix, metric: Metric, *, progress: Progress = no_progress) -> DianaFit:
    """Split every cluster in two until only single rows are left.

    How a cluster splits does not depend on when, so diameters can wait: a cluster's is the greatest of its
    two parts' diameters and the distances between them. That looks at each pair once.
    """
    from gpu_kernels.host.diana import split_all
    from gpu_kernels.host.trees import greatest_beneath

    points, n_rows = data.points_for_pairs(metric), data.n_rows
    distances = np.empty((n_rows, n_rows), np.promote_types(points.rows.dtype, np.float32))
    points.pairwise(metric.distance_kernel(data.n_features), points, distances, progress)
    first, second, widths = (column[::-1].copy() for column in split_all(distances, progress))
    diameters = greatest_beneath(linkage_from_edges(first, second, widths), widths)
    order = np.argsort(diameters, kind="stable")
    tree = linkage_from_edges(first[order], second[order], diameters[order])
    if not tree[:, 2].any():
        return DianaFit(tree, None)
    n_single_rows = (tree[:, :2] < n_rows).sum(axis=1)
    return DianaFit(tree, float(1 - n_single_rows @ tree[:, 2] / (n_rows * tree[-1, 2])))
