"""DIANA's splits, on a square matrix of distances.

A part inherits its rows' distance sums from the split that made it. So a split costs its size times the
number of leavers, and even a tree that sheds one row at a time takes quadratic time in all.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array, Progress
from gpu_kernels.jit import compiled

_READS_PER_CALL = 1 << 26  # of the matrix, between two chances to cancel
# A sum is taken afresh once subtraction has shrunk it this much, or it would keep a lost outlier's rounding.
_SHRINKAGE = 1 / 64
# A gain within this share of the mean distance is rounding, and moves no row.
_TIE = 1e-12

_SPLIT, _N_CLUSTERS, _N_LEAVERS, _N_PARTED_PAIRS = range(4)


class _Work(NamedTuple):
    """Each cluster is a run of places. In the one being split, those that stay come first, ascending."""

    # By place:
    rows: Array
    to_stayers: Array
    to_leavers: Array
    when_fresh: Array  # `to_stayers` when it was last summed
    farthest_leaver: Array
    # By cluster of two or more rows, parents before their parts:
    runs: Array
    counts: Array


def split_all(distances: Array, progress: Progress) -> tuple[Array, Array, Array]:
    """For each split, parents first: a row of each part, and the greatest distance between the parts."""
    n_rows = len(distances)
    work = _Work(
        rows=np.arange(n_rows, dtype=np.uint32),
        to_stayers=np.empty(n_rows),
        to_leavers=np.zeros(n_rows),
        when_fresh=np.empty(n_rows),
        farthest_leaver=np.zeros(n_rows),
        runs=np.full((n_rows, 2), (0, n_rows)),
        counts=np.array([0, 1, 0, 0]),
    )
    np.fill_diagonal(distances, 0)
    for start in range(0, n_rows, height := _READS_PER_CALL // n_rows + 1):
        progress("splits", 0.0)
        work.to_stayers[start : start + height] = distances[start : start + height].sum(1, np.float64)
    work.when_fresh[:] = work.to_stayers
    ends, widths = np.empty((n_rows - 1, 2), np.int64), np.empty(n_rows - 1)
    while work.counts[_SPLIT] < n_rows - 1:
        progress("splits", work.counts[_N_PARTED_PAIRS] / math.comb(n_rows, 2))
        _advance(distances, work, ends, widths)
    return ends[:, 0], ends[:, 1], widths


@compiled
def _advance(distances: Array, work: _Work, ends: Array, widths: Array) -> None:
    counts, n_reads = work.counts, 0
    while counts[_SPLIT] < len(widths) and n_reads < _READS_PER_CALL:
        split = counts[_SPLIT]
        start, stop = work.runs[split]
        border = stop - counts[_N_LEAVERS]
        leaver = _next_leaver(work, start, border, counts[_N_LEAVERS])
        if leaver >= 0:
            n_reads += _leave(distances, work, leaver, start, border, stop)
            counts[_N_LEAVERS] += 1
            continue
        ends[split, 0], ends[split, 1] = work.rows[start], work.rows[border]
        widths[split] = _part(work, start, border, stop)
        for first, last in (start, border), (border, stop):
            if last - first > 1:
                work.runs[counts[_N_CLUSTERS], 0], work.runs[counts[_N_CLUSTERS], 1] = first, last
                counts[_N_CLUSTERS] += 1
        counts[_SPLIT], counts[_N_LEAVERS] = split + 1, 0
        counts[_N_PARTED_PAIRS] += (border - start) * (stop - border)


@compiled
def _next_leaver(work: _Work, start: int, border: int, n_leavers: int) -> int:
    """The place of the stayer whose mean distance to the others most exceeds that to the leavers, or −1."""
    n_others = border - start - 1
    if n_others == 0:
        return -1
    to_stayers, to_leavers = work.to_stayers[start:border], work.to_leavers[start:border]
    # Multiplied through by both counts, whole-number distances give exact gains.
    weight, best, most = max(n_leavers, 1), 0, -np.inf
    for place in range(len(to_stayers)):
        gain = to_stayers[place] * weight - to_leavers[place] * n_others
        if gain > most:
            best, most = place, gain
    return start + best if n_leavers == 0 or most > _TIE * to_stayers[best] * weight else -1


@compiled
def _leave(distances: Array, work: _Work, leaver: int, start: int, border: int, stop: int) -> int:
    """Move a stayer to the front of the leavers. Return about how many distances were read."""
    row = work.rows[leaver]
    to_leavers = work.to_leavers[leaver]
    _close_gap(work.rows[leaver:border])
    for values in work.to_stayers, work.to_leavers, work.when_fresh, work.farthest_leaver:
        _close_gap(values[leaver:border])
    border -= 1
    work.rows[border], work.to_leavers[border] = row, to_leavers

    from_leaver, n_reads = distances[row], stop - start
    for place in range(np.uint64(border + 1), np.uint64(stop)):
        work.to_leavers[place] += from_leaver[work.rows[place]]
    for place in range(np.uint64(start), np.uint64(border)):
        distance = from_leaver[work.rows[place]]
        work.to_leavers[place] += distance
        work.to_stayers[place] -= distance
        work.farthest_leaver[place] = max(work.farthest_leaver[place], distance)
        if work.to_stayers[place] < _SHRINKAGE * work.when_fresh[place]:
            from_stayer, total = distances[work.rows[place]], 0.0
            for other in work.rows[start:border]:
                total += from_stayer[other]
            work.to_stayers[place] = work.when_fresh[place] = total
            n_reads += border - start
    return n_reads


@compiled
def _close_gap(values: Array) -> None:
    for place in range(len(values) - 1):
        values[place] = values[place + 1]


@compiled
def _part(work: _Work, start: int, border: int, stop: int) -> float:
    """Make the leavers a cluster like any other, and return the greatest distance to the stayers."""
    order = np.argsort(work.rows[border:stop]) + border
    rows, sums = work.rows[order], work.to_leavers[order]
    for i in range(len(order)):
        work.rows[border + i] = rows[i]
        work.to_stayers[border + i] = work.when_fresh[border + i] = sums[i]
    width = work.farthest_leaver[start:border].max()
    work.to_leavers[start:stop] = work.farthest_leaver[start:stop] = 0
    return float(width)
