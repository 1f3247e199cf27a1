"""The search that skips centres by the triangle inequality (Yinyang; Ding and others, 2015).

Nearby centres are packed into panels of one vector each, and panels into groups. Each row keeps a
ceiling on the distance to its own centre and a floor on the distance to each group, its own centre
aside. When centres move, the bounds loosen by as much. Only a group whose floor is not above the
ceiling can hold a nearer centre, and only such groups are screened, a batch of rows at a time.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, aligned_zeros, inlined, kernel, round_up
from gpu_kernels.backends.cpu.kmeans.direct import cost
from gpu_kernels.backends.cpu.kmeans.screen import (
    FAR,
    Centers,
    Frame,
    Screen,
    cost_ceiling,
    cost_floor,
    stage,
)
from gpu_kernels.backends.cpu.rows import CHUNK, Rows, prefetch_row
from gpu_kernels.backends.cpu.simd import (
    REGISTER_BYTES,
    Vec,
    bits,
    first_lane,
    fma,
    full,
    item,
    lane_numbers,
    least,
    load,
    load_first,
    maximum,
    minimum,
    sqrt,
    store,
    store_lanes,
    total,
    where,
)
from gpu_kernels.common import Array

_PANEL = max(8, REGISTER_BYTES // 4)  # Centres in a panel, and groups handled at once.
_VISITORS = 8  # Rows that meet a panel at once: enough sums to hide the latency of a multiply-add.
_BATCH_BYTES, _MIN_BATCH, _MAX_BATCH = 512 << 10, 64, 512
_FREE_BOUNDS_BYTES = 128 << 20  # Past this, the floors may take no more memory than the rows.
_PREFETCH_ROWS = 4
# Bounds are float32. These factors outweigh the rounding of each step that they pass through.
_ROUND_UP, _ROUND_DOWN = 1 + 2.0**-21, 1 - 2.0**-21


class _Layout(NamedTuple):
    """The centres by panel, and how far they have moved since the last pass."""

    center_at: Array  # (panels, _PANEL); −1 for padding
    group_of: Array  # (k,)
    panels_per_group: int
    values: Array  # (panels, d, _PANEL)
    norms: Array  # (panels, _PANEL)
    previous: Array  # `Centers.exact` as of the last pass
    drifts: Array  # (k,)
    group_drifts: Array  # the largest in each group, padded to whole vectors


class _Bounds(NamedTuple):
    labels: Array
    ceilings: Array  # (n,)
    floors: Array  # (n, groups)


class _Batch(NamedTuple):
    """Rows in doubt, by slot. The last slot of `best*` takes the writes of a panel that did not win."""

    rows: Array
    staged: Array
    norms: Array
    visitors: Array  # (groups, slots): the slots that must visit each group
    n_visitors: Array
    group_scores: Array  # (slots, padded groups): the least score; infinity where not visited
    best: Array
    best_panel: Array
    best_panel_scores: Array
    runner_up: Array  # the least score of any other panel


class BoundedSearch:
    def __init__(self, screen: Screen, centers: Centers, labels: Array) -> None:
        self._screen, self._centers = screen, centers
        k, (n_rows, n_features) = len(centers.exact), screen.array.shape
        n_panels = -(-k // _PANEL)
        affordable_groups = max(1, max(_FREE_BOUNDS_BYTES, screen.array.nbytes) // (4 * n_rows))
        panels_per_group = -(-n_panels // affordable_groups)
        n_groups = -(-n_panels // panels_per_group)

        order = _order_by_nearness(centers.values[:k])
        center_at = np.full(n_panels * _PANEL, -1)
        center_at[:k] = order
        self._layout = _Layout(
            center_at.reshape(n_panels, _PANEL),
            np.argsort(order) // (_PANEL * panels_per_group),
            panels_per_group,
            aligned_zeros((n_panels, n_features, _PANEL), np.float32),
            aligned_zeros((n_panels, _PANEL), np.float32) + np.float32(FAR),
            centers.exact.copy(),
            np.zeros(k, np.float32),
            np.zeros(round_up(n_groups, _PANEL), np.float32),
        )
        floors = aligned_empty((n_rows, n_groups), np.float32)
        self._bounds = _Bounds(labels, np.empty(n_rows, np.float32), floors)
        self._spare_batches: list[_Batch] = []
        self._has_bounds = False

    def label(self) -> None:
        screen = self._screen
        _pack(screen.frame, self._centers, self._layout)

        def task(start: int, stop: int) -> None:
            try:
                batch = self._spare_batches.pop()
            except IndexError:
                batch = self._new_batch()
            state = self._centers, self._layout, self._bounds, batch
            _label(start, stop, screen.rows, screen.frame, *state, self._has_bounds)
            self._spare_batches.append(batch)

        screen.threads.run(task, screen.rows.n_rows, 10 + self._layout.values.size / 200)
        self._has_bounds = True

    def _new_batch(self) -> _Batch:
        n_groups, width = self._bounds.floors.shape[1], self._screen.width
        slots = min(max(_BATCH_BYTES // (4 * width), _MIN_BATCH), _MAX_BATCH)
        return _Batch(
            rows=np.empty(slots, np.int64),
            staged=aligned_empty((slots, width), np.float32),
            norms=np.empty(slots, np.float32),
            visitors=np.empty((n_groups, slots + _VISITORS), np.uint16),
            n_visitors=np.zeros(n_groups, np.int64),
            group_scores=aligned_empty((slots, round_up(n_groups, _PANEL)), np.float32),
            best=np.empty(slots + 1, np.float32),
            best_panel=np.empty(slots + 1, np.int64),
            best_panel_scores=aligned_empty((slots + 1, _PANEL), np.float32),
            runner_up=np.empty(slots, np.float32),
        )


def _order_by_nearness(centers: Array) -> Array:
    """Order the centres so that each panel is compact, by halving along the widest direction."""
    order, parts = np.arange(len(centers)), [(0, len(centers))]
    while parts:
        start, stop = parts.pop()
        if stop - start <= _PANEL:
            continue
        members = order[start:stop]
        offsets = centers[members].astype(np.float64)
        offsets -= offsets.mean(axis=0)
        along = np.eye(1, len(members), np.einsum("ij,ij->i", offsets, offsets).argmax())[0]
        for _ in range(4):  # Power iteration. einsum keeps BLAS's threads from waking and spinning.
            along = np.einsum("ij,j->i", offsets, np.einsum("i,ij->j", along, offsets))
            along /= np.abs(along).max() or 1.0
        order[start:stop] = members[np.argsort(along, kind="stable")]
        middle = start + round_up((stop - start) // 2, _PANEL)
        parts += [(start, middle), (middle, stop)]
    return order


@kernel
def _pack(frame: Frame, centers: Centers, layout: _Layout) -> None:
    """Copy the centres into their panels, and measure how far each has moved."""
    for group in range(len(layout.group_drifts)):
        layout.group_drifts[group] = 0
    for place in range(len(centers.exact)):
        panel, lane = divmod(place, _PANEL)
        center = layout.center_at[panel, lane]
        squares = full(0, CHUNK, np.float64)
        for column in range(0, centers.exact.shape[1], CHUNK):
            now = load(centers.exact, (center, column), CHUNK)
            steps = (now - load(layout.previous, (center, column), CHUNK)) * frame.scale
            squares = fma(steps, steps, squares)
            store(layout.previous, (center, column), now)
        layout.drifts[center] = np.sqrt(total(squares)) * _ROUND_UP
        group = layout.group_of[center]
        layout.group_drifts[group] = max(layout.group_drifts[group], layout.drifts[center])
        layout.norms[panel, lane] = centers.norms[center]
        for column in range(layout.values.shape[1]):
            layout.values[panel, column, lane] = item(centers.values, (center, column))


@kernel
def _label(
    start: int,
    stop: int,
    rows: Rows,
    frame: Frame,
    centers: Centers,
    layout: _Layout,
    bounds: _Bounds,
    batch: _Batch,
    has_bounds: bool,
) -> None:
    row = start
    while row < stop:
        n_doubtful = 0
        while row < stop and n_doubtful < len(batch.rows):
            batch.rows[n_doubtful] = row
            n_doubtful += _loosen(layout, bounds, row) if has_bounds else _reset(bounds, row)
            row += 1

        n_slots = 0
        for index in range(n_doubtful):
            prefetch_row(rows, batch.rows[min(index + _PREFETCH_ROWS, n_doubtful - 1)])
            n_slots += _enlist(rows, batch.rows[index], frame, centers, layout, bounds, batch, n_slots)
        for group in range(len(batch.n_visitors)):
            _visit(layout, batch, group)
        for slot in range(n_slots):
            _settle(rows, frame, centers, layout, bounds, batch, slot)


@inlined
def _reset(bounds: _Bounds, row: int) -> bool:
    bounds.labels[row], bounds.ceilings[row] = 0, np.inf
    for group in range(bounds.floors.shape[1]):
        bounds.floors[row, group] = 0
    return True


@inlined
def _floors(bounds: _Bounds, row: int, group: int) -> Vec:
    """A vector of a row's floors, with infinity past the last group."""
    remaining = bounds.floors.shape[1] - group
    if remaining >= _PANEL:
        return load(bounds.floors, (row, group), _PANEL)
    floors = load_first(bounds.floors, (row, group), _PANEL, remaining)
    return where(lane_numbers(_PANEL) < remaining, floors, np.inf)


