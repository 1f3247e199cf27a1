"""Compares the two triangles of a square matrix."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled

_SIDE = 248  # Of a block that is copied row by row, as memory is read fastest, and then read by column.


@compiled
def largest_asymmetry(square: Array, top: int, bottom: int) -> tuple[float, int, int]:
    """The widest gap between an entry of these rows, left of the diagonal, and its mirror image; and where.

    A NaN is infinitely far from anything.
    """
    widest, at, mirror = 0.0, (0, 0), np.empty((_SIDE, _SIDE), square.dtype)
    for first in range(top, bottom, _SIDE):
        end = min(first + _SIDE, bottom)
        for left in range(0, end, _SIDE):
            for column in range(left, min(left + _SIDE, end)):
                source, target = square[column, first:end], mirror[column - left]
                for place in range(len(source)):
                    target[place] = source[place]
            for row in range(first, end):
                values, images = square[row, left : min(left + _SIDE, row)], mirror[:, row - first]
                n_wider = 0  # Counting has no chain of comparisons to wait for.
                for place in range(len(values)):
                    n_wider += not abs(values[place] - images[place]) <= widest
                for place in range(len(values) if n_wider else 0):
                    gap = abs(values[place] - images[place])
                    if not gap <= widest and widest < np.inf:
                        widest, at = np.inf if np.isnan(gap) else gap, (left + place, row)
    return widest, at[0], at[1]
