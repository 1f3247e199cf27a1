"""The dual problem of a two-class support vector machine, by two-level SMO.

Row i has a sign y = ±1 and a weight w = yα between `low` and `high`: 0 and C, or −C and 0. The weights sum
to 0. Its residual is y − Σ K(i, j) w[j]. At the optimum one number, the bias, is no less than the residual
of any row whose weight can rise, and no more than that of any whose weight can fall. The gap is by how
much that fails.

Each round takes the block of rows that most violate this, optimises it on the host, and has the backend
update the other rows' residuals. Shrinking sets aside the rows that look optimal, and updates them later.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpu_kernels.algorithms.driver import Cost, Shape
from gpu_kernels.algorithms.ordering import least
from gpu_kernels.algorithms.pair_costs import MAX_TILE_BYTES
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface import Backend
from gpu_kernels.interface.svm import CACHE_BYTES, CACHED_WIDTH, KernelName, Svm, SvmKernel

_FIRST_BLOCK_ROWS = 512
_MAX_BLOCK_ROWS = 2048
# Blocks that keep coming back to the same rows are too small to hold all those that pull on each other.
_VISITS_BEFORE_GROWTH = 8
# A block that leaves rows out is solved to this share of the gap. The next would undo anything closer.
_BLOCK_GAP_SHARE = 0.1
# Shrinking is redone when the gap has fallen to this share.
_PHASE_GAP_SHARE = 0.2
# Up to this many wide rows, nothing is shrunk: the backend can keep most of the kernel values that recur.
_MAX_CACHED_ROWS = 16_000
# Residuals whose rounding may pass this share of the tolerance are not trusted.
_DRIFT_SHARE = 0.1
_MAX_REFRESHES = 3
_SMO_STEPS_PER_ROW = 20
_MAX_BLOCK_STEPS = 1_000_000
KERNEL_VALUE_WORK = 30  # beyond its columns
_EPSILON = float(np.finfo(np.float64).eps)


class Solution(NamedTuple):
    weights: Array
    bias: float
    decision_values: Array  # of the rows, as the updates left them
    drift: float  # a bound on those values' rounding
    n_steps: int
    converged: bool


@dataclass
class _Dual:
    """Each row's part of the state."""

    weights: Array
    residuals: Array
    low: Array
    high: Array

    def take(self, rows: Array) -> "_Dual":
        return _Dual(self.weights[rows], self.residuals[rows], self.low[rows], self.high[rows])

    def extremes(self) -> tuple[float, float]:
        from gpu_kernels.host.working_set import extremes

        return extremes(self.weights, self.residuals, self.low, self.high)

    def gap(self) -> float:
        top, bottom = self.extremes()
        return top - bottom

    def bias(self) -> float:
        is_free = (self.low < self.weights) & (self.weights < self.high)
        if is_free.any():
            return float(self.residuals[is_free].mean())
        return sum(self.extremes()) / 2


