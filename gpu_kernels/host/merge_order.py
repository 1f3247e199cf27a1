"""Which clusters to merge next, and which to ask the backend about, given its last answers.

A cluster's answer is *current* until it or its neighbour merges. After that it is *stale*, but its distance
remains a lower bound. Both planners take `(ledger, queries, neighbors, distances)` and return the next
`(merges, queries)` for `Clusters.advance`.
"""

from typing import NamedTuple

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.host.jit import compiled, inner

# Each merge pays for this many optional queries. One popular cluster can make all the answers stale in every
# round, and asking again each time would take cubic time.
_QUERIES_PER_MERGE = 6
# A backend answers this many queries about as fast as one.
_SMALL_BATCH = 4

_STALE, _LISTED, _ABSORBED = range(3)
_N_MERGED, _N_LISTED, _CREDIT = range(3)


class Ledger(NamedTuple):
    merges: Array  # (n − 1, 4), as in `interface/hierarchy.py`
    heights: Array
    counts: Array
    weighs_by_size: bool
    # By cluster. Times count merges.
    sizes: Array
    neighbors: Array
    distances: Array
    answered: Array
    changed: Array
    states: Array
    # For `reciprocal_pairs`: the clusters with a current answer, then the queries.
    listed: Array
    # For `closest_pair`: a tournament whose node i holds the winner of nodes 2i and 2i + 1.
    winners: Array


def open_ledger(sizes: Array, weighs_by_size: bool) -> Ledger:
    """The first queries must be all the clusters, in order."""
    n = len(sizes)
    return Ledger(
        merges=np.empty((n - 1, 4), np.int64),
        heights=np.empty(n - 1),
        counts=np.array([0, n, n], np.int64),
        weighs_by_size=weighs_by_size,
        sizes=sizes.astype(np.int64),
        neighbors=np.empty(n, np.int64),
        distances=np.empty(n),
        answered=np.zeros(n, np.int64),
        changed=np.zeros(n, np.int64),
        states=np.full(n, _LISTED, np.uint8),
        listed=np.arange(n),
        winners=np.full(2 * n, -1),
    )


@compiled
def reciprocal_pairs(
    ledger: Ledger, queries: Array, neighbors: Array, distances: Array
) -> tuple[Array, Array]:
    """Merge every two clusters that are each other's nearest, which is safe where heights cannot fall."""
    _record(ledger, queries, neighbors, distances)
    counts, listed, states = ledger.counts, ledger.listed, ledger.states
    n_before = counts[_N_MERGED]
    for name in listed[: counts[_N_LISTED]]:
        # Unlike asking whether the neighbour points back, this leaves rounding no way to make a cycle.
        if _is_current(ledger, name) and not _precedes(ledger, ledger.neighbors[name], name):
            _merge(ledger, name)
    merges = ledger.merges[n_before : counts[_N_MERGED]]

    n_current, closest = 0, -1
    for name in listed[: counts[_N_LISTED]]:
        if _is_current(ledger, name):
            listed[n_current] = name
            n_current += 1
            if closest < 0 or _precedes(ledger, name, closest):
                closest = name
        elif states[name] == _LISTED:
            states[name] = _STALE
    counts[_N_LISTED] = n_current

    # These queries alone make the nearest-neighbour chain algorithm, which needs O(n) of them in all.
    for name in merges[:, 0]:
        _list(ledger, name)
    if closest >= 0:
        _list(ledger, ledger.neighbors[closest])

    # The rest make the rounds wide: all stale clusters if credit allows, or else those that others wait for.
    n_needed, credit = counts[_N_LISTED], counts[_CREDIT] + _QUERIES_PER_MERGE * len(merges)
    if len(states) - counts[_N_MERGED] - n_needed <= credit:
        for name in range(len(states)):
            if states[name] == _STALE:
                _list(ledger, name)
    else:
        for name in listed[:n_current]:
            if counts[_N_LISTED] - n_needed < credit and states[ledger.neighbors[name]] == _STALE:
                _list(ledger, ledger.neighbors[name])
    counts[_CREDIT] = credit - (counts[_N_LISTED] - n_needed)
    return merges, listed[n_current : counts[_N_LISTED]]


