"""Passes over rows that each name a set, or −1 for none. NumPy would make several wide temporaries."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled


@compiled
def count_sets(sets: Array, numbers: Array, labels: Array, sizes: Array) -> int:
    """Label the sets from 1 by their first rows, and the rest 0. Returns the number of sets.

    `numbers` and `sizes` come as zeros, and are at least two longer than the greatest name.
    """
    n_sets = 0
    for row, name in enumerate(sets):
        if (numbers[name + 1] == 0) & (name >= 0):
            n_sets += 1
            numbers[name + 1] = n_sets
        labels[row] = label = numbers[name + 1]
        sizes[label] += 1
    return n_sets


@compiled
def relabel(labels: Array, ranked: Array) -> None:
    """The set labelled `ranked[i] + 1` becomes i, and 0 becomes −1."""
    new_labels = np.full(len(ranked) + 1, -1, np.int32)
    for rank, index in enumerate(ranked):
        new_labels[index + 1] = rank
    for row, label in enumerate(labels):
        labels[row] = new_labels[label]
