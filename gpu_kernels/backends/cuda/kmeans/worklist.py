"""The lists of worklist.cuh, and the kernels that open and close one."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import LloydArrays, RunSlot
from gpu_kernels.backends.cuda.kmeans.fp16 import Fp16Rows

_SOURCE = Source(__file__, "worklist.cu")
_RANK = _SOURCE.kernel("rank_drifts")
_LIST = _SOURCE.kernel("list_unsettled")
_SETTLE = _SOURCE.kernel("settle_listed")
_THREADS = _SOURCE.constant("THREADS")
_WARP = _SOURCE.constant("WARP")
_BLOCK_ROWS = _SOURCE.constant("BLOCK_ROWS")
_N_COUNTS = _SOURCE.constant("N_COUNTS")
_N_LISTS = 5  # of 4 bytes a row, beside the candidates
_WORD_BITS = 32


class Drifts(NamedTuple):
    """See worklist.cu."""

    by_label: DeviceArray | None
    by_rank: DeviceArray | None
    labels: DeviceArray | None
    n_fastest: int


UNKNOWN_DRIFTS = Drifts(None, None, None, 0)


class Worklist(NamedTuple):
    labels: DeviceArray
    bounds: DeviceArray
    counts: DeviceArray
    borderline_rows: DeviceArray
    listed_rows: DeviceArray
    outcomes: DeviceArray
    close_rows: DeviceArray
    thresholds: DeviceArray
    candidates: DeviceArray
    n_words: int


def empty_drifts(gpu: Gpu, k: int, n_fastest: int) -> Drifts:
    return Drifts(gpu.empty(k, np.float32), gpu.empty(k, np.float32), gpu.empty(k, np.int32), n_fastest)


def rank_drifts(
    gpu: Gpu, shifts: DeviceArray, scale: float, centers: Fp16Rows, fastest: Fp16Rows, out: Drifts
) -> None:
    k = len(shifts)
    gpu.launch(_RANK, ceil_div(k, _THREADS // _WARP), _THREADS, shifts, k, scale, centers, fastest, out)


def worklist_row_bytes(k: int, d: int) -> int:
    return 4 * (_N_LISTS + _candidate_words(k, d))


def empty_worklist(gpu: Gpu, labels: DeviceArray, bounds: DeviceArray, k: int, d: int) -> Worklist:
    """Lists with room for every row of `labels`, even if all are close calls."""
    n, n_words = len(labels), _candidate_words(k, d)
    borderline, listed, outcomes, close = (gpu.empty(n, np.int32) for _ in range(4))
    thresholds, candidates = gpu.empty(n, np.float32), gpu.empty((n, n_words), np.uint32)
    counts = gpu.empty(_N_COUNTS, np.int32)
    return Worklist(
        labels, bounds, counts, borderline, listed, outcomes, close, thresholds, candidates, n_words
    )


def list_unsettled(gpu: Gpu, work: Worklist, k: int, drifts: Drifts) -> None:
    """Start the lists afresh."""
    n = len(work.labels)
    gpu.fill_bytes(work.counts, 0)
    gpu.launch(_LIST, ceil_div(n, _BLOCK_ROWS), _THREADS, n, k, drifts, work)


def settle_listed(gpu: Gpu, work: Worklist, run: RunSlot, lloyd_arrays: LloydArrays) -> None:
    gpu.launch(_SETTLE, ceil_div(lloyd_arrays.rows.n, _THREADS), _THREADS, work, run, lloyd_arrays)


def _candidate_words(k: int, d: int) -> int:
    """A bit for each centre, up to a word for each lane and the room that the row takes in fp16."""
    return min(ceil_div(k, _WORD_BITS), _WARP, ceil_div(d, 2))
