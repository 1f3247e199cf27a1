"""The vote of k nearest neighbours, where several rows are tied for the last places."""

import numpy as np

from gpu_kernels.common import Array
from gpu_kernels.jit import compiled


@compiled
def shared_votes(classes: Array, is_near: Array, is_tied: Array, k: int, n_classes: int) -> Array:
    """Each list's winning class, the lowest of equals. The tied rows share the votes that the near leave."""
    winners, votes = np.empty(len(classes), np.int64), np.zeros(n_classes, np.int64)
    for query in range(len(classes)):
        # In units of 1 / the number of tied rows, so that the sums are exact.
        near_vote, tied_vote = is_tied[query].sum(), k - is_near[query].sum()
        for place, name in enumerate(classes[query]):
            votes[name] += near_vote * is_near[query, place] + tied_vote * is_tied[query, place]
        most = -1
        for name in classes[query]:
            if votes[name] > most or (votes[name] == most and name < winners[query]):
                most, winners[query] = votes[name], name
            votes[name] = 0
    return winners


@compiled
def hinges_on_ties(classes: Array, distances: Array, winners: Array, tolerance: float) -> Array:
    """Whether the kth place is tied, and the nearer rows alone give the winner no majority.

    Each list has k + 1 entries, the farthest first.
    """
    hinges, k = np.zeros(len(classes), np.bool_), classes.shape[1] - 1
    for query in range(len(classes)):
        kth = distances[query, 1:].max()
        if distances[query, 0] <= kth * (1 + tolerance):
            sure = 0
            for place in range(1, k + 1):
                is_near = distances[query, place] < kth * (1 - tolerance)
                sure += is_near and classes[query, place] == winners[query]
            hinges[query] = 2 * sure <= k
    return hinges
