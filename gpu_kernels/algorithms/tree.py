"""A tree of merges, stored as SciPy's Z.

Z is float64 (n − 1, 4). Link i joins the nodes `Z[i, 0] < Z[i, 1]` at height `Z[i, 2]` into node n + i,
which holds `Z[i, 3]` rows. Nodes below n are the rows themselves.
"""

import numpy as np

from gpu_kernels.common import Array, InputError
from gpu_kernels.compile_cache import read_only


def linkage_from_edges(first: Array, second: Array, heights: Array) -> Array:
    """Return Z, given n − 1 merges in order, each named by any one row of either side."""
    from gpu_kernels.host.trees import link_edges

    if not len(first) == len(second) == len(heights):
        raise ValueError("each edge needs two ends and a height")
    tree = np.empty((len(heights), 4))
    tree[:, 2] = heights
    link_edges(_as_rows(first), _as_rows(second), tree)
    return tree


def _as_rows(ends: Array) -> Array:
    return read_only(np.ascontiguousarray(ends, np.int64))


def node_starts(tree: Array) -> Array:
    """Where each node's run of rows begins, when each link's first child is drawn on the left."""
    from gpu_kernels.host.trees import leaf_starts

    return leaf_starts(as_tree(tree))


def has_inversions(tree: Array) -> bool:
    """Whether some link is lower than one under it, as centroid and median linkage allow."""
    heights = np.concatenate([np.full(len(tree) + 1, -np.inf), tree[:, 2]])
    return bool((heights[tree[:, :2].astype(np.int64)] > tree[:, 2:3]).any())


def as_tree(tree: Array) -> Array:
    """Z as compiled code takes it, which follows the children unchecked."""
    tree = np.require(tree, np.float64, ["C", "W", "E"])
    if tree.ndim != 2 or tree.shape[1] != 4:
        raise InputError("invalid_tree", f"A tree has 4 columns; this has shape {tree.shape}.")
    own_nodes = np.arange(len(tree) + 1, 2 * len(tree) + 1)
    if not ((tree[:, :2] >= 0) & (tree[:, :2] < own_nodes[:, None])).all():
        raise InputError("invalid_tree", "A link of this tree joins a node that does not exist yet.")
    if not (np.isfinite(tree[:, 2]) & (tree[:, 2] >= 0)).all():
        raise InputError("invalid_tree", "A height of this tree is negative, or not a finite number.")
    return tree