@compiled
def closest_pair(ledger: Ledger, queries: Array, neighbors: Array, distances: Array) -> tuple[Array, Array]:
    """Merge the closest pair, once no stale bound lies below it (after Müllner, 2011).

    Every pair is covered by the answer of its younger cluster, so a merge never lowers another's bound.
    """
    _record(ledger, queries, neighbors, distances)
    for name in queries:
        _enter(ledger, name, ledger.neighbors[name] >= 0)
    n_before, n_queries = ledger.counts[_N_MERGED], 0
    if _is_current(ledger, ledger.winners[1]):
        _merge(ledger, ledger.winners[1])
        for name in ledger.merges[n_before, :2]:
            _enter(ledger, name, False)
        ledger.listed[0], n_queries = ledger.merges[n_before, 0], 1
    while n_queries < _SMALL_BATCH and ledger.winners[1] >= 0 and not _is_current(ledger, ledger.winners[1]):
        ledger.listed[n_queries] = ledger.winners[1]
        n_queries += 1
        _enter(ledger, ledger.winners[1], False)
    return ledger.merges[n_before : ledger.counts[_N_MERGED]], ledger.listed[:n_queries]


@inner
def _record(ledger: Ledger, queries: Array, neighbors: Array, distances: Array) -> None:
    for i, name in enumerate(queries):
        ledger.neighbors[name], ledger.distances[name] = neighbors[i], distances[i]
        ledger.answered[name] = ledger.counts[_N_MERGED]


@inner
def _is_current(ledger: Ledger, name: int) -> bool:
    return bool(max(ledger.changed[name], ledger.changed[ledger.neighbors[name]]) <= ledger.answered[name])


@inner
def _precedes(ledger: Ledger, name: int, other: int) -> bool:
    """Whether one cluster's answer is the closer pair. Among ties, the lower names come first."""
    if ledger.distances[name] != ledger.distances[other]:
        return bool(ledger.distances[name] < ledger.distances[other])
    neighbor, others_neighbor = ledger.neighbors[name], ledger.neighbors[other]
    pair = min(name, neighbor), max(name, neighbor)
    return bool(pair < (min(other, others_neighbor), max(other, others_neighbor)))


@inner
def _merge(ledger: Ledger, name: int) -> None:
    kept, absorbed = min(name, ledger.neighbors[name]), max(name, ledger.neighbors[name])
    merge = ledger.merges[ledger.counts[_N_MERGED]]
    merge[0], merge[1] = kept, absorbed
    merge[2], merge[3] = (ledger.sizes[kept], ledger.sizes[absorbed]) if ledger.weighs_by_size else (1, 1)
    ledger.heights[ledger.counts[_N_MERGED]] = ledger.distances[name]
    ledger.counts[_N_MERGED] += 1
    ledger.sizes[kept] += ledger.sizes[absorbed]
    ledger.changed[kept] = ledger.changed[absorbed] = ledger.counts[_N_MERGED]
    ledger.states[kept], ledger.states[absorbed] = _STALE, _ABSORBED


@inner
def _list(ledger: Ledger, name: int) -> None:
    if ledger.states[name] == _STALE:
        ledger.states[name] = _LISTED
        ledger.listed[ledger.counts[_N_LISTED]] = name
        ledger.counts[_N_LISTED] += 1


@inner
def _enter(ledger: Ledger, name: int, takes_part: bool) -> None:
    """Put a cluster in the tournament, or take it out."""
    winners, node = ledger.winners, len(ledger.distances) + name
    winners[node] = name if takes_part else -1
    while node > 1:
        node //= 2
        left, right = winners[2 * node], winners[2 * node + 1]
        winners[node] = right if left < 0 or (right >= 0 and _precedes(ledger, right, left)) else left
