"""The `SeedCosts`: one pass over the tiles weighs all of a round's candidates."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.kmeans.direct import cost
from gpu_kernels.backends.cpu.rows import RowView
from gpu_kernels.backends.cpu.screen import (
    TILE,
    CenterBuffer,
    Frame,
    Screen,
    ScreenedCenters,
    Tiles,
    part_of_next_tile,
    slack,
    strip_costs,
)
from gpu_kernels.backends.cpu.simd import (
    Vec,
    bits,
    convert,
    first_lane,
    lane_numbers,
    load,
    minimum,
    store,
    total,
    where,
)
from gpu_kernels.backends.cpu.strip import STRIP, four_from
from gpu_kernels.common import Array

_TRUSTED_MARGIN = 100  # A screened cost counts if it is this many times its error.
# Beside a fill value such as 1e37, the other rows' costs would all be 0 in float32. They are float64 if any
# magnitude is below this, in the screen's units.
_LEAST_FLOAT32_MAGNITUDE = 2.0**-40


class _SeedingState(NamedTuple):
    rows: RowView
    frame: Frame
    tiles: Tiles
    centers: ScreenedCenters
    costs: Array  # (runs, tiles, TILE)


class CpuSeedCosts:
    """The rows' costs lag one centre behind: the pass that weighs the next candidates also brings them up
    to date, so the candidates' own costs are never stored."""

    def __init__(self, screen: Screen, n_runs: int) -> None:
        self._screen, self._tiles, frame = screen, screen.new_tiles(), screen.frame
        self._unit = frame.scale**2 if frame.squares else frame.scale
        is_wide = screen.summary.smallest.min() * frame.scale < _LEAST_FLOAT32_MAGNITUDE
        self._costs = aligned_empty((n_runs, *self._tiles.norms.shape), np.float64 if is_wide else np.float32)
        self._costs.fill(np.inf)
        self._costs.reshape(n_runs, -1)[:, screen.rows.n_rows :] = 0
        self._runs = np.arange(n_runs)
        self._buffers: dict[int, CenterBuffer] = {}
        self._newest: Array | None = None  # (runs, 1, d)

    def sample_candidates(self, draws: Array) -> Array:
        assert self._newest is not None
        candidates, running_totals = np.empty(draws.shape, np.int64), self._tile_totals.cumsum(axis=1)
        spare_totals = np.empty((len(draws), 1, running_totals.shape[1]))
        draws = np.ascontiguousarray(draws)
        _sample_candidates(self._state(self._newest), running_totals, draws, spare_totals, candidates)
        return candidates

    def weigh(self, candidates: Array) -> Array:
        """A pass adds the newest centre, then weighs the candidates. The first round's candidate is both."""
        centers = candidates if self._newest is None else np.concatenate([self._newest, candidates], axis=1)
        (n_runs, n_centers, n_features), n_tiles = centers.shape, len(self._tiles.norms)
        state, totals = self._state(centers), np.empty((n_runs, n_centers, n_tiles))
        tile_ns = n_runs * (n_centers + STRIP) * (n_features + 4) * 0.6
        self._screen.threads.run(lambda start, stop: _weigh(start, stop, state, totals), n_tiles, tile_ns)
        self._candidates, self._trial_totals = candidates, totals[:, -candidates.shape[1] :]
        return np.asarray(self._trial_totals.sum(axis=2) / self._unit)

    def keep(self, trials: Array) -> None:
        self._newest = self._candidates[self._runs, trials][:, None]
        self._tile_totals = self._trial_totals[self._runs, trials]

    def _state(self, centers: Array) -> _SeedingState:
        """The runs' centres lie end to end. A strip may reach past a run's own, to no effect."""
        count = centers.shape[0] * centers.shape[1]
        if count not in self._buffers:
            self._buffers[count] = CenterBuffer(self._screen, count)
        buffer = self._buffers[count]
        buffer.exact[:] = centers.reshape(count, -1)
        buffer.refresh()
        return _SeedingState(self._screen.rows, self._screen.frame, self._tiles, buffer.arrays, self._costs)


@kernel
def _weigh(start: int, stop: int, state: _SeedingState, totals: Array) -> None:
    for tile in range(start, stop):
        for run in range(len(state.costs)):
            _weigh_tile(run, tile, state, totals)


@inlined
def _weigh_tile(run: int, tile: int, state: _SeedingState, totals: Array) -> None:
    rows, frame, tiles, centers, costs = state
    untrusted = slack(frame, load(tiles.norms, (tile, 0), TILE)) * _TRUSTED_MARGIN
    current, count = load(costs, (run, tile, 0), TILE), totals.shape[1]
    for first in range(0, count, STRIP):
        a, b, c, d = strip_costs(
            frame, centers, four_from(run * count + first), tiles, tile, part_of_next_tile(tiles, first)
        )
        for own in range(first, min(first + STRIP, count)):
            screened, imprecise = convert(a, costs), bits(a < untrusted)
            if imprecise:
                row_numbers, center = tiles.row_numbers[tile], run * count + own
                screened = _recompute(rows, frame, row_numbers, centers, center, screened, imprecise)
            lowered = minimum(current, screened)
            totals[run, own, tile] = total(lowered)
            if own == 0:
                current = lowered
            a, b, c = b, c, d
    store(costs, (run, tile, 0), current)


@inlined
def _recompute(
    rows: RowView,
    frame: Frame,
    row_numbers: Array,
    centers: ScreenedCenters,
    center: int,
    costs: Vec,
    lanes: int,
) -> Vec:
    """Replace the costs in `lanes` by direct ones, in the screen's units."""
    while lanes:
        lane = first_lane(lanes)
        exact = cost(rows, row_numbers[lane], centers.exact, center, frame.squares)
        scaled = exact * frame.scale * (frame.scale if frame.squares else 1)
        costs = where(lane_numbers(TILE) == lane, scaled, costs)
        lanes &= lanes - 1
    return costs


@kernel
def _sample_candidates(
    state: _SeedingState, running_totals: Array, draws: Array, spare_totals: Array, candidates: Array
) -> None:
    """Find each draw's tile, bring that tile's costs up to date, and find the row within it."""
    for run in range(len(draws)):
        ends = running_totals[run]
        for trial in range(draws.shape[1]):
            tile = drawn_tile(ends, draws[run, trial])
            _weigh_tile(run, tile, state, spare_totals)
            candidates[run, trial] = drawn_row(ends, draws[run, trial], state.costs[run], tile)


@inlined
def drawn_tile(ends: Array, draw: float) -> int:
    """`ends` is the running sum of the tiles' costs."""
    target, tile, last = draw * ends[-1], 0, len(ends) - 1
    while tile < last:
        middle = (tile + last) // 2
        tile, last = (middle + 1, last) if ends[middle] <= target else (tile, middle)
    return tile


@inlined
def drawn_row(ends: Array, draw: float, costs: Array, tile: int) -> int:
    target, running, drawn = draw * ends[-1], ends[tile - 1] if tile else 0.0, 0
    for lane in range(TILE):
        if costs[tile, lane] > 0 and running <= target:
            drawn = lane
        running += costs[tile, lane]
    return tile * TILE + drawn
