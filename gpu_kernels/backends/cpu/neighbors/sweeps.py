"""The routes that measure every pair: the tile loop for any metric, and a float32 screen for squares."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel, round_up
from gpu_kernels.backends.cpu.kmeans.direct import cost
from gpu_kernels.backends.cpu.neighbors.search import (
    NEAREST,
    UNITE,
    Finish,
    IndexedRows,
    SearchState,
    bound,
    eligible,
    finished,
    offer,
    own_label,
    precedes,
    reach,
)
from gpu_kernels.backends.cpu.packing import PAIRS
from gpu_kernels.backends.cpu.rows import RowView, view_rows
from gpu_kernels.backends.cpu.screen import (
    TILE,
    CenterBuffer,
    Frame,
    Screen,
    ScreenedCenters,
    Tiles,
    cost_floor,
    strip_costs,
)
from gpu_kernels.backends.cpu.simd import (
    Vec,
    bits,
    first_lane,
    full,
    item,
    lane_numbers,
    least,
    load,
    store,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.backends.searches import Report, tile_stride
from gpu_kernels.common import Array, central_row
from gpu_kernels.interface import Summary
from gpu_kernels.metrics import DistanceKernel, Reduction

# Queries that share one trip over the tiles. Fewer do if the trip would keep a cancel waiting.
_MOST_BLOCK_ROWS, _FEWEST_BLOCK_ROWS = 128, 16
_LONGEST_BLOCK_NS = 2e8
_SCREENED_NS_PER_VALUE = 0.02
_TILES_PER_BAND = 8  # Between bands, the queries that are done drop out.
_FLOAT32_ROUND_UP = 1 + 2.0**-22


class _Screened(NamedTuple):
    rows: RowView
    frame: Frame
    tiles: Tiles
    stride: int
    finish: Finish


class _Sweep(ABC):
    def __init__(self, rows: Array, threads: Threads, query_ns: float) -> None:
        self.order = np.arange(len(rows), dtype=np.int32)
        self._threads, self._query_ns = threads, query_ns

    def arrange(self, queries: Array) -> Array:
        return np.arange(len(queries), dtype=np.int32)

    def run(
        self, table: IndexedRows, search: SearchState, source: Array, queries: Array, report: Report
    ) -> None:
        most = min(
            _MOST_BLOCK_ROWS, int(_LONGEST_BLOCK_NS / self._query_ns), len(queries) // self._threads.count
        )
        height = round_up(max(most, _FEWEST_BLOCK_ROWS), STRIP)

        def task(start: int, stop: int) -> None:
            for first in range(start * height, stop * height, height):
                self._sweep(table, search, first, source.take(queries[first : first + height], axis=0))

        self._threads.run(task, -(-len(queries) // height), height * self._query_ns, report)

    @abstractmethod
    def _sweep(self, table: IndexedRows, search: SearchState, first_slot: int, block: Array) -> None:
        """Search for a block of queries, whose slots begin at `first_slot`."""


class TileSweep(_Sweep):
    def __init__(self, rows: Array, threads: Threads, distance_kernel: DistanceKernel) -> None:
        self._pairs, self._distance_kernel = pack_pairs(rows[:1], rows, distance_kernel), distance_kernel
        super().__init__(rows, threads, row_ns(self._pairs))

    def _sweep(self, table: IndexedRows, search: SearchState, first_slot: int, block: Array) -> None:
        pairs = self._pairs._replace(
            rows=pack_pairs(block, block[:1], self._distance_kernel).rows, n_rows=len(block)
        )
        measured = aligned_empty((STRIP, pairs.tiles.shape[2]), pairs.tiles.dtype)
        _sweep_tiles(pairs, tile_stride(len(pairs.tiles)), table, search, first_slot, measured)


class ScreenedSweep(_Sweep):
    """The screen of k-means, with the queries as its centres. Each row that passes is measured in float64."""

    def __init__(
        self, rows: Array, summary: Summary, threads: Threads, distance_kernel: DistanceKernel
    ) -> None:
        """`summary` may be that of a table which holds more rows."""
        view = view_rows(rows)
        self._screen = Screen(rows, view, summary, central_row(rows), Reduction.SQUARES, threads).packed(
            PAIRS
        )
        tiles, finish = self._screen.new_tiles(), Finish(distance_kernel.root, float(distance_kernel.divisor))
        self._screened = _Screened(view, self._screen.frame, tiles, tile_stride(len(tiles.norms)), finish)
        super().__init__(rows, threads, rows.size * _SCREENED_NS_PER_VALUE)

    def _sweep(self, table: IndexedRows, search: SearchState, first_slot: int, block: Array) -> None:
        queries = CenterBuffer(self._screen, len(block))
        queries.exact[:] = block
        is_bounded = queries.refresh()
        live, reaches = np.empty(len(block) + STRIP, np.int64), np.empty(len(block), np.float32)
        _sweep_screened(self._screened, table, search, first_slot, queries.arrays, is_bounded, live, reaches)


@inlined
def _end_position(table: IndexedRows, search: SearchState, last_slot: int) -> int:
    """Uniting needs each pair only once: from the later position."""
    return int(search.positions[last_slot]) if search.goal == UNITE else len(table.order)


@inlined
def _candidates(table: IndexedRows, search: SearchState, slot: int, first: int, width: Vec) -> int:
    """The mask of a tile's rows that the query could use: none, once earlier copies fill its list."""
    if not precedes(0.0, first, search, slot, 0):
        return 0
    return eligible(table, own_label(table, search, slot), first, width)


