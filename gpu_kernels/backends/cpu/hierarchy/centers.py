"""Clusters as centres: a float32 screen over transposed tiles, with every close call settled in float64.

`center_screen.py` has the formulas.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.center_screen import center_screen, lightness_of
from gpu_kernels.backends.cpu.jit import aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.simd import (
    WIDE_BYTES,
    Vec,
    bits,
    first_lane,
    fma,
    full,
    item,
    load,
    load_first,
    store_lanes,
    total,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import SQUARED_GAP, STRIP, strip_sums
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.interface.hierarchy import INVERTING_LINKAGES, Linkage
from gpu_kernels.common import Array, row_blocks

_LANES = WIDE_BYTES // 4
_BLOCK = 32  # Queries that share one trip over the tiles.
_LIVE_SHARE = 0.9  # The tiles are repacked when fewer of their slots hold a cluster.
_SEED_SLOTS = 8
_EXACT_LANES = 8


class _Centers(NamedTuple):
    # By cluster:
    anchors: Array
    offsets: Array
    screened: Array
    lightness: Array
    births: Array
    slots: Array
    limits: Array  # (n, 3) during a search: the screen's factor, its slack, and the query's lightness
    # By slot, in order of name:
    tiles: Array
    names: Array
    slot_lightness: Array  # NaN in an empty slot, which then fails the screen

    is_ward: bool
    only_older: bool
    origin: Array
    scale: float
    reach: float
    slack_per_norm: float
    slack: float


class CenterClusters:
    def __init__(self, rows: Array, linkage: Linkage, sizes: Array, threads: Threads) -> None:
        anchors = np.require(rows, np.float64, "W")
        (n_rows, n_features), screen = rows.shape, center_screen(anchors)
        screened = np.empty(rows.shape, np.float32)
        for block in row_blocks(rows):
            screened[block] = (anchors[block] - screen.origin) * screen.scale
        capacity = round_up(n_rows, _LANES)
        self._centers = _Centers(
            anchors,
            np.zeros(rows.shape),
            screened,
            lightness_of(linkage, sizes),
            np.arange(n_rows),
            np.arange(n_rows),
            np.empty((n_rows, 3), np.float32),
            aligned_zeros((capacity // _LANES, n_features, _LANES), np.float32),
            np.arange(capacity),
            aligned_zeros((capacity,), np.float32),
            linkage == "ward",
            linkage in INVERTING_LINKAGES,
            *screen,
        )
        self._threads, self._n_rows, self._n_merged = threads, n_rows, 0
        self._pair_ns = 0.05 + 0.015 * n_features
        self._n_slots = _repack(self._centers, n_rows)

    def advance(self, merges: Array, queries: Array, report: Callable[[float], None]) -> tuple[Array, Array]:
        centers = self._centers
        if len(merges):
            _merge(centers, merges, self._n_rows + self._n_merged)
            self._n_merged += len(merges)
            if self._n_rows - self._n_merged < _LIVE_SHARE * self._n_slots:
                self._n_slots = _repack(centers, self._n_slots)
        neighbors, distances = np.empty(len(queries), np.int64), np.empty(len(queries))
        if len(queries) <= STRIP:  # Most rounds of a serial run, where the threads' set-up would show.
            report(0.0)
            _search(0, 1, centers, self._n_slots, queries, neighbors, distances)
            return neighbors, distances
        self._threads.run(
            lambda start, stop: _search(start, stop, centers, self._n_slots, queries, neighbors, distances),
            -(-len(queries) // STRIP),
            STRIP * self._n_slots * self._pair_ns,
            report,
        )
        return neighbors, distances


@kernel
def _merge(centers: _Centers, merges: Array, first_birth: int) -> None:
    n_features = len(centers.origin)
    for i in range(len(merges)):
        kept, absorbed, kept_weight, absorbed_weight = merges[i]
        share = absorbed_weight / (kept_weight + absorbed_weight)
        for column in range(0, n_features, _EXACT_LANES):
            offsets = load_first(centers.offsets, (kept, column), _EXACT_LANES, n_features - column)
            offsets += share * _gaps(centers, kept, absorbed, column)
            store_lanes(centers.offsets, (kept, column), offsets, 0, n_features - column)
        for column in range(n_features):
            shifted = centers.anchors[kept, column] - centers.origin[column] + centers.offsets[kept, column]
            centers.screened[kept, column] = shifted * centers.scale
        if centers.is_ward:
            centers.lightness[kept] = 0.5 / (kept_weight + absorbed_weight)
        centers.births[kept] = first_birth + i
        _place(centers, kept, centers.slots[kept])
        centers.slot_lightness[centers.slots[absorbed]] = np.nan


@kernel
def _repack(centers: _Centers, n_slots: int) -> int:
    n_live = 0
    for slot in range(n_slots):
        if not np.isnan(centers.slot_lightness[slot]):
            _place(centers, centers.names[slot], n_live)
            n_live += 1
    for slot in range(n_live, len(centers.names)):
        centers.slot_lightness[slot] = np.nan
    return n_live


@inlined
def _place(centers: _Centers, name: int, slot: int) -> None:
    centers.slots[name], centers.names[slot] = slot, name
    centers.slot_lightness[slot] = centers.lightness[name]
    for column in range(len(centers.origin)):
        centers.tiles[slot // _LANES, column, slot % _LANES] = centers.screened[name, column]


@inlined
def _gaps(centers: _Centers, name: int, other: int, column: int) -> Vec:
    """From one centre to the other, for the columns from `column` on. Lanes past the last hold 0."""
    count = len(centers.origin) - column
    anchors = load_first(centers.anchors, (other, column), _EXACT_LANES, count)
    offsets = load_first(centers.offsets, (other, column), _EXACT_LANES, count)
    anchors -= load_first(centers.anchors, (name, column), _EXACT_LANES, count)
    offsets -= load_first(centers.offsets, (name, column), _EXACT_LANES, count)
    return anchors + offsets


@kernel
def _search(
    start: int, stop: int, centers: _Centers, n_slots: int, queries: Array, neighbors: Array, best: Array
) -> None:
    """Answer the strips `start:stop` of the queries. Until the end, `best` holds squares."""
    n_features, zero = len(centers.origin), wide_zero(centers.tiles)
    for block in range(start * STRIP, stop * STRIP, _BLOCK):
        last = min(block + _BLOCK, stop * STRIP, len(queries)) - 1
        end_slot = 0
        for i in range(block, last + 1):
            _begin(centers, queries[i], i, neighbors, best)
            is_row = centers.only_older and centers.births[queries[i]] < len(centers.births)
            end_slot = max(end_slot, centers.slots[queries[i]] if is_row else n_slots)
        for slot in range(0, end_slot, _LANES):
            tile = centers.tiles[slot // _LANES]
            for first in range(block, last + 1, STRIP):
                second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
                names = queries[first], queries[second], queries[third], queries[fourth]
                a, b, c, d = strip_sums(SQUARED_GAP, centers.screened, names, tile, 0, 0, n_features, zero)
                passed = _passing(centers, names[0], slot, a) | _passing(centers, names[1], slot, b)
                if passed | _passing(centers, names[2], slot, c) | _passing(centers, names[3], slot, d):
                    for i in range(first, fourth + 1):  # Rotating the four keeps one copy of this code.
                        lanes = _passing(centers, queries[i], slot, a)
                        while lanes:
                            _recheck(centers, queries[i], slot + first_lane(lanes), i, neighbors, best)
                            lanes &= (lanes - 1) & _passing(centers, queries[i], slot, a)
                        a, b, c = b, c, d
        for i in range(block, last + 1):
            best[i] = np.sqrt(best[i])


@inlined
def _begin(centers: _Centers, name: int, i: int, neighbors: Array, best: Array) -> None:
    norm = 0.0
    for column in range(len(centers.origin)):
        norm += np.float64(centers.screened[name, column]) ** 2
    neighbors[i], best[i] = -1, np.inf
    centers.limits[name, 0] = np.inf
    centers.limits[name, 1] = centers.slack_per_norm * norm + centers.slack
    centers.limits[name, 2] = centers.lightness[name]
    # In sorted data every slot on the way here would beat the last, so start with one close by.
    for slot in range(centers.slots[name] - 1, max(centers.slots[name] - _SEED_SLOTS, -1), -1):
        if neighbors[i] < 0 and not np.isnan(centers.slot_lightness[slot]):
            _recheck(centers, name, slot, i, neighbors, best)


@inlined
def _passing(centers: _Centers, name: int, first_slot: int, squares: Vec) -> int:
    """The lanes that the screen cannot rule out, as bits."""
    lightness = load(centers.slot_lightness, first_slot, squares) + item(centers.limits, (name, 2))
    limit = fma(lightness, item(centers.limits, (name, 0)), item(centers.limits, (name, 1)))
    return int(bits(squares <= limit))


@inlined
def _recheck(centers: _Centers, name: int, slot: int, i: int, neighbors: Array, best: Array) -> None:
    other = centers.names[slot]
    if other == name or (centers.only_older and centers.births[other] > centers.births[name]):
        return
    sums = full(0, _EXACT_LANES, centers.anchors)
    for column in range(0, len(centers.origin), _EXACT_LANES):
        gaps = _gaps(centers, name, other, column)
        sums = fma(gaps, gaps, sums)
    squares = total(sums) / (centers.lightness[name] + centers.lightness[other])
    if squares < best[i] or (squares == best[i] and other < neighbors[i]):
        neighbors[i], best[i] = other, squares
        centers.limits[name, 0] = squares * centers.reach
