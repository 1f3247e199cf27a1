"""Agglomerative trees: the seven linkages, with SciPy's heights."""

from typing import get_args

import numpy as np

from gpu_kernels.algorithms.ordering import ascending_order
from gpu_kernels.algorithms.spanning_tree import spanning_tree, spanning_tree_bytes
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.backends.interface.hierarchy import (
    ABSORBED,
    CENTER_LINKAGES,
    INVERTING_LINKAGES,
    KEPT,
    Clusters,
    Linkage,
)
from gpu_kernels.common import Array, InputError, Progress, first_copies, no_progress, padding_bytes
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

_TREE_BYTES_PER_ROW = 100
_BYTES_PER_ROW = 500
_BYTES_PER_CELL = 48


def default_linkage(metric: Metric) -> Linkage:
    return "ward" if metric.is_euclidean else "average"


def check_linkage(method: Linkage, metric: Metric) -> None:
    if method not in get_args(Linkage):
        raise InputError("unknown_linkage", f"{method!r} is not one of {get_args(Linkage)}.")
    if method in CENTER_LINKAGES and not metric.is_euclidean:
        message = (
            f"{method.capitalize()} linkage measures between centres, which the {metric.name} metric lacks. "
            "Use the euclidean, seuclidean or mahalanobis metric, or single, complete, average or weighted "
            "linkage."
        )
        raise InputError("needs_euclidean", message)


def linkage_bytes(n_rows: int, n_features: int, method: Linkage) -> int:
    """The peak host memory of `linkage`, beyond the data."""
    if method == "single":
        return spanning_tree_bytes(n_rows, n_features) + n_rows * _TREE_BYTES_PER_ROW
    linear = n_rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * n_features) + padding_bytes(n_features)
    return linear if method in CENTER_LINKAGES else linear + 8 * n_rows**2


def linkage(data: Matrix, metric: Metric, method: Linkage, *, progress: Progress = no_progress) -> Array:
    """Return Z (see `tree.py`). It ascends by height, but for centroid and median, which keep merge order."""
    check_linkage(method, metric)
    if method == "single":
        return linkage_from_edges(*spanning_tree(data, metric, progress=progress))

    # Copies join at 0 under every linkage. Settling them here spares the rounds their worst ties.
    points = data.points_for_pairs(metric)
    originals = first_copies(points.rows)
    is_copy = originals < np.arange(data.n_rows)
    second = np.flatnonzero(is_copy)[np.argsort(originals[is_copy], kind="stable")]
    first, heights = originals[second], np.zeros(len(second))

    distinct = np.flatnonzero(~is_copy)
    sizes = np.bincount(originals)[distinct]
    if len(distinct) > 1:
        if is_copy.any():
            points = data.backend.load(points.rows[distinct])
        clusters = points.hierarchy(metric.core(data.n_features)).clusters(method, sizes, progress)
        merges, merge_heights = _agglomerate(clusters, method, sizes, progress)
        first = np.concatenate([first, distinct[merges[:, KEPT]]])
        second = np.concatenate([second, distinct[merges[:, ABSORBED]]])
        heights = np.concatenate([heights, merge_heights])
    tree = linkage_from_edges(first, second, heights)
    return tree if method in INVERTING_LINKAGES else _ascending(tree, first, second)


def _ascending(tree: Array, first: Array, second: Array) -> Array:
    """Put the links in order, as if the closest pair had merged each time, and among ties the lowest rows.

    Ties and rounding can rank a link before one under it. It must wait, or the tree would change its shape.
    """
    from gpu_kernels.host.trees import greatest_beneath

    heights, ranks = tree[:, 2].copy(), np.empty(len(tree))
    ranks[ascending_order(heights, first << 32 | second)] = np.arange(len(tree))
    order = ascending_order(greatest_beneath(tree, ranks))
    return linkage_from_edges(first[order], second[order], greatest_beneath(tree, heights)[order])


def _agglomerate(
    clusters: Clusters, method: Linkage, sizes: Array, progress: Progress
) -> tuple[Array, Array]:
    """Ask for nearest neighbours and merge, in rounds, until one cluster is left."""
    from gpu_kernels.host.merge_order import closest_pair, open_ledger, reciprocal_pairs

    plan = closest_pair if method in INVERTING_LINKAGES else reciprocal_pairs
    ledger = open_ledger(sizes, weighs_by_size=method not in ("weighted", "median"))
    merges, queries, n_merged = ledger.merges[:0], np.arange(len(sizes)), 0

    def report(done: float) -> None:
        if n_merged:
            progress("merges", 1 - (1 - n_merged / len(sizes)) ** 2)
        else:
            progress("nearest neighbours", done)

    while n_merged < len(sizes) - 1:
        merges, queries = plan(ledger, queries, *clusters.advance(merges, queries, report))
        n_merged += len(merges)
    return ledger.merges, ledger.heights
