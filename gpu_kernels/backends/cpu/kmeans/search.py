"""Finds every row's nearest centre, a tile at a time, with one row in each lane."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.kmeans.direct import cost
from gpu_kernels.backends.cpu.kmeans.margins import (
    Margins,
    list_candidates,
    measure_drifts,
    open_margins,
    renew,
)
from gpu_kernels.backends.cpu.rows import Rows, view_rows
from gpu_kernels.backends.cpu.screen import (
    TILE,
    Centers,
    Frame,
    Screen,
    Tiles,
    cost_ceiling,
    cost_floor,
    strip_costs,
)
from gpu_kernels.backends.cpu.simd import (
    Vec,
    bits,
    first_lane,
    full,
    item,
    least,
    load,
    maximum,
    minimum,
    store,
    where,
)
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.common import Array

# Margins may take this much memory, or this share of the rows' if that is more.
_MARGIN_BYTES, _MARGIN_SHARE = 128 << 20, 1 / 8


class _Scratch(NamedTuple):
    candidates: Array  # the centres to try, ascending, padded to whole strips
    costs: Array  # (candidates, TILE), as screened
    excesses: Array  # the least that each candidate costs above a row's own centre, over the block
    ceilings: Array  # (TILE,): the most that each row's best centre can cost
    winners: Array  # (TILE,)


class Search:
    """At first it tries every centre on rows in their given order. After `regroup` it skips most."""

    def __init__(self, screen: Screen, centers: Centers, labels: Array) -> None:
        self._screen, self._centers, self._labels = screen, centers, labels
        self._tiles = screen.new_tiles()
        self._tile_labels = labels.reshape(-1, TILE)  # the same array until the rows are sorted
        self._margins = open_margins(0, len(centers.exact))
        self._tiles_per_block = 1
        self._previous = centers.exact.copy()

    def label(self) -> None:
        """Write each row's nearest centre to `labels`, which nothing else may change meanwhile."""
        screen, centers, n_tiles = self._screen, self._centers, len(self._tile_labels)
        if len(self._margins.values):
            measure_drifts(screen.frame, view_rows(self._previous), centers.exact, self._margins.drifts)
            self._previous[:] = centers.exact

        def task(start: int, stop: int) -> None:
            data = screen.rows, screen.frame, self._tiles, self._tiles_per_block, centers, self._margins
            _label(start, stop, *data, _new_scratch(len(centers.values)), self._tile_labels, self._labels)

        block_ns = self._tiles_per_block * len(centers.exact) * (screen.rows.n_features + 4) / 2
        screen.threads.run(task, -(-n_tiles // self._tiles_per_block), block_ns)

    def regroup(self, costs: Array) -> None:
        """Sort the rows by cluster, then by cost, so that the rows of a tile need the same few centres."""
        screen, k = self._screen, len(self._centers.exact)
        keys = self._labels[: len(costs)].astype(np.int64) << 32
        keys |= costs.view(np.int64) >> 32  # Positive floats sort as their leading bits do.
        screen.fill_tiles(self._tiles, np.argsort(keys))
        self._tile_labels = self._labels[self._tiles.row_numbers]

        n_tiles = len(self._tile_labels)
        budget = max(_MARGIN_BYTES, int(screen.array.nbytes * _MARGIN_SHARE))
        self._tiles_per_block = -(-4 * k * n_tiles // budget)
        self._margins = open_margins(-(-n_tiles // self._tiles_per_block), k)
        self._previous[:] = self._centers.exact


def _new_scratch(capacity: int) -> _Scratch:
    costs = aligned_empty((capacity + 2, TILE), np.float32)
    return _Scratch(
        np.arange(capacity), costs[2:], np.empty(capacity, np.float32), costs[0], costs[1].view(np.int32)
    )


@kernel
def _label(
    start: int,
    stop: int,
    rows: Rows,
    frame: Frame,
    tiles: Tiles,
    tiles_per_block: int,
    centers: Centers,
    margins: Margins,
    scratch: _Scratch,
    tile_labels: Array,
    labels: Array,
) -> None:
    has_margins, count = len(margins.values) > 0, len(centers.exact)
    for block in range(start, stop):
        if has_margins:
            count = list_candidates(margins, block, scratch.candidates)
            if count == 1:
                continue
            for index in range(count):
                scratch.excesses[index] = np.inf
            for spare in range(count, min(count + STRIP, len(scratch.candidates))):
                scratch.candidates[spare] = len(centers.exact)

        highest_cost = 0.0
        for tile in range(block * tiles_per_block, min((block + 1) * tiles_per_block, len(tile_labels))):
            _rank_candidates(rows, frame, tiles, tile, centers, count, scratch)
            if has_margins:
                _publish_changes(scratch.winners, tiles, tile, tile_labels, labels)
                highest_cost = max(highest_cost, _lower_excesses(frame, tiles, tile, count, scratch))
            store(tile_labels, (tile, 0), load(scratch.winners, 0, TILE))
        if has_margins:
            renew(margins, frame, block, scratch.candidates[:count], scratch.excesses, highest_cost)


@inlined
def _rank_candidates(
    rows: Rows, frame: Frame, tiles: Tiles, tile: int, centers: Centers, count: int, scratch: _Scratch
) -> None:
    """Fill the scratch's costs, ceilings and winners for one tile."""
    infinity, candidates = full(np.inf, TILE, np.float32), scratch.candidates
    ranking = infinity, infinity, full(0, TILE, np.int32)
    for index in range(0, count, STRIP):
        four = (
            item(candidates, index),
            item(candidates, index + 1),
            item(candidates, index + 2),
            item(candidates, index + 3),
        )
        a, b, c, d = strip_costs(frame, centers, four, tiles, tile)
        ranking = _rank(ranking, a, index, scratch)
        ranking = _rank(ranking, b, index + 1, scratch)
        ranking = _rank(ranking, c, index + 2, scratch)
        ranking = _rank(ranking, d, index + 3, scratch)

    best, second, winners = ranking
    norms = load(tiles.norms, (tile, 0), TILE)
    ceilings = cost_ceiling(frame, best, norms)
    store(scratch.winners, 0, winners)
    store(scratch.ceilings, 0, ceilings)
    close_calls = bits(cost_floor(frame, second, norms) <= ceilings)
    while close_calls:
        _recheck(rows, frame, tiles, tile, first_lane(close_calls), centers, count, scratch)
        close_calls &= close_calls - 1


@inlined
def _rank(ranking: tuple[Vec, Vec, Vec], costs: Vec, index: int, scratch: _Scratch) -> tuple[Vec, Vec, Vec]:
    """Fold one candidate into each row's least cost, second least cost and winner."""
    best, second, winners = ranking
    store(scratch.costs, (index, 0), costs)
    winners = where(costs < best, item(scratch.candidates, index), winners)
    return minimum(costs, best), minimum(second, maximum(costs, best)), winners


@inlined
def _recheck(
    rows: Rows,
    frame: Frame,
    tiles: Tiles,
    tile: int,
    lane: int,
    centers: Centers,
    count: int,
    scratch: _Scratch,
) -> None:
    """Settle a close call by the direct formula, among the candidates that the screen cannot rule out."""
    least_cost, row, norm = np.inf, tiles.row_numbers[tile, lane], tiles.norms[tile, lane]
    for index in range(count):
        if cost_floor(frame, item(scratch.costs, (index, lane)), norm) <= scratch.ceilings[lane]:
            exact = cost(rows, row, centers.exact, scratch.candidates[index], frame.squares)
            if exact < least_cost:
                least_cost, scratch.winners[lane] = exact, scratch.candidates[index]


@inlined
def _publish_changes(winners: Array, tiles: Tiles, tile: int, tile_labels: Array, labels: Array) -> None:
    changed = bits(load(winners, 0, TILE) != load(tile_labels, (tile, 0), TILE))
    while changed:
        lane = first_lane(changed)
        labels[np.uint64(item(tiles.row_numbers, (tile, lane)))] = item(winners, lane)
        changed &= changed - 1


@inlined
def _lower_excesses(frame: Frame, tiles: Tiles, tile: int, count: int, scratch: _Scratch) -> float:
    """Fold one tile into the candidates' excesses, and return its highest ceiling."""
    norms, ceilings = load(tiles.norms, (tile, 0), TILE), load(scratch.ceilings, 0, TILE)
    for index in range(count):
        floors = cost_floor(frame, load(scratch.costs, (index, 0), TILE), norms)
        scratch.excesses[index] = min(scratch.excesses[index], least(floors - ceilings))
    return float(-least(0 - ceilings))
