"""The minimum spanning tree of a stored matrix (Prim, 1957)."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled

_NEVER = np.iinfo(np.int64).max


def prim(matrix: Array, floors: Array) -> tuple[Array, Array]:
    """Return the edges' ends and weights, as `Forest` holds them and with its rule for ties."""
    # Numbers that are not negative order as their bits do, and the least of integers compiles to vectors.
    ends, weights = _grow(matrix.view(np.int64), np.abs(floors).view(np.int64))
    return ends, weights.view(np.float64)


@compiled
def _grow(matrix: Array, floors: Array) -> tuple[Array, Array]:
    n_rows, newest = len(matrix), 0
    ends, weights = np.empty(n_rows - 1, np.int64), np.empty(n_rows - 1, np.int64)
    # By row: its lightest edge into the tree.
    nearest, lightest = np.zeros(n_rows, np.int64), np.full(n_rows, _NEVER)
    for edge in range(n_rows - 1):
        floor, weight = floors[newest], _NEVER
        floors[newest] = lightest[newest] = _NEVER
        for row in range(n_rows):
            offered, known = max(matrix[newest, row], floors[row], floor), lightest[row]
            wins = (offered < known) | ((offered == known) & (newest < nearest[row]))
            nearest[row], lightest[row] = newest if wins else nearest[row], min(offered, known)
            weight = min(weight, offered, known)
        pair = _NEVER
        for row in range(n_rows):
            own = min(row, nearest[row]) << 32 | max(row, nearest[row])
            pair = min(pair, own if lightest[row] == weight else _NEVER)
        ends[edge], weights[edge] = pair, weight
        newest = pair & 0xFFFFFFFF if floors[pair >> 32] == _NEVER else pair >> 32
    return ends, weights
