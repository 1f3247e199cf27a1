"""DIANA, the divisive tree.

The backend measures the distances. Each move of a split depends on the last, so splits run on the host.
"""

from dataclasses import dataclass, field

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.pair_costs import matrix_cost, points_cost
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.common import Array, Progress, no_progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric


@dataclass(frozen=True)
class DianaFit:
    linkage: Array  # Z (see `tree.py`), ascending by height: a cluster's diameter before it was split
    divisive_coefficient: float | None  # None if no two rows are apart


@dataclass(frozen=True)
class DianaOptions:
    """The options of `diana`.

    Parameters
    ----------
    metric : Metric, default Euclidean
    """

    metric: Metric = field(default_factory=Metric)

    def cost(self, shape: Shape) -> Cost:
        splits = Cost(200 * shape.n_rows, work=150 * shape.n_rows**2, steps=20)
        return points_cost(shape, self.metric) + matrix_cost(shape, self.metric) + splits


def diana(data: Matrix, options: DianaOptions, progress: Progress = no_progress) -> DianaFit:
    """Build a tree by splitting every cluster in two until only single rows are left.

    Parameters
    ----------
    data : Matrix
    options : DianaOptions
    progress : callable, optional

    Returns
    -------
    DianaFit

    References
    ----------
    Kaufman and Rousseeuw (1990). Finding Groups in Data, chapter 6.

    Examples
    --------
    >>> diana(Matrix([[0], [1], [5]], open_cpu()), DianaOptions()).linkage[:, 2].tolist()
    [1.0, 5.0]
    """
    from gpu_kernels.host.diana import split_all
    from gpu_kernels.host.trees import greatest_beneath

    metric = options.metric
    points, n_rows = data.points_for_pairs(metric), data.n_rows
    distances = np.empty((n_rows, n_rows), np.promote_types(points.rows.dtype, np.float32))
    points.pairwise(metric.distance_kernel(data.n_features), points, distances, progress)
    first, second, widths = (column[::-1].copy() for column in split_all(distances, progress))
    # A cluster's diameter is the greatest of its two parts' diameters and the distances between them.
    diameters = greatest_beneath(linkage_from_edges(first, second, widths), widths)
    order = np.argsort(diameters, kind="stable")
    tree = linkage_from_edges(first[order], second[order], diameters[order])
    if not tree[:, 2].any():
        return DianaFit(tree, None)
    n_single_rows = (tree[:, :2] < n_rows).sum(axis=1)
    return DianaFit(tree, float(1 - n_single_rows @ tree[:, 2] / (n_rows * tree[-1, 2])))
