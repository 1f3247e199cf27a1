"""FasterPAM one candidate at a time, on a stored matrix.

Among many small clusters most swaps interfere with others, so batches need dozens of sweeps where this
needs a few. Its sums cancel, so it only gives the batched search a head start.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel, round_up
from gpu_kernels.backends.cpu.simd import bits, first_lane, item, least, load, load_first, minimum, store
from gpu_kernels.common import Array, Progress

_LANES = 32
_MAX_SWEEPS = 16
_CANDIDATES_PER_REPORT = 1024
_NEGLIGIBLE = 1e-10  # of what a swap gains


class _SwapState(NamedTuple):
    medoids: Array
    is_medoid: Array
    labels: Array  # the nearest medoid and the next, in two rows padded with −1
    first: Array  # in the matrix's dtype
    second: Array  # padded with zeros
    removal_costs: Array  # float64 (k,), padded with infinities
    losses: Array  # scratch of the same shape


def swap_eagerly(matrix: Array, medoids: Array, progress: Progress) -> Array:
    """Return better medoids. There must be at least two."""
    n_rows, (costs, losses) = len(matrix), np.full((2, round_up(len(medoids), _LANES)), np.inf)
    first, second = np.zeros((2, round_up(n_rows, _LANES)), matrix.dtype)
    labels, is_medoid = np.full((2, len(first)), -1, np.int32), np.zeros(n_rows, bool)
    is_medoid[medoids] = True
    state = _SwapState(medoids.astype(np.int64), is_medoid, labels, first, second, costs, losses)
    _begin(matrix, state)
    turn, deadline = 0, n_rows
    while turn < min(deadline, _MAX_SWEEPS * n_rows):
        progress("swap", turn / deadline)
        turn, deadline = _take_turns(matrix, state, turn, turn + _CANDIDATES_PER_REPORT, deadline)
    return state.medoids


@kernel
def _begin(matrix: Array, state: _SwapState) -> None:
    for row in range(len(matrix)):
        _assign(matrix, state, row)


@kernel
def _take_turns(matrix: Array, state: _SwapState, turn: int, stop: int, deadline: int) -> tuple[int, int]:
    """The rows take turns as the candidate. The deadline is a whole sweep after the last swap."""
    for medoid in range(len(state.medoids)):  # Afresh, because the updates leave their rounding behind.
        state.removal_costs[medoid] = 0
    for row in range(len(matrix)):
        _add_removal_cost(state, row, 1.0)
    while turn < min(stop, deadline):
        candidate, turn = turn % len(matrix), turn + 1
        removal = -1 if state.is_medoid[candidate] else _best_removal(matrix[candidate], state)
        if removal >= 0:
            _swap(matrix, state, candidate, removal)
            deadline = turn + len(matrix)
    return turn, deadline


@inlined
def _best_removal(distances: Array, state: _SwapState) -> int:
    """−1 if no swap helps. Only the rows that would rank the candidate first or second are visited."""
    losses, gain = state.losses, 0.0
    for medoid in range(0, len(losses), _LANES):
        store(losses, medoid, load(state.removal_costs, medoid, _LANES))
    for start in range(0, len(distances), _LANES):
        run = load_first(distances, start, _LANES, len(distances) - start)
        near = bits(run < load(state.second, start, _LANES))
        while near:
            row, near = start + first_lane(near), near & (near - 1)
            distance, first = np.float64(distances[row]), np.float64(state.first[row])
            gain += max(first - distance, 0.0)
            losses[state.labels[0, row]] -= state.second[row] - max(first, distance)
    lowest = load(losses, 0, _LANES)
    for medoid in range(_LANES, len(losses), _LANES):
        lowest = minimum(lowest, load(losses, medoid, _LANES))
    loss = least(lowest)
    if gain > 0 and loss < (1 - _NEGLIGIBLE) * gain:
        for medoid in range(len(state.medoids)):
            if losses[medoid] == loss:
                return medoid
    return -1


@inlined
def _swap(matrix: Array, state: _SwapState, candidate: int, removal: int) -> None:
    state.is_medoid[state.medoids[removal]], state.is_medoid[candidate] = False, True
    state.medoids[removal], distances = candidate, matrix[candidate]
    for start in range(0, len(matrix), _LANES):
        run = load_first(distances, start, _LANES, len(matrix) - start)
        orphans = bits(
            (load(state.labels, (0, start), _LANES) == removal)
            | (load(state.labels, (1, start), _LANES) == removal)
        )
        affected = orphans | bits(run < load(state.second, start, _LANES))
        while affected:
            lane, affected = first_lane(affected), affected & (affected - 1)
            _add_removal_cost(state, start + lane, -1.0)
            if orphans >> lane & 1:
                _assign(matrix, state, start + lane)
            else:
                _offer(state, start + lane, removal, distances[start + lane])
            _add_removal_cost(state, start + lane, 1.0)


@inlined
def _assign(matrix: Array, state: _SwapState, row: int) -> None:
    state.first[row] = state.second[row] = np.inf
    distances, second = matrix[row], np.inf
    for medoid in range(len(state.medoids)):
        distance = item(distances, state.medoids[medoid])
        if distance < second:
            _offer(state, row, medoid, distance)
            second = state.second[row]


@inlined
def _offer(state: _SwapState, row: int, medoid: int, distance: float) -> None:
    if distance < state.second[row]:
        state.second[row], state.labels[1, row] = distance, medoid
        if distance < state.first[row]:
            state.second[row], state.labels[1, row] = state.first[row], state.labels[0, row]
            state.first[row], state.labels[0, row] = distance, medoid


@inlined
def _add_removal_cost(state: _SwapState, row: int, sign: float) -> None:
    state.removal_costs[state.labels[0, row]] += sign * (np.float64(state.second[row]) - state.first[row])
