"""Each cluster's size and sum of rows, kept up to date by touching only the rows that moved."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_zeros, inlined, kernel
from gpu_kernels.backends.cpu.rows import CHUNK, Rows, prefetch_row, read
from gpu_kernels.backends.cpu.screen import TILE, Screen
from gpu_kernels.backends.cpu.simd import Vec, bits, first_lane, fma, full, load, store
from gpu_kernels.common import Array

# Each block of rows has its own sums, so that their order does not depend on the threads.
_MAX_BLOCKS, _MIN_BLOCK_ROWS, _MIN_ROWS_PER_SUM = 64, 4096, 32
# A sum has 106 bits. While a column's magnitudes span no more than this, a large value that joins and
# leaves a cluster costs the small ones none of their digits. Otherwise every pass sums afresh.
_MAX_RANGE_IN_PLACE = 2.0**40
_QUEUE_ROWS = 1024
_PREFETCH_ROWS = 16
_HIGH, _LOW = 0, 1


class _Blocks(NamedTuple):
    counted: Array  # the labels that the sums reflect; −1 at first
    sums: Array  # (blocks, k, 2, padded d): each a float64 and its rounding error
    sizes: Array  # (blocks, k)
    n_moved: Array  # (blocks,)


class Tally:
    def __init__(self, screen: Screen, k: int, labels: Array, *, with_sums: bool) -> None:
        """`labels` is padded to whole tiles."""
        self._screen, self._labels = screen, labels
        n_rows, summary = screen.rows.n_rows, screen.summary
        n_blocks = min(max(1, n_rows // max(_MIN_BLOCK_ROWS, _MIN_ROWS_PER_SUM * k)), _MAX_BLOCKS)
        self._blocks = _Blocks(
            np.full(len(labels), -1, np.int32),
            aligned_zeros((n_blocks, k, 2, screen.width if with_sums else 0), np.float64),
            np.zeros((n_blocks, k), np.int64),
            np.zeros(n_blocks, np.int64),
        )
        largest = np.maximum(-summary.low, summary.high)
        self._afresh = with_sums and bool((largest > _MAX_RANGE_IN_PLACE * summary.smallest).any())
        self._n_moved = n_rows

    def recount(self) -> int:
        """Catch up with the labels, and return how many have changed."""
        rows, blocks = self._screen.rows, self._blocks

        def task(start: int, stop: int) -> None:
            _recount(start, stop, rows, self._labels, self._afresh, np.empty(_QUEUE_ROWS, np.int64), blocks)

        expected_ns = rows.n_rows / 4 + self._n_moved * (10 + rows.n_features)
        self._screen.threads.run(task, len(blocks.sizes), expected_ns / len(blocks.sizes))
        self._n_moved = int(blocks.n_moved.sum())
        return self._n_moved

    def sizes(self) -> Array:
        return np.asarray(self._blocks.sizes.sum(axis=0))

    def means(self) -> Array:
        n_blocks, k, _, width = self._blocks.sums.shape
        means = np.empty((k, width))
        self._screen.threads.run(
            lambda start, stop: _divide(start, stop, self._blocks, means), k, n_blocks * width
        )
        return means[:, : self._screen.rows.n_features]


@kernel
def _recount(
    start: int, stop: int, rows: Rows, labels: Array, afresh: bool, queue: Array, blocks: _Blocks
) -> None:
    n_tiles, n_blocks = len(labels) // TILE, len(blocks.sizes)
    for block in range(start, stop):
        sums, sizes = blocks.sums[block], blocks.sizes[block]
        if afresh:
            sums[:], sizes[:] = 0, 0
        n_moved = 0
        tile, end = n_tiles * block // n_blocks, n_tiles * (block + 1) // n_blocks
        while tile < end:
            # Moved rows are scattered. Listing them first lets their fetches overlap.
            n_queued = 0
            while tile < end and n_queued + TILE <= len(queue):
                first = tile * TILE
                lanes = bits(load(labels, first, TILE) != load(blocks.counted, first, TILE))
                lanes = bits(full(0, TILE, np.int32) == 0) if afresh else lanes
                while lanes:
                    queue[n_queued] = first + first_lane(lanes)
                    n_queued += queue[n_queued] < rows.n_rows
                    lanes &= lanes - 1
                tile += 1

            for index in range(n_queued):
                prefetch_row(rows, queue[min(index + _PREFETCH_ROWS, n_queued - 1)])
                row = queue[index]
                old, new = blocks.counted[row], labels[row]
                if old >= 0 and not afresh:
                    _add_row(rows, row, -1, sums, sizes, old)
                _add_row(rows, row, 1, sums, sizes, new)
                blocks.counted[row] = new
                n_moved += old != new
        blocks.n_moved[block] = n_moved


@inlined
def _add_row(rows: Rows, row: int, sign: int, sums: Array, sizes: Array, cluster: int) -> None:
    sizes[cluster] += sign
    for column in range(0, sums.shape[2], CHUNK):
        high, error = _two_sum(load(sums, (cluster, _HIGH, column), CHUNK), read(rows, row, column) * sign)
        store(sums, (cluster, _HIGH, column), high)
        store(sums, (cluster, _LOW, column), load(sums, (cluster, _LOW, column), CHUNK) + error)


@inlined
def _two_sum(left: Vec, right: Vec) -> tuple[Vec, Vec]:
    """Knuth's sum: the rounded result, and exactly what the rounding lost."""
    rounded = left + right
    right_part = rounded - left
    return rounded, (left - (rounded - right_part)) + (right - right_part)


@kernel
def _divide(start: int, stop: int, blocks: _Blocks, means: Array) -> None:
    for cluster in range(start, stop):
        size = 0
        for block in range(len(blocks.sizes)):
            size += blocks.sizes[block, cluster]
        for column in range(0, means.shape[1], CHUNK):
            high = low = full(0, CHUNK, np.float64)
            for block in range(len(blocks.sizes)):
                high, error = _two_sum(high, load(blocks.sums, (block, cluster, _HIGH, column), CHUNK))
                low += error + load(blocks.sums, (block, cluster, _LOW, column), CHUNK)
            # One correction makes the mean of identical rows that very row.
            mean = (high + low) / size
            store(means, (cluster, column), mean + (fma(mean, -size, high) + low) / size)
