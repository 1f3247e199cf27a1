"""Which clusters to merge next, and which to ask the backend about, given its last answers.

A cluster's answer is *current* until it or its neighbour merges. After that it is *stale*, but its distance
remains a lower bound. The `MergePlan` holds the pending round, which is the `(merges, queries)` of the next
`Clusters.advance`, and `plan_round` turns that round's answers into the one after.
"""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.interface.hierarchy import INVERTING_LINKAGES, KEPT, Linkage, MergePlan
from gpu_kernels.jit import compiled, inner

# Each merge pays for this many optional queries. One popular cluster can make all the answers stale in every
# round, and asking again each time would take cubic time.
_QUERIES_PER_MERGE = 6
# A backend answers this many queries about as fast as one.
_SMALL_BATCH = 4
# Between two scans, chains are followed for this many times a scan's cost.
_CHAIN_WORK = 8
_MIN_CLUSTERS_PER_CHAIN = 64  # With fewer, a scan is too short to be worth avoiding.

_STALE, _LISTED, _ABSORBED = range(3)
_ASKED = -1  # in place of the time of an answer
_N_MADE, _N_MERGED, _N_QUERIES, _N_LISTED, _CREDIT, _N_FOLLOWED = range(6)


def start_plan(sizes: Array, linkage: Linkage, scan_cost: int) -> MergePlan:
    """The first round asks about every cluster."""
    n = len(sizes)
    return MergePlan(
        merges=np.empty((n - 1, 4), np.int64),
        heights=np.empty(n - 1),
        queries=np.arange(n),
        counts=np.array([0, 0, n, n, n, 0], np.int64),
        weighs_by_size=linkage not in ("weighted", "median"),
        can_invert=linkage in INVERTING_LINKAGES,
        scan_cost=scan_cost,
        sizes=sizes.astype(np.int64),
        neighbors=np.empty(n, np.int64),
        distances=np.empty(n),
        answered=np.zeros(n, np.int64),
        changed=np.zeros(n, np.int64),
        states=np.full(n, _LISTED, np.uint8),
        listed=np.arange(n),
        winners=np.full(2 * n, -1),
    )


def pending_round(plan: MergePlan) -> tuple[Array, Array]:
    counts = plan.counts
    return plan.merges[counts[_N_MADE] : counts[_N_MERGED]], plan.queries[: counts[_N_QUERIES]]


def merges_left(plan: MergePlan) -> int:
    """Those yet to be chosen. The last round need not be carried out."""
    return len(plan.merges) - int(plan.counts[_N_MERGED])


@compiled
def plan_round(plan: MergePlan, neighbors: Array, distances: Array) -> None:
    plan_round_inline(plan, neighbors, distances)


# For a backend that runs rounds in a compiled loop of its own.
pending_round_inline, merges_left_inline = inner(pending_round), inner(merges_left)


