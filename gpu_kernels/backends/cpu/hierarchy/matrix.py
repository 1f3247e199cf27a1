"""Clusters as the rows of a square matrix of distances.

Writing a merged cluster's column would miss the cache once per row. So merges are only logged, and a row
replays the log on itself when it is next asked about. Every step then stays within one or two rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.hierarchy.rounds import LOOP_NS, SCAN_NS_PER_CLUSTER, ZERO, is_short_round
from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel
from gpu_kernels.backends.cpu.pairs import pairwise
from gpu_kernels.backends.cpu.simd import WIDE_BYTES, bits, first_lane, least, load, prefetch, wide_zero
from gpu_kernels.backends.cpu.threads import Threads
from gpu_kernels.common import Array, Progress
from gpu_kernels.host.merge_order import pending_round_inline, plan_round_inline
from gpu_kernels.interface.hierarchy import ABSORBED, Linkage, MergePlan
from gpu_kernels.metrics import DistanceKernel

_LIVE_SHARE = 0.5  # The rows are shortened when fewer of their columns hold a cluster.
_SHORT_WIDTH = 256  # Rows of this length are left as they are.
_COLUMN_NS = 0.5
_CACHE_LINE = 64
_N_LOGGED, _WIDTH = range(2)


class _DistanceMatrix(NamedTuple):
    distances: Array  # by cluster, then column; infinity in a column that was absorbed
    columns: Array  # each cluster's column, or −1
    names: Array  # each column's cluster, ascending
    versions: Array  # how much of the log each row has replayed
    log: Array  # (n, 2): the kept and the absorbed column of each merge
    shares: Array  # (n, 2): their shares of the merged cluster
    counts: Array
    is_complete: bool


class MatrixClusters:
    scan_cost = int(SCAN_NS_PER_CLUSTER / _COLUMN_NS)

    def __init__(
        self,
        rows: Array,
        distance_kernel: DistanceKernel,
        linkage: Linkage,
        threads: Threads,
        progress: Progress,
    ) -> None:
        n_rows = len(rows)
        distances = aligned_empty((n_rows, n_rows), np.promote_types(rows.dtype, np.float32))
        pairwise(rows, rows, distance_kernel, distances, threads, progress)
        self._table = _DistanceMatrix(
            distances,
            np.arange(n_rows),
            np.arange(n_rows),
            np.zeros(n_rows, np.int64),
            np.empty((n_rows, 2), np.uint32),
            np.empty((n_rows, 2), distances.dtype),
            np.array([0, n_rows]),
            linkage == "complete",
        )
        self._threads = threads

    def advance(self, merges: Array, queries: Array, report: Callable[[float], None]) -> tuple[Array, Array]:
        table = self._table
        _log(table, merges)
        answers = np.empty(len(queries), np.int64), np.empty(len(queries))
        self._threads.run(
            lambda start, stop: _refresh(start, stop, table, merges, queries, *answers),
            len(queries),
            int(table.counts[_WIDTH]) * _COLUMN_NS,
            report,
        )
        if _is_sparse(table):
            self._drop_absorbed_columns(report)
        return answers

    def run_short_rounds(self, plan: MergePlan) -> None:
        n_rows = len(plan.queries)
        _run_short_rounds(self._table, plan, LOOP_NS, np.empty(n_rows, np.int64), np.empty(n_rows))

    def _drop_absorbed_columns(self, report: Callable[[float], None]) -> None:
        table = self._table
        live = np.flatnonzero(table.columns >= 0)
        columns = table.columns[live].astype(np.uint32)
        self._threads.run(
            lambda start, stop: _shorten(table, live[start:stop], columns),
            len(live),
            int(table.counts[_WIDTH]) * _COLUMN_NS,
            lambda _: report(1.0),
        )
        table.counts[_WIDTH] = len(live)
        table.names[: len(live)], table.columns[live] = live, np.arange(len(live))


def _is_sparse(table: _DistanceMatrix) -> bool:
    width = table.counts[_WIDTH]
    return bool(width > _SHORT_WIDTH and len(table.names) - table.counts[_N_LOGGED] < _LIVE_SHARE * width)


_is_sparse_inline = inlined(_is_sparse)


@kernel
def _run_short_rounds(
    table: _DistanceMatrix, plan: MergePlan, left_ns: float, neighbors: Array, distances: Array
) -> None:
    query_ns = table.counts[_WIDTH] * _COLUMN_NS
    while left_ns > 0 and is_short_round(plan, query_ns) and not _is_sparse_inline(table):
        merges, queries = pending_round_inline(plan)
        _log(table, merges)
        _refresh(ZERO, len(queries), table, merges, queries, neighbors, distances)
        plan_round_inline(plan, neighbors, distances)
        left_ns -= len(queries) * query_ns


@kernel
def _log(table: _DistanceMatrix, merges: Array) -> None:
    n_before = table.counts[_N_LOGGED]
    table.counts[_N_LOGGED] += len(merges)
    for i in range(len(merges)):
        for side in range(2):
            table.log[n_before + i, side] = table.columns[merges[i, side]]
            table.shares[n_before + i, side] = merges[i, 2 + side] / (merges[i, 2] + merges[i, 3])
        table.columns[merges[i, ABSORBED]] = -1


@kernel
def _refresh(
    start: int,
    stop: int,
    table: _DistanceMatrix,
    merges: Array,
    queries: Array,
    neighbors: Array,
    distances: Array,
) -> None:
    width, n_before = table.counts[_WIDTH], table.counts[_N_LOGGED] - len(merges)
    for i in range(start, stop):
        name = queries[i]
        row = table.distances[name]
        if i < len(merges):
            _replay(table, name, n_before)
            _replay(table, merges[i, ABSORBED], n_before)
            other = table.distances[merges[i, ABSORBED]]
            share, other_share = table.shares[n_before + i, 0], table.shares[n_before + i, 1]
            for column in range(width):
                row[column] = _combine(table.is_complete, row[column], other[column], share, other_share)
        _replay(table, name, n_before + len(merges))
        row[table.columns[name]] = np.inf
        column = _least_column(row, width)
        neighbors[i], distances[i] = table.names[column], row[column]


@kernel
def _shorten(table: _DistanceMatrix, names: Array, columns: Array) -> None:
    for name in names:
        _replay(table, name, table.counts[_N_LOGGED])
        row = table.distances[name]
        for column in range(len(columns)):
            row[column] = row[columns[column]]


@inlined
def _replay(table: _DistanceMatrix, name: int, version: int) -> None:
    row, log, shares = table.distances[name], table.log, table.shares
    width, line = table.counts[_WIDTH], _CACHE_LINE // row.itemsize
    if (version - table.versions[name]) * line > width:  # Fetched in order, the row arrives much sooner.
        for column in range(0, width, line):
            prefetch(row, column)
    for entry in range(np.uint64(table.versions[name]), np.uint64(version)):
        kept, absorbed = log[entry, 0], log[entry, 1]
        row[kept] = _combine(table.is_complete, row[kept], row[absorbed], shares[entry, 0], shares[entry, 1])
        row[absorbed] = np.inf
    table.versions[name] = version


@inlined
def _combine(
    is_complete: bool, first: float, second: float, first_share: float, second_share: float
) -> float:
    """The distance to a merged cluster. Rounding takes it below neither part's, and keeps ties tied."""
    if is_complete:
        return max(first, second)
    return max(first * first_share + second * second_share, min(first, second)) if first != second else first


@inlined
def _least_column(row: Array, width: int) -> int:
    zero, lanes = wide_zero(row), WIDE_BYTES // row.itemsize
    best, n_whole = 0, width - width % lanes
    lowest = row[0]
    for start in range(0, n_whole, lanes):
        values = load(row, start, zero)
        if bits(values < lowest):
            lowest = least(values)
            best = start + first_lane(bits(values == lowest))
    for column in range(n_whole, width):
        if row[column] < lowest:
            best, lowest = column, row[column]
    return best
