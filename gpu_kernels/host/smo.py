"""Sequential minimal optimisation on one block of rows, and the passes over all rows that choose it.

The names are those of `algorithms/svm_dual.py`. A search is a maximum over integer keys that hold a
score and an index, because LLVM vectorises that, and would not vectorise a floating-point argmax.
"""

import heapq

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled, inner

_INDEX_MASK = (1 << 12) - 1  # A block has at most 4,096 rows.
_MAGNITUDE_MASK = (1 << 63) - 1
_NO_KEY = -(1 << 63)
_TINY = float(np.finfo(np.float64).tiny)


@compiled
def optimise_block(
    gram: Array, weights: Array, residuals: Array, low: Array, high: Array, tolerance: float, max_steps: int
) -> int:
    """Improve `weights` and `residuals` in place until the gap is below `tolerance`. Returns the steps."""
    diagonal = np.diag(gram).copy()
    for step in range(max_steps):
        best = _NO_KEY
        for row in range(len(weights)):
            best = max(best, _key(residuals[row] if weights[row] < high[row] else -np.inf, row))
        rising = _INDEX_MASK - (best & _INDEX_MASK)
        if weights[rising] >= high[rising]:
            return step

        # The partner that would gain most if no bound stopped the step (Fan, Chen and Lin, 2005).
        best, n_violations = _NO_KEY, 0
        top, own, between = residuals[rising], diagonal[rising], gram[rising]
        for row in range(len(weights)):
            slope = max(top - residuals[row], 0.0) if weights[row] > low[row] else 0.0
            curvature = max(own + diagonal[row] - 2 * between[row], _TINY)
            best = max(best, _key(slope * slope / curvature, row))
            n_violations += slope >= tolerance
        if not n_violations:
            return step
        falling = _INDEX_MASK - (best & _INDEX_MASK)

        curvature = max(own + diagonal[falling] - 2 * between[falling], _TINY)
        headroom, legroom = high[rising] - weights[rising], weights[falling] - low[falling]
        move = min((top - residuals[falling]) / curvature, headroom, legroom)
        # A weight that reaches its bound must equal it exactly.
        weights[rising] = high[rising] if move == headroom else weights[rising] + move
        weights[falling] = low[falling] if move == legroom else weights[falling] - move
        opposite = gram[falling]
        for row in range(len(weights)):
            residuals[row] -= move * (between[row] - opposite[row])
    return max_steps


@compiled
def extremes(weights: Array, residuals: Array, low: Array, high: Array) -> tuple[float, float]:
    """The greatest residual of a row whose weight can rise, and the least of one whose weight can fall."""
    top, bottom = _ordered(-np.inf), _ordered(np.inf)
    for row in range(len(weights)):
        residual = residuals[row]
        top = max(top, _ordered(residual if weights[row] < high[row] else -np.inf))
        bottom = min(bottom, _ordered(residual if weights[row] > low[row] else np.inf))
    return _score(top), _score(bottom)


@compiled
def worst_violators(
    weights: Array, residuals: Array, bounds: Array, sign: float, is_barred: Array, count: int
) -> Array:
    """Of the rows whose weight is off its bound, up to `count` with the greatest `sign` × residual.

    Ties go to the lowest row.
    """
    heap, threshold = [(-np.inf, 0)] * count, -np.inf
    for row in range(len(weights)):
        score = sign * residuals[row]
        # One branch, seldom taken: one on the weight alone could not be predicted.
        if (score > threshold) & (weights[row] != bounds[row]) & (not is_barred[row]):
            heapq.heapreplace(heap, (score, -row))
            threshold = heap[0][0]
    return np.array([-negated for score, negated in heap if score > -np.inf])


@inner
def _key(score: float, row: int) -> int:
    """Orders as the scores do, to 12 digits, and then by falling row."""
    return (_ordered(score) | _INDEX_MASK) - row


@inner
def _ordered(score: float) -> int:
    """An integer that orders as the scores do."""
    return _flip_negative(np.float64(score).view(np.int64))  # type: ignore[arg-type]


@inner
def _score(ordered: int) -> float:
    return np.int64(_flip_negative(ordered)).view(np.float64)


@inner
def _flip_negative(bits: int) -> int:
    return bits ^ ((bits >> 63) & _MAGNITUDE_MASK)
