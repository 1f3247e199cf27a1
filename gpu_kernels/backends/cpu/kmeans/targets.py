"""What the rows are compared with: each run's centres, in both precisions, and how far they have moved."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel, round_up
from gpu_kernels.backends.cpu.kmeans.elkan_bounds import LANES, ROUND_UP
from gpu_kernels.backends.cpu.rows import CHUNK, RowView
from gpu_kernels.backends.cpu.screen import CenterBuffer, Frame, Screen, ScreenedCenters, stage_center
from gpu_kernels.backends.cpu.simd import absolute, fma, full, load, store, total
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.common import Array


class _Moves(NamedTuple):
    shifts: Array  # (runs,): the last move's squared length
    are_bounded: Array  # (runs,): whether the screen's error bound holds
    drifts: Array  # (runs, padded k): distances in the screen's units, added up until a search zeroes them


class Targets:
    def __init__(self, screen: Screen, n_runs: int, k: int) -> None:
        self._screen, self.k = screen, k
        # Each run's centres are followed by padding that fills their last strip.
        self.stride = round_up(k + 1, STRIP)
        self._buffer = CenterBuffer(screen, n_runs * self.stride)
        self.arrays = self._buffer.arrays
        self.drifts = np.zeros((n_runs, round_up(k, LANES)), np.float32)
        self._moves = _Moves(np.zeros(n_runs), np.zeros(n_runs, bool), self.drifts)

    def move(self, runs: Array, centers: Array) -> list[float]:
        """Take these runs' part of the (runs, k, padded d) `centers`. Returns every run's last shift."""
        frame, as_rows = self._screen.frame, self._buffer.as_rows
        _move(runs, centers, frame, as_rows, self.arrays, self.stride, self._moves)
        shifts: list[float] = self._moves.shifts.tolist()
        return shifts

    def are_bounded(self, run: int) -> bool:
        return bool(self._moves.are_bounded[run])

    def exact(self, run: int) -> Array:
        return self.arrays.exact[run * self.stride :][: self.k]


@inlined
def centers_of_run(centers: ScreenedCenters, run: int, k: int, stride: int) -> ScreenedCenters:
    first = run * stride
    return ScreenedCenters(
        centers.exact[first : first + k],
        centers.values[first : first + stride],
        centers.norms[first : first + stride],
        centers.units[first : first + stride],
    )


@kernel
def _move(
    runs: Array,
    centers: Array,
    frame: Frame,
    as_rows: RowView,
    targets: ScreenedCenters,
    stride: int,
    moves: _Moves,
) -> None:
    for run in runs:
        shift, is_bounded = 0.0, True
        for center in range(centers.shape[1]):
            slot = run * stride + center
            squares = gaps = full(0, CHUNK, np.float64)
            for column in range(0, centers.shape[2], CHUNK):
                values = load(centers, (run, center, column), CHUNK)
                steps = values - load(targets.exact, (slot, column), CHUNK)
                squares, gaps = fma(steps, steps, squares), gaps + absolute(steps)
                store(targets.exact, (slot, column), values)
            shift += total(squares)
            drift = (np.sqrt(total(squares)) if frame.squares else total(gaps)) * frame.scale
            moves.drifts[run, center] = (moves.drifts[run, center] + drift) * ROUND_UP
            is_bounded &= stage_center(as_rows, slot, frame, targets)
        moves.shifts[run], moves.are_bounded[run] = shift, is_bounded
