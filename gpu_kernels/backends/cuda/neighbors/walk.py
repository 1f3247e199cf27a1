"""The route for few columns: a k-d tree over the table, or over each part of one that does not fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.distances.panels import Panels
from gpu_kernels.backends.cuda.kernel import Source
from gpu_kernels.backends.cuda.neighbors.kd_tree import (
    MAX_TREE_ROWS,
    KdTree,
    build_tree,
    launch_each,
    tree_bytes_per_row,
)
from gpu_kernels.backends.cuda.neighbors.search import SearchState, batch_size, query_numbers
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.backends.searches import Goal, Report, Request
from gpu_kernels.metrics import DistanceKernel

_SOURCE = Source(__file__, "walk.cu")
_WALK, _LABEL_NODES = _SOURCE.kernel("walk"), _SOURCE.kernel("label_nodes")
_GATHER = _SOURCE.kernel("gather", [np.bool_, np.int32])
_FEWEST_PART_ROWS = 128
MAX_TREE_FEATURES = _SOURCE.constant("MAX_FEATURES")


class _Batch(NamedTuple):
    """Queries in the order of a tree. Query i has the coordinates `source[picks[i]]`, or `source[i]`."""

    numbers: DeviceArray
    source: DeviceArray
    picks: DeviceArray | None = None


class TreeWalk:
    def __init__(self, points: DeviceRows, metric: DistanceKernel) -> None:
        self._points, self._gpu, self._reduction = points, points.gpu, metric.reduction
        self._metric = Panels(points, metric).metric
        self._bytes_per_row = tree_bytes_per_row(points.n_features)
        points.resident()  # The rows take their room first.
        fits = points.n_rows <= MAX_TREE_ROWS and self._gpu.make_room(points.n_rows * self._bytes_per_row)
        self._resident_tree = build_tree(self._gpu, points.chunk(0, points.n_rows).rows) if fits else None

    def run(self, request: Request, search: SearchState, report: Report) -> Iterator[SearchState]:
        for done, queries in self._batches(request):
            batch = search.for_batch(self._gpu, queries.numbers)
            for index, tree in enumerate(self._trees()):
                self._gpu.synchronize()  # Otherwise the reports would run ahead of the work.
                report(done)
                launch_each(
                    *(self._gpu, _WALK, batch.n_queries),
                    *(tree, self._node_labels(tree, search), index == 0),
                    *(queries.source, queries.picks, self._reduction, self._metric, batch),
                )
            yield batch

    def _trees(self) -> Iterator[KdTree]:
        if self._resident_tree:
            yield self._resident_tree
            return
        for part in self._points.chunks(_FEWEST_PART_ROWS, scratch_per_row=self._bytes_per_row):
            yield build_tree(self._gpu, part.rows, part.start)

    def _node_labels(self, tree: KdTree, search: SearchState) -> DeviceArray | None:
        if search.labels is None:
            return None
        node_labels = self._gpu.empty(len(tree.lowest_rows), np.int32)
        self._gpu.fill_bytes(node_labels, 0xFF)
        launch_each(self._gpu, _LABEL_NODES, tree.first_leaf, tree, search.labels, node_labels)
        return node_labels

    def _batches(self, request: Request) -> Iterator[tuple[float, _Batch]]:
        """Each with the share of the queries that came before it."""
        gpu, whole, height = (
            self._gpu,
            self._resident_tree,
            batch_size(self._gpu, request, self._bytes_per_row),
        )
        if whole is None or request.others is not None:
            source, numbers = query_numbers(request, self._points.rows)
            for start in range(0, len(numbers), height):
                some = numbers[start : start + height]
                tree = build_tree(gpu, gpu.upload(source.take(some, axis=0)))
                yield start / len(numbers), _Batch(gpu.upload(some[gpu.download(tree.order)]), tree.points)
        elif request.is_query is None or request.goal is Goal.UNITE:  # There, absent rows stop at once.
            for start in range(0, whole.n_rows, height):
                run = slice(start, start + height)
                yield start / whole.n_rows, _Batch(whole.order[run], whole.points[run])
        else:
            is_query = gpu.download(self._gather(gpu.upload(request.is_query), whole.order))
            positions = np.flatnonzero(is_query).astype(np.int32)
            for start in range(0, len(positions), height):
                picks = gpu.upload(positions[start : start + height])
                yield start / len(positions), _Batch(self._gather(whole.order, picks), whole.points, picks)

    def _gather(self, values: DeviceArray, places: DeviceArray) -> DeviceArray:
        out = self._gpu.empty(len(places), values.dtype)
        launch_each(self._gpu, _GATHER[values.dtype], len(places), values, places, len(places), out)
        return out
