"""Stored distances, summed by cluster."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled


@compiled
def add_by_cluster(distances: Array, first: int, starts: Array, places: Array, sums: Array) -> None:
    """`distances` is from the sorted rows that begin at `first` to those at `places`. Give blocks in order.

    For each place, `sums` holds its sum to its own cluster, its least mean to another, and its sum so far to
    the cluster that goes on past the block.
    """
    own, nearest, unfinished = sums[0], sums[1], sums[2]
    cluster = np.searchsorted(starts, first, "right") - 1
    for row in range(len(distances)):
        for column in range(len(places)):
            unfinished[column] += distances[row, column]
        begin, end = starts[cluster], starts[cluster + 1]
        if first + row + 1 == end:
            for column in range(len(places)):
                if begin <= places[column] < end:
                    own[column] = unfinished[column]
                else:
                    nearest[column] = min(nearest[column], unfinished[column] / (end - begin))
                unfinished[column] = 0
            cluster += 1
