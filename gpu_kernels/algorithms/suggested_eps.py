"""DBSCAN's `eps` where none is given.

The knee of the k-distance curve parts dense rows from sparse ones, but cannot see where clusters join up or
merge. HDBSCAN's tree holds DBSCAN's clusters at every `eps`. So find the splits of that tree that are more
than sampling noise, and take the `eps` at which most rows lie in the right cluster.

The constants were set by trial on known shapes and on rows without clusters. They give no p-value.
"""

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from gpu_kernels.algorithms.duplicates import split_duplicates
from gpu_kernels.algorithms.neighbors import kth_distances
from gpu_kernels.algorithms.spanning_tree import boruvka
from gpu_kernels.algorithms.tree import linkage_from_edges
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.neighbors import Neighbors
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

if TYPE_CHECKING:
    from gpu_kernels.host.condensing import CondensedTree

# one_region: no gap in density parts the rows. no_single_eps: there are clusters that no one eps keeps both
# whole and apart. touching: a slightly larger eps merges large clusters. duplicates: eps is 0.
Caveat: TypeAlias = Literal["one_region", "no_single_eps", "touching", "duplicates"]

# Clusters are looked for with this many neighbours, the row included. Fewer are noisy, and more blur gaps.
_FINE_K = 5
# A cluster's contrast is the log of its rows' density over the density at which it merges. Chance splits of
# uniform or Gaussian rows seldom reach the first of these, nor those of thin curves the second.
_LEAST_CONTRAST, _CLEAR_CONTRAST = 0.95, 2.0
# Between those two, a cluster needs these shares of the deepest large split's contrast and of its siblings'.
_DEEPEST_SHARE, _SIBLING_SHARE = 0.3, 0.25
# Among many clear clusters some will touch. Beside so few clear splits, the first share doubles, to a limit.
_FEW_SPLITS, _MOST_BESIDE_FEW = 2, 1.6
_LARGE_SHARE = 0.05  # of the rows
_PRIOR_ROWS = 20  # A small cluster's dimension leans on the whole table's, which counts as this many rows.
_MOST_DIMENSIONS = 100  # The estimate is infinite on a grid.
_KNEE_MARGIN = 1.5  # in log density: rows this much sparser than their cluster's knee still belong to it
_OUTLIER_COST = 0.5  # of taking in a sparser row, where a row in the right cluster gains 1
_MOST_UNJOINED_SHARE = 0.3  # Many of those become border rows.
_TOUCHING_RATIO = 1.1
_ROUNDING_MARGIN = 1e-4  # so that eps gives the same core rows when it is quoted to six digits


class Suggestion(NamedTuple):
    eps: float
    caveat: Caveat | None
    k_distances: Array  # by row


class _Density(NamedTuple):
    """By distinct row."""

    radii: Array  # that hold `_FINE_K` rows
    inverse_dimensions: Array  # Levina and Bickel's estimate (2004), from the outer half of those neighbours


class _Branches(NamedTuple):
    """By distinct row. A branch is a significant cluster, up to its merge with a larger one."""

    ids: Array  # 0 is the branch that never ends
    joins: Array  # the height from which the row is in its branch
    ends: Array  # the height at which that branch ends
    inverse_dimensions: Array  # of that branch


