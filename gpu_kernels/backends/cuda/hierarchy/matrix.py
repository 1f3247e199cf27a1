"""Clusters as the rows of a square matrix of distances, each of which replays the log of merges on itself.

The matrix stays on the device if it fits. If not it lives on the host, and each round's rows make the trip.
"""

from collections.abc import Callable

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, real_dtype
from gpu_kernels.backends.cuda.distances.pairwise import Bands, pairwise
from gpu_kernels.backends.cuda.distances.panels import TILE
from gpu_kernels.backends.cuda.hierarchy.rounds import RoundByRound
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array, Progress
from gpu_kernels.interface.hierarchy import ABSORBED, Linkage
from gpu_kernels.metrics import DistanceKernel

_SOURCE = Source(__file__, "matrix.cu")
_REFRESH = _SOURCE.kernel("refresh_rows", [np.float32, np.float64])
_THREADS = _SOURCE.constant("THREADS")

_NAME, _ROW, _VERSION, _ENTRY, _ABSORBED_ROW, _ABSORBED_VERSION = range(6)  # `Task` in matrix.cu
_BAND_BYTES = 256 << 20
# Rounds replay one after another, so a resident row is never left more than this many behind.
_MAX_ROUNDS_BEHIND = 64


class MatrixClusters(RoundByRound):
    def __init__(
        self, points: DeviceRows, metric: DistanceKernel, linkage: Linkage, progress: Progress
    ) -> None:
        self._gpu, n_rows, dtype = points.gpu, points.n_rows, real_dtype(points.rows.dtype)
        self._band_rows = max(TILE, _BAND_BYTES // (n_rows * dtype.itemsize))
        self._distances: DeviceArray | Array
        if self._gpu.make_room(n_rows**2 * dtype.itemsize):
            self._distances = self._gpu.empty((n_rows, n_rows), dtype)
            bands = Bands(points, metric, points)
            for left in points.chunks(
                TILE, scratch_per_row=bands.route.bytes_per_row, max_rows=self._band_rows
            ):
                progress("distances", left.start / n_rows)
                bands.store(left, self._distances[left.start : left.stop])
                self._gpu.synchronize()
        else:
            self._distances = np.empty((n_rows, n_rows), dtype)
            pairwise(points, metric, points, self._distances, progress)
        self._is_complete = linkage == "complete"
        self._log = self._gpu.empty((n_rows, 5), np.int32)
        self._versions, self._is_live = np.zeros(n_rows, np.int32), np.ones(n_rows, bool)
        self._round_start = self._n_logged = self._n_rounds = 0

    def advance(self, merges: Array, queries: Array, report: Callable[[float], None]) -> tuple[Array, Array]:
        start, stop = self._n_logged, self._n_logged + len(merges)
        entries = np.column_stack([merges, np.full(len(merges), stop)]).astype(np.int32)
        self._gpu.upload(entries, self._log[start:stop])
        self._is_live[merges[:, ABSORBED]] = False
        self._round_start, self._n_logged = start, stop

        answers = self._refresh(queries, merges[:, ABSORBED], report)
        self._round_start, self._n_rounds = stop, self._n_rounds + 1
        if isinstance(self._distances, DeviceArray) and self._n_rounds % _MAX_ROUNDS_BEHIND == 0:
            self._refresh(np.flatnonzero(self._is_live), queries[:0], report)
        return answers[:, 1].astype(np.int64), answers[:, 0].copy()

    def _refresh(self, names: Array, absorbed: Array, report: Callable[[float], None]) -> Array:
        """The first of `names` take in the rows of `absorbed`."""
        tasks = np.full((len(names), 6), -1, np.int32)
        tasks[:, _NAME], tasks[:, _ROW], tasks[:, _VERSION] = names, names, self._versions[names]
        merging = tasks[: len(absorbed)]
        merging[:, _ENTRY] = np.arange(self._round_start, self._n_logged)
        merging[:, _ABSORBED_ROW], merging[:, _ABSORBED_VERSION] = absorbed, self._versions[absorbed]
        self._versions[names] = self._n_logged
        if isinstance(self._distances, DeviceArray):
            report(0.0)
            return self._launch(self._distances, tasks)

        answers = np.empty((len(names), 2))
        height = min(self._band_rows, self._gpu.scratch_budget() // (2 * self._distances[0].nbytes) + 1)
        for start in range(0, len(names), height):
            report(start / len(names))
            band = slice(start, start + height)
            answers[band] = self._launch_from_host(self._distances, tasks[band], absorbed[band])
        return answers

    def _launch_from_host(self, distances: Array, tasks: Array, absorbed: Array) -> Array:
        rows = self._gpu.upload(distances[np.concatenate([tasks[:, _NAME], absorbed])])
        tasks[:, _ROW] = np.arange(len(tasks))
        tasks[:, _ABSORBED_ROW] = tasks[:, _ROW] + len(tasks)
        answers = self._launch(rows, tasks)
        distances[tasks[:, _NAME]] = self._gpu.download(rows[: len(tasks)])
        return answers

    def _launch(self, rows: DeviceArray, tasks: Array) -> Array:
        answers = self._gpu.empty((len(tasks), 2), np.float64)
        self._gpu.launch(
            _REFRESH[rows.dtype],
            len(tasks),
            _THREADS,
            *(rows, rows.shape[1], self._gpu.upload(tasks)),
            *(self._log, self._round_start, self._n_logged, self._is_complete, answers),
        )
        return self._gpu.download(answers)
