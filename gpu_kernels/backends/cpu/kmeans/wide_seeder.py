"""The `SeedCosts` of wide rows, whose passes wait for memory.

A pass reads tiles of bytes, which only tell what rows a candidate might take, and the most it could gain.
Those rows are then measured in float64.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.backends.cpu.kmeans.direct import cost
from gpu_kernels.backends.cpu.kmeans.seeder import CpuSeedCosts, drawn_row, drawn_tile
from gpu_kernels.backends.cpu.packing import BYTES
from gpu_kernels.backends.cpu.rows import RowView
from gpu_kernels.backends.cpu.screen import (
    TILE,
    CenterBuffer,
    Frame,
    Screen,
    ScreenedCenters,
    Tiles,
    part_of_next_tile,
    strip_floors,
)
from gpu_kernels.backends.cpu.simd import (
    bits,
    convert,
    first_lane,
    item,
    load,
    maximum,
    minimum,
    store,
    total,
)
from gpu_kernels.backends.cpu.strip import STRIP, four_from
from gpu_kernels.common import Array
from gpu_kernels.interface.kmeans import SeedCosts

# With fewer values in all the centres, most rounds measure too many rows, or a pass is short anyway.
_LEAST_CENTER_CELLS = 18_000


def seed_costs(screen: Screen, n_runs: int, k: int, global_sample: Array | None = None) -> SeedCosts:
    """The faster kind. A shard gives a sample of all the rows, to choose as they would."""
    if k * screen.rows.n_features >= _LEAST_CENTER_CELLS:
        screen = screen.packed(BYTES, global_sample)
    if screen.frame.packing == BYTES:
        return WideSeedCosts(screen, n_runs, has_all_rows=global_sample is None)
    return CpuSeedCosts(screen, n_runs)


class _Trials(NamedTuple):
    """What each of a run's candidates would do to each tile."""

    masks: Array  # (trials, tiles): the rows that it might take
    totals: Array  # (trials, tiles): a floor under the cost that it would leave, until that is measured
    costs: Array  # (trials, tiles, TILE), once measured, in the tiles with a mask


class WideSeedCosts:
    """Unless the rows are a shard, a candidate is weighed only until it is clear that it cannot win."""

    def __init__(self, screen: Screen, n_runs: int, *, has_all_rows: bool) -> None:
        self._screen, self._tiles, self._has_all_rows = screen, screen.new_tiles(), has_all_rows
        self._costs = np.full((n_runs, *self._tiles.norms.shape), np.inf)
        self._costs.reshape(n_runs, -1)[:, screen.rows.n_rows :] = 0
        self._tile_totals = self._costs.sum(axis=2)
        self._trials: list[_Trials] = []

    def sample_candidates(self, draws: Array) -> Array:
        candidates = np.empty(draws.shape, np.int64)
        _sample_candidates(
            self._tile_totals.cumsum(axis=1), self._costs, np.ascontiguousarray(draws), candidates
        )
        return candidates

    def weigh(self, candidates: Array) -> Array:
        shape = candidates.shape[1], len(self._tiles.norms)
        if not self._trials or self._trials[0].masks.shape != shape:
            self._candidates = CenterBuffer(self._screen, shape[0])
            self._trials = [
                _Trials(np.empty(shape, np.int64), np.empty(shape), np.empty((*shape, TILE)))
                for _ in candidates
            ]
        return np.array([self._weigh_run(run, own) for run, own in enumerate(candidates)])

    def _weigh_run(self, run: int, candidates: Array) -> Array:
        screen, trials, costs = self._screen, self._trials[run], self._costs[run]
        self._candidates.exact[:] = candidates
        self._candidates.refresh()
        state = screen.frame, self._tiles, self._candidates.arrays, costs, trials
        tile_ns = len(candidates) * (screen.frame.n_words + 10) / 2
        screen.threads.run(lambda start, stop: _screen(start, stop, *state), len(costs), tile_ns)
        floors = trials.totals.sum(axis=1)
        if not self._has_all_rows:
            return self._recheck(run, np.arange(len(candidates)))
        order = floors.argsort()
        floors[order[:1]] = least = self._recheck(run, order[:1])
        if len(contenders := order[1:][floors[order[1:]] <= least]):
            floors[contenders] = self._recheck(run, contenders)
        return np.asarray(floors)

    def _recheck(self, run: int, chosen: Array) -> Array:
        """Make the `chosen` trials exact, and return their totals."""
        screen, trials, costs = self._screen, self._trials[run], self._costs[run]
        if n_pairs := int(np.bitwise_count(trials.masks[chosen].view(np.uint64)).sum()):
            state = screen.rows, self._candidates.arrays.exact, chosen, costs, trials
            tile_ns = n_pairs * screen.rows.n_features / 4 / len(costs)
            screen.threads.run(lambda start, stop: _recheck(start, stop, *state), len(costs), tile_ns)
        return np.asarray(trials.totals[chosen].sum(axis=1))

    def keep(self, trials: Array) -> None:
        for run, (masks, totals, costs) in enumerate(self._trials):
            changed = np.flatnonzero(masks[trials[run]])
            self._costs[run, changed] = costs[trials[run], changed]
            self._tile_totals[run] = totals[trials[run]]


@kernel
def _screen(
    start: int,
    stop: int,
    frame: Frame,
    tiles: Tiles,
    candidates: ScreenedCenters,
    costs: Array,
    trials: _Trials,
) -> None:
    count, unit = len(trials.masks), 1 / frame.scale**2
    for tile in range(start, stop):
        for first in range(0, count, STRIP):
            a, b, c, d = strip_floors(
                frame, candidates, four_from(first), tiles, tile, part_of_next_tile(tiles, first)
            )
            current = load(costs, (tile, 0), TILE)
            for trial in range(first, min(first + STRIP, count)):
                floors = convert(maximum(a, 0), np.float64) * unit
                trials.masks[trial, tile] = bits(floors < current)
                trials.totals[trial, tile] = total(minimum(floors, current))
                a, b, c = b, c, d


@kernel
def _recheck(
    start: int, stop: int, rows: RowView, candidates: Array, chosen: Array, costs: Array, trials: _Trials
) -> None:
    for tile in range(start, stop):
        for trial in chosen:
            lanes, lowered = item(trials.masks, (trial, tile)), trials.costs[trial, tile]
            if lanes:
                store(lowered, 0, load(costs, (tile, 0), TILE))
                while lanes:
                    lane, lanes = first_lane(lanes), lanes & (lanes - 1)
                    upcoming = _next_row(trials.masks[trial], tile, lanes, stop)
                    exact = cost(rows, tile * TILE + lane, candidates, trial, True, upcoming)
                    lowered[lane] = min(lowered[lane], exact)
                trials.totals[trial, tile] = total(load(lowered, 0, TILE))


@inlined
def _next_row(masks: Array, tile: int, lanes: int, stop: int) -> int:
    """The first row in a tile's `lanes`, or else in a later tile's mask."""
    while not lanes and tile + 1 < stop:
        tile += 1
        lanes = masks[tile]
    row: int = tile * TILE + (first_lane(lanes) if lanes else 0)
    return row


@kernel
def _sample_candidates(running_totals: Array, costs: Array, draws: Array, candidates: Array) -> None:
    for run in range(len(draws)):
        ends = running_totals[run]
        for trial, draw in enumerate(draws[run]):
            candidates[run, trial] = drawn_row(ends, draw, costs[run], drawn_tile(ends, draw))
