"""The serial steps of Borůvka's algorithm: keeping each row's neighbour list, and joining trees."""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.interface.neighbors import NO_ROW, Found
from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled, inner

_NO_EDGE = np.iinfo(np.int64).max


class _Exits(NamedTuple):
    """The lightest known edge out of each tree. Ties go to the lowest ends, so equal edges close no cycle."""

    weights: Array
    ends: Array  # the lower row × 2³² + the higher row


class Forest:
    """Trees that together cover the rows. A list found in one round serves until its rows join the tree."""

    def __init__(self, floors: Array) -> None:
        n_rows = len(floors)
        self.n_trees = n_rows
        self.labels = np.arange(n_rows, dtype=np.int32)
        self.ends, self.weights = np.empty(n_rows - 1, np.int64), np.empty(n_rows - 1)
        self._sizes = np.ones(n_rows, np.int32)
        self._rows, self._distances = np.full((n_rows, 1), NO_ROW, np.int32), floors.reshape(-1, 1).copy()

    def start_round(self) -> tuple[Array, Array]:
        """Mark the rows that may beat their tree's lightest known way out, and return those weights too."""
        self._exits = _Exits(np.full(self.n_trees, np.inf), np.full(self.n_trees, _NO_EDGE))
        # The largest tree would cost the most to search from, and the others find it anyway.
        self._resting = int(self._sizes.argmax())
        is_query = _mark_queries(self.labels, self._rows, self._distances, self._exits, self._resting)
        return is_query, self._exits.weights.copy()

    def learn(self, found: Found) -> None:
        if (k := found.rows.shape[1]) != self._rows.shape[1]:
            self._rows, self._distances = self._rows.repeat(k, axis=1), self._distances.repeat(k, axis=1)
        _store_lists(self.labels, self._rows, self._distances, self._exits, *found)

    def join(self) -> None:
        """Add each tree's lightest way out."""
        n_edges = len(self.labels) - self.n_trees
        self._sizes = _join(
            self.labels, self._sizes, self._exits, self.ends[n_edges:], self.weights[n_edges:]
        )
        self.n_trees = len(self._sizes)


@compiled
def _mark_queries(labels: Array, rows: Array, distances: Array, exits: _Exits, resting: int) -> Array:
    is_query = np.zeros(len(labels), np.bool_)
    for row in range(len(labels)):
        label = labels[row]
        if label == resting:
            continue
        weight, edge = np.inf, _NO_EDGE
        for place in range(rows.shape[1]):
            other = row if rows[row, place] == NO_ROW else rows[row, place]
            is_outside = labels[np.uint32(other)] != label
            weight, edge = _lighter(weight, edge, distances[row, place], _edge(row, other), is_outside)
        _propose(exits, label, weight, edge)
        is_query[row] = edge == _NO_EDGE
    for row in range(len(labels)):
        is_query[row] &= distances[row, 0] <= exits.weights[labels[row]]
    return is_query


@compiled
def _store_lists(
    labels: Array, rows: Array, distances: Array, exits: _Exits, queries: Array, new_rows: Array, new: Array
) -> None:
    for slot, row in enumerate(queries):
        weight, edge = np.inf, _NO_EDGE
        for place in range(rows.shape[1]):
            other = new_rows[slot, place]
            rows[row, place], distances[row, place] = other, new[slot, place]
            weight, edge = _lighter(weight, edge, new[slot, place], _edge(row, other), other != NO_ROW)
        _propose(exits, labels[row], weight, edge)


@inner
def _edge(row: int, other: int) -> int:
    return min(row, other) << 32 | max(row, other)


@inner
def _lighter(weight: float, edge: int, new_weight: float, new_edge: int, counts: bool) -> tuple[float, int]:
    """The new edge, if it counts and is the lighter. A branch here could not be predicted."""
    wins = counts & ((new_weight < weight) | ((new_weight == weight) & (new_edge < edge)))
    return (new_weight if wins else weight), (new_edge if wins else edge)


@inner
def _propose(exits: _Exits, label: int, weight: float, edge: int) -> None:
    exits.weights[label], exits.ends[label] = _lighter(
        exits.weights[label], exits.ends[label], weight, edge, True
    )


@compiled
def _join(labels: Array, sizes: Array, exits: _Exits, ends: Array, weights: Array) -> Array:
    """Record the new edges, renumber the trees from 0, and return their sizes."""
    parents, n_edges = np.arange(len(sizes)).astype(np.int32), 0
    for tree in range(len(sizes)):
        edge = exits.ends[tree]
        if edge == _NO_EDGE:
            continue
        first, second = _root(parents, labels[edge >> 32]), _root(parents, labels[edge & 0xFFFFFFFF])
        if first != second:
            parents[max(first, second)] = min(first, second)
            ends[n_edges], weights[n_edges] = edge, exits.weights[tree]
            n_edges += 1

    new_sizes, n_trees = np.zeros(len(sizes) - n_edges, np.int32), 0
    for tree in range(len(sizes)):  # A parent comes before its children, and holds its new number by then.
        is_root = parents[tree] == tree
        parents[tree] = n_trees if is_root else parents[parents[tree]]
        n_trees += is_root
        new_sizes[parents[tree]] += sizes[tree]
    for row in range(len(labels)):
        labels[row] = parents[labels[row]]
    return new_sizes


@inner
def _root(parents: Array, tree: int) -> int:
    while parents[tree] != tree:
        parents[tree] = parents[parents[tree]]
        tree = parents[tree]
    return tree
