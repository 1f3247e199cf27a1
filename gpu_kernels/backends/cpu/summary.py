"""Column statistics in one pass."""

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, kernel, round_up
from gpu_kernels.backends.cpu.rows import CHUNK, Rows, prefetch_cell, read
from gpu_kernels.backends.cpu.simd import (
    absolute,
    fma,
    full,
    load,
    maximum,
    minimum,
    store,
    store_lanes,
    where,
)
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array
from gpu_kernels.interface import Summary

_LOW, _HIGH, _SUM, _SQUARES, _SMALLEST = range(5)  # in the order of `Summary`
_MAX_BLOCKS = 64
_MIN_BLOCK_ROWS = 1024
# Rows that one chunk of columns sums in registers. More would be too many streams to prefetch.
_STRIP_ROWS = 6


def summarize(array: Array, rows: Rows, threads: Threads) -> Summary:
    n_rows, n_features = array.shape
    n_blocks = min(_MAX_BLOCKS, -(-n_rows // _MIN_BLOCK_ROWS))
    blocks = aligned_empty((n_blocks, 5, round_up(n_features, CHUNK)), np.float64)
    threads.run(lambda start, stop: _scan(start, stop, rows, blocks), n_blocks, array.size / n_blocks / 4)
    out = np.empty((5, n_features))
    _merge(blocks, rows, out)
    return Summary(out[_LOW], out[_HIGH], out[_SUM], out[_SQUARES], out[_SMALLEST])


@kernel
def _merge(blocks: Array, rows: Rows, out: Array) -> None:
    """The sums become the mean, and the squares the variance."""
    for column in range(0, rows.n_features, CHUNK):
        low = smallest = full(np.inf, CHUNK, np.float64)
        high, sums = 0 - low, full(0, CHUNK, np.float64)
        squares, count = sums, rows.n_features - column
        for block in range(len(blocks)):
            low = minimum(low, load(blocks, (block, _LOW, column), CHUNK))
            high = maximum(high, load(blocks, (block, _HIGH, column), CHUNK))
            sums += load(blocks, (block, _SUM, column), CHUNK)
            squares += load(blocks, (block, _SQUARES, column), CHUNK)
            smallest = minimum(smallest, load(blocks, (block, _SMALLEST, column), CHUNK))
        offset = sums / rows.n_rows
        store_lanes(out, (_LOW, column), low, 0, count)
        store_lanes(out, (_HIGH, column), high, 0, count)
        store_lanes(out, (_SUM, column), read(rows, 0, column) + offset, 0, count)
        store_lanes(out, (_SQUARES, column), maximum(0, squares / rows.n_rows - offset * offset), 0, count)
        store_lanes(out, (_SMALLEST, column), smallest, 0, count)


@kernel
def _scan(start: int, stop: int, rows: Rows, blocks: Array) -> None:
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
