"""Passes over rows that each name a set, or −1 for none. NumPy would make several wide temporaries."""

from gpu_kernels.backends.interface.neighbors import NO_ROW
from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled


@compiled
def tally_sets(sets: Array, numbers: Array, labels: Array, sizes: Array) -> int:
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
def relabel(labels: Array, new_labels: Array) -> None:
    for row, label in enumerate(labels):
        labels[row] = new_labels[label]


@compiled
def join_neighbors(sets: Array, rows: Array, neighbors: Array) -> None:
    """Put each of `rows` in its neighbour's set, if it has a neighbour."""
    for slot, row in enumerate(rows):
        if neighbors[slot, 0] != NO_ROW:
            sets[row] = sets[neighbors[slot, 0]]
