"""The short lists of a packet's queries under OUTSIDE, one to a lane.

Most rows that a list this short is offered change it, and a heap's branches could not be predicted. Here a
row is sorted into the lists of a whole group of lanes, with no branch.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined
from gpu_kernels.backends.cpu.neighbors.search import SearchState
from gpu_kernels.backends.cpu.simd import Vec, item, load, maximum, minimum, store, where
from gpu_kernels.common import Array
from gpu_kernels.interface.neighbors import NO_ROW

LENGTH = 3
GROUP = 8  # lanes whose lists are held in registers together
NO_KEY = NO_ROW << 32 | NO_ROW

Entry: TypeAlias = tuple[Vec, Vec]  # distances and keys
Group: TypeAlias = tuple[Entry, Entry, Entry]


class Shortlists(NamedTuple):
    """Both are (LENGTH, lanes), farthest first."""

    distances: Array
    keys: Array  # the row × 2³² + its position


@inlined
def clear(lists: Shortlists, lane: int, limit: float) -> None:
    for place in range(LENGTH):
        lists.distances[place, lane], lists.keys[place, lane] = limit, NO_KEY


@inlined
def load_group(lists: Shortlists, lane: int) -> Group:
    return _load_entry(lists, 0, lane), _load_entry(lists, 1, lane), _load_entry(lists, 2, lane)


@inlined
def _load_entry(lists: Shortlists, place: int, lane: int) -> Entry:
    return load(lists.distances, (place, lane), GROUP), load(lists.keys, (place, lane), GROUP)


@inlined
def store_group(lists: Shortlists, lane: int, group: Group) -> None:
    for place in range(LENGTH):
        store(lists.distances, (place, lane), group[place][0])
        store(lists.keys, (place, lane), group[place][1])


@inlined
def with_entry(group: Group, entry: Entry) -> Group:
    nearest, entry = _in_order(entry, group[2])
    middle, entry = _in_order(entry, group[1])
    return _in_order(entry, group[0])[0], middle, nearest


@inlined
def _in_order(one: Entry, other: Entry) -> tuple[Entry, Entry]:
    is_nearer = (one[0] < other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
    nearer = minimum(one[0], other[0]), where(is_nearer, one[1], other[1])
    return nearer, (maximum(one[0], other[0]), where(is_nearer, other[1], one[1]))


@inlined
def would_take(lists: Shortlists, lane: int, distance: float, row: int) -> bool:
    bound, key = item(lists.distances, (0, lane)), item(lists.keys, (0, lane))
    is_nearer: bool = (distance < bound) | ((distance == bound) & (row < key >> 32))
    return is_nearer


@inlined
def hand_over(lists: Shortlists, lane: int, search: SearchState, slot: int) -> float:
    """Write a list to the search, by position. Returns its least distance, which is the limit if empty."""
    for place in range(LENGTH):
        search.rows[np.uint64(slot), place] = item(lists.keys, (place, lane)) & NO_ROW
        search.distances[np.uint64(slot), place] = item(lists.distances, (place, lane))
    nearest: float = item(lists.distances, (LENGTH - 1, lane))
    return nearest
