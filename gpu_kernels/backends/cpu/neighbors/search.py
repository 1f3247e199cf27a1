"""What a search does with the rows that a route offers it.

A route keeps the table's rows at positions of its own, and the queries of a batch in slots.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined, kernel, round_up
from gpu_kernels.backends.cpu.neighbors.union_find import find, unite
from gpu_kernels.backends.cpu.simd import Vec, bits, item, load
from gpu_kernels.backends.searches import ABSENT, Goal, Request
from gpu_kernels.common import Array
from gpu_kernels.interface.neighbors import NO_ROW

NEAREST, OUTSIDE, COUNT, UNITE = map(int, Goal)
DONE = -1.0  # the bound of a query that wants no more rows
NO_LABEL = NO_ROW
# Outweighs the rounding between a reduced value and its distance.
ROUNDING_SLACK = 2.0**-48
_MOST_LANES = 64


class IndexedRows(NamedTuple):
    """By position."""

    order: Array  # the row's number
    labels: Array  # padded to whole vectors with ABSENT; under UNITE, the parents of the union-find
    floors: Array
    ceilings: Array  # by label


class SearchState(NamedTuple):
    """By slot. Each list is a heap with its farthest entry first, and that entry is the query's bound."""

    goal: int
    enough: int
    positions: Array  # the query's own; empty if the queries are rows of another table
    rows: Array
    distances: Array
    counts: Array


class Finish(NamedTuple):
    """The steps of a `DistanceKernel` that follow the reduction."""

    root: bool
    divisor: float


def gather(values: Array, places: Array) -> Array:
    """`values[places]`, which would first widen and check the places."""
    out = np.empty(len(places), values.dtype)
    _gather(values, places, out)
    return out


@kernel
def _gather(values: Array, places: Array, out: Array) -> None:
    for index in range(len(places)):
        out[index] = values[np.uint32(places[index])]


def new_table(request: Request, order: Array) -> IndexedRows:
    labels = np.full(round_up(len(order), _MOST_LANES), ABSENT, np.int32)
    if request.is_member is None:
        labels[: len(order)] = 0 if request.labels is None else request.labels
    else:  # Each member is a set of its own.
        members = np.flatnonzero(gather(request.is_member, order))
        labels[members] = members
    floors = np.empty(0) if request.floors is None else request.floors
    ceilings = np.empty(0) if request.ceilings is None else request.ceilings.copy()
    return IndexedRows(order, labels, floors, ceilings)


def new_search(request: Request, n_queries: int, positions: Array) -> SearchState:
    shape = n_queries, request.k
    rows, distances = np.full(shape, NO_ROW, np.int32), np.full(shape, float(request.limit))
    counts = np.zeros(n_queries, np.int32)
    return SearchState(int(request.goal), int(request.enough), positions, rows, distances, counts)


@inlined
def finished(finish: Finish, reduced: float) -> float:
    distance: float = np.sqrt(reduced) if finish.root else reduced
    return distance if finish.divisor == 1 else distance / finish.divisor


@inlined
def bound(search: SearchState, slot: int) -> float:
    distance: float = item(search.distances, (slot, 0))
    return distance


@inlined
def reach(finish: Finish, search: SearchState, slot: int) -> float:
    """No reduced value above this is within the query's bound. It is negative once the query is done."""
    distance = bound(search, slot) * finish.divisor
    return (distance * abs(distance) if finish.root else distance) * (1 + ROUNDING_SLACK)


@inlined
def own_label(table: IndexedRows, search: SearchState, slot: int) -> int:
    """The label of rows that the query has no use for."""
    if search.goal == OUTSIDE:
        label: int = item(table.labels, item(search.positions, slot))
        return label
    return find(table.labels, item(search.positions, slot)) if search.goal == UNITE else NO_LABEL


@inlined
def eligible(table: IndexedRows, label: int, first: int, width: Vec) -> int:
    """The mask of the positions from `first` on that are present and lack `label`."""
    labels = load(table.labels, first, width)
    mask: int = bits((labels != label) & (labels != ABSENT))
    return mask


@inlined
def precedes(distance: float, row: int, search: SearchState, slot: int, place: int) -> bool:
    """Whether the row is nearer than an entry of the list."""
    listed = item(search.distances, (slot, place))
    is_nearer: bool = (distance < listed) | ((distance == listed) & (row < item(search.rows, (slot, place))))
    return is_nearer


@inlined
def offer(table: IndexedRows, search: SearchState, slot: int, position: int, distance: float) -> None:
    if search.goal == OUTSIDE:
        distance = max(distance, item(table.floors, position), item(table.floors, search.positions[slot]))
    row = item(table.order, position)
    if not precedes(distance, row, search, slot, 0):
        return
    if search.goal == COUNT:
        search.counts[slot] += 1
        if search.counts[slot] >= search.enough:
            search.distances[slot, 0] = DONE
    elif search.goal == UNITE:
        unite(table.labels, search.positions[slot], position)
    else:
        _replace_farthest(search, slot, row, distance)


@inlined
def _replace_farthest(search: SearchState, slot: int, row: int, distance: float) -> None:
    rows, distances, k = search.rows, search.distances, search.rows.shape[1]
    place = 0
    while 2 * place + 1 < k:
        child = 2 * place + 1
        sibling = min(child + 1, k - 1)
        child += precedes(item(distances, (slot, child)), item(rows, (slot, child)), search, slot, sibling)
        if not precedes(distance, row, search, slot, child):
            break
        rows[slot, place], distances[slot, place] = item(rows, (slot, child)), item(distances, (slot, child))
        place = child
    rows[slot, place], distances[slot, place] = row, distance
