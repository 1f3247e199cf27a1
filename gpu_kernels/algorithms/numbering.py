"""How clusters get their numbers."""

import numpy as np

from gpu_kernels.common import Array

NOISE = -1


def cluster_order(sizes: Array, *, given_start: bool) -> Array:
    """The order in which a fit presents its clusters."""
    return np.arange(len(sizes)) if given_start else (-sizes).argsort(kind="stable")


def number_by_size(sets: Array) -> tuple[Array, Array]:
    """Renumber sets from the largest down, equals by their first row, and return their sizes. -1 stays."""
    from gpu_kernels.host.sets import count_sets, relabel

    length, labels = int(sets.max()) + 2, np.empty(len(sets), np.int32)
    counts = np.zeros(length, np.int64)
    sizes = counts[1 : 1 + count_sets(sets, np.zeros(length, np.int32), labels, counts)]
    ranked = cluster_order(sizes, given_start=False)
    relabel(labels, ranked)
    return labels, sizes[ranked]
