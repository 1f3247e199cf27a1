"""Neighbour searches. A route proposes rows that may be near a query, and search.cuh settles each one."""

from collections.abc import Iterator

from gpu_kernels.backends.cuda.neighbors.search import new_search
from gpu_kernels.backends.cuda.neighbors.sweep import TileSweep
from gpu_kernels.backends.cuda.neighbors.union_find import name_sets
from gpu_kernels.backends.cuda.neighbors.walk import MAX_TREE_FEATURES, TreeWalk
from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.backends.searches import NeighborsBySearch, Report, Request
from gpu_kernels.common import Array
from gpu_kernels.interface.neighbors import NeighborLists
from gpu_kernels.metrics import DistanceKernel


class CudaNeighbors(NeighborsBySearch):
    def __init__(self, points: DeviceRows, metric: DistanceKernel) -> None:
        super().__init__(points.rows, metric, MAX_TREE_FEATURES)
        self._gpu = points.gpu
        self._route = TreeWalk(points, metric) if self._uses_tree else TileSweep(points, metric)

    def _lists(self, request: Request, report: Report) -> Iterator[NeighborLists]:
        search = new_search(self._gpu, request, self._n_rows)
        if not self._uses_tree:  # A sweep costs the same under a ceiling, and its lists would be shorter.
            search = search._replace(ceilings=None)
        for batch in self._route.run(request, search, report):
            arrays = batch.queries, batch.rows, batch.distances
            yield NeighborLists(*(self._gpu.download(array) for array in arrays if array is not None))

    def _count_or_unite(self, request: Request, report: Report) -> Array:
        search = new_search(self._gpu, request, self._n_rows)
        for _ in self._route.run(request, search, report):
            pass
        if search.counts is not None:
            return self._gpu.download(search.counts)
        assert search.labels is not None
        return name_sets(self._gpu, search.labels)
