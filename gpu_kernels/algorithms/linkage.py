"""Agglomerative trees: the seven linkages, with SciPy's heights."""

from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.duplicates import split_duplicates
from gpu_kernels.algorithms.ordering import ascending_order
from gpu_kernels.algorithms.pair_costs import (
    MAX_TILE_BYTES,
    copy_bytes,
    matrix_cost,
    pair_itemsize,
    points_cost,
)
from gpu_kernels.algorithms.spanning_tree import spanning_tree, spanning_tree_cost
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.common import Array, InputError, Progress, no_progress
from gpu_kernels.interface import Points
from gpu_kernels.interface.hierarchy import (
    ABSORBED,
    CENTER_LINKAGES,
    INVERTING_LINKAGES,
    KEPT,
    Clusters,
    Linkage,
)
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import DistanceKernel, Metric, Reduction
from gpu_kernels.row_transforms import RowTransform

_LINKAGES = get_args(Linkage)
_BYTES_PER_ROW = 300


def default_linkage(metric: Metric) -> Linkage:
    return "ward" if metric.is_euclidean else "average"


@dataclass(frozen=True)
class LinkageOptions:
    """The options of `linkage`.

    Parameters
    ----------
    method : {"single", "complete", "average", "weighted", "centroid", "median", "ward"}, default "ward"
        The last three need a Euclidean metric, or a given matrix.
    metric : Metric, default Euclidean
    """

    method: Linkage = "ward"
    metric: Metric = field(default_factory=Metric)

    def __post_init__(self) -> None:
        if self.method not in _LINKAGES:
            raise InputError("unknown_linkage", f"{self.method!r} is not one of {_LINKAGES}.")
        if self.method in CENTER_LINKAGES and not self.metric.is_euclidean and not self.assumes_euclidean:
            message = (
                f"{self.method.capitalize()} linkage measures between centres, which the {self.metric.name} "
                "metric lacks. Use the euclidean, seuclidean or mahalanobis metric, or single, complete, "
                "average or weighted linkage."
            )
            raise InputError("needs_euclidean", message)

    @property
    def assumes_euclidean(self) -> bool:
        """Whether a given matrix is taken to hold Euclidean distances, as SciPy and R's `ward.D2` do."""
        return self.method in CENTER_LINKAGES and self.metric.name == "precomputed"

    @property
    def holds_matrix(self) -> bool:
        return self.method != "single" and (self.method not in CENTER_LINKAGES or self.assumes_euclidean)

    def cost(self, shape: Shape) -> Cost:
        (n_rows, n_features, _), metric = shape, self.metric
        # The copy holds the distinct rows.
        cost = points_cost(shape, metric) + Cost(copy_bytes(shape, metric), steps=20)
        if self.method == "single":
            return cost + spanning_tree_cost(shape, metric)
        cost += Cost(_BYTES_PER_ROW * n_rows, work=20_000 * n_rows)
        if self.holds_matrix:
            return cost + matrix_cost(shape, metric) + Cost(work=60 * n_rows**2)
        # A centre is a float64 row and offset, and is screened in float32, by row and in tiles.
        per_cell = 16 + 8 * (pair_itemsize(shape, metric) < 8)
        memory = per_cell * shape.n_cells + MAX_TILE_BYTES * n_features
        return cost + Cost(memory, work=n_rows**2 * (4 + n_features) + 1000 * shape.n_cells)


def linkage(data: Matrix, options: LinkageOptions, progress: Progress = no_progress) -> Array:
    """Build a tree by merging the two closest clusters until one is left.

    Parameters
    ----------
    data : Matrix
    options : LinkageOptions
    progress : callable, optional

    Returns
    -------
    ndarray of shape (n_rows - 1, 4)
        SciPy's linkage matrix Z. It ascends by height, but for centroid and median, which keep merge order.

    References
    ----------
    Müllner (2011). Modern hierarchical, agglomerative clustering algorithms. arXiv:1109.2378.

    Examples
    --------
    >>> linkage(Matrix([[0], [1], [5]], open_cpu()), LinkageOptions("average"))[:, 2].tolist()
    [1.0, 4.5]
    """
    from gpu_kernels.host.trees import children_first

    method, metric = options.method, options.metric
    if method == "single":
        return linkage_from_edges(*spanning_tree(data, metric, progress=progress))

    points, kernel = data.points_for_pairs(metric), metric.distance_kernel(data.n_features)
    if options.assumes_euclidean:  # The updates subtract squares, which needs all of float64.
        points = data.points_as(RowTransform.NONE, np.float64)
    if (split := split_duplicates(points.rows)) is None:
        first, second, heights = _merges(points, kernel, method, np.ones(data.n_rows, np.int64), progress)
    else:  # Duplicates join at 0 under every linkage. Merging them first spares the rounds most ties.
        distinct, duplicates, originals = split
        sizes = 1 + np.bincount(originals, minlength=data.n_rows)[distinct]
        points = data.backend.load(points.rows[distinct])
        first, second, heights = _merges(points, kernel, method, sizes, progress)
        order = np.argsort(originals, kind="stable")
        first = np.concatenate([originals[order], distinct[first]])
        second = np.concatenate([duplicates[order], distinct[second]])
        heights = np.concatenate([np.zeros(len(duplicates)), heights])
    if method in INVERTING_LINKAGES:
        return linkage_from_edges(first, second, heights)

    # As if the closest pair had merged each time, and among ties the lowest rows. Ties and rounding can
    # rank a link before one under it. It must wait, or the tree would change its shape.
    order = children_first(first, second, heights, ascending_order(heights, first << 32 | second))
    return linkage_from_edges(first[order], second[order], heights[order])


def _clusters(
    points: Points, kernel: DistanceKernel, method: Linkage, sizes: Array, progress: Progress
) -> Clusters:
    from gpu_kernels.host.lance_williams import SquaredDistanceClusters

    if method in CENTER_LINKAGES and kernel.reduction is Reduction.LOOKUP:
        distances = np.empty((len(sizes), len(sizes)))
        points.pairwise(kernel, points, distances, progress)
        return SquaredDistanceClusters(distances, method, sizes)
    return points.hierarchy(kernel).clusters(method, sizes, progress)


def _merges(
    points: Points, kernel: DistanceKernel, method: Linkage, sizes: Array, progress: Progress
) -> tuple[Array, Array, Array]:
    """Ask for nearest neighbours and merge, in rounds, until one cluster is left.

    Returns each merge's two clusters, named by their lowest rows, and its height.
    """
    from gpu_kernels.host.merge_order import merges_left, pending_round, plan_round, start_plan

    if len(sizes) == 1:
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    clusters = _clusters(points, kernel, method, sizes, progress)
    plan = start_plan(sizes, method, clusters.scan_cost)

    def report(done: float) -> None:
        if (n_clusters := merges_left(plan) + 1) < len(sizes):
            progress("merges", 1 - (n_clusters / len(sizes)) ** 2)
        else:
            progress("nearest neighbours", done)

    report(0.0)
    clusters.run_short_rounds(plan)
    while merges_left(plan):
        plan_round(plan, *clusters.advance(*pending_round(plan), report))
        clusters.run_short_rounds(plan)
    return plan.merges[:, KEPT].copy(), plan.merges[:, ABSORBED].copy(), plan.heights
