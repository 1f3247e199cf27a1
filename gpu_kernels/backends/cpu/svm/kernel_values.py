"""Kernel values from four vectors to a tile of rows, stored or summed while they are in registers.

The RBF kernel sums coordinate gaps, not norms and dot products, so an offset in the data costs no digits.
"""

from typing import NamedTuple

from gpu_kernels.backends.cpu import strip
from gpu_kernels.backends.cpu.elementary import exp
from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.backends.cpu.simd import Vec, fma, item, load, store, store_lanes, wide_zero
from gpu_kernels.backends.cpu.strip import LINE, STRIP, strip_sums
from gpu_kernels.backends.cpu.tile_loop import whole_power
from gpu_kernels.backends.cpu.transposing import transpose_rows
from gpu_kernels.common import Array


class Formula(NamedTuple):
    is_rbf: bool
    gamma: float
    degree: int


@kernel
def store_values(
    start: int, stop: int, formula: Formula, vectors: Array, tiles: Array, mirrored: Array, out: Array
) -> None:
    """Fill the columns of `out` that the tiles `start:stop` cover. It has a row for each vector.

    If the vectors are the tiles' rows, `mirrored` numbers them, and half the values are only copied.
    """
    n_rows, lanes = out.shape[1], tiles.shape[2]
    for tile in range(start, stop):
        first_row, end_row = tile * lanes, min((tile + 1) * lanes, n_rows)
        n_vectors = end_row if len(mirrored) else len(out)
        for first in range(0, n_vectors, STRIP):
            # The first two strips each fetch every other cache line of the next tile.
            ahead = tiles[tile].size + first // STRIP * LINE // 2 if first < 2 * STRIP else 0
            a, b, c, d = _reduce_strip(formula, vectors, first, tiles[tile], ahead)
            for vector in range(first, min(first + STRIP, n_vectors)):
                store_lanes(out, (vector, first_row), _finish(formula, a), 0, n_rows - first_row)
                a, b, c = b, c, d
        transpose_rows(out, mirrored[:first_row], first_row, end_row, out, first_row, 0)


@kernel
def add_weighted(
    start: int, stop: int, formula: Formula, vectors: Array, weights: Array, tiles: Array, sums: Array
) -> None:
    """Add each vector's kernel values, times each of its weights, to `sums` (tiles, weights, lanes)."""
    for tile in range(start, stop):
        for first in range(0, len(vectors), STRIP):
            a, b, c, d = _reduce_strip(formula, vectors, first, tiles[tile], None)
            for vector in range(first, min(first + STRIP, len(vectors))):
                values = _finish(formula, a)
                for column in range(weights.shape[1]):
                    so_far = load(sums, (tile, column, 0), values)
                    store(sums, (tile, column, 0), fma(values, item(weights, (vector, column)), so_far))
                a, b, c = b, c, d


@inlined
def _reduce_strip(
    formula: Formula, vectors: Array, first: int, tile: Array, ahead: int | None
) -> tuple[Vec, Vec, Vec, Vec]:
    """The last vector stands in for any past the end."""
    zero, n_features, last = wide_zero(tile), vectors.shape[1], len(vectors) - 1
    four = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    if formula.is_rbf:
        return strip_sums(strip.SQUARED_GAP, vectors, four, tile, 0, 0, n_features, zero, ahead)
    return strip_sums(strip.PRODUCT, vectors, four, tile, 0, 0, n_features, zero, ahead)


@inlined
def _finish(formula: Formula, reduced: Vec) -> Vec:
    if formula.is_rbf:
        return exp(reduced * -formula.gamma)
    return whole_power(reduced * formula.gamma, formula.degree)
