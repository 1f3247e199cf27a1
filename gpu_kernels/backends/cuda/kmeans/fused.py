"""The search without tensor cores: one launch labels and sums for a whole batch."""

import math
from functools import partial
from itertools import accumulate

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, round_up
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import RunBatch, RunSlots
from gpu_kernels.backends.cuda.kmeans.screen import Frame, ScreenCopy, choose_frame
from gpu_kernels.backends.cuda.rows import as_rows
from gpu_kernels.metrics import Reduction

_SOURCE = Source(__file__, "fused.cu")
_TILE = _SOURCE.kernel("tile_rows")
_GROUP_CENTERS = _SOURCE.kernel("group_centers")
_STEP = _SOURCE.kernel("fused_step", [Reduction.SQUARES, Reduction.ABSOLUTE])
_THREADS = _SOURCE.constant("THREADS")
_TILE_ROWS = _SOURCE.constant("TILE_ROWS")
_GROUP = _SOURCE.constant("GROUP")
_EXTRA_LINES = _SOURCE.constant("EXTRA_LINES")
_BLOCKS_PER_MULTIPROCESSOR = _SOURCE.constant("BLOCKS_PER_MULTIPROCESSOR")
_WARPS = _THREADS // _SOURCE.constant("WARP")


def score_rounding(d: int) -> float:
    """A score's relative error: d float32 sums, and a few roundings of its inputs and its threshold."""
    return math.expm1((d + 8) * 2.0**-24)


class FusedSearch:
    """With `shared_sums`, each block gathers its changes to the cluster sums in shared memory."""

    def __init__(self, batch: RunBatch, *, shared_sums: bool) -> None:
        self._batch = batch
        gpu, d = batch.gpu, batch.points.n_features
        self._frame = choose_frame(batch.points)
        self._sums = batch.sums._replace(n_shared_cells=batch.sums.cells.size if shared_sums else 0)
        *firsts, n_groups = accumulate((ceil_div(run.k, _GROUP) for run in batch.runs), initial=0)
        values = gpu.empty((n_groups, d + _EXTRA_LINES, _GROUP), np.float32)
        self._groups = (values, gpu.upload(np.array(firsts, np.int32)), score_rounding(d))
        self._copy = ScreenCopy(
            "k-means tiles", _TILE_ROWS, [((d, _TILE_ROWS), np.float32)], partial(_tile, gpu, self._frame)
        )

    def centers_moved(self, runs: RunSlots, *, by_shifts: bool) -> None:
        batch = self._batch
        grid = (ceil_div(round_up(runs.max_k, _GROUP), _WARPS), len(runs.members))
        arguments = (
            batch.targets,
            batch.points.n_features,
            runs.on_device,
            self._frame,
            batch.rule.reduction,
        )
        batch.gpu.launch(_GROUP_CENTERS, grid, _THREADS, *arguments, self._groups)

    def assign(self, runs: RunSlots) -> None:
        batch, gpu = self._batch, self._batch.gpu
        max_blocks = _BLOCKS_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors
        shared_bytes = self._sums.n_shared_cells * self._sums.cells.dtype.itemsize
        for chunk, (tiles,) in self._copy.chunks(batch.points):
            n_blocks = min(ceil_div(len(chunk.rows), _WARPS * _TILE_ROWS), max_blocks)
            arguments = (tiles, self._groups, runs.on_device, batch.lloyd_arrays(chunk, self._sums))
            gpu.launch(_STEP[batch.rule.reduction], n_blocks, _THREADS, *arguments, shared_bytes=shared_bytes)


def _tile(gpu: Gpu, frame: Frame, rows: DeviceArray, out: tuple[DeviceArray, ...]) -> None:
    gpu.launch(_TILE, ceil_div(len(rows), _TILE_ROWS), _TILE_ROWS, as_rows(rows), frame, *out)
