"""Sequential minimal optimisation on one block of rows, whose kernel matrix is at hand.

The names are those of `algorithms/svm_dual.py`. A search is a maximum over integer keys that hold a
score and an index, because LLVM vectorises that, and would not vectorise a floating-point argmax.
"""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.working_set import to_ordered
from gpu_kernels.jit import compiled, inner

_INDEX_MASK = (1 << 12) - 1  # A block has at most 4,096 rows.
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
        max_rise, max_fall = high[rising] - weights[rising], weights[falling] - low[falling]
        move = min((top - residuals[falling]) / curvature, max_rise, max_fall)
        # A weight that reaches its bound must equal it exactly.
        weights[rising] = high[rising] if move == max_rise else weights[rising] + move
        weights[falling] = low[falling] if move == max_fall else weights[falling] - move
        opposite = gram[falling]
        for row in range(len(weights)):
            residuals[row] -= move * (between[row] - opposite[row])
    return max_steps


@inner
def _key(score: float, row: int) -> int:
    """Orders as the scores do, to 12 digits, and then by falling row."""
    return (to_ordered(score) | _INDEX_MASK) - row