def suggest_eps(
    data: Matrix, metric: Metric, neighbors: Neighbors, min_samples: int, progress: Progress
) -> Suggestion:
    """`neighbors` searches `data`. Duplicates help to make core rows, but are no evidence of a cluster."""
    # A row's first neighbour is itself, which says nothing about density.
    k, rows = min(max(min_samples, 2), data.n_rows), data.points_for_pairs(metric).rows
    distinct, k_distances = np.arange(data.n_rows), None
    if (split := split_duplicates(rows)) or k != _FINE_K:
        k_distances = kth_distances(neighbors, data.n_rows, k, progress)
    if split:
        distinct = split[0]
        neighbors = data.backend.load(rows[distinct]).neighbors(metric.distance_kernel(data.n_features))
    density = _density(neighbors, len(distinct), progress)
    k_distances = density.radii if k_distances is None else k_distances
    core_distances = k_distances[distinct]

    suggestion = Suggestion(float(core_distances.max()), "one_region", k_distances)
    if len(distinct) > 2 and density.radii.any():
        radii = density.radii if k == _FINE_K else core_distances
        if split and k != _FINE_K:
            radii = kth_distances(neighbors, len(distinct), min(k, len(distinct)), progress)
        suggestion = Suggestion(
            *_search_tree(neighbors, k, core_distances, radii, density, progress), k_distances
        )
    n_loose = np.count_nonzero(
        core_distances
    )  # the distinct rows that are not core rows by their duplicates alone
    if suggestion.caveat == "one_region" and n_loose < k and n_loose < np.count_nonzero(k_distances == 0):
        return Suggestion(0.0, "duplicates", k_distances)
    return suggestion


def _density(neighbors: Neighbors, n_rows: int, progress: Progress) -> _Density:
    k = min(_FINE_K, n_rows)
    radii, inner_radii, middle = np.empty(n_rows), np.empty(n_rows), k // 2
    for found in neighbors.nearest(k, None, progress):
        radii[found.queries] = found.distances[:, 0]
        inner_radii[found.queries] = np.sort(found.distances)[:, middle]
    ratios = np.divide(radii, inner_radii, np.ones(n_rows), where=inner_radii > 0)
    # In d dimensions, the mean of log(r[j + 1] / r[j]) is 1 / (jd).
    return _Density(radii, np.log(ratios) / (sum(1 / j for j in range(max(middle, 1), k - 1)) or 1))


def _search_tree(
    neighbors: Neighbors, k: int, core_distances: Array, radii: Array, density: _Density, progress: Progress
) -> tuple[float, Caveat | None]:
    """`core_distances` are the k-distances among all rows, and `radii` those among the distinct ones."""
    from gpu_kernels.host.condensing import condense

    def tree_under(distances: Array) -> "CondensedTree":
        return condense(linkage_from_edges(*boruvka(neighbors, distances, progress)), _FINE_K)

    # A few duplicates hardly change the tree, so one can then serve to find the clusters and to cut them.
    has_one_tree = k == _FINE_K and np.mean(core_distances != density.radii) < _LARGE_SHARE
    tree = tree_under(core_distances if has_one_tree else density.radii)
    contrasts = _contrasts(tree, density)
    passes, is_clear = contrasts >= _least_contrasts(tree, contrasts), contrasts >= _CLEAR_CONTRAST
    branches = _branches(tree, density, passes, is_clear)
    has_gaps = bool(branches.ids.any())
    if k < _FINE_K and not has_gaps:  # The clusters may be too small to be seen so, and must not be joined.
        return float(_dense_limits(branches, radii).max()), "one_region"
    if not has_one_tree:  # Each cluster's densest row stands for it in the tree that DBSCAN will cut.
        tree, by_radius = tree_under(core_distances), radii.argsort()
        densest = by_radius[np.unique(branches.ids[by_radius], return_index=True)[1]]
        is_clear = np.bincount(tree.last_clusters[densest], minlength=len(tree.parents)) > 0
        branches = _branches(tree, density, is_clear, is_clear)

    eps, caveat = _best_height(branches, radii)
    if not branches.ids.any():
        caveat = "no_single_eps" if has_gaps else "one_region"
    return _clear_of_rounding(eps, tree.births, tree.exits, core_distances), caveat


def _inverse_dimensions(tree: "CondensedTree", density: _Density) -> Array:
    from gpu_kernels.host.branches import cluster_means

    means = cluster_means(tree, density.inverse_dimensions)
    means += (means[0] - means) * _PRIOR_ROWS / (tree.sizes + _PRIOR_ROWS)
    return np.asarray(np.clip(means, 1 / _MOST_DIMENSIONS, 1))


