"""Each cluster's size and sum of rows, kept up to date by touching only the rows that moved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros, inlined, kernel
from gpu_kernels.backends.cpu.rows import CHUNK, RowView, prefetch_cell, prefetch_row, read
from gpu_kernels.backends.cpu.screen import TILE, Screen
from gpu_kernels.backends.cpu.simd import Vec, bits, first_lane, fma, full, load, store
from gpu_kernels.common import Array
from gpu_kernels.interface import Summary
from gpu_kernels.interface.center_routes import count_lloyd_blocks

# A sum has 106 bits. While a column's magnitudes span no more than this, a large value that joins and
# leaves a cluster costs the small ones none of their digits. Otherwise every pass sums afresh.
_MAX_RANGE_IN_PLACE = 2.0**40
_QUEUE_ROWS = 1024
_PREFETCH_ROWS = 16
_HIGH, _LOW = 0, 1


class _Blocks(NamedTuple):
    counted: Array  # (runs, padded n): the labels that the sums reflect; −1 at first
    sums: Array  # (runs, blocks, k, 2, padded d): each a float64 and its rounding error
    sizes: Array  # (runs, blocks, k)
    n_moved: Array  # (runs, blocks)
    are_stale: Array  # (runs, k): whether a cluster's centre may differ from the one that its rows give


def _must_sum_afresh(summary: Summary) -> bool:
    return bool((np.maximum(-summary.low, summary.high) > _MAX_RANGE_IN_PLACE * summary.smallest).any())


class ClusterSums:
    def __init__(self, screen: Screen, k: int, labels: Array, *, with_sums: bool) -> None:
        """`labels` has a row for each run, padded to whole tiles."""
        self._screen, self._labels = screen, labels
        n_runs, n_rows = len(labels), screen.rows.n_rows
        n_blocks = count_lloyd_blocks(n_rows, k)
        self._blocks = _Blocks(
            np.full(labels.shape, -1, np.int32),
            aligned_zeros((n_runs, n_blocks, k, 2, screen.width if with_sums else 0), np.float64),
            np.zeros((n_runs, n_blocks, k), np.int64),
            np.zeros((n_runs, n_blocks), np.int64),
            np.ones((n_runs, k), bool),
        )
        self._afresh = with_sums and _must_sum_afresh(screen.summary)
        self._n_moved = n_rows

    def recount(self, runs: Sequence[int]) -> list[tuple[int, int]]:
        """Catch up with the labels. Returns each run's numbers of moved rows and of empty clusters."""
        rows, blocks, chosen = self._screen.rows, self._blocks, np.array(runs, np.int64)
        n_blocks = blocks.sizes.shape[1]

        def task(start: int, stop: int) -> None:
            queue = np.empty(_QUEUE_ROWS, np.int64)
            _recount(start, stop, chosen, rows, self._labels, self._afresh, queue, blocks)

        n_summed = rows.n_rows if self._afresh else self._n_moved
        run_ns = rows.n_rows / 8 + n_summed * (20 + rows.n_features / 2)
        self._screen.threads.run(task, len(runs) * n_blocks, run_ns / n_blocks)
        n_moved, sizes = blocks.n_moved[chosen].sum(axis=1).tolist(), blocks.sizes[chosen].sum(axis=1)
        self._n_moved = max(n_moved, default=0)
        return list(zip(n_moved, (sizes == 0).sum(axis=1).tolist(), strict=True))

    def sizes(self, run: int) -> Array:
        return np.asarray(self._blocks.sizes[run].sum(axis=0))

    def mark_stale(self, run: int) -> None:
        self._blocks.are_stale[run] = True

    def take_stale(self, run: int) -> Array:
        """The clusters whose centres must be found again, which the caller now does."""
        clusters = np.flatnonzero(self._blocks.are_stale[run])
        self._blocks.are_stale[run] = False
        return clusters

    def write_means(self, runs: Array, centers: Array) -> None:
        """Overwrite the stale ones among these runs' (runs, k, padded d) `centers`."""
        self._divide(runs, self._blocks.sums, self._blocks.sizes, self._blocks.are_stale, centers)

    def means(self, run: int) -> Array:
        sums, sizes = self._blocks.sums[run, None], self._blocks.sizes[run, None]
        means = np.empty((1, sums.shape[2], sums.shape[4]))
        self._divide(np.zeros(1, np.int64), sums, sizes, np.ones(means.shape[:2], bool), means)
        return means[0, :, : self._screen.rows.n_features]

    def _divide(self, runs: Array, sums: Array, sizes: Array, are_due: Array, means: Array) -> None:
        _, n_blocks, k, _, width = sums.shape
        self._screen.threads.run(
            lambda start, stop: _divide(start, stop, runs, sums, sizes, are_due, means),
            k,
            1 + len(runs) * n_blocks * width / 2,
        )


