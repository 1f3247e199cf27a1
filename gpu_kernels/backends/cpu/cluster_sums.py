"""Each row's distances, summed by cluster. The rows are sorted by cluster.

A tile's lanes sum their distances to the rows up to the tile's end. Each such distance also serves the
earlier row: its sum over a piece, which is a tile's part of one cluster, waits in a slot. When the slots are
full they are added up in order, so threads never share a sum and memory stays linear in n.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.simd import convert, load, minimum, store, total, where, wide_zero
from gpu_kernels.backends.cpu.strip import STRIP
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.cpu.tile_loop import Pairs, pack_pairs, row_ns, strip_distances
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import DistanceKernel

_N_SLOTS = 64  # No tile has more lanes, and so no more pieces.
# Outside these limits the slots cost too much time or memory, and each tile meets all the rows instead.
_MAX_SHARING_ROWS = 500_000
_MIN_SHARING_CLUSTER_SIZE = 8
_SPAN = 1024  # Rows whose sums stay in the first-level cache while the slots stream past.
_SLOT_NS = 0.3


class _ClusterLayout(NamedTuple):
    starts: Array  # of the clusters, and the end
    labels: Array  # int32, padded with −1 to whole tiles
    pieces: Array  # how many come before each tile, and their total


class _RowSums(NamedTuple):
    """For each row."""

    own: Array
    nearest: Array  # the least mean so far
    unfinished: Array  # over the cluster that goes on past the last tile counted


def cluster_distances(
    rows: Array, distance_kernel: DistanceKernel, starts: Array, threads: Threads, progress: Progress
) -> tuple[Array, Array]:
    """See `Points.cluster_distances`."""
    pairs, n_rows = pack_pairs(rows, rows, distance_kernel), len(rows)
    n_tiles, _, lanes = pairs.tiles.shape
    layout = _lay_out(starts, n_tiles, lanes)
    sums = _RowSums(*aligned_empty((3, n_tiles * lanes), np.float64))
    shares = _MIN_SHARING_CLUSTER_SIZE * len(starts) <= n_rows <= _MAX_SHARING_ROWS
    slots = np.empty((_N_SLOTS if shares else 0, n_rows + STRIP), pairs.tiles.dtype)

    def run_tiles(first: int, end: int) -> None:
        base, reach = layout.pieces[first], end / n_tiles
        threads.run(
            lambda start, stop: _sum_tiles(first + start, first + stop, pairs, layout, base, slots, sums),
            end - first,
            lanes * row_ns(pairs) * reach,
            lambda done: progress("silhouette", ((first + done * (end - first)) / n_tiles) ** (1 + shares)),
        )
        if shares:
            threads.run(
                lambda start, stop: _add_slots(start, stop, first, end, lanes, layout, slots, sums),
                -(-end * lanes // _SPAN),
                _SPAN * _N_SLOTS * _SLOT_NS,
            )

    first = 0
    while first < n_tiles:
        capacity = layout.pieces[first] + _N_SLOTS
        end = int(layout.pieces.searchsorted(capacity, "right")) - 1 if shares else n_tiles
        run_tiles(first, end)
        first = end
    return sums.own[:n_rows], sums.nearest[:n_rows]


def _lay_out(starts: Array, n_tiles: int, lanes: int) -> _ClusterLayout:
    starts, labels = np.array(starts, np.int64), np.full(n_tiles * lanes, -1, np.int32)
    labels[: starts[-1]] = np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])
    pieces = np.zeros(n_tiles + 1, np.int64)
    pieces[1:] = (labels.reshape(n_tiles, lanes).max(axis=1) - labels[::lanes] + 1).cumsum()
    return _ClusterLayout(starts, labels, pieces)


@kernel
def _sum_tiles(
    start: int, stop: int, pairs: Pairs, layout: _ClusterLayout, base: int, slots: Array, sums: _RowSums
) -> None:
    """`base` is the piece in slot 0. With no slots, the lanes go on to the last row."""
    lanes, zero = pairs.tiles.shape[2], convert(wide_zero(pairs.tiles), np.float64)
    for tile in range(start, stop):
        first = tile * lanes
        labels, first_label = load(layout.labels, first, zero), layout.labels[first]
        first_slot, n_pieces = layout.pieces[tile] - base, layout.pieces[tile + 1] - layout.pieces[tile]
        n_served, reach = (first, min(first + lanes, pairs.n_rows)) if len(slots) else (0, pairs.n_rows)
        own, nearest, unfinished = zero, zero + np.inf, zero
        for cluster in range(layout.labels[reach - 1] + 1):
            begin, end, summed = layout.starts[cluster], min(layout.starts[cluster + 1], reach), zero
            for row in range(begin, end, STRIP):
                a, b, c, d = strip_distances(pairs, row, tile)
                for piece in range(n_pieces if row < n_served else 0):
                    is_in, slot = labels == first_label + piece, slots[first_slot + piece, row:]
                    slot[0], slot[1] = total(where(is_in, a, 0)), total(where(is_in, b, 0))
                    slot[2], slot[3] = total(where(is_in, c, 0)), total(where(is_in, d, 0))
                if row + 1 < end:
                    a += b
                if row + 2 < end:
                    a += c
                if row + 3 < end:
                    a += d
                summed += convert(a, np.float64)
            if end < layout.starts[cluster + 1]:
                unfinished = summed
            else:
                own = where(labels == cluster, summed, own)
                nearest = where(labels == cluster, nearest, minimum(nearest, summed / (end - begin)))
        store(sums.own, first, own)
        store(sums.nearest, first, nearest)
        store(sums.unfinished, first, unfinished)


@kernel
def _add_slots(
    start: int,
    stop: int,
    first_tile: int,
    end_tile: int,
    lanes: int,
    layout: _ClusterLayout,
    slots: Array,
    sums: _RowSums,
) -> None:
    """Add these tiles' pieces to the rows before them, in the spans `start:stop`."""
    for low in range(start * _SPAN, stop * _SPAN, _SPAN):
        for tile in range(max(first_tile, low // lanes), end_tile):
            high = min(low + _SPAN, tile * lanes)
            unfinished = sums.unfinished[low:high]
            for piece in range(layout.pieces[tile], layout.pieces[tile + 1]):
                slot = slots[piece - layout.pieces[first_tile], low:high]
                for row in range(len(slot)):
                    unfinished[row] += slot[row]
                cluster = layout.labels[tile * lanes] + piece - layout.pieces[tile]
                begin, end = layout.starts[cluster], layout.starts[cluster + 1]
                if end <= (tile + 1) * lanes:
                    _finish(unfinished, begin - low, end - begin, sums.own[low:high], sums.nearest[low:high])


@inlined
def _finish(summed: Array, first_member: int, size: int, own: Array, nearest: Array) -> None:
    for row in range(len(summed)):
        own[row] = summed[row] if row >= first_member else own[row]
        nearest[row] = nearest[row] if row >= first_member else min(nearest[row], summed[row] / size)
        summed[row] = 0