@inlined
def _set_floors(bounds: _Bounds, row: int, group: int, floors: Vec) -> None:
    remaining = bounds.floors.shape[1] - group
    if remaining >= _PANEL:
        store(bounds.floors, (row, group), floors)
    else:
        store_lanes(bounds.floors, (row, group), floors, 0, remaining)


@inlined
def _loosen(layout: _Layout, bounds: _Bounds, row: int) -> bool:
    """Allow for the centres' drift. Returns whether the row's label is now in doubt."""
    ceiling = (item(bounds.ceilings, row) + item(layout.drifts, item(bounds.labels, row))) * _ROUND_UP
    bounds.ceilings[row] = ceiling
    lowest = full(np.inf, _PANEL, np.float32)
    for group in range(0, bounds.floors.shape[1], _PANEL):
        floors = (_floors(bounds, row, group) - load(layout.group_drifts, group, _PANEL)) * _ROUND_DOWN
        _set_floors(bounds, row, group, floors)
        lowest = minimum(lowest, floors)
    in_doubt: bool = bits(lowest <= ceiling) != 0
    return in_doubt


@inlined
def _enlist(
    rows: Rows,
    row: int,
    frame: Frame,
    centers: Centers,
    layout: _Layout,
    bounds: _Bounds,
    batch: _Batch,
    slot: int,
) -> bool:
    """Tighten the row's ceiling. If doubt remains, give it `slot` and list the groups it must visit."""
    norm, label = stage(rows, row, frame, batch.staged, slot), item(bounds.labels, row)
    squares = full(0, CHUNK, np.float32)
    for column in range(0, rows.n_features, CHUNK):
        gaps = load(batch.staged, (slot, column), CHUNK) - load(centers.values, (label, column), CHUNK)
        squares = fma(gaps, gaps, squares)
    ceiling = np.sqrt(cost_ceiling(frame, total(squares), norm)) * _ROUND_UP
    bounds.ceilings[row] = ceiling

    n_groups, in_doubt = bounds.floors.shape[1], False
    for first in range(0, n_groups, _PANEL):
        in_doubt |= bits(_floors(bounds, row, first) <= ceiling) != 0
    if not in_doubt:
        return False

    own_group = item(layout.group_of, label)  # Always visited, so that its centre competes on equal terms.
    for first in range(0, n_groups, _PANEL):
        store(batch.group_scores, (slot, first), full(np.inf, _PANEL, np.float32))
        groups = bits((_floors(bounds, row, first) <= ceiling) | (lane_numbers(_PANEL) == own_group - first))
        while groups:
            group = np.uint64(first + first_lane(groups))
            batch.visitors[group, np.uint64(batch.n_visitors[group])] = slot
            batch.n_visitors[group] += 1
            groups &= groups - 1
    batch.rows[slot], batch.norms[slot] = row, norm
    batch.best[slot] = batch.runner_up[slot] = np.inf
    return True


