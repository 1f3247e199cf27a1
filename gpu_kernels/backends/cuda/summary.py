"""Each column's statistics, in one pass."""

import numpy as np

from gpu_kernels.backends.cuda.arrays import ceil_div
from gpu_kernels.backends.cuda.kernel import ROW_DTYPES, Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.interface import Summary

_SOURCE = Source(__file__, "summary.cu")
_SUMMARIZE = _SOURCE.kernel("summarize_columns", ROW_DTYPES)
_THREADS = _SOURCE.constant("THREADS")
_N_STATISTICS = _SOURCE.constant("N_STATISTICS")
_MAX_THREAD_BLOCKS = 1024
_MIN_BLOCK_ROWS = 256


def summarize(points: DeviceRows) -> Summary:
    gpu, n, d = points.gpu, points.n_rows, points.n_features
    tile_width = min(d, _THREADS)
    n_tiles = ceil_div(d, tile_width)
    block_rows = points.summation_block(ceil_div(_MAX_THREAD_BLOCKS, n_tiles), _MIN_BLOCK_ROWS)
    partials = gpu.empty((ceil_div(n, block_rows), _N_STATISTICS, d), np.float64)
    for start, stop, rows in points.chunks(block_rows):
        grid = (ceil_div(stop - start, block_rows), n_tiles)
        arguments = (rows, len(rows), d, block_rows, tile_width, partials[start // block_rows :])
        gpu.launch(_SUMMARIZE[rows.dtype], grid, _THREADS, *arguments)
    low, high, smallest, offsets, squared_offsets = gpu.download(partials).swapaxes(0, 1)

    # The variance is the spread within the blocks plus the spread between their means.
    counts = np.minimum(block_rows, n - np.arange(0, n, block_rows))[:, None]
    origins = points.rows[::block_rows].astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        block_means = origins - origins[0] + offsets / counts
        mean = (counts * block_means).sum(axis=0) / n
        within = np.maximum(squared_offsets - offsets**2 / counts, 0)
        variance = (within + counts * (block_means - mean) ** 2).sum(axis=0) / n
        return Summary(low.min(axis=0), high.max(axis=0), origins[0] + mean, variance, smallest.min(axis=0))