@inner
def plan_round_inline(plan: MergePlan, neighbors: Array, distances: Array) -> None:
    counts, queries = plan.counts, pending_round_inline(plan)[1]
    for i, name in enumerate(queries):
        plan.neighbors[name], plan.distances[name] = neighbors[i], distances[i]
        plan.answered[name] = counts[_N_MERGED]
    counts[_N_MADE], counts[_N_QUERIES] = counts[_N_MERGED], 0
    if plan.can_invert:
        _closest_pair(plan, queries)
        return

    counts[_N_FOLLOWED] += len(queries)
    is_thin = len(queries) < min(plan.scan_cost, counts[_N_LISTED] // _MIN_CLUSTERS_PER_CHAIN)
    if is_thin and counts[_N_FOLLOWED] < _CHAIN_WORK * plan.scan_cost and counts[_CREDIT] > 0:
        _follow_chains(plan, queries, neighbors)
    else:
        counts[_N_FOLLOWED] = 0
        _scan_all(plan)


@inner
def _scan_all(plan: MergePlan) -> None:
    """Merge every two clusters that are each other's nearest, which is safe where heights cannot fall."""
    counts, listed, states = plan.counts, plan.listed, plan.states
    for name in listed[: counts[_N_LISTED]]:
        if _is_current(plan, name) and _is_reciprocal(plan, name):
            _merge(plan, name)

    n_current, closest = 0, -1
    for name in listed[: counts[_N_LISTED]]:
        if _is_current(plan, name):
            listed[n_current] = name
            n_current += 1
            if closest < 0 or _precedes(plan, name, closest):
                closest = name
        elif states[name] == _LISTED:
            states[name] = _STALE
    counts[_N_LISTED] = n_current

    # These queries alone make the nearest-neighbour chain algorithm, which needs O(n) of them in all.
    _ask_about_merges(plan)
    if closest >= 0 and states[plan.neighbors[closest]] == _STALE:
        _ask(plan, plan.neighbors[closest])

    # The rest make the rounds wide: all stale clusters if credit allows, or else those that others wait for.
    n_needed, credit = counts[_N_QUERIES], counts[_CREDIT]
    if len(states) - counts[_N_MERGED] - counts[_N_LISTED] <= credit:
        for name in range(len(states)):
            if states[name] == _STALE:
                _ask(plan, name)
    else:
        for name in listed[:n_current]:
            if counts[_N_QUERIES] - n_needed < credit and states[plan.neighbors[name]] == _STALE:
                _ask(plan, plan.neighbors[name])
    counts[_CREDIT] -= counts[_N_QUERIES] - n_needed


@inner
def _follow_chains(plan: MergePlan, queries: Array, ends: Array) -> None:
    """From each query, go from nearest to nearest until a pair can merge or an answer is stale.

    This looks at few clusters, where a scan looks at all. `ends` is scratch.
    """
    n_ends = 0
    for name in queries:
        while _is_current(plan, name) and not _is_reciprocal(plan, name):
            name = plan.neighbors[name]
        if _is_current(plan, name):
            _merge(plan, name)
        else:
            ends[n_ends] = name
            n_ends += 1
    _ask_about_merges(plan)
    plan.counts[_CREDIT] -= n_ends
    for name in ends[:n_ends]:
        if plan.states[name] != _ABSORBED and plan.answered[name] != _ASKED:
            _ask(plan, name)


@inner
def _closest_pair(plan: MergePlan, queries: Array) -> None:
    """Merge the closest pair, once no stale bound lies below it (after Müllner, 2011).

    Every pair is covered by the answer of its younger cluster, so a merge never lowers another's bound.
    """
    for name in queries:
        _enter(plan, name, plan.neighbors[name] >= 0)
    n_before, n_queries = plan.counts[_N_MERGED], 0
    if _is_current(plan, plan.winners[1]):
        _merge(plan, plan.winners[1])
        for name in plan.merges[n_before, :2]:
            _enter(plan, name, False)
        plan.queries[0], n_queries = plan.merges[n_before, KEPT], 1
    while n_queries < _SMALL_BATCH and plan.winners[1] >= 0 and not _is_current(plan, plan.winners[1]):
        plan.queries[n_queries] = plan.winners[1]
        n_queries += 1
        _enter(plan, plan.winners[1], False)
    plan.counts[_N_QUERIES] = n_queries


@inner
def _is_reciprocal(plan: MergePlan, name: int) -> bool:
    """Unlike asking whether the neighbour points back, this leaves rounding no way to make a cycle."""
    return not _precedes(plan, plan.neighbors[name], name)


@inner
def _is_current(plan: MergePlan, name: int) -> bool:
    return bool(max(plan.changed[name], plan.changed[plan.neighbors[name]]) <= plan.answered[name])


@inner
def _precedes(plan: MergePlan, name: int, other: int) -> bool:
    """Whether one cluster's answer is the closer pair. Among ties, the lower names come first."""
    if plan.distances[name] != plan.distances[other]:
        return bool(plan.distances[name] < plan.distances[other])
    neighbor, others_neighbor = plan.neighbors[name], plan.neighbors[other]
    pair = min(name, neighbor), max(name, neighbor)
    return bool(pair < (min(other, others_neighbor), max(other, others_neighbor)))


@inner
def _merge(plan: MergePlan, name: int) -> None:
    kept, absorbed = min(name, plan.neighbors[name]), max(name, plan.neighbors[name])
    merge = plan.merges[plan.counts[_N_MERGED]]
    merge[0], merge[1] = kept, absorbed
    merge[2], merge[3] = (plan.sizes[kept], plan.sizes[absorbed]) if plan.weighs_by_size else (1, 1)
    plan.heights[plan.counts[_N_MERGED]] = plan.distances[name]
    plan.counts[_N_MERGED] += 1
    plan.sizes[kept] += plan.sizes[absorbed]
    plan.changed[kept] = plan.changed[absorbed] = plan.counts[_N_MERGED]
    plan.states[absorbed] = _ABSORBED


@inner
def _ask_about_merges(plan: MergePlan) -> None:
    for merge in range(plan.counts[_N_MADE], plan.counts[_N_MERGED]):
        _ask(plan, plan.merges[merge, KEPT])
        plan.counts[_CREDIT] += _QUERIES_PER_MERGE


@inner
def _ask(plan: MergePlan, name: int) -> None:
    plan.queries[plan.counts[_N_QUERIES]], plan.answered[name] = name, _ASKED
    plan.counts[_N_QUERIES] += 1
    if plan.states[name] == _STALE:
        plan.states[name] = _LISTED
        plan.listed[plan.counts[_N_LISTED]] = name
        plan.counts[_N_LISTED] += 1


@inner
def _enter(plan: MergePlan, name: int, takes_part: bool) -> None:
    """Put a cluster in the tournament, or take it out."""
    winners, node = plan.winners, len(plan.distances) + name
    winners[node] = name if takes_part else -1
    while node > 1:
        node //= 2
        left, right = winners[2 * node], winners[2 * node + 1]
        winner = right if left < 0 or (right >= 0 and _precedes(plan, right, left)) else left
        if winner == winners[node] and winner != name:  # Nothing changes farther up.
            break
        winners[node] = winner
