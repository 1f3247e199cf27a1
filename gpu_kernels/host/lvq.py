"""LVQ1's online updates. Each depends on the last, so they are serial."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled


@compiled
def present_rows(rows: Array, classes: Array, columns: Array, prototype_classes: Array, rate: float) -> None:
    """Let each row in turn move its nearest prototype. `columns` is the prototypes transposed: (d, k)."""
    n_features, k = columns.shape
    costs = np.empty(k)
    for row in range(len(rows)):
        costs[:] = 0
        for column in range(n_features):
            value = rows[row, column]
            for prototype in range(k):
                gap = value - columns[column, prototype]
                costs[prototype] += gap * gap
        nearest = np.argmin(costs)
        pull = rate if prototype_classes[nearest] == classes[row] else -rate
        for column in range(n_features):
            columns[column, nearest] += pull * (rows[row, column] - columns[column, nearest])
