"""Column statistics in one pass."""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, kernel, round_up
from gpu_kernels.backends.cpu.rows import CHUNK, RowView, prefetch_cell, read
from gpu_kernels.backends.cpu.simd import absolute, fma, load, maximum, minimum, store, where
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array
from gpu_kernels.interface import Summary

_LOW, _HIGH, _SUM, _SQUARES, _SMALLEST = range(5)
_MAX_BLOCKS = 64
_MIN_BLOCK_ROWS = 1024
# Rows that one chunk of columns sums in registers. More would be too many streams to prefetch.
_STRIP_ROWS = 6


def summarize(array: Array, rows: RowView, threads: Threads) -> Summary:
    n_rows, n_features = array.shape
    n_blocks = min(_MAX_BLOCKS, -(-n_rows // _MIN_BLOCK_ROWS))
    blocks = aligned_empty((n_blocks, 5, round_up(n_features, CHUNK)), np.float64)
    threads.run(lambda start, stop: _scan(start, stop, rows, blocks), n_blocks, array.size / n_blocks / 4)
    lows, highs, sums, squares, smallest = blocks[:, :, :n_features].swapaxes(0, 1)
    with np.errstate(invalid="ignore", over="ignore"):  # `Matrix` refuses such rows by their summary.
        offset = sums.sum(axis=0) / n_rows
        mean, variance = array[0] + offset, np.maximum(0, squares.sum(axis=0) / n_rows - offset**2)
    return Summary(lows.min(axis=0), highs.max(axis=0), mean, variance, smallest.min(axis=0))


@kernel
def _scan(start: int, stop: int, rows: RowView, blocks: Array) -> None:
    """Sums are about the first row, so that a large offset costs no digits."""
    for block in range(start, stop):
        for statistic, initial in enumerate((np.inf, -np.inf, 0.0, 0.0, np.inf)):
            blocks[block, statistic] = initial
        end = rows.n_rows * (block + 1) // len(blocks)
        for strip in range(rows.n_rows * block // len(blocks), end, _STRIP_ROWS):
            for column in range(0, rows.n_features, CHUNK):
                origin = read(rows, 0, column)
                low = load(blocks, (block, _LOW, column), CHUNK)
                high = load(blocks, (block, _HIGH, column), CHUNK)
                sums = load(blocks, (block, _SUM, column), CHUNK)
                squares = load(blocks, (block, _SQUARES, column), CHUNK)
                smallest = load(blocks, (block, _SMALLEST, column), CHUNK)
                for row in range(strip, min(strip + _STRIP_ROWS, end)):
                    prefetch_cell(rows, row + _STRIP_ROWS, column)
                    values = read(rows, row, column)
                    low, high = minimum(low, values), maximum(high, values)
                    offsets = values - origin
                    sums, squares = sums + offsets, fma(offsets, offsets, squares)
                    smallest = minimum(smallest, where(values == 0, np.inf, absolute(values)))
                store(blocks, (block, _LOW, column), low)
                store(blocks, (block, _HIGH, column), high)
                store(blocks, (block, _SUM, column), sums)
                store(blocks, (block, _SQUARES, column), squares)
                store(blocks, (block, _SMALLEST, column), smallest)