@inlined
def _visit(layout: _Layout, batch: _Batch, group: int) -> None:
    """Score the group's centres for each of its visitors."""
    count, visitors, staged = batch.n_visitors[group], batch.visitors[group], batch.staged
    batch.n_visitors[group] = 0
    for spare in range(count, count + _VISITORS):
        visitors[spare] = 0
    first_panel = group * layout.panels_per_group
    for panel in range(first_panel, min(first_panel + layout.panels_per_group, len(layout.values))):
        for first in range(0, count, _VISITORS):
            slots = visitors[first : first + _VISITORS]
            s0, s1, s2, s3, s4, s5, s6, s7 = slots
            a = b = c = d = e = f = g = h = full(0, _PANEL, np.float32)
            for column in range(layout.values.shape[1]):
                values = load(layout.values, (panel, column, 0), _PANEL)
                a, b = fma(values, item(staged, (s0, column)), a), fma(values, item(staged, (s1, column)), b)
                c, d = fma(values, item(staged, (s2, column)), c), fma(values, item(staged, (s3, column)), d)
                e, f = fma(values, item(staged, (s4, column)), e), fma(values, item(staged, (s5, column)), f)
                g, h = fma(values, item(staged, (s6, column)), g), fma(values, item(staged, (s7, column)), h)
            norms = load(layout.norms, (panel, 0), _PANEL)
            for index in range(min(_VISITORS, count - first)):
                _record(batch, item(slots, index), group, panel, fma(a, -2, norms))
                a, b, c, d, e, f, g = b, c, d, e, f, g, h


