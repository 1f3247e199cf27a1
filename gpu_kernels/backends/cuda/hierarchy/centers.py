"""Clusters as centres that stay on the device. A round makes one upload and one read-back."""

from collections.abc import Callable

import numpy as np

from gpu_kernels.backends.center_screen import center_screen, inverse_weights_of
from gpu_kernels.backends.cuda.arrays import DeviceArray, ceil_div, round_up
from gpu_kernels.backends.cuda.distances.panels import TILE
from gpu_kernels.backends.cuda.hierarchy.rounds import RoundByRound
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.common import Array
from gpu_kernels.interface.hierarchy import ABSORBED, INVERTING_LINKAGES, Linkage

_SOURCE = Source(__file__, "centers.cu")
_PACK = _SOURCE.kernel("pack_centers")
_MERGE = _SOURCE.kernel("merge_centers")
_NEAREST = _SOURCE.kernel("nearest_centers")
_LEAST = _SOURCE.kernel("least_answers")
_THREADS, _WARP = _SOURCE.constant("THREADS"), _SOURCE.constant("WARP")
_THREADS_PER_QUERY = _SOURCE.constant("THREADS_PER_QUERY")

_LIVE_SHARE = 0.9  # The panel is repacked when fewer of its slots hold a cluster.
_BLOCKS_PER_MULTIPROCESSOR = 8  # With few queries, the slots are split so as to make this many.
_TERMS_PER_LAUNCH = 1 << 39  # Queries × slots × columns between two chances to cancel.


class CenterClusters(RoundByRound):
    def __init__(self, points: DeviceRows, linkage: Linkage, sizes: Array) -> None:
        gpu, n_rows = points.gpu, points.n_rows
        anchors = points.rows.astype(np.float64, copy=False)
        screen = center_screen(anchors)
        gpu.make_room(3 * anchors.nbytes)
        self._centers = (  # the struct of centers.cu
            gpu.upload(anchors),
            gpu.zeros(anchors.shape, np.float64),
            gpu.upload(inverse_weights_of(linkage, sizes)),
            gpu.upload(np.arange(n_rows, dtype=np.int32)),
            gpu.empty(n_rows, np.int32),
            points.n_features,
            linkage == "ward",
            linkage in INVERTING_LINKAGES,
            gpu.upload(screen.origin),
            *screen[1:],
        )
        self._gpu, self._n_features = gpu, points.n_features
        self._is_live, self._n_merged = np.ones(n_rows, bool), 0
        self._repack()

    def advance(self, merges: Array, queries: Array, report: Callable[[float], None]) -> tuple[Array, Array]:
        request = self._gpu.upload(np.concatenate([merges.ravel(), queries], dtype=np.int32))
        if len(merges):
            first_birth = len(self._is_live) + self._n_merged
            arguments = (self._centers, request, first_birth, self._names, self._panel)
            self._gpu.launch(_MERGE, len(merges), _WARP, *arguments)
            self._is_live[merges[:, ABSORBED]] = False
            self._n_merged += len(merges)
            if len(self._is_live) - self._n_merged < _LIVE_SHARE * len(self._names):
                self._repack()

        neighbors, distances = np.empty(len(queries), np.int64), np.empty(len(queries))
        affordable = min(_TERMS_PER_LAUNCH // len(self._names), self._gpu.scratch_budget() // 4)
        height = round_up(affordable // self._n_features + 1, TILE)
        for start in range(0, len(queries), height):
            report(start / len(queries))
            band = slice(start, start + height)
            neighbors[band], distances[band] = self._search(request[merges.size :][band])
        return neighbors, distances

    def _repack(self) -> None:
        self._names = self._gpu.upload(np.flatnonzero(self._is_live).astype(np.int32))
        self._panel = self._pack(self._names, are_slots=True)

    def _pack(self, names: DeviceArray, *, are_slots: bool) -> DeviceArray:
        panel = self._gpu.empty((ceil_div(len(names), TILE), self._n_features, TILE), np.float32)
        self._gpu.launch(_PACK, len(panel), _THREADS, self._centers, names, len(names), are_slots, panel)
        return panel

    def _search(self, queries: DeviceArray) -> tuple[Array, Array]:
        gpu, query_panel, n_slots = self._gpu, self._pack(queries, are_slots=False), len(self._names)
        wanted_spans = ceil_div(_BLOCKS_PER_MULTIPROCESSOR * gpu.hardware.n_multiprocessors, len(query_panel))
        span = round_up(ceil_div(n_slots, wanted_spans), TILE)
        n_spans = ceil_div(n_slots, span)
        answers = gpu.empty((n_spans * _THREADS_PER_QUERY, len(queries), 2), np.float64)
        gpu.launch(
            _NEAREST,
            (len(query_panel), n_spans),
            _THREADS_PER_QUERY * TILE,
            *(self._centers, queries, len(queries), query_panel),
            *(self._names, n_slots, self._panel, span, answers),
        )
        nearest, n_blocks = (
            gpu.empty((2, len(queries)), np.float64),
            ceil_div(len(queries), _THREADS // _WARP),
        )
        gpu.launch(_LEAST, n_blocks, _THREADS, answers, len(answers), len(queries), nearest)
        squares, names = gpu.download(nearest)
        return names, np.sqrt(squares)
