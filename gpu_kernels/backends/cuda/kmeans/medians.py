"""Each cluster's exact column medians."""

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import RunBatch, RunSlots
from gpu_kernels.backends.cuda.rows import as_rows

_SOURCE = Source(__file__, "medians.cu")
_COUNT_DIGITS = _SOURCE.kernel("count_digits")
_FIX_DIGIT = _SOURCE.kernel("fix_digit")
_THREADS = _SOURCE.constant("THREADS")
_DIGIT_BITS = _SOURCE.constant("DIGIT_BITS")
_N_DIGITS = 1 << _DIGIT_BITS
_MAX_SHARED_BYTES = 48 << 10
_BLOCKS_PER_MULTIPROCESSOR = 8
_MIN_THREAD_VALUES = 16  # so that clearing and adding up a block's counts is a small part of its work


def find_medians(batch: RunBatch, runs: RunSlots, out: DeviceArray) -> None:
    """Write the medians of `runs` to their places in `out`, which has the shape of the centres."""
    gpu, points, n_runs = batch.gpu, batch.points, len(runs.members)
    prefixes, counts = gpu.zeros(out.size, np.uint64), gpu.zeros((_N_DIGITS, out.size), np.uint64)
    ranks, successors = gpu.empty(out.size, np.uint64), gpu.empty(out.size, np.uint64)
    gpu.fill_bytes(successors, 0xFF)
    run_cells = runs.max_k * points.n_features
    count_bytes = run_cells * _N_DIGITS * np.dtype(np.uint32).itemsize
    in_shared = count_bytes <= _MAX_SHARED_BYTES
    max_blocks = _BLOCKS_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors

    key_bits = 8 * points.rows.itemsize
    for shift in reversed(range(0, key_bits, _DIGIT_BITS)):
        selection = (prefixes, ranks, successors, counts, out.size, key_bits, shift)
        for chunk in points.chunks(_THREADS):
            grid = (min(ceil_div(chunk.rows.size, _THREADS * _MIN_THREAD_VALUES), max_blocks), n_runs)
            arguments = (as_rows(chunk.rows), batch.labels_of(chunk), runs.on_device, selection, in_shared)
            gpu.launch(_COUNT_DIGITS, grid, _THREADS, *arguments, shared_bytes=count_bytes * in_shared)
        grid = (ceil_div(run_cells, _THREADS), n_runs)
        gpu.launch(_FIX_DIGIT, grid, _THREADS, runs.on_device, batch.sums, selection, out)
