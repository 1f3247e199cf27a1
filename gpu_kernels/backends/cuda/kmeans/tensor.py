"""The search on tensor cores, one run at a time, of only the rows whose label could have changed."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import ceil_div, round_up
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.kmeans.batch import Batch, Run, Runs
from gpu_kernels.backends.cuda.kmeans.halves import (
    Halves,
    as_halves,
    convert_centers,
    empty_centers,
    half_rows,
)
from gpu_kernels.backends.cuda.kmeans.screen import choose_frame
from gpu_kernels.backends.cuda.kmeans.worklist import (
    empty_worklist,
    list_unsettled,
    settle_listed,
    worklist_row_bytes,
)
from gpu_kernels.backends.cuda.rows import Chunk

_SOURCE = Source(__file__, "tensor.cu")
_TILE_ROWS = _SOURCE.constant("TILE_ROWS")
_WARP_SPAN = _SOURCE.constant("WARP_SPAN")
_WARP = _SOURCE.constant("WARP")


class Tiling(NamedTuple):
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
NARROW = Tiling(warps_across=2, depth=32, stages=4)
# Long rows outgrow L2. This reads each of them half as often, and meets at half as many barriers.
WIDE = Tiling(warps_across=4, depth=64, stages=3)

_FIND_NEAREST = _SOURCE.kernel("find_nearest", [NARROW, WIDE])
_COLLECT_RIVALS = _SOURCE.kernel("collect_rivals", [NARROW])


class TensorSearch:
    def __init__(self, batch: Batch, tiling: Tiling) -> None:
        self._batch, self._tiling = batch, tiling
        gpu, points = batch.gpu, batch.points
        pitch = round_up(points.n_features, tiling.depth)
        self._frame = choose_frame(points)
        self._copy = half_rows(gpu, self._frame, pitch, _TILE_ROWS)
        self._centers = [empty_centers(gpu, round_up(run.k, tiling.centers), pitch) for run in batch.runs]
        self._margins = gpu.empty((len(batch.runs), points.n_rows), np.float32)
        self._searched: set[Run] = set()  # not moved since their last search
        self._bounded: set[Run] = set()  # moved since then by no more than their shifts

    def centers_moved(self, runs: Runs, *, by_shifts: bool) -> None:
        batch = self._batch
        for run in runs.members:
            convert_centers(batch.gpu, self._frame, batch.targets[run.span], self._centers[run.number])
            if not (by_shifts and run in self._searched):
                self._bounded.discard(run)
            self._searched.discard(run)

    def assign(self, runs: Runs) -> None:
        points = self._batch.points
        for chunk, arrays in self._copy.chunks(points, worklist_row_bytes(runs.max_k, points.n_features)):
            for run in runs.members:
                self._assign_chunk(run, chunk, as_halves(*arrays))
        self._searched.update(runs.members)
        self._bounded.update(runs.members)

    def _assign_chunk(self, run: Run, chunk: Chunk, rows: Halves) -> None:
        batch, gpu, tiling = self._batch, self._batch.gpu, self._tiling
        span = slice(chunk.start, chunk.stop)
        work = empty_worklist(gpu, self._margins[run.number][span], run.k, batch.points.n_features)
        shifts = batch.shifts[run.span] if run in self._bounded else None
        list_unsettled(gpu, work, batch.labels[run.number][span], shifts, self._frame.scale)

        # Only the device knows how many rows are listed, so the grids allow for all of them.
        n_tiles = ceil_div(len(chunk.rows), _TILE_ROWS)
        arguments = (rows, self._centers[run.number], run.k, work)
        gpu.launch(
            _FIND_NEAREST[tiling], n_tiles, tiling.threads, *arguments, shared_bytes=tiling.shared_bytes
        )
        n_blocks = 2 * gpu.hardware.n_multiprocessors
        gpu.launch(
            _COLLECT_RIVALS[NARROW], n_blocks, NARROW.threads, *arguments, shared_bytes=NARROW.shared_bytes
        )
        settle_listed(gpu, work, run, batch.books(chunk, batch.ledger))