def solver_cost(shape: Shape, kernel: KernelName) -> Cost:
    n_rows, n_features, dtype = shape
    n_block_rows = min(n_rows, _MAX_BLOCK_ROWS)
    # The pair's rows, the active ones and those that moved; then tiles, and a block's rows and tiles.
    per_cell = 16 + 2 * (8 if kernel == "linear" else dtype.itemsize)
    memory = per_cell * shape.n_cells + 2 * MAX_TILE_BYTES * n_features + 150 * n_rows + 8 * n_block_rows**2
    if kernel != "linear" and n_features >= CACHED_WIDTH and n_rows > _FIRST_BLOCK_ROWS:
        memory += min(8 * n_rows**2, CACHE_BYTES)
    n_values = n_rows * (min(n_rows, 4 * _FIRST_BLOCK_ROWS) if kernel == "linear" else n_rows // 4)
    return Cost(memory, work=n_values * (KERNEL_VALUE_WORK + n_features) + 50_000 * n_rows, steps=10)


class DualSolver:
    def __init__(
        self, backend: Backend, kernel: SvmKernel, tolerance: float, max_steps: int, progress: Progress
    ) -> None:
        self._backend, self._kernel, self._tolerance = backend, kernel, tolerance
        self._max_steps, self._progress = max_steps, progress
        self._block_rows, self._patience = _FIRST_BLOCK_ROWS, _SMO_STEPS_PER_ROW
        self._n_steps, self._fraction = 0, 0.0
        # Σ |moves| and the largest K so far, which bound rounding.
        self._travel = self._largest_value = 0.0

    def solve(self, rows: Array, signs: Array, penalty: float) -> Solution:
        """Both signs must occur."""
        bounds = penalty * signs
        dual = _Dual(np.zeros(len(rows)), signs.copy(), np.minimum(bounds, 0), np.maximum(bounds, 0))
        for _ in range(_MAX_REFRESHES):
            self._descend(rows, dual)
            drift = self._travel * self._largest_value * sum(rows.shape) * _EPSILON
            if drift < _DRIFT_SHARE * self._tolerance:
                break
            # The updates' rounding could hide a violation, so sum the residuals afresh.
            dual.residuals = signs - self._effect(self._load(rows), rows, dual.weights)
            if dual.gap() < self._tolerance:
                break
        bias, converged = dual.bias(), dual.gap() < self._tolerance
        return Solution(dual.weights, bias, signs - dual.residuals + bias, drift, self._n_steps, converged)

    def _descend(self, rows: Array, dual: _Dual) -> None:
        is_cached = self._kernel.name != "linear" and rows.shape[1] >= CACHED_WIDTH
        if len(rows) <= (_MAX_CACHED_ROWS if is_cached else self._block_rows):
            self._narrow_gap(rows, dual, self._tolerance)
            return
        while (gap := dual.gap()) >= self._tolerance and self._n_steps < self._max_steps:
            top, bottom = dual.extremes()
            is_active = (dual.weights < dual.high) & (dual.residuals >= bottom)
            is_active |= (dual.weights > dual.low) & (dual.residuals <= top)
            active, inactive = np.flatnonzero(is_active), np.flatnonzero(~is_active)
            part, active_rows = dual.take(active), rows[active]
            self._narrow_gap(active_rows, part, max(_PHASE_GAP_SHARE * gap, self._tolerance))
            moves = part.weights - dual.weights[active]
            if not moves.any():
                break  # The steps are lost in rounding.
            dual.weights[active], dual.residuals[active] = part.weights, part.residuals
            if len(inactive):
                dual.residuals[inactive] -= self._effect(self._load(rows[inactive]), active_rows, moves)

    def _narrow_gap(self, rows: Array, dual: _Dual, target: float) -> None:
        machine, kept, rows_visited = self._load(rows), np.empty(0, np.int64), 0
        while (gap := dual.gap()) >= target and self._n_steps < self._max_steps:
            # The gap starts at 2, and falls about geometrically.
            self._fraction = max(self._fraction, np.log(gap / 2) / np.log(self._tolerance / 2))
            self._report()
            block, kept = _choose_block(dual, kept, self._block_rows)
            part, gram = dual.take(block), machine.gram(self._kernel, block)
            self._largest_value = max(self._largest_value, float(gram.diagonal().max()))
            if _EPSILON * np.abs(part.weights * gram.diagonal()).max() > gap:
                return  # The residuals are all rounding.
            share = _BLOCK_GAP_SHARE if len(block) < len(rows) else 0
            n_steps = self._solve_block(gram, part, max(share * gap, self._tolerance / 2))
            # A round counts for at least its rows, so that the limit bounds the rounds too.
            self._n_steps += max(n_steps, len(block))
            moves = part.weights - dual.weights[block]
            if not moves.any():
                return
            dual.weights[block] = part.weights
            self._travel += float(np.abs(moves).sum())
            if self._kernel.name == "linear":
                dual.residuals -= self._effect(machine, rows[block], moves)
            elif len(block) == len(rows):
                dual.residuals -= np.einsum("ij,j->i", gram, moves)  # BLAS may round by its threads.
            else:
                dual.residuals -= machine.own_sums(
                    self._kernel, block[moves != 0], moves[moves != 0], self._report
                )
            del gram  # or two would be held while the next is made
            if (rows_visited := rows_visited + len(block)) > _VISITS_BEFORE_GROWTH * len(rows):
                self._block_rows, rows_visited = min(2 * self._block_rows, _MAX_BLOCK_ROWS), 0

    def _solve_block(self, gram: Array, dual: _Dual, tolerance: float) -> int:
        """By SMO, whose steps are cheap; and if that crawls, by pivoting. Returns the work, in SMO steps."""
        from gpu_kernels.host.active_set import pivot_block
        from gpu_kernels.host.smo import optimise_block

        problem = gram, dual.weights, dual.residuals, dual.low, dual.high, tolerance
        patience = min(self._patience * len(gram), _MAX_BLOCK_STEPS)
        if (n_steps := optimise_block(*problem, patience)) < patience:
            return n_steps
        if (pivot_work := pivot_block(*problem, _MAX_BLOCK_STEPS)) >= _MAX_BLOCK_STEPS:
            self._patience *= 4  # Pivoting is slow too when many weights are free.
        return n_steps + pivot_work

    def _effect(self, machine: Svm, rows: Array, moves: Array) -> Array:
        """How the machine's rows' kernel sums change when the weights of `rows` move."""
        moved = np.flatnonzero(moves)
        vectors, weights = collapse(self._kernel, rows[moved], moves[moved, None])
        return machine.weighted_sums(self._kernel, vectors, weights, self._report)[:, 0]

    def _load(self, rows: Array) -> Svm:
        return self._backend.load(rows).svm()

    def _report(self, *_: object) -> None:
        self._progress("train", min(max(self._fraction, self._n_steps / self._max_steps), 1.0))


def collapse(kernel: SvmKernel, vectors: Array, weights: Array) -> tuple[Array, Array]:
    """Under the linear kernel, one vector does the work of all. `weights` is (m, 1)."""
    vectors = vectors.astype(np.float64, copy=False)
    if kernel.name != "linear":
        return vectors, weights
    # Not BLAS, whose rounding may depend on its threads.
    return np.einsum("md,mt->td", vectors, weights), np.ones((1, 1))


def _choose_block(dual: _Dual, kept: Array, size: int) -> tuple[Array, Array]:
    """The rows `kept` and the worst violators on each side; and the rows to keep for the next block.

    Keeping a block's newcomers for one more round stops successive blocks from undoing each other.
    """
    if len(dual.weights) <= size:
        return np.arange(len(dual.weights)), kept
    count, is_taken = (size - len(kept)) // 2, np.zeros(len(dual.weights), bool)
    is_taken[kept] = True
    rising = worst_violators(dual.weights, dual.residuals, dual.high, is_taken, 1.0, count)
    falling = worst_violators(dual.weights, dual.residuals, dual.low, is_taken, -1.0, count)
    is_taken[rising] = True
    fresh = np.sort(np.concatenate([rising, falling[~is_taken[falling]]]))
    return np.sort(np.concatenate([kept, fresh])), fresh[: size // 2]


def worst_violators(
    weights: Array, residuals: Array, bounds: Array, is_barred: Array, sign: float, count: int
) -> Array:
    """Of the rows whose weight is off its bound, up to `count` with the greatest `sign` × residual.

    Ties go to the lowest row. They all lie in the `count` runs of rows that have the greatest maxima.
    """
    from gpu_kernels.host.working_set import rows_reaching, run_maxima

    side = weights, residuals, bounds, is_barred, sign
    maxima = run_maxima(side)
    runs = least(-maxima, count)
    rows = rows_reaching(side, np.sort(runs), maxima[runs[-1]] if len(runs) == count else -np.inf)
    return rows[least(-sign * residuals[rows], count)] if len(rows) > count else rows