@kernel
def _recount(
    start: int,
    stop: int,
    runs: Array,
    rows: RowView,
    all_labels: Array,
    afresh: bool,
    queue: Array,
    blocks: _Blocks,
) -> None:
    n_tiles, n_blocks = all_labels.shape[1] // TILE, blocks.sizes.shape[1]
    for number in range(start, stop):
        run, block = runs[number // n_blocks], number % n_blocks
        labels, counted, are_stale = all_labels[run], blocks.counted[run], blocks.are_stale[run]
        sums, sizes = blocks.sums[run, block], blocks.sizes[run, block]
        if afresh:
            sums[:], sizes[:] = 0, 0
        n_moved = 0
        tile, end = n_tiles * block // n_blocks, n_tiles * (block + 1) // n_blocks
        while tile < end:
            # Moved rows are scattered. Listing them first lets their fetches overlap.
            n_queued = 0
            while tile < end and n_queued + TILE <= len(queue):
                first = tile * TILE
                lanes = bits(load(labels, first, TILE) != load(counted, first, TILE))
                lanes = bits(full(0, TILE, np.int32) == 0) if afresh else lanes
                while lanes:
                    queue[n_queued] = first + first_lane(lanes)
                    n_queued += queue[n_queued] < rows.n_rows
                    lanes &= lanes - 1
                tile += 1

            for index in range(min(_PREFETCH_ROWS, n_queued)):
                prefetch_row(rows, queue[index])
            for index in range(n_queued):
                prefetch_row(rows, queue[min(index + _PREFETCH_ROWS, n_queued - 1)])
                row, upcoming = queue[index], queue[min(index + 2, n_queued - 1)]
                old, new = counted[row], labels[row]
                if old >= 0 and not afresh:
                    _add_row(rows, row, upcoming, -1, sums, sizes, old)
                _add_row(rows, row, upcoming, 1, sums, sizes, new)
                counted[row] = new
                n_moved += old != new
                # Reading first keeps the threads from fighting over these cache lines.
                if not (are_stale[max(old, 0)] & are_stale[new]):
                    are_stale[max(old, 0)] = are_stale[new] = True
        blocks.n_moved[run, block] = n_moved


@inlined
def _add_row(
    rows: RowView, row: int, upcoming: int, sign: int, sums: Array, sizes: Array, cluster: int
) -> None:
    sizes[cluster] += sign
    for column in range(0, sums.shape[2], CHUNK):
        prefetch_cell(rows, upcoming, column)  # `prefetch_row` fetches only the start of a wide row.
        # Read first: a load stalls behind a store that lies a whole number of pages away.
        low = load(sums, (cluster, _LOW, column), CHUNK)
        high, error = _two_sum(load(sums, (cluster, _HIGH, column), CHUNK), read(rows, row, column) * sign)
        store(sums, (cluster, _HIGH, column), high)
        store(sums, (cluster, _LOW, column), low + error)


@inlined
def _two_sum(left: Vec, right: Vec) -> tuple[Vec, Vec]:
    """Knuth's sum: the rounded result, and exactly what the rounding lost."""
    rounded = left + right
    right_part = rounded - left
    return rounded, (left - (rounded - right_part)) + (right - right_part)


@kernel
def _divide(
    start: int, stop: int, runs: Array, sums: Array, sizes: Array, are_due: Array, means: Array
) -> None:
    for run in runs:
        for cluster in range(start, stop):
            if not are_due[run, cluster]:
                continue
            are_due[run, cluster] = False
            size = sizes[run, :, cluster].sum()
            for column in range(0, means.shape[2], CHUNK):
                store(means, (run, cluster, column), _mean_of(sums[run], cluster, column, size))


@inlined
def _mean_of(sums: Array, cluster: int, column: int, size: int) -> Vec:
    """A chunk of one cluster's mean, from the sums of all blocks."""
    high = low = full(0, CHUNK, np.float64)
    for block in range(len(sums)):
        high, error = _two_sum(high, load(sums, (block, cluster, _HIGH, column), CHUNK))
        low += error + load(sums, (block, cluster, _LOW, column), CHUNK)
    # One correction makes the mean of identical rows that very row.
    mean = (high + low) / size
    return mean + (fma(mean, -size, high) + low) / size
