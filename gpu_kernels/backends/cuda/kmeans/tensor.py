"""The search on tensor cores, one run at a time, of only the rows whose label could have changed."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, round_up
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import RunBatch, RunSlot, RunSlots
from gpu_kernels.backends.cuda.kmeans.fp16 import Fp16Rows, as_fp16, convert_centers, empty_centers, fp16_copy
from gpu_kernels.backends.cuda.kmeans.screen import choose_frame
from gpu_kernels.backends.cuda.kmeans.worklist import (
    UNKNOWN_DRIFTS,
    Worklist,
    empty_drifts,
    empty_worklist,
    list_unsettled,
    rank_drifts,
    settle_listed,
    worklist_row_bytes,
)
from gpu_kernels.backends.cuda.rows import Chunk

_SOURCE = Source(__file__, "tensor.cu")
_TILE_ROWS = _SOURCE.constant("TILE_ROWS")
_WARP_SPAN = _SOURCE.constant("WARP_SPAN")
_WARP = _SOURCE.constant("WARP")


class TensorTiling(NamedTuple):
    """The template arguments of `ScoreTiles`."""

    warps_across: int
    depth: int
    stages: int

    @property
    def threads(self) -> int:
        return _TILE_ROWS // _WARP_SPAN * self.warps_across * _WARP

    @property
    def centers(self) -> int:
        return self.warps_across * _WARP_SPAN

    @property
    def shared_bytes(self) -> int:
        return self.stages * (_TILE_ROWS + self.centers) * self.depth * np.dtype(np.float16).itemsize


# Two blocks share a multiprocessor, so one ranks its scores while the other multiplies.
NARROW = TensorTiling(warps_across=2, depth=32, stages=4)
_NARROW_BLOCKS_PER_MULTIPROCESSOR = 2
# Long rows outgrow L2. This reads each of them half as often, and meets at half as many barriers.
WIDE = TensorTiling(warps_across=4, depth=64, stages=3)

_FIND_NEAREST = _SOURCE.kernel("find_nearest", [NARROW, WIDE])
_COLLECT_CANDIDATES = _SOURCE.kernel("collect_candidates", [NARROW])

# With fewer tiles of centres, a pass over the fastest tile would cost about what it saves.
_MIN_TILES_FOR_FASTEST = 3


class _RunState:
    """What the search keeps for one run."""

    def __init__(self, batch: RunBatch, run: RunSlot, tiling: TensorTiling, pitch: int) -> None:
        gpu, n_tiles = batch.gpu, ceil_div(run.k, tiling.centers)
        n_fastest = tiling.centers if n_tiles >= _MIN_TILES_FOR_FASTEST else 0
        self.centers = empty_centers(gpu, n_tiles * tiling.centers, pitch)
        self.fastest = empty_centers(gpu, n_fastest, pitch)
        self.bounds = gpu.empty((batch.points.n_rows, 2), np.float32)
        self.has_current_bounds = False
        self.ranked_drifts = empty_drifts(gpu, run.k, n_fastest)
        # `ranked_drifts`, if they cover all that the centres did since the bounds were last current.
        self.drifts = UNKNOWN_DRIFTS


class TensorSearch:
    def __init__(self, batch: RunBatch, tiling: TensorTiling) -> None:
        self._batch, self._tiling = batch, tiling
        pitch = round_up(batch.points.n_features, tiling.depth)
        self._frame = choose_frame(batch.points)
        self._copy = fp16_copy(batch.gpu, self._frame, pitch, _TILE_ROWS)
        self._states = {run: _RunState(batch, run, tiling, pitch) for run in batch.runs}

    def centers_moved(self, runs: RunSlots, *, by_shifts: bool) -> None:
        batch, gpu = self._batch, self._batch.gpu
        for run in runs.members:
            state = self._states[run]
            convert_centers(gpu, self._frame, batch.targets[run.span], state.centers)
            state.drifts = UNKNOWN_DRIFTS
            if by_shifts and state.has_current_bounds:
                state.drifts, shifts = state.ranked_drifts, batch.shifts[run.span]
                rank_drifts(gpu, shifts, self._frame.scale, state.centers, state.fastest, state.drifts)
            state.has_current_bounds = False

    def assign(self, runs: RunSlots) -> None:
        points = self._batch.points
        for chunk, arrays in self._copy.chunks(points, worklist_row_bytes(runs.max_k, points.n_features)):
            for run in runs.members:
                self._assign_chunk(run, chunk, as_fp16(*arrays))
        for run in runs.members:
            self._states[run].has_current_bounds = True

    def _assign_chunk(self, run: RunSlot, chunk: Chunk, rows: Fp16Rows) -> None:
        batch, gpu, state = self._batch, self._batch.gpu, self._states[run]
        span = slice(chunk.start, chunk.stop)
        labels = batch.labels[run.number][span]
        work = empty_worklist(gpu, labels, state.bounds[span], run.k, batch.points.n_features)
        list_unsettled(gpu, work, run.k, state.drifts)
        if state.drifts.n_fastest:
            self._find_nearest(rows, state.fastest, state.drifts.n_fastest, work, state.drifts.labels)
        self._find_nearest(rows, state.centers, run.k, work, None)
        self._collect_candidates(rows, state.centers, run.k, work)
        settle_listed(gpu, work, run, batch.lloyd_arrays(chunk, batch.sums))

    def _find_nearest(
        self, rows: Fp16Rows, centers: Fp16Rows, k: int, work: Worklist, fastest_labels: DeviceArray | None
    ) -> None:
        tiling, arguments = self._tiling, (rows, centers, k, work, fastest_labels)
        # Only the device knows how long a list is, so the grid allows for all the rows.
        n_blocks = ceil_div(len(work.labels), _TILE_ROWS)
        self._batch.gpu.launch(
            _FIND_NEAREST[tiling], n_blocks, tiling.threads, *arguments, shared_bytes=tiling.shared_bytes
        )

    def _collect_candidates(self, rows: Fp16Rows, centers: Fp16Rows, k: int, work: Worklist) -> None:
        gpu, arguments = self._batch.gpu, (rows, centers, k, work)
        n_blocks = _NARROW_BLOCKS_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors
        gpu.launch(
            _COLLECT_CANDIDATES[NARROW],
            n_blocks,
            NARROW.threads,
            *arguments,
            shared_bytes=NARROW.shared_bytes,
        )
