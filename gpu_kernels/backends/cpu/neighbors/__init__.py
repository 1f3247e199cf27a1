"""Neighbour searches. A route proposes rows that may be near a query, and `search.py` settles each one."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from gpu_kernels.backends.cpu.neighbors.search import Search, Table, gather, new_search, new_table
from gpu_kernels.backends.cpu.neighbors.sweeps import ScreenedSweep, TileSweep
from gpu_kernels.backends.cpu.neighbors.union_find import flatten
from gpu_kernels.backends.cpu.neighbors.walk import TreeWalk
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.interface.neighbors import Found
from gpu_kernels.backends.searches import Goal, NeighborsBySearch, Report, Request, report_part
from gpu_kernels.common import Array
from gpu_kernels.metrics import Core, Fold

# The tree wins up to this width at any size, and for one more column at 16,384 rows and at each doubling.
_ALWAYS_TREE_FEATURES = 12


class Route(Protocol):
    order: Array  # int32: the row at each of the route's positions

    def arrange(self, queries: Array) -> Array:
        """The order in which these rows of another table are best searched for."""

    def run(self, table: Table, search: Search, source: Array, queries: Array, report: Report) -> None:
        """Offer the search every row that it may want. Slot i holds the query `source[queries[i]]`."""


class CpuNeighbors(NeighborsBySearch):
    def __init__(self, rows: Array, threads: Threads, core: Core) -> None:
        super().__init__(rows, core, max(_ALWAYS_TREE_FEATURES, len(rows).bit_length() - 2))
        route = TreeWalk if self._uses_tree else ScreenedSweep if core.fold is Fold.SQUARES else TileSweep
        self._rows = rows
        self._route: Route = route(rows, threads, core)

    def _lists(self, request: Request, report: Report) -> Iterator[Found]:
        for queries, search in self._searches(request, new_table(request, self._route.order), report):
            yield Found(queries, search.rows, search.distances)

    def _tally(self, request: Request, report: Report) -> Array:
        table, tallies = new_table(request, self._route.order), np.empty(len(self._rows), np.int32)
        for queries, search in self._searches(request, table, report):
            if request.goal is Goal.COUNT:
                tallies[queries] = search.counts
        if request.goal is Goal.UNITE:
            flatten(table.labels)
            tallies[table.order] = table.labels[: len(tallies)]
        return tallies

    def _searches(self, request: Request, table: Table, report: Report) -> Iterator[tuple[Array, Search]]:
        if request.others is not None:
            source, queries = request.others.rows, self._route.arrange(request.others.rows)
            positions = np.zeros(len(queries), np.int64)
        elif request.is_query is not None:
            positions = np.flatnonzero(gather(request.is_query, table.order))
            source, queries = self._rows, table.order.take(positions)
        else:
            source, queries, positions = self._rows, table.order, np.arange(len(table.order))
        for start in range(0, len(queries), request.batch_size):
            batch = slice(start, start + request.batch_size)
            search = new_search(request, positions[batch])
            report_batch = report_part(report, start, len(search.rows), len(queries))
            self._route.run(table, search, source, queries[batch], report_batch)
            yield queries[batch], search
