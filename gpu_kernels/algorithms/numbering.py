"""How clusters get their numbers."""

import numpy as np

from gpu_kernels.common import Array

NOISE = -1


def cluster_order(sizes: Array, *, given_start: bool) -> Array:
    """The order in which a fit presents its clusters."""
    return np.arange(len(sizes)) if given_start else np.argsort(-sizes, kind="stable")


def number_by_size(sets: Array) -> tuple[Array, Array]:
    """Renumber sets from the largest down, equals by their first row, and return their sizes. -1 stays."""
    from gpu_kernels.host.sets import rename_sets, tally_sets

    sizes = np.zeros(int(sets.max(initial=NOISE)) + 1, np.int64)
    used = tally_sets(sets, sizes)
    ranked = used[cluster_order(sizes[used], given_start=False)]
    numbers, labels = np.empty(len(sizes), np.int32), np.empty(len(sets), np.int32)
    numbers[ranked] = np.arange(len(ranked))
    rename_sets(sets, numbers, labels)
    return labels, sizes[ranked]
