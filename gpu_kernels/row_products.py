"""Products that round every row alike.

BLAS rounds a row by its position and by the thread count, so copies would not stay at distance 0.
"""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled

_MAGNITUDE = 2**63 - 1
_ROWS_PER_TRIP = 16  # over the matrix, which may not fit in cache


@compiled
def multiply_rows(rows: Array, matrix: Array) -> Array:
    products = np.zeros((len(rows), matrix.shape[1]))
    for first in range(0, len(rows), _ROWS_PER_TRIP):
        for inner in range(len(matrix)):
            for row in range(first, min(first + _ROWS_PER_TRIP, len(rows))):
                value = rows[row, inner]
                for column in range(matrix.shape[1]):
                    products[row, column] += value * matrix[inner, column]
    return products


@compiled
def scale_to_unit(rows: Array) -> None:
    """A row of zeros, or with a value that is not finite, becomes all NaN."""
    # Magnitudes order as their bits do, and the greatest of integers compiles to vectors.
    bits = rows.view(np.int64)
    for row in range(len(rows)):
        largest, squares = 0, 0.0
        for column in range(rows.shape[1]):
            largest = max(largest, bits[row, column] & _MAGNITUDE)
        unit = np.int64(largest).view(np.float64)  # It keeps the squares in range.
        for column in range(rows.shape[1]):
            rows[row, column] /= unit
        for column in range(rows.shape[1]):
            squares += rows[row, column] ** 2
        for column in range(rows.shape[1]):
            rows[row, column] /= np.sqrt(squares)
