"""Clusters as centres: a float32 screen over transposed tiles, with every close call settled in float64.

`center_screen.py` has the formulas.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.center_screen import center_screen, inverse_weights_of
from gpu_kernels.backends.cpu.hierarchy.rounds import LOOP_NS, SCAN_NS_PER_CLUSTER, ZERO, is_short_round
from gpu_kernels.backends.cpu.jit import aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.simd import (
    WIDE_BYTES,
    Vec,
    bits,
    first_lane,
    fma,
    full,
    item,
    least,
    load,
    load_first,
    store_lanes,
    total,
    where,
    wide_zero,
)
from gpu_kernels.backends.cpu.strip import SQUARED_GAP, STRIP, strip_sums
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array
from gpu_kernels.host.merge_order import pending_round_inline, plan_round_inline
from gpu_kernels.interface.hierarchy import INVERTING_LINKAGES, Linkage, MergePlan

_LANES = WIDE_BYTES // 4
_BLOCK = 32  # Queries that share one trip over the tiles.
_LIVE_SHARE = 0.9  # The tiles are repacked when fewer of their slots hold a cluster, and a tile is saved.
_SEED_SLOTS = 8
_EXACT_LANES = 8
_N_MERGED, _N_SLOTS = range(2)


class _Centers(NamedTuple):
    # By cluster:
    anchors: Array
    offsets: Array
    screened: Array
    inverse_weights: Array
    births: Array
    slots: Array
    limits: Array  # (n, 3) during a search: the screen's factor, its slack, and the query's inverse weight
    # By slot, in order of name:
    tiles: Array
    names: Array
    slot_births: Array
    slot_inverse_weights: Array  # NaN in an empty slot, which then fails the screen

    counts: Array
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
        capacity = round_up(n_rows, _LANES)
        self._centers = _Centers(
            anchors,
            np.zeros(rows.shape),
            np.empty(rows.shape, np.float32),
            inverse_weights_of(linkage, sizes),
            np.arange(n_rows),
            np.arange(n_rows),
            np.empty((n_rows, 3), np.float32),
            aligned_zeros((capacity // _LANES, n_features, _LANES), np.float32),
            np.arange(capacity),
            np.zeros(capacity, np.int32),
            aligned_zeros((capacity,), np.float32),
            np.array([0, n_rows]),
            linkage == "ward",
            linkage in INVERTING_LINKAGES,
            *screen,
        )
        self._threads, self._pair_ns = threads, 0.05 + 0.015 * n_features
        self.scan_cost = int(SCAN_NS_PER_CLUSTER / self._pair_ns)
        _fill(self._centers)

    def advance(self, merges: Array, queries: Array, report: Callable[[float], None]) -> tuple[Array, Array]:
        centers = self._centers
        _merge(centers, merges)
        neighbors, distances = np.empty(len(queries), np.int64), np.empty(len(queries))
        self._threads.run(
            lambda start, stop: _search(start, stop, centers, queries, neighbors, distances),
            -(-len(queries) // STRIP),
            STRIP * int(centers.counts[_N_SLOTS]) * self._pair_ns,
            report,
        )
        return neighbors, distances

    def run_short_rounds(self, plan: MergePlan) -> None:
        n_rows = len(plan.queries)
        _run_short_rounds(
            self._centers, plan, self._pair_ns, LOOP_NS, np.empty(n_rows, np.int64), np.empty(n_rows)
        )


@kernel
def _run_short_rounds(
    centers: _Centers, plan: MergePlan, pair_ns: float, left_ns: float, neighbors: Array, distances: Array
) -> None:
    while left_ns > 0 and is_short_round(plan, centers.counts[_N_SLOTS] * pair_ns):
        merges, queries = pending_round_inline(plan)
        _merge(centers, merges)
        _search(ZERO, -(-len(queries) // STRIP), centers, queries, neighbors, distances)
        plan_round_inline(plan, neighbors, distances)
        left_ns -= len(queries) * centers.counts[_N_SLOTS] * pair_ns


@kernel
def _fill(centers: _Centers) -> None:
    for name in range(len(centers.anchors)):
        _screen(centers, name)
    _repack(centers)


@kernel
def _merge(centers: _Centers, merges: Array) -> None:
    n_rows, counts = len(centers.anchors), centers.counts
    n_features = len(centers.origin)
    for i in range(len(merges)):
        kept, absorbed, kept_weight, absorbed_weight = merges[i]
        share = absorbed_weight / (kept_weight + absorbed_weight)
        for column in range(0, n_features, _EXACT_LANES):
            offsets = load_first(centers.offsets, (kept, column), _EXACT_LANES, n_features - column)
            offsets += share * _gaps(centers, kept, absorbed, column)
            store_lanes(centers.offsets, (kept, column), offsets, 0, n_features - column)
        _screen(centers, kept)
        if centers.is_ward:
            centers.inverse_weights[kept] = 0.5 / (kept_weight + absorbed_weight)
        centers.births[kept] = n_rows + counts[_N_MERGED] + i
        _place(centers, kept, centers.slots[kept])
        centers.slot_inverse_weights[centers.slots[absorbed]] = np.nan
    counts[_N_MERGED] += len(merges)
    n_live, n_slots = n_rows - counts[_N_MERGED], counts[_N_SLOTS]
    if n_live < _LIVE_SHARE * n_slots and n_live <= (n_slots - 1) // _LANES * _LANES:
        _repack(centers)


@inlined
def _screen(centers: _Centers, name: int) -> None:
    for column in range(len(centers.origin)):
        shifted = centers.anchors[name, column] - centers.origin[column] + centers.offsets[name, column]
        centers.screened[name, column] = shifted * centers.scale


@inlined
def _repack(centers: _Centers) -> None:
    n_live, n_slots = 0, centers.counts[_N_SLOTS]
    for slot in range(n_slots):
        if not np.isnan(centers.slot_inverse_weights[slot]):
            _place(centers, centers.names[slot], n_live)
            n_live += 1
    for slot in range(n_live, -(-n_slots // _LANES) * _LANES):
        centers.slot_inverse_weights[slot] = np.nan
    centers.counts[_N_SLOTS] = n_live


@inlined
def _place(centers: _Centers, name: int, slot: int) -> None:
    centers.slots[name], centers.names[slot] = slot, name
    centers.slot_births[slot], centers.slot_inverse_weights[slot] = (
        centers.births[name],
        centers.inverse_weights[name],
    )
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
def _search(start: int, stop: int, centers: _Centers, queries: Array, neighbors: Array, best: Array) -> None:
    """Answer the strips `start:stop` of the queries. Until the end, `best` holds squares."""
    n_features, n_slots, zero = len(centers.origin), centers.counts[_N_SLOTS], wide_zero(centers.tiles)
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
                if first == last:  # The compiler drops the three sums that go unused.
                    a = strip_sums(SQUARED_GAP, centers.screened, names, tile, 0, 0, n_features, zero)[0]
                    b = c = d = a
                    passed = _passing(centers, names[0], slot, a)
                else:
                    a, b, c, d = strip_sums(
                        SQUARED_GAP, centers.screened, names, tile, 0, 0, n_features, zero
                    )
                    passed = _passing(centers, names[0], slot, a) | _passing(centers, names[1], slot, b)
                    passed |= _passing(centers, names[2], slot, c) | _passing(centers, names[3], slot, d)
                if passed:
                    for i in range(first, fourth + 1):  # Rotating the four keeps one copy of this code.
                        _settle(centers, queries[i], slot, a, i, neighbors, best)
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
    centers.limits[name, 2] = centers.inverse_weights[name]
    # In sorted data every slot on the way here would beat the last, so start with one close by.
    for slot in range(centers.slots[name] - 1, max(centers.slots[name] - _SEED_SLOTS, -1), -1):
        if neighbors[i] < 0 and not np.isnan(centers.slot_inverse_weights[slot]):
            _recheck(centers, name, slot, i, neighbors, best)


@inlined
def _joint_inverse_weights(centers: _Centers, name: int, first_slot: int, width: Vec) -> Vec:
    return load(centers.slot_inverse_weights, first_slot, width) + item(centers.limits, (name, 2))


@inlined
def _passing(centers: _Centers, name: int, first_slot: int, squares: Vec) -> int:
    """The lanes that the screen cannot rule out, as bits."""
    inverse_weights = _joint_inverse_weights(centers, name, first_slot, squares)
    limit = fma(inverse_weights, item(centers.limits, (name, 0)), item(centers.limits, (name, 1)))
    return int(bits(squares <= limit))


@inlined
def _settle(
    centers: _Centers, name: int, first_slot: int, squares: Vec, i: int, neighbors: Array, best: Array
) -> None:
    """Recheck the lanes that pass. The likeliest goes first, since it rules out most of the others."""
    lanes = _passing(centers, name, first_slot, squares)
    if lanes and centers.only_older:
        lanes &= bits(load(centers.slot_births, first_slot, squares) < centers.births[name])
    elif 0 <= centers.slots[name] - first_slot < _LANES:
        lanes &= ~(1 << centers.slots[name] - first_slot)
    if not lanes:
        return
    lane = first_lane(lanes)
    if lanes & (lanes - 1):
        rough = squares / _joint_inverse_weights(centers, name, first_slot, squares)
        # Neither the query itself nor an empty slot.
        rough = where(full(0, rough, rough) < rough, rough, np.inf)
        lane = first_lane(bits(rough == least(rough)) & lanes or lanes)
    while lanes:
        _recheck(centers, name, first_slot + lane, i, neighbors, best)
        lanes &= ~(1 << lane) & _passing(centers, name, first_slot, squares)
        lane = first_lane(lanes)


@inlined
def _recheck(centers: _Centers, name: int, slot: int, i: int, neighbors: Array, best: Array) -> None:
    other = centers.names[slot]
    if other == name or (centers.only_older and centers.births[other] > centers.births[name]):
        return
    sums = full(0, _EXACT_LANES, centers.anchors)
    for column in range(0, len(centers.origin), _EXACT_LANES):
        gaps = _gaps(centers, name, other, column)
        sums = fma(gaps, gaps, sums)
    squares = total(sums) / (centers.inverse_weights[name] + centers.inverse_weights[other])
    if squares < best[i] or (squares == best[i] and other < neighbors[i]):
        neighbors[i], best[i] = other, squares
        centers.limits[name, 0] = squares * centers.reach
