"""HDBSCAN's passes over a single-linkage tree, laid out as `algorithms/tree.py` describes."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled


@compiled
def condense(tree: Array, min_size: int) -> tuple[Array, Array, Array]:
    """Return each row's last cluster, then each cluster's parent and stability.

    From the root down, a cluster lives on through splits that shed fewer than `min_size` rows, and ends
    where two parts that large remain. Its stability sums, over its rows, the range of 1/height through
    which they belong to it. Cluster 0 is the root, and a parent comes before its children.
    """
    n_rows = len(tree) + 1
    clusters = np.zeros(2 * n_rows - 1, np.int32)
    parents, births, stabilities = np.zeros(n_rows, np.int32), np.zeros(n_rows), np.zeros(n_rows)
    n_clusters = 1
    for link in range(n_rows - 2, -1, -1):
        cluster, children = clusters[n_rows + link], (int(tree[link, 0]), int(tree[link, 1]))
        clusters[children[0]] = clusters[children[1]] = cluster
        if tree[link, 3] < min_size:
            continue
        left_size = 1.0 if children[0] < n_rows else tree[children[0] - n_rows, 3]
        smaller, larger = min(left_size, tree[link, 3] - left_size), max(left_size, tree[link, 3] - left_size)
        density = 1 / tree[link, 2]
        n_leaving = smaller if smaller < min_size <= larger else tree[link, 3]
        if density > births[cluster]:  # Both are infinite among copies of one row.
            stabilities[cluster] += (density - births[cluster]) * n_leaving
        if smaller >= min_size:
            for child in children:
                clusters[child], parents[n_clusters], births[n_clusters] = n_clusters, cluster, density
                n_clusters += 1
    return clusters[:n_rows], parents[:n_clusters], stabilities[:n_clusters]


@compiled
def select(parents: Array, stabilities: Array) -> Array:
    """Choose the disjoint clusters of greatest total stability, never the root. A parent wins a tie.

    Returns the chosen cluster that each one lies within, or -1.
    """
    below, chosen = np.zeros(len(parents)), np.full(len(parents), -1, np.int32)
    for cluster in range(len(parents) - 1, 0, -1):
        if stabilities[cluster] >= below[cluster]:
            chosen[cluster] = cluster
        below[parents[cluster]] += max(stabilities[cluster], below[cluster])
    for cluster in range(1, len(parents)):
        if chosen[parents[cluster]] >= 0:
            chosen[cluster] = chosen[parents[cluster]]
    return chosen
