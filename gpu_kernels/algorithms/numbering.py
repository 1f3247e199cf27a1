"""How clusters get their numbers."""

import numpy as np

from gpu_kernels.common import Array

NOISE = -1


def cluster_order(sizes: Array, *, given_start: bool) -> Array:
    """The order in which a fit presents its clusters."""
    return np.arange(len(sizes)) if given_start else np.argsort(-sizes, kind="stable")


def number_by_size(sets: Array) -> tuple[Array, Array]:
    """Renumber sets from the largest down, equals by their first row, and return their sizes. -1 stays."""
    from gpu_kernels.host.sets import relabel, tally_sets

    length, labels = int(sets.max(initial=NOISE)) + 2, np.empty(len(sets), np.int32)
    counts = np.zeros(length, np.int64)
    sizes = counts[1 : 1 + tally_sets(sets, np.zeros(length, np.int32), labels, counts)]
    ranked, numbers = cluster_order(sizes, given_start=False), np.full(1 + len(sizes), NOISE, np.int32)
    numbers[1 + ranked] = np.arange(len(ranked))
    relabel(labels, numbers)
    return labels, sizes[ranked]
