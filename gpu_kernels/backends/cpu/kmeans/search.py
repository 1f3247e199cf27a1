"""Finds every row's nearest centre, a tile at a time, with one row in each lane."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.kmeans.direct import cost
from gpu_kernels.backends.cpu.kmeans.elkan_bounds import (
    ElkanBounds,
    initial_bounds,
    list_candidates,
    renew,
)
from gpu_kernels.backends.cpu.kmeans.targets import Targets, centers_of_run
from gpu_kernels.backends.cpu.packing import PLAIN
from gpu_kernels.backends.cpu.rows import RowView
from gpu_kernels.backends.cpu.screen import (
    TILE,
    Frame,
    Screen,
    ScreenedCenters,
    Tiles,
    cost_ceiling,
    cost_floor,
    part_of_next_tile,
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
from gpu_kernels.backends.cpu.threads import PerThread
from gpu_kernels.common import Array
from gpu_kernels.interface.center_routes import most_bounds_bytes

# Packing saves about the time of one direct cost for each centre that a tile tries, and this many at least.
_LEAST_SAVED_COSTS, _SAVED_COSTS_PER_CENTER = TILE / 4, TILE / 64


class _Scratch(NamedTuple):
    candidates: Array  # the centres to try, ascending, padded to whole strips
    costs: Array  # (candidates, TILE), as screened
    excesses: Array  # the least that each candidate costs above a row's own centre, over the block
    ceilings: Array  # (TILE,): the most that each row's best centre can cost
    winners: Array  # (TILE,)


class _TiledRows(NamedTuple):
    """The rows in one order."""

    tiles: Tiles
    labels: Array  # (runs, tiles, TILE); only one run has the sorted rows' labels
    bounds: ElkanBounds  # none, for the rows in their given order
    tiles_per_block: int


class CenterSearch:
    """At first the runs try every centre, on shared tiles. After `regroup`, a run skips most of them."""

    def __init__(self, screen: Screen, targets: Targets, labels: Array) -> None:
        self._screen, self._targets, self._labels = screen, targets, labels
        self._shared: _TiledRows | None = None
        self._sorted: dict[int, _TiledRows] = {}
        self._scratch = PerThread(partial(_new_scratch, targets.stride))
        self._loss = 0.0  # in direct costs

    @property
    def is_too_coarse(self) -> bool:
        """Whether close calls have lately cost more than packing saved, by the price of new tiles."""
        return self._screen.frame.packing != PLAIN and self._loss > self._screen.rows.n_rows

    def label(self, runs: list[int]) -> None:
        """Write each row's nearest centre to `labels`. Whoever else changes them must call `forget`."""
        if unsorted := [run for run in runs if run not in self._sorted]:
            if self._shared is None:
                bounds = initial_bounds(0, self._targets.k, self._targets.drifts[0])
                labels = self._labels.reshape(len(self._labels), -1, TILE)
                self._shared = _TiledRows(self._screen.new_tiles(), labels, bounds, 1)
            self._label(unsorted, self._shared)
        for run in runs:
            if run in self._sorted:
                self._label([run], self._sorted[run])
                self._targets.drifts[run] = 0

    def _label(self, runs: list[int], layout: _TiledRows) -> None:
        screen, targets, chosen = self._screen, self._targets, np.array(runs)
        data = screen.rows, screen.frame, layout, targets.arrays, targets.k
        losses = [self._loss]

        def task(start: int, stop: int) -> None:
            losses.append(_label(start, stop, chosen, *data, self._scratch.value, self._labels))

        n_blocks = -(-layout.labels.shape[1] // layout.tiles_per_block)
        block_ns = layout.tiles_per_block * (20 + 0.6 * targets.stride * (screen.frame.n_words + 4))
        screen.threads.run(task, len(runs) * n_blocks, block_ns)
        self._loss = max(0.0, sum(losses))

    def forget(self, run: int) -> None:
        self._sorted.pop(run, None)

    def regroup(self, run: int, costs: Array) -> None:
        """Sort the rows by cluster, then by cost, so that the rows of a tile need the same few centres."""
        screen, k, labels = self._screen, self._targets.k, self._labels[run]
        order = _by_label_and_cost(labels[: len(costs)], k, costs)
        if run in self._sorted:
            old: _TiledRows | None = self._sorted[run]
        else:  # The other runs of a batch will not need the shared tiles again either.
            old, self._shared = self._shared, None
        if old:
            screen.fill_tiles(old.tiles, order)
        tiles = old.tiles if old else screen.new_tiles(order)

        n_tiles = len(tiles.norms)
        budget = most_bounds_bytes(screen.array.size * screen.rows.itemsize)
        tiles_per_block = -(-4 * k * n_tiles // budget)
        bounds = initial_bounds(-(-n_tiles // tiles_per_block), k, self._targets.drifts[run])
        bounds.drifts[:] = 0
        self._sorted[run] = _TiledRows(tiles, labels.take(tiles.row_numbers)[None], bounds, tiles_per_block)


def _by_label_and_cost(labels: Array, k: int, costs: Array) -> Array:
    """It overwrites `costs`. Sorting keys that end in the row's number is much faster than an argsort."""
    label_bits, row_mask = k.bit_length(), (1 << len(labels).bit_length()) - 1
    keys = costs.view(np.int64)  # Positive floats sort as their leading bits do.
    keys >>= label_bits
    keys &= ~row_mask
    keys |= np.left_shift(labels, 63 - label_bits, dtype=np.int64)
    keys |= np.arange(len(labels))
    keys.sort()
    keys &= row_mask
    return keys


def _new_scratch(capacity: int) -> _Scratch:
    costs = aligned_empty((capacity + 2, TILE), np.float32)
    candidates, excesses = np.empty(capacity, np.int64), np.empty(capacity, np.float32)
    return _Scratch(candidates, costs[2:], excesses, costs[0], costs[1].view(np.int32))


@kernel
def _label(
    start: int,
    stop: int,
    runs: Array,
    rows: RowView,
    frame: Frame,
    layout: _TiledRows,
    targets: ScreenedCenters,
    k: int,
    scratch: _Scratch,
    labels: Array,
) -> float:
    """The items are the first run's blocks, then the second one's, and so on.

    Returns the number of direct costs, less what packing saves.
    """
    loss = 0.0
    n_blocks, stride = -(-layout.labels.shape[1] // layout.tiles_per_block), len(scratch.candidates)
    for index in range(stride):
        scratch.candidates[index] = index
    for place in range(start // n_blocks, -(-stop // n_blocks)):
        run, skipped = runs[place], place * n_blocks
        blocks = max(start - skipped, 0), min(stop - skipped, n_blocks)
        tile_labels = layout.labels[0 if len(layout.bounds.values) else run]
        centers = centers_of_run(targets, run, k, stride)
        loss += _label_blocks(blocks, rows, frame, layout, centers, scratch, tile_labels, labels[run])
    return loss


@inlined
def _label_blocks(
    blocks: tuple[int, int],
    rows: RowView,
    frame: Frame,
    layout: _TiledRows,
    centers: ScreenedCenters,
    scratch: _Scratch,
    tile_labels: Array,
    labels: Array,
) -> float:
    tiles, bounds, tiles_per_block = layout.tiles, layout.bounds, layout.tiles_per_block
    has_bounds, count, loss = len(bounds.values) > 0, len(centers.exact), 0.0
    for block in range(blocks[0], blocks[1]):
        if has_bounds:
            count = list_candidates(bounds, block, scratch.candidates)
            if count == 1:
                continue
            for index in range(count):
                scratch.excesses[index] = np.inf
            for spare in range(count, min(count + STRIP, len(scratch.candidates))):
                scratch.candidates[spare] = len(centers.exact)

        highest_cost = 0.0
        for tile in range(block * tiles_per_block, min((block + 1) * tiles_per_block, len(tile_labels))):
            loss += _rank_candidates(rows, frame, tiles, tile, centers, count, scratch)
            loss -= max(_LEAST_SAVED_COSTS, _SAVED_COSTS_PER_CENTER * count)
            if has_bounds:
                _publish_changes(scratch.winners, tiles, tile, tile_labels, labels)
                highest_cost = max(highest_cost, _lower_excesses(frame, tiles, tile, count, scratch))
            store(tile_labels, (tile, 0), load(scratch.winners, 0, TILE))
        if has_bounds:
            renew(bounds, frame, block, scratch.candidates[:count], scratch.excesses, highest_cost)
    return loss


@inlined
def _rank_candidates(
    rows: RowView,
    frame: Frame,
    tiles: Tiles,
    tile: int,
    centers: ScreenedCenters,
    count: int,
    scratch: _Scratch,
) -> int:
    """Fill the scratch's costs, ceilings and winners for one tile. Returns the number of direct costs."""
    infinity, candidates = full(np.inf, TILE, np.float32), scratch.candidates
    ranking = infinity, infinity, full(0, TILE, np.int32)
    for index in range(0, count, STRIP):
        four = (
            item(candidates, index),
            item(candidates, index + 1),
            item(candidates, index + 2),
            item(candidates, index + 3),
        )
        a, b, c, d = strip_costs(frame, centers, four, tiles, tile, part_of_next_tile(tiles, index))
        ranking = _rank(ranking, a, index, scratch)
        ranking = _rank(ranking, b, index + 1, scratch)
        ranking = _rank(ranking, c, index + 2, scratch)
        ranking = _rank(ranking, d, index + 3, scratch)

    best, second, winners = ranking
    norms = load(tiles.norms, (tile, 0), TILE)
    ceilings = cost_ceiling(frame, best, norms)
    store(scratch.winners, 0, winners)
    store(scratch.ceilings, 0, ceilings)
    close_calls, n_direct = bits(cost_floor(frame, second, norms) <= ceilings), 0
    while close_calls:
        n_direct += _recheck(rows, frame, tiles, tile, first_lane(close_calls), centers, count, scratch)
        close_calls &= close_calls - 1
    return n_direct


@inlined
def _rank(ranking: tuple[Vec, Vec, Vec], costs: Vec, index: int, scratch: _Scratch) -> tuple[Vec, Vec, Vec]:
    """Merge one candidate into each row's least cost, second least cost and winner."""
    best, second, winners = ranking
    store(scratch.costs, (index, 0), costs)
    winners = where(costs < best, item(scratch.candidates, index), winners)
    return minimum(costs, best), minimum(second, maximum(costs, best)), winners


@inlined
def _recheck(
    rows: RowView,
    frame: Frame,
    tiles: Tiles,
    tile: int,
    lane: int,
    centers: ScreenedCenters,
    count: int,
    scratch: _Scratch,
) -> int:
    """Settle a close call by the direct formula, among the candidates that the screen cannot rule out."""
    n_direct = 0
    least_cost, row, norm = np.inf, tiles.row_numbers[tile, lane], tiles.norms[tile, lane]
    for index in range(count):
        if cost_floor(frame, item(scratch.costs, (index, lane)), norm) <= scratch.ceilings[lane]:
            exact = cost(rows, row, centers.exact, scratch.candidates[index], frame.squares)
            n_direct += 1
            if exact < least_cost:
                least_cost, scratch.winners[lane] = exact, scratch.candidates[index]
    return n_direct


@inlined
def _publish_changes(winners: Array, tiles: Tiles, tile: int, tile_labels: Array, labels: Array) -> None:
    changed = bits(load(winners, 0, TILE) != load(tile_labels, (tile, 0), TILE))
    while changed:
        lane = first_lane(changed)
        labels[np.uint64(item(tiles.row_numbers, (tile, lane)))] = item(winners, lane)
        changed &= changed - 1


@inlined
def _lower_excesses(frame: Frame, tiles: Tiles, tile: int, count: int, scratch: _Scratch) -> float:
    """Merge one tile into the candidates' excesses, and return its highest ceiling."""
    norms, ceilings = load(tiles.norms, (tile, 0), TILE), load(scratch.ceilings, 0, TILE)
    for index in range(count):
        floors = cost_floor(frame, load(scratch.costs, (index, 0), TILE), norms)
        scratch.excesses[index] = min(scratch.excesses[index], least(floors - ceilings))
    return float(-least(0 - ceilings))
