"""The lists of worklist.cuh, and the kernels that open and close one."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import Books, Run

_SOURCE = Source(__file__, "worklist.cu")
_LIST = _SOURCE.kernel("list_unsettled")
_SETTLE = _SOURCE.kernel("settle_listed")
_THREADS = _SOURCE.constant("THREADS")
_BLOCK_ROWS = _SOURCE.constant("BLOCK_ROWS")
_N_COUNTS = _SOURCE.constant("N_COUNTS")
_WORD_BITS = 32
_MAX_WORDS = _SOURCE.constant("WARP")


class Worklist(NamedTuple):
    margins: DeviceArray
    counts: DeviceArray
    rows: DeviceArray
    verdicts: DeviceArray
    close_rows: DeviceArray
    thresholds: DeviceArray
    rivals: DeviceArray
    n_words: int


def worklist_row_bytes(k: int, d: int) -> int:
    return 4 * (4 + _rival_words(k, d))


def empty_worklist(gpu: Gpu, margins: DeviceArray, k: int, d: int) -> Worklist:
    """Lists with room for every row of `margins` to be a close call."""
    n, n_words = len(margins), _rival_words(k, d)
    rows, verdicts, close_rows = (gpu.empty(n, np.int32) for _ in range(3))
    thresholds, rivals = gpu.empty(n, np.float32), gpu.empty((n, n_words), np.uint32)
    counts = gpu.zeros(_N_COUNTS, np.int32)
    return Worklist(margins, counts, rows, verdicts, close_rows, thresholds, rivals, n_words)


def list_unsettled(
    gpu: Gpu, work: Worklist, labels: DeviceArray, shifts: DeviceArray | None, scale: float
) -> None:
    """List the rows whose margin may not outlast `shifts`, or without those all the rows."""
    n, k = len(labels), 0 if shifts is None else len(shifts)
    gpu.launch(_LIST, ceil_div(n, _BLOCK_ROWS), _THREADS, labels, n, shifts, k, scale, work)


def settle_listed(gpu: Gpu, work: Worklist, run: Run, books: Books) -> None:
    gpu.launch(_SETTLE, ceil_div(books.rows.n, _THREADS), _THREADS, work, run, books)


def _rival_words(k: int, d: int) -> int:
    """A bit for each centre, unless that would take more room than the row does in half precision."""
    return min(ceil_div(k, _WORD_BITS), ceil_div(d, 2), _MAX_WORDS)
