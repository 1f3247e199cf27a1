"""HDBSCAN's passes over a single-linkage tree, laid out as `algorithms/tree.py` describes."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled

# Heights or stabilities that agree this closely, relatively, are tied. Decimals on a grid differ by
# rounding, and a standardised column's rounding depends on the order of the rows.
TIE = 1e-9


class CondensedTree(NamedTuple):
    """Cluster 0 is the root, and a parent comes before its children."""

    # By row:
    last_clusters: Array
    exits: Array  # the height at which it leaves its last cluster
    # By cluster:
    parents: Array
    births: Array  # the height at which it parts from its siblings; infinite for the root
    sizes: Array  # at birth
    stabilities: Array  # the sum, over its rows, of the range of 1/height through which they belong to it


@compiled
def condense(tree: Array, min_size: int) -> CondensedTree:
    """From the root down, a cluster lives on through splits that leave one part of `min_size` rows.

    It ends where none or several remain. Tied links are undone together, as one split into many parts,
    because their order in the tree follows the order of the rows.
    """
    n_rows = len(tree) + 1
    heights, n_large_parts = _group_ties(tree, min_size)
    # By node. Below the last node of `min_size` rows, `exits` is set and nothing else changes.
    clusters, exits = np.zeros(2 * n_rows - 1, np.int32), np.full(2 * n_rows - 1, -1.0)
    most = 2 * (n_rows // min_size) + 1
    parents, births = np.zeros(most, np.int32), np.full(most, np.inf)
    sizes, stabilities = np.full(most, n_rows), np.zeros(most)
    n_clusters = 1
    for link in range(n_rows - 2, -1, -1):
        cluster, height, exit_height = clusters[n_rows + link], heights[link], exits[n_rows + link]
        for side in range(2):
            child = int(tree[link, side])
            clusters[child], exits[child] = cluster, exit_height
            if exit_height >= 0:
                continue
            if child >= n_rows and heights[child - n_rows] == height:
                n_large_parts[child - n_rows] = n_large_parts[link]
                continue
            size = 1 if child < n_rows else int(tree[child - n_rows, 3])
            if size < min_size:
                exits[child] = height
            elif n_large_parts[link] > 1:
                clusters[child], parents[n_clusters] = n_clusters, cluster
                births[n_clusters], sizes[n_clusters] = height, size
                n_clusters += 1
            else:
                continue
            stabilities[cluster] += (1 / height - 1 / births[cluster]) * size
    kept = slice(n_clusters)
    return CondensedTree(
        clusters[:n_rows], exits[:n_rows], parents[kept], births[kept], sizes[kept], stabilities[kept]
    )


@compiled
def _group_ties(tree: Array, min_size: int) -> tuple[Array, Array]:
    """Give each run of tied links its greatest height, and count the large parts under each link.

    The parts are what is left when the link, and those beneath it that it ties with, are undone.
    """
    n_rows, heights = len(tree) + 1, tree[:, 2].copy()
    for link in range(n_rows - 3, -1, -1):
        if tree[link, 2] >= tree[link + 1, 2] * (1 - TIE):
            heights[link] = heights[link + 1]
    n_large_parts = np.zeros(n_rows - 1, np.int32)
    for link in range(n_rows - 1):
        if tree[link, 3] > min_size:
            for side in range(2):
                child = int(tree[link, side]) - n_rows
                if child >= 0:
                    is_tied = heights[child] == heights[link]
                    n_large_parts[link] += n_large_parts[child] if is_tied else tree[child, 3] >= min_size
    return heights, n_large_parts


@compiled
def select(parents: Array, stabilities: Array) -> Array:
    """Choose the disjoint clusters of greatest total stability, never the root. A parent wins a tie.

    Returns the chosen cluster that each one lies within, or -1.
    """
    below, chosen = np.zeros(len(parents)), np.full(len(parents), -1, np.int32)
    for cluster in range(len(parents) - 1, 0, -1):
        if stabilities[cluster] >= below[cluster] * (1 - TIE):
            chosen[cluster] = cluster
        below[parents[cluster]] += max(stabilities[cluster], below[cluster])
    for cluster in range(1, len(parents)):
        if chosen[parents[cluster]] >= 0:
            chosen[cluster] = chosen[parents[cluster]]
    return chosen
