"""Neighbour searches. A route proposes rows that may be near a query, and `search.py` settles each one."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from gpu_kernels.backends.cpu.neighbors import shortlists
from gpu_kernels.backends.cpu.neighbors.search import IndexedRows, SearchState, gather, new_search, new_table
from gpu_kernels.backends.cpu.neighbors.sweeps import ScreenedSweep, TileSweep
from gpu_kernels.backends.cpu.neighbors.union_find import flatten
from gpu_kernels.backends.cpu.neighbors.walk import TreeWalk
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.backends.searches import ABSENT, Goal, NeighborsBySearch, Report, Request, report_part
from gpu_kernels.common import Array
from gpu_kernels.interface import Summary
from gpu_kernels.interface.neighbors import NeighborLists
from gpu_kernels.interface.routes import max_kd_tree_features
from gpu_kernels.metrics import DistanceKernel, Reduction

# A sweep over members alone needs a copy of them, which pays if it spares this many pairs for each.
_PAIRS_PER_COPIED_ROW = 100


class NeighborIndex(Protocol):
    order: Array  # int32: the row at each of the route's positions

    def arrange(self, queries: Array) -> Array:
        """The order in which these rows of another table are best searched for."""

    def run(
        self, table: IndexedRows, search: SearchState, source: Array, queries: Array, report: Report
    ) -> None:
        """Offer the search every row that it may want. Slot i holds the query `source[queries[i]]`.

        Under OUTSIDE, the lists end up naming positions.
        """


class CpuNeighbors(NeighborsBySearch):
    _tree_list = shortlists.LENGTH

    def __init__(
        self, rows: Array, summary: Summary, threads: Threads, distance_kernel: DistanceKernel
    ) -> None:
        super().__init__(rows, distance_kernel, max_kd_tree_features(len(rows)))
        self._rows, self._summary, self._threads, self._distance_kernel = (
            rows,
            summary,
            threads,
            distance_kernel,
        )
        self._all_rows = self._new_route(rows)

    @property
    def order(self) -> Array:
        return self._all_rows.order

    def _new_route(self, rows: Array) -> NeighborIndex:
        if self._uses_tree:
            return TreeWalk(rows, self._threads, self._distance_kernel)
        if self._distance_kernel.reduction is Reduction.SQUARES:
            return ScreenedSweep(rows, self._summary, self._threads, self._distance_kernel)
        return TileSweep(rows, self._threads, self._distance_kernel)

    def _route_for(self, request: Request) -> NeighborIndex:
        """A tree skips the rows that are no members, but a sweep would measure them."""
        if self._uses_tree or request.is_member is None or request.is_query is None:
            return self._all_rows
        members = np.flatnonzero(request.is_member)
        spared = np.count_nonzero(request.is_query) * (len(self._rows) - len(members))
        if not 0 < _PAIRS_PER_COPIED_ROW * len(members) < spared:
            return self._all_rows
        route = self._new_route(self._rows[members])
        route.order = members.astype(np.int32)
        return route

    def _lists(self, request: Request, report: Report) -> Iterator[NeighborLists]:
        route = self._route_for(request)
        for queries, search in self._searches(route, request, new_table(request, route.order), report):
            if request.goal is Goal.OUTSIDE:
                queries = search.positions.astype(np.int32)
            yield NeighborLists(queries, search.rows, search.distances)

    def _count_or_unite(self, request: Request, report: Report) -> Array:
        route = self._route_for(request)
        table, results = new_table(request, route.order), np.full(len(self._rows), ABSENT, np.int32)
        for queries, search in self._searches(route, request, table, report):
            if request.goal is Goal.COUNT:
                results[queries] = search.counts
        if request.goal is Goal.UNITE:
            flatten(table.labels)
            results[table.order] = table.labels[: len(table.order)]
        return results

    def _searches(
        self, route: NeighborIndex, request: Request, table: IndexedRows, report: Report
    ) -> Iterator[tuple[Array, SearchState]]:
        if request.others is not None:
            source, queries = request.others.rows, route.arrange(request.others.rows)
            positions = np.empty(0, np.int64)
        elif request.is_query is not None:
            # Queries that the route lacks are only ever NEAREST ones, whose positions go unread.
            order = (route if request.goal is Goal.UNITE else self._all_rows).order
            is_query = request.is_query if request.goal is Goal.OUTSIDE else gather(request.is_query, order)
            positions = np.flatnonzero(is_query)
            source, queries = self._rows, order.take(positions)
        else:
            source, queries, positions = self._rows, table.order, np.arange(len(table.order))
        for start in range(0, len(queries), request.batch_size):
            batch = slice(start, start + request.batch_size)
            search = new_search(request, len(queries[batch]), positions[batch])
            report_batch = report_part(report, start, len(search.rows), len(queries))
            route.run(table, search, source, queries[batch], report_batch)
            yield queries[batch], search
