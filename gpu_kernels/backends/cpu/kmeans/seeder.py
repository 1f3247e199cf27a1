"""The `Seeder`: one pass over the tiles weighs all of a round's nominees."""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.kmeans.direct import cost
from gpu_kernels.backends.cpu.rows import Rows
from gpu_kernels.backends.cpu.screen import (
    TILE,
    CenterBuffer,
    Centers,
    Frame,
    Screen,
    Tiles,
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


class CpuSeeder:
    def __init__(self, screen: Screen, first_rows: Array) -> None:
        tiles = screen.new_tiles()
        self._runs = [_Run(screen, tiles, int(row)) for row in first_rows]

    def add_center(self, draws: Array) -> None:
        for run, run_draws in zip(self._runs, draws, strict=True):
            run.add_center(run_draws)

    def chosen_rows(self) -> Array:
        return np.array([run.chosen for run in self._runs], np.int64)


class _Run:
    """The rows' costs lag one centre behind: the pass that weighs the next nominees also brings them up
    to date, so the nominees' own costs are never stored."""

    def __init__(self, screen: Screen, tiles: Tiles, first_row: int) -> None:
        self._screen, self._tiles, self.chosen = screen, tiles, [first_row]
        is_wide = screen.summary.smallest.min() * screen.frame.scale < _LEAST_FLOAT32_MAGNITUDE
        self._costs = aligned_empty(tiles.norms.shape, np.float64 if is_wide else np.float32)
        self._costs.fill(np.inf)
        self._costs.reshape(-1)[screen.rows.n_rows :] = 0
        self._buffers: dict[int, CenterBuffer] = {}
        self._tile_totals = self._weigh([first_row])[0]

    def add_center(self, draws: Array) -> None:
        screen, nominees = self._screen, np.empty(len(draws), np.int64)
        newest = self._as_centers(self.chosen[-1:])
        running_totals = np.cumsum(self._tile_totals)
        state = screen.rows, screen.frame, self._tiles, newest, self._costs
        _nominate(*state, running_totals, draws, np.empty((1, len(running_totals))), nominees)
        totals = self._weigh([self.chosen[-1], *nominees])[1:]
        winner = totals.sum(axis=1).argmin()
        self.chosen.append(int(nominees[winner]))
        self._tile_totals = totals[winner]

    def _weigh(self, candidates: list[int]) -> Array:
        """Add the first candidate to the centres. Return each tile's cost with each one added as well."""
        screen = self._screen
        totals = np.empty((len(candidates), len(self._costs)))
        state = screen.rows, screen.frame, self._tiles, self._as_centers(candidates), self._costs
        tile_ns = (len(candidates) + STRIP) * (screen.rows.n_features + 4)
        screen.threads.run(lambda start, stop: _weigh(start, stop, *state, totals), len(self._costs), tile_ns)
        return totals

    def _as_centers(self, rows: list[int]) -> Centers:
        if len(rows) not in self._buffers:
            self._buffers[len(rows)] = CenterBuffer(self._screen, len(rows))
        buffer = self._buffers[len(rows)]
        buffer.exact[:] = self._screen.array[rows]
        buffer.refresh()
        return buffer.arrays


@kernel
def _weigh(
    start: int,
    stop: int,
    rows: Rows,
    frame: Frame,
    tiles: Tiles,
    candidates: Centers,
    costs: Array,
    totals: Array,
) -> None:
    for tile in range(start, stop):
        untrusted = slack(frame, load(tiles.norms, (tile, 0), TILE)) * _TRUSTED_MARGIN
        current = load(costs, (tile, 0), TILE)
        for first in range(0, len(totals), STRIP):
            a, b, c, d = strip_costs(frame, candidates, four_from(first), tiles, tile)
            for candidate in range(first, min(first + STRIP, len(totals))):
                screened, doubtful = convert(a, costs), bits(a < untrusted)
                if doubtful:
                    screened = _recompute(
                        rows, frame, tiles.row_numbers[tile], candidates, candidate, screened, doubtful
                    )
                lowered = minimum(current, screened)
                totals[candidate, tile] = total(lowered)
                if candidate == 0:
                    current = lowered
                a, b, c = b, c, d
        store(costs, (tile, 0), current)


@inlined
def _recompute(
    rows: Rows, frame: Frame, row_numbers: Array, candidates: Centers, candidate: int, costs: Vec, lanes: int
) -> Vec:
    """Replace the costs in `lanes` by direct ones, in the screen's units."""
    while lanes:
        lane = first_lane(lanes)
        exact = cost(rows, row_numbers[lane], candidates.exact, candidate, frame.squares)
        scaled = exact * frame.scale * (frame.scale if frame.squares else 1)
        costs = where(lane_numbers(TILE) == lane, scaled, costs)
        lanes &= lanes - 1
    return costs


@kernel
def _nominate(
    rows: Rows,
    frame: Frame,
    tiles: Tiles,
    newest: Centers,
    costs: Array,
    running_totals: Array,
    draws: Array,
    spare_totals: Array,
    nominees: Array,
) -> None:
    """Find each draw's tile, bring that tile's costs up to date, and find the row within it."""
    for trial in range(len(draws)):
        target = draws[trial] * running_totals[-1]
        tile, last = 0, len(running_totals) - 1
        while tile < last:
            middle = (tile + last) // 2
            tile, last = (middle + 1, last) if running_totals[middle] <= target else (tile, middle)
        _weigh(tile, tile + 1, rows, frame, tiles, newest, costs, spare_totals)
        running = running_totals[tile - 1] if tile else 0.0
        nominees[trial] = tile * TILE
        for lane in range(TILE):
            if costs[tile, lane] > 0 and running <= target:
                nominees[trial] = tile * TILE + lane
            running += costs[tile, lane]
