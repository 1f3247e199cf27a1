"""A tree of merges, stored as SciPy's Z.

Z is float64 (n − 1, 4). Link i joins the nodes `Z[i, 0] < Z[i, 1]` at height `Z[i, 2]` into node n + i,
which holds `Z[i, 3]` rows. Nodes below n are the rows themselves.
"""

import numpy as np

from gpu_kernels.common import Array


def linkage_from_edges(first: Array, second: Array, heights: Array) -> Array:
    """Return Z, given n − 1 merges in order, each named by any one row of either side."""
    from gpu_kernels.host.trees import link_edges

    ends = np.array([first, second], np.int64)
    if ends.size and not 0 <= ends.min() <= ends.max() <= len(heights):
        raise ValueError(f"the edges must name rows 0 to {len(heights)}")
    tree = np.empty((ends.shape[1], 4))
    tree[:, 2] = heights
    link_edges(ends[0], ends[1], tree)
    return tree
