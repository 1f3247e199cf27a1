"""What the routes share: the struct of search.cuh, and the size of a batch."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray
from gpu_kernels.backends.cuda.gpu import Gpu
from gpu_kernels.backends.cuda.neighbors.union_find import start_sets
from gpu_kernels.backends.searches import Goal, Request
from gpu_kernels.common import Array

_FEWEST_QUERIES = 128


class SearchState(NamedTuple):
    goal: int
    k: int
    enough: int
    limit: float
    labels: DeviceArray | None
    floors: DeviceArray | None
    ceilings: DeviceArray | None
    counts: DeviceArray | None
    n_queries: int = 0
    queries: DeviceArray | None = None
    rows: DeviceArray | None = None
    distances: DeviceArray | None = None

    def for_batch(self, gpu: Gpu, queries: DeviceArray) -> "SearchState":
        search, shape = self._replace(n_queries=len(queries), queries=queries), (len(queries), self.k)
        if self.goal in (Goal.COUNT, Goal.UNITE):
            return search
        return search._replace(rows=gpu.empty(shape, np.int32), distances=gpu.empty(shape, np.float64))


def new_search(gpu: Gpu, request: Request, n_rows: int) -> SearchState:
    """What the request holds for each row stays on the device throughout, even if the rows are streamed."""
    labels, floors, ceilings = (
        None if array is None else gpu.upload(array)
        for array in (request.labels, request.floors, request.ceilings)
    )
    if request.is_member is not None:
        labels = start_sets(gpu, request.is_member)
    counts = gpu.zeros(n_rows, np.int32) if request.goal is Goal.COUNT else None
    ceiling_bits = None if ceilings is None else ceilings.view(np.uint64)
    return SearchState(
        request.goal, request.k, request.enough, request.limit, labels, floors, ceiling_bits, counts
    )


def batch_size(gpu: Gpu, request: Request, bytes_per_query: int) -> int:
    affordable = gpu.scratch_budget() // (bytes_per_query + 12 * request.k + 8)
    return min(request.batch_size, max(affordable, _FEWEST_QUERIES))


def query_numbers(request: Request, rows: Array) -> tuple[Array, Array]:
    """The table that the queries come from, and their numbers in it, ascending."""
    source = rows if request.others is None else request.others.rows
    numbers = np.arange(len(source)) if request.is_query is None else np.flatnonzero(request.is_query)
    return source, numbers.astype(np.int32)
