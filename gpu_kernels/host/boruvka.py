"""The serial steps of Borůvka's algorithm: keeping each row's neighbour list, and joining trees."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.interface.neighbors import NO_ROW, NeighborLists
from gpu_kernels.jit import compiled, inner

_NO_EDGE = np.iinfo(np.int64).max


class _LightestEdges(NamedTuple):
    """The lightest known edge out of each tree. Ties go to the lowest ends, so equal edges close no cycle."""

    weights: Array
    ends: Array  # the lower row × 2³² + the higher row
    targets: Array  # the tree that it leads to


class _Lists(NamedTuple):
    """By place, like the labels."""

    order: Array  # the row there
    others: Array  # (n, k) places, farthest first; the row's own where there is none
    distances: Array
    floors: Array  # No outsider is nearer, unless it is listed.
    floor_rows: Array  # Nor is one as near that has a lower row than this.
    is_spent: Array  # whether all that are listed have joined the tree


@compiled
def sorted_lists(rows: Array, distances: Array) -> tuple[Array, Array]:
    """`NeighborLists` lists, farthest first throughout. Counting ranks has no branch to mispredict."""
    new_rows, new_distances = np.full_like(rows, NO_ROW), np.empty_like(distances)
    for slot in range(len(rows)):
        new_distances[slot] = distances[slot, 0]  # The empty places share one rank.
        for entry in range(rows.shape[1]):
            row, distance, rank = rows[slot, entry], distances[slot, entry], 0
            for other in range(rows.shape[1]):
                rank += _precedes(distance, row, distances[slot, other], rows[slot, other])
            new_rows[slot, rank], new_distances[slot, rank] = row, distance
    return new_rows, new_distances


class Forest:
    """Trees that together cover the rows. A list found in one round serves until its rows join the tree."""

    def __init__(self, order: Array, floors: Array) -> None:
        n_rows = len(floors)
        self.n_trees = n_rows
        self.labels = np.arange(n_rows, dtype=np.int32)
        self.ends, self.weights = np.empty(n_rows - 1, np.int64), np.empty(n_rows - 1)
        self._sizes = np.ones(n_rows, np.int32)
        others, distances = np.empty((n_rows, 0), np.int32), np.empty((n_rows, 0))
        floor_rows, is_spent = np.zeros(n_rows, np.int32), np.ones(n_rows, bool)
        self._lists = _Lists(order, others, distances, floors.copy(), floor_rows, is_spent)

    def start_round(self) -> tuple[Array, Array]:
        """Mark the rows that may beat their tree's lightest known edge, and return those weights too."""
        count = self.n_trees
        self._lightest = _LightestEdges(
            np.full(count, np.inf), np.full(count, _NO_EDGE), np.empty(count, np.int32)
        )
        # The largest tree would cost the most to search from, and the others find it anyway.
        is_query = _mark_queries(self.labels, self._lists, self._lightest, int(self._sizes.argmax()))
        return is_query, self._lightest.weights.copy()

    def learn(self, found: NeighborLists) -> None:
        if not self._lists.others.size:
            shape = len(self.labels), found.rows.shape[1]
            self._lists = self._lists._replace(others=np.empty(shape, np.int32), distances=np.empty(shape))
        _store_lists(self.labels, self._lists, self._lightest, *found)

    def join(self) -> None:
        """Add each tree's lightest outgoing edge."""
        n_edges = len(self.labels) - self.n_trees
        self._sizes = _join(
            self.labels, self._sizes, self._lightest, self.ends[n_edges:], self.weights[n_edges:]
        )
        self.n_trees = len(self._sizes)


@compiled
def _mark_queries(labels: Array, lists: _Lists, lightest: _LightestEdges, resting: int) -> Array:
    live, n_live = np.empty(len(labels), np.uint32), 0  # Listing them first spares an unpredictable branch.
    for place in range(len(labels)):
        live[np.uint64(n_live)] = place
        n_live += ~lists.is_spent[place] & (labels[place] != resting)
    for place in live[:n_live]:
        _propose_from(place, labels, lists, lightest)
    is_query = np.empty(len(labels), np.bool_)
    for place in range(len(labels)):
        tree, edge = np.uint32(labels[place]), _edge(lists.order[place], lists.floor_rows[place])
        may_win = _precedes(lists.floors[place], edge, lightest.weights[tree], lightest.ends[tree])
        is_query[place] = may_win & lists.is_spent[place] & (tree != resting)
    return is_query


@compiled
def _store_lists(
    labels: Array, lists: _Lists, lightest: _LightestEdges, queries: Array, others: Array, distances: Array
) -> None:
    for slot in range(len(queries)):
        place, farthest = np.uint32(queries[slot]), others[slot, 0]
        for entry in range(others.shape[1]):
            other = others[slot, entry]
            lists.others[place, entry] = place if other == NO_ROW else other
            lists.distances[place, entry] = distances[slot, entry]
        lists.floors[place] = distances[slot, 0]
        row = lists.order[np.uint32(lists.others[place, 0])]
        lists.floor_rows[place] = NO_ROW if farthest == NO_ROW else row
        _propose_from(place, labels, lists, lightest)


@inner
def _propose_from(place: np.uint32, labels: Array, lists: _Lists, lightest: _LightestEdges) -> None:
    """Let a row's nearest listed outsider improve its tree's outgoing edge."""
    label, nearest = labels[place], np.uint64(0)
    for entry in range(lists.others.shape[1]):
        nearest = np.uint64(entry) if labels[np.uint32(lists.others[place, entry])] != label else nearest
    other, weight = np.uint32(lists.others[place, nearest]), lists.distances[place, nearest]
    lists.is_spent[place] = is_spent = labels[other] == label
    tree, edge = np.uint32(label), _edge(lists.order[place], lists.order[other])
    if ~is_spent & _precedes(weight, edge, lightest.weights[tree], lightest.ends[tree]):
        lightest.weights[tree], lightest.ends[tree], lightest.targets[tree] = weight, edge, labels[other]


@inner
def _precedes(weight: float, key: int, other_weight: float, other_key: int) -> bool:
    return (weight < other_weight) | ((weight == other_weight) & (key < other_key))


@inner
def _edge(row: int, other: int) -> int:
    return min(row, other) << 32 | max(row, other)


@compiled
def _join(labels: Array, sizes: Array, lightest: _LightestEdges, ends: Array, weights: Array) -> Array:
    """Record the new edges, renumber the trees from 0, and return their sizes."""
    parents, n_edges = np.arange(len(sizes)).astype(np.int32), 0
    for tree in range(len(sizes)):
        edge = lightest.ends[tree]
        if edge == _NO_EDGE:
            continue
        first, second = _root(parents, tree), _root(parents, lightest.targets[tree])
        if first != second:
            parents[max(first, second)] = min(first, second)
            ends[n_edges], weights[n_edges] = edge, lightest.weights[tree]
            n_edges += 1

    new_sizes, n_trees = np.zeros(len(sizes) - n_edges, np.int32), 0
    for tree in range(len(sizes)):  # A parent comes before its children, and holds its new number by then.
        is_root = parents[tree] == tree
        parents[tree] = n_trees if is_root else parents[parents[tree]]
        n_trees += is_root
        new_sizes[parents[tree]] += sizes[tree]
    for place in range(len(labels)):
        labels[place] = parents[np.uint32(labels[place])]
    return new_sizes


@inner
def _root(parents: Array, tree: int) -> int:
    while parents[tree] != tree:
        parents[tree] = parents[parents[tree]]
        tree = parents[tree]
    return tree
