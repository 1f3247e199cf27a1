"""A given matrix summed by cluster, with its rows visited in the matrix's own order.

The general route goes cluster by cluster, and would fetch each cache line, or page of a file, many times.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel
from gpu_kernels.backends.cpu.lookup import MatrixView, view_table
from gpu_kernels.backends.cpu.simd import item, prefetch
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, Progress
from gpu_kernels.metrics import Dissimilarities

_PAIR_NS = 0.7
_MAX_BLOCK_ROWS, _MAX_BLOCK_SUMS = 504, 1 << 17
_STREAMS = 8  # Rows that are read side by side, so that one sum's additions do not wait for each other.
_ROWS_AHEAD = 2


class _SortedRows(NamedTuple):
    """For each row, in ascending order of number. The pair i < j lies at `offsets[i] + numbers[j]`."""

    numbers: Array
    offsets: Array
    labels: Array
    successors: Array  # the first row with a greater number: a row may be repeated


def given_cluster_distances(
    rows: Array, matrix: Dissimilarities, starts: Array, threads: Threads, progress: Progress
) -> tuple[Array, Array]:
    """See `Points.cluster_distances`."""
    order, sizes = np.argsort(rows[:, 0], kind="stable"), np.diff(starts)
    numbers, labels = rows[order, 0].astype(np.int64), np.repeat(np.arange(len(sizes)), sizes)[order]
    offsets = matrix.position(numbers, np.zeros_like(numbers))
    table, walk = (
        view_table(matrix),
        _SortedRows(numbers, offsets, labels, numbers.searchsorted(numbers, "right")),
    )
    height = min(_MAX_BLOCK_ROWS, max(_STREAMS, _MAX_BLOCK_SUMS // len(sizes)))
    own, nearest = np.empty((2, len(rows)))

    def sum_blocks(start: int, stop: int) -> None:
        for first in range(start * height, stop * height, height):
            block = order[first : first + height]
            sums = np.zeros((len(sizes), len(block)))
            _add_by_label(table, walk, first, sums)
            own_cells = labels[first : first + height], np.arange(len(block))
            own[block], sums[own_cells] = sums[own_cells], np.inf
            nearest[block] = (sums / sizes[:, None]).min(axis=0)

    n_blocks = -(-len(rows) // height)
    threads.run(
        sum_blocks, n_blocks, height * len(rows) * _PAIR_NS, lambda done: progress("silhouette", done)
    )
    return own, nearest


@kernel
def _add_by_label(table: MatrixView, walk: _SortedRows, first: int, sums: Array) -> None:
    """`sums` is (k, rows from `first` on). Each takes its terms in ascending order of row."""
    if len(table.singles):
        _add_earlier(table.singles, walk, first, sums)
        _add_later(table.singles, walk, first, sums)
    else:
        _add_earlier(table.doubles, walk, first, sums)
        _add_later(table.doubles, walk, first, sums)


@inlined
def _add_earlier(values: Array, walk: _SortedRows, first: int, sums: Array) -> None:
    end = first + sums.shape[1]
    for row in range(end):
        ahead = walk.offsets[min(row + _ROWS_AHEAD, end - 1)]
        for other in range(first, end, _STREAMS):
            prefetch(values, ahead + item(walk.numbers, other))
        begin, offset = max(first, walk.successors[row]), walk.offsets[row]
        numbers, targets = walk.numbers[begin:end], sums[walk.labels[row], begin - first :]
        for other in range(len(numbers)):
            targets[other] += item(values, offset + numbers[other])


@inlined
def _add_later(values: Array, walk: _SortedRows, first: int, sums: Array) -> None:
    n_rows, end = len(walk.numbers), first + sums.shape[1]
    for begin in range(first, end, _STREAMS):
        # From here on, every row of a whole group has a pair.
        common = walk.successors[begin + _STREAMS - 1] if begin + _STREAMS <= end else n_rows
        for row in range(begin, min(begin + _STREAMS, end)):
            for other in range(walk.successors[row], common):
                sums[walk.labels[other], row - first] += item(values, walk.offsets[row] + walk.numbers[other])
        offsets = walk.offsets[begin:]
        for other in range(common, n_rows):
            number, targets = item(walk.numbers, other), sums[item(walk.labels, other), begin - first :]
            for stream in range(_STREAMS):
                targets[stream] += item(values, offsets[stream] + number)
