"""The methods of `interface/neighbors.py` as requests to one search, which each backend implements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_kernels.common import Array, InputError, Progress
from gpu_kernels.interface import Points
from gpu_kernels.interface.neighbors import BATCH_CELLS, LONGEST_OUTSIDE_LIST, NO_ROW, NeighborLists
from gpu_kernels.interface.routes import KD_TREE_REDUCTIONS
from gpu_kernels.metrics import DistanceKernel

Report: TypeAlias = Callable[[float], None]

ABSENT = -1  # the label of a row that no search may find
MIXED = -2  # the label of a tree's node whose rows have several

_GOLDEN_SHARE = 0.618


class Goal(IntEnum):
    """What a search does with a row that it finds. search.cuh has the same numbers."""

    NEAREST = 0  # Keep it if it is among the k nearest.
    OUTSIDE = 1  # The same, with floors, unless it has the query's label.
    COUNT = 2  # Count it.
    UNITE = 3  # Unite its set with the query's.


class Request(NamedTuple):
    """Every array but `ceilings`, which is by label, has an entry for each row: by place under OUTSIDE."""

    goal: Goal
    k: int = 1
    limit: float = np.inf  # No row farther away is found.
    enough: int = 0
    is_query: Array | None = None
    others: Points | None = None  # queries from another table
    is_member: Array | None = None  # in place of labels: the other rows are absent
    labels: Array | None = None
    floors: Array | None = None
    ceilings: Array | None = None

    @property
    def batch_size(self) -> int:
        return max(1, BATCH_CELLS // self.k)


def tile_stride(n_tiles: int) -> int:
    """The step of a sweep: it reaches every tile once, modulo their number, and scatters the early ones.

    In sorted rows taken in order, each tile would be nearer than the last, and refill every list.
    """
    stride = round(n_tiles * _GOLDEN_SHARE)
    while math.gcd(stride, n_tiles) != 1:
        stride += 1
    return stride


def report_part(report: Report, start: int, count: int, total: int) -> Report:
    """A `Report` for items `start` to `start + count` of `total`."""
    return lambda done: report((start + done * count) / total)


class NeighborsBySearch(ABC):
    """Past `max_tree_features`, a box lies near almost every query, and a sweep of all pairs is faster."""

    # Longer lists outlast more of Borůvka's rounds. They cost a tree more leaves, a sweep next to nothing.
    _tree_list = 2  # A tree must return them sorted, as a heap of two is.

    def __init__(self, rows: Array, distance_kernel: DistanceKernel, max_tree_features: int) -> None:
        if len(rows) >= NO_ROW:
            raise InputError("too_many_rows", f"A neighbour search takes at most {NO_ROW - 1:,} rows.")
        self._n_rows = len(rows)
        self._uses_tree = (
            rows.shape[1] <= max_tree_features and distance_kernel.reduction in KD_TREE_REDUCTIONS
        )

    @property
    def order(self) -> Array:
        return np.arange(self._n_rows, dtype=np.int32)

    @abstractmethod
    def _lists(self, request: Request, report: Report) -> Iterator[NeighborLists]:
        """Serve NEAREST or OUTSIDE."""

    @abstractmethod
    def _count_or_unite(self, request: Request, report: Report) -> Array:
        """Serve COUNT or UNITE: each row's count, or its set."""

    def nearest(self, k: int, others: Points | None, progress: Progress) -> Iterator[NeighborLists]:
        return self._lists(Request(Goal.NEAREST, k, others=others), partial(progress, "neighbours"))

    def nearest_outside(
        self, labels: Array, is_query: Array, floors: Array, ceilings: Array, progress: Progress
    ) -> Iterator[NeighborLists]:
        from gpu_kernels.host.boruvka import sorted_lists

        k = self._tree_list if self._uses_tree else LONGEST_OUTSIDE_LIST
        request = Request(Goal.OUTSIDE, k, is_query=is_query, labels=labels, floors=floors, ceilings=ceilings)
        for found in self._lists(request, partial(progress, "neighbours")):
            yield found if self._uses_tree else NeighborLists(found.queries, *sorted_lists(*found[1:]))

    def count_within(self, eps: float, enough: int, progress: Progress) -> Array:
        return self._count_or_unite(
            Request(Goal.COUNT, limit=eps, enough=enough), partial(progress, "counting")
        )

    def unite_within(self, eps: float, is_member: Array, progress: Progress) -> Array:
        request = Request(Goal.UNITE, limit=eps, is_query=is_member, is_member=is_member)
        return self._count_or_unite(request, partial(progress, "uniting"))

    def nearest_members(
        self, eps: float, is_member: Array, is_query: Array, k: int, progress: Progress
    ) -> Iterator[NeighborLists]:
        request = Request(Goal.NEAREST, k, limit=eps, is_query=is_query, is_member=is_member)
        return self._lists(request, partial(progress, "borders"))