@kernel
def _sweep_tiles(
    pairs: Pairs, stride: int, table: IndexedRows, search: SearchState, first_slot: int, measured: Array
) -> None:
    lanes, width, last_slot = pairs.tiles.shape[2], wide_zero(measured), first_slot + pairs.n_rows - 1
    for step in range(len(pairs.tiles)):
        tile = step * stride % len(pairs.tiles)
        first = tile * lanes
        if first >= _end_position(table, search, last_slot):
            continue
        for strip in range(first_slot, last_slot + 1, STRIP):
            slots = range(strip, min(strip + STRIP, last_slot + 1))
            loosest = bound(search, strip)
            for slot in slots:
                loosest = max(loosest, bound(search, slot))
            if loosest < 0:
                continue
            a, b, c, d = strip_distances(pairs, strip - first_slot, tile)
            store(measured, (0, 0), a)
            store(measured, (1, 0), b)
            store(measured, (2, 0), c)
            store(measured, (3, 0), d)
            for slot in slots:
                # Rounding the bound to float32 loses no float32 distance that lies within it.
                wanted = bits(load(measured, (slot - strip, 0), width) <= bound(search, slot))
                if wanted:
                    wanted &= _candidates(table, search, slot, first, width)
                while wanted:
                    lane, wanted = first_lane(wanted), wanted & (wanted - 1)
                    offer(table, search, slot, first + lane, np.float64(item(measured, (slot - strip, lane))))


@kernel
def _sweep_screened(
    screened: _Screened,
    table: IndexedRows,
    search: SearchState,
    first_slot: int,
    queries: ScreenedCenters,
    is_bounded: bool,
    live: Array,
    reaches: Array,
) -> None:
    """Without `is_bounded`, a query lies too far away for the screen, and every row is measured."""
    _, frame, tiles, stride, finish = screened
    n_live = 0
    for step in range(len(tiles.norms)):
        if step % _TILES_PER_BAND == 0:
            n_live = _list_live(frame, finish, search, first_slot, live, reaches)
            if not n_live:
                return
        tile = step * stride % len(tiles.norms)
        first = tile * TILE
        if first >= _end_position(table, search, first_slot + len(reaches) - 1):
            continue
        norms = load(tiles.norms, (tile, 0), TILE)
        for strip in range(0, n_live, STRIP):
            four = item(live, strip), item(live, strip + 1), item(live, strip + 2), item(live, strip + 3)
            a, b, c, d = strip_costs(frame, queries, four, tiles, tile)
            a, b = cost_floor(frame, a, norms), cost_floor(frame, b, norms)
            c, d = cost_floor(frame, c, norms), cost_floor(frame, d, norms)
            passed = bits(a <= item(reaches, four[0])) | bits(b <= item(reaches, four[1]))
            passed |= bits(c <= item(reaches, four[2])) | bits(d <= item(reaches, four[3]))
            if is_bounded and not passed:
                continue
            for index in range(min(STRIP, n_live - strip)):  # Rotating the four keeps one copy of this code.
                floors = a if is_bounded else full(-np.inf, a, a)
                _recheck(screened, table, search, first_slot, queries, four[index], first, floors, reaches)
                a, b, c = b, c, d


@inlined
def _recheck(
    screened: _Screened,
    table: IndexedRows,
    search: SearchState,
    first_slot: int,
    queries: ScreenedCenters,
    query: int,
    first: int,
    floors: Vec,
    reaches: Array,
) -> None:
    """Measure a tile's rows that pass. Into an empty list the likeliest go first, and rule out the others."""
    slot, wanted = first_slot + query, bits(floors <= item(reaches, query))
    if wanted:
        wanted &= _candidates(table, search, slot, first, floors)
    is_open = search.goal == NEAREST and reaches[query] == np.inf
    while wanted:
        lane = first_lane(wanted)
        if is_open:
            likeliest = bits(floors == least(floors)) & wanted  # The lowest floor may be of no candidate.
            lane = first_lane(likeliest or wanted)
            floors = where(lane_numbers(floors) == lane, np.inf, floors)
        reduced = cost(screened.rows, first + lane, queries.exact, query, True)
        offer(table, search, slot, first + lane, finished(screened.finish, reduced))
        reaches[query] = _screened_reach(screened.frame, screened.finish, search, slot)
        wanted &= ~(1 << lane)
        if is_open:
            wanted &= bits(floors <= reaches[query])


@inlined
def _list_live(
    frame: Frame, finish: Finish, search: SearchState, first_slot: int, live: Array, reaches: Array
) -> int:
    """List the queries that still want rows, padded to whole strips, and return their number."""
    n_live = 0
    for query in range(len(reaches)):
        reaches[query] = _screened_reach(frame, finish, search, first_slot + query)
        live[n_live] = query
        n_live += bound(search, first_slot + query) >= 0
    for place in range(n_live, n_live + STRIP):
        live[place] = live[0]
    return n_live


@inlined
def _screened_reach(frame: Frame, finish: Finish, search: SearchState, slot: int) -> float:
    if bound(search, slot) < 0:
        return -np.inf
    return reach(finish, search, slot) * frame.scale * frame.scale * _FLOAT32_ROUND_UP
