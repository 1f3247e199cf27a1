"""Passes over rows that each name a set, or −1 for none. NumPy would first widen the names."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled


@compiled
def tally_sets(sets: Array, sizes: Array) -> Array:
    """Count each set's rows into `sizes`, all 0 so far. Returns the sets in order of their first rows."""
    used, n_used = np.empty(len(sizes), np.int64), 0
    for name in sets:
        if name >= 0:
            if not sizes[name]:
                used[n_used] = name
                n_used += 1
            sizes[name] += 1
    return used[:n_used]


@compiled
def rename_sets(sets: Array, new_names: Array, renamed: Array) -> None:
    for row, name in enumerate(sets):
        renamed[row] = new_names[name] if name >= 0 else name
