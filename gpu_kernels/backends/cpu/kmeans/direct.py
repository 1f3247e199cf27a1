"""The one float64 formula that defines a row's cost, and so its nearest centre."""

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.backends.cpu.rows import CHUNK, Rows, read
from gpu_kernels.backends.cpu.simd import absolute, fma, full, load, total
from gpu_kernels.common import Array


@inlined
def cost(rows: Rows, row: int, centers: Array, center: int, squares: bool) -> float:
    """`centers` is padded with zeros to whole chunks. Without `squares` the fold is cityblock."""
    sums = full(0, CHUNK, np.float64)
    for column in range(0, rows.n_features, CHUNK):
        gaps = read(rows, row, column) - load(centers, (center, column), CHUNK)
        sums = fma(gaps, gaps, sums) if squares else sums + absolute(gaps)
    result: float = total(sums)
    return result


@kernel
def label_rows(start: int, stop: int, rows: Rows, centers: Array, squares: bool, labels: Array) -> None:
    for row in range(start, stop):
        least_cost = np.inf
        for center in range(len(centers)):
            candidate = cost(rows, row, centers, center, squares)
            if candidate < least_cost:
                least_cost, labels[row] = candidate, center


@kernel
def row_costs(
    start: int, stop: int, rows: Rows, centers: Array, squares: bool, labels: Array, costs: Array
) -> None:
    for row in range(start, stop):
        costs[row] = cost(rows, row, centers, labels[row], squares)
