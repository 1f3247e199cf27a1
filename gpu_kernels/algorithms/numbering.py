"""How clusters get their numbers."""

import numpy as np

from gpu_kernels.common import Array

NOISE = -1


def cluster_order(sizes: Array, *, given_start: bool) -> Array:
    """The order in which a fit presents its clusters."""
    return np.arange(len(sizes)) if given_start else np.argsort(-sizes, kind="stable")


def number_by_size(sets: Array) -> tuple[Array, Array]:
    """Renumber sets from the largest down, equals by their first row, and return their sizes. -1 stays."""
    shifted = sets + np.intp(1)
    sizes = np.bincount(shifted)
    first_rows = np.full(len(sizes), len(sets))
    np.minimum.at(first_rows, shifted, np.arange(len(sets)))
    used = np.flatnonzero(sizes[1:]) + 1
    ranked = used[np.lexsort((first_rows[used], -sizes[used]))]
    numbers = np.full(len(sizes), NOISE, np.int32)
    numbers[ranked] = np.arange(len(ranked))
    return numbers.take(shifted), sizes[ranked]