@inlined
def _record(batch: _Batch, slot: int, group: int, panel: int, scores: Vec) -> None:
    """Keep a panel's scores if they hold the row's best so far. A branch here would be mispredicted."""
    score, best = least(scores), batch.best[slot]
    place = np.uint64(slot if score < best else len(batch.best) - 1)
    batch.runner_up[slot] = min(batch.runner_up[slot], max(score, best))
    batch.best[place], batch.best_panel[place] = score, panel
    store(batch.best_panel_scores, (place, 0), scores)
    batch.group_scores[slot, np.uint64(group)] = min(item(batch.group_scores, (slot, group)), score)


@inlined
def _settle(
    rows: Rows, frame: Frame, centers: Centers, layout: _Layout, bounds: _Bounds, batch: _Batch, slot: int
) -> None:
    """Turn a row's scores into its label and new bounds."""
    row, norm, best = batch.rows[slot], batch.norms[slot], batch.best[slot]
    scores = load(batch.best_panel_scores, (slot, 0), _PANEL)
    lane = first_lane(bits(scores == best))
    label = item(layout.center_at, (batch.best_panel[slot], lane))
    own_group = item(layout.group_of, label)
    second = min(batch.runner_up[slot], least(where(lane_numbers(_PANEL) == lane, FAR, scores)))

    for first in range(0, bounds.floors.shape[1], _PANEL):
        group_scores = load(batch.group_scores, (slot, first), _PANEL)
        group_scores = where(lane_numbers(_PANEL) == own_group - first, second, group_scores)
        floors = sqrt(maximum(cost_floor(frame, group_scores + norm, norm), 0)) * _ROUND_DOWN
        _set_floors(bounds, row, first, where(group_scores < np.inf, floors, _floors(bounds, row, first)))
    highest_cost = cost_ceiling(frame, best + norm, norm)
    bounds.ceilings[row], bounds.labels[row] = np.sqrt(highest_cost) * _ROUND_UP, label
    if cost_floor(frame, second + norm, norm) <= highest_cost:
        bounds.floors[row, own_group] = 0  # It leaves out a centre that may now lose.
        _recheck(rows, row, centers, layout, bounds)


@kernel
def _recheck(rows: Rows, row: int, centers: Centers, layout: _Layout, bounds: _Bounds) -> None:
    """Settle a close call among the groups that its bounds leave open."""
    least_cost, label = np.inf, 0
    for panel in range(len(layout.center_at)):
        if bounds.floors[row, panel // layout.panels_per_group] > bounds.ceilings[row]:
            continue
        for center in layout.center_at[panel]:
            candidate = cost(rows, row, centers.exact, center, True) if center >= 0 else np.inf
            if candidate < least_cost or (candidate == least_cost and center < label):
                least_cost, label = candidate, center
    bounds.labels[row] = label
