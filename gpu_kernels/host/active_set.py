"""An active-set method for the blocks on which SMO converges slowly (after Scheinberg, 2006).

SMO moves two weights at a time, so it zigzags when the kernel matrix is badly conditioned, as unscaled
columns or a large C make it. Here a step moves one row's weight together with those of a basis of free
rows, so that the basis's residuals stay equal. The number of steps then hardly depends on the scale.

The names are those of `algorithms/svm_dual.py`. `factor` is the Cholesky factor of the basis's kernel
matrix plus a constant, which changes nothing while the weights sum to 0 but makes the matrix invertible.
"""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled

# A row joins the basis only if this share of its diagonal entry is independent of the basis.
_LEAST_PIVOT = 1e-14
_TINY = float(np.finfo(np.float64).tiny)


@compiled
def pivot_block(
    gram: Array, weights: Array, residuals: Array, low: Array, high: Array, tolerance: float, max_work: int
) -> int:
    """As `smo.optimise_block`. Work is counted in SMO steps of about the same cost."""
    n_rows = len(weights)
    constant = max(np.diag(gram).max(), _TINY)
    basis, factor, size = np.empty(n_rows, np.int64), np.empty((n_rows, n_rows)), 0
    projection, shares = np.empty(n_rows), np.empty(n_rows)
    work = 0
    while work < max_work:
        work += 3 + size // 3 + size * size // 128
        if size == 0:
            basis[0], size = _most_violating_row(weights, residuals, low, high, residuals.min() - 1)[0], 1
            factor[0, 0] = np.sqrt(gram[basis[0], basis[0]] + constant)
        row, slope = _most_violating_row(weights, residuals, low, high, residuals[basis[0]])
        if abs(slope) < tolerance / 2 or row in basis[:size]:
            break

        # As the row's weight moves by 1, the basis's weights move by −shares.
        for place in range(size):
            projection[place] = gram[row, basis[place]] + constant
        pivot, curvature = _solve_shares(factor, size, gram[row, row] + constant, projection, shares)
        sign = np.sign(slope)
        limit = high[row] if sign > 0 else low[row]
        best_move, room = abs(slope) / max(curvature, _TINY), abs(limit - weights[row])
        move, blocker, blocker_limit = min(best_move, room), -1, 0.0
        for place in range(size):
            member, rate = basis[place], -sign * shares[place]
            bound = high[member] if rate > 0 else low[member]
            if abs(bound - weights[member]) < move * abs(rate):
                move, blocker, blocker_limit = abs((bound - weights[member]) / rate), place, bound

        _move(gram, weights, residuals, low, high, row, sign * move)
        for place in range(size):
            _move(gram, weights, residuals, low, high, basis[place], -sign * move * shares[place])
        if blocker >= 0:
            weights[basis[blocker]] = blocker_limit
            _remove(basis, factor, size, blocker)
            size -= 1
        elif move == room:
            weights[row] = limit
        elif pivot > _LEAST_PIVOT * constant:
            for place in range(size):
                factor[size, place] = projection[place]
            basis[size], factor[size, size] = row, np.sqrt(pivot)
            size += 1
    return work


@compiled
def _most_violating_row(
    weights: Array, residuals: Array, low: Array, high: Array, bias: float
) -> tuple[int, float]:
    """The row whose residual is farthest from `bias` on a side that its weight can move to, and how far."""
    worst, worst_slope = 0, 0.0
    for row in range(len(weights)):
        slope = residuals[row] - bias
        if abs(slope) > abs(worst_slope) and weights[row] != (high[row] if slope > 0 else low[row]):
            worst, worst_slope = row, slope
    return worst, worst_slope


@compiled
def _solve_shares(
    factor: Array, size: int, diagonal: float, projection: Array, shares: Array
) -> tuple[float, float]:
    """Find the mix of basis rows, summing to 1, that is nearest to a row in the kernel's space.

    `projection` comes as the row's kernel values and leaves as its row of the factor. Returns the square
    of that row's pivot, and the squared distance to the mix.
    """
    pivot, overlap, norm = diagonal, 0.0, 0.0
    for place in range(size):
        value, one = projection[place], 1.0
        for earlier in range(place):
            value -= factor[place, earlier] * projection[earlier]
            one -= factor[place, earlier] * shares[earlier]
        projection[place], shares[place] = value / factor[place, place], one / factor[place, place]
        pivot -= projection[place] ** 2
        overlap += projection[place] * shares[place]
        norm += shares[place] ** 2
    multiplier = (overlap - 1) / norm
    for place in range(size):
        shares[place] = projection[place] - multiplier * shares[place]
    total = 0.0
    for place in range(size - 1, -1, -1):
        share = shares[place] = shares[place] / factor[place, place]
        total += share
        for earlier in range(place):
            shares[earlier] -= factor[place, earlier] * share
    for place in range(size):
        shares[place] /= total  # Rounding here must not unbalance the weights.
    return pivot, pivot + multiplier**2 * norm


@compiled
def _move(
    gram: Array, weights: Array, residuals: Array, low: Array, high: Array, row: int, change: float
) -> None:
    weights[row] = min(max(weights[row] + change, low[row]), high[row])
    for other in range(len(residuals)):
        residuals[other] -= change * gram[row, other]


@compiled
def _remove(basis: Array, factor: Array, size: int, gone: int) -> None:
    """Drop a row of the factor, and make the rest triangular again by Givens rotations."""
    for place in range(gone, size - 1):
        basis[place] = basis[place + 1]
        for column in range(place + 2):
            factor[place, column] = factor[place + 1, column]
    for column in range(gone, size - 1):
        length = np.hypot(factor[column, column], factor[column, column + 1])
        cosine, sine = factor[column, column] / length, factor[column, column + 1] / length
        for place in range(column, size - 1):
            left, right = factor[place, column], factor[place, column + 1]
            factor[place, column] = cosine * left + sine * right
            factor[place, column + 1] = cosine * right - sine * left
