"""Read one run's sizes, labels and costs off the device."""

import numpy as np

from gpu_kernels.backends.cuda.arrays import ceil_div
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import RunBatch, RunSlot
from gpu_kernels.backends.cuda.rows import as_rows
from gpu_kernels.common import Array

_SOURCE = Source(__file__, "results.cu")
_MEASURE_COSTS = _SOURCE.kernel("measure_costs")
_RENUMBER_LABELS = _SOURCE.kernel("renumber_labels", [np.uint8, np.int32])
_GATHER_SIZES = _SOURCE.kernel("gather_sizes")
_THREADS = _SOURCE.constant("THREADS")
_MAX_SUMMED_BLOCKS = 4096
_RENUMBERED_AT_ONCE = 1 << 26


def read_sizes(batch: RunBatch, run: RunSlot) -> Array:
    sizes = batch.gpu.empty(run.k, np.int64)
    batch.gpu.launch(_GATHER_SIZES, ceil_div(run.k, _THREADS), _THREADS, batch.sums, run, sizes)
    return batch.gpu.download(sizes)


def read_labels(batch: RunBatch, run: RunSlot, numbering: Array) -> Array:
    gpu, out = batch.gpu, np.empty(batch.points.n_rows, np.int32)
    # Bytes cross the bus, and the host's caches, faster.
    dtype = np.uint8 if np.min_scalar_type(np.max(numbering)) == np.uint8 else np.int32
    numbers = gpu.upload(np.asarray(numbering, dtype))
    for start in range(0, len(out), _RENUMBERED_AT_ONCE):
        span = slice(start, start + _RENUMBERED_AT_ONCE)
        labels = batch.labels[run.number][span]
        n, renumbered = len(labels), gpu.empty(len(labels), dtype)
        gpu.launch(_RENUMBER_LABELS[dtype], ceil_div(n, _THREADS), _THREADS, labels, n, numbers, renumbered)
        gpu.download(renumbered, out[span], widen=True)
    return out


def sum_costs(batch: RunBatch, run: RunSlot, out: Array | None = None) -> float:
    """Return the sum of the rows' costs. `out`, if given, receives each of them."""
    gpu, points = batch.gpu, batch.points
    block_rows = points.summation_block(_MAX_SUMMED_BLOCKS, _THREADS)
    sums = gpu.empty(ceil_div(points.n_rows, block_rows), np.float64)
    for start, stop, rows in points.chunks(block_rows, scratch_per_row=0 if out is None else out.itemsize):
        costs = None if out is None else gpu.empty(len(rows), np.float64)
        inputs = (
            as_rows(rows),
            batch.labels[run.number][start:],
            batch.targets[run.span],
            batch.rule.reduction,
        )
        outputs = (costs, sums[start // block_rows :])
        gpu.launch(_MEASURE_COSTS, ceil_div(len(rows), block_rows), _THREADS, *inputs, block_rows, *outputs)
        if out is not None and costs is not None:
            gpu.download(costs, out[start:stop])
    return float(gpu.download(sums).sum())
