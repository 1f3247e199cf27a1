"""Passes over a condensed tree, for `algorithms/suggested_eps.py`."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.condensing import CondensedTree
from gpu_kernels.jit import compiled

# The sparsest rows are left off a curve's chord, or one far outlier would move the knee up to itself.
_KNEE_SHARE = 0.99


@compiled
def cluster_means(tree: CondensedTree, values: Array) -> Array:
    """The mean of `values` over the rows that each cluster is born with."""
    sums = np.zeros(len(tree.parents))
    for row, cluster in enumerate(tree.last_clusters):
        sums[cluster] += values[row]
    for cluster in range(len(sums) - 1, 0, -1):
        sums[tree.parents[cluster]] += sums[cluster]
    return np.divide(sums, tree.sizes)


@compiled
def find_branches(tree: CondensedTree, passes: Array, is_clear: Array) -> tuple[Array, Array]:
    """Return each cluster's branch, named by its top cluster, and the height at which it joins that branch.

    A cluster is significant if it passes, or holds a clear cluster or a split into two significant ones.
    Where clusters merge, the branch of the largest significant one goes on. Any other significant one tops
    a branch that ends there, and the rest join the one that goes on. Along a branch, the height is 0.
    """
    parents, sizes, stabilities = tree.parents, tree.sizes, tree.stabilities
    is_significant, is_clear, main_children = passes.copy(), is_clear.copy(), np.zeros(len(parents), np.int32)
    for cluster in range(len(parents) - 1, 0, -1):
        parent = parents[cluster]
        main_child, rank = (
            main_children[parent],
            (is_significant[cluster], sizes[cluster], stabilities[cluster]),
        )
        if is_clear[cluster] or (main_child > 0 and is_significant[main_child] and is_significant[cluster]):
            is_clear[parent] = is_significant[parent] = True
        if main_child == 0 or rank > (is_significant[main_child], sizes[main_child], stabilities[main_child]):
            main_children[parent] = cluster

    branches, joins = np.zeros(len(parents), np.int32), np.zeros(len(parents))
    for cluster in range(1, len(parents)):
        parent = parents[cluster]
        if main_children[parent] == cluster or joins[parent] > 0:
            branches[cluster], joins[cluster] = branches[parent], joins[parent]
        elif is_significant[cluster]:
            branches[cluster] = cluster
        else:
            branches[cluster], joins[cluster] = branches[parent], tree.births[cluster]
    return branches, joins


@compiled
def group_knees(values: Array, order: Array, groups: Array) -> Array:
    """For each group, the point of its ascending values that lies farthest below their chord.

    `order` sorts `values`.
    """
    n_groups = groups.max() + 1
    counts = np.zeros(n_groups, np.int64)
    for group in groups:
        counts[group] += 1
    lasts = np.ceil(counts * _KNEE_SHARE) - 1  # the rank at which each chord ends
    lows, highs, ranks = np.zeros(n_groups), np.zeros(n_groups), np.zeros(n_groups, np.int64)
    values, groups = values[order], groups[order]
    for value, group in zip(values, groups):  # noqa: B905 (Numba has no `strict`)
        if ranks[group] == 0:
            lows[group] = value
        if ranks[group] == lasts[group]:
            highs[group] = value
        ranks[group] += 1

    knees, depths, ranks[:] = highs.copy(), np.zeros(n_groups), 0
    for value, group in zip(values, groups):  # noqa: B905
        if ranks[group] < lasts[group]:
            depth = (highs[group] - lows[group]) * ranks[group] / lasts[group] - (value - lows[group])
            if depth > depths[group]:
                knees[group], depths[group] = value, depth
        ranks[group] += 1
    return knees
