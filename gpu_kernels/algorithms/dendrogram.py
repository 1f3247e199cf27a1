"""What a drawing of the top of a stored tree (see `tree.py`) needs."""

from dataclasses import dataclass

import numpy as np

from gpu_kernels.algorithms.tree import as_tree, node_starts
from gpu_kernels.common import Array, InputError

DEFAULT_LEAVES = 30


@dataclass(frozen=True)
class Dendrogram:
    """p leaves, numbered from the left with leaf i at x = i, and the tree's last p − 1 links."""

    leaf_nodes: Array  # (p,) each leaf's node in Z; a node below n is a single row
    leaf_sizes: Array  # (p,)
    leaf_of_row: Array  # (n,)
    children: Array  # (p − 1, 2) left and right: a leaf, or p plus the number of a drawn link
    # (p − 1, 4) each: a link's line runs up from its left child, across, and down to its right child.
    x: Array
    y: Array


def dendrogram(tree: Array, leaves: int = DEFAULT_LEAVES) -> Dendrogram:
    """Show at most `leaves` leaves, or with 0 every row."""
    from gpu_kernels.host.trees import center_links, top_nodes

    if leaves < 0:
        raise InputError("invalid_leaves", f"leaves is {leaves}; it must be positive, or 0 for all.")
    tree = as_tree(tree)
    n_rows = len(tree) + 1
    n_leaves = min(leaves or n_rows, n_rows)
    n_hidden = n_rows - n_leaves
    node_of_row = top_nodes(tree, np.arange(len(tree)) < n_hidden)
    sizes = np.bincount(node_of_row)
    leaf_nodes = np.flatnonzero(sizes)
    leaf_nodes = leaf_nodes[np.argsort(node_starts(tree)[leaf_nodes])]

    numbers = np.empty(2 * n_rows - 1, np.int64)
    numbers[leaf_nodes] = np.arange(n_leaves)
    numbers[n_rows + n_hidden :] = np.arange(n_leaves, 2 * n_leaves - 1)
    children = numbers[tree[n_hidden:, :2].astype(np.int64)]
    positions = np.arange(2.0 * n_leaves - 1)
    center_links(children, positions)
    heights = tree[n_hidden:, 2]
    left, right = np.concatenate([np.zeros(n_leaves), heights])[children].T
    x, y = positions[children].repeat(2, axis=1), np.column_stack([left, heights, heights, right])
    return Dendrogram(leaf_nodes, sizes[leaf_nodes], numbers[node_of_row], children, x, y)
