"""Single passes over a tree's links. `algorithms/tree.py` describes the layout."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled


@compiled
def link_edges(first: Array, second: Array, tree: Array) -> None:
    """Fill in the children and sizes, by union-find over the rows."""
    n_rows = len(first) + 1
    parents = np.full(n_rows, -1)  # A root holds minus its size.
    nodes = np.arange(n_rows)  # the node that each root stands for
    for link in range(n_rows - 1):
        larger, smaller = _root(parents, first[link]), _root(parents, second[link])
        if larger == smaller:
            raise ValueError("the edges close a cycle")
        if parents[larger] > parents[smaller]:
            larger, smaller = smaller, larger
        parents[larger] += parents[smaller]
        parents[smaller] = larger
        tree[link, 0] = min(nodes[larger], nodes[smaller])
        tree[link, 1] = max(nodes[larger], nodes[smaller])
        tree[link, 3] = -parents[larger]
        nodes[larger] = n_rows + link


@compiled
def _root(parents: Array, row: int) -> int:
    while parents[row] >= 0:
        if parents[parents[row]] >= 0:
            parents[row] = parents[parents[row]]
        row = parents[row]
    return row