def _contrasts(tree: "CondensedTree", density: _Density) -> Array:
    """Each cluster's contrast, less what chance adds to it."""
    from gpu_kernels.host.branches import cluster_means

    log_radii = np.log(np.maximum(density.radii, density.radii[density.radii > 0].min()))
    inverse_dimensions = _inverse_dimensions(tree, density)
    contrasts = (np.log(tree.births) - cluster_means(tree, log_radii)) / inverse_dimensions
    # Chance adds more below two dimensions, where any gap splits, and to a cluster of few rows.
    contrasts /= np.maximum(1, 2 * inverse_dimensions)
    return np.asarray(contrasts - 2 * np.log(tree.sizes[0] / tree.sizes) / tree.sizes)


def _least_contrasts(tree: "CondensedTree", contrasts: Array) -> Array:
    """Beside a deep gap, shallow ones are taken for noise."""
    large = 1 + np.flatnonzero(tree.sizes[1:] >= _LARGE_SHARE * tree.sizes[0])
    large = large[np.lexsort((contrasts[large], tree.parents[large]))]
    has_better_sibling = tree.parents[large[:-1]] == tree.parents[large[1:]]
    splits = contrasts[large[:-1][has_better_sibling]]
    for_all = _DEEPEST_SHARE * splits.max(initial=0)
    if np.count_nonzero(splits >= _CLEAR_CONTRAST) <= _FEW_SPLITS:
        for_all = max(for_all, min(2 * for_all, _MOST_BESIDE_FEW))
    best_children = np.zeros(len(contrasts))
    np.maximum.at(best_children, tree.parents[1:], contrasts[1:])
    least = np.maximum(for_all, _SIBLING_SHARE * best_children[tree.parents])
    return np.asarray(np.clip(least, _LEAST_CONTRAST, _CLEAR_CONTRAST))


def _branches(tree: "CondensedTree", density: _Density, passes: Array, is_clear: Array) -> _Branches:
    from gpu_kernels.host.branches import find_branches

    ids, joins = (by_cluster[tree.last_clusters] for by_cluster in find_branches(tree, passes, is_clear))
    inverse_dimensions = _inverse_dimensions(tree, density)[ids]
    return _Branches(ids, np.maximum(joins, tree.exits), tree.births[ids], inverse_dimensions)


def _dense_limits(branches: _Branches, radii: Array) -> Array:
    """By row: the greatest radius that is no outlier in its branch."""
    from gpu_kernels.host.branches import group_knees

    knees = group_knees(radii, radii.argsort(), branches.ids)[branches.ids]
    return np.asarray(knees * np.exp(_KNEE_MARGIN * branches.inverse_dimensions))


def _best_height(branches: _Branches, radii: Array) -> tuple[float, Caveat | None]:
    """The least height at which most dense rows are in their branch, less a cost for the sparse ones."""
    is_dense = radii <= _dense_limits(branches, radii)
    joins, ends = np.sort(branches.joins[is_dense]), np.sort(branches.ends[is_dense])
    n_joined, n_merged, n_outliers = (
        np.searchsorted(heights, joins, "right")
        for heights in (joins, ends, np.sort(branches.joins[~is_dense]))
    )
    best = (n_joined - n_merged - _OUTLIER_COST * n_outliers).argmax()
    eps, n_large = float(joins[best]), _LARGE_SHARE * len(joins)
    if n_merged[best] >= n_large or n_joined[best] < (1 - _MOST_UNJOINED_SHARE) * len(joins):
        return eps, "no_single_eps"
    return eps, "touching" if np.count_nonzero(ends <= _TOUCHING_RATIO * eps) >= n_large else None


def _clear_of_rounding(eps: float, *heights: Array) -> float:
    """Raise `eps` a little, but not to the next of the heights at which the clusters change."""
    from gpu_kernels.host.condensing import TIE

    ceiling = eps * (1 + 2 * _ROUNDING_MARGIN)
    return (eps + min(float(part[part > eps * (1 + TIE)].min(initial=ceiling)) for part in heights)) / 2
