"""The passes over all rows that choose an SVM's next block. The names are those of `algorithms/svm_dual.py`.

A row's score is `sign` × its residual, or −∞ if it is barred or its weight is at its bound. Maxima are taken
over integers, because LLVM vectorises those.
"""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled, inner

_RUN = 64
_MAGNITUDE_MASK = (1 << 63) - 1

Side = tuple[Array, Array, Array, Array, float]  # weights, residuals, bounds, is_barred, sign


@compiled
def extremes(weights: Array, residuals: Array, low: Array, high: Array) -> tuple[float, float]:
    """The greatest residual of a row whose weight can rise, and the least of one whose weight can fall."""
    top, bottom = to_ordered(-np.inf), to_ordered(np.inf)
    for row in range(len(weights)):
        residual = residuals[row]
        top = max(top, to_ordered(residual if weights[row] < high[row] else -np.inf))
        bottom = min(bottom, to_ordered(residual if weights[row] > low[row] else np.inf))
    return _from_ordered(top), _from_ordered(bottom)


@compiled
def run_maxima(side: Side) -> Array:
    """The greatest score in each run of rows."""
    n_rows = len(side[0])
    maxima = np.empty(-(-n_rows // _RUN))
    for run in range(len(maxima)):
        best = to_ordered(-np.inf)
        for place in range(min(_RUN, n_rows - run * _RUN)):
            best = max(best, to_ordered(_score(side, run * _RUN + place)))
        maxima[run] = _from_ordered(best)
    return maxima


@compiled
def rows_reaching(side: Side, runs: Array, floor: float) -> Array:
    """The rows of these runs whose score is finite and at least `floor`."""
    rows, count = np.empty(len(runs) * _RUN, np.int64), 0
    for run in runs:
        for row in range(run * _RUN, min((run + 1) * _RUN, len(side[0]))):
            score, rows[count] = _score(side, row), row
            count += (score >= floor) & (score > -np.inf)
    return rows[:count]


@inner
def _score(side: Side, row: int) -> float:
    weights, residuals, bounds, is_barred, sign = side
    at = np.uint64(row)  # A signed index might wrap around, which would stop vectorisation.
    score: float = sign * residuals[at]
    return -np.inf if is_barred[at] | (weights[at] == bounds[at]) else score


@inner
def to_ordered(score: float) -> int:
    """An integer that orders as the scores do."""
    return _flip_negative(np.float64(score).view(np.int64))  # type: ignore[arg-type]


@inner
def _from_ordered(ordered: int) -> float:
    return np.int64(_flip_negative(ordered)).view(np.float64)


@inner
def _flip_negative(bits: int) -> int:
    return bits ^ ((bits >> 63) & _MAGNITUDE_MASK)
