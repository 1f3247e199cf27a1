"""Agglomerative trees: the seven linkages, with SciPy's heights."""

from typing import get_args

import numpy as np

from gpu_kernels.algorithms.duplicates import split_copies
from gpu_kernels.algorithms.ordering import ascending_order
from gpu_kernels.algorithms.spanning_tree import spanning_tree, spanning_tree_bytes
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.common import Array, InputError, Progress, no_progress, padding_bytes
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
_TREE_BYTES_PER_ROW = 100
_BYTES_PER_ROW = 500
_BYTES_PER_CELL = 48


def default_linkage(metric: Metric) -> Linkage:
    return "ward" if metric.is_euclidean else "average"


def assumes_euclidean(method: Linkage, metric: Metric) -> bool:
    """Whether a given matrix is taken to hold Euclidean distances, as SciPy and R's `ward.D2` take it."""
    return method in CENTER_LINKAGES and metric.name == "precomputed"


def check_linkage(method: Linkage, metric: Metric) -> None:
    if method not in _LINKAGES:
        raise InputError("unknown_linkage", f"{method!r} is not one of {_LINKAGES}.")
    if method in CENTER_LINKAGES and not metric.is_euclidean and not assumes_euclidean(method, metric):
        message = (
            f"{method.capitalize()} linkage measures between centres, which the {metric.name} metric lacks. "
            "Use the euclidean, seuclidean or mahalanobis metric, or single, complete, average or weighted "
            "linkage."
        )
        raise InputError("needs_euclidean", message)


def linkage_bytes(n_rows: int, n_features: int, method: Linkage, *, from_distances: bool = False) -> int:
    """The peak host memory of `linkage`, beyond the data."""
    if method == "single":
        return spanning_tree_bytes(n_rows, n_features) + n_rows * _TREE_BYTES_PER_ROW
    linear = n_rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * n_features) + padding_bytes(n_features)
    return linear if method in CENTER_LINKAGES and not from_distances else linear + 8 * n_rows**2


def linkage(data: Matrix, metric: Metric, method: Linkage, *, progress: Progress = no_progress) -> Array:
    """Return Z (see `tree.py`). It ascends by height, but for centroid and median, which keep merge order."""
    from gpu_kernels.host.trees import children_first

    check_linkage(method, metric)
    if method == "single":
        return linkage_from_edges(*spanning_tree(data, metric, progress=progress))

    points, core = data.points_for_pairs(metric), metric.distance_kernel(data.n_features)
    if assumes_euclidean(method, metric):  # The updates subtract squares, which needs all of float64.
        points = data.points_as(RowTransform.NONE, np.float64)
    if (split := split_copies(points.rows)) is None:
        first, second, heights = _merges(points, core, method, np.ones(data.n_rows, np.int64), progress)
    else:  # Copies join at 0 under every linkage. Settling them here spares the rounds their worst ties.
        distinct, copies, originals = split
        sizes = 1 + np.bincount(originals, minlength=data.n_rows)[distinct]
        points = data.backend.load(points.rows[distinct])
        first, second, heights = _merges(points, core, method, sizes, progress)
        order = np.argsort(originals, kind="stable")
        first = np.concatenate([originals[order], distinct[first]])
        second = np.concatenate([copies[order], distinct[second]])
        heights = np.concatenate([np.zeros(len(copies)), heights])
    if method in INVERTING_LINKAGES:
        return linkage_from_edges(first, second, heights)

    # As if the closest pair had merged each time, and among ties the lowest rows. Ties and rounding can
    # rank a link before one under it. It must wait, or the tree would change its shape.
    order = children_first(first, second, heights, ascending_order(heights, first << 32 | second))
    return linkage_from_edges(first[order], second[order], heights[order])


def _clusters(
    points: Points, core: DistanceKernel, method: Linkage, sizes: Array, progress: Progress
) -> Clusters:
    from gpu_kernels.host.lance_williams import SquaredDistanceClusters

    if method in CENTER_LINKAGES and core.reduction is Reduction.LOOKUP:
        distances = np.empty((len(sizes), len(sizes)))
        points.pairwise(core, points, distances, progress)
        return SquaredDistanceClusters(distances, method, sizes)
    return points.hierarchy(core).clusters(method, sizes, progress)


def _merges(
    points: Points, core: DistanceKernel, method: Linkage, sizes: Array, progress: Progress
) -> tuple[Array, Array, Array]:
    """Ask for nearest neighbours and merge, in rounds, until one cluster is left.

    Returns each merge's two clusters, named by their lowest rows, and its height.
    """
    from gpu_kernels.host.merge_order import merges_left, pending_round, plan_round, start_plan

    if len(sizes) == 1:
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    clusters = _clusters(points, core, method, sizes, progress)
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
