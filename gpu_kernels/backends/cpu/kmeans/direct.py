"""The one float64 formula that defines a row's cost, and so its nearest centre."""

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.backends.cpu.rows import CHUNK, RowView, prefetch_cell, read
from gpu_kernels.backends.cpu.screen import Screen
from gpu_kernels.backends.cpu.simd import Vec, absolute, fma, full, load, total
from gpu_kernels.common import Array

CENTERS_AT_ONCE = 4  # One sum's additions wait for each other, so four take no longer than one.


def label(screen: Screen, centers: Array, labels: Array) -> None:
    """Write each row's nearest centre to `labels`."""
    rows, squares = screen.rows, screen.frame.squares
    row_ns = -(-len(centers) // CENTERS_AT_ONCE) * (8 + rows.n_features / 4)
    screen.threads.run(
        lambda start, stop: _label(start, stop, rows, centers, squares, labels), rows.n_rows, row_ns
    )


def costs(screen: Screen, centers: Array, labels: Array) -> Array:
    """Each row's cost to its own centre."""
    rows, squares, out = screen.rows, screen.frame.squares, np.empty(screen.rows.n_rows)
    row_ns = 2 + rows.n_features / 4
    screen.threads.run(
        lambda start, stop: _costs(start, stop, rows, centers, squares, labels, out), rows.n_rows, row_ns
    )
    return out


@inlined
def cost(
    rows: RowView, row: int, centers: Array, center: int, squares: bool, upcoming: int | None = None
) -> float:
    """`centers` is padded with zeros to whole chunks. Without `squares` the reduction is cityblock.

    The row `upcoming` is fetched meanwhile.
    """
    sums = full(0, CHUNK, np.float64)
    for column in range(0, rows.n_features, CHUNK):
        if upcoming is not None:
            prefetch_cell(rows, upcoming, column)
        sums = _accumulate(sums, read(rows, row, column) - load(centers, (center, column), CHUNK), squares)
    result: float = total(sums)
    return result


@inlined
def _accumulate(sums: Vec, gaps: Vec, squares: bool) -> Vec:
    return fma(gaps, gaps, sums) if squares else sums + absolute(gaps)


@kernel
def _label(start: int, stop: int, rows: RowView, centers: Array, squares: bool, labels: Array) -> None:
    last = len(centers) - 1
    for row in range(start, stop):
        least_cost = np.inf
        for first in range(0, len(centers), CENTERS_AT_ONCE):
            a = b = c = d = full(0, CHUNK, np.float64)
            for column in range(0, rows.n_features, CHUNK):
                values = read(rows, row, column)
                a = _accumulate(a, values - load(centers, (first, column), CHUNK), squares)
                b = _accumulate(b, values - load(centers, (min(first + 1, last), column), CHUNK), squares)
                c = _accumulate(c, values - load(centers, (min(first + 2, last), column), CHUNK), squares)
                d = _accumulate(d, values - load(centers, (min(first + 3, last), column), CHUNK), squares)
            for center in range(first, min(first + CENTERS_AT_ONCE, len(centers))):
                if total(a) < least_cost:
                    least_cost, labels[row] = total(a), center
                a, b, c = b, c, d


@kernel
def _costs(
    start: int, stop: int, rows: RowView, centers: Array, squares: bool, labels: Array, out: Array
) -> None:
    for row in range(start, stop):
        out[row] = cost(rows, row, centers, labels[row], squares)
