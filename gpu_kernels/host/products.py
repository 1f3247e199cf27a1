"""A matrix product that rounds every row alike.

BLAS rounds a row by its position and by the thread count, so copies would not stay at distance 0.
"""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled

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
